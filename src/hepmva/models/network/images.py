"""Layers whose inputs are an image, flattened from ``(height, width, channels)``."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from hepmva.models.arrays import adopt, require
from hepmva.models.form import Floats
from hepmva.models.network.activations import Array
from hepmva.models.network.backend import Backend
from hepmva.models.network.layers import Layer, check_activation, check_sizes


@dataclass(frozen=True, eq=False)
class ImageLayer(Layer):
    """Takes an image of this height and width, and gives one of `output_shape`."""

    height: int
    width: int

    def __post_init__(self) -> None:
        check_sizes(self, self.height, self.width)
        require(self, self.n_inputs % (self.height * self.width) == 0, "its inputs are no image")

    @property
    def channels(self) -> int:
        return self.n_inputs // (self.height * self.width)

    @property
    @abstractmethod
    def output_shape(self) -> tuple[int, int, int]:
        """The height, width and channels of the result."""

    @property
    def n_outputs(self) -> int:
        height, width, channels = self.output_shape
        return height * width * channels

    def _images(self, x: Array) -> Array:
        return x.reshape(len(x), self.height, self.width, self.channels)


@dataclass(frozen=True, eq=False)
class Convolution(ImageLayer):
    """Slides ``filters`` of shape ``(rows, columns, channels, n_filters)`` over the image.

    Rows and columns are odd in number, and the image is edged with zeros so as to keep its size.
    """

    filters: Floats
    biases: Floats
    activation: str = "identity"

    def __post_init__(self) -> None:
        super().__post_init__()
        filters = adopt(self, "filters", np.float64, None, None, self.channels, None)
        adopt(self, "biases", np.float64, filters.shape[3])
        require(self, filters.shape[0] % 2 == filters.shape[1] % 2 == 1, "a filter has no centre")
        check_activation(self, self.activation)

    @property
    def output_shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.biases.shape[-1]

    @property
    def footprint(self) -> int:
        return max(self.n_inputs * self.filters.shape[0] * self.filters.shape[1], self.n_outputs)

    def forward(self, x: Array, backend: Backend) -> Array:
        convolved = backend.convolve(self._images(x), self.filters, self.biases)
        return backend.activate(self.activation, convolved).reshape(len(x), self.n_outputs)


@dataclass(frozen=True, eq=False)
class Pooling(ImageLayer):
    """``activation`` of the "max" or "average" of each tile of ``rows`` by ``columns`` pixels.

    Tiles that overhang the last row or column are filled up with copies of it.
    """

    rows: int
    columns: int
    kind: str = "max"
    activation: str = "identity"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_sizes(self, self.rows, self.columns)
        require(self, self.rows <= self.height and self.columns <= self.width, "a tile is too big")
        require(self, self.kind in ("max", "average"), f"there is no pooling {self.kind!r}")
        check_activation(self, self.activation)

    @property
    def output_shape(self) -> tuple[int, int, int]:
        return -(-self.height // self.rows), -(-self.width // self.columns), self.channels

    def forward(self, x: Array, backend: Backend) -> Array:
        images = self._images(x)
        overhang = ((0, 0), (0, -self.height % self.rows), (0, -self.width % self.columns), (0, 0))
        if any(extra for _, extra in overhang):
            # To a maximum, -inf is as good as a copy, and its gradient is cheaper.
            filling = {"constant_values": -np.inf} if self.kind == "max" else {"mode": "edge"}
            images = backend.xp.pad(images, overhang, **filling)
        pooled = backend.pool(images, self.rows, self.columns, self.kind)
        return backend.activate(self.activation, pooled).reshape(len(x), self.n_outputs)


@dataclass(frozen=True, eq=False)
class Upsampling(ImageLayer):
    """Repeats each pixel ``rows`` by ``columns`` times, and crops to the new height and width."""

    rows: int
    columns: int
    new_height: int
    new_width: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_sizes(self, self.rows, self.columns, self.new_height, self.new_width)
        pooled = -(-self.new_height // self.rows), -(-self.new_width // self.columns)
        fits = self.rows <= self.new_height and self.columns <= self.new_width
        require(self, fits and pooled == (self.height, self.width), "its sizes do not agree")

    @property
    def output_shape(self) -> tuple[int, int, int]:
        return self.new_height, self.new_width, self.channels

    def forward(self, x: Array, backend: Backend) -> Array:
        images = self._images(x).repeat(self.rows, axis=1).repeat(self.columns, axis=2)
        return images[:, : self.new_height, : self.new_width].reshape(len(x), self.n_outputs)
