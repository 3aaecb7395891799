import numpy as np
import pytest

import hepmva
from hepmva.diagnostics import decision_boundary
from hepmva.diagnostics.members import ensemble_boundary

X = np.random.default_rng(0).normal(size=(300, 2))
TWO, THREE = np.arange(300) % 2, np.arange(300) % 3
X += np.column_stack([TWO, THREE])
ENSEMBLES = [
    (hepmva.GradientBoostingClassifier(learning_rate=0.3), TWO),
    (hepmva.GradientBoostingClassifier(learning_rate=0.3, multi_target="separate"), THREE),
    (hepmva.GradientBoostingRegressor(learning_rate=0.3), X[:, 0] ** 2),
    (hepmva.AdaBoostClassifier(), TWO),
    (hepmva.RandomForestClassifier(), THREE),
    (hepmva.BaggingClassifier(hepmva.FisherDiscriminant()), TWO),
]


@pytest.mark.parametrize(("ensemble", "y"), ENSEMBLES)
def test_the_first_members_are_the_ensemble_trained_with_so_many(ensemble, y):
    short = decision_boundary(ensemble.set_params(n_estimators=3).fit(X, y), X, y)
    before = ensemble.set_params(n_estimators=6).fit(X, y).predict(X)
    part = ensemble_boundary(ensemble, X, y, members=range(3))
    np.testing.assert_allclose(part.scores, short.scores, atol=1e-6)
    np.testing.assert_array_equal(ensemble.predict(X), before)


def test_a_forest_is_the_mean_of_its_single_trees():
    forest = hepmva.RandomForestRegressor(n_estimators=4).fit(X, X[:, 0])
    trees = [ensemble_boundary(forest, X, X[:, 0], members=k).scores for k in range(4)]
    assert not np.allclose(trees[0], trees[1])
    np.testing.assert_allclose(np.mean(trees, axis=0), decision_boundary(forest, X, X[:, 0]).scores)


@pytest.mark.parametrize("members", [4, -1, range(0), range(5), range(0, 4, 2), [0, 1], 1.0])
def test_members_that_do_not_exist_are_refused(members):
    forest = hepmva.RandomForestClassifier(n_estimators=4).fit(X, TWO)
    with pytest.raises(hepmva.HepmvaError, match="from 0 to 3"):
        ensemble_boundary(forest, X, TWO, members=members)


@pytest.mark.parametrize(
    "method", [hepmva.DecisionTreeRegressor(), hepmva.AdaBoostRegressor(n_estimators=3)]
)
def test_what_is_no_sum_of_members_is_refused(method):
    with pytest.raises(hepmva.HepmvaError, match="added or averaged"):
        ensemble_boundary(method.fit(X, X[:, 0]), X, X[:, 0], members=0)
