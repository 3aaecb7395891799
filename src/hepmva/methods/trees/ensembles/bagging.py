"""Bagging around any hepmva estimator."""

from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.utils import Tags, get_tags
from sklearn.utils._param_validation import StrOptions

from hepmva.methods.base import SHARED_OPTIONS, Classifier, Estimator, Regressor
from hepmva.methods.events import Events
from hepmva.methods.trees.ensembles.averaging import AVERAGING_OPTIONS, Averaging
from hepmva.methods.trees.ensembles.learners import AroundEstimator, Learner, learner_for
from hepmva.methods.trees.single.decision import DecisionTreeClassifier, DecisionTreeRegressor
from hepmva.methods.trees.stages import StagedClassifier, StagedRegressor


class _Bagging(AroundEstimator, Averaging):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SHARED_OPTIONS,
        **AVERAGING_OPTIONS,
        "estimator": [None, Estimator],
        "voting": [StrOptions({"average", "majority"})],
    }

    def _learner(self, events: Events) -> Learner:
        tree = DecisionTreeClassifier() if events.n_classes else DecisionTreeRegressor()
        vote = "class" if self.get_params(deep=False).get("voting") == "majority" else "score"
        return learner_for(
            self.estimator or tree, events, vote, self._leaf_size(events), self.n_jobs
        )


class BaggingClassifier(StagedClassifier, _Bagging, Classifier):
    """Copies of a classifier, each trained on its own bootstrap draw.

    Args:
        estimator: any hepmva classifier. None means unpruned decision trees.
        voting: "average" of the members' probabilities, or each class's share of a "majority" vote.
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 50,
        *,
        voting: str = "average",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_options(locals())


class BaggingRegressor(StagedRegressor, _Bagging, Regressor):
    """The mean of copies of a regressor, by default of unpruned regression trees."""

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 50,
        *,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_options(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        member = self.estimator or DecisionTreeRegressor()
        tags.target_tags.multi_output = get_tags(member).target_tags.multi_output
        return tags
