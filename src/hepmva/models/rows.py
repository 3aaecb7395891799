"""What a `Recipe` makes of some events: one row per event or per object."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError
from hepmva.expressions.operators import is_missing, is_text
from hepmva.expressions.values import offsets_of
from hepmva.models.folds import Folds, Keys


@dataclass(frozen=True, eq=False)
class Rows:
    """Flat arrays with one entry per row.

    Attributes:
        values: each variable's numbers (NaN if missing) or text (objects, None if missing).
        passed: whether the row passes the cuts.
        entries: the number in its file of the row's event.
        keys: the event key, or else the hash of the event's inputs. Its objects share it.
        folds: the fold, by the recipe's `FoldRule`.
        weights: the weight as evaluated, NaN included, if one was asked for.
        extras: the further expressions that were asked for.
        counts: if rows are objects, the number of rows of each event.
    """

    values: tuple[NDArray, ...]
    passed: NDArray[np.bool_]
    entries: NDArray[np.int64]
    keys: Keys
    folds: Folds
    weights: NDArray[np.float64] | None
    extras: dict[str, NDArray]
    counts: NDArray[np.int64] | None

    def __len__(self) -> int:
        return len(self.passed)

    def passing(self) -> "Rows":
        """Return the rows that pass the cuts."""
        return self.where(self.passed)

    def where(self, chosen: NDArray[np.bool_]) -> "Rows":
        """Return the rows that a mask marks."""
        if chosen.all():
            return self
        counts = self.counts
        return Rows(
            values=tuple(column[chosen] for column in self.values),
            passed=self.passed[chosen],
            entries=self.entries[chosen],
            keys=self.keys[chosen],
            folds=self.folds[chosen],
            weights=None if self.weights is None else self.weights[chosen],
            extras={name: column[chosen] for name, column in self.extras.items()},
            counts=None if counts is None else np.diff(offsets_of(chosen)[offsets_of(counts)]),
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"], names: Sequence[str] = ()) -> "Rows":
        """Join chunks or samples. A part without weights has weights of one, if another has any.

        ``names`` are the variables', for error messages. Only extras that all parts have are kept.
        """
        counts = [part.counts for part in parts if part.counts is not None]
        if 0 < len(counts) < len(parts):
            raise HepmvaError(
                "The variables are lists of objects in some files, and single values in others. "
                "Use files of one layout."
            )
        weights = [np.ones(len(part)) if part.weights is None else part.weights for part in parts]
        weighted = any(part.weights is not None for part in parts)
        names = names or [f"variable {number + 1}" for number in range(len(parts[0].values))]
        return cls(
            values=tuple(
                joined_column([part.values[position] for part in parts], name)
                for position, name in enumerate(names)
            ),
            passed=np.concatenate([part.passed for part in parts]),
            entries=np.concatenate([part.entries for part in parts]),
            keys=np.concatenate([part.keys for part in parts]),
            folds=np.concatenate([part.folds for part in parts]),
            weights=np.concatenate(weights) if weighted else None,
            extras={
                name: joined_column([part.extras[name] for part in parts], name)
                for name in parts[0].extras
                if all(name in part.extras for part in parts)
            },
            counts=np.concatenate(counts) if counts else None,
        )


def joined_column(columns: Sequence[NDArray], name: str) -> NDArray:
    if len(set(map(is_text, columns))) == 1:
        return np.concatenate(columns)
    # A stretch in which every value is missing may have been read as either kind.
    kinds = {is_text(column) for column in columns if not is_missing(column).all()}
    if len(kinds) > 1:
        raise HepmvaError(f"{name!r} is text in some files and a number in others. Convert one.")
    text = kinds == {True}
    blank = None if text else np.float32(np.nan)
    return np.concatenate([c if is_text(c) == text else np.full(len(c), blank) for c in columns])
