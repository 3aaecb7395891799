"""Reweighting one sample to another, and its closure test."""

import numpy as np
import pandas as pd
import pytest

import hepmva
from hepmva import HepmvaError, Study
from hepmva.diagnostics.closure import closure_test
from hepmva.methods.reweighting import Reweighter

SHIFT = 0.5


def samples(n_events, seed=0):
    """The target is shifted in x. Negative weights cancel a bump in the original."""
    rng = np.random.default_rng(seed)
    n_bump = n_events // 4
    original = np.vstack([rng.normal(size=(n_events, 2)), rng.normal(1, 0.5, (n_bump, 2))])
    weights = np.r_[np.ones(n_events + n_bump // 2), -np.ones(n_bump // 2)] * 1e-6
    target = rng.normal([SHIFT, 0], size=(n_events, 2))
    return *(pd.DataFrame(one, columns=["x", "z"]) for one in (original, target)), weights


def true_factors(table):
    return np.exp(SHIFT * table.x - SHIFT**2 / 2)


def test_factors_are_the_density_ratio_and_close(tmp_path):
    original, target, weights = samples(20_000)
    reweighter = Reweighter().fit(original, target[["z", "x"]], weights)
    assert np.abs(np.log(reweighter.factors_ / true_factors(original))).mean() < 0.08
    assert weights @ reweighter.factors_ == pytest.approx(weights.sum())
    assert closure_test(original, target, reweighter.factors_, weights).closes
    untouched = closure_test(original, target, np.ones(len(original)), weights)
    assert "does not close" in untouched.verdict
    assert "differences remain in x." in untouched.verdict

    reweighter.save(tmp_path / "factor.mva")
    model = hepmva.load(tmp_path / "factor.mva")
    assert model.predict(original) == pytest.approx(reweighter.factors_, rel=1e-12)
    pytest.importorskip("onnxruntime")
    model.export(tmp_path / "factor.onnx")


def test_a_memorising_classifier_cannot_tell_its_own_events():
    rng = np.random.default_rng(1)
    original, target, fresh = rng.normal(size=(3, 3000, 4))
    reweighter = Reweighter(hepmva.RandomForestClassifier(30, min_samples_leaf=3))
    own = reweighter.fit(original, target).predict(original)
    assert np.median(own) == pytest.approx(np.median(reweighter.predict(fresh)), rel=0.06)


def test_closure_sees_a_correlation_and_passes_the_truth():
    rng = np.random.default_rng(2)
    original = rng.normal(size=(5000, 2))
    target = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 5000)
    assert not closure_test(original, target, np.ones(5000)).closes
    for seed in range(10):
        original, target, weights = samples(2000, seed)
        assert closure_test(original, target, true_factors(original), weights).closes


def test_whole_numbers_and_labels_get_the_ratio_of_their_counts():
    rng = np.random.default_rng(3)
    original, target = rng.poisson(3, 20_000), rng.poisson(3.6, 20_000)
    ratios = Reweighter().fit(original, target).predict(np.arange(1, 6))
    assert ratios == pytest.approx(np.exp(-0.6) * 1.2 ** np.arange(1, 6), rel=0.08)
    original, target = ({"kind": rng.choice(["e", "mu"], 5000, p=[p, 1 - p])} for p in (0.5, 0.25))
    ratios = Reweighter().fit(original, target).predict({"kind": np.array(["e", "mu"])})
    assert ratios == pytest.approx([0.5, 1.5], rel=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": {"x": np.ones(5)}}, "target has no column 'z'"),
        ({"target": np.ones((5, 3))}, "target has 3 columns"),
        ({"target_weight": -np.ones(100)}, "weights of the target sum to -100"),
        ({"original_weight": np.ones(3)}, "original_weight has 3 entries"),
    ],
)
def test_faults_are_named(change, message):
    original, target, _ = samples(100)
    with pytest.raises(HepmvaError, match=message):
        Reweighter().fit(**{"original": original, "target": target} | change)


@pytest.mark.parametrize("name", ["a_mc", "z_mc"])
def test_a_study_writes_the_model_of_the_factor(name, tmp_path):
    original, target, weights = samples(5000)
    listed = [
        {"class": name, "table": original.assign(w=weights), "weight": "w"},
        {"class": "data", "table": target},
    ]
    study = Study(samples=listed, methods="linear", reweighting={"original": name})
    results = study.run().results
    assert results.to_dict()["reweighting"]["closes"]
    results.files["reweighter.mva"](tmp_path / "reweighter.mva")
    factors = hepmva.load(tmp_path / "reweighter.mva").predict(original)
    assert np.abs(np.log(factors / true_factors(original))).mean() < 0.05
