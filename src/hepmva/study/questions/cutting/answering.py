"""Where do I cut?"""

from hepmva.errors import HepmvaError
from hepmva.study.judging import Answer
from hepmva.study.outcome import Outcome
from hepmva.study.preparing import Prepared
from hepmva.study.questions.cutting.binning import answer_templates, check_templates
from hepmva.study.questions.cutting.selection import answer_selection


def check(prepared: Prepared) -> None:
    """Raise if the study asks what it cannot answer."""
    for table in ("selection", "templates"):
        if getattr(prepared.study, table) is not None and prepared.data.signal is None:
            cure = "Name it with signal_class" if prepared.data.classes else f"Drop [{table}]"
            raise HepmvaError(f"[{table}] needs a classification with a signal class. {cure}.")
    if prepared.study.templates is not None:
        check_templates(prepared, prepared.study.templates)


def answer(prepared: Prepared, outcome: Outcome) -> Answer:
    """Return the figures, findings, sections and files of [selection] and [templates]."""
    study, answers = prepared.study, []
    if study.selection is not None:
        answers.append(answer_selection(outcome, study.selection))
    if study.templates is not None:
        answers.append(answer_templates(prepared, outcome, study.templates))
    return Answer(
        sections=[section for one in answers for section in one.sections],
        findings=[finding for one in answers for finding in one.findings],
        figures={key: value for one in answers for key, value in one.figures.items()},
        files={name: write for one in answers for name, write in one.files.items()},
    )
