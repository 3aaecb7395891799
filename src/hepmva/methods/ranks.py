"""One variable's distinct values in order, for methods that work on ranks."""

import numpy as np
from numpy.typing import NDArray

from hepmva.metrics.weighted import run_starts
from hepmva.models.form import Floats


def sorted_values(
    column: NDArray[np.floating],
) -> tuple[NDArray[np.intp], Floats, NDArray[np.intp]]:
    """Return the rows that are not missing by rising value, the distinct values, and their starts.

    Infinities count as the finite extremes. A column with no finite value counts as missing.
    """
    values = column.astype(np.float64)
    finite = values[np.isfinite(values)]
    if len(finite) == 0:
        return np.empty(0, np.intp), finite, np.empty(0, np.intp)
    rows = np.flatnonzero(~np.isnan(values))
    values = np.clip(values[rows], finite.min(), finite.max())
    order = np.argsort(values)
    starts = run_starts(values[order])
    return rows[order], values[order[starts]], starts
