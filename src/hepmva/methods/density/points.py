"""The training points that a density method keeps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hepmva.compute.distances import LANES, Singles, as_coordinates
from hepmva.compute.hashing import hash_rows
from hepmva.methods.cells import cell_order
from hepmva.methods.events import Events
from hepmva.models.form import Floats

# With more, cells are never cut along some columns, and merging loses more than thinning.
_MOST_COLUMNS_MERGED = 12


class Points(NamedTuple):
    """Coordinates, weights, and weight times target (or class indicator); neighbours together."""

    coordinates: Singles
    weights: Floats
    sums: Floats


def within_limit(
    prepared: Events, max_points: int | None, seed: int, notes: list[str]
) -> tuple[Events, int]:
    """Return the events to use, and how many neighbours to merge into each point."""
    if max_points is None or len(prepared) <= max_points:
        return prepared, 1
    if prepared.X.shape[1] <= _MOST_COLUMNS_MERGED:
        kept, merged = prepared, -(-len(prepared) // max_points)
        done = f"merged into {-(-len(prepared) // merged):,} points of {merged} neighbours each"
    else:
        kept, merged = _thinned(prepared, max_points, seed), 1
        done = f"thinned to a reweighted random sample of {len(kept):,}"
    notes.append(
        f"To keep scoring fast, the {len(prepared):,} training events were {done}. "
        "Raise max_points to keep more."
    )
    return kept, merged


def kept_points(prepared: Events, merged: int) -> Points:
    """Return the events as points, each the centre of ``merged`` neighbours with their sums."""
    targets = np.eye(prepared.n_classes)[prepared.y] if prepared.n_classes else prepared.y
    coordinates = as_coordinates(prepared.X)
    sums = np.column_stack([prepared.weights, targets * prepared.weights[:, None]])
    if merged > 1:
        order = cell_order(coordinates, merged)
        starts = np.arange(0, len(order), merged)
        sizes = np.abs(prepared.weights[order, None])
        centres = np.add.reduceat(coordinates[order] * sizes, starts)
        coordinates = as_coordinates(centres / np.add.reduceat(sizes, starts))
        sums = np.add.reduceat(sums[order], starts)
    # Equal points share their sums evenly, so it cannot matter which of them count as nearest.
    _, twins, counts = np.unique(hash_rows(coordinates), return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(twins, column) / counts for column in sums.T])[twins]
    order = cell_order(coordinates, LANES)
    return Points(coordinates[order], sums[order, 0], sums[order, 1:])


def _thinned(events: Events, n_kept: int, seed: int) -> Events:
    """Draw about ``n_kept`` events by |w|, as many of each class, and reweight them."""
    classes = events.y if events.n_classes else np.zeros(len(events), int)
    sizes = np.abs(events.weights)
    sizes /= np.bincount(classes, sizes)[classes]
    chances = np.zeros(len(events))
    for _ in range(8):  # What certain events cannot use is handed to the others.
        open_rows = chances < 1
        spare = n_kept - np.count_nonzero(~open_rows)
        chances[open_rows] = np.minimum(sizes[open_rows] * spare / sizes[open_rows].sum(), 1)
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(events)) < chances)
    return replace(events.take(kept), weights=events.weights[kept] / chances[kept])
