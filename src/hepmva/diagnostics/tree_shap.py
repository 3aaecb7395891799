"""Exact Shapley values of a forest, in time proportional to its nodes times its depth.

A variable that is "not known" sends an event down both sides of its splits, by the shares of the
background that go each way. For a leaf, let z be the product of those shares for one variable, and
o be 1 if the event itself obeys all its splits, else 0. The leaf adds to variable i

    value (o_i - z_i) times the integral over t from 0 to 1 of prod_{j != i} (z_j (1 - t) + o_j t).

That is a polynomial, so Gauss-Legendre quadrature is exact. The product is carried down the tree
and the sum over leaves back up, for a block of events at once. No step divides by a share.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel
from hepmva.compute.threads import for_row_ranges
from hepmva.models.forest import LEAF, Forest
from hepmva.models.form import Floats, Inputs

_BLOCK = 64


class _Trees(NamedTuple):
    roots: NDArray[np.int32]
    feature: NDArray[np.int32]
    child: NDArray[np.int32]
    threshold: Floats
    missing_left: NDArray[np.bool_]
    category_set: NDArray[np.int32]
    set_starts: NDArray[np.int32]
    categories: Floats


def forest_shap(
    forest: Forest, X: Inputs, background: Inputs, weights: Floats, n_jobs: int | None = None
) -> tuple[Floats, Floats]:
    """Return ``(n, inputs, k)`` values and the ``(k,)`` baseline, which add up to the margins."""
    trees = _Trees(*(np.array(getattr(forest, name)) for name in _Trees._fields))
    shares, reached, depth = _shares(forest, trees, background, weights)
    is_leaf, width = forest.feature == LEAF, forest.values.shape[1]
    points, lengths = np.polynomial.legendre.leggauss(
        max(1, (min(depth, forest.n_inputs) + 1) // 2)
    )
    quadrature = np.array([(points + 1) / 2, lengths / 2])
    first_output = np.repeat(forest.outputs, np.diff(forest.roots, append=len(is_leaf)))
    values = np.zeros((len(forest.baseline), len(X), forest.n_inputs))
    baseline, X = forest.baseline.copy(), np.array(X, np.float64, order="C")
    for output, result in enumerate(values):
        column = output - first_output
        adds = is_leaf & (column >= 0) & (column < width)
        worth = np.zeros(len(is_leaf))
        worth[adds] = forest.values[forest.child[adds], column[adds]]
        baseline[output] += (worth * reached).sum()
        used = np.logical_or.reduceat(adds, forest.roots) & ~is_leaf[forest.roots]
        fixed = (trees._replace(roots=trees.roots[used]), shares, worth, quadrature, depth)
        for_row_ranges(
            lambda start, stop: _explain(X[start:stop], *fixed, result[start:stop]),  # noqa: B023
            len(X),
            n_jobs,
            min_rows=_BLOCK,
        )
    return values.transpose(1, 2, 0), baseline


def _shares(
    forest: Forest, trees: _Trees, background: Inputs, weights: Floats
) -> tuple[Floats, Floats, int]:
    """Return each node's share of its parent and of its root, and the depth of the deepest."""
    covers = np.zeros(len(trees.feature))
    _add_covers(np.array(background, np.float64, order="C"), np.array(weights), trees, covers)
    splits = np.flatnonzero(trees.feature != LEAF)
    left = trees.child[splits]
    # A node whose net weight is negative counts as empty. Two empty ones share evenly.
    to_left, both = covers[left].clip(0), covers[left].clip(0) + covers[left + 1].clip(0)
    shares = np.ones(len(covers))
    shares[left] = np.divide(to_left, both, np.full(len(both), 0.5), where=both > 0)
    shares[left + 1] = 1 - shares[left]
    reached, level, depth = np.ones(len(covers)), forest.roots, 0
    while len(level := level[trees.feature[level] != LEAF]):
        children = np.concatenate([trees.child[level], trees.child[level] + 1])
        reached[children] = shares[children] * np.tile(reached[level], 2)
        level, depth = children, depth + 1
    return shares, reached, depth


@kernel
def _add_covers(X: Floats, weights: Floats, trees: _Trees, covers: Floats) -> None:
    feature, child, threshold = trees.feature, trees.child, trees.threshold
    for root in trees.roots:
        for row in range(len(X)):
            node = root
            while feature[node] != LEAF:
                value = X[row, feature[node]]
                goes_left = value <= threshold[node]
                if value != value:
                    goes_left = trees.missing_left[node]
                elif trees.category_set[node] >= 0:
                    goes_left = _is_member(value, trees, node)
                node = child[node] + (not goes_left)
                covers[node] += weights[row]


@kernel
def _is_member(value: float, trees: _Trees, node: int) -> bool:
    number = trees.category_set[node]
    found = False
    for place in range(trees.set_starts[number], trees.set_starts[number + 1]):
        found |= trees.categories[place] == value
    return found


@kernel
def _explain(
    X: Floats,
    trees: _Trees,
    shares: Floats,
    worth: Floats,
    quadrature: Floats,
    depth: int,
    result: Floats,
) -> None:
    """Walk each tree depth first. A level's arrays describe the step from its node to a child."""
    n_inputs, n_points = X.shape[1], quadrature.shape[1]
    feature, child = trees.feature, trees.child
    columns, found = np.zeros((n_inputs, _BLOCK)), np.zeros((n_inputs, _BLOCK))
    obeys, z = np.ones((n_inputs, _BLOCK)), np.ones(n_inputs)
    obeyed, earlier_z = np.ones((depth, _BLOCK)), np.ones(depth)
    products, sums = np.ones((depth + 1, n_points, _BLOCK)), np.ones((depth + 1, n_points, _BLOCK))
    path, goes_left = np.zeros(depth + 1, np.int64), np.zeros((depth, _BLOCK))
    for start in range(0, len(X), _BLOCK):
        n_events = min(_BLOCK, len(X) - start)
        for event in range(n_events):
            for i in range(n_inputs):
                columns[i, event], found[i, event] = X[start + event, i], 0
        for root in trees.roots:
            level, side, path[0] = 0, 0, root
            while level > 0 or side < 2:
                node = path[level]
                if side == 0:
                    i, cut, if_missing = (
                        feature[node],
                        trees.threshold[node],
                        trees.missing_left[node],
                    )
                    for event in range(_BLOCK):
                        value = columns[i, event]
                        goes_left[level, event] = (value <= cut) | ((value != value) & if_missing)
                        obeyed[level, event] = obeys[i, event]
                    if trees.category_set[node] >= 0:
                        for event in range(n_events):
                            if columns[i, event] == columns[i, event]:
                                goes_left[level, event] = _is_member(columns[i, event], trees, node)
                    earlier_z[level] = z[i]
                    for q in range(n_points):
                        for event in range(_BLOCK):
                            sums[level, q, event] = 0
                if side < 2:  # Down to a child.
                    i, below = feature[node], child[node] + side
                    path[level + 1], share = below, shares[below]
                    z[i] = earlier_z[level] * share
                    for event in range(_BLOCK):
                        obeys[i, event] = obeyed[level, event] * (goes_left[level, event] != side)
                    for q in range(n_points):
                        t = quadrature[0, q]
                        inverse = 1 / (earlier_z[level] * (1 - t) + t)
                        if_leaves, more = z[i] * (1 - t) * inverse - share, t * inverse
                        for event in range(_BLOCK):
                            ratio = (
                                share + obeyed[level, event] * if_leaves + obeys[i, event] * more
                            )
                            products[level + 1, q, event] = products[level, q, event] * ratio
                    level, side = level + 1, 0
                    if feature[below] != LEAF:
                        continue
                    gathered, scale = products, worth[below]
                else:
                    gathered, scale = sums, 1.0
                level -= 1  # Up from a child, whose leaves are all summed.
                node = path[level]
                i, before = feature[node], earlier_z[level]
                for q in range(n_points):
                    t, length = quadrature[0, q], quadrature[1, q]
                    if_leaves = length * (-1 / (1 - t) - (1 - before) / (before * (1 - t) + t))
                    more = length * ((1 - z[i]) / (z[i] * (1 - t) + t) + 1 / (1 - t))
                    for event in range(_BLOCK):
                        total = scale * gathered[level + 1, q, event]
                        sums[level, q, event] += total
                        gain = obeyed[level, event] * if_leaves + obeys[i, event] * more
                        found[i, event] += total * gain
                z[i], side = before, path[level + 1] - child[node] + 1
                for event in range(_BLOCK):
                    obeys[i, event] = obeyed[level, event]
        for event in range(n_events):
            for i in range(n_inputs):
                result[start + event, i] = found[i, event]
