"""Deterministic 64-bit mixing, behind folds and every random draw that is keyed on a row."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Keys = TypeVar("Keys", np.uint64, NDArray[np.uint64])


def mix64(key: Keys) -> Keys:
    """Return SplitMix64's output for ``key``: each input bit flips about half the output bits."""
    key = key + np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


def hash_rows(values: NDArray[np.floating]) -> NDArray[np.uint64]:
    """Return a key per row, from its values as float32, so that equal rows get equal keys."""
    keys = np.zeros(len(values), np.uint64)
    for start in range(0, len(values), 8192):  # Blocks stay in the cache.
        with np.errstate(over="ignore"):
            block = values[start : start + 8192].astype(np.float32) + np.float32(0)  # -0 is 0.
        block[np.isnan(block)] = np.nan  # One bit pattern for every NaN.
        block_keys = keys[start : start + 8192]
        for column in block.view(np.uint32).T:
            block_keys[:] = mix64(block_keys ^ column)
    return keys
