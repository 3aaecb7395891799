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
from hepmva.methods.trees.engine.binning import Bins
from hepmva.methods.trees.engine.fixed_point import choose_units, round_terms, sum_magnitudes
from hepmva.methods.trees.engine.growth import Ledger, grow_tree
from hepmva.methods.trees.engine.state import (
    HISTOGRAM_BINS,
    NODE,
    SPLIT,
    UNLIMITED,
    Lanes,
    Nodes,
    Objective,
    Rules,
    Sample,
    Scratch,
)
from hepmva.methods.trees.engine.tree import Tree
from hepmva.models.byte_trees import BLOCK, padded
from hepmva.models.form import Floats

MAX_ROWS = 2**30 - BLOCK  # Each row may round up by one unit, and sums must fit an int32.
_CELLS_PER_THREAD = 150_000  # Below this many rows times features, a thread is not worth having.
_ROWS_PER_THREAD = 50_000  # The same for passes over rows, which must wake a thread first.
_ROWS_PER_FEATURE_TO_SHARE = 500
_HISTOGRAM_BYTES = 2**29
_NO_BYTES = np.empty((0, 0), np.uint8)
_SLACK = 32  # Vector loads may read this far past the end of their data.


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
        lanes = _lay_out_lanes(n_outputs, own_hessians, weighted)
        # One compiled version serves all callers only if the types never vary.
        rules = Rules(*(kind(value) for kind, value in zip(_RULE_TYPES, rules, strict=True)))
        worthwhile = bins.n_rows * n_features * max(1, lanes.width // 4) // _CELLS_PER_THREAD
        self._n_threads = max(1, min(thread_count(n_jobs), worthwhile))
        self._pool = ThreadPoolExecutor(max(1, self._n_threads - 1))
        self._helpers: dict[int, Future] = {}
        self._n_shares = max(1, min(self._n_threads, n_rows * lanes.width // 2 // _ROWS_PER_THREAD))
        self.bins = bins
        self.terms = np.zeros((lanes.hessian + 1, n_rows), np.float32)
        wide = bins.by_row.dtype != np.uint8
        sample = Sample(
            _NO_BYTES if wide else bins.by_row,
            _NO_BYTES if wide else bins.by_column,
            bins.by_column if wide else np.empty((0, 0), np.uint16),
            bins.counts,
            bins.categorical,
            np.zeros(n_features, np.int8) if monotone is None else monotone,
            np.zeros((n_rows, lanes.width), np.int32),
            np.empty(0, np.int32) if outcomes is None else outcomes,
            np.empty(0, bool) if eligible is None else eligible,
            np.empty((2, bins.n_rows), np.uint32),
        )
        objective = Objective(rules, lanes, np.zeros(2 * lanes.width + _SLACK, np.float32))
        self._work, self._ledger = _allocate(sample, objective, self._n_threads)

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
        lanes, n_rows = self._work.objective.lanes, self.bins.n_rows
        terms = self.terms[:2]
        terms[0, :n_rows] = weights if counts is None else weights * counts
        np.multiply(terms[0, :n_rows], weights, out=terms[1, :n_rows], casting="same_kind")
        self._to_fixed_point(terms, lanes.weight, seed=0)
        # A square rounded down to zero would pass for infinitely many events.
        squares = self._work.sample.sums[:, lanes.square]
        np.maximum(squares, 1, out=squares)

    def grow(self, seed: int, fraction: float = 1.0) -> Tree:
        """Grow a tree from `terms`, on a random ``fraction`` of the eligible rows."""
        self._to_fixed_point(self.terms, 0, seed)
        work = self._work
        work.fraction[0] = fraction
        work.board[0, jobs.SEED], work.board[0, jobs.GROWING] = 4 * seed, 1
        # On small samples, helpers poll between trees, since waking them takes longer.
        patience = 5000 if self._n_shares == 1 else 0
        for task in range(1, self._n_threads):
            helper = self._helpers.get(task)
            if helper is None or helper.done():
                self._helpers[task] = self._pool.submit(jobs.help_leader, work, task, patience)
        n_nodes = grow_tree(work, self._ledger)
        return Tree(work.nodes.records[:n_nodes].copy(), work.nodes.values[:n_nodes].copy())

    def _to_fixed_point(self, terms: NDArray, lane: int, seed: int) -> None:
        units, sums = self._work.objective.units[lane:], self._work.sample.sums
        magnitudes = np.empty((len(terms), terms.shape[1] // BLOCK), np.float32)
        self.for_rows(
            lambda start, stop: sum_magnitudes(
                terms, start // BLOCK, padded(stop) // BLOCK, magnitudes
            )
        )
        choose_units(magnitudes, units)
        self.for_rows(lambda start, stop: round_terms(terms, units, seed, start, stop, sums, lane))


_RULE_TYPES = list(Rules.__annotations__.values())


def _lay_out_lanes(n_outputs: int, own_hessians: bool, weighted: bool) -> Lanes:
    hessian = n_outputs * (2 if own_hessians else 1)
    weight, square = (hessian + 1, hessian + 2) if weighted else (hessian, hessian)
    count = 2 if square < 2 else 4 if square < 4 else (square + 8) // 8 * 8
    return Lanes(int(n_outputs), bool(own_hessians), hessian, weight, square, count)


def _fewest_rows_for_histograms(sample: Sample, rules: Rules) -> int:
    """Return the node size above which histograms beat reading rows, from measured cycles."""
    drawn = min(1, rules.n_candidates / len(sample.n_bins))
    saving_per_row = 9 * drawn - 0.6
    if len(sample.wide_columns) or saving_per_row <= 0:
        return UNLIMITED
    return int(sample.n_bins.mean() * (1.5 + drawn) / saving_per_row) + 2


def _allocate(sample: Sample, objective: Objective, n_threads: int) -> tuple[jobs.Work, Ledger]:
    rules, lanes, _ = objective
    n_rows, n_features, n_lanes = sample.rows.shape[1], len(sample.n_bins), lanes.width
    most_leaves = min(2 ** min(rules.max_depth, 31), rules.max_leaves, n_rows)
    n_nodes = 2 * most_leaves + 1
    nodes = Nodes(
        records=np.zeros(n_nodes, NODE),
        sums=np.empty((n_nodes, n_lanes), np.int32),
        left_sums=np.empty((n_nodes, n_lanes), np.int32),
        values=np.empty((n_nodes, lanes.n_outputs)),
        spans=np.zeros((n_nodes, n_threads, 2), np.uint32),
    )
    n_points = int(sample.n_bins.max()) + _SLACK
    scratch = Scratch(
        cells=np.zeros((n_threads, n_points * n_lanes), np.int32),
        occupied=np.zeros((n_threads, n_points // 64 + 16), np.uint64),
        running=np.zeros((n_threads, n_points * n_lanes), np.int32),
        bins=np.zeros((n_threads, n_points), np.int32),
        gains=np.zeros((n_threads, n_points), np.float32),
        floats=np.zeros((n_threads, 2 * n_lanes + 16)),
    )
    histogram_size = HISTOGRAM_BINS * n_lanes
    needed = most_leaves if rules.max_leaves < UNLIMITED else min(rules.max_depth, 32)
    n_slots = max(2, min(needed + 1, _HISTOGRAM_BYTES // (4 * n_features * histogram_size)))
    work = jobs.Work(
        sample,
        objective,
        nodes,
        scratch,
        board=_aligned_zeros((n_threads + 1, jobs.BOARD_WIDTH), np.int64),
        shard_edges=np.arange(n_threads + 1) * n_rows // n_threads,
        shard_sums=np.zeros((n_threads, n_lanes), np.int32),
        shares=_aligned_zeros((n_threads, n_features, HISTOGRAM_BINS, n_lanes), np.int32),
        histograms=_aligned_zeros((n_slots, n_features, histogram_size), np.int32),
        feature_order=np.empty((2, n_features), np.int64),
        splits=np.zeros((2, n_features), SPLIT),
        split_sums=np.zeros((2, n_features, n_lanes), np.int32),
        fraction=np.ones(1),
    )
    ledger = Ledger(
        open_nodes=np.empty(most_leaves + 2, np.int32),
        slot_taken=np.zeros(n_slots, bool),
        fewest_rows_for_histograms=_fewest_rows_for_histograms(sample, rules),
        # Threads that share rows must merge histograms. Those that share features read every row.
        fewest_rows_to_share=_ROWS_PER_FEATURE_TO_SHARE * n_features,
    )
    return work, ledger


def _aligned_zeros(shape: tuple[int, ...], dtype: type) -> NDArray:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + n_bytes].view(dtype).reshape(shape)
