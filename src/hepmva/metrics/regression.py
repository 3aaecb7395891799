"""How far predictions lie from the truth. An event whose truth is NaN is left out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hepmva.errors import HepmvaError
from hepmva.metrics.checks import Floats, numbers, refuse_nan, weights_for
from hepmva.metrics.weighted import (
    values_and_shares,
    weighted_mean,
    weighted_quantile,
    weighted_std,
)

_ONE_SIGMA = 0.682689492137


class Resolution(NamedTuple):
    """The centre and width of residuals, with statistical errors.

    ``bias`` is the mean and ``rms`` the standard deviation about it, as in ROOT. ``central68`` is
    half the width of the central 68.3%, which ignores tails and equals ``rms`` for a Gaussian.
    """

    bias: float
    bias_error: float
    median: float
    rms: float
    rms_error: float
    central68: float
    central68_error: float


def rmse(y: ArrayLike, predicted: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Return the root of the mean squared error, or NaN if negative weights make it negative."""
    truth, estimate = numbers(y, "y"), numbers(predicted, "predicted")
    if len(truth) != len(estimate):
        raise HepmvaError(f"y has {len(truth)} entries and predicted has {len(estimate)}.")
    weights = weights_for(sample_weight, len(truth)) * ~np.isnan(truth)
    refuse_nan(estimate, weights, "predicted")
    mean_square = weighted_mean(np.square(estimate - truth), weights)
    return float(np.sqrt(mean_square)) if mean_square >= 0 else np.nan


def relative_rmse(
    y: ArrayLike, predicted: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Return `rmse` over the spread of the truth: 1 is no better than always giving the mean."""
    error, spread = rmse(y, predicted, sample_weight), weighted_std(y, sample_weight)
    return error / spread if spread > 0 else np.nan


def resolution(residuals: ArrayLike, sample_weight: ArrayLike | None = None) -> Resolution:
    """Describe residuals, such as ``predicted - true``."""
    x, shares = values_and_shares(residuals, sample_weight)
    bias, rms = weighted_mean(x, shares), weighted_std(x, shares)
    bias_error = _error_of_mean(x, shares)
    rms_error = _error_of_mean(np.square(x - bias), shares) / (2 * rms) if rms > 0 else rms
    # The interval's content has a binomial error. Widen and narrow it by that much.
    shift = np.sqrt(_ONE_SIGMA * (1 - _ONE_SIGMA)) * np.linalg.norm(shares)
    contents = np.clip([_ONE_SIGMA, _ONE_SIGMA - shift, _ONE_SIGMA + shift], 0, 1)
    levels = np.concatenate([[0.5], (1 - contents) / 2, (1 + contents) / 2])
    quantiles = weighted_quantile(x, levels, shares)
    central, narrow, wide = ((quantiles[4:] - quantiles[1:4]) / 2).tolist()
    median = float(quantiles[0])
    return Resolution(bias, bias_error, median, rms, rms_error, central, (wide - narrow) / 2)


def fractional_resolution(
    response: ArrayLike, sample_weight: ArrayLike | None = None
) -> Resolution:
    """Describe ``predicted / true`` as calorimetry does: the bias is the mean response minus 1.

    ``rms`` is divided by the mean response and ``central68`` by the median, so that an estimate
    does not look sharper just by being too low.
    """
    raw = resolution(response, sample_weight)
    mean, median = (centre if centre > 0 else np.nan for centre in (raw.bias, raw.median))
    return Resolution(
        bias=raw.bias - 1,
        bias_error=raw.bias_error,
        median=raw.median - 1,
        rms=raw.rms / mean,
        rms_error=raw.rms_error / mean,
        central68=raw.central68 / median,
        central68_error=raw.central68_error / median,
    )


def _error_of_mean(x: Floats, shares: Floats) -> float:
    return float(np.linalg.norm(shares * (x - shares @ x)))
