"""What every reader gives: a table that knows its columns and yields its rows in chunks."""

import csv
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hepmva.data.locations import Location, is_url
from hepmva.errors import HepmvaError, suggest

ROWS_PER_CHUNK = 100_000

Kind = Literal["float", "integer", "bool", "text", "other"]
Arrays = dict[str, Any]


@dataclass(frozen=True)
class Column:
    """A column's type. ``depth`` is 0 for one value per row, 1 for a list per row, and so on."""

    kind: Kind
    depth: int = 0

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("float", "integer", "bool")

    def __str__(self) -> str:
        return self.kind + "[]" * self.depth


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows: NumPy arrays if flat (text as ``str`` or None), awkward ones if lists."""

    columns: Arrays
    first_entry: int
    n_rows: int


class Source(ABC):
    """One table. It holds no open file, so it can be pickled and hundreds can exist at once.

    ``name`` is for messages. A local file has a ``path``, and a remote one a ``url``. ``tree`` is
    the place within the file, and ``friends`` are the tables whose columns were joined to it.
    """

    name: str
    n_rows: int
    columns: dict[str, Column]
    path: Path | None = None
    url: str | None = None
    tree: str | None = None
    friends: Sequence["Source"] = ()

    def _locate(self, location: Location) -> None:
        self.name, self._location = str(location), location
        if isinstance(location, Path):
            self.path = location
        else:
            self.url = location

    def __repr__(self) -> str:
        return f"<{self.name}: {self.n_rows} rows, {len(self.columns)} columns>"

    def require(self, names: Iterable[str]) -> None:
        """Raise `HepmvaError` unless all these columns can be read."""
        for name in names:
            if name not in self.columns:
                raise HepmvaError(
                    f"{self.name} has no column {name!r}. {suggest(name, self.columns)}"
                )
            if self.columns[name].kind == "other":
                raise HepmvaError(
                    f"Column {name!r} of {self.name} holds neither numbers nor text. "
                    "Leave it out, or store it as plain numbers."
                )

    def chunks(
        self, names: Iterable[str], rows_per_chunk: int = ROWS_PER_CHUNK, n_jobs: int | None = 1
    ) -> Iterator[Chunk]:
        """Read only these columns. Every chunk but the last has exactly ``rows_per_chunk`` rows.

        A table without rows yields one empty chunk, which still tells the columns' types.
        """
        wanted = list(dict.fromkeys(names))
        self.require(wanted)
        if rows_per_chunk < 1:
            raise HepmvaError(f"rows_per_chunk is {rows_per_chunk}. It must be at least 1.")
        return self._checked_chunks(wanted, rows_per_chunk, n_jobs)

    def read(self, names: Iterable[str], n_jobs: int | None = 1) -> Arrays:
        """Return these columns whole."""
        return join([chunk.columns for chunk in self.chunks(names, n_jobs=n_jobs)])

    @abstractmethod
    def _pieces(self, names: list[str], rows: int, n_jobs: int | None) -> Iterator[Arrays]:
        """Yield all rows in order, in pieces of whatever size suits the format, near ``rows``."""

    def _checked_chunks(self, names: list[str], rows: int, n_jobs: int | None) -> Iterator[Chunk]:
        if not names or self.n_rows == 0:
            for start in range(0, max(self.n_rows, 1), rows):
                empty = {name: _empty(self.columns[name]) for name in names}
                yield Chunk(empty, start, min(rows, self.n_rows - start))
            return
        start = 0
        with reading(self.name):
            for columns in regroup(self._pieces(names, rows, n_jobs), rows):
                lengths = {len(array) for array in columns.values()}
                if lengths != {min(rows, self.n_rows - start)}:
                    break
                yield Chunk(columns, start, n_rows := lengths.pop())
                start += n_rows
            else:
                if start == self.n_rows:
                    return
        raise HepmvaError(
            f"{self.name} does not hold the {self.n_rows:,} rows that it declared. "
            "It is damaged, or changed while it was being read."
        )


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the file in whatever a format's library raises: damage surfaces as any exception."""
    try:
        yield
    except (HepmvaError, MemoryError):
        raise
    except UnicodeDecodeError as error:
        raise HepmvaError(
            f"{name} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: 'CSV UTF-8')."
        ) from error
    except csv.Error as error:
        raise HepmvaError(
            f"{name} has a cell of over {csv.field_size_limit():,} characters. Check its "
            "delimiters and quotes."
        ) from error
    except Exception as error:
        reason = " ".join(str(error).split())[:300] or type(error).__name__
        cure = "Check that it is complete and readable"
        if is_url(name) and "::" not in name:
            cure += ". If its server sends only whole files, write simplecache:: before the URL"
        raise HepmvaError(f"Cannot read {name}. {cure}: {reason}") from error


def regroup(pieces: Iterable[Arrays], rows: int) -> Iterator[Arrays]:
    """Cut and join pieces of any size into pieces of ``rows`` rows, and a last shorter one."""
    held: list[Arrays] = []
    n_held = 0
    for piece in pieces:
        start, length = 0, max(map(len, piece.values()))
        while start < length:
            stop = min(length, start + rows - n_held)
            held.append({name: array[start:stop] for name, array in piece.items()})
            n_held, start = n_held + stop - start, stop
            if n_held == rows:
                whole, held, n_held = join(held), [], 0
                yield whole
    if held:
        yield join(held)


def join(pieces: Sequence[Arrays]) -> Arrays:
    """Put pieces with the same columns end to end."""
    if len(pieces) == 1:
        return pieces[0]
    # NumPy hands awkward arrays on to awkward's own concatenate.
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def _empty(column: Column) -> Any:
    dtype = {"float": np.float64, "integer": np.int64, "bool": bool}.get(column.kind, object)
    array: Any = np.empty(0, dtype)
    if column.depth:
        import awkward as ak

        array = ak.Array([""])[:0] if column.kind == "text" else array
        for _ in range(column.depth):
            array = ak.unflatten(array, np.empty(0, np.int64))
    return array
