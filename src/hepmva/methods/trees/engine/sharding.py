"""Grow a tree on rows that lie on other machines, from their histograms alone.

The leader runs the usual loop on `Summaries` in place of rows. Nodes without a summary stay
leaves; it asks the shards about all of them at once, and grows the tree afresh. When nothing is
left to ask, the tree is the one that a single machine would have grown.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.trees.engine import jobs
from hepmva.methods.trees.engine.allocation import allocate, lay_out_lanes, new_sample
from hepmva.methods.trees.engine.binning import Bins
from hepmva.methods.trees.engine.fixed_point import choose_units, sum_magnitudes
from hepmva.methods.trees.engine.grower import Grower, grown_tree, write_weight_terms
from hepmva.methods.trees.engine.state import NODE, UNASKED, Rules, Summaries
from hepmva.methods.trees.engine.tree import Tree
from hepmva.models.byte_trees import BLOCK, padded
from hepmva.models.form import Floats

MOST_LEAVES = 4096  # The leader keeps every node's histograms.
_ROOM_FOR_NODES = Rules(max_depth=16)  # A shard chooses no split, so its rules only size arrays.

# The number of rows in each node that was asked about, and its histograms.
Reply = tuple[NDArray[np.int64], NDArray[np.int32]]


class ShardGrower(Grower):
    """Holds some of the rows, and answers the leader's questions about them.

    A question is a `NODE` record: split the node numbered ``summary`` into the nodes ``left`` and
    ``left + 1``, and report on the one numbered ``slot``.
    """

    def __init__(self, bins: Bins, units: NDArray[np.float32], **options: Any) -> None:
        super().__init__(bins, _ROOM_FOR_NODES, **options)
        self._work.objective.units[:] = units
        nodes = self._work.nodes  # Those of a tiny shard would not hold the whole tree.
        records = np.zeros(2 << _ROOM_FOR_NODES.max_depth, NODE)
        spans = np.zeros((len(records), *nodes.spans.shape[1:]), np.uint32)
        self._work = self._work._replace(nodes=nodes._replace(records=records, spans=spans))

    def magnitudes(self) -> Floats:
        """Return the absolute sum of each of `terms`."""
        return self._magnitudes(self.terms).sum(axis=1, dtype=np.float64)

    def begin(self, units: NDArray[np.float32], seed: int, fraction: float) -> None:
        """Round `terms` to the leader's units, and put the tree's rows into the root."""
        self._work.objective.units[:] = units
        self._to_fixed_point(self.terms, 0, seed)
        jobs.post_tree(self._work, seed, fraction)
        self._call_helpers()
        jobs.run_job(self._work, jobs.SELECT, 0, 0)

    def answer(self, questions: NDArray) -> Reply:
        """Split the nodes as asked, and report. No question stands for one about the root."""
        work, records = self._work, self._work.nodes.records
        self._call_helpers()
        for question in questions:
            node, left = int(question["summary"]), question["left"]
            records[node] = question
            records["depth"][left : left + 2] = question["depth"] + 1
            jobs.run_job(work, jobs.PARTITION, node, node)
        reported = questions["slot"].tolist() or [0]
        histograms = np.empty((len(reported), *work.histograms.shape[1:]), np.int32)
        for place, node in enumerate(reported):
            records["slot"][node] = 0
            for kind in (jobs.FILL, jobs.SEARCH):  # No feature is drawn, so it only sums.
                jobs.run_job(work, kind, node, node)
            histograms[place] = work.histograms[0]
        work.board[0, jobs.GROWING] = 0
        return np.diff(work.nodes.spans[reported]).sum(axis=(1, 2), dtype=np.int64), histograms

    def _choose_units(self, terms: NDArray, units: NDArray) -> None:
        """Keep the leader's."""


class Leader:
    """Chooses the splits for rows that it does not hold. The options are those of `Grower`."""

    def __init__(
        self,
        bins: Bins,
        rules: Rules,
        n_outputs: int,
        own_hessians: bool,
        weights: Floats | None,
        monotone: NDArray[np.int8] | None,
    ) -> None:
        lanes = lay_out_lanes(n_outputs, own_hessians, weights is not None)
        sample = new_sample(bins.shard(0, 0), lanes, monotone)
        self._work, self._ledger = allocate(sample, rules, lanes, bins.n_rows, 1)
        self.units = self._work.objective.units
        if weights is not None:
            choose_units(_weight_magnitudes(weights), self.units[lanes.weight :])

    def set_units(self, magnitudes: Sequence[Floats]) -> None:
        """Choose the next tree's `units` from each shard's `ShardGrower.magnitudes`."""
        choose_units(np.column_stack(magnitudes), self.units)

    def grow(self, seed: int, ask: Callable[[NDArray], Sequence[Reply]]) -> Tree:
        """Grow a tree. ``ask`` returns each shard's `ShardGrower.answer` to some questions."""
        jobs.post_tree(self._work, seed, 1.0)
        known = Summaries(np.zeros(1, np.int32), *_summed(ask(np.empty(0, NODE))))
        while True:
            work = self._work._replace(sample=self._work.sample._replace(summaries=known))
            tree = grown_tree(work, self._ledger)
            questions = self._questions(tree, len(known.left))
            if not len(questions):
                return tree
            known = _with_children(known, questions, _summed(ask(questions)))

    def _questions(self, tree: Tree, n_known: int) -> NDArray:
        rules, lanes, _ = self._work.objective
        splits = tree.nodes[tree.nodes["left"] > 0]
        is_open = tree.nodes["summary"][splits["left"]] == UNASKED
        questions = splits[is_open & (splits["depth"] < rules.max_depth - 1)]
        sizes = self._work.nodes.sums[:, lanes.square]
        right_is_smaller = sizes[questions["left"] + 1] < sizes[questions["left"]]
        questions["left"] = n_known + 2 * np.arange(len(questions))
        questions["slot"] = questions["left"] + right_is_smaller
        return questions


def _summed(replies: Sequence[Reply]) -> Reply:
    n_rows, histograms = zip(*replies, strict=True)
    return np.sum(n_rows, axis=0), sum(histograms[1:], histograms[0].copy())


def _with_children(known: Summaries, questions: NDArray, reply: Reply) -> Summaries:
    """Add the reported children, and their siblings by subtraction."""
    parents, reported = questions["summary"], questions["slot"]
    siblings = 2 * questions["left"] + 1 - reported
    left, n_rows, histograms = (_lengthened(old, 2 * len(parents)) for old in known)
    left[parents] = questions["left"]
    for values, of_reported in zip((n_rows, histograms), reply, strict=True):
        values[reported], values[siblings] = of_reported, values[parents] - of_reported
    return Summaries(left, n_rows, histograms)


def _lengthened(values: Any, count: int) -> NDArray:
    return np.concatenate([values, np.zeros((count, *values.shape[1:]), values.dtype)])


def _weight_magnitudes(weights: Floats, step: int = 2**12 * BLOCK) -> NDArray[np.float32]:
    magnitudes = []
    for start in range(0, len(weights), step):
        some = weights[start : start + step]
        terms = np.zeros((2, padded(len(some))), np.float32)
        write_weight_terms(some, None, terms)
        magnitudes.append(np.empty((2, terms.shape[1] // BLOCK), np.float32))
        sum_magnitudes(terms, 0, terms.shape[1] // BLOCK, magnitudes[-1])
    return np.hstack(magnitudes)
