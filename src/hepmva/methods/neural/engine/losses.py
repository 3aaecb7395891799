"""What a network minimises, under signed weights."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from hepmva.methods.neural.blueprint import Blueprint
from hepmva.methods.neural.engine.backend import JAX
from hepmva.methods.neural.lessons import Loss, Rows
from hepmva.models.network import Dense, Maxout
from hepmva.models.network.activations import Array

# An event of negative weight would pay a network for being ever more wrong about it. So its loss
# counts only up to here: a probability of 6e-6, or five standard deviations of the target.
MOST_NEGATIVE_LOSS = 12.0
_SCORE_STEPS = (-1.2, -0.6, 0.0, 0.6, 1.2, 1.8)  # In standard deviations of the margin.


@dataclass(frozen=True)
class Objective:
    """The part of a training that is compiled in."""

    blueprint: Blueprint
    loss: Loss
    dropout: float = 0.0

    def margins(self, arrays: list[Array], x: Array, salt: Array | None = None) -> Array:
        """Run the network. Dropout needs a ``salt`` that is new at every step."""
        layers = self.blueprint.traced(arrays)
        for depth, layer in enumerate(layers):
            x = layer.forward(x, JAX)
            is_hidden = isinstance(layer, Dense) and layer.activation != "identity"
            if self.dropout and salt is not None and (is_hidden or isinstance(layer, Maxout)):
                kept = _random_bits(x.shape, salt, depth) >= jnp.uint32(self.dropout * 2**32)
                x = jnp.where(kept, x / (1 - self.dropout), 0.0)
        return x

    def summed_loss(
        self, arrays: list[Array], rows: Rows, strength: Array, salt: Array | None = None
    ) -> Array:
        """Return Σ weight × loss, plus ``strength`` times what the adversary can predict."""
        margins = self.margins(arrays, rows.X, salt)
        losses = event_losses(self.loss, margins, rows.y)
        capped = (rows.weights < 0) & (losses > MOST_NEGATIVE_LOSS)
        total = jnp.sum(rows.weights * jnp.where(capped, MOST_NEGATIVE_LOSS, losses))
        if rows.protected.shape[1]:
            gain = _adversary_gain(margins[:, 0], rows.protected, rows.weights)
            total += strength * jnp.sum(rows.weights) * gain
        return total

    def loss_and_gradient(self, vector: Array, *arguments: Any) -> tuple[Array, Array]:
        """Return `summed_loss` and its gradient, for a flat vector of parameters."""
        loss, parts = jax.value_and_grad(self.summed_loss)(self.blueprint.split(vector), *arguments)
        return loss, jnp.concatenate([part.ravel() for part in parts])


def event_losses(loss: Loss, margins: Array, y: Array) -> Array:
    if loss == "logistic":
        return jax.nn.softplus((1 - 2 * y[:, 0]) * margins[:, 0])
    if loss == "softmax":
        is_true_class = y == jnp.arange(margins.shape[1], dtype=y.dtype)
        return -jnp.sum(jnp.where(is_true_class, jax.nn.log_softmax(margins), 0.0), axis=1)
    residuals = margins[:, : y.shape[1]] - y
    if loss == "huber":
        inside = jnp.minimum(jnp.abs(residuals), 1.0)
        return jnp.sum(inside * (jnp.abs(residuals) - inside / 2), axis=1)
    if loss == "gaussian":
        log_widths = margins[:, y.shape[1] :]
        return jnp.sum(log_widths + jnp.square(residuals * jnp.exp(-log_widths)) / 2, axis=1)
    return jnp.sum(jnp.square(residuals), axis=1) / 2


def _adversary_gain(margins: Array, protected: Array, weights: Array) -> Array:
    """Return the variance of the protected functions that the best adversary explains.

    The adversary is a network of the score with one fixed hidden layer. Its output layer is then a
    least-squares problem, solved anew on each batch, so it never lags behind the classifier.
    """
    signed = jnp.where(jnp.any(protected != 0, axis=1), weights, 0.0)
    # Sizes only set the adversary's units. The dependence itself is measured with the signs.
    sizes = jnp.abs(signed) / (jnp.sum(jnp.abs(signed)) + 1e-30)
    shares = signed / jnp.maximum(jnp.sum(signed), 0.1 * jnp.sum(jnp.abs(signed)) + 1e-30)
    z = margins - sizes @ margins
    z = z[:, None] * jax.lax.rsqrt(sizes @ jnp.square(z) + 1e-3)
    hidden = jnp.concatenate([z, jnp.tanh(2 * (z - jnp.array(_SCORE_STEPS)))], axis=1)
    hidden -= shares @ hidden
    gram = (hidden.T * sizes) @ hidden + 0.01 * jnp.eye(hidden.shape[1])
    inverse = jnp.linalg.inv(gram)
    covariance = (hidden.T * shares) @ protected
    # What each event would explain of itself is noise, not dependence.
    own = jnp.sum((hidden @ inverse) * hidden, axis=1) * jnp.sum(jnp.square(protected), axis=1)
    return jnp.sum(covariance * (inverse @ covariance)) - jnp.square(shares) @ own


def _random_bits(shape: tuple[int, ...], salt: Array, depth: int) -> Array:
    """MurmurHash's finaliser. JAX's own generator would cost more than the network."""
    bits = jnp.arange(shape[0] * shape[1], dtype=jnp.uint32).reshape(shape)
    bits = (bits + jnp.uint32(depth << 24)) * jnp.uint32(0x9E3779B1) ^ salt
    bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B)
    return (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
