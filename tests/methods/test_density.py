import numpy as np
import pandas as pd
import pytest
from methods.gaussians import gaussians, shortfall
from numpy.testing import assert_allclose
from scipy.stats import gaussian_kde, norm
from sklearn import naive_bayes, neighbors
from sklearn.preprocessing import StandardScaler

import hepmva
from hepmva.errors import HepmvaError
from hepmva.metrics import roc_auc

CLASSIFIERS = [hepmva.NaiveBayes, hepmva.KNeighborsClassifier, hepmva.KernelDensityClassifier]


@pytest.mark.parametrize("negative", [False, True])
@pytest.mark.parametrize("shape", [{"n_variables": 4}, {"n_variables": 2, "width": 1.4}], ids=str)
@pytest.mark.parametrize("method", CLASSIFIERS)
def test_reaches_the_optimum_on_gaussians(method, shape, negative):
    lost_auc, rms_error = shortfall(method(), 20_000, negative, **shape)
    assert lost_auc < 0.005
    assert rms_error < 0.05


@pytest.mark.parametrize("negative", [False, True])
@pytest.mark.parametrize(
    ("method", "n_events"),
    [(hepmva.KNeighborsClassifier, 100_000), (hepmva.KernelDensityClassifier, 50_000)],
)
def test_unequal_widths_in_four_dimensions_take_the_stated_size(method, n_events, negative):
    lost_auc, _ = shortfall(method(), n_events, negative, n_variables=4, width=1.4)
    assert lost_auc < 0.005


@pytest.mark.parametrize(
    ("name", "tmva_auc"),
    [
        ("FisherDiscriminant", 0.740),
        ("NaiveBayes", 0.746),
        ("KNeighborsClassifier", 0.746),
        ("KernelDensityClassifier", 0.746),
    ],
)
def test_matches_tmva_on_the_terascale_data(public_data, name, tmva_auc):
    train, test = (
        pd.read_csv(public_data / f"hzz4l/terascale/hzz4l_{part}.csv.gz")
        for part in ("train", "test")
    )
    estimator = getattr(hepmva, name)().fit(train.drop(columns="target"), train.target)
    assert roc_auc(test.target, estimator.predict_proba(test)[:, 1]) >= tmva_auc
    if name == "NaiveBayes":
        ranking = list(estimator.feature_names_in_[np.argsort(-estimator.feature_importances_)])
        assert "massjj" in ranking[:3]
        assert "eta4l" in ranking[4:]


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_neighbours_agree_with_scikit_learn(weights):
    X, y, truth = gaussians(1500)
    X *= [1, 100, 0.01, 1]
    y, targets = y + (X[:, 0] > 1), np.column_stack([truth, X[:, 1]])
    X_new = np.r_[X[:5], X[:200] + 0.003]
    Z, Z_new = map(StandardScaler().fit(X).transform, (X, X_new))
    ours = hepmva.KNeighborsClassifier(7, weights=weights).fit(X, y)
    twin = neighbors.KNeighborsClassifier(7, weights=weights).fit(Z, y)
    assert_allclose(ours.predict_proba(X_new), twin.predict_proba(Z_new), atol=1e-5)
    ours = hepmva.KNeighborsRegressor(7, weights=weights).fit(X, targets)
    twin = neighbors.KNeighborsRegressor(7, weights=weights).fit(Z, targets)
    assert_allclose(ours.predict(X_new), twin.predict(Z_new), rtol=1e-4, atol=1e-4)


def test_neighbours_subtract_and_stay_bounded_where_weights_cancel():
    X = np.array([[0, 0.1, 0.2, 0.3, 9, 9.1, 9.2, 9.3, 20, 20.1, 20.2, 20.3]]).T
    y, weights = [1, 2, 3, 1, 5, 5, 6, 6, 0, 0, 0, 0], [2, 2, 2, -1, 1, 1, -1, -0.999, 1, 1, 1, 1]
    found = hepmva.KNeighborsRegressor(4).fit(X, y, weights).predict([[0], [9]])
    assert_allclose(found[0], 11 / 5, rtol=1e-6)
    assert 4 < found[1] < 6


def test_tied_neighbours_in_a_sorted_file_give_the_true_share():
    X, y = np.repeat([0, 1, 0, 1], [300, 100, 100, 300])[:, None], np.repeat([0, 1], 400)
    found = hepmva.KNeighborsClassifier(5).fit(X, y).predict_proba([[0], [1]])
    assert_allclose(found[:, 1], [0.25, 0.75], atol=1e-6)


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_a_faint_signal_is_learnt_as_well(method):
    (X, y, _), (X_new, y_new, truth) = gaussians(4000), gaussians(4000, seed=1)
    found = method().fit(X, y, np.where(y, 1e-5, 1)).predict_proba(X_new)[:, 1]
    assert roc_auc(y_new, found) > roc_auc(y_new, truth) - 0.007
    assert_allclose(found[y_new == 0].mean(), 1e-5, rtol=0.3)


def test_more_neighbours_than_events_are_refused():
    with pytest.raises(HepmvaError, match="only 10 events"):
        hepmva.KNeighborsClassifier(11).fit(*gaussians(10)[:2])


@pytest.mark.parametrize("n_variables", [3, 13])
@pytest.mark.parametrize("method", CLASSIFIERS[1:])
def test_fewer_points_cost_little_and_are_reported(method, n_variables):
    exact, reduced = method(), method(max_points=2000)
    lost = [shortfall(e, 8000, False, n_variables=n_variables)[0] for e in (exact, reduced)]
    assert lost[1] < lost[0] + (0.002 if n_variables == 3 else 0.01)
    assert len(reduced.form_.steps[1].points) < 2200
    assert exact.notes_ == []
    assert ("merged" if n_variables == 3 else "thinned") in reduced.notes_[0]


def test_thinning_keeps_a_rare_class_and_the_yields():
    X = np.random.default_rng(0).normal(size=(20_000, 13))
    kde = hepmva.KernelDensityClassifier(1.0, max_points=1000).fit(X, np.arange(20_000) < 50)
    sums = kde.form_.steps[1].sums
    assert np.count_nonzero(sums[:, 1]) == 50
    assert_allclose(sums.sum(axis=0), [19_950, 50], rtol=0.1)


def test_kde_agrees_with_scikit_learn():
    X, y, _ = gaussians(1000)
    scaler, X_new = StandardScaler().fit(X), X[:100] * 1.5
    twins = [
        neighbors.KernelDensity(bandwidth=0.4).fit(scaler.transform(X[y == c])) for c in (0, 1)
    ]
    densities = np.exp([twin.score_samples(scaler.transform(X_new)) for twin in twins]).T
    found = hepmva.KernelDensityClassifier(0.4).fit(X, y).predict_proba(X_new)
    assert_allclose(found, densities / densities.sum(axis=1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_kde_agrees_with_scipy(rule):
    rng = np.random.default_rng(0)
    x, y, weights = rng.exponential(50, 500), np.arange(500) % 2, rng.uniform(1, 3, 500)
    kde = hepmva.KernelDensityClassifier(rule).fit(x[:, None], y, weights)
    twin, grid = gaussian_kde(x, rule, weights), np.linspace(0, 150, 20)
    assert_allclose(kde.bandwidth_, twin.factor, rtol=1e-6)
    assert_allclose(
        np.exp(kde.log_density(grid[:, None])) @ kde.class_prior_, twin(grid), rtol=0.01
    )


def test_adaptive_kernels_resolve_a_narrow_peak():
    rng = np.random.default_rng(0)
    x, grid = rng.normal(0, np.resize([1, 1, 0.03, 0.03], 4000)), np.linspace(-6, 6, 3000)
    truth = (norm.pdf(grid) + norm.pdf(grid, 0, 0.03)) / 2
    errors = []
    for adaptive in (False, True):
        kde = hepmva.KernelDensityClassifier("scott", adaptive=adaptive)
        density = np.exp(kde.fit(x[:, None], np.arange(4000) % 2).log_density(grid[:, None]))[:, 0]
        assert_allclose(np.trapezoid(density, grid), 1, atol=0.01)
        errors.append(np.mean((density - truth) ** 2))
    assert errors[1] < errors[0] / 2


def test_naive_bayes_agrees_with_scikit_learn():
    X, y, _ = gaussians(30_000, 3, width=1.3)
    y = np.where(np.arange(len(y)) % 4 == 0, 2, y)
    found = hepmva.NaiveBayes().fit(X, y).predict_proba(X)
    assert np.abs(found - naive_bayes.GaussianNB().fit(X, y).predict_proba(X)).mean() < 0.015
    codes = np.digitize(X, [0, 1])
    found = hepmva.NaiveBayes(categorical_features=[0, 1, 2]).fit(codes, y).predict_proba(codes)
    assert_allclose(
        found, naive_bayes.CategoricalNB().fit(codes, y).predict_proba(codes), atol=1e-3
    )


def test_naive_bayes_treats_spikes_and_missing_values_as_values():
    rng = np.random.default_rng(0)
    y, draw = np.arange(20_000) % 2, rng.random(20_000)
    x = np.where(draw < np.where(y, 0.1, 0.4), 0, rng.exponential(100, 20_000))
    x[draw > np.where(y, 0.6, 0.9)] = np.nan
    found = hepmva.NaiveBayes().fit(x[:, None], y).predict_proba([[0], [100], [np.nan]])
    assert_allclose(found[:, 1], [0.2, 0.5, 0.8], atol=0.025)


def test_naive_bayes_ignores_an_unseen_category():
    codes, y = np.array([[0, 0, 0, 2, 2, 2]]).T, [0, 0, 0, 1, 1, 0]
    fit = hepmva.NaiveBayes(categorical_features=[0]).fit(codes, y)
    assert_allclose(fit.predict_proba([[-1], [1], [3], [np.nan]])[:, 1], 1 / 3)
