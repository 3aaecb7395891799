"""A rule's conditions: read from trees, tested on events, printed, and turned back into a tree."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.events import Events
from hepmva.methods.trees.conditions import Condition, Labels, paths
from hepmva.methods.trees.engine import Bins, Tree, bin_inputs, to_forest
from hepmva.models.forest import LEAF, Forest
from hepmva.models.form import Floats

Conjunction = tuple[Condition, ...]

_MOVED_BY_ROUNDING = 2e-4  # The share of the events that a shorter threshold may step over.


class _Test(NamedTuple):
    """One split of a tree, and the side of it on which a rule goes on: 0 is left."""

    feature: int
    passing_side: int
    threshold: float = 0.0
    missing_left: bool = False
    categories: frozenset[float] | None = None


class Columns:
    """The inputs of a sample, laid out to find rules and to test them."""

    def __init__(self, events: Events, max_bins: int, n_jobs: int | None) -> None:
        self.values = np.ascontiguousarray(events.X.T, np.float64)
        self.has_missing = np.asarray(np.isnan(self.values).any(axis=1))
        bins = bin_inputs(events.X, events.categorical, max_bins, n_jobs)
        edges = [
            edges if is_category else _shortened(edges, column)
            for edges, column, is_category in zip(
                bins.edges, self.values, events.categorical, strict=True
            )
        ]
        self.bins: Bins = replace(bins, edges=edges)

    def rules_of(self, trees: Sequence[Tree]) -> Iterator[Conjunction]:
        """Yield the conditions that lead to each node, except the roots."""
        forest = to_forest(trees, self.bins, np.zeros(trees[0].values.shape[1]), "identity")
        for tree in range(len(trees)):
            for _, path in paths(forest, tree):
                if path:
                    yield tuple(map(self._as_printed, path))

    def _as_printed(self, condition: Condition) -> Condition:
        """Let a missing number pass only if training had some, since the text then says so."""
        is_plain = condition.categories is None and not self.has_missing[condition.feature]
        return replace(condition, takes_missing=False) if is_plain else condition


def covered(rule: Conjunction, columns: Floats) -> NDArray[np.bool_]:
    """Tell which events pass all conditions. ``columns`` has one row per input."""
    passed = np.ones(columns.shape[1], bool)
    for test in _tests(rule):
        values = columns[test.feature]
        if test.categories is not None:
            goes_left = np.isin(values, list(test.categories))
        elif test.missing_left:
            goes_left = ~(values > test.threshold)
        else:
            goes_left = values <= test.threshold
        passed &= ~goes_left if test.passing_side else goes_left
    return passed


def rule_text(rule: Conjunction, names: Sequence[str], labels: Labels) -> str:
    return " and ".join(condition.text(names, labels) for condition in rule)


def rule_tree(rule: Conjunction, n_inputs: int, value: Floats) -> Forest:
    """Return the tree that adds ``value`` to the margins of the events that pass the rule."""
    tests = list(_tests(rule))
    values = np.zeros((len(tests) + 1, len(value)))
    values[-1] = value
    return _chain(tests, n_inputs, values)


def first_raised(n_flags: int, values: Floats) -> Forest:
    """Return the tree whose leaf is the first input above one half, or else the last leaf."""
    tests = [_Test(flag, 0, 0.5) for flag in range(n_flags)]
    return _chain(tests, n_flags, values)


def _tests(rule: Conjunction) -> Iterator[_Test]:
    for condition in rule:
        feature, missing = condition.feature, condition.takes_missing
        if condition.categories is not None:
            yield _Test(feature, int(missing), categories=condition.categories)
            continue
        if condition.low > -np.inf:
            yield _Test(feature, 1, condition.low, not missing)
        if condition.high < np.inf or condition.low == -np.inf:
            yield _Test(feature, 0, condition.high, missing)


def _chain(tests: Sequence[_Test], n_inputs: int, values: Floats) -> Forest:
    """Return the tree in which failing test ``i`` ends in leaf ``i``, and passing all, the last."""
    n_nodes = 2 * len(tests) + 1
    feature, child = np.full(n_nodes, LEAF, np.int32), np.zeros(n_nodes, np.int32)
    threshold, missing_left = np.zeros(n_nodes), np.zeros(n_nodes, bool)
    category_set = np.full(n_nodes, -1, np.int32)
    sets: list[list[float]] = []
    node = 0
    for number, test in enumerate(tests):
        left = 2 * number + 1
        feature[node], child[node] = test.feature, left
        threshold[node], missing_left[node] = test.threshold, test.missing_left
        if test.categories is not None:
            category_set[node] = len(sets)
            sets.append(sorted(test.categories))
        child[left + 1 - test.passing_side] = number
        node = left + test.passing_side
    child[node] = len(tests)
    return Forest(
        n_inputs=n_inputs,
        roots=np.zeros(1, np.int32),
        outputs=np.zeros(1, np.int32),
        feature=feature,
        child=child,
        threshold=threshold,
        missing_left=missing_left,
        category_set=category_set,
        set_starts=np.cumsum([0, *map(len, sets)], dtype=np.int32),
        categories=np.concatenate([np.empty(0), *sets]),
        values=values,
        baseline=np.zeros(values.shape[1]),
        link="identity",
    )


def _shortened(edges: Floats, column: Floats) -> Floats:
    """Round thresholds to as few digits as keep them in place, so that they print exactly."""
    values, shortest = np.sort(column), edges
    places = np.searchsorted(values, edges, "right")
    for digits in (6, 5, 4):
        rounded = np.array([float(f"{edge:.{digits}g}") for edge in edges.tolist()])
        n_moved = np.abs(np.searchsorted(values, rounded, "right") - places)
        shortest = np.where(n_moved <= _MOVED_BY_ROUNDING * len(values), rounded, shortest)
    return shortest
