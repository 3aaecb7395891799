"""The table [selection]: working points, and the best cut once the background's errors count."""

from dataclasses import asdict
from typing import Any

from hepmva.diagnostics.scored_events import ScoredEvents
from hepmva.diagnostics.working_points import (
    WorkingPoint,
    at_background_efficiency,
    at_signal_efficiency,
    cut_by,
    most_significant,
    scan,
    significance,
)
from hepmva.metrics import ams, asimov_z, roc_curve
from hepmva.pictures import Curves, Series, Table
from hepmva.study.judging import Answer, Finding, Section
from hepmva.study.judging.cuts import cut_text, drawn_cuts, how_cuts_are_chosen
from hepmva.study.judging.tested import contenders, tested_rows
from hepmva.study.judging.wording import UNDEFINED, number, percent, with_error
from hepmva.study.outcome import Outcome
from hepmva.study.questions.cutting.keys import Selection
from hepmva.study.rescoring import best_separator, signal_score

Points = dict[str, dict[str, Any] | None]

_LABELS = {"z_with_errors": "Z with errors", "ams": "AMS"}


def answer_selection(outcome: Outcome, keys: Selection) -> Answer:
    """Return every contender's cuts, and a sentence on those of the best method."""
    tested, best = tested_rows(outcome), best_separator(outcome).name
    is_signal = tested.y == outcome.signal
    figures = {}
    for one in sorted(contenders(outcome, tested), key=lambda one: one.name != best):
        score = signal_score(outcome, one.scores)
        events = ScoredEvents(is_signal, score, tested.weights, tested.parts)
        figures[one.name] = _cuts(events, keys)
        if one.name == best:
            picture = _scan_picture(best, events, keys, figures[best]["best_cut"]["z_with_errors"])
    text = (
        f"“Z with errors” is the expected discovery significance with {_errors(keys)}. “Z” has "
        f"no errors. The AMS is Z with {keys.ams_regularisation:g} more background events."
    )
    section = Section(
        title="Where to cut", text=text, pictures=[_table(figures, outcome.testing), picture]
    )
    finding = _finding(best, figures[best]["best_cut"]["z_with_errors"], keys)
    return Answer(sections=[section], findings=[finding], figures={"selection": figures})


def _errors(keys: Selection) -> str:
    if not keys.systematic:
        return "the background's simulation statistics"
    return (
        f"a {_level(keys.systematic)} systematic error and simulation statistics on the background"
    )


def _level(fraction: float) -> str:
    return f"{100 * fraction:.10g}%"


def _cuts(events: ScoredEvents, keys: Selection) -> dict[str, Points]:
    figures = {
        name: significance(name, keys.systematic, keys.ams_regularisation) for name in _LABELS
    }
    makers = {
        "signal_efficiency": at_signal_efficiency,
        "background_efficiency": at_background_efficiency,
    }
    asked = [(key, target) for key in makers for target in getattr(keys, key)]
    rules = [(makers[key](target), figures["z_with_errors"]) for key, target in asked]

    def described(point: WorkingPoint | None) -> dict[str, Any] | None:
        if point is None:
            return None
        s, b = point.signal, point.background
        return asdict(point) | {
            "asimov_z": float(asimov_z(s, b)),
            "z_with_errors": float(figures["z_with_errors"](s, b, point.background_error**2)),
            "ams": float(ams(s, b, keys.ams_regularisation)),
        }

    cuts: dict[str, Points] = {key: {} for key in makers}
    for (key, target), point in zip(asked, cut_by(events, rules), strict=True):
        cuts[key][_level(target)] = described(point)
    best = most_significant(events, figures, keys.min_events)
    return cuts | {"best_cut": {name: described(point) for name, point in best.items()}}


def _table(figures: dict[str, dict[str, Points]], testing: str) -> Table:
    rows = []
    for method, cuts in figures.items():
        for key, points in cuts.items():
            for level, cut in points.items():
                aim = f"{level} of the {key.partition('_')[0]}"
                aim = f"Best {_LABELS[level]}" if key == "best_cut" else aim
                rows.append([method, aim, *(_cells(cut) if cut else [UNDEFINED] * 8)])
    outcomes = ["Signal kept", "Background kept", "S", "B", "Z", "Z with errors", "AMS"]
    return Table(
        title="Working points",
        caption=f"{how_cuts_are_chosen(testing)} A row is blank where events are too few.",
        columns=["Method", "Aim", "Score ≥", *outcomes],
        rows=rows,
    )


def _cells(cut: dict[str, Any]) -> list[str]:
    kinds = ("signal", "background")
    return [
        cut_text(cut),
        *(percent(cut[f"{kind}_efficiency"], cut[f"{kind}_efficiency_error"]) for kind in kinds),
        *(with_error(cut[kind], cut[f"{kind}_error"]) for kind in kinds),
        *(number(cut[figure], 3) for figure in ("asimov_z", *_LABELS)),
    ]


def _scan_picture(
    name: str, events: ScoredEvents, keys: Selection, cut: dict[str, Any] | None
) -> Curves:
    curve = roc_curve(events.is_signal, events.score, events.weights)
    x, steps = drawn_cuts(curve)
    series = []
    for key, label in {"asimov_z": "Z", **_LABELS}.items():
        figure = significance(key, keys.systematic, keys.ams_regularisation)
        series.append(Series(label, x, scan(curve, figure, keys.min_events)[steps]))
    return Curves(
        title=f"{name}: significance with errors",
        caption=f"The curves end where fewer than {keys.min_events:g} effective events of a class "
        "are left." + (" The vertical line is the best cut for Z with errors." if cut else ""),
        x_label=f"Cut on the {name} score",
        y_label="Expected significance",
        series=series,
        mark_x=cut["threshold"] if cut else None,
    )


def _finding(name: str, cut: dict[str, Any] | None, keys: Selection) -> Finding:
    if cut is None:
        text = f"No cut on {name} keeps {keys.min_events:g} effective events of each class."
        return Finding("note", f"{text} Add events, or lower min_events in [selection].")
    if cut["significance"] <= (before := cut["significance_without_cut"]):
        text = f"With {_errors(keys)}, no cut on {name} beats the significance of all events"
        return Finding("note", f"{text}, {number(before, 3)}.")
    return Finding(
        "good",
        f"With {_errors(keys)}, the best cut is {name} ≥ {cut_text(cut)}, for an expected "
        f"significance of {with_error(cut['significance'], cut['significance_error'])}.",
    )
