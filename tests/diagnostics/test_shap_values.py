from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hepmva
from hepmva import HepmvaError
from hepmva.diagnostics.shap import shap_values


def sample(n=300, seed=0, n_classes=2):
    """Column 1 has missing values, column 3 is a category, and a tenth of the weights subtract."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 4))
    X[:, 3] = random.integers(5, size=n)
    truth = X[:, 0] * X[:, 1] + np.isin(X[:, 3], (1, 4)) + X[:, 2] + random.normal(0, 0.3, n)
    X[random.random(n) < 0.2, 1] = np.nan
    y = np.argsort(np.argsort(truth)) * n_classes // n
    return X, y, np.where(random.random(n) < 0.1, -1, random.random(n) + 0.5)


def goes_left(forest, node, x):
    number = forest.category_set[node]
    inside = x <= forest.threshold[node]
    if number >= 0:
        inside = np.isin(x, forest.categories[slice(*forest.set_starts[number : number + 2])])
    return np.where(np.isnan(x), forest.missing_left[node], inside)


def expectation(forest, row, known, background, weights):
    def below(node, weights):
        feature, child = forest.feature[node], forest.child[node]
        if feature < 0:
            return forest.values[child]
        left = goes_left(forest, node, background[:, feature])
        sides = weights * left, weights * ~left
        if feature in known:
            side = 1 - int(goes_left(forest, node, row[feature]))
            return below(child + side, sides[side])
        covers = np.clip([side.sum() for side in sides], 0, None)
        shares = covers / covers.sum() if covers.any() else (0.5, 0.5)
        return sum(shares[side] * below(child + side, sides[side]) for side in (0, 1))

    margins = forest.baseline.copy()
    for root, output in zip(forest.roots, forest.outputs, strict=True):
        margins[output : output + forest.values.shape[1]] += below(root, weights)
    return margins


def brute_force(forest, row, background, weights):
    m = len(row)
    subsets = [frozenset(one) for size in range(m + 1) for one in combinations(range(m), size)]
    worth = {one: expectation(forest, row, one, background, weights) for one in subsets}
    return [
        sum((worth[s | {i}] - worth[s]) / m / comb(m - 1, len(s)) for s in subsets if i not in s)
        for i in range(m)
    ]


MODELS = [
    (hepmva.GradientBoostingClassifier(3, max_depth=5, min_samples_leaf=5), 2),
    (hepmva.GradientBoostingClassifier(2, max_depth=3, multi_target="separate"), 3),
    (hepmva.RandomForestClassifier(2, max_depth=9, min_samples_leaf=5), 3),
    (hepmva.GradientBoostingRegressor(2, max_depth=1), 9),
    (hepmva.GradientBoostingRegressor(1, min_samples_leaf=1000), 9),
]


@settings(max_examples=15)
@given(st.sampled_from(MODELS), st.integers(0, 100), st.sampled_from([12, 300]))
def test_values_are_shapleys(case, seed, n_background):
    model, n_classes = case
    X, y, weights = sample(seed=seed, n_classes=n_classes)
    forest = model.set_params(categorical_features=[3]).fit(X, y, weights).form_
    background = X[:n_background], weights[:n_background]  # A small one leaves nodes empty.
    found = shap_values(model, X, *background, n_jobs=2)
    total = (found.baseline + found.values.sum(axis=1)).reshape(len(X), -1)
    assert total == pytest.approx(forest.margins(X), abs=1e-10)
    for row in (np.isnan(X[:, 1]).argmax(), 299):
        wanted = np.array(brute_force(forest, X[row], *background))
        assert found.values[row].reshape(4, -1) == pytest.approx(wanted, abs=1e-10)


def test_a_loaded_lightgbm_model_gets_lightgbms_values(tmp_path):
    lightgbm = pytest.importorskip("lightgbm")
    X, y, _ = sample(2000)
    theirs = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)
    theirs.fit(X, y, categorical_feature=[3]).booster_.save_model(tmp_path / "model.txt")
    wanted = theirs.predict(X[:200], pred_contrib=True)
    for model in (theirs, hepmva.load(tmp_path / "model.txt")):
        found = shap_values(model, X[:200], X)
        assert np.column_stack([found.values, found.baseline]) == pytest.approx(wanted, abs=1e-10)


def test_events_that_cancel_change_nothing():
    X, y, _ = sample()
    model = hepmva.GradientBoostingClassifier(5).fit(X, y)
    background, weights = np.vstack([X, X[:90], X[:90]]), np.repeat([1, 1, -1], [300, 90, 90])
    found = shap_values(model, X, background, 1e-8 * weights)
    assert found.values == pytest.approx(shap_values(model, X).values)
    assert found.baseline == pytest.approx(np.full(300, model.decision_function(X).mean()))


def test_transforms_of_single_variables_are_seen_through():
    X, y, _ = sample()
    trees = hepmva.GradientBoostingRegressor(5)
    model = hepmva.Transformed(trees, ["standardise", "gaussianise"]).fit(X, y)
    found = shap_values(model, X)
    assert found.baseline + found.values.sum(axis=1) == pytest.approx(model.predict(X))
    for other in (hepmva.Transformed(trees, "pca"), hepmva.FisherDiscriminant()):
        with pytest.raises(HepmvaError, match="need a sum of trees"):
            shap_values(other.fit(X, y), X)
