"""Reduce each input to a small integer. Bin 0 holds missing values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import lean_kernel
from hepmva.compute.threads import for_row_ranges, thread_map
from hepmva.models.byte_trees import BLOCK, padded, threshold_table, to_bytes
from hepmva.models.form import Floats, Inputs

BYTE_BINS = 255
_MOST_ROWS_FOR_EDGES = 100_000
_ROWS_PER_COPY = 2**16
_SPARE_ROWS = 8  # Histograms read eight bytes at a time.


@dataclass(frozen=True)
class Bins:
    """A binned sample, stored twice because histograms read rows and partitions read columns.

    Attributes:
        by_row: ``(n_rows, n_features)`` and spare rows; uint8, or uint16 above 255 bins.
        by_column: its transpose, padded to whole blocks.
        edges: per feature, the upper edge of bins 1, 2, ...; or the category in each.
        categorical: per feature.
        n_rows: the number of real rows.
        first_row: in a shard, the number that its row 0 has in the whole sample.
    """

    by_row: NDArray
    by_column: NDArray
    edges: list[Floats]
    categorical: NDArray[np.bool_]
    n_rows: int
    first_row: int = 0

    @property
    def counts(self) -> NDArray[np.int64]:
        """The number of bins per feature, with the one for missing values."""
        return np.array([len(edges) + 1 for edges in self.edges])

    def shard(self, start: int, stop: int) -> "Bins":
        """Return the rows ``start:stop``, where ``start`` begins a block."""
        by_column = np.ascontiguousarray(self.by_column[:, start : padded(stop)])
        by_row = self.by_row[start : stop + _SPARE_ROWS]
        return Bins(by_row, by_column, self.edges, self.categorical, stop - start, start)


def bin_inputs(
    X: Inputs, categorical: NDArray[np.bool_], max_bins: int = BYTE_BINS, n_jobs: int | None = 1
) -> Bins:
    """Bin at quantiles of the rows, which see neither labels nor weights.

    A feature with at most ``max_bins`` distinct values gets a bin for each.
    """
    return encode(X, find_edges(X, categorical, max_bins, n_jobs), categorical, n_jobs)


def find_edges(
    X: Inputs, categorical: NDArray[np.bool_], max_bins: int, n_jobs: int | None
) -> list[Floats]:
    """Return `Bins.edges`."""
    n_rows, n_features = X.shape
    if n_rows > max(_MOST_ROWS_FOR_EDGES, 2 * max_bins):
        rng = np.random.default_rng(0)
        sample = X[np.sort(rng.choice(n_rows, _MOST_ROWS_FOR_EDGES, replace=False))]
    else:
        sample = X[:n_rows]

    def of_feature(feature: int) -> Floats:
        if categorical[feature]:
            return _common_categories(X[:, feature], min(max_bins, BYTE_BINS))
        return _quantile_edges(sample[:, feature], max_bins)

    return thread_map(of_feature, range(n_features), n_jobs if X.size > 200_000 else 1)


def encode(
    X: Inputs, edges: list[Floats], categorical: NDArray[np.bool_], n_jobs: int | None
) -> Bins:
    """Bin at these edges."""
    n_rows, n_features = X.shape
    fits_bytes = max(map(len, edges)) <= BYTE_BINS
    dtype = np.uint8 if fits_bytes else np.uint16
    by_column = np.zeros((n_features, padded(n_rows)), dtype)
    if fits_bytes:
        table, features = threshold_table(edges, X.dtype), np.arange(n_features)
        for_row_ranges(
            lambda start, stop: to_bytes(X, start, stop, features, table, by_column, start),
            n_rows,
            n_jobs,
        )
    for feature in np.flatnonzero(categorical | (not fits_bytes)):
        values, known = X[:, feature], np.append(edges[feature], np.nan)
        position = np.searchsorted(known, values)
        present = known[position] == values if categorical[feature] else ~np.isnan(values)
        by_column[feature, :n_rows] = np.where(present, position + 1, 0)
    by_row = np.zeros((n_rows + _SPARE_ROWS, n_features), dtype)
    for_row_ranges(lambda start, stop: _transpose(by_column, start, stop, by_row), n_rows, n_jobs)
    return Bins(by_row, by_column, edges, categorical, n_rows)


def bins_of(
    codes: Any, edges: list[Floats], categorical: NDArray[np.bool_], n_jobs: int | None
) -> Bins:
    """Return the bins of rows that are encoded already. ``codes`` is read a slice at a time."""
    n_rows, n_features = codes.shape
    by_row = np.zeros((n_rows + _SPARE_ROWS, n_features), codes.dtype)
    by_column = np.zeros((n_features, padded(n_rows)), codes.dtype)

    def copy(start: int) -> None:
        stop = min(start + _ROWS_PER_COPY, n_rows)
        by_row[start:stop] = codes[start:stop]
        _transpose_back(by_row, start, stop, by_column)

    thread_map(copy, range(0, n_rows, _ROWS_PER_COPY), n_jobs)
    return Bins(by_row, by_column, edges, categorical, n_rows)


def midpoints(low: Floats, high: Floats) -> Floats:
    """Return thresholds that separate ``low < high``, even if adjacent floats or infinite."""
    with np.errstate(invalid="ignore"):
        middle = low / 2 + high / 2
    return np.where(middle < high, middle, low)


def _quantile_edges(column: Inputs, max_bins: int) -> Floats:
    values = np.sort(column)
    values = values[: np.searchsorted(values, values.dtype.type(np.nan))]
    starts = np.flatnonzero(values[1:] != values[:-1]) + 1  # Of each distinct value but the first.
    if len(starts) >= max_bins:
        starts = _even_subset(starts, len(values), max_bins)
    return np.append(midpoints(*values[[starts - 1, starts]].astype(np.float64)), np.inf)


def _even_subset(starts: NDArray, n_values: int, n_bins: int) -> NDArray:
    """Pick bin starts that share the rows evenly. A spike, such as 0, uses up just one bin."""
    if n_values - len(starts) < n_values / n_bins:  # Too few ties for a spike.
        return starts[np.arange(1, n_bins) * (len(starts) + 1) // n_bins - 1]
    counts = np.diff(starts, prepend=0, append=n_values)
    spikes = counts * n_bins > n_values
    share = counts[~spikes].sum() / max(1, n_bins - spikes.sum())
    filled = np.cumsum(np.minimum(counts, share))
    wanted = np.arange(1, n_bins) * filled[-1] / n_bins
    return starts[np.unique(np.searchsorted(filled[:-2], wanted))]


def _common_categories(column: Inputs, most: int) -> Floats:
    """Return the most frequent categories, sorted. The rest count as missing."""
    categories, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return np.sort(categories[np.argsort(-counts, kind="stable")[:most]]).astype(np.float64)


@lean_kernel
def _transpose(by_column: NDArray, start: int, stop: int, by_row: NDArray) -> None:
    for block in range(start, stop, BLOCK):
        for feature in range(len(by_column)):
            source = by_column[feature, block : min(block + BLOCK, stop)]
            target = by_row[block:, feature]
            for row in range(len(source)):
                target[row] = source[row]


@lean_kernel
def _transpose_back(by_row: NDArray, start: int, stop: int, by_column: NDArray) -> None:
    for block in range(start, stop, BLOCK):
        for feature in range(len(by_column)):
            source = by_row[block:, feature]
            target = by_column[feature, block : min(block + BLOCK, stop)]
            for row in range(len(target)):
                target[row] = source[row]
