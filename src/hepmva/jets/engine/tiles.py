"""The live nodes as columns sorted by tile, so that a neighbourhood is a few runs of slots.

Rows of tiles divide rapidity, and columns azimuth. Small events have one tile and middling ones
one column. The tiles only decide where to look: every layout finds the same neighbour.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import as_index, as_int, part
from hepmva.compute.simd import full, load, where
from hepmva.jets.engine.kinematics import SCALE, TWO_PI, Floats, X, Y, Z
from hepmva.jets.engine.lanes import magnitude, smaller, smallest_lane, tagged

GONE = 2**32 - 1
WIDTH = 8
_NORMAL = 1e-300  # Keeps a tagged 0 from being subnormal, which some libraries make the CPU ignore.
_OUTERMOST_ROW = 8.0  # Rows at the edges take in every rapidity beyond.
_COLUMNS_FROM = 24  # Nodes per row. Below it, one long run is faster than three short ones.


class Tiles(NamedTuple):
    """A vacant slot has ``x`` NaN, and so is nobody's neighbour."""

    x: Floats
    y: Floats
    z: Floats
    scale: Floats
    tag: NDArray[np.int64]  # The node's number plus 1. Tag 0 is the beam.
    starts: NDArray[np.uint32]  # By tile, its first slot.
    slot_of: NDArray[np.uint32]  # By node, or GONE.
    tile_of: NDArray[np.uint32]
    live: NDArray[np.uint32]  # The nodes that `arrange` places.


class Grid(NamedTuple):
    lowest: float
    rows_per_unit: float
    n_rows: int
    n_columns: int
    usual_reach: float  # Most nodes have a neighbour this near.


def new_tiles(n_particles: int) -> Tiles:
    size = 2 * n_particles + 2 * WIDTH
    x, y, z, scale = np.zeros((4, size))
    return Tiles(x, y, z, scale, np.zeros(size, np.int64), *np.empty((4, size), np.uint32))


@part
def choose_grid(tiles: Tiles, nodes: Floats, n_live: int, reach: float, is_tiled: bool) -> Grid:
    if not is_tiled:
        return Grid(0.0, 0.0, 1, 1, reach)
    lowest, highest = _OUTERMOST_ROW, -_OUTERMOST_ROW
    for index in range(n_live):
        lowest = min(lowest, nodes[tiles.live[index], X])
        highest = max(highest, nodes[tiles.live[index], X])
    lowest = max(lowest, -_OUTERMOST_ROW)
    span = max(min(highest, _OUTERMOST_ROW) - lowest, reach)
    per_row = n_live * reach / span  # If rows were as high as the reach.
    has_columns = per_row >= _COLUMNS_FROM and reach < 2
    rows_per_reach = max(1.0, math.sqrt(per_row * reach / 64)) if has_columns else 1.5
    n_rows = max(1, int(min(rows_per_reach * span / reach, n_live / 4)))
    if not has_columns:
        return Grid(lowest, n_rows / span, n_rows, 1, reach)
    n_columns = max(1, int(min(12 * TWO_PI / reach, n_live / n_rows / 3)))
    usual_reach = min(reach, math.sqrt(2 * span * TWO_PI / n_live))
    return Grid(lowest, n_rows / span, n_rows, n_columns, usual_reach)


@part
def arrange(tiles: Tiles, grid: Grid, nodes: Floats, n_live: int) -> None:
    """Sort the nodes of ``tiles.live`` into the first slots."""
    n_tiles = grid.n_rows * grid.n_columns
    for tile in range(n_tiles + 1):
        tiles.starts[tile] = 0
    for index in range(n_live):
        node = tiles.live[index]
        tiles.tile_of[node] = _tile(grid, nodes, node)
        tiles.starts[tiles.tile_of[node]] += 1
    for tile in range(n_tiles):
        tiles.starts[tile + 1] += tiles.starts[tile]
    for index in range(n_live):
        node = tiles.live[index]
        tiles.starts[tiles.tile_of[node]] -= 1
        _fill(tiles, nodes, tiles.starts[tiles.tile_of[node]], node)
    for slot in range(n_live, n_live + WIDTH):
        tiles.x[slot] = np.nan


@part
def list_live(tiles: Tiles, n_slots: int) -> None:
    n_live = 0
    for slot in range(n_slots):
        tiles.live[n_live] = tiles.tag[slot] - 1
        n_live += not math.isnan(tiles.x[slot])


@part
def remove(tiles: Tiles, node: int) -> int:
    """Return the slot that falls vacant."""
    slot = tiles.slot_of[node]
    tiles.x[slot], tiles.slot_of[node] = np.nan, GONE
    return slot


@part
def insert(
    tiles: Tiles, grid: Grid, nodes: Floats, node: int, parents: tuple[int, int], slots: tuple
) -> None:
    """Put a merged node into a parent's vacant slot, passed from tile to tile up to its own."""
    target = _tile(grid, nodes, node)
    tile, other = as_int(tiles.tile_of[parents[0]]), as_int(tiles.tile_of[parents[1]])
    is_nearer = abs(tile - target) <= abs(other - target)
    tile, vacant = (tile, as_int(slots[0])) if is_nearer else (other, as_int(slots[1]))
    while tile != target:
        step = 1 if tile < target else -1
        border = tile + (step > 0)
        edge = as_int(tiles.starts[border]) - (step > 0)
        if not math.isnan(tiles.x[edge]):
            _fill(tiles, nodes, vacant, as_index(tiles.tag[edge] - 1))
            tiles.x[edge] = np.nan
        tiles.starts[border] -= step
        tile, vacant = tile + step, edge
    tiles.tile_of[node] = target
    _fill(tiles, nodes, vacant, node)


@part
def nearest(
    tiles: Tiles,
    grid: Grid,
    nodes: Floats,
    node: int,
    reach: float,
    tag_mask: int,
    by_either_scale: bool,
    on_sphere: bool,
) -> int:
    """Return the smallest key: a distance tagged with a node, or that of ``reach`` with the beam.

    The distance is Δ² times this node's scale or, if asked, the smaller of the two. All nodes
    within ``reach`` are tried, and some beyond.
    """
    x, y, z, scale = nodes[node, X], nodes[node, Y], nodes[node, Z], nodes[node, SCALE]
    masks = full(WIDTH, tag_mask)
    best = tagged(full(WIDTH, scale * (reach * reach) + _NORMAL), masks, masks - masks)
    reach *= 1.00001  # Rounding must not hide a tile.
    first_row = last_row = 0
    if grid.n_rows > 1:  # Else the loads need not wait for the node's place.
        first_row, last_row = _row(grid, x - reach), _row(grid, x + reach)
    n_columns = grid.n_columns
    left, right, n_sides = 0, (last_row - first_row + 1) * n_columns, 1
    other_left = other_right = 0
    if n_columns == 1:
        last_row = first_row
    else:
        left = int((y - reach) * (n_columns / TWO_PI) + n_columns) - n_columns
        right = int((y + reach) * (n_columns / TWO_PI)) + 1
        if left < 0:
            n_sides, other_left, other_right, left = 2, left + n_columns, n_columns, 0
        if right > n_columns:
            n_sides, other_right, right = 2, right - n_columns, n_columns

    for _ in range(n_sides):
        for row in range(first_row, last_row + 1):
            slot = as_int(tiles.starts[as_index(row * n_columns + left)])
            stop = as_int(tiles.starts[as_index(row * n_columns + right)])
            while slot < stop:
                dx, dy = load(tiles.x, slot, WIDTH) - x, load(tiles.y, slot, WIDTH) - y
                if on_sphere:
                    dz = load(tiles.z, slot, WIDTH) - z
                    distance = dx * dx + dy * dy + dz * dz
                else:
                    dy = magnitude(dy)
                    dy = smaller(dy, full(WIDTH, TWO_PI) - dy)
                    distance = dx * dx + dy * dy
                scales = full(WIDTH, scale)
                if by_either_scale:
                    scales = smaller(load(tiles.scale, slot, WIDTH), scales)
                tags = load(tiles.tag, slot, WIDTH)
                keys = tagged(distance * scales + _NORMAL, masks, tags)
                # Not hidden by a NaN in its slot, as a vector load would wait for that store.
                best = smaller(where(tags == node + 1, np.inf, keys), best)
                slot += WIDTH
        left, right = other_left, other_right
    return np.float64(smallest_lane(best)).view(np.int64)  # type: ignore[return-value]


@part
def _row(grid: Grid, x: float) -> int:
    return int(min(max((x - grid.lowest) * grid.rows_per_unit, 0.0), grid.n_rows - 1.0))


@part
def _tile(grid: Grid, nodes: Floats, node: int) -> int:
    column = min(int(nodes[node, Y] * (grid.n_columns / TWO_PI)), grid.n_columns - 1)
    return _row(grid, nodes[node, X]) * grid.n_columns + column


@part
def _fill(tiles: Tiles, nodes: Floats, place: int, node: int) -> None:
    slot = as_index(place)
    tiles.x[slot], tiles.y[slot], tiles.z[slot] = nodes[node, X], nodes[node, Y], nodes[node, Z]
    tiles.scale[slot], tiles.tag[slot], tiles.slot_of[node] = nodes[node, SCALE], node + 1, slot
