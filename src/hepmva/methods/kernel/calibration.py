"""Platt's scaling: probabilities from the margins of events that a machine has not seen."""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize
from scipy.special import log_softmax

from hepmva.methods.events import effective_size
from hepmva.models.form import Floats
from hepmva.models.linear import Linear


def calibrate(
    margins: Floats, classes: NDArray, weights: Floats, priors: Floats
) -> tuple[Linear, float]:
    """Return the form that rescales each margin to a log-likelihood, and its mean log loss."""
    n_classes, n_margins = len(priors), margins.shape[1]
    sums = np.bincount(classes, weights, n_classes)
    if sums.all():
        # Targets fall short of 1 by one event a class, or separable classes would have no fit.
        sizes = np.array([effective_size(weights[classes == c]) for c in range(n_classes)])
        doubt = 1 / (sizes[classes, None] + 2)
        is_own = classes[:, None] == np.arange(n_classes)
        wanted = np.where(is_own, 1 - doubt, doubt / (n_classes - 1))
        slopes, intercepts, loss = _fit(margins, wanted, weights * (priors / sums)[classes])
    else:  # A class has too few events to leave one out.
        slopes, intercepts, loss = np.ones(n_margins), np.zeros(n_margins), np.inf
    link = "logistic" if n_classes == 2 else "softmax"
    return Linear(n_margins, np.diag(slopes), intercepts, link), loss


def _fit(margins: Floats, wanted: Floats, shares: Floats) -> tuple[Floats, Floats, float]:
    n_margins = margins.shape[1]
    centres, widths = margins.mean(axis=0), margins.std(axis=0) + 1e-9
    standard = ((margins - centres) / widths).T.copy()
    wanted = wanted.T * shares
    logits = np.zeros_like(wanted)  # Of two classes, the first stays at zero.

    def objective(parameters: Floats) -> tuple[float, Floats]:
        slopes, intercepts = parameters.reshape(2, -1, 1)
        logits[-n_margins:] = slopes * standard + intercepts
        logs = log_softmax(logits, axis=0)
        excess = (np.exp(logs) * shares - wanted)[-n_margins:]
        return -(wanted * logs).sum(), np.append((excess * standard).sum(1), excess.sum(1))

    found = optimize.minimize(
        objective,
        np.repeat([1.0, 0.0], n_margins),
        jac=True,
        method="L-BFGS-B",
        bounds=[(1e-3, None)] * n_margins + [(None, None)] * n_margins,
        options={"gtol": 1e-7},
    )
    slopes = found.x[:n_margins] / widths
    return slopes, found.x[n_margins:] - slopes * centres, found.fun
