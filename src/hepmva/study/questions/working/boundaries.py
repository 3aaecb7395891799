"""The report's decision boundaries."""

from functools import partial
from typing import Any

from hepmva import progress
from hepmva.diagnostics.boundaries import decision_map, plane
from hepmva.diagnostics.trials import Budget
from hepmva.expressions import Expression
from hepmva.models.basis import Formulas
from hepmva.models.form import Floats, Inputs
from hepmva.pictures import Picture
from hepmva.study.judging import Answer
from hepmva.study.judging.results import Section
from hepmva.study.outcome import Outcome, TrainedMethod
from hepmva.study.preparing import Prepared
from hepmva.study.questions.working.keys import Diagnosis
from hepmva.study.questions.working.learners import study_events

_MOST_TARGETS = 3


def boundary_answer(
    asked: Diagnosis, prepared: Prepared, outcome: Outcome, budget: Budget
) -> Answer:
    """Draw the model of fold 0 in each plane that was asked for."""
    if not asked.boundaries:
        return Answer()
    methods = [one for one in outcome.methods if one.name in (asked.methods or [one.name])]
    jobs = [(method, pair) for pair in asked.boundaries for method in methods]
    pictures: list[Picture] = []
    with progress.task("Drawing boundaries", len(jobs)) as advance:
        for method, pair in jobs:
            if budget.is_spent():
                break
            pictures += _pictures(method, pair, prepared)
            advance(1)
    text = (
        "A boundary that follows single events is overtrained, and one that misses the shape of "
        "the classes is too stiff."
        if outcome.classes
        else "Ragged lines follow single events, and mean overtraining."
    )
    text += " Each is the model of fold 0." if outcome.testing == "k-fold" else ""
    notes = ["The time budget ran out before all were drawn."] * budget.cut_short
    title = "Decision boundaries" if outcome.classes else "Predictions in two variables"
    return Answer(sections=[Section(title=title, text=text, notes=notes, pictures=pictures)])


def _pictures(method: TrainedMethod, pair: list[str], prepared: Prepared) -> list[Picture]:
    events, fit = study_events(prepared), method.fits[0]
    cuts = _category_cuts(prepared)
    predict = partial(_predict, prepared, fit.form, cuts)
    priors = fit.estimator.class_prior_ if events.n_classes else None
    followed = {*pair, *(events.names[column] for column in cuts)}
    is_exact = set(method.variables or events.names) <= followed
    found = decision_map(predict, events, plane(events, pair), method.outputs, priors, is_exact)
    title = f"{method.name}: {pair[0]} and {pair[1]}"
    if events.n_classes or len(method.outputs) == 1:
        return [found.picture(title)]
    targets = enumerate(method.outputs[:_MOST_TARGETS])
    return [found.picture(f"{title}, for {name}", at) for at, name in targets]


def _category_cuts(prepared: Prepared) -> dict[int, Formulas]:
    """Return, by its column, each category's cut that follows from the variables alone."""
    variables, names = prepared.recipe.variables, tuple(prepared.recipe.names)
    plain = {one.name for one in variables if one.expression.text == one.name and not one.labels}
    return {
        column: Formulas(len(names), names, (cut.expression.text,))
        for column, cut in enumerate(variables)
        if column >= len(prepared.data.variables) and _is_simple(cut.expression, plain)
    }


def _is_simple(cut: Expression, columns: set[str]) -> bool:
    return set(cut.columns) <= columns and "$" not in cut.text


def _predict(prepared: Prepared, form: Any, cuts: dict[int, Formulas], X: Inputs) -> Floats:
    for column, cut in cuts.items():
        X[:, column] = cut.predict(X)[:, -1]
    return form.predict(X, prepared.study.threads)
