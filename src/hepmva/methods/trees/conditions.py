"""A forest's splits in words, and its nodes as rules."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hepmva.models.forest import LEAF, Forest

Labels = Mapping[int, Sequence[str]]


@dataclass(frozen=True)
class Condition:
    """The values of one input that pass: ``low < x <= high``, or categories in or outside a set."""

    feature: int
    takes_missing: bool
    low: float = -np.inf
    high: float = np.inf
    categories: frozenset[float] | None = None  # Excluded ones, if ``takes_missing``.

    def __and__(self, other: "Condition") -> "Condition":
        both = replace(
            self,
            takes_missing=self.takes_missing and other.takes_missing,
            low=max(self.low, other.low),
            high=min(self.high, other.high),
        )
        if self.categories is None or other.categories is None:
            return both
        if self.takes_missing == other.takes_missing:
            join = frozenset.union if self.takes_missing else frozenset.intersection
            return replace(both, categories=join(self.categories, other.categories))
        listed, excluded = (other, self) if self.takes_missing else (self, other)
        return replace(
            both,
            categories=(listed.categories or frozenset()) - (excluded.categories or frozenset()),
        )

    def text(self, names: Sequence[str], labels: Labels, may_be_missing: bool = True) -> str:
        """Return the condition in words."""
        name = names[self.feature]
        if self.categories is not None:
            known = labels.get(self.feature)
            words = [known[int(c)] if known else f"{c:g}" for c in sorted(self.categories)]
            negation = "not " * self.takes_missing
            if len(words) == 1:
                return f"{name} is {negation}{words[0]}"
            return f"{name} {negation}in {{{', '.join(words)}}}"
        if self.low == np.inf:
            return f"{name} is missing"
        if self.low == -np.inf and self.high == np.inf:
            return f"{name} is not missing"
        if self.high == np.inf:
            text = f"{name} > {_rounded(self.low)}"
        else:
            text = f"{name} <= {_rounded(self.high)}"
            text = text if self.low == -np.inf else f"{_rounded(self.low)} < {text}"
        return f"({text} or missing)" if self.takes_missing and may_be_missing else text


def _rounded(threshold: float) -> str:
    """Keep six digits, and at least two decimals, so that cuts on 10⁸ plus noise differ."""
    return f"{threshold:.{min(17, max(6, len(f'{abs(threshold):.0f}') + 2))}g}"


def branch_conditions(forest: Forest, node: int) -> tuple[Condition, Condition]:
    """Return what sends an event left at this node, and what sends it right."""
    feature, number = int(forest.feature[node]), forest.category_set[node]
    if number >= 0:
        members = forest.categories[forest.set_starts[number] : forest.set_starts[number + 1]]
        listed = Condition(feature, False, categories=frozenset(members.tolist()))
        return listed, replace(listed, takes_missing=True)
    threshold, missing_left = float(forest.threshold[node]), bool(forest.missing_left[node])
    left = Condition(feature, missing_left, high=threshold)
    return left, Condition(feature, not missing_left, low=threshold)


def paths(forest: Forest, tree: int = 0) -> Iterator[tuple[int, tuple[Condition, ...]]]:
    """Yield each node, parents first and left to right, with one condition per input tested."""
    pending: list[tuple[int, dict[int, Condition]]] = [(int(forest.roots[tree]), {})]
    while pending:
        node, by_feature = pending.pop()
        yield node, tuple(by_feature.values())
        if forest.feature[node] != LEAF:
            for side, condition in reversed(list(enumerate(branch_conditions(forest, node)))):
                earlier = by_feature.get(condition.feature)
                merged = earlier & condition if earlier else condition
                pending.append((forest.child[node] + side, by_feature | {merged.feature: merged}))
