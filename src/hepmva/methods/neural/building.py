"""Untrained layers, initialised so that a signal keeps its variance from layer to layer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.neural.blueprint import Layers
from hepmva.models.form import Floats
from hepmva.models.network import (
    Convolution,
    Dense,
    Embedding,
    Layer,
    Maxout,
    Pooling,
    Upsampling,
)
from hepmva.models.network.images import ImageLayer

# The variance of a layer's weights, times its number of inputs.
_GAINS = {"identity": 1.0, "tanh": 1.0, "logistic": 4.0, "relu": 2.0, "silu": 2.0, "gelu": 2.0}
ACTIVATION_NAMES = {*_GAINS, "maxout"}
_RISING = {"tanh", "logistic", "relu"}
_MAXOUT_PIECES = 2
_QUIET_START = 0.3


class Builder:
    """Makes layers with one activation, from one stream of random numbers."""

    def __init__(self, activation: str, seed: int) -> None:
        self._is_maxout = activation == "maxout"
        self._activation = "relu" if self._is_maxout else activation
        self._random = np.random.default_rng(seed)

    def weights(self, *shape: int, gain: float = 1.0) -> Floats:
        return self._random.normal(0, np.sqrt(gain / np.prod(shape[:-1])), shape)

    def linear(self, n_inputs: int, n_outputs: int) -> Dense:
        return Dense(n_inputs, self.weights(n_inputs, n_outputs), np.zeros(n_outputs))

    def output(self, n_inputs: int, constant: NDArray) -> Dense:
        """Return a last layer that starts near the best constant answer."""
        return Dense(n_inputs, self.weights(n_inputs, len(constant), gain=0.01), constant)

    def hidden(self, n_inputs: int, sizes: Sequence[int]) -> Layers:
        layers: list[Layer] = []
        for size in map(int, sizes):
            if self._is_maxout:
                n_sums = _MAXOUT_PIECES * size
                layers += [self.linear(n_inputs, n_sums), Maxout(n_sums, _MAXOUT_PIECES)]
            else:
                weights = self.weights(n_inputs, size, gain=_GAINS[self._activation])
                layers.append(Dense(n_inputs, weights, np.zeros(size), self._activation))
            n_inputs = size
        return tuple(layers)

    def quiet(self, n_inputs: int, sizes: Sequence[int]) -> Layers:
        """Return `hidden` layers that start from a weak signal.

        Training must unlearn the first layer's random mixtures of useless inputs.
        """
        layers = self.hidden(n_inputs, sizes)
        if layers and isinstance(first := layers[0], Dense):
            return (replace(first, weights=first.weights * _QUIET_START), *layers[1:])
        return layers

    def convolution(
        self, shape: Sequence[int], n_filters: int, size: int, is_last: bool = False
    ) -> Convolution:
        height, width, channels = shape
        activation = "identity" if is_last else self._activation
        # A filter larger than this would only ever add the edge's zeros.
        rows, columns = min(size, 2 * height - 1), min(size, 2 * width - 1)
        gain = 0.01 if is_last else _GAINS[activation]
        filters = self.weights(rows, columns, channels, n_filters, gain=gain)
        n_inputs = height * width * channels
        return Convolution(n_inputs, height, width, filters, np.zeros(n_filters), activation)

    def image_stages(
        self, shape: Sequence[int], filters: Sequence[int], size: int, pooling: str, tile: int
    ) -> tuple[ImageLayer, ...]:
        """Return a convolution and a pooling for each number of filters."""
        layers: list[ImageLayer] = []
        for n_filters in map(int, filters):
            convolution = self.convolution(shape, n_filters, size)
            height, width, _ = convolution.output_shape
            rows, columns = min(tile, height), min(tile, width)
            pooled = Pooling(convolution.n_outputs, height, width, rows, columns, pooling)
            if rows * columns == 1:
                layers.append(convolution)
            elif pooling == "max" and self._activation in _RISING:
                # The same function, with the activation taken of fewer numbers.
                linear = replace(convolution, activation="identity")
                layers += [linear, replace(pooled, activation=self._activation)]
            else:
                layers += [convolution, pooled]
            shape = layers[-1].output_shape
        return tuple(layers)

    def mirrored(self, stages: Sequence[ImageLayer], size: int) -> Layers:
        """Return layers that lead from the stages' output back to their input image."""
        layers: list[Layer] = []
        for stage in reversed(stages):
            shape = stage.output_shape
            if isinstance(stage, Pooling):
                sizes = stage.rows, stage.columns, stage.height, stage.width
                layers.append(Upsampling(stage.n_outputs, *shape[:2], *sizes))
            else:
                layers.append(self.convolution(shape, stage.channels, size, stage is stages[0]))
        return tuple(layers)


def behind_embedding(first: Embedding, layers: Layers) -> Layers:
    """Put an embedding before layers made for plain inputs. Its steps start with no weight."""
    if not layers or not isinstance(dense := layers[0], Dense):
        return (first, *layers)
    weights = np.pad(dense.weights, ((0, first.n_outputs - first.n_inputs), (0, 0)))
    return (first, replace(dense, n_inputs=first.n_outputs, weights=weights), *layers[1:])


def embedding(X: NDArray, n_units: int) -> Embedding:
    """Return smooth steps at evenly spaced quantiles of each input, as steep as they are close."""
    sample = X[:: max(1, len(X) // 20_000)]
    marks = np.quantile(sample, np.linspace(0.01, 0.99, 2 * n_units + 1), axis=0)
    widths = marks[2::2] - marks[:-2:2]
    # Where many events share a value, a step of no width would never get a gradient.
    return Embedding(X.shape[1], marks[1::2], 2 / np.maximum(widths, 1 / n_units), "tanh")
