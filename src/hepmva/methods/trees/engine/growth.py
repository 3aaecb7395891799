"""Grow one tree, node by node, without leaving compiled code.

Large nodes keep histograms of all features: the smaller child's are filled, and the larger
child's follow by subtraction. Small nodes keep none and read their rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.atomics import release
from hepmva.compute.jit import as_int, lean_kernel, part, spliced
from hepmva.methods.trees.engine.fixed_point import draw
from hepmva.methods.trees.engine.gains import leaf_value
from hepmva.methods.trees.engine.jobs import (
    FILL,
    FILL_AND_SEARCH,
    GROWING,
    N_DRAWN,
    PARTITION,
    SEARCH,
    SEED,
    SELECT,
    Work,
    partition_shard,
    run_job,
    search,
)
from hepmva.methods.trees.engine.state import NO_GAIN, UNASKED, UNLIMITED, Nodes, Objective, Sample


class Ledger(NamedTuple):
    """The leading thread's own book-keeping."""

    open_nodes: NDArray[np.int32]  # Leaves whose best split is known.
    slot_taken: NDArray[np.bool_]
    fewest_rows_for_histograms: int
    fewest_rows_to_share: int  # In smaller nodes, threads share out the features instead.


@lean_kernel
def grow_tree(work: Work, ledger: Ledger) -> int:
    """Fill ``work.nodes`` and return their number."""
    nodes, rules = work.nodes, work.objective.rules
    _start_tree(work, ledger)
    # The first pass searches the root, and each later one a pair of new children.
    n_nodes, n_open, parent = 1, 0, -1
    while True:
        n_open = _search_children(work, ledger, parent, n_open)
        if n_open == 0:
            break
        position = n_open - 1  # Depth first needs the fewest histograms.
        if rules.max_leaves < UNLIMITED:
            for other in range(n_open):
                gain = nodes.records[ledger.open_nodes[other]].gain
                if gain > nodes.records[ledger.open_nodes[position]].gain:
                    position = other
        parent = as_int(ledger.open_nodes[position])
        n_open -= 1
        ledger.open_nodes[position] = ledger.open_nodes[n_open]
        _add_children(nodes, work.objective, work.sample, work.scratch.floats[0], parent, n_nodes)
        n_nodes += 2
        if (n_nodes + 1) // 2 >= rules.max_leaves or n_nodes + 2 > len(nodes.records):
            break
    release(work.board, GROWING, 0)
    return n_nodes


@spliced
def _start_tree(work: Work, ledger: Ledger) -> None:
    root = as_int(0)
    ledger.slot_taken[:] = False
    run_job(work, as_int(SELECT), root, root)
    sums = work.nodes.sums[root]
    sums[:] = 0
    for shard_sums in work.shard_sums:
        for lane in range(len(sums)):
            sums[lane] += shard_sums[lane]
    record = work.nodes.records[root]
    record.left, record.depth, record.slot, record.key, record.summary = 0, 0, -1, 0, 0
    record.lower, record.upper = -np.inf, np.inf
    _set_values(work.nodes, work.objective, work.scratch.floats[0], root, root)


@part
def _add_children(
    nodes: Nodes, objective: Objective, sample: Sample, floats: NDArray, parent: int, left: int
) -> None:
    record = nodes.records[parent]
    record.left = left
    for lane in range(objective.lanes.width):
        nodes.sums[left, lane] = nodes.left_sums[parent, lane]
        nodes.sums[left + 1, lane] = nodes.sums[parent, lane] - nodes.left_sums[parent, lane]
    for index in range(left, left + 2):
        child = nodes.records[index]
        child.left, child.depth, child.slot = 0, record.depth + 1, -1
        child.lower, child.upper = record.lower, record.upper
        child.key, child.summary = draw(record.key, index - left + 1) >> np.uint64(26), 0
        if len(sample.summaries.left):
            first = sample.summaries.left[record.summary]
            child.summary = first + index - left if first else UNASKED
        _set_values(nodes, objective, floats, index, parent)
    direction = sample.monotone[record.feature]
    if direction:
        low, high = (left, left + 1) if direction > 0 else (left + 1, left)
        middle = (nodes.values[low, 0] + nodes.values[high, 0]) / 2
        nodes.records[low].upper = nodes.records[high].lower = middle


@part
def _set_values(nodes: Nodes, objective: Objective, sums: NDArray, node: int, parent: int) -> None:
    record = nodes.records[node]
    for lane in range(objective.lanes.width):
        sums[lane] = nodes.sums[node, lane] * np.float64(objective.units[lane])
    for output in range(objective.lanes.n_outputs):
        value = leaf_value(sums, output, objective, record.lower, record.upper)
        if np.isnan(value):  # No row of this node has this target.
            value = nodes.values[parent, output] if node else 0.0
        nodes.values[node, output] = value


@spliced
def _search_children(work: Work, ledger: Ledger, parent: int, n_open: int) -> int:
    """Find the best splits of the children of ``parent``, or of the root if that is -1."""
    nodes, sample = work.nodes, work.sample
    small = large = as_int(0)
    slot = as_int(-1)
    if parent >= 0:
        small, slot = as_int(nodes.records[parent].left), as_int(nodes.records[parent].slot)
        large = small + 1
    pair = small, large
    may_split = _may_split(nodes, work.objective, small), _may_split(nodes, work.objective, large)
    if parent >= 0 and (may_split[0] or may_split[1]):
        if slot >= 0:
            run_job(work, as_int(PARTITION), parent, parent)
        else:
            for shard in range(nodes.spans.shape[1]):
                partition_shard(sample, nodes, parent, shard)
        if _count_rows(nodes, small) > _count_rows(nodes, large):
            pair, may_split = (large, small), (may_split[1], may_split[0])
    may_split = (
        may_split[0] and not _is_pure(sample, nodes, pair[0]),
        may_split[1] and parent >= 0 and not _is_pure(sample, nodes, pair[1]),
    )

    most_rows, n_candidates = 0, work.objective.rules.n_candidates
    for side in range(2):
        if may_split[side]:
            most_rows = _count_rows(nodes, pair[side])
            key = nodes.records[pair[side]].key
            _draw_features(work.feature_order[side], n_candidates, work.board[0, SEED], key)
    if most_rows >= ledger.fewest_rows_for_histograms and (slot >= 0 or parent < 0):
        _search_by_histograms(work, ledger, pair, may_split, slot)
    if slot >= 0 and nodes.records[pair[1]].slot < 0:
        ledger.slot_taken[slot] = False

    for side in range(1, -1, -1):  # The smaller child goes on top of the stack.
        record = nodes.records[pair[side]]
        if may_split[side] and _choose_split(work, work.feature_order[side], pair[side], side):
            ledger.open_nodes[n_open] = pair[side]
            n_open += 1
        elif record.slot >= 0 and (parent >= 0 or side == 0):
            ledger.slot_taken[record.slot] = False
    return n_open


@spliced
def _search_by_histograms(
    work: Work, ledger: Ledger, pair: tuple, may_split: tuple, parent_slot: int
) -> None:
    small, large = pair
    for slot in range(len(ledger.slot_taken)):
        if not ledger.slot_taken[slot]:
            ledger.slot_taken[slot] = True
            work.nodes.records[large].slot = parent_slot
            work.nodes.records[small].slot = slot
            for side in range(2):
                work.board[0, N_DRAWN + side] = work.objective.rules.n_candidates * may_split[side]
            shares_rows = _count_rows(work.nodes, small) >= ledger.fewest_rows_to_share
            if shares_rows:
                run_job(work, as_int(FILL), small, large)
            run_job(work, SEARCH if shares_rows else FILL_AND_SEARCH, small, large)
            return


@part
def _may_split(nodes: Nodes, objective: Objective, node: int) -> bool:
    rules, lanes, units = objective
    weight = nodes.sums[node, lanes.weight] * np.float64(units[lanes.weight])
    square = nodes.sums[node, lanes.square] * np.float64(units[lanes.square])
    return (
        nodes.records[node].depth < rules.max_depth
        and nodes.records[node].summary != UNASKED
        and weight > 0
        and weight * weight >= rules.min_split_events * square
    )


@part
def _count_rows(nodes: Nodes, node: int) -> int:
    count = 0
    for span in nodes.spans[node]:
        count += as_int(span[1]) - as_int(span[0])
    return count


@part
def _is_pure(sample: Sample, nodes: Nodes, node: int) -> bool:
    if len(sample.outcomes) == 0:
        return False
    outcome, level = -1, nodes.records[node].depth & 1
    for span in nodes.spans[node]:
        for row in sample.rows[level, span[0] : span[1]]:
            if outcome >= 0 and sample.outcomes[row] != outcome:
                return False
            outcome = sample.outcomes[row]
    return True


@part
def _draw_features(order: NDArray, n_candidates: int, seed: int, key: int) -> None:
    """Shuffle the first features. Their order also settles ties, which differ on unseen events."""
    turn = as_int(draw(seed + 3, key) >> np.uint64(32)) * len(order) >> 32  # For those not drawn.
    for position in range(len(order)):
        order[position] = position + turn - len(order) * (position + turn >= len(order))
    for position in range(min(n_candidates, len(order) - 1)):
        bits = draw(seed + 2, (key << 24) + position) >> np.uint64(32)
        other = position + (as_int(bits) * (len(order) - position) >> 32)
        order[position], order[other] = order[other], order[position]


@spliced
def _choose_split(work: Work, order: NDArray, node: int, side: int) -> bool:
    """Keep the best split on the drawn features, going on to others until one is allowed."""
    rules, record = work.objective.rules, work.nodes.records[node]
    best, best_gain = 0, NO_GAIN
    start, stop = 0, min(rules.n_candidates, len(order))
    while best_gain == NO_GAIN and start < len(order):
        if record.slot < 0 or start > 0:
            search(work, as_int(0), node, side, order[start:stop], (as_int(0), len(order)))
        for feature in order[start:stop]:
            if work.splits[side, feature].gain > best_gain:
                best, best_gain = feature, work.splits[side, feature].gain
        start, stop = stop, stop + 1
    if best_gain < rules.min_gain:
        return False
    split = work.splits[side, best]
    record.gain, record.feature, record.cut = split.gain, split.feature, split.cut
    record.missing_left = split.missing_left
    for word in range(4):
        record.left_categories[word] = split.left_categories[word]
    for lane in range(work.objective.lanes.width):
        work.nodes.left_sums[node, lane] = work.split_sums[side, best, lane]
    return True
