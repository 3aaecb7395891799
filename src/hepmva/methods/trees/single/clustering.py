"""Predictive clustering trees: each leaf is a cluster, and predicts all targets at once."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from hepmva.methods.base import Estimator
from hepmva.methods.events import Events
from hepmva.methods.trees.engine import Rules
from hepmva.methods.trees.single.base import LEVEL, SINGLE_TREE_OPTIONS
from hepmva.methods.trees.single.decision import RegressionTree
from hepmva.methods.trees.targets import Targets
from hepmva.models.forest import Forest
from hepmva.models.form import Floats

_DEFAULT_CLUSTERS = 8
_MOST_CATEGORIES = 16


class PredictiveClusteringTree(RegressionTree):
    """A tree that minimises the summed variance of standardised targets, as CLUS does.

    Targets may be NaN. For several labels per event, give a column of 0 and 1 for each: the
    predictions are then their probabilities. With no ``y``, the inputs are their own targets,
    the tree has eight leaves unless an option limits it, and `predict` gives cluster numbers.

    It has the options of `DecisionTreeRegressor`, and:

    Args:
        f_test: stop where an F-test at this level finds no drop in variance. It takes the place
            of the automatic pruning.

    Attributes:
        cluster_centers_: per cluster, the means of the targets, or of the numeric inputs.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SINGLE_TREE_OPTIONS | {
        "f_test": [None, LEVEL]
    }

    def __init__(
        self,
        *,
        f_test: float | None = None,
        splitter: str = "best",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = None,
        min_samples_split: float = 2,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        pruning: str | None = "auto",
        ccp_alpha: float | None = None,
        max_bins: int | None = None,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_options(locals())

    def predict_cluster(self, X: ArrayLike) -> NDArray[np.int64]:
        """Return each event's cluster, numbered as `to_rules` lists them."""
        return self.apply(X)

    def _targets(self, y: Any, weights: Floats, present: slice | NDArray) -> NDArray:
        self._only_clusters = y is None
        if y is not None:
            return super()._targets(y, weights, present)
        self._target_shape = ()
        return Estimator._targets(self, y, weights, present)

    def _tree_targets(self, events: Events) -> Targets:
        if not self._only_clusters:
            return Targets.of(events)
        numbers = events.X[:, ~events.categorical].astype(np.float64)
        columns = [np.where(np.isfinite(numbers), numbers, np.nan)]
        for codes in events.X.T[events.categorical]:
            known, counts = np.unique(codes, return_counts=True)
            columns.append(codes[:, None] == known[np.argsort(-counts)[:_MOST_CATEGORIES]])
        return Targets.of_numbers(np.hstack(columns), events.weights)

    def _rules(self, rules: Rules) -> Rules:
        if self._only_clusters and not self._is_limited() and self.pruning == "auto":
            return rules._replace(max_leaves=_DEFAULT_CLUSTERS)
        return rules

    def _pruning_method(self, events: Events) -> str | None:
        automatic = self._only_clusters and self.pruning == "auto"
        return None if automatic else super()._pruning_method(events)

    def _train(self, events: Events) -> Forest:
        forest = replace(super()._train(events), clusters=True)
        self.cluster_centers_ = forest.values
        if not self._only_clusters:
            return forest
        self.cluster_centers_ = forest.values[:, : np.sum(~events.categorical)]
        numbers = np.arange(len(forest.values), dtype=np.float64)[:, None]
        return replace(forest, values=numbers, baseline=np.zeros(1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags
