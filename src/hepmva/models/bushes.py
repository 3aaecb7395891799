"""Score small trees on a block of events at once, three levels of a tree at a time.

A tree is cut into bushes: complete subtrees of three levels, which are byte compares and blends
with no branch and no gather. A tree's leaves are numbered from left to right. An event's slot is
the first leaf below the node that it has reached, so it starts as 0 and ends as its leaf.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.alignment import aligned_zeros
from hepmva.compute.jit import as_int, kernel, lean_kernel, part
from hepmva.compute.simd import full, load, store, where
from hepmva.models.byte_trees import MAX_THRESHOLDS, threshold_table, to_bytes
from hepmva.models.form import Floats, Inputs
from hepmva.models.table_lookup import HAS_LOOKUP, TABLE_SIZE, eight_of, look_up

_BLOCK = 512
_LANES = 64
_LEVELS = 3
_N_SPLITS = 2**_LEVELS - 1

# Split i is followed by 2i + 1 and 2i + 2. It sends an event right if its code exceeds the cut.
_BUSH = np.dtype(
    [("start", np.uint32, _N_SPLITS), ("cut", np.int8, _N_SPLITS), ("slot", np.int8),
     ("outcome", np.int8, _N_SPLITS + 1)],
    align=True,
)  # fmt: skip


class _Plan(NamedTuple):
    features: NDArray[np.int64]  # Per column. A feature with many thresholds has several.
    bushes: NDArray
    first_bushes: NDArray[np.int64]  # Per tree, and the end.
    first_leaves: NDArray[np.int64]  # The same.
    values: Floats  # By output and leaf, with room for a last table to overhang.
    outputs: NDArray[np.int32]
    baseline: Floats


class BushScorer:
    """A forest without category sets whose trees have up to 256 leaves."""

    def __init__(self, forest: Any) -> None:
        columns, ranks, features, thresholds = _byte_columns(forest)
        # Each column has two rows of signed codes: missing is the least in one, most in the other.
        missing_right = ~forest.missing_left
        starts = (2 * columns + missing_right) * _BLOCK
        cuts = ranks + 1 - missing_right - 128
        is_split = forest.feature >= 0
        slots, is_top = _slots_and_tops(is_split, forest.child, forest.roots)
        bushes = np.zeros(is_top.sum(), _BUSH)
        _fill_bushes(is_split, is_top, forest.child, starts, cuts, slots, bushes)
        edges = np.r_[forest.roots, len(is_split)]
        first_bushes, first_leaves = (np.r_[0, np.cumsum(of)][edges] for of in (is_top, ~is_split))
        places = (np.repeat(first_leaves[:-1], np.diff(edges)) + slots)[~is_split]
        values = np.zeros((forest.values.shape[1], len(places) + TABLE_SIZE))
        values[:, places] = forest.values[forest.child[~is_split]].T
        trees = bushes, first_bushes, first_leaves, values, forest.outputs, forest.baseline
        self._plan = _Plan(np.array(features, np.int64), *trees)
        self._tables = {
            np.dtype(kind): threshold_table(thresholds, np.dtype(kind)) for kind in "fd"
        }

    def fill(self, X: Inputs, margins: Floats, start: int, stop: int) -> None:
        """Write ``margins[start:stop]``."""
        plan = self._plan
        codes = aligned_zeros((len(plan.features), 2 * _BLOCK), np.int8)
        slots, sums = (
            aligned_zeros((1, _BLOCK), np.int8),
            aligned_zeros((len(plan.baseline), _BLOCK), float),
        )
        _score(X, start, stop, plan, self._tables[X.dtype], codes, slots[0], sums, margins)


def _byte_columns(forest: Any) -> tuple[NDArray, NDArray, list[int], list[Floats]]:
    """Return each node's column and its threshold's rank there, and each column's contents."""
    columns, ranks = np.zeros((2, len(forest.feature)), np.int64)
    features: list[int] = []
    thresholds: list[Floats] = []
    by_feature = np.argsort(forest.feature, kind="stable")
    used, starts = np.unique(forest.feature[by_feature], return_index=True)
    for feature, nodes in zip(used, np.split(by_feature, starts[1:]), strict=True):
        if feature >= 0:
            distinct, places = np.unique(forest.threshold[nodes], return_inverse=True)
            columns[nodes] = len(features) + places // MAX_THRESHOLDS
            ranks[nodes] = places % MAX_THRESHOLDS
            for first in range(0, len(distinct), MAX_THRESHOLDS):
                features.append(feature)
                thresholds.append(distinct[first : first + MAX_THRESHOLDS])
    return columns, ranks, features, thresholds


@kernel
def _slots_and_tops(is_split: NDArray, child: NDArray, roots: NDArray) -> tuple[NDArray, NDArray]:
    """Bushes are cut from the leaves up, so only a tree's first has fewer than three levels."""
    n_leaves, height = np.empty(len(child), np.int64), np.empty(len(child), np.int64)
    slots, is_top = np.empty(len(child), np.int64), np.empty(len(child), np.bool_)
    for node in range(len(child) - 1, -1, -1):
        n_leaves[node], height[node], is_top[node] = 1, 0, False
        if is_split[node]:
            left = child[node]
            n_leaves[node] = n_leaves[left] + n_leaves[left + 1]
            height[node] = (1 + max(height[left], height[left + 1])) % _LEVELS
            is_top[node] = height[node] == 0
    for root in roots:
        slots[root], is_top[root] = 0, is_split[root]
    for node in range(len(child)):
        if is_split[node]:
            left = child[node]
            slots[left], slots[left + 1] = slots[node], slots[node] + n_leaves[left]
    return slots, is_top


@kernel
def _fill_bushes(
    is_split: NDArray,
    is_top: NDArray,
    child: NDArray,
    starts: NDArray,
    cuts: NDArray,
    slots: NDArray,
    bushes: NDArray,
) -> None:
    nodes, n_filled = np.empty(2 * _N_SPLITS + 1, np.int64), 0
    for top in range(len(child)):
        if not is_top[top]:
            continue
        bush, nodes[0], n_filled = bushes[n_filled], top, n_filled + 1
        bush["slot"] = slots[top]
        for place in range(_N_SPLITS):
            node = left = right = nodes[place]  # Where the bush ends early, both ways stay there.
            if is_split[node] and (place == 0 or not is_top[node]):
                bush.start[place], bush.cut[place] = starts[node], cuts[node]
                left, right = child[node], child[node] + 1
            nodes[2 * place + 1], nodes[2 * place + 2] = left, right
        for place in range(_N_SPLITS + 1):
            bush.outcome[place] = slots[nodes[_N_SPLITS + place]]


@lean_kernel
def _score(
    X: Inputs,
    start: int,
    stop: int,
    plan: _Plan,
    table: Inputs,
    codes: NDArray,
    slots: NDArray,
    sums: Floats,
    margins: Floats,
) -> None:
    for block in range(start, stop, _BLOCK):
        n_events = min(_BLOCK, stop - block)
        to_bytes(X, block, block + n_events, plan.features, table, codes, as_int(0))
        for row in range(0, codes.size, 2 * _BLOCK):
            for at in range(row, row + n_events, _LANES):
                unsigned = load(codes, at, _LANES)
                store(codes, at, unsigned + -128)
                store(codes, at + _BLOCK, unsigned + 127)
        for output in range(len(sums)):
            for event in range(n_events):
                sums[output, event] = plan.baseline[output]
        for tree in range(len(plan.outputs)):
            store(slots, 0, full(_BLOCK, np.int8(0)))
            for bush in range(plan.first_bushes[tree], plan.first_bushes[tree + 1]):
                _descend(plan.bushes[bush], codes, slots, n_events)
            _add_leaves(plan, tree, slots[:n_events], sums)
        for output in range(len(sums)):
            column = margins[block:, output]
            for event in range(n_events):
                column[event] = sums[output, event]


@part
def _descend(bush: Any, codes: NDArray, slots: NDArray, n_events: int) -> None:
    # Copies, or each store to the slots would have them read again.
    start, cut, slot = _seven(bush.start), _seven(bush.cut), bush.slot
    outcome = (bush.outcome[0], *_seven(bush.outcome[1:]))
    for at in range(0, n_events, _LANES):
        a = _pick(codes, start[3] + at, cut[3], full(_LANES, outcome[0]), outcome[1])
        b = _pick(codes, start[4] + at, cut[4], full(_LANES, outcome[2]), outcome[3])
        left = _pick(codes, start[1] + at, cut[1], a, b)
        c = _pick(codes, start[5] + at, cut[5], full(_LANES, outcome[4]), outcome[5])
        d = _pick(codes, start[6] + at, cut[6], full(_LANES, outcome[6]), outcome[7])
        right = _pick(codes, start[2] + at, cut[2], c, d)
        reached, before = _pick(codes, start[0] + at, cut[0], left, right), load(slots, at, _LANES)
        store(slots, at, where(before == slot, reached, before))


@part
def _seven(items: NDArray) -> tuple:
    return items[0], items[1], items[2], items[3], items[4], items[5], items[6]


@part
def _pick(codes: NDArray, at: int, cut: int, left: Any, right: Any) -> Any:
    return where(load(codes, at, _LANES) > cut, right, left)


@part
def _add_leaves(plan: _Plan, tree: int, slots: NDArray, sums: Floats) -> None:
    first, end = plan.first_leaves[tree], plan.first_leaves[tree + 1]
    for output in range(len(plan.values)):
        values, row = plan.values[output, first:end], sums[plan.outputs[tree] + output]
        if HAS_LOOKUP:
            _add_by_tables(slots, values, row)
        else:
            for at in range(0, len(slots), 8):
                store(row, at, load(row, at, 8) + eight_of(values, slots, at))


@part
def _add_by_tables(slots: NDArray, values: Floats, sums: Floats) -> None:
    for at in range(0, len(slots), _LANES):
        leaves = load(slots, at, _LANES)
        found = look_up(values, 0, leaves)
        for table in range(TABLE_SIZE, len(values), TABLE_SIZE):
            found = where((leaves & -TABLE_SIZE) == table, look_up(values, table, leaves), found)
        store(sums, at, load(sums, at, _LANES) + found)
