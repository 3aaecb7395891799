"""The ROC curve and what is read from it. Signal is y = 1, and it scores high."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hepmva.errors import HepmvaError
from hepmva.metrics.checks import (
    Flags,
    Floats,
    numbers,
    positive_sum,
    refuse_nan,
    signal_flags,
    weights_for,
)
from hepmva.metrics.ranking import ordered_pairs, places, tally
from hepmva.metrics.weighted import rising
from hepmva.pictures import Displayed


class Estimate(NamedTuple):
    """A figure and its statistical error, one standard deviation."""

    value: float
    error: float


@dataclass(frozen=True, eq=False)
class RocCurve(Displayed):
    """The yields with ``score >= threshold``, from no event to all of them.

    The first threshold is infinite, and the others are the distinct scores in falling order.
    A variance is the Σw² of the events that pass. With negative weights, yields can also fall.
    """

    thresholds: Floats
    signal: Floats
    background: Floats
    signal_variance: Floats
    background_variance: Floats

    @property
    def signal_efficiency(self) -> Floats:
        """The share of the signal that passes each threshold."""
        return self.signal / self.signal[-1]

    @property
    def background_efficiency(self) -> Floats:
        """The share of the background that passes each threshold."""
        return self.background / self.background[-1]

    def auc(self) -> Estimate:
        """Return the area under the curve, with DeLong's error for weighted events."""
        area, signal_pull, background_pull = self._pulls()
        variance = np.diff(self.signal_variance) @ signal_pull**2
        variance += np.diff(self.background_variance) @ background_pull**2
        return Estimate(area, float(np.sqrt(variance)))

    def auc_influence(self, is_signal: Flags, score: Floats, weights: Floats) -> Floats:
        """Return how far each of the curve's events moves the area.

        Add or subtract these for a mean or a difference of areas on the same events: the norm
        of the result is its error.
        """
        _, signal_pull, background_pull = self._pulls()
        step = places(self.thresholds[1:], np.asarray(score, np.float64))
        step = step.clip(max=len(signal_pull) - 1)
        return weights * np.where(is_signal, signal_pull[step], background_pull[step])

    def efficiency_at(self, background_efficiency: float) -> Estimate:
        """Return the signal efficiency there. Its error comes from both classes."""
        if not 0 <= background_efficiency <= 1:
            raise HepmvaError(
                f"The background efficiency is {background_efficiency}. "
                "Give a fraction between 0 and 1, such as 0.1 for 10%."
            )
        x, y = rising(self.background_efficiency), self.signal_efficiency
        efficiency = float(np.interp(background_efficiency, x, y))
        # The cut falls on one score, whose events pass in part.
        step = int(np.searchsorted(x, background_efficiency).clip(1, len(x) - 1))
        part = np.interp(background_efficiency, x[step - 1 : step + 1], [0, 1])
        passes = np.array([1, part, 0])

        def error(fraction: float, variance: Floats, total: float) -> float:
            above_at_below = np.diff(variance[[0, step - 1, step, -1]])
            return float(np.sqrt(above_at_below @ (passes - fraction) ** 2) / total)

        signal_error = error(efficiency, self.signal_variance, self.signal[-1])
        shift = error(background_efficiency, self.background_variance, self.background[-1])
        low, high = np.interp([background_efficiency - shift, background_efficiency + shift], x, y)
        return Estimate(efficiency, float(np.hypot(signal_error, (high - low) / 2)))

    def _pulls(self) -> tuple[float, Floats, Floats]:
        """Return the area, and its change per unit of each class's weight at each score."""
        signal, background = self.signal_efficiency, self.background_efficiency
        signal_above = (signal[1:] + signal[:-1]) / 2
        background_below = 1 - (background[1:] + background[:-1]) / 2
        area = float(np.diff(background) @ signal_above)
        return (
            area,
            (background_below - area) / self.signal[-1],
            (signal_above - area) / self.background[-1],
        )


def roc_curve(y: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None = None) -> RocCurve:
    """Return the signal and background yields that pass each possible cut."""
    is_signal, scores, weights = _checked(y, score, sample_weight)
    curve = RocCurve(*tally(is_signal, scores, weights))
    positive_sum(curve.signal[-1], "the signal")
    positive_sum(curve.background[-1], "the background")
    return curve


def roc_auc(y: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Return the chance that a signal event outscores a background event; a tie counts half."""
    pairs, signal, background = ordered_pairs(*_checked(y, score, sample_weight))
    return pairs / positive_sum(signal, "the signal") / positive_sum(background, "the background")


def roc_auc_error(y: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Return the statistical error of `roc_auc`, for a fixed model."""
    return roc_curve(y, score, sample_weight).auc().error


def efficiency_at(
    y: ArrayLike,
    score: ArrayLike,
    background_efficiency: float,
    sample_weight: ArrayLike | None = None,
) -> Estimate:
    """Return the signal efficiency of the cut that keeps this fraction of the background."""
    return roc_curve(y, score, sample_weight).efficiency_at(background_efficiency)


def _checked(
    y: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[Flags, Floats, Floats]:
    scores = numbers(score, "score")
    weights = weights_for(sample_weight, len(scores))
    is_signal = signal_flags(y, len(scores))
    refuse_nan(scores, weights, "score")
    present = slice(None) if weights.all() else weights != 0
    return is_signal[present], scores[present], weights[present]
