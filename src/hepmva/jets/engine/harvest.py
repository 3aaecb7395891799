"""From a history to jets by falling pt, with their constituents."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import lean_kernel, part
from hepmva.jets.engine.kinematics import Floats, pt2_of
from hepmva.jets.engine.sequence import BEAM, History, Integers

_NO_JET = -1


class Harvest(NamedTuple):
    n_jets: Integers  # By event.
    momenta: Floats  # (jets, 4)
    n_constituents: Integers  # By jet.
    constituents: NDArray[np.int32]  # Jet after jet, each in rising order.


def harvest(history: History, min_pt: float = 0.0, n_steps: Integers | None = None) -> Harvest:
    """Return the nodes that reach the beam or, given ``n_steps``, those live after that many."""
    size, longest = len(history.distances), int(np.diff(history.offsets).max(initial=0))
    found = Harvest(
        np.empty(len(history.offsets) - 1, np.int64),
        np.empty((size, 4)),
        np.empty(size, np.int64),
        np.empty(size, np.int32),
    )
    is_exclusive = n_steps is not None
    n_steps = np.diff(history.offsets) if n_steps is None else n_steps
    scratch: list[NDArray] = [np.empty(longest + 1), *np.empty((3, 2 * longest + 1), np.int64)]
    n_jets, n_used = _harvest(history, min_pt**2, is_exclusive, n_steps, found, *scratch)
    jets = found.momenta[:n_jets].copy(), found.n_constituents[:n_jets].copy()
    return Harvest(found.n_jets, *jets, found.constituents[:n_used].copy())


@lean_kernel
def _harvest(
    history: History,
    min_pt2: float,
    is_exclusive: bool,
    n_steps: Integers,
    found: Harvest,
    pt2s: Floats,
    roots: Integers,
    jet_of: Integers,
    cursors: Integers,
) -> tuple[int, int]:
    first_jet = n_used = 0
    for event in range(len(n_steps)):
        start, stop = history.offsets[event], history.offsets[event + 1]
        nodes, parents = history.nodes[2 * start : 2 * stop], history.parents[start:stop]
        n_particles, n_jets = stop - start, 0
        n_nodes = n_particles + n_steps[event]
        for step in range(n_steps[event] if is_exclusive else n_particles, n_particles):
            for node in parents[step, 0], parents[step, 1]:
                if BEAM < node < n_nodes:
                    roots[n_jets], pt2s[n_jets] = node, pt2_of(nodes, node)
                    n_jets += 1
        for step in range(0 if is_exclusive else n_particles):
            pt2 = pt2_of(nodes, n_particles + step)
            if (pt2 >= min_pt2) & (parents[step, 1] == BEAM):
                roots[n_jets], pt2s[n_jets] = n_particles + step, pt2
                n_jets += 1
        _sort_falling(pt2s, roots, n_jets)

        for node in range(n_nodes):
            jet_of[node] = _NO_JET
        for jet in range(n_jets):
            jet_of[roots[jet]], cursors[jet] = jet, 0
            for component in range(4):
                found.momenta[first_jet + jet, component] = nodes[roots[jet], component]
        for step in range(n_steps[event] - 1, -1, -1):
            # The beam, and particles without a jet, land in the spare last place.
            jet_of[parents[step, 0]] = jet_of[parents[step, 1]] = jet_of[n_particles + step]

        for particle in range(n_particles):
            cursors[jet_of[particle]] += 1
        for jet in range(n_jets):
            found.n_constituents[first_jet + jet] = cursors[jet]
            cursors[jet], n_used = n_used, n_used + cursors[jet]
        for particle in range(n_particles):
            jet = jet_of[particle]
            if jet != _NO_JET:
                found.constituents[cursors[jet]] = particle
                cursors[jet] += 1
        found.n_jets[event] = n_jets
        first_jet += n_jets
    return first_jet, n_used


@part
def _sort_falling(keys: Floats, nodes: Integers, length: int) -> None:
    """Shell's sort, which allocates nothing. Of equal keys the lower node comes first."""
    gap = 1
    while 9 * gap < length:
        gap = 3 * gap + 1
    while gap:
        for index in range(gap, length):
            key, node, place = keys[index], nodes[index], index
            while place >= gap:
                other_key, other = keys[place - gap], nodes[place - gap]
                if other_key > key or (other_key == key and other < node):
                    break
                keys[place], nodes[place] = other_key, other
                place -= gap
            keys[place], nodes[place] = key, node
        gap //= 3
