"""Gradient boosting against scikit-learn, formulas and known truths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn import ensemble

import hepmva
from hepmva import GradientBoostingClassifier, GradientBoostingRegressor, HepmvaError
from hepmva.methods.trees.boosting import gradients
from hepmva.metrics import roc_auc


def coarse_sample(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4)).round(1)  # So few values that every library bins them alike.
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + rng.normal(0, 0.5, n)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_agrees_with_scikit_learn(n_classes):
    X, y = coarse_sample()
    X[::7, 2] = np.nan
    kind = "Classifier" if n_classes else "Regressor"
    y = np.digitize(y, [-0.5, 0.5][: n_classes - 1]) if n_classes else y
    shared = {"max_depth": 3, "learning_rate": 0.2, "l2_regularization": 1.0, "min_samples_leaf": 1}
    ours = getattr(hepmva, f"GradientBoosting{kind}")(8, **shared).fit(X, y)
    theirs = getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=8, **shared).fit(X, y)
    method = "predict_proba" if n_classes else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-4)


def test_gradient_kernels_follow_their_formulas():
    rng = np.random.default_rng(1)
    margins, weights = rng.normal(0, 8, (3, 700)).astype(np.float32), rng.normal(size=700)
    labels, terms = rng.integers(3, size=700, dtype=np.int32), np.zeros((7, 700), np.float32)
    gradients.softmax_terms(margins, labels, weights, 0, 700, terms)
    p = softmax(margins.astype(float), axis=0)
    assert_allclose(terms[:3], weights * (np.eye(3)[labels].T - p), atol=1e-5)
    assert_allclose(terms[3:6], weights * p * (1 - p), atol=1e-5)
    gradients.logistic_terms(margins[:1], labels % 2, weights, 0, 700, terms[:2])
    p, q = expit(margins[0].astype(float)), expit(-margins[0].astype(float))
    assert_allclose(terms[:2], weights * [np.where(labels % 2, q, -p), p * q], rtol=1e-4)


def test_leaf_quantiles_are_near_the_exact_ones():
    rng = np.random.default_rng(2)
    leaves, residuals = rng.choice([1, 4], 40_000), rng.normal(size=40_000).astype(np.float32)
    residuals[leaves == 4] -= 30
    found = gradients.leaf_quantiles(leaves, 5, residuals, np.ones(40_000), 0.8)
    assert_allclose(found[[1, 4]], norm.ppf(0.8) - [0, 30], rtol=0.03)


def test_defaults_cancel_a_negative_bump():
    rng = np.random.default_rng(3)
    parts = [
        rng.normal(mean, width, (10_000, 6)) for mean, width in [(0.4, 1), (-0.4, 1), (0.4, 0.5)]
    ]
    y, weights = np.repeat([1, 0], [10_000, 20_000]), np.repeat([1, -1], [25_000, 5000])
    model = GradientBoostingClassifier().fit(np.vstack(parts), y, weights)
    X = rng.normal(rng.choice([-0.4, 0.4], (20_000, 1)), 1, (20_000, 6))
    assert np.std(model.predict_proba(X)[:, 1] - expit(0.8 * X.sum(axis=1))) < 0.055


def test_long_signed_regression_does_not_run_away():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(3000, 2))
    y, weights = rng.normal(X[:, 0], 0.3), rng.choice([-1, 1], 3000, p=[0.25, 0.75])
    model = GradientBoostingRegressor(600, learning_rate=0.1).fit(X, y, weights)
    assert np.std(model.predict(X) - X[:, 0]) < 0.6


def test_a_class_of_tiny_weights_is_learned():
    rng = np.random.default_rng(5)
    y = np.arange(8000) % 2
    X = rng.normal(y[:, None], 1, (8000, 2))
    model = GradientBoostingClassifier().fit(X[:4000], y[:4000], np.where(y[:4000], 1e-6, 1))
    assert roc_auc(y[4000:], model.decision_function(X[4000:])) > 0.82  # At best 0.841.


def test_early_stopping_keeps_the_best_round_everywhere(tmp_path):
    X, y = coarse_sample(1000)
    options = {"learning_rate": 0.5, "early_stopping": True, "n_iter_no_change": 20, "tol": 0}
    model = GradientBoostingClassifier(200, **options).fit(X, y > 0)
    losses = model.validation_loss_
    assert model.n_estimators_ == min(losses, key=losses.get) == max(losses) - 20
    hepmva.save(model, tmp_path / "model.mva")
    stages = list(model.staged_predict_proba(X))
    assert len(stages) == model.n_estimators_
    assert_array_equal(hepmva.load(tmp_path / "model.mva").predict(X), stages[-1][:, 1])


def test_the_search_suits_the_depth_to_the_problem():
    rng = np.random.default_rng(6)
    X = rng.normal(size=(4000, 4))
    additive = GradientBoostingRegressor().fit(X, rng.normal(np.sign(X).sum(axis=1)))
    entangled = GradientBoostingRegressor().fit(
        X, rng.normal(3 * np.sign(X[:, :3] + 0.5).prod(axis=1))
    )
    assert additive.max_depth_ == 1
    assert entangled.max_depth_ >= 3


def test_threads_do_not_change_a_sampled_model():
    X, y = coarse_sample(120_000)
    weights = np.random.default_rng(7).normal(1, 1, len(X))
    one, three = (
        GradientBoostingClassifier(4, subsample=0.5, max_features=0.5, n_jobs=n_jobs)
        .fit(X, y > 0, weights)
        .decision_function(X)
        for n_jobs in (1, 3)
    )
    assert_array_equal(one, three)


@pytest.mark.parametrize("constraint", [[0, 0, 1, 0], {"x2": 1}, {2: 1}])
def test_monotone_constraints_hold(constraint):
    X, y = coarse_sample()
    model = GradientBoostingRegressor(40, monotonic_cst=constraint).fit(X, y)
    scan = np.repeat(X[:50], 61, axis=0)
    scan[:, 2] = np.tile(np.linspace(-3, 3, 61), 50)
    steps = np.diff(model.predict(scan).reshape(50, 61))
    assert steps.min() >= -1e-6 < 0.05 < steps.max()


def test_limits_and_penalties_act():
    X, y = coarse_sample()
    few = GradientBoostingRegressor(3, max_leaf_nodes=5).fit(X, y)
    assert len(few.form_.values) == 15
    large = GradientBoostingRegressor(1, min_samples_leaf=200).fit(X, y)
    assert np.bincount(large.form_.leaves(X)).min() >= 200
    flat = GradientBoostingRegressor(3, l1_regularization=1e6).fit(X, y)
    assert_allclose(flat.predict(X), y.mean())


@pytest.mark.parametrize("multi_target", ["joint", "separate"])
@pytest.mark.parametrize(
    ("options", "factor"),
    [
        ({"loss": "squared_error"}, np.exp(0.125)),
        ({"loss": "absolute_error"}, 1),
        ({"loss": "quantile", "quantile": 0.9}, np.exp(0.5 * norm.ppf(0.9))),
        ({"loss": "relative"}, np.exp(-0.125)),
        ({"loss": "huber", "huber_delta": 1000.0}, np.exp(0.125)),
    ],
)
def test_each_loss_finds_its_own_statistic(options, factor, multi_target):
    rng = np.random.default_rng(8)
    x = rng.choice([1.0, 2.0, 5.0], (30_000, 1))
    Y = x * [1, 10] * rng.lognormal(0, 0.5, (len(x), 2))
    model = GradientBoostingRegressor(40, learning_rate=0.4, multi_target=multi_target, **options)
    levels = np.array([[1.0], [2.0], [5.0]])
    assert_allclose(model.fit(x, Y).predict(levels), levels * [1, 10] * factor, rtol=0.03)


def test_the_huber_loss_finds_its_own_minimum():
    rng = np.random.default_rng(9)
    x = np.repeat([0.0, 1.0], 5000)
    y = 5 * x + rng.lognormal(size=len(x))
    model = GradientBoostingRegressor(60, loss="huber", huber_delta=0.5, learning_rate=0.5)
    expected = [
        brentq(lambda m, t=t: np.clip(t - m, -0.5, 0.5).sum(), 0, 9) for t in y.reshape(2, -1)
    ]
    assert_allclose(model.fit(x[:, None], y).predict([[0], [1]]), expected, rtol=1e-3)


def test_bad_options_name_the_cure():
    X, y = coarse_sample(100)
    with pytest.raises(HepmvaError, match="above zero"):
        GradientBoostingRegressor(loss="relative").fit(X, y)
    with pytest.raises(HepmvaError, match="Did you mean 'x1'"):
        GradientBoostingRegressor(monotonic_cst={"X1": 1}).fit(X, y)
    with pytest.raises(HepmvaError, match="two classes or one target"):
        GradientBoostingClassifier(monotonic_cst=[1, 0, 0, 0]).fit(X, np.digitize(y, [0, 1]))
