"""The training points that a density method keeps."""

from typing import NamedTuple

import numpy as np

from hepmva.compute.distances import LANES, Singles, as_coordinates
from hepmva.compute.hashing import hash_rows
from hepmva.methods.cells import cell_order
from hepmva.methods.events import Events
from hepmva.models.form import Floats


class Points(NamedTuple):
    """Coordinates, weights, and weight times target (or class indicator); neighbours together."""

    coordinates: Singles
    weights: Floats
    sums: Floats


def events_per_point(n_events: int, max_points: int | None) -> int:
    """Return how many neighbouring events must be merged into each point."""
    return 1 if max_points is None else -(-n_events // max_points)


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


def merging_note(n_events: int, merged: int) -> list[str]:
    """Return the sentence for the report, if events were merged."""
    if merged == 1:
        return []
    return [
        f"To keep scoring fast, the {n_events:,} training events were merged into "
        f"{-(-n_events // merged):,} points of {merged} neighbours each. Raise max_points to keep "
        "more."
    ]
