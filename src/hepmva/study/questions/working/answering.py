"""Is it working?"""

from collections.abc import Iterator
from contextlib import contextmanager

from hepmva.diagnostics.boundaries import plane
from hepmva.diagnostics.curves import checked_sizes
from hepmva.diagnostics.diagnosis import check_goal
from hepmva.diagnostics.trials import Budget
from hepmva.errors import HepmvaError, suggest
from hepmva.methods.refitting import with_option
from hepmva.study.booking import untuned
from hepmva.study.judging import Answer
from hepmva.study.judging.results import Finding
from hepmva.study.outcome import Outcome
from hepmva.study.preparing import Prepared
from hepmva.study.questions.working.boundaries import boundary_answer
from hepmva.study.questions.working.calibration import calibration_answer
from hepmva.study.questions.working.curves import diagnosis_answer, option_answer, option_values
from hepmva.study.questions.working.learners import study_events, study_learners


def check(prepared: Prepared) -> None:
    """Raise if the study asks what it cannot answer."""
    if (asked := prepared.study.diagnosis) is None:
        return
    if prepared.data.task == "unsupervised":
        raise HepmvaError("[diagnosis] needs classes or a target. Drop it, or name a target.")
    with _naming("diagnosis"):
        check_goal(asked.goal, bool(prepared.data.classes))
        checked_sizes(asked.sizes)
        for name in [*asked.methods, *asked.vary]:
            if name not in prepared.estimators:
                hint = suggest(name, prepared.estimators)
                raise HepmvaError(f"The study has no method {name!r}. {hint}")
    for name, options in asked.vary.items():
        for option, values in options.items():
            with _naming(f"diagnosis.vary.{name}"):
                for value in option_values(values):
                    with_option(untuned(prepared.estimators[name]), option, value)
    with _naming("diagnosis.boundaries"):
        for pair in asked.boundaries:
            plane(study_events(prepared), pair)


def answer(prepared: Prepared, outcome: Outcome) -> Answer:
    """Return the figures, findings and sections."""
    answers = [calibration_answer(outcome)] if outcome.task == "classification" else []
    if (asked := prepared.study.diagnosis) is not None:
        budget, parts = Budget(asked.time_budget), []
        if asked.learning_curves or asked.vary:
            learners, yardstick = study_learners(prepared, outcome, budget)
            if asked.learning_curves:
                parts.append(diagnosis_answer(asked, learners, yardstick, outcome))
            parts.append(option_answer(asked, learners, outcome))
        answers = [*parts, boundary_answer(asked, prepared, outcome, budget), *answers]
        answers.append(_on_the_budget(budget, asked.time_budget))
    return _joined(answers)


def _on_the_budget(budget: Budget, seconds: float) -> Answer:
    text = (
        f"The time budget of [diagnosis], {seconds:g} s, ran out: raise time_budget for the rest."
    )
    findings = [Finding("note", text)] if budget.cut_short else []
    return Answer(findings=findings, figures={"diagnosis_cut_short": budget.cut_short})


def _joined(answers: list[Answer]) -> Answer:
    figures: dict = {}
    methods: dict[str, dict] = {}
    for one in answers:
        figures |= one.figures
        for name, of_method in one.figures.get("methods", {}).items():
            methods.setdefault(name, {}).update(of_method)
    return Answer(
        sections=[section for one in answers for section in one.sections],
        findings=[finding for one in answers for finding in one.findings],
        figures=figures | {"methods": methods},
    )


@contextmanager
def _naming(key: str) -> Iterator[None]:
    try:
        yield
    except HepmvaError as error:
        raise HepmvaError(f"In {key}: {error}") from None
