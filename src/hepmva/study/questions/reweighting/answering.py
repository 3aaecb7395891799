"""Which weights make one class look like the other?"""

from functools import partial
from typing import Any

import numpy as np

from hepmva.diagnostics.closure import closure_of
from hepmva.errors import HepmvaError, suggest
from hepmva.methods.reweighting import Pair, factor_chain, factor_form, yield_keeping_scale
from hepmva.models.elementwise import scaled
from hepmva.models.file import write_chain
from hepmva.study.judging import Answer, Finding, Section
from hepmva.study.judging.tested import tested_rows
from hepmva.study.outcome import Outcome
from hepmva.study.preparing import Prepared

NAME = "reweighter"


def check(prepared: Prepared) -> None:
    """Raise if the study asks what it cannot answer."""
    if (asked := prepared.study.reweighting) is None:
        return
    classes, methods = prepared.data.classes, list(prepared.estimators)
    if len(classes) != 2:
        raise HepmvaError("[reweighting] needs two classes: the original and the target.")
    if asked.original not in classes:
        hint = suggest(asked.original, classes)
        raise HepmvaError(f"In reweighting: there is no class {asked.original!r}. {hint}")
    if asked.method is not None and asked.method not in methods:
        hint = suggest(asked.method, methods)
        raise HepmvaError(f"In reweighting: no method {asked.method!r} is booked. {hint}")
    if not prepared.data.balanced:  # The odds of a far smaller class would be cut off.
        raise HepmvaError('[reweighting] compares shapes, so it needs balance = "equal".')
    if NAME in map(str.lower, methods):
        raise HepmvaError(f"[reweighting] writes {NAME}.mva. Give that method another name.")
    if getattr(prepared.estimators[asked.method or methods[0]], "decorrelate", None):
        raise HepmvaError("A decorrelated score gives no odds. Name another method in reweighting.")


def answer(prepared: Prepared, outcome: Outcome) -> Answer:
    """Return the closure test on the variables and spectators, and the model of the factor."""
    if (asked := prepared.study.reweighting) is None:
        return Answer()
    method = next(one for one in outcome.methods if asked.method in (None, one.name))
    original, tested = outcome.classes.index(asked.original), tested_rows(outcome)
    sign = 1 if original == 0 else -1
    rows = tested.rows[np.argsort(tested.y != original, kind="stable")]
    own = rows[outcome.y[rows] == original]
    odds = factor_form([scaled(1)], sign=sign).predict(method.scores[own, None])
    scale = yield_keeping_scale(odds, outcome.weights[own])

    n_nested = sum(block.columns.size for block in outcome.blocks)
    columns = dict(zip(outcome.variables[n_nested:], outcome.X.T[n_nested:], strict=True))
    columns = (columns | dict(outcome.spectators)) or dict(
        zip(outcome.variables, outcome.X.T, strict=True)
    )
    pair = Pair(
        X=np.column_stack([values[rows] for values in columns.values()]),
        y=(outcome.y[rows] != original).astype(np.int32),
        weights=np.asarray(outcome.weights[rows], np.float64),
        names=list(columns),
        labels={
            place: tuple(outcome.categories[name])
            for place, name in enumerate(columns)
            if name in outcome.categories
        },
    )
    closure = closure_of(pair, scale * odds, prepared.study.threads)

    files = {}
    text = f"The odds of {method.name} take {asked.original} to {outcome.classes[1 - original]}."
    if method.saved:
        classifiers: list[Any] = [fit.form for fit in method.fits]
        # A deal that no model can repeat leaves one form, so the folds vote.
        teams = [classifiers] if prepared.deal.at_random else [[one] for one in classifiers]
        forms = [factor_form(team, scale, sign) for team in teams]
        provenance = {"name": NAME, "method": method.name, "study": outcome.title}
        files[f"{NAME}.mva"] = partial(
            write_chain, factor_chain(prepared.recipe, forms, provenance)
        )
        text += f" The score of {NAME}.mva is the factor on an event's weight."
    figures = {
        "original": asked.original,
        "method": method.name,
        "closes": closure.closes,
        "auc_before": closure.auc[0].value,
        "auc_after": closure.auc[1].value,
        "auc_after_error": closure.auc[1].error,
        "effective_size_before": closure.effective_size[0],
        "effective_size_after": closure.effective_size[1],
        "variables": {
            name: {"before": old.statistic, "after": new.statistic, "pvalue": new.pvalue}
            for name, (old, new) in closure.variables.items()
        },
    }
    return Answer(
        sections=[Section(title="Reweighting", text=text, pictures=closure.pictures)],
        findings=[Finding("good" if closure.closes else "warning", closure.verdict)],
        figures={"reweighting": figures},
        files=files,
    )
