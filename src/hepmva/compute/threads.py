"""Run kernels on several threads. numba's ``parallel=True`` is not used: it kills forked jobs."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import pairwise
from numbers import Integral
from typing import TypeVar

from hepmva.compute.allowance import allowed_cpus
from hepmva.errors import HepmvaError

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``: None and -1 mean every CPU this process may use, -2 all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise HepmvaError(f"n_jobs is {n_jobs!r}. Give a number of threads, or -1 for all CPUs.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(1, allowed_cpus() + 1 + (n_jobs or -1))


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> list[Result]:
    """Return ``[function(item) for item in items]``, computed on up to ``n_jobs`` threads."""
    items = list(items)
    n_threads = min(thread_count(n_jobs), len(items))
    if n_threads <= 1:
        return [function(item) for item in items]
    context = copy_context()
    pool = ThreadPoolExecutor(n_threads)
    try:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
    finally:
        pool.shutdown(cancel_futures=True)


def for_row_ranges(
    function: Callable[[int, int], Result], n_rows: int, n_jobs: int | None, min_rows: int = 4096
) -> list[Result]:
    """Call ``function(start, stop)`` on one contiguous share of the rows per thread."""
    n_shares = max(1, min(thread_count(n_jobs), n_rows // min_rows))
    edges = [n_rows * share // n_shares for share in range(n_shares + 1)]
    return thread_map(lambda limits: function(*limits), pairwise(edges), n_shares)
