"""Parquet files. Fields of structs, also inside lists, are columns with dotted names."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hepmva.data.arrays import FieldPath, check_exact_as_float, from_arrow, leaves, plain
from hepmva.data.locations import Location, open_binary
from hepmva.data.source import Arrays, Column, Source


class ParquetSource(Source):
    def __init__(self, location: Location) -> None:
        self._locate(location)
        self.columns = {}
        self._places: dict[str, tuple[str, FieldPath]] = {}
        with self._opened() as file:
            self.n_rows = file.metadata.num_rows
            with_gaps = _columns_with_gaps(file.metadata)
            for field in file.schema_arrow:
                for inner, column in _field_leaves(field):
                    name = ".".join((field.name, *inner))
                    if name in with_gaps and column.is_numeric:
                        column = Column("float")  # In every chunk, not only those with a gap.
                    self.columns[name], self._places[name] = column, (field.name, inner)

    def _pieces(self, names: list[str], rows: int, n_jobs: int | None) -> Iterator[Arrays]:
        fields = list(dict.fromkeys(self._places[name][0] for name in names))
        with self._opened() as file:
            for batch in file.iter_batches(rows, columns=fields, use_threads=False):
                yield {name: self._column(batch, name) for name in names}

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        # Arrow reads a local file by itself, without the GIL. A remote one comes in larger parts.
        with nullcontext(self.path) if self.path else open_binary(self._location) as raw:
            buffer_size = 2**18 if self.path else 2**22
            with pq.ParquetFile(raw, buffer_size=buffer_size, pre_buffer=False) as file:
                yield file

    def _column(self, batch: Any, name: str) -> Any:
        field, inner = self._places[name]
        stored = batch[field]
        if pa.types.is_primitive(stored.type) and stored.null_count == 0:
            array = plain(stored.to_numpy(zero_copy_only=False, writable=True), name)
        else:
            array = plain(from_arrow(stored), name, inner)
        if self.columns[name] == Column("float") and array.dtype.kind != "f":
            check_exact_as_float(array, name)
            return array.astype(np.float64)
        return array


def _field_leaves(field: Any) -> list[tuple[FieldPath, Column]]:
    try:
        return list(leaves(ak.to_layout(from_arrow(pa.array([], field.type))).form))
    except (pa.ArrowException, TypeError, ValueError, NotImplementedError):
        return [((), Column("other"))]


def _columns_with_gaps(metadata: Any) -> set[str]:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    parts = (group.column(index) for group in groups for index in range(group.num_columns))
    return {part.path_in_schema for part in parts if part.statistics and part.statistics.null_count}
