"""Score a forest: small trees as bushes over blocks of events, all others by a branch-free walk.

Both add the trees in the same order, so they agree bit for bit.
"""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import as_int, lean_kernel, part
from hepmva.compute.threads import for_row_ranges
from hepmva.models.bushes import BushScorer
from hepmva.models.byte_trees import MAX_LEAVES, add_leaf_values
from hepmva.models.form import Floats, Inputs

_FEWEST_ROWS_FOR_BLOCKS = 32
_LEVELS_BETWEEN_SWEEPS = 3  # A sweep sets aside the events that have reached a leaf.
_WALK_BLOCK = 2048  # Many events per tree, since a deep tree must be fetched from memory.
_TREES_AT_ONCE = 32  # For a single event.
_NODE = np.dtype(
    [("threshold", "f8"), ("child", "u4"), ("feature", "u4"), ("set", "i4"), ("missing_right", "?"),
     ("is_split", "?")],
    align=True,
)  # fmt: skip


class _Walk(NamedTuple):
    nodes: NDArray
    leaf_numbers: NDArray[np.int32]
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

        def by_walking(start: int, stop: int) -> None:
            scratch = np.empty((3, min(stop - start, _WALK_BLOCK)), np.uint32)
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
        nodes["is_split"] = is_split = forest.feature >= 0
        # A leaf sends every event left, to itself, so a walk need not look where it is.
        nodes["threshold"] = np.where(is_split, forest.threshold, np.inf)
        nodes["child"] = np.where(is_split, forest.child, np.arange(len(nodes)))
        nodes["feature"] = np.maximum(forest.feature, 0)
        nodes["set"] = np.where(is_split, forest.category_set, -1)
        nodes["missing_right"] = is_split & ~forest.missing_left
        return _Walk(nodes, forest.child, forest.set_starts, forest.categories)

    @cached_property
    def _plain_nodes(self) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """numba takes longer to check the type of a `_Walk` than one event takes to score."""
        nodes = self._walk.nodes
        names = "threshold", "child", "feature", "missing_right"
        thresholds, children, features, missing_right = (nodes[name].copy() for name in names)
        return thresholds, children, features, missing_right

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
    for block in range(start, stop, _WALK_BLOCK):
        leaves = scratch[0, : min(_WALK_BLOCK, stop - block)]
        for tree in range(len(roots)):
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
            leaves[event] = walk.leaf_numbers[place]
            events[n_left], places[n_left] = event, place
            n_left += np.uint64(nodes[place].is_split)
        n_pending = as_int(n_left)


@part
def _descend(rows: Inputs, walk: _Walk, events: NDArray, places: NDArray, has_sets: bool) -> None:
    for position in range(len(events)):
        node = walk.nodes[places[position]]
        value = rows[events[position], node.feature]
        is_outside = not value <= node.threshold
        if has_sets and node.set >= 0:
            is_outside = not _in_set(value, walk, node.set)
        places[position] = node.child + (is_outside & ((value == value) | node.missing_right))


@part
def _in_set(value: float, walk: _Walk, number: int) -> bool:
    found = False
    for category in walk.categories[walk.set_starts[number] : walk.set_starts[number + 1]]:
        found |= category == value
    return found
