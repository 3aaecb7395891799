"""Merge the nearest two clusters until one is left, for points with positive weights.

A point of weight 2 acts as two points in one place, which SciPy's ``linkage`` cannot express.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from hepmva.compute.jit import kernel
from hepmva.models.form import Floats

LINKAGES = ("single", "complete", "average", "centroid", "ward")
_SINGLE, _COMPLETE, _AVERAGE, _CENTROID, _WARD = range(5)


def linkage_matrix(points: NDArray, weights: Floats, linkage: str) -> Floats:
    """Return the merges in SciPy's layout: two children, their distance, and a count of points."""
    rule = LINKAGES.index(linkage)
    gaps = cdist(points, points, "sqeuclidean" if rule >= _CENTROID else "euclidean")
    merges = np.empty((len(points) - 1, 4))
    _merge_all(gaps, weights.copy(), rule, merges)
    if rule >= _CENTROID:
        merges[:, 2] = np.sqrt(np.maximum(merges[:, 2], 0))
    return merges


def cut(merges: Floats, n_clusters: int) -> NDArray:
    """Return each point's cluster once all but the last ``n_clusters − 1`` merges are made."""
    n_points = len(merges) + 1
    roots = np.arange(2 * n_points - 1)
    for step in reversed(range(n_points - n_clusters)):
        roots[merges[step, :2].astype(int)] = roots[n_points + step]
    return np.unique(roots[:n_points], return_inverse=True)[1]


@kernel
def _merge_all(gaps: Floats, weights: Floats, rule: int, merges: Floats) -> None:
    """Keep a lower bound on each cluster's least distance, and check it when it comes first."""
    size = len(weights)
    nodes, counts = np.arange(size), np.ones(size)
    bounds, partners = np.full(size, -np.inf), np.arange(size)
    for row in range(size):
        gaps[row, row] = np.inf
    for step in range(size - 1):
        while True:
            kept = _place_of_least(bounds)
            gone = partners[kept]
            if _distance(gaps[kept, gone], weights[kept], weights[gone], rule) == bounds[kept]:
                break
            bounds[kept] = np.inf
            for other in range(size):
                distance = _distance(gaps[kept, other], weights[kept], weights[other], rule)
                if distance < bounds[kept]:
                    bounds[kept], partners[kept] = distance, other
        merges[step, 0], merges[step, 1] = (
            min(nodes[kept], nodes[gone]),
            max(nodes[kept], nodes[gone]),
        )
        merges[step, 2], merges[step, 3] = bounds[kept], counts[kept] + counts[gone]
        between, share = gaps[kept, gone], weights[gone] / (weights[kept] + weights[gone])
        weights[kept] += weights[gone]
        nodes[kept], counts[kept] = size + step, merges[step, 3]
        bounds[kept], bounds[gone] = -np.inf, np.inf
        gaps[kept, gone] = np.inf
        for other in range(size):
            if other == kept or bounds[other] == np.inf:
                continue
            first, second = gaps[kept, other], gaps[gone, other]
            if rule == _SINGLE:
                gap = min(first, second)
            elif rule == _COMPLETE:
                gap = max(first, second)
            else:
                gap = first + share * (second - first)
                gap -= share * (1 - share) * between if rule >= _CENTROID else 0
            gaps[kept, other] = gaps[other, kept] = gap
            gaps[other, gone] = np.inf


@kernel
def _distance(gap: float, first_weight: float, second_weight: float, rule: int) -> float:
    """Ward's distance is twice the rise in the sum of squares: it follows from the centroids'."""
    if rule == _WARD:
        return gap * (2 * first_weight * second_weight / (first_weight + second_weight))
    return gap


@kernel
def _place_of_least(values: Floats) -> int:
    best, least = 0, values[0]
    for place in range(len(values)):
        if values[place] < least:
            best, least = place, values[place]
    return best
