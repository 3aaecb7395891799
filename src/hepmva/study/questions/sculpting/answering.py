"""Does the score sculpt the mass?"""

from hepmva.study.judging import Answer
from hepmva.study.outcome import Outcome
from hepmva.study.preparing import Prepared


def check(prepared: Prepared) -> None:
    """Raise if the study asks what it cannot answer."""


def answer(prepared: Prepared, outcome: Outcome) -> Answer:
    """Return the figures, findings and sections."""
    return Answer()
