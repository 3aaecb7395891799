"""Turn each row's terms into integers, whose sums do not depend on the order of adding.

A lane is scaled so that its absolute sum over all rows fits an int32, which suits weights with
long tails. Rounding is stochastic, so even terms far below one unit count on average.
"""

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.hashing import mix64
from hepmva.compute.jit import lean_kernel, part
from hepmva.compute.simd import add_lanes, full, load, store, where
from hepmva.methods.trees.engine.state import Sample
from hepmva.models.byte_trees import BLOCK

_mix64 = part(mix64)
_GOLDEN = 0x9E3779B9  # Successive multiples spread evenly over 32 bits.


@part
def draw(seed: int, counter: int) -> np.uint64:
    """Return 64 random bits that depend on nothing but the arguments."""
    return _mix64(_mix64(np.uint64(seed)) + np.uint64(counter))


@part
def add_cells(target: NDArray, at: int, source: NDArray, start: int, n_lanes: int) -> None:
    """Add the lanes from ``source.flat[start]`` on to those from ``target.flat[at]`` on."""
    if n_lanes == 2:
        store(target, at, load(target, at, 2) + load(source, start, 2))
    elif n_lanes == 4:
        store(target, at, load(target, at, 4) + load(source, start, 4))
    else:
        for lane in range(0, n_lanes, 8):
            store(target, at + lane, load(target, at + lane, 8) + load(source, start + lane, 8))


@lean_kernel
def sum_magnitudes(terms: NDArray, first_block: int, end_block: int, sums: NDArray) -> None:
    """Fill ``sums[term, block]``. The blocks are fixed, so threads do not change the rounding."""
    zero = full(16, np.float32(0))
    for term in range(len(terms)):
        for block in range(first_block, end_block):
            total = zero
            for row in range(block * BLOCK, (block + 1) * BLOCK, 16):
                values = load(terms[term], row, 16)
                total = total + where(values < zero, zero - values, values)
            sums[term, block] = add_lanes(total)


@lean_kernel
def choose_units(magnitudes: NDArray, units: NDArray) -> None:
    """Give each term the power of two that makes its absolute sum at most 2^30 units."""
    for term in range(len(magnitudes)):
        total = 1e-20
        for block_sum in magnitudes[term]:
            total += block_sum
        units[term] = 2.0 ** (np.ceil(np.log2(total)) - 30)


@lean_kernel
def round_terms(
    terms: NDArray, units: NDArray, seed: int, start: int, stop: int, sample: Sample, lane: int
) -> None:
    """Write ``terms[k, row] / units[k]`` into ``sample.sums[row, lane + k]``, by blocks."""
    sums = sample.sums
    phase = np.uint32(draw(seed, -1) + np.uint64(sample.first_row * _GOLDEN))
    for block in range(start, stop, BLOCK):
        if sums.shape[1] == len(terms) == 2:  # With a constant stride the loop vectorises.
            first, second, pairs = terms[0, block:], terms[1, block:], sums[block:].reshape(-1)
            first_scale, second_scale = np.float32(1) / units[0], np.float32(1) / units[1]
            for row in range(BLOCK):
                pairs[2 * row] = _rounded(first[row] * first_scale, block + row, phase)
                pairs[2 * row + 1] = _rounded(second[row] * second_scale, block + row, phase)
            continue
        for term in range(len(terms)):
            values, target = terms[term, block:], sums[block:, lane + term]
            scale = np.float32(1) / units[term]
            for row in range(BLOCK):
                target[row] = _rounded(values[row] * scale, block + row, phase)


@part
def _rounded(value: np.float32, row: int, phase: np.uint32) -> np.int32:
    bits = np.uint32(np.uint32(row) * np.uint32(_GOLDEN) + phase) >> np.uint32(8)
    whole = np.floor(value)
    uniform = np.float32(np.int32(bits)) * np.float32(2.0**-24)
    return np.int32(np.int32(whole) + np.int32(value - whole > uniform))
