"""Gradient boosting on shapes and layouts that it was not tuned for."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from benchmarks.harness import race
from benchmarks.peers import boosters
from benchmarks.samples import classes

N_TREES = 50


def run() -> None:
    random = np.random.default_rng(0)
    _race("10,000 x 500", *classes(20_000, 500))
    _race("1,000 x 28", *classes(2000, 28))
    _race("10,000 x 16, 26 classes", *classes(20_000, 16, 26), n_trees=10)
    X, y = classes(100_000, 28)
    _race("50,000 x 28, depth 2", X, y, depth=2)
    _race("50,000 x 28, depth 12", X, y, depth=12)
    _race("50,000 x 28, 30% NaN", np.where(random.random(X.shape) < 0.3, np.nan, X), y)
    weights = random.lognormal(0, 1.5, len(y)) * random.choice([-1, 1], len(y), p=[0.1, 0.9])
    _race("50,000 x 28, heavy-tailed signed weights", X, y, weights[: len(y) // 2])
    _race("50,000 x 28, float64", X.astype(float), y)
    _race("50,000 x 28, Fortran order", X, y, layout=np.asfortranarray)
    _race("50,000 x 28, DataFrame", X, y, layout=pd.DataFrame)


def _race(title: str, X, y, weights=None, layout=np.asarray, n_trees=N_TREES, depth=6) -> None:
    """Fit on the first half, and score the second."""
    (X, X_test), (y, y_test) = map(layout, np.split(X, 2)), np.split(y, 2)
    models = boosters("Classifier", 1, n_trees, depth)
    if weights is not None:  # The others refuse negative weights, or learn nothing from them.
        models = {name: models[name] for name in ("hepmva", "LightGBM")}
    boosters("Classifier", 1, 2, depth)["hepmva"].fit(X, y, weights).predict_proba(X_test)
    fits = {name: partial(one.fit, X, y, sample_weight=weights) for name, one in models.items()}
    race(f"Fit {title}, log loss", fits, 3, lambda one: log_loss(y_test, one.predict_proba(X_test)))
    scores = {name: partial(one.predict_proba, X_test) for name, one in models.items()}
    if "CatBoost" in scores:
        scores["CatBoost"] = partial(scores["CatBoost"], thread_count=1)
    race(f"Score {title}", scores, 3)
