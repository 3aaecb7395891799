"""Means and variances under signed weights, taken in blocks so that no matrix is copied whole."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hepmva.compute.jit import kernel
from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.models.form import Floats, Inputs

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
    for _, block in blocks(events.X):
        _widen_ranges(block, lows, highs, n_missing)
    empty = lows > highs
    lows[empty] = highs[empty] = 0
    varies = (lows < highs) & ~events.categorical
    # Sums are taken in units of the range and about a value inside it: no square overflows, and
    # an offset of 1e8 costs no digits. The second pass starts from the first one's mean.
    spans = np.maximum(highs / 2 - lows / 2, np.finfo(np.float64).tiny)
    means = lows / 2 + highs / 2
    for _ in range(2):
        sums = np.zeros((3, n_columns))
        for rows, block in blocks(events.X):
            _add_powers(block, events.weights[rows], lows, highs, means, 1 / spans, sums)
        _refuse_cancelled(events, varies & (sums[0] <= 0), "a sum of zero or less")
        shifts, squares = sums[1:] / np.where(varies, sums[0], np.inf)
        means = means + shifts * spans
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


def mean_and_covariance(Z: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the weighted mean and covariance (over Σw) of a finite matrix."""
    total = weights.sum()
    mean = weights @ Z / total
    covariance = np.zeros((len(mean), len(mean)))
    for rows, block in blocks(Z):
        centred = block - mean
        covariance += (centred.T * weights[rows]) @ centred
    return mean, (covariance + covariance.T) / (2 * total)


def blocks(X: Inputs) -> Iterator[tuple[slice, Floats]]:
    """Yield the rows in order, as C-ordered float64 blocks that fit in the cache."""
    for start in range(0, len(X), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        yield rows, np.require(X[rows], np.float64, "CWA")


def _refuse_cancelled(events: Events, faulty: np.ndarray, outcome: str) -> None:
    if faulty.any():
        raise cancelled_variable(events.name(int(faulty.argmax())), outcome)


@kernel
def _widen_ranges(X: Floats, lows: Floats, highs: Floats, n_missing: Floats) -> None:
    for row in range(len(X)):
        for column in range(X.shape[1]):
            x = X[row, column]
            n_missing[column] += np.isnan(x)
            lows[column] = x if -np.inf < x < lows[column] else lows[column]
            highs[column] = x if highs[column] < x < np.inf else highs[column]


@kernel
def _add_powers(
    X: Floats,
    weights: Floats,
    lows: Floats,
    highs: Floats,
    origins: Floats,
    factors: Floats,
    sums: Floats,
) -> None:
    for row in range(len(X)):
        for column in range(X.shape[1]):
            x = X[row, column]
            if not np.isnan(x):
                z = (min(max(x, lows[column]), highs[column]) - origins[column]) * factors[column]
                sums[0, column] += weights[row]
                sums[1, column] += weights[row] * z
                sums[2, column] += weights[row] * z * z
