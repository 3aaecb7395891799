"""The checked training sample that every method receives."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.hashing import hash_rows, mix64
from hepmva.models.form import Floats, Inputs

_MOST_ROWS_TO_SORT = 2_000_000


@dataclass(frozen=True)
class Events:
    """Weighted rows to train on.

    Attributes:
        X: ``(n, m)`` float32 or float64, in any memory order; NaN is missing. The methods
            that `study.memory.streams` names may get an `Excerpt` instead.
        y: class numbers from 0, or ``(n, k)`` float64 targets (k is 0 without targets).
        weights: signed, never zero, and in the units of `unit_weights`.
        groups: event keys, if known. Rows that share one stay together in every inner split.
        n_classes: 0 unless this is a classification.
        categorical: which columns hold category codes instead of ordered numbers.
        names: the columns' names, for messages; empty if they have none.
    """

    X: Inputs
    y: NDArray
    weights: Floats
    groups: NDArray[np.uint64] | None
    n_classes: int
    categorical: NDArray[np.bool_]
    names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.X)

    def name(self, column: int) -> str:
        """Return what a message should call this column."""
        return self.names[column] if self.names else f"x{column}"

    def class_shares(self) -> Floats:
        """Return each class's share of the net weight."""
        sums = np.bincount(self.y, self.weights, self.n_classes)
        return sums / sums.sum()

    def take(self, rows: NDArray | slice) -> "Events":
        """Return only these rows: a copy, unless they are a slice."""
        groups = None if self.groups is None else self.groups[rows]
        return replace(
            self, X=self.X[rows], y=self.y[rows], weights=self.weights[rows], groups=groups
        )

    def inner_folds(self, n_folds: int, seed: int) -> NDArray[np.intp]:
        """Deal the rows into folds of equal size and class mix, keeping each event whole.

        Without event keys, equal rows count as one event, unless most rows have a twin: then
        the inputs are coarse, and keeping twins together would hide whole patterns from training.
        """
        keys = hash_rows(self.X) if self.groups is None else self.groups
        salt = mix64(np.array([seed], np.uint64))
        if len(self) > _MOST_ROWS_TO_SORT:  # Here chance deals evenly, unless events are few.
            folds = (mix64(mix64(keys ^ salt)) % np.uint64(n_folds)).view(np.intp)
            if np.ptp(np.bincount(folds, minlength=n_folds)) < 0.1 * len(self) / n_folds:
                return folds
        _, first_row, event_of_row = np.unique(
            mix64(keys ^ salt), return_index=True, return_inverse=True
        )
        if self.groups is None and len(first_row) < len(self) / 4:
            first_row = np.random.default_rng(seed).permutation(len(self))
            event_of_row = np.argsort(first_row)
        strata = self.y[first_row] if self.n_classes else np.zeros(len(first_row), np.int8)
        fold_of_event = np.empty(len(first_row), np.intp)
        fold_of_event[np.argsort(strata, kind="stable")] = np.arange(len(first_row)) % n_folds
        return fold_of_event[event_of_row]


def unit_weights(weights: Floats) -> Floats:
    """Rescale weights so that Σ|w| = Σw², which makes their sums count effective events.

    Equal weights become exactly 1. Rounding to float32 removes the last bits, in which the
    user's choice of scale would otherwise survive.
    """
    relative = weights / np.abs(weights).max()
    relative *= np.abs(relative).sum() / np.square(relative).sum()
    rounded = relative.astype(np.float32)
    vanished = (rounded == 0) & (weights != 0)
    rounded[vanished] = np.copysign(np.finfo(np.float32).tiny, weights[vanished])
    return rounded.astype(np.float64)


def effective_size(weights: Floats) -> float:
    """Return (Σw)² / Σw²: how many events of equal weight would measure as precisely."""
    return float(weights.sum() ** 2 / np.square(weights).sum())
