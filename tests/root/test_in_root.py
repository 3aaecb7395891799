"""Exports, friend trees and expressions in ROOT itself. `make test-root` runs these."""

import json
import os
import subprocess
from pathlib import Path

import awkward as ak
import export_models as models
import numpy as np
import pytest
from numpy.testing import assert_allclose

from hepmva.data import write_table
from hepmva.deploy import Model
from hepmva.deploy.check_events import check_matrix
from hepmva.expressions import parse
from hepmva.study.apply import apply

PREFIX = os.environ.get("HEPMVA_ROOT")
pytestmark = pytest.mark.skipif(not PREFIX, reason="These need ROOT: run `make test-root`.")

RECORDED = json.loads((Path(__file__).parents[1] / "expressions/ttreeformula.json").read_text())
FORMULAS = [text for text in RECORDED if text not in ("ROOT", "events")]
CHAINS = models.tmva_chains()
N = 200
COUNTS = np.arange(N) % 4
EVENTS = {
    "event": np.uint64(2**64 - 1) - np.arange(N, dtype=np.uint64) ** 7,
    "met": np.where(np.arange(N) % 9, models.normal(N), -999).astype(np.float32),
    "Jet_pt": ak.unflatten(models.normal(COUNTS.sum()).astype(np.float32), COUNTS),
    "Jet_eta": ak.unflatten(models.normal(COUNTS.sum()).astype(np.float32), COUNTS),
}
NAMES = ["Jet_pt[1]", "Sum$(Jet_pt * (abs(Jet_eta) < 1))", "half := met / 2"]
FORESTS = [models.forest() for _ in range(3)]
BDT = Model(models.chain(*FORESTS, names=NAMES, classes=("b", "s"), key=["event"], missing=(-999,)))
JETS = Model(models.cpp_chains()["jets"])


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("xml"), {}
    for name, chain in CHAINS.items():
        X = check_matrix(chain, np.float32)
        found[name] = Model(chain).export(folder / f"{name}.xml"), X[~np.isnan(X).any(axis=1)]
    return found


@pytest.fixture(scope="module")
def answers(exports, tmp_path_factory):
    """Start ROOT once, for all tests."""
    folder = tmp_path_factory.mktemp("root")
    write_table(folder / "events.root", EVENTS, "Events")
    apply(BDT, str(folder / "events.root"), folder / "scores.root")
    BDT.export(folder / "bdt.xml", check=False)
    jobs = {"reader": {}, "formulas": FORMULAS, "calls": {}}
    for name, model in (("bdt", BDT), ("jets", JETS)):
        usage = model.export(folder / f"{name}.h", check=False).usage
        jobs["calls"][name] = usage[1].removeprefix("From branches: ")
    for name, (exported, X) in exports.items():
        task = {0: "Regression", 2: "MVA"}.get(len(CHAINS[name].classes), "Multiclass")
        job = {"path": str(exported.files[0]), "task": task, "rows": X.tolist()}
        jobs["reader"][name] = job | {"names": CHAINS[name].recipe.names}
    (folder / "jobs.json").write_text(json.dumps(jobs))
    script = Path(__file__).with_name("in_root.py")
    subprocess.run(["micromamba", "run", "-p", PREFIX, "python", script], cwd=folder, check=True)
    return json.loads((folder / "answers.json").read_text())


@pytest.mark.parametrize("name", CHAINS)
def test_tmvas_reader_gives_our_score(exports, answers, name):
    exported, X = exports[name]
    expected = Model(CHAINS[name]).predict(X)
    response = np.reshape(answers["reader"][name], expected.shape)
    assert_allclose(models.stated_score(exported, response), expected, rtol=1e-5, atol=1e-5)


def test_the_header_works_in_define(answers):
    assert_allclose(answers["frame"]["from_header"], BDT.predict(EVENTS), rtol=1e-12)
    assert_allclose(answers["frame"]["jets"], ak.flatten(JETS.predict(EVENTS)), rtol=1e-12)


def test_each_event_is_read_from_its_folds_file(answers):
    assert_allclose(answers["frame"]["from_reader"], BDT.predict(EVENTS), atol=1e-6)


def test_the_scores_are_a_friend_tree(answers):
    assert answers["frame"]["n_same_event"] == N
    assert_allclose(answers["frame"]["from_friend"], BDT.predict(EVENTS), rtol=1e-6)


def test_expressions_match_ttreeformula(answers):
    columns = {name: ak.Array(values) for name, values in RECORDED["events"].items()}
    for text, theirs in answers["formulas"].items():
        ours = parse(text).evaluate(columns, len(theirs))
        if isinstance(ours, np.ndarray):
            theirs = [values or [np.nan] for values in theirs]
        assert_allclose(ak.ravel(ours).to_numpy(), np.concatenate(theirs), rtol=1e-9, err_msg=text)
