"""Cut searches against a NumPy loop and against TMVA's recorded figures."""

import numpy as np

import hepmva
from benchmarks.harness import best_time, public_file, race, verdict
from benchmarks.samples import classes, terascale
from hepmva.metrics import roc_auc

METHODS = (hepmva.RandomGridSearch, hepmva.GeneticCuts, hepmva.BumpHunter)

# TMVA's genetic cuts on the Terascale data. ROOT is not run here: these are recorded figures.
TMVA_SECONDS_FOR_5K = 7.0
TMVA_AUC = 0.744


def run() -> None:
    random_grid()
    against_tmva()
    million()


def numpy_grid_search(X: np.ndarray, y: np.ndarray, weights: np.ndarray, n_points: int) -> float:
    """Return the best S/√(S+B), with contiguous float32 columns and BLAS for the sums."""
    samples = [
        (np.ascontiguousarray(X[y == label].T), weights[y == label].astype(np.float32))
        for label in (1, 0)
    ]
    points = np.random.default_rng(0).choice(X[y == 1], n_points)
    yields = np.empty((2, n_points))
    for number, point in enumerate(points):
        for label, (columns, class_weights) in enumerate(samples):
            passed = columns[0] > point[0]
            for column, cut in zip(columns[1:], point[1:], strict=True):
                passed &= column > cut
            yields[label, number] = class_weights @ passed.astype(np.float32)
    return float(np.max(yields[0] / np.sqrt(yields.sum(axis=0) + 1e-9)))


def random_grid() -> None:
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1_000_000)
    X = (rng.standard_normal((len(y), 4)) + 0.7 * y[:, None]).astype(np.float32)
    weights = rng.lognormal(0, 0.5, len(y))
    search = hepmva.RandomGridSearch(
        10_000, directions=[">"] * 4, n_cuts=4, fitness="s_over_sqrt_s_plus_b", n_jobs=1
    )
    search.fit(X[:1000], y[:1000])

    def significance(result: object) -> float:
        if isinstance(result, float):
            return result
        signal, background = search.yields(X, y, weights)
        return signal.value / np.sqrt(signal.value + background.value)

    race(
        "Random grid search, 10,000 cut points on 1M x 4 weighted events",
        {
            "hepmva": lambda: search.fit(X, y, weights),
            "NumPy": lambda: numpy_grid_search(X, y, weights, 10_000),
        },
        target=10,
        quality=significance,
    )


def against_tmva() -> None:
    print("\nTerascale data, default settings, 1 thread")
    if public_file("hzz4l/terascale") is None:
        return
    X, X_test, y, y_test = terascale()
    for method in METHODS:
        auc = roc_auc(y_test, method(n_jobs=1).fit(X, y).predict_proba(X_test)[:, 1])
        verdict(f"{method.__name__} AUC {auc:.4f}", f"TMVA's {TMVA_AUC}", auc >= TMVA_AUC)
    seconds, _ = best_time(lambda: hepmva.GeneticCuts(n_jobs=1).fit(X[:5000], y[:5000]))
    ratio = TMVA_SECONDS_FOR_5K / seconds
    measured = f"GeneticCuts on 5k events {seconds:.3f} s, {ratio:.0f}x TMVA's recorded 7 s"
    verdict(measured, "20x", ratio >= 20)


def million() -> None:
    print("\nDefault settings on 1M x 28 events, 1 thread")
    X, y = classes(1_000_000, 28)
    for method in METHODS:
        estimator = method(n_jobs=1).fit(X[:1000], y[:1000])
        fit, _ = best_time(lambda estimator=estimator: estimator.fit(X, y))
        score, _ = best_time(lambda estimator=estimator: estimator.predict_proba(X))
        print(f"  {method.__name__:<24}fit {fit:.2f} s, score {score:.2f} s")
