"""Sum rows' lanes by bin: for all features of a large node, or for one feature of a small one."""

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import as_int, lean_kernel, part
from hepmva.compute.simd import full, load, load_word, prefetch, store, trailing_zeros
from hepmva.methods.trees.engine.fixed_point import add_cells
from hepmva.methods.trees.engine.state import HISTOGRAM_BINS

_TILE = 8  # Features filled together: their bins are one word, and their cells stay in L1.
_BLOCK_BYTES = 2**17  # Rows that stay in L2 while the tiles take turns, and as many on their way.
_LINE = 64
_SIGN = np.uint64(2**31)


@lean_kernel
def fill_histograms(
    by_row: NDArray, sums: NDArray, rows: NDArray, features: tuple[int, int], cells: NDArray
) -> None:
    """Add each row's ``sums`` to ``cells[feature, bin]``, for a range of features.

    The bins must be bytes. Only `finish_histogram` can read the cells.
    """
    n_lanes, n_features = sums.shape[1], features[1] - features[0]
    size = max(256, _BLOCK_BYTES // (n_features + 4 * n_lanes + 96))
    # Each pass over a block fetches a part of the next, so that memory is never idle.
    n_passes, spacing = (n_features + _TILE - 1) // _TILE * max(1, n_lanes // 8), as_int(0)
    while 2 << spacing <= n_passes:
        spacing += 1
    for row in rows[:size]:
        _fetch(by_row, sums, as_int(row), features)
    for start in range(0, len(rows), size):
        block, coming = rows[start : start + size], rows[start + size : start + 2 * size]
        for first in range(features[0], features[1], _TILE):
            for lane in range(0, n_lanes, 8):
                place = first, min(_TILE, features[1] - first), lane
                ahead = coming, spacing, features
                if n_lanes == 2 and place[1] == _TILE:
                    _fill_tile(by_row, sums, block, cells, (first, _TILE, 0), ahead, 2, 2)
                elif n_lanes == 2:
                    _fill_tile(by_row, sums, block, cells, place, ahead, 2, 2)
                elif n_lanes == 4:
                    _fill_tile(by_row, sums, block, cells, place, ahead, 4, 4)
                else:
                    _fill_tile(by_row, sums, block, cells, place, ahead, n_lanes, 8)
                coming = coming[((size - 1) >> spacing) + 1 :]


@part
def _fetch(by_row: NDArray, sums: NDArray, row: int, features: tuple[int, int]) -> None:
    start = row * by_row.shape[1]
    prefetch(by_row, start + features[0])
    prefetch(by_row, start + features[1] - 1)
    for feature in range(features[0] + _LINE, features[1], _LINE):
        prefetch(by_row, start + feature)
    prefetch(sums, row * sums.shape[1])


@part
def _fill_tile(
    by_row: NDArray,
    sums: NDArray,
    rows: NDArray,
    all_cells: NDArray,
    place: tuple[int, int, int],
    ahead: tuple,
    n_lanes: int,
    width: int,
) -> None:
    (first, n_in_tile, lane), (coming, spacing, features) = place, ahead
    cells, n_features = all_cells[first:], by_row.shape[1]
    words = cells.reshape(-1).view(np.uint64)
    between = (1 << spacing) - 1
    for position in range(len(rows)):
        if position & between == 0 and position >> spacing < len(coming):
            _fetch(by_row, sums, as_int(coming[np.uint64(position >> spacing)]), features)
        row = as_int(rows[position])
        codes = load_word(by_row, row * n_features + first)
        addend = load(sums, row * n_lanes + lane, width)
        word = _as_one_number(load_word(sums, row * n_lanes))
        for feature in range(_TILE):
            if feature == n_in_tile:  # Keeps the loop's length constant, so that it unrolls.
                break
            code = as_int((codes >> np.uint64(8 * feature)) & np.uint64(255))
            cell = feature * HISTOGRAM_BINS + code
            if width == 2:
                words[np.uint64(cell)] += word
            else:
                cell = cell * n_lanes + lane
                store(cells, cell, load(cells, cell, width) + addend)


@part
def _as_one_number(lanes: np.uint64) -> np.uint64:
    """Return low + 2³² high of two signed lanes. CPUs add it to memory faster than a vector."""
    return lanes - ((lanes & _SIGN) << np.uint64(1))


@part
def _as_two_lanes(number: np.uint64) -> np.uint64:
    return number + ((number & _SIGN) << np.uint64(1))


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
    for thread in range(len(shares)):
        share = shares[thread, feature].reshape(-1)
        words = share.view(np.uint64)
        for index in range(n_bins if n_lanes == 2 else 0):
            words[index] = _as_two_lanes(words[index])
        for index in range(size if thread else 0):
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
def tally_summary(
    running: NDArray, n_bins: int, n_lanes: int, cells: NDArray, occupied: NDArray
) -> None:
    """Do as `tally_feature` does, from the running sums of the rows."""
    for index in range(n_bins * n_lanes):
        cells[index] = running[index] - (running[index - n_lanes] if index >= n_lanes else 0)
    for code in range(n_bins):
        occupied[code >> 6] |= np.uint64(1) << np.uint64(code & 63)


@part
def list_occupied(
    occupied: NDArray[np.uint64], cells: NDArray, n_bins: int, n_lanes: int, bins: NDArray
) -> int:
    """Write the marked bins in order, clear the marks, and return how many there were.

    A bin whose sums are all zero is left out, since a histogram could not tell it from no rows.
    """
    count = 0
    for word in range((n_bins + 63) // 64):
        marks = occupied[word]
        occupied[word] = 0
        while marks:
            code = bins[np.uint64(count)] = 64 * word + as_int(trailing_zeros(marks))
            marks &= marks - np.uint64(1)
            for lane in range(0, n_lanes, 2):
                if load_word(cells, code * n_lanes + lane):
                    count += 1
                    break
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
