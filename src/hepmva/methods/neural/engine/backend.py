"""The operations of the forward pass in JAX, with hand-written gradients where XLA's are slow."""

from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp

from hepmva.models.network.activations import Array
from hepmva.models.network.backend import Backend

_MANY_CHANNELS = 8


class JaxBackend(Backend):
    """Runs the forward pass in float32, so that it can be differentiated."""

    xp = jnp

    def affine(self, x: Array, weights: Array, biases: Array) -> Array:
        return x @ weights + biases

    def convolve(self, images: Array, filters: Array, biases: Array) -> Array:
        if images.shape[3] < _MANY_CHANNELS:  # XLA's convolution vectorises over channels.
            return super().convolve(images, filters, biases)
        return _convolve(images, filters) + biases

    def pool(self, images: Array, rows: int, columns: int, kind: str) -> Array:
        n, height, width, channels = images.shape
        tiles = images.reshape(n, height // rows, rows, width // columns, columns, channels)
        return _largest(tiles, rows, columns) if kind == "max" else tiles.mean(axis=(2, 4))

    def total(self, terms: Array) -> Array:
        return terms.sum(axis=0)

    def fold(self, step: Callable[..., Array], state: Array, *sequences: Array) -> Array:
        return jax.lax.scan(lambda state, items: (step(state, *items), None), state, sequences)[0]


JAX = JaxBackend()


@jax.custom_vjp
def _convolve(images: Array, filters: Array) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(images, filters, (1, 1), "SAME", dimension_numbers=layout)


def _convolve_backwards(saved: tuple[Array, Array], slopes: Array) -> tuple[Array, Array]:
    """Inside a loop, XLA's own gradient of a convolution takes ten times as long on a CPU."""
    images, filters = saved
    of_images = _convolve(slopes, filters[::-1, ::-1].transpose(0, 1, 3, 2))
    of_filters = JAX.patches(images, *filters.shape[:2]).T @ slopes.reshape(-1, slopes.shape[3])
    return of_images, of_filters.reshape(filters.shape)


_convolve.defvjp(lambda *given: (_convolve(*given), given), _convolve_backwards)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _largest(tiles: Array, rows: int, columns: int) -> Array:
    return _largest_and_place(tiles, rows, columns)[0]


def _largest_and_place(tiles: Array, rows: int, columns: int) -> tuple[Array, Array]:
    pixels = [tiles[:, :, row, :, column] for row in range(rows) for column in range(columns)]
    largest = reduce(jnp.maximum, pixels)
    place = jnp.zeros_like(largest)
    for number, pixel in enumerate(pixels):
        place = jnp.where(pixel == largest, float(number), place)
    return largest, place


def _largest_backwards(rows: int, columns: int, place: Array, slopes: Array) -> tuple[Array]:
    # Without the barrier, XLA would work both out again for every pixel of a tile.
    place, slopes = jax.lax.optimization_barrier((place, slopes))
    numbers = jnp.arange(rows * columns, dtype=place.dtype).reshape(rows, 1, columns, 1)
    return (jnp.where(place[:, :, None, :, None] == numbers, slopes[:, :, None, :, None], 0.0),)


_largest.defvjp(_largest_and_place, _largest_backwards)
