"""Score a large matrix block by block, so that what lies between two steps stays in the cache."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.threads import thread_count, thread_map
from hepmva.models.form import Inputs

BLOCK_ROWS = 8192
_LEAST_ROWS_PER_THREAD = 1024


def in_blocks(
    function: Callable[[Inputs], NDArray],
    X: Inputs,
    n_jobs: int | None,
    most_rows: int = BLOCK_ROWS,
) -> NDArray:
    """Return ``function(X)`` for a function that treats each row on its own."""
    share = -(-len(X) // thread_count(n_jobs))
    n_rows = min(max(share, _LEAST_ROWS_PER_THREAD), most_rows)
    first = function(X[:1] if len(X) > n_rows else X)
    if len(X) <= n_rows:
        return first
    results = np.empty((len(X), *first.shape[1:]), first.dtype)

    def fill(start: int) -> None:
        results[start : start + n_rows] = function(X[start : start + n_rows])

    thread_map(fill, range(0, len(X), n_rows), n_jobs)
    return results
