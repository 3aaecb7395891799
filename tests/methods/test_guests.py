import numpy as np
import pytest
from sklearn import ensemble, linear_model, neighbors, pipeline, preprocessing, svm, tree

from hepmva.methods.guests import as_estimator, can_be_saved
from hepmva.metrics import roc_auc

RANDOM = np.random.default_rng(0)
CLASSES = np.arange(600) % 3
X = RANDOM.normal(size=(600, 3)) + CLASSES[:, None]
FOREST = {"n_estimators": 3, "max_depth": 4}


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (tree.DecisionTreeClassifier(), CLASSES),
        (ensemble.RandomForestClassifier(**FOREST), CLASSES > 0),
        (ensemble.ExtraTreesRegressor(**FOREST), X[:, :2] ** 2),
        (ensemble.HistGradientBoostingClassifier(max_iter=2), CLASSES),
        (ensemble.HistGradientBoostingRegressor(max_iter=2), X[:, 0] ** 2),
        (linear_model.LogisticRegression(), CLASSES),
        (linear_model.Ridge(), X[:, 0] ** 2),
    ],
)
def test_a_converted_model_scores_as_its_source(estimator, y):
    guest = as_estimator(estimator).fit(X, y)
    assert can_be_saved(guest.form_)
    probes = RANDOM.normal(size=(300, 3))
    if hasattr(guest.form_, "threshold"):
        cuts = np.repeat(guest.form_.threshold[:, None], 3, axis=1)
        probes = np.vstack([probes, *(np.nextafter(cuts, to) for to in (-9, cuts, 9))])
        probes[:20, 0] = np.nan
    ask = "predict_proba" if hasattr(estimator, "predict_proba") else "predict"
    ours, theirs = (getattr(model, ask)(probes) for model in (guest, guest.estimator_))
    assert ours == pytest.approx(theirs, abs=1e-9)


def test_a_model_that_only_looks_linear_is_not_converted():
    guest = as_estimator(linear_model.PoissonRegressor()).fit(X, CLASSES)
    assert not can_be_saved(guest.form_)
    assert guest.predict(X) == pytest.approx(guest.estimator_.predict(X))


@pytest.mark.parametrize(
    "estimator",
    [
        neighbors.KNeighborsClassifier(30),
        pipeline.make_pipeline(preprocessing.StandardScaler(), svm.LinearSVC()),
    ],
)
def test_tiny_signed_weights_and_missing_values_reach_any_estimator(estimator):
    weights = np.where(RANDOM.random(600) < 0.1, -1e-9, 1e-9) * (1 + CLASSES)
    gappy = np.where(RANDOM.random(X.shape) < 0.02, np.nan, X)
    guest = as_estimator(estimator).fit(gappy, CLASSES > 0, weights)
    assert roc_auc(CLASSES > 0, guest.predict_proba(gappy)[:, 1]) > 0.9
    assert any("cannot take negative weights" in note for note in guest.notes_)


def test_an_estimator_without_weights_still_feels_them():
    y, noise = CLASSES > 0, RANDOM.normal(size=(600, 1))
    guest = as_estimator(neighbors.KNeighborsClassifier(600)).fit(noise, y, np.where(y, 1, 8))
    assert guest.predict_proba(noise[:1])[0, 1] == pytest.approx(0.2, abs=0.04)
