"""AdaBoost: each member trains on weights raised where the earlier ones went wrong."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils._param_validation import StrOptions

from hepmva import progress
from hepmva.errors import HepmvaError
from hepmva.methods.base import SHARED_OPTIONS, Classifier, Estimator, Regressor
from hepmva.methods.events import Events
from hepmva.methods.resampling import without_negative_weights
from hepmva.methods.trees import options
from hepmva.methods.trees.ensembles.learners import AroundEstimator, Learner, learner_for
from hepmva.methods.trees.single.decision import DecisionTreeClassifier, DecisionTreeRegressor
from hepmva.methods.trees.stages import StagedClassifier, StagedRegressor, running_margins
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.links import to_score
from hepmva.models.middle import MiddleMean
from hepmva.models.pipeline import pipeline
from hepmva.pictures import Curves, Picture, Series

_LEAST_ERROR = 1e-6
_LEAST_WEIGHT = 1e-20  # No event may drop out, or a class could vanish from a member.
_LARGEST_MARGIN = 16.0  # Beyond about 37, scores would round to 1 and tie.


class _AdaBoost(AroundEstimator):
    """The loop that all variants share.

    Exponential reweighting makes a negative weight diverge, so those are resampled away first.

    Attributes:
        estimator_weights_, estimator_errors_: per member, its say and its weighted error.
    """

    form_: Any
    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "estimator": [None, Estimator],
        "n_estimators": [options.COUNT],
        "learning_rate": [options.POSITIVE],
        "max_depth": options.TREE_OPTIONS["max_depth"],
        "min_samples_leaf": options.TREE_OPTIONS["min_samples_leaf"],
        "algorithm": [StrOptions({"discrete", "real", "SAMME", "SAMME.R"})],
        "loss": [StrOptions({"linear", "square", "exponential"})],
    }

    def check_options(self) -> None:
        super().check_options()
        if self.estimator is not None and (self.max_depth or self.min_samples_leaf):
            raise HepmvaError(
                "max_depth and min_samples_leaf shape the default trees. With an estimator, set "
                "them on that."
            )

    @abstractmethod
    def _judge(self, votes: NDArray, events: Events, weights: NDArray) -> tuple[float, float, Any]:
        """Return a member's error, its say (0 if useless), and the factors for the weights."""

    def _boost(self, events: Events, tree: Any, vote: str) -> tuple[Learner, list[Any], float]:
        """Return the learner, the members, and the largest margin of a training event."""
        events = without_negative_weights(events, self.notes_, self.n_jobs)
        learner = learner_for(self.estimator or tree, events, vote, 1, self.n_jobs)
        weights, total = events.weights.astype(np.float32), np.float32(events.weights.sum())
        seed, margins = self._seed() << 24, np.float32(0)
        members: list[Any] = []
        says, errors = [], []
        with (
            learner.fitting(self.n_jobs) as fit,
            progress.task("Boosting", self.n_estimators) as advance,
        ):
            for number in range(self.n_estimators):
                member = fit(weights, seed + number)
                votes = learner.votes(member)
                error, say, factors = self._judge(votes, events, weights)
                if say <= 0 and members:
                    self.notes_.append(f"Boosting ended at {number} members: the next was no help.")
                    break
                members.append(member)
                says.append(max(say, _LEAST_ERROR))
                errors.append(error)
                margins = margins + np.float32(say) * votes
                if say <= 0 or error <= _LEAST_ERROR:
                    break
                weights *= factors
                weights *= total / weights.sum()
                np.maximum(weights, _LEAST_WEIGHT, out=weights)
                advance(1)
        self.estimator_weights_, self.estimator_errors_ = np.array(says), np.array(errors)
        gains = [learner.gains(member) for member in members]
        options.keep_importances(
            self, [None if g is None else g * say for g, say in zip(gains, says, strict=True)]
        )
        return learner, members, float(np.abs(margins).max())

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        errors = self.estimator_errors_
        return [
            Curves(
                title="Error of each member",
                caption="On the reweighted events that it trained on. Later members get the hard "
                "events, so their error rises towards that of guessing.",
                x_label="Member",
                y_label="Weighted error",
                series=[Series("training", np.arange(1, len(errors) + 1), errors)],
            )
        ]


class AdaBoostClassifier(StagedClassifier, _AdaBoost, Classifier):
    """AdaBoost for two or more classes. The summed votes are taken as log odds.

    Args:
        estimator: any hepmva classifier. None means trees of ``max_depth`` (3), whose leaves hold
            ``min_samples_leaf`` (1%) of the weight.
        algorithm: "discrete" (SAMME) gives each member a vote of ln((1 - ε) / ε) + ln(K - 1) for
            one class. "real" (SAMME.R) adds up the members' log probabilities.
        learning_rate: multiplies every vote; TMVA's ``AdaBoostBeta``.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 200,
        learning_rate: float = 0.5,
        algorithm: str = "discrete",
        max_depth: int | None = None,
        min_samples_leaf: float | None = None,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_options(locals())

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the log odds of the second class, or one margin per class."""
        matrix = self._matrix(X)
        return to_score(self.form_.margins(matrix, self.n_jobs), "identity")

    @property
    def _is_real(self) -> bool:
        return self.algorithm in ("real", "SAMME.R")

    def _train(self, events: Events) -> Form:
        tree = DecisionTreeClassifier(
            max_depth=self.max_depth or 3, min_samples_leaf=self.min_samples_leaf or 0.01
        )
        learner, members, largest = self._boost(events, tree, "log" if self._is_real else "sign")
        weights = self.estimator_weights_ * _LARGEST_MARGIN / max(largest, _LARGEST_MARGIN)
        return learner.summed(members, weights, "logistic" if events.n_classes == 2 else "softmax")

    def _judge(self, votes: NDArray, events: Events, weights: NDArray) -> tuple[float, float, Any]:
        labels, n_classes = events.y, events.n_classes
        wrong = (votes[0] > 0 if n_classes == 2 else votes.argmax(axis=0)) != labels
        error = float((weights * wrong).sum() / weights.sum())
        if self._is_real:
            own = (
                votes[labels, np.arange(len(labels))]
                if n_classes > 2
                else votes[0] * (labels - 0.5)
            )
            return error, self.learning_rate, np.exp(-self.learning_rate * own)
        bounded = np.clip(error, _LEAST_ERROR, 1 - _LEAST_ERROR)
        say = self.learning_rate * np.log((n_classes - 1) * (1 - bounded) / bounded)
        return error, say, 1 + np.float32(np.expm1(min(say, 30))) * wrong

    def _staged_scores(self, X: Inputs) -> Iterator[Floats]:
        return (to_score(margins, self.form_.link) for margins in running_margins(self.form_, X))


class AdaBoostRegressor(StagedRegressor, _AdaBoost, Regressor):
    """AdaBoost.R2 (Drucker 1997): the prediction is the members' weighted median.

    Args:
        estimator: any hepmva regressor. None means trees of ``max_depth`` (6), whose leaves hold
            ``min_samples_leaf`` (5) events.
        loss: how an event's error, as a fraction of the largest, counts: "linear", "square" or
            "exponential".
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 100,
        learning_rate: float = 0.5,
        loss: str = "linear",
        max_depth: int | None = None,
        min_samples_leaf: float | None = None,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_options(locals())

    def _train(self, events: Events) -> Form:
        tree = DecisionTreeRegressor(
            max_depth=self.max_depth or 6, min_samples_leaf=self.min_samples_leaf or 5
        )
        learner, members, _ = self._boost(events, tree, "score")
        median = MiddleMean(len(members), self.estimator_weights_, reach=0)
        return pipeline(learner.listed(members), median)

    def _judge(self, votes: NDArray, events: Events, weights: NDArray) -> tuple[float, float, Any]:
        losses = np.abs(votes[0] - events.y[:, 0])
        losses /= losses.max() or 1
        if self.loss != "linear":
            losses = np.square(losses) if self.loss == "square" else -np.expm1(-losses)
        error = float(np.average(losses, weights=weights))
        bounded = np.clip(error, _LEAST_ERROR, 1 - _LEAST_ERROR)
        say = self.learning_rate * np.log((1 - bounded) / bounded)
        return error, say, np.exp(say * (losses - 1))

    def _staged_scores(self, X: Inputs) -> Iterator[Floats]:
        answers, says = self.form_.last_inputs(X), self.estimator_weights_
        for count in range(1, len(says) + 1):
            yield MiddleMean(count, says[:count], reach=0).predict(answers[:, :count])
