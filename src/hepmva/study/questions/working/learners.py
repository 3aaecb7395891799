"""A study's methods, ready to be trained again just as the study trained them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from hepmva.compute.threads import thread_count
from hepmva.diagnostics.diagnosis import YARDSTICK, yardstick
from hepmva.diagnostics.retraining import UNUSED, Bench, Learner, Rows, Scorer
from hepmva.diagnostics.trials import Budget
from hepmva.diagnostics.tuning.estimator import Tuned
from hepmva.methods.events import Events
from hepmva.models.form import Form
from hepmva.study.dealing import TRAINING
from hepmva.study.method_keys import Booking
from hepmva.study.outcome import Outcome
from hepmva.study.preparing import Prepared
from hepmva.study.trainer import Trainer

INNER_FOLDS = 4
_DEFAULT_TREES = Booking(method="bdt")


def study_events(prepared: Prepared) -> Events:
    """Return the study's rows, with physical weights."""
    data = prepared.data
    categorical = np.isin(np.arange(prepared.matrix.shape[1]), prepared.categorical)
    weights, names = np.asarray(data.weights, np.float64), tuple(prepared.recipe.names)
    return Events(
        prepared.matrix, data.y, weights, data.keys, len(data.classes), categorical, names
    )


def study_learners(
    prepared: Prepared, outcome: Outcome, budget: Budget
) -> tuple[dict[str, Learner], Learner]:
    """Return the learners by name, and the yardstick, which may be one of them."""
    events, seed = study_events(prepared), prepared.study.seed
    bench = Bench(events, _folds(events, outcome, seed), None, budget, seed)
    learners = {}
    for method in outcome.methods:
        name, booking = method.name, prepared.study.methods[method.name]
        fit = partial(_fit, prepared, name, booking)
        learner = learners[name] = Learner(name, prepared.estimators[name], fit, bench)
        if isinstance(learner.estimator, Tuned):  # A search for every point would take hours.
            learner.estimator = clone(method.fits[0].estimator.estimator_)
            learner.notes.append(f"{name} keeps the options that its first search chose.")
        elif outcome.testing == "k-fold":
            learner.trained = [_scorer(prepared, fit.form) for fit in method.fits if fit.form]
    for name, booking in prepared.study.methods.items():
        if booking == _DEFAULT_TREES:
            return learners, learners[name]
    fit = partial(_fit, prepared, "bdt", _DEFAULT_TREES)
    return learners, Learner(YARDSTICK, yardstick(bench, seed), fit, bench)


def _folds(events: Events, outcome: Outcome, seed: int) -> NDArray:
    """Return the study's folds. Held-out events must steer no choice, so they play no part."""
    if outcome.testing == "k-fold":
        return outcome.folds
    folds, training = np.full(len(events), UNUSED), np.flatnonzero(outcome.folds == TRAINING)
    folds[training] = events.take(training).inner_folds(INNER_FOLDS, seed)
    return folds


def _fit(prepared: Prepared, name: str, booking: Booking, estimator: Any, rows: Rows) -> Scorer:
    study = prepared.study.model_copy(update={"methods": {name: booking}})
    trainer = Trainer(name, replace(prepared, study=study, estimators={name: estimator}))
    chosen = np.zeros(len(prepared.matrix), bool)
    chosen[rows] = True
    fitted = trainer.fit(chosen & trainer.usable, thread_count(study.threads))
    return _scorer(prepared, trainer.view.widened(fitted.form_))


def _scorer(prepared: Prepared, form: Form) -> Scorer:
    return lambda rows: form.predict(prepared.matrix.take(rows, axis=0), prepared.study.threads)
