"""Networks for lists of particles: recurrent ones, and deep sets."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from hepmva.methods.neural.blueprint import Layers
from hepmva.methods.neural.building import Builder
from hepmva.methods.neural.lessons import Singles
from hepmva.methods.neural.options import COUNT, SIZES, check_sizes, sizes
from hepmva.methods.neural.supervised import NetworkClassifier, NetworkRegressor, SupervisedNetwork
from hepmva.models.layout import Kind, slot_count
from hepmva.models.network import Branch, Layer, ParticleSum, Recurrent


@dataclass(eq=False, repr=False, kw_only=True)
class _ParticleNetwork(SupervisedNetwork):
    """Describes each particle with the same layers, condenses the list, and adds dense layers.

    Args:
        particle_layer_sizes: the number of units in each of the particles' layers.
        max_particles: how many of a jagged column's leading particles to use. By default, all.
        list_shape: ``(slots, features)``, if the list comes as the leading columns of a table.
    """

    particle_layer_sizes: int | Sequence[int] = (32, 32)
    max_particles: int | None = None
    list_shape: Sequence[int] | None = None
    n_iter_no_change: int = 5

    _block_kind: ClassVar[Kind | None] = "particles"
    _batch_sizes: ClassVar[tuple[int, int]] = (64, 128)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "particle_layer_sizes": SIZES,
        "max_particles": [None, COUNT],
        "list_shape": [None, "array-like"],
    }

    def check_options(self) -> None:
        super().check_options()
        check_sizes("particle_layer_sizes", self.particle_layer_sizes, range(1, 33))
        if self.list_shape is not None:
            check_sizes("list_shape", self.list_shape, (2,))

    @abstractmethod
    def _condenser(self, builder: Builder, layers: Layers, slots: Singles) -> Layer:
        """Return the layer for ``slots`` of shape ``(events, slots, 2 * features)``."""

    def _declared_shape(self) -> Sequence[int] | None:
        return None if self.list_shape is None else sizes(self.list_shape)

    def _n_slots(self, longest: int) -> int:
        return int(self.max_particles or slot_count(longest))

    def _block_columns(self) -> Any:
        columns = super()._block_columns()
        return None if columns is None else columns[: self.max_particles]

    def _body(self, builder: Builder, X: Singles) -> Layers:
        n_slots, n_features = self._block_columns().shape
        slots = X[:, : 2 * n_slots * n_features].reshape(len(X), n_slots, 2 * n_features)
        layers = builder.hidden(n_features, sizes(self.particle_layer_sizes))
        first = Branch(X.shape[1], (self._condenser(builder, layers, slots),))
        return (first, *builder.hidden(first.n_outputs, sizes(self.hidden_layer_sizes)))


@dataclass(eq=False, repr=False, kw_only=True)
class _DeepSets(_ParticleNetwork):
    hidden_layer_sizes: int | Sequence[int] = (64, 64)

    def _condenser(self, builder: Builder, layers: Layers, slots: Singles) -> Layer:
        _, n_slots, width = slots.shape
        usual_count = (slots[:, :, width // 2 :] == 0).any(axis=2).sum(axis=1).mean()
        factor = 2.0 ** -round(np.log2(max(usual_count, 1)))  # Rounded, for folds to share it.
        return ParticleSum(n_slots * width, n_slots, layers, factor)


@dataclass(eq=False, repr=False, kw_only=True)
class _RNN(_ParticleNetwork):
    particle_layer_sizes: int | Sequence[int] = (32,)
    state_size: int = 32

    _parameter_constraints: ClassVar[dict[str, Any]] = {"state_size": [COUNT]}

    def check_options(self) -> None:
        super().check_options()
        check_sizes("state_size", self.state_size)

    def _condenser(self, builder: Builder, layers: Layers, slots: Singles) -> Layer:
        (_, n_slots, width), size = slots.shape, int(self.state_size)
        layers = (*layers, builder.linear(layers[-1].n_outputs, 3 * size))
        # The update gates start with memories from two steps to the whole list.
        biases = np.zeros((3, size))
        biases[1] = np.log(np.linspace(1, max(n_slots, 2), size))
        weights = builder.weights(size, 3 * size)
        return Recurrent(n_slots * width, n_slots, layers, weights, biases.ravel())


@dataclass(eq=False, repr=False, kw_only=True)
class RNNClassifier(_RNN, NetworkClassifier):
    """A gated recurrent unit (GRU) of ``state_size`` numbers, which reads a list from its end.

    ``X`` is a table with a jagged column per feature, or an array ``(events, slots, features)``
    padded with NaN. A table's other columns join the dense layers. docs/networks.md lists every
    option.
    """


@dataclass(eq=False, repr=False, kw_only=True)
class RNNRegressor(_RNN, NetworkRegressor):
    """A recurrent network for one or several targets, with the options of `RNNClassifier`."""


@dataclass(eq=False, repr=False, kw_only=True)
class DeepSetsClassifier(_DeepSets, NetworkClassifier):
    """Sums a learned description over the particles, so that their order does not matter.

    ``X`` is as for `RNNClassifier`. docs/networks.md lists every option.
    """


@dataclass(eq=False, repr=False, kw_only=True)
class DeepSetsRegressor(_DeepSets, NetworkRegressor):
    """Deep sets for one or several targets, with the options of `DeepSetsClassifier`."""
