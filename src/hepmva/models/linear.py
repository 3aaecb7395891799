"""Weighted sums of the inputs, through a link."""

from dataclasses import dataclass

import numpy as np

from hepmva.compute.jit import kernel
from hepmva.models.arrays import adopt, checked_rows, require
from hepmva.models.blocks import in_blocks
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.links import LINKS, to_score


@dataclass(frozen=True, eq=False)
class Linear(Form):
    """``link(intercepts + X @ coefficients)``, with the products added in the inputs' order.

    Attributes:
        coefficients: ``(n_inputs, k)``.
        intercepts: ``(k,)``.
        link: a key of `LINKS`.
    """

    coefficients: Floats
    intercepts: Floats
    link: str = "identity"

    def __post_init__(self) -> None:
        coefficients = adopt(self, "coefficients", np.float64, self.n_inputs, None)
        adopt(self, "intercepts", np.float64, coefficients.shape[1])
        require(self, self.link in LINKS, f"there is no link {self.link!r}")

    def margins(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        """Return the ``(n, k)`` sums before the link."""
        return in_blocks(self._sums, X, n_jobs)

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return in_blocks(lambda block: to_score(self._sums(block), self.link), X, n_jobs)

    def _sums(self, X: Inputs) -> Floats:
        sums = np.empty((len(X), len(self.intercepts)))
        _add_products(checked_rows(self, X), self.coefficients, self.intercepts, sums)
        return sums


def class_scores(coefficients: Floats, intercepts: Floats) -> Linear:
    """Return the form that turns one log-likelihood column per class into probabilities."""
    n_inputs, n_classes = coefficients.shape
    if n_classes > 2:
        return Linear(n_inputs, coefficients, intercepts, "softmax")
    return Linear(n_inputs, np.diff(coefficients), np.diff(intercepts), "logistic")


@kernel
def _add_products(X: Floats, coefficients: Floats, intercepts: Floats, sums: Floats) -> None:
    # Not BLAS, whose order of additions depends on a row's place in the matrix.
    n_inputs, n_outputs = coefficients.shape
    for row in range(len(X)):
        if n_outputs < 8:
            for output in range(n_outputs):
                total = intercepts[output]
                for column in range(n_inputs):
                    total += X[row, column] * coefficients[column, output]
                sums[row, output] = total
        else:  # The same additions, as vectors across the outputs.
            for output in range(n_outputs):
                sums[row, output] = intercepts[output]
            for column in range(n_inputs):
                value = X[row, column]
                for output in range(n_outputs):
                    sums[row, output] += value * coefficients[column, output]
