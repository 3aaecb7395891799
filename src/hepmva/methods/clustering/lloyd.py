"""Weighted k-means: greedy k-means++ seeds, and Lloyd's iteration."""

from functools import partial, reduce

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.distances import LANES, Singles, as_coordinates, to_points
from hepmva.compute.jit import kernel
from hepmva.compute.simd import full, load, mask_bits, store, trailing_zeros, where
from hepmva.compute.threads import thread_map
from hepmva.models.form import Floats

_BUNDLES_PER_CHUNK = 1024  # Fixed, so that sums do not depend on the number of threads.
_NET, _VARIANCE = -2, -1  # Σw and Σw² follow a cluster's Σwx.


class Lloyd:
    """Points with signed weights, and the centre that each belongs to.

    A cluster's sums change only when a point comes or goes, so a late iteration costs nothing but
    its distances.

    Attributes:
        labels: each point's nearest centre, or the first of equally near ones.
        distances: the squared distances to those.
    """

    def __init__(self, points: NDArray, weights: Floats, n_jobs: int | None) -> None:
        self.points, self.weights, self.n_jobs = points, weights, n_jobs
        n_bundles = -(-len(points) // LANES)
        self._bundles = np.empty((n_bundles, points.shape[1], LANES), np.float32)
        self._chunks = range(0, n_bundles, _BUNDLES_PER_CHUNK)
        thread_map(partial(_fill_bundles, points, self._bundles), self._chunks, n_jobs)
        self._labels = np.empty(n_bundles * LANES, np.int32)
        self._distances = np.empty(n_bundles * LANES, np.float32)
        self.labels, self.distances = self._labels[: len(points)], self._distances[: len(points)]

    def inertia(self) -> float:
        return float(self.weights @ self.distances)

    def seeds(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw each seed by weight × squared distance, keeping the best of a few draws."""
        chances = np.maximum(self.weights, 0)  # Only a start: the choice among draws is signed.
        rows: list[int] = []
        nearest = np.full(len(self.points), np.inf, np.float32)
        for _ in range(count):
            totals = np.cumsum(chances * nearest if rows else chances)
            n_draws = 2 + int(np.log(count)) if rows else 1
            drawn = np.searchsorted(totals, rng.random(n_draws) * totals[-1])
            trials = np.empty((n_draws, len(self._distances)), np.float32)
            _fill_distances(self._bundles, as_coordinates(self.points[drawn]), trials)
            trials = np.minimum(trials[:, : len(nearest)], nearest)
            best = np.argmin(trials @ self.weights)
            rows.append(drawn[best])
            nearest = trials[best]
        return self.points[rows]

    def run(self, centres: Floats, max_iter: int, tolerance: float) -> tuple[Floats, int]:
        """Move the centres until their squared shifts sum to ``tolerance`` or less.

        Return them and the number of iterations. ``labels`` then belong to those centres.
        """
        self._labels[:] = -1
        sums = self._reassign(centres)
        n_iterations = 0
        while n_iterations < max_iter:
            n_iterations += 1
            moved = self._means(sums, centres)
            shift, centres = np.vdot(steps := moved - centres, steps), moved
            changes = self._reassign(centres)
            sums += changes
            if shift <= tolerance or not np.count_nonzero(changes):
                break
        return centres, n_iterations

    def _means(self, sums: Floats, centres: Floats) -> Floats:
        means, vacant = np.array(centres, np.float64, order="C"), np.empty(len(centres), bool)
        _move_to_means(sums, means, vacant)
        if np.count_nonzero(vacant):  # Start again at the points that are served worst.
            costs = self.weights * self.distances
            worst = np.argpartition(-costs, vacant.sum() - 1)[: vacant.sum()]
            worst = worst[costs[worst] > 0]
            means[np.flatnonzero(vacant)[: len(worst)]] = self.points[worst]
        return means

    def _reassign(self, centres: Floats) -> Floats:
        state = (self._bundles, self.weights, self._labels, self._distances)
        coordinates = as_coordinates(centres)

        def chunk(first: int) -> Floats:
            changes = np.zeros((len(centres), centres.shape[1] + 2))
            _reassign(*state, coordinates, first, changes)
            return changes

        return reduce(np.add, thread_map(chunk, self._chunks, self.n_jobs))


@kernel
def _move_to_means(sums: Floats, centres: Floats, vacant: NDArray[np.bool_]) -> None:
    for centre in range(len(centres)):
        net, error = sums[centre, _NET], np.sqrt(abs(sums[centre, _VARIANCE]))
        vacant[centre] = net <= 1e-9 * error + 1e-12
        if not vacant[centre]:
            # A net weight within its error of zero could put the mean anywhere: go only part way.
            for column in range(centres.shape[1]):
                pull = sums[centre, column] - net * centres[centre, column]
                centres[centre, column] += pull / max(net, error)


@kernel
def _fill_bundles(points: Floats, bundles: Singles, first: int) -> None:
    for bundle in range(first, min(first + _BUNDLES_PER_CHUNK, len(bundles))):
        for lane in range(LANES):
            row = np.uint64(min(bundle * LANES + lane, len(points) - 1))
            for column in range(points.shape[1]):
                bundles[np.uint64(bundle), column, lane] = points[row, column]


@kernel
def _fill_distances(bundles: Singles, centres: Singles, distances: Singles) -> None:
    for bundle in range(len(bundles)):
        for centre in range(len(centres)):
            place = centre * distances.shape[1] + bundle * LANES
            store(distances, place, to_points(bundles, bundle, centres, centre))


@kernel
def _reassign(
    bundles: Singles,
    weights: Floats,
    labels: NDArray[np.int32],
    distances: Singles,
    centres: Singles,
    first: int,
    changes: Floats,
) -> None:
    found = np.zeros(LANES, np.int32)
    for bundle in range(first, min(first + _BUNDLES_PER_CHUNK, len(bundles))):
        start = bundle * LANES
        store(distances, start, full(LANES, np.float32(np.inf)))
        for centre in range(len(centres)):
            here = to_points(bundles, bundle, centres, centre)
            least = load(distances, start, LANES)
            store(found, 0, where(least > here, np.int32(centre), load(found, 0, LANES)))
            store(distances, start, where(least > here, here, least))
        moved = ~mask_bits(load(found, 0, LANES) == load(labels, start, LANES))
        while moved:
            lane = np.int64(trailing_zeros(moved))
            moved &= moved - np.uint64(1)
            if start + lane >= len(weights):
                break
            weight = weights[start + lane]
            for label, sign in ((labels[start + lane], -1.0), (found[lane], 1.0)):
                if label >= 0:
                    sums = changes[label]
                    for column in range(centres.shape[1]):
                        sums[column] += sign * weight * bundles[bundle, column, np.uint64(lane)]
                    sums[_NET] += sign * weight
                    sums[_VARIANCE] += sign * weight * weight
        store(labels, start, load(found, 0, LANES))
