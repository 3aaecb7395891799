"""Colour flow: the side of a jet, or of its leading subjet, on which the radiation lies."""

import math
from collections.abc import Iterable
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import lean_kernel
from hepmva.jets.batch import Batch
from hepmva.jets.engine.harvest import harvest
from hepmva.jets.engine.kinematics import Floats, places_of, turn, wrapped
from hepmva.jets.engine.sequence import Integers
from hepmva.jets.lists import ParticleLists, records
from hepmva.jets.options import LARGEST_R, rule_for


def pull(constituents: Any, *, n_jobs: int | None = None) -> ak.Array:
    """Return the vector Σ pt |r| r / pt_jet as ``pull_y``, ``pull_phi``, and size ``pull``.

    r leads from the jet's axis to a constituent, in rapidity and azimuth.
    """

    def work(batch: Batch) -> Iterable[NDArray]:
        members = np.arange(batch.offsets[-1])
        return _pull_vectors(batch, members, batch.counts, places_of(batch.totals()))

    lists = ParticleLists(constituents)
    y, phi = lists.map(work, n_jobs)
    return lists.nest(records({"pull_y": y, "pull_phi": phi, "pull": np.hypot(y, phi)}))


def pull_angle(constituents: Any, *, n_jobs: int | None = None) -> ak.Array:
    """Return per jet the angle, 0 to π, from the leading subjet's pull to the other subjet.

    The subjets are the two exclusive kt ones. The angle is small where they are connected by
    colour, as in W → qq, and NaN where the leading one is a single particle.
    """
    rule = rule_for("kt", LARGEST_R)

    def work(batch: Batch) -> Iterable[NDArray]:
        subjets = harvest(batch.merge(rule), n_steps=np.maximum(batch.counts - 2, 0))
        axes, has_two = places_of(subjets.momenta.T), subjets.n_jets == 2
        leading = np.cumsum(subjets.n_jets)[has_two] - 2
        y, phi = _pull_vectors(batch, batch.members(subjets), subjets.n_constituents, axes)
        _, dy, dphi = axes[:, leading + 1] - axes[:, leading]
        between = abs(wrapped(np.arctan2(phi[leading], y[leading]) - np.arctan2(wrapped(dphi), dy)))
        angles = np.full(len(batch), np.nan)
        angles[has_two] = np.where(np.hypot(y, phi)[leading] > 0, between, np.nan)
        return [angles]

    lists = ParticleLists(constituents)
    return lists.nest(*lists.map(work, n_jobs))


def _pull_vectors(batch: Batch, members: Integers, counts: Integers, axes: Floats) -> list[Floats]:
    _add_pulls(batch.places, members, counts, axes, pulls := np.empty((2, len(counts))))
    return list(pulls)


@lean_kernel
def _add_pulls(
    places: Floats, members: Integers, counts: Integers, axes: Floats, pulls: Floats
) -> None:
    stop = 0
    for jet in range(len(counts)):
        start, stop, along, around = stop, stop + counts[jet], 0.0, 0.0
        for index in range(start, stop):
            particle = members[index]
            dy, dphi = places[1, particle] - axes[1, jet], turn(axes[2, jet], places[2, particle])
            weight = places[0, particle] * math.sqrt(dy * dy + dphi * dphi)
            along, around = along + weight * dy, around + weight * dphi
        pulls[0, jet], pulls[1, jet] = along / axes[0, jet], around / axes[0, jet]
