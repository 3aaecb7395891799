"""Gaussian and polynomial kernel functions between rows and points, in float64.

Each vector lane holds one row, and the points pass by in order. So a row's result depends neither
on the other rows nor on the CPU. Fitted coefficients can be large and cancel, hence no float32.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import inline, kernel
from hepmva.compute.simd import full, load, multiply_add, store, where

Floats = NDArray[np.float64]

MOST_DEGREE = 10
_LANES = 32
_NEGLIGIBLE = 40.0  # exp(-40) is lost beside 1.


class Kernel(NamedTuple):
    """``exp(-|row - point|²)`` if ``degree`` is 0, else ``(row · point + offset) ** degree``."""

    degree: int = 0
    offset: float = 0.0

    def matrix(self, rows: Floats, points: Floats) -> Floats:
        """Return the ``(n_points, n_rows)`` values."""
        values = np.empty((len(points), -(-len(rows) // _LANES) * _LANES))
        _fill_matrix(*self, _plain(rows), _plain(points), values)
        return values[:, : len(rows)]

    def diagonal(self, rows: Floats) -> Floats:
        """Return each row's value with itself."""
        return (np.square(rows).sum(axis=1) + self.offset) ** self.degree

    def sums(self, rows: NDArray, points: Floats, coefficients: Floats) -> Floats:
        """Return ``matrix(rows, points).T @ coefficients``, without storing the matrix."""
        sums = np.empty((len(rows), coefficients.shape[1]))
        _fill_sums(*self, _plain(rows), _plain(points), _plain(coefficients), sums)
        return sums

    def squared_norms(self, rows: Floats, points: Floats, triangle: Floats) -> Floats:
        """Return the squared length of each column of ``triu(triangle) @ matrix(rows, points)``."""
        norms = np.empty(len(rows) + _LANES)
        for first in range(0, len(rows), _LANES):
            values = np.empty((len(points), _LANES))
            _fill_matrix(*self, _plain(rows[first : first + _LANES]), _plain(points), values)
            _fill_squared_norms(triangle, values, norms[first:])
        return norms[: len(rows)]


def _plain(array: NDArray) -> Floats:
    return np.require(array, np.float64, ["C", "W", "A"])


@kernel
def _fill_matrix(degree: int, offset: float, rows: Floats, points: Floats, values: Floats) -> None:
    columns = np.zeros((rows.shape[1], _LANES))
    for first in range(0, len(rows), _LANES):
        _transpose(rows, first, columns)
        for point in range(len(points)):
            found = _values(degree, offset, columns, points, point)
            store(values, point * values.shape[1] + first, found)


@kernel
def _fill_sums(
    degree: int, offset: float, rows: Floats, points: Floats, coefficients: Floats, sums: Floats
) -> None:
    n_outputs = coefficients.shape[1]
    columns = np.zeros((rows.shape[1], _LANES))
    for first in range(0, len(rows), _LANES):
        _transpose(rows, first, columns)
        totals = np.zeros((n_outputs, _LANES))
        for point in range(len(points)):
            found = _values(degree, offset, columns, points, point)
            for output in range(n_outputs):
                factor = full(_LANES, coefficients[point, output])
                total = multiply_add(found, factor, load(totals, output * _LANES, _LANES))
                store(totals, output * _LANES, total)
        for lane in range(min(_LANES, len(rows) - first)):
            for output in range(n_outputs):
                sums[first + lane, output] = totals[output, lane]


@kernel
def _fill_squared_norms(triangle: Floats, values: Floats, norms: Floats) -> None:
    squares = full(_LANES, 0.0)
    for line in range(len(triangle)):
        total = full(_LANES, 0.0)
        for point in range(line, len(triangle)):
            factor = full(_LANES, triangle[line, np.uint64(point)])
            total = multiply_add(load(values, point * _LANES, _LANES), factor, total)
        squares = multiply_add(total, total, squares)
    store(norms, 0, squares)


@inline
def _transpose(rows: Floats, first: int, columns: Floats) -> None:
    for lane in range(min(_LANES, len(rows) - first)):
        for column in range(len(columns)):
            columns[column, lane] = rows[first + lane, column]


@inline
def _values(degree: int, offset: float, columns: Floats, points: Floats, point: int) -> Any:
    total = full(_LANES, 0.0)
    if degree == 0:
        for column in range(len(columns)):
            gap = load(columns, column * _LANES, _LANES) - points[point, column]
            total = multiply_add(gap, gap, total)
        return _decay(total)
    for column in range(len(columns)):
        factor = full(_LANES, points[point, column])
        total = multiply_add(load(columns, column * _LANES, _LANES), factor, total)
    power = base = total + offset
    for _ in range(degree - 1):
        power = power * base
    return power


@inline
def _decay(exponents: Any) -> Any:
    """Return exp(-x) within 1e-13: a series at x/64, squared 6 times."""
    x = where(exponents > _NEGLIGIBLE, _NEGLIGIBLE, exponents) * (-1 / 64)
    value = full(_LANES, 1 / 5040)
    for coefficient in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        value = multiply_add(value, x, full(_LANES, coefficient))
    for _ in range(6):
        value = value * value
    return value
