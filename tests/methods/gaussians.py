"""Two Gaussian classes whose best possible classifier is known."""

import numpy as np

from hepmva.metrics import roc_auc


def gaussians(n, n_variables=4, width=1.0, seed=0):
    """Return inputs, classes and the exact probability of class 1, whose width is ``width``."""
    y, shift = np.arange(n) % 2, np.full(n_variables, 1.5 / np.sqrt(n_variables))
    X = np.random.default_rng(seed).normal(size=(n, n_variables))
    X[y == 1] = X[y == 1] * width + shift
    log_odds = (np.square(X) - np.square((X - shift) / width)).sum(axis=1) / 2
    return X, y, 1 / (1 + width**n_variables * np.exp(-log_odds))


def signs(n, negative):
    """Return unit weights, a fifth of them negative if asked."""
    return np.where(np.random.default_rng(9).random(n) < 0.2 * negative, -1.0, 1.0)


def shortfall(estimator, n, negative, **shape):
    """Return the AUC lost against the optimum, and the RMS error of the probabilities."""
    X, y, _ = gaussians(n, **shape)
    X_new, y_new, truth = gaussians(6000, seed=1, **shape)
    found = estimator.fit(X, y, signs(n, negative)).predict_proba(X_new)[:, 1]
    return roc_auc(y_new, truth) - roc_auc(y_new, found), np.sqrt(np.mean((found - truth) ** 2))
