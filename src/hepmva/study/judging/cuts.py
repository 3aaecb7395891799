"""Where to cut on a score, and what that cut gives on events that did not choose it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.metrics import SIGNIFICANCES, RocCurve, effective_size, roc_curve, scan_cuts
from hepmva.metrics.checks import Flags, Floats
from hepmva.metrics.significance import MIN_EVENTS
from hepmva.pictures import Curves, Picture, Series, Table
from hepmva.study.judging.tested import Tested, scaled_to
from hepmva.study.judging.wording import number, percent, with_error

LABELS = {"asimov_z": "Asimov Z", "s_over_sqrt_b": "S/√B", "s_over_sqrt_s_plus_b": "S/√(S+B)"}
_MIN_QUOTED_EVENTS = 10
_MOST_UNFOLDED_METHODS = 5
_STRICTER_MINIMA = (1, 4, 16)


def best_cuts(tested: Tested, is_signal: Flags, score: Floats) -> dict[str, dict[str, Any] | None]:
    """Return each significance's cut, or None where the events are too few to trust one.

    Each part of the events is cut at the threshold that is best on the other parts.
    """
    cuts: dict[str, dict[str, Any] | None] = dict.fromkeys(SIGNIFICANCES)
    parts, part_of_row = np.unique(tested.parts, return_inverse=True)
    for factor in _STRICTER_MINIMA:
        pending = [figure for figure, cut in cuts.items() if cut is None]
        if not pending:
            break
        thresholds = np.array(
            [
                _choose(tested, is_signal, score, tested.parts != part, pending, factor)
                for part in parts
            ]
        )
        for figure, chosen in zip(pending, thresholds.T, strict=True):
            if not np.isnan(chosen).any():
                passing = score >= chosen[part_of_row]
                cuts[figure] = _quote(figure, chosen, is_signal, tested.weights, passing)
    return cuts


def _choose(
    tested: Tested, is_signal: Flags, score: Floats, rows: Flags, figures: list[str], factor: int
) -> list[float]:
    classes = is_signal.astype(np.intp)
    totals = np.bincount(classes, tested.weights, 2).astype(np.float64)
    if min(effective_size(tested.weights[rows & kind]) for kind in (is_signal, ~is_signal)) < 1:
        return [np.nan] * len(figures)
    weights = scaled_to(totals, classes[rows], tested.weights[rows])
    curve = roc_curve(is_signal[rows], score[rows], weights)
    scans = (scan_cuts(curve, figure, factor * MIN_EVENTS) for figure in figures)
    return [
        np.nan if np.isnan(scan).all() else _threshold_below(curve, int(np.nanargmax(scan)))
        for scan in scans
    ]


def _threshold_below(curve: RocCurve, step: int) -> float:
    """Go halfway to the next score, because other folds' models score a little differently."""
    return float(curve.thresholds[step : step + 2].mean())


def _quote(
    figure: str, thresholds: Floats, is_signal: Flags, weights: Floats, passing: Flags
) -> dict[str, Any] | None:
    signal, background = weights[passing & is_signal], weights[passing & ~is_signal]
    if min(effective_size(signal), effective_size(background)) < _MIN_QUOTED_EVENTS:
        return None
    s, b = signal.sum(), background.sum()
    s_error, b_error = np.linalg.norm(signal), np.linalg.norm(background)
    z = SIGNIFICANCES[figure](
        s + s_error * np.array([0, 1, -1, 0, 0]), b + b_error * np.array([0, 0, 0, 1, -1])
    )
    total_s, total_b = weights[is_signal].sum(), weights[~is_signal].sum()
    return {
        "threshold": np.median(thresholds),
        "fold_thresholds": thresholds,
        "significance": z[0],
        "significance_error": np.hypot(z[1] - z[2], z[3] - z[4]) / 2,
        "significance_without_cut": float(SIGNIFICANCES[figure](total_s, total_b)),
        "signal": s,
        "signal_error": s_error,
        "background": b,
        "background_error": b_error,
        "signal_efficiency": s / total_s,
        "background_efficiency": b / total_b,
        "effective_background_events": effective_size(background),
    }


def cut_text(cut: dict[str, Any]) -> str:
    """Return a threshold with enough digits to tell it from 1."""
    nines = -np.log10(np.clip(abs(1 - cut["threshold"]), 1e-12, 1))
    return number(cut["threshold"], 3 + int(nines))


def cut_pictures(name: str, curve: RocCurve, cuts: dict[str, Any]) -> list[Picture]:
    """Return efficiency, purity and significance against the cut."""
    x, steps = _drawn_cuts(curve)
    s, b = curve.signal[steps], curve.background[steps]
    scans = {figure: scan_cuts(curve, figure)[steps] for figure in SIGNIFICANCES}
    purity = s / np.where(np.isnan(scans["asimov_z"]), np.nan, s + b)
    mark = cuts["asimov_z"]["threshold"] if cuts["asimov_z"] else None
    x_label = f"Cut on the {name} score"
    limit = f"where fewer than {MIN_EVENTS:.0f} effective events of a class are left"
    efficiencies = Curves(
        title=f"{name}: efficiency and purity",
        caption=f"For score ≥ cut, with physical weights. Purity, S/(S+B), ends {limit}.",
        x_label=x_label,
        y_label="Efficiency or purity",
        series=[
            Series("Signal efficiency", x, s / curve.signal[-1]),
            Series("Background efficiency", x, b / curve.background[-1]),
            Series("Purity", x, purity, "dashed"),
        ],
        mark_x=mark,
        y_range=(0, 1.35),
    )
    significances = Curves(
        title=f"{name}: significance",
        caption=f"Physical weights, no systematic errors. The curves end {limit}. "
        "" + ("" if mark is None else "The vertical line is the proposed cut."),
        x_label=x_label,
        y_label="Expected significance",
        series=[Series(LABELS[figure], x, scan) for figure, scan in scans.items()],
        mark_x=mark,
    )
    return [efficiencies, significances] if np.isfinite(purity).any() else [efficiencies]


def cut_table(cuts_by_method: dict[str, dict[str, Any]], testing: str) -> Table:
    """Return each method's best cut by each significance."""
    rows = [
        [
            name,
            LABELS[figure],
            cut_text(cut),
            with_error(cut["significance"], cut["significance_error"]),
            number(cut["significance_without_cut"], 3),
            with_error(cut["signal"], cut["signal_error"]),
            with_error(cut["background"], cut["background_error"]),
            percent(cut["signal_efficiency"]),
            percent(cut["background_efficiency"]),
        ]
        for name, cuts in cuts_by_method.items()
        for figure, cut in cuts.items()
        if cut
    ]
    how = "Each fold is cut where the other folds do best, and the median cut is listed."
    if testing != "k-fold":
        how = "Each half of the test events is cut where the other half does best, and the mean "
        how += "cut is listed."
    outcomes = ["Significance", "Without cut", "S", "B", "Signal kept", "Background kept"]
    return Table(
        title="Best cuts",
        caption=f"{how} So no figure is quoted on the events that chose it. Physical weights; "
        "errors are from the size of the samples. S/√B overstates the significance unless S ≪ B.",
        columns=["Method", "Chosen by", "Score ≥", *outcomes],
        rows=rows,
        folded=len(cuts_by_method) > _MOST_UNFOLDED_METHODS,
    )


def _drawn_cuts(curve: RocCurve) -> tuple[Floats, NDArray[np.intp]]:
    """Return cuts spread over the score's range and over its top events, and their steps."""
    scores = curve.thresholds[1:]
    ranks = np.geomspace(1, len(scores), 100).astype(np.intp) - 1
    cuts = np.union1d(np.linspace(scores[-1], scores[0], 200), scores[ranks])
    return cuts, np.searchsorted(-scores, -cuts, side="right")
