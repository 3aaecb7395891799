"""Forms that keep training points and average over those near a row, with signed weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hepmva.compute.distances import (
    FARTHEST,
    LANES,
    Singles,
    as_coordinates,
    in_lanes,
    multiply_add,
    to_points,
)
from hepmva.compute.jit import kernel, part
from hepmva.compute.simd import add_lanes, full, load, mask_bits, store, where
from hepmva.models.arrays import adopt, checked_rows, require
from hepmva.models.blocks import in_blocks
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.links import to_score
from hepmva.models.nearest import Keys, NearestPoints

_KEYS_PER_SEARCH = 2**16  # Half a megabyte, which stays in the cache.
_TILE = 16  # Queries that visit a bundle of points together.
_NEGLIGIBLE = 24.0  # Kernels below exp(-24) of a row's largest are lost in float32 sums.


@dataclass(frozen=True, eq=False)
class Neighbours(Form):
    """The weighted mean target of the ``n_neighbors`` nearest points.

    Attributes:
        points: ``(n, n_inputs)``. Distances are as in `hepmva.compute.distances`.
        weights: each point's signed weight.
        sums: ``(n, k)``: each point's weight times its targets, or its weight in each class.
        by_distance: whether to divide each neighbour's weight by its distance. Points at
            distance zero then count alone.
    """

    points: Singles
    weights: Floats
    sums: Floats
    n_neighbors: int
    by_distance: bool = False

    def __post_init__(self) -> None:
        n_points = _adopt_points(self)
        adopt(self, "weights", np.float64, n_points)
        count = self.n_neighbors
        require(self, isinstance(count, int) and 0 < count <= n_points, "it lacks neighbours")

    @cached_property
    def index(self) -> NearestPoints:
        return NearestPoints(self.points)

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        def means(block: Inputs) -> Floats:
            keys = self.index.keys(as_coordinates(checked_rows(self, block)), self.n_neighbors)
            return self.local_means(keys, self.n_neighbors)

        most_rows = max(_KEYS_PER_SEARCH // self.n_neighbors, 32)
        return to_score(in_blocks(means, X, n_jobs, most_rows), "identity")

    def local_means(self, keys: Keys, n_neighbors: int) -> Floats:
        """Return ``(n, k)`` means over the first ``n_neighbors`` of each row's keys."""
        means = np.empty((len(keys), self.sums.shape[1]))
        _local_means(keys, n_neighbors, self.weights, self.sums, bool(self.by_distance), means)
        return means


@dataclass(frozen=True, eq=False)
class KernelDensity(Form):
    """Each class's density, as a sum of Gaussians, in units of the row's largest Gaussian.

    Attributes:
        points: ``(n, n_inputs)`` centres.
        widths: each Gaussian's standard deviation.
        sums: ``(n, k)``: each point's signed weight in each class.
    """

    points: Singles
    widths: Floats
    sums: Floats

    def __post_init__(self) -> None:
        widths = adopt(self, "widths", np.float64, _adopt_points(self))
        require(self, widths.min() > 0, "a width is not positive")

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return in_blocks(self._densities, X, n_jobs)[:, :-1]

    def log_densities(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        """Return ln Σ sums × Gaussian per class; -inf where negative weights outweigh the rest."""
        results = in_blocks(self._densities, X, n_jobs)
        norm = self.n_inputs * np.log(2 * np.pi) / 2
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(results[:, :-1], 0)) - results[:, -1:] - norm

    @cached_property
    def _bundles(self) -> tuple[Singles, Singles, Singles]:
        shapes = np.column_stack([0.5 / self.widths**2, self.n_inputs * np.log(self.widths)])
        return in_lanes(self.points, np.inf), in_lanes(shapes, 1), in_lanes(self.sums, 0)

    def _densities(self, X: Inputs) -> Floats:
        results = np.empty((len(X), self.sums.shape[1] + 1))
        _add_gaussians(*self._bundles, as_coordinates(checked_rows(self, X)), results)
        return results


@dataclass(frozen=True, eq=False)
class Shares(Form):
    """Turns signed class densities, in any unit, into probabilities.

    With ``share = max(density, 0) / Σ|density|``, a class's probability is proportional to
    ``prior * exp(offset) * (share / prior + floor) ** sharpness``. Sharpness and offsets undo the
    blurring of wide neighbourhoods, and the floor keeps probabilities away from 0 and 1.
    """

    priors: Floats
    floor: float
    sharpness: float
    offsets: Floats

    def __post_init__(self) -> None:
        priors = adopt(self, "priors", np.float64, self.n_inputs)
        adopt(self, "offsets", np.float64, self.n_inputs)
        positive = priors.min() > 0 and 0 < self.floor < np.inf and 0 < self.sharpness < np.inf
        require(self, positive and self.n_inputs > 1, "a setting is not positive")

    def log_ratios(self, X: Inputs) -> Floats:
        """Return ``ln(share / prior + floor)`` for each class."""
        densities = checked_rows(self, X)
        totals = np.abs(densities).sum(axis=1, keepdims=True)
        shares = np.maximum(densities, 0) / np.where(totals > 0, totals, 1)
        return np.log(shares / self.priors + self.floor)

    def margins(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        """Return the log-odds ``(n, 1)``, or with more classes ``(n, k)`` before the softmax."""
        margins = np.log(self.priors) + self.offsets + self.sharpness * self.log_ratios(X)
        return np.diff(margins) if self.n_inputs == 2 else margins

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return to_score(self.margins(X), self.link)

    @property
    def link(self) -> str:
        return "logistic" if self.n_inputs == 2 else "softmax"


def _adopt_points(form: Form) -> int:
    points = adopt(form, "points", np.float32, None, form.n_inputs)
    require(form, np.abs(points).max() <= FARTHEST, "a point is too far out")
    adopt(form, "sums", np.float64, len(points), None)
    return len(points)


@kernel
def _local_means(
    keys: Keys, n_neighbors: int, weights: Floats, sums: Floats, by_distance: bool, means: Floats
) -> None:
    factors = np.ones(n_neighbors)
    for row in range(len(keys)):
        if by_distance:
            for place in range(n_neighbors):
                square = np.float64(np.int32(keys[row, place] >> 32).view(np.float32))
                factors[place] = 1 / np.sqrt(square) if keys[row, 0] >> 32 else square == 0
        net = gross = variance = 0.0
        for place in range(n_neighbors):
            weight = factors[place] * weights[np.uint32(keys[row, place])]
            net, gross, variance = net + weight, gross + abs(weight), variance + weight * weight
        for output in range(sums.shape[1]):
            signed = unsigned = 0.0
            for place in range(n_neighbors):
                point = np.uint32(keys[row, place])
                term = factors[place] * sums[point, output]
                signed += term
                unsigned += term * np.sign(weights[point])
            # This is signed / net, unless the net weight is within its own error of zero. Then
            # that ratio could be anything, and the mean under |w| takes over smoothly.
            plain = unsigned / gross if gross > 0 else 0.0
            divisor = max(net, np.sqrt(variance))
            means[row, output] = plain + (signed - plain * net) / divisor if gross > 0 else 0.0


@kernel
def _add_gaussians(
    points: Singles, shapes: Singles, sums: Singles, queries: Singles, results: Floats
) -> None:
    """Fill each row with its class sums, and last with -ln of the unit that they are in."""
    n_classes = sums.shape[1]
    totals = np.empty((_TILE, n_classes * LANES), np.float32)
    least, lanes = np.empty(_TILE, np.float32), np.empty(LANES, np.float32)
    for first in range(0, len(queries), _TILE):
        n_queries = min(_TILE, len(queries) - first)
        totals[:] = 0
        least[:] = np.finfo(np.float32).max
        for bundle in range(len(points)):
            for slot in range(n_queries):
                exponents = multiply_add(
                    to_points(points, bundle, queries, first + slot),
                    load(shapes, 2 * bundle * LANES, LANES),
                    load(shapes, (2 * bundle + 1) * LANES, LANES),
                )
                if mask_bits(full(LANES, least[slot]) > exponents):  # A new largest Gaussian.
                    store(lanes, 0, exponents)
                    before = least[slot]
                    for lane in range(LANES):
                        least[slot] = min(least[slot], lanes[lane])
                    gain = before - least[slot]
                    factor = np.float32(np.exp(-np.float64(gain)) if gain < _NEGLIGIBLE else 0)
                    for place in range(n_classes * LANES):
                        totals[slot, place] *= factor
                exponents = exponents - least[slot]
                counts = full(LANES, np.float32(_NEGLIGIBLE)) > exponents
                if mask_bits(counts):
                    heights = where(counts, _decay(exponents), full(LANES, np.float32(0)))
                    for number in range(n_classes):
                        start = (slot * n_classes + number) * LANES
                        weights = load(sums, (bundle * n_classes + number) * LANES, LANES)
                        total = multiply_add(heights, weights, load(totals, start, LANES))
                        store(totals, start, total)
        for slot in range(n_queries):
            for number in range(n_classes):
                total = load(totals, (slot * n_classes + number) * LANES, LANES)
                results[first + slot, number] = add_lanes(total)
            results[first + slot, n_classes] = least[slot]


@part
def _decay(exponents: Any) -> Any:
    """Return exp(-x) for x below `_NEGLIGIBLE`, within 2e-6: a series at x/32, squared 5 times."""
    x = exponents * np.float32(-1 / 32)
    value = full(LANES, np.float32(1 / 720))
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        value = multiply_add(value, x, full(LANES, np.float32(coefficient)))
    for _ in range(5):
        value = value * value
    return value
