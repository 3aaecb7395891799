"""Counts, ranges and moments of every column, from one pass over the rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel
from hepmva.data import spill
from hepmva.models.arrays import kernel_array
from hepmva.models.form import Floats

_NAN, _POSITIVE, _NEGATIVE, _LOW, _HIGH, _WEIGHT, _SUM, _SQUARE, _LEAST, _MOST, _ABSENT = range(11)


class Totals(NamedTuple):
    """One column. The first three counts are of all rows, and the rest of the chosen ones."""

    n_nan: int
    n_positive_infinite: int
    n_negative_infinite: int
    n_missing: int
    weight: float
    mean: float
    std: float
    low: float
    high: float
    constant: bool


def column_totals(X: NDArray, weights: NDArray, chosen: NDArray[np.bool_]) -> list[Totals]:
    """Return the totals of each column of a matrix, which may lie on disk."""
    sums = np.zeros((11, X.shape[1]))
    sums[[_LOW, _LEAST]], sums[[_HIGH, _MOST]] = np.inf, -np.inf
    # Sums are taken about a typical value, so that a large offset costs no digits.
    few = np.sort(X[np.flatnonzero(chosen[:100_000])[:255]].astype(np.float64), axis=0)
    middles = np.count_nonzero(~np.isnan(few), axis=0) // 2
    origins = few[middles, np.arange(X.shape[1])] if len(few) else np.zeros(X.shape[1])
    origins[~np.isfinite(origins)] = 0
    for rows in spill.row_blocks(len(X), 8 * X.shape[1]):
        block, of_rows = (kernel_array(it[rows], np.float64) for it in (X, weights))
        _add(block, of_rows, chosen[rows], origins, sums)
    with np.errstate(all="ignore"):
        shifts = sums[_SUM] / sums[_WEIGHT]
        widths = np.sqrt(sums[_SQUARE] / sums[_WEIGHT] - shifts**2)
    constant = (sums[_LEAST] > sums[_MOST]) | (sums[_LEAST] == sums[_MOST]) & (sums[_ABSENT] == 0)
    counts = sums[[_NAN, _POSITIVE, _NEGATIVE, _ABSENT]].astype(int)
    fields = (*counts, sums[_WEIGHT], origins + shifts, widths, sums[_LOW], sums[_HIGH], constant)
    return list(map(Totals, *(field.tolist() for field in fields)))


@kernel
def _add(X: Floats, weights: Floats, chosen: NDArray, origins: Floats, sums: Floats) -> None:
    for row in range(len(X)):
        for column in range(X.shape[1]):
            x = X[row, column]
            if not abs(x) < np.inf:
                sums[_POSITIVE if x > 0 else _NEGATIVE if x < 0 else _NAN, column] += 1
            if not chosen[row]:
                continue
            if np.isnan(x):
                sums[_ABSENT, column] += 1
                continue
            sums[_LEAST, column] = min(sums[_LEAST, column], x)
            sums[_MOST, column] = max(sums[_MOST, column], x)
            if abs(x) < np.inf:
                offset = x - origins[column]
                sums[_LOW, column] = min(sums[_LOW, column], x)
                sums[_HIGH, column] = max(sums[_HIGH, column], x)
                sums[_WEIGHT, column] += weights[row]
                sums[_SUM, column] += weights[row] * offset
                sums[_SQUARE, column] += weights[row] * offset * offset
