"""What a jet's exclusive kt subjets tell: N-subjettiness and splitting scales."""

import math
from collections.abc import Iterable
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import lean_kernel, part
from hepmva.jets.batch import Batch, ratio
from hepmva.jets.engine.harvest import harvest
from hepmva.jets.engine.kinematics import TWO_PI, Floats, places_of, raised, separation2, turn
from hepmva.jets.engine.sequence import Integers
from hepmva.jets.lists import ParticleLists, records
from hepmva.jets.options import LARGEST_R, choice, number, radius, rule_for, whole_number

MOST_PRONGS = 9
# As in FastJet's one-pass axes, whose results these then equal.
_AXIS_PRECISION = 1e-4
_MOST_MOVES = 1000


def nsubjettiness(
    constituents: Any,
    n_max: int = 3,
    *,
    beta: float = 1.0,
    R: float = 1.0,
    axes: str = "wta",
    refine: bool = False,
    normalize: bool = True,
    n_jobs: int | None = None,
) -> ak.Array:
    """Return per jet ``tau1`` to ``tau<n_max>``, and their ratios ``tau21``, ``tau32``...

    τ_N is Σ pt ΔR^beta, with ΔR to the nearest of N axes. A ratio is NaN where it would be 0 / 0.

    Args:
        axes: exclusive kt subjets, recombined by "wta" (winner takes all) or "E" (four-momenta).
        refine: whether to move the axes on to a local minimum of τ_N.
        normalize: whether to divide by Σ pt R^beta.
    """
    rule = rule_for("kt", LARGEST_R, recombination=choice("axes", axes, ("wta", "E")))
    n_max, beta = whole_number("n_max", n_max, 1, MOST_PRONGS), number("beta", beta, 0.01, 10)
    unit = radius(R) ** beta

    def work(batch: Batch) -> Iterable[NDArray]:
        merged, taus = batch.merge(rule), np.zeros((n_max, len(batch)))
        for n_axes, tau in enumerate(taus, 1):
            found = harvest(merged, n_steps=np.maximum(batch.counts - n_axes, 0))
            seeds, sums = places_of(found.momenta.T), np.empty((n_axes, 3))
            _taus(batch.places, batch.offsets, seeds, found.n_jets, beta, bool(refine), sums, tau)
        return ratio(taus, batch.sums(batch.places[:1]) * unit) if normalize else taus

    lists = ParticleLists(constituents)
    taus = lists.map(work, n_jobs)
    fields = {f"tau{n}": tau for n, tau in enumerate(taus, 1)}
    fields |= {f"tau{n + 1}{n}": ratio(taus[n], taus[n - 1]) for n in range(1, n_max)}
    return lists.nest(records(fields))


def splitting_scales(constituents: Any, n_max: int = 3, *, n_jobs: int | None = None) -> ak.Array:
    """Return per jet ``split12``, ``split23``...: min(pt) ΔR of the last kt mergers, or 0."""
    rule = rule_for("kt", LARGEST_R)._replace(unit=1.0)
    n_max = whole_number("n_max", n_max, 2, MOST_PRONGS)

    def work(batch: Batch) -> Iterable[NDArray]:
        distances = np.append(batch.merge(rule).distances, 0.0)
        steps = [np.where(batch.counts > n, batch.offsets[1:] - n - 1, -1) for n in range(1, n_max)]
        return [np.sqrt(distances[step]) for step in steps]

    lists = ParticleLists(constituents)
    scales = enumerate(lists.map(work, n_jobs), 1)
    return lists.nest(records({f"split{n}{n + 1}": scale for n, scale in scales}))


@lean_kernel
def _taus(
    places: Floats,
    offsets: Integers,
    axes: Floats,
    n_axes: Integers,
    beta: float,
    refine: bool,
    sums: Floats,
    taus: Floats,
) -> None:
    last = 0
    for jet in range(len(taus)):
        first, last = last, last + n_axes[jet]
        axis_y, axis_phi = axes[1][first:last], axes[2][first:last]
        start, stop = offsets[jet], offsets[jet + 1]
        pt, y, phi = places[0][start:stop], places[1][start:stop], places[2][start:stop]
        if len(pt) <= n_axes[jet]:
            continue
        for _ in range(_MOST_MOVES if refine else 0):
            if _move_axes(pt, y, phi, axis_y, axis_phi, beta, sums) <= _AXIS_PRECISION:
                break
        tau = 0.0
        for particle in range(len(pt)):
            _, apart2 = _nearest_axis(y[particle], phi[particle], axis_y, axis_phi)
            tau += pt[particle] * raised(apart2, beta / 2)
        taus[jet] = tau


@part
def _nearest_axis(y: float, phi: float, axis_y: Floats, axis_phi: Floats) -> tuple[int, float]:
    nearest, least = 0, np.inf
    for axis in range(len(axis_y)):
        apart2 = separation2(y, phi, axis_y[axis], axis_phi[axis])
        nearest, least = axis if apart2 < least else nearest, min(apart2, least)
    return nearest, least


@part
def _move_axes(
    pt: Floats, y: Floats, phi: Floats, axis_y: Floats, axis_phi: Floats, beta: float, sums: Floats
) -> float:
    """Move each axis to its particles' mean, weighted by pt ΔR^(beta - 2). Return the mean move."""
    for axis in range(len(axis_y)):
        sums[axis, 0] = sums[axis, 1] = sums[axis, 2] = 0.0
    for particle in range(len(pt)):
        axis, apart2 = _nearest_axis(y[particle], phi[particle], axis_y, axis_phi)
        weight = pt[particle] / raised(apart2 + _AXIS_PRECISION**2, 1 - beta / 2)
        sums[axis, 0] += weight
        sums[axis, 1] += weight * (y[particle] - axis_y[axis])
        sums[axis, 2] += weight * turn(axis_phi[axis], phi[particle])
    moved = 0.0
    for axis in range(len(axis_y)):
        if sums[axis, 0] > 0:
            dy, dphi = sums[axis, 1] / sums[axis, 0], sums[axis, 2] / sums[axis, 0]
            axis_y[axis], axis_phi[axis] = axis_y[axis] + dy, (axis_phi[axis] + dphi) % TWO_PI
            moved += math.sqrt(dy * dy + dphi * dphi)
    return moved / len(axis_y)
