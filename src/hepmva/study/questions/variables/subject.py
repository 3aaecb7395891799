"""One method of a study, in the shapes that the functions on variables take."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from hepmva.diagnostics.refits import Refits
from hepmva.diagnostics.scoring import Scoring
from hepmva.methods.categories import Categories
from hepmva.methods.cuts.base import CutOptimiser
from hepmva.methods.events import Events, unit_weights
from hepmva.methods.thinning import thinned_rows
from hepmva.methods.transforms.transformed import Transformed
from hepmva.models.form import Floats
from hepmva.study.booking import untuned, unwrapped
from hepmva.study.outcome import TrainedMethod
from hepmva.study.preparing import Prepared, training_weights
from hepmva.study.selecting import View


@dataclass(frozen=True)
class Subject:
    """A method, and at most ``most_rows`` rows with their training weights."""

    name: str
    prepared: Prepared
    most_rows: int

    @cached_property
    def view(self) -> View:
        prepared = self.prepared
        return View.of(prepared.study.methods[self.name], prepared.estimators[self.name], prepared)

    @cached_property
    def variables(self) -> dict[str, list[int]]:
        """The columns by name. An image or a list is one variable; a hypothesis or cut is none."""
        data, names = self.prepared.data, self.view.recipe.names
        blocks = data.blocks if self.view.keeps(data.blocks) else ()
        found = {", ".join(block.names): block.columns.ravel().tolist() for block in blocks}
        free = set(data.variables) - {self.prepared.inputs.hypothesis}
        first = sum(map(len, found.values()))
        return found | {name: [at] for at, name in enumerate(names) if at >= first and name in free}

    def tested(self, method: TrainedMethod) -> tuple[Scoring, Events]:
        """Return the tested rows, each with the model that did not train on it."""
        data = self.prepared.data
        rows, weights = self.drawn(data.folds >= 0, self.most_rows)
        events, recipe = self._events(rows, weights), self.view.recipe
        codes = np.flatnonzero(events.categorical).tolist()
        scoring = Scoring(
            X=events.X,
            names=events.names,
            forms=[fit.estimator.form_ for fit in method.fits],
            folds=data.folds[rows],
            classes=data.classes,
            categories={at: recipe.variables[at].labels or () for at in codes},
            n_jobs=self.prepared.study.threads,
        )
        return scoring, events

    @cached_property
    def refits(self) -> Refits:
        data, estimator = (
            self.prepared.data,
            _without_searches(clone(self.prepared.estimators[self.name])),
        )
        rows, weights = self.drawn(np.ones(len(data.y), bool), self.most_rows)
        method = unwrapped(estimator)
        if isinstance(method, CutOptimiser) and method.expected_yields is None:
            method.set_params(expected_yields=np.bincount(data.y, data.weights).tolist())
        return Refits(
            estimator,
            self._events(rows, weights),
            data.folds[rows],
            self.variables,
            blocks=data.blocks if self.view.keeps(data.blocks) else (),
            spectators={name: values[rows] for name, values in data.spectators.items()},
            n_jobs=self.prepared.study.threads,
        )

    def drawn(self, wanted: NDArray[np.bool_], most: int) -> tuple[NDArray[np.intp], Floats]:
        """Return about ``most`` of the wanted rows, from every class and both sides of the test."""
        data, random = self.prepared.data, np.random.default_rng(self.prepared.study.seed)
        weights = np.where(wanted, data.weights, 0.0)
        for side in (wanted & (data.folds < 0), wanted & (data.folds >= 0)):
            if weights[side].any():
                balanced = training_weights(weights[side], data.y[side], data.balanced)
                weights[side] = unit_weights(balanced)
        n_rows = np.count_nonzero(weights)
        if n_rows > most:
            strata = 2 * (data.y if data.classes else 0) + (data.folds < 0)
            present = np.unique(strata[weights != 0])
            for stratum in present:
                rows = np.flatnonzero((strata == stratum) & (weights != 0))
                size = round(most * (len(rows) / n_rows + 1 / len(present)) / 2) + 1
                kept, kept_weights = thinned_rows(weights[rows], size, random)
                weights[rows] = 0
                weights[rows[kept]] = kept_weights
        return np.flatnonzero(weights), weights[weights != 0]

    def _events(self, rows: NDArray[np.intp], weights: Floats) -> Events:
        prepared = self.prepared
        return Events(
            X=self.view.take(prepared.matrix, rows),
            y=prepared.data.y[rows].astype(np.int32 if prepared.data.classes else np.float64),
            weights=unit_weights(weights),
            groups=prepared.deal.keys[rows],
            n_classes=len(prepared.data.classes),
            categorical=np.isin(self.view.columns, prepared.categorical),
            names=tuple(self.view.recipe.names),
        )


def _without_searches(estimator: Any) -> Any:
    """Tuning every subset anew would take hundreds of times as long as the study."""
    if isinstance(estimator, Transformed):
        estimator.estimator = untuned(estimator.estimator)
    elif isinstance(estimator, Categories):
        parts = estimator.categories
        estimator.categories = [(cut, _without_searches(one), *rest) for cut, one, *rest in parts]
    return untuned(estimator)
