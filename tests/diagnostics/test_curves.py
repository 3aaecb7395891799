from itertools import count
from typing import ClassVar

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from toy_studies import LeastSquares, SpyClassifier

import hepmva
from hepmva import HepmvaError
from hepmva.diagnostics import trials
from hepmva.diagnostics.boundaries import decision_boundary
from hepmva.diagnostics.curves import learning_curve, validation_curve
from hepmva.diagnostics.diagnosis import diagnose
from hepmva.methods.refitting import with_option


def noisy_plane(n, n_variables, seed=0):
    """Half the variance of the target is noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_variables))
    return X, X[:, 0] + rng.normal(size=n)


def test_learning_curve_of_least_squares_follows_its_formula():
    """With p parameters and n events, the squared errors are σ²(1 - p/n) and σ²(1 + p/(n-p-1))."""
    curve = learning_curve(LeastSquares(), *noisy_plane(6000, 79), sizes=[0.05, 0.2, 1])
    n = np.array(curve.values)
    assert n == pytest.approx([240, 960, 4800], rel=0.02)
    assert curve.training.shape == (3, 5)
    assert curve.training.mean(axis=1) == pytest.approx(np.sqrt((1 - 80 / n) / 2), rel=0.05)
    assert curve.test.mean(axis=1) == pytest.approx(np.sqrt((1 + 80 / (n - 81)) / 2), rel=0.05)


class Recorder(SpyClassifier):
    seen: ClassVar[list] = []

    def _train(self, events):
        self.seen.append(events)
        return super()._train(events)


def test_shares_are_nested_keep_events_whole_and_keep_a_rare_class():
    events = np.repeat(np.arange(1000), 3)
    y = (events < 40).astype(int)
    Recorder.seen.clear()
    X = np.random.default_rng(0).normal(size=(3000, 1))
    learning_curve(Recorder(), X, y, groups=events, sizes=[0.25, 1], folds=2)
    large, other, small, _ = Recorder.seen
    assert set(small.groups) < set(large.groups)
    assert not set(large.groups) & set(other.groups)
    assert set(np.unique(small.groups, return_counts=True)[1]) == {3}
    assert abs(small.y.sum() / 3 - 5) <= 2


def test_validation_curve_finds_the_best_penalty_inside_a_pipeline():
    """The best ridge penalty is the noise's variance over that of the coefficients: 50."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 50))
    y = X @ rng.normal(0, 50**-0.5, 50) + rng.normal(size=150)
    ridge = make_pipeline(StandardScaler(), Ridge())
    curve = validation_curve(ridge, X, y, option="alpha", values=[0.5, 50, 5000])
    assert curve.best == 50
    assert np.all(np.diff(curve.training.mean(axis=1)) > 0)
    assert curve.picture().log_x


def test_an_option_is_set_in_every_category_that_has_it():
    tree = hepmva.Transformed(hepmva.DecisionTreeClassifier(max_depth=9), "pca")
    model = hepmva.Categories([("x0 > 0", tree), (None, hepmva.FisherDiscriminant())])
    assert with_option(model, "max_depth", 2).categories[0][1].estimator.max_depth == 2
    assert tree.estimator.max_depth == 9
    with pytest.raises(HepmvaError, match="max_depth"):
        with_option(model, "maxdepth", 2)


def test_a_size_that_cannot_be_trained_is_noted():
    X, target = noisy_plane(200, 2)
    curve = learning_curve(hepmva.FisherDiscriminant(), X, target > 0, sizes=[0.001, 1])
    assert curve.values == [160]
    assert "0.1% of the events" in curve.notes[0]


def test_the_time_budget_drops_the_smallest_sizes(monkeypatch):
    monkeypatch.setattr(trials, "time", type("Clock", (), {"monotonic": count().__next__}))
    data = noisy_plane(400, 2)
    curve = learning_curve(LeastSquares(), *data, folds=2, time_budget=5.5)
    assert curve.cut_short
    assert curve.values == pytest.approx([100, 200], abs=3)
    assert diagnose(LeastSquares(), *data, folds=2, time_budget=3.5).verdict == "undecided"


@pytest.mark.parametrize(
    ("n_events", "n_variables", "goal", "verdict"),
    [(150, 60, 0.75, "high variance"), (3000, 3, 0.5, "high bias"), (3000, 3, 0.75, "fine")],
)
def test_diagnosis_against_a_goal(n_events, n_variables, goal, verdict):
    diagnosis = diagnose(LeastSquares(), *noisy_plane(n_events, n_variables), goal=goal, sizes=[1])
    assert diagnosis.verdict == verdict
    assert str(diagnosis).startswith(verdict.capitalize())


def test_noise_is_not_fine():
    X, _ = noisy_plane(600, 3)
    diagnosis = diagnose(hepmva.FisherDiscriminant(), X, np.arange(600) % 2, folds=2, sizes=[1])
    assert diagnosis.verdict == "high bias"
    assert "guessing" in diagnosis.reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": [100, 200]}, "shares above 0"),
        ({"folds": 1}, "2 or more"),
        ({"figure": "auc"}, "a regressor"),
        ({"time_budget": 0}, "time budget ran out"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(HepmvaError, match=message):
        learning_curve(LeastSquares(), *noisy_plane(50, 2), **options)


def test_boundary_lies_midway_between_unequal_gaussians():
    rng = np.random.default_rng(0)
    y = np.arange(20_000) % 5 == 0
    table = {name: rng.normal(size=len(y)) + 2 * y for name in "ab"}
    model = hepmva.FisherDiscriminant().fit(table, y)
    found = decision_boundary(model, table, y, variables=["b", "a"])
    (line,) = (one for one in found.picture().series if one.style == "line")
    assert found.is_exact
    assert np.add(line.x, line.y) == pytest.approx(2, abs=0.15)


def test_other_variables_are_averaged_with_signed_weights():
    """The model is expit(a + b + c). The rows at c = 9 cancel, which leaves c = -1."""
    X = np.random.default_rng(0).normal(size=(400, 3))
    X[:, 2], weights = np.repeat([-1, -1, 9, 9], 100), np.repeat([1, 1, -0.1, 0.1], 100)
    y = np.arange(400) % 2
    model = SpyClassifier().fit(X, y, weights)
    found = decision_boundary(model, X, y, weights)
    assert found.scores[..., 1] == pytest.approx(expit(found.x + found.y[:, None] - 1), abs=0.06)
    with pytest.raises(HepmvaError, match="two different"):
        decision_boundary(model, X, y, variables=[0, "x0"])
