"""Cuts bred by selection, crossover and mutation."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval

from hepmva import progress
from hepmva.methods.cuts.base import CutOptimiser
from hepmva.methods.cuts.grid import KEEPS_MISSING, NO_CUT, Codes, is_cut
from hepmva.methods.cuts.random_grid import draw_selections
from hepmva.methods.cuts.search import Search
from hepmva.metrics.significance import MIN_EVENTS
from hepmva.models.form import Floats
from hepmva.pictures import Curves, Picture, Series

# Each slope has a niche that maximises εS − slope × εB, and so holds one point of the frontier.
_SLOPES = np.geomspace(1 / 16, 32, 14)
_SHARE_OF_FITNESS_NICHE = 0.3
_COST_OF_A_CUT = 5e-4  # Among equally good selections, the simpler one survives.


class GeneticCuts(CutOptimiser):
    """A population of boxes that evolves towards the best fitness.

    Part of the population lives in niches along the efficiency frontier, so that one run gives
    the whole ROC curve as well as the best selection.

    Args:
        population_size: the boxes that survive each generation, and the children they have.
        n_generations: how long to breed.
        crossover_rate: the share of children with two parents.
        mutation_rate: the chance that each cut of a child changes.

    The other options are those of `CutOptimiser`.

    Attributes:
        fitness_history_: the best fitness after each generation.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CutOptimiser._parameter_constraints | {
        "population_size": [Interval(Integral, 40, None, closed="left")],
        "n_generations": [Interval(Integral, 1, None, closed="left")],
        "crossover_rate": [Interval(Real, 0, 1, closed="both")],
        "mutation_rate": [Interval(Real, 0, 1, closed="both")],
    }

    def __init__(
        self,
        population_size: int = 300,
        *,
        n_generations: int = 40,
        crossover_rate: float = 0.7,
        mutation_rate: float = 0.3,
        fitness: str = "asimov_z",
        background_efficiency: float = 0.1,
        expected_yields: Sequence[float] | None = None,
        min_events: float = MIN_EVENTS,
        categorical_features: Any = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.population_size = population_size
        self.n_generations = n_generations
        self.crossover_rate = crossover_rate
        self.mutation_rate = mutation_rate
        self.fitness = fitness
        self.background_efficiency = background_efficiency
        self.expected_yields = expected_yields
        self.min_events = min_events
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _explore(self, search: Search, rng: np.random.Generator) -> None:
        founders = draw_selections(search, rng, 5 * self.population_size)
        population, merits = founders[:, 0], _merits(search, founders)
        niches = _niches(self.population_size)
        history = []
        with progress.task("Breeding cuts", self.n_generations) as advance:
            for _ in range(self.n_generations):
                survivors = _survivors(merits, niches)
                population, merits = population[survivors], merits[survivors]
                children = self._mutated(self._crossed(population, niches, rng), founders, rng)
                children = search.grid.tidy(children)
                population = np.concatenate([population, children])
                merits = np.concatenate([merits, _merits(search, children[:, None])])
                history.append(search.best_fitness)
                advance(1)
        self.fitness_history_ = np.array(history)

    def _crossed(self, population: Codes, niches: NDArray, rng: np.random.Generator) -> Codes:
        """Give each box a child that takes some cuts from a mate in its own or a nearby niche."""
        size, n_variables = population.shape[:2]
        reach = 2 * np.bincount(niches)[niches]
        mates = (np.arange(size) + rng.integers(-reach, reach + 1)) % size
        has_mate = rng.random((size, 1)) < self.crossover_rate
        from_mate = has_mate & (rng.random((size, n_variables)) < 0.5)
        return np.where(from_mate[..., None], population[mates], population)

    def _mutated(self, boxes: Codes, founders: Codes, rng: np.random.Generator) -> NDArray:
        """Shift, drop or add cuts, or change their verdict on missing values."""
        size, n_variables = boxes.shape[:2]
        children, has_cut = boxes.astype(np.int16), is_cut(boxes)
        mutates = rng.random(has_cut.shape) < self.mutation_rate
        child, variable = np.nonzero(mutates & has_cut)
        kind = rng.random(len(child))
        step = rng.standard_normal(len(child)) * 2 ** rng.uniform(0, 6, len(child))
        children[child, variable, rng.integers(2, size=len(child))] += np.rint(step).astype(
            np.int16
        )
        children[child, variable, KEEPS_MISSING] ^= kind > 0.85
        children[child[kind < 0.1], variable[kind < 0.1]] = NO_CUT

        child = np.flatnonzero(rng.random(size) < self.mutation_rate)
        donors = founders[rng.integers(len(founders), size=len(child)), 0]
        variable = (is_cut(donors) + 1.2 * rng.random((len(child), n_variables))).argmax(axis=1)
        gift = donors[np.arange(len(child)), variable].astype(np.int16)
        looseness = rng.random((len(child), 1)) * [1, 1, 0]  # A new cut seldom helps if it is hard.
        children[child, variable] = np.rint(gift + looseness * (NO_CUT - gift))
        return children

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        generations = np.arange(len(self.fitness_history_)) + 1
        evolution = Curves(
            title="Fitness by generation",
            caption="If the curve still rises at its end, raise n_generations.",
            x_label="Generation",
            y_label=f"Best {self.fitness_.label}, in training",
            series=[Series("Best selection", generations, self.fitness_history_)],
        )
        return [*super()._pictures(variables), evolution]


def _niches(size: int) -> NDArray[np.intp]:
    """Return the niche of each place in the population. The last niche is the user's fitness."""
    on_frontier = int(size * (1 - _SHARE_OF_FITNESS_NICHE))
    return np.minimum(np.arange(size) * len(_SLOPES) // on_frontier, len(_SLOPES))


def _merits(search: Search, selections: Codes) -> Floats:
    """Judge selections, and return their merit in every niche."""
    passing = search.judge(selections)
    background = passing.background + np.sqrt(passing.background_variance)
    on_frontier = passing.signal[:, None] - background[:, None] * _SLOPES
    merits = np.column_stack([on_frontier, search.fitness(passing)])
    return merits - np.abs(merits) * _COST_OF_A_CUT * is_cut(selections).sum(axis=2)


def _survivors(merits: Floats, niches: NDArray[np.intp]) -> NDArray[np.intp]:
    """Fill each niche with its best boxes. Clones come last, which keeps the population varied."""
    order = np.argsort(-merits.T, axis=1, kind="stable")
    ranked = np.take_along_axis(merits.T, order, axis=1)
    is_clone = np.pad(ranked[:, 1:] == ranked[:, :-1], ((0, 0), (1, 0)))
    order = np.take_along_axis(order, np.argsort(is_clone, axis=1, kind="stable"), axis=1)
    return order[niches, np.arange(len(niches)) - np.searchsorted(niches, niches)]
