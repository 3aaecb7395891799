"""Sum the weights that pass each of many selections: the inner loop of every cut search.

Events are sorted so that neighbours in the variables share a block. Most blocks then lie wholly
inside or outside a box, and only the rest are compared event by event. Sums are in fixed point,
so they do not depend on the number of threads.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import inline, kernel
from hepmva.compute.threads import for_row_ranges
from hepmva.methods.cuts.grid import HIGH, KEEPS_MISSING, LOW, MISSING, TOP, Codes, Grid, is_cut
from hepmva.methods.events import Events
from hepmva.models.form import Floats

Integers = NDArray[np.int64]

_BLOCK = 512  # Its codes and weights stay in the first-level cache for all selections.
_BLOCK_TESTS_PER_THREAD = 50_000
_OUTSIDE, _ACROSS, _INSIDE = range(3)


class Passing(NamedTuple):
    """Per selection, the share of each class that passes, and the variance of that sum."""

    background: Floats
    background_variance: Floats
    signal: Floats
    signal_variance: Floats


class Tally:
    """The training events, laid out for judging selections."""

    def __init__(self, grid: Grid, events: Events, n_jobs: int | None) -> None:
        self._classes = [_ClassTally(grid, events, label) for label in (0, 1)]
        self._n_jobs = n_jobs

    def __call__(self, selections: Codes) -> Passing:
        """Judge tidy ``(n_selections, n_boxes, m, 3)`` selections."""
        boxes = selections.reshape(-1, *selections.shape[2:])
        box, variable = np.nonzero(is_cut(boxes))
        starts = np.searchsorted(box, np.arange(len(boxes) + 1))
        cuts = _Cuts(selections.shape[1], starts, variable.copy(), boxes[box, variable])
        background, signal = (tally.shares(cuts, self._n_jobs) for tally in self._classes)
        return Passing(*background, *signal)


class _Cuts(NamedTuple):
    boxes_per_selection: int
    box_starts: NDArray[np.intp]
    variables: NDArray[np.intp]
    limits: Codes  # (n_cuts, 3)


class _Blocks(NamedTuple):
    codes: Codes  # (n_blocks, m, _BLOCK)
    lowest: Codes  # (n_blocks, m)
    highest: Codes
    weights: Integers  # (n_blocks, _BLOCK), zero in the padding
    squares: Integers


class _ClassTally:
    def __init__(self, grid: Grid, events: Events, label: int) -> None:
        rows = np.flatnonzero(events.y == label)
        rows = rows[_neighbourly_order(grid, rows)]
        shares = events.weights[rows] / events.weights[rows].sum()
        self._units = np.array([np.abs(shares).sum(), np.square(shares).sum()]) / 2**61
        padding = (0, -len(rows) % _BLOCK)
        weights, squares = (
            np.pad(values.astype(np.int64), padding).reshape(-1, _BLOCK)
            for values in (np.rint(shares / self._units[0]), np.ceil(shares**2 / self._units[1]))
        )
        codes = np.take(grid.codes, np.pad(rows, padding, "edge"), axis=1)
        codes = np.ascontiguousarray(codes.reshape(len(codes), -1, _BLOCK).swapaxes(0, 1))
        self._blocks = _Blocks(codes, codes.min(axis=2), codes.max(axis=2), weights, squares)

    def shares(self, cuts: _Cuts, n_jobs: int | None) -> Floats:
        n_selections = (len(cuts.box_starts) - 1) // cuts.boxes_per_selection

        def add_up(start: int, stop: int) -> Integers:
            _tally(self._blocks, start, stop, cuts, sums := np.zeros((n_selections, 2), np.int64))
            return sums

        least_blocks = 1 + _BLOCK_TESTS_PER_THREAD // n_selections
        parts = for_row_ranges(add_up, len(self._blocks.codes), n_jobs, least_blocks)
        return (np.sum(parts, axis=0) * self._units).T


def _neighbourly_order(grid: Grid, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Sort along a Z-order curve, whose key takes the codes' leading bits in turn."""
    n_variables = len(grid.codes)
    stretched = [
        grid.codes[variable][rows] << np.uint8(8 - max(1, int(last_code).bit_length()))
        for variable, last_code in enumerate(grid.last_codes[:16])
    ]
    key = np.zeros(len(rows), np.uint16)
    for bit in range(min(16, 8 * n_variables)):
        level, variable = divmod(bit, n_variables)
        key = (key << 1) | ((stretched[variable] >> (7 - level)) & 1)
    return np.argsort(key, kind="stable")


@kernel
def _tally(blocks: _Blocks, start: int, stop: int, cuts: _Cuts, sums: Integers) -> None:
    codes, lowest, highest, weights, squares = blocks
    boxes_per_selection, box_starts, variables, limits = cuts
    in_box, selected = np.empty(_BLOCK, np.uint8), np.empty(_BLOCK, np.uint8)
    for block in range(start, stop):
        block_weight, block_square = weights[block].sum(), squares[block].sum()
        for selection in range(len(sums)):
            overlap = _OUTSIDE
            first_box = selection * boxes_per_selection
            for box in range(first_box, first_box + boxes_per_selection):
                box_overlap = _INSIDE
                for cut in range(box_starts[box], box_starts[box + 1]):
                    span = lowest[block, variables[cut]], highest[block, variables[cut]]
                    limit = limits[cut, LOW], limits[cut, HIGH], limits[cut, KEEPS_MISSING]
                    box_overlap = min(box_overlap, _overlap(span, limit))
                if box_overlap == _INSIDE:
                    overlap = _INSIDE
                    break
                if box_overlap == _OUTSIDE:
                    continue
                for event in range(_BLOCK):
                    in_box[event] = 1
                for cut in range(box_starts[box], box_starts[box + 1]):
                    variable, low, high = variables[cut], limits[cut, LOW], limits[cut, HIGH]
                    spared = np.uint8(MISSING if limits[cut, KEEPS_MISSING] else TOP)
                    for event in range(_BLOCK):
                        code = codes[block, variable, event]
                        in_box[event] &= ((code >= low) & (code <= high)) | (code == spared)
                kept = np.uint8(overlap == _ACROSS)  # Clears the last selection's events.
                for event in range(_BLOCK):
                    selected[event] = (selected[event] & kept) | in_box[event]
                overlap = _ACROSS
            if overlap == _INSIDE:
                sums[selection, 0] += block_weight
                sums[selection, 1] += block_square
            elif overlap == _ACROSS:
                weight = square = 0
                for event in range(_BLOCK):
                    mask = -np.int64(selected[event])
                    weight += weights[block, event] & mask
                    square += squares[block, event] & mask
                sums[selection, 0] += weight
                sums[selection, 1] += square


@inline
def _overlap(span: tuple[int, int], limit: tuple[int, int, int]) -> int:
    """Tell how a block's span of codes lies to one cut. Branches would be mispredicted."""
    lowest, highest = span
    low, high, keeps_missing = limit
    spares_some = (keeps_missing != 0) & (highest == MISSING)
    some_pass = ((highest >= low) & (lowest <= high)) | spares_some
    all_pass = (lowest >= low) & ((highest <= high) | (spares_some & (high == TOP)))
    return int(some_pass) + int(all_pass)
