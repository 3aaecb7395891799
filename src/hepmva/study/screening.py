"""Columns that must not be inputs, because they tell where a row came from and not what it is."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hepmva.data import looks_like_identifier, looks_like_truth, looks_like_weight

MOST_LABELS = 255
_FEWEST_ROWS = 20  # Below this, any pattern may be chance.
_GLANCE = 2000


def suspicious_name(column: str) -> str | None:
    """Say why this name is not that of a measured quantity, if it is not."""
    if looks_like_weight(column):
        return "is named like a weight"
    if looks_like_identifier(column):
        return "is named like an identifier"
    return "is named like generator truth" if looks_like_truth(column) else None


@dataclass(frozen=True)
class Screen:
    """Looks at one column of numbers at a time, in which NaN is missing.

    Attributes:
        sources: the number of each row's file. Those of one file are consecutive.
        y: class numbers, or ``(n, targets)`` values.
    """

    sources: NDArray[np.integer]
    y: NDArray

    def useless(self, values: NDArray, n_labels: int) -> str | None:
        """Say why a harmless column is no default variable, if it is not."""
        if not _changes(values[:_GLANCE]).any() and not _changes(values).any():
            return "is constant"
        if n_labels > min(MOST_LABELS, max(len(values) / 2, _FEWEST_ROWS / 2)):
            return f"is text with {n_labels:,} different values"
        return None

    def giveaway(self, values: NDArray) -> str | None:
        """Say how the column gives the answer away, if it does."""
        step = max(1, len(values) // _GLANCE)
        glance = Screen(self.sources[::step], self.y[::step])
        if step > 1 and glance._giveaway(values[::step]) is None:
            return None
        return self._giveaway(values)

    def separates(self, values: NDArray) -> bool:
        """Whether one cut on the column tells two classes apart without a single error."""
        if self.y.ndim > 1 or self.y.max() != 1:
            return False
        for rows in (slice(None, None, max(1, len(values) // _GLANCE)), slice(None)):
            known = ~np.isnan(values[rows])
            first, second = (values[rows][known & (self.y[rows] == k)] for k in (0, 1))
            both = len(first) and len(second)
            if both and first.max() >= second.min() and second.max() >= first.min():
                return False
        return min(len(first), len(second)) >= _FEWEST_ROWS

    def _giveaway(self, values: NDArray) -> str | None:
        same_file = np.diff(self.sources) == 0
        changes = _changes(values)
        if not changes.any():
            return None
        if same_file.sum() >= len(values) / 2 and not changes[same_file].any():
            return "only tells which file a row came from"
        if len(values) >= _FEWEST_ROWS and _counts_rows(values, same_file):
            return "numbers the rows"
        if self.y.ndim > 1:
            copies = (np.allclose(values, target, 1e-6, 0, equal_nan=True) for target in self.y.T)
            return "is a copy of a target" if any(copies) else None
        return self._class_giveaway(values)

    def _class_giveaway(self, values: NDArray) -> str | None:
        n_classes = int(self.y.max()) + 1
        distinct, codes = np.unique(values, return_inverse=True)
        few = len(distinct) <= max(n_classes, len(values) / _FEWEST_ROWS)
        if few and len(np.unique(codes * n_classes + self.y)) == len(distinct):
            return "only tells a row's class"
        n_rows = np.bincount(self.y)
        n_known = np.bincount(self.y[~np.isnan(values)], minlength=n_classes)
        absent = (n_known == 0) & (n_rows >= _FEWEST_ROWS)
        if absent.any() and (n_known == n_rows)[~absent].all():
            return "is missing in exactly the rows of one class"
        return None


def _changes(values: NDArray) -> NDArray[np.bool_]:
    """Mark the rows that differ from the one before."""
    return (values[1:] != values[:-1]) & ~(np.isnan(values[1:]) & np.isnan(values[:-1]))


def _counts_rows(values: NDArray, same_file: NDArray[np.bool_]) -> bool:
    rising = (values[1:] > values[:-1])[same_file]
    return bool(len(rising) >= len(values) / 2 and rising.all() and (values % 1 == 0).all())
