"""Predictions after each member of an ensemble."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.methods.base import class_columns
from hepmva.models.forest import Forest
from hepmva.models.form import Floats, Inputs


def running_margins(forest: Forest, X: Inputs, trees_per_stage: int = 1) -> Iterator[Floats]:
    """Yield the forest's margins after each stage."""
    margins = np.tile(forest.baseline, (len(X), 1))
    for tree, first in enumerate(forest.outputs):
        margins[:, first : first + forest.values.shape[1]] += forest.values[forest.leaves(X, tree)]
        if (tree + 1) % trees_per_stage == 0:
            yield margins.copy()


class StagedClassifier:
    """For a `Classifier` whose ``_staged_scores`` yields the score after each stage."""

    def staged_predict_proba(self: Any, X: ArrayLike) -> Iterator[Floats]:
        """Yield the class probabilities after each round or member."""
        return map(class_columns, self._staged_scores(self._matrix(X)))

    def staged_predict(self: Any, X: ArrayLike) -> Iterator[NDArray]:
        """Yield the most probable classes after each round or member."""
        return (self.classes_[stage.argmax(axis=1)] for stage in self.staged_predict_proba(X))


class StagedRegressor:
    """For a `Regressor` whose ``_staged_scores`` yields the score after each stage."""

    def staged_predict(self: Any, X: ArrayLike) -> Iterator[Floats]:
        """Yield the predicted targets after each round or member."""
        return map(self._shaped, self._staged_scores(self._matrix(X)))
