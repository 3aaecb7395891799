"""Gradient boosting beside LightGBM, XGBoost, CatBoost and scikit-learn."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import catboost
import lightgbm
import numpy as np
from sklearn.metrics import log_loss, r2_score

import hepmva
from benchmarks import samples
from benchmarks.harness import public_file, race, verdict
from benchmarks.peers import boosters
from hepmva.metrics import roc_auc


def run() -> None:
    for benchmark in (fit, fit_large, other_losses, scoring, memory, signed_weights, defaults):
        benchmark()


def fit() -> None:
    for shape in [(30_000, 28), (30_000, 8), (30_000, 200), (1_000_000, 28)]:
        _race_two_classes(*shape, threads=(1, 2))
    _race_two_classes(200_000, 28, threads=(1,), signed=True)


def fit_large() -> None:
    _race_two_classes(1_000_000, 8, threads=(2,))
    _race_two_classes(200_000, 200, threads=(2,))
    _race_two_classes(5_000_000, 28, threads=(2,))


def other_losses() -> None:
    for n_events, threads in [(30_000, 1), (300_000, 2)]:
        (X, y), (X_test, y_test) = (samples.collisions(n, 28, n) for n in (n_events, 50_000))
        noisy = y + np.random.default_rng(0).normal(size=len(y))
        title = f"Regression, {n_events:,} x 28, R²"
        _race_fits(title, "Regressor", X, noisy, None, threads, partial(_r2, X_test, y_test))
        (X, y), (X_test, y_test) = (samples.classes(n, 28, 4, n) for n in (n_events, 50_000))
        title = f"Four classes, {n_events:,} x 28, log loss"
        _race_fits(title, "Classifier", X, y, None, threads, partial(_log_loss, X_test, y_test))


def scoring() -> None:
    (X, y), (X_test, y_test) = samples.classes(30_000, 28), samples.classes(200_000, 28, seed=5)
    for threads in (1, 2):
        models = boosters("Classifier", threads)
        work = {
            name: partial(models[name].fit(X, y).predict_proba, X_test)
            for name in ("hepmva", "XGBoost", "CatBoost", "LightGBM")
        }
        work["CatBoost"] = partial(work["CatBoost"], thread_count=threads)
        work["hepmva"]()
        title = "Score 200,000 x 28 with 100 trees of depth 6, AUC"
        race(
            title, work, {"XGBoost": 3, "CatBoost": 1}, lambda p: roc_auc(y_test, p[:, 1]), threads
        )


def memory() -> None:
    X, y = samples.classes(1_000_000, 28)
    signed = np.random.default_rng(0).normal(1, 1, len(X))
    for title, weights in [("no weights", None), ("signed weights", signed)]:
        model = boosters("Classifier", 2, n_trees=5)["hepmva"].fit(X[:1000], y[:1000])
        tracemalloc.start()
        model.fit(X, y, weights)
        ratio = tracemalloc.get_traced_memory()[1] / X.nbytes
        tracemalloc.stop()
        print(f"\nPeak memory allocated in fitting 1,000,000 x 28, {title}")
        verdict(f"{ratio:.2f} of the float32 input", "1", ratio <= 1)


def signed_weights() -> None:
    X_test, truth = samples.signed_toy_truth(50_000, seed=99)
    models = {
        "hepmva": hepmva.GradientBoostingClassifier(),
        "LightGBM": lightgbm.LGBMClassifier(verbose=-1),
    }
    print("\nRMS error of p(signal | x) on five signed toys, default settings")
    errors = {name: [] for name in models}
    for seed in range(5):
        X, y, weights = samples.signed_toy(10_000, seed)
        for name, model in models.items():
            scores = model.fit(X, y, sample_weight=weights).predict_proba(X_test)[:, 1]
            errors[name].append(np.sqrt(np.mean(np.square(scores - truth))))
    for name, values in errors.items():
        print(f"  {name:<24}", *(f"{value:.4f}" for value in values))
    verdict(f"{np.mean(errors['hepmva']):.4f}", "0.055", np.mean(errors["hepmva"]) <= 0.055)


def defaults() -> None:
    print("\nDefault settings on real sets, 2 threads: test log loss and seconds")
    if not public_file("uci"):
        return
    models = {
        "hepmva": partial(hepmva.GradientBoostingClassifier, n_jobs=2),
        "CatBoost": partial(
            catboost.CatBoostClassifier, thread_count=2, verbose=False, allow_writing_files=False
        ),
    }
    for n_classes in (2, 3):
        models["hepmva"]().fit(*samples.classes(300, 8, n_classes))
    table = []
    for name, splits in samples.real_classification_sets():
        table.append([np.mean([_judged(m(), *s) for s in splits], axis=0) for m in models.values()])
        cells = (f"{key} {a:.4f} {b:6.2f} s" for key, (a, b) in zip(models, table[-1], strict=True))
        print(f"  {name:<30}", *cells, sep="  ", flush=True)
    ours, theirs = np.swapaxes(table, 0, 1)
    loss_ratio, time_ratio = np.exp(np.log(ours / theirs).mean(axis=0))
    total_ratio = ours[:, 1].sum() / theirs[:, 1].sum()
    verdict(f"{loss_ratio:.3f} of CatBoost's geometric-mean log loss", "1", loss_ratio <= 1)
    measured = f"{total_ratio:.2f} of its total time, {time_ratio:.2f} as a geometric mean"
    verdict(measured, "0.5", max(total_ratio, time_ratio) <= 0.5)


def _judged(model, X, X_test, y, y_test) -> tuple[float, float]:
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    return _log_loss(X_test, y_test, model), seconds


def _race_two_classes(n_events: int, width: int, threads: tuple, signed: bool = False) -> None:
    (X, y), (X_test, y_test) = (
        samples.classes(n_events, width),
        samples.classes(100_000, width, seed=5),
    )
    weights = (
        np.random.default_rng(0).choice([-1.0, 1.0], n_events, p=[0.1, 0.9]) if signed else None
    )
    title = f"Fit {n_events:,} x {width}{', 10% negative weights' * signed}, AUC"
    for count in threads:
        _race_fits(title, "Classifier", X, y, weights, count, partial(_auc, X_test, y_test))


def _race_fits(title: str, kind: str, X, y, weights, threads: int, quality: Callable) -> None:
    models = boosters(kind, threads)
    if weights is not None:  # The others refuse negative weights.
        models = {name: model for name, model in models.items() if name[0] in "hL"}
    boosters(kind, threads, n_trees=2)["hepmva"].fit(X[:30_000], y[:30_000])
    work = {name: partial(m.fit, X, y, sample_weight=weights) for name, m in models.items()}
    race(title, work, 3, quality, threads)


def _auc(X, y, model) -> float:
    return roc_auc(y, model.predict_proba(X)[:, 1])


def _log_loss(X, y, model) -> float:
    return log_loss(y, model.predict_proba(X), labels=model.classes_)


def _r2(X, y, model) -> float:
    return r2_score(y, model.predict(X))
