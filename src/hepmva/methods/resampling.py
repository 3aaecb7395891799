"""Positive weights with the same local net density, for methods that cannot take signs.

Each negative event cancels the nearest positive weight of its own class. In many dimensions even
the nearest event is far, and nearer to the bulk, so the weights are then tilted slightly until each
variable has its signed mean and width again.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel
from hepmva.compute.threads import thread_map
from hepmva.methods.cells import Singles, cell_order
from hepmva.methods.events import Events, unit_weights
from hepmva.methods.preparation import prepare
from hepmva.models.form import Floats

_CELL_SIZE = 1024  # A negative event looks for its partner among this many.
_TILT_CLIP = 4.0  # Standard deviations. Events further out are tilted as if they were here.
_TILT_SAMPLE = 16_384  # Events that the tilt's curvature is estimated from.


def without_negative_weights(events: Events, notes: list[str], n_jobs: int | None = None) -> Events:
    """Return the events that keep a weight, and say so in ``notes``; or ``events``, if all do.

    ``events`` may be raw or prepared. Use `positive_weights` to know which rows are kept.
    """
    weights = positive_weights(events, notes, n_jobs)
    if weights is events.weights:
        return events
    kept = np.flatnonzero(weights)
    return replace(events.take(kept), weights=unit_weights(weights[kept]))


def positive_weights(events: Events, notes: list[str], n_jobs: int | None = None) -> Floats:
    """Return a weight of zero or more for every row, with each class's sum unchanged.

    Regression targets count as coordinates, so that their distribution at each point is kept.
    """
    n_negative = np.count_nonzero(events.weights < 0)
    if n_negative == 0:
        return events.weights
    located = events
    if not events.n_classes and events.y.shape[1]:
        located = replace(
            events,
            X=np.column_stack([events.X, events.y]),
            categorical=np.append(events.categorical, np.zeros(events.y.shape[1], bool)),
            names=(*map(events.name, range(events.X.shape[1])), *["target"] * events.y.shape[1]),
        )
    points = prepare(located, n_jobs)[1].X.astype(np.float32)
    classes = events.y if events.n_classes else np.zeros(len(events), int)
    weights = events.weights.copy()

    def resample(number: int) -> None:
        rows = np.flatnonzero(classes == number)
        rows = rows[cell_order(points[rows], _CELL_SIZE)]
        members, signed = points[rows], weights[rows]
        weights[rows] = _tilted(members, _cancelled(members, signed), signed)

    thread_map(resample, np.unique(classes[weights < 0]), n_jobs)
    notes.append(
        f"This method cannot take negative weights, so {n_negative:,} events with one were "
        f"cancelled against their nearest neighbours, keeping the local net density. "
        f"{np.count_nonzero(weights):,} of {len(events):,} events keep a weight."
    )
    return weights


def _cancelled(points: Singles, signed: Floats) -> Floats:
    """Cancel inside each cell. What a cell still owes is paid by the smallest region that can."""
    weights = signed.copy()
    starts = np.arange(0, len(weights), _CELL_SIZE)
    for start in starts:
        cell = slice(start, start + _CELL_SIZE)
        _cancel_nearest(points[cell], weights[cell])
    size = _CELL_SIZE
    while (weights < 0).any() and size < len(weights):
        size *= 2
        starts = np.arange(0, len(weights), size)
        credit = np.add.reduceat(np.maximum(weights, 0), starts)
        debt = np.add.reduceat(np.maximum(-weights, 0), starts)
        paid = np.minimum(credit, debt)
        region = np.arange(len(weights)) // size
        weights *= 1 - paid[region] / np.where(weights < 0, debt[region], credit[region] + 1e-300)
    return np.maximum(weights, 0)


def _tilted(points: Singles, weights: Floats, signed: Floats) -> Floats:
    """Multiply the weights by the gentlest exp(a·z + b·z²) that restores the signed moments."""
    total = signed.sum()
    if not total > 0:  # Possible in a part of a sample. No positive weights can match it.
        return weights
    clipped = np.clip(points, -_TILT_CLIP, _TILT_CLIP)
    terms = np.hstack([clipped, np.square(clipped) / 2])
    terms -= (signed / total).astype(np.float32) @ terms
    kept = np.flatnonzero(weights)
    terms, shares = terms[kept], weights[kept] / weights.sum()
    # The penalty is worth one event. It bounds the tilt where the moments are out of reach.
    penalty = np.square(signed).sum() / total**2
    few = slice(None, None, max(1, len(kept) // _TILT_SAMPLE))
    curvature = np.atleast_2d(np.cov(terms[few].T, aweights=shares[few], bias=True))
    inverse = np.linalg.inv(curvature + penalty * np.eye(len(curvature)))

    def attempt(tilt: Floats) -> tuple[float, Floats]:
        exponents = (terms @ tilt.astype(np.float32)).astype(np.float64)
        tilted = shares * np.exp(exponents - exponents.max())
        loss = np.log(tilted.sum()) + exponents.max() + penalty * (tilt @ tilt) / 2
        return loss, tilted / tilted.sum()

    tilt, least_loss, best, step_size = np.zeros(len(curvature)), 0.0, shares, 1.0
    for _ in range(8):
        gradient = best.astype(np.float32) @ terms + penalty * tilt
        trial = tilt - step_size * (inverse @ gradient)
        loss, tilted = attempt(trial)
        if loss < least_loss:
            tilt, least_loss, best = trial, loss, tilted
        else:
            step_size /= 2
    result = np.zeros(len(weights))
    result[kept] = best * total
    return result


@kernel
def _cancel_nearest(points: Singles, weights: Floats) -> None:
    positives = np.flatnonzero(weights > 0)
    columns = np.empty((points.shape[1], len(positives)), np.float32)
    for place in range(len(positives)):
        for column in range(points.shape[1]):
            columns[column, place] = points[positives[place], column]
    spent = np.zeros(len(positives), np.float32)  # Infinite once a positive weight is used up.
    distances = np.empty(len(positives), np.float32)
    n_left = len(positives)
    for turn in range(len(weights)):
        # Scattered turns: a sweep through the cell would push the cancellation to one side.
        row = turn * 1_000_003 % len(weights)
        if weights[row] >= 0:
            continue
        for place in range(len(positives)):
            distances[place] = spent[place]
        for column in range(len(columns)):
            x = points[row, column]
            for place in range(len(positives)):
                distances[place] += (columns[column, place] - x) ** 2
        while weights[row] < 0 and n_left:
            nearest = _place_of_least(distances.view(np.int32))
            paid = min(-weights[row], weights[positives[nearest]])
            weights[row] += paid
            weights[positives[nearest]] -= paid
            if weights[positives[nearest]] == 0:
                spent[nearest] = distances[nearest] = np.inf
                n_left -= 1


@kernel
def _place_of_least(bits: NDArray[np.int32]) -> int:
    """Floats that are not negative sort as their bits do, and an integer minimum vectorises."""
    least = 2**63 - 1
    for place in range(len(bits)):
        least = min(least, int(np.int64(bits[place])) << 32 | place)
    return least & 0xFFFFFFFF
