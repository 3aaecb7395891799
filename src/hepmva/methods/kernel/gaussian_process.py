"""Gaussian processes: regression with predictive errors, and classification."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval

from hepmva.compute.kernel_functions import Kernel
from hepmva.errors import HepmvaError
from hepmva.methods.base import SHARED_OPTIONS, Estimator, Regressor
from hepmva.methods.events import Events, unit_weights
from hepmva.methods.kernel import losses
from hepmva.methods.kernel.base import prepare_positive, standardised_targets, target_columns
from hepmva.methods.kernel.evidence import Settings, best_settings
from hepmva.methods.kernel.landmarks import Landmarks, least_squares, minimise
from hepmva.methods.kernel.pictures import relevance_picture
from hepmva.methods.linear.margins import MarginClassifier
from hepmva.methods.preparation import output_names, shares_by_input
from hepmva.methods.thinning import thinned
from hepmva.models.density import Shares
from hepmva.models.form import Form
from hepmva.models.kernel import GaussianProcess, KernelSum
from hepmva.models.pipeline import pipeline
from hepmva.models.preparation import Preparation
from hepmva.pictures import Picture

_POSITIVE = Interval(Real, 0, None, closed="neither")


class _Process(Estimator):
    """Chooses the covariance and the landmarks."""

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "length_scale": [None, _POSITIVE, "array-like"],
        "amplitude": [None, _POSITIVE],
        "n_landmarks": [Interval(Integral, 1, 5000, closed="both")],
        "n_tuning_events": [Interval(Integral, 10, 10_000, closed="both")],
    }

    _preparation: Preparation

    def __init__(
        self,
        *,
        length_scale: ArrayLike | None = None,
        amplitude: float | None = None,
        n_landmarks: int = 1000,
        n_tuning_events: int = 1000,
        categorical_features: ArrayLike | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.length_scale = length_scale
        self.amplitude = amplitude
        self.n_landmarks = n_landmarks
        self.n_tuning_events = n_tuning_events
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _tune(self, events: Events, noise: float | None, rng: np.random.Generator) -> Settings:
        # Each class costs a cubic solve of its own.
        n_solves = events.n_classes if events.n_classes > 2 else 1
        sample = thinned(events, int(self.n_tuning_events / np.cbrt(n_solves)), rng)
        # One row per event: copies agree so well that they would pass for an absence of noise.
        _, rows = np.unique(sample.inner_folds(len(sample), 0), return_index=True)
        sample = replace(sample.take(rows), weights=unit_weights(sample.weights[rows]))
        given = np.array([*self._given_lengths(), self.amplitude, noise], float)
        settings = best_settings(sample, given)
        self.length_scale_, self.amplitude_ = settings.length_scales, settings.amplitude
        self.feature_importances_ = shares_by_input(self._preparation, settings.scales)
        return settings

    def _given_lengths(self) -> Any:
        """Return a length scale for each prepared column, or NaN if they are to be fitted."""
        if self.length_scale is None:
            return np.full(self._preparation.n_outputs, np.nan)
        lengths = np.atleast_1d(self.length_scale)
        fits = lengths.shape in ((1,), (self.n_features_in_,)) and lengths.dtype.kind in "iuf"
        if not fits or not np.all((lengths > 0) & np.isfinite(lengths)):
            raise HepmvaError(
                f"length_scale is {self.length_scale!r}. Give one positive number, or one for "
                f"each of the {self.n_features_in_} variables."
            )
        return np.broadcast_to(lengths, self.n_features_in_)[self._preparation.sources]

    def _landmarks(self, points: Any, events: Events, rng: np.random.Generator) -> Landmarks:
        basis = Landmarks(Kernel(), points, events.weights, self.n_landmarks, rng)
        self.is_exact_ = len(events) <= self.n_landmarks
        if not self.is_exact_:
            self.notes_.append(
                f"With more than {self.n_landmarks:,} events, the process is built on "
                f"{len(basis):,} landmark events, and fitted to all."
            )
        return basis

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        names = output_names(self._preparation, variables, self.categories_)
        return [relevance_picture(names, self.length_scale_)]


class GaussianProcessClassifier(_Process, MarginClassifier):
    """Classification whose log-odds are the most probable function under a Gaussian process.

    With more than two classes, each is fitted against the rest and the results are normalised.

    Args:
        length_scale: of the Gaussian covariance, in standard deviations: one number, or one per
            variable. By default each is fitted by the marginal likelihood.
        amplitude: the prior standard deviation of the log-odds; by default fitted too.
        n_landmarks: the most events that the function is built on. Up to this many it is exact.
        n_tuning_events: how many events the marginal likelihood sees. Its cost is cubic.
        categorical_features: positions, names or a mask of columns that hold category codes.
        random_state: the seed of the tuning events and landmarks.
        n_jobs: threads; by default, all.

    Attributes:
        length_scale_, amplitude_: the values used, with a length for each prepared column.
        feature_importances_: each input's share of the inverse length scales.
        is_exact_: whether every event could be a landmark.
    """

    def _train(self, events: Events) -> Form:
        rng = np.random.default_rng(self._seed())
        self._preparation, prepared, _ = prepare_positive(events, self.notes_, self.n_jobs)
        settings = self._tune(prepared, 1.0, rng)
        points, signs = prepared.X * settings.scales, target_columns(prepared)
        basis = self._landmarks(points, prepared, rng)
        costs = prepared.weights * settings.amplitude**2
        coefficients, zeros = minimise(
            basis, losses.logistic, points, signs, costs, False, rng, self.n_jobs
        )
        odds = KernelSum(
            points.shape[1], settings.scales, basis.points, coefficients, zeros, link="logistic"
        )
        if events.n_classes == 2:
            return pipeline(self._preparation, odds)
        equal = np.ones(events.n_classes)
        normalised = Shares(len(equal), priors=equal, floor=1e-12, sharpness=1.0, offsets=0 * equal)
        return pipeline(self._preparation, odds, normalised)


class GaussianProcessRegressor(_Process, Regressor):
    """Regression with an error on each prediction. Several targets share one covariance.

    Args:
        noise: the scatter of an event of typical weight about the function; by default fitted.
            It and ``amplitude`` are in units of the target's standard deviation.

    The other options and attributes are those of `GaussianProcessClassifier`.

    Attributes:
        noise_: the noise used.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = _Process._parameter_constraints | {
        "noise": [None, Interval(Real, 1e-4, None, closed="left")],
    }

    def __init__(
        self,
        *,
        length_scale: ArrayLike | None = None,
        amplitude: float | None = None,
        noise: float | None = None,
        n_landmarks: int = 1000,
        n_tuning_events: int = 1000,
        categorical_features: ArrayLike | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            length_scale=length_scale,
            amplitude=amplitude,
            n_landmarks=n_landmarks,
            n_tuning_events=n_tuning_events,
            categorical_features=categorical_features,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.noise = noise

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Return the predictions and, if asked, a new event's standard deviation about them."""
        predicted = super().predict(X)
        if not return_std:
            return predicted
        return predicted, self._shaped(self.form_.extras(self._matrix(X), self.n_jobs)["error"])

    def _train(self, events: Events) -> Form:
        rng = np.random.default_rng(self._seed())
        self._preparation, prepared, _ = prepare_positive(events, self.notes_, self.n_jobs)
        prepared, means, widths = standardised_targets(prepared)
        settings = self._tune(prepared, self.noise, rng)
        self.noise_ = settings.noise
        points = prepared.X * settings.scales
        basis = self._landmarks(points, prepared, rng)
        noise = (settings.noise / settings.amplitude) ** 2
        parameters, curvature = least_squares(
            basis, points, prepared.y, prepared.weights / noise, self.n_jobs
        )
        coefficients = basis.coefficients(parameters) * widths
        mean = KernelSum(points.shape[1], settings.scales, basis.points, coefficients, means)
        # Along each axis, the data remove the share 1 − 1 / curvature of the prior variance.
        curvatures, axes = np.linalg.eigh(curvature)
        removed = np.sqrt(1 - 1 / np.maximum(curvatures, 1))
        (explained,) = linalg.qr((axes * removed).T @ basis.whitening, mode="r")
        process = GaussianProcess(
            mean.n_inputs, mean, explained, settings.amplitude * widths, noise
        )
        return pipeline(self._preparation, process)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
