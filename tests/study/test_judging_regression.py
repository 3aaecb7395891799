import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor
from toy_outcomes import calorimeter, regression

from hepmva.study.judging import judge
from hepmva.study.outcome import Target


def test_a_calibration_is_judged_before_and_after():
    outcome = calorimeter(20_000)
    results = judge(outcome)
    figures = json.loads(results.to_json())
    before, after = figures["targets"]["energy"]["baseline"], figures["methods"]["linear"]
    assert before["fractional"]["bias"] == pytest.approx(-0.2, abs=0.002)
    assert before["fractional"]["central68"] == pytest.approx(0.05 / 0.8, rel=0.03)
    assert before["profiles"]["eta"]["rms"] == pytest.approx([0.05 / 0.8] * 12, rel=0.08)
    assert before["profiles"]["truth"]["x"] == pytest.approx(np.linspace(54, 146, 12), abs=1.5)
    errors = outcome.methods[0].scores - outcome.y
    assert after["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert after["relative_rmse"] == pytest.approx(after["rmse"] / outcome.y.std())
    assert abs(after["fractional"]["bias"]) < 0.01
    assert [row[0] for row in results.comparison.rows] == ["linear", "raw (before)"]
    assert len(results.picture("energy: bias against eta").series) == 2


def test_a_correction_that_does_harm_is_a_warning():
    outcome = calorimeter()
    baseline = outcome.y[:, 0] * 1.001
    baseline[:5] = np.nan
    results = judge(replace(outcome, targets=[Target(name="energy", baseline=baseline)]))
    assert results.verdict[1].level == "warning"
    assert "does not lower" in results.verdict[1].text


def test_signed_weights_enter_the_errors():
    outcome = calorimeter()
    weights = np.random.default_rng(1).normal(1, 1, len(outcome.y))
    errors = (outcome.methods[0].scores - outcome.y)[:, 0]
    figures = judge(replace(outcome, weights=weights)).to_dict()["methods"]["linear"]
    assert figures["bias"] == pytest.approx(np.average(errors, weights=weights))
    assert figures["rmse"] ** 2 == pytest.approx(np.average(errors**2, weights=weights))


def test_several_targets_with_shared_noise_and_gaps():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(5000, 2)), rng.normal(size=(5000, 2))
    y = np.column_stack([X[:, 0] + noise[:, 0], 100 * (X[:, 1] + noise[:, 0]), noise[:, 1]])
    outcome = regression(X, np.column_stack([y, np.ones(5000)]))
    outcome.y[::10, 0] = np.nan
    results = judge(outcome)
    figures = json.loads(results.to_json())
    linear = figures["methods"]["linear"]
    errors = [one["relative_rmse"] for one in linear["targets"].values()]
    assert errors[:3] == pytest.approx([0.5**0.5, 0.5**0.5, 1], abs=0.02)
    assert errors[3] is None
    assert linear["relative_rmse"] == pytest.approx(np.mean(errors[:3]))
    assert figures["targets"]["t0"]["missing"] == 500
    assert figures["target_correlations"][0][1] == pytest.approx(0.5, abs=0.04)
    assert linear["prediction_correlations"][0][1] == pytest.approx(0, abs=0.06)
    assert linear["residual_correlations"][0][1] == pytest.approx(1, abs=0.01)
    assert any("no better than the mean: t2" in one.text for one in results.verdict)


def test_a_memorising_tree_is_flagged():
    toy = calorimeter()
    outcome = regression(toy.X, toy.y, {"tree": DecisionTreeRegressor(random_state=0)})
    tree = judge(outcome).to_dict()["methods"]["tree"]
    assert tree["overtraining"]["flagged"]
    assert tree["train_relative_rmse"] == 0
    assert not judge(toy).to_dict()["methods"]["linear"]["overtraining"]["flagged"]
