"""Energy correlation functions of two and three particles, and their ratios."""

from collections.abc import Iterable
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import lean_kernel
from hepmva.compute.simd import add_lanes, full, load
from hepmva.errors import HepmvaError
from hepmva.jets.batch import Batch, ratio
from hepmva.jets.engine.kinematics import Floats, raised, separation2
from hepmva.jets.engine.lanes import smaller
from hepmva.jets.engine.sequence import Integers
from hepmva.jets.lists import ParticleLists, records
from hepmva.jets.options import number

MOST_CONSTITUENTS = 3000  # The time grows with the cube, to a few seconds for such a jet.
_WIDTH = 8


def energy_correlations(
    constituents: Any, beta: float = 1.0, *, n_jobs: int | None = None
) -> ak.Array:
    """Return per jet ``e2``, ``e3``, ``C2`` = e3 / e2², ``D2`` = e3 / e2³ and ``N2``.

    With z a particle's share of the scalar sum of pt, e2 is Σ z z ΔR^beta over pairs, and e3 is
    Σ z z z (ΔR ΔR ΔR)^beta over triples. N2 is like C2, with only each triple's two smallest ΔR.
    """
    beta = number("beta", beta, 0.01, 10)
    lists = ParticleLists(constituents)
    if (longest := lists.counts.max(initial=0)) > MOST_CONSTITUENTS:
        raise HepmvaError(
            f"A jet has {longest:,} constituents, and energy correlations take up to "
            f"{MOST_CONSTITUENTS:,}. Trim the jets first, or make them smaller."
        )

    def work(batch: Batch) -> Iterable[NDArray]:
        size, sums = batch.counts.max(initial=0) + _WIDTH, np.empty((3, len(batch)))
        _correlate(batch.places, batch.offsets, beta, np.zeros(size), np.zeros(size * size), sums)
        return ratio(sums, batch.sums(batch.places[:1]) ** np.array([[2], [3], [3]]))

    e2, e3, e3_of_two_angles = lists.map(work, n_jobs)
    ratios = {"C2": ratio(e3, e2**2), "D2": ratio(e3, e2**3), "N2": ratio(e3_of_two_angles, e2**2)}
    return lists.nest(records({"e2": e2, "e3": e3} | ratios))


@lean_kernel
def _correlate(
    places: Floats, offsets: Integers, beta: float, pt: Floats, angles: Floats, sums: Floats
) -> None:
    for jet in range(len(offsets) - 1):
        start, stop = offsets[jet], offsets[jet + 1]
        n, y, phi = stop - start, places[1][start:stop], places[2][start:stop]
        for i in range(n + _WIDTH):  # Zeros let the vectors run over the end.
            pt[i] = places[0, start + i] if i < n else 0.0
        pairs, triples, narrow_triples = 0.0, full(_WIDTH, 0.0), full(_WIDTH, 0.0)
        for i in range(n - 1, -1, -1):
            for j in range(i + 1, n):
                angle = raised(separation2(y[i], phi[i], y[j], phi[j]), beta / 2)
                angles[np.uint64(i * n + j)] = angle
                pairs += pt[i] * pt[j] * angle
            for j in range(i + 1, n - 1):
                ij, weight = angles[np.uint64(i * n + j)], pt[i] * pt[j]
                for k in range(j + 1, n, _WIDTH):
                    ik, jk = load(angles, i * n + k, _WIDTH), load(angles, j * n + k, _WIDTH)
                    weights, both = load(pt, k, _WIDTH) * weight, ik * jk
                    triples = triples + weights * (both * ij)
                    narrow_triples = narrow_triples + weights * smaller(both, smaller(ik, jk) * ij)
        sums[0, jet], sums[1, jet] = pairs, add_lanes(triples)
        sums[2, jet] = add_lanes(narrow_triples)
