"""The install line for those who lack JAX."""

from importlib.util import find_spec

from hepmva.errors import HepmvaError


def require_jax() -> None:
    if absent := [name for name in ("jax", "optax", "blackjax") if find_spec(name) is None]:
        raise HepmvaError(
            f"Training a neural network needs {', '.join(absent)}. "
            'Install the extra: pip install "hepmva[nn]"'
        )
