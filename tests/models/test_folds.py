import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from toy_forms import toy_recipe

from hepmva.errors import HepmvaError
from hepmva.expressions import parse
from hepmva.models.folds import HELD_OUT, FoldRule

LARGE = [2**24 + 1, 2**32 + 1, 2**53 + 1, 2**64 - 1]


def mix(key):
    """SplitMix64 in Python's integers, as docs/model-file.md gives it."""
    key = (key + 0x9E3779B97F4A7C15) % 2**64
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
    return key ^ key >> 31


def dealt(columns, *variables, **rule):
    n_events = len(next(iter(columns.values())))
    return toy_recipe(*(variables or ["1"]), **rule).rows(columns, n_events)


@given(st.lists(st.integers(0, 2**64 - 1)), st.integers(1, 10))
def test_the_fold_is_the_documented_mix_of_the_exact_key(numbers, n_folds):
    numbers = LARGE + numbers
    rows = dealt({"event": np.array(numbers, np.uint64)}, key=["event"], n_folds=n_folds)
    assert rows.keys.tolist() == numbers
    assert rows.folds.tolist() == [mix(number) % n_folds for number in numbers]


def test_even_numbers_fill_every_fold():
    folds = dealt({"event": 2 * np.arange(4000)}, key=["event"], n_folds=4).folds
    assert np.abs(np.bincount(folds) - 1000).max() < 100


@pytest.mark.parametrize("dtype", [np.int16, np.uint32, np.int64, np.float32, np.float64])
def test_a_keys_type_does_not_matter(dtype):
    assert dealt({"event": np.array([0, 31000], dtype)}, key=["event"]).keys.tolist() == [0, 31000]


def test_a_key_of_several_columns():
    columns = {"run": [1, 2], "event": [2, 1]}
    assert dealt(columns, key=["run", "event"]).keys.tolist() == [mix(1) ^ 2, mix(2) ^ 1]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1.5], "whole number"),
        ([np.nan], "whole number"),
        (["a", None], "missing"),
        (np.array([2**24 + 1], np.float32), "may have been rounded"),
        ([float(2**53 + 1)], "may have been rounded"),
    ],
)
def test_a_key_that_cannot_be_exact_is_refused(column, message):
    with pytest.raises(HepmvaError, match=f"'event'.*{message}"):
        dealt({"event": column}, key=["event"], n_folds=2)


def test_the_users_expression():
    columns = {"event": np.array(LARGE, np.uint64)}
    for text in ("event", "event % 3", "int(fabs(event)) % 3"):
        assert dealt(columns, fold=text, n_folds=3).folds.tolist() == [n % 3 for n in LARGE]
    with pytest.raises(HepmvaError, match=r"fold expression.*whole number"):
        dealt({"event": [1]}, fold="event / 2", n_folds=2)


def test_without_a_key_the_inputs_are_hashed_as_documented():
    key = 0
    for number in (0.1, np.nan, zlib.crc32(b"barrel") & 0xFFFFFF):
        key = mix(key ^ struct.unpack("I", struct.pack("f", number))[0])
    columns = {"a": [0.1, float(np.float32(0.1))], "b": [np.nan, -999], "c": ["barrel"] * 2}
    assert dealt(columns, "a", "b", "c").keys.tolist() == [key, key]


def test_copies_in_real_data_share_a_fold(public_data):
    table = np.genfromtxt(
        public_data / "hzz4l/terascale/hzz4l_test.csv.gz", delimiter=",", names=True
    )
    names = [name for name in table.dtype.names if name != "target"]
    rows = dealt({name: table[name] for name in names}, *names, n_folds=5)
    _, first, copy_of = np.unique(table[names], return_index=True, return_inverse=True)
    assert len(first) < len(table)
    assert_array_equal(rows.folds, rows.folds[first][copy_of])
    assert len(np.unique(rows.keys)) == len(first)


def test_a_holdout_takes_its_fraction():
    folds = dealt({"event": np.arange(10_000)}, key=["event"], holdout=0.3).folds
    assert np.mean(folds == HELD_OUT) == pytest.approx(0.3, abs=0.015)
    assert (folds[:99] == HELD_OUT).tolist() == [mix(n) >> 11 < 0.3 * 2**53 for n in range(99)]


@pytest.mark.parametrize(
    "options",
    [
        {"n_folds": 0},
        {"holdout": 1.0},
        {"n_folds": 2, "holdout": 0.5},
        {"holdout": 0.5, "expression": parse("event")},
    ],
)
def test_impossible_rules(options):
    with pytest.raises(HepmvaError, match=r"fold|holdout"):
        FoldRule(**options)
