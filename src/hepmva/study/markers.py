"""Numbers such as -999 that stand for "missing" although nobody declared them."""

import numpy as np
from numpy.typing import NDArray

from hepmva.expressions.operators import is_text
from hepmva.models.folds import USUAL_MARKERS


def find_markers(values: NDArray) -> list[float]:
    """Return the usual markers that occur in a column, far from all its other values."""
    if is_text(values):
        return []
    low = values[values <= max(USUAL_MARKERS)]
    present = [marker for marker in USUAL_MARKERS if (low == marker).any()]
    if not present:
        return []
    others = np.unique(values[np.isfinite(values) & ~np.isin(values, present)]).astype(np.float64)
    return [marker for marker in present if _stands_apart(marker, others)]


def _stands_apart(marker: float, others: NDArray[np.float64]) -> bool:
    if len(others) == 0 or others[0] >= 0:
        return True
    gap = np.abs(others - marker).min()
    usual_step = np.median(np.diff(others)) if len(others) > 1 else 0
    return bool(gap > abs(marker) / 10 and gap > 3 * usual_step)
