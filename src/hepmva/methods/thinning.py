"""A smaller sample that stands for a large one."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.events import Events
from hepmva.models.form import Floats


def thinned_rows(weights: Floats, size: int, rng: np.random.Generator) -> tuple[NDArray, Floats]:
    """Return at most ``size`` rows, in order, and weights that leave every sum unbiased.

    This is priority sampling: heavy rows are all kept, and light ones drawn by their weight.
    """
    if len(weights) <= size:
        return np.arange(len(weights)), weights
    priorities = np.abs(weights) / (1 - rng.random(len(weights)))
    order = np.argpartition(-priorities, size)
    rows = np.sort(order[:size])
    sizes = np.maximum(np.abs(weights[rows]), priorities[order[size]])
    return rows, np.copysign(sizes, weights[rows])


def thinned(events: Events, size: int, rng: np.random.Generator) -> Events:
    """Return about ``size`` of the events, drawn class by class so that none is left out."""
    if len(events) <= size:
        return events
    strata = events.y if events.n_classes else np.zeros(len(events), int)
    shares = events.class_shares() if events.n_classes else np.ones(1)
    weights = np.zeros(len(events))
    for number, share in enumerate(0.8 * shares + 0.2 / len(shares)):
        members = np.flatnonzero(strata == number)
        rows, kept_weights = thinned_rows(events.weights[members], int(share * size) + 1, rng)
        weights[members[rows]] = kept_weights
    kept = np.flatnonzero(weights)
    return replace(events.take(kept), weights=weights[kept])
