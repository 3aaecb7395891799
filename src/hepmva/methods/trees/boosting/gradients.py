"""The losses' passes over rows ``start:stop``. Each writes weighted pulls and hessians."""

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel, lean_kernel, part
from hepmva.compute.simd import float_from_bits
from hepmva.models.byte_trees import BLOCK
from hepmva.models.form import Floats

f32 = np.float32
Singles = NDArray[np.float32]


@part
def _exp(x: np.float32) -> np.float32:
    """Return exp(x) to 1e-6, in plain arithmetic that vectorises and rounds alike everywhere."""
    doublings = min(max(x, f32(-40)), f32(40)) * f32(1 / np.log(2))
    whole = np.floor(doublings + f32(0.5))
    rest = (doublings - whole) * f32(np.log(2))
    series = f32(1 / 24) + rest * (f32(1 / 120) + rest * f32(1 / 720))
    series = f32(1) + rest * (f32(1) + rest * (f32(1 / 2) + rest * (f32(1 / 6) + rest * series)))
    return series * float_from_bits(np.int32((np.int32(whole) + 127) << 23))


@lean_kernel
def logistic_terms(
    margins: Singles, labels: NDArray, weights: Floats, start: int, stop: int, terms: Singles
) -> None:
    margin, label, weight = margins[0, start:stop], labels[start:stop], weights[start:stop]
    pulls, hessians = terms[0, start:stop], terms[1, start:stop]
    for row in range(len(margin)):
        odds = _exp(margin[row])
        background = f32(1) / (f32(1) + odds)
        signal = odds * background  # Not 1 - background, which rounds to zero early.
        pulls[row] = f32(weight[row]) * (background if label[row] else -signal)
        hessians[row] = f32(weight[row]) * signal * background


@kernel
def softmax_terms(
    margins: Singles, labels: NDArray, weights: Floats, start: int, stop: int, terms: Singles
) -> None:
    n_classes = len(margins)
    largest, total = np.empty(BLOCK, f32), np.empty(BLOCK, f32)
    for block in range(start, stop, BLOCK):
        end = min(block + BLOCK, stop)
        label, weight, all_hessians = labels[block:end], weights[block:end], terms[-1, block:end]
        for row in range(len(label)):
            largest[row], total[row], all_hessians[row] = -np.inf, 0, 0
        for output in range(n_classes):
            margin = margins[output, block:end]
            for row in range(len(label)):
                largest[row] = max(largest[row], margin[row])
        for output in range(n_classes):
            margin, odds = margins[output, block:end], terms[output, block:end]
            for row in range(len(label)):
                odds[row] = _exp(margin[row] - largest[row])
                total[row] += odds[row]
        for output in range(n_classes):
            pulls, hessians = terms[output, block:end], terms[n_classes + output, block:end]
            for row in range(len(label)):
                probability = pulls[row] / total[row]
                pulls[row] = f32(weight[row]) * (f32(label[row] == output) - probability)
                hessians[row] = f32(weight[row]) * probability * (f32(1) - probability)
                all_hessians[row] += hessians[row]


@lean_kernel
def squared_terms(
    margins: Singles, targets: Singles, weights: Floats, start: int, stop: int, terms: Singles
) -> None:
    weight, hessians = weights[start:stop], terms[-1, start:stop]
    for row in range(len(weight)):
        hessians[row] = weight[row]
    for output in range(len(margins)):
        margin, target = margins[output, start:stop], targets[output, start:stop]
        pulls = terms[output, start:stop]
        for row in range(len(weight)):
            pulls[row] = hessians[row] * (target[row] - margin[row])


@kernel
def leaf_quantiles(
    leaves: NDArray, n_nodes: int, residuals: Singles, weights: Floats, level: float
) -> Floats:
    """Return each leaf's weighted quantile, from a histogram with eight bins per factor of two.

    Boosting takes only a part of this step and then looks again, so a few percent do no harm.
    The bins are the floats' leading bits, and span 2^-16 to 2^16 on both sides of zero.
    """
    lowest, n_side = (127 - 16) * 8, 32 * 8
    places = np.cumsum(np.bincount(leaves, minlength=n_nodes) > 0) - 1
    sums = np.zeros((places[-1] + 1, 2 * n_side))
    bits = residuals.view(np.int32)
    for row in range(len(leaves)):
        size = min(max(((bits[row] & 0x7FFFFFFF) >> 20) - lowest, 0), n_side - 1)
        sums[places[leaves[row]], n_side + (size ^ (bits[row] >> 31))] += weights[row]
    quantiles = np.zeros(len(sums))
    for place, cells in enumerate(sums):
        wanted = level * cells.sum()
        for cell in range(2 * n_side if wanted > 0 else 0):
            if cells[cell] >= wanted:
                position = cell - n_side + wanted / cells[cell]
                size = float_from_bits(np.int32((lowest + abs(position)) * 2**20))
                quantiles[place] = np.sign(position) * (size - 2.0**-16)
                break
            wanted -= cells[cell]
    return quantiles[places]
