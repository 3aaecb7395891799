"""Finished toy studies, trained with scikit-learn so that judging is tested on its own."""

from dataclasses import replace

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression

from hepmva.study.outcome import FoldFit, Outcome, Target, TrainedMethod


def trained(name, estimator, X, y, folds):
    X = np.nan_to_num(X, posinf=0, neginf=0)
    fits, scores = [], None
    for fold in range(folds.max() + 1):
        model = clone(estimator).fit(X[folds != fold], y[folds != fold])
        everywhere = model.predict_proba(X) if is_classifier(model) else model.predict(X)
        if is_classifier(model) and everywhere.shape[1] == 2:
            everywhere = everywhere[:, 1]
        scores = np.full(everywhere.shape, np.nan) if scores is None else scores
        scores[folds == fold] = everywhere[folds == fold]
        fits.append(FoldFit(estimator=model, train_scores=everywhere[folds != fold]))
    return TrainedMethod(name=name, scores=scores, fits=fits)


def outcome_of(X, y, estimators, weights=None, folds=None, **fields):
    weights = np.ones(len(X)) if weights is None else weights
    folds = np.random.default_rng(5).permutation(len(X)) % 3 if folds is None else folds
    fields.setdefault("variables", [f"x{column}" for column in range(X.shape[1])])
    methods = [trained(name, one, X, y, folds) for name, one in estimators.items()]
    return Outcome(
        X=X, y=y, weights=weights, train_weights=weights, folds=folds, methods=methods, **fields
    )


def gaussians(n=3000, n_classes=2, n_variables=2, seed=0, distance=1.5):
    """Unit Gaussians. With two classes, only the first variable tells them apart."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    X = rng.normal(size=(n, n_variables))
    angles = 2 * np.pi * y / n_classes
    X[:, :2] -= distance / 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    return X, y


def classification(X, y, estimators=None, **fields):
    n_classes = y.max() + 1
    if n_classes == 2:
        fields = {"classes": ["background", "signal"], "signal": 1} | fields
    fields.setdefault("classes", [f"class {index}" for index in range(n_classes)])
    estimators = estimators or {"lda": LinearDiscriminantAnalysis()}
    return outcome_of(X, y, estimators, task="classification", **fields)


def regression(X, y, estimators=None, **fields):
    y = y.reshape(len(y), -1)
    fields.setdefault("targets", [Target(name=f"t{column}") for column in range(y.shape[1])])
    return outcome_of(
        X, y, estimators or {"linear": LinearRegression()}, task="regression", **fields
    )


def calorimeter(n=4000, seed=0):
    """The raw energy is 20% low, and is smeared by 5% of the truth."""
    rng = np.random.default_rng(seed)
    energy, eta = rng.uniform(50, 150, n), rng.uniform(-2, 2, n)
    raw = energy * (0.8 + 0.05 * rng.normal(size=n))
    target = Target(name="energy", baseline=raw, baseline_name="raw")
    return regression(
        np.column_stack([raw, eta]), energy, targets=[target], spectators={"eta": eta}
    )


def with_scores(outcome, scores):
    fits = [
        FoldFit(estimator=None, train_scores=scores[outcome.folds != fold])
        for fold in range(outcome.folds.max() + 1)
    ]
    return replace(outcome, methods=[TrainedMethod(name="given", scores=scores, fits=fits)])


def untidy(rng, n, n_outputs, is_regression, testing):
    """Coarse, constant, missing and infinite values, with signed and zero weights."""

    def column(*odd_values):
        pool = np.concatenate([rng.normal(size=rng.choice([1, 2, n])), odd_values])
        return rng.choice(pool * rng.choice([1e-9, 1, 1e12]), n)

    X = np.column_stack([column(), column(np.nan, np.inf, -np.inf), rng.choice([0, 1, np.nan], n)])
    weights = rng.choice([-1, 0, 1, 1, 1, 3.0], n)
    y = np.arange(n) % (n_outputs + 1)
    folds = rng.permutation(n) % 3
    # Training demands a positive sum of weights in each class.
    folds[: n_outputs + 1], weights[: n_outputs + 1] = 1, 1 + np.bincount(y, weights < 0)
    scores = rng.dirichlet(np.ones(n_outputs + 1), rng.choice([1, 3, n]))
    scores = rng.choice(scores[:, 1] if n_outputs == 1 else scores, n)
    fields = {"task": "classification", "classes": list("abcd")[: n_outputs + 1], "signal": 1}
    if is_regression:
        y = np.column_stack([np.abs(column(np.nan)) for _ in range(n_outputs)])
        scores = np.column_stack([column() for _ in range(n_outputs)])
        targets = [Target(name=f"t{k}", baseline=column(np.nan, np.inf)) for k in range(n_outputs)]
        fields = {"task": "regression", "targets": targets}
    outcome = Outcome(
        variables=["u", "v", "kind"],
        X=X,
        y=y,
        weights=weights,
        train_weights=weights,
        folds=folds if testing == "k-fold" else -folds.clip(max=1),
        testing=testing,
        methods=(),
        spectators={"s": column(np.nan), "kind": X[:, 2]},
        categories={"kind": ["barrel", "endcap"]},
        **fields,
    )
    return with_scores(outcome, scores)
