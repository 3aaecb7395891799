import json

import numpy as np
import pytest
import uproot

import hepmva
from hepmva.demos import demo_study
from hepmva.demos import jets as demo


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return demo_study("jets", tmp_path_factory.mktemp("jets"))


def test_the_sample_is_small_in_its_windows_and_has_matched_spectra(study):
    assert demo.SAMPLE.stat().st_size < 3_000_000
    with uproot.open(study.samples[0].files[0]) as file:
        w, qcd = (
            file[name].arrays(["event", "pt", "trimmed_mass", "weight"], library="np")
            for name in ("W", "QCD")
        )
    assert not set(w["event"]) & set(qcd["event"])
    for rows in w, qcd:
        assert len(rows["pt"]) == 2500
        assert abs(rows["trimmed_mass"] - 80).max() < 15
        np.testing.assert_allclose(
            np.histogram(rows["pt"], 10, (250, 300), weights=rows["weight"])[0], 250
        )
    assert np.median(w["trimmed_mass"]) == pytest.approx(80.4, abs=3)  # Trimming costs some.


def test_the_taggers_are_judged_together_and_saved(study, tmp_path, monkeypatch):
    """The Fisher discriminant stands in for the networks, which have their own tests."""
    monkeypatch.setitem(
        demo.OTHER_STUDIES["particles"], "methods", {"deepsets": {"method": "fisher"}}
    )
    monkeypatch.setattr("hepmva.report.write_report", lambda results, folder: None)
    methods = {name: {"method": "fisher", "shrinkage": 0.5} for name in ("cnn", "fisher_jet")}
    result = demo.train(study.replace(methods=methods, folds=2), tmp_path)
    figures = json.loads((tmp_path / "results.json").read_text())
    auc = {name: one["auc"] for name, one in (figures["methods"] | figures["references"]).items()}
    assert 0.75 < auc["tau21"] < auc["mass_tau21"] < auc["bdt"]
    assert auc["tau21"] < auc["fisher_jet"]
    assert len(result.results.picture("AUC inside the windows").rows) == 4
    [effects] = result.results.picture("The Fisher jet").values
    assert effects[4:8, 12].sum() > 0  # A W's second prong lies about 2 m / pT from the first.
    assert np.unravel_index(abs(effects).argmax(), effects.shape)[1] == 12  # No stray pixel.
    [correlations] = result.results.picture("Each pixel's correlation with the CNN").values
    assert correlations[4:8, 12].max() > 0.2
    with uproot.open(study.samples[0].files[0]) as file:
        scores = hepmva.load(tmp_path / "fisher_jet.mva").predict(
            file["W"].arrays(["event", "image"])
        )
    np.testing.assert_allclose(scores, result.scores["score_fisher_jet"][:2500])
    assert hepmva.Study.load(tmp_path / "studies" / "image.toml").images == ["image"]
