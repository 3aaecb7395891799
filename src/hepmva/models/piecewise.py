"""Functions of one input each, as straight lines between knots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.compute.jit import kernel
from hepmva.models.arrays import adopt, checked_rows, require
from hepmva.models.blocks import in_blocks
from hepmva.models.form import Floats, Form, Inputs


class Curve(NamedTuple):
    """One output of a `Piecewise` form. It needs two knots or more, in rising order."""

    source: int
    knots: ArrayLike
    values: ArrayLike
    if_missing: float = np.nan
    extends: bool = False


@dataclass(frozen=True, eq=False)
class Piecewise(Form):
    """Output ``j`` interpolates input ``sources[j]``. `predict` always gives a matrix.

    Attributes:
        starts: output ``j`` owns ``knots`` and ``values`` from ``starts[j]`` to ``starts[j + 1]``.
        if_missing: the output for NaN, which may itself be NaN.
        extends: whether the outer lines go on beyond the knots. If not, the ends are flat.
    """

    sources: NDArray[np.int32]
    starts: NDArray[np.int64]
    knots: Floats
    values: Floats
    if_missing: Floats
    extends: NDArray[np.bool_]

    def __post_init__(self) -> None:
        sources = adopt(self, "sources", np.int32, None)
        starts = adopt(self, "starts", np.int64, len(sources) + 1)
        knots = adopt(self, "knots", np.float64, int(starts[-1]))
        adopt(self, "values", np.float64, len(knots))
        adopt(self, "if_missing", np.float64, len(sources), finite=False)
        adopt(self, "extends", np.bool_, len(sources))
        require(self, 0 <= sources.min() <= sources.max() < self.n_inputs, "it reads no input")
        in_order = starts.min() == starts[0] == 0 and np.diff(starts).min() >= 2
        require(self, in_order, "a curve has too few knots")
        rises = np.delete(knots[1:] > knots[:-1], starts[1:-1] - 1)
        require(self, rises.all(), "its knots do not rise")

    @classmethod
    def of(cls, n_inputs: int, curves: Sequence[Curve]) -> "Piecewise":
        """Return the form with one output per curve."""
        sources, knots, values, if_missing, extends = zip(*curves, strict=True)
        starts = np.cumsum([0, *map(len, knots)])
        tables = (np.concatenate(knots), np.concatenate(values), np.array(if_missing))
        return cls(n_inputs, np.array(sources), starts, *tables, np.array(extends))

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return in_blocks(self._interpolated, X, n_jobs)

    def _interpolated(self, X: Inputs) -> Floats:
        outputs = np.empty((len(X), len(self.sources)))
        curves = (self.sources, self.starts, self.knots, self.values, self.if_missing, self.extends)
        _interpolate(*curves, checked_rows(self, X), outputs)
        return outputs


@kernel
def _interpolate(
    sources: NDArray[np.int32],
    starts: NDArray[np.int64],
    knots: Floats,
    values: Floats,
    if_missing: Floats,
    extends: NDArray[np.bool_],
    X: Floats,
    outputs: Floats,
) -> None:
    batch = 64  # Searches that advance together hide each other's waits for memory.
    lefts, xs = np.empty(batch, np.uint64), np.empty(batch)
    for first in range(0, len(X), batch):
        n_rows = min(batch, len(X) - first)
        for output in range(len(sources)):
            for row in range(n_rows):
                lefts[row], xs[row] = starts[output], X[first + row, sources[output]]
            n_lines = starts[output + 1] - starts[output] - 1
            while n_lines > 1:
                half = np.uint64(n_lines // 2)
                for row in range(n_rows):
                    lefts[row] += half * np.uint64(knots[lefts[row] + half] <= xs[row])
                n_lines -= n_lines // 2
            for row in range(n_rows):
                left, right = lefts[row], lefts[row] + np.uint64(1)
                along = (xs[row] - knots[left]) / (knots[right] - knots[left])
                along = along if extends[output] else min(max(along, 0.0), 1.0)
                value = values[left] + along * (values[right] - values[left])
                outputs[first + row, output] = if_missing[output] if np.isnan(xs[row]) else value
