"""How close each method's predictions come to the targets."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva import metrics
from hepmva.errors import HepmvaError
from hepmva.metrics.checks import Floats
from hepmva.pictures import Curves, Picture, Series, Table
from hepmva.study.judging.differences import compare_with_best, lead_text
from hepmva.study.judging.inputs import MOST_DRAWN, correlation_matrix
from hepmva.study.judging.overtraining import (
    OVERTRAINING_CAPTION,
    OvertrainingTest,
    overtraining_cell,
    overtraining_findings,
)
from hepmva.study.judging.residuals import TargetJudge
from hepmva.study.judging.results import Finding, Section
from hepmva.study.judging.tested import (
    Contender,
    Performance,
    Tested,
    best_first,
    thinned,
    trained,
    training_rows,
)
from hepmva.study.judging.wording import listed, number, percent, with_error
from hepmva.study.outcome import Outcome, TrainedMethod

_MOST_DETAILED_TARGETS = 3
_NO_SKILL = 0.99


def judge_regression(outcome: Outcome, tested: Tested, found: list[Contender]) -> Performance:
    """Fill in each contender's figures and pictures, and compare them."""
    targets = [TargetJudge(outcome, tested, column) for column in range(len(outcome.targets))]
    for target in targets:
        if not target.weights.sum() > 0:
            raise HepmvaError(
                f"No test event with a positive weight has a value of {target.name!r}, so it "
                "cannot be judged. Test on more events, or leave this target out."
            )
    groups = {one.name: partial(_absolute_error, outcome, one.column) for one in targets}
    overtraining = OvertrainingTest(outcome, {**groups}, "Target")
    for contender in found:
        _measure(contender, targets)
        if contender.method:
            _measure_training(outcome, contender, contender.method, overtraining)
    ranked = best_first(found, "relative_rmse", sign=-1)
    best = trained(ranked)[0]
    figures = {"targets": {target.name: target.figures() for target in targets}}
    many = len(targets) > _MOST_DETAILED_TARGETS
    sections = []
    if len(targets) > 1:
        pictures = _errors_by_target(targets, ranked)
        if many:
            pictures[1:1] = [
                one.scatter(best.name, best.scores[:, one.column]) for one in targets[:MOST_DRAWN]
            ]
        sections.append(Section(title="Targets", pictures=pictures))
        sections.append(_correlations(tested, targets, ranked, figures))
    detailed = sorted(targets, key=lambda one: one.baseline is None)[:_MOST_DETAILED_TARGETS]
    for target in detailed:
        sections.append(target.section(ranked, scattered=[] if many else trained(ranked)[:2]))
    if differences := compare_with_best(outcome, tested, ranked, "relative_rmse"):
        sections.append(Section(title="Differences between methods", pictures=differences))
    findings = _findings(targets, ranked)
    findings += overtraining_findings(trained(ranked), "relative_rmse", "relative RMSE", outcome)
    return Performance(ranked, _comparison(targets, ranked), findings, sections, figures)


def _absolute_error(outcome: Outcome, column: int, rows: NDArray, scores: NDArray) -> Floats:
    return np.abs(np.column_stack([scores])[:, column] - outcome.y[rows, column])


def _defined_mean(values: Sequence[float]) -> float:
    defined = [value for value in values if np.isfinite(value)]
    return float(np.mean(defined)) if defined else np.nan


def _measure(contender: Contender, targets: Sequence[TargetJudge]) -> None:
    contender.scores = np.column_stack([contender.scores])
    by_target = {one.name: one.measure(contender.scores[:, one.column]) for one in targets}
    if len(targets) == 1:
        only = by_target[targets[0].name]
        contender.figures |= {key: value for key, value in only.items() if key != "profiles"}
    relative = _defined_mean([one["relative_rmse"] for one in by_target.values()])
    contender.figures |= {"relative_rmse": relative, "targets": by_target}


def _measure_training(
    outcome: Outcome, contender: Contender, method: TrainedMethod, overtraining: OvertrainingTest
) -> None:
    errors = []
    for fold, fit in enumerate(method.fits):
        rows = training_rows(outcome, method, fold)
        weights, scores = outcome.weights[rows], np.column_stack([fit.train_scores])
        errors += [
            metrics.relative_rmse(truth, predicted, weights)
            for truth, predicted in zip(outcome.y[rows].T, scores.T, strict=True)
            if weights[~np.isnan(truth)].sum() > 0
        ]
    tests = overtraining.figures(method)
    contender.figures |= {"train_relative_rmse": _defined_mean(errors), "overtraining": tests}
    first = {"group": outcome.targets[0].name}
    worst = max(tests["tests"], key=lambda one: one["distance"], default=first)["group"]
    contender.pictures += [
        overtraining.overlay(method, tests, [worst], "|prediction − truth|"),
        overtraining.table(method.name, tests),
    ]


def _errors_by_target(targets: Sequence[TargetJudge], ranked: Sequence[Contender]) -> list[Picture]:
    names = [target.name for target in targets]
    errors = {
        one.name: [one.figures["targets"][name]["relative_rmse"] for name in names]
        for one in ranked
    }
    drawn = names[:MOST_DRAWN]
    offsets = np.linspace(-0.3, 0.3, len(ranked) + 2)[1:-1]
    caption = "RMSE over the target's standard deviation: 0 is perfect, and 1 is no better than "
    caption += "the mean. Physical weights."
    plot = Curves(
        title="Relative RMSE by target",
        caption=caption,
        x_label="",
        y_label="Relative RMSE",
        x_names=drawn,
        series=[
            Series(
                one.name,
                np.arange(len(drawn)) + offset,
                errors[one.name][:MOST_DRAWN],
                "points",
                colour=one.colour,
            )
            for one, offset in zip(ranked, offsets, strict=True)
        ],
    )
    rows = [[name, *values] for name, *values in zip(names, *errors.values(), strict=True)]
    table = Table(title="Relative RMSE", caption=caption, columns=["Target", *errors], rows=rows)
    return [plot, table]


def _correlations(
    tested: Tested,
    targets: Sequence[TargetJudge],
    ranked: Sequence[Contender],
    figures: dict[str, Any],
) -> Section:
    """Compare the targets with the best method. The others' matrices go to their own sections."""
    drawn = [target.name for target in targets[:MOST_DRAWN]]
    share = thinned(np.arange(len(tested.rows)))
    truth, weights = tested.y[share, :MOST_DRAWN], tested.weights[share]
    of_targets = correlation_matrix("Correlations of the targets", drawn, truth, weights)
    figures["target_correlations"] = of_targets.values
    pictures: list[Picture] = [of_targets]
    for one in ranked:
        predicted = one.scores[share, :MOST_DRAWN]
        for kind, values in {"prediction": predicted, "residual": predicted - truth}.items():
            title = f"{one.name}: correlations of the {kind}s"
            matrix = correlation_matrix(title, drawn, values, weights)
            one.figures[f"{kind}_correlations"] = matrix.values
            (pictures if one is trained(ranked)[0] else one.pictures).append(matrix)
    text = (
        "A good model reproduces the correlations of the targets in its predictions. Correlated "
        "residuals mean that the targets share something that the inputs do not show."
    )
    return Section(title="Target correlations", text=text, pictures=pictures)


def _comparison(targets: Sequence[TargetJudge], ranked: Sequence[Contender]) -> Table:
    caption = "All on events that the model did not train on, with physical weights. Relative "
    caption += "RMSE is the RMSE over the target's standard deviation. "
    if len(targets) > 1:
        columns = ["Mean relative RMSE", "Best target", "Worst target"]
        rows = [[one.name, *_target_range(one), overtraining_cell(one)] for one in ranked]
    else:
        (target,) = targets
        caption += f"Bias, RMS and central 68% describe {target.residual_label}"
        caption += ", with widths divided by the response. " if target.relative else ". "
        columns = ["RMSE", "Rel. RMSE", "Bias", "RMS", "Central 68%"]
        rows = [[one.name, *target.cells(one.figures), overtraining_cell(one)] for one in ranked]
        if target.before:
            rows.append([target.baseline_label, *target.cells(target.before), ""])
    return Table(
        title="Methods compared",
        caption=caption + OVERTRAINING_CAPTION,
        columns=["Method", *columns, "Overtraining p"],
        rows=rows,
    )


def _target_range(contender: Contender) -> list[str]:
    errors = {name: one["relative_rmse"] for name, one in contender.figures["targets"].items()}
    order = sorted(filter(lambda name: np.isfinite(errors[name]), errors), key=errors.__getitem__)
    ends = [f"{name} ({number(errors[name], 3)})" for name in order[:1] + order[-1:]]
    return [number(contender.figures["relative_rmse"]), *(ends or ["", ""])]


def _findings(targets: Sequence[TargetJudge], ranked: Sequence[Contender]) -> list[Finding]:
    best, *others = trained(ranked)
    relative = best.figures["relative_rmse"]
    if not relative < _NO_SKILL:
        text = "No method predicts better than the mean would. Try other variables or more events."
        return [Finding("warning", text)]
    text = f"{best.name} predicts best. Its" if others else f"For {best.name}, the"
    if len(targets) == 1:
        text += f" RMSE is {number(best.figures['rmse'], 3)}, which is {percent(relative)} of the "
        text += f"spread of {targets[0].name}."
    else:
        text += f" RMSE is on average {percent(relative)} of the spread of a target."
    if others:
        text += f" {lead_text(others, lambda one: percent(one.figures['relative_rmse']))}"
    findings = [Finding("good", text)]
    by_target = best.figures["targets"]
    corrected = [target for target in targets if target.before][:_MOST_DETAILED_TARGETS]
    findings += [_correction_finding(one, best.name, by_target[one.name]) for one in corrected]
    if missed := [name for name, one in by_target.items() if one["relative_rmse"] >= _NO_SKILL]:
        findings.append(Finding("note", f"Predicted no better than the mean: {listed(missed)}."))
    return findings


def _correction_finding(target: TargetJudge, method: str, figures: dict[str, Any]) -> Finding:
    before, after = target.shown(target.before), target.shown(figures)
    show: Any = percent if target.relative else partial(number, digits=3)
    precisely: Any = percent if target.relative else with_error
    text = (
        f"Compared with {target.baseline_name}, {method} takes the resolution of {target.name} "
        f"(central 68%) from {show(before['central68'])} to "
        f"{precisely(after['central68'], after['central68_error'])}, and the bias from "
        f"{show(before['bias'])} to {precisely(after['bias'], after['bias_error'])}."
    )
    if after["rms"] > before["rms"]:
        text += f" But the RMS, which feels the tails, grows from {show(before['rms'])} to "
        text += f"{show(after['rms'])}."
    if figures["rmse"] >= target.before["rmse"]:
        return Finding("warning", f"{text} The correction does not lower the RMSE.")
    sharper = after["rms"] <= before["rms"] and after["central68"] <= before["central68"]
    return Finding("good" if sharper else "note", text)
