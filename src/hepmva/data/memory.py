"""Tables that are already in memory: NumPy, pandas, polars, Arrow, awkward and dicts."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hepmva.data.source import Arrays, Column, Source
from hepmva.errors import HepmvaError


def as_columns(table: Any) -> Mapping[str, Any]:
    """View a table as arrays by name, each converted when it is first asked for.

    Fields of records get dotted names (``Jet.pt``). A matrix's columns are ``x0``, ``x1``...
    """
    return table if isinstance(table, _Columns) else _Columns(table)


class MemorySource(Source):
    def __init__(self, table: Any) -> None:
        from hepmva.data.arrays import describe

        self.name = "the table in memory"
        self._arrays: Arrays = {}
        self.columns = {}
        columns = as_columns(table)
        for name in columns:
            try:
                self._arrays[name] = columns[name]
                self.columns[name] = describe(self._arrays[name])
            except HepmvaError:  # A column that nobody asks for must not stop the work.
                self.columns[name] = Column("other")
        self.n_rows = common_length(self._arrays)

    def _pieces(self, names: list[str], rows: int, n_jobs: int | None) -> Iterator[Arrays]:
        yield {name: self._arrays[name] for name in names}


def common_length(arrays: Mapping[str, Any]) -> int:
    """Return the number of rows, which all the columns must share."""
    name_of = {len(array): name for name, array in arrays.items()}
    if len(name_of) > 1:
        lengths = ", ".join(f"{name!r} has {length:,}" for length, name in name_of.items())
        raise HepmvaError(f"The columns must have the same number of rows, but {lengths}.")
    return next(iter(name_of), 0)


class _Columns(Mapping[str, Any]):
    def __init__(self, table: Any) -> None:
        from hepmva.data.arrays import leaves

        self._places: dict[str, tuple[Any, tuple[str, ...]]] = {}
        self._converted: Arrays = {}
        for name, values in _named_columns(table):
            if _has_records(values):
                records = _as_array(values, name)
                for path, _ in leaves(records.layout.form):
                    self._places[".".join((name, *path))] = (records, path)
            else:
                self._places[name] = (values, ())

    def __getitem__(self, name: str) -> Any:
        from hepmva.data.arrays import plain

        if name not in self._converted:
            values, path = self._places[name]
            self._converted[name] = plain(_as_array(values, name), name, path)
        return self._converted[name]

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def _named_columns(table: Any) -> list[tuple[str, Any]]:
    if hasattr(type(table), "collect"):  # A lazy frame.
        table = table.collect()
    if isinstance(table, np.ndarray) and table.ndim == 2:
        return [(f"x{index}", column) for index, column in enumerate(table.T)]
    if isinstance(table, np.ndarray):
        keys = table.dtype.names
    elif isinstance(table, Mapping):
        keys = tuple(table)
    else:
        # Ask the class: a DataFrame answers to the names of its columns too.
        listings = [a for a in ("fields", "column_names", "columns") if hasattr(type(table), a)]
        keys = tuple(getattr(table, listings[0])) if listings else None
    if not keys:
        raise HepmvaError(
            f"This {type(table).__name__} has no named columns. Give a file name, a DataFrame, "
            "an Arrow table, an awkward record array or a dict of arrays."
        )
    name, count = Counter(map(str, keys)).most_common(1)[0]
    if count > 1:
        raise HepmvaError(f"The table has {count} columns named {name!r}. Rename all but one.")
    return [(str(key), table[key]) for key in keys]


def _has_records(values: Any) -> bool:
    if hasattr(type(values), "fields"):
        return bool(values.fields)
    dtype = values.type if hasattr(type(values), "type") else getattr(values, "dtype", None)
    return not isinstance(dtype, np.dtype) and "struct" in str(dtype).lower()


def _as_array(values: Any, name: str) -> Any:
    """Return a NumPy array without Python objects, or an awkward array."""
    import awkward as ak

    if isinstance(values, ak.Array):
        return values
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind != "O" and np.ndim(values) > 0:
        return np.asanyarray(values)

    import pyarrow as pa

    from hepmva.data.arrays import from_arrow

    try:
        if isinstance(values, str):
            raise TypeError("it is a single text")
        if hasattr(values, "to_arrow"):
            values = values.to_arrow()
        elif not isinstance(values, pa.Array | pa.ChunkedArray):
            try:
                values = pa.array(values, from_pandas=True)
            except OverflowError:
                values = pa.array(values, pa.uint64(), from_pandas=True)
        if isinstance(dtype, np.dtype) and pa.types.is_null(values.type):
            values = values.cast(pa.string())  # Objects that are all None, if any, are text.
        return from_arrow(values)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise HepmvaError(
            f"Column {name!r} must be an array of numbers, of text or of lists: {error}"
        ) from error
