"""Running a study: read once, train every method on every fold, and judge."""

from dataclasses import replace
from pathlib import Path

from numpy.typing import NDArray

from hepmva import progress
from hepmva.deploy import Model
from hepmva.study.booking import searches
from hepmva.study.dealing import TRAINING
from hepmva.study.file import anchored, study_text
from hepmva.study.fitting import check_method, train_method
from hepmva.study.judging import judge
from hepmva.study.outcome import Outcome
from hepmva.study.plan import Plan
from hepmva.study.preparing import Prepared, prepare
from hepmva.study.questions.asking import answer_questions, check_questions
from hepmva.study.result import Result
from hepmva.study.tmva_trees import tmva_trees

HEADING = "Written by hepmva train: the study with every default filled in."


def run_plan(plan: Plan, trials: Path | None = None) -> Result:
    """Return the judged models of a study whose files are open.

    The trials of tuned methods are kept in the folder ``trials``, from which a rerun resumes.
    """
    prepared = prepare(plan)
    for name, estimator in prepared.estimators.items():
        check_method(name, prepared)
        for search in searches(estimator):
            search.set_params(storage=search.storage or (trials and trials / name))
    check_questions(prepared)
    methods, models = [], {}
    for name in prepared.estimators:
        trained, chain = train_method(name, prepared)
        methods.append(trained)
        if chain is not None:
            models[name] = Model(chain)
    study = anchored(prepared.complete_study().replace(scheduler=None), Path.cwd())
    outcome = replace(prepared.data, methods=methods, settings=study_text(study, HEADING))
    answers = answer_questions(prepared, outcome)
    with progress.task("Judging"):
        results = judge(outcome, answers)
    trees = tmva_trees(prepared, outcome) if study.tmva_output else {}
    return Result(study, results, models, _score_table(prepared, outcome), outcome, trees)


def _score_table(prepared: Prepared, outcome: Outcome) -> dict[str, NDArray]:
    columns = dict(prepared.row_labels)
    for method in outcome.methods:
        if method.scores.ndim == 1:
            columns[f"score_{method.name}"] = method.scores
        else:
            for output, scores in zip(method.outputs, method.scores.T, strict=True):
                columns[f"score_{method.name}_{output}"] = scores
        columns |= {f"{name}_{method.name}": values for name, values in method.extras.items()}
    tested = outcome.folds != TRAINING
    return columns if tested.all() else {name: column[tested] for name, column in columns.items()}
