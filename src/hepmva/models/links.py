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


LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda margins: margins,
    "logistic": _logistic,
    "softmax": _softmax,
    "exp": np.exp,
}


def to_score(margins: Floats, link: str) -> Floats:
    """Apply a link to ``(n, k)`` margins. A single column comes back flat."""
    scores = LINKS[link](margins)
    return scores[:, 0] if scores.shape[1] == 1 else scores
