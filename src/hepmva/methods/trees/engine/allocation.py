"""Lay out the arrays that the engine's kernels work in."""

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.alignment import aligned_zeros
from hepmva.methods.trees.engine import jobs
from hepmva.methods.trees.engine.binning import Bins
from hepmva.methods.trees.engine.growth import Ledger
from hepmva.methods.trees.engine.state import (
    HISTOGRAM_BINS,
    NO_SUMMARIES,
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
from hepmva.models.byte_trees import padded

_ROWS_PER_FEATURE_TO_SHARE = 500
_HISTOGRAM_BYTES = 2**29
_SLACK = 32  # Vector loads may read this far past the end of their data.
_RULE_TYPES = list(Rules.__annotations__.values())


def lay_out_lanes(n_outputs: int, own_hessians: bool, weighted: bool) -> Lanes:
    """Return the lanes for the options of `Grower`."""
    hessian = n_outputs * (2 if own_hessians else 1)
    weight, square = (hessian + 1, hessian + 2) if weighted else (hessian, hessian)
    width = 2 if square < 2 else 4 if square < 4 else (square + 8) // 8 * 8
    return Lanes(int(n_outputs), bool(own_hessians), hessian, weight, square, width)


def new_sample(
    bins: Bins,
    lanes: Lanes,
    monotone: NDArray[np.int8] | None,
    outcomes: NDArray[np.int32] | None = None,
    eligible: NDArray[np.bool_] | None = None,
) -> Sample:
    """Return the bins with room for each row's sums."""
    wide, no_bytes = bins.by_row.dtype != np.uint8, np.empty((0, 0), np.uint8)
    return Sample(
        no_bytes if wide else bins.by_row,
        no_bytes if wide else bins.by_column,
        bins.by_column if wide else np.empty((0, 0), np.uint16),
        bins.counts,
        bins.categorical,
        np.zeros(len(bins.edges), np.int8) if monotone is None else monotone,
        np.zeros((padded(bins.n_rows), lanes.width), np.int32),
        np.empty(0, np.int32) if outcomes is None else outcomes,
        np.empty(0, bool) if eligible is None else eligible,
        np.empty((2, bins.n_rows), np.uint32),
        bins.first_row,
        NO_SUMMARIES,
    )


def _fewest_rows_for_histograms(sample: Sample, rules: Rules) -> int:
    """Return the node size above which histograms beat reading rows, from measured cycles."""
    drawn = min(1, rules.n_candidates / len(sample.n_bins))
    saving_per_row = 9 * drawn - 0.6
    if len(sample.wide_columns) or saving_per_row <= 0:
        return UNLIMITED
    return int(sample.n_bins.mean() * (1.5 + drawn) / saving_per_row) + 2


def allocate(
    sample: Sample, rules: Rules, lanes: Lanes, n_rows: int, n_threads: int
) -> tuple[jobs.Work, Ledger]:
    """Return the work space for growing trees on a sample of ``n_rows``."""
    # One compiled version serves all callers only if the types never vary.
    rules = Rules(*(kind(value) for kind, value in zip(_RULE_TYPES, rules, strict=True)))
    objective = Objective(rules, lanes, np.zeros(2 * lanes.width + _SLACK, np.float32))
    n_features, n_lanes = len(sample.n_bins), lanes.width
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
        board=aligned_zeros((n_threads + 1, jobs.BOARD_WIDTH), np.int64),
        shard_edges=np.arange(n_threads + 1) * n_rows // n_threads,
        shard_sums=np.zeros((n_threads, n_lanes), np.int32),
        shares=aligned_zeros((n_threads, n_features, HISTOGRAM_BINS, n_lanes), np.int32),
        histograms=aligned_zeros((n_slots, n_features, histogram_size), np.int32),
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
