"""TMVA's weight files, against TMVA::Reader's recorded responses."""

import gzip
import json
import shutil
from pathlib import Path
from xml.etree.ElementTree import fromstring

import numpy as np
import pandas as pd
import pytest

import hepmva
from hepmva.cli.inspect import inspect
from hepmva.models.forest import Forest

RECORDED = Path(__file__).parent / "tmva"
EVENTS = {
    name: np.array(column, np.float32)
    for name, column in json.loads((RECORDED / "events.json").read_text()).items()
}


def recorded(name):
    return RECORDED / f"job_{name}.weights.xml.gz"


def edited(path, folder, *replacements):
    text = gzip.decompress(path.read_bytes()).decode()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    (copy := folder / path.stem).write_text(text)
    return copy


def assert_matches(found, expected, name=""):
    errors = np.abs(found.reshape(expected.shape) - expected) / np.maximum(1, np.abs(expected))
    assert errors.max() < 1e-5, name


@pytest.mark.parametrize("name", sorted(path.stem for path in RECORDED.glob("*.txt")))
def test_recorded_models_match_the_reader_and_save(name, tmp_path):
    model, expected = hepmva.load(recorded(name)), np.loadtxt(RECORDED / f"{name}.txt")
    events = {column: values[: len(expected)] for column, values in EVENTS.items()}
    assert_matches(model.predict(events), expected)
    hepmva.save(model, tmp_path / "model.mva")
    assert np.array_equal(
        hepmva.load(tmp_path / "model.mva").predict(events), model.predict(events)
    )


@pytest.mark.parametrize(("folder", "n_models"), [("tmva-reference", 42), ("tmva-weights", 11)])
def test_public_models_match_the_reader(public_data, folder, n_models):
    tables = [path for path in sorted((public_data / folder).glob("*.csv")) if path.stem != "cuts"]
    assert len(tables) >= n_models
    for path in tables:
        table, model = pd.read_csv(path), hepmva.load(next(path.parent.glob(f"{path.stem}.xml*")))
        expected = table.filter(regex=r"^out\d").to_numpy()
        printed = table.filter(regex=r"^var\d").to_numpy()  # Doubles beside the float32 values.
        assert_matches(model.predict(printed), expected, path.stem)
        assert_matches(model.predict(printed.astype(np.float32)), expected, path.stem)
        if "x" in table:
            has_branches = table["x"].notna().to_numpy()
            branches = table.loc[has_branches, list("xyzun")].astype(np.float32)
            assert_matches(model.predict(branches), expected[has_branches], path.stem)


def test_cuts_select_as_the_reader_does(public_data):
    path = public_data / "tmva-reference" / "cuts.xml.gz"
    table = pd.read_csv(path.with_name("cuts.csv"))
    X = table.filter(regex=r"^var\d").to_numpy()
    score = hepmva.load(path).predict(X)
    for percent in (30, 50, 70, 90):
        passes = hepmva.load(path, signal_efficiency=percent / 100 + 0.005).predict(X)
        assert np.array_equal(passes, table[f"pass_eff{percent}"])
        assert score[passes == 1].min() >= 1 - percent / 100 - 0.02
    assert score.min() < 0.1 < 0.9 < score.max()
    with pytest.raises(hepmva.HepmvaError, match="from 0 to 1"):
        hepmva.load(path, signal_efficiency=70)
    with pytest.raises(hepmva.HepmvaError, match="only for TMVA's Cuts"):
        hepmva.load(recorded("dl"), signal_efficiency=0.7)


def test_a_file_that_root_6_refuses_matches_a_plain_walk(public_data):
    path = public_data / "tmva-weights" / "cms_pf_electron_adaboost.xml.gz"
    setup = fromstring(gzip.decompress(path.read_bytes()))
    ranges = [[float(v.get(end)) for v in setup.iter("Variable")] for end in ("Min", "Max")]
    X = np.random.default_rng(0).uniform(*ranges, (40, 9)).astype(np.float32)

    def vote(node, row):
        while node.get("nType") == "0":
            above = row[int(node.get("IVar"))] >= np.float32(node.get("Cut"))
            node = node.find(f"Node[@pos='{'r' if above == int(node.get('cType')) else 'l'}']")
        return int(node.get("nType"))

    trees = list(setup.iter("BinaryTree"))
    votes = [[vote(tree[0], row) for tree in trees] for row in X]
    weights = [float(tree.get("boostWeight")) for tree in trees]
    assert_matches(hepmva.load(path).predict(X), np.average(votes, axis=1, weights=weights))


def test_a_plain_bdt_is_a_plain_forest():
    for name in ("bdt_cost", "bdt_grad_preselection", "bdt_multiclass"):
        assert type(hepmva.load(recorded(name)).chain.forms[0]) is Forest


def test_transforms_of_early_root_5_have_no_selection(tmp_path):
    path = edited(recorded("bdt_NP"), tmp_path, ("<Selection>", "<!--"), ("</Selection>", "-->"))
    assert_matches(hepmva.load(path).predict(EVENTS), np.loadtxt(RECORDED / "bdt_NP.txt"))


def test_a_category_reads_the_spectators_of_its_cuts(tmp_path):
    model, expected = hepmva.load(recorded("category")), np.loadtxt(RECORDED / "category.txt")
    assert model.variables == ["x", "y", "z", "spare"]
    assert 0 in expected
    indexed = hepmva.load(edited(recorded("category"), tmp_path, ("spare&lt;", "list[0]&lt;")))
    lists = pytest.importorskip("awkward").singletons(EVENTS["spare"])
    assert_matches(indexed.predict(EVENTS | {"list": lists}), expected)


def test_folds_go_by_the_event_number_as_float32():
    model = hepmva.load(recorded("folds"))
    assert model.columns == ["x", "y", "z", "event"]
    events = {"x": [0.0] * 2, "y": [0.0] * 2, "z": [1.0] * 2, "event": [2**24, 2**24 + 1]}
    assert model.apply(events).folds.tolist() == [2**24 % 3] * 2
    X = np.column_stack([EVENTS[name] for name in "xyz"])
    assert_matches(model.predict(X, event=EVENTS["event"]), np.loadtxt(RECORDED / "folds.txt"))


def test_a_missing_fold_is_named(tmp_path):
    for name in ("folds", "folds_fold1", "folds_fold3"):
        shutil.copy(recorded(name), tmp_path)
    with pytest.raises(hepmva.HepmvaError, match=r"job_folds_fold2\.weights\.xml"):
        hepmva.load(tmp_path / recorded("folds").name)


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("mahalanobis", "Fisher::", "PDERS::", "PDERS"),
        ("knn_trim", 'name="UseKernel" modified="No">False', 'name="UseKernel">True', "UseKernel"),
        ("svm_multigauss", ">MultiGauss<", ">Prod<", "Kernel='Prod'"),
        ("mlp_mse", ">sum<", ">sqsum<", "NeuronInputType='sqsum'"),
        ("dl", "DenseLayer", "ConvLayer", "ConvLayer"),
        ("bdt_NP", 'Name="PCA"', 'Name="Other"', "transform 'Other'"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(name, old, new, named, tmp_path):
    with pytest.raises(hepmva.HepmvaError, match=named):
        hepmva.load(edited(recorded(name), tmp_path, (old, new)))


def test_apply_and_inspect_take_weight_files(tmp_path, capsys):
    pd.DataFrame(EVENTS).to_parquet(tmp_path / "in.parquet")
    hepmva.apply(recorded("bdt_multiclass"), tmp_path / "in.parquet", out=tmp_path / "out.parquet")
    scores = pd.read_parquet(tmp_path / "out.parquet")[["score_c0", "score_c1", "score_c2"]]
    assert_matches(scores.to_numpy(), np.loadtxt(RECORDED / "bdt_multiclass.txt"))
    inspect([str(recorded("bdt_cost"))])
    card = capsys.readouterr().out
    assert "method: TMVA BDT" in card
    assert "BoostType: AdaCost" in card
