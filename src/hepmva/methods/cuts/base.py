"""What the cut searches share: their options, the fitted form, and the selection they hand over."""

from abc import abstractmethod
from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from hepmva.errors import HepmvaError
from hepmva.expressions import Expression, parse
from hepmva.methods.base import SHARED_OPTIONS, Classifier
from hepmva.methods.cuts.fitness import LABELS, Fitness
from hepmva.methods.cuts.frontier import falling_purities
from hepmva.methods.cuts.pictures import frontier_series, selection_pictures
from hepmva.methods.cuts.search import Search
from hepmva.methods.events import Events
from hepmva.metrics import Estimate
from hepmva.models.cuts import Boxes, Cuts
from hepmva.models.form import Floats
from hepmva.models.recipe import Recipe, Variable
from hepmva.pictures import Picture


class Yields(NamedTuple):
    """The sums of weights that pass a selection, with their statistical errors."""

    signal: Estimate
    background: Estimate


class CutOptimiser(Classifier):
    """A search for rectangular cuts. The second class is the signal.

    The score is the purity of the tightest selection on the efficiency frontier that an event
    passes, so that a cut on the score is an OR of rectangular cuts.

    Args:
        fitness: what the best selection maximises: "asimov_z", "s_over_sqrt_b",
            "s_over_sqrt_s_plus_b", or "efficiency" for signal at ``background_efficiency``.
        background_efficiency: the share of the background that may pass, for "efficiency".
        expected_yields: ``(background, signal)`` before any cut. By default the classes stand
            in the ratio of their weights. A study fills this in.
        min_events: the effective events, (Σw)² / Σw², of each class that the best selection keeps.
        categorical_features: columns that hold category codes. Text columns always do.

    Attributes:
        recipe_: how the inputs follow from the raw columns, for writing `expression`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "fitness": [StrOptions(set(LABELS))],
        "background_efficiency": [Interval(Real, 0, 1, closed="right")],
        "expected_yields": ["array-like", None],
        "min_events": [Interval(Real, 1, None, closed="left")],
    }

    fitness: str
    background_efficiency: float
    expected_yields: Sequence[float] | None
    min_events: float
    n_jobs: int | None
    form_: Cuts

    def expression(self, variables: Sequence[str] | None = None) -> str:
        """Return the best selection, to be pasted into ROOT or ``--cut``.

        Args:
            variables: an expression for each input. By default the columns' names.
        """
        check_is_fitted(self)
        if variables is None:
            return self.form_.selection.expression(self.recipe_)
        return self.form_.selection.expression(
            self._recipe([parse(v, variables) for v in variables])
        )

    def select(self, X: ArrayLike) -> NDArray[np.bool_]:
        """Tell which events pass the best selection."""
        matrix = self._matrix(X)
        return self.form_.extras(matrix, self.n_jobs)["selected"]

    def yields(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Yields:
        """Return what passes the best selection. Give events that the search has not seen."""
        selected, labels = self.select(X), np.asarray(y)
        weights = np.ones(len(selected)) if sample_weight is None else np.asarray(sample_weight)
        if labels.shape != selected.shape or weights.shape != selected.shape:
            raise HepmvaError(f"Give one class and one weight per row: {len(selected)}.")
        if len(unknown := np.setdiff1d(labels, self.classes_)):
            raise HepmvaError(f"y holds {unknown[0]}, but the classes are {self.classes_}.")
        passing = (weights[selected & (labels == label)] for label in self.classes_[::-1])
        sums = ((part.sum(dtype=float), np.linalg.norm(part.astype(float))) for part in passing)
        return Yields(*(Estimate(float(total), float(error)) for total, error in sums))

    def check_options(self) -> None:
        super().check_options()
        yields = self.expected_yields
        if yields is not None and not (
            len(yields) == 2 and all(isinstance(n, Real) and 0 < float(n) < np.inf for n in yields)
        ):
            raise HepmvaError(
                f"expected_yields is {yields!r}. Give two positive numbers: (background, signal)."
            )

    @abstractmethod
    def _explore(self, search: Search, rng: np.random.Generator) -> None:
        """Propose selections to ``search.judge``."""

    def _train(self, events: Events) -> Cuts:
        if events.n_classes > 2:
            raise HepmvaError(
                f"Only binary classification is supported. Cuts need one signal and one "
                f"background, but there are {events.n_classes} classes: merge some."
            )
        given = self.expected_yields
        background, signal = np.bincount(events.y, events.weights) if given is None else given
        self.fitness_ = Fitness(
            self.fitness, (background, signal), self.background_efficiency, self.min_events
        )
        search = Search(events, self.fitness_, self.n_jobs)
        self._explore(search, np.random.default_rng(self._seed()))
        best, best_passing = search.simplified_best()
        if search.best_fitness == 0:
            self.notes_.append(
                f"No selection keeps {self.min_events:g} effective events of each class within "
                "its limits, so the best selection takes every event. Add events."
            )
        self.recipe_ = self._recipe(list(map(Expression.column, self._variable_names())))
        self._frontier_series = frontier_series(search, best_passing)
        ladder, scores = self._ladder(search)
        return Cuts(ladder.n_inputs, ladder, scores, search.grid.to_boxes(best))

    def _ladder(self, search: Search) -> tuple[Boxes, Floats]:
        """Return the frontier's boxes, and the purity of the shell that each selection adds."""
        events, (rungs, _) = search.events, search.frontier()
        ladder = search.grid.to_boxes(np.concatenate([search.best[:0], *rungs]))
        rung_of_box = np.repeat(np.arange(len(rungs) + 1), [*map(len, rungs), 1])
        shell = rung_of_box[ladder.first_box(events.X, self.n_jobs)]
        sums = np.bincount(2 * shell + events.y, events.weights, minlength=2 * len(rungs) + 2)
        background, signal = sums.reshape(-1, 2).T.astype(np.float64)
        return ladder, falling_purities(signal, background)[rung_of_box]

    def _recipe(self, expressions: Sequence[Expression]) -> Recipe:
        if len(expressions) != self.n_features_in_:
            raise HepmvaError(f"Give one expression per input: {self.n_features_in_}.")
        variables = (Variable(e, labels=self.categories_.get(i)) for i, e in enumerate(expressions))
        return Recipe(tuple(variables))

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        recipe = self.recipe_
        if list(variables) != recipe.names:
            recipe = self._recipe(list(map(Expression.column, variables)))
        return selection_pictures(
            self.form_.selection, recipe, self.fitness_, self._frontier_series
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
