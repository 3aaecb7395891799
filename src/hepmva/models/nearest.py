"""Exact search for the nearest points.

Points are stored in leaves of 64, and leaves in branches of 64. Each has a bounding box, and one
that lies beyond the nearest points found so far is skipped. So the answer holds for any order of
the points, and comes quickly where neighbours are stored together.

A neighbour is a key: the bits of its float32 squared distance, then its number. Keys sort by
distance, and of two points at one distance the earlier is nearer.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.distances import LANES, Singles, in_lanes, to_boxes, to_points
from hepmva.compute.jit import kernel, part
from hepmva.compute.simd import float_from_bits, mask_bits, store, trailing_zeros

Keys = NDArray[np.int64]

_TILE = 32  # Queries that visit a leaf together, while it is in the cache.
_NO_KEY = 2**63 - 1


class _Tree(NamedTuple):
    points: Singles
    leaf_lows: Singles
    leaf_highs: Singles
    branch_lows: Singles
    branch_highs: Singles


class _Tile(NamedTuple):
    """The state of `_TILE` searches, each in its own slot."""

    found: Keys
    n_found: NDArray[np.int64]
    reach: Singles  # Only points nearer than this can still be neighbours.
    to_leaf: Singles
    to_point: Singles
    fewest: int
    most: int


class NearestPoints:
    """An index over finite float32 ``points``."""

    def __init__(self, points: Singles) -> None:
        arrays = [in_lanes(points, np.inf)]
        lows = highs = points
        for _ in ("leaves", "branches"):
            starts = np.arange(0, len(lows), LANES)
            lows, highs = np.minimum.reduceat(lows, starts), np.maximum.reduceat(highs, starts)
            arrays += [in_lanes(lows, np.inf), in_lanes(highs, np.inf)]
        self._tree = _Tree(*arrays)

    def keys(self, queries: Singles, n_nearest: int) -> Keys:
        """Return each query's keys, nearest first. Only the first ``n_nearest`` are complete."""
        keys = np.full((len(queries), n_nearest + n_nearest // 8), _NO_KEY)
        _search(self._tree, queries, n_nearest, keys)
        keys.sort()
        return keys


def squared_distances(keys: Keys) -> Singles:
    """Return the squared distance that each key holds."""
    return (keys >> 32).astype(np.int32).view(np.float32)


@kernel
def _search(tree: _Tree, queries: Singles, n_nearest: int, keys: Keys) -> None:
    most_kept = keys.shape[1]
    tile = _Tile(
        np.empty((_TILE, most_kept + n_nearest // 2 + 8 + LANES), np.int64),
        np.empty(_TILE, np.int64),
        np.empty(_TILE, np.float32),
        np.empty((_TILE, LANES), np.float32),
        np.empty(LANES, np.float32),
        n_nearest,
        most_kept,
    )
    to_branch = np.empty((_TILE, len(tree.branch_lows) * LANES), np.float32)
    visitors = np.empty(_TILE, np.int64)
    for first in range(0, len(queries), _TILE):
        rows = queries[first : first + _TILE]
        for slot in range(len(rows)):
            for bundle in range(len(tree.branch_lows)):
                distances = to_boxes(tree.branch_lows, tree.branch_highs, bundle, rows, slot)
                store(to_branch, slot * to_branch.shape[1] + bundle * LANES, distances)
            home = _place_of_least(to_branch, slot)
            to_branch[slot, home] = tile.reach[slot] = np.inf
            tile.n_found[slot] = 0
            _find_leaves(tree, tile, rows, slot, home)
            nearest_leaf = _place_of_least(tile.to_leaf, slot)
            for step in range(LANES):  # The nearest leaf, then its sibling, then their cousins.
                if tile.to_leaf[slot, nearest_leaf ^ step] < tile.reach[slot]:
                    _visit(tree.points, tile, rows, slot, home * LANES + (nearest_leaf ^ step))
        for branch in range(len(tree.leaf_lows)):
            n_visitors, leaves = 0, np.uint64(0)
            for slot in range(len(rows)):
                if to_branch[slot, branch] < tile.reach[slot]:
                    leaves |= _find_leaves(tree, tile, rows, slot, branch)
                    visitors[n_visitors] = slot
                    n_visitors += 1
            while leaves:
                lane = int(np.int64(trailing_zeros(leaves)))
                leaves &= leaves - np.uint64(1)
                for visitor in range(n_visitors):
                    slot = visitors[visitor]
                    if tile.to_leaf[slot, lane] < tile.reach[slot]:
                        _visit(tree.points, tile, rows, slot, branch * LANES + lane)
        for slot in range(len(rows)):
            if tile.n_found[slot] > most_kept:
                _drop_farthest(tile, slot)
            for place in range(tile.n_found[slot]):
                keys[first + slot, place] = tile.found[slot, place]


@part
def _find_leaves(tree: _Tree, tile: _Tile, rows: Singles, slot: int, branch: int) -> np.uint64:
    """Measure the distance to a branch's leaves, and return a bit for each one within reach."""
    distances = to_boxes(tree.leaf_lows, tree.leaf_highs, branch, rows, slot)
    store(tile.to_leaf, slot * LANES, distances)
    return mask_bits(distances < tile.reach[slot])


@part
def _visit(points: Singles, tile: _Tile, rows: Singles, slot: int, leaf: int) -> None:
    """Collect a leaf's points that are within reach."""
    distances = to_points(points, leaf, rows, slot)
    near = mask_bits(distances < tile.reach[slot])
    if not near:
        return
    store(tile.to_point, 0, distances)
    count = tile.n_found[slot]
    while near:
        lane = int(np.int64(trailing_zeros(near)))
        near &= near - np.uint64(1)
        tile.found[slot, count] = _key(tile.to_point[lane], leaf * LANES + lane)
        count += 1
    tile.n_found[slot] = count
    if count + LANES > tile.found.shape[1]:
        _drop_farthest(tile, slot)


@part
def _drop_farthest(tile: _Tile, slot: int) -> None:
    """Keep between ``fewest`` and ``most`` keys, and shorten the reach to match.

    Bisection only counts, which vectorises and mispredicts no branch, unlike a heap.
    """
    found, n_found = tile.found, tile.n_found[slot]
    low, high = _NO_KEY, 0
    for place in range(n_found):
        low, high = min(low, found[slot, place]), max(high, found[slot, place])
    count = bound = 0
    while not tile.fewest <= count <= tile.most:
        bound, count = low + (high - low) // 2, 0
        for place in range(n_found):
            count += found[slot, place] <= bound
        low, high = (bound + 1, high) if count < tile.fewest else (low, bound)
    end = np.uint64(0)
    for place in range(n_found):
        key = found[slot, place]
        found[slot, end] = key
        end += np.uint64(key <= bound)
    tile.n_found[slot] = count
    tile.reach[slot] = float_from_bits(np.int32((bound >> 32) + 1))  # One float up: ties pass.


@part
def _place_of_least(distances: Singles, row: int) -> int:
    least = _NO_KEY
    for place in range(distances.shape[1]):
        least = min(least, _key(distances[row, place], place))
    return least & 0xFFFFFFFF


@part
def _key(squared_distance: np.float32, number: int) -> int:
    return int(np.int64(np.float32(squared_distance).view(np.int32)) << 32 | number)
