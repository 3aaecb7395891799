"""Where JAX runs, and a cache that compiles each program once for all folds and threads."""

import math
import os
import time
from collections.abc import Callable, Hashable
from functools import cache, lru_cache, partial
from threading import RLock
from typing import Any

import jax
import numpy as np
from jaxlib.xla_client import make_cpu_client
from numpy.typing import NDArray

from hepmva.errors import HepmvaError

compile_seconds: list[float] = []  # One entry per program that this process has compiled.

_ALIGNMENT = 64  # Bytes.
_lock = RLock()


def find_device(wanted: str) -> Any:
    """Return the device for "cpu", "gpu" or "auto", which is a GPU if JAX finds one."""
    with _lock:
        if wanted != "cpu" and jax.default_backend() == "gpu":
            return jax.devices()[0]
        if wanted == "gpu":
            raise HepmvaError(
                'device is "gpu", but JAX finds none. Install its GPU build, as with '
                'pip install "jax[cuda13]", or set device to "auto".'
            )
        return _serial_cpu()


class Program:
    """``function(fixed, ...)``, compiled for the shapes and types of its first call."""

    def __init__(self, function: Callable[..., Any], fixed: Hashable, device: Any) -> None:
        self._key = function, fixed, device
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        if self._compiled is None:
            shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
            with _lock:
                self._compiled = _compiled(*self._key, structure, shapes)
        return self._compiled(*jax.tree.unflatten(structure, map(_aligned, leaves)))


def aligned_empty(*shape: int) -> NDArray[np.float32]:
    """Return an array that XLA can use where it lies.

    XLA copies any other large one on a thread of its own, and then runs the program there too. So
    folds would queue for that one thread.
    """
    size = math.prod(shape)
    room = np.empty(size + _ALIGNMENT // 4, np.float32)
    start = -room.ctypes.data % _ALIGNMENT // 4
    return room[start : start + size].reshape(shape)


def _aligned(leaf: Any) -> Any:
    is_large = isinstance(leaf, np.ndarray) and leaf.size > 4096 and leaf.dtype == np.float32
    if not is_large or leaf.ctypes.data % _ALIGNMENT == 0:
        return leaf
    copy = aligned_empty(*leaf.shape)
    copy[...] = leaf
    return copy


@lru_cache(maxsize=128)
def _compiled(
    function: Callable[..., Any], fixed: Hashable, device: Any, structure: Any, shapes: Any
) -> Any:
    start = time.perf_counter()
    options: Any = {"xla_gpu_deterministic_ops": True} if device.platform == "gpu" else {}
    # Also where the caller has told JAX to use float64 or other rules for its own work.
    with (
        jax.default_device(device),
        jax.enable_x64(False),
        jax.numpy_rank_promotion("allow"),
        jax.default_matmul_precision("highest"),  # A GPU would round to 10 bits.
    ):
        traced = jax.jit(partial(function, fixed)).lower(*jax.tree.unflatten(structure, shapes))
        program = traced.compile(options)
    compile_seconds.append(time.perf_counter() - start)
    return program


@cache
def _serial_cpu() -> Any:
    """Return a CPU of our own, whose programs run wholly on the thread that calls them.

    JAX's shared one splits sums by the number of cores, so the same seed would give another model
    on another machine. Threads work on different folds, members and chains instead.
    """
    before = os.environ.get("PJRT_NPROC")
    os.environ["PJRT_NPROC"] = "1"  # XLA has no other way to size a client's thread pool.
    try:
        client: Any = make_cpu_client(asynchronous=False)
        return client.devices()[0]
    finally:
        del os.environ["PJRT_NPROC"]
        os.environ.update({} if before is None else {"PJRT_NPROC": before})
