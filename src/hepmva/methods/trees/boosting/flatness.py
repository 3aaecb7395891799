"""A log loss that also wants one distribution of the margin at every mass.

The events of a class are put into cells of the mass. The penalty is half the squared distance from
an event's margin to the margin that has the same rank in the whole class as it has in its cell:
the Wasserstein distance. Unlike a distance between ranks, it keeps its grip in the tails, where
analyses cut.

A penalty alone leaves whatever distance balances the log loss, and a stiff one slows the learning.
So each event also remembers its earlier pulls, as the multiplier of an augmented Lagrangian does.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel
from hepmva.methods.events import Events, effective_size
from hepmva.methods.spectators import midway, shares_below
from hepmva.methods.trees.boosting.gradients import Singles
from hepmva.methods.trees.boosting.losses import LogLoss
from hepmva.models.form import Floats

_MARGIN_BINS = 128
_MOST_CELLS = 150
_PRIOR_EVENTS = 10  # Each cell also holds this many events that are spread as the whole class is.
_GAIN, _FADING = 0.1, 0.01  # Per round: how much of a pull is remembered, and how much forgotten.
_STRIDES = np.sqrt([2.0, 3.0, 5.0])  # Irrational, so that no round repeats another's cells.


class FlatLogLoss(LogLoss):
    """``masses`` is ``(n_masses, n_rows)``, and each set of ``flat_rows`` is one of two classes.

    It has a memory, so it serves one booster only.
    """

    is_by_row = False

    def __init__(
        self, events: Events, masses: Floats, flat_rows: Sequence[NDArray], strength: float
    ) -> None:
        super().__init__(events)
        self._classes = [_FlatClass(rows, masses, events.weights) for rows in flat_rows]
        # The log loss's hold on a class is the other's share, so the balance must follow that.
        self._strengths = [2 * strength * (1 - self._priors[events.y[r[0]]]) for r in flat_rows]

    def add_penalty(self, margins: Singles, terms: Singles, n_rounds: int, rate: float) -> None:
        for flat, strength in zip(self._classes, self._strengths, strict=True):
            places, gaps = flat.gaps(margins[0], n_rounds)
            # The full curvature would also slow the steps that all cells take together. This much
            # is enough that a round, which takes only `rate` of its step, never overshoots.
            curvature = strength * rate
            _add_terms(
                flat.rows, flat.weights, places, strength * gaps, curvature, flat.memory, terms
            )


class _FlatClass:
    def __init__(self, rows: NDArray, masses: Floats, weights: Floats) -> None:
        self.rows, self.weights = rows, weights[rows]
        size, n_masses = effective_size(self.weights), len(masses)
        n_cells = min(np.sqrt(size) * n_masses**2 / 8, _MOST_CELLS)
        self._per_axis = max(2, round(n_cells ** (1 / n_masses)))
        ranks = [shares_below(values[rows], self.weights) for values in masses]
        self._positions = (self._per_axis * np.array(ranks)).astype(np.float32)
        self.memory = np.zeros(len(rows), np.float32)
        self._prior = _PRIOR_EVENTS / size

    def gaps(self, margins: Singles, n_rounds: int) -> tuple[NDArray[np.uint32], Floats]:
        """Return each row's place in a table, and the table of distances that margins should move.

        The cells shift from round to round, or the trees would learn a saw-tooth within them.
        """
        shifts = ((0.5 + n_rounds * _STRIDES[: len(self._positions)]) % 1).astype(np.float32)
        sums = np.zeros((_MARGIN_BINS, (self._per_axis + 1) ** len(shifts)))
        places = np.empty(len(self.rows), np.uint32)
        own = margins.take(self.rows)
        width = float(np.ptp(own)) / (_MARGIN_BINS - 1) or 1.0
        own -= own.min()
        own /= width
        _tally(own, self._positions, shifts, self._per_axis, self.weights, places, sums)
        whole = sums.sum(axis=1)
        used = np.flatnonzero(sums.any(axis=1))
        mixed = sums[used] + self._prior * whole[used, None]
        totals = mixed.sum(axis=0)
        usable = totals > self._prior * whole.sum() / 2  # Negative weights can empty a cell.
        ranks = midway(mixed / np.where(usable, totals, 1))
        gaps = np.zeros_like(sums)
        gaps[used] = np.interp(ranks.T, midway(whole[used] / whole.sum()), used).T - used[:, None]
        return places, (gaps * (width * usable)).ravel()


@kernel
def _tally(
    bins: Singles,
    positions: Singles,
    shifts: Singles,
    per_axis: int,
    weights: Floats,
    places: NDArray[np.uint32],
    sums: Floats,
) -> None:
    for row in range(len(bins)):
        places[row] = min(int(bins[row] + np.float32(0.5)), len(sums) - 1)
    for axis in range(len(positions)):
        for row in range(len(bins)):
            cell = min(np.int32(positions[axis, row] + shifts[axis]), per_axis)
            places[row] = places[row] * (per_axis + 1) + cell
    flat = sums.ravel()
    for row in range(len(bins)):
        flat[places[row]] += weights[row]


@kernel
def _add_terms(
    rows: NDArray,
    weights: Floats,
    places: NDArray[np.uint32],
    pulls: Floats,
    curvature: float,
    memory: Singles,
    terms: Singles,
) -> None:
    for member in range(len(rows)):
        row = np.uint64(rows[member])
        pull = pulls[places[member]]
        memory[member] += _GAIN * pull - _FADING * memory[member]
        terms[0, row] += weights[member] * (pull + memory[member])
        terms[1, row] += weights[member] * curvature
