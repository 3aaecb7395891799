"""Random forests and extra trees. The options are listed in docs/trees.md."""

from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from hepmva.methods.base import Classifier, Regressor
from hepmva.methods.events import Events
from hepmva.methods.trees import options
from hepmva.methods.trees.ensembles.averaging import AVERAGING_OPTIONS, Averaging
from hepmva.methods.trees.ensembles.learners import Learner, TreeLearner
from hepmva.methods.trees.stages import StagedClassifier, StagedRegressor


class _Forest(Averaging):
    def _learner(self, events: Events) -> Learner:
        return TreeLearner(self, events, "score", self._leaf_size(events), self.n_jobs)


class RandomForestClassifier(StagedClassifier, _Forest, Classifier):
    """The mean purity of bagged trees that try √m of the m inputs at each split."""

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        options.IMPURITY_OPTIONS | options.CLASS_CRITERION | AVERAGING_OPTIONS
    )

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = None,
        min_samples_split: float = 2,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = "sqrt",
        splitter: str = "best",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        max_bins: int | None = None,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_options(locals())


class RandomForestRegressor(StagedRegressor, _Forest, Regressor):
    """The mean of bagged regression trees.

    With several targets these are predictive clustering trees: targets are standardised, share
    every split, and may be NaN.
    """

    _takes_missing_targets = True
    _parameter_constraints: ClassVar[dict[str, Any]] = (
        options.IMPURITY_OPTIONS | options.REGRESSION_CRITERION | AVERAGING_OPTIONS
    )

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = None,
        min_samples_split: float = 2,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = 0.5,
        splitter: str = "best",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        max_bins: int | None = None,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_options(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class ExtraTreesClassifier(RandomForestClassifier):
    """A forest on all events, in which each input tried gets one random threshold."""

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = None,
        min_samples_split: float = 2,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = "sqrt",
        splitter: str = "random",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: bool = False,
        max_bins: int | None = None,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_options(locals())


class ExtraTreesRegressor(RandomForestRegressor):
    """A regression forest on all events, in which each input tried gets one random threshold."""

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = None,
        min_samples_split: float = 2,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = 1.0,
        splitter: str = "random",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: bool = False,
        max_bins: int | None = None,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_options(locals())
