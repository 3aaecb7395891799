"""Sum rows' lanes by bin: for all features of a large node, or for one feature of a small one."""

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import as_int, lean_kernel, part
from hepmva.compute.simd import full, load, load_word, prefetch, store, trailing_zeros
from hepmva.methods.trees.engine.fixed_point import add_cells
from hepmva.methods.trees.engine.state import HISTOGRAM_BINS

_TILE = 8  # Features filled together: their bins are one word, and their cells stay in L1.
_ROW_BLOCK = 2048  # Rows that stay in L2 while the tiles take turns.
_AHEAD = 16


@lean_kernel
def fill_histograms(by_row: NDArray, sums: NDArray, rows: NDArray, cells: NDArray) -> None:
    """Add each row's ``sums`` to ``cells[feature, bin]``. The bins must be bytes."""
    n_features, n_lanes = by_row.shape[1], sums.shape[1]
    for start in range(0, len(rows), _ROW_BLOCK):
        block = rows[start : start + _ROW_BLOCK]
        for first in range(0, n_features, _TILE):
            if n_lanes == 2:
                _fill_tile(by_row, sums, block, cells[first:], first, as_int(0), 2, 2)
            elif n_lanes == 4:
                _fill_tile(by_row, sums, block, cells[first:], first, as_int(0), 4, 4)
            else:
                for lane in range(0, n_lanes, 8):
                    _fill_tile(by_row, sums, block, cells[first:], first, lane, n_lanes, 8)


@part
def _fill_tile(
    by_row: NDArray,
    sums: NDArray,
    rows: NDArray,
    cells: NDArray,
    first: int,
    lane: int,
    n_lanes: int,
    width: int,
) -> None:
    n_features, last = by_row.shape[1], len(rows) - 1
    n_in_tile = min(_TILE, n_features - first)
    for position in range(len(rows)):
        if first % 64 == 0:  # The first tile of a cache line fetches it for the others.
            coming = as_int(rows[np.uint64(min(position + _AHEAD, last))])
            prefetch(by_row, coming * n_features + first)
            prefetch(by_row, coming * n_features + min(first + 64, n_features) - 1)
            prefetch(sums, coming * n_lanes + lane)
        row = as_int(rows[position])
        codes = load_word(by_row, row * n_features + first)
        addend = load(sums, row * n_lanes + lane, width)
        for feature in range(_TILE):
            if feature == n_in_tile:  # Keeps the loop's length constant, so that it unrolls.
                break
            code = as_int((codes >> np.uint64(8 * feature)) & np.uint64(255))
            cell = (feature * HISTOGRAM_BINS + code) * n_lanes + lane
            store(cells, cell, load(cells, cell, width) + addend)


@lean_kernel
def finish_histogram(
    shares: NDArray, feature: int, n_bins: int, running: NDArray, sibling: NDArray
) -> None:
    """Turn the threads' ``shares`` of one feature into running sums over bins, and clear them.

    ``sibling`` holds the parent's running sums, and is left with the other child's. It is empty
    for the root.
    """
    n_lanes = shares.shape[3]
    size = n_bins * n_lanes
    cells = shares[0, feature].reshape(-1)
    for thread in range(1, len(shares)):
        share = shares[thread, feature].reshape(-1)
        for index in range(size):
            cells[index] += share[index]
            share[index] = 0
    if n_lanes == 2:
        _accumulate(cells, running, as_int(0), size, 2, 2)
    elif n_lanes == 4:
        _accumulate(cells, running, as_int(0), size, 4, 4)
    else:
        for lane in range(0, n_lanes, 8):
            _accumulate(cells, running, lane, size, n_lanes, 8)
    for index in range(size):
        cells[index] = 0
    for index in range(min(size, len(sibling))):
        sibling[index] -= running[index]


@part
def _accumulate(
    cells: NDArray, running: NDArray, lane: int, size: int, n_lanes: int, width: int
) -> None:
    total = full(width, np.int32(0))
    for cell in range(lane, size, n_lanes):
        total = total + load(cells, cell, width)
        store(running, cell, total)


@part
def tally_feature(
    column: NDArray, sums: NDArray, rows: NDArray, cells: NDArray, occupied: NDArray
) -> None:
    """Add ``rows`` to one feature's ``cells``, and mark the bins that they occupy."""
    n_lanes = sums.shape[1]
    for position in range(len(rows)):
        row = rows[position]
        code = column[row]
        add_cells(cells, code * n_lanes, sums, row * n_lanes, n_lanes)
        occupied[np.uint64(code) >> np.uint64(6)] |= np.uint64(1) << np.uint64(code & 63)


@part
def list_occupied(occupied: NDArray[np.uint64], n_bins: int, bins: NDArray[np.int32]) -> int:
    """Write the marked bins in order, clear the marks, and return how many there were."""
    count = 0
    for word in range((n_bins + 63) // 64):
        marks = occupied[word]
        occupied[word] = 0
        while marks:
            bins[np.uint64(count)] = 64 * word + as_int(trailing_zeros(marks))
            marks &= marks - np.uint64(1)
            count += 1
    return count


@part
def accumulate_bins(cells: NDArray, bins: NDArray, n_lanes: int, running: NDArray) -> None:
    """Write the running sums over the listed ``bins``, and clear their cells."""
    if n_lanes == 2:
        _accumulate_listed(cells, bins, running, as_int(0), 2, 2)
    elif n_lanes == 4:
        _accumulate_listed(cells, bins, running, as_int(0), 4, 4)
    else:
        for lane in range(0, n_lanes, 8):
            _accumulate_listed(cells, bins, running, lane, n_lanes, 8)


@part
def _accumulate_listed(
    cells: NDArray, bins: NDArray, running: NDArray, lane: int, n_lanes: int, width: int
) -> None:
    total = zero = full(width, np.int32(0))
    for position in range(len(bins)):
        cell = bins[position] * n_lanes + lane
        total = total + load(cells, cell, width)
        store(cells, cell, zero)
        store(running, position * n_lanes + lane, total)
