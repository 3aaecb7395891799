import numpy as np
import pandas as pd
import pytest
from methods.gaussians import gaussians, shortfall, signs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import discriminant_analysis, linear_model
from sklearn.preprocessing import PolynomialFeatures, scale

import hepmva
from hepmva.errors import HepmvaError


def correlated(n_classes, n=600):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n)
    X = rng.normal(size=(n, 4)) * (1 + y[:, None] / 4) + rng.normal(0, 0.7, (n_classes, 4))[y]
    return X @ rng.normal(size=(4, 4)) * [1, 10, 0.1, 5] + [0, 100, 3, 0], y


@pytest.mark.parametrize("negative", [False, True])
@pytest.mark.parametrize(
    ("estimator", "width"),
    [
        (hepmva.FisherDiscriminant(), 1),
        (hepmva.LogisticRegression(), 1),
        (hepmva.QuadraticDiscriminant(), 1.4),
        (hepmva.LogisticRegression(degree=2), 1.4),
    ],
    ids=repr,
)
def test_reaches_the_optimum_on_gaussians(estimator, width, negative):
    lost_auc, rms_error = shortfall(estimator, 10_000, negative, width=width)
    assert lost_auc < 0.005
    assert rms_error < 0.04


@pytest.mark.parametrize("n_classes", [2, 4])
def test_fisher_agrees_with_scikit_learn(n_classes):
    X, y = correlated(n_classes)
    ours = hepmva.FisherDiscriminant().fit(X, y)
    twin = discriminant_analysis.LinearDiscriminantAnalysis(solver="eigen").fit(X, y)
    assert_allclose(ours.predict_proba(X), twin.predict_proba(X), atol=1e-7)
    assert_allclose(ours.explained_variance_ratio_, twin.explained_variance_ratio_, atol=1e-9)
    centred = twin.transform(X) - twin.transform(X).mean(axis=0)
    assert_allclose(np.abs(ours.transform(X)), np.abs(centred), atol=1e-6)
    assert_allclose((X @ ours.coef_.T + ours.intercept_).squeeze(), ours.decision_function(X))


def test_fisher_direction_under_signed_weights():
    X, y = correlated(2)
    weights = signs(len(y), True) * (1 + y)
    means = [np.average(X[y == c], axis=0, weights=weights[y == c]) for c in (0, 1)]
    residuals = X - np.array(means)[y]
    within = (residuals.T * weights) @ residuals / weights.sum()
    fisher = hepmva.FisherDiscriminant().fit(X, y, weights)
    assert_allclose(fisher.coef_[0], np.linalg.solve(within, means[1] - means[0]), rtol=1e-5)
    assert np.corrcoef(fisher.transform(X)[:, 0], fisher.decision_function(X))[0, 1] > 0.999


def test_shrinkage_helps_with_few_events():
    lost = {
        shrinkage: shortfall(hepmva.FisherDiscriminant(shrinkage=shrinkage), 60, 0, n_variables=40)
        for shrinkage in (None, "auto")
    }
    assert lost["auto"][0] < lost[None][0] - 0.03
    assert hepmva.FisherDiscriminant(shrinkage="auto").fit(*correlated(2)).shrinkage_ < 0.03


def test_fisher_ranks_variables_and_draws_their_coefficients():
    X, y, _ = gaussians(4000, 1)
    X = np.column_stack([np.random.default_rng(5).normal(size=4000), 1000 * X, np.ones(4000)])
    fisher = hepmva.FisherDiscriminant().fit(X, y)
    assert_allclose(fisher.feature_importances_, [0, 1, 0], atol=0.05)
    assert fisher.pictures(["noise", "mass", "run"])[0].labels == ["mass", "noise"]


@pytest.mark.parametrize(
    "name", ["FisherDiscriminant", "QuadraticDiscriminant", "LogisticRegression"]
)
def test_collinear_and_separating_columns(name):
    X, y = correlated(2)
    plain = getattr(hepmva, name)().fit(X, y).predict_proba(X)
    wider = np.column_stack([X, X[:, 0] + X[:, 1]])
    assert_allclose(getattr(hepmva, name)().fit(wider, y).predict_proba(wider), plain, atol=0.02)
    given_away = np.column_stack([X, y])
    assert getattr(hepmva, name)().fit(given_away, y).score(given_away, y) == 1


@pytest.mark.parametrize("reg_param", [0, 0.3])
def test_qda_agrees_with_scikit_learn(reg_param):
    X, y = correlated(3, 6000)
    twin = discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=reg_param, tol=1e-12)
    expected = twin.fit(scale(X), y).predict_proba(scale(X))
    ours = hepmva.QuadraticDiscriminant(reg_param=reg_param).fit(X, y)
    assert_allclose(ours.predict_proba(X), expected, atol=1e-3)


def test_a_value_missing_in_one_class_only_does_not_bias_qda():
    X, y, truth = gaussians(4000)
    X[0, 0] = np.nan
    found = hepmva.QuadraticDiscriminant().fit(X, y).predict_proba(X)[:, 1]
    assert abs(np.mean(found - truth)) < 0.01


def test_qda_names_the_class_with_a_negative_variance():
    X, y, _ = gaussians(200, width=10)
    X[0, 2] = 20
    with pytest.raises(HepmvaError, match="'x2' a negative variance in class 0"):
        hepmva.QuadraticDiscriminant().fit(X, y, np.r_[-1, np.ones(199)])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_logistic_regression_agrees_with_scikit_learn(n_classes, l1_ratio):
    X, y = correlated(n_classes)
    twin = linear_model.LogisticRegression(
        C=0.05, l1_ratio=l1_ratio, solver="saga", tol=1e-9, max_iter=5000, random_state=0
    ).fit(scale(X), y)
    ours = hepmva.LogisticRegression(C=0.05, l1_ratio=l1_ratio).fit(X, y)
    assert_allclose(ours.predict_proba(X), twin.predict_proba(scale(X)), atol=1e-4)
    assert_array_equal(ours.coef_ == 0, twin.coef_ == 0)


def test_a_large_logistic_fit_zeroes_the_signed_gradient():
    X, y, _ = gaussians(100_000)
    weights = signs(len(y), True)
    fit = hepmva.LogisticRegression(n_jobs=1).fit(X, y, weights)
    assert_allclose(weights * (fit.predict_proba(X)[:, 1] - y) @ X / len(y), 0, atol=1e-4)
    assert_array_equal(hepmva.LogisticRegression(n_jobs=3).fit(X, y, weights).coef_, fit.coef_)


def test_a_negative_event_cannot_drive_a_logistic_fit_to_infinity():
    X, y = np.array([[-2, -1, 1, 2, 1.5, -3]]).T, [0, 0, 1, 1, 0, 0]
    fit = hepmva.LogisticRegression(C=np.inf).fit(X, y, [1, 1, 1, 1, -1, 1])
    assert 0 < fit.coef_[0, 0] < 3
    assert "L2 penalty was raised" in fit.notes_[0]


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (0.3, 0.5), (0.3, 1)])
def test_linear_regression_agrees_with_scikit_learn(alpha, l1_ratio):
    X, y = correlated(3)
    targets, weights = np.column_stack([y, X[:, 0] - y]), np.resize([1, 2, 4], len(y))
    twin = linear_model.ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-12, max_iter=10**5)
    twin = twin if alpha else linear_model.LinearRegression()
    Z = X / np.sqrt(np.cov(X.T, aweights=weights, bias=True).diagonal())
    ours = hepmva.LinearRegression(alpha=alpha, l1_ratio=l1_ratio).fit(X, targets, weights)
    assert_allclose(ours.predict(X), twin.fit(Z, targets, weights).predict(Z), atol=1e-5)


def test_polynomial_coefficients_are_in_the_inputs_units():
    X = np.random.default_rng(0).normal([5, -2], [2, 0.5], (200, 2))
    coefficients = np.arange(1.0, 10)
    y = 7 + PolynomialFeatures(3, include_bias=False).fit_transform(X) @ coefficients
    fit = hepmva.LinearRegression(degree=3).fit(X, y, variables=["a", "b"])
    assert fit.terms_[:7] == ["a", "b", "a^2", "a * b", "b^2", "a^3", "a^2 * b"]
    assert_allclose([fit.intercept_, *fit.coef_], [7, *coefficients], rtol=1e-6)


def test_basis_expressions_are_fitted_and_saved(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"pt": rng.uniform(1, 90, 300), "phi": rng.uniform(-3, 3, 300)})
    y = 1 + 2 * np.log(table.pt) - 3 * np.cos(table.phi) * np.log(table.pt)
    fit = hepmva.LinearRegression(basis=["L := log(pt)", "L*cos(phi)"]).fit(table, y)
    assert fit.terms_ == ["pt", "phi", "L", "L*cos(phi)"]
    assert_allclose(fit.coef_, [0, 0, 2, -3], atol=1e-9)
    table.loc[0, "pt"] = -1
    hepmva.save(fit, tmp_path / "fit.mva")
    assert np.isfinite(fit.predict(table)).all()
    assert_array_equal(hepmva.load(tmp_path / "fit.mva").predict(table), fit.predict(table))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"basis": ["log(x_0)"]}, "Did you mean 'x0'"),
        ({"basis": ["x0 +"]}, "x0 +"),
        ({"basis": ["Entry$"]}, "cannot use Entry"),
        ({"basis": "x0"}, "basis"),
        ({"degree": 10}, "limit is 2,000"),
    ],
)
def test_bad_terms_are_refused(options, message):
    with pytest.raises(HepmvaError, match=message):
        hepmva.LogisticRegression(**options).fit(*gaussians(50, 8)[:2])
