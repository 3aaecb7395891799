"""Support vector machines and Gaussian processes: speed, and the error of the landmarks."""

from functools import partial

import numpy as np
from sklearn import svm
from sklearn.preprocessing import StandardScaler

import hepmva
from benchmarks.harness import best_time, public_file, race, verdict
from benchmarks.samples import classes, collisions, terascale
from hepmva.metrics import roc_auc

TMVA_AUC = 0.762  # TMVA's SVM on the Terascale data. ROOT is not run here: a recorded figure.


def run() -> None:
    against_scikit_learn()
    against_tmva()
    landmark_error()
    million()


def noisy_function(n_events: int, n_variables: int, seed: int = 0) -> tuple:
    X, truth = collisions(n_events, n_variables, seed)
    return X, truth + np.random.default_rng(seed + 1).normal(0, 0.5, n_events)


def auc(model: object, X: np.ndarray, y: np.ndarray) -> float:
    return roc_auc(y, model.decision_function(X))


def r2(model: object, X: np.ndarray, y: np.ndarray) -> float:
    return model.score(X, y)


def against_scikit_learn() -> None:
    """The same problem for both. Only hepmva's fit includes calibration."""
    for name, sample, merit in (("SVC", classes, auc), ("SVR", noisy_function, r2)):
        for n_variables in (8, 28):
            X, y = sample(20_000, n_variables)
            X = StandardScaler().fit(X[:10_000]).transform(X.astype(float))
            if name == "SVR":
                y = (y - y[:10_000].mean()) / y[:10_000].std()
            ours, theirs = getattr(hepmva, name)(gamma="scale", n_jobs=1), getattr(svm, name)()
            ours.fit(X[:300], y[:300]).predict(X[:10])
            models = {"hepmva": ours, "scikit-learn": theirs}
            title = f"{name} on 10k x {n_variables}"
            fits = {key: partial(m.fit, X[:10_000], y[:10_000]) for key, m in models.items()}
            fits["hepmva, gamma searched"] = partial(
                getattr(hepmva, name)(n_jobs=1).fit, X[:10_000], y[:10_000]
            )
            quality = partial(merit, X=X[10_000:], y=y[10_000:])
            race(f"Fit {title}", fits, {"scikit-learn": 2}, quality)
            scores = {key: partial(model.predict, X[10_000:]) for key, model in models.items()}
            race(f"Score {title}", scores, 10)


def against_tmva() -> None:
    print("\nTerascale data, default settings")
    if public_file("hzz4l/terascale") is None:
        return
    X, X_test, y, y_test = terascale()
    for method in (hepmva.SVC, hepmva.GaussianProcessClassifier):
        found = auc(method().fit(X, y), X_test, y_test)
        verdict(f"{method.__name__} AUC {found:.4f}", f"TMVA's SVM {TMVA_AUC}", found >= TMVA_AUC)


def landmark_error() -> None:
    print("\nExact and on 1,000 landmarks: test AUC or R², and the RMS difference of the scores")
    on_landmarks = {"max_exact_events": 0}, {}
    every_event = {}, {"n_landmarks": 5000}
    cases = (
        (hepmva.SVC, classes, auc, 20_000, on_landmarks),
        (hepmva.SVR, noisy_function, r2, 20_000, on_landmarks),
        (hepmva.GaussianProcessClassifier, classes, auc, 5000, every_event),
        (hepmva.GaussianProcessRegressor, noisy_function, r2, 5000, every_event),
    )
    for method, sample, merit, n_events, (approximately, exactly) in cases:
        for n_variables in (8, 28):
            X, y = sample(n_events, n_variables)
            X_test, y_test = sample(20_000, n_variables, seed=5)
            exact = method(**exactly).fit(X, y)
            same = {"gamma": exact.gamma_} if hasattr(exact, "gamma_") else {}
            near = method(**approximately, **same).fit(X, y)
            gap = near.form_.predict(X_test) - exact.form_.predict(X_test)
            print(
                f"  {method.__name__:<26}{n_events:>6} x {n_variables:<3}"
                f"{merit(exact, X_test, y_test):>8.4f}{merit(near, X_test, y_test):>8.4f}"
                f"{np.sqrt(np.mean(gap**2)):>8.3f}",
                flush=True,
            )


def million() -> None:
    print("\nDefault settings on 1M x 28 events, 1 thread")
    for method, sample, merit in (
        (hepmva.SVC, classes, auc),
        (hepmva.SVR, noisy_function, r2),
        (hepmva.GaussianProcessClassifier, classes, auc),
        (hepmva.GaussianProcessRegressor, noisy_function, r2),
    ):
        X, y = sample(1_000_000, 28)
        fit, model = best_time(partial(method(n_jobs=1).fit, X, y))
        score, quality = best_time(partial(merit, model, *sample(100_000, 28, seed=5)))
        line = f"{method.__name__} fit {fit:.1f} s, score 100k {score:.2f} s, quality {quality:.4f}"
        if method in (hepmva.SVC, hepmva.SVR):
            verdict(line, "fit in 60 s", fit <= 60)
        else:
            print(f"  {line}", flush=True)
