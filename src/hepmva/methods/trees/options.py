"""The options that all tree methods share, and their translation for the engine."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from hepmva.methods.base import SHARED_OPTIONS, Estimator
from hepmva.methods.events import effective_size
from hepmva.methods.trees.engine import Tree
from hepmva.methods.trees.engine.state import UNLIMITED
from hepmva.models.form import Floats

COUNT = Interval(Integral, 1, None, closed="left")
FRACTION = Interval(Real, 0, 1, closed="right")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
SIZE = [COUNT, Interval(RealNotInt, 0, 1, closed="right")]

TREE_OPTIONS: dict[str, Any] = SHARED_OPTIONS | {
    "max_depth": [None, COUNT],
    "max_leaf_nodes": [None, Interval(Integral, 2, None, closed="left")],
    "min_samples_leaf": [None, *SIZE],
    "min_samples_split": SIZE,
    "max_features": [None, StrOptions({"sqrt", "log2"}), *SIZE],
    "max_bins": [None, Interval(Integral, 2, 65535, closed="both")],
    "splitter": [StrOptions({"best", "random"})],
}


class TreeMethod(Estimator):
    """An estimator with too many options to copy each into its attribute by hand."""

    def _keep_options(self, arguments: dict[str, Any]) -> None:
        vars(self).update({name: arguments[name] for name in self._get_param_names()})

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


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


def are_unequal(weights: Floats) -> bool:
    return bool(weights.min() != weights.max())


def importances(trees: Sequence[Tree], n_features: int) -> Floats:
    """Return each feature's share of the gain of all splits."""
    gains = np.sum([tree.gains(n_features) for tree in trees], axis=0)
    return gains / (gains.sum() or 1)
