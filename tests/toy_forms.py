"""Forms that are simple enough to check by eye, for tests of what surrounds a form."""

from dataclasses import dataclass

import numpy as np

from hepmva.errors import HepmvaError
from hepmva.expressions import parse
from hepmva.models.chain import Chain
from hepmva.models.folds import FoldRule
from hepmva.models.form import Form
from hepmva.models.recipe import Recipe, Variable

TOY_FORMS = {"toy-sum": "toy_forms:WeightedSum", "toy-stack": "toy_forms:Stack"}
MISSING = -5.0


@dataclass(frozen=True, eq=False)
class WeightedSum(Form):
    """``offset + X @ slopes``, where a missing input counts as `MISSING`."""

    slopes: np.ndarray
    offset: float = 0.0

    def __post_init__(self):
        if self.slopes.shape[0] != self.n_inputs:
            raise HepmvaError("The slopes do not fit the inputs.")

    def predict(self, X, n_jobs=None):
        return self.offset + np.nan_to_num(X.astype(float), nan=MISSING) @ self.slopes

    def extras(self, X, n_jobs=None):
        return {"offset": np.full(len(X), self.offset)}


@dataclass(frozen=True, eq=False)
class Stack(Form):
    """Holds other forms and every other kind of field."""

    parts: tuple
    anything: tuple = ()

    def predict(self, X, n_jobs=None):
        return np.column_stack([part.predict(X) for part in self.parts])


def toy_recipe(*texts, n_folds=1, key=(), fold=None, holdout=None, cut=None, missing=()):
    rule = FoldRule(n_folds, tuple(map(parse, key)), fold and parse(fold), holdout)
    variables = tuple(Variable(parse(text, texts)) for text in texts)
    return Recipe(variables, cut and parse(cut, texts), missing, rule)


def toy_chain(recipe):
    """Return a chain whose score is the sum of the inputs, plus a million times the fold."""
    width = len(recipe.variables)
    forms = [WeightedSum(width, np.ones(width), 1e6 * k) for k in range(recipe.folds.n_folds)]
    return Chain(recipe, tuple(forms), "regression", targets=("y",))
