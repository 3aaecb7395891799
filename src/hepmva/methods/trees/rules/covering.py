"""Build an ordered list of rules: find the best one, set its events aside, and repeat."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel
from hepmva.methods.trees.conditions import Condition
from hepmva.methods.trees.engine import Rules
from hepmva.methods.trees.rules.conjunctions import Columns, Conjunction, covered
from hepmva.methods.trees.rules.dispersion import Demands, Space, quality
from hepmva.methods.trees.targets import Targets
from hepmva.models.form import Floats

Rows = NDArray[np.intp]


class Search(ABC):
    """A way to propose rules of at most ``max_depth`` cuts."""

    def __init__(self, columns: Columns, space: Space, demands: Demands, max_depth: int) -> None:
        self._columns, self._space = columns, space
        self._demands, self._max_depth = demands, max_depth

    def rule_list(self, rows: Rows, max_rules: int) -> list[Conjunction]:
        """Cover these rows until no rule is better than one for all that are left."""
        rules: list[Conjunction] = []
        while len(rules) < max_rules:
            terms, values = self._space.terms[rows], self._columns.values.take(rows, 1)
            total = terms.sum(axis=0)
            most_weight = total[0] - self._demands.least_size  # The default rule needs events too.
            candidates = sorted(self._candidates(rows, total, most_weight), key=len)
            passed = np.array([covered(rule, values) for rule in candidates]).reshape(-1, len(rows))
            merits = [quality(sums, total, most_weight, self._demands) for sums in passed @ terms]
            best = int(np.argmax([quality(total, total, np.inf, self._demands), *merits])) - 1
            if best < 0:
                break
            rules.append(candidates[best])
            rows = rows[~passed[best]]
        return rules

    @abstractmethod
    def _candidates(self, rows: Rows, total: Floats, most_weight: float) -> list[Conjunction]: ...


class TreeSearch(Search):
    """Proposes the nodes of a clustering tree, grown anew on the events that are left."""

    def __init__(self, columns: Columns, space: Space, demands: Demands, max_depth: int) -> None:
        super().__init__(columns, space, demands, max_depth)
        weights, share = space.terms[:, 0], demands.target_weight
        both = np.hstack([np.sqrt(share) * space.targets, np.sqrt(1 - share) * space.inputs])
        values = np.ascontiguousarray(both.T, np.float32)
        self._targets = replace(Targets.of_numbers(both, weights), values=values)
        self._eligible, size = np.zeros(len(both), bool), demands.least_size
        rules = Rules(max_depth=max_depth, min_leaf_events=size, min_leaf_hessian=size)
        self._grower = self._targets.grower(columns.bins, rules, True, eligible=self._eligible)
        self._grower.set_weights(weights)
        self._targets.fill(self._grower.terms, weights)

    def _candidates(self, rows: Rows, total: Floats, most_weight: float) -> list[Conjunction]:
        self._eligible[:] = False
        self._eligible[rows] = True
        return list(self._columns.rules_of([self._grower.grow(0)]))


class BeamSearch(Search):
    """Proposes rules by adding one cut at a time to the few best ones so far."""

    def __init__(
        self, columns: Columns, space: Space, demands: Demands, max_depth: int, width: int
    ) -> None:
        super().__init__(columns, space, demands, max_depth)
        self._width = width

    def _candidates(self, rows: Rows, total: Floats, most_weight: float) -> list[Conjunction]:
        beam: list[tuple[Conjunction, Rows]] = []
        found: dict[frozenset[Condition], Conjunction] = {}
        least = self._demands.least_size
        # The least size falls by steps: a first cut that went all the way would leave no room.
        for size in np.geomspace(max(most_weight, least), least, self._max_depth + 1)[1:]:
            parents, beam = [((), rows), *beam], []
            demands = self._demands._replace(least_size=float(size))
            cuts = [self._best_cuts(inside, total, most_weight, demands) for _, inside in parents]
            merits = np.array([merit for merit, _ in cuts])
            for place in np.argsort(-merits, axis=None, kind="stable"):
                if len(beam) == self._width or merits.flat[place] == -np.inf:
                    break
                parent, feature, side = map(int, np.unravel_index(place, merits.shape))
                condition = self._condition(feature, side, cuts[parent][1][feature, side])
                rule, inside = parents[parent]
                rule = _narrowed(rule, condition)
                if all(set(rule) != set(other) for other, _ in beam):
                    found[frozenset(rule)] = rule
                    passed = covered((condition,), self._columns.values)[inside]
                    beam.append((rule, inside[passed]))
        return list(found.values())

    def _best_cuts(
        self, rows: Rows, total: Floats, most_weight: float, demands: Demands
    ) -> tuple[Floats, NDArray]:
        bins = self._columns.bins
        merits = np.full((len(bins.edges), 2), -np.inf)
        cuts = np.zeros((*merits.shape, 2), np.int64)
        sample = bins.by_column, bins.counts, bins.categorical, self._space.terms
        _find_cuts(*sample, rows, total, most_weight, demands, merits, cuts)
        return merits, cuts

    def _condition(self, feature: int, side: int, cut: NDArray) -> Condition:
        last_bin, missing_left = cut
        edge = float(self._columns.bins.edges[feature][last_bin - 1])
        if self._columns.bins.categorical[feature]:
            return Condition(feature, bool(side), categories=frozenset([edge]))
        missing = bool(self._columns.has_missing[feature] and missing_left != side)
        return (
            Condition(feature, missing, low=edge)
            if side
            else Condition(feature, missing, high=edge)
        )


def _narrowed(rule: Conjunction, condition: Condition) -> Conjunction:
    by_feature = {earlier.feature: earlier for earlier in rule}
    earlier = by_feature.get(condition.feature)
    by_feature[condition.feature] = earlier & condition if earlier else condition
    return tuple(by_feature.values())


@kernel
def _find_cuts(
    by_column: NDArray,
    n_bins: NDArray,
    categorical: NDArray,
    terms: Floats,
    rows: Rows,
    uncovered: Floats,
    most_weight: float,
    demands: Demands,
    merits: Floats,
    cuts: NDArray,
) -> None:
    """Per input and side, find the best cut: its last bin on the left, and whether NaN is too."""
    n_sums = terms.shape[1]
    histogram = np.empty((n_bins.max(), n_sums))
    total, below, kept = np.zeros(n_sums), np.empty(n_sums), np.empty(n_sums)
    for row in rows:
        for lane in range(n_sums):
            total[lane] += terms[row, lane]
    most_weight = min(most_weight, total[0] * (1 - 1e-9))  # A cut must remove something.
    for feature in range(len(n_bins)):
        histogram[:] = 0
        below[:] = 0
        for row in rows:
            code = by_column[feature, row]
            for lane in range(n_sums):
                histogram[code, lane] += terms[row, lane]
        has_missing = histogram[0, 0] > 0 and not categorical[feature]
        for code in range(1, n_bins[feature]):
            if histogram[code, 0] == 0:
                continue
            for lane in range(n_sums):
                below[lane] = histogram[code, lane] + (0 if categorical[feature] else below[lane])
            for missing_left in range(1 + has_missing):
                for side in range(2):
                    for lane in range(n_sums):
                        left = below[lane] + missing_left * histogram[0, lane]
                        kept[lane] = total[lane] - left if side else left
                    merit = quality(kept, uncovered, most_weight, demands)
                    if merit > merits[feature, side]:
                        merits[feature, side] = merit
                        cuts[feature, side, 0], cuts[feature, side, 1] = code, missing_left
