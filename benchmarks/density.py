"""Linear and density methods against scikit-learn, TMVA's figures and their exact forms."""

from functools import partial

import numpy as np
from sklearn import decomposition, discriminant_analysis, linear_model, neighbors
from sklearn.preprocessing import StandardScaler

import hepmva
from benchmarks.harness import best_time, public_file, race, verdict
from benchmarks.samples import classes, terascale
from hepmva.metrics import roc_auc

# On the Terascale data. ROOT is not run here: these are recorded figures.
TMVA_AUC = {"FisherDiscriminant": 0.740, "NaiveBayes": 0.746, "KNeighborsClassifier": 0.746}
CLASSIFIERS = (*TMVA_AUC, "QuadraticDiscriminant", "LogisticRegression", "KernelDensityClassifier")


def run() -> None:
    neighbours()
    kde()
    linear()
    against_tmva()
    million()


def standardised(n_events: int, n_scored: int, n_variables: int) -> tuple[np.ndarray, ...]:
    """Return training and test samples that no contender needs to scale."""
    (X, y), (X_test, y_test) = (
        classes(n_events, n_variables),
        classes(n_scored, n_variables, seed=7),
    )
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), y, scaler.transform(X_test), y_test


def neighbours() -> None:
    for n_variables in (8, 28):
        X, y, X_test, y_test = standardised(50_000, 5000, n_variables)
        for k, threads in ((5, 1), (100, 1), (100, 2)):
            ours = hepmva.KNeighborsClassifier(k, n_jobs=threads).fit(X, y)
            twin = neighbors.KNeighborsClassifier(k, n_jobs=threads).fit(X, y)
            ours.predict_proba(X_test[:10])
            race(
                f"k-NN, k = {k}: scoring 5k events against 50k x {n_variables}",
                {
                    "hepmva": partial(ours.predict_proba, X_test),
                    "scikit-learn": partial(twin.predict_proba, X_test),
                },
                target=3,
                quality=lambda found, y_test=y_test: roc_auc(y_test, found[:, 1]),
                threads=threads,
            )


def kde() -> None:
    X, y, X_test, y_test = standardised(30_000, 1000, 8)
    ours = hepmva.KernelDensityClassifier(0.5, n_jobs=1).fit(X, y)
    ours.log_density(X_test[:10])
    # A tolerance lets scikit-learn skip distant events, as hepmva does.
    twins = [neighbors.KernelDensity(bandwidth=0.5, rtol=1e-4).fit(X[y == c]) for c in (0, 1)]
    race(
        "KDE: scoring 1k events against 30k x 8",
        {
            "hepmva": lambda: ours.log_density(X_test).T,
            "scikit-learn": lambda: [twin.score_samples(X_test) for twin in twins],
        },
        target=3,
        quality=lambda logs: roc_auc(y_test, logs[1] - logs[0]),
    )


def linear() -> None:
    """These fits are hepmva's own, held to what a call to scikit-learn may cost: 10% more."""
    X, y, _, _ = standardised(1_000_000, 10, 28)
    twins = {
        "FisherDiscriminant": discriminant_analysis.LinearDiscriminantAnalysis(solver="eigen"),
        "QuadraticDiscriminant": discriminant_analysis.QuadraticDiscriminantAnalysis(
            solver="eigen"
        ),
        "LogisticRegression": linear_model.LogisticRegression(),
        "LinearRegression": linear_model.LinearRegression(),
        "PCA": decomposition.PCA(),
    }
    for name, twin in twins.items():
        ours = getattr(hepmva, name)(n_jobs=1).fit(X[:1000], y[:1000])
        contenders = {"hepmva": partial(ours.fit, X, y), "scikit-learn": partial(twin.fit, X, y)}
        race(f"{name}: fitting 1M x 28", contenders, target=0.9)


def against_tmva() -> None:
    print("\nTerascale data, default settings")
    if public_file("hzz4l/terascale") is None:
        return
    X, X_test, y, y_test = terascale()
    for name in CLASSIFIERS:
        auc = roc_auc(y_test, getattr(hepmva, name)().fit(X, y).predict_proba(X_test)[:, 1])
        print(f"  {name:<26}AUC {auc:.4f}")
        if name in TMVA_AUC:
            verdict(f"AUC {auc:.4f}", f"TMVA's {TMVA_AUC[name]:.3f}", auc >= TMVA_AUC[name])


def million() -> None:
    """Time the defaults, and measure what ``max_points`` loses against keeping every event."""
    for n_variables in (8, 28):
        print(f"\n1M x {n_variables}, default settings, 1 thread")
        X, y, X_test, y_test = standardised(1_000_000, 5000, n_variables)
        for name in CLASSIFIERS:
            estimator = getattr(hepmva, name)(n_jobs=1)
            estimator.fit(X[:1000], y[:1000]).predict_proba(X_test[:10])
            _time_and_judge(name, estimator, X, y, X_test, y_test)
            if hasattr(estimator, "max_points"):
                estimator.set_params(max_points=None)
                _time_and_judge("  with every event", estimator, X, y, X_test, y_test)


def _time_and_judge(label: str, estimator: object, *samples: np.ndarray) -> None:
    X, y, X_test, y_test = samples
    fit_seconds, _ = best_time(lambda: estimator.fit(X, y), most=1)
    seconds, found = best_time(lambda: estimator.predict_proba(X_test), most=2)
    print(
        f"  {label:<26}fit {fit_seconds:6.2f} s, score {seconds / len(X_test) * 1e6:8.2f} µs an "
        f"event, AUC {roc_auc(y_test, found[:, 1]):.4f}",
        flush=True,
    )
