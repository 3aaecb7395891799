"""Tiny, constant, missing and wildly weighted samples give finite scores in every tree method."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import is_classifier

import hepmva

ESTIMATORS = [
    hepmva.GradientBoostingClassifier(learning_rate=0.5),
    hepmva.GradientBoostingClassifier(4, subsample=0.1, max_leaf_nodes=3, l2_regularization=0),
    hepmva.GradientBoostingRegressor(4, loss="quantile", early_stopping=True),
    hepmva.GradientBoostingRegressor(4, loss="huber", max_bins=2),
    hepmva.DecisionTreeClassifier(criterion="gain_ratio", pruning="pessimistic"),
    hepmva.DecisionTreeClassifier(pruning="reduced_error", categorical_features=[0]),
    hepmva.DecisionTreeRegressor(pruning="cost_complexity"),
    hepmva.PredictiveClusteringTree(f_test=0.5),
    hepmva.ExtraTreesRegressor(3, categorical_features=[0]),
    hepmva.RandomForestClassifier(3, max_samples=0.1),
    hepmva.AdaBoostClassifier(n_estimators=4, algorithm="real"),
    hepmva.AdaBoostRegressor(n_estimators=4),
]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([2, 3, 7, 60, 257]),
    values=st.sampled_from([[1.0], [np.nan], [0, 1, np.nan], [-np.inf, -1e300, 0, 5e-324, np.inf]]),
    spread=st.sampled_from([0, 1, 15]),
    signed=st.booleans(),
)
def test_scores_are_finite(estimator, seed, n_rows, values, spread, signed):
    rng = np.random.default_rng(seed)
    X, y = rng.choice(values, (n_rows, 2)), np.arange(n_rows) % rng.integers(2, 4)
    weights = rng.lognormal(0, spread, n_rows)
    if signed:
        weights[3::4] *= -1
        weights[:3] += np.abs(weights).sum() / 2
    try:
        model = estimator.fit(X, y, weights)
    except hepmva.HepmvaError as error:
        assert "sum" in str(error)  # noqa: PT017
    else:
        scores = model.predict_proba(X) if is_classifier(model) else model.predict(X)
        assert np.isfinite(scores).all()
