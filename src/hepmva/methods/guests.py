"""Other libraries' estimators, made to follow our rules for weights and missing values."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import has_fit_parameter

from hepmva.errors import HepmvaError
from hepmva.interop.foreign import foreign_form
from hepmva.interop.recognition import foreign_library
from hepmva.interop.scikit_learn import scikit_learn_form
from hepmva.methods.base import Classifier, Estimator, Regressor
from hepmva.methods.events import Events
from hepmva.methods.resampling import without_negative_weights
from hepmva.models.basis import Formulas
from hepmva.models.elementwise import picked
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.pipeline import pipeline

_CHECKED_ROWS = 2000
_TOLERANCE = 1e-5  # XGBoost adds its leaves in float32.


@dataclass(frozen=True, eq=False)
class Unsaved(Form):
    """Scores with the estimator itself. No model file can hold it."""

    estimator: Any
    n_classes: int

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        # Some estimators refuse an empty matrix.
        rows = np.asarray(X, np.float64) if len(X) else np.zeros((1, self.n_inputs))
        try:
            scores = np.asarray(self._scores(rows), np.float64).reshape(len(rows), -1)[: len(X)]
        except ValueError as error:
            raise HepmvaError(f"{type(self.estimator).__name__} cannot score: {error}") from error
        return scores[:, -1] if self.n_classes == 2 or scores.shape[1] == 1 else scores

    def _scores(self, X: Floats) -> Any:
        if not self.n_classes:
            return self.estimator.predict(X)
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(X)
        margins = self.estimator.decision_function(X)
        return expit(margins) if self.n_classes == 2 else softmax(margins, axis=1)


def can_be_saved(part: Any) -> bool:
    """Whether no `Unsaved` is anywhere in a form."""
    if isinstance(part, Form):
        inner = (getattr(part, field.name) for field in fields(part))
        return not isinstance(part, Unsaved) and all(map(can_be_saved, inner))
    return not isinstance(part, tuple) or all(map(can_be_saved, part))


def as_estimator(estimator: Any) -> Estimator:
    """Return a copy of our own estimator, or a wrapper around any other."""
    if isinstance(estimator, type):
        raise HepmvaError(f"Give an estimator, and not its class: {estimator.__name__}().")
    if isinstance(estimator, Estimator):
        return clone(estimator)
    kind = _tags(estimator).estimator_type
    if kind in ("classifier", None) and any(
        hasattr(estimator, name) for name in ("predict_proba", "decision_function")
    ):
        return GuestClassifier(estimator)
    if kind in ("regressor", None) and hasattr(estimator, "predict"):
        return GuestRegressor(estimator)
    raise HepmvaError(
        f"A {type(estimator).__name__} cannot join a study. Give a classifier with predict_proba "
        "or decision_function, or a regressor."
    )


class Guest(Estimator):
    """Fits a scikit-learn-style estimator, and converts it to a form where that is exact.

    It gets weights of order one, because many learn nothing from tiny ones.

    Attributes:
        estimator_: the fitted estimator.
    """

    def __init__(self, estimator: Any, *, n_jobs: int | None = None, random_state: Any = 0) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def feature_importances_(self) -> Floats:
        importances = np.asarray(self.estimator_.feature_importances_, np.float64)
        return importances / (importances.sum() or 1)

    def _train(self, events: Events) -> Form:
        self.estimator_ = self._fresh_estimator()
        front = [] if _tags(self.estimator).input_tags.allow_nan else self._imputing(events)
        kept = without_negative_weights(events, self.notes_, self.n_jobs)
        X = pipeline(*front).predict(kept.X).reshape(len(kept), -1) if front else kept.X
        self._fit(replace(kept, X=np.asarray(X, np.float64)))
        if events.n_classes and not hasattr(self.estimator_, "predict_proba"):
            self.notes_.append("It gives no probabilities: its score is a squashed decision value.")
        itself = Unsaved(X.shape[1], self.estimator_, events.n_classes)
        form = self._converted(itself, X[:: 1 + len(X) // _CHECKED_ROWS])
        return pipeline(*front, form) if front else form

    def _fresh_estimator(self) -> Any:
        estimator = clone(self.estimator, safe=False)
        options = estimator.get_params() if hasattr(estimator, "get_params") else {}
        unset = [name for name, value in options.items() if value is None]
        settings = {name: self.random_state for name in unset if name.endswith("random_state")}
        if "n_jobs" in unset and foreign_library(estimator):  # They would take every CPU.
            settings["n_jobs"] = self.n_jobs
        return estimator.set_params(**settings) if settings else estimator

    def _imputing(self, events: Events) -> list[Form]:
        """Return forms that fill in each column's median, and leave all other values exact."""
        n_inputs = events.X.shape[1]
        names = tuple(f"x{column}" for column in range(n_inputs))
        filled, flags = [], []
        for name, values in zip(names, events.X.T, strict=True):
            known = values[np.isfinite(values)]
            median = float(np.median(known)) if len(known) else 0.0
            filled.append(f"TMath::IsNaN({name}) ? {median!r} : {name}")
            flags += [f"TMath::IsNaN({name})"] if np.isnan(values).any() else []
        if flags:
            self.notes_.append("It takes no missing values, so they were imputed and flagged.")
        formulas = (*filled, *flags)
        outputs = n_inputs + np.arange(len(formulas))
        return [Formulas(n_inputs, names, formulas), picked(n_inputs + len(formulas), outputs)]

    def _fit(self, events: Events) -> None:
        keyword, weighting = _weight_keyword(self.estimator_), {}
        if np.ptp(events.weights) > 0 and keyword:
            weighting[keyword] = events.weights
        elif np.ptp(events.weights) > 0:
            events = events.take(_drawn_rows(events.weights, self._seed()))
            self.notes_.append("It takes no weights, so events were drawn in proportion to theirs.")
        y = events.y[:, 0] if events.y.shape[1:] == (1,) else events.y
        try:
            self.estimator_.fit(events.X, y, **weighting)
        except ValueError as error:
            raise HepmvaError(f"{type(self.estimator).__name__} refuses: {error}") from error

    def _converted(self, itself: Unsaved, X: Inputs) -> Form:
        convert = foreign_form if foreign_library(self.estimator_) else scikit_learn_form
        try:
            form = convert(self.estimator_)
        except HepmvaError:
            return itself
        ours, theirs = form.predict(X), itself.predict(X)
        scale = 1 if itself.n_classes else np.abs(theirs).max(axis=0)
        agree = ours.shape == theirs.shape and np.all(np.abs(ours - theirs) <= _TOLERANCE * scale)
        return form if agree else itself


class GuestClassifier(Guest, Classifier):
    """Another library's classifier."""


class GuestRegressor(Guest, Regressor):
    """Another library's regressor."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = _tags(self.estimator).target_tags.multi_output
        return tags


def _tags(estimator: Any) -> Tags:
    return get_tags(estimator if hasattr(estimator, "__sklearn_tags__") else BaseEstimator())


def _weight_keyword(estimator: Any) -> str | None:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (inner := _weight_keyword(last)) and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def _drawn_rows(weights: Floats, seed: int) -> np.ndarray:
    """Draw at even steps through the summed weights, which repeats as few rows as possible."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(weights))  # Even steps could beat with a pattern in the rows.
    sums = np.cumsum(weights[order])
    steps = (np.arange(len(weights)) + random.random()) / len(weights)
    return order[np.searchsorted(sums, steps * sums[-1])]
