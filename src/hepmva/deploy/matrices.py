"""Plain 2-D arrays as a model's input: their markers, and the fold of each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.errors import HepmvaError
from hepmva.expressions.evaluation import Chunk
from hepmva.expressions.values import unpack, without_markers
from hepmva.models.folds import Folds, Keys, event_keys, input_keys, label_numbers
from hepmva.models.form import Inputs
from hepmva.models.recipe import Recipe


def checked_matrix(recipe: Recipe, array: ArrayLike) -> Inputs:
    """Return the array as forms want it, with NaN for markers. The caller's array is untouched."""
    X = _numbers(array)
    is_nested = recipe.event_shape and X.shape[1:] == recipe.event_shape
    X = given = X.reshape(len(X), len(recipe.variables)) if is_nested else X
    if X.ndim != 2 or X.shape[1] != len(recipe.variables):
        raise HepmvaError(
            f"The array has shape {X.shape}. Give one row per event, even for a single one, and "
            f"{len(recipe.variables)} column(s): {', '.join(recipe.names)}."
        )
    for kind, positions in recipe.marked.items():
        columns = X if len(positions) == X.shape[1] else X.take(positions, axis=1)
        if isinstance(kind, int):
            cleaned = np.where(np.isin(columns, np.arange(kind)), columns, np.nan)
        else:
            cleaned = without_markers(columns, kind)
        if cleaned is not columns:
            X = X.copy() if X is given else X
            X[:, positions] = cleaned
    return X


def matrix_folds(recipe: Recipe, X: Inputs, event: Any) -> Folds | None:
    """Return each row's fold, exactly as named columns would give it; None for a single form."""
    rule = recipe.folds
    if rule.n_folds == 1:
        return None
    if rule.expression is not None:
        chunk = Chunk(_event_columns(event, rule.expression.columns, len(X)), len(X))
        return rule.of_numbers(rule.expression.values(chunk).spread(None, len(X)))
    if rule.key:
        names = tuple(dict.fromkeys(name for part in rule.key for name in part.columns))
        chunk = Chunk(_event_columns(event, names, len(X)), len(X))
        parts = [part.values(chunk).spread(None, len(X)) for part in rule.key]
        return rule.of_keys(event_keys(parts, [part.name for part in rule.key]))
    keys = _hashed(recipe, X)
    if recipe.per_object:
        events = _event_columns(event, ("any number that an event's objects share",), len(X))
        group = np.unique(next(iter(events.values())), return_inverse=True)[1]
        sums = np.zeros(len(X), np.uint64)
        np.add.at(sums, group, keys)
        keys = sums[group]
    return rule.of_keys(keys)


def _numbers(array: ArrayLike) -> NDArray:
    try:
        X = np.asanyarray(array)
        X = X if X.dtype in (np.float32, np.float64) else X.astype(np.float64)
    except (TypeError, ValueError):
        raise HepmvaError(
            "Give a table of named columns, or a 2-D array of numbers. Text needs named columns."
        ) from None
    return np.asarray(X.filled(np.nan) if isinstance(X, np.ma.MaskedArray) else X)


def _hashed(recipe: Recipe, X: Inputs) -> Keys:
    columns = list(X.T)
    for position, variable in enumerate(recipe.variables):
        if variable.labels is not None:
            codes = np.nan_to_num(columns[position], nan=-1).astype(np.intp)
            columns[position] = label_numbers([*variable.labels, None])[codes]
    return input_keys(columns)


def _event_columns(event: Any, names: tuple[str, ...], n_rows: int) -> Mapping[str, Any]:
    if not names:
        return {}
    if event is None or (len(names) > 1 and not isinstance(event, Mapping)):
        shown = ", ".join(f"{name!r}: ..." for name in names)
        wanted = f"<{names[0]}>" if len(names) == 1 else f"{{{shown}}}"
        raise HepmvaError(
            "This model scores each event with the fold that did not train on it, so it must know "
            f"the events. Call predict(X, event={wanted}), with one entry per row."
        )
    given = event if isinstance(event, Mapping) else {names[0]: event}
    columns = {name: _exact(column, name) for name, column in given.items()}
    if any(len(column) != n_rows for column in columns.values()):
        raise HepmvaError(f"event= must have one entry per row of the array: {n_rows}.")
    return columns


def _exact(column: Any, name: str) -> NDArray:
    are_integers = isinstance(column, list | tuple) and all(isinstance(n, int) for n in column)
    if are_integers and max(column, default=0) >= 2**63:  # Else NumPy would make floats of them.
        column = np.array([number % 2**64 for number in column], np.uint64)
    flat, levels = unpack(column, name)
    if levels:
        raise HepmvaError("event= must be flat, with one entry per row of the array.")
    return np.atleast_1d(flat)
