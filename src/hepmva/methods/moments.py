"""Means and variances under signed weights, taken in blocks so that no matrix is copied whole."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from hepmva.compute.jit import kernel
from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.models.arrays import kernel_array
from hepmva.models.form import Floats, Inputs
from hepmva.models.preparation import Preparation

_BLOCK_ROWS = 2048


class ColumnSummary(NamedTuple):
    """One entry per column. Infinities count as the column's finite extremes."""

    lows: Floats
    highs: Floats
    means: Floats
    widths: Floats  # Standard deviations; 0 for categories and for a column that never varies.
    n_missing: Floats


def summarise(events: Events) -> ColumnSummary:
    """Return each column's range, mean and width, leaving out its missing values."""
    n_columns = events.X.shape[1]
    lows, highs = np.full(n_columns, np.inf), np.full(n_columns, -np.inf)
    n_missing = np.zeros(n_columns)
    for _, block in blocks(events.X, events.X.dtype):
        _widen_ranges(block, lows, highs, n_missing)
    empty = lows > highs
    lows[empty] = highs[empty] = 0
    varies = (lows < highs) & ~events.categorical
    # Sums are taken in units of the range, and about the mean of a few rows: no square overflows,
    # and an offset of 1e8 costs no digits.
    spans = np.maximum(highs / 2 - lows / 2, np.finfo(np.float64).tiny)
    few = np.clip(events.X[:: len(events) // 256 + 1], lows, highs)
    n_present = np.maximum(np.count_nonzero(~np.isnan(few), axis=0), 1)
    origins = np.clip(np.nansum(few / n_present, axis=0), lows, highs)
    sums = np.zeros((3, n_columns))
    for rows, block in blocks(events.X, events.X.dtype):
        _add_powers(block, events.weights[rows], lows, highs, origins, 1 / spans, *sums)
    _refuse_cancelled(events, varies & (sums[0] <= 0), "a sum of zero or less")
    shifts, squares = sums[1:] / np.where(varies, sums[0], np.inf)
    means = origins + shifts * spans
    variances = squares - shifts**2
    _refuse_cancelled(events, varies & (variances <= 0), "a negative variance")
    return ColumnSummary(lows, highs, means, np.sqrt(variances) * spans, n_missing)


def cancelled_variable(name: str, outcome: str, where: str = "") -> HepmvaError:
    """Return the error for a variable in which negative weights outweigh positive ones."""
    return HepmvaError(
        f"The signed weights give variable {name!r} {outcome}{where}: negative weights outweigh "
        "positive ones there, usually far out in a tail. Add events, cut that tail, take the "
        "variable's logarithm or drop it."
    )


def class_moments(
    preparation: Preparation, events: Events, n_classes: int
) -> tuple[Floats, Floats]:
    """Return the prepared columns' means ``(k, m)`` and covariances ``(k, m, m)``, over Σw.

    With ``n_classes`` 1, all events count as one class.
    """
    n_columns = preparation.n_outputs
    sums, products = np.zeros((n_classes, n_columns)), np.zeros((n_classes, n_columns, n_columns))
    totals = np.zeros((n_classes, 1))
    for rows, block in blocks(events.X):
        prepared, weights = preparation.predict(block, 1), events.weights[rows]
        for number in range(n_classes):
            members = np.flatnonzero(events.y[rows] == number) if n_classes > 1 else slice(None)
            totals[number] += weights[members].sum()
            values = prepared[members]
            sums[number] += weights[members] @ values
            products[number] += weighted_gram(values, weights[members])
    means = sums / totals  # Prepared columns are centred, so one pass loses no digits that matter.
    return means, products / totals[:, None] - means[:, :, None] * means[:, None, :]


def prepared_moments(preparation: Preparation, events: Events) -> tuple[Floats, Floats]:
    """Return the prepared columns' mean and covariance, over all classes."""
    means, covariances = class_moments(preparation, events, 1)
    return means[0], covariances[0]


def mean_and_covariance(Z: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the weighted mean and covariance (over Σw) of a finite matrix."""
    mean = weights @ Z / weights.sum()
    products = [weighted_gram(block - mean, weights[rows]) for rows, block in blocks(Z)]
    return mean, np.sum(products, axis=0) / weights.sum()


def weighted_gram(A: Floats, weights: Floats) -> Floats:
    """Return ``Aᵀ diag(weights) A``, by symmetric products, which take half the work."""
    scaled = A if (weights == 1).all() else A * np.sqrt(np.abs(weights))[:, None]
    negative = scaled[weights < 0]
    return scaled.T @ scaled - 2 * (negative.T @ negative)


def blocks(X: Inputs, dtype: DTypeLike = np.float64) -> Iterator[tuple[slice, Floats]]:
    """Yield the rows in order, as C-ordered blocks that fit in the cache."""
    for start in range(0, len(X), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        yield rows, kernel_array(X[rows], dtype)


def _refuse_cancelled(events: Events, faulty: np.ndarray, outcome: str) -> None:
    if faulty.any():
        raise cancelled_variable(events.name(int(faulty.argmax())), outcome)


@kernel
def _widen_ranges(X: Floats, lows: Floats, highs: Floats, n_missing: Floats) -> None:
    for row in range(len(X)):
        for column in range(X.shape[1]):
            x = np.float64(X[row, column])
            n_missing[column] += 1.0 if np.isnan(x) else 0.0
            is_finite = abs(x) < np.inf
            lows[column] = min(lows[column], x if is_finite else np.inf)
            highs[column] = max(highs[column], x if is_finite else -np.inf)


@kernel
def _add_powers(
    X: Floats,
    weights: Floats,
    lows: Floats,
    highs: Floats,
    origins: Floats,
    factors: Floats,
    totals: Floats,
    sums: Floats,
    squares: Floats,
) -> None:
    for row in range(len(X)):
        weight = weights[row]
        for column in range(X.shape[1]):
            x = np.float64(X[row, column])
            z = (min(max(x, lows[column]), highs[column]) - origins[column]) * factors[column]
            z = 0.0 if np.isnan(x) else z
            totals[column] += 0.0 if np.isnan(x) else weight
            sums[column] += weight * z
            squares[column] += weight * z * z
