"""From the user's table to the matrix that a method trains on."""

import tracemalloc

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hepmva
from hepmva.errors import HepmvaError
from hepmva.methods.base import Classifier
from hepmva.methods.events import Events, unit_weights
from hepmva.methods.preparation import fit_preparation, output_names, prepare
from hepmva.models.linear import Linear

NAN, INF = np.nan, np.inf


class Recorder(Classifier):
    """Keeps what it was given to train on."""

    def __init__(self, categorical_features=None):
        self.categorical_features = categorical_features

    def _train(self, events):
        self.events_ = events
        return Linear(events.X.shape[1], np.ones((events.X.shape[1], 1)), np.zeros(1))


def events_of(X, weights=None, categorical=None):
    y = np.arange(len(X)) % 2
    return Recorder(categorical).fit(np.array(X, float), y, weights).events_


def test_standardises_imputes_flags_and_spreads_categories():
    X = [[1, 7, 0], [3, 7, 5], [NAN, 7, 5], [INF, 7, NAN], [-INF, 7, 0]]
    preparation, prepared = prepare(events_of(X, categorical=[2]))
    names = output_names(preparation, ["pt", "run", "kind"], {})
    assert names == ["pt", "pt is missing", "kind = 0", "kind = 5", "kind is missing"]
    expected = [[-1, 1, 0, 1, -1], [0, 0, 1, 0, 0], [1, 0, 0, 0, 1], [0, 1, 1, 0, 0]]
    assert_allclose(prepared.X.T[:4], expected)
    assert_array_equal(preparation.predict(np.array([[10.0, 8, 3]])), [[8, 0, 0, 0, 0]])


@pytest.mark.parametrize(("offset", "unit"), [(1e8, 1), (0, 1e-200), (0, 1e200)])
def test_offsets_and_units_cost_no_digits(offset, unit):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=5000), rng.choice([2, 1, -1], 5000)
    preparation = fit_preparation(events_of(offset + unit * x[:, None], weights))
    mean = np.average(x, weights=weights)
    width = np.sqrt(np.average((x - mean) ** 2, weights=weights))
    assert_allclose(1 / preparation.factors / unit, width, rtol=1e-6)
    assert_allclose((preparation.centres - offset) / unit, mean, atol=1e-6)


@pytest.mark.parametrize(
    "name", ["FisherDiscriminant", "LogisticRegression", "KNeighborsClassifier", "PCA"]
)
def test_a_negative_variance_names_the_variable(name):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["eta", "met"])
    table.loc[0, "met"] = 50
    with pytest.raises(HepmvaError, match="'met' a negative variance"):
        getattr(hepmva, name)().fit(table, np.arange(100) % 2, np.r_[-1, np.ones(99)])


def test_only_constant_columns_give_the_priors():
    fisher = hepmva.FisherDiscriminant().fit(np.ones((4, 2)), [0, 1, 1, 1])
    assert_allclose(fisher.predict_proba([[5, NAN]]), [[0.25, 0.75]])


def test_too_many_categories_are_refused():
    with pytest.raises(HepmvaError, match="'x0' has 300 categories"):
        prepare(events_of(np.arange(300)[:, None], categorical=[0]))


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table, ak.Array])
def test_every_kind_of_table_gives_the_same_events(make):
    columns = {"n": [1, 2, None, 2**24 + 1], "kind": ["mu", "e", None, "mu"], "ok": [True] * 4}
    recorder = Recorder().fit(make(columns), [0, 1, 0, 1])
    assert_array_equal(recorder.events_.X.T, [[1, 2, NAN, 2**24 + 1], [1, 0, NAN, 1], [1] * 4])
    assert recorder.categories_ == {1: ("e", "mu")}
    assert recorder.events_.names == ("n", "kind", "ok")
    assert_array_equal(recorder.events_.categorical, [False, True, False])
    new = {"jets": [[1], []], "ok": [True, False], "kind": ["tau", "e"], "n": [5, 6]}
    assert_array_equal(recorder._matrix(make(new)), [[5, NAN, 1], [6, 0, 0]])


def test_pandas_categories_are_labels_whatever_their_order():
    recorder = Recorder().fit(pd.DataFrame({"n": pd.Categorical([10, 2], [10, 2])}), [0, 1])
    assert_array_equal(recorder._matrix(pd.DataFrame({"n": [2.0, 10.0]})), [[1], [0]])


def test_masked_values_are_missing():
    X = np.ma.masked_equal([[1], [-999]], -999)
    assert_array_equal(Recorder().fit(X, [0, 1]).events_.X, [[1], [NAN]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": {"jets": [[1.0], [2.0, 3.0]]}}, "'jets' holds list"),
        ({"X": {"a": [1, 2], "b": [1]}}, "'b' has 1 rows"),
        ({"y": [0, 1, 1]}, "inconsistent numbers"),
        ({"y": [0, NAN]}, "y contains NaN"),
        ({"sample_weight": [1, NAN]}, "nan in row 1"),
        ({"sample_weight": [1, 0]}, "Only one class"),
        ({"groups": [1]}, "one key per row"),
        ({"variables": ["a", "b"]}, "one per column"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(HepmvaError, match=message):
        Recorder().fit(**{"X": [[1.0], [2.0]], "y": [0, 1]} | arguments)


def test_weights_that_cancel_within_rounding_are_refused():
    with pytest.raises(HepmvaError, match="class 0"):
        Recorder().fit(np.eye(4), [0, 0, 0, 1], [0.1, 0.2, -0.3, 1])


def test_fit_does_not_copy_the_matrix():
    X, y = np.zeros((50_000, 100), np.float32), np.arange(50_000) % 2
    tracemalloc.start()
    events = Recorder().fit(X, y).events_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.shares_memory(events.X, X)
    assert peak < X.nbytes / 4


def test_unit_weights_count_effective_events_and_never_vanish():
    assert_array_equal(unit_weights(np.full(3, 3e-7)), 1)
    weights = unit_weights(np.array([5, -1, 1e-60]))
    assert_allclose(np.abs(weights).sum(), np.square(weights).sum(), rtol=1e-6)
    assert weights[2] > 0


def test_inner_folds_keep_events_and_copies_whole():
    X, y = np.repeat(np.arange(500.0), 2)[:, None], np.repeat([0, 1], 500)
    keys = np.repeat(np.arange(250, dtype=np.uint64) * 2 + 2**63, 4)
    for groups, size in ((None, 2), (keys, 4)):
        folds = Events(X, y, np.ones(1000), groups, 2, np.zeros(1, bool)).inner_folds(5, seed=1)
        assert not np.ptp(folds.reshape(-1, size), axis=1).any()
        assert_array_equal(np.bincount(folds[y == 1]), 100)
