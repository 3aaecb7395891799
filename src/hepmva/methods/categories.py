"""A different method and variable list in each region of the inputs, as one estimator."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from hepmva.errors import HepmvaError, suggest
from hepmva.expressions import parse
from hepmva.methods.base import SHARED_OPTIONS, Estimator, class_columns
from hepmva.methods.events import Events
from hepmva.models.basis import Formulas
from hepmva.models.form import Floats, Form
from hepmva.models.joining import Regions
from hepmva.models.pipeline import pipeline
from hepmva.pictures import Picture, Table

_EVERYWHERE = "1"


class Categories(Estimator):
    """Scores each event with the method of the first category whose cut it passes.

    Each method trains with the weights as they are given, not balanced anew. So a score is a
    probability in the class mix of the whole sample, and means the same in every category.

    Example:
        Categories([("abs(eta) <= 1.3", FisherDiscriminant(), ["a", "b"]), (None, NaiveBayes())])

    Args:
        categories: each is ``(cut, estimator)`` or ``(cut, estimator, variables)``. A cut is an
            expression in the columns' names, or None for all events that are left. The
            estimators are all classifiers or all regressors, and get all columns by default.
        categorical_features: the columns that hold category codes.
        n_jobs: threads, for the estimators too.

    Attributes:
        estimators_: the fitted method of each category.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "categories": [list, tuple]
    }

    def __init__(
        self,
        categories: Sequence[Sequence[Any]],
        *,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.categories = categories
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def check_options(self) -> None:
        super().check_options()
        if not self.categories or not all(map(_is_category, self.categories)):
            raise HepmvaError(
                "Give a list of categories, each (cut, estimator) or (cut, estimator, variables), "
                "with a hepmva estimator."
            )
        if any(cut is None for cut, *_ in self.categories[:-1]):
            raise HepmvaError("A category with no cut takes all events that are left. Put it last.")
        kinds = {get_tags(estimator).estimator_type for _, estimator, *_ in self.categories}
        if kinds not in ({"classifier"}, {"regressor"}):
            raise HepmvaError("The categories' methods must be all classifiers or all regressors.")
        for _, estimator, *_ in self.categories:
            estimator.check_options()

    def predict(self, X: ArrayLike) -> NDArray:
        """Return each row's most probable class, or its targets."""
        scores = self._score(X)
        if is_classifier(self):
            return self.classes_[class_columns(scores).argmax(axis=1)]
        return self._checker._shaped(scores)

    @available_if(is_classifier)
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return one column of probabilities per class, in the order of ``classes_``."""
        return class_columns(self._score(X))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy, or R²."""
        mixin = ClassifierMixin if is_classifier(self) else RegressorMixin
        return mixin.score(self, X, y, sample_weight)

    def _targets(self, y: Any, weights: Floats, present: slice | NDArray) -> NDArray:
        self._checker = clone(self.categories[0][1])
        targets = self._checker._targets(y, weights, present)
        if is_classifier(self):
            self.classes_, self.class_prior_ = self._checker.classes_, self._checker.class_prior_
        return targets

    def _train(self, events: Events) -> Form:
        names = events.names
        self._cuts = [cut or _EVERYWHERE for cut, *_ in self.categories]
        self._columns = tuple(_columns(names, *rest) for _, _, *rest in self.categories)
        texts = tuple(cut for cut in self._cuts if cut not in names)
        for column in (column for text in texts for column in parse(text).columns):
            _columns(names, [column])
        formulas = Formulas(len(names), names, texts)
        flags = tuple((*names, *texts).index(cut) for cut in self._cuts)
        inside = formulas.predict(events.X)[:, flags] > 0.5
        regions = np.where(inside.any(axis=1), inside.argmax(axis=1), -1)
        self._sizes = np.bincount(regions + 1, minlength=len(flags) + 1)[1:]
        self.estimators_ = [
            self._fit_category(number, events.take(np.flatnonzero(regions == number)))
            for number in range(len(flags))
        ]
        forms = tuple(estimator.form_ for estimator in self.estimators_)
        otherwise = self._score_outside(events, regions < 0)
        joined = Regions(len(names) + len(texts), forms, self._columns, flags, otherwise)
        return pipeline(formulas, joined) if texts else joined

    def _fit_category(self, number: int, events: Events) -> Any:
        method, columns = clone(self.categories[number][1]), list(self._columns[number])
        label = f"Category {number + 1} ({self._cut_text(number)})"
        cure = "Widen its cut, or merge it with another. An event goes to the first that it passes."
        if not len(events):
            raise HepmvaError(f"{label} has no events to train on. {cure}")
        if events.n_classes:
            if not (np.bincount(events.y, events.weights, events.n_classes) > 0).all():
                raise HepmvaError(f"{label} lacks a positive weight of some class. {cure}")
            y = self.classes_[events.y]
        else:
            y = self._checker._shaped(events.y)
        settings = {
            "n_jobs": self.n_jobs,
            "categorical_features": np.flatnonzero(events.categorical[columns]).tolist(),
        }
        known = method.get_params(deep=False)
        method.set_params(**{key: it for key, it in settings.items() if it and key in known})
        names = [events.names[column] for column in columns]
        try:
            method.fit(events.X[:, columns], y, events.weights, events.groups, names)
        except HepmvaError as error:
            raise HepmvaError(f"{label}: {error}") from None
        self.notes_ += [f"{label}: {note}" for note in method.notes_]
        return method

    def _score_outside(self, events: Events, outside: NDArray[np.bool_]) -> Floats:
        """Return the mean answer outside the categories, pulled by one event to that of all."""
        answers = np.eye(events.n_classes)[events.y] if events.n_classes else events.y
        weights = events.weights[:, None] * ~np.isnan(answers)
        sums = weights * np.nan_to_num(answers)
        overall = sums.sum(axis=0) / weights.sum(axis=0)
        if outside.any():
            self.notes_.append("Some events are in no category. They all get the same score.")
        there = weights[outside].sum(axis=0)
        mean = np.where(
            there > 0, (sums[outside].sum(axis=0) + overall) / (abs(there) + 1), overall
        )
        if not events.n_classes:
            return mean
        shares = np.maximum(mean, 0) / np.maximum(mean, 0).sum()
        return shares[1:] if events.n_classes == 2 else shares

    def _cut_text(self, number: int) -> str:
        return self.categories[number][0] or "the rest"

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        rows: list[list[str | float]] = []
        pictures: list[Picture] = []
        for number, (method, columns) in enumerate(
            zip(self.estimators_, self._columns, strict=True)
        ):
            names = [variables[column] for column in columns]
            kind = type(getattr(method, "estimator_", method)).__name__
            size = int(self._sizes[number])
            rows.append([str(number + 1), self._cut_text(number), kind, ", ".join(names), size])
            labels = enumerate(map(self.categories_.get, columns))
            method.categories_ = {place: known for place, known in labels if known}
            if is_classifier(self):
                method.classes_ = self.classes_
            pictures += [
                replace(one, title=f"Category {number + 1}: {one.title}")
                for one in method.pictures(names)
            ]
        table = Table(
            title="Categories",
            caption="An event is scored by the method of the first category that it passes.",
            columns=["Category", "Cut", "Method", "Variables", "Training rows"],
            rows=rows,
        )
        return [table, *pictures]

    def __sklearn_tags__(self) -> Tags:
        of_parts = [get_tags(estimator) for _, estimator, *_ in self.categories]
        tags = deepcopy(of_parts[0])
        tags.transformer_tags = None
        tags.target_tags.multi_output = all(part.target_tags.multi_output for part in of_parts)
        if tags.classifier_tags:
            tags.classifier_tags.multi_class = all(
                part.classifier_tags and part.classifier_tags.multi_class for part in of_parts
            )
        return tags


def _is_category(entry: Any) -> bool:
    is_listed = isinstance(entry, list | tuple) and len(entry) in (2, 3)
    return is_listed and isinstance(entry[0], str | None) and isinstance(entry[1], Estimator)


def _columns(names: Sequence[str], wanted: Sequence[str] | str | None = None) -> tuple[int, ...]:
    chosen = [wanted] if isinstance(wanted, str) else list(names if wanted is None else wanted)
    for name in chosen:
        if name not in names:
            hint = suggest(str(name), names)
            raise HepmvaError(f"A category uses {name!r}, which is not a column. {hint}")
    return tuple(map(names.index, chosen))
