"""What support vector machines and Gaussian processes share."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.events import Events, unit_weights
from hepmva.methods.preparation import prepare
from hepmva.methods.resampling import positive_weights
from hepmva.models.form import Floats
from hepmva.models.preparation import Preparation


def prepare_positive(
    events: Events, notes: list[str], n_jobs: int | None
) -> tuple[Preparation, Events, NDArray]:
    """Return the preparation, the prepared events with positive weights, and their rows."""
    preparation, prepared = prepare(events, n_jobs)
    weights = positive_weights(events, notes, n_jobs)
    rows = np.flatnonzero(weights)
    if weights is not events.weights:
        prepared = replace(prepared.take(rows), weights=unit_weights(weights[rows]))
    return preparation, prepared, rows


def standardised_targets(events: Events) -> tuple[Events, Floats, Floats]:
    """Return the events with targets of mean 0 and width 1, and the means and widths they had."""
    means = np.average(events.y, axis=0, weights=events.weights)
    widths = np.sqrt(np.average(np.square(events.y - means), axis=0, weights=events.weights))
    widths[(np.ptp(events.y, axis=0) == 0) | (widths == 0)] = 1
    return replace(events, y=(events.y - means) / widths), means, widths


def target_columns(events: Events) -> Floats:
    """Return the targets, or ±1 for the second of two classes or for each against the rest."""
    if not events.n_classes:
        return events.y
    classes = np.arange(events.n_classes) if events.n_classes > 2 else 1
    return np.where(events.y[:, None] == classes, 1.0, -1.0)
