"""Tables in memory, Parquet and HDF5."""

import pickle

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal, assert_equal

from hepmva.data import Column, as_columns, list_tables, open_sources
from hepmva.errors import HepmvaError

TABLE = {
    "event": np.array([2**53 + 1, 2**64 - 1, 7], np.uint64),
    "fields": np.array([0.5, np.nan, 2], np.float32),
    "good": np.array([True, False, True]),
    "era": np.array(["A", "Ü", "A"]),
}
AS_LISTS = {name: values.tolist() for name, values in TABLE.items()}
KINDS = ["integer", "float", "bool", "text"]


def everything(source, rows=2):
    chunks = list(source.chunks(source.columns, rows))
    return {n: [x for chunk in chunks for x in chunk.columns[n].tolist()] for n in source.columns}


@pytest.mark.parametrize(
    "make",
    [
        dict,
        lambda table: AS_LISTS,
        pd.DataFrame,
        lambda table: pd.DataFrame(table, index=[9, 3, 5]).astype({"era": "category"}),
        lambda table: pd.DataFrame(table).convert_dtypes(),
        lambda table: pd.DataFrame(table).to_records(index=False),
        pl.DataFrame,
        lambda table: pl.LazyFrame(table).cast({"era": pl.Categorical}),
        pa.table,
        ak.Array,
    ],
)
def test_every_library_gives_the_same_table(make):
    (source,) = open_sources(make(TABLE))
    assert list(map(str, source.columns.values())) == KINDS
    assert_equal(everything(source), AS_LISTS)
    assert all(isinstance(values, np.ndarray) for values in as_columns(make(TABLE)).values())


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame, ak.Array, "parquet"])
def test_gaps_lists_and_records(make, tmp_path):
    table = {
        "n": [1, 2, None],
        "era": ["A", None, "B"],
        "pt": [[1.5, None], None, []],
        "Jet": [[{"pt": 1.0, "id": 2}], [], [{"pt": 3.0, "id": 4}]],
    }
    if make == "parquet":
        pq.write_table(pa.table(table), tmp_path / "table.parquet", row_group_size=2)
    (source,) = open_sources(tmp_path / "table.parquet" if make == "parquet" else make(table))
    assert next(source.chunks(["n"], 1)).columns["n"].dtype == np.float64
    expected = {"n": [1, 2, np.nan], "era": table["era"], "pt": [[1.5, np.nan], [], []]}
    assert_equal(
        everything(source), expected | {"Jet.pt": [[1], [], [3]], "Jet.id": [[2], [], [4]]}
    )
    assert source.columns["Jet.id"] == Column("integer", 1)


def test_large_integers_are_never_rounded_to_make_room_for_nan():
    with pytest.raises(HepmvaError, match="cannot be kept exact"):
        as_columns({"event": [2**53 + 1, None]})["event"]


def test_a_matrix_and_masked_values():
    assert as_columns(np.arange(4).reshape(2, 2))["x1"].tolist() == [1, 3]
    assert_array_equal(as_columns({"x": np.ma.array([1, 2], mask=[0, 1])})["x"], [1, np.nan])


def test_an_odd_column_matters_only_when_it_is_used():
    frame = pd.DataFrame(
        {"x": [1, 2], "odd": [object(), 1], "day": pd.date_range("2020", periods=2)}
    )
    assert as_columns(frame)["x"].tolist() == [1, 2]
    for name in ("odd", "day"):
        with pytest.raises(HepmvaError, match="neither numbers nor text"):
            open_sources(frame)[0].read([name])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"a": [1, 2], "b": [1]}, "'a' has 2, 'b' has 1"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "2 columns named 'a'"),
        (np.arange(3), "no named columns"),
        ([], "No input"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(HepmvaError, match=message):
        open_sources(table)


def test_parquet_as_pandas_writes_it(tmp_path):
    frame = pd.DataFrame(TABLE).astype({"era": "category"})
    frame.to_parquet(tmp_path / "table.parquet", row_group_size=1)
    (source,) = open_sources(tmp_path / "table.parquet")
    assert list(map(str, source.columns.values())) == KINDS
    assert_equal(everything(source), AS_LISTS)


def test_hdf5_datasets_and_compound_tables(tmp_path):
    stored = TABLE | {"era": np.strings.encode(TABLE["era"])}
    with h5py.File(tmp_path / "tables.h5", "w") as file:
        for name, values in stored.items():
            file[f"plain/{name}"] = values
        file["compound"] = np.rec.fromarrays(list(stored.values()), names=list(stored))
        file["lists/image"] = np.arange(6.0).reshape(3, 2)
        jets = file.create_dataset("lists/pt", (3,), h5py.vlen_dtype(np.float32))
        jets[0], jets[2] = [1, 2], [3]
    compound, lists, plain = list_tables(tmp_path / "tables.h5")
    assert_equal(everything(compound), AS_LISTS)
    assert_equal(everything(plain), AS_LISTS)
    assert everything(lists) == {"image": [[0, 1], [2, 3], [4, 5]], "pt": [[1, 2], [], [3]]}
    with pytest.raises(HepmvaError, match="Choose from: compound, lists, plain"):
        open_sources(tmp_path / "tables.h5")


def test_hdf5_booleans_as_bit_fields(tmp_path):
    bits = h5py.h5t.STD_B8LE.copy()
    with h5py.File(tmp_path / "frame.h5", "w") as file:
        file.attrs.update(pandas_type="frame", nblocks=1)
        file["axis0"] = file["block0_items"] = [b"good"]
        values = h5py.h5d.create(file.id, b"block0_values", bits, h5py.h5s.create_simple((3, 1)))
        values.write(h5py.h5s.ALL, h5py.h5s.ALL, np.array([[0], [1], [1]], np.uint8), bits)
    (source,) = open_sources(tmp_path / "frame.h5")
    assert source.columns == {"good": Column("bool")}
    assert everything(source) == {"good": [False, True, True]}


def test_hdf5_datasets_of_unequal_length_are_refused(tmp_path):
    with h5py.File(tmp_path / "table.h5", "w") as file:
        file["a"], file["b"] = [1, 2], [1]
    with pytest.raises(HepmvaError, match="/a has 2, /b has 1"):
        open_sources(tmp_path / "table.h5")


def test_hdf5_in_the_two_layouts_of_pandas(tmp_path):
    values = np.array([[0.5, 1], [2, 3], [4, 5]])
    with h5py.File(tmp_path / "frames.h5", "w") as file:
        fixed = file.create_group("fixed")
        fixed.attrs.update(pandas_type="frame", nblocks=2)
        fixed["axis0"], fixed["axis1"] = [b"x", b"era", b"y"], np.arange(3)
        fixed["block0_items"], fixed["block0_values"] = [b"x", b"y"], values
        fixed["block1_items"] = [b"era"]
        fixed.create_dataset("block1_values", (1,), h5py.vlen_dtype(np.uint8))
        file.create_group("appendable").attrs["pandas_type"] = "frame_table"
        rows = np.array(list(enumerate(values)), [("index", "i8"), ("values_block_0", "f8", 2)])
        file["appendable/table"] = rows
        names = np.bytes_(pickle.dumps(["x", "y"], 0))
        file["appendable/table"].attrs["values_block_0_kind"] = names
    appendable, fixed = list_tables(tmp_path / "frames.h5")
    assert [str(column) for column in fixed.columns.values()] == ["float", "other", "float"]
    for source in (appendable, fixed):
        assert_array_equal(list(source.read("xy").values()), values.T)
