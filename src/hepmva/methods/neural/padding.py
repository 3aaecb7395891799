"""Train with inputs and outputs padded to a multiple of 8, and cut the padding off afterwards.

Padded inputs are 0 and padded outputs have nothing to learn, so they change nothing. But they fill
the CPU's vectors, and folds whose inputs differ by a missing-value flag share one compiled program.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hepmva.data import spill
from hepmva.methods.neural.blueprint import Layers
from hepmva.methods.neural.lessons import Loss, Rows
from hepmva.models.network import Branch, Dense, Embedding

_NEVER = -100.0  # A margin whose class has a probability of 0 in float32.


def padded(layers: Layers, loss: Loss | None) -> Layers:
    """Return the padded layers. Without a ``loss``, only the inputs are padded."""
    first, last = layers[0], layers[-1]
    if isinstance(last, Dense) and last.n_outputs > 1 and loss not in (None, "gaussian"):
        extra = -last.n_outputs % 8
        biases = np.append(last.biases, [_NEVER if loss == "softmax" else 0] * extra)
        last = replace(last, weights=_widened(last.weights, len(biases)), biases=biases)
        layers = (*layers[:-1], last)
    if not isinstance(first, Branch | Dense | Embedding):
        return layers
    n_plain = first.n_inputs - (first.layers[0].n_inputs if isinstance(first, Branch) else 0)
    return _with_inputs(layers, first.n_inputs + (-n_plain % 8 if n_plain else 8))


def unpadded(layers: Layers, original: Layers) -> Layers:
    last, n_outputs = layers[-1], original[-1].n_outputs
    if isinstance(last, Dense):
        last = replace(last, weights=last.weights[:, :n_outputs], biases=last.biases[:n_outputs])
    return _with_inputs((*layers[:-1], last), original[0].n_inputs)


def padded_rows(rows: Rows, layers: Layers, loss: Loss | None) -> Rows:
    """Return the rows with as many inputs and targets as the padded ``layers`` want."""
    n_targets = layers[-1].n_outputs if loss in ("squared_error", "huber") else rows.y.shape[1]
    return rows._replace(X=_widened(rows.X, layers[0].n_inputs), y=_widened(rows.y, n_targets))


def _with_inputs(layers: Layers, n_inputs: int, n_copies: int = 1) -> Layers:
    """Add or drop the last inputs, of which the first layer may get several copies in a row."""
    first, rest = layers[0], layers[1:]
    if first.n_inputs == n_inputs * n_copies:
        return layers
    if isinstance(first, Branch):
        first = replace(first, n_inputs=n_inputs)
        return (first, *_with_inputs(rest, first.n_outputs))
    if isinstance(first, Embedding):
        centres, slopes = (_widened(array, n_inputs) for array in (first.centres, first.slopes))
        first = replace(first, n_inputs=n_inputs, centres=centres, slopes=slopes)
        return (first, *_with_inputs(rest, n_inputs, 1 + len(centres)))
    assert isinstance(first, Dense)
    by_copy = _widened(first.weights.T.reshape(first.n_outputs * n_copies, -1), n_inputs)
    weights = by_copy.reshape(first.n_outputs, -1).T
    return (replace(first, n_inputs=len(weights), weights=weights), *rest)


def _widened(matrix: NDArray, n_columns: int) -> NDArray:
    if matrix.shape[1] >= n_columns:
        return matrix[:, :n_columns]

    def block(rows: slice) -> NDArray:
        return np.pad(matrix[rows], ((0, 0), (0, n_columns - matrix.shape[1])))

    return spill.built(block, len(matrix), n_columns * matrix.itemsize, spill.is_stored(matrix))
