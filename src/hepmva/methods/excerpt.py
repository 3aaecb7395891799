"""Some rows and columns of a matrix, which a method reads in blocks instead of getting a copy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.data import spill
from hepmva.models.form import Inputs


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Stands in for ``matrix[rows][:, columns]``. Indexing it gives an ordinary array.

    Attributes:
        matrix: in memory or on disk.
        rows: quickest in rising order.
        columns: None for all.
        shared: where excerpts of one matrix keep what they have worked out for all its rows.
    """

    matrix: Inputs
    rows: NDArray[np.integer]
    columns: tuple[int, ...] | None = None
    shared: dict[Any, Any] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.matrix.shape[1] if self.columns is None else len(self.columns)

    @property
    def dtype(self) -> np.dtype:
        return self.matrix.dtype

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        rows, *columns = index if isinstance(index, tuple) else (index,)
        if not columns and isinstance(rows, slice) and rows == slice(None):
            return self
        chosen = self.rows[rows]
        places = np.arange(self.shape[1]) if self.columns is None else np.array(self.columns)
        picked = places[columns[0]] if columns else None if self.columns is None else places
        if picked is None:
            return spill.take(self.matrix, chosen)

        def block(some: slice) -> Inputs:
            return spill.take(self.matrix, chosen[some]).take(picked, axis=1)

        return spill.built(block, len(chosen), self.matrix.strides[0], on_disk=False)


def is_on_disk(X: Any) -> bool:
    """Whether what is made of all these rows belongs on disk too."""
    return spill.is_stored(X.matrix if isinstance(X, Excerpt) else X)
