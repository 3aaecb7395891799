"""Single trees and predictive clustering trees."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.io import arff
from sklearn import tree as theirs
from sklearn.metrics import adjusted_rand_score

import hepmva
from hepmva import DecisionTreeClassifier, DecisionTreeRegressor, PredictiveClusteringTree


def smooth_sample(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3)).astype(np.float32).astype(float)
    return X, X[:, 0] + X[:, 1] ** 2 + rng.normal(0, 0.5, n), rng.uniform(0.5, 2, n)


def noisy_steps(n=3000, seed=1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 3))
    truth = (X[:, 0] > 0) & (X[:, 1] > -0.3)
    return X, truth ^ (rng.random(n) < 0.1), truth


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "limit",
    [{"max_depth": 3}, {"max_leaf_nodes": 9}, {"min_impurity_decrease": 0.01}, {"ccp_alpha": 0.01}],
)
def test_classes_agree_with_scikit_learn(criterion, n_classes, limit):
    X, y, weights = smooth_sample()
    y, X_new = np.digitize(y, [0, 1, 2][: n_classes - 1]), smooth_sample(seed=1)[0]
    ours = DecisionTreeClassifier(criterion=criterion, **limit).fit(X, y, weights)
    twin = theirs.DecisionTreeClassifier(criterion=criterion, **limit).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X_new), twin.predict_proba(X_new), atol=1e-6)


@pytest.mark.parametrize(
    "limit",
    [{"min_samples_leaf": 30}, {"min_samples_split": 200, "max_depth": 4}, {"ccp_alpha": 0.02},
     {"min_impurity_decrease": 0.02}],
)  # fmt: skip
def test_targets_agree_with_scikit_learn(limit):
    (X, y, _), X_new = smooth_sample(), smooth_sample(seed=1)[0]
    ours, twin = DecisionTreeRegressor(**limit), theirs.DecisionTreeRegressor(**limit)
    assert_allclose(ours.fit(X, y).predict(X), twin.fit(X, y).predict(X), atol=1e-12)
    # Two inputs may isolate an outlier equally well, and then the choice is free.
    assert np.isclose(ours.predict(X_new), twin.predict(X_new)).mean() > 0.99


def test_classes_a_billionth_apart_and_xor_are_separated():
    X = np.array([[1.0], [1.0 + 1e-9], [np.nextafter(1.0 + 1e-9, 2)]])
    assert list(DecisionTreeClassifier().fit(X, [0, 1, 0]).predict(X)) == [0, 1, 0]
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert list(DecisionTreeClassifier().fit(X, [0, 1, 1, 0]).predict(X)) == [0, 1, 1, 0]


@pytest.mark.parametrize("criterion", ["gini", "entropy", "gain_ratio"])
def test_the_weather_tree(public_data, criterion):
    days = pd.DataFrame(arff.loadarff(public_data / "uci/weather.nominal.arff")[0]).map(
        bytes.decode
    )
    play = days.pop("play")
    model = DecisionTreeClassifier(criterion=criterion).fit(days, play)
    assert model.to_text().startswith("outlook is overcast: yes (purity 1.00), 28.6% of events")
    assert list(model.predict(days)) == list(play)


@pytest.mark.parametrize("pruning", ["auto", "reduced_error", "pessimistic"])
def test_pruning_removes_noise(pruning):
    (X, y, _), (X_new, _, truth) = noisy_steps(), noisy_steps(seed=2)
    whole = DecisionTreeClassifier(pruning=None).fit(X, y)
    pruned = DecisionTreeClassifier(pruning=pruning, confidence=0.05).fit(X, y)
    assert whole.score(X, y) == 1
    assert pruned.get_n_leaves() < whole.get_n_leaves() / 10
    assert pruned.score(X_new, truth) > 0.98 > 0.92 > whole.score(X_new, truth)


def test_pessimistic_pruning_on_quinlans_figures():
    """Pure leaves of 6, 9 and 1 events are expected to err 3.27 times; one leaf, 2.55 times."""
    X, y = np.repeat([0.0, 1.0, 2.0], [6, 1, 9])[:, None], np.repeat([0, 1, 0], [6, 1, 9])
    assert DecisionTreeClassifier(pruning=None).fit(X, y).get_n_leaves() == 3
    assert DecisionTreeClassifier(pruning="pessimistic").fit(X, y).get_n_leaves() == 1


def test_text_and_rules():
    table = pd.DataFrame({"pt": [1, 2, 3, 4, 5, 6, np.nan, np.nan]})
    model = DecisionTreeRegressor().fit(table, [0, 0, 1, 1, 5, 5, 5, 5])
    assert model.to_text().splitlines() == [
        "pt <= 4.5",
        "|   pt <= 2.5: 0, 25.0% of events",
        "|   pt > 2.5: 1, 25.0% of events",
        "(pt > 4.5 or missing): 5, 50.0% of events",
    ]
    assert model.to_rules()[model.apply(table)[2]] == "if 2.5 < pt <= 4.5 then 1, 25.0% of events"


def test_targets_count_equally_whatever_their_units():
    X, y, _ = smooth_sample()
    Y = np.column_stack([y, X[:, 2]])
    ours = PredictiveClusteringTree(max_depth=4).fit(X, Y * [1, 1e6]).predict(X) / [1, 1e6]
    twin = theirs.DecisionTreeRegressor(max_depth=4).fit(X, Y / Y.std(axis=0))
    assert_allclose(ours, twin.predict(X) * Y.std(axis=0), atol=1e-5)


def test_the_f_test_is_the_analysis_of_variance():
    rng = np.random.default_rng(3)
    x = np.repeat([0.0, 1.0], 20)
    y = rng.normal(0.6 * x)
    p_value = stats.f_oneway(y[:20], y[20:]).pvalue
    sizes = [
        PredictiveClusteringTree(f_test=p_value * f).fit(x[:, None], y).get_n_leaves()
        for f in (0.99, 1.01)
    ]
    assert sizes == [1, 2]


def test_missing_targets_and_several_labels():
    rng = np.random.default_rng(4)
    X = rng.uniform(-1, 1, (2000, 3))
    labels = (X[:, :2] > 0).astype(float)
    model = PredictiveClusteringTree().fit(
        X, np.where(rng.random(labels.shape) < 0.4, np.nan, labels)
    )
    assert model.get_n_leaves() <= 6
    assert np.mean(model.predict(X) == labels) > 0.99


def test_clusters_without_targets(tmp_path):
    rng = np.random.default_rng(5)
    blob = rng.integers(4, size=1000)
    X = rng.normal(np.array([[0, 0], [0, 10], [10, 0], [10, 10]])[blob]) * [1, 1000]
    model = PredictiveClusteringTree(max_leaf_nodes=4).fit(X)
    assert adjusted_rand_score(blob, model.predict(X)) == 1
    assert_allclose(
        model.cluster_centers_[0], X[model.predict_cluster(X) == 0].mean(axis=0), rtol=1e-4
    )
    hepmva.save(model, tmp_path / "tree.mva")
    assert_array_equal(hepmva.load(tmp_path / "tree.mva").extras(X)["cluster"], model.predict(X))
