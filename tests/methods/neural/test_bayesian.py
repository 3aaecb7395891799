import numpy as np
import pytest
from methods.settings import QUICK
from numpy.testing import assert_allclose
from scipy.special import expit

import hepmva
from hepmva.methods.events import Events
from hepmva.methods.neural.bayesian import _thinned

LINEAR = {"hidden_layer_sizes": (), "scaling": "standard", "n_chains": 2, "n_warmup": 60}
LINEAR |= {"n_draws": 400, "n_steps": 7, "n_networks": 800}


def standardised(array):
    return (array - array.mean(axis=0)) / array.std(axis=0)


def test_linear_regression_has_the_gaussian_posterior_of_the_textbook():
    rng = np.random.default_rng(0)
    X = standardised(rng.normal(size=(30, 2)) @ [[1, 0.7], [0, 0.7]])
    y = standardised(X @ [1, -0.5] + rng.normal(size=30))
    design, new = np.column_stack([X, np.ones(30)]), np.array([[0, 0, 1], [2, -2, 1], [3, 3, 1]])
    covariance = np.linalg.inv(design.T @ design / 0.8**2 + np.eye(3) / 0.3**2)
    width = np.sqrt(np.diag(new @ covariance @ new.T))
    fitted = hepmva.BayesianMLPRegressor(**LINEAR, prior_width=0.3, noise=0.8).fit(X, y)
    mean, spread = fitted.predict(new[:, :2], return_std=True)
    assert_allclose((mean - new @ covariance @ design.T @ y / 0.8**2) / width, 0, atol=0.2)
    assert_allclose(spread, width, rtol=0.12)
    assert fitted.r_hat_ < 1.03
    assert fitted.effective_sample_size_ > 200
    assert fitted.n_divergent_ == 0


def test_the_hierarchical_posterior_of_a_classifier_equals_its_integral():
    rng = np.random.default_rng(1)
    x = standardised(rng.normal(size=40))
    y = (rng.random(40) < expit(x)).astype(int)
    slope, bias = np.meshgrid(np.linspace(-3, 6, 300), np.linspace(-3, 3, 100))
    likelihood = expit((2 * y - 1) * (slope[..., None] * x + bias[..., None])).prod(axis=2)
    # A Gaussian whose precision has this Gamma prior is a Cauchy distribution.
    posterior = likelihood / (1 + (slope / 0.2) ** 2) * np.exp(-((bias / 3) ** 2) / 2)
    scores = expit(1.5 * slope + bias)
    mean = np.average(scores, weights=posterior)
    width = np.sqrt(np.average((scores - mean) ** 2, weights=posterior))
    fitted = hepmva.BayesianMLPClassifier(**LINEAR).fit(x[:, None], y)
    found, spread = fitted.predict_proba([[1.5]], return_std=True)
    assert found[0, 1] == pytest.approx(mean, abs=0.25 * width)
    assert spread[0, 1] == pytest.approx(width, rel=0.15)


def test_68_percent_intervals_cover_the_true_curves():
    options = QUICK["BayesianMLPRegressor"] | {"n_warmup": 60, "n_draws": 40, "n_steps": 40}
    grid, rng, covered = np.linspace(-2, 2, 40)[:, None], np.random.default_rng(2), []
    for _ in range(24):
        phase, x = rng.uniform(0, 2 * np.pi), rng.uniform(-2, 2, (100, 1))
        y = rng.normal(np.sin(2 * x[:, 0] + phase), 0.3)
        fitted = hepmva.BayesianMLPRegressor(**options | {"n_networks": 80}).fit(x, y)
        mean, spread = fitted.predict(grid, return_std=True)
        covered.append(np.abs(mean - np.sin(2 * grid[:, 0] + phase)) < spread)
    assert 0.60 < np.mean(covered) < 0.76
    assert fitted.resolution(grid) == pytest.approx(0.3, rel=0.25)


def test_relevance_singles_out_the_input_that_matters_and_the_plot_follows_the_histograms():
    rng = np.random.default_rng(3)
    y = np.arange(1000) % 2
    X = rng.normal(np.outer(y, [0, 2, 0]))
    options = QUICK["BayesianMLPClassifier"] | {"n_warmup": 150, "n_steps": 30}
    fitted = hepmva.BayesianMLPClassifier(**options).fit(X, y)
    assert fitted.relevances_[1] > 0.6
    table, plot, *_ = fitted.pictures(["a", "b", "c"])
    *singles, mean, ratio = plot.series
    assert (plot.x_label, ratio.label, len(singles)) == ("b", "Hs / (Hs + Hb)", 8)
    assert_allclose(mean.y, expit(2 * mean.x - 2), atol=0.06)
    assert np.abs(ratio.y - mean.y).mean() < 0.05
    assert table.rows[0][1] == fitted.r_hat_


def test_negative_weights_widen_the_posterior_by_the_events_that_they_cost():
    rng = np.random.default_rng(4)
    x, y = rng.normal(size=(1000, 1)), rng.normal(size=1000)
    signs = np.where(np.arange(1000) % 4, 1.0, -1.0)  # Worth 250 events.
    fitted = hepmva.BayesianMLPRegressor(**LINEAR, noise=1).fit(x, y, signs)
    assert fitted.predict([[0]], return_std=True)[1] == pytest.approx(250**-0.5, rel=0.15)
    assert "negative weights" in fitted.notes_[0]


def test_a_large_sample_is_thinned_without_bias():
    rng = np.random.default_rng(5)
    x, weights = rng.random((50_000, 1)), rng.lognormal(size=50_000)
    y = (rng.random(50_000) < 0.1 * x[:, 0]).astype(np.int32)
    kept = _thinned(Events(x, y, weights, None, 2, np.zeros(1, bool)), 5000, 0)
    assert len(kept) == 5000
    assert_allclose(np.bincount(kept.y, kept.weights), np.bincount(y, weights), rtol=0.06)
    fitted = hepmva.BayesianMLPClassifier(**QUICK["BayesianMLPClassifier"]).fit(x, y, weights)
    assert "10,000 of the 50,000" in fitted.notes_[0]
    assert fitted.predict_proba([[0.5]])[0, 1] == pytest.approx(0.05, abs=0.012)
