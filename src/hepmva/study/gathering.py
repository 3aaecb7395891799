"""Joining the rows that are read: in memory while they are few, and else on disk."""

import ctypes
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.data import spill
from hepmva.expressions.operators import is_text
from hepmva.models.folds import Keys, input_keys
from hepmva.models.form import Inputs
from hepmva.models.recipe import Recipe
from hepmva.models.rows import Rows, joined_column

MOST_BYTES_IN_MEMORY = 2**27

Name = tuple[str, Any]


class Gathering:
    """Takes rows part by part, and gives what `Rows.concatenate` would."""

    def __init__(self, names: Sequence[str], expected_rows: int) -> None:
        self._names, self._expected_rows = names, expected_rows
        self._parts: list[Rows] = []  # Without their rows, once those are on disk.
        self._n_bytes = 0
        self._pile: spill.Pile | None = None
        self._pieces: dict[Name, list[NDArray | int]] = {}  # Text, or a count of rows on disk.

    def add(self, rows: Rows) -> None:
        self._n_bytes += sum(column.nbytes for column in _columns(rows).values())
        if self._pile is None and self._n_bytes > MOST_BYTES_IN_MEMORY:
            self._pile = spill.Pile(self._expected_rows)
            self._parts = [self._piled(part, self._pile) for part in self._parts]
        self._parts.append(rows if self._pile is None else self._piled(rows, self._pile))

    def rows(self) -> Rows:
        layout = Rows.concatenate(self._parts, self._names)
        if self._pile is None:
            return layout
        piled = self._pile.arrays()
        with suppress(AttributeError, OSError, TypeError):  # glibc hoards the chunks' memory.
            ctypes.CDLL(None).malloc_trim(0)
        return _rows(layout, {name: self._column(name, piled) for name in _columns(layout)})

    def _piled(self, rows: Rows, pile: spill.Pile) -> Rows:
        columns = _columns(rows)
        for name, column in columns.items():
            self._pieces.setdefault(name, []).append(column if is_text(column) else len(column))
            if not is_text(column):
                pile.add(name, column)
        return _rows(rows, {name: np.empty(0, column.dtype) for name, column in columns.items()})

    def _column(self, name: Name, piled: dict[Hashable, NDArray]) -> NDArray:
        if all(isinstance(piece, int) for piece in self._pieces[name]):
            return piled[name]
        pieces, numbers = [], piled.get(name, np.empty(0))
        for piece in self._pieces[name]:
            if isinstance(piece, int):
                piece, numbers = numbers[:piece], numbers[piece:]
            pieces.append(piece)
        field, place = name
        return joined_column(pieces, self._names[place] if field == "values" else place)


def rows_where(rows: Rows, chosen: NDArray[np.bool_]) -> Rows:
    """`Rows.where`, which leaves on disk what lies there."""
    if chosen.all() or not spill.is_stored(rows.passed):
        return rows.where(chosen)
    columns = _columns(replace(rows, counts=None))
    kept = spill.stored(column[chosen] for column in columns.values())
    counts = None
    if rows.counts is not None:
        counts = replace(rows, values=(), extras={}).where(chosen).counts
    return replace(_rows(rows, dict(zip(columns, kept, strict=True))), counts=counts)


def matrix_of(recipe: Recipe, rows: Rows) -> Inputs:
    """`Recipe.matrix`, on disk if the rows are."""
    if not spill.is_stored(rows.passed):
        return recipe.matrix(rows.values)
    dtype = np.result_type(*_number_types(recipe, rows))

    def block(some: slice) -> Inputs:
        return recipe.matrix([column[some] for column in rows.values]).astype(dtype, copy=False)

    return spill.built(block, len(rows), len(rows.values) * dtype.itemsize, on_disk=True)


def hashed(values: Sequence[NDArray]) -> Keys:
    """`input_keys`, without a copy of all the values."""

    def block(some: slice) -> Keys:
        return input_keys([column[some] for column in values])

    return spill.built(block, len(values[0]), 4 * len(values), on_disk=False)


def _number_types(recipe: Recipe, rows: Rows) -> Iterator[np.dtype]:
    for variable, column in zip(recipe.variables, rows.values, strict=True):
        telling = column if column.dtype.kind in "iu" else column[:1]
        yield Recipe((variable,)).matrix([telling]).dtype
        spill.release()


_PLAIN_FIELDS = ("passed", "entries", "keys", "folds", "weights", "counts")


def _columns(rows: Rows) -> dict[Name, NDArray]:
    columns: dict[Name, Any] = {("values", place): it for place, it in enumerate(rows.values)}
    columns |= {("extras", name): column for name, column in rows.extras.items()}
    columns |= {(field, None): getattr(rows, field) for field in _PLAIN_FIELDS}
    return {name: column for name, column in columns.items() if column is not None}


def _rows(layout: Rows, columns: dict[Name, NDArray]) -> Rows:
    plain: dict[str, Any] = {field: columns.get((field, None)) for field in _PLAIN_FIELDS}
    return Rows(
        values=tuple(columns["values", place] for place in range(len(layout.values))),
        extras={name: columns["extras", name] for name in layout.extras},
        **plain,
    )
