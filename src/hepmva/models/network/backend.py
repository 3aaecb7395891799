"""The few operations that a forward pass takes from its array library, here for NumPy."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from hepmva.compute.jit import kernel
from hepmva.compute.simd import load, store
from hepmva.models.form import Floats
from hepmva.models.network.activations import ACTIVATIONS, Array

_LANES = 16


class Backend:
    """Scores in float64, adding in a fixed order, so that no row's result depends on another."""

    xp: Any = np

    def activate(self, name: str, x: Array) -> Array:
        return ACTIVATIONS[name](self.xp, x)

    def affine(self, x: Array, weights: Array, biases: Array) -> Array:
        """Return ``biases + x @ weights`` for a matrix ``x``."""
        sums = np.empty((len(x), len(biases)))
        _affine(np.require(x, np.float64, ["C", "W", "A"]), weights, biases, sums)
        return sums

    def convolve(self, images: Array, filters: Array, biases: Array) -> Array:
        """Slide odd-sized filters over ``(n, height, width, channels)`` images, edged with 0."""
        rows, columns, _, n_filters = filters.shape
        patches = self.patches(images, rows, columns)
        sums = self.affine(patches, filters.reshape(-1, n_filters), biases)
        return sums.reshape(*images.shape[:3], n_filters)

    def patches(self, images: Array, rows: int, columns: int) -> Array:
        """Return a matrix with the neighbourhood of one pixel in each row."""
        _, height, width, channels = images.shape
        edged = self.xp.pad(images, ((0, 0), (rows // 2,) * 2, (columns // 2,) * 2, (0, 0)))
        shifted = [
            edged[:, row : row + height, column : column + width]
            for row in range(rows)
            for column in range(columns)
        ]
        return self.xp.concatenate(shifted, axis=3).reshape(-1, rows * columns * channels)

    def pool(self, images: Array, rows: int, columns: int, kind: str) -> Array:
        """Return the "max" or "average" of each tile of images that hold only whole tiles."""
        pixels = [images[:, r::rows, c::columns] for r in range(rows) for c in range(columns)]
        return reduce(self.xp.maximum, pixels) if kind == "max" else sum(pixels) / len(pixels)

    def total(self, terms: Array) -> Array:
        """Add along the first axis."""
        return reduce(np.add, terms)

    def fold(self, step: Callable[..., Array], state: Array, *sequences: Array) -> Array:
        """Return the state after ``state = step(state, *items)`` along the first axis."""
        for items in zip(*sequences, strict=True):
            state = step(state, *items)
        return state


NUMPY = Backend()


@kernel
def _affine(X: Floats, weights: Floats, biases: Floats, sums: Floats) -> None:
    # Not BLAS, whose order of additions depends on a row's place in the matrix. Four rows share
    # each load of weights; beyond the end, the last row is merely done again.
    n_inputs, n_outputs = weights.shape
    last = len(X) - 1
    for a in range(0, len(X), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        if n_outputs < _LANES:
            for output in range(n_outputs):
                at_a = at_b = at_c = at_d = biases[output]
                for column in range(n_inputs):
                    weight = weights[column, output]
                    at_a += weight * X[a, column]
                    at_b += weight * X[b, column]
                    at_c += weight * X[c, column]
                    at_d += weight * X[d, column]
                sums[a, output], sums[b, output] = at_a, at_b
                sums[c, output], sums[d, output] = at_c, at_d
            continue
        for nominal in range(0, n_outputs, _LANES):
            start = min(nominal, n_outputs - _LANES)
            of_a = of_b = of_c = of_d = load(biases, start, _LANES)
            for column in range(n_inputs):
                lanes = load(weights, column * n_outputs + start, _LANES)
                of_a = of_a + lanes * X[a, column]
                of_b = of_b + lanes * X[b, column]
                of_c = of_c + lanes * X[c, column]
                of_d = of_d + lanes * X[d, column]
            store(sums, a * n_outputs + start, of_a)
            store(sums, b * n_outputs + start, of_b)
            store(sums, c * n_outputs + start, of_c)
            store(sums, d * n_outputs + start, of_d)
