"""Flat boosting and the reweighter against hep_ml."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import uproot
from hep_ml.gradientboosting import UGradientBoostingClassifier
from hep_ml.losses import BinFlatnessLossFunction
from hep_ml.metrics import BinBasedSDE, KnnBasedCvM
from hep_ml.reweight import GBReweighter

import hepmva
from benchmarks.harness import public_file, race, verdict
from benchmarks.samples import classes
from hepmva.diagnostics.closure import closure_test
from hepmva.methods.reweighting import Reweighter
from hepmva.metrics import roc_auc

MASSES, OTHERS = ["M2AB", "M2AC"], ["Y1", "Y2", "Y3"]


def run() -> None:
    dalitz()
    reweighting()


def dalitz() -> None:
    """The signal's efficiency is to be flat over the Dalitz plot, by hep_ml's own measures."""
    if (path := public_file("physics/dalitzdata.root")) is None:
        return
    table = uproot.open(path)["tree"].arrays(library="pd").sample(frac=1, random_state=0)
    y = table.pop("labels").to_numpy().astype(int)
    half = len(y) // 2
    train, test = table[:half].reset_index(drop=True), table[half:].reset_index(drop=True)
    for inputs in (OTHERS, MASSES + OTHERS):
        _race_flatness(inputs, train, y[:half], test, y[half:])


def _race_flatness(
    inputs: list[str], train: pd.DataFrame, y: np.ndarray, test: pd.DataFrame, y_test: np.ndarray
) -> None:
    shape = {"n_estimators": 150, "max_depth": 4, "learning_rate": 0.1}
    loss = BinFlatnessLossFunction(MASSES, uniform_label=1)  # Faster than its kNN twin.
    theirs = UGradientBoostingClassifier(loss, train_features=inputs, random_state=0, **shape)

    def ours(**options: float) -> hepmva.GradientBoostingClassifier:
        model = hepmva.GradientBoostingClassifier(
            decorrelate=MASSES, flat_class="signal", n_jobs=1, **options
        )
        return model.fit(train[inputs], y, spectators=train[MASSES])

    def auc(model: Any) -> float:
        return roc_auc(y_test, model.predict_proba(test)[:, 1])

    models = {"hepmva, default": ours()}
    title = f"Flat boosting on 50k Dalitz events, from {', '.join(inputs)}"
    race(title, {"hepmva": ours, "uGBFL": partial(theirs.fit, train, y)}, 10)
    low, high, their_auc = 0.01, 1.0, auc(theirs)
    for _ in range(7):  # The strength at which the AUCs are equal.
        middle = np.sqrt(low * high)
        low, high = (middle, high) if auc(ours(flatness=middle)) >= their_auc else (low, middle)
    matched = f"hepmva, flatness {low:.3f}"
    models |= {matched: ours(flatness=low), "uGBFL": theirs, "not flat": ours(flatness=0)}
    measures = [measure(MASSES, uniform_label=1) for measure in (BinBasedSDE, KnnBasedCvM)]
    measures = [measure.fit(test, y_test) for measure in measures]
    figures = {}
    for name, model in models.items():
        figures[name] = [measure(y_test, model.predict_proba(test), None) for measure in measures]
        print("  {:<24}AUC {:.4f}  SDE {:.4f}  CvM {:.5f}".format(name, auc(model), *figures[name]))
    for name, own, peer in zip(("SDE", "CvM"), figures[matched], figures["uGBFL"], strict=True):
        verdict(f"{name} {own / peer:.2f}x uGBFL's at equal AUC", "1x or less", own <= peer)


def reweighting() -> None:
    X, y = classes(400_000, 10)
    blurred = np.where(np.random.default_rng(0).random(len(y)) < 0.25, 1 - y, y)
    _race_reweighters("200k x 10 generated events", X, blurred)
    if (path := public_file("physics/dalitzdata.root")) is not None:
        table = uproot.open(path)["tree"].arrays(library="pd").sample(frac=1, random_state=0)
        inputs = table[[*MASSES, "Y1", "Y2"]].to_numpy()
        _race_reweighters("50k x 4 Dalitz events", inputs, table["labels"].to_numpy())


def _race_reweighters(title: str, X: np.ndarray, y: np.ndarray) -> None:
    """Fit on one half, and test closure on the other. hepmva fits three folds, hep_ml one model."""
    (original, target), (new_original, new_target) = (
        (X[half::2][y[half::2] == 0], X[half::2][y[half::2] == 1]) for half in (0, 1)
    )
    ours, theirs = Reweighter(n_jobs=1).fit(original[:2000], target[:2000]), GBReweighter()
    fits = {"hepmva": ours.fit, "GBReweighter": theirs.fit}
    race(f"Reweighting {title}", {k: partial(fit, original, target) for k, fit in fits.items()}, 10)
    aucs = []
    for name, predict in zip(fits, (ours.predict, theirs.predict_weights), strict=True):
        closure = closure_test(new_original, new_target, predict(new_original))
        distance = max(after.statistic for _, after in closure.variables.values())
        print(f"  {name}: largest KS distance {distance:.4f}. {closure.verdict}")
        aucs.append(closure.auc[1])
    met = aucs[0].value <= aucs[1].value + aucs[1].error
    verdict(f"remaining AUC {aucs[0].value:.4f}", f"{aucs[1].value:.4f} ± {aucs[1].error:.4f}", met)
