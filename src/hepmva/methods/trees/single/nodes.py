"""A single tree with exact sums in every node, which pruning and printing work from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel
from hepmva.methods.events import Events
from hepmva.methods.trees.engine import Criterion, Tree
from hepmva.methods.trees.engine.binning import midpoints
from hepmva.models.form import Floats


@dataclass(frozen=True)
class NodeSums:
    """Per node, sums over the events that pass through it. Missing targets are left out."""

    weight: Floats
    square: Floats  # Σw²
    known: Floats  # (node, output): Σw where the target is known.
    first: Floats  # (node, output): Σwy
    second: Floats  # (node, output): Σwy²

    @classmethod
    def of(cls, tree: Tree, leaves: NDArray, targets: NDArray, weights: Floats) -> Self:
        """Sum ``(n_outputs, n_rows)`` targets, given each row's leaf."""

        def summed(values: Floats) -> Floats:
            sums: NDArray = np.bincount(leaves, values, len(tree.nodes))
            _add_up(tree.nodes["left"], sums)
            return sums

        weight, columns = summed(weights), []
        for values in targets:
            missing = np.isnan(values)
            known = summed(weights * ~missing) if missing.any() else weight
            values = np.where(missing, 0.0, values.astype(np.float64))
            columns.append((known, summed(weights * values), summed(weights * values**2)))
        return cls(weight, summed(weights**2), *np.transpose(columns, (1, 2, 0)))

    @property
    def n_effective(self) -> Floats:
        return np.maximum(self.weight, 0) ** 2 / np.maximum(self.square, 1e-300)

    def take(self, nodes: NDArray) -> Self:
        return replace(self, **{name: sums[nodes] for name, sums in vars(self).items()})

    def squared_error(self, predictions: Floats) -> Floats:
        """Return each node's Σw(y - prediction)², added over the outputs."""
        return (self.second - predictions * (2 * self.first - predictions * self.known)).sum(axis=1)

    def class_weights(self) -> Floats:
        """Return the weight of each class, for class indicators as targets."""
        if self.first.shape[1] > 1:
            return self.first
        return np.column_stack([self.weight - self.first[:, 0], self.first])


@dataclass(frozen=True)
class SummedTree:
    """A tree whose values are the exact means of its training events."""

    nodes: NDArray
    sums: NodeSums

    @cached_property
    def means(self) -> Floats:
        """Per node and output. A node that knows nothing of a target takes its parent's mean."""
        known = self.sums.known > 0
        means = np.divide(self.sums.first, self.sums.known, np.zeros(known.shape), where=known)
        for node in np.flatnonzero(~known.all(axis=1)):
            means[node] = np.where(known[node], means[node], means[self.parents[node]])
        return means

    @cached_property
    def parents(self) -> NDArray[np.intp]:
        """Per node; the root is its own."""
        parents, splits = np.zeros(len(self.nodes), np.intp), np.flatnonzero(self.nodes["left"])
        parents[self.nodes["left"][splits]] = parents[self.nodes["left"][splits] + 1] = splits
        return parents

    @property
    def tree(self) -> Tree:
        return Tree(self.nodes, self.means)

    def impurities(self, criterion: int, classifies: bool) -> Floats:
        """Return each node's weight times its impurity, in the units of the engine's gains."""
        if not classifies or criterion in (Criterion.NEWTON, Criterion.SIGNIFICANCE):
            return self.sums.squared_error(self.means)
        classes = np.maximum(self.sums.class_weights(), 1e-300)
        totals = classes.sum(axis=1, keepdims=True)
        if criterion == Criterion.MISCLASSIFICATION:
            return totals[:, 0] - classes.max(axis=1)
        return -(classes * np.log2(classes / totals)).sum(axis=1)

    def collapsed(self, to_leaf: NDArray[np.bool_]) -> Self:
        """Return the tree in which these nodes are leaves."""
        left = np.where(to_leaf, 0, self.nodes["left"])
        kept = _reachable(left)
        nodes = self.nodes[kept]
        nodes["left"] = np.where(left[kept] > 0, (np.cumsum(kept) - 1)[left[kept]], 0)
        return replace(self, nodes=nodes, sums=self.sums.take(kept))

    def centred_thresholds(self, events: Events, leaves: NDArray, thresholds: Floats) -> Floats:
        """Move each threshold to the middle of the gap between its node's own events."""
        below, above = np.full(len(self.nodes), -np.inf), np.full(len(self.nodes), np.inf)
        left, features = self.nodes["left"], self.nodes["feature"]
        _narrow(events.X, leaves, self.parents, left, features, below, above)
        has_gap = np.isfinite(below) & np.isfinite(above) & ~events.categorical[features]
        return np.where(has_gap, midpoints(below, above), thresholds)


@kernel
def _narrow(
    X: NDArray,
    leaves: NDArray,
    parents: NDArray,
    left: NDArray,
    features: NDArray,
    below: Floats,
    above: Floats,
) -> None:
    for row, node in enumerate(leaves):
        while node:
            parent = parents[node]
            value = X[row, features[parent]]
            if node == left[parent] and value > below[parent]:
                below[parent] = value
            elif node != left[parent] and value < above[parent]:
                above[parent] = value
            node = parent


@kernel
def _add_up(left: NDArray, sums: Floats) -> None:
    for node in range(len(left) - 1, -1, -1):
        if left[node]:
            sums[node] = sums[left[node]] + sums[left[node] + 1]


@kernel
def _reachable(left: NDArray) -> NDArray[np.bool_]:
    reached = np.zeros(len(left), np.bool_)
    reached[0] = True
    for node in range(len(left)):
        if reached[node] and left[node]:
            reached[left[node]] = reached[left[node] + 1] = True
    return reached
