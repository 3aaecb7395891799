"""The report's learning curves with their diagnoses, and its validation curves."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from hepmva.diagnostics.curves import OUT_OF_TIME, FoldCurve, fold_spread, option_curve
from hepmva.diagnostics.diagnosis import Diagnosis, diagnose_all
from hepmva.diagnostics.retraining import Attempt, Learner
from hepmva.pictures import Picture
from hepmva.study.booking import NONE
from hepmva.study.judging import Answer
from hepmva.study.judging.differences import THRESHOLD
from hepmva.study.judging.results import Finding, Section
from hepmva.study.judging.wording import listed, number
from hepmva.study.outcome import Outcome
from hepmva.study.questions.working import keys
from hepmva.study.questions.working.learners import INNER_FOLDS

_PHRASES = {
    "not converged": ("has not converged", "have not converged"),
    "high variance": ("has high variance", "have high variance"),
    "high bias": ("has high bias", "have high bias"),
    "undecided": ("is undecided", "are undecided"),
    "fine": ("is fine", "are fine"),
}


def diagnosis_answer(
    asked: keys.Diagnosis,
    learners: Mapping[str, Learner],
    yardstick: Learner,
    outcome: Outcome,
) -> Answer:
    """Return each method's learning curve and diagnosis."""
    chosen = {name: learners[name] for name in asked.methods or learners}
    ready = [one for one in learners.values() if one.trained]  # They set a level at no cost.
    diagnoses = diagnose_all(list(chosen.values()), [*ready, yardstick], asked.goal, asked.sizes)
    by_name = dict(zip(chosen, diagnoses, strict=True))
    level = "the goal" if asked.goal is not None else "the best that any method reached"
    pictures = [_learning_picture(name, one) for name, one in by_name.items() if one.curve.values]
    text = (
        "Curves that stay far apart mean high variance: the model learns its own events. Curves "
        "that meet short of the dotted line mean high bias: it cannot learn enough. That line is "
        f"{level}. {_on_the_folds(outcome)}"
    )
    notes = [f"{name}: {one}" for name, one in by_name.items()]
    notes += dict.fromkeys([*(n for one in diagnoses for n in one.curve.notes), *yardstick.notes])
    figures = {
        name: {
            "diagnosis": {"verdict": one.verdict, "reason": one.reason, "fixes": one.fixes},
            "learning_curve": _figures(one.curve, "training_rows"),
        }
        for name, one in by_name.items()
    }
    return Answer(
        sections=[Section(title="Diagnosis", text=text, notes=notes, pictures=pictures)],
        findings=[_diagnosis_finding(by_name)],
        figures={"methods": figures},
    )


def option_values(values: Sequence[Any]) -> list[Any]:
    """Return an option's values as Python spells them."""
    return [None if isinstance(value, str) and value == NONE else value for value in values]


def option_answer(
    asked: keys.Diagnosis, learners: Mapping[str, Learner], outcome: Outcome
) -> Answer:
    """Return the validation curves, and say whether any value beats the booked one."""
    if not any(asked.vary.values()):
        return Answer()
    pictures: list[Picture] = []
    figures: dict[str, Any] = {}
    notes: list[str] = []
    gains, is_complete = [], True
    for name, options in asked.vary.items():
        learner, curves = learners[name], {}
        for option, values in options.items():
            booked = learner.at(1)
            curve, attempts = option_curve(learner, option, option_values(values))
            curves[option] = _figures(curve, "values")
            notes += curve.notes
            is_complete &= len(attempts) == len(values)
            if not attempts or not booked:
                continue
            pictures.append(curve.picture(f"{name}: {option}", booked.measured.value))
            text, is_gain = _on_the_best(learner, curve, attempts, booked)
            curves[option] |= {"best": curve.best, "beats_booked": is_gain}
            notes.append(text)
            gains += [f"{name} with {option} = {curve.best!r}"] * is_gain
        figures[name] = {"validation_curves": curves}
    text = (
        "One option at a time, with the others as booked. The dotted line is the method as "
        f"booked, and no model was changed. {_on_the_folds(outcome)}"
    )
    if outcome.testing == "k-fold":
        text += " A value that you adopt from here has seen all folds, which flatters it slightly."
    findings = []
    if gains:
        findings = [Finding("note", f"Better than as booked: {listed(gains, most=4)}.")]
    elif is_complete:
        findings = [Finding("good", "No value that was tried clearly beats the booked options.")]
    notes = sorted(dict.fromkeys(notes), key=OUT_OF_TIME.__eq__)
    section = Section(title="Validation curves", text=text, notes=notes, pictures=pictures)
    return Answer(sections=[section], findings=findings, figures={"methods": figures})


def _on_the_best(
    learner: Learner, curve: FoldCurve, attempts: Sequence[Attempt], booked: Attempt
) -> tuple[str, bool]:
    best = attempts[curve.values.index(curve.best)]
    gain = learner.bench.gain(booked, best)
    is_gain = bool(gain.value > 0 and gain.pvalue * len(attempts) < THRESHOLD)
    text = (
        f"{learner.name}: {curve.varied} = {curve.best!r} is the best of {len(attempts)}, at "
        f"{number(best.measured.value)} against {number(booked.measured.value)} as booked. "
        f"That is {'a real' if is_gain else 'no clear'} gain."
    )
    return text, is_gain


def _learning_picture(name: str, diagnosis: Diagnosis) -> Picture:
    picture = diagnosis.curve.picture(f"{name}: learning curve", diagnosis.level)
    return replace(picture, caption=f"{diagnosis.verdict.capitalize()}. {picture.caption}")


def _diagnosis_finding(by_name: Mapping[str, Diagnosis]) -> Finding:
    clauses = []
    for verdict, phrases in _PHRASES.items():
        if names := [name for name, one in by_name.items() if one.verdict == verdict]:
            fixes = by_name[names[0]].fixes
            advice = f" ({fixes[0]})" if fixes else ""
            clauses.append(f"{listed(names, most=5)} {phrases[len(names) > 1]}{advice}")
    verdicts = {one.verdict for one in by_name.values()}
    level: Any = "warning" if "not converged" in verdicts else "note"
    return Finding("good" if verdicts == {"fine"} else level, f"Diagnosis: {'; '.join(clauses)}.")


def _on_the_folds(outcome: Outcome) -> str:
    if outcome.testing == "k-fold":
        return "The folds are the study's, and the weights physical."
    return (
        f"The training events were split into {INNER_FOLDS} inner folds for this, so the test "
        "events steer no choice. The weights are physical."
    )


def _figures(curve: FoldCurve, varied: str) -> dict[str, Any]:
    return {
        varied: curve.values,
        "figure": curve.figure,
        "training": curve.training,
        "test": curve.test,
        "test_mean": [folds.mean() for folds in curve.test],
        "test_spread": [fold_spread(folds) for folds in curve.test],
    }
