"""Fisher's linear discriminant, as a classifier and as a projection."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva.errors import HepmvaError
from hepmva.methods.base import SHARED_OPTIONS
from hepmva.methods.events import Events, effective_size
from hepmva.methods.linear.gaussians import LEAST_VARIANCE, check_variances, principal_axes, shrunk
from hepmva.methods.linear.margins import MarginClassifier, coefficient_picture
from hepmva.methods.moments import blocks, class_moments
from hepmva.methods.preparation import (
    fit_preparation,
    in_input_units,
    output_names,
    shares_by_input,
)
from hepmva.models.form import Floats, Form
from hepmva.models.linear import Linear, class_scores
from hepmva.models.pipeline import pipeline
from hepmva.models.preparation import Preparation
from hepmva.pictures import Picture


class FisherDiscriminant(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MarginClassifier):
    """The best linear discriminant: for two classes, the direction S_W⁻¹(m₂ − m₁).

    Its probabilities are exact for Gaussian classes that share one covariance.

    Args:
        shrinkage: how far correlations within the classes are pulled to zero, from 0 to 1. It
            helps with few events per variable. ``"auto"`` estimates it from their errors.
        n_components: how many directions `transform` gives; by default, the classes less one.
        categorical_features: positions, names or a mask of columns that hold category codes.
        n_jobs: threads; by default, all.

    Attributes:
        coef_, intercept_: the log-odds (two classes) or class margins, in the inputs' units.
        feature_importances_: each input's share of |coefficient × width|.
        explained_variance_ratio_: each direction's share of the spread between the classes.
        shrinkage_: the shrinkage used.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "shrinkage": [None, StrOptions({"auto"}), Interval(Real, 0, 1, closed="both")],
        "n_components": [None, Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        *,
        shrinkage: float | str | None = None,
        n_components: int | None = None,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.shrinkage = shrinkage
        self.n_components = n_components
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def transform(self, X: ArrayLike) -> Floats:
        """Project onto the directions that best separate the classes, each of unit class width."""
        matrix = self._matrix(X)
        return self._projection.margins(matrix, self.n_jobs)

    def _train(self, events: Events) -> Form:
        preparation = fit_preparation(events)
        priors = events.class_shares()
        means, covariances = class_moments(preparation, events, events.n_classes)
        within = np.tensordot(priors, covariances, 1)
        check_variances(within, preparation, events, " within the classes")
        if isinstance(self.shrinkage, str):
            self.shrinkage_ = _best_shrinkage(preparation, events, means, within)
        else:
            self.shrinkage_ = self.shrinkage or 0.0
        variances, axes = principal_axes(shrunk(within, self.shrinkage_))
        whitening = axes / np.sqrt(variances)
        centre = priors @ means
        centroids = (means - centre) @ whitening
        slopes = whitening @ centroids.T
        offsets = np.log(priors) - np.square(centroids).sum(axis=1) / 2 - centre @ slopes
        scores = class_scores(slopes, offsets)

        directions = whitening @ self._separating_axes(centroids, priors)
        projection = Linear(len(centre), directions, -centre @ directions)
        self._projection = pipeline(preparation, projection)
        self._preparation = preparation
        self.coef_, self.intercept_ = in_input_units(
            preparation, scores.coefficients, scores.intercepts
        )
        widths = np.sqrt(np.abs(np.diag(within) + priors @ np.square(means - centre)))
        self._effects = scores.coefficients * widths[:, None]
        self.feature_importances_ = shares_by_input(preparation, np.abs(self._effects).sum(axis=1))
        return pipeline(preparation, scores)

    def _separating_axes(self, centroids: Floats, priors: Floats) -> Floats:
        """Return the principal axes of the whitened centroids; the last class lies high on each."""
        most = min(len(centroids) - 1, centroids.shape[1])
        self._n_features_out = self.n_components or most
        if self._n_features_out > most:
            raise HepmvaError(
                f"n_components is {self.n_components}, but these classes and variables have only "
                f"{most} separating directions. Lower it."
            )
        _, spreads, axes = np.linalg.svd(centroids * np.sqrt(priors)[:, None], full_matrices=False)
        ratios = spreads**2 / (np.sum(spreads**2) or 1)
        self.explained_variance_ratio_ = ratios[: self._n_features_out]
        axes = axes[: self._n_features_out].T
        return axes * np.where(centroids[-1] @ axes < 0, -1, 1)

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        terms = output_names(self._preparation, variables, self.categories_)
        return [coefficient_picture("Fisher coefficients", terms, self._effects, self.classes_)]


def _best_shrinkage(
    preparation: Preparation, events: Events, means: Floats, within: Floats
) -> float:
    """Return the correlations' summed variance over their summed squares (Ledoit and Wolf)."""
    widths = np.sqrt(np.maximum(np.diag(within), LEAST_VARIANCE))
    off_diagonal = ~np.eye(len(within), dtype=bool)
    squares = np.square(within / np.outer(widths, widths))[off_diagonal].sum()
    products = 0.0
    for rows, block in blocks(events.X):
        residuals = np.square((preparation.predict(block, 1) - means[events.y[rows]]) / widths)
        pairs = np.square(residuals.sum(axis=1)) - np.square(residuals).sum(axis=1)
        products += np.square(events.weights[rows]) @ pairs
    spread = products / np.square(events.weights).sum() - squares
    noise = spread / effective_size(events.weights)
    return float(np.clip(noise / squares, 0, 1)) if squares > 0 else 0.0
