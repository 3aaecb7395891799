"""Removing a jet's soft, wide radiation: trimming and soft drop."""

import math
from collections.abc import Iterable
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import lean_kernel
from hepmva.jets.batch import Batch
from hepmva.jets.engine.harvest import harvest
from hepmva.jets.engine.kinematics import AZIMUTH, RAPIDITY, Floats, pt2_of, separation2
from hepmva.jets.engine.sequence import BEAM, History
from hepmva.jets.lists import ParticleLists, grouped, momentum_records
from hepmva.jets.options import LARGEST_R, number, radius, rule_for


def trim(
    constituents: Any, R: float = 0.3, min_fraction: float = 0.05, *, n_jobs: int | None = None
) -> ak.Array:
    """Keep the kt subjets of radius ``R`` that have at least ``min_fraction`` of the jet's pt.

    Returns one momentum per jet, whose ``constituents`` are the positions of those that stay.
    """
    rule, min_fraction = rule_for("kt", R), number("min_fraction", min_fraction, 0, 1)

    def work(batch: Batch) -> Iterable[NDArray]:
        subjets = harvest(batch.merge(rule))
        least = np.repeat(min_fraction * np.hypot(*batch.totals()[:2]), subjets.n_jets)
        stays = np.hypot(*subjets.momenta.T[:2]) >= least
        kept = np.empty(batch.offsets[-1], bool)
        kept[batch.members(subjets)] = np.repeat(stays, subjets.n_constituents)
        return _remainder(batch, kept)

    lists = ParticleLists(constituents)
    return _groomed(lists, *lists.map(work, n_jobs))


def soft_drop(
    constituents: Any,
    z_cut: float = 0.1,
    beta: float = 0.0,
    R: float = 1.0,
    *,
    n_jobs: int | None = None,
) -> ak.Array:
    """Undo Cambridge/Aachen mergers, and drop the softer side until z > z_cut (ΔR / R)^beta.

    Returns momenta as `trim` does, with the ``z_g`` and ``delta_R`` of the splitting that passed.
    These are NaN if a single particle is left.
    """
    rule = rule_for("cambridge", LARGEST_R)
    z_cut, beta, R = number("z_cut", z_cut, 0, 1), number("beta", beta, -10, 10), radius(R)

    def work(batch: Batch) -> Iterable[NDArray]:
        splittings = np.full((len(batch), 2), np.nan)
        kept, marks = np.empty(batch.offsets[-1], bool), np.zeros(2 * batch.offsets[-1], bool)
        _soft_drop(batch.merge(rule), z_cut, beta, R, marks, kept, splittings)
        return *_remainder(batch, kept), splittings

    lists = ParticleLists(constituents)
    momenta, counts, indices, splittings = lists.map(work, n_jobs)
    return _groomed(lists, momenta, counts, indices, z_g=splittings[:, 0], delta_R=splittings[:, 1])


def _remainder(batch: Batch, kept: NDArray[np.bool_]) -> tuple[NDArray, NDArray, NDArray]:
    members = np.flatnonzero(kept)
    counts = np.diff(np.searchsorted(members, batch.offsets))
    indices = members - np.repeat(batch.offsets[:-1], counts)
    return batch.totals(kept).T, counts, indices.astype(np.int32)


def _groomed(
    lists: ParticleLists, momenta: NDArray, counts: NDArray, indices: NDArray, **others: NDArray
) -> ak.Array:
    kept = grouped(lists.as_given(indices, counts), counts)
    return lists.nest(momentum_records(momenta, constituents=kept, **others))


@lean_kernel
def _soft_drop(
    history: History,
    z_cut: float,
    beta: float,
    R: float,
    all_marks: NDArray[np.bool_],
    kept: NDArray[np.bool_],
    splittings: Floats,
) -> None:
    for jet in range(len(splittings)):
        start, stop = history.offsets[jet], history.offsets[jet + 1]
        nodes, parents = history.nodes[2 * start : 2 * stop], history.parents[start:stop]
        marks, n_particles = all_marks[2 * start : 2 * stop], stop - start
        if n_particles == 0:
            continue
        node = parents[-1, 0]
        for step in range(n_particles):  # Particles along the beam end in trees of their own.
            if parents[step, 1] == BEAM and pt2_of(nodes, parents[step, 0]) > pt2_of(nodes, node):
                node = parents[step, 0]
        while node >= n_particles:
            a, b = parents[node - n_particles, 0], parents[node - n_particles, 1]
            pt_a, pt_b = math.sqrt(pt2_of(nodes, a)), math.sqrt(pt2_of(nodes, b))
            y_a, y_b = nodes[a, RAPIDITY], nodes[b, RAPIDITY]
            delta_R = math.sqrt(separation2(y_a, nodes[a, AZIMUTH], y_b, nodes[b, AZIMUTH]))
            z = min(pt_a, pt_b) / (pt_a + pt_b)
            if z > z_cut * (delta_R / R) ** beta:
                splittings[jet, 0], splittings[jet, 1] = z, delta_R
                break
            node = a if pt_a >= pt_b else b
        marks[node] = True
        for step in range(node - n_particles, -1, -1):
            if marks[n_particles + step]:
                marks[parents[step, 0]] = marks[parents[step, 1]] = True
        for particle in range(n_particles):
            kept[start + particle] = marks[particle]
