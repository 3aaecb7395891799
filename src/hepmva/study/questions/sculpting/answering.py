"""Does the score sculpt the mass?"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.diagnostics.flatness import SIGNIFICANT, Sculpting, Spectrum, passing
from hepmva.errors import HepmvaError, suggest
from hepmva.metrics import effective_size
from hepmva.metrics.checks import Floats
from hepmva.pictures import Curves, Picture, Series, Table
from hepmva.study.judging import Answer, Finding, Section
from hepmva.study.judging.histograms import bin_count, centres, plot_edges, shape
from hepmva.study.judging.tested import NEUTRAL_COLOUR, tested_rows, thinned
from hepmva.study.judging.wording import listed, number, percent, probability
from hepmva.study.outcome import Outcome
from hepmva.study.preparing import Prepared
from hepmva.study.questions.sculpting import keys

_FEWEST_PASSING = 10  # Effective events, on each side of the cut.
_MOST_DRAWN_SPECTATORS, _MOST_DRAWN_METHODS = 6, 5


@dataclass
class _Check:
    """One spectator of one class, and each method's cut on it."""

    spectator: str
    subject: str
    values: Floats
    weights: Floats
    passed: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    found: dict[str, Sculpting] = field(default_factory=dict)


def check(prepared: Prepared) -> None:
    """Raise if the study asks what it cannot answer."""
    data, asked = prepared.data, prepared.study.sculpting
    if asked is None or asked.spectators == []:
        return
    if data.task != "classification" or not data.spectators:
        raise HepmvaError(
            "[sculpting] needs a classification with spectators. Name the mass in spectators, or "
            "drop the table."
        )
    for name in asked.spectators or ():
        if name not in data.spectators:
            hint = suggest(name, data.spectators)
            raise HepmvaError(f"[sculpting] names {name!r}, which is not a spectator. {hint}")


def answer(prepared: Prepared, outcome: Outcome) -> Answer:
    """Return the figures, findings and sections."""
    settings = prepared.study.sculpting or keys.Sculpting()
    names = settings.spectators
    if prepared.study.reweighting and not prepared.study.sculpting:  # Nobody cuts on that score.
        return Answer()
    if names is None:
        names = [name for name in outcome.spectators if name not in outcome.categories]
    if outcome.task != "classification" or not names:
        return Answer()
    signals = range(len(outcome.classes)) if outcome.signal is None else [outcome.signal]
    checks = [one for signal in signals for one in _checks(outcome, names, signal, settings)]
    if not checks:
        text = f"Too few events, or too few values, tell whether a cut sculpts {listed(names)}."
        return Answer(findings=[Finding("note", text)] if prepared.study.sculpting else [])
    significant = SIGNIFICANT / len(checks)

    def sculpts(found: Sculpting) -> bool:
        return found.is_real(settings.tolerance, significant)

    def severity(found: Sculpting) -> tuple[bool, float]:
        return sculpts(found), found.spread

    checks.sort(key=lambda one: max(map(severity, one.found.values())), reverse=True)
    figures: dict[str, Any] = {method.name: {"sculpting": {}} for method in outcome.methods}
    for one in checks:
        for method, found in one.found.items():
            entry = {"class": one.subject, **vars(found), "sculpts": sculpts(found)}
            figures[method]["sculpting"].setdefault(one.spectator, entry)
    rows: list[list[str | float]] = [
        [method, one.spectator, one.subject, percent(found.efficiency), percent(found.spread),
         probability(found.pvalue), "yes" if sculpts(found) else "no"]
        for one in checks
        for method, found in one.found.items()
    ]  # fmt: skip
    table = Table(
        title="Sculpting",
        caption="The spread is that of the efficiency among the bins, relative to its mean and "
        "without what noise explains. The p-value is that of one efficiency for all bins.",
        columns=["Method", "Spectator", "Events", "Kept", "Spread", "p-value", "Sculpts"],
        rows=rows,
    )
    drawn = [picture for one in checks[:_MOST_DRAWN_SPECTATORS] for picture in _pictures(one)]
    section = Section(
        title="Does it sculpt the mass?",
        text="A cut that keeps more events at some values of a spectator changes its shape, and "
        "can fake a peak. Scores are out of fold, and weights are physical.",
        pictures=[table, *drawn],
    )
    guilty = [(method, one) for one in checks for method, it in one.found.items() if sculpts(it)]
    finding = _warning(guilty) if guilty else _all_clear(checks, settings)
    return Answer(sections=[section], findings=[finding], figures={"methods": figures})


def _checks(
    outcome: Outcome, names: list[str], signal: int, settings: keys.Sculpting
) -> Iterator[_Check]:
    tested, of_signal = tested_rows(outcome), settings.flat_class == "signal"
    rows = thinned(tested.rows[(tested.y == signal) == of_signal])
    weights = np.asarray(outcome.weights[rows], np.float64)
    rarer = min(settings.efficiency, 1 - settings.efficiency)
    if effective_size(weights) * rarer < _FEWEST_PASSING:
        return
    others = [name for place, name in enumerate(outcome.classes) if (place == signal) == of_signal]
    subject = others[0] if len(others) == 1 else f"all but {outcome.classes[signal]}"
    subject = subject if subject[:1].isalpha() else f"class {subject}"
    passed = {}
    for method in outcome.methods:
        scores = method.scores[rows] if method.scores.ndim == 1 else method.scores[rows, signal]
        if np.isfinite(scores).all():  # Else judging says what is wrong.
            passed[method.name] = passing(scores, weights, settings.efficiency)
    for name in names if passed else ():
        values = np.asarray(outcome.spectators[name][rows], np.float64)
        known = np.isfinite(values)
        if effective_size(weights[known]) * rarer < _FEWEST_PASSING or not np.ptp(values[known]):
            continue
        one = _Check(name, subject, values[known], weights[known])
        spectrum = Spectrum(one.values, one.weights, settings.efficiency, settings.bins)
        for method_name, flags in passed.items():
            one.passed[method_name] = flags[known]
            one.found[method_name] = spectrum.after(flags[known])
        yield one


def _warning(guilty: list[tuple[str, _Check]]) -> Finding:
    method, worst = max(guilty, key=lambda pair: pair[1].found[pair[0]].spread)
    found = worst.found[method]
    methods = list(dict.fromkeys(name for name, _ in guilty))
    spectators = listed(dict.fromkeys(one.spectator for _, one in guilty), most=4)
    peak = found.efficiencies.argmax()
    return Finding(
        "warning",
        f"{listed(methods)} sculpt{'s' * (len(methods) == 1)} {spectators}: the cut on {method} "
        f"that keeps {percent(found.efficiency)} of {worst.subject} keeps "
        f"{percent(found.efficiencies[peak])} near {worst.spectator} = "
        f"{number(found.centres[peak], 3)}. If you fit that spectrum, see decorrelate.",
    )


def _all_clear(checks: list[_Check], settings: keys.Sculpting) -> Finding:
    spectators = listed(dict.fromkeys(one.spectator for one in checks), most=4)
    found = [it for one in checks for it in one.found.values()]
    precision = max(float(np.median(it.errors)) / (it.efficiency or 1) for it in found)
    return Finding(
        "good",
        f"No method is seen to sculpt {spectators}: the efficiency is even to within "
        f"{settings.tolerance:.0%} or its errors, which are about {precision:.0%} a bin.",
    )


def _pictures(one: _Check) -> list[Picture]:
    colours = {name: colour for colour, name in enumerate(one.found)}
    worst_first = sorted(one.found, key=lambda name: -one.found[name].spread)
    shown = sorted(worst_first[:_MOST_DRAWN_METHODS], key=colours.__getitem__)
    kept = float(np.median([one.found[name].efficiency for name in shown]))
    edges = plot_edges([one.values], bin_count(effective_size(one.weights) * kept))
    efficiencies = []
    shapes = [
        Series(
            "no cut",
            edges,
            shape(one.values, one.weights, edges)[0],
            "filled",
            None,
            NEUTRAL_COLOUR,
        )
    ]
    for name in shown:
        found, passed = one.found[name], one.passed[name]
        efficiencies.append(
            Series(name, found.centres, found.efficiencies, "points", found.errors, colours[name])
        )
        after, errors = shape(one.values[passed], one.weights[passed], edges)
        shapes.append(Series(name, centres(edges), after, "points", errors, colours[name]))
    return [
        Curves(
            title=f"Efficiency against {one.spectator}, {one.subject}",
            caption="Each bin holds the same weight. Without sculpting, the points are level.",
            x_label=one.spectator,
            y_label="Efficiency of the cut",
            series=efficiencies,
            mark_y=kept,
        ),
        Curves(
            title=f"{one.spectator} before and after the cut, {one.subject}",
            caption="Each shape has unit area. The outer bins hold what lies beyond them.",
            x_label=one.spectator,
            y_label="Fraction of events",
            series=shapes,
        ),
    ]
