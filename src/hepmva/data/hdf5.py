"""HDF5: a group of datasets, a compound dataset, or a DataFrame as pandas stores it."""

import pickletools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import h5py
import numpy as np

from hepmva.data.arrays import kind_of, plain
from hepmva.data.locations import Location, open_binary
from hepmva.data.source import Arrays, Column, Source
from hepmva.errors import HepmvaError, suggest


class _Place(NamedTuple):
    dataset: str
    field: str | None = None
    position: int | None = None  # pandas keeps the columns of one type in a matrix.


_Found = Iterator[tuple[str, Column, _Place]]
_OTHER = Column("other")


class Hdf5Source(Source):
    def __init__(self, path: Location, tree: str | None) -> None:
        names = table_names(path)
        if not names:
            raise HepmvaError(f"{path} holds no datasets. Check the job that made it.")
        if not tree and len(names) > 1:
            raise HepmvaError(
                f"Name the table to read in {path}, as in {path}:{names[0]}. {suggest('', names)}"
            )
        self._locate(path)
        self.tree = (tree or names[0]).strip("/") or "/"
        self.name = str(path) if self.tree == "/" else f"{path}:{self.tree}"
        with _opened(path) as file:
            if self.tree not in file:
                raise HepmvaError(f"{path} has no table {tree!r}. {suggest(self.tree, names)}")
            found = list(_columns_of(file[self.tree]))
            readable = [place.dataset for _, column, place in found if column != _OTHER]
            dataset_of = {len(file[dataset]): dataset for dataset in readable}
        if len(dataset_of) > 1:
            lengths = ", ".join(f"{name} has {length:,}" for length, name in dataset_of.items())
            raise HepmvaError(
                f"The datasets of {self.name} differ in their number of rows: {lengths}. "
                "Keep the columns of one table in a group of their own."
            )
        self.n_rows = next(iter(dataset_of), 0)
        self.columns = {name: column for name, column, _ in found}
        self._places = {name: place for name, _, place in found}

    def _pieces(self, names: list[str], rows: int, n_jobs: int | None) -> Iterator[Arrays]:
        places = {name: self._places[name] for name in names}
        with _opened(self._location) as file:
            for start in range(0, self.n_rows, rows):
                datasets = {place.dataset for place in places.values()}
                slabs = {dataset: _slab(file[dataset], start, rows) for dataset in datasets}
                yield {
                    name: _extract(slabs[place.dataset], place, name, self.columns[name])
                    for name, place in places.items()
                }


@contextmanager
def _opened(path: Location) -> Iterator[Any]:
    with (
        nullcontext(path) if isinstance(path, Path) else open_binary(path) as raw,
        h5py.File(raw) as file,
    ):
        yield file


def table_names(path: Location) -> list[str]:
    """Return the compound datasets, and the groups that hold plain datasets or a DataFrame."""
    with _opened(path) as file:
        return [name.strip("/") or "/" for name in _tables_in(file)]


def _tables_in(group: Any) -> Iterator[str]:
    datasets = _datasets_in(group)
    if "pandas_type" in group.attrs or any(not dataset.dtype.names for dataset in datasets):
        yield group.name
    if "pandas_type" not in group.attrs:
        yield from (dataset.name for dataset in datasets if dataset.dtype.names)
        for member in group.values():
            if isinstance(member, h5py.Group):
                yield from _tables_in(member)


def _datasets_in(group: Any) -> list[Any]:
    return [member for member in group.values() if isinstance(member, h5py.Dataset) and member.ndim]


def _columns_of(node: Any) -> _Found:
    if _attribute(node, "pandas_type").startswith(b"frame"):
        yield from _pandas_table(node["table"]) if "table" in node else _pandas_fixed(node)
    elif isinstance(node, h5py.Dataset) and node.dtype.names:
        for field in node.dtype.names:
            yield field, _describe(node.dtype[field], node.ndim - 1), _Place(node.name, field)
    else:
        for dataset in [node] if isinstance(node, h5py.Dataset) else _datasets_in(node):
            if not dataset.dtype.names:
                name = dataset.name.rpartition("/")[2]
                yield name, _describe(dataset.dtype, dataset.ndim - 1), _Place(dataset.name)


def _describe(dtype: np.dtype, depth: int) -> Column:
    depth += len(dtype.shape)
    if h5py.check_string_dtype(dtype.base):
        return Column("text", depth)
    if (element := h5py.check_vlen_dtype(dtype.base)) is not None:
        return _OTHER if depth else Column(kind_of(element), 1)
    return Column(kind_of(dtype.base), depth)


def _pandas_fixed(group: Any) -> _Found:
    """Text columns are pickled in this layout, so they cannot be read."""
    found = {}
    for block in range(int(group.attrs["nblocks"])):
        values = group[f"block{block}_values"]
        is_plain = values.ndim == 2 and "value_type" not in values.attrs
        column = _pandas_column(values) if is_plain else _OTHER
        for position, name in enumerate(_pandas_names(group[f"block{block}_items"])):
            found[name] = (column, _Place(values.name, None, position))
    for name in _pandas_names(group["axis0"]):
        yield name, *found[name]


def _pandas_names(dataset: Any) -> list[str]:
    return [str(name) for name in plain(_slab(dataset, 0, len(dataset)), "names")]


def _pandas_column(values: Any) -> Column:
    is_bool = values.id.get_type().get_class() == h5py.h5t.BITFIELD
    return Column("bool" if is_bool else kind_of(values.dtype))


def _pandas_table(table: Any) -> _Found:
    for field in table.dtype.names[1:]:  # The first is the index.
        dtype, stored_as = table.dtype[field], _attribute(table, f"{field}_dtype")
        column = Column("bool" if stored_as == b"bool" else kind_of(dtype.base))
        if b"time" in stored_as or _attribute(table, f"{field}_meta") == b"category":
            column = _OTHER
        # The names are a pickled list. Listing its opcodes gives them without running anything.
        opcodes = pickletools.genops(_attribute(table, f"{field}_kind"))
        names = [str(value) for code, value, _ in opcodes if code.name in ("UNICODE", "INT")]
        if dtype.shape and len(names) != dtype.shape[0]:
            raise ValueError(f"the names of the columns in {field} are not plain text")
        for position, name in enumerate(names):
            yield name, column, _Place(table.name, field, position if dtype.shape else None)


def _attribute(node: Any, name: str) -> bytes:
    value = node.attrs.get(name, b"")
    return value.encode() if isinstance(value, str) else bytes(value)


def _slab(dataset: Any, start: int, rows: int) -> np.ndarray:
    try:
        return _read_rows(dataset, start, rows)
    except OSError as error:
        if "plugin" not in str(error) and "filter" not in str(error):
            raise
        raise HepmvaError(
            f"Cannot decompress {dataset.name} in {dataset.file.filename}. If it uses Blosc or "
            "another plug-in, set HDF5_PLUGIN_PATH or save it with gzip; if not, it is damaged."
        ) from error


def _read_rows(dataset: Any, start: int, rows: int) -> np.ndarray:
    stored_type = dataset.id.get_type()
    if dataset.dtype.hasobject or not stored_type.detect_class(h5py.h5t.BITFIELD):
        return dataset[start : start + rows]
    # pandas stores booleans as bit fields, which HDF5 can copy but not convert.
    slab = np.empty((min(rows, len(dataset) - start), *dataset.shape[1:]), dataset.dtype)
    selection = dataset.id.get_space()
    selection.select_hyperslab((start, *[0] * (dataset.ndim - 1)), slab.shape)
    dataset.id.read(h5py.h5s.create_simple(slab.shape), selection, slab, stored_type)
    return slab


def _extract(slab: np.ndarray, place: _Place, name: str, column: Column) -> Any:
    values = slab if place.field is None else slab[place.field]
    values = values if place.position is None else values[:, place.position]
    if values.dtype == object and column.is_numeric:
        return ak.unflatten(plain(np.concatenate(list(values)), name), list(map(len, values)))
    return plain(values.astype(bool) if column.kind == "bool" else values.copy(), name)
