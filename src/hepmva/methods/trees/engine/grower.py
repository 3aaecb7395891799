"""The engine's face: it owns the memory and the threads, and returns trees."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.threads import thread_count
from hepmva.errors import HepmvaError
from hepmva.methods.trees.engine import jobs
from hepmva.methods.trees.engine.allocation import allocate, lay_out_lanes, new_sample
from hepmva.methods.trees.engine.binning import Bins
from hepmva.methods.trees.engine.fixed_point import choose_units, round_terms, sum_magnitudes
from hepmva.methods.trees.engine.growth import Ledger, grow_tree
from hepmva.methods.trees.engine.state import Rules
from hepmva.methods.trees.engine.tree import Tree
from hepmva.models.byte_trees import BLOCK, padded
from hepmva.models.form import Floats

MAX_ROWS = 2**30 - BLOCK  # Each row may round up by one unit, and sums must fit an int32.
_CELLS_PER_THREAD = 150_000  # Below this many rows times features, a thread is not worth having.
_ROWS_PER_THREAD = 50_000  # The same for passes over rows, which must wake a thread first.


class Grower:
    """Grows trees on one binned sample. Use it in a ``with`` block if it has threads.

    Before each tree, fill `terms` with one row per output's pull, then the outputs' own hessians
    if any, then the shared hessian. All are already multiplied by the event weight. A leaf's
    value is Σ pull / Σ hessian, less the penalties.

    Args:
        bins: the sample.
        rules: how to grow.
        n_outputs: values per leaf.
        own_hessians: whether each output has its own hessian.
        weighted: whether leaf sizes come from `set_weights`. If not, the hessian is the size.
        outcomes: per row, a number that only rows with equal targets share; pure nodes then stop.
        monotone: per feature, +1 or -1 to force a direction.
        eligible: per row, whether trees may grow on it. It may be changed between trees.
        n_jobs: threads that share the work on each tree.
    """

    def __init__(
        self,
        bins: Bins,
        rules: Rules,
        n_outputs: int = 1,
        own_hessians: bool = False,
        weighted: bool = False,
        outcomes: NDArray[np.int32] | None = None,
        monotone: NDArray[np.int8] | None = None,
        eligible: NDArray[np.bool_] | None = None,
        n_jobs: int | None = 1,
    ) -> None:
        if bins.n_rows > MAX_ROWS:
            raise HepmvaError(f"Trees take at most {MAX_ROWS} rows. Train on a part of the sample.")
        n_rows, n_features = padded(bins.n_rows), len(bins.edges)
        lanes = lay_out_lanes(n_outputs, own_hessians, weighted)
        worthwhile = bins.n_rows * n_features * max(1, lanes.width // 4) // _CELLS_PER_THREAD
        self._n_threads = max(1, min(thread_count(n_jobs), worthwhile))
        self._pool = ThreadPoolExecutor(max(1, self._n_threads - 1))
        self._helpers: dict[int, Future] = {}
        self._n_shares = max(1, min(self._n_threads, n_rows * lanes.width // 2 // _ROWS_PER_THREAD))
        self.bins = bins
        self.terms = np.zeros((lanes.hessian + 1, n_rows), np.float32)
        sample = new_sample(bins, lanes, monotone, outcomes, eligible)
        self._work, self._ledger = allocate(sample, rules, lanes, bins.n_rows, self._n_threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._work.board[0, jobs.GROWING] = 0
        self._pool.shutdown()

    def for_rows(self, function: Callable[[int, int], object]) -> None:
        """Call ``function(start, stop)`` on shares of the rows that begin at whole blocks."""
        n_rows = self.bins.n_rows
        if self._n_shares == 1:
            function(0, n_rows)
            return
        n_blocks = padded(n_rows) // BLOCK
        edges = [n_blocks * share // self._n_shares * BLOCK for share in range(self._n_shares)]
        first, *others = pairwise([*edges, n_rows])
        futures = [self._pool.submit(function, *limits) for limits in others]
        function(*first)
        for future in futures:
            future.result()

    def set_weights(self, weights: Floats, counts: NDArray | None = None) -> None:
        """Set the weights that leaf sizes come from, each row taken ``counts`` times.

        This overwrites `terms`.
        """
        lanes, terms = self._work.objective.lanes, self.terms[:2]
        write_weight_terms(weights, counts, terms)
        self._to_fixed_point(terms, lanes.weight, seed=0)
        # A square rounded down to zero would pass for infinitely many events.
        squares = self._work.sample.sums[:, lanes.square]
        np.maximum(squares, 1, out=squares)

    def grow(self, seed: int, fraction: float = 1.0) -> Tree:
        """Grow a tree from `terms`, on a random ``fraction`` of the eligible rows."""
        self._to_fixed_point(self.terms, 0, seed)
        jobs.post_tree(self._work, seed, fraction)
        self._call_helpers()
        return grown_tree(self._work, self._ledger)

    def _call_helpers(self) -> None:
        self._work.board[0, jobs.GROWING] = 1
        # On small samples, helpers poll between trees, since waking them takes longer.
        patience = 5000 if self._n_shares == 1 else 0
        for task in range(1, self._n_threads):
            helper = self._helpers.get(task)
            if helper is None or helper.done():
                self._helpers[task] = self._pool.submit(
                    jobs.help_leader, self._work, task, patience
                )

    def _to_fixed_point(self, terms: NDArray, lane: int, seed: int) -> None:
        units, sample = self._work.objective.units[lane:], self._work.sample
        self._choose_units(terms, units)
        self.for_rows(
            lambda start, stop: round_terms(terms, units, seed, start, stop, sample, lane)
        )

    def _choose_units(self, terms: NDArray, units: NDArray) -> None:
        choose_units(self._magnitudes(terms), units)

    def _magnitudes(self, terms: NDArray) -> NDArray[np.float32]:
        magnitudes = np.empty((len(terms), terms.shape[1] // BLOCK), np.float32)
        self.for_rows(
            lambda start, stop: sum_magnitudes(
                terms, start // BLOCK, padded(stop) // BLOCK, magnitudes
            )
        )
        return magnitudes


def write_weight_terms(weights: Floats, counts: NDArray | None, terms: NDArray) -> None:
    """Write each row's Σw and Σw² into the two rows of ``terms``."""
    first, second = terms[:, : len(weights)]
    first[:] = weights if counts is None else weights * counts
    np.multiply(first, weights, out=second, casting="same_kind")


def grown_tree(work: jobs.Work, ledger: Ledger) -> Tree:
    """Grow the posted tree, and return a copy of it."""
    n_nodes = grow_tree(work, ledger)
    return Tree(work.nodes.records[:n_nodes].copy(), work.nodes.values[:n_nodes].copy())
