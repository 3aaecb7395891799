"""Any method behind a chain of named transforms, as one estimator and one fitted form."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from hepmva.methods.base import SHARED_OPTIONS, Estimator
from hepmva.methods.events import Events
from hepmva.methods.transforms.steps import Step, find_transform, one_hot, transformed
from hepmva.methods.wrapping import InnerClasses
from hepmva.models.form import Floats, Form
from hepmva.models.pipeline import pipeline
from hepmva.pictures import Picture


def _method_has(name: str) -> Callable[["Transformed"], bool]:
    return lambda self: hasattr(self.estimator, name)


class Transformed(InnerClasses, MetaEstimatorMixin, Estimator):
    """Fits the transforms in order, then the method on their outputs.

    Example:
        Transformed(NaiveBayes(), ["gaussianise", "decorrelate"])

    Args:
        estimator: any hepmva estimator.
        transforms: names out of standardise, normalise, decorrelate, pca, gaussianise and flatten.
        categorical_features: the original columns that hold category codes; by default, those
            that the estimator names.
        n_jobs: threads, for the estimator too.

    Attributes:
        estimator_: the fitted method, whose inputs are the transformed variables.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "estimator": [Estimator],
        "transforms": [str, list, tuple],
    }

    def __init__(
        self,
        estimator: Any,
        transforms: Sequence[str] | str = (),
        *,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.transforms = transforms
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    @property
    def feature_importances_(self) -> Floats:
        """The method's own, unless a transform has mixed the variables."""
        if any(step.preparation for step in self._steps):
            raise AttributeError("After decorrelate or pca, no importance belongs to one input.")
        return self.estimator_.feature_importances_

    def check_options(self) -> None:
        super().check_options()
        self._fitters()
        self.estimator.check_options()

    def transform_inputs(self, X: ArrayLike) -> Floats:
        """Return the variables as the method gets them."""
        matrix: Any = self._matrix(X)
        for step in self._steps:
            matrix = step.form.predict(matrix, self.n_jobs).reshape(len(matrix), -1)
        return matrix

    @available_if(_method_has("predict"))
    def predict(self, X: ArrayLike) -> NDArray:
        inputs = self.transform_inputs(X)
        return self.estimator_.predict(inputs)

    @available_if(_method_has("predict_proba"))
    def predict_proba(self, X: ArrayLike) -> Floats:
        inputs = self.transform_inputs(X)
        return self.estimator_.predict_proba(inputs)

    @available_if(_method_has("decision_function"))
    def decision_function(self, X: ArrayLike) -> Floats:
        inputs = self.transform_inputs(X)
        return self.estimator_.decision_function(inputs)

    @available_if(_method_has("score"))
    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        inputs = self.transform_inputs(X)
        return self.estimator_.score(inputs, y, sample_weight=sample_weight)

    def _targets(self, y: Any, weights: Floats, present: slice | NDArray) -> NDArray:
        self.estimator_ = clone(self.estimator)
        return self.estimator_._targets(y, weights, present)

    def _declared_categories(self) -> Any:
        own = self.categorical_features
        return self.estimator._declared_categories() if own is None else own

    def _train(self, events: Events) -> Form:
        method, options = self.estimator_, self.estimator_.get_params(deep=False)
        self._steps: list[Step] = []
        for fit in self._fitters():
            events = self._after(fit(events), events)
        if "categorical_features" in options:
            method.set_params(categorical_features=np.flatnonzero(events.categorical).tolist())
        elif events.categorical.any():
            events = self._after(one_hot(events), events)
        if "n_jobs" in options and self.n_jobs is not None:
            method.set_params(n_jobs=self.n_jobs)
        if events.n_classes:
            y = self.classes_[events.y]
        else:
            y = method._shaped(events.y) if events.y.size else None
        method.fit(events.X, y, events.weights, groups=events.groups, variables=events.names)
        self.notes_ += method.notes_
        return pipeline(*(step.form for step in self._steps), method.form_)

    def _after(self, step: Step, events: Events) -> Events:
        self._steps.append(step)
        return transformed(events, step, self.categories_, self.n_jobs)

    def _fitters(self) -> list[Callable[[Events], Step]]:
        names = [self.transforms] if isinstance(self.transforms, str) else self.transforms
        return [find_transform(name) for name in names]

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        for step in self._steps:
            variables = step.renamed(variables, self.categories_)
        if all(step.preparation is None for step in self._steps):  # Columns kept their places.
            self.estimator_.categories_ = self.categories_
        return self.estimator_.pictures(variables)

    def __sklearn_tags__(self) -> Tags:
        tags = deepcopy(get_tags(self.estimator))
        tags.transformer_tags = None
        return tags
