"""The scikit-learn protocol, written once. A method only implements ``_train``."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from hepmva.errors import HepmvaError
from hepmva.methods.blas import serial_blas
from hepmva.methods.columns import categorical_mask, column_names, find_labels, to_matrix
from hepmva.methods.events import Events, unit_weights
from hepmva.models.form import Floats, Form, Inputs
from hepmva.pictures import Picture

# For ``_parameter_constraints``: the options that mean the same in every method that has them.
SHARED_OPTIONS: dict[str, Any] = {
    "categorical_features": [None, "array-like"],
    "n_jobs": [None, Integral],
    "random_state": ["random_state"],
}


class Estimator(BaseEstimator, ABC):
    """Checks the input, trains, and keeps the result as a fitted form.

    Subclasses list their options' allowed values in ``_parameter_constraints``, in scikit-learn's
    notation, and call these options ``n_jobs``, ``random_state`` and ``categorical_features``
    where they have them.

    Attributes:
        form_: the fitted `Form`, which is all that predicting and saving need.
        categories_: for each text column's position, its labels; a label's code is its index.
        notes_: sentences for the report about how the training went.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {}

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        variables: Sequence[str] | None = None,
    ) -> Self:
        """Train on events with signed weights.

        Args:
            X: one row per event (array, pandas, polars, awkward or dict); NaN is missing.
            y: the classes or targets.
            sample_weight: negative weights subtract, and their overall scale does not matter.
            groups: event keys. Rows of one event stay together in every inner split.
            variables: names for the columns, if ``X`` is a plain array.
        """
        self.check_options()
        self.__dict__.pop("form_", None)  # A refit that fails must not leave half of the old model.
        self.categories_ = find_labels(X)
        matrix = to_matrix(X, self.categories_)
        self._remember_columns(column_names(X) if variables is None else variables, matrix)
        weights = _checked_weights(sample_weight, len(matrix))
        if y is None and self.__sklearn_tags__().target_tags.required:
            raise HepmvaError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        present = slice(None) if weights.all() else weights != 0
        try:
            targets = self._targets(y, weights, present)
        except ValueError as error:
            raise HepmvaError(str(error)) from None
        keys = None if groups is None else _checked_keys(groups, len(matrix))[present]
        declared = self._declared_categories()
        events = Events(
            X=matrix[present],
            y=targets,
            weights=unit_weights(weights[present]),
            groups=keys,
            n_classes=len(getattr(self, "classes_", ())),
            categorical=categorical_mask(declared, self._variable_names(), self.categories_),
            names=tuple(self._variable_names()),
        )
        self.notes_: list[str] = []
        with serial_blas():
            self.form_ = self._train(events)
        return self

    def check_options(self) -> None:
        """Raise `HepmvaError` for an option that is wrong whatever the data."""
        try:
            self._validate_params()
        except ValueError as error:
            raise HepmvaError(str(error)) from None

    def pictures(self, variables: Sequence[str] | None = None) -> list[Picture]:
        """Return what this method adds to a report, as plain data."""
        check_is_fitted(self)
        return self._pictures(self._variable_names() if variables is None else list(variables))

    @abstractmethod
    def _train(self, events: Events) -> Form:
        """Return the fitted form. Whatever else is learned goes into attributes."""

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        return []

    def _targets(self, y: Any, weights: Floats, present: slice | NDArray) -> NDArray:
        """Check ``y`` and return it for the rows that are present, as `Events` wants it."""
        _check_positive_sum(weights)
        return np.empty((len(weights), 0))[present]

    def _declared_categories(self) -> Any:
        return getattr(self, "categorical_features", None)

    def _remember_columns(self, names: Sequence[Any] | None, matrix: Inputs) -> None:
        self.n_features_in_ = matrix.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if names is None or not all(isinstance(name, str) for name in names):
            return
        if len(names) != self.n_features_in_:
            raise HepmvaError(
                f"variables has {len(names)} names. Give one per column: {self.n_features_in_}."
            )
        self.feature_names_in_ = np.array(names, object)

    def _matrix(self, X: Any) -> Inputs:
        """Return rows to score as a matrix, with the columns that training had."""
        check_is_fitted(self)
        matrix = to_matrix(X, self.categories_, getattr(self, "feature_names_in_", None))
        if matrix.shape[1] != self.n_features_in_:
            raise HepmvaError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Give the columns of the training."
            )
        return matrix

    def _score(self, X: ArrayLike) -> Floats:
        matrix = self._matrix(X)
        return self.form_.predict(matrix, getattr(self, "n_jobs", None))

    def _variable_names(self) -> list[str]:
        unnamed = (f"x{column}" for column in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", unnamed))

    def _seed(self) -> int:
        return int(check_random_state(getattr(self, "random_state", 0)).randint(2**31))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "form_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    """An estimator whose form gives class probabilities."""

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return one column of probabilities per class, in the order of ``classes_``."""
        return class_columns(self._score(X))

    def predict(self, X: ArrayLike) -> NDArray:
        """Return each row's most probable class."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def _targets(self, y: Any, weights: Floats, present: slice | NDArray) -> NDArray:
        labels = column_or_1d(
            check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True
        )
        check_consistent_length(labels, weights)
        labels = labels[present]
        self.classes_ = np.unique(labels)
        check_classification_targets(np.repeat(self.classes_, 2))  # Cheaper than on every row.
        if len(self.classes_) < 2:
            raise HepmvaError(
                f"Only one class ({self.classes_[0]}) has events with a weight. A classifier "
                "needs at least two classes: check y and sample_weight."
            )
        numbers = np.searchsorted(self.classes_, labels).astype(np.int32)
        sums = np.bincount(numbers, weights[present])
        cancelled = np.flatnonzero(_cancels(sums, np.bincount(numbers, np.abs(weights[present]))))
        if len(cancelled):
            raise HepmvaError(
                f"The weights of class {self.classes_[cancelled[0]]} sum to "
                f"{sums[cancelled[0]]:.6g}. Each class needs a positive sum: check its weights, "
                "or add events."
            )
        self.class_prior_ = sums / sums.sum()
        return numbers


class Regressor(RegressorMixin, Estimator):
    """An estimator whose form gives one or several targets."""

    _takes_missing_targets: ClassVar[bool] = False

    def predict(self, X: ArrayLike) -> Floats:
        """Return the predicted targets, shaped as they were in training."""
        return self._shaped(self._score(X))

    def _shaped(self, scores: Floats) -> Floats:
        return scores.reshape(len(scores), *self._target_shape)

    def _targets(self, y: Any, weights: Floats, present: slice | NDArray) -> NDArray:
        finite = "allow-nan" if self._takes_missing_targets else True
        targets = check_array(
            y, ensure_2d=False, dtype=np.float64, ensure_all_finite=finite, input_name="y"
        )
        if not self.__sklearn_tags__().target_tags.multi_output:
            targets = column_or_1d(targets, warn=True)
        check_consistent_length(targets, weights)
        if np.isnan(targets[present]).all(axis=0).any():
            raise HepmvaError("Input y contains NaN in every row of a target. Leave that one out.")
        _check_positive_sum(weights)
        self._target_shape = targets.shape[1:]
        return targets.reshape(len(targets), -1)[present]


def class_columns(scores: Floats) -> Floats:
    """Widen a two-class form's flat score to one column per class."""
    return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores


def _checked_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    weights = np.asarray(1 if sample_weight is None else sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise HepmvaError(f"sample_weight has shape {weights.shape}. Give one per row: {n_rows}.")
    if not np.isfinite(weights).all():
        row = np.argmin(np.isfinite(weights))
        raise HepmvaError(f"sample_weight is {weights[row]} in row {row}. Mend or drop that row.")
    if not weights.any():
        raise HepmvaError("Every sample_weight is zero, so there is nothing to train on.")
    return weights


def _cancels(net: Any, gross: Any) -> Any:
    """Tell whether a sum of weights is negative, or zero within the rounding of `unit_weights`."""
    return net <= 1e-7 * gross


def _check_positive_sum(weights: Floats) -> None:
    if _cancels(weights.sum(), np.abs(weights).sum()):
        raise HepmvaError(
            f"The weights sum to {weights.sum():.6g}. Training needs a positive sum: "
            "check sample_weight, or add events."
        )


def _checked_keys(groups: ArrayLike, n_rows: int) -> NDArray[np.uint64]:
    keys = np.asarray(groups)
    if keys.shape != (n_rows,):
        raise HepmvaError(f"groups has shape {keys.shape}. Give one key per row: {n_rows}.")
    if keys.dtype.kind not in "iu":
        keys = np.unique(keys, return_inverse=True)[1]
    return keys.astype(np.uint64, copy=False)
