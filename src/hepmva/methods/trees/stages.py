"""Predictions after each member of an ensemble."""

from collections.abc import Iterator
from itertools import accumulate, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.methods.base import class_columns
from hepmva.models.committee import Committee
from hepmva.models.forest import Forest
from hepmva.models.form import Floats, Inputs


def member_shares(form: Forest | Committee, X: Inputs) -> Iterator[Floats]:
    """Yield what each tree or member adds to the ``(n, k)`` margins."""
    if isinstance(form, Committee):
        yield from form.shares(X)
        return
    for tree, first in enumerate(form.outputs):
        share = np.zeros((len(X), len(form.baseline)))
        share[:, first : first + form.values.shape[1]] = form.values[form.leaves(X, tree)]
        yield share


def running_margins(form: Forest | Committee, X: Inputs) -> Iterator[Floats]:
    """Yield the margins after each tree or member."""
    baseline = form.baseline if isinstance(form, Forest) else np.zeros(1)
    return islice(accumulate(member_shares(form, X), initial=baseline), 1, None)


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
