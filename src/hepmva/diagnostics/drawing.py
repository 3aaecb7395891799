"""The pictures of what Python users hold: results, estimators and models."""

from collections.abc import Mapping
from dataclasses import fields
from functools import singledispatch
from itertools import pairwise
from typing import Any

import numpy as np

from hepmva.deploy import Model
from hepmva.diagnostics.boundaries import DecisionMap
from hepmva.diagnostics.closure import Closure
from hepmva.diagnostics.curves import FoldCurve
from hepmva.diagnostics.dependence import Dependence
from hepmva.diagnostics.diagnosis import Diagnosis
from hepmva.diagnostics.flatness import Sculpting
from hepmva.diagnostics.importance import Ranking
from hepmva.diagnostics.score_bins import ScoreBins
from hepmva.diagnostics.shap import Shap
from hepmva.diagnostics.templates import TemplateSet
from hepmva.diagnostics.winnowing import Winnowing
from hepmva.diagnostics.working_points import WorkingPoint
from hepmva.errors import HepmvaError
from hepmva.methods.base import Estimator
from hepmva.metrics import CalibrationCurve, RocCurve
from hepmva.pictures import Bars, Curves, Layer, Matrix, Picture, Series, Stack, Table

_MOST_BARS, _MOST_SERIES, _MOST_POINTS = 30, 10, 1000
_BLACK = -1


@singledispatch
def pictures_of(result: Any) -> list[Picture]:
    """Return the pictures of a result, a fitted estimator or a `Model`.

    Draw each on your own axes with `hepmva.report.draw`.
    """
    raise HepmvaError(
        f"A {type(result).__name__} has no pictures. Give a result of hepmva.diagnostics, a ROC or "
        "calibration curve, a fitted estimator or a model."
    )


@pictures_of.register
def _picture(picture: Picture) -> list[Picture]:
    return [picture]


@pictures_of.register
def _estimator(estimator: Estimator) -> list[Picture]:
    return estimator.pictures()


@pictures_of.register
def _model(model: Model) -> list[Picture]:
    card = model.card()
    facts = {
        "Method": card["provenance"].get("method") or card["form"],
        "Task": card["task"],
        "Score": card["output"],
        "Classes": card["classes"],
        "Targets": card["targets"],
        "Rows": card["rows"],
        "Cut": card["cut"],
        "Folds": card["folds"],
    }
    rows = [
        [one["name"], one["expression"], _text(one["missing"]), _text(one["labels"])]
        for one in card["variables"]
    ]
    return [
        _facts("hepmva model", facts),
        Table(
            title="Variables, in order",
            columns=["Name", "Expression", "Missing if", "Labels"],
            rows=rows,
            folded=len(rows) > _MOST_SERIES,
        ),
    ]


@pictures_of.register
def _working_point(point: WorkingPoint) -> list[Picture]:
    figures = {one.name: getattr(point, one.name) for one in fields(point)}
    errors = {name: figures.pop(f"{name}_error", "") for name in list(figures)}
    del figures["fold_thresholds"]
    rows = [[name, value, errors[name]] for name, value in figures.items()]
    return [Table(title="Working point", columns=["Figure", "Value", "Error"], rows=rows)]


@pictures_of.register
def _score_bins(bins: ScoreBins) -> list[Picture]:
    rows = [[at, *pair] for at, pair in enumerate(pairwise(bins.edges.tolist()))]
    caption = f"A fit has an expected significance of {bins.significance:.3g}."
    return [Table(title="Score bins", caption=caption, columns=["Bin", "From", "To"], rows=rows)]


@pictures_of.register
def _plotted(result: DecisionMap | FoldCurve) -> list[Picture]:
    return [result.picture()]


@pictures_of.register
def _diagnosis(found: Diagnosis) -> list[Picture]:
    facts = {"Verdict": found.verdict, "Reason": found.reason, "To try": "; ".join(found.fixes)}
    return [_facts("Diagnosis", facts), found.curve.picture(mark_y=found.level)]


@pictures_of.register
def _closure(found: Closure) -> list[Picture]:
    return [_facts("Closure test", {"Verdict": found.verdict}), *found.pictures]


@pictures_of.register
def _ranking(found: Ranking) -> list[Picture]:
    losses = [*found.variables.items()][:_MOST_BARS]
    losses += [(f"{name} (group)", loss) for name, loss in found.groups.items()][:_MOST_BARS]
    title = "Importance of the variables"
    caption = f"With all variables, {found.figure} = {found.full.value:.4f}."
    caption += " The time budget ran out." * (not found.complete)
    if not losses:
        return [_facts(title, {"None measured": caption})]
    return [
        Bars(
            title=title,
            caption=caption,
            labels=[name for name, _ in losses],
            values=[loss.value for _, loss in losses],
            errors=[loss.error for _, loss in losses],
            value_label=f"Loss in {found.figure}",
        )
    ]


@pictures_of.register
def _winnowing(found: Winnowing) -> list[Picture]:
    rows = [[str(fold), _text(chosen)] for fold, chosen in enumerate(found.chosen)]
    return [Table(title="Winnowing", caption=str(found), columns=["Fold", "Keeps"], rows=rows)]


@pictures_of.register
def _shap(found: Shap) -> list[Picture]:
    sizes = np.abs(np.atleast_3d(found.values)).mean(axis=(0, 2))
    order = np.argsort(-sizes)[:_MOST_BARS]
    return [
        Bars(
            title="SHAP values",
            caption="How far a variable moves the sum of the trees. Each row counts once.",
            labels=[found.variables[at] for at in order],
            values=sizes[order],
            value_label="Mean |SHAP value|",
        )
    ]


@pictures_of.register
def _dependence(found: Dependence) -> list[Picture]:
    title = f"Dependence on {' and '.join(found.variables)}"
    shape = (*map(len, found.grid), -1)
    values, errors = (
        np.moveaxis(one.reshape(shape), -1, 0) for one in (found.values, found.errors)
    )
    names = [f"output {at}" for at in range(len(values))] if len(values) > 1 else [""]
    if len(found.grid) == 2:
        columns, rows = (
            labels or [f"{value:.3g}" for value in grid]
            for labels, grid in zip(found.labels, found.grid, strict=True)
        )
        return [
            Matrix(
                title=f"{title}, {name}" if name else title,
                rows=rows[::-1],
                columns=columns,
                values=plane.T[::-1],
                value_label="Mean score",
                row_label=found.variables[1],
                column_label=found.variables[0],
            )
            for name, plane in zip(names[:_MOST_SERIES], values, strict=False)
        ]
    (grid,), (labels,) = found.grid, found.labels
    x = np.arange(len(grid)) if labels else grid
    series = [
        Series(name, x, y, "points" if labels else "line", error)
        for name, y, error in zip(names[:_MOST_SERIES], values, errors, strict=False)
    ]
    axes: dict[str, Any] = {"x_label": found.variables[0], "y_label": "Mean score"}
    return [Curves(title=title, series=series, x_names=labels, **axes)]


@pictures_of.register
def _sculpting(found: Sculpting) -> list[Picture]:
    return [
        Curves(
            title="Efficiency against the spectator",
            caption=f"The spread is {found.spread:.1%}, with p = {found.pvalue:.2g}.",
            x_label="Spectator",
            y_label="Efficiency of the cut",
            series=[Series("", found.centres, found.efficiencies, "points", found.errors)],
            mark_y=found.efficiency,
        )
    ]


@pictures_of.register
def _templates(found: TemplateSet) -> list[Picture]:
    return [
        Stack(
            title="Templates",
            caption=" ".join(found.notes),
            x_label="Score",
            edges=found.edges,
            layers=[Layer(one.name, one.nominal.yields, one.is_signal) for one in found.templates],
            error=np.sqrt(sum(one.nominal.variances for one in found.templates)),
            observed=found.observed,
        )
    ]


@pictures_of.register
def _roc(curve: RocCurve) -> list[Picture]:
    n_points, (area, error) = len(curve.thresholds), curve.auc()
    shown = np.linspace(0, n_points - 1, min(n_points, _MOST_POINTS)).round().astype(int)
    x, y = curve.background_efficiency[shown], curve.signal_efficiency[shown]
    return [
        Curves(
            title="ROC curve",
            caption=f"The area is {area:.4f} ± {error:.4f}.",
            x_label="Background efficiency",
            y_label="Signal efficiency",
            series=[Series("", x, y)],
        )
    ]


@pictures_of.register
def _calibration(curve: CalibrationCurve) -> list[Picture]:
    return [
        Curves(
            title="Calibration curve",
            caption=f"The RMS distance from the diagonal is {curve.miscalibration:.3f}, with "
            f"p = {curve.pvalue:.2g}.",
            x_label="Mean score",
            y_label="Fraction that is signal",
            series=[
                Series("", [0, 1], [0, 1], "faint", colour=_BLACK),
                Series("", curve.predicted, curve.observed, "points", curve.error, 0),
            ],
        )
    ]


def _facts(title: str, facts: Mapping[str, Any]) -> Table:
    rows = [[name, _text(value)] for name, value in facts.items() if value]
    return Table(title=title, columns=["", ""], rows=rows)


def _text(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value or "")
