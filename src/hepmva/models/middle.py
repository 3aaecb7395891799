"""How TMVA's AdaBoostR2 joins its trees' answers."""

from dataclasses import dataclass

import numpy as np

from hepmva.models.arrays import adopt, checked_rows, require
from hepmva.models.blocks import in_blocks
from hepmva.models.form import Floats, Form, Inputs


@dataclass(frozen=True, eq=False)
class MiddleMean(Form):
    """The plain mean of a row's inputs around their weighted median.

    Sort the inputs, ties in their own order, and let ``t`` be the least number of them that hold
    more than half of ``weights``. The mean is over the places from ``t - reach - 1`` to
    ``t + reach - 1``, counted from 0, as far as they exist.
    """

    weights: Floats
    reach: int

    def __post_init__(self) -> None:
        weights = adopt(self, "weights", np.float64, self.n_inputs)
        require(self, weights.sum() > 0, "its weights have no positive sum")
        require(self, isinstance(self.reach, int) and self.reach >= 0, "its reach is negative")

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return in_blocks(self._means, X, n_jobs, most_rows=1024)

    def _means(self, X: Inputs) -> Floats:
        rows = checked_rows(self, X)
        order = np.argsort(rows, axis=1, kind="stable")
        median = np.argmax(self.weights[order].cumsum(axis=1) > self.weights.sum() / 2, axis=1)
        is_near = np.abs(np.arange(self.n_inputs) - median[:, None]) <= self.reach
        return np.take_along_axis(rows, order, axis=1).mean(axis=1, where=is_near)
