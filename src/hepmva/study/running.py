"""Running a study: read once, train every method on every fold, and judge."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from hepmva import progress
from hepmva.compute.threads import thread_count
from hepmva.deploy import Model
from hepmva.errors import HepmvaError
from hepmva.study.booking import searches
from hepmva.study.checkpoints import Checkpoints
from hepmva.study.dealing import TRAINING
from hepmva.study.file import anchored, study_text
from hepmva.study.fitting import check_method, joined_folds
from hepmva.study.judging import Answer, judge
from hepmva.study.judging.results import Finding
from hepmva.study.outcome import Outcome
from hepmva.study.plan import Plan
from hepmva.study.preparing import Prepared, prepare
from hepmva.study.questions.asking import answer_questions, check_questions
from hepmva.study.result import Result
from hepmva.study.scheduling import train_folds
from hepmva.study.settings import Settings
from hepmva.study.tmva_trees import tmva_trees

HEADING = "Written by hepmva train: the study with every default filled in."


def run_plan(plan: Plan) -> Result:
    """Return the judged models of a study whose files are open."""
    return run_prepared(checked(prepare(plan)))


def checked(prepared: Prepared) -> Prepared:
    """Raise for a method or question that does not suit the data, before anything is trained."""
    for name in prepared.estimators:
        check_method(name, prepared)
    check_questions(prepared)
    return prepared


def run_prepared(
    prepared: Prepared, checkpoints: Checkpoints | None = None, trials: Path | None = None
) -> Result:
    """Train and judge. A method that fails is left out, unless all do.

    A rerun resumes from the ``checkpoints``, and from the tuning trials in the folder ``trials``.
    """
    for name, estimator in prepared.estimators.items():
        for search in searches(estimator):
            search.set_params(storage=search.storage or (trials and trials / name))
    study = anchored(prepared.complete_study().replace(scheduler=None), Path.cwd())
    done = train_folds(list(prepared.estimators), prepared, checkpoints)
    errors = {name: done.errors[name] for name in prepared.estimators if name in done.errors}
    if len(errors) == len(prepared.estimators):
        raise next(iter(errors.values()))
    failures = {name: _reason(name, error) for name, error in errors.items()}
    if failures:
        prepared = _without(prepared, failures)
    methods, models = [], {}
    for name in prepared.estimators:
        trained, chain = joined_folds(name, prepared, done)
        methods.append(trained)
        if chain is not None:
            models[name] = Model(chain)
    outcome = replace(prepared.data, methods=methods, settings=study_text(study, HEADING))
    with threadpool_limits(thread_count(study.threads)):
        answers = [_failures_answer(failures), *answer_questions(prepared, outcome)]
        with progress.task("Judging"):
            results = judge(outcome, answers)
    trees = tmva_trees(prepared, outcome) if study.tmva_output else {}
    return Result(study, results, models, _score_table(prepared, outcome), outcome, trees, failures)


def _reason(name: str, error: Exception) -> str:
    if isinstance(error, HepmvaError):
        return str(error).removeprefix(f"Cannot train {name!r}: ")
    return f"{type(error).__name__}: {error}".rstrip(" .:") + ". Train it alone to see where."


def _failures_answer(failures: Mapping[str, str]) -> Answer:
    texts = [f"Method {name} failed, and is left out. {why}" for name, why in failures.items()]
    findings = [Finding("warning", text) for text in texts]
    return Answer(findings=findings, figures={"failed_methods": failures})


def _without(prepared: Prepared, failed: Collection[str]) -> Prepared:
    """Leave out these methods, and the questions that need one of them."""
    estimators = {name: one for name, one in prepared.estimators.items() if name not in failed}
    methods = {name: prepared.study.methods[name] for name in estimators}
    tables = {key: table for key, table in prepared.study if isinstance(table, Settings)}
    study = prepared.study.model_copy(update={"methods": methods, **dict.fromkeys(tables)})
    prepared = replace(prepared, study=study, estimators=estimators)
    for key, table in tables.items():
        asking = replace(prepared, study=prepared.study.model_copy(update={key: table}))
        try:
            check_questions(asking)
            prepared = asking
        except HepmvaError:
            warnings = [*prepared.data.warnings, f"[{key}] is left out: its method failed."]
            prepared = replace(prepared, data=replace(prepared.data, warnings=warnings))
    return prepared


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
