"""Decision trees for classes and for targets."""

from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions

from hepmva.methods.base import Classifier, Regressor, class_columns
from hepmva.methods.trees import options
from hepmva.methods.trees.single.base import LEVEL, SINGLE_TREE_OPTIONS, SingleTree
from hepmva.models.form import Floats
from hepmva.models.links import to_score


class DecisionTreeClassifier(SingleTree, Classifier):
    """One tree whose leaves hold class purities. The options are listed in docs/trees.md.

    If no option limits its size, it is pruned by cost-complexity, with the strength that
    cross-validation finds best. ``pruning=None`` keeps it whole.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SINGLE_TREE_OPTIONS,
        **options.CLASS_CRITERION,
        "pruning": [None, StrOptions({"auto", "cost_complexity", "reduced_error", "pessimistic"})],
        "confidence": [LEVEL],
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = None,
        min_samples_split: float = 2,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        pruning: str | None = "auto",
        ccp_alpha: float | None = None,
        confidence: float = 0.25,
        max_bins: int | None = None,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_options(locals())

    def _prediction_text(self, prediction: Floats) -> str:
        purities = class_columns(to_score(prediction[None], "shares"))[0]
        return f"{self.classes_[purities.argmax()]} (purity {purities.max():.2f})"


class RegressionTree(SingleTree, Regressor):
    """A tree whose leaves hold the means of one or several targets, some of which may be NaN."""

    _takes_missing_targets = True

    def _prediction_text(self, prediction: Floats) -> str:
        return ", ".join(f"{value:.4g}" for value in prediction[:3]) + ", …" * (len(prediction) > 3)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class DecisionTreeRegressor(RegressionTree):
    """One regression tree. It is pruned as `DecisionTreeClassifier` is."""

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        SINGLE_TREE_OPTIONS | options.REGRESSION_CRITERION
    )

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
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
