"""Checks of the options that several kinds of network share."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva.errors import HepmvaError
from hepmva.methods.base import SHARED_OPTIONS

MOST_UNITS = 8192
MOST_LAYERS = 100

COUNT = Interval(Integral, 1, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
FRACTION = Interval(Real, 0, 1, closed="left")
SIZES = ["array-like", COUNT]

NETWORK_OPTIONS: dict[str, Any] = SHARED_OPTIONS | {
    "hidden_layer_sizes": SIZES,
    "device": [StrOptions({"auto", "cpu", "gpu"})],
}


def sizes(value: Any) -> tuple[int, ...]:
    """Return an option such as ``hidden_layer_sizes`` as a tuple. One number is one layer."""
    return tuple(map(int, np.atleast_1d(value)))


def check_sizes(option: str, value: Any, lengths: Sequence[int] = range(MOST_LAYERS + 1)) -> None:
    """Refuse a list that does not hold an allowed number of sensible whole numbers."""
    listed = [value] if isinstance(value, Integral) else list(value)
    if not all(isinstance(size, Integral) and 0 < int(size) <= MOST_UNITS for size in listed):
        raise HepmvaError(f"{option} is {value!r}. Give whole numbers from 1 to {MOST_UNITS}.")
    if len(listed) not in lengths:
        wanted = f"{lengths[0]} to {lengths[-1]}" if len(lengths) > 1 else lengths[0]
        raise HepmvaError(f"{option} has {len(listed)} numbers. Give {wanted}.")
