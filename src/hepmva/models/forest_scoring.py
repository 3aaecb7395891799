"""Score a forest: small trees as bushes over blocks of events, all others by a branch-free walk.

Both add the trees in the same order, so they agree bit for bit.
"""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import as_index, as_int, lean_kernel, part
from hepmva.compute.simd import prefetch
from hepmva.compute.threads import for_row_ranges
from hepmva.models.bushes import BushScorer
from hepmva.models.byte_trees import MAX_LEAVES, add_leaf_values
from hepmva.models.form import Floats, Inputs

_FEWEST_ROWS_FOR_BLOCKS = 32
_LEVELS_BETWEEN_SWEEPS = 3  # A sweep sets aside the events that have reached a leaf.
# A deep tree must be fetched from memory, so it takes as many events as stay in the cache.
_WALK_BYTES, _WALK_ROWS = 2**20, (2048, 8192)
_TREES_AT_ONCE = 32  # For a single event.
# A node's test is twice its input's number, plus 1 if a missing value goes right.
_NODE = np.dtype([("threshold", "f8"), ("child", "u4"), ("test", "u4")])
_NODES_A_CACHE_LINE = 64 // _NODE.itemsize


class _Walk(NamedTuple):
    nodes: NDArray
    leaf_numbers: NDArray[np.int32]
    sets: NDArray[np.int32]
    set_starts: NDArray[np.int32]
    categories: Floats


class ForestScorer:
    """A forest's arrays, laid out for speed."""

    def __init__(self, forest: Any) -> None:
        self._forest = forest
        self._values = np.ascontiguousarray(forest.values)
        largest_tree = np.diff(forest.roots, append=len(forest.feature)).max()
        self._suits_bytes = largest_tree < 2 * MAX_LEAVES and len(forest.set_starts) == 1

    def margins(self, X: Inputs, n_jobs: int | None) -> Floats:
        forest = self._forest
        if len(X) == 1 and len(forest.set_starts) == 1:
            sums, places = forest.baseline.copy(), np.empty(_TREES_AT_ONCE, np.uint32)
            trees = forest.roots, forest.outputs, forest.child, self._values
            _add_for_one(np.array(X[0], np.float64), *self._plain_nodes, *trees, places, sums)
            return sums[None]
        if self._suits_bytes and len(X) >= _FEWEST_ROWS_FOR_BLOCKS:
            margins = np.empty((len(X), len(forest.baseline)))
            for_row_ranges(partial(self._bushes.fill, X, margins), len(X), n_jobs)
            return margins
        margins, walk = np.empty((len(forest.baseline), len(X))), self._walk
        margins[:] = forest.baseline[:, None]
        block = min(max(_WALK_BYTES // (X.shape[1] * X.itemsize), _WALK_ROWS[0]), _WALK_ROWS[1])

        def by_walking(start: int, stop: int) -> None:
            scratch = np.empty((3, max(1, min(stop - start, block))), np.uint32)
            trees = forest.roots, forest.outputs, self._values
            _add_by_walking(X, start, stop, walk, *trees, scratch, margins)

        for_row_ranges(by_walking, len(X), n_jobs, min_rows=512)
        return np.ascontiguousarray(margins.T)

    def leaves(self, X: Inputs, tree: int) -> NDArray[np.uint32]:
        leaves, pending = np.empty(len(X), np.uint32), np.empty((2, len(X)), np.uint32)
        _find_leaves(X, 0, self._walk, int(self._forest.roots[tree]), leaves, pending)
        return leaves

    @cached_property
    def _walk(self) -> _Walk:
        forest = self._forest
        nodes = np.empty(len(forest.feature), _NODE)
        is_split = forest.feature >= 0
        # A leaf sends every event left, to itself, so a walk need not look where it is.
        nodes["threshold"] = np.where(is_split, forest.threshold, np.inf)
        nodes["child"] = np.where(is_split, forest.child, np.arange(len(nodes)))
        nodes["test"] = np.where(is_split, 2 * forest.feature + ~forest.missing_left, 0)
        sets = np.where(is_split, forest.category_set, np.int32(-1))
        return _Walk(nodes, forest.child, sets, forest.set_starts, forest.categories)

    @cached_property
    def _plain_nodes(self) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """numba takes longer to check the type of a `_Walk` than one event takes to score."""
        nodes, tests = self._walk.nodes, self._walk.nodes["test"]
        return nodes["threshold"].copy(), nodes["child"].copy(), tests // 2, tests % 2 == 1

    @cached_property
    def _bushes(self) -> BushScorer:
        return BushScorer(self._forest)


@lean_kernel
def _add_by_walking(
    X: Inputs,
    start: int,
    stop: int,
    walk: _Walk,
    roots: NDArray,
    outputs: NDArray,
    values: Floats,
    scratch: NDArray,
    margins: Floats,
) -> None:
    for block in range(start, stop, scratch.shape[1]):
        leaves = scratch[0, : stop - block]
        for tree in range(len(roots)):
            end = roots[tree + 1] if tree + 1 < len(roots) else len(walk.nodes)
            if end - roots[tree] < 16 * len(leaves):  # The events will visit most of it.
                for node in range(roots[tree], end, _NODES_A_CACHE_LINE):
                    prefetch(walk.nodes, node)
            _find_leaves(X, block, walk, as_int(roots[tree]), leaves, scratch[1:])
            add_leaf_values(leaves, values, margins[outputs[tree] :], block)


@lean_kernel
def _add_for_one(
    row: Floats,
    thresholds: Floats,
    children: NDArray[np.uint32],
    features: NDArray[np.uint32],
    missing_right: NDArray[np.bool_],
    roots: NDArray,
    outputs: NDArray,
    leaf_numbers: NDArray,
    values: Floats,
    places: NDArray[np.uint32],
    sums: Floats,
) -> None:
    """With only one event, it is the trees that move down together."""
    for first in range(0, len(roots), len(places)):
        n_trees, has_moved = min(len(places), len(roots) - first), True
        for tree in range(n_trees):
            places[tree] = roots[first + tree]
        while has_moved:
            has_moved = False
            for tree in range(n_trees):
                node = places[tree]
                value = row[features[node]]
                goes_right = (value > thresholds[node]) | ((value != value) & missing_right[node])
                places[tree] = children[node] + goes_right
                has_moved |= children[node] != node
        for tree in range(n_trees):
            for output in range(values.shape[1]):
                sums[outputs[first + tree] + output] += values[leaf_numbers[places[tree]], output]


@lean_kernel
def _find_leaves(
    X: Inputs, start: int, walk: _Walk, root: int, leaves: NDArray, pending: NDArray
) -> None:
    """Move all events down one level at a time, so that their memory reads overlap."""
    nodes, rows, events, places = walk.nodes, X[start:], pending[0], pending[1]
    for event in range(len(leaves)):
        events[event], places[event] = event, root
    n_pending = len(leaves)
    while n_pending:
        for _ in range(_LEVELS_BETWEEN_SWEEPS):
            if len(walk.set_starts) > 1:
                _descend(rows, walk, events[:n_pending], places, True)
            else:
                _descend(rows, walk, events[:n_pending], places, False)
        n_left = np.uint64(0)
        for position in range(n_pending):
            event, place = events[position], places[position]
            leaves[event] = place
            events[n_left], places[n_left] = event, place
            n_left += np.uint64(nodes[place].child != place)
        n_pending = as_int(n_left)
    for event in range(len(leaves)):
        leaves[event] = walk.leaf_numbers[leaves[event]]


@part
def _descend(rows: Inputs, walk: _Walk, events: NDArray, places: NDArray, has_sets: bool) -> None:
    for position in range(len(events)):
        place = places[position]
        node = walk.nodes[place]
        value = rows[events[position], as_index(node.test >> 1)]
        is_outside = not value <= node.threshold
        if has_sets and walk.sets[place] >= 0:
            is_outside = not _in_set(value, walk, walk.sets[place])
        places[position] = node.child + (is_outside & ((value == value) | bool(node.test & 1)))


@part
def _in_set(value: float, walk: _Walk, number: int) -> bool:
    found = False
    for category in walk.categories[walk.set_starts[number] : walk.set_starts[number + 1]]:
        found |= category == value
    return found
