import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from toy_forms import MISSING, TOY_FORMS, WeightedSum, toy_chain, toy_recipe

import hepmva
from hepmva.errors import HepmvaError
from hepmva.models.chain import Chain
from hepmva.models.folds import TRAINED_ON
from hepmva.models.form import FORM_CLASSES

N = 200
RANDOM = np.random.default_rng(0)
EVENTS = {
    "a": RANDOM.normal(size=N),
    "b": RANDOM.normal(size=N).astype(np.float32),
    "run": RANDOM.integers(1, 4, N),
    "event": np.uint64(2**64 - 1) - np.arange(N, dtype=np.uint64),
    "era": RANDOM.choice(["A", "B", "C"], N),
}
X = np.column_stack([2 * EVENTS["a"], EVENTS["b"]])
TABLES = [
    dict,
    pd.DataFrame,
    pl.DataFrame,
    pa.table,
    ak.Array,
    lambda t: pd.DataFrame(t).to_records(),
]


@pytest.fixture(autouse=True)
def _toy_forms(monkeypatch):
    for kind, location in TOY_FORMS.items():
        monkeypatch.setitem(FORM_CLASSES, kind, location)


def toy_model(*texts, **options):
    return hepmva.Model(toy_chain(toy_recipe(*(texts or ("2 * a", "b")), **options)))


@pytest.mark.parametrize("table", TABLES)
def test_every_kind_of_table_is_scored_by_the_fold_of_training(table, tmp_path):
    recipe = toy_recipe("2 * a", "b", "era", n_folds=5, key=["event"])
    rows = recipe.rows(EVENTS, N)
    hepmva.save(hepmva.Model(toy_chain(recipe.learn(rows))), tmp_path / "toy.mva")
    shuffled = {"spare": np.zeros(N), **dict(reversed(EVENTS.items()))}
    model = hepmva.load(tmp_path / "toy.mva")
    codes = np.searchsorted(["A", "B", "C"], EVENTS["era"])
    assert_allclose(model.predict(table(shuffled)), X.sum(axis=1) + codes + 1e6 * rows.folds, 1e-12)
    assert_array_equal(model.extras(table(shuffled))["offset"], 1e6 * rows.folds)


@pytest.mark.parametrize(
    ("rule", "event"),
    [
        ({}, None),
        ({"key": ["event"]}, EVENTS["event"]),
        ({"key": ["event"]}, EVENTS["event"].tolist()),
        ({"key": ["event"]}, pd.Series(EVENTS["event"])),
        ({"key": ["event"], "fold": "event % 4"}, EVENTS["event"]),
        ({"key": ["run", "event"]}, {name: EVENTS[name] for name in ("event", "run")}),
    ],
)
def test_an_array_is_routed_as_named_columns_are(rule, event):
    model = toy_model(n_folds=4, **rule)
    assert_array_equal(model.predict(X, event=event), model.predict(EVENTS))
    assert len(set(model.extras(X, event=event)["offset"])) == 4
    assert model.predict(X[:0], event=None if event is None else {"run": [], "event": []}).size == 0


def test_label_codes_in_an_array_are_routed_as_labels_are():
    recipe = toy_recipe("a", "era", n_folds=4)
    rows = recipe.rows(EVENTS, N)
    recipe = recipe.learn(rows)
    model = hepmva.Model(toy_chain(recipe))
    assert_array_equal(model.predict(recipe.matrix(rows.values)), model.predict(EVENTS))


def test_a_keyed_model_insists_on_its_key():
    model = toy_model(n_folds=4, key=["event"])
    with pytest.raises(HepmvaError, match="event=<event>"):
        model.predict(X)
    with pytest.raises(HepmvaError, match="one entry per row"):
        model.predict(X, event=[1])
    with pytest.raises(HepmvaError, match=r"needs the column.*'event'"):
        model.predict({"a": [1], "b": [2]})


def test_folds_by_entry_are_not_guessed():
    model = toy_model(n_folds=4, fold="Entry$")
    for call in (model.predict, model.apply):
        with pytest.raises(HepmvaError, match="first_entry"):
            call(EVENTS)
    assert model.apply(EVENTS, first_entry=7).folds[:3].tolist() == [3, 0, 1]


def test_a_missing_value_touches_only_its_row_and_is_counted():
    model, a = toy_model(), EVENTS["a"].copy()
    a[7] = np.nan
    scores = model.apply(EVENTS | {"a": a})
    assert np.flatnonzero(scores.score != model.predict(EVENTS)).tolist() == [7]
    assert scores.score[7] == MISSING + float(EVENTS["b"][7])
    assert scores.n_missing == {"2 * a": 1, "b": 0}


def test_an_absent_column_is_named():
    with pytest.raises(HepmvaError, match=r"needs the column.*'a'.*Did you mean 'A'"):
        toy_model().predict({"A": [1], "b": [2]})


@pytest.mark.parametrize("array", [X[0], X[:, :1], [["x", "y"]], "events.root", None])
def test_what_is_not_the_right_matrix(array):
    with pytest.raises(HepmvaError, match="Give"):
        toy_model().predict(array)


def test_markers_in_an_array_are_missing_and_the_array_is_untouched():
    model = toy_model("a", "b", n_folds=4, missing=(-1,))
    marked, blank = X.copy(), X.copy()
    marked[::2, 0], blank[::2, 0] = -1, np.nan
    assert_array_equal(model.predict(marked), model.predict(blank))
    assert_array_equal(model.predict(marked), model.predict({"a": marked[:, 0], "b": X[:, 1]}))
    assert marked[0, 0] == -1


def test_predict_ignores_the_cut_and_apply_reports_it():
    model = toy_model(cut="run == 1", key=["event"], holdout=0.5)
    scores = model.apply(EVENTS)
    assert model.columns == ["a", "b"]
    assert_array_equal(model.predict(X), scores.score)
    assert_array_equal(scores.passed, EVENTS["run"] == 1)
    assert_array_equal(scores.in_training, model.chain.recipe.rows(EVENTS, N).folds == TRAINED_ON)


def test_a_per_object_model_gives_a_list_per_event():
    counts = np.tile([0, 1, 3], N // 4)
    jets = ak.zip({"pt": ak.unflatten(EVENTS["a"], counts)})
    recipe = replace(toy_recipe("Jet.pt", n_folds=4), per_object=True)
    model = hepmva.Model(toy_chain(recipe))
    scores = model.predict(ak.Array({"Jet": jets}))
    assert_array_equal(ak.num(scores), counts)
    owner = np.repeat(np.arange(len(counts)), counts)
    assert_array_equal(model.predict(EVENTS["a"][:, None], event=owner), ak.flatten(scores))
    with pytest.raises(HepmvaError, match="event="):
        model.predict(EVENTS["a"][:, None])


def test_a_variation_is_scored_by_the_nominal_fold():
    model, events = toy_model(n_folds=4), EVENTS | {"a_up": EVENTS["a"] + 1}
    assert_allclose(model.predict(events, rename={"a": "a_up"}) - model.predict(events), 2)
    with pytest.raises(HepmvaError, match="Cannot vary 'A'"):
        model.predict(events, rename={"A": "a_up"})


def test_threads_share_one_model_and_workers_can_be_sent_it():
    model = toy_model(n_folds=4)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.predict, [EVENTS] * 32))
    assert_array_equal(results, [pickle.loads(pickle.dumps(model)).predict(EVENTS)] * 32)


def test_an_estimators_column_names_are_literal(tmp_path):
    estimator = SimpleNamespace(
        form_=WeightedSum(2, np.array([1.0, 10.0])),
        classes_=np.array([0, 1]),
        class_prior_=np.array([0.75, 0.25]),
        feature_names_in_=np.array(["a-b", "the era"], object),
        categories_={1: ("A", "B")},
    )
    hepmva.save(estimator, tmp_path / "toy.mva")
    model = hepmva.load(str(tmp_path / "toy.mva"))
    assert model.predict({"a": [9], "b": [9], "a-b": [3], "the era": ["B"]}) == [13]
    assert (model.classes, model.card()["priors"]) == (["0", "1"], [0.75, 0.25])
    with pytest.raises(HepmvaError, match="after its fit"):
        hepmva.save(SimpleNamespace(), tmp_path / "toy.mva")


def test_card_repr_and_score_names():
    recipe = toy_recipe("s := a + b", "2 * s", cut="s > 0", missing=(-999,), key=["event"])
    form = WeightedSum(2, np.ones((2, 3)))
    chain = Chain(recipe, (form,), "classification", ("H", "Z", "t"), provenance={"method": "bdt"})
    card = hepmva.Model(chain).card()
    assert json.loads(json.dumps(card)) == card
    assert (card["columns"], card["output"], card["cut"]) == (
        ["a", "b", "event"],
        "probability",
        "s > 0",
    )
    assert card["variables"][0] == {
        "name": "s",
        "expression": "s := a + b",
        "missing": [-999],
        "labels": None,
    }
    assert repr(hepmva.Model(chain)) == (
        "<hepmva.Model bdt: probability of H, Z, t from s, 2 * s; one model for all events>"
    )
    assert chain.score_names(3) == ["score_H", "score_Z", "score_t"]
    with pytest.raises(HepmvaError, match="names 1 output"):
        replace(chain, classes=("H", "Z")).score(X, None)


@pytest.mark.parametrize("method", ["GradientBoostingClassifier", "FisherDiscriminant"])
def test_a_real_estimator_is_applied_without_training_or_plotting_libraries(method, tmp_path):
    table = pd.DataFrame({"a": EVENTS["a"], "b": EVENTS["b"]})
    estimator = getattr(hepmva, method)().fit(table, EVENTS["a"] + EVENTS["run"] > 2)
    hepmva.save(estimator, tmp_path / "real.mva")
    code = (
        "import sys, hepmva;"
        "print(hepmva.load('real.mva').predict({'b': [0.25], 'a': [0.5]}).item());"
        "assert not {'sklearn', 'matplotlib', 'jax'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert float(printed) == estimator.predict_proba(pd.DataFrame({"a": [0.5], "b": [0.25]}))[0, 1]
