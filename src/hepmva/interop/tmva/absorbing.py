"""Move what a weight file has no place for into a model's trees: transforms and missing values."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from hepmva.expressions.nodes import Index, walk
from hepmva.models.chain import Chain
from hepmva.models.elementwise import Elementwise
from hepmva.models.forest import LEAF, Forest
from hepmva.models.form import Floats, Form
from hepmva.models.piecewise import Piecewise
from hepmva.models.pipeline import Pipeline
from hepmva.models.recipe import Recipe, Variable

STAND_IN = -999.0

_RISING_LINKS = ("identity", "float32", "normal_quantile")
_INFINITY = int(np.float32(np.inf).view(np.int32))


def absorbed(chain: Chain) -> Chain:
    """Return a model that scores float32 inputs alike, and takes a marker for an absent object."""
    forms = tuple(map(_without_transforms, chain.forms))
    if not all(isinstance(form, Forest) for form in forms):
        return chain
    if chain.if_missing is not None:  # It answers as the Reader does.
        return replace(chain, forms=forms)
    variables = tuple(_with_marker(chain.recipe, variable) for variable in chain.recipe.variables)
    return replace(chain, forms=forms, recipe=replace(chain.recipe, variables=variables))


def markers_of(recipe: Recipe, variable: Variable) -> tuple[float, ...]:
    return recipe.missing + variable.missing + variable.spikes


def _with_marker(recipe: Recipe, variable: Variable) -> Variable:
    may_be_absent = any(isinstance(node, Index) for node, _ in walk(variable.expression.tree))
    needs_one = may_be_absent and not markers_of(recipe, variable)
    return replace(variable, spikes=(STAND_IN,)) if needs_one else variable


def _without_transforms(form: Form) -> Form:
    """A cut on a rising function of a variable is a cut on the variable."""
    if not isinstance(form, Pipeline):
        return form
    *before, forest = form.steps
    if not (isinstance(forest, Forest) and all(map(_rises, before))):
        return form
    sources = np.arange(form.n_inputs)
    for step in cast(list[Elementwise | Piecewise], before):
        sources = sources[step.sources]
    by_set = (forest.category_set >= 0) & (forest.feature >= 0)
    if by_set.any() or len(np.unique(sources)) < len(sources):
        return form
    splits = np.flatnonzero(forest.feature >= 0)
    features, cuts = forest.feature[splits], forest.threshold[splits]
    distinct, places = np.unique(np.column_stack([features, cuts]), axis=0, return_inverse=True)
    columns = distinct[:, 0].astype(np.intp)
    rows = np.arange(len(columns)) - np.searchsorted(columns, columns)
    table = np.zeros((rows.max(initial=0) + 1, forest.n_inputs))
    table[rows, columns] = distinct[:, 1]
    threshold, missing_left = forest.threshold.copy(), forest.missing_left.copy()
    threshold[splits] = _last_not_above(form, sources, table)[rows, columns][places.ravel()]
    filled = form.last_inputs(np.full((1, form.n_inputs), np.nan))[0, features]
    missing_left[splits] = np.where(np.isnan(filled), missing_left[splits], filled <= cuts)
    feature = np.where(forest.feature >= 0, sources[forest.feature], LEAF).astype(np.int32)
    nodes: dict[str, Any] = {
        "feature": feature,
        "threshold": threshold,
        "missing_left": missing_left,
    }
    return replace(forest, n_inputs=form.n_inputs, **nodes)


def _rises(step: Form) -> bool:
    if isinstance(step, Piecewise):
        return np.delete(np.diff(step.values), step.starts[1:-1] - 1).min() >= 0
    return isinstance(step, Elementwise) and step.factors.min() > 0 and step.link in _RISING_LINKS


def _last_not_above(form: Pipeline, sources: NDArray, limits: Floats) -> Floats:
    """Bisect the float32 numbers, since an inverse function would round in its own way."""
    low, high = (np.full(limits.shape, end) for end in (-_INFINITY, _INFINITY))
    X = np.zeros((len(limits), form.n_inputs))
    for _ in range(32):
        middle = (low + high) // 2
        X[:, sources] = _numbered_float(middle)
        with np.errstate(all="ignore"):
            is_below = form.last_inputs(X) <= limits
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return _numbered_float(low)


def _numbered_float(numbers: NDArray) -> Floats:
    return np.copysign(np.abs(numbers).astype(np.int32).view(np.float32), numbers)
