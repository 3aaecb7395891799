import csv
import os

import awkward as ak
import numpy as np
import pytest
import uproot
from numpy.testing import assert_equal

from hepmva.data import atomic_path, open_sources, table_writer, write_table
from hepmva.errors import HepmvaError

TABLE = {
    "event": np.array([2**53 + 1, 2**64 - 1, 0], np.uint64),
    "score": np.array([0.1 + 0.2, np.nan, 5e-324]),
    "Jet.pt": np.array([0.1, -np.inf, 3e38], np.float32),
    "passed": np.array([True, False, True]),
    "label": np.array(['a,"b"', "=1+1", "γ"], object),
}
FORMATS = ["root", "parquet", "csv"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_values_come_back_exactly(tmp_path, suffix):
    with table_writer(tmp_path / f"new/table.{suffix}") as write:
        for rows in (slice(0, 0), slice(0, 2), slice(2, 3)):
            write({name: values[rows] for name, values in TABLE.items()})
    (source,) = open_sources(tmp_path / "new/*")
    assert list(source.columns) == list(TABLE)
    for name, values in source.read(TABLE).items():
        assert_equal(values.tolist(), TABLE[name].tolist())


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_table_without_rows(tmp_path, suffix):
    write_table(tmp_path / f"table.{suffix}", {name: v[:0] for name, v in TABLE.items()})
    (source,) = open_sources(tmp_path / f"table.{suffix}")
    assert (source.n_rows, list(source.read(TABLE))) == (0, list(TABLE))


@pytest.mark.parametrize("suffix", ["root", "parquet"])
def test_lists(tmp_path, suffix):
    lists = ak.Array([[1.5, 2.5], [], [3.5]])
    with table_writer(tmp_path / f"table.{suffix}") as write:
        for rows in (slice(1, 2), slice(0, 3), slice(2, 3)):
            write({"pt": lists[rows], "npt": np.full(3, 9)[rows], "hard": lists[rows] > 2})
    table = open_sources(tmp_path / f"table.{suffix}")[0].read(["pt", "npt", "hard"])
    assert table["pt"].tolist() == [[], [1.5, 2.5], [], [3.5], [3.5]]
    assert table["hard"].tolist() == [[], [False, True], [], [True], [True]]
    assert table["npt"].tolist() == [9] * 5


def test_root_output_is_a_ttree(tmp_path):
    write_table(tmp_path / "table.root", TABLE, tree="friend")
    with uproot.open(tmp_path / "table.root") as file:
        assert file.classnames() == {"friend;1": "TTree"}


def test_a_spreadsheet_runs_nothing(tmp_path):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    write_table(tmp_path / "table.csv", {"=name": [*texts, "-1", None], "x": np.full(8, -1.5)})
    with (tmp_path / "table.csv").open() as file:
        first, second = zip(*csv.reader(file), strict=True)
    assert list(first) == ["'=name", *(f"'{text}" for text in texts), "-1", ""]
    assert set(second[1:]) == {"-1.5"}


def test_a_later_chunk_is_converted_only_if_nothing_changes(tmp_path):
    def write_two(second):
        with table_writer(tmp_path / "table.root") as write:
            write({"event": np.array([1], np.int32)})
            write({"event": second})

    for wrong in (np.array([2**32 + 1]), np.array([2**32 - 1], np.uint32), [0.5], ["a"]):
        with pytest.raises(HepmvaError, match="does not fit"):
            write_two(wrong)
    assert not list(tmp_path.iterdir())
    write_two([2.0])
    assert open_sources(tmp_path / "table.root")[0].read(["event"])["event"].tolist() == [1, 2]


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    with pytest.raises(HepmvaError, match=r"\.root, \.parquet or \.csv"):
        write_table(tmp_path / "table.txt", TABLE)
    with pytest.raises(HepmvaError, match=r"Write a \.parquet"):
        write_table(tmp_path / "table.root", {"x": [[[1]]]})


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    def interrupted():
        with atomic_path(tmp_path / "result") as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "result").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_outputs_have_ordinary_permissions(tmp_path):
    previous = os.umask(0o022)
    try:
        write_table(tmp_path / "table.csv", TABLE)
    finally:
        os.umask(previous)
    assert (tmp_path / "table.csv").stat().st_mode & 0o777 == 0o644


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(HepmvaError, match=r"Cannot write .*table\.csv"):
        write_table(tmp_path / "file" / "table.csv", TABLE)
