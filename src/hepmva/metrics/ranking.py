"""Sum the weights of two samples in the order of a score: the work behind ROC curves and KS."""

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel
from hepmva.metrics.checks import Flags, Floats


def tally(is_first: Flags, scores: Floats, weights: Floats) -> Floats:
    """Return five rows: thresholds, both samples' Σw at or above each, and both samples' Σw².

    Column 0 is an infinite threshold that nothing passes. The distinct scores follow, falling.
    """
    sums = np.empty((5, len(scores) + 1))
    n_columns = _accumulate(_falling_events(is_first, scores, weights), sums)
    return sums[:, :n_columns]


def ordered_pairs(is_first: Flags, scores: Floats, weights: Floats) -> tuple[float, float, float]:
    """Return the weight of the pairs in which the first sample scores higher, and both Σw."""
    return _count_pairs(_falling_events(is_first, scores, weights))


def places(falling: Floats, scores: Floats) -> NDArray[np.intp]:
    """Return, for each score, the number of ``falling`` values above it."""
    keys, row_mask = _sorted_keys(scores + 0.0)
    rows = (keys & row_mask).astype(np.intp)  # Searches in nearly sorted order stay in the cache.
    found = np.empty(len(scores), np.intp)
    found[rows] = np.searchsorted(-falling, -scores[rows])
    return found


def _falling_events(is_first: Flags, scores: Floats, weights: Floats) -> Floats:
    """Return a row per event, by falling score: score, and weight in the first and second sample.

    Sorting integers is several times faster than ``argsort``. So each integer holds the leading
    bits of a score, then the row's number, and the few scores that tie in those bits are put in
    order afterwards.
    """
    scores = scores + 0.0  # Makes -0 equal to 0 in its bits too.
    keys, row_mask = _sorted_keys(scores)
    events = np.empty((len(scores), 3))
    is_first, weights = _plain(is_first), _plain(weights)
    _gather(keys, row_mask, is_first, scores, weights, events)
    if not _mend_order(events):
        events = events[np.argsort(-events[:, 0])]
    return events


def _sorted_keys(scores: Floats) -> tuple[NDArray[np.uint64], np.uint64]:
    row_mask = np.uint64((1 << len(scores).bit_length()) - 1)
    keys = _packed_keys(scores.view(np.uint64), row_mask)
    keys.sort()
    return keys, row_mask


def _plain(array: NDArray) -> NDArray:
    """Spare the kernels a compilation for strided or read-only arrays."""
    return np.require(array, requirements=["C", "W"])


@kernel
def _packed_keys(score_bits: NDArray[np.uint64], row_mask: np.uint64) -> NDArray[np.uint64]:
    keys = np.empty_like(score_bits)
    all_but_sign = np.uint64(2**63 - 1)
    for row in range(len(keys)):
        bits = score_bits[row]
        falling = bits if bits > all_but_sign else bits ^ all_but_sign
        keys[row] = (falling & ~row_mask) | np.uint64(row)
    return keys


@kernel
def _gather(
    keys: NDArray[np.uint64],
    row_mask: np.uint64,
    is_first: Flags,
    scores: Floats,
    weights: Floats,
    events: Floats,
) -> None:
    for place in range(len(keys)):
        row = keys[place] & row_mask
        first_weight = weights[row] * is_first[row]  # No branch, so the cache misses overlap.
        events[place, 0] = scores[row]
        events[place, 1] = first_weight
        events[place, 2] = weights[row] - first_weight


@kernel
def _mend_order(events: Floats) -> bool:
    """Finish the sort by insertion, or return False if that would take more than linear time."""
    swaps_left = 4 * len(events)
    for start in range(1, len(events)):
        place = start
        while place > 0 and events[place, 0] > events[place - 1, 0]:
            for column in range(3):
                above = events[place - 1, column]
                events[place - 1, column] = events[place, column]
                events[place, column] = above
            place -= 1
            swaps_left -= 1
        if swaps_left < 0:
            return False
    return True


@kernel
def _accumulate(events: Floats, sums: Floats) -> int:
    first = second = first_squares = second_squares = 0.0
    sums[0, 0] = np.inf
    sums[1, 0] = sums[2, 0] = sums[3, 0] = sums[4, 0] = 0.0
    column = 0
    for place in range(len(events)):
        first += events[place, 1]
        second += events[place, 2]
        first_squares += events[place, 1] * events[place, 1]
        second_squares += events[place, 2] * events[place, 2]
        column += place == 0 or events[place, 0] != events[place - 1, 0]
        sums[0, column] = events[place, 0]
        sums[1, column] = first
        sums[2, column] = second
        sums[3, column] = first_squares
        sums[4, column] = second_squares
    return column + 1


@kernel
def _count_pairs(events: Floats) -> tuple[float, float, float]:
    pairs = first = second = tied_first = tied_second = 0.0
    for place in range(len(events)):
        tied_first += events[place, 1]
        tied_second += events[place, 2]
        if place + 1 == len(events) or events[place + 1, 0] != events[place, 0]:
            pairs += tied_second * (first + tied_first / 2)
            first += tied_first
            second += tied_second
            tied_first = tied_second = 0.0
    return pairs, first, second
