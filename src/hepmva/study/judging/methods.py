"""What the fitted estimators say about themselves: importances, pictures, notes and times."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hepmva.pictures import Bars, Picture, Table
from hepmva.study.booking import unwrapped
from hepmva.study.judging.inputs import MOST_DRAWN
from hepmva.study.judging.results import Finding, Section
from hepmva.study.judging.tested import Contender
from hepmva.study.judging.wording import counted, listed
from hepmva.study.outcome import Outcome, TrainedMethod


def method_section(
    outcome: Outcome, contender: Contender, method: TrainedMethod, folded: bool
) -> Section:
    """Return a method's own section, and add its importances, notes and times to its figures."""
    variables = list(method.variables or outcome.variables)
    pictures = [*contender.pictures, *_importance(contender, method, variables)]
    estimator = method.fits[0].estimator
    if hasattr(estimator, "pictures"):
        whose = " From the model of fold 0." if len(method.fits) > 1 else ""
        pictures += [
            replace(one, title=f"{method.name}: {one.title}", caption=(one.caption + whose).strip())
            for one in _own_pictures(method, variables)
        ]
    kind = type(unwrapped(estimator)).__name__
    seconds = sum(fit.fit_seconds for fit in method.fits)
    contender.figures |= {
        "estimator": kind,
        "saved": method.saved,
        "ignored_options": list(method.ignored_options),
        "fit_seconds": seconds,
        "score_seconds": sum(fit.score_seconds for fit in method.fits),
        "notes": _notes(method),
    }
    models = counted(len(method.fits), "model")
    return Section(
        title=f"Method {method.name}",
        text=f"{kind}: {models}, trained in {seconds:.2f} s.",
        notes=contender.figures["notes"],
        pictures=sorted(pictures, key=lambda picture: isinstance(picture, Table)),
        folded=folded,
    )


def method_findings(methods: Sequence[TrainedMethod]) -> list[Finding]:
    """Say which methods have no model file, and which TMVA options did nothing."""
    texts = [
        f"These options of {one.name} have no effect here: {', '.join(one.ignored_options)}."
        for one in methods
        if one.ignored_options
    ]
    if unsaved := [one.name for one in methods if not one.saved]:
        texts.insert(0, f"Judged only, as no model file can hold it: {listed(unsaved, most=40)}.")
    return [Finding("note", text) for text in texts]


def _own_pictures(method: TrainedMethod, variables: list[str]) -> Iterator[Picture]:
    """A cut method's selection is shown in the files' columns, where the study can write it so."""
    fit = method.fits[0]
    for picture in fit.estimator.pictures(variables):
        if "Best selection" not in picture.title:
            yield picture
        elif fit.selection is None:
            yield replace(picture, caption="In the method's own inputs, so not ready to paste.")


def _importance(contender: Contender, method: TrainedMethod, variables: list[str]) -> list[Picture]:
    by_fold = [getattr(fit.estimator, "feature_importances_", None) for fit in method.fits]
    if any(np.shape(one) != (len(variables),) for one in by_fold):  # type: ignore[arg-type]
        return []
    importances = np.array(by_fold, np.float64)
    mean, spread = importances.mean(axis=0), importances.std(axis=0)
    order = np.argsort(-mean, kind="stable")
    contender.figures["importance"] = {variables[at]: mean[at] for at in order}
    order = order[:MOST_DRAWN]
    caption = "How much the model uses each variable, with the training weights. Correlated "
    caption += "variables share their importance."
    several = len(method.fits) > 1
    bars = Bars(
        title=f"{method.name}: variable ranking",
        caption=caption + (" Error bars are the spread over the folds." if several else ""),
        labels=[variables[at] for at in order],
        values=mean[order],
        errors=spread[order] if several else None,
        value_label="Importance",
    )
    return [bars]


def _notes(method: TrainedMethod) -> list[str]:
    """Return each note once, naming its folds unless every fold has it."""
    folds_of: dict[str, list[str]] = {}
    for fold, fit in enumerate(method.fits):
        for note in dict.fromkeys(getattr(fit.estimator, "notes_", ())):
            folds_of.setdefault(note, []).append(str(fold))
    return [
        *method.notes,
        *(
            note if len(folds) == len(method.fits) else f"Fold {listed(folds)}: {note}"
            for note, folds in folds_of.items()
        ),
    ]
