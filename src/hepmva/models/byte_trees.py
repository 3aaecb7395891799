"""Apply small trees to a block of events at once, on inputs reduced to one byte each.

A value's byte is 0 if it is missing, else one more than the number of thresholds below it. Each
split is then a byte compare over the block, with no branch and no gather. Boosting updates its
margins in this way. A finished forest is worth the longer preparation of `hepmva.models.bushes`.
"""

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import lean_kernel, part
from hepmva.compute.simd import count_ones, full, load, mask_bits, store, where
from hepmva.models.form import Floats, Inputs

BLOCK = 256
MAX_LEAVES = 256
MAX_THRESHOLDS = 254

# Events start in slot 0. Step number i moves those in ``slot`` that go right to slot i + 1.
STEP = np.dtype(
    [("column", np.int32), ("offset", np.int8), ("cut", np.int8), ("slot", np.int8)], align=True
)


def padded(n_rows: int) -> int:
    """Return the row count rounded up to whole blocks."""
    return -(-n_rows // BLOCK) * BLOCK


def threshold_table(thresholds: list[Floats], dtype: np.dtype) -> Inputs:
    """Lay out each column's sorted thresholds for `to_bytes`, in the inputs' precision."""
    exact = np.full((len(thresholds), 256), np.inf)
    for row, values in zip(exact, thresholds, strict=True):
        row[: len(values)] = values
    with np.errstate(over="ignore"):
        table = exact.astype(dtype)
    # The largest float32 not above a threshold sorts every float32 as the threshold does.
    table = np.where(table > exact, np.nextafter(table, table.dtype.type(-np.inf)), table)
    return np.hstack([table, table[:, 15::16]])


@lean_kernel
def to_bytes(
    X: Inputs, start: int, stop: int, features: NDArray, table: Inputs, out: NDArray, at: int
) -> None:
    """Write the bytes of rows ``start:stop`` into ``out[column, at:]``."""
    for block in range(start, stop, BLOCK):
        for column in range(len(features)):
            values = X[block : min(block + BLOCK, stop), features[column]]
            thresholds, codes = table[column], out[column, at + block - start :]
            every_16th = load(thresholds, 256, 16)
            for row in range(len(values)):
                value = values[row]
                below = 16 * count_ones(mask_bits(every_16th < value))
                below += count_ones(mask_bits(load(thresholds, below, 16) < value))
                codes[row] = below + 1 if value == value else 0


@part
def set_step(step: np.void, column: int, cut: int, missing_left: bool, slot: int) -> None:
    """Describe a split that sends the bytes 1 to ``cut`` left."""
    wrap = 0 if missing_left else 1  # Subtracting 1 turns missing into the largest byte.
    step["column"] = column
    step["offset"] = 128 - wrap  # The compare is signed.
    step["cut"] = cut - wrap - 128
    step["slot"] = slot


@part
def find_slots(codes: NDArray, start: int, steps: NDArray, slots: NDArray[np.uint8]) -> None:
    """Write the final slot of each event in the block that begins at ``codes[:, start]``."""
    current = full(BLOCK, np.int8(0))
    for index in range(len(steps)):
        step = steps[index]
        shifted = load(codes, step.column * codes.shape[1] + start, BLOCK) + step.offset
        current = where((current == step.slot) & (shifted > step.cut), index + 1, current)
    store(slots, 0, current)


@part
def add_leaf_values(leaves: NDArray, values: NDArray, margins: NDArray, start: int) -> None:
    """Add ``values[leaf, k]`` to ``margins[k, start:]``, for each event's leaf."""
    for output in range(values.shape[1]):
        sums, column = margins[output, start:], values[:, output]
        for event in range(len(leaves)):
            sums[event] += column[leaves[event]]
