"""The quadratic discriminant: one Gaussian per class, each with its own covariance."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval

from hepmva.methods.base import SHARED_OPTIONS
from hepmva.methods.events import Events, effective_size
from hepmva.methods.linear.gaussians import (
    LEAST_VARIANCE,
    check_variances,
    principal_axes,
)
from hepmva.methods.linear.margins import MOST_TERMS_DRAWN, MarginClassifier
from hepmva.methods.moments import class_moments
from hepmva.methods.preparation import fit_preparation, output_names
from hepmva.models.basis import Products
from hepmva.models.form import Form
from hepmva.models.linear import Linear, class_scores
from hepmva.models.pipeline import pipeline
from hepmva.models.preparation import NUMBER
from hepmva.pictures import Matrix, Picture

# Added to the variance of a 0/1 column. A Gaussian this wide has height 1, so a flag that a class
# never raises counts as a probability of 1, not as an infinite density.
_FLAG_VARIANCE = 1 / (2 * np.pi)


class QuadraticDiscriminant(MarginClassifier):
    """The best classifier for Gaussian classes that differ in their widths or correlations.

    Args:
        reg_param: how far each class's covariance of the standardised inputs is pulled to the
            unit matrix, from 0 to 1. It helps with few events per variable.
        categorical_features: positions, names or a mask of columns that hold category codes.
        n_jobs: threads; by default, all.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "reg_param": [Interval(Real, 0, 1, closed="both")],
    }

    def __init__(
        self,
        *,
        reg_param: float = 0.0,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.reg_param = reg_param
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def _train(self, events: Events) -> Form:
        preparation = fit_preparation(events)
        numbers, priors = preparation.roles == NUMBER, events.class_shares()
        means, covariances = class_moments(preparation, events, events.n_classes)
        n_classes, n_columns = means.shape
        for label, covariance in zip(self.classes_, covariances, strict=True):
            check_variances(covariance, preparation, events, f" in class {label}")
        self._preparation, self._means = preparation, means
        self._widths = np.sqrt(np.abs(covariances.diagonal(axis1=1, axis2=2)))
        covariances = (1 - self.reg_param) * covariances + self.reg_param * np.eye(n_columns)
        covariances += np.diag(np.where(numbers, 0, _FLAG_VARIANCE))
        pooled = np.tensordot(priors, covariances, 1)

        whitenings, offsets = [], np.log(priors)
        for number, covariance in enumerate(covariances):
            variances, axes = principal_axes(covariance)
            # Where a class does not vary at all, lend it one event's worth of the others' spread.
            spread = np.sum(axes * (pooled @ axes), axis=0)
            lent = spread / max(effective_size(events.weights[events.y == number]), 1)
            variances = np.where(variances > LEAST_VARIANCE, variances, np.maximum(lent, variances))
            whitenings.append(axes / np.sqrt(variances))
            offsets[number] -= np.log(variances).sum() / 2

        shifts = -np.einsum("km,kmn->kn", means, whitenings).ravel()
        pulls = np.arange(n_classes * n_columns)
        return pipeline(
            preparation,
            Linear(n_columns, np.hstack(whitenings), shifts),
            Products(len(pulls), np.column_stack([pulls, pulls])),
            class_scores(np.repeat(np.eye(n_classes), n_columns, axis=0) / -2, offsets),
        )

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        names = output_names(self._preparation, variables, self.categories_)
        contrasts = np.ptp(self._means, axis=0) + np.ptp(self._widths, axis=0)
        shown = np.argsort(-contrasts, kind="stable")[:MOST_TERMS_DRAWN]
        return [
            Matrix(
                title=f"Fitted Gaussians: {quantity}",
                caption=f"Each class's {quantity}, with the variables in which the classes differ "
                "most at the top. The discriminant also uses each class's correlations.",
                rows=[names[column] for column in shown],
                columns=list(map(str, self.classes_)),
                values=values.T[shown],
                value_label="Standard deviations of the whole sample",
            )
            for quantity, values in (("means", self._means), ("widths", self._widths))
        ]
