"""Moments and quantiles with signed weights. NaN values are left out."""

import numpy as np
from numpy.typing import ArrayLike

from hepmva.errors import HepmvaError
from hepmva.metrics.checks import Floats, numbers, positive_sum, weights_for


def effective_size(weights: ArrayLike) -> float:
    """Return (Σw)² / Σw², the number of unweighted events with the same relative error."""
    array = numbers(weights, "weights")
    total = array.sum()
    return float(1 / np.square(array / total).sum()) if total > 0 else 0.0


def weighted_mean(values: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Return Σwx / Σw."""
    x, shares = values_and_shares(values, sample_weight)
    return float(shares @ x)


def weighted_std(values: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Return the standard deviation, or NaN if negative weights make the variance negative."""
    x, shares = values_and_shares(values, sample_weight)
    x = x - x[0]  # A constant then gives exactly 0, and a large offset loses no digits.
    variance = shares @ np.square(x - shares @ x)
    return float(np.sqrt(variance)) if variance >= 0 else np.nan


def weighted_quantile(
    values: ArrayLike, q: ArrayLike, sample_weight: ArrayLike | None = None
) -> Floats:
    """Return the values below which the fractions ``q`` of the weight lie.

    Each event stands at the middle of its own weight, which is NumPy's "hazen" rule.
    """
    levels = np.asarray(q, np.float64)
    if not np.all((levels >= 0) & (levels <= 1)):
        raise HepmvaError(f"q is {levels}. Give fractions between 0 and 1.")
    x, shares = values_and_shares(values, sample_weight)
    order = np.argsort(x)
    x = x[order]
    # Equal values share their net weight evenly, so that their order cannot matter.
    starts = run_starts(x)
    counts = np.diff(starts, append=len(x))
    shares = np.repeat(np.add.reduceat(shares[order], starts) / counts, counts)
    return np.interp(levels, rising(np.cumsum(shares) - shares / 2), x)


def weighted_correlation(X: ArrayLike, sample_weight: ArrayLike | None = None) -> Floats:
    """Return the linear correlations of the columns, each pair from the rows where both are finite.

    A column that is constant, or whose variance is negative, gives NaN.
    """
    matrix = numbers(X, "X", (2,))
    weights = weights_for(sample_weight, len(matrix))
    present = np.isfinite(matrix) & (weights != 0)[:, None]
    shares = weights / positive_sum(weights.sum(), "the events")
    first_values = matrix[present.argmax(axis=0), np.arange(matrix.shape[1])]
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        shifted = np.where(present, matrix - first_values, 0)
        weighted_presence = present * shares[:, None]
        # Entry [i, j] is a moment of column i over the rows that also have column j.
        total = present.T @ weighted_presence
        mean = shifted.T @ weighted_presence / total
        variance = np.square(shifted).T @ weighted_presence / total - mean**2
        covariance = shifted.T @ (shifted * shares[:, None]) / total - mean * mean.T
        width = np.sqrt(np.where((variance > 0) & (total > 0), variance, np.nan))
        return np.clip(covariance / (width * width.T), -1, 1)


def values_and_shares(values: ArrayLike, sample_weight: ArrayLike | None) -> tuple[Floats, Floats]:
    """Return the values that are present, and their weights scaled to a sum of 1."""
    x = numbers(values, "values")
    weights = weights_for(sample_weight, len(x))
    present = ~np.isnan(x) & (weights != 0)
    if not present.all():
        x, weights = x[present], weights[present]
    return x, weights / positive_sum(weights.sum(), "the events")


def rising(cumulative: Floats) -> Floats:
    """Return a cumulative sum without the dips that negative weights cause.

    The running maximum alone would cross each level too early, and the running minimum from the
    far end too late. Their mean has neither bias.
    """
    return (np.maximum.accumulate(cumulative) + np.minimum.accumulate(cumulative[::-1])[::-1]) / 2


def run_starts(ordered: Floats) -> np.ndarray:
    """Return the position at which each run of equal values begins."""
    return np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
