from dataclasses import replace

import awkward as ak
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from toy_forms import toy_recipe

from hepmva.errors import HepmvaError
from hepmva.expressions import parse
from hepmva.models.recipe import Recipe, Variable
from hepmva.models.rows import Rows

nan = np.nan
EVENTS = {
    "event": np.array([11, 12, 13]),
    "met": np.array([10, -999, 30], np.float32),
    "w": np.array([-999.0, 2, 3]),
    "Jet_pt": ak.Array([[], [50.0], [40.0, 60.0, 20.0]]),
    "Jet_pt_up": ak.Array([[], [55.0], [44.0, 66.0, 31.0]]),
    "Muon_pt": ak.Array([[9.0, 8.0], [], [7.0]]),
}


def matrix(recipe, columns=EVENTS, **options):
    return recipe.matrix(recipe.rows(columns, len(next(iter(columns.values()))), **options).values)


def test_an_absent_object_is_missing_and_loses_no_row():
    X = matrix(toy_recipe("Jet_pt[1]", "Muon_pt[0]"))
    assert_array_equal(X, [[nan, 9], [nan, nan], [60, 7]])


def test_one_row_per_object_with_event_values_repeated():
    recipe = toy_recipe("Jet_pt", "met", cut="Jet_pt > 30", key=["event"], n_folds=3)
    rows = recipe.rows(EVENTS, 3, 100, weight=parse("w"), extras={"n": parse("Length$(Muon_pt)")})
    assert_array_equal(recipe.matrix(rows.values), [[50, -999], [40, 30], [60, 30], [20, 30]])
    assert rows.counts.tolist() == [0, 1, 3]
    assert len(set(rows.folds[1:])) == 1
    kept = rows.passing()
    assert kept.counts.tolist() == [0, 1, 2]
    assert kept.entries.tolist() == [101, 102, 102]
    assert kept.keys.tolist() == [12, 13, 13]
    assert kept.weights.tolist() == [2, 3, 3]
    assert kept.extras["n"].tolist() == [0, 1, 1]


@pytest.mark.parametrize("muons", [EVENTS["Muon_pt"], EVENTS["Jet_pt"]])
@pytest.mark.parametrize(
    "recipe", [toy_recipe("Jet_pt", "Muon_pt"), toy_recipe("Jet_pt", cut="Muon_pt > 1")]
)
def test_two_collections_do_not_mix(recipe, muons):
    with pytest.raises(HepmvaError, match="different collections"):
        recipe.rows(EVENTS | {"Muon_pt": muons}, 3)


def test_what_belongs_to_an_event_cannot_be_per_object():
    with pytest.raises(HepmvaError, match=r"'Jet_pt > 30' has a value per object.*Sum"):
        toy_recipe("met", cut="Jet_pt > 30").rows(EVENTS, 3)
    with pytest.raises(HepmvaError, match="must share a fold"):
        toy_recipe("Jet_pt", key=["Jet_pt"]).rows(EVENTS, 3)


def test_study_markers_reach_formulas_cuts_and_extras_but_not_weights():
    recipe = toy_recipe("2 * met", "Alt$(Jet_pt[0], -999)", cut="met < 20", missing=(-999,))
    rows = recipe.rows(EVENTS, 3, weight=parse("w"), extras={"met": parse("met")})
    assert_array_equal(recipe.matrix(rows.values), [[20, nan], [nan, 50], [60, 40]])
    assert rows.passed.tolist() == [True, False, False]
    assert_array_equal(rows.extras["met"], [10, nan, 30])
    assert rows.weights[0] == -999
    assert EVENTS["met"][1] == -999


def test_a_variables_markers_are_its_own():
    variables = (
        Variable(parse("2 * met"), missing=(-999,)),
        Variable(parse("met"), spikes=(-999,)),
        Variable(parse("met")),
    )
    assert_array_equal(matrix(Recipe(variables))[1], [nan, nan, -999])


def test_a_samples_own_cut_joins_the_studys():
    rows = toy_recipe("met", cut="event > 11").rows(EVENTS, 3, extra_cut=parse("event < 13"))
    assert rows.passed.tolist() == [False, True, False]


def test_labels_become_codes_and_unseen_ones_are_missing():
    recipe = toy_recipe("era")
    recipe = recipe.learn(recipe.rows({"era": np.array(["C", "A", None], object)}, 3))
    assert recipe.variables[0].labels == ("A", "C")
    assert_array_equal(matrix(recipe, {"era": ["C", "B", None, "A"]}).T, [[1, nan, nan, 0]])
    with pytest.raises(HepmvaError, match="'era' holds numbers"):
        matrix(recipe, {"era": [0, 1]})
    with pytest.raises(HepmvaError, match="'era' holds text"):
        matrix(toy_recipe("era"), {"era": ["A"]})


def test_labels_that_a_file_stores_as_numbers():
    recipe = Recipe((Variable(parse("year"), labels=("2016", "2016APV", "2017")),))
    assert_array_equal(matrix(recipe, {"year": [2017, 2016, 2018]}).T, [[2, 0, nan]])


def test_the_matrix_is_float32_only_where_that_loses_nothing():
    assert matrix(toy_recipe("met", "event")).dtype == np.float32
    assert matrix(toy_recipe("met / 3")).dtype == np.float64
    assert matrix(toy_recipe("n"), {"n": np.array([2**24 + 1], np.int32)}) == 2**24 + 1


@pytest.mark.parametrize("variable", ["Jet_pt", "Sum$(Jet_pt)"])
def test_a_variation_moves_values_and_cut_but_not_keys(variable):
    recipe = toy_recipe(variable, cut="Min$(Jet_pt) > 30", n_folds=5)
    rename = {"Jet_pt": "Jet_pt_up"}
    assert recipe.columns(rename=rename) == ["Jet_pt_up", "Jet_pt"]
    nominal, varied = recipe.rows(EVENTS, 3), recipe.rows(EVENTS, 3, rename=rename)
    assert varied.values[0].sum() == 196
    assert (nominal.passed[-1], varied.passed[-1]) == (False, True)
    assert_array_equal(varied.keys, nominal.keys)


def test_a_keyed_variation_may_have_other_objects():
    recipe = toy_recipe("Jet_pt", key=["event"], n_folds=5)
    assert recipe.columns(parse("w"), rename={"Jet_pt": "Muon_pt"}) == ["Muon_pt", "w", "event"]
    assert recipe.rows(EVENTS, 3, rename={"Jet_pt": "Muon_pt"}).keys.tolist() == [11, 11, 13]


def test_a_keyless_events_objects_share_a_key_whatever_the_cut():
    recipe = toy_recipe("Jet_pt", n_folds=5)
    rows = recipe.rows(EVENTS, 3)
    assert rows.keys[0] != rows.keys[1] == rows.keys[2] == rows.keys[3]
    assert replace(recipe, cut=parse("Jet_pt > 55")).rows(EVENTS, 3).passing().keys == rows.keys[1]
    with pytest.raises(HepmvaError, match="list per event"):
        recipe.learn(rows).rows({"Jet_pt": np.ones(4)}, 4)


def test_a_model_from_a_flat_table_of_jets_keeps_its_keys_on_lists():
    recipe = toy_recipe("Jet_pt", n_folds=5)
    flat = recipe.rows({"Jet_pt": ak.flatten(EVENTS["Jet_pt"])}, 4)
    assert_array_equal(recipe.learn(flat).rows(EVENTS, 3).keys, flat.keys)


@given(st.lists(st.lists(st.integers(0, 9), max_size=3), max_size=6), st.integers(0, 6))
def test_chunks_do_not_matter(lists, edge):
    recipe = toy_recipe("x", "Sum$(x) + Entry$", cut="x > 3", n_folds=4)
    x, edge = ak.Array([[1], *lists])[1:], min(edge, len(lists))
    whole = recipe.rows({"x": x}, len(x)).passing()
    parts = [recipe.rows({"x": x[:edge]}, edge), recipe.rows({"x": x[edge:]}, len(x) - edge, edge)]
    joined = Rows.concatenate([part.passing() for part in parts])
    for name in ("values", "entries", "keys", "folds", "counts"):
        assert_array_equal(getattr(joined, name), getattr(whole, name))


def test_samples_of_different_kinds_are_not_joined():
    recipe = toy_recipe("x")
    text, numbers, blank, lists = (
        recipe.rows({"x": column}, 1) for column in (["a"], [1.0], [nan], ak.Array([[1]]))
    )
    assert Rows.concatenate([text, blank]).values[0].tolist() == ["a", None]
    with pytest.raises(HepmvaError, match="'x' is text in some files"):
        Rows.concatenate([text, numbers], recipe.names)
    with pytest.raises(HepmvaError, match="lists of objects in some files"):
        Rows.concatenate([lists, numbers])


def test_another_spelling_of_a_label_is_not_taken_for_a_new_one():
    region = Variable(parse("region"), labels=("barrel", "endcap"))
    np.testing.assert_array_equal(region.numbers(np.array(["endcap", "gap"], object)), [1, np.nan])
    with pytest.raises(HepmvaError, match=r"'Barrel'.*'barrel'"):
        region.numbers(np.array(["endcap", "Barrel"], object))
