"""Put the parts of the judgement together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import hepmva
from hepmva.study.judging.classification import judge_classification
from hepmva.study.judging.drawn import drawn_for_figures
from hepmva.study.judging.inputs import judge_inputs
from hepmva.study.judging.methods import method_findings, method_section
from hepmva.study.judging.regression import judge_regression
from hepmva.study.judging.results import Answer, Finding, Results, Section
from hepmva.study.judging.samples import judge_samples
from hepmva.study.judging.selections import judge_selection
from hepmva.study.judging.tested import contenders, tested_rows, trained
from hepmva.study.judging.unsupervised import judge_unsupervised
from hepmva.study.judging.wording import counted
from hepmva.study.outcome import Outcome

_JUDGES = {
    "classification": judge_classification,
    "regression": judge_regression,
    "unsupervised": judge_unsupervised,
}
_MOST_OPEN_METHODS = 3


def judge(outcome: Outcome, answers: Sequence[Answer] = ()) -> Results:
    """Return every figure, finding and picture of the report, from out-of-fold scores."""
    judged = drawn_for_figures(outcome)
    outcome = replace(outcome, notes=judged.notes)
    tested = tested_rows(judged)
    performance = _JUDGES[outcome.task](judged, tested, contenders(judged, tested))
    sample_figures, sample_findings, sample_section = judge_samples(outcome)
    input_figures, input_findings, input_sections = judge_inputs(outcome)
    methods = trained(performance.ranked)
    method_notes = [finding for one in methods for finding in judge_selection(tested, one)]
    method_notes += method_findings(outcome.methods)
    method_sections = [
        method_section(outcome, one, one.method, folded=place >= _MOST_OPEN_METHODS)
        for place, one in enumerate(methods)
        if one.method
    ]
    figures: dict[str, Any] = {
        "hepmva_version": hepmva.__version__,
        "task": outcome.task,
        "testing": outcome.testing,
        "folds": len(outcome.methods[0].fits),
        "event_key": outcome.key_name,
        "best_method": None if outcome.task == "unsupervised" else methods[0].name,
        "methods": {one.name: one.figures for one in methods},
        "references": {one.name: one.figures for one in performance.ranked if not one.method},
        **performance.figures,
        **sample_figures,
        **input_figures,
        "notes": list(outcome.notes),
        "warnings": list(outcome.warnings),
    }
    headline, *findings = performance.findings
    for answer in answers:
        figures = _merged(figures, answer.figures)
        findings += answer.findings
    findings += [Finding("warning", text) for text in outcome.warnings]
    findings += [*method_notes, *sample_findings, *input_findings]
    findings.sort(key=lambda finding: finding.level != "warning")
    details = Section(title="Procedure", pictures=[], notes=[*_procedure(outcome), *outcome.notes])
    return Results(
        title=outcome.title,
        description=_description(outcome),
        verdict=[headline, *findings],
        comparison=performance.comparison,
        sections=[
            *performance.sections,
            *(section for answer in answers for section in answer.sections),
            *method_sections,
            sample_section,
            *input_sections,
            details,
        ],
        figures=figures,
        settings=outcome.settings,
        files={name: write for answer in answers for name, write in answer.files.items()},
    )


def _merged(figures: Mapping[str, Any], further: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(figures)
    for key, value in further.items():
        is_table = isinstance(merged.get(key), Mapping) and isinstance(value, Mapping)
        merged[key] = _merged(merged[key], value) if is_table else value
    return merged


def _description(outcome: Outcome) -> str:
    subject = f"Classification into {len(outcome.classes)} classes"
    if outcome.task == "regression":
        subject = f"Regression with {counted(len(outcome.targets), 'target')}"
    elif outcome.task == "unsupervised":
        subject = "Unsupervised study"
    n_tested = np.count_nonzero(outcome.folds >= 0)
    testing = {
        "k-fold": f"{len(outcome.methods[0].fits)}-fold cross-validation",
        "holdout": f"{n_tested:,} of them held out for testing",
        "test-sample": f"{n_tested:,} of them a separate test sample",
        "none": "each method fitted to all of them",
    }[outcome.testing]
    sizes = f"{counted(len(outcome.variables), 'variable')}, {counted(len(outcome.X), 'row')}"
    return f"{subject}: {sizes}, {testing}."


def _procedure(outcome: Outcome) -> list[str]:
    notes = {
        "k-fold": ["Each event is scored by the one model that did not train on its fold."],
        "holdout": ["Performance is that of the held-out events, scaled up to the whole yield."],
        "test-sample": ["Performance and yields are those of the test sample."],
        "none": ["No label is used, so one model, fitted to all events, describes them all."],
    }[outcome.testing]
    if outcome.key_name and outcome.testing != "test-sample":
        notes.append(f"Events are told apart by {outcome.key_name}.")
    if outcome.task == "classification":
        notes.append(
            "Training gave each class the same total weight, so a score is a probability in an "
            "even mix of the classes. Yields and significances use physical weights."
            if outcome.balanced
            else "Training used the physical weights, so a score is a probability in that mix."
        )
    if (outcome.weights < 0).any():
        notes.append("Negative weights keep their sign in every figure.")
    return notes
