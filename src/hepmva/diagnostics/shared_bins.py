"""Boosted trees on many subsets of the variables, from rows that are binned only once."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from hepmva.methods.events import Events, unit_weights
from hepmva.methods.trees.boosting.estimators import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from hepmva.methods.trees.engine import Tree, bin_inputs, to_forest
from hepmva.models.forest import Forest

# They stand in for the options that a default BDT would search, at a small part of its cost.
_QUICK = {
    "n_estimators": 150,
    "learning_rate": 0.25,
    "max_depth": 5,
    "splitter": "random",
    "early_stopping": True,
}
_PATIENCE = 6


def quick_booster(estimator: Any) -> Any:
    """Return a BDT that searches no options, or None if the estimator is no plain BDT."""
    if type(estimator) not in (GradientBoostingClassifier, GradientBoostingRegressor):
        return None
    options = estimator.get_params()
    if options.get("decorrelate") is not None:
        return None
    if options["n_estimators"] != "auto":
        return estimator
    quick: dict[str, Any] = {key: it for key, it in _QUICK.items() if options[key] == "auto"}
    quick["validation_fraction"] = max(0.2, options["validation_fraction"])
    if options["learning_rate"] != "auto":
        quick["n_estimators"] = round(150 * max(1, 0.25 / options["learning_rate"]))
    elif options["n_iter_no_change"] is None:
        quick["n_iter_no_change"] = _PATIENCE
    return clone(estimator).set_params(**quick)


class SharedBins:
    """The binned rows and the loss, which are the same for every subset."""

    def __init__(self, booster: Any, events: Events, n_jobs: int | None) -> None:
        self._booster = booster
        self._events = replace(events, weights=unit_weights(events.weights))
        self._bins = bin_inputs(events.X, events.categorical, booster.max_bins or 255, n_jobs)
        self._loss = booster._loss(self._events)

    def fit(self, columns: NDArray[np.intp], n_jobs: int) -> Forest:
        """Return the forest that the booster would grow from only these columns."""
        whole, loss, categorical = self._bins, self._loss, self._events.categorical[columns]
        bins = replace(
            whole,
            by_row=whole.by_row.take(columns, axis=1),
            by_column=whole.by_column[columns],
            edges=[whole.edges[column] for column in columns],
            categorical=categorical,
        )
        events = replace(self._events, X=self._events.X[:, columns], categorical=categorical)
        run = clone(self._booster).set_params(n_jobs=n_jobs)._run(events, bins, loss)
        scale = np.broadcast_to(loss.scale, loss.start.shape)
        placed = [(first, tree) for trees in run.rounds for first, tree in enumerate(trees)]
        trees = [Tree(t.nodes, t.values * scale[k : k + t.values.shape[1]]) for k, t in placed]
        baseline = loss.offset + scale * loss.start
        return to_forest(trees, bins, baseline, loss.link, [first for first, _ in placed])
