"""What a table's weights add up to, which says how much its simulation is worth."""

from dataclasses import dataclass

import numpy as np

from hepmva.data.naming import looks_like_weight
from hepmva.data.source import Source
from hepmva.errors import HepmvaError


@dataclass
class WeightSummary:
    """Sums over the finite weights. ``n_invalid`` counts the others."""

    n_rows: int = 0
    n_negative: int = 0
    n_zero: int = 0
    n_invalid: int = 0
    total: float = 0.0
    total_of_squares: float = 0.0

    @property
    def negative_fraction(self) -> float:
        return self.n_negative / max(self.n_rows, 1)

    @property
    def effective_size(self) -> float:
        """The number of unweighted events with the same relative error."""
        return self.total * (self.total / self.total_of_squares) if self.total_of_squares else 0.0

    def add(self, weights: np.ndarray) -> None:
        finite = weights[np.isfinite(weights)].astype(np.float64)
        self.n_rows += len(weights)
        self.n_negative += int(np.count_nonzero(finite < 0))
        self.n_zero += int(np.count_nonzero(finite == 0))
        self.n_invalid += len(weights) - len(finite)
        self.total += float(finite.sum())
        self.total_of_squares += float(np.square(finite).sum())


def column_fault(source: Source, name: str) -> str | None:
    """Say why a column of numbers or text cannot be read, if that is so."""
    try:
        source.require([name] if source.columns[name].kind != "other" else [])
    except HepmvaError as error:
        return str(error)
    return None


def summarise_weights(source: Source) -> dict[str, WeightSummary]:
    """Sum each readable column that is named like a weight and has one number per row."""
    summaries = {
        name: WeightSummary()
        for name, column in source.columns.items()
        if column.kind in ("float", "integer") and not column.depth and looks_like_weight(name)
        if not _counts_a_list(name, source) and not column_fault(source, name)
    }
    for chunk in source.chunks(summaries):
        for name, weights in chunk.columns.items():
            summaries[name].add(weights)
    return summaries


def _counts_a_list(name: str, source: Source) -> bool:
    return name.startswith("n") and name[1:] in source.columns
