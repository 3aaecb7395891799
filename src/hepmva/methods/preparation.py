"""Fit the input preparation that all methods but the trees share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.methods.moments import summarise
from hepmva.models.form import Floats
from hepmva.models.preparation import IS_CATEGORY, IS_MISSING, NUMBER, Preparation

MOST_CATEGORIES = 256


def prepare(
    events: Events, n_jobs: int | None = None, standardize: bool = True
) -> tuple[Preparation, Events]:
    """Return the fitted `Preparation`, and the events with its finite float64 outputs as ``X``.

    A method trains on those events, and returns ``pipeline(preparation, its_form)``.
    """
    preparation = fit_preparation(events, standardize)
    return preparation, replace(
        events,
        X=preparation.predict(events.X, n_jobs),
        categorical=np.zeros(preparation.n_outputs, bool),
        names=tuple(events.name(source) for source in preparation.sources),
    )


def fit_preparation(events: Events, standardize: bool = True) -> Preparation:
    """Return the `Preparation` of these events. Columns that never vary get no output.

    Without ``standardize``, numbers are centred but keep their units.
    """
    summary = summarise(events)
    outputs: list[tuple[int, int, float, float, float, float]] = []
    for column, (low, high, mean, width, n_missing) in enumerate(zip(*summary, strict=True)):
        if events.categorical[column]:
            codes = category_codes(events, column) if low < high else ()
            outputs += [(column, IS_CATEGORY, code, 1, 0, 0) for code in codes]
        elif width >= np.finfo(np.float64).tiny:  # Any less has no reciprocal.
            outputs.append((column, NUMBER, mean, 1 / width if standardize else 1, low, high))
        if 0 < n_missing < len(events):
            outputs.append((column, IS_MISSING, 0, 1, 0, 0))
    always_zero = (0, NUMBER, 0, 0, 0, 0)  # So that no method meets a matrix without columns.
    fields = zip(*(outputs or [always_zero]), strict=True)
    return Preparation(events.X.shape[1], *map(np.array, fields))


def category_codes(events: Events, column: int) -> Floats:
    """Return the sorted codes that a categorical column holds."""
    values = events.X[:, column]
    codes = np.unique(values[np.isfinite(values)]).astype(np.float64)
    if len(codes) > MOST_CATEGORIES:
        raise HepmvaError(
            f"Variable {events.name(column)!r} has {len(codes)} categories, and this method takes "
            f"at most {MOST_CATEGORIES}. Merge rare ones, drop the variable, or use a tree method."
        )
    return codes


def output_names(
    preparation: Preparation, variables: Sequence[str], labels: Mapping[int, Sequence[str]]
) -> list[str]:
    """Name the outputs for a picture: ``pt``, ``pt is missing``, ``channel = ee``."""
    names = []
    for source, role, code in zip(
        preparation.sources, preparation.roles, preparation.centres, strict=True
    ):
        if role == IS_CATEGORY:
            label = labels[source][int(code)] if source in labels else f"{code:g}"
            names.append(f"{variables[source]} = {label}")
        else:
            names.append(variables[source] + (" is missing" if role == IS_MISSING else ""))
    return names


def in_input_units(
    preparation: Preparation, coefficients: Floats, intercepts: Floats
) -> tuple[Floats, Floats]:
    """Restate ``(n_outputs, k)`` coefficients as ``(k, n_inputs)`` slopes, with their intercepts.

    They describe rows without missing values. Categorical inputs have no slope, and get 0.
    """
    numbers = preparation.roles == NUMBER
    per_unit = coefficients[numbers] * preparation.factors[numbers, None]
    slopes = np.zeros((coefficients.shape[1], preparation.n_inputs))
    slopes[:, preparation.sources[numbers]] = per_unit.T
    return slopes, intercepts - preparation.centres[numbers] @ per_unit


def shares_by_input(preparation: Preparation, amounts: Floats) -> Floats:
    """Add up an amount per output over each input's outputs, scaled to a sum of 1."""
    sums = np.bincount(preparation.sources, amounts, preparation.n_inputs)
    return sums / (sums.sum() or 1)
