"""Cut flow and yields."""

from typing import Any

import numpy as np

from hepmva.metrics import effective_size
from hepmva.pictures import Table
from hepmva.study.judging.inputs import class_colours
from hepmva.study.judging.results import Finding, Section
from hepmva.study.judging.wording import listed, number, percent, with_error
from hepmva.study.outcome import Floats, Outcome, SampleFlow

_FEW_EVENTS = 100


def judge_samples(outcome: Outcome) -> tuple[dict[str, Any], list[Finding], Section]:
    """Return the figures, findings and section on what went into the study."""
    counted = outcome.folds >= 0 if outcome.testing == "test-sample" else slice(None)
    weights = outcome.weights[counted]
    figures: dict[str, Any] = {"events": _yield(weights)}
    yields = {"all": figures["events"]}
    if outcome.task == "classification":
        y = outcome.y[counted]
        yields = figures["classes"] = {
            outcome.classes[index]: _yield(weights[y == index]) for index in class_colours(outcome)
        }
    figures["samples"] = [_flow(sample) for sample in outcome.samples]
    tables = [_yield_table(outcome, yields)]
    if outcome.samples:
        tables.append(_flow_table(figures["samples"]))
    return figures, _findings(outcome), Section(title="Events", pictures=tables)


def _yield(weights: Floats) -> dict[str, float]:
    return {
        "rows": len(weights),
        "yield": weights.sum(dtype=np.float64),
        "yield_error": float(np.linalg.norm(weights)),
        "effective_events": effective_size(weights),
        "negative_fraction": np.count_nonzero(weights < 0) / max(len(weights), 1),
    }


def _flow(sample: SampleFlow) -> dict[str, Any]:
    steps = [
        {
            "name": step.name,
            "rows": step.rows,
            "yield": step.sum_weights,
            "yield_error": np.sqrt(step.sum_squared_weights),
        }
        for step in sample.steps
    ]
    return {
        "name": sample.name,
        "class": sample.class_name,
        "files": list(sample.files),
        "scale": sample.scale,
        "cut_flow": steps,
    }


def _yield_table(outcome: Outcome, yields: dict[str, dict[str, float]]) -> Table:
    whose = "The test sample, with physical" if outcome.testing == "test-sample" else "Physical"
    return Table(
        title="Yields",
        caption=f"{whose} weights. Effective events are (Σw)² / Σw²: the number of unweighted "
        "events that would give the same statistical precision.",
        columns=["Class", "Rows", "Yield", "Effective events", "Negative weights"],
        rows=[
            [
                name,
                one["rows"],
                with_error(one["yield"], one["yield_error"]),
                round(one["effective_events"]),
                percent(one["negative_fraction"]),
            ]
            for name, one in yields.items()
        ],
    )


def _flow_table(samples: list[dict[str, Any]]) -> Table:
    rows: list[list[str | float]] = []
    for sample in samples:
        heading = [sample["name"], sample["class"], number(sample["scale"])]
        for step in sample["cut_flow"]:
            start = sample["cut_flow"][0]["yield"]
            kept = percent(step["yield"] / start if start > 0 else np.nan)
            total = with_error(step["yield"], step["yield_error"])
            rows.append([*heading, step["name"], step["rows"], total, kept])
            heading = ["", "", ""]
    columns = ["Sample", "Class", "Scale", "Step", "Rows", "Yield", "Yield kept"]
    shown = [index for index in range(len(columns)) if any(row[index] != "" for row in rows)]
    return Table(
        title="Cut flow",
        caption="Physical weights, including each sample's scale.",
        columns=[columns[index] for index in shown],
        rows=[[row[index] for index in shown] for row in rows],
    )


def _findings(outcome: Outcome) -> list[Finding]:
    tested = outcome.folds >= 0
    groups = {"the study": tested}
    if outcome.task == "classification":
        groups = {name: tested & (outcome.y == at) for at, name in enumerate(outcome.classes)}
    sizes = {name: effective_size(outcome.weights[rows]) for name, rows in groups.items()}
    few = [f"{name} ({size:.0f})" for name, size in sizes.items() if round(size) < _FEW_EVENTS]
    if not few:
        return []
    text = f"There are few effective test events in {listed(few)}, so every figure is rough."
    return [Finding("warning", text)]
