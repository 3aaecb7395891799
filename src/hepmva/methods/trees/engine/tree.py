"""A grown tree: applying it to binned rows, and turning trees into the forest form."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import as_int, kernel, lean_kernel
from hepmva.compute.simd import prefetch
from hepmva.methods.trees.engine.binning import Bins
from hepmva.methods.trees.engine.rows import goes_left
from hepmva.models.byte_trees import BLOCK, MAX_LEAVES, STEP, add_leaf_values, find_slots, set_step
from hepmva.models.forest import LEAF, Forest
from hepmva.models.form import Floats


class Tree(NamedTuple):
    """Nodes as `NODE` records, parents before children, and ``(n_nodes, k)`` values."""

    nodes: NDArray
    values: Floats

    def add_to(self, margins: NDArray, bins: Bins, start: int, stop: int) -> None:
        """Add each row's leaf values to ``margins[:, row]``. ``start`` begins a block."""
        by_column = bins.by_column
        if (
            len(self.nodes) < 2 * MAX_LEAVES
            and by_column.dtype == np.uint8
            and not bins.categorical.any()
        ):
            _add_by_bytes(*self, by_column.view(np.int8), start, stop, margins)
        else:
            _add_by_walking(*self, bins.by_row, bins.categorical, start, stop, margins)

    def leaves(self, bins: Bins) -> NDArray[np.intp]:
        """Return the node that each row ends in."""
        numbers = np.zeros((1, bins.n_rows))
        counting = Tree(self.nodes, np.arange(len(self.nodes), dtype=np.float64)[:, None])
        counting.add_to(numbers, bins, 0, bins.n_rows)
        return numbers[0].astype(np.intp)

    def gains(self, n_features: int) -> NDArray:
        """Return the summed gain of the splits on each feature."""
        splits = self.nodes["left"] > 0
        return np.bincount(self.nodes["feature"][splits], self.nodes["gain"][splits], n_features)


def to_forest(
    trees: Sequence[Tree],
    bins: Bins,
    baseline: Floats,
    link: str,
    outputs: Sequence[int] | None = None,
) -> Forest:
    """Return the trees with real thresholds. Node and leaf order are kept."""

    def joined(field: str) -> NDArray:
        return np.concatenate([tree.nodes[field] for tree in trees])

    sizes = [len(tree.nodes) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    left = joined("left")
    is_leaf = left == 0
    feature = np.where(is_leaf, np.int32(LEAF), joined("feature"))
    is_set = ~is_leaf & bins.categorical[feature]
    is_cut = ~is_leaf & ~is_set
    first_edges = np.cumsum([0, *map(len, bins.edges)])
    threshold = np.zeros(len(left))
    edge_numbers = first_edges[feature[is_cut]] + joined("cut")[is_cut] - 1
    threshold[is_cut] = np.concatenate(bins.edges)[edge_numbers]
    sets = []
    if is_set.any():
        masks = joined("left_categories")[is_set].view(np.uint8)
        members = np.unpackbits(masks, axis=1, bitorder="little")[:, 1:]
        sets = [
            bins.edges[f][np.flatnonzero(m)] for f, m in zip(feature[is_set], members, strict=True)
        ]
    return Forest(
        n_inputs=len(bins.edges),
        roots=roots,
        outputs=np.zeros_like(roots) if outputs is None else np.array(outputs, np.int32),
        feature=feature,
        child=np.where(is_leaf, _ranks(is_leaf), left + np.repeat(roots, sizes)),
        threshold=threshold,
        missing_left=joined("missing_left") & is_cut,
        category_set=np.where(is_set, _ranks(is_set), np.int32(-1)),
        set_starts=np.cumsum([0, *map(len, sets)], dtype=np.int32),
        categories=np.concatenate([np.empty(0), *sets]),
        values=np.concatenate([tree.values for tree in trees])[is_leaf],
        baseline=np.array(baseline, np.float64),
        link=link,
    )


def join_forests(forests: Sequence[Forest]) -> Forest:
    """Return the trees of all forests as one, with the first one's baseline and link."""

    def joined(field: str) -> NDArray:
        return np.concatenate([getattr(forest, field) for forest in forests])

    def shifts(counted: str, repeated: str, less: int = 0) -> NDArray[np.int32]:
        """Per entry of one field, how many entries of another the earlier forests hold."""
        counts = [len(getattr(forest, counted)) - less for forest in forests[:-1]]
        repeats = [len(getattr(forest, repeated)) for forest in forests]
        return np.repeat(np.cumsum([0, *counts], dtype=np.int32), repeats)

    feature, sets = joined("feature"), joined("category_set")
    is_leaf = feature == LEAF
    set_sizes = np.concatenate([np.diff(forest.set_starts) for forest in forests])
    return replace(
        forests[0],
        roots=joined("roots") + shifts("feature", "roots"),
        feature=feature,
        child=joined("child")
        + np.where(is_leaf, shifts("values", "feature"), shifts("feature", "feature")),
        category_set=np.where(sets < 0, sets, sets + shifts("set_starts", "feature", less=1)),
        set_starts=np.cumsum([0, *set_sizes], dtype=np.int32),
        outputs=joined("outputs"),
        threshold=joined("threshold"),
        missing_left=joined("missing_left"),
        categories=joined("categories"),
        values=joined("values"),
    )


def _ranks(mask: NDArray[np.bool_]) -> NDArray[np.int32]:
    return np.cumsum(mask, dtype=np.int32) - np.int32(1)


@kernel
def _add_by_bytes(
    nodes: NDArray, values: Floats, codes: NDArray, start: int, stop: int, margins: NDArray
) -> None:
    steps = np.empty(len(nodes) // 2, STEP)
    slot_values = np.empty((len(steps) + 1, values.shape[1]), margins.dtype)
    slot_of_node, n_steps = np.zeros(len(nodes), np.int64), 0
    is_used = np.zeros(len(codes), np.bool_)
    for index in range(len(nodes)):
        node, slot = nodes[index], slot_of_node[index]
        if node.left:
            set_step(steps[n_steps], node.feature, node.cut, node.missing_left, slot)
            n_steps += 1
            is_used[node.feature] = True
            slot_of_node[node.left], slot_of_node[node.left + 1] = slot, n_steps
        else:
            for output in range(values.shape[1]):
                slot_values[slot, output] = values[index, output]
    slots, used = np.empty(BLOCK, np.uint8), np.flatnonzero(is_used)
    for block in range(start, stop, BLOCK):
        for feature in used:  # There are too many columns for the CPU to foresee the reads.
            for line in range(0, BLOCK, 64):
                prefetch(codes, feature * codes.shape[1] + block + 2 * BLOCK + line)
        find_slots(codes, block, steps, slots)
        add_leaf_values(slots[: stop - block], slot_values, margins, block)


@kernel
def _add_by_walking(
    nodes: NDArray,
    values: Floats,
    by_row: NDArray,
    categorical: NDArray,
    start: int,
    stop: int,
    margins: NDArray,
) -> None:
    leaves = np.empty(BLOCK, np.uint32)
    for block in range(start, stop, BLOCK):
        _walk_block(nodes, by_row[block:], categorical, leaves[: stop - block])
        add_leaf_values(leaves[: stop - block], values, margins, block)


@lean_kernel
def _walk_block(nodes: NDArray, by_row: NDArray, categorical: NDArray, leaves: NDArray) -> None:
    """Move all rows down one level at a time, so that their memory reads overlap."""
    leaves[:] = 0
    moving = True
    while moving:
        moving = False
        for row in range(len(leaves)):
            node = nodes[leaves[row]]
            if node.left:
                left = goes_left(node, categorical[node.feature], by_row[row, node.feature])
                leaves[row] = node.left + 1 - as_int(left)
                moving = True
