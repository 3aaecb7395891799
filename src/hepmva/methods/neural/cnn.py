"""Convolutional networks for images."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.methods.neural.base import DescentNetwork
from hepmva.methods.neural.blueprint import Layers
from hepmva.methods.neural.building import Builder
from hepmva.methods.neural.image_pictures import image_pictures
from hepmva.methods.neural.lessons import Singles
from hepmva.methods.neural.options import COUNT, SIZES, check_sizes, sizes
from hepmva.methods.neural.structure import StructuredInput
from hepmva.methods.neural.supervised import NetworkClassifier, NetworkRegressor, SupervisedNetwork
from hepmva.models.layout import Kind
from hepmva.models.network import Branch
from hepmva.models.network.images import ImageLayer
from hepmva.pictures import Picture

_SHOWN_EVENTS = 2000


@dataclass(eq=False, repr=False, kw_only=True)
class ImageNetwork(StructuredInput, DescentNetwork):
    """The options of networks that convolve.

    Args:
        filters: the number of filters in each stage of convolution and pooling.
        kernel_size: a filter's height and width; an odd number.
        pooling: "max" or "average".
        pool_size: a pooled tile's height and width; 1 for no pooling.
        image_shape: ``(height, width)`` or ``(height, width, channels)``, if the image comes as a
            flat list, or as the leading columns of a table.
    """

    filters: int | Sequence[int] = (16, 32)
    kernel_size: int = 3
    pooling: str = "max"
    pool_size: int = 2
    image_shape: Sequence[int] | None = None

    _block_kind: ClassVar[Kind | None] = "image"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "filters": SIZES,
        "kernel_size": [Interval(Integral, 1, 31, closed="both")],
        "pooling": [StrOptions({"max", "average"})],
        "pool_size": [COUNT],
        "image_shape": [None, "array-like"],
    }

    def check_options(self) -> None:
        super().check_options()
        check_sizes("filters", self.filters, range(1, 33))
        if self.image_shape is not None:
            check_sizes("image_shape", self.image_shape, (2, 3))
        if self.kernel_size % 2 == 0:
            raise HepmvaError(f"kernel_size is {self.kernel_size}. Give an odd number.")

    def _declared_shape(self) -> Sequence[int] | None:
        return None if self.image_shape is None else sizes(self.image_shape)

    def _stages(self, builder: Builder) -> tuple[ImageLayer, ...]:
        assert self.block_ is not None
        size, tile = int(self.kernel_size), int(self.pool_size)
        shape = self.block_.columns.shape
        return builder.image_stages(shape, sizes(self.filters), size, self.pooling, tile)


@dataclass(eq=False, repr=False, kw_only=True)
class _CNN(ImageNetwork, SupervisedNetwork):
    learning_rate_init: float = 0.001
    n_iter_no_change: int = 5

    _batch_sizes: ClassVar[tuple[int, int]] = (32, 64)

    def _body(self, builder: Builder, X: Singles) -> Layers:
        image = Branch(X.shape[1], self._stages(builder))
        return (image, *builder.hidden(image.n_outputs, sizes(self.hidden_layer_sizes)))

    def _inspect(self, events: Events, form: Any) -> None:
        # Pictures take as long as an epoch, and a study asks only one fold for them.
        rows = np.random.default_rng(0).permutation(len(events))[:_SHOWN_EVENTS]
        self._shown = events.take(rows), form

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        assert self.block_ is not None
        classes = list(map(str, getattr(self, "classes_", ())))
        of_images = image_pictures(*self._shown, self.block_.columns)
        return [*super()._pictures(variables), *of_images(classes)]


@dataclass(eq=False, repr=False, kw_only=True)
class CNNClassifier(_CNN, NetworkClassifier):
    """A convolutional network for two or more classes. docs/networks.md lists every option.

    ``X`` is an array ``(events, height, width[, channels])``, or a table in which some columns hold
    images. Each of those is a channel, and the table's other columns join the dense layers.
    """


@dataclass(eq=False, repr=False, kw_only=True)
class CNNRegressor(_CNN, NetworkRegressor):
    """A convolutional network for one or several targets, with the options of `CNNClassifier`."""
