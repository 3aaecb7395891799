"""Bins that suit a column of numbers, and histograms in them."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from hepmva.metrics.checks import Floats

_TAIL = 0.003
_MOST_WHOLE_NUMBERS = 40


def bin_count(n_events: float) -> int:
    """Return how many bins this many effective events can fill."""
    return int(np.clip(2 * np.cbrt(n_events), 8, 50))


def plot_edges(groups: Iterable[NDArray], n_bins: int) -> Floats:
    """Return equal bins over the bulk of every group. Small whole numbers get a bin each."""
    finite = [values[np.isfinite(values)].astype(np.float64) for values in groups]
    finite = [values for values in finite if len(values)] or [np.zeros(1)]
    limits = np.array([np.quantile(values, [0, _TAIL, 1 - _TAIL, 1]) for values in finite])
    (least, low), (high, most) = limits[:, :2].min(axis=0), limits[:, 2:].max(axis=0)
    reach = 0.1 * (high - low) or np.inf
    low, high = (least if low - least < reach else low), (most if most - high < reach else high)
    whole = abs(high) < 2**50 and all(np.all(values == np.round(values)) for values in finite)
    if whole and high - low <= 10 * _MOST_WHOLE_NUMBERS:
        width = max(1, np.ceil((high - low) / _MOST_WHOLE_NUMBERS))
        return np.arange(np.floor(low) - 0.5, np.ceil(high) + width, width)
    if high - low <= 1e-12 * abs(high):
        margin = 0.01 * abs(high)
        low, high = low - margin, high + margin
    near = 0.02 * (high - low)  # Probabilities and energies read best from 0, and up to 1.
    low, high = (0 if 0 < low < near else low), (1 if 0 < 1 - high < near else high)
    return np.linspace(low, high, n_bins + 1)


def bin_numbers(values: NDArray, edges: Floats) -> NDArray[np.intp]:
    """Return each value's bin among equal ones. The outer bins take what lies beyond them."""
    with np.errstate(over="ignore"):
        places = (np.asarray(values, np.float64) - edges[0]) / (edges[1] - edges[0])
    return places.clip(0, len(edges) - 2).astype(np.intp)


def shape(values: NDArray, weights: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """Return the fraction of the weight in each bin, and its error. NaN falls in no bin."""
    total, present = weights.sum(), ~np.isnan(values)
    shares = weights[present] / total if total > 0 else np.zeros(present.sum())
    bins, n_bins = bin_numbers(values[present], edges), len(edges) - 1
    fractions = np.bincount(bins, shares, n_bins).astype(np.float64)
    return fractions, np.sqrt(np.bincount(bins, shares**2, n_bins))


def centres(edges: Floats) -> Floats:
    """Return the middle of each bin."""
    return (edges[1:] + edges[:-1]) / 2


def is_peaked(shapes: Iterable[Floats]) -> bool:
    """Say whether one bin would flatten all the others on a linear axis."""
    return any(np.count_nonzero(one) > 12 and one.max() > 0.35 for one in shapes)
