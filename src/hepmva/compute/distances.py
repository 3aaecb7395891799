"""Squared distances from one point to 64 others, or to 64 boxes, held in vector registers.

A distance is ``total = fmaf(d, d, total)`` over the float32 coordinates in order, which every CPU
rounds alike. A box is then never further away than a point inside it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from hepmva.compute.jit import intrinsic, part
from hepmva.compute.simd import Vector, full, load, multiply_add, where

Singles = NDArray[np.float32]

LANES = 64
_HALF = LANES // 2  # One vector of all lanes would spill out of AVX2's registers.
FARTHEST = 1e15  # Coordinates are kept within this, so that squares add up without overflow.


def as_coordinates(X: NDArray[np.floating]) -> Singles:
    """Return float32 coordinates whose distances are all finite."""
    return np.ascontiguousarray(np.fmin(np.fmax(X, -FARTHEST), FARTHEST), np.float32)


def in_lanes(rows: NDArray[np.floating], padding: float) -> Singles:
    """Rearrange ``(n, m)`` as ``(bundles, m, LANES)``, with ``padding`` in the spare lanes."""
    padded = np.full((-(-len(rows) // LANES) * LANES, rows.shape[1]), padding, np.float32)
    padded[: len(rows)] = rows
    memory = np.empty(padded.size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4  # So that no vector straddles two cache lines.
    bundles = memory[start : start + padded.size].reshape(-1, rows.shape[1], LANES)
    bundles[:] = padded.reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1)
    return bundles


@part
def to_points(points: Singles, bundle: int, queries: Singles, query: int) -> Any:
    """Return the squared distances from one query to a bundle of `in_lanes` points."""
    start = bundle * queries.shape[1] * LANES
    first = second = full(_HALF, np.float32(0))
    for column in range(queries.shape[1]):
        x = full(_HALF, queries[np.uint64(query), column])
        gap = x - load(points, start + column * LANES, _HALF)
        first = multiply_add(gap, gap, first)
        gap = x - load(points, start + column * LANES + _HALF, _HALF)
        second = multiply_add(gap, gap, second)
    return _joined(first, second)


@part
def to_boxes(lows: Singles, highs: Singles, bundle: int, queries: Singles, query: int) -> Any:
    """Return the squared distances from one query to a bundle of `in_lanes` boxes."""
    start = bundle * queries.shape[1] * LANES
    return _joined(
        _half_to_boxes(lows, highs, start, queries, query),
        _half_to_boxes(lows, highs, start + _HALF, queries, query),
    )


@part
def _half_to_boxes(lows: Singles, highs: Singles, start: int, queries: Singles, query: int) -> Any:
    total = full(_HALF, np.float32(0))
    for column in range(queries.shape[1]):
        x = full(_HALF, queries[np.uint64(query), column])
        low = load(lows, start + column * LANES, _HALF)
        high = load(highs, start + column * LANES, _HALF)
        nearest = where(high < x, high, x)
        gap = x - where(low > nearest, low, nearest)
        total = multiply_add(gap, gap, total)
    return total


@intrinsic
def _joined(_: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ir.VectorType(ir.IntType(32), LANES)(list(range(LANES)))
        return builder.shuffle_vector(*arguments, lanes)

    return Vector(first.dtype, LANES)(first, second), emit
