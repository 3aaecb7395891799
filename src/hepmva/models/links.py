"""Functions that turn a form's raw sums (margins) into its score."""

from collections.abc import Callable

import numpy as np

from hepmva.models.form import Floats


def _logistic(margins: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-margins))


def _softmax(margins: Floats) -> Floats:
    odds = np.exp(margins - margins.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _normal_quantile(shares: Floats) -> Floats:
    from scipy.special import ndtri

    return ndtri(shares)


def _rounded(margins: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return margins.astype(np.float32).astype(np.float64)


def _shares(margins: Floats) -> Floats:
    """Take mean purities as probabilities. Signed weights can carry them past 0 or 1."""
    clipped = np.clip(margins, 0, 1)
    if margins.shape[1] == 1:
        return clipped
    clipped[~clipped.any(axis=1)] = 1
    return clipped / clipped.sum(axis=1, keepdims=True)


LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda margins: margins,
    "logistic": _logistic,
    "softmax": _softmax,
    "exp": np.exp,
    "shares": _shares,
    "tanh": np.tanh,
    "log": np.log,
    "normal_quantile": _normal_quantile,
    "float32": _rounded,
}


def to_score(margins: Floats, link: str) -> Floats:
    """Apply a link to ``(n, k)`` margins. A single column comes back flat."""
    scores = LINKS[link](margins)
    return scores[:, 0] if scores.shape[1] == 1 else scores
