"""The merging loop.

Each live node queues one candidate: a partner or the beam. A particle answers for the pairs in
which its own scale counts, and a merged node for all its pairs. So a merger updates no other
candidate. One whose partner has gone is still a lower bound, and is renewed only if it wins.

An event of n particles takes n steps. Its particles are nodes 0 to n - 1, and step k makes node
n + k. Of equal distances the highest node's goes first, with the beam or its lowest partner.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import as_index, lean_kernel, part
from hepmva.compute.simd import prefetch
from hepmva.jets.engine.kinematics import (
    ENERGY,
    N_COLUMNS,
    PX,
    PY,
    PZ,
    SCALE,
    Floats,
    Momentum,
    X,
    Y,
    Z,
    added,
    azimuth,
    momentum_of,
    pt2_of,
    raised,
    rapidity,
    separation2,
    with_length,
    with_pt,
)
from hepmva.jets.engine.queue import VACANT, Queue, enter, leaf_count, play_all, replace
from hepmva.jets.engine.tiles import (
    GONE,
    Grid,
    Tiles,
    arrange,
    choose_grid,
    insert,
    list_live,
    nearest,
    new_tiles,
    remove,
)

Integers = NDArray[np.int64]

BEAM = -1
TILED_FROM = 64  # Live nodes.
_UNKNOWN = -2
_CACHED_PARTICLES = 2000  # Larger events overflow the CPU's nearer caches.
_SMALLEST_SCALE, _LARGEST_SCALE = 1e-280, 1e280  # So that Δ² still orders particles without pt.


class Rule(NamedTuple):
    """Nodes merge within Δ < ``reach``. Distances are reported as scale × Δ² / ``unit``."""

    power: float
    reach: float
    unit: float
    on_sphere: bool = False
    winner_takes_all: bool = False


class _Candidates(NamedTuple):
    queue: Queue
    partners: NDArray[np.int32]  # By node.
    leaves: NDArray[np.uint32]  # By node, its place in the queue.


class History(NamedTuple):
    """An event with the particles ``a:b`` has the steps ``a:b`` and the nodes ``2a:2b``.

    Node numbers count from the event's first. A step to the beam copies its parent's momentum.
    """

    offsets: Integers
    nodes: Floats
    parents: NDArray[np.int32]  # (steps, 2): the lower node first, or a node and BEAM.
    distances: Floats


def merge_all(momenta: Floats, places: Floats, offsets: Integers, rule: Rule) -> History:
    """Cluster each event. ``places`` is what `places_of` makes of ``momenta``."""
    n_steps, longest = int(offsets[-1]), int(np.diff(offsets).max(initial=0))
    nodes, parents = np.empty((2 * n_steps, N_COLUMNS)), np.empty((n_steps, 2), np.int32)
    history = History(offsets, nodes, parents, np.empty(n_steps))
    size = 4 * longest + 2
    candidates = _Candidates(
        np.empty(size, np.int64), np.empty(size, np.int32), np.empty(size, np.uint32)
    )
    _merge_all(momenta, places, rule, TILED_FROM, history, new_tiles(longest), candidates)
    return history


@lean_kernel
def _merge_all(
    momenta: Floats,
    places: Floats,
    rule: Rule,
    tiled_from: int,
    history: History,
    tiles: Tiles,
    candidates: _Candidates,
) -> None:
    for event in range(len(history.offsets) - 1):
        start, stop = history.offsets[event], history.offsets[event + 1]
        nodes = history.nodes[2 * start : 2 * stop]
        for node in range(stop - start):
            at = np.uint64(start + node)
            momentum = momenta[PX, at], momenta[PY, at], momenta[PZ, at], momenta[ENERGY, at]
            _describe(nodes, node, momentum, places[1, at], places[2, at], rule)
            tiles.live[node] = node
        parents, distances = history.parents[start:stop], history.distances[start:stop]
        if stop > start:
            _merge_event(nodes, parents, distances, rule, tiled_from, tiles, candidates)


@part
def _merge_event(
    nodes: Floats,
    parents: NDArray[np.int32],
    distances: Floats,
    rule: Rule,
    tiled_from: int,
    tiles: Tiles,
    candidates: _Candidates,
) -> None:
    queue, partners, leaves = candidates
    n_particles, step = len(distances), 0
    n_leaves = leaf_count(n_particles)
    tag_mask = 2 * n_leaves - 1
    while step < n_particles:
        n_slots = n_particles - step
        is_tiled = n_slots >= tiled_from and not rule.on_sphere
        grid = choose_grid(tiles, nodes, n_slots, rule.reach, is_tiled)
        arrange(tiles, grid, nodes, n_slots)
        if step == 0:
            for slot in range(n_particles):
                node = as_index(tiles.tag[slot] - 1)
                leaves[node] = n_leaves + slot
                queue[n_leaves + slot] = _nominate(
                    nodes, node, grid.usual_reach, False, tag_mask, rule, tiles, grid, partners
                )
            play_all(queue, n_particles, n_leaves)

        # Once half of the slots are vacant, it pays to close the gaps.
        last_step = step + n_slots // 2 if n_slots >= 32 else n_particles
        while step < last_step:
            node = as_index(~queue[1] & tag_mask)
            partner, leaf = partners[node], leaves[node]
            new = as_index(n_particles + step)
            if n_particles > _CACHED_PARTICLES:
                _fetch(nodes, node, tiles, candidates)
                _fetch(nodes, as_index(max(partner, 0)), tiles, candidates)
            replace(queue, leaf, VACANT)
            if partner == BEAM:
                parents[step, 0], parents[step, 1] = node, BEAM
                distances[step] = nodes[node, SCALE] * (rule.reach * rule.reach / rule.unit)
                for component in range(4):
                    nodes[new, component] = nodes[node, component]
                remove(tiles, node)
                step += 1
                continue
            other = as_index(partner)
            if partner != _UNKNOWN and tiles.slot_of[other] != GONE:
                replace(queue, leaves[other], VACANT)
                slots = remove(tiles, node), remove(tiles, other)
                lower, higher = min(node, other), max(node, other)
                parents[step, 0], parents[step, 1] = lower, higher
                _recombine(nodes, lower, higher, new, rule)
                distances[step] = _distance(nodes, lower, higher, rule)
                # A merged node must see softer ones however far. With p = 0, none is softer.
                is_merged = rule.power != 0
                reach = rule.reach if is_merged else grid.usual_reach
                key = _nominate(nodes, new, reach, is_merged, tag_mask, rule, tiles, grid, partners)
                # Only now, as the search's vector loads would wait for these stores.
                insert(tiles, grid, nodes, new, (node, other), slots)
                leaves[new] = leaf
                step += 1
            else:
                is_merged = (node >= n_particles) & (rule.power != 0)
                reach = rule.reach if is_merged | (partner == _UNKNOWN) else grid.usual_reach
                key = _nominate(
                    nodes, node, reach, is_merged, tag_mask, rule, tiles, grid, partners
                )
            enter(queue, leaf, key)
        if step < n_particles:
            list_live(tiles, n_slots)


@part
def _fetch(nodes: Floats, node: int, tiles: Tiles, candidates: _Candidates) -> None:
    prefetch(nodes, node * N_COLUMNS)
    prefetch(nodes, node * N_COLUMNS + SCALE)
    prefetch(tiles.slot_of, node)
    prefetch(tiles.tile_of, node)
    for level in range(4):
        prefetch(candidates.queue, candidates.leaves[node] >> level)


@part
def _nominate(
    nodes: Floats,
    node: int,
    reach: float,
    is_merged: bool,
    tag_mask: int,
    rule: Rule,
    tiles: Tiles,
    grid: Grid,
    partners: NDArray[np.int32],
) -> int:
    """Choose a node's candidate and return its key. A shortened reach may leave a lower bound."""
    key = nearest(tiles, grid, nodes, node, reach, tag_mask, is_merged, rule.on_sphere)
    partner = (key & tag_mask) - 1
    partners[node] = _UNKNOWN if (partner == BEAM) & (reach < rule.reach) else partner
    return (key | tag_mask) - node


@part
def _distance(nodes: Floats, a: int, b: int, rule: Rule) -> float:
    apart2 = separation2(nodes[a, X], nodes[a, Y], nodes[b, X], nodes[b, Y])
    apart2 += (nodes[a, Z] - nodes[b, Z]) ** 2  # On the sphere, Y differs by less than π.
    return min(nodes[a, SCALE], nodes[b, SCALE]) * apart2 / rule.unit


@part
def _recombine(nodes: Floats, first: int, second: int, new: int, rule: Rule) -> None:
    momentum = added(momentum_of(nodes, first), momentum_of(nodes, second))
    first_size2, second_size2 = pt2_of(nodes, first), pt2_of(nodes, second)
    if rule.on_sphere:
        first_size2 += nodes[first, PZ] ** 2
        second_size2 += nodes[second, PZ] ** 2
    y = phi = 0.0
    if rule.winner_takes_all and first_size2 + second_size2 > 0:
        winner = first if first_size2 >= second_size2 else second
        size = math.sqrt(first_size2) + math.sqrt(second_size2)
        if rule.on_sphere:
            momentum = with_length(momentum_of(nodes, winner), size)
        elif nodes[winner, ENERGY] > 0:
            momentum = with_pt(momentum_of(nodes, winner), size)
        y, phi = nodes[winner, X], nodes[winner, Y]
    elif not rule.on_sphere:
        y, phi = rapidity(*momentum), azimuth(momentum[PX], momentum[PY])
    _describe(nodes, new, momentum, y, phi, rule)


@part
def _describe(
    nodes: Floats, node: int, momentum: Momentum, y: float, phi: float, rule: Rule
) -> None:
    px, py, pz, energy = momentum
    nodes[node, PX], nodes[node, PY], nodes[node, PZ], nodes[node, ENERGY] = momentum
    size2, direction = px * px + py * py, (y, phi, 0.0)
    if rule.on_sphere:
        length = math.sqrt(size2 + pz * pz)
        direction = (px / length, py / length, pz / length) if length > 0 else (0.0, 0.0, 1.0)
        size2 = energy * energy
    nodes[node, X], nodes[node, Y], nodes[node, Z] = direction
    nodes[node, SCALE] = min(max(raised(size2, rule.power), _SMALLEST_SCALE), _LARGEST_SCALE)
