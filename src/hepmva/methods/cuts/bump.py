"""Bump hunting by the patient rule induction method (PRIM) of Friedman and Fisher."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval

from hepmva.methods.cuts.base import CutOptimiser
from hepmva.methods.cuts.grid import HIGH, KEEPS_MISSING, LOW, MISSING, Codes, is_cut, passes
from hepmva.methods.cuts.search import Search
from hepmva.metrics.significance import MIN_EVENTS
from hepmva.models.form import Floats

_PASTE_STEPS = 2 ** np.arange(9)
_LEAST_GAIN_OF_A_BOX = 1.02


class BumpHunter(CutOptimiser):
    """Finds boxes rich in signal by peeling thin slices off the sample.

    Each step peels off the slice of lowest purity, from any side of any variable. The fittest
    box on the way is then widened again wherever that helps (pasting). Its events are set aside
    and the hunt repeats (covering), so the best selection can be the OR of several boxes.

    Args:
        peel_fraction: the least share of the box that each slice holds. Small is patient.
        max_boxes: the most bumps to look for. A further box must add 2% to the fitness.

    The other options are those of `CutOptimiser`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CutOptimiser._parameter_constraints | {
        "peel_fraction": [Interval(Real, 0.001, 0.5, closed="both")],
        "max_boxes": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        peel_fraction: float = 0.05,
        *,
        max_boxes: int = 3,
        fitness: str = "asimov_z",
        background_efficiency: float = 0.1,
        expected_yields: Sequence[float] | None = None,
        min_events: float = MIN_EVENTS,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.peel_fraction = peel_fraction
        self.max_boxes = max_boxes
        self.fitness = fitness
        self.background_efficiency = background_efficiency
        self.expected_yields = expected_yields
        self.min_events = min_events
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def _explore(self, search: Search, rng: np.random.Generator) -> None:
        rows = np.arange(len(search.events))
        found = np.empty((0, len(search.grid.edges), 3), np.uint8)
        for _ in range(self.max_boxes):
            earlier = search.best, search.best_fitness
            trajectory = _joined(found, self._peel(search, rows))
            fittest = trajectory[search.fitness(search.judge(trajectory)).argmax()]
            pasted = _pasted(search, fittest)
            if len(found) and search.best_fitness < _LEAST_GAIN_OF_A_BOX * earlier[1]:
                search.best, search.best_fitness = earlier
                return
            found = pasted
            cuts = zip(search.grid.codes, found[-1], strict=True)
            rows = rows[~np.all([passes(codes[rows], cut) for codes, cut in cuts], axis=0)]

    def _peel(self, search: Search, rows: NDArray[np.intp]) -> Codes:
        """Return ever smaller boxes, starting from the one that holds all ``rows``."""
        boxes = [search.grid.open_box()]
        histograms = search.histograms(rows)
        while worst := _worst_slice(histograms, self.peel_fraction, search.min_events / 4):
            variable, side, limit = worst
            box = boxes[-1].copy()
            box[variable, side] = limit
            boxes.append(box := search.grid.tidy(box))
            stays = passes(search.grid.codes[variable][rows], box[variable])
            if stays.all():  # The slice was only rounding left over from the subtractions.
                break
            histograms -= search.histograms(rows[~stays])
            rows = rows[stays]
        return np.array(boxes)


def _worst_slice(
    histograms: Floats, peel_fraction: float, least_left: float
) -> tuple[int, int, int] | None:
    """Return the variable, side and new limit that peel off the slice of lowest purity."""
    signal, both = histograms[1], histograms.sum(axis=0)
    total = both[0].sum()

    def slices(histogram: Floats) -> Floats:
        """``(3, m, 255)``: the weight up to each code, from each code on, and missing."""
        present = histogram[:, :MISSING]
        missing = np.broadcast_to(histogram[:, MISSING:], present.shape)
        return np.stack([present.cumsum(axis=1), present[:, ::-1].cumsum(axis=1), missing])

    sizes = slices(both)
    thinnest = (sizes >= peel_fraction * total).argmax(axis=2)[..., None]
    size, slice_signal = (
        np.take_along_axis(sums, thinnest, axis=2)[..., 0] for sums in (sizes, slices(signal))
    )
    usable = (size >= peel_fraction * total) & (total - size >= least_left)
    if total <= 0 or not usable.any() or not 0 < signal[0].sum() < total * (1 - 1e-9):
        return None
    purity = np.divide(slice_signal, size, out=np.full(size.shape, np.inf), where=usable)
    side, variable = map(int, np.unravel_index(purity.argmin(), purity.shape))
    depth = int(thinnest[side, variable, 0]) + 1
    return variable, side, {LOW: depth, HIGH: MISSING - 1 - depth, KEEPS_MISSING: 0}[side]


def _pasted(search: Search, selection: Codes) -> Codes:
    """Widen the last box, one side at a time, for as long as the fitness rises."""
    moves = np.zeros((2 * len(_PASTE_STEPS) + 1, 3), np.int16)
    moves[:-1:2, LOW], moves[1::2, HIGH], moves[-1, KEEPS_MISSING] = -_PASTE_STEPS, _PASTE_STEPS, 1
    while True:
        box, boxes = selection[-1], [selection[-1:]]
        for variable in np.flatnonzero(is_cut(box)):
            widened = np.repeat(box[None].astype(np.int16), len(moves), axis=0)
            widened[:, variable] += moves
            widened[..., KEEPS_MISSING] = widened[..., KEEPS_MISSING] > 0
            boxes.append(search.grid.tidy(widened))
        candidates = _joined(selection[:-1], np.concatenate(boxes))
        fittest = search.fitness(search.judge(candidates)).argmax()
        if fittest == 0:
            return selection
        selection = candidates[fittest]


def _joined(found: Codes, boxes: Codes) -> Codes:
    """Return one selection per box: that box, OR the boxes found before."""
    before = np.broadcast_to(found, (len(boxes), *found.shape))
    return np.concatenate([before, boxes[:, None]], axis=1)
