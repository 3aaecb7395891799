"""What a layer is, and the layers that treat their inputs as a plain list of numbers.

Every layer maps ``(n, n_inputs)`` to ``(n, n_outputs)``. A layer's arrays are what training fits;
its other fields are fixed.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepmva.models.arrays import adopt, checked_rows, require
from hepmva.models.blocks import in_blocks
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.network.activations import ACTIVATIONS, Array
from hepmva.models.network.backend import NUMPY, Backend

MOST_NUMBERS = 2**24  # That one row may occupy in a layer.
_CACHED_NUMBERS = 2**17


@dataclass(frozen=True, eq=False)
class Layer(Form):
    """One step of a network. It takes finite numbers, so a `Preparation` comes before the first."""

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    @property
    def footprint(self) -> int:
        """The most numbers per row that the forward pass holds in one array."""
        return max(self.n_inputs, self.n_outputs)

    @abstractmethod
    def forward(self, x: Array, backend: Backend) -> Array: ...

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return outputs((self,), X, n_jobs)


@dataclass(frozen=True, eq=False)
class Dense(Layer):
    """``activation(biases + x @ weights)``, with ``weights`` of shape ``(n_inputs, n_outputs)``."""

    weights: Floats
    biases: Floats
    activation: str = "identity"

    def __post_init__(self) -> None:
        weights = adopt(self, "weights", np.float64, self.n_inputs, None)
        adopt(self, "biases", np.float64, weights.shape[1])
        check_activation(self, self.activation)

    @property
    def n_outputs(self) -> int:
        return self.biases.shape[-1]

    def forward(self, x: Array, backend: Backend) -> Array:
        return backend.activate(self.activation, backend.affine(x, self.weights, self.biases))


@dataclass(frozen=True, eq=False)
class Scaling(Layer):
    """``activation(x * factors + offsets)``, input by input."""

    factors: Floats
    offsets: Floats
    activation: str = "identity"

    def __post_init__(self) -> None:
        adopt(self, "factors", np.float64, self.n_inputs)
        adopt(self, "offsets", np.float64, self.n_inputs)
        check_activation(self, self.activation)

    @property
    def n_outputs(self) -> int:
        return self.n_inputs

    def forward(self, x: Array, backend: Backend) -> Array:
        return backend.activate(self.activation, x * self.factors + self.offsets)


@dataclass(frozen=True, eq=False)
class Embedding(Layer):
    """Spreads each input over several units: first ``x``, then ``activation((x - c) * s)``.

    ``centres`` and ``slopes`` have shape ``(units, n_inputs)``, and the outputs run unit by unit.
    """

    centres: Floats
    slopes: Floats
    activation: str = "tanh"

    def __post_init__(self) -> None:
        centres = adopt(self, "centres", np.float64, None, self.n_inputs)
        adopt(self, "slopes", np.float64, *centres.shape)
        check_activation(self, self.activation)

    @property
    def n_outputs(self) -> int:
        return (1 + self.centres.shape[-2]) * self.n_inputs

    def forward(self, x: Array, backend: Backend) -> Array:
        repeated = backend.xp.tile(x, (1, len(self.centres)))
        distances = (repeated - self.centres.reshape(-1)) * self.slopes.reshape(-1)
        return backend.xp.concatenate([x, backend.activate(self.activation, distances)], axis=1)


@dataclass(frozen=True, eq=False)
class Maxout(Layer):
    """Cuts the inputs into ``n_pieces`` equal stretches, and keeps the largest at each place."""

    n_pieces: int

    def __post_init__(self) -> None:
        check_sizes(self, self.n_pieces)
        require(self, self.n_inputs % self.n_pieces == 0, "its pieces are uneven")

    @property
    def n_outputs(self) -> int:
        return self.n_inputs // self.n_pieces

    def forward(self, x: Array, backend: Backend) -> Array:
        return x.reshape(len(x), self.n_pieces, self.n_outputs).max(axis=1)


@dataclass(frozen=True, eq=False)
class Branch(Layer):
    """Sends the leading inputs (an image, say) through ``layers``. The others follow unchanged."""

    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        check_stack(self, self.layers, None)
        require(self, self.layers[0].n_inputs <= self.n_inputs, "its layers want more inputs")

    @property
    def n_outputs(self) -> int:
        return self.layers[-1].n_outputs + self.n_inputs - self.layers[0].n_inputs

    @property
    def footprint(self) -> int:
        return max(self.n_inputs, self.n_outputs, *(layer.footprint for layer in self.layers))

    def forward(self, x: Array, backend: Backend) -> Array:
        n_taken = self.layers[0].n_inputs
        result = run(self.layers, x[:, :n_taken], backend)
        return backend.xp.concatenate([result, x[:, n_taken:]], axis=1)


def run(layers: Sequence[Layer], x: Array, backend: Backend) -> Array:
    """The forward pass."""
    for layer in layers:
        x = layer.forward(x, backend)
    return x


def outputs(layers: Sequence[Layer], X: Inputs, n_jobs: int | None = None) -> Floats:
    """Run the forward pass in NumPy, on as many rows at a time as stay in the cache."""
    step = max(4, _CACHED_NUMBERS // max(layer.footprint for layer in layers))

    def of_block(block: Inputs) -> Floats:
        rows = checked_rows(layers[0], block)
        result = np.empty((len(rows), layers[-1].n_outputs))
        for start in range(0, len(rows), step):
            result[start : start + step] = run(layers, rows[start : start + step], NUMPY)
        return result

    return in_blocks(of_block, X, n_jobs)


def check_activation(layer: Layer, name: str) -> None:
    require(layer, name in ACTIVATIONS, f"there is no activation {name!r}")


def check_sizes(layer: Layer, *sizes: Any) -> None:
    are_sizes = all(isinstance(size, int) and size > 0 for size in (layer.n_inputs, *sizes))
    require(layer, are_sizes, "a size is not a positive whole number")


def check_stack(owner: Form, layers: Any, n_inputs: int | None) -> None:
    """Refuse layers that do not feed one another, or that would need too much memory."""
    are_layers = isinstance(layers, tuple) and all(isinstance(layer, Layer) for layer in layers)
    require(owner, are_layers and layers, "it holds no layers")
    for layer in layers:
        require(owner, n_inputs in (None, layer.n_inputs), "its layers do not fit together")
        require(owner, layer.footprint <= MOST_NUMBERS, "a layer is too large")
        n_inputs = layer.n_outputs
