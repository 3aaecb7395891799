"""Convex losses of a function's values ``f``: each gives its value, slope and curvature."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from hepmva.models.form import Floats

Terms = tuple[Floats, Floats, Floats]
Loss = Callable[[Floats, Floats], Terms]

_ROUNDING = 0.2  # The width over which a kink is rounded, so that Newton's method applies.


def squared(f: Floats, targets: Floats) -> Terms:
    return np.square(f - targets) / 2, f - targets, np.ones_like(f)


def logistic(f: Floats, signs: Floats) -> Terms:
    wrong = expit(-signs * f)
    return np.logaddexp(0, -signs * f), -signs * wrong, wrong * (1 - wrong)


def hinge(f: Floats, signs: Floats) -> Terms:
    value, slope, curvature = _ramp(1 - signs * f)
    return value, -signs * slope, curvature


def tube(f: Floats, targets: Floats, epsilon: float) -> Terms:
    above, below = _ramp(f - targets - epsilon), _ramp(targets - f - epsilon)
    return above[0] + below[0], above[1] - below[1], above[2] + below[2]


def _ramp(excess: Floats) -> Terms:
    """Return max(excess, 0), with a parabola in place of its kink."""
    slope = np.clip(excess / _ROUNDING + 0.5, 0, 1)
    value = slope * (excess + _ROUNDING / 2 * (1 - slope))
    return value, slope, (np.abs(excess) < _ROUNDING / 2) / _ROUNDING
