"""Expected significance of a counting experiment, and the cut that makes it largest."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hepmva.errors import HepmvaError, suggest
from hepmva.metrics.checks import Flags, Floats
from hepmva.metrics.roc import RocCurve, roc_curve

MIN_EVENTS = 20.0


def s_over_sqrt_b(signal: ArrayLike, background: ArrayLike) -> Floats:
    """Return S/√B, which is right only for a large B and S ≪ B. It is NaN unless B > 0."""
    s, b = _yields(signal, background)
    return s / np.sqrt(b)


def s_over_sqrt_s_plus_b(signal: ArrayLike, background: ArrayLike) -> Floats:
    """Return S/√(S+B), the inverse relative error of a measured cross-section."""
    s, b = np.asarray(signal, np.float64), np.asarray(background, np.float64)
    return s_over_sqrt_b(s, np.where(b >= 0, s + b, np.nan))


def asimov_z(signal: ArrayLike, background: ArrayLike, background_error: ArrayLike = 0) -> Floats:
    """Return the median discovery significance, with the sign of S.

    For a known background it is √(2((S+B) ln(1+S/B) - S)). ``background_error`` is in events, and
    is profiled as if a count in a control region had measured B that well.
    """
    s, b = _yields(signal, background)
    variance = np.square(np.asarray(background_error, np.float64))
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        if not variance.any():
            return np.sign(s) * np.sqrt(_deviance(s, b))
        excess = s * (b / (b + variance))  # What is left once the fit has raised the background.
        control = np.where(variance > 0, _deviance(-excess, b**2 / variance + excess), 0)
        return np.sign(s) * np.sqrt(_deviance(excess, (b + s) - excess) + control)


def ams(signal: ArrayLike, background: ArrayLike, regularisation: float = 10.0) -> Floats:
    """Return the HiggsML challenge's approximate median significance: `asimov_z` of B + 10."""
    b = np.asarray(background, np.float64)
    return asimov_z(signal, np.where(b >= 0, b + regularisation, np.nan))


SIGNIFICANCES: dict[str, Callable[[ArrayLike, ArrayLike], Floats]] = {
    "asimov_z": asimov_z,
    "s_over_sqrt_b": s_over_sqrt_b,
    "s_over_sqrt_s_plus_b": s_over_sqrt_s_plus_b,
}


class Cut(NamedTuple):
    """The selection ``score >= threshold``, with its significance and yields."""

    threshold: float
    significance: float
    signal: float
    background: float


def scan_cuts(curve: RocCurve, figure: str = "asimov_z", min_events: float = MIN_EVENTS) -> Floats:
    """Return the significance at each threshold of the curve.

    It is NaN where fewer than ``min_events`` effective events, (Σw)² / Σw², of either class pass.
    """
    if figure not in SIGNIFICANCES:
        raise HepmvaError(f"There is no significance {figure!r}. {suggest(figure, SIGNIFICANCES)}")
    significances = SIGNIFICANCES[figure](curve.signal, curve.background)
    return np.where(trusted_cuts(curve, min_events), significances, np.nan)


def trusted_cuts(curve: RocCurve, min_events: float) -> Flags:
    """Mark the thresholds that keep ``min_events`` effective events of each class."""
    trusted = has_events(curve.signal, curve.signal_variance, min_events)
    return trusted & has_events(curve.background, curve.background_variance, min_events)


def has_events(yields: Floats, variances: Floats, min_events: float) -> Flags:
    """Mark the positive yields that rest on ``min_events`` effective events."""
    enough = np.sqrt(min_events) * (1 - 1e-9)  # Rounding must not decide at exactly the minimum.
    return yields > enough * np.sqrt(variances)


def best_cut(
    y: ArrayLike,
    score: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    figure: str = "asimov_z",
    min_events: float = MIN_EVENTS,
) -> Cut:
    """Return the most significant cut that keeps ``min_events`` effective events of each class.

    Give physical weights. A maximum is biased upwards on the events that chose it, so quote the
    significance of this threshold on other events.
    """
    curve = roc_curve(y, score, sample_weight)
    significances = scan_cuts(curve, figure, min_events)
    if np.isnan(significances).all():
        raise HepmvaError(
            f"No cut keeps {min_events:g} effective events of each class. "
            "Add events, or lower min_events."
        )
    best = np.nanargmax(significances)
    columns = (curve.thresholds, significances, curve.signal, curve.background)
    return Cut(*(float(column[best]) for column in columns))


def _deviance(excess: Floats, expected: Floats) -> Floats:
    """Return -2 ln of the Poisson likelihood ratio for a count of ``expected + excess``."""
    ratio = excess / expected
    exact = 2 * (np.where(ratio == -1, 0, (1 + ratio) * np.log1p(ratio)) - ratio)
    series = ratio**2 * (1 - ratio / 3 + ratio**2 / 6)  # The exact form cancels for S ≪ B.
    return expected * np.where(np.abs(ratio) < 1e-4, series, exact)


def _yields(signal: ArrayLike, background: ArrayLike) -> tuple[Floats, Floats]:
    b = np.asarray(background, np.float64)
    return np.asarray(signal, np.float64), np.where(b > 0, b, np.nan)
