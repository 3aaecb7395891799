"""Keep BLAS on one thread while training: its sums change with its number of threads."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

# The limit belongs to the process, so the first fit to start sets it and the last to end lifts it.
_lock = Lock()
_limit = ExitStack()
_n_holders = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run the enclosed linear algebra on the calling thread. Use `thread_map` for more."""
    global _n_holders
    with _lock:
        if _n_holders == 0:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _n_holders += 1
    try:
        yield
    finally:
        with _lock:
            _n_holders -= 1
            if _n_holders == 0:
                _limit.close()


@cache
def _libraries() -> Any:
    return ThreadpoolController()  # Finding the libraries takes milliseconds.
