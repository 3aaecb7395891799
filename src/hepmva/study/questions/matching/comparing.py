"""The data over the simulation: pictures, tests and a verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hepmva.diagnostics.agreement import shape_agreement
from hepmva.metrics import asimov_z
from hepmva.pictures import Layer, Picture, Stack, Table
from hepmva.study.judging import Answer, Finding, Section
from hepmva.study.judging.histograms import is_peaked
from hepmva.study.judging.inputs import MOST_DRAWN
from hepmva.study.judging.wording import counted, listed, number, probability, with_error
from hepmva.study.questions.matching.blinding import VISIBLE, Region
from hepmva.study.questions.matching.gathering import Events
from hepmva.study.questions.matching.keys import Collisions
from hepmva.study.questions.matching.panels import Panel

_FALSE_ALARMS = 0.01  # For all the shapes of a study together.
_DISCREPANT = 3.0


def compare(
    simulation: Events,
    data: Events,
    panels: Sequence[Panel],
    region: Region,
    keys: Collisions,
    notes: Sequence[str],
) -> Answer:
    """Test outside the signal region, and draw all of ``data``, which is already blinded."""
    inside, data_inside = region.holds(simulation), region.holds(data)
    control, control_data = simulation.where(~inside), data.where(~data_inside)
    is_blind = keys.blind and bool(region.text)
    figures: dict[str, Any] = {
        "blind": is_blind,
        "signal_region": _inside(region, simulation.where(inside)) if region.text else None,
        "outside": _yields(control, len(control_data.weights)),
        "normalisation": 1.0,
    }
    if region.text and not is_blind:
        figures["signal_region"] |= _excess(figures["signal_region"], int(data_inside.sum()))
    if keys.normalise and figures["outside"]["ratio"] > 0:
        figures["normalisation"] = figures["outside"]["ratio"]
    scaled = replace(simulation, weights=figures["normalisation"] * simulation.weights)
    drawn, hidden = (scaled.where(~inside), scaled.where(inside)) if is_blind else (scaled, None)
    stacks = {panel.name: _stack(panel, drawn, hidden, data) for panel in panels}
    figures["columns"] = {}
    for panel in panels:
        expected, stack = panel.fill(control), stacks[panel.name]
        test = shape_agreement(panel.fill(control_data).yields, expected.yields, expected.variances)
        figures["columns"][panel.name] = {
            "pvalue": test.pvalue,
            "edges": panel.edges,
            "observed": stack.observed,
            "expected": np.sum([layer.values for layer in stack.layers], axis=0),
            "expected_error": stack.error,
        }
    pvalues = {name: one["pvalue"] for name, one in figures["columns"].items()}
    worst_first = sorted(pvalues, key=lambda name: np.nan_to_num(pvalues[name], nan=2))
    figures["mismatched"] = [
        one for one in worst_first if pvalues[one] < _FALSE_ALARMS / len(panels)
    ]
    shown = {*worst_first[:MOST_DRAWN], *keys.bins}
    shown |= {panel.name for panel in panels[:MOST_DRAWN] if panel.role != "Input"}
    pictures: list[Picture] = [
        replace(stack, caption=f"Shapes: p {_p(pvalues[name])}. {stack.caption}".strip())
        for name, stack in stacks.items()
        if name in shown
    ]
    table = Table(
        title="Agreement of shapes",
        caption="The chance of so large a difference, given the sizes of the data and of the "
        "simulation. It leaves out the total yield, systematic errors and the signal region.",
        columns=["Column", "p"],
        rows=[[name, probability(pvalues[name])] for name in worst_first],
        folded=True,
    )
    if len(shown) < len(panels):
        notes = [*notes, f"Of {len(panels)} columns, those that agree worst are drawn."]
    section = Section(
        title="Data and simulation", text=_text(figures), pictures=[*pictures, table], notes=notes
    )
    return Answer(sections=[section], findings=_findings(figures, keys), figures={"data": figures})


def _p(pvalue: float) -> str:
    text = probability(pvalue)
    return text if text.startswith("<") else f"= {text}"


def _inside(region: Region, simulation: Events) -> dict[str, Any]:
    background = simulation.weights[~simulation.is_signal]
    return {
        "cut": region.text,
        "threshold": region.threshold,
        "signal": simulation.weights[simulation.is_signal].sum(),
        "background": background.sum(),
        "background_error": np.linalg.norm(background),
        "significance_outside": region.leak,
    }


def _excess(inside: dict[str, Any], observed: int) -> dict[str, Any]:
    b, error = inside["background"], inside["background_error"]
    return {"observed": observed, "significance": float(asimov_z(observed - b, b, error))}


def _yields(control: Events, observed: int) -> dict[str, Any]:
    expected, error = control.weights.sum(), np.linalg.norm(control.weights)
    ratio = observed / expected if expected > 0 else np.nan
    return {
        "observed": observed,
        "expected": expected,
        "expected_error": error,
        "ratio": ratio,
        "ratio_error": np.sqrt(observed + (ratio * error) ** 2) / expected
        if expected > 0
        else ratio,
        "significance": float(asimov_z(observed - expected, expected, error)),
    }


def _stack(panel: Panel, simulation: Events, hidden: Events | None, data: Events) -> Stack:
    size = len(simulation.layers) * panel.n_bins
    cells = simulation.layer * panel.n_bins + panel.bins(simulation)
    yields = np.bincount(cells, simulation.weights, size).reshape(-1, panel.n_bins)[:, :-1]
    total, observed = panel.fill(simulation), panel.fill(data).yields
    whole = total if hidden is None else total + panel.fill(hidden)
    caption = ""
    if observed[-1] or total.yields[-1]:
        caption = f"{'Outside the range' if panel.zoomed else 'Missing'}: {observed[-1]:,.0f} in "
        caption += f"the data, and {number(total.yields[-1], 3)} expected."
    scale = max(whole.yields.sum(), 1e-300)
    return Stack(
        title=f"Data and simulation: {panel.name}",
        caption=caption,
        x_label=panel.name,
        edges=panel.edges,
        x_names=panel.labels,
        layers=[
            Layer(name, values, is_signal)
            for (name, is_signal), values in zip(simulation.layers, yields, strict=True)
            if values.any() or hidden is not None
        ],
        error=np.sqrt(total.variances[:-1]),
        observed=observed[:-1],
        unblinded=None if hidden is None else whole.yields[:-1],
        log_y=is_peaked([whole.yields[:-1] / scale]) or (panel.role == "Score" and scale > 500),
    )


def _text(figures: dict[str, Any]) -> str:
    text = "Data have Poisson errors, and the hatched band is from the size of the simulation. "
    text += "Unless you set the bins, the outer ones include the overflow."
    if figures["normalisation"] != 1:
        text += f" The simulation is scaled by {number(figures['normalisation'], 3)}."
    if figures["blind"]:
        text += (
            f" Events in the signal region ({figures['signal_region']['cut']}) are left out of "
            "both the data and the stack. The dashed line is the simulation with them."
        )
    return text


def _findings(figures: dict[str, Any], keys: Collisions) -> list[Finding]:
    inside, outside = figures["signal_region"], figures["outside"]
    findings = [_agreement(figures, keys)]
    if inside and not figures["blind"]:
        text = (
            f"Unblinded: the signal region ({inside['cut']}) holds "
            f"{counted(inside['observed'], 'event')}, where {number(inside['background'], 3)} of "
            f"background and {number(inside['signal'], 3)} of signal are expected. That is "
            f"{inside['significance']:+z.1f}σ from the background alone, with no systematic errors."
        )
        findings.append(Finding("note", text))
    elif inside and inside["significance_outside"] >= VISIBLE and outside["expected"] > 0:
        text = (
            f"The signal outside the blinded region is expected to show at "
            f"{inside['significance_outside']:.1f}σ in a plot. Widen signal_region, or drop it."
        )
        findings.append(Finding("warning", text))
    return findings


def _agreement(figures: dict[str, Any], keys: Collisions) -> Finding:
    inside, outside = figures["signal_region"], figures["outside"]
    where = "In all"
    if inside:
        where = f"Outside the {'blinded ' * figures['blind']}signal region ({inside['cut']})"
    if not (outside["observed"] and outside["expected"] > 0):
        text = f"{where}, the data or the simulation have no events, so they cannot be compared."
        return Finding("warning", f"{text} Check the cuts, or set signal_region in [data].")
    text = (
        f"{where}, the data have {counted(outside['observed'], 'event')} and the simulation "
        f"{number(outside['expected'], 3)}, a ratio of "
        f"{with_error(outside['ratio'], outside['ratio_error'])}."
    )
    if figures["mismatched"]:
        text += f" The shapes differ in {listed(figures['mismatched'], 5)}: reweight the "
        return Finding("warning", f"{text}simulation, or train without the inputs that differ.")
    if abs(outside["significance"]) > _DISCREPANT and not keys.normalise:
        text += (
            " The shapes agree but the yields do not: check the scales, and for a missing sample."
        )
        return Finding("warning", text)
    return Finding("good", f"{text} No shape differs by more than chance allows.")
