"""Principal component analysis with signed weights."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, RealNotInt
from sklearn.utils.validation import check_is_fitted

from hepmva.errors import HepmvaError
from hepmva.methods.base import SHARED_OPTIONS, Estimator
from hepmva.methods.columns import to_matrix
from hepmva.methods.events import Events, effective_size
from hepmva.methods.moments import prepared_moments
from hepmva.methods.preparation import fit_preparation, output_names
from hepmva.models.form import Floats, Form
from hepmva.models.linear import Linear
from hepmva.models.pipeline import pipeline
from hepmva.models.preparation import NUMBER
from hepmva.pictures import Curves, Matrix, Picture, Series

_COMPONENTS_DRAWN, _VARIABLES_DRAWN = 8, 25


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Finds the directions of largest weighted variance, and projects onto them.

    Args:
        n_components: how many to keep; or, below 1, the share of the variance that they must
            explain. By default, all.
        standardize: whether to divide each input by its width first, so that units do not matter.
            False gives scikit-learn's PCA.
        whiten: whether to scale each component to unit variance.
        categorical_features: positions, names or a mask of columns that hold category codes.
        n_jobs: threads; by default, all.

    Attributes:
        components_: ``(n_components_, len(terms_))`` unit vectors.
        terms_: the inputs that vary, with a column more for each category and "is missing" flag.
        explained_variance_, explained_variance_ratio_: of each component, falling.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "n_components": [
            None,
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="neither"),
        ],
        "standardize": ["boolean"],
        "whiten": ["boolean"],
    }

    def __init__(
        self,
        n_components: float | None = None,
        *,
        standardize: bool = True,
        whiten: bool = False,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.whiten = whiten
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def transform(self, X: ArrayLike) -> Floats:
        """Return each row's components."""
        return self._score(X).reshape(-1, self.n_components_)

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """Return the inputs that these components stand for. Categories come back as NaN."""
        check_is_fitted(self)
        preparation = self._preparation
        prepared = to_matrix(X, {}) * self._widths @ self.components_ + self._mean
        inputs = np.tile(self._constants, (len(prepared), 1))
        numbers = self._numbers()
        values = prepared[:, numbers] / preparation.factors[numbers] + preparation.centres[numbers]
        inputs[:, preparation.sources[numbers]] = values
        return inputs

    def _train(self, events: Events) -> Form:
        preparation = fit_preparation(events, self.standardize)
        mean, covariance = prepared_moments(preparation, events)
        variances, axes = components(covariance)
        if variances[-1] < -1e-9 * variances[0]:
            self.notes_.append(
                "Negative weights give some direction a negative variance, which counts as zero."
            )
        n_events = max(effective_size(events.weights), 2)
        variances = np.maximum(variances, 0) * n_events / (n_events - 1)
        self._ratios = variances / (variances.sum() or 1)
        self.n_components_ = self._n_features_out = count = self._count(events.X.shape[1])
        self.components_ = axes[:, :count].T
        self.explained_variance_ = variances[:count]
        self.explained_variance_ratio_ = self._ratios[:count]
        self.terms_ = output_names(preparation, self._variable_names(), self.categories_)
        self._preparation, self._mean = preparation, mean
        self._constants = np.full(events.X.shape[1], np.nan)
        for column in np.setdiff1d(
            np.flatnonzero(~events.categorical), preparation.sources[self._numbers()]
        ):
            self._constants[column] = np.fmax.reduce(events.X[:, column])
        whitened = self.whiten & (variances[:count] > 1e-12 * variances[0])
        self._widths = np.where(whitened, np.sqrt(variances[:count]), 1)
        projection = self.components_.T / self._widths
        return pipeline(preparation, Linear(len(mean), projection, -mean @ projection))

    def _numbers(self) -> NDArray[np.bool_]:
        """Mark the terms that are numbers which vary."""
        return (self._preparation.roles == NUMBER) & (self._preparation.factors > 0)

    def _count(self, n_inputs: int) -> int:
        most = len(self._ratios)
        if self.n_components is None:
            return most
        if isinstance(self.n_components, Real) and self.n_components < 1:
            return min(int(np.searchsorted(np.cumsum(self._ratios), self.n_components)) + 1, most)
        if self.n_components > most:
            raise HepmvaError(
                f"n_components is {self.n_components}, but the {n_inputs} feature(s) vary in only "
                f"{most} direction(s). Lower it."
            )
        return int(self.n_components)

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        numbers = np.arange(len(self._ratios)) + 1
        scree = Curves(
            title="Scree plot",
            caption="The share of the variance that each component explains. Components past "
            "the bend add little.",
            x_label="Component",
            y_label="Share of the variance",
            series=[
                Series("each", numbers, self._ratios, "points"),
                Series("up to this one", numbers, np.cumsum(self._ratios)),
            ],
            mark_x=self.n_components_ if self.n_components_ < len(numbers) else None,
        )
        names = output_names(self._preparation, variables, self.categories_)
        leading = self.components_[:_COMPONENTS_DRAWN].T
        shown = np.sort(np.argsort(-np.square(leading).sum(axis=1))[:_VARIABLES_DRAWN])
        loadings = Matrix(
            title="What the components are made of",
            caption="Each column is a direction of unit length.",
            rows=[names[term] for term in shown],
            columns=[f"PC{number}" for number in numbers[: leading.shape[1]]],
            values=leading[shown],
            value_label="Loading",
        )
        return [scree, loadings]


def components(covariance: Floats) -> tuple[Floats, Floats]:
    """Return falling variances and, as columns, their axes with the largest entry positive."""
    variances, axes = np.linalg.eigh(covariance)
    largest = axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))]
    return variances[::-1], (axes * np.sign(largest))[:, ::-1]
