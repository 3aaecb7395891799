"""A fitted estimator or a loaded model, bound to the rows that it is to be explained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier

from hepmva.deploy import Model
from hepmva.errors import HepmvaError, suggest
from hepmva.interop.foreign import foreign_form
from hepmva.interop.recognition import foreign_library
from hepmva.interop.scikit_learn import scikit_learn_form
from hepmva.methods.base import Estimator
from hepmva.methods.columns import categorical_mask, column_names, to_matrix
from hepmva.methods.guests import Unsaved
from hepmva.models.folds import FoldRule
from hepmva.models.form import Floats, Form, Inputs


@dataclass(frozen=True)
class Scoring:
    """Rows, and the forms that score them. A row keeps its form however its values are changed.

    Attributes:
        folds: each row's place in ``forms``.
        classes: in the order of the scores; empty in a regression.
        categories: by position, each categorical column's labels, or none for plain codes.
        if_missing: if set, the score of a row with a missing value.
    """

    X: Inputs
    names: Sequence[str]
    forms: Sequence[Form]
    folds: NDArray[np.integer]
    classes: Sequence[Any] = ()
    categories: Mapping[int, Sequence[str]] = field(default_factory=dict)
    if_missing: float | None = None
    n_jobs: int | None = None

    @classmethod
    def of(cls, model: Any, X: Any, event: Any = None, n_jobs: int | None = None) -> "Scoring":
        """Read ``X`` as the model's own ``predict`` would. A keyed model needs ``event``."""
        if isinstance(model, Model):
            chain = model.chain
            matrix, routes, _ = model._rows(X, event, None)
            labels = {at: one.labels for at, one in enumerate(chain.recipe.variables) if one.labels}
            folds = _one_fold(matrix) if routes is None or len(chain.forms) == 1 else routes
            scoring = cls(matrix, model.variables, chain.forms, folds, chain.classes, labels)
            return replace(scoring, if_missing=chain.if_missing, n_jobs=n_jobs)
        if not hasattr(model, "__sklearn_tags__"):
            raise HepmvaError(
                f"Cannot explain a {type(model).__name__}. Give a fitted estimator, or a model "
                "from hepmva.load."
            )
        classes = list(getattr(model, "classes_", ())) if is_classifier(model) else []
        if isinstance(model, Estimator):
            matrix, names, form = model._matrix(X), model._variable_names(), model.form_
            mask = categorical_mask(model._declared_categories(), names, model.categories_)
            labels = {int(at): model.categories_.get(int(at), ()) for at in np.flatnonzero(mask)}
        else:
            wanted = getattr(model, "feature_names_in_", None)
            matrix, labels = to_matrix(X, {}, wanted), {}
            given = column_names(X) if wanted is None or column_names(X) is None else wanted
            names = [f"x{at}" for at in range(matrix.shape[1])] if given is None else list(given)
            form = Unsaved(matrix.shape[1], model, len(classes))
        return cls(matrix, names, (form,), _one_fold(matrix), classes, labels, n_jobs=n_jobs)

    @classmethod
    def rows_for(cls, model: Any, X: Any) -> Inputs:
        """Return only the matrix, for which no model needs event keys."""
        if isinstance(model, Model):
            chain = model.chain
            recipe = replace(chain.recipe, folds=FoldRule())
            model = Model(replace(chain, recipe=recipe, forms=chain.forms[:1]))
        return cls.of(model, X).X

    def take(self, rows: NDArray) -> "Scoring":
        return replace(self, X=self.X[rows], folds=self.folds[rows])

    def scores(self, X: Inputs) -> Floats:
        """Score a changed copy of the rows. The result has a column per output."""
        if len(self.forms) == 1:
            scores = self.forms[0].predict(X, self.n_jobs).reshape(len(X), -1)
        else:
            parts = [
                form.predict(X[rows], self.n_jobs).reshape(len(rows), -1)
                for form, rows in self.by_fold()
            ]
            scores = np.empty((len(X), parts[0].shape[1]))
            scores[np.argsort(self.folds, kind="stable")] = np.concatenate(parts)
        if self.if_missing is not None:
            scores[np.isnan(X).any(axis=1)] = self.if_missing
        return scores

    def by_fold(self) -> list[tuple[Form, NDArray[np.intp]]]:
        """Return each form that has rows, with their numbers."""
        return [(self.forms[k], np.flatnonzero(self.folds == k)) for k in np.unique(self.folds)]

    def class_numbers(self, y: ArrayLike) -> NDArray[np.intp]:
        """Return each row's place in ``classes``. Named classes may be given as their places."""
        labels, rows = np.unique(np.asarray(y), return_inverse=True)
        places: dict[Any, int] = {}
        if isinstance(self.classes[0], str):
            places = {place: place for place in range(len(self.classes))}
        for place, name in enumerate(self.classes):
            places |= {name: place, str(name): place}
        found = [places.get(str(label), places.get(label)) for label in labels]
        if len(set(found) - {None}) < len(found):
            raise HepmvaError(
                f"y holds {', '.join(map(str, labels[:8]))}, but the model's classes are "
                f"{', '.join(map(str, self.classes))}. Give those."
            )
        return np.array(found, np.intp)[rows]


def converted(form: Form) -> Form:
    """Return another library's estimator as a form of plain arrays, and our own as it is."""
    if not isinstance(form, Unsaved):
        return form
    return (foreign_form if foreign_library(form.estimator) else scikit_learn_form)(form.estimator)


def column_of(variable: str | int, names: Sequence[str]) -> int:
    """Return the position of a variable that is given by name or by position."""
    if variable in names:
        return names.index(variable)
    if isinstance(variable, int | np.integer) and 0 <= variable < len(names):
        return int(variable)
    raise HepmvaError(f"There is no variable {variable!r}. {suggest(str(variable), names)}")


def _one_fold(matrix: Inputs) -> NDArray[np.intp]:
    return np.zeros(len(matrix), np.intp)
