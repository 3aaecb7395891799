"""Choose a tree's rows, and divide a node's rows between its children."""

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import as_int, lean_kernel, part
from hepmva.compute.simd import full, load, prefetch, store
from hepmva.methods.trees.engine.fixed_point import draw
from hepmva.methods.trees.engine.state import Sample


@lean_kernel
def select_rows(
    sample: Sample, fraction: float, seed: int, start: int, stop: int, rows: NDArray
) -> int:
    """List a random ``fraction`` of the eligible rows in ``start:stop``, and return how many."""
    eligible, first_row = sample.eligible, sample.first_row
    if fraction >= 1 and len(eligible) == 0:
        for position in range(stop - start):
            rows[position] = start + position
        return stop - start
    n_chosen, limit = np.uint64(0), np.uint64(fraction * 2.0**32)
    for row in range(start, stop):
        rows[n_chosen] = row
        allowed = len(eligible) == 0 or eligible[np.uint64(row)]
        n_chosen += np.uint64(allowed & (draw(seed, first_row + row) >> np.uint64(32) < limit))
    return as_int(n_chosen)


@lean_kernel
def sum_rows(sums: NDArray[np.int32], rows: NDArray[np.uint32], total: NDArray[np.int32]) -> None:
    """Write the lanes' sums over ``rows`` into ``total``."""
    n_lanes = sums.shape[1]
    for lane in range(0, n_lanes, 2):
        pair = full(2, np.int32(0))
        for position in range(len(rows)):
            pair = pair + load(sums, rows[position] * n_lanes + lane, 2)
        store(total, lane, pair)


@part
def goes_left(node: np.void, categorical: bool, code: int) -> np.uint64:
    """Return 1 if this split sends bin ``code`` left, else 0."""
    if categorical:
        return (node["left_categories"][code >> 6] >> np.uint64(code & 63)) & np.uint64(1)
    wrap = np.uint64(not node["missing_left"])  # Subtracting 1 makes missing the largest bin.
    return np.uint64(np.uint64(code) - wrap <= np.uint64(node["cut"]) - wrap)


@lean_kernel
def partition(
    node: np.void, categorical: bool, codes: NDArray, source: NDArray, target: NDArray
) -> int:
    """Copy rows that go left to the front of ``target``, the others to its back; count the first.

    Each row is written to both ends and one end advances, so there is no branch to mispredict.
    """
    front, back = np.uint64(0), np.uint64(len(source) - 1)
    last = len(source) - 1
    for position in range(len(source)):
        row = source[position]
        prefetch(codes, source[np.uint64(min(position + 32, last))])
        left = goes_left(node, categorical, codes[row])
        target[front] = target[back] = row
        front += left
        back -= np.uint64(1) - left
    return as_int(front)
