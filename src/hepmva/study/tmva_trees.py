"""``TrainTree`` and ``TestTree``, for macros that were written for TMVA's output file."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hepmva.data import atomic_path
from hepmva.study.dealing import TRAINING
from hepmva.study.outcome import Outcome, TrainedMethod
from hepmva.study.preparing import Prepared

FILE_NAME = "TMVA.root"
Trees = Mapping[str, Mapping[str, NDArray]]

_ROWS_PER_BASKET = 100_000
_SPELT_OUT = {"+": "_P_", "-": "_M_", "*": "_T_", "/": "_D_", " ": ""}  # As TMVA names branches.


def tmva_trees(prepared: Prepared, outcome: Outcome) -> Trees:
    """Return the branches of both trees.

    With folds, every event is in both: `TestTree` has its out-of-fold score, and `TrainTree` that
    of the next fold's model, which trained on it.
    """
    folds, n_models = outcome.folds, prepared.deal.n_models
    tested = np.flatnonzero(folds != TRAINING)
    trained = np.flatnonzero(folds == TRAINING) if n_models == 1 else tested
    models = (folds[trained] + 1) % n_models

    def training_scores(method: TrainedMethod) -> NDArray:
        scores = np.empty((len(trained), *method.scores.shape[1:]))
        for number, fit in enumerate(method.fits):
            assert fit.form is not None
            X = prepared.matrix[trained[models == number]]
            scores[models == number] = fit.form.predict(X, prepared.study.threads)
        return scores

    return {
        "TrainTree": _branches(outcome, trained, map(training_scores, outcome.methods)),
        "TestTree": _branches(outcome, tested, (one.scores[tested] for one in outcome.methods)),
    }


def write_trees(path: Path, trees: Trees) -> None:
    """Write the trees into the directory ``dataset``, where TMVA's tutorials have them."""
    import awkward as ak
    import uproot

    with atomic_path(path) as temporary, temporary.open("w+b") as raw, uproot.recreate(raw) as file:
        for name, branches in trees.items():
            types = {k: "string" if v.dtype == object else v.dtype for k, v in branches.items()}
            tree = file.mktree(f"dataset/{name}", types)
            for start in range(0, len(branches["weight"]), _ROWS_PER_BASKET):
                part = {k: v[start : start + _ROWS_PER_BASKET] for k, v in branches.items()}
                tree.extend(part | {"className": ak.Array(part["className"].tolist())})


def _branches(outcome: Outcome, rows: NDArray, scores: Iterable[NDArray]) -> dict[str, NDArray]:
    names = list(outcome.classes) or ["Regression"]
    order = sorted(range(len(names)), key=lambda number: number != outcome.signal)
    y = outcome.y[rows] if outcome.classes else np.zeros(len(rows), np.intp)
    branches = {
        "classID": np.argsort(order).astype(np.int32)[y],  # TMVA's signal is class 0.
        "className": np.array(names, object)[y],
        "weight": outcome.weights[rows],
    }

    def add(name: str, values: NDArray) -> None:
        name = re.sub(r"\W", lambda found: _SPELT_OUT.get(found[0], "_"), name, flags=re.ASCII)
        while name in branches:
            name += "_"
        branches[name] = np.ascontiguousarray(values)

    for method, values in zip(outcome.methods, scores, strict=True):
        if values.ndim == 1:
            add(method.name, values.astype(np.float32))
        else:
            for output, column in zip(method.outputs, values.T, strict=True):
                add(f"{method.name}_{output}", column.astype(np.float32))
    for name, values in zip(outcome.variables, outcome.X.T, strict=True):
        add(name, values[rows])
    for target, values in zip(outcome.targets, outcome.y.T, strict=False):
        add(target.name, values[rows])
    for name, values in outcome.spectators.items():
        if name not in outcome.variables:
            add(name, values[rows])
    if outcome.testing == "k-fold":
        add("fold", outcome.folds[rows])
    return branches
