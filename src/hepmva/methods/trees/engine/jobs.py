"""The steps of growing a tree that threads share, and how they are handed out.

One thread leads, and posts each job on a board. A job has one task per thread: a shard of the
rows, or a share of the features. The leader takes over any task that its thread has not begun, so
a helper that the system has put to sleep holds nobody up. Handing over takes under a microsecond.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.atomics import acquire, release, replace, wait
from hepmva.compute.jit import as_int, lean_kernel, part, spliced
from hepmva.methods.trees.engine.fixed_point import draw
from hepmva.methods.trees.engine.histograms import fill_histograms, finish_histogram
from hepmva.methods.trees.engine.rows import partition, select_rows, sum_rows
from hepmva.methods.trees.engine.splits import search_features
from hepmva.methods.trees.engine.state import Nodes, Objective, Sample, Scratch

# FILL shares out the rows, and SEARCH then the features. FILL_AND_SEARCH shares only the features.
SELECT, PARTITION, FILL, SEARCH, FILL_AND_SEARCH = range(5)

# The board's first row describes the job. Each further row belongs to one task.
BOARD_WIDTH = 16  # Rows do not share cache lines.
JOB, KIND, NODE, SIBLING, SEED, GROWING, N_DRAWN = range(7)  # N_DRAWN has one entry per side.
_CLAIMED, _DONE = range(2)


class Work(NamedTuple):
    """Everything that a tree's threads share."""

    sample: Sample
    objective: Objective
    nodes: Nodes
    scratch: Scratch
    board: NDArray[np.int64]
    shard_edges: NDArray[np.int64]
    shard_sums: NDArray[np.int32]  # (shard, lane)
    shares: NDArray[np.int32]  # (shard, feature, bin, lane): histograms while being filled.
    histograms: NDArray[np.int32]  # (slot, feature, bin and lane): running sums.
    feature_order: NDArray[np.int64]  # Drawn features first. Side 0 is the node, 1 its sibling.
    splits: NDArray  # (side, feature)
    split_sums: NDArray[np.int32]  # (side, feature, lane)
    fraction: NDArray[np.float64]  # Of the eligible rows to grow on; one number.


def post_tree(work: Work, seed: int, fraction: float) -> None:
    """Set what the next tree's draws follow from, and its share of the eligible rows."""
    work.board[0, SEED], work.fraction[0] = 4 * seed, fraction


@lean_kernel
def run_job(work: Work, kind: int, node: int, sibling: int) -> None:
    """Post a job, work on it, and return when all its tasks are done."""
    board = work.board
    board[0, KIND], board[0, NODE], board[0, SIBLING] = kind, node, sibling
    job = board[0, JOB] + 1
    release(board, JOB, job)
    for task in range(len(board) - 1):
        _try_task(work, task, job)
    for task in range(len(board) - 1):
        n_spins = 0
        while acquire(board[task + 1], _DONE) != job:
            wait(n_spins)
            n_spins += 1


@lean_kernel
def help_leader(work: Work, task: int, patience: int) -> None:
    """Do one task of each job, until no tree has been growing for ``patience`` polls."""
    seen = n_spins = 0
    while n_spins < patience or acquire(work.board, GROWING):
        job = acquire(work.board, JOB)
        if job == seen:
            wait(n_spins)
            n_spins += 1
        else:
            _try_task(work, task, job)
            seen, n_spins = job, 0


@spliced
def _try_task(work: Work, task: int, job: int) -> None:
    status, posted = work.board[task + 1], work.board[0]
    if replace(status, _CLAIMED, job - 1, job):
        _do_task(work, task, posted[KIND], posted[NODE], posted[SIBLING])
        release(status, _DONE, job)


@lean_kernel
def _do_task(work: Work, task: int, kind: int, node: int, sibling: int) -> None:
    sample, nodes = work.sample, work.nodes
    if kind == SELECT and len(sample.summaries.left):
        nodes.spans[0, 0, 1] = sample.summaries.n_rows[0]
        for lane in range(work.objective.lanes.width):
            last_bin = (sample.n_bins[0] - 1) * work.objective.lanes.width
            work.shard_sums[0, lane] = sample.summaries.histograms[0, 0, last_bin + lane]
    elif kind == SELECT:
        start, stop = work.shard_edges[task], work.shard_edges[task + 1]
        rows, seed = sample.rows[0, start:stop], work.board[0, SEED]
        count = select_rows(sample, work.fraction[0], seed, start, stop, rows)
        nodes.spans[0, task, 0], nodes.spans[0, task, 1] = start, start + count
        sum_rows(sample.sums, rows[:count], work.shard_sums[task])
    elif kind == PARTITION:
        partition_shard(sample, nodes, node, task)
    else:
        n_features, n_tasks = len(sample.n_bins), len(work.shares)
        share = n_features * task // n_tasks, n_features * (task + 1) // n_tasks
        rows = sample.rows[nodes.records[node].depth & 1]
        if kind == FILL:
            span, everything = nodes.spans[node, task], (as_int(0), n_features)
            own = rows[span[0] : span[1]]
            fill_histograms(sample.by_row, sample.sums, own, everything, work.shares[task])
            return
        shares = work.shares if kind == SEARCH else work.shares[task : task + 1]
        for span in nodes.spans[node, : n_tasks * (kind == FILL_AND_SEARCH)]:
            fill_histograms(sample.by_row, sample.sums, rows[span[0] : span[1]], share, shares[0])
        for feature in range(share[0], share[1]):
            filled = work.histograms[nodes.records[node].slot, feature]
            rest = work.histograms[nodes.records[sibling].slot, feature]
            rest = rest[: len(rest) * (sibling != node)]
            finish_histogram(shares, feature, sample.n_bins[feature], filled, rest)
        for side in range(2):
            drawn = work.feature_order[side, : work.board[0, N_DRAWN + side]]
            search(work, task, sibling if side else node, side, drawn, share)


@part
def partition_shard(sample: Sample, nodes: Nodes, node: int, shard: int) -> None:
    """Give the children of ``node`` their rows of one shard."""
    record, spans = nodes.records[node], nodes.spans
    start, stop, level = spans[node, shard, 0], spans[node, shard, 1], record.depth & 1
    source, target = sample.rows[level, start:stop], sample.rows[1 - level, start:stop]
    feature, categorical = record.feature, sample.categorical[record.feature]
    if len(sample.summaries.left):
        n_left = sample.summaries.n_rows[nodes.records[record.left].summary]
    elif len(sample.wide_columns):
        n_left = partition(record, categorical, sample.wide_columns[feature], source, target)
    else:
        n_left = partition(record, categorical, sample.by_column[feature], source, target)
    middle = start + n_left
    spans[record.left, shard, 0], spans[record.left, shard, 1] = start, middle
    spans[record.left + 1, shard, 0], spans[record.left + 1, shard, 1] = middle, stop


@spliced
def search(
    work: Work, thread: int, node: int, side: int, features: NDArray, share: tuple[int, int]
) -> None:
    """Put the node's best split on each of ``features`` in ``share`` into ``work.splits[side]``."""
    search_features(
        work.sample,
        work.objective,
        work.scratch,
        thread,
        work.nodes.records[node],
        work.nodes.spans[node],
        work.histograms,
        features,
        share,
        as_int(draw(work.board[0, SEED] + 1, work.nodes.records[node].key) >> np.uint64(2)),
        work.splits[side],
        work.split_sums[side],
    )
