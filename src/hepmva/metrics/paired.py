"""Do two models really differ? A paired test on the same events.

Two scores of one event are strongly correlated, so the error of a difference is far smaller than
the two errors suggest. It follows from how far each event moves each figure: its influence.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.errors import HepmvaError, suggest
from hepmva.metrics.checks import (
    Floats,
    numbers,
    positive_sum,
    refuse_nan,
    signal_flags,
    weights_for,
)
from hepmva.metrics.classification import class_numbers, log_losses
from hepmva.metrics.roc import roc_curve

Figure = Literal["auc", "log_loss", "relative_rmse"]
FIGURE_LABELS = {"auc": "AUC", "log_loss": "Log loss", "relative_rmse": "Relative RMSE"}
_ROUNDING = 1e-10  # Figures are of order one, and sums over many events lose some digits.


class Measured(NamedTuple):
    """A figure, and how far each event moves it. The norm of ``influence`` is its error."""

    value: float
    influence: Floats


class Difference(NamedTuple):
    """One model's figure minus another's, its error, and the two-sided p-value of no difference."""

    value: float
    error: float
    pvalue: float


def paired_test(
    y: ArrayLike,
    score_a: ArrayLike,
    score_b: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    figure: Figure = "auc",
    groups: ArrayLike | None = None,
) -> Difference:
    """Test whether two models differ in a figure, on events that neither trained on.

    For an AUC this is DeLong's test, with signed weights. It speaks of these two fitted models:
    training them again on other events would move the difference further.

    Args:
        y: as for `roc_auc`; class numbers if the scores have a column per class; or the targets.
        score_a, score_b: the scores, probabilities or predictions.
        sample_weight: negative weights subtract.
        figure: an AUC of several classes is the mean of each against the rest, and a relative
            RMSE of several targets is their mean.
        groups: event keys. Rows that share one count as one piece of evidence.
    """
    if np.shape(score_a) != np.shape(score_b):
        raise HepmvaError(
            f"score_a has shape {np.shape(score_a)} and score_b has {np.shape(score_b)}. "
            "Score the same events with both models."
        )
    a, b = (measure(y, score, sample_weight, figure) for score in (score_a, score_b))
    return difference(a, b, event_numbers(groups, len(a.influence)))


def measure(
    y: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None, figure: Figure
) -> Measured:
    """Return a figure with each event's influence on it."""
    if figure not in _MEASURES:
        raise HepmvaError(f"There is no figure {figure!r}. {suggest(str(figure), _MEASURES)}")
    scores = numbers(score, "score", (1, 2))
    return _MEASURES[figure](y, scores, weights_for(sample_weight, len(scores)))


def event_numbers(groups: ArrayLike | None, n_rows: int) -> NDArray[np.intp] | None:
    """Number the events from 0, or return None if each row is its own."""
    if groups is None:
        return None
    keys = np.asarray(groups)
    if keys.shape != (n_rows,):
        raise HepmvaError(f"groups has shape {keys.shape}. Give one key per row: {n_rows}.")
    ordered = np.sort(keys)  # Far faster than np.unique, and most samples have one row an event.
    return np.unique(keys, return_inverse=True)[1] if np.any(ordered[1:] == ordered[:-1]) else None


def difference(a: Measured, b: Measured, events: NDArray[np.intp] | None = None) -> Difference:
    """Return ``a - b`` for figures of the same rows, which belong to these ``events``."""
    from scipy.special import stdtr

    value, pulls = a.value - b.value, a.influence - b.influence
    if events is not None:
        pulls = np.bincount(events, pulls).astype(np.float64)
    n_events = int(np.count_nonzero(pulls))
    error = float(np.linalg.norm(pulls) * np.sqrt(n_events / max(n_events - 1, 1)))
    if abs(value) < _ROUNDING:
        return Difference(value, error, 1.0)
    if not error > _ROUNDING**2:
        return Difference(value, error, np.nan)
    # Where a few events make up the error, it is itself uncertain: Satterthwaite's rule.
    n_degrees = min(max(n_events - 1, 1), 3 / np.square(np.square(pulls / error)).sum())
    return Difference(value, error, float(2 * stdtr(n_degrees, -abs(value) / error)))


def mean_of(parts: list[Measured], n_rows: int) -> Measured:
    """Return the mean of figures of the same rows; NaN, if there is none."""
    if not parts:
        return Measured(np.nan, np.zeros(n_rows))
    influence = sum((part.influence for part in parts), np.zeros(n_rows)) / len(parts)
    return Measured(float(np.mean([part.value for part in parts])), influence)


def _auc(y: ArrayLike, scores: Floats, weights: Floats) -> Measured:
    if scores.ndim == 1:
        is_signal = signal_flags(y, len(scores))
        curve = roc_curve(is_signal, scores, weights)
        return Measured(curve.auc().value, curve.auc_influence(is_signal, scores, weights))
    classes = class_numbers(y, len(scores), scores.shape[1], "y")
    is_present = np.bincount(classes, weights) > 0
    weights = weights * is_present[classes]
    areas = [_auc(classes == at, scores[:, at], weights) for at in np.flatnonzero(is_present)]
    return mean_of(areas, len(scores))


def _log_loss(y: ArrayLike, scores: Floats, weights: Floats) -> Measured:
    losses = log_losses(y, scores, weights)
    shares = weights / positive_sum(weights.sum(), "the events")
    return Measured(mean := float(shares @ losses), shares * (losses - mean))


def _relative_rmse(y: ArrayLike, scores: Floats, weights: Floats) -> Measured:
    truths, predictions = np.column_stack([numbers(y, "y", (1, 2))]), np.column_stack([scores])
    if truths.shape != predictions.shape:
        raise HepmvaError(f"y has shape {np.shape(y)} and the predictions have {scores.shape}.")
    parts = []
    for truth, predicted in zip(truths.T, predictions.T, strict=True):
        shares = weights * ~np.isnan(truth)
        refuse_nan(predicted, shares, "score")
        if not shares.sum() > 0:
            continue
        counts, shares = shares != 0, shares / shares.sum()
        squares = np.where(counts, predicted - truth, 0) ** 2
        truth = np.where(counts, truth - truth[counts.argmax()], 0)
        spreads = (truth - shares @ truth) ** 2
        error, spread = shares @ squares, shares @ spreads
        if spread > 0 and error >= 0:
            value = float(np.sqrt(error / spread))
            pulls = squares / (error or 1) - spreads / spread
            parts.append(Measured(value, value / 2 * shares * pulls))
    return mean_of(parts, len(scores))


_MEASURES: dict[str, Callable[[ArrayLike, Floats, Floats], Measured]] = {
    "auc": _auc,
    "log_loss": _log_loss,
    "relative_rmse": _relative_rmse,
}
