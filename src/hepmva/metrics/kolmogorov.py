"""The two-sample Kolmogorov-Smirnov test for weighted events.

Kolmogorov's formula with effective sample sizes holds only if the weights are unrelated to the
value. In a mix of simulated samples they never are. So the p-value comes from the large-sample
limit of the actual weights: if both samples have the cumulative distribution F(x), their difference
is B(V(x)) - F(x) B(V(∞)), where B is a Brownian motion and V(x) adds up (w / Σw)² as far as x.
That also holds with ties. Without weights or ties, the p-value is SciPy's.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.metrics.checks import Floats, numbers, positive_sum, refuse_nan, weights_for
from hepmva.metrics.ranking import tally
from hepmva.metrics.weighted import effective_size, rising

_PATHS = 4000
_STEPS = 64
_TAIL = 0.02  # Below this p-value, too few paths are left to count.
_OVERSHOOT = 0.5826  # How far a Brownian maximum lies above one seen in steps of unit variance.


class KSResult(NamedTuple):
    """The largest distance between the cumulative distributions, and the chance of a larger one."""

    statistic: float
    pvalue: float
    effective_size_a: float
    effective_size_b: float


def ks_test(
    a: ArrayLike,
    b: ArrayLike,
    weights_a: ArrayLike | None = None,
    weights_b: ArrayLike | None = None,
) -> KSResult:
    """Test whether two independent samples have one distribution. Nothing is binned."""
    a, shares_a = _sample(a, weights_a, "a")
    b, shares_b = _sample(b, weights_b, "b")
    values = np.concatenate([a, b])
    _, above_a, above_b, variance_a, variance_b = tally(
        np.arange(len(values)) < len(a), values, np.concatenate([shares_a, shares_b])
    )
    distance = float(np.abs(above_a - above_b).max())
    size_a, size_b = effective_size(shares_a), effective_size(shares_b)
    has_ties = len(above_a) <= len(values)
    if has_ties or np.ptp(shares_a) > 0 or np.ptp(shares_b) > 0:
        pooled = (size_a * above_a + size_b * above_b) / (size_a + size_b)
        pvalue = _pvalue(distance, pooled, variance_a + variance_b)
    else:
        from scipy.stats import ks_2samp  # Slow to import, and no other metric needs it.

        pvalue = float(ks_2samp(a, b).pvalue)
    return KSResult(distance, pvalue, size_a, size_b)


def _sample(values: ArrayLike, weights: ArrayLike | None, name: str) -> tuple[Floats, Floats]:
    x = numbers(values, name)
    w = weights_for(weights, len(x), f"weights_{name}")
    refuse_nan(x, w, name)
    return x[w != 0], w[w != 0] / positive_sum(w.sum(), f"sample {name}")


def _pvalue(distance: float, cumulative: Floats, variance: Floats) -> float:
    if len(variance) <= 2:  # Every event has the same value.
        return 1.0
    distance /= np.sqrt(variance[-1])
    variance = variance / variance[-1]
    maxima = _simulated_maxima(cumulative, variance)
    tail_start = float(np.quantile(maxima, 1 - _TAIL))
    if distance <= tail_start:
        return float(np.mean(maxima >= distance))
    # Far out, the maximum falls off like the Gaussian at the point that fluctuates most.
    widest = np.max(variance * (1 - 2 * cumulative) + cumulative**2)
    return float(_TAIL * np.exp((tail_start**2 - distance**2) / (2 * widest)))


def _simulated_maxima(cumulative: Floats, variance: Floats) -> Floats:
    """Return the largest distance of each simulated path, which is followed in a few long steps."""
    progress = (variance + rising(cumulative).clip(0, 1)) / 2
    crossings = np.searchsorted(progress, np.arange(1, _STEPS) / _STEPS)
    jumps = np.flatnonzero(np.diff(progress) > 1 / _STEPS)  # A tie or heavy event is its own step.
    stops = np.unique(np.concatenate([[0], crossings, jumps, [len(variance) - 1]]))
    step_variance = np.diff(variance[stops])
    # The real path stops at every event. Add what the long steps miss of its maximum.
    event_variance = np.diff(variance)
    event_width = np.add.reduceat(event_variance**1.5, stops[:-1]) / step_variance.clip(1e-300)
    missed = _OVERSHOOT * (np.sqrt(step_variance) - event_width)
    missed = (missed + np.append(missed[1:], 0)) / 2
    paths = _normals()[: len(step_variance)] * np.sqrt(step_variance)[:, None].astype(np.float32)
    for step in range(1, len(paths)):  # Faster than cumsum along this axis.
        paths[step] += paths[step - 1]
    paths -= cumulative[stops[1:], None].astype(np.float32) * paths[-1]
    return (np.abs(paths) + missed[:, None].astype(np.float32)).max(axis=0).astype(np.float64)


@cache
def _normals() -> NDArray[np.float32]:
    """The same random numbers serve every test, so that a p-value is reproducible."""
    return np.random.default_rng(0).standard_normal((2 * _STEPS + 1, _PATHS), np.float32)
