"""Layers whose inputs are a padded list of particles.

Each of ``n_slots`` slots holds a particle's ``f`` numbers, and then ``f`` flags that are 1 where
a number is missing. A slot in which all are missing is empty, and changes nothing.
"""

from dataclasses import dataclass

import numpy as np

from hepmva.models.arrays import adopt, require
from hepmva.models.form import Floats
from hepmva.models.network.activations import Array
from hepmva.models.network.backend import Backend
from hepmva.models.network.layers import Layer, check_sizes, check_stack, run


@dataclass(frozen=True, eq=False)
class ParticleLayer(Layer):
    """Sends every particle through the same ``layers``, and then condenses the list."""

    n_slots: int
    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        check_sizes(self, self.n_slots)
        require(self, self.n_inputs % (2 * self.n_slots) == 0, "its inputs are no list")
        check_stack(self, self.layers, self.n_inputs // (2 * self.n_slots))

    @property
    def footprint(self) -> int:
        return max(self.n_inputs, *(self.n_slots * layer.footprint for layer in self.layers))

    def _particles(self, x: Array, backend: Backend) -> tuple[Array, Array]:
        """Return the layers' outputs ``(n_slots, n, k)``, and which slots are filled."""
        n_features = self.layers[0].n_inputs
        slots = x.reshape(len(x), self.n_slots, 2 * n_features).transpose(1, 0, 2)
        filled = (slots[:, :, n_features:] == 0).any(axis=2, keepdims=True)
        described = run(self.layers, slots[:, :, :n_features].reshape(-1, n_features), backend)
        return described.reshape(self.n_slots, len(x), self.layers[-1].n_outputs), filled


@dataclass(frozen=True, eq=False)
class ParticleSum(ParticleLayer):
    """Deep sets: ``factor`` times the sum over particles, which their order cannot change."""

    factor: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, np.isfinite(self.factor), "factor is not finite")

    @property
    def n_outputs(self) -> int:
        return self.layers[-1].n_outputs

    def forward(self, x: Array, backend: Backend) -> Array:
        described, filled = self._particles(x, backend)
        return self.factor * backend.total(backend.xp.where(filled, described, 0.0))


@dataclass(frozen=True, eq=False)
class Recurrent(ParticleLayer):
    """A gated recurrent unit's last state. It reads from the last slot to the first.

    The last of ``layers`` gives each particle's ``3 * n_outputs`` contributions to the reset
    gate, the update gate and the new state. ``biases + state @ weights`` gives the state's.
    """

    weights: Floats
    biases: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        n_sums = self.layers[-1].n_outputs
        require(self, n_sums % 3 == 0, "its layers do not feed three gates")
        adopt(self, "weights", np.float64, n_sums // 3, n_sums)
        adopt(self, "biases", np.float64, n_sums)

    @property
    def n_outputs(self) -> int:
        return self.weights.shape[-2]

    def forward(self, x: Array, backend: Backend) -> Array:
        size = self.n_outputs

        def step(state: Array, particle: Array, filled: Array) -> Array:
            recalled = backend.affine(state, self.weights, self.biases)
            gates = backend.activate("logistic", particle[:, : 2 * size] + recalled[:, : 2 * size])
            reset, update = gates[:, :size], gates[:, size:]
            new = backend.xp.tanh(particle[:, 2 * size :] + reset * recalled[:, 2 * size :])
            return backend.xp.where(filled, new + update * (state - new), state)

        described, filled = self._particles(x, backend)
        start = backend.xp.zeros((len(x), size), described.dtype)
        return backend.fold(step, start, described[::-1], filled[::-1])
