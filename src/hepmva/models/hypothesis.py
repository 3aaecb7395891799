"""The signal's mass or coupling as an input, which other events draw from the signal's values."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.hashing import mix64
from hepmva.errors import HepmvaError
from hepmva.models.form import Floats

MOST_HYPOTHESES = 1000
_SALT = np.uint64(0x6D617373)  # Else the draw would go together with the event's fold.


def signal_hypotheses(values: NDArray, weights: Floats, name: str) -> tuple[Floats, Floats]:
    """Return the values that the signal has, and each one's share of its net weight.

    A continuous parameter is described by evenly spaced ones of its values.
    """
    if not np.isfinite(values).all():
        raise HepmvaError(f"The hypothesis {name!r} is missing in some signal events. Fill it in.")
    distinct, places = np.unique(values.astype(np.float64), return_inverse=True)
    step = -(-len(distinct) // MOST_HYPOTHESES)
    sums = np.maximum(np.bincount(places // step, weights), 0)
    return distinct[::step], sums / sums.sum()


def draw_hypotheses(
    values: Sequence[float] | Floats, shares: Sequence[float] | Floats, keys: NDArray[np.uint64]
) -> Floats:
    """Return a value for each event key. An event gets the same one every time."""
    uniform = (mix64(keys ^ _SALT) >> np.uint64(11)) * 2.0**-53
    return np.asarray(values)[np.searchsorted(np.cumsum(shares)[:-1], uniform, side="right")]
