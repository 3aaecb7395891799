"""Activation functions, for any array library ``xp``. Their names are part of the model file."""

from collections.abc import Callable
from typing import Any

Array = Any  # Of NumPy when scoring, and of JAX when training.


def sigmoid(xp: Any, x: Array) -> Array:
    return 0.5 + 0.5 * xp.tanh(0.5 * x)  # Unlike 1 / (1 + exp(-x)), its slope never overflows.


ACTIVATIONS: dict[str, Callable[[Any, Array], Array]] = {
    "identity": lambda xp, x: x,
    "logistic": sigmoid,
    "tanh": lambda xp, x: xp.tanh(x),
    "relu": lambda xp, x: xp.where(x > 0, x, 0.0),
    "silu": lambda xp, x: x * sigmoid(xp, x),
    "gelu": lambda xp, x: x * sigmoid(xp, 1.5957691216057308 * (x + 0.044715 * x * x * x)),
    "soft_log": lambda xp, x: 3 * xp.arcsinh(x / 3),
    "radial": lambda xp, x: xp.exp(-0.5 * x * x),
}
