"""Expected significance of a counting experiment, and the cut that makes it largest."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hepmva.errors import HepmvaError, suggest
from hepmva.metrics.checks import Floats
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


def asimov_z(signal: ArrayLike, background: ArrayLike) -> Floats:
    """Return the median discovery significance √(2((S+B) ln(1+S/B) - S)), with the sign of S."""
    s, b = _yields(signal, background)
    ratio = s / b
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        exact = 2 * ((1 + ratio) * np.log1p(ratio) - ratio)
        series = ratio**2 * (1 - ratio / 3 + ratio**2 / 6)  # The exact form cancels for S ≪ B.
        return np.sign(s) * np.sqrt(b * np.where(np.abs(ratio) < 1e-4, series, exact))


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
    enough = np.sqrt(min_events) * (1 - 1e-9)  # Rounding must not decide at exactly the minimum.
    trusted = curve.signal > enough * np.sqrt(curve.signal_variance)
    trusted &= curve.background > enough * np.sqrt(curve.background_variance)
    return np.where(trusted, SIGNIFICANCES[figure](curve.signal, curve.background), np.nan)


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


def _yields(signal: ArrayLike, background: ArrayLike) -> tuple[Floats, Floats]:
    b = np.asarray(background, np.float64)
    return np.asarray(signal, np.float64), np.where(b > 0, b, np.nan)
