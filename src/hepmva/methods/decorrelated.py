"""Any classifier, made independent of a mass by planing or by a conditional-quantile transform."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils._param_validation import HasMethods, StrOptions

from hepmva.errors import HepmvaError, suggest
from hepmva.methods.base import SHARED_OPTIONS
from hepmva.methods.conditional import conditional_quantiles, planing_factors
from hepmva.methods.events import Events, effective_size
from hepmva.methods.guests import as_estimator
from hepmva.methods.spectators import FLAT_CLASSES, Decorrelating
from hepmva.models.elementwise import picked, scaled
from hepmva.models.form import Floats, Form
from hepmva.models.joining import SideBySide
from hepmva.models.pipeline import pipeline
from hepmva.pictures import Picture

_LEAST_EVENTS = 20  # Of the flat class: half to train on, and half for the quantiles.


class Decorrelated(MetaEstimatorMixin, Decorrelating):
    """Makes a cut on any classifier's score keep an even share of events at every mass.

    Example:
        Decorrelated(MLPClassifier(), "mass").fit(table_with_mass, y)

    Args:
        estimator: a classifier, ours or another library's.
        decorrelate: the names of one to three variables.
        method: "quantile" gives the share of the flat class that scores lower at the same mass.
            The mass must be a column of ``X``, also for scoring. "planing" trains with weights
            that give all classes one spectrum; the mass may be in ``fit(..., spectators=...)``.
        flat_class: for "quantile", "background" (the first of two classes) or "signal".
        variables: the columns that the estimator gets; by default all but ``decorrelate``.
        categorical_features: the columns that hold category codes.
        n_jobs: threads, for the estimator too.
        random_state: picks the half of the flat class that is kept for the quantiles.

    Attributes:
        estimator_: the fitted classifier.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        SHARED_OPTIONS
        | Decorrelating._decorrelation_options
        | {
            "estimator": [HasMethods("fit")],
            "method": [StrOptions({"quantile", "planing"})],
            "variables": [None, list, tuple],
        }
    )

    def __init__(
        self,
        estimator: Any,
        decorrelate: str | Sequence[str] | None = None,
        *,
        method: str = "quantile",
        flat_class: str = "background",
        variables: Sequence[str] | None = None,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.decorrelate = decorrelate
        self.method = method
        self.flat_class = flat_class
        self.variables = variables
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    def check_options(self) -> None:
        super().check_options()
        if not self.decorrelate:
            raise HepmvaError('Name what the score must not depend on, as in decorrelate="mass".')
        if self.method == "quantile" and self.flat_class == "both":
            raise HepmvaError('Quantiles flatten one class. Choose "background" or "signal".')
        if not is_classifier(inner := as_estimator(self.estimator)):
            raise HepmvaError("Only a classifier's score can be decorrelated. Give one.")
        inner.check_options()

    def _targets(self, y: Any, weights: Floats, present: slice | NDArray) -> NDArray:
        names = self._variable_names()
        for name in self._decorrelated() if self.method == "quantile" else ():
            if name not in names:
                raise HepmvaError(
                    f"The quantile transform needs {name!r} to score, so it must be a column of X. "
                    f"{suggest(name, names)}"
                )
        return super()._targets(y, weights, present)

    def _train(self, events: Events) -> Form:
        self._columns = self._chosen_columns(events.names)
        masses = self._masses(events)
        if self.method == "planing":
            return self._planed(events, masses)
        (flat,) = self._flat_rows(events, masses)
        if len(flat) < _LEAST_EVENTS:
            raise HepmvaError(
                f"The quantile transform needs {_LEAST_EVENTS} {self.flat_class} events or more, "
                f"and has {len(flat)}. Add events."
            )
        # Scores of training events are too good, and another model's differ: only events that
        # this very model never saw give its quantiles.
        kept_back = events.inner_folds(2, self._seed()) == 0
        rows = flat[kept_back[flat]]
        weights = events.weights.copy()
        weights[rows] = 0
        in_class = events.y == FLAT_CLASSES[self.flat_class][0]
        if min(weights[in_class].sum(), events.weights[rows].sum()) <= 0:
            raise HepmvaError(f"Half of the {self.flat_class} has no positive weight. Add events.")
        weights[in_class] *= events.weights[in_class].sum() / weights[in_class].sum()
        inner = self._fitted(replace(events, weights=weights))
        scores = inner.predict(events.X[rows][:, self._columns], self.n_jobs)
        transform = conditional_quantiles(scores, masses[:, rows], events.weights[rows])
        self.notes_.append(
            f"Its score is the share of the {self.flat_class} that scores lower at the same "
            f"{' and '.join(self._decorrelated())}, and no probability. Half of the "
            f"{self.flat_class} was kept out of the training, to measure that."
        )
        places = tuple(map(events.names.index, self._decorrelated()))
        both = SideBySide(len(events.names), (inner, scaled(len(places))), (self._columns, places))
        return pipeline(both, transform)

    def _planed(self, events: Events, masses: Floats) -> Form:
        names = " and ".join(self._decorrelated())
        weights = events.weights * planing_factors(masses, events.y, events.weights)
        if not (np.bincount(events.y, weights, events.n_classes) > 0).all():
            raise HepmvaError(
                f"The classes do not overlap in {names}, so no weights can give them one "
                "spectrum. Use the quantile transform."
            )
        form = self._fitted(replace(events, weights=weights))
        self.notes_.append(
            f"It trained with weights that give all classes one spectrum of {names}, which left "
            f"{effective_size(weights):,.0f} of {effective_size(events.weights):,.0f} effective "
            "events. That holds only where the classes overlap."
        )
        n_inputs = len(events.names)
        is_whole = self._columns == tuple(range(n_inputs))
        return form if is_whole else pipeline(picked(n_inputs, self._columns), form)

    def _chosen_columns(self, names: Sequence[str]) -> tuple[int, ...]:
        chosen = self.variables or [name for name in names if name not in self._decorrelated()]
        if not chosen:
            raise HepmvaError("No input is left beside those to decorrelate from. Add some.")
        for name in chosen:
            if name not in names:
                hint = suggest(str(name), names)
                raise HepmvaError(f"variables holds {name!r}, which is not a column. {hint}")
        return tuple(map(names.index, chosen))

    def _fitted(self, events: Events) -> Form:
        self.estimator_ = method = as_estimator(self.estimator)
        columns = list(self._columns)
        settings = {
            "n_jobs": self.n_jobs,
            "categorical_features": np.flatnonzero(events.categorical[columns]).tolist(),
        }
        known = method.get_params(deep=False)
        method.set_params(**{key: it for key, it in settings.items() if it and key in known})
        names = [events.names[column] for column in columns]
        y = self.classes_[events.y]
        method.fit(events.X[:, columns], y, events.weights, events.groups, names)
        self.notes_ += method.notes_
        return method.form_

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        method: Any = self.estimator_
        labels = enumerate(map(self.categories_.get, self._columns))
        method.categories_ = {place: known for place, known in labels if known}
        method.classes_ = self.classes_
        return method.pictures([variables[column] for column in self._columns])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = deepcopy(get_tags(as_estimator(self.estimator)).classifier_tags)
        if inner is not None:
            inner.multi_class &= self.method == "planing"
            tags.classifier_tags = inner
        return tags
