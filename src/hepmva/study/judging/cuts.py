"""Where to cut on a score, and what that cut gives on events that did not choose it."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.diagnostics.scored_events import ScoredEvents
from hepmva.diagnostics.working_points import most_significant, significance
from hepmva.metrics import SIGNIFICANCES, RocCurve, scan_cuts
from hepmva.metrics.checks import Flags, Floats
from hepmva.metrics.significance import MIN_EVENTS
from hepmva.pictures import Curves, Picture, Series, Table
from hepmva.study.judging.tested import Tested
from hepmva.study.judging.wording import number, percent, with_error

LABELS = {"asimov_z": "Asimov Z", "s_over_sqrt_b": "S/√B", "s_over_sqrt_s_plus_b": "S/√(S+B)"}
_MOST_UNFOLDED_METHODS = 5


def best_cuts(tested: Tested, is_signal: Flags, score: Floats) -> dict[str, dict[str, Any] | None]:
    """Return each significance's cut, or None where the events are too few to trust one."""
    events = ScoredEvents(is_signal, score, tested.weights, tested.parts)
    cuts = most_significant(events, {name: significance(name) for name in SIGNIFICANCES})
    return {name: None if cut is None else asdict(cut) for name, cut in cuts.items()}


def cut_text(cut: dict[str, Any]) -> str:
    """Return a threshold with enough digits to tell it from 1."""
    nines = -np.log10(np.clip(abs(1 - cut["threshold"]), 1e-12, 1))
    return number(cut["threshold"], 3 + int(nines))


def cut_pictures(name: str, curve: RocCurve, cuts: dict[str, Any]) -> list[Picture]:
    """Return efficiency, purity and significance against the cut."""
    x, steps = drawn_cuts(curve)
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
    outcomes = ["Significance", "Without cut", "S", "B", "Signal kept", "Background kept"]
    return Table(
        title="Best cuts",
        caption=f"{how_cuts_are_chosen(testing)} S/√B overstates the significance unless S ≪ B.",
        columns=["Method", "Chosen by", "Score ≥", *outcomes],
        rows=rows,
        folded=len(cuts_by_method) > _MOST_UNFOLDED_METHODS,
    )


def how_cuts_are_chosen(testing: str) -> str:
    """Return the sentences that go with a table of cuts."""
    how = "Each fold is cut where the other folds choose, and the median"
    if testing != "k-fold":
        how = "Each half of the test events is cut where the other half chooses, and the mean"
    return (
        f"{how} cut is listed. So no figure is quoted on the events that chose it. Physical "
        "weights; errors are from the size of the samples."
    )


def drawn_cuts(curve: RocCurve) -> tuple[Floats, NDArray[np.intp]]:
    """Return cuts spread over the score's range and over its top events, and their steps."""
    scores = curve.thresholds[1:]
    ranks = np.geomspace(1, len(scores), 100).astype(np.intp) - 1
    cuts = np.union1d(np.linspace(scores[-1], scores[0], 200), scores[ranks])
    return cuts, np.searchsorted(-scores, -cuts, side="right")
