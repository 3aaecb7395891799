"""Which variables matter? The verdict, the figures and the section."""

from collections.abc import Mapping
from typing import Any

from hepmva.diagnostics.importance import Ranking, named_groups
from hepmva.diagnostics.trials import Budget
from hepmva.diagnostics.winnowing import Winnowing
from hepmva.errors import HepmvaError, suggest
from hepmva.metrics import Estimate
from hepmva.study.booking import searches
from hepmva.study.judging import Answer
from hepmva.study.judging.results import Finding, Section
from hepmva.study.judging.wording import counted, listed, number, with_error
from hepmva.study.outcome import Outcome
from hepmva.study.preparing import Prepared
from hepmva.study.questions.variables.drawing import pictures
from hepmva.study.questions.variables.keys import Importance
from hepmva.study.questions.variables.measuring import Measured, Measurer
from hepmva.study.questions.variables.subject import Subject

_SIGNIFICANT = 3  # In errors. There are many variables, and so many chances to fluctuate.


def check(prepared: Prepared) -> None:
    """Raise if the study asks what it cannot answer."""
    if (keys := prepared.study.importance) is None:
        return
    try:
        if prepared.data.task == "unsupervised":
            raise HepmvaError("It needs classes or a target to judge by. Remove the table.")
        subjects = _subjects(prepared, keys)
        names = list({name: 0 for subject in subjects for name in subject.variables})
        named_groups(keys.groups, names)
        single = [name for name in names if name in prepared.data.variables]
        for name in keys.dependence or ():
            if name not in single:
                hint = suggest(name, single)
                raise HepmvaError(f"dependence holds {name!r}, which is no variable. {hint}")
    except HepmvaError as error:
        raise HepmvaError(f"In [importance]: {error}") from None


def answer(prepared: Prepared, outcome: Outcome) -> Answer:
    """Return a finding, a section and figures for each method that is asked about."""
    if (keys := prepared.study.importance) is None:
        return Answer()
    subjects, budget = _subjects(prepared, keys), Budget(keys.time_budget)
    trained = {method.name: method for method in outcome.methods}
    sections, findings, figures = [], [], {}
    for done, subject in enumerate(subjects):
        found = Measurer(subject, trained[subject.name], keys).run(
            budget.share(len(subjects) - done)
        )
        verdict = " ".join(_verdict(found, subject, keys))
        findings += [Finding("note", verdict)] if verdict else []
        figures[subject.name] = {"variable_study": _figures(found)}
        sections.append(
            Section(
                title=f"Which variables matter to {subject.name}?",
                text=verdict,
                pictures=list(pictures(found, subject)),
                notes=_notes(found, subject, keys),
            )
        )
    return Answer(sections=sections, findings=findings, figures={"methods": figures})


def _subjects(prepared: Prepared, keys: Importance) -> list[Subject]:
    booked = list(prepared.estimators)
    for name in keys.methods or ():
        if name not in booked:
            raise HepmvaError(
                f"methods holds {name!r}, which is not booked. {suggest(name, booked)}"
            )
    names = dict.fromkeys(keys.methods or booked[:1])
    return [Subject(name, prepared, keys.max_events) for name in names]


def _verdict(found: Measured, subject: Subject, keys: Importance) -> list[str]:
    sentences = []
    if ranking := found.ranking:
        sentences.append(_ranking_text(ranking, subject.name, only_one=ranking is found.ablation))
    if found.winnowing:
        sentences.append(_winnowing_text(found.winnowing, len(subject.variables)))
    if found.cut_short:
        sentences.append(
            f"The time_budget of {number(keys.time_budget)} s in [importance] cut "
            f"{listed(found.cut_short)} short."
        )
    return sentences


def _ranking_text(ranking: Ranking, method: str, only_one: bool) -> str:
    useful = [k for k, loss in ranking.variables.items() if loss.value > _SIGNIFICANT * loss.error]
    idle = [name for name in ranking.variables if name not in useful]
    if not useful:
        return f"No single variable makes a measurable difference to {method}."
    leading = useful[:3]
    text = f"{listed(leading)} matter{'s' * (len(leading) == 1)} most"
    if len(idle) > 1 and only_one:
        text += f"; any one of {listed(idle, 5)} can go at no measurable loss"
    elif idle:
        text += f"; {listed(idle, 5)} add{'s' * (len(idle) == 1)} nothing measurable"
    return f"For {method}, {text}."


def _winnowing_text(found: Winnowing, n_variables: int) -> str:
    if len(found.variables) == n_variables:
        return "Winnowing removes no variable."
    change = with_error(-found.loss.value, found.loss.error)
    ending = f"a change of {change}" if found.loss.error else "the same as with all"
    return (
        f"Winnowing keeps {len(found.variables)} of {n_variables} ({listed(found.variables)}): "
        f"{found.figure} {with_error(*found.winnowed)} on unseen events, {ending}."
    )


def _notes(found: Measured, subject: Subject, keys: Importance) -> list[str]:
    notes = ["Events have their training weights, and errors are statistical."]
    if len(subject.prepared.data.y) > keys.max_events:
        notes.append(f"At most {counted(keys.max_events, 'row')} were used (max_events).")
    if found.ablation or found.paradigm or found.winnowing:
        refits = subject.refits
        if refits.uses_stand_in or any(searches(subject.prepared.estimators[subject.name])):
            full = with_error(*refits.merits[refits.everything].estimate)
            notes.append(
                "Subsets were trained with fixed settings, in place of a search for the best. "
                f"With all variables, these reach {refits.judge.name} {full}."
            )
    if found.winnowing and len(set(map(tuple, found.winnowing.chosen))) > 1:
        notes.append(
            "The folds chose different sets, as they do where variables can replace each other. "
            "The verdict names the most common one, and quotes each fold with its own."
        )
    return notes


def _figures(found: Measured) -> dict[str, Any]:
    figures: dict[str, Any] = {"cut_short": found.cut_short}
    for key in ("permutation", "ablation", "paradigm"):
        if ranking := getattr(found, key):
            figures[key] = {
                "figure": ranking.figure,
                "full": ranking.full._asdict(),
                "variables": _by_name(ranking.variables),
                "groups": _by_name(ranking.groups),
            }
    if paradigm := found.paradigm:
        further = {"exact": paradigm.exact, "subsets": paradigm.n_subsets}
        figures["paradigm"] |= {"sums": _by_name(paradigm.sums), **further}
    if one := found.winnowing:
        figures["winnow"] = {
            "figure": one.figure,
            "variables": one.variables,
            "by_fold": one.chosen,
            **_by_name({"winnowed": one.winnowed, "full": one.full, "loss": one.loss}),
        }
    if found.shap:
        figures["shap"] = _by_name(found.shap.sizes)
    figures["dependence"] = {
        one.variables[0]: {
            "at": one.labels[0] or one.grid[0],
            "mean": one.values,
            "error": one.errors,
        }
        for one in found.dependence
    }
    return figures


def _by_name(estimates: Mapping[str, Estimate]) -> dict[str, dict[str, float]]:
    return {name: estimate._asdict() for name, estimate in estimates.items()}
