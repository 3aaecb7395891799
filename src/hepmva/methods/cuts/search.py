"""What every cut search works with: it proposes selections, and this judges and remembers them."""

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel
from hepmva.methods.cuts.fitness import Fitness
from hepmva.methods.cuts.frontier import frontier
from hepmva.methods.cuts.grid import HIGH, LOW, NO_CUT, TOP, Codes, Grid, is_cut
from hepmva.methods.cuts.tally import Passing, Tally
from hepmva.methods.events import Events
from hepmva.models.form import Floats

_PRICE_OF_SIMPLICITY = 0.003


class Search:
    """The state of one search.

    Attributes:
        best: the fittest selection so far, which at first takes every event.
    """

    def __init__(self, events: Events, fitness: Fitness, n_jobs: int | None) -> None:
        self.events = events
        self.fitness = fitness
        self.min_events = fitness.min_events
        self.grid = Grid.of(events, n_jobs)
        self._tally = Tally(self.grid, events, n_jobs)
        self._tried: list[Codes] = []
        self._passing: list[Passing] = []
        self.best, self.best_fitness = self.grid.open_box()[None], 0.0
        self.judge(self.best[None])

    def judge(self, selections: Codes) -> Passing:
        """Tally tidy selections, and keep them for the frontier."""
        passing = self._tally(selections)
        self._tried.append(selections)
        self._passing.append(passing)
        fitness = self.fitness(passing)
        if fitness.max() > self.best_fitness:
            self.best, self.best_fitness = selections[fitness.argmax()], float(fitness.max())
        return passing

    def tried(self) -> Passing:
        """Return the tallies of all selections so far."""
        return Passing(*np.concatenate(self._passing, axis=1))

    def frontier(self) -> tuple[list[Codes], Passing]:
        """Return the selections on the efficiency frontier, tightest first, and their tallies."""
        tried = self.tried()
        # Small samples get a ladder too. Entry 0 is the whole sample.
        least_signal = min(self.min_events, 0.25 / tried.signal_variance[0])
        eligible = tried.signal**2 >= least_signal * tried.signal_variance
        selections = [selection for batch in self._tried for selection in batch]
        rungs = frontier(tried, eligible)
        return [selections[rung] for rung in rungs], Passing(*np.array(tried)[:, rungs])

    def simplified_best(self) -> tuple[Codes, Passing]:
        """Return the best selection without the cuts and boxes that add under 0.3% to it."""
        selection = self.best
        while len(simpler := self._simpler(selection)):
            fitness = self.fitness(self._tally(simpler))
            if fitness.max() < (1 - _PRICE_OF_SIMPLICITY) * self.best_fitness:
                break
            selection = simpler[fitness.argmax()]
            selection = selection[np.sort(np.unique(selection, axis=0, return_index=True)[1])]
        return selection, self._tally(selection[None])

    def histograms(self, rows: NDArray[np.intp] | None = None) -> Floats:
        """Return the weight by class, variable and code."""
        rows = np.arange(len(self.events)) if rows is None else rows
        sums = np.zeros((2, len(self.grid.codes), 256))
        _fill(self.grid.codes, rows, self.events.y[rows], self.events.weights[rows], sums)
        return sums

    def draw_signal(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Codes:
        """Return ``(m, *shape)`` codes of signal events. They only say where to look."""
        rows = np.flatnonzero(self.events.y == 1)
        sizes = np.abs(self.events.weights[rows])
        return self.grid.codes[:, rng.choice(rows, shape, p=sizes / sizes.sum())]

    def _simpler(self, selection: Codes) -> Codes:
        """Return the selections that lack one box, one cut or one side of a window."""
        variants = []
        for box in range(len(selection) if len(selection) > 1 else 0):
            variants.append(variant := selection.copy())
            variant[box] = selection[box - 1]
        for box, variable in np.argwhere(is_cut(selection)):
            cut = selection[box, variable]
            is_window = 0 < cut[LOW] <= cut[HIGH] < TOP
            for side in (slice(None), LOW, HIGH) if is_window else (slice(None),):
                variants.append(variant := selection.copy())
                variant[box, variable, side] = NO_CUT[side]
        return np.array(variants, np.uint8)


@kernel
def _fill(codes: Codes, rows: NDArray, labels: NDArray, weights: Floats, sums: Floats) -> None:
    for variable in range(len(codes)):
        for place, row in enumerate(rows):
            sums[labels[place], variable, codes[variable, row]] += weights[place]
