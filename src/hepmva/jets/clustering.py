"""Inclusive jets, exclusive jets and merge histories of awkward arrays."""

from collections.abc import Iterable, Sequence
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError
from hepmva.jets.batch import Batch
from hepmva.jets.engine.harvest import harvest
from hepmva.jets.engine.sequence import BEAM, History, Integers
from hepmva.jets.lists import ParticleLists, as_array, grouped, momentum_records, records
from hepmva.jets.options import algorithm_name, number, rule_for, whole_number


def cluster(
    particles: Any,
    algorithm: str = "antikt",
    R: float = 0.4,
    *,
    min_pt: float = 0.0,
    p: float | None = None,
    recombination: str = "E",
    n_jobs: int | None = None,
) -> ak.Array:
    """Return each event's inclusive jets by falling pt: px, py, pz, E and ``constituents``.

    The jets behave as `vector` momenta. ``constituents`` holds positions in the event's list.

    Args:
        particles: a list per event of records with px, py, pz, E or pt, eta, phi, mass.
        algorithm: "antikt", "cambridge", "kt", "genkt", or for e⁺e⁻ "ee_genkt".
        R: the jet radius.
        min_pt: softer jets are left out.
        p: the exponent of "genkt" and "ee_genkt".
        recombination: "E" adds four-momenta. With "wta", the harder one sets the direction.
        n_jobs: the number of threads. By default, all CPUs.
    """
    if algorithm_name(algorithm) == "durham":
        raise HepmvaError(
            "Durham has no inclusive jets. Ask for exclusive ones, with exclusive_jets or "
            "--exclusive N."
        )
    rule, min_pt = rule_for(algorithm, R, p, recombination), number("min_pt", min_pt)
    lists = ParticleLists(particles)
    found = lists.map(lambda batch: harvest(batch.merge(rule), min_pt), n_jobs)
    return lists.nest(_jet_lists(lists, found))


def exclusive_jets(
    particles: Any,
    algorithm: str = "kt",
    R: float = 1.0,
    *,
    n_jets: int | None = None,
    d_cut: float | None = None,
    y_cut: float | None = None,
    p: float | None = None,
    recombination: str = "E",
    n_jobs: int | None = None,
) -> ak.Array:
    """Stop the clustering early, and return per event a record with ``jets`` and ``too_few``.

    ``jets`` are as from `cluster`. ``too_few`` flags events with fewer particles than ``n_jets``,
    in which each particle is a jet. The algorithm may also be "durham", which ignores ``R``.

    Args:
        n_jets: stop when this many jets are left.
        d_cut: or, stop at the first distance above this.
        y_cut: or, at the first distance above this share of the event's squared energy.
    """
    rule = rule_for(algorithm, R, p, recombination)
    if rule.power < 0:
        raise HepmvaError(
            "Anti-kt and other negative exponents have no meaningful exclusive jets. "
            "Choose the algorithm kt, cambridge or durham."
        )
    if sum(limit is not None for limit in (n_jets, d_cut, y_cut)) != 1:
        raise HepmvaError("Give exactly one of n_jets, d_cut and y_cut.")
    wanted = 0 if n_jets is None else whole_number("n_jets", n_jets)
    cut = number("d_cut", d_cut or 0) + number("y_cut", y_cut or 0)

    def work(batch: Batch) -> Iterable[NDArray]:
        merged = batch.merge(rule)
        if wanted:
            return harvest(merged, n_steps=np.maximum(batch.counts - wanted, 0))
        limits = np.full(len(batch), cut) if y_cut is None else cut * batch.totals()[3] ** 2
        is_above = _distances(merged, algorithm) > np.repeat(limits, batch.counts)
        return harvest(merged, n_steps=_steps_before(is_above, batch.offsets))

    lists = ParticleLists(particles)
    jets = _jet_lists(lists, lists.map(work, n_jobs))
    return lists.nest(records({"jets": jets, "too_few": lists.counts < wanted}))


def history(
    particles: Any,
    algorithm: str = "antikt",
    R: float = 0.4,
    *,
    p: float | None = None,
    recombination: str = "E",
    n_jobs: int | None = None,
) -> ak.Array:
    """Return each event's steps: ``first``, ``second``, ``distance`` and the resulting momentum.

    In a list of n particles, ``first`` and ``second`` below n are particles, and n + k is the
    result of step k. A ``second`` of -1 is the beam: ``first`` becomes a jet.
    """
    rule = rule_for(algorithm, R, p, recombination)

    def work(batch: Batch) -> Iterable[NDArray]:
        merged = batch.merge(rule)
        results = np.arange(batch.offsets[-1]) + np.repeat(batch.offsets[1:], batch.counts)
        return merged.nodes[results, :4], merged.parents, _distances(merged, algorithm)

    lists = ParticleLists(particles)
    momenta, parents, distances = lists.map(work, n_jobs)
    first, second = (lists.nodes_as_given(nodes) for nodes in parents.T)
    steps = momentum_records(momenta, first=first, second=second, distance=distances)
    return lists.nest(grouped(steps, lists.counts))


def constituents(particles: Any, jets: Any) -> ak.Array:
    """Return each jet's particles, with all their fields.

    ``jets`` is what `cluster`, `trim` or `soft_drop` made of these ``particles``, or a selection.
    """
    array = as_array(particles)
    try:
        positions = ak.drop_none(ak.fill_none(jets["constituents"], [], axis=-2), axis=-1)
        if positions.ndim == array.ndim:
            return array[positions]
        counts = ak.flatten(ak.num(positions, axis=-1), axis=None)
        return ak.unflatten(array[ak.flatten(positions, axis=-1)], counts, axis=-1)
    except (IndexError, ValueError) as error:
        raise HepmvaError(
            "These jets were not made of these particles. Select the same events of both."
        ) from error


def momentum(constituents: Any, *, n_jobs: int | None = None) -> ak.Array:
    """Return the sum of each innermost list, whose ``.mass`` and ``.pt`` are those of the jet."""
    lists = ParticleLists(constituents)
    return lists.nest(momentum_records(*lists.map(lambda batch: [batch.totals().T], n_jobs)))


def _jet_lists(lists: ParticleLists, found: Sequence[NDArray]) -> Any:
    n_jets, momenta, n_constituents, indices = found
    ends = np.concatenate([[0], np.cumsum(n_constituents)])[np.cumsum(n_jets)]
    positions = lists.as_given(indices, np.diff(ends, prepend=0))
    jets = momentum_records(momenta, constituents=grouped(positions, n_constituents))
    return grouped(jets, n_jets)


def _distances(merged: History, algorithm: str) -> NDArray[np.float64]:
    if algorithm_name(algorithm) == "durham":  # It has no beam, so the last jet always stays.
        return np.where(merged.parents[:, 1] == BEAM, np.inf, merged.distances)
    return merged.distances


def _steps_before(is_above: NDArray[np.bool_], offsets: Integers) -> Integers:
    above = np.append(np.flatnonzero(is_above), offsets[-1])
    return np.minimum(above[np.searchsorted(above, offsets[:-1])], offsets[1:]) - offsets[:-1]
