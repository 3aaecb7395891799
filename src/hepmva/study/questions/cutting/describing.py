"""What the report, the verdict and results.json say about the templates."""

from itertools import pairwise
from typing import Any

import numpy as np

from hepmva.diagnostics.templates import SIDES, TemplateSet
from hepmva.metrics import asimov_z
from hepmva.metrics.significance import has_events
from hepmva.pictures import Layer, Picture, Stack, Table
from hepmva.study.judging import Answer, Finding, Section
from hepmva.study.judging.cuts import cut_text
from hepmva.study.judging.wording import counted, listed, number, with_error
from hepmva.study.questions.cutting.keys import ROOT_FILE, WORKSPACE_FILE, Templates


def describe_templates(
    method: str, keys: Templates, templates: TemplateSet, unbiased: TemplateSet, has_data: bool
) -> Answer:
    """``unbiased`` holds the same events, each in bins that were chosen without it."""
    figures: dict[str, Any] = {
        "method": method,
        "edges": templates.edges,
        "significance": unbiased.significance(),
        "significance_without_variations": unbiased.significance([]),
        "workspace_significance": templates.significance(),
        "samples": {
            one.name: {"yields": one.nominal.yields, "errors": np.sqrt(one.nominal.variances)}
            for one in templates.templates
        },
        "variations": {name: _effect(name, templates, unbiased) for name in templates.variations},
        "observed": templates.observed,
        "notes": templates.notes,
    }
    text = f"{ROOT_FILE} and {WORKSPACE_FILE} hold these histograms of the {method} score. "
    if not keys.edges:
        text += (
            "The quoted significance bins each fold as the other folds choose. The files have the "
            "median of those edges, which all events helped to choose, and give "
            f"{number(figures['workspace_significance'], 3)}. "
        )
    if templates.observed is None:
        text += "The data are blinded, so in their place" if has_data else "In place of data,"
        text += " the workspace holds the expected signal and background."
    pictures: list[Picture] = [_stack(method, templates), _bin_table(templates)]
    pictures += [_variation_table(figures["variations"])] if templates.variations else []
    return Answer(
        sections=[Section(title="Templates", text=text, pictures=pictures, notes=templates.notes)],
        findings=_findings(figures, keys, templates),
        figures={"templates": figures},
        files={ROOT_FILE: templates.write_root, WORKSPACE_FILE: templates.write_workspace},
    )


def _effect(name: str, templates: TemplateSet, unbiased: TemplateSet) -> dict[str, float]:
    histograms, effect = templates.histograms(), {}
    for kind, is_signal in (("signal", True), ("background", False)):
        total = templates.total(signal=is_signal).yields.sum()
        for side in SIDES:
            varied = sum(
                histograms.get(f"{one.name}_{name}{side}", one.nominal).yields.sum()
                for one in templates.templates
                if one.is_signal == is_signal
            )
            effect[f"{kind}_{side.lower()}"] = varied / total - 1
    return effect | {"significance": unbiased.significance([name])}


def _findings(figures: dict[str, Any], keys: Templates, templates: TemplateSet) -> list[Finding]:
    text = (
        f"A fit to {counted(len(templates.edges) - 1, 'bin')} of the {figures['method']} score has "
        f"an expected significance of {number(figures['significance'], 3)}, with simulation "
        "statistics"
    )
    if templates.variations:
        text += f" and {counted(len(templates.variations), 'variation')} "
        text += f"({number(figures['significance_without_variations'], 3)} without the variations)"
    findings = [Finding("good", f"{text}. It is in {ROOT_FILE} and {WORKSPACE_FILE}.")]
    background, doubts = templates.total(signal=False), []
    if keys.edges and (n_joined := len(keys.edges) - len(templates.edges)):
        doubts.append(f"{counted(n_joined, 'bin')} with no positive background joined a neighbour")
    if n_sparse := int(
        (~has_events(background.yields, background.variances, keys.min_events)).sum()
    ):
        doubts.append(
            f"the background has under {keys.min_events:g} effective events in "
            f"{counted(n_sparse, 'bin')}"
        )
    if negative := [one.name for one in templates.templates if (one.nominal.yields < 0).any()]:
        doubts.append(f"a bin is negative in {listed(negative)}, which not every fitter accepts")
    return findings + [Finding("warning", f"In the templates, {'; '.join(doubts)}.")] * bool(doubts)


def _stack(method: str, templates: TemplateSet) -> Stack:
    n_bins, background = len(templates.edges) - 1, templates.total(signal=False)
    return Stack(
        title=f"{method}: templates",
        caption="Expected events in each bin of the score. The hatched band is the error from the "
        "size of the samples.",
        x_label=f"Bin of the {method} score",
        edges=np.arange(n_bins + 1) - 0.5,
        x_names=[str(place + 1) for place in range(n_bins)],
        layers=[Layer(one.name, one.nominal.yields, one.is_signal) for one in templates.templates],
        error=np.sqrt((background + templates.total(signal=True)).variances),
        observed=templates.observed,
        log_y=bool(background.yields.max() > 20 * background.yields.min()),
    )


def _bin_table(templates: TemplateSet) -> Table:
    signal, background = templates.total(signal=True), templates.total(signal=False)
    s, b, b_error = signal.yields, background.yields, np.sqrt(background.variances)
    bounds = pairwise(cut_text({"threshold": edge}) for edge in templates.edges)
    columns = {
        "Bin": [str(place + 1) for place in range(len(s))],
        "Score": [f"{low} to {high}" for low, high in bounds],
        "S": list(map(with_error, s, np.sqrt(signal.variances))),
        "B": list(map(with_error, b, b_error)),
        "Effective background events": [number(size, 3) for size in (b / b_error) ** 2],
        "Z": [number(z, 3) for z in asimov_z(s, b, b_error)],
    }
    if templates.observed is not None:
        columns["Data"] = list(map(number, templates.observed))
    return Table(
        title="Bins",
        caption="Z is that of the bin alone, with the background's simulation statistics.",
        columns=list(columns),
        rows=list(zip(*columns.values(), strict=True)),
    )


def _variation_table(effects: dict[str, dict[str, float]]) -> Table:
    rows = []
    for name, effect in sorted(effects.items(), key=lambda item: item[1]["significance"]):
        changes = [
            f"{effect[f'{kind}_up']:+z.2%} / {effect[f'{kind}_down']:+z.2%}"
            for kind in ("signal", "background")
        ]
        rows.append([name, *changes, number(effect["significance"], 3)])
    return Table(
        title="Variations",
        caption="The change of the yields, up and down. The most harmful variation is first.",
        columns=["Variation", "Signal", "Background", "Significance with only this one"],
        rows=rows,
    )
