"""Basis functions: products of the inputs, and the user's own formulas."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel
from hepmva.errors import HepmvaError, suggest
from hepmva.expressions import Expression, parse
from hepmva.models.arrays import adopt, checked_rows, require
from hepmva.models.form import Floats, Form, Inputs

NO_FACTOR = -1


@dataclass(frozen=True, eq=False)
class Products(Form):
    """One output per row of ``factors``: the product of those inputs, from left to right.

    Shorter products are padded with `NO_FACTOR`.
    """

    factors: NDArray[np.int32]

    def __post_init__(self) -> None:
        factors = adopt(self, "factors", np.int32, None, None)
        known = NO_FACTOR <= factors.min() <= factors.max() < self.n_inputs
        require(self, known, "a factor is no input")

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        products = np.empty((len(X), len(self.factors)))
        _multiply(checked_rows(self, X), self.factors, products)
        return products


@dataclass(frozen=True, eq=False)
class Formulas(Form):
    """The inputs as they are, followed by the value of each formula.

    Attributes:
        names: what the formulas call the inputs.
        formulas: expressions in ROOT's syntax. One may use another's alias.
    """

    names: tuple[str, ...]
    formulas: tuple[str, ...]

    def __post_init__(self) -> None:
        require(self, len(self.names) == self.n_inputs, "it does not name each input")
        for expression in self.expressions:
            if "Entry$" in expression.text:
                raise HepmvaError(f"The basis function {expression.text!r} cannot use Entry$.")
            for column in expression.columns:
                if column not in self.names:
                    raise HepmvaError(
                        f"The basis function {expression.text!r} uses {column!r}, which is not "
                        f"one of the method's variables. {suggest(column, self.names)}"
                    )

    @cached_property
    def expressions(self) -> list[Expression]:
        return [parse(text, self.formulas) for text in self.formulas]

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        X = checked_rows(self, X)
        # Contiguous columns: NumPy's functions may round differently on strided ones.
        columns = dict(zip(self.names, np.ascontiguousarray(X.T), strict=True))
        outputs = [X]
        for expression in self.expressions:
            values = expression.evaluate(columns, len(X))
            if values.dtype.kind not in "biuf":
                raise HepmvaError(f"The basis function {expression.text!r} must give a number.")
            outputs.append(values)
        return np.column_stack(outputs)


@kernel
def _multiply(X: Floats, factors: NDArray[np.int32], products: Floats) -> None:
    for row in range(len(X)):
        for term in range(len(factors)):
            product = 1.0
            for place in range(factors.shape[1]):
                if factors[term, place] != NO_FACTOR:
                    product *= X[row, np.uint32(factors[term, place])]
            products[row, term] = product
