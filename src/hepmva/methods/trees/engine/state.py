"""The records and arrays that the engine's kernels share."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

UNLIMITED = 2**31 - 1
NO_GAIN = -1.0
UNASKED = -1  # The summary of a node about which the shards have not been asked yet.
HISTOGRAM_BINS = 264  # Off a power of two, so that features do not share cache sets.


class Criterion(IntEnum):
    """What a split should improve."""

    NEWTON = 0  # Σ pull² / hessian: a loss to second order. Also variance, and Gini.
    ENTROPY = 1
    GAIN_RATIO = 2
    MISCLASSIFICATION = 3
    SIGNIFICANCE = 4


class Rules(NamedTuple):
    """How to grow a tree. Sizes count effective events, (Σw)² / Σw²."""

    criterion: int = Criterion.NEWTON
    max_depth: int = UNLIMITED
    max_leaves: int = UNLIMITED
    min_leaf_events: float = 0.0
    min_split_events: float = 0.0
    min_leaf_hessian: float = 0.0
    min_gain: float = 0.0
    l1: float = 0.0
    l2: float = 0.0  # Multiplied by a leaf's Σw² / Σw, so it grows where weights cancel.
    n_candidates: int = UNLIMITED  # Features drawn for each split.
    n_random_cuts: int = 0  # Thresholds drawn for each feature; 0 tries them all.


class Lanes(NamedTuple):
    """Where each sum lies among the int32 lanes of a row, a bin or a node.

    The first ``n_outputs`` lanes are pulls: weight times target, or minus the loss's gradient.
    If ``own_hessians``, as many hessians follow. With equal weights, ``weight`` and ``square``
    are just ``hessian`` again.
    """

    n_outputs: int
    own_hessians: bool
    hessian: int
    weight: int
    square: int
    width: int  # 2, 4 or a multiple of 8: whole vectors.


_SPLIT_FIELDS = [
    ("gain", np.float64),
    ("left_categories", np.uint64, 4),  # One bit per bin.
    ("feature", np.int32),
    ("cut", np.int32),  # Bins 1 to this one go left.
    ("missing_left", np.bool_),
]
SPLIT = np.dtype(_SPLIT_FIELDS, align=True)
NODE = np.dtype(
    [
        *_SPLIT_FIELDS,
        ("left", np.int32),  # 0 in a leaf. The right child is the next node.
        ("key", np.int64),  # Seeds its draws. It follows from the path, not the order of growth.
        ("summary", np.int32),  # Its place in `Summaries`.
        ("depth", np.int32),
        ("slot", np.int32),  # Which stored histograms are this node's, or -1.
        ("lower", np.float32),  # Bounds on the value, from monotone constraints.
        ("upper", np.float32),
    ],
    align=True,
)


class Summaries(NamedTuple):
    """What other machines have reported about the nodes of a tree, for a leader without rows."""

    left: NDArray[np.int32]  # The left child's place, and the right one's is next; 0 if unasked.
    n_rows: NDArray[np.int64]
    histograms: NDArray[np.int32]  # (node, feature, bin and lane): running sums.


NO_SUMMARIES = Summaries(
    np.empty(0, np.int32), np.empty(0, np.int64), np.empty((0, 0, 0), np.int32)
)


class Sample(NamedTuple):
    """What a tree is grown on."""

    by_row: NDArray[np.uint8]
    by_column: NDArray[np.uint8]
    wide_columns: NDArray[np.uint16]  # Either this or those two are empty: the types never vary.
    n_bins: NDArray[np.int64]
    categorical: NDArray[np.bool_]
    monotone: NDArray[np.int8]
    sums: NDArray[np.int32]  # (row, lane), in fixed point.
    outcomes: NDArray[np.int32]  # Equal for rows with equal targets; empty if that is unknown.
    eligible: NDArray[np.bool_]  # Which rows to grow on; empty for all.
    rows: NDArray[np.uint32]  # Two copies: each level is partitioned from one into the other.
    first_row: int  # The number of row 0 in the whole sample, of which this may be a shard.
    summaries: Summaries  # They stand in for the rows, if there are any.


class Objective(NamedTuple):
    """All that turns sums into gains and values."""

    rules: Rules
    lanes: Lanes
    units: NDArray[np.float32]  # Per lane, the worth of 1; then zeros, for whole vectors.


class Nodes(NamedTuple):
    """The growing tree."""

    records: NDArray
    sums: NDArray[np.int32]  # (node, lane)
    left_sums: NDArray[np.int32]  # (node, lane), for the node's best split.
    values: NDArray[np.float64]  # (node, output)
    spans: NDArray[np.uint32]  # (node, shard, start or stop) in `Sample.rows`.


class Scratch(NamedTuple):
    """Work space for searching one feature. The first index is the thread."""

    cells: NDArray[np.int32]  # Per bin and lane; all zero between searches.
    occupied: NDArray[np.uint64]  # One bit per bin; all zero between searches.
    running: NDArray[np.int32]  # Running sums over the occupied bins.
    bins: NDArray[np.int32]  # Which bins those are.
    gains: NDArray[np.float32]
    floats: NDArray[np.float64]
