import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pytest
import uproot
from toy_studies import gaussian, labelled, prepared, two_samples, write_root

from hepmva import HepmvaError
from hepmva.study.markers import find_markers


def test_the_cut_flow_follows_each_cut_with_physical_weights(tmp_path):
    events = gaussian(500, w=np.random.default_rng(5).choice([-1.0, 0.0, 2.0, 3.0], 500))
    path = write_root(tmp_path / "s.root", Events=events)
    signal = {"class": "signal", "files": path, "cut": "x > -1", "weight": "w", "scale": 0.5}
    data = prepared(samples=[signal], background=gaussian(100, seed=1), cut="y < 1").data
    masks = np.logical_and.accumulate(
        [np.ones(500, bool), events["x"] > -1, events["y"] < 1, events["w"] != 0]
    )
    expected = [(m.sum(), events["w"][m].sum() / 2, (events["w"][m] ** 2).sum() / 4) for m in masks]
    steps = data.samples[0].steps
    assert [step.name for step in steps] == ["all", "x > -1", "y < 1", "weight is not 0"]
    assert [(s.rows, s.sum_weights, s.sum_squared_weights) for s in steps] == expected
    np.testing.assert_array_equal(data.weights[data.y == 1], events["w"][masks[-1]] / 2)


@pytest.mark.parametrize("total", [2000, "Runs/sumw", "cutflow[1]"])
def test_the_scale_uses_the_sum_of_weights_before_the_skim(tmp_path, total):
    for part in (0, 1):
        runs = {"sumw": np.array([400.0, 600.0])}
        path = write_root(tmp_path / f"s{part}.root", Events=gaussian(50, seed=part), Runs=runs)
        with uproot.update(path) as file:
            file["cutflow"] = (np.array([1000.0, 50.0]), np.arange(3.0))
    scale = {"cross_section": 4, "luminosity": 100, "sum_of_weights": total}
    signal = {"class": "signal", "files": tmp_path / "s*.root", "tree": "Events", "scale": scale}
    data = prepared(samples=[signal], background=gaussian(100, seed=9)).data
    assert data.weights[data.y == 1].tolist() == [0.2] * 100


def test_friends_lend_their_columns(tmp_path):
    extra = {"z": np.random.default_rng(3).normal(size=200)}
    path = write_root(tmp_path / "a.root", Events=labelled(200), Extra=extra)
    sample = {"files": path, "tree": "Events", "friends": ":Extra"}
    data = prepared(samples=[sample], target="kind", variables=["x", "z"]).data
    np.testing.assert_array_equal(data.X[:, 1], extra["z"])


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, ak.Array])
def test_tables_in_memory_give_the_same_rows(container):
    table = labelled(labels=("b", "s"))
    plain, other = (prepared(table=one, target="kind").data for one in (table, container(table)))
    for field in ("X", "y", "folds"):
        np.testing.assert_array_equal(getattr(other, field), getattr(plain, field))


def test_a_weight_that_only_one_sample_has(public_data):
    path = public_data / "tmva-tutorial" / "tmva_class_example.root"
    with pytest.raises(HepmvaError, match=r"sample 'signal'.*TreeS has no column 'weight'"):
        prepared(signal=f"{path}:TreeS", background=f"{path}:TreeB", weight="weight")
    background = {"class": "background", "files": path, "tree": "TreeB", "weight": "weight"}
    data = prepared(signal=f"{path}:TreeS", samples=[background]).data
    with uproot.open(path) as file:
        np.testing.assert_array_equal(data.weights[data.y == 0], file["TreeB/weight"].array())
    assert data.variables == ["var1", "var2", "var3", "var4"]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.zeros(300), "Every weight of sample 'background' is 0"),
        (np.resize([1.0, -2.0], 300), r"class 'background' \(sample 'background'\) sum to -150"),
        (np.where(np.arange(300) == 17, np.nan, 1), "weight is nan in entry 17"),
    ],
)
def test_unusable_weights_name_their_sample_or_entry(weights, message):
    with pytest.raises(HepmvaError, match=message):
        prepared(**two_samples(300, {"w": np.ones(300)}, {"w": weights}, weight="w"))


def test_a_weight_column_that_is_not_used_is_pointed_out():
    settings = {"table": labelled(mcWeight=np.ones(400)), "target": "kind", "variables": "x"}
    assert "although mcWeight is named like one" in prepared(**settings).data.warnings[0]
    assert prepared(**settings, weight=1).data.warnings == []


def test_a_negative_sample_subtracts_from_its_class():
    prompt = {"class": "background", "table": gaussian(100, seed=7), "scale": -1}
    data = prepared(**two_samples(samples=[prompt])).data
    assert data.weights[data.y == 0].sum() == 200


def test_a_cut_that_empties_a_class_names_it():
    with pytest.raises(HepmvaError, match="No row of class 'signal'"):
        prepared(**two_samples(300, {"n": np.zeros(300)}, {"n": np.ones(300)}, cut="n > 0"))


def test_the_same_rows_cannot_be_two_samples(tmp_path):
    path = write_root(tmp_path / "a.root", Events=gaussian(50))
    with pytest.raises(HepmvaError, match="both hold"):
        prepared(signal=path, background=tmp_path / "*.root")


def test_default_variables_leave_out_and_list_whatever_is_no_measurement():
    def sample(seed):
        random = np.random.default_rng(seed)
        noise = {name: random.normal(size=300) for name in ("genPt", "mass", "puWeight", "k")}
        return noise | {
            "eventNumber": random.integers(0, 2**40, 300),
            "mH": np.full(300, 125.0 * seed),
            "ten": np.full(300, 10),
            "place": np.arange(300) + 1000 * seed,
            "hits": ak.Array([[1.0]] * 300),
            "channel": random.choice(["ee", "mm"], 300),
            "remark": np.array([f"row {seed} {n}" for n in random.permutation(300)]),
            "matched": random.normal(size=300) if seed == 1 else np.full(300, -999.0),
            f"only{seed}": random.normal(size=300),
        }

    settings = two_samples(300, sample(1), sample(2), spectators="mass / 2", weight="abs(k)")
    data = prepared(**settings).data
    assert data.variables == ["x", "y", "channel"]
    assert data.left_out == {
        "genPt": "is named like generator truth",
        "mass": "is a spectator",
        "puWeight": "is named like a weight",
        "k": "is part of the weight",
        "eventNumber": "is the event key",
        "mH": "only tells which file a row came from",
        "ten": "is constant",
        "place": "numbers the rows",
        "hits": "holds a list per event",
        "remark": "is text with 600 different values",
        "matched": "is missing in exactly the rows of one class",
        "only1": "is not in every file",
        "only2": "is not in every file",
    }


def test_a_process_number_in_a_merged_table_is_no_default_variable():
    table = labelled(4000, proc=np.resize([11, 25, 12, 25], 4000))
    assert prepared(table=table, target="kind").data.left_out["proc"] == "only tells a row's class"


def test_columns_that_define_the_classes_are_no_default_variables():
    table = gaussian(400, flavour=np.random.default_rng(1).integers(0, 40, 400))
    cuts = {"signal": "flavour % 2 == 0", "background": "flavour % 2 == 1"}
    samples = [{"class": name, "table": table, "cut": cut} for name, cut in cuts.items()]
    assert prepared(samples=samples).data.variables == ["x", "y"]


@pytest.mark.parametrize(
    ("variable", "reason"),
    [
        ("2 * kind", "uses kind, which is a target"),
        ("mcWeight", "is named like a weight"),
        ("copy", "only tells a row's class"),
        ("near", "separates the classes perfectly"),
    ],
)
def test_a_variable_that_gives_the_label_away_is_kept_and_flagged(variable, reason):
    table = labelled()
    table |= {"mcWeight": table["y"] ** 2, "copy": -table["kind"]}
    table["near"] = table["kind"] + table["y"] / 100
    data = prepared(table=table, target="kind", variables=["x", variable], weight=1).data
    assert data.variables == ["x", variable]
    [warning] = data.warnings
    assert f"{variable} {reason}" in warning


def test_higgsml_keeps_only_its_thirty_features(public_data):
    data = prepared(table=public_data / "physics" / "higgsml_train_sml_*", target="Label").data
    assert len(data.variables) == 30
    assert {"EventId", "Weight", "KaggleSet", "KaggleWeight"} < set(data.left_out)
    assert (data.classes, data.key_name, len(data.markers)) == (("b", "s"), "EventId", 11)


@pytest.mark.parametrize(("marker", "declared"), [(-999, []), (-999, -999), (-1, {"y": -1})])
def test_markers_match_the_nan_version(marker, declared):
    table = labelled()
    absent = np.random.default_rng(1).random(400) < 0.3
    marked, blank = (table | {"y": np.where(absent, x, table["y"])} for x in (marker, np.nan))
    data = prepared(table=marked, target="kind", missing=declared).data
    expected = prepared(table=blank, target="kind").data
    np.testing.assert_array_equal(data.X, expected.X)
    np.testing.assert_array_equal(data.folds, expected.folds)
    [found] = data.markers
    assert (found.variable, found.value, found.rows) == ("y", marker, absent.sum())
    assert found.declared == bool(declared)


@pytest.mark.parametrize(
    ("others", "spike", "expected"),
    [
        (np.linspace(0, 3e6, 50), -99, [-99]),
        (np.linspace(-500, 500, 1000), -999, [-999]),
        (np.linspace(-500, 500, 1000), -99, []),
        (np.array([-198, 0, 99]), -99, []),
        (np.array([-9999, 1, 2]), -99, [-99, -9999]),
        (np.linspace(50, 90, 100), -1, []),
        (np.linspace(50, 90, 100), 0, []),
    ],
)
def test_only_a_usual_spike_far_from_the_rest_is_a_marker(others, spike, expected):
    assert find_markers(np.concatenate([others, np.full(30, spike)])) == expected


def test_the_search_for_markers_can_be_turned_off():
    table = labelled(z=np.resize([-999.0, 1, 2], 400))
    assert prepared(table=table, target="kind", find_missing=False).data.X.min() == -999


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variables": ["xx"]}, "no column 'xx'. Did you mean 'x'"),
        ({"variables": ["x", "x"]}, "given twice"),
        ({"categorical": ["yy"]}, "not a variable. Did you mean 'y'"),
        ({"missing": {"yy": -1}}, "not a variable. Did you mean 'y'"),
        ({"spectators": ["x", "y"]}, "No column is fit"),
        ({"cut": "x > 99"}, "No row is left"),
    ],
)
def test_names_that_match_nothing_are_refused(settings, message):
    with pytest.raises(HepmvaError, match=message):
        prepared(**two_samples(**settings))


def test_a_column_named_like_a_formula_needs_no_quotes():
    table = labelled()
    table = {"c-class": table["kind"], "m (GeV)": table["x"], "25400": table["y"]}
    first = prepared(table=table, target="c-class")
    again = prepared(table=table, target="c-class", variables=first.study.variables)
    np.testing.assert_array_equal(again.data.X.T, [table["m (GeV)"], table["25400"]])
