import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
import uproot

from hepmva import HepmvaError
from hepmva.demos import demo_study
from hepmva.metrics import roc_auc


def read(folder, name, tree="Events"):
    demo_study(name, folder)
    with uproot.open({folder / f"{name}.root": tree}) as events:
        return events.arrays(library="np")


def test_listing_the_demos_loads_no_heavy_library():
    code = "import sys, hepmva.demos; print({'numpy', 'pydantic', 'uproot'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_misspelt_name_gets_the_nearest(tmp_path):
    with pytest.raises(HepmvaError, match="Did you mean 'showers'"):
        demo_study("shower", tmp_path)


@pytest.mark.parametrize("name", ["gaussians", "calorimeter", "showers"])
def test_a_second_run_writes_the_same_events(name, tmp_path):
    np.testing.assert_equal(read(tmp_path, name), read(tmp_path, name))


@pytest.mark.parametrize("kind", ["text", "root"])
def test_a_file_of_the_user_is_never_overwritten(kind, tmp_path):
    path = tmp_path / "hzz4l.root"
    path.write_text("precious")
    if kind == "root":
        with uproot.recreate(path) as file:
            file["note"] = "precious"
    before = path.read_bytes()
    with pytest.raises(HepmvaError, match="would overwrite"):
        demo_study("hzz4l", tmp_path)
    assert path.read_bytes() == before


def test_hzz4l_sample_is_small_and_has_unique_events_and_a_higgs_peak(tmp_path):
    assert len(files("hepmva.demos").joinpath("hzz4l.root").read_bytes()) <= 3_000_000
    signal, background = (read(tmp_path, "hzz4l", tree) for tree in ("Signal", "Background"))
    events = np.r_[signal["event"], background["event"]]
    assert len(np.unique(events)) == len(events)
    assert np.median(signal["m4l"]) == pytest.approx(125, abs=0.5)


def test_gaussians_optimum_is_a_calibrated_probability(tmp_path):
    events = read(tmp_path, "gaussians")
    bins = (events["optimum"] * 5).astype(int)
    residuals = np.bincount(bins, events["label"] - events["optimum"]) / np.bincount(bins)
    assert np.abs(residuals).max() < 0.025


def test_showers_have_four_correlated_inputs_and_targets(tmp_path):
    events = read(tmp_path, "showers")
    for names in ("abcdefghijklmn", "ABCDEFGHIJKLMN"):
        correlations = np.abs(np.corrcoef([events[name] for name in names]) - np.eye(14))
        assert (correlations.max(axis=1) > 0.85).tolist() == [True] * 4 + [False] * 10


def test_hzz4l_yields_follow_from_the_cross_sections(tmp_path):
    result = demo_study("hzz4l", tmp_path).run()
    outcome, methods = result.outcome, result.figures["methods"]
    for tree in ("Signal", "Background"):
        events, runs = read(tmp_path, "hzz4l", tree), read(tmp_path, "hzz4l", f"{tree}Runs")
        kept = (abs(events["m4l"] - 125) < 10) & (events["Z2_mass"] > 12)
        share = (events["genWeight"] * events["recoWeight"])[kept].sum() / runs["genEventSumw"][0]
        found = outcome.weights[outcome.y == outcome.classes.index(tree.lower())].sum()
        assert found == pytest.approx(140 * runs["crossSection"][0] * share, rel=1e-3)
    assert 0.75 < methods["fisher"]["auc"] < methods["bdt"]["auc"] - 0.02 < 0.85


def test_gaussians_come_near_the_optimum(tmp_path):
    outcome = demo_study("gaussians", tmp_path).run().outcome
    optimum = roc_auc(outcome.y, outcome.references[0].scores)
    gaps = {method.name: optimum - roc_auc(outcome.y, method.scores) for method in outcome.methods}
    assert abs(gaps["qda"]) < 0.001
    assert gaps["bdt"] < 0.01
    assert gaps["fisher"] == max(gaps.values())


def test_calorimeter_correction_removes_the_bias_and_narrows_the_response(tmp_path):
    outcome = demo_study("calorimeter", tmp_path).run().outcome
    before = outcome.targets[0].baseline / outcome.y[:, 0]
    after = outcome.methods[0].scores / outcome.y[:, 0]
    assert before.mean() < 0.8
    assert after.mean() == pytest.approx(1, abs=0.01)
    assert after.std() < 0.6 * before.std() / before.mean()


def test_showers_joint_model_matches_the_separate_ones(tmp_path):
    outcome = demo_study("showers", tmp_path).run().outcome
    errors = {
        method.name: np.mean((method.scores - outcome.y).std(axis=0) / outcome.y.std(axis=0))
        for method in outcome.methods
    }
    assert errors["joint"] < 1.01 * errors["separate"] < errors["pct"] < 0.8
