import numpy as np
import pandas as pd
import pytest
from methods.gaussians import gaussians, signs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn import decomposition, preprocessing

import hepmva
from hepmva.errors import HepmvaError
from hepmva.methods.transforms.steps import TRANSFORMS
from hepmva.metrics import roc_auc


def skewed(n=5000):
    X = np.random.default_rng(0).normal(size=(n, 3)) @ [[1, 0.5, 0.2], [0, 1, 0.6], [0, 0, 1]]
    return np.column_stack([np.exp(X[:, 0] / 2), 100 + 10 * X[:, 1], X[:, 2]])


def applied(transforms, X, weights=None, new=None):
    fit = hepmva.Transformed(hepmva.NaiveBayes(0.1), transforms)
    return fit.fit(X, np.arange(len(X)) % 2, weights).transform_inputs(X if new is None else new)


@pytest.mark.parametrize(
    ("name", "twin", "tolerance"),
    [
        ("standardise", preprocessing.StandardScaler(), 1e-9),
        ("normalize", preprocessing.MinMaxScaler((-1, 1)), 1e-9),
        ("flatten", preprocessing.QuantileTransformer(), 0.005),
    ],
)
def test_agrees_with_scikit_learn(name, twin, tolerance):
    X = skewed()
    X[::10, 1] = np.nan
    new = X[:500] * 1.2
    assert_allclose(applied(name, X, new=new), twin.fit(X).transform(new), atol=tolerance)


def test_gaussianise_follows_the_net_density():
    rng = np.random.default_rng(0)
    x = np.exp(np.r_[rng.normal(size=20_000), rng.normal(1, 0.3, 10_000)])[:, None]
    weights, grid = np.r_[np.ones(25_000), -np.ones(5000)], np.linspace(-2.5, 2.5, 21)[:, None]
    assert_allclose(applied("gaussianise", x, weights, np.exp(grid)), grid, atol=0.09)
    assert_allclose(applied("flatten", x, weights, np.exp(grid)), norm.cdf(grid), atol=0.01)


def test_a_spike_stands_at_its_middle_and_apart_from_its_neighbours():
    x = np.r_[np.zeros(600), np.linspace(30, 90, 400)][:, None]
    found = applied("flatten", x, new=[[0], [30], [60], [np.inf]])
    assert_allclose(found[:, 0], [0.3, 0.6, 0.8, 1], atol=0.002)


def test_decorrelate_and_pca_under_signed_weights():
    X, weights = skewed(), signs(5000, True)

    def covariance(Z):
        return (Z.T * weights) @ Z / weights.sum()

    white = applied("decorrelate", X, weights)
    assert_allclose(covariance(white), np.eye(3), atol=1e-9)
    assert (np.corrcoef(white.T, X.T).diagonal(3) > 0.85).all()
    rotated = covariance(applied("pca", X, weights))
    assert_allclose(rotated, np.diag(np.sort(rotated.diagonal())[::-1]), atol=1e-9)


def test_transforms_let_naive_bayes_use_correlations():
    X, y, truth = gaussians(8000, 2)
    X = np.exp(X @ [[1, 1], [0, 0.3]] / 3)
    X[:, 1] = X[:, 1] / X[:, 0] ** 2
    lost = [
        roc_auc(y, truth) - roc_auc(y, method.fit(X, y).predict_proba(X)[:, 1])
        for method in (
            hepmva.NaiveBayes(),
            hepmva.Transformed(hepmva.NaiveBayes(), ["gaussianise", "decorrelate"]),
        )
    ]
    assert lost[1] < 0.01 < lost[0]


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("method", [hepmva.LinearRegression(), hepmva.NaiveBayes(), hepmva.PCA(1)])
def test_saves_as_one_model_with_untidy_columns(name, method, tmp_path):
    table = pd.DataFrame(skewed(300), columns=["pt", "mass", "eta"]).assign(run=1.0, none=np.nan)
    table["kind"] = np.resize(["e", "mu", "tau"], 300)
    table.loc[::7, "mass"], table.loc[3, "pt"] = np.nan, np.inf
    fit = hepmva.Transformed(method, [name]).fit(table, table.kind == "mu")
    hepmva.save(fit, tmp_path / "model.mva")
    found = hepmva.load(tmp_path / "model.mva").predict(table)
    assert_array_equal(found, fit.estimator_._score(fit.transform_inputs(table)))
    assert fit.pictures()
    if hasattr(fit, "predict"):
        assert_allclose(fit.predict(table), table.kind == "mu", atol=1e-6)


def test_pictures_name_the_transformed_variables():
    X, y, _ = gaussians(200, 2)
    fit = hepmva.Transformed(hepmva.FisherDiscriminant(), ["flatten", "decorrelate"]).fit(X, y)
    assert "decorrelate(flatten(pt))" in fit.pictures(["pt", "eta"])[0].labels
    assert not hasattr(fit, "feature_importances_")


def test_a_misspelt_transform_is_refused_before_any_data():
    with pytest.raises(HepmvaError, match="Did you mean 'decorrelate'"):
        hepmva.Transformed(hepmva.NaiveBayes(), ["decorelate"]).check_options()


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"n_components": 2, "whiten": True}, {"n_components": 0.8}]
)
def test_pca_agrees_with_scikit_learn(standardize, options):
    X = skewed(500)
    scaler = preprocessing.StandardScaler(with_std=standardize).fit(X)
    twin = decomposition.PCA(**options).fit(scaler.transform(X))
    ours = hepmva.PCA(standardize=standardize, **options).fit(X)
    for name in ("components_", "explained_variance_", "explained_variance_ratio_"):
        assert_allclose(getattr(ours, name), getattr(twin, name), atol=1e-8)
    components = twin.transform(scaler.transform(X))
    assert_allclose(ours.transform(X), components, atol=1e-8)
    restored = scaler.inverse_transform(twin.inverse_transform(components))
    assert_allclose(ours.inverse_transform(components), restored, atol=1e-7)


def test_pca_cancels_negative_weights():
    X = skewed(500)
    extra = np.random.default_rng(1).normal(100, 5, (100, 3))
    signed = hepmva.PCA().fit(np.r_[X, extra, extra], sample_weight=np.repeat([1, -1], [600, 100]))
    assert_allclose(signed.transform(X), hepmva.PCA().fit(X).transform(X), atol=1e-8)
    assert_allclose(signed.pictures()[0].series[0].y, signed.explained_variance_ratio_)
