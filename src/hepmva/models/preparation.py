"""The first step of every method that is not a tree: finite numbers of order one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel
from hepmva.models.arrays import adopt, checked_rows, require
from hepmva.models.blocks import in_blocks
from hepmva.models.form import Floats, Form, Inputs

NUMBER, IS_MISSING, IS_CATEGORY = range(3)
LIMIT = 1e9  # Standard deviations. Squares and cubes of this still fit in a float32.


@dataclass(frozen=True, eq=False)
class Preparation(Form):
    """Standardises numbers, imputes and flags missing ones, and spreads categories over columns.

    Every array has one entry per output, whose value for the input ``x = X[:, source]`` is:

    - `NUMBER`: ``(x - centre) * factor``, kept within ±`LIMIT`. NaN gives 0, and -inf and +inf
      count as ``low`` and ``high``.
    - `IS_MISSING`: 1 if ``x`` is NaN, else 0.
    - `IS_CATEGORY`: 1 if ``x == centre``, else 0.

    `predict` gives a matrix even if there is only one output.
    """

    sources: NDArray[np.int32]
    roles: NDArray[np.int32]
    centres: Floats
    factors: Floats
    lows: Floats
    highs: Floats

    def __post_init__(self) -> None:
        sources = adopt(self, "sources", np.int32, None)
        roles = adopt(self, "roles", np.int32, len(sources))
        for field in ("centres", "factors", "lows", "highs"):
            adopt(self, field, np.float64, len(sources))
        require(self, 0 <= sources.min() <= sources.max() < self.n_inputs, "it reads no input")
        require(self, NUMBER <= roles.min() <= roles.max() <= IS_CATEGORY, "a role is unknown")

    @property
    def n_outputs(self) -> int:
        return len(self.sources)

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return in_blocks(self._prepared, X, n_jobs)

    def _prepared(self, X: Inputs) -> Floats:
        prepared = np.empty((len(X), self.n_outputs))
        recipe = (self.sources, self.roles, self.centres, self.factors, self.lows, self.highs)
        _prepare(*recipe, checked_rows(self, X), prepared)
        return prepared


@kernel
def _prepare(
    sources: NDArray[np.int32],
    roles: NDArray[np.int32],
    centres: Floats,
    factors: Floats,
    lows: Floats,
    highs: Floats,
    X: Floats,
    prepared: Floats,
) -> None:
    for row in range(len(X)):
        for output in range(len(sources)):  # Gathered first, so that the next loop vectorises.
            prepared[row, output] = X[row, np.uint32(sources[output])]
    for row in range(len(X)):
        for output in range(len(sources)):
            x, centre, role = prepared[row, output], centres[output], roles[output]
            low, high = lows[output], highs[output]
            finite = high if x == np.inf else low if x == -np.inf else x
            number = (finite - centre) * factors[output]
            number = 0.0 if np.isnan(number) else min(max(number, -LIMIT), LIMIT)
            is_raised = ((role == IS_MISSING) & np.isnan(x)) | (
                (role == IS_CATEGORY) & (x == centre)
            )
            prepared[row, output] = number if role == NUMBER else 1.0 if is_raised else 0.0
