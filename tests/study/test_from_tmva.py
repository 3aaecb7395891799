"""The study files of docs/from-tmva.md, on TMVA's example files."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
import uproot
from toy_studies import two_samples

import hepmva
from hepmva.metrics import roc_auc

PAGE = (Path(__file__).parents[2] / "docs" / "from-tmva.md").read_text(encoding="utf-8")
STUDIES = dict(re.findall(r"^### (.*?)$.*?```toml\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))


@pytest.fixture(autouse=True)
def without_drawing(monkeypatch):
    monkeypatch.setattr("hepmva.report.write_report", lambda results, folder: None)


@pytest.fixture
def train(public_data, tmp_path, monkeypatch):
    monkeypatch.chdir(public_data / "tmva-tutorial")
    return lambda title: hepmva.train(hepmva.Study(**tomllib.loads(STUDIES[title])), tmp_path)


def test_classification_writes_both_trees(train, tmp_path):
    methods = train("Classification").figures["methods"]
    assert all(one["auc"] > 0.87 for one in methods.values())
    with uproot.open(tmp_path / "TMVA.root") as file:
        assert file["dataset/TestTree"].classname == "TTree"
        test, training = (file[f"dataset/{n}Tree"].arrays(library="np") for n in ("Test", "Train"))
    assert {"classID", "className", "weight", "myvar1", "var4", "spec1", *methods} <= set(test)
    assert len(test["BDT"]) + len(training["BDT"]) == 12_000
    assert np.array_equal(test["classID"] == 0, test["className"] == "Signal")
    for rows, figure in ((test, "auc"), (training, "train_auc")):
        auc = roc_auc(rows["classID"] == 0, rows["BDT"], sample_weight=rows["weight"])
        assert auc == pytest.approx(methods["BDT"][figure], abs=1e-5)


def test_regression(train):
    scores = train("Regression").scores
    errors = {n: np.std(scores[f"score_{n}"] - scores["fvalue"]) for n in ("BDTG", "KNN", "LD")}
    assert errors["BDTG"] < errors["LD"] / 2
    assert errors["KNN"] < errors["LD"]


def test_several_classes(train):
    bdt = train("Several classes").figures["methods"]["BDTG"]
    assert len(bdt["classes"]) == 4
    assert bdt["auc"] > 0.93


def test_categories_beat_one_discriminant(train):
    methods = train("Categories").figures["methods"]
    assert methods["FisherCat"]["auc"] > methods["Fisher"]["auc"] + 0.015


def test_cross_validation(train):
    result = train("Cross-validation")
    assert np.array_equal(result.scores["fold"], result.scores["entry"] % 2)
    assert result.figures["methods"]["BDTG"]["auc"] > 0.85


def test_with_folds_the_training_tree_is_scored_by_models_that_saw_its_events():
    memorising = {"tree": {"pruning": "None", "min_samples_leaf": 1}}
    study = hepmva.Study(**two_samples(methods=memorising, folds=3, tmva_output=True))
    trees = study.run().tmva_trees
    right = {name: np.mean((t["tree"] > 0.5) == (t["classID"] == 0)) for name, t in trees.items()}
    assert right["TrainTree"] == 1
    assert right["TestTree"] < 0.85
