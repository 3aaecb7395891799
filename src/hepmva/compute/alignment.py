"""Arrays for vector loads and stores."""

import math

import numpy as np
from numpy.typing import NDArray

_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> NDArray:
    """Return zeros that begin on a cache line, since a vector across two takes twice as long."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _LINE, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % _LINE)
