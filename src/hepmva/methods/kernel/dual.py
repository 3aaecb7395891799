"""The exact support vector machine, by sequential minimal optimisation on working sets.

Classification and regression are one problem: minimise ½ βᵀKβ − targets·β + ε Σ|β|, with Σβ = 0
and each β between its bounds. A few hundred coefficients are optimised at a time, inside the cache,
and one kernel sum then updates all residuals. So memory is linear and no kernel row is stored.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel
from hepmva.compute.kernel_functions import Kernel
from hepmva.models.blocks import in_blocks
from hepmva.models.form import Floats

_WORKING_SET = 256
_MOST_ROUNDS = 20_000
_MOST_STEPS_PER_ROUND = 20 * _WORKING_SET
_LEAST_SHARED_WORK = 2**21  # Kernel values. Fewer are done before threads have started.


class Solution(NamedTuple):
    """The function is ``intercept + Σ coefficients × kernel``."""

    coefficients: Floats
    intercept: float
    converged: bool


class _State(NamedTuple):
    points: Floats
    lows: Floats
    highs: Floats
    coefficients: Floats
    residuals: Floats  # targets − Kβ

    def take(self, rows: NDArray) -> "_State":
        return _State(*(array[rows] for array in self))


class DualSolver:
    """Solves one problem, until no pair of events breaks the optimum's conditions by ``tol``."""

    def __init__(self, function: Kernel, epsilon: float, tol: float, n_jobs: int | None) -> None:
        self.function, self.epsilon, self.tol, self.n_jobs = function, float(epsilon), tol, n_jobs
        self._rounds_left = _MOST_ROUNDS

    def solve(self, points: Floats, targets: Floats, lows: Floats, highs: Floats) -> Solution:
        state = _State(points, lows, highs, np.zeros(len(points)), targets.copy())
        self._optimise(state, self.tol)
        rising, falling = self._slopes(state)
        free = rising == falling
        limits = np.array([rising.max(), falling.min()])
        intercept = (rising[free] if free.any() else limits[np.isfinite(limits)]).mean()
        return Solution(state.coefficients, intercept, self._rounds_left > 0)

    def _optimise(self, state: _State, tolerance: float) -> None:
        rows = np.arange(0)
        while self._rounds_left > 0:
            rising, falling = self._slopes(state)
            gap = rising.max() - falling.min()
            if not gap > tolerance:
                return
            aim = max(tolerance, gap / 10)
            unsettled = np.flatnonzero((rising > falling.min()) | (falling < rising.max()))
            if _WORKING_SET < len(unsettled) < len(rising) / 2:
                # Most events are far from the margin, and need not hear of every step.
                rows, part = unsettled, state.take(unsettled)
                self._optimise(part, aim)
            else:
                rows = _working_set(rising, falling, rows)
                part = state.take(rows)
                matrix = np.ascontiguousarray(self.function.matrix(part.points, part.points))
                _optimise_pairs(matrix, *part[1:], self.epsilon, aim)
                self._rounds_left -= 1
            self._update(state, rows, part.coefficients)

    def _update(self, state: _State, rows: NDArray, coefficients: Floats) -> None:
        changes = coefficients - state.coefficients[rows]
        state.coefficients[rows] = coefficients
        moved, changes = state.points[rows[changes != 0]], changes[changes != 0, None]
        n_jobs = self.n_jobs if len(moved) * len(state.points) > _LEAST_SHARED_WORK else 1
        state.residuals[:] -= in_blocks(
            lambda block: self.function.sums(block, moved, changes)[:, 0], state.points, n_jobs
        )

    def _slopes(self, state: _State) -> tuple[Floats, Floats]:
        """Return the gain per unit of raising each coefficient, and the loss of lowering it."""
        rising, falling = np.empty((2, len(state.points)))
        _fill_slopes(*state[1:], self.epsilon, rising, falling)
        return rising, falling


def _working_set(rising: Floats, falling: Floats, previous: NDArray) -> NDArray:
    """Return the worst offenders either way, and against zigzag the free ones of the last set."""
    if len(rising) <= _WORKING_SET:
        return np.arange(len(rising))
    kept = previous[rising[previous] == falling[previous]]
    kept = kept[:: len(kept) // (_WORKING_SET * 3 // 4) + 1]
    count = (_WORKING_SET - len(kept)) // 2
    worst = [np.argpartition(slopes, count)[:count] for slopes in (-rising, falling)]
    return np.unique(np.concatenate([kept, *worst]))


@kernel
def _fill_slopes(
    lows: Floats,
    highs: Floats,
    coefficients: Floats,
    residuals: Floats,
    epsilon: float,
    rising: Floats,
    falling: Floats,
) -> None:
    for row in range(len(residuals)):
        beta, residual = coefficients[row], residuals[row]
        rising[row] = residual - (epsilon if beta >= 0 else -epsilon)
        rising[row] = rising[row] if beta < highs[row] else -np.inf
        falling[row] = residual - (epsilon if beta > 0 else -epsilon)
        falling[row] = falling[row] if beta > lows[row] else np.inf


@kernel
def _optimise_pairs(
    matrix: Floats,
    lows: Floats,
    highs: Floats,
    coefficients: Floats,
    residuals: Floats,
    epsilon: float,
    tolerance: float,
) -> None:
    """Raise the steepest coefficient, and lower the partner with which that gains most."""
    size = len(residuals)
    rising, falling, gains, diagonal = (
        np.empty(size),
        np.empty(size),
        np.empty(size),
        np.empty(size),
    )
    for row in range(size):
        diagonal[row] = matrix[row, row]
    for _ in range(_MOST_STEPS_PER_ROUND):
        _fill_slopes(lows, highs, coefficients, residuals, epsilon, rising, falling)
        up = _place_of_most(rising)
        steepest, n_offenders = rising[up], 0
        for row in range(size):
            gap = steepest - falling[row]
            curvature = max(diagonal[up] + diagonal[row] - 2 * matrix[up, row], 1e-12)
            gains[row] = gap * gap / curvature if gap > 0 else 0.0
            n_offenders += gap > tolerance
        if n_offenders == 0:
            return
        down = _place_of_most(gains)
        # A step stops at zero too, where ε|β| has its kink.
        ceiling = 0.0 if coefficients[up] < 0 else highs[up]
        floor = 0.0 if coefficients[down] > 0 else lows[down]
        room_up, room_down = ceiling - coefficients[up], coefficients[down] - floor
        step = min(gains[down] / (steepest - falling[down]), room_up, room_down)
        coefficients[up] = ceiling if step == room_up else coefficients[up] + step
        coefficients[down] = floor if step == room_down else coefficients[down] - step
        for row in range(size):
            residuals[row] -= step * (matrix[up, row] - matrix[down, row])


@kernel
def _place_of_most(values: Floats) -> int:
    best, most = 0, values[0]
    for place in range(len(values)):
        if values[place] > most:
            best, most = place, values[place]
    return best
