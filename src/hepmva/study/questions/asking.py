"""The list of questions that a study answers."""

from hepmva.study.judging import Answer
from hepmva.study.outcome import Outcome
from hepmva.study.preparing import Prepared
from hepmva.study.questions import projections
from hepmva.study.questions.cutting import answering as cutting
from hepmva.study.questions.matching import answering as matching
from hepmva.study.questions.reweighting import answering as reweighting
from hepmva.study.questions.sculpting import answering as sculpting
from hepmva.study.questions.variables import answering as variables
from hepmva.study.questions.working import answering as working

_QUESTIONS = (reweighting, cutting, working, sculpting, matching, variables, projections)


def check_questions(prepared: Prepared) -> None:
    """Raise if the study asks what it cannot answer, before anything is trained."""
    for question in _QUESTIONS:
        question.check(prepared)


def answer_questions(prepared: Prepared, outcome: Outcome) -> list[Answer]:
    """Return the answers, in the order of the report."""
    return [question.answer(prepared, outcome) for question in _QUESTIONS]
