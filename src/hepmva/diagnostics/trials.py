"""What every trial of a method needs: a checked sample, a figure of merit and a time budget."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier

from hepmva.compute.hashing import hash_rows, mix64
from hepmva.errors import HepmvaError
from hepmva.methods.base import Classifier, Regressor
from hepmva.methods.blas import serial_blas
from hepmva.methods.events import Events
from hepmva.metrics import Estimate, roc_curve
from hepmva.metrics.checks import positive_sum
from hepmva.models.form import Floats, Form

_N_BUNCHES = 4096


@dataclass(frozen=True)
class Merit:
    """A figure of merit, and how far each bunch of events moves it.

    Figures from the same events can be added, subtracted and scaled, and keep a right error.
    """

    value: float
    influence: Floats = field(default_factory=lambda: np.zeros(_N_BUNCHES), repr=False)

    @property
    def error(self) -> float:
        return float(np.sqrt(np.square(self.influence).sum()))

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.error)

    def __add__(self, other: "Merit") -> "Merit":
        return Merit(self.value + other.value, self.influence + other.influence)

    def __sub__(self, other: "Merit") -> "Merit":
        return self + other * -1

    def __mul__(self, factor: float) -> "Merit":
        return Merit(self.value * factor, self.influence * factor)


class Judge:
    """Gives scores on some events their figure of merit, for which higher is better.

    That is the AUC; with more classes, the mean AUC of each against an even mix of the others;
    and in a regression R², averaged over the targets. Rows of one event count as correlated.

    Attributes:
        name: what to call the figure.
        no_skill: its value for a constant score.
    """

    def __init__(self, events: Events) -> None:
        self._events = events
        keys = hash_rows(events.X) if events.groups is None else events.groups
        distinct, numbers = np.unique(mix64(keys), return_inverse=True)
        if len(distinct) < len(events) / 4 and events.groups is None:  # Twins are natural here.
            numbers = np.random.default_rng(0).permutation(len(events))
        self._bunches = numbers % _N_BUNCHES
        self.name = {0: "R²", 2: "AUC"}.get(events.n_classes, "mean AUC")
        self.no_skill = Merit(0.5 if events.n_classes else 0.0)

    @serial_blas()
    def __call__(
        self, scores: Floats, rows: NDArray | slice = slice(None), factors: Any = 1
    ) -> Merit:
        """Judge the scores of these ``rows``, which may repeat, with weights times ``factors``."""
        y, weights = self._events.y[rows], self._events.weights[rows] * factors
        scores = scores.reshape(len(y), -1)
        if not self._events.n_classes:
            parts = [_r_squared(*pair, weights) for pair in zip(y.T, scores.T, strict=True)]
        elif self._events.n_classes == 2:
            parts = [_auc(y == 1, scores[:, -1], weights)]
        else:
            sums = np.bincount(y, weights)
            positive_sum(sums[np.unique(y)].min(), "a class")
            parts = [_auc(y == k, scores[:, k], weights / sums[y]) for k in np.unique(y)]
        values, influences = zip(*parts, strict=True)
        influence = np.bincount(self._bunches[rows], sum(influences), _N_BUNCHES)
        return Merit(sum(values), influence.astype(np.float64)) * (1 / len(parts))


def _auc(is_signal: NDArray[np.bool_], scores: Floats, weights: Floats) -> tuple[float, Floats]:
    curve = roc_curve(is_signal, scores, weights)
    return curve.auc().value, curve.auc_influence(is_signal, scores, weights)


def _r_squared(truth: Floats, predicted: Floats, weights: Floats) -> tuple[float, Floats]:
    weights, truth = weights * ~np.isnan(truth), np.nan_to_num(truth)
    mean = weights @ truth / positive_sum(weights.sum(), "the events")
    missed, spread = weights * (predicted - truth) ** 2, weights * (truth - mean) ** 2
    if not spread.sum() > 0:
        raise HepmvaError("A target does not vary, so no prediction has any merit. Leave it out.")
    share = missed.sum() / spread.sum()
    return float(1 - share), (share * spread - missed) / spread.sum()


class Budget:
    """A time limit in seconds from now, or none. It remembers whether it stopped anything."""

    def __init__(self, seconds: float | None = None) -> None:
        if seconds is not None and not seconds >= 0:
            raise HepmvaError(f"time_budget is {seconds}. Give seconds, or None for no limit.")
        self._end = time.monotonic() + (math.inf if seconds is None else seconds)
        self.cut_short = False

    def is_spent(self) -> bool:
        """Ask only while there is work left."""
        self.cut_short |= time.monotonic() >= self._end
        return self.cut_short

    def share(self, n_parts: int) -> "Budget":
        """Return a budget for the next of ``n_parts`` jobs that are left."""
        return Budget(max(0.0, self._end - time.monotonic()) / n_parts)


def checked_events(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    variables: Sequence[str] | None = None,
) -> Events:
    """Return a user's sample as a hepmva estimator would get it, without rows of weight zero."""
    reader = _ClassReader() if is_classifier(estimator) else _TargetReader()
    reader.categorical_features = estimator._declared_categories()
    return reader.fit(X, y, sample_weight, groups, variables).events


class _Reader:
    """Borrows the checks of ``fit``, and trains nothing."""

    categorical_features: Any = None

    def _train(self, events: Events) -> Form:
        self.events = events
        return None  # type: ignore[return-value]


class _ClassReader(_Reader, Classifier):
    pass


class _TargetReader(_Reader, Regressor):
    _takes_missing_targets = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
