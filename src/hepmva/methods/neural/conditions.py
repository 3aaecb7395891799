"""A variable that the score must ignore, and one that is a parameter of the signal."""

from dataclasses import replace

import numpy as np

from hepmva.compute.hashing import hash_rows
from hepmva.errors import HepmvaError, suggest
from hepmva.methods.events import Events
from hepmva.methods.neural.lessons import Singles
from hepmva.models.form import Floats
from hepmva.models.hypothesis import draw_hypotheses, signal_hypotheses

_N_FUNCTIONS = 6


def protected_functions(events: Events, values: Floats, name: str) -> Singles:
    """Return smooth functions of the variable's quantile, uncorrelated and of unit variance.

    A score that says nothing about any of them cannot sculpt the background's spectrum. They are 0
    for the signal, and where the variable is missing.
    """
    if name in events.names:
        raise HepmvaError(
            f"{name!r} is both an input and the variable to decorrelate from. Take it out of the "
            "inputs."
        )
    rows = np.flatnonzero((events.y == 0) & ~np.isnan(values))
    distinct, places = np.unique(values[rows], return_inverse=True)
    weights = events.weights[rows]
    if len(distinct) < 2 or weights.sum() <= 0:
        raise HepmvaError(f"{name!r} does not vary in the background. Decorrelate from another.")
    sizes = np.bincount(places, np.abs(weights))
    quantiles = ((np.cumsum(sizes) - sizes / 2) / sizes.sum())[places]
    waves = np.cos(np.pi * np.outer(quantiles, np.arange(1, _N_FUNCTIONS + 1)))
    waves -= np.average(waves, axis=0, weights=weights)
    variances, axes = np.linalg.eigh((waves.T * np.abs(weights)) @ waves / sizes.sum())
    kept = variances > 1e-6  # A variable with few values has fewer such functions.
    functions = np.zeros((len(events), _N_FUNCTIONS), np.float32)
    functions[rows, : kept.sum()] = waves @ (axes[:, kept] / np.sqrt(variances[kept]))
    return functions


def with_hypotheses(events: Events, variable: str | int, seed: int) -> Events:
    """Give the background values of this input that are drawn from the signal's."""
    column = events.names.index(variable) if variable in events.names else variable
    if isinstance(column, str) or column >= len(events.names):
        hint = suggest(str(variable), events.names)
        raise HepmvaError(f"hypothesis is {variable!r}, which is not an input. {hint}")
    is_signal = events.y == 1
    values, shares = signal_hypotheses(
        events.X[is_signal, column], events.weights[is_signal], events.name(column)
    )
    keys = (
        hash_rows(np.delete(events.X, column, axis=1)) if events.groups is None else events.groups
    )
    X = events.X.copy()
    X[~is_signal, column] = draw_hypotheses(values, shares, keys[~is_signal] + np.uint64(seed))
    return replace(events, X=X, groups=keys)
