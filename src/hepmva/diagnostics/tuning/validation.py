"""One trial: a method is trained on inner folds, and judged on the events that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.diagnostics.tuning.clock import working_time
from hepmva.errors import HepmvaError
from hepmva.methods.base import class_columns
from hepmva.methods.events import Events, effective_size
from hepmva.methods.refitting import fitted_copy
from hepmva.metrics import roc_auc
from hepmva.models.form import Floats
from hepmva.models.layout import Block

NEVER_HELD_OUT = -1
_AMPLE_EVENTS = 10_000  # Effective ones of each class, to tell good options from bad.
_LEAST_PROBABILITY = 1e-6  # With negative weights, the loss needs a bound.

METRIC_LABELS = {
    "log_loss": "Log loss",
    "auc": "1 − AUC",
    "squared_error": "Mean squared error / variance",
    "absolute_error": "Mean absolute error / width",
    "quantile": "Quantile loss / width",
    "relative": "Relative loss",
}


@dataclass(frozen=True)
class Metric:
    """A loss out of `METRIC_LABELS`: lower is better. Each target counts in its own width."""

    name: str
    quantile: float = 0.5

    def __call__(self, scores: Floats, events: Events) -> float:
        weights = events.weights
        if self.name == "auc":
            columns = class_columns(scores)
            numbers = [1] if events.n_classes == 2 else np.unique(events.y)
            areas = [roc_auc(events.y == one, columns[:, one], weights) for one in numbers]
            return 1 - float(np.mean(areas))
        return float(weights @ self.per_event(scores, events) / weights.sum())

    def per_event(self, scores: Floats, events: Events) -> Floats:
        """Return each event's loss. The AUC has none."""
        if self.name == "log_loss":
            of_truth = class_columns(scores)[np.arange(len(events)), events.y]
            return -np.log(np.maximum(of_truth, _LEAST_PROBABILITY))
        scores = scores.reshape(events.y.shape)
        if self.name == "relative":
            return np.nansum(scores / events.y - 1 - np.log(scores / events.y), axis=1)
        residuals = np.nan_to_num(events.y - scores) / target_widths(events)
        if self.name == "quantile":
            return (residuals * (self.quantile - (residuals < 0))).mean(axis=1)
        return (np.square if self.name == "squared_error" else np.abs)(residuals).mean(axis=1)


def target_widths(events: Events) -> Floats:
    """Return each target's standard deviation, or 1 for a constant one."""
    known = events.weights[:, None] * ~np.isnan(events.y)
    means = np.nansum(known * events.y, axis=0) / known.sum(axis=0)
    variances = np.nansum(known * np.square(events.y - means), axis=0) / known.sum(axis=0)
    return np.sqrt(np.where(variances > 0, variances, 1))


def least_class_size(events: Events) -> float:
    """Return the effective number of events in the smallest class, or in a regression's sample."""
    classes = (events.weights[events.y == one] for one in range(events.n_classes))
    return min(map(effective_size, classes if events.n_classes else [events.weights]))


def validation_folds(
    events: Events, n_folds: int, seed: int, n_used: int | None = None
) -> NDArray[np.intp]:
    """Return each row's inner fold, from 0, or `NEVER_HELD_OUT`.

    Only ``n_used`` of the folds are held out; by default, as many as it takes to judge a method.
    Events without which a class would have no weight left are never held out.
    """
    folds = events.inner_folds(n_folds, seed)
    classes = events.y if events.n_classes else np.zeros(len(events), np.intp)
    n_used = n_used or int(np.ceil(n_folds * min(1, _AMPLE_EVENTS / least_class_size(events))))
    totals, gross = np.bincount(classes, events.weights), np.bincount(classes, abs(events.weights))
    folds[folds >= n_used] = NEVER_HELD_OUT
    for fold in range(n_used):
        held = np.bincount(classes, events.weights * (folds == fold))
        needed = (totals - held <= 1e-6 * gross)[classes] & (folds == fold)
        if events.groups is not None and needed.any():
            needed = np.isin(events.groups, events.groups[needed])
        folds[needed] = NEVER_HELD_OUT
    used = folds != NEVER_HELD_OUT
    folds[used] = np.unique(folds[used], return_inverse=True)[1]
    return folds


class TrialResult(NamedTuple):
    """A trial's loss and duration. One that failed has no loss, and says why in ``fault``."""

    loss: float | None
    seconds: float
    fault: str = ""


def run_trial(
    estimator: Any,
    events: Events,
    folds: NDArray[np.intp],
    metric: Metric,
    n_jobs: int | None = None,
    blocks: Sequence[Block] = (),
) -> TrialResult:
    """Judge an unfitted estimator on the `validation_folds`. It needs nothing but its arguments."""
    start = working_time()
    held_out = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
    try:
        scores = []
        for fold, rows in enumerate(held_out):
            training = events.take(np.flatnonzero(folds != fold))
            form = fitted_copy(estimator, training, n_jobs, blocks).form_
            scores.append(form.predict(events.X[rows], n_jobs))
        loss = metric(np.concatenate(scores), events.take(np.concatenate(held_out)))
        if not np.isfinite(loss):
            raise HepmvaError("Its loss is not finite.")
    except HepmvaError as error:
        return TrialResult(None, working_time() - start, str(error))
    return TrialResult(loss, working_time() - start)
