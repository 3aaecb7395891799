"""Any classifier with its score mapped to true probabilities, as one estimator and one form."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit
from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva import progress
from hepmva.errors import HepmvaError
from hepmva.interop.lowering import split_link
from hepmva.methods.base import SHARED_OPTIONS, Classifier
from hepmva.methods.events import Events, effective_size
from hepmva.methods.guests import as_estimator
from hepmva.methods.kernel.calibration import calibrate
from hepmva.methods.refitting import fitted_copy
from hepmva.methods.resampling import without_negative_weights
from hepmva.models.elementwise import Elementwise, scaled
from hepmva.models.form import Floats, Form
from hepmva.models.linear import Linear
from hepmva.models.piecewise import Curve, Piecewise
from hepmva.models.pipeline import pipeline
from hepmva.pictures import Picture

_FLOOR = 2e-3  # Times the rarest class's share: added to a probability, so that 0 has a logarithm.
_PRIOR_EVENTS = 2  # In each cell of an isotonic fit, with the probability that the sigmoid gives.


class Calibrated(MetaEstimatorMixin, Classifier):
    """Trains a classifier on all events, and maps its score to probabilities.

    The map is fitted to the scores of further copies, each on an inner fold that it did not train
    on. Rows of one event share an inner fold.

    Example:
        Calibrated(NaiveBayes(), method="isotonic")

    Args:
        estimator: any classifier, ours or another library's.
        method: "sigmoid" rescales the log odds, and suits few events. "isotonic" finds any rising
            map, and wants some thousands.
        cv: the number of inner folds.
        categorical_features: the columns that hold category codes, for the estimator.
        n_jobs: threads, for the estimator too.
        random_state: deals the inner folds.

    Attributes:
        estimator_: the classifier, fitted to all events.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "method": [StrOptions({"sigmoid", "isotonic"})],
        "cv": [Interval(Integral, 2, None, closed="left")],
    }

    def __init__(
        self,
        estimator: Any,
        method: str = "sigmoid",
        *,
        cv: int = 5,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.cv = cv
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def feature_importances_(self) -> Floats:
        """Those of the classifier inside."""
        return self.estimator_.feature_importances_

    def check_options(self) -> None:
        super().check_options()
        if not hasattr(self.estimator, "fit") or not is_classifier(as_estimator(self.estimator)):
            raise HepmvaError(f"Only a classifier can be calibrated, and not {self.estimator!r}.")
        as_estimator(self.estimator).check_options()

    def _declared_categories(self) -> Any:
        own = self.categorical_features
        return as_estimator(self.estimator)._declared_categories() if own is None else own

    def _train(self, events: Events) -> Form:
        folds = events.inner_folds(self.cv, self._seed())
        with progress.task("Calibrating", self.cv + 1) as advance:
            self.estimator_, inner = self._fitted(events), []
            for fold in range(self.cv):
                advance(1)
                inner.append(self._fitted(self._without(events, folds == fold)).form_)
        priors = events.class_shares()
        final, *inner = _margin_forms([self.estimator_.form_, *inner], priors)
        margins = np.empty((len(events), 1 if events.n_classes == 2 else events.n_classes))
        for fold in np.unique(folds):
            rows = folds == fold
            margins[rows] = np.column_stack([inner[fold].predict(events.X[rows], self.n_jobs)])
        self.notes_ += self.estimator_.notes_
        self.notes_.append(f"Its score is calibrated ({self.method}) on {self.cv} inner folds.")
        unseen = replace(events, X=margins, categorical=np.zeros(margins.shape[1], bool), names=())
        unseen = without_negative_weights(unseen, [], self.n_jobs)
        sigmoid = calibrate(np.asarray(unseen.X, np.float64), unseen.y, unseen.weights, priors)[0]
        return pipeline(final, sigmoid if self.method == "sigmoid" else _isotonic(sigmoid, unseen))

    def _without(self, events: Events, left_out: np.ndarray) -> Events:
        rest = events.take(np.flatnonzero(~left_out))
        sums = np.bincount(rest.y, rest.weights, events.n_classes)
        if sums.min() <= 0:
            raise HepmvaError(
                f"Class {self.classes_[sums.argmin()]} has too few events to calibrate on "
                f"{self.cv} inner folds. Add events, or do without calibration."
            )
        return rest

    def _fitted(self, events: Events) -> Any:
        return fitted_copy(self.estimator, events, self.n_jobs, y=self.classes_[events.y])

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        self.estimator_.categories_, self.estimator_.classes_ = self.categories_, self.classes_
        return self.estimator_.pictures(variables)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator) if hasattr(self.estimator, "__sklearn_tags__") else tags
        if inner.classifier_tags:
            tags.classifier_tags = replace(inner.classifier_tags)
        return tags


def _margin_forms(forms: Sequence[Form], priors: Floats) -> list[Form]:
    """Return forms that give log odds, or a centred log probability per class.

    A form's own sums are best, as a probability near 1 has lost the digits that order its events.
    """
    n_classes, floor = len(priors), _FLOOR * priors.min()
    sums, links = zip(*map(split_link, forms), strict=True)
    if not set(links) <= {"logistic", "softmax"}:
        logs = _log_odds(1, floor) if n_classes == 2 else scaled(n_classes, 1, floor, "log")
        sums = tuple(pipeline(form, logs) for form in forms)
    if n_classes == 2:
        return list(sums)
    centring = Linear(n_classes, np.eye(n_classes) - 1 / n_classes, np.zeros(n_classes))
    return [pipeline(form, centring) for form in sums]


def _log_odds(width: int, floor: float) -> Form:
    """Return the form that makes ln(p + floor) - ln(1 - p + floor) of each input."""
    sources = np.tile(np.arange(width, dtype=np.int32), 2)
    signs, offsets = np.repeat([1.0, -1.0], width), np.repeat([floor, 1 + floor], width)
    subtracting = np.vstack([np.eye(width), -np.eye(width)])
    return pipeline(
        Elementwise(width, sources, signs, offsets, "log"),
        Linear(2 * width, subtracting, np.zeros(width)),
    )


def _isotonic(sigmoid: Linear, unseen: Events) -> Form:
    """Return the form that bends the sigmoid's log odds of each class against the rest."""
    width = len(sigmoid.intercepts)
    odds: Form = replace(sigmoid, link="identity")
    if width > 1:
        odds = pipeline(sigmoid, _log_odds(width, 1e-6))
    values = np.column_stack([odds.predict(unseen.X)])
    curves = [
        _rising_curve(at, values[:, at], unseen.y == (at if width > 1 else 1), unseen.weights)
        for at in range(width)
    ]
    bent = pipeline(odds, Piecewise.of(width, curves), scaled(width, link="logistic"))
    return bent if width == 1 else pipeline(bent, scaled(width, link="shares"))


def _rising_curve(source: int, odds: Floats, is_own: np.ndarray, weights: Floats) -> Curve:
    """Fit a step function, and join the middles of its steps, so that no two events become tied."""
    n_own = effective_size(weights[is_own])
    n_rest = effective_size(weights[~is_own])
    evened = weights / np.where(is_own, weights[is_own].sum(), weights[~is_own].sum())
    levels = np.linspace(0, 1, int(np.clip(3 * np.cbrt(min(n_own, n_rest)), 2, 200)) + 1)[1:-1]
    edges = np.quantile(odds, levels, weights=evened, method="inverted_cdf")
    cells = np.unique(np.searchsorted(edges, odds), return_inverse=True)[1]
    sizes = np.bincount(cells, weights)
    centres = np.bincount(cells, weights * odds) / sizes
    n_events = sizes**2 / np.bincount(cells, weights**2)
    seen, smooth = np.bincount(cells, weights * is_own) / sizes, expit(centres.clip(-12, 12))
    shares = (n_events * seen + _PRIOR_EVENTS * smooth) / (n_events + _PRIOR_EVENTS)
    steps = isotonic_regression(shares, weights=sizes)
    starts = steps.blocks[:-1]
    knots = np.add.reduceat(sizes * centres, starts) / steps.weights
    values = logit(steps.x[starts])
    # Beyond the outer steps, it goes on as the sigmoid does.
    knots, values = (np.r_[ends[0] - 1, ends, ends[-1] + 1] for ends in (knots, values))
    return Curve(source, knots, values, extends=True)
