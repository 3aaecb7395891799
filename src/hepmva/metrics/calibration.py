"""Is a score a probability? Of the events that score 0.8, 80% should be signal."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.errors import HepmvaError
from hepmva.metrics.checks import Floats, numbers, positive_sum, signal_flags, weights_for
from hepmva.metrics.classification import check_probabilities, class_numbers
from hepmva.pictures import Displayed

_LOG_ODDS_LIMIT, _CELLS_PER_UNIT = 16, 32


@dataclass(frozen=True, eq=False)
class CalibrationCurve(Displayed):
    """In bins of the score, its mean against the fraction of the weight that is signal.

    Attributes:
        predicted, observed: the two, for each bin with a positive sum of weights.
        error: the statistical error of ``observed``.
        miscalibration: the RMS of their difference, less what the errors alone would give.
            Both classes have the same say in it, so that a rare signal counts.
        pvalue: of the χ² test that the score is a probability.
    """

    predicted: Floats
    observed: Floats
    error: Floats
    miscalibration: float
    pvalue: float


def calibration_curve(
    y: ArrayLike,
    probability: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    n_bins: int = 12,
) -> CalibrationCurve:
    """Compare probabilities with what happened. Weight the classes as they were in training.

    With a column for each class number in ``y``, the probability of the most probable class is
    compared with how often that class is right.
    """
    from scipy.special import chdtrc

    if not isinstance(n_bins, int | np.integer) or not 1 <= n_bins <= 1000:
        raise HepmvaError(f"n_bins is {n_bins!r}. Give a whole number from 1 to 1000.")
    p = numbers(probability, "probability", (1, 2))
    weights = weights_for(sample_weight, len(p))
    check_probabilities(p, weights)
    weights = weights / positive_sum(weights.sum(), "the events")
    if p.ndim == 1:
        hits = signal_flags(y, len(p))
        classes = hits.astype(np.intp)
    else:
        classes = class_numbers(y, len(p), p.shape[1], "y")
        p, hits = p.max(axis=1), p.argmax(axis=1) == classes
    p, sizes = np.nan_to_num(p).clip(0, 1), np.abs(weights)
    evened = sizes / np.maximum(np.bincount(classes, sizes), 1e-300)[classes]
    bins = _bins(p, evened, n_bins)
    totals = np.bincount(bins, weights, n_bins)
    filled = totals > 0

    def summed(values: Floats) -> Floats:
        return np.bincount(bins, values, n_bins)[filled].astype(np.float64)

    totals = totals[filled]
    predicted, observed = summed(weights * p) / totals, summed(weights * hits) / totals
    # The events at hand understate the error of a bin that lacks one class, as 0 ± 0 does.
    of_hit, of_miss = (_typical(sizes[side]) for side in (hits, ~hits))
    expected = summed(sizes * p * (1 - p) * ((1 - p) * of_hit + p * of_miss))
    error = np.sqrt(np.maximum(summed((weights * (hits - p)) ** 2), expected)) / totals
    gaps = observed - predicted
    chi_square = np.square(gaps[error > 0] / error[error > 0]).sum()
    excess = np.average(gaps**2 - error**2, weights=summed(evened))
    pvalue = float(chdtrc(len(gaps), chi_square))
    return CalibrationCurve(predicted, observed, error, float(np.sqrt(max(excess, 0))), pvalue)


def _typical(sizes: Floats) -> float:
    return float(sizes @ sizes / (sizes.sum() or 1))


def _bins(p: Floats, sizes: Floats, n_bins: int) -> NDArray[np.intp]:
    """Choose bins halfway between equal widths and equal contents, without sorting."""
    with np.errstate(divide="ignore"):
        log_odds = np.log(p / (1 - p)).clip(-_LOG_ODDS_LIMIT, _LOG_ODDS_LIMIT)
    cells = ((log_odds + _LOG_ODDS_LIMIT) * _CELLS_PER_UNIT).astype(np.intp)
    contents = np.bincount(cells, sizes) / sizes.sum()
    lower_edges = 1 / (1 + np.exp(_LOG_ODDS_LIMIT - np.arange(len(contents)) / _CELLS_PER_UNIT))
    progress = (np.cumsum(contents) - contents / 2 + lower_edges) / 2
    return (progress * n_bins).astype(np.intp).clip(0, n_bins - 1)[cells]
