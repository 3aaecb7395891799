"""The options that all tree methods share, and their translation for the engine."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from hepmva.errors import HepmvaError
from hepmva.methods.base import SHARED_OPTIONS, Estimator
from hepmva.methods.events import Events, effective_size
from hepmva.methods.trees.engine import Criterion, Rules
from hepmva.methods.trees.engine.state import UNLIMITED
from hepmva.models.form import Floats

COUNT = Interval(Integral, 1, None, closed="left")
FRACTION = Interval(Real, 0, 1, closed="right")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
SIZE = [COUNT, Interval(RealNotInt, 0, 1, closed="right")]
_LEAST_SIZE = [COUNT, Interval(RealNotInt, 0, 1, closed="neither")]

TREE_OPTIONS: dict[str, Any] = SHARED_OPTIONS | {
    "max_depth": [None, COUNT],
    "max_leaf_nodes": [None, Interval(Integral, 2, None, closed="left")],
    "min_samples_leaf": [None, *_LEAST_SIZE],
    "min_samples_split": _LEAST_SIZE,
    "max_features": [None, StrOptions({"sqrt", "log2"}), *SIZE],
    "max_bins": [None, Interval(Integral, 2, 65535, closed="both")],
    "splitter": [StrOptions({"best", "random"})],
}

CLASS_CRITERIA = {
    "gini": Criterion.NEWTON,  # Gini impurity is the variance of the class indicators.
    "entropy": Criterion.ENTROPY,
    "log_loss": Criterion.ENTROPY,
    "gain_ratio": Criterion.GAIN_RATIO,
    "misclassification": Criterion.MISCLASSIFICATION,
    "significance": Criterion.SIGNIFICANCE,
}
IMPURITY_OPTIONS = TREE_OPTIONS | {"min_impurity_decrease": [NOT_NEGATIVE]}
CLASS_CRITERION = {"criterion": [StrOptions(set(CLASS_CRITERIA))]}
REGRESSION_CRITERION = {"criterion": [StrOptions({"squared_error"})]}


class TreeMethod(Estimator):
    """An estimator with too many options to copy each into its attribute by hand."""

    def _keep_options(self, arguments: dict[str, Any]) -> None:
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def impurity_rules(method: Any, events: Events, scale: Floats, default_size: int) -> Rules:
    """Return the rules for trees that split by impurity, from those options that ``method`` has.

    ``scale`` is that of the `Targets`, and ``default_size`` is the least leaf if none is set.
    """
    given = method.get_params(deep=False)
    criterion = CLASS_CRITERIA.get(given.get("criterion", ""), Criterion.NEWTON)
    if criterion == Criterion.SIGNIFICANCE and events.n_classes != 2:
        raise HepmvaError('criterion="significance" needs two classes. Use "gini" for more.')
    weights = events.weights
    leaf_size = given.get("min_samples_leaf") or default_size
    decrease = given.get("min_impurity_decrease", 0.0)
    total = 1 if criterion == Criterion.GAIN_RATIO else weights.sum()
    return Rules(
        criterion=criterion,
        max_depth=limit(given.get("max_depth")),
        max_leaves=limit(given.get("max_leaf_nodes")),
        min_leaf_events=event_count(leaf_size, weights),
        min_split_events=_split_size(given.get("min_samples_split", 2), weights),
        min_gain=decrease * total / impurity_unit(criterion, events.n_classes, scale),
        n_candidates=candidate_count(given.get("max_features"), events.X.shape[1]),
        n_random_cuts=given.get("splitter") == "random",
    )


def impurity_unit(criterion: int, n_classes: int, scale: Floats) -> float:
    """Return the impurity, as scikit-learn defines it, that one unit of the engine's gain means."""
    if n_classes:
        return 2.0 if n_classes == 2 and criterion == Criterion.NEWTON else 1.0
    return scale[0] ** 2 if len(scale) == 1 else 1 / len(scale)


def _split_size(size: float, weights: Floats) -> float:
    # Two events of unequal weight count as fewer than two, and should still split by default.
    return 0.0 if size == 2 else event_count(size, weights)


def limit(value: int | None) -> int:
    """Return a limit for which None means that there is none."""
    return UNLIMITED if value is None else min(value, UNLIMITED)


def candidate_count(max_features: str | float | None, n_features: int) -> int:
    """Return how many features to draw for a split, from a count, a fraction or a rule's name."""
    if isinstance(max_features, Integral):
        return min(int(max_features), n_features)
    if isinstance(max_features, str):
        return max(1, int({"sqrt": np.sqrt, "log2": np.log2}[max_features](n_features)))
    return max(1, round((max_features or 1) * n_features))


def event_count(size: float, weights: Floats) -> float:
    """Return the engine's bound for a least size, given as a count or a fraction of the sample."""
    count = size if isinstance(size, Integral) else size * effective_size(weights)
    if count <= 1 and weights.min() > 0:
        return 0.0  # Any event is enough, even if its squared weight is lost to rounding.
    return max(count, 1) * (1 - 1e-4)


def default_leaf_size(weights: Floats, if_signed: int) -> int:
    """Return 1, unless weights are signed: they cancel only in leaves that hold enough events."""
    if weights.min() > 0:
        return 1
    return int(np.clip(effective_size(weights) / 10, 1, if_signed))


def are_unequal(weights: Floats) -> bool:
    return bool(weights.min() != weights.max())


def keep_importances(method: Any, gains: Sequence[Floats | None]) -> None:
    """Set ``feature_importances_`` to each input's share of the members' gains, if all have any."""
    vars(method).pop("feature_importances_", None)
    if all(gain is not None for gain in gains):
        total = np.sum(np.array(gains), axis=0)
        method.feature_importances_ = total / (total.sum() or 1)
