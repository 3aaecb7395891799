"""Savings at start-up that only a program may make, and not a library."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports() -> Iterator[None]:
    """Import without numba's extensions, and without searching the new modules for garbage."""
    gc.disable()
    try:
        from numba.core import entrypoints

        # No kernel of ours takes their types, and vector's alone imports all of SymPy.
        entrypoints._already_initialized = True
        yield
    finally:
        gc.freeze()
        gc.enable()
