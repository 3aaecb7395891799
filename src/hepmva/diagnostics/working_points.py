"""Cuts on a score: at a given efficiency, or where a significance is largest.

Each fold is cut at the threshold that the other folds choose, so no figure is quoted on the events
that chose it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hepmva.diagnostics.scored_events import ScoredEvents, threshold_below
from hepmva.errors import HepmvaError, suggest
from hepmva.metrics import SIGNIFICANCES, RocCurve, ams, asimov_z, effective_size
from hepmva.metrics.checks import Floats
from hepmva.metrics.significance import MIN_EVENTS, trusted_cuts
from hepmva.metrics.weighted import rising
from hepmva.pictures import Displayed

Figure = Callable[[Any, Any, Any], Floats]  # Of S, B and the background's Σw².
Rule = Callable[[RocCurve], float]  # A threshold, or NaN if there is none.

_STRICTER_MINIMA = (1, 4, 16)


@dataclass(frozen=True)
class WorkingPoint(Displayed):
    """The selection ``score >= threshold``. Errors are from the size of the samples.

    Attributes:
        threshold: the median of ``fold_thresholds``, at which the folds were cut.
    """

    threshold: float
    fold_thresholds: Floats
    significance: float
    significance_error: float
    significance_without_cut: float
    signal: float
    signal_error: float
    background: float
    background_error: float
    signal_efficiency: float
    signal_efficiency_error: float
    background_efficiency: float
    background_efficiency_error: float
    effective_signal_events: float
    effective_background_events: float


def working_point(
    y: ArrayLike,
    score: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    signal_efficiency: float | None = None,
    background_efficiency: float | None = None,
    systematic: float = 0.0,
    folds: ArrayLike | None = None,
) -> WorkingPoint:
    """Return the cut that keeps this share of the signal, or of the background.

    Its significance allows for the background's simulation statistics and for its relative
    ``systematic`` error. ``folds`` are the events' folds; by default, five are dealt.
    """
    if signal_efficiency is not None and background_efficiency is None:
        rule = at_signal_efficiency(signal_efficiency)
    elif background_efficiency is not None and signal_efficiency is None:
        rule = at_background_efficiency(background_efficiency)
    else:
        raise HepmvaError("Give either signal_efficiency or background_efficiency.")
    events = ScoredEvents.checked(y, score, sample_weight, folds)
    [point] = cut_by(events, [(rule, significance("z_with_errors", systematic))])
    if point is None:
        raise HepmvaError("There are too few events to place this cut. Add events, or loosen it.")
    return point


def optimal_cut(
    y: ArrayLike,
    score: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    figure: str = "z_with_errors",
    systematic: float = 0.0,
    min_events: float = MIN_EVENTS,
    folds: ArrayLike | None = None,
) -> WorkingPoint:
    """Return the most significant cut that keeps ``min_events`` effective events of each class.

    ``figure`` is "z_with_errors", as in `working_point`; "ams"; or one of `metrics.SIGNIFICANCES`.
    """
    if systematic and figure != "z_with_errors":
        raise HepmvaError(f"{figure!r} takes no systematic error. Use figure='z_with_errors'.")
    figures = {figure: significance(figure, systematic)}
    events = ScoredEvents.checked(y, score, sample_weight, folds)
    if (point := most_significant(events, figures, min_events)[figure]) is None:
        raise HepmvaError(
            f"No cut keeps {min_events:g} effective events of each class. "
            "Add events, or lower min_events."
        )
    return point


def significance(name: str, systematic: float = 0.0, regularisation: float = 10.0) -> Figure:
    """Return a figure of merit by its name."""
    if not 0 <= systematic < np.inf:
        raise HepmvaError(f"systematic is {systematic}. Give a fraction, such as 0.1 for 10%.")
    if name == "z_with_errors":
        return lambda s, b, variance: asimov_z(s, b, np.sqrt(variance + (systematic * b) ** 2))
    plain: dict[str, Callable[..., Floats]] = {
        **SIGNIFICANCES,
        "ams": partial(ams, regularisation=regularisation),
    }
    if name not in plain:
        hint = suggest(name, ["z_with_errors", *plain])
        raise HepmvaError(f"There is no significance {name!r}. {hint}")
    return lambda s, b, _: plain[name](s, b)


def at_signal_efficiency(target: float) -> Rule:
    """Return the rule for the tightest cut that keeps at least this share of the signal."""
    _check_efficiency(target)
    return lambda curve: threshold_below(
        curve, int(np.searchsorted(rising(curve.signal_efficiency), target * (1 - 1e-12)))
    )


def at_background_efficiency(target: float) -> Rule:
    """Return the rule for the loosest cut that keeps at most this share of the background."""
    _check_efficiency(target)

    def choose(curve: RocCurve) -> float:
        step = int(np.searchsorted(rising(curve.background_efficiency), target * (1 + 1e-12))) - 1
        return threshold_below(curve, step) if step > 0 else np.nan

    return choose


def most_significant(
    events: ScoredEvents, figures: Mapping[str, Figure], min_events: float = MIN_EVENTS
) -> dict[str, WorkingPoint | None]:
    """Return each figure's best cut, or None where the events are too few to trust one."""
    cuts: dict[str, WorkingPoint | None] = dict.fromkeys(figures)
    for factor in _STRICTER_MINIMA:
        pending = {name: figures[name] for name, cut in cuts.items() if cut is None}
        rules = [(partial(_best, one, factor * min_events), one) for one in pending.values()]
        for name, cut in zip(pending, cut_by(events, rules), strict=True):
            left = min(cut.effective_signal_events, cut.effective_background_events) if cut else 0
            cuts[name] = cut if left >= min_events / 2 else None
    return cuts


def cut_by(events: ScoredEvents, rules: Sequence[tuple[Rule, Figure]]) -> list[WorkingPoint | None]:
    """Return each rule's cut, with its figure as the significance; None if a fold gets no cut."""
    if not rules:
        return []
    thresholds = [
        [np.nan if curve is None else rule(curve) for rule, _ in rules]
        for curve in events.choosing_curves()
    ]
    return [
        None if np.isnan(chosen).any() else _quote(events, chosen, figure)
        for chosen, (_, figure) in zip(np.array(thresholds).T, rules, strict=True)
    ]


def scan(curve: RocCurve, figure: Figure, min_events: float) -> Floats:
    """Return the figure at each threshold, or NaN where too few events pass."""
    values = figure(curve.signal, curve.background, curve.background_variance)
    return np.where(trusted_cuts(curve, min_events), values, np.nan)


def _check_efficiency(target: float) -> None:
    if not 0 < target < 1:
        raise HepmvaError(f"The efficiency is {target}. Give a fraction, such as 0.9 for 90%.")


def _best(figure: Figure, min_events: float, curve: RocCurve) -> float:
    values = scan(curve, figure, min_events)
    return np.nan if np.isnan(values).all() else threshold_below(curve, int(np.nanargmax(values)))


def _quote(events: ScoredEvents, thresholds: Floats, figure: Figure) -> WorkingPoint:
    passing = events.score >= thresholds[events.part_numbers]
    cells = 2 * passing + events.is_signal
    b, s = passed = np.bincount(cells, events.weights, 4)[2:]
    failed_variance, variance = np.bincount(cells, events.weights**2, 4).reshape(2, 2)
    b_error, s_error = np.sqrt(variance)
    shares = passed / events.totals
    share_errors = np.sqrt(variance * (1 - shares) ** 2 + failed_variance * shares**2)
    share_errors /= events.totals
    z = figure(
        s + s_error * np.array([0, 1, -1, 0, 0]),
        b + b_error * np.array([0, 0, 0, 1, -1]),
        variance[0],
    )
    uncut = figure(events.totals[1], events.totals[0], failed_variance[0] + variance[0])
    return WorkingPoint(
        threshold=float(np.median(thresholds)),
        fold_thresholds=thresholds,
        significance=float(z[0]),
        significance_error=float(np.hypot(z[1] - z[2], z[3] - z[4]) / 2),
        significance_without_cut=float(uncut),
        signal=float(s),
        signal_error=float(s_error),
        background=float(b),
        background_error=float(b_error),
        signal_efficiency=float(shares[1]),
        signal_efficiency_error=float(share_errors[1]),
        background_efficiency=float(shares[0]),
        background_efficiency_error=float(share_errors[0]),
        effective_signal_events=effective_size(events.weights[cells == 3]),
        effective_background_events=effective_size(events.weights[cells == 2]),
    )
