"""Ways to cut a grown tree back. Each returns which nodes should become leaves."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from hepmva.compute.jit import kernel
from hepmva.methods.trees.single.nodes import NodeSums, SummedTree
from hepmva.models.form import Floats

Mask = NDArray[np.bool_]


def cheapest(tree: SummedTree, costs: Floats) -> Mask:
    """Prune to the subtree whose leaves' ``costs`` add up to the least; the smallest if tied."""
    return _fold_up(tree.nodes["left"], costs, costs)[0]


def cost_complexity(tree: SummedTree, impurities: Floats, strength: float) -> Mask:
    """Charge each leaf ``strength``, on top of its share of the mean impurity (Breiman 1984)."""
    return cheapest(tree, impurities / tree.sums.weight[0] + strength)


def cross_validated_strength(
    trials: Sequence[tuple[SummedTree, Floats, NodeSums]], root_impurity: float
) -> float:
    """Return the strength with the least squared error on unseen events.

    A trial is a tree, its impurities, and the sums of events that it was not grown on.
    """
    strengths = root_impurity * np.geomspace(0.5, 1e-7, 60)
    errors = np.zeros(len(strengths))
    for tree, impurities, unseen in trials:
        shares, unseen_errors = impurities / tree.sums.weight[0], unseen.squared_error(tree.means)
        for index, strength in enumerate(strengths):
            errors[index] += _fold_up(tree.nodes["left"], shares + strength, unseen_errors)[1]
    return float(strengths[errors.argmin()])


def reduced_error(tree: SummedTree, unseen: NodeSums, classifies: bool) -> Mask:
    """Remove every subtree that makes no fewer mistakes on unseen events than a leaf would."""
    if not classifies:
        return cheapest(tree, unseen.squared_error(tree.means))
    predicted = tree.sums.class_weights().argmax(axis=1)
    right = unseen.class_weights()[np.arange(len(predicted)), predicted]
    return cheapest(tree, unseen.weight - right)


def pessimistic(tree: SummedTree, confidence: float) -> Mask:
    """Judge each leaf by the binomial upper limit on its error rate, as C4.5 does."""
    sums, count = tree.sums, np.maximum(tree.sums.n_effective, 1e-6)
    error_rate = np.clip(1 - sums.class_weights().max(axis=1) / sums.weight, 0, 1 - 1e-9)
    mistakes = count * error_rate
    upper_limit = special.betaincinv(mistakes + 1, count - mistakes, 1 - confidence)
    return cheapest(tree, sums.weight * upper_limit)


def insignificant(tree: SummedTree, level: float) -> Mask:
    """Stop where an F-test at this level finds no real drop in variance, as CLUS does."""
    errors, left = tree.sums.squared_error(tree.means), tree.nodes["left"]
    children = errors[left] + errors[np.minimum(left + 1, len(left) - 1)]
    freedom = tree.sums.n_effective - 2
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = freedom * (errors - children) / np.maximum(children, 0)
    return ~(special.fdtrc(1, freedom, statistic) <= level)


@kernel
def _fold_up(left: NDArray, costs: Floats, riders: Floats) -> tuple[Mask, float]:
    """Return the cheapest pruning, and the sum of ``riders`` over the leaves that it keeps."""
    to_leaf = np.zeros(len(left), np.bool_)
    least, carried = costs.copy(), riders.copy()
    for node in range(len(left) - 1, -1, -1):
        child = left[node]
        if child:
            below = least[child] + least[child + 1]
            to_leaf[node] = costs[node] <= below + 1e-12 * abs(below)
            if not to_leaf[node]:
                least[node], carried[node] = below, carried[child] + carried[child + 1]
    return to_leaf, carried[0]
