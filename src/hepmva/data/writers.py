"""Write tables chunk by chunk, as a TTree, Parquet or CSV. A file appears whole or not at all."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hepmva.data.atomic import atomic_path
from hepmva.data.memory import as_columns, common_length
from hepmva.data.source import Arrays
from hepmva.errors import HepmvaError

DEFAULT_TREE = "scores"
_Write = Callable[[Arrays], None]
_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[+-](?![\d.]+$)")


def write_table(path: str | os.PathLike[str], table: Any, tree: str = DEFAULT_TREE) -> None:
    """Write a table that is in memory, in the format that the suffix names."""
    with table_writer(path, tree) as write:
        write(table)


@contextmanager
def table_writer(
    path: str | os.PathLike[str], tree: str = DEFAULT_TREE
) -> Iterator[Callable[[Any], None]]:
    """Yield a function that appends rows. Its first call, even without rows, sets the types."""
    open_format = output_format(path)
    if not re.fullmatch(r"\w+(/\w+)*", tree):
        raise HepmvaError(f"The tree {tree!r} needs a name of letters, digits and underscores.")
    with atomic_path(path) as temporary, ExitStack() as stack:
        first: Arrays = {}
        appenders: list[_Write] = []

        def write(table: Any) -> None:
            columns = dict(as_columns(table))
            n_rows = common_length(columns)
            if not first:
                first.update({name: array[:0].__copy__() for name, array in columns.items()})
                appenders.append(stack.enter_context(open_format(temporary, first, tree)))
            if columns.keys() != first.keys():
                raise HepmvaError(f"The columns written to {path} changed between two chunks.")
            if n_rows:
                appenders[0]({name: _like(first[name], columns[name], name) for name in first})

        yield write
        if not first:
            raise HepmvaError(f"There is nothing to write to {path}.")


def output_format(path: str | os.PathLike[str]) -> Callable[..., AbstractContextManager[_Write]]:
    """Return the writer that a file name asks for."""
    formats = {".root": _root_writer, ".parquet": _parquet_writer, ".csv": _csv_writer}
    if (suffix := Path(path).suffix.lower()) not in formats:
        raise HepmvaError(f"Cannot tell the format of {path}. End it in .root, .parquet or .csv.")
    return formats[suffix]


def _values(array: Any) -> Any:
    import awkward as ak

    from hepmva.data.arrays import plain

    return array if isinstance(array, np.ndarray) else plain(ak.ravel(array), "")


def _like(first: Any, array: Any, name: str) -> Any:
    """Convert a column to the type that the file has for it, if no value changes."""
    import awkward as ak

    values, dtype = _values(array), _values(first).dtype
    if array.ndim == first.ndim and values.dtype == dtype:
        return array
    if array.ndim == first.ndim and "O" not in (dtype.kind, values.dtype.kind):
        with np.errstate(invalid="ignore", over="ignore"):
            converted = values.astype(dtype)
            is_exact = np.array_equal(converted.astype(values.dtype), values, equal_nan=True)
        if is_exact and np.array_equal(converted < 0, values < 0):
            return converted if array.ndim == 1 else ak.values_astype(array, dtype)
    raise HepmvaError(
        f"Column {name!r} starts as {dtype} and goes on as {values.dtype}, which does not fit. "
        "Write one output per input."
    )


def _strings(texts: np.ndarray) -> Any:
    import awkward as ak

    return ak.Array([text or "" for text in texts])


@contextmanager
def _root_writer(path: Path, first: Arrays, tree: str) -> Iterator[_Write]:
    import uproot

    types: dict[str, Any] = {}
    for name, array in first.items():
        is_text = _values(array).dtype == object
        if array.ndim > (1 if is_text else 2) or re.search(r"[/:\[\]]", name):
            raise HepmvaError(
                f"A plain TTree cannot hold {name!r}: it has no place for lists of lists or of "
                "text, or for names with / : [ ]. Write a .parquet file instead."
            )
        types[name] = (
            "string" if is_text else array.dtype if array.ndim == 1 else array.type.content
        )

    def counter_name(name: str) -> str:
        counter = "n" + re.sub(r"\W", "_", name)
        while counter in types:
            counter += "_"
        return counter

    def write(columns: Arrays) -> None:
        texts = [name for name, array in columns.items() if isinstance(types[name], str)]
        ttree.extend(columns | {name: _strings(columns[name]) for name in texts})

    # Scores hardly compress, so LZ4's speed costs little space.
    with path.open("w+b") as raw, uproot.recreate(raw, compression=uproot.LZ4(1)) as file:
        ttree = file.mktree(tree, types, counter_name=counter_name)
        yield write


def _to_arrow(array: Any) -> Any:
    import awkward as ak
    import pyarrow as pa

    if not isinstance(array, np.ndarray):
        return ak.to_arrow(ak.to_packed(array), extensionarray=False)
    return pa.array(array, pa.string() if array.dtype == object else None)


@contextmanager
def _parquet_writer(path: Path, first: Arrays, tree: str) -> Iterator[_Write]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema({name: _to_arrow(array).type for name, array in first.items()})
    texts = [field.name for field in schema if field.type == pa.string()]
    with pq.ParquetWriter(path, schema, use_dictionary=texts) as file:
        yield lambda columns: file.write_table(
            pa.table([*map(_to_arrow, columns.values())], schema)
        )


def _as_text(text: str) -> str:
    """Put a quote before what a spreadsheet would run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def _csv_cells(array: Any) -> Any:
    import pyarrow as pa

    if array.ndim > 1:
        return pa.array(map(json.dumps, array.to_list()), pa.string())
    if array.dtype == object:
        return pa.array([text and _as_text(text) for text in array], pa.string())
    # The shortest digits of a float32 would be read back as a slightly different double.
    return pa.array(array.astype(np.float64) if array.dtype.kind == "f" else array)


@contextmanager
def _csv_writer(path: Path, first: Arrays, tree: str) -> Iterator[_Write]:
    import csv

    import pyarrow as pa
    import pyarrow.csv

    with path.open("w", encoding="utf-8", newline="") as header:
        csv.writer(header, lineterminator="\n").writerow(map(_as_text, first))
    options = pyarrow.csv.WriteOptions(include_header=False)
    with path.open("ab") as file:
        yield lambda columns: pyarrow.csv.write_csv(
            pa.table({name: _csv_cells(array) for name, array in columns.items()}), file, options
        )
