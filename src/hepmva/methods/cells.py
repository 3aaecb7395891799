"""Sort points so that neighbours in space are neighbours in the list: an implicit k-d tree."""

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel

Singles = NDArray[np.float32]
Rows = NDArray[np.int64]

_SPREAD_SAMPLE = 64


def cell_order(points: NDArray[np.floating], cell_size: int) -> Rows:
    """Return an order of the ``points`` in which each run of ``cell_size`` is a compact cell.

    So is each aligned run of 2, 4, 8... cells. Only the last cell may be smaller.
    """
    order = np.arange(len(points))
    _sort_into_cells(
        np.nan_to_num(np.array(points, np.float32, order="C"), copy=False), cell_size, order
    )
    return order


@kernel
def _sort_into_cells(points: Singles, cell_size: int, order: Rows) -> None:
    values = np.empty(len(points), np.float32)
    pending = [(0, len(points))]
    while pending:
        start, stop = pending.pop()
        if stop - start <= cell_size:
            continue
        n_left = cell_size
        while 2 * n_left < stop - start:
            n_left *= 2
        rows = order[start:stop]
        column = _widest_column(points, rows)
        for place in range(len(rows)):
            values[place] = points[rows[place], column]
        _move_lowest_left(values[: len(rows)], rows, n_left)
        pending.append((start + n_left, stop))
        pending.append((start, start + n_left))


@kernel
def _widest_column(points: Singles, rows: Rows) -> int:
    """Judge by mean distances between sampled points, which one outlier cannot dominate."""
    spreads = np.zeros(points.shape[1], np.float32)
    step = max(1, len(rows) // _SPREAD_SAMPLE)
    half = len(rows) // 2
    for place in range(0, half, step):
        first, second = rows[place], rows[place + half]
        for column in range(len(spreads)):
            spreads[column] += abs(points[first, column] - points[second, column])
    widest = 0
    for column in range(len(spreads)):
        widest = column if spreads[column] > spreads[widest] else widest
    return widest


@kernel
def _move_lowest_left(values: Singles, rows: Rows, n_left: int) -> None:
    """Quickselect, reordering ``rows`` with ``values``."""
    low, high, draw = 0, len(values), 1
    while low < n_left < high:
        draw = draw * 48271 % 2147483647
        pivot = values[low + draw % (high - low)]
        end = _partition(values, rows, low, high, pivot)
        if end >= n_left:
            high = end
        elif end > low:
            low = end
        else:  # The pivot is the lowest value: step over all of its ties.
            low = _partition(values, rows, low, high, np.nextafter(pivot, np.float32(np.inf)))


@kernel
def _partition(values: Singles, rows: Rows, low: int, high: int, pivot: np.float32) -> int:
    """Move what is below the pivot to the front, without a branch, and return where it ends."""
    end = np.uint64(low)
    for place in range(np.uint64(low), np.uint64(high)):
        value, row = values[place], rows[place]
        values[place], rows[place] = values[end], rows[end]
        values[end], rows[end] = value, row
        end += np.uint64(value < pivot)
    return int(np.int64(end))
