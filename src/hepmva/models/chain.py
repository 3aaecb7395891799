"""A whole model: the recipe for its rows, a fitted form per fold, and what its scores mean.

`hepmva.models.recipe` makes the rows, and `hepmva.models.file` saves and loads a chain.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError
from hepmva.expressions.values import pack
from hepmva.models.folds import TRAINED_ON, Folds
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.recipe import Recipe

Task = Literal["classification", "regression", "unsupervised"]

USUAL_OUTPUT = {"classification": "probability", "regression": "target", "unsupervised": "value"}


@dataclass(frozen=True, eq=False)
class Scores:
    """A model's results for some events, with one entry per row, whether it passes the cut or not.

    Attributes:
        score: ``(n,)`` or ``(n, k)``; `Chain.score_names` names the columns.
        extras: the forms' further results, such as ``cluster``.
        passed: whether the row passes the model's cut.
        folds: the row's fold.
        in_training: for a holdout model, whether the row's key is on the side it trained on.
        n_missing: for each variable, the number of rows in which it is missing.
        counts: if rows are objects, the number of rows of each event.
    """

    score: Floats
    extras: dict[str, NDArray]
    passed: NDArray[np.bool_]
    folds: Folds
    in_training: NDArray[np.bool_] | None
    n_missing: dict[str, int]
    counts: NDArray[np.int64] | None

    def by_event(self, values: NDArray) -> Any:
        """Return per-row values with one entry per event: as they are, or as awkward lists."""
        return values if self.counts is None else pack(values, self.counts)


@dataclass(frozen=True, eq=False)
class Chain:
    """Everything between a table's columns and the score. It is what a model file holds.

    Attributes:
        forms: ``forms[k]`` scores fold ``k``, on which it did not train.
        classes: names in the order of the forms' outputs. Of two, the score is the second's.
        priors: each class's share of the weight that the forms were trained with.
        targets: the names of a regression's targets, or of an unsupervised form's outputs.
        output: the scale of the score; by default "probability", "target" or "value".
        provenance: JSON data on how it was made, such as the method, options and samples.
        if_missing: if set, the score of each row with a missing variable, as TMVA's -999 is.
    """

    recipe: Recipe
    forms: tuple[Form, ...]
    task: Task
    classes: tuple[str, ...] = ()
    priors: tuple[float, ...] = ()
    targets: tuple[str, ...] = ()
    output: str = ""
    provenance: Mapping[str, Any] = field(default_factory=dict)
    if_missing: float | None = None

    def __post_init__(self) -> None:
        if self.task not in USUAL_OUTPUT:
            raise HepmvaError(f"The task {self.task!r} is none of {', '.join(USUAL_OUTPUT)}.")
        object.__setattr__(self, "output", self.output or USUAL_OUTPUT[self.task])
        n_folds, n_variables = self.recipe.folds.n_folds, len(self.recipe.variables)
        if len(self.forms) != n_folds or not all(isinstance(form, Form) for form in self.forms):
            raise HepmvaError(f"A model with {n_folds} fold(s) needs one fitted form for each.")
        if any(form.n_inputs != n_variables for form in self.forms):
            raise HepmvaError(f"Each fitted form must take the model's {n_variables} variable(s).")
        if self.task == "classification" and len(self.classes) < 2:
            raise HepmvaError("A classifier needs the names of at least two classes.")
        if self.priors and len(self.priors) != len(self.classes):
            raise HepmvaError("A model needs one prior for each class, or none.")

    def score_names(self, n_outputs: int) -> list[str]:
        """Name the columns of a score that has this many: ``score``, or ``score_<name>``."""
        if n_outputs == 1:
            return ["score"]
        names = self.classes or self.targets or range(n_outputs)
        return [f"score_{name}" for name in names]

    def apply(
        self,
        columns: Mapping[str, Any],
        n_events: int,
        first_entry: int = 0,
        *,
        rename: Mapping[str, str] | None = None,
        n_jobs: int | None = None,
    ) -> Scores:
        """Score a chunk of events, which holds ``recipe.columns(rename=rename)``."""
        rows = self.recipe.rows(columns, n_events, first_entry, rename=rename, with_keys=False)
        X = self.recipe.matrix(rows.values)
        is_missing = np.isnan(X)
        n_missing = is_missing.sum(axis=0) if is_missing.any() else np.zeros(X.shape[1], int)
        return Scores(
            score=self.score(X, rows.folds, n_jobs),
            extras=self.extras(X, rows.folds, n_jobs),
            passed=rows.passed,
            folds=rows.folds,
            in_training=None if self.recipe.folds.holdout is None else rows.folds == TRAINED_ON,
            n_missing=dict(zip(self.recipe.names, n_missing.tolist(), strict=True)),
            counts=rows.counts,
        )

    def score(self, X: Inputs, folds: Folds | None, n_jobs: int | None = None) -> Floats:
        """Score each row of `Recipe.matrix` with its fold's form. One form needs no folds."""
        score = self._routed(lambda form, x: {"": form.predict(x, n_jobs)}, X, folds)[""]
        width = 1 if score.ndim == 1 else score.shape[1]
        expected = 1 if len(self.classes) == 2 else len(self.classes or self.targets)
        if expected and width != expected:
            raise HepmvaError(f"The model names {expected} output(s), but its forms give {width}.")
        if self.if_missing is not None and (is_missing := np.isnan(X)).any():
            score[is_missing.any(axis=1)] = self.if_missing
        return score

    def extras(
        self, X: Inputs, folds: Folds | None, n_jobs: int | None = None
    ) -> dict[str, NDArray]:
        """Return the forms' further results, each row's from its fold's form."""
        if all(type(form).extras is Form.extras for form in self.forms):
            return {}
        if len(X) > 1 and not any(form.extras(X[:0]) for form in self.forms):
            return {}  # As for most forests, and routing would copy all rows.
        return self._routed(lambda form, x: form.extras(x, n_jobs), X, folds)

    def _routed(
        self, ask: Callable[[Form, Inputs], dict[str, NDArray]], X: Inputs, folds: Folds | None
    ) -> dict[str, NDArray]:
        if len(self.forms) == 1 or len(X) == 0:
            return ask(self.forms[0], X)
        assert folds is not None
        if len(X) == 1:
            return ask(self.forms[folds[0]], X)
        results: dict[str, NDArray] = {}
        for fold in np.flatnonzero(np.bincount(folds)):
            rows = np.flatnonzero(folds == fold)
            for name, values in ask(self.forms[fold], X.take(rows, axis=0)).items():
                if name not in results:
                    results[name] = np.zeros((len(X), *values.shape[1:]), values.dtype)
                results[name][rows] = values
        return results
