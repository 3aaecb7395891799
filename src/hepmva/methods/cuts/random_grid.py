"""Random grid search: try cuts at the positions of signal events."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva.errors import HepmvaError, suggest
from hepmva.methods.cuts.base import CutOptimiser
from hepmva.methods.cuts.grid import MISSING, NO_CUT, ONLY_MISSING, TOP, Codes
from hepmva.methods.cuts.search import Search
from hepmva.metrics.significance import MIN_EVENTS

DIRECTIONS = (">", "<", "<>")
_ABOVE, _BELOW, _WINDOW = range(3)
_SHAPES = {
    "mixed": (True, True, True),
    "one-sided": (True, True, False),
    "two-sided": (False, False, True),
    "staircase": (True, True, False),
}
_MOST_CUTS = 6  # Each cut at a signal event keeps half the signal, on average.


class RandomGridSearch(CutOptimiser):
    """Cuts placed at randomly drawn signal events, so that the search goes where the signal is.

    Args:
        n_points: how many selections to try.
        shape: "one-sided" cuts at one signal event, "two-sided" between two, and "mixed" does
            either, variable by variable. A "staircase" is the OR of ``n_steps`` one-sided boxes.
        n_steps: the boxes in a staircase.
        n_cuts: the variables that each selection cuts on. By default 1 to 6 are drawn, the
            well-separating ones more often.
        directions: per variable ">", "<", "<>" (a window) or "auto". It overrides ``shape``.

    The other options are those of `CutOptimiser`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CutOptimiser._parameter_constraints | {
        "n_points": [Interval(Integral, 1, None, closed="left")],
        "shape": [StrOptions(set(_SHAPES))],
        "n_steps": [Interval(Integral, 2, None, closed="left")],
        "n_cuts": [Interval(Integral, 1, None, closed="left"), None],
        "directions": ["array-like", None],
    }

    def __init__(
        self,
        n_points: int = 10_000,
        *,
        shape: str = "mixed",
        n_steps: int = 3,
        n_cuts: int | None = None,
        directions: Sequence[str] | None = None,
        fitness: str = "asimov_z",
        background_efficiency: float = 0.1,
        expected_yields: Sequence[float] | None = None,
        min_events: float = MIN_EVENTS,
        categorical_features: Any = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_points = n_points
        self.shape = shape
        self.n_steps = n_steps
        self.n_cuts = n_cuts
        self.directions = directions
        self.fitness = fitness
        self.background_efficiency = background_efficiency
        self.expected_yields = expected_yields
        self.min_events = min_events
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def check_options(self) -> None:
        super().check_options()
        choices = (*DIRECTIONS, "auto")
        for direction in () if self.directions is None else self.directions:
            if direction not in choices:
                advice = suggest(str(direction), choices)
                raise HepmvaError(f"directions holds {direction!r}. {advice}")

    def _explore(self, search: Search, rng: np.random.Generator) -> None:
        n_variables = len(search.grid.edges)
        allowed = np.tile(_SHAPES[self.shape], (n_variables, 1))
        if self.directions is not None:
            if len(self.directions) != n_variables:
                raise HepmvaError(
                    f"directions has {len(self.directions)} entries. Give one per variable: "
                    f'{n_variables}, with "auto" where any direction will do.'
                )
            for variable, direction in enumerate(self.directions):
                if direction != "auto":
                    allowed[variable] = np.equal(DIRECTIONS, direction)
        n_boxes = self.n_steps if self.shape == "staircase" else 1
        search.judge(draw_selections(search, rng, self.n_points, allowed, n_boxes, self.n_cuts))


def draw_selections(
    search: Search,
    rng: np.random.Generator,
    count: int,
    allowed: NDArray[np.bool_] | bool = True,
    n_boxes: int = 1,
    n_cuts: int | None = None,
) -> Codes:
    """Draw selections whose cuts lie at signal events.

    Args:
        allowed: ``(m, 3)``, which of `DIRECTIONS` each variable may take.
    """
    n_variables = len(search.grid.edges)
    promise = (_promise(search) + 1e-6) ** 2 * allowed
    odds = np.cumsum(promise / promise.sum(axis=1, keepdims=True), axis=1)
    direction = (rng.random((count, 1, n_variables, 1)) > odds[:, :2]).sum(axis=-1)
    # An exponential race draws variables without replacement, in proportion to their promise.
    arrival = rng.exponential(size=(count, 1, n_variables)) / promise.max(axis=1)
    n_chosen = n_cuts or rng.integers(min(n_variables, _MOST_CUTS), size=(count, 1, 1)) + 1
    chosen = arrival.argsort().argsort() < n_chosen

    here, there = np.moveaxis(search.draw_signal(rng, (2, count, n_boxes)), 0, -1)
    there = np.where((direction == _WINDOW) & (there != MISSING), there, here)
    low = np.where(direction == _BELOW, 0, np.minimum(here, there))
    high = np.where(direction == _ABOVE, TOP, np.maximum(here, there))
    boxes = np.stack([low, high, rng.integers(2, size=low.shape, dtype=np.uint8)], axis=-1)
    boxes[here == MISSING] = ONLY_MISSING
    return search.grid.tidy(np.where(chosen[..., None], boxes, NO_CUT))


def _promise(search: Search) -> NDArray[np.float64]:
    """Return ``(m, 3)``: the most that one cut of each direction gains in εS − εB."""
    background, signal = search.histograms()
    excess = signal / signal.sum(axis=1)[:, None] - background / background.sum(axis=1)[:, None]
    from_missing = np.abs(excess[:, MISSING:])
    below = np.cumsum(np.pad(excess[:, :MISSING], ((0, 0), (1, 0))), axis=1)
    above = below[:, -1:] - below
    window = below - np.minimum.accumulate(below, axis=1)
    gain_above, gain_below = above.max(axis=1), below.max(axis=1)
    # A window costs a second signal event, so it must gain more than a one-sided cut does.
    gain_window = window.max(axis=1) - 0.5 * np.maximum(gain_above, gain_below)
    return np.column_stack([gain_above, gain_below, gain_window]) + from_missing
