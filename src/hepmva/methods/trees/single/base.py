"""What every single tree does: grow, prune, and show itself."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from hepmva.compute.threads import thread_map
from hepmva.methods.events import Events
from hepmva.methods.trees import options
from hepmva.methods.trees.conditions import Condition, branch_conditions, paths
from hepmva.methods.trees.engine import Bins, Rules, bin_inputs, to_forest
from hepmva.methods.trees.single import pruning
from hepmva.methods.trees.single.nodes import NodeSums, SummedTree
from hepmva.methods.trees.targets import Targets
from hepmva.models.forest import LEAF, Forest
from hepmva.models.form import Floats
from hepmva.pictures import Picture, Table, TreeDiagram, TreeNode

SINGLE_TREE_OPTIONS = options.IMPURITY_OPTIONS | {
    "pruning": [None, StrOptions({"auto", "cost_complexity", "reduced_error"})],
    "ccp_alpha": [None, options.NOT_NEGATIVE],
}
LEVEL = Interval(Real, 0, 1, closed="neither")

_MOST_ROWS_FOR_EXACT_THRESHOLDS = 20_000
_FEWEST_ROWS_TO_PRUNE = 100
_SIGNED_LEAF_SIZE = 20
_DRAWN_DEPTH = 3
_LISTED_RULES = 12


class SingleTree(options.TreeMethod):
    """A tree that is grown, pruned, and can be read.

    Attributes:
        ccp_alpha_: the cost-complexity strength that was used, or 0.
        feature_importances_: each input's share of the splits' gain.
    """

    form_: Forest

    def get_depth(self) -> int:
        """Return the most cuts on the way to a leaf."""
        check_is_fitted(self)
        return int(self._tree.nodes["depth"].max())

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        check_is_fitted(self)
        return len(self.form_.values)

    def apply(self, X: ArrayLike) -> NDArray[np.int64]:
        """Return the number of each event's leaf."""
        matrix = self._matrix(X)
        return self.form_.leaves(matrix).astype(np.int64)

    def to_text(self, variables: Sequence[str] | None = None) -> str:
        """Return the tree as indented text."""
        check_is_fitted(self)
        names, lines = variables or self._variable_names(), []
        for node, path in paths(self.form_):
            parent, depth = self._tree.parents[node], self._tree.nodes["depth"][node]
            if node:
                condition = branch_conditions(self.form_, parent)[node - self.form_.child[parent]]
                if condition.categories is None:  # Missing values may have left further up.
                    [overall] = (c for c in path if c.feature == condition.feature)
                    condition = replace(condition, takes_missing=overall.takes_missing)
                lines.append("|   " * (depth - 1) + self._words([condition], names))
            if self.form_.feature[node] == LEAF:
                lines.append((lines.pop() if node else "always") + f": {self._summary(node)}")
        return "\n".join(lines)

    def to_rules(self, variables: Sequence[str] | None = None) -> list[str]:
        """Return one "if ... then ..." sentence per leaf, in the order of the leaves' numbers."""
        check_is_fitted(self)
        rules = self._leaf_rules(variables or self._variable_names())
        return [f"if {words} then {self._summary(node)}" for node, words in sorted(rules.items())]

    @abstractmethod
    def _prediction_text(self, prediction: Floats) -> str: ...

    def _tree_targets(self, events: Events) -> Targets:
        return Targets.of(events)

    def _rules(self, rules: Rules) -> Rules:
        return rules

    def _train(self, events: Events) -> Forest:
        exact = len(events) if len(events) <= _MOST_ROWS_FOR_EXACT_THRESHOLDS else 255
        bins = bin_inputs(events.X, events.categorical, self.max_bins or exact, self.n_jobs)
        targets = self._tree_targets(events)
        leaf_size = options.default_leaf_size(events.weights, _SIGNED_LEAF_SIZE)
        rules = self._rules(options.impurity_rules(self, events, targets.scale, leaf_size))
        self._tree = self._grown_and_pruned(events, bins, targets, rules)
        leaves = self._tree.tree.leaves(bins)
        exact_sums = NodeSums.of(self._tree.tree, leaves, targets.exact, events.weights)
        self._predictions = SummedTree(self._tree.nodes, exact_sums).means
        self._has_missing: Any = np.isnan(events.X).any(axis=0)
        options.keep_importances(self, [self._tree.tree.gains(len(bins.edges))])
        tree = self._tree.tree._replace(values=self._predictions)
        forest = to_forest([tree], bins, np.zeros(len(targets.scale)), targets.link)
        thresholds = self._tree.centred_thresholds(events, leaves, forest.threshold)
        return replace(forest, threshold=thresholds)

    def _grown_and_pruned(
        self, events: Events, bins: Bins, targets: Targets, rules: Rules
    ) -> SummedTree:
        seed, classifies = self._seed(), events.n_classes > 0
        unit = options.impurity_unit(rules.criterion, events.n_classes, targets.scale)

        def grow(held_out: NDArray[np.bool_]) -> tuple[SummedTree, Floats, NodeSums]:
            weighted = options.are_unequal(events.weights)
            grower = targets.grower(bins, rules, weighted, eligible=~held_out)
            if weighted:
                grower.set_weights(events.weights)
            targets.fill(grower.terms, events.weights)
            grown = grower.grow(seed)
            leaves = grown.leaves(bins)
            seen, unseen = (
                NodeSums.of(grown, leaves[rows], targets.values[:, rows], events.weights[rows])
                for rows in (~held_out, held_out)
            )
            tree = SummedTree(grown.nodes, seen)
            if self.get_params().get("f_test") is not None:
                to_leaf = pruning.insignificant(tree, self.f_test)
                unseen = SummedTree(grown.nodes, unseen).collapsed(to_leaf).sums
                tree = tree.collapsed(to_leaf)
            return tree, unit * tree.impurities(rules.criterion, classifies), unseen

        method, self.ccp_alpha_ = self._pruning_method(events), self.ccp_alpha or 0.0
        if method == "reduced_error":
            tree, _, unseen = grow(events.inner_folds(3, seed) == 0)
            return tree.collapsed(pruning.reduced_error(tree, unseen, classifies))
        tree, impurities, _ = grow(np.zeros(len(events), bool))
        if method == "pessimistic":
            return tree.collapsed(pruning.pessimistic(tree, self.confidence))
        if method == "cost_complexity" and self.ccp_alpha is None:
            folds = events.inner_folds(5, seed)
            trials = thread_map(lambda fold: grow(folds == fold), range(5), self.n_jobs)
            root = abs(impurities[0]) / tree.sums.weight[0]
            self.ccp_alpha_ = pruning.cross_validated_strength(trials, root)
            self.notes_.append(
                f"Cross-validation chose a pruning strength of {self.ccp_alpha_:.3g}."
            )
        if self.ccp_alpha_:
            tree = tree.collapsed(pruning.cost_complexity(tree, impurities, self.ccp_alpha_))
        return tree

    def _pruning_method(self, events: Events) -> str | None:
        """With "auto", prune a tree that nothing else limits, if there are events to judge by."""
        if self.pruning != "auto":
            return self.pruning if len(events) >= 5 else None
        needless = self._is_limited() or len(events) < _FEWEST_ROWS_TO_PRUNE
        return None if needless else "cost_complexity"

    def _is_limited(self) -> bool:
        given = self.get_params()
        limits = ("max_depth", "max_leaf_nodes", "min_samples_leaf", "ccp_alpha", "f_test")
        limited = any(given.get(name) is not None for name in limits)
        return limited or self.min_impurity_decrease > 0 or self.min_samples_split != 2

    def _words(self, conditions: Sequence[Condition], names: Sequence[str]) -> str:
        texts = (c.text(names, self.categories_, self._has_missing[c.feature]) for c in conditions)
        return " and ".join(texts) or "always"

    def _leaf_rules(self, names: Sequence[str]) -> dict[int, str]:
        is_leaf = self.form_.feature == LEAF
        return {node: self._words(path, names) for node, path in paths(self.form_) if is_leaf[node]}

    def _share(self, node: int) -> float:
        return self._tree.sums.weight[node] / self._tree.sums.weight[0]

    def _summary(self, node: int) -> str:
        return (
            f"{self._prediction_text(self._predictions[node])}, {self._share(node):.1%} of events"
        )

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        first = self._predictions[:, 0]
        shades = (first - first.min()) / (np.ptp(first) or 1)

        def drawn(node: int, depth: int) -> TreeNode:
            lines = [self._prediction_text(self._predictions[node]), f"{self._share(node):.1%}"]
            children: tuple[TreeNode, ...] = ()
            if self.form_.feature[node] != LEAF and depth < _DRAWN_DEPTH:
                question = self._words(branch_conditions(self.form_, node)[:1], variables)
                lines.insert(0, f"{question}?")
                children = tuple(drawn(self.form_.child[node] + k, depth + 1) for k in range(2))
            return TreeNode("\n".join(lines), float(shades[node]), children)

        rules = self._leaf_rules(variables)
        rows: list[Any] = [
            (
                rules[node],
                self._prediction_text(self._predictions[node]),
                f"{self._share(node):.1%}",
            )
            for node in sorted(rules, key=self._share, reverse=True)[:_LISTED_RULES]
        ]
        return [
            TreeDiagram(
                title="The tree's first levels",
                caption=f"The tree has {self.get_n_leaves()} leaves and a depth of "
                f"{self.get_depth()}. Each box gives its share of the training weight.",
                root=drawn(0, 0),
            ),
            Table(title="The largest leaves", columns=["Rule", "Prediction", "Share"], rows=rows),
        ]
