"""Partial dependence: the mean score if every event had the same value of a variable."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hepmva.diagnostics.scoring import Scoring, column_of
from hepmva.errors import HepmvaError
from hepmva.methods.thinning import thinned_rows
from hepmva.metrics import weighted_quantile
from hepmva.metrics.checks import positive_sum, weights_for
from hepmva.models.form import Floats
from hepmva.pictures import Displayed

_TAIL = 0.02


@dataclass(frozen=True, kw_only=True)
class Dependence(Displayed):
    """The mean score on a grid of one or two variables.

    Attributes:
        grid: for each variable, its values; of a category, the codes.
        labels: for each variable, the names of those categories, or nothing.
        values: an axis per variable, and a last one of classes or targets if there are several.
        errors: statistical, from the events that were averaged. Neighbouring points share them.
    """

    variables: list[str]
    grid: list[Floats]
    labels: list[list[str]]
    values: Floats
    errors: Floats


def partial_dependence(
    model: Any,
    X: Any,
    variables: str | int | Sequence[str | int],
    sample_weight: ArrayLike | None = None,
    *,
    n_points: int = 20,
    max_events: int = 5000,
    event: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Dependence:
    """Return the mean score of a fitted estimator or loaded model against one or two variables.

    Args:
        n_points: the most values per variable: quantiles, or the most frequent categories.
        max_events: a larger sample is thinned to this size.
        event: the event keys, if ``X`` is a plain array and the model is keyed.
    """
    for name, count in {"n_points": n_points, "max_events": max_events}.items():
        if not isinstance(count, Integral) or count < 2:
            raise HepmvaError(f"{name} is {count!r}. Give a count of 2 or more.")
    scoring = Scoring.of(model, X, event, n_jobs)
    chosen = [variables] if isinstance(variables, str | int | np.integer) else variables
    columns = [column_of(variable, scoring.names) for variable in chosen]
    if len(columns) not in (1, 2) or len(set(columns)) < len(columns):
        raise HepmvaError(f"variables is {variables!r}. Give one variable, or two different ones.")
    weights = weights_for(sample_weight, len(scoring.X))
    return dependence(scoring, weights, columns, n_points, max_events, random_state)


def dependence(
    scoring: Scoring,
    weights: Floats,
    columns: Sequence[int],
    n_points: int,
    most_events: int,
    seed: int,
) -> Dependence:
    """Return the dependence on the variables at these positions."""
    scoring, weights = scoring.take(np.flatnonzero(weights)), weights[weights != 0]
    grid = [_grid(scoring, column, weights, n_points) for column in columns]
    rows, weights = thinned_rows(weights, most_events, np.random.default_rng(seed))
    scoring, shares = scoring.take(rows), weights / positive_sum(weights.sum(), "the events")
    X, means, errors = scoring.X.copy(), [], []
    for point in product(*grid):
        X[:, columns] = point
        scores = scoring.scores(X)
        means.append(shares @ scores)
        errors.append(np.linalg.norm(shares[:, None] * (scores - means[-1]), axis=0))
    shape = [*map(len, grid), *means[0].shape * (len(means[0]) > 1)]
    return Dependence(
        variables=[scoring.names[column] for column in columns],
        grid=grid,
        labels=[_labels(scoring, *pair) for pair in zip(columns, grid, strict=True)],
        values=np.reshape(means, shape),
        errors=np.reshape(errors, shape),
    )


def _grid(scoring: Scoring, column: int, weights: Floats, n_points: int) -> Floats:
    known = np.isfinite(scoring.X[:, column])
    values, weights = scoring.X[known, column].astype(np.float64), weights[known]
    if not weights.sum() > 0:
        raise HepmvaError(f"{scoring.names[column]} has no values to vary. Choose another.")
    distinct, places = np.unique(values, return_inverse=True)
    if column in scoring.categories or len(distinct) <= n_points:
        return np.sort(distinct[np.argsort(-np.bincount(places, weights))[:n_points]])
    return np.unique(weighted_quantile(values, np.linspace(_TAIL, 1 - _TAIL, n_points), weights))


def _labels(scoring: Scoring, column: int, codes: Floats) -> list[str]:
    if column not in scoring.categories:
        return []
    labels = scoring.categories[column]
    return [labels[int(code)] if labels else f"{code:g}" for code in codes]
