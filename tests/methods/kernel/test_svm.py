import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import svm
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import scale

from hepmva import SVC, SVR
from hepmva.methods.kernel import dual, landmarks

KERNELS = [{"kernel": "rbf"}, {"kernel": "linear"}, {"kernel": "poly", "degree": 2, "coef0": 1.0}]
TIGHT = {"gamma": 0.3, "tol": 1e-6}


def sample(n=700, seed=0):
    rng = np.random.default_rng(seed)
    X = scale(rng.normal(size=(n, 3)))
    return X, scale(X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.5, n))


@pytest.mark.parametrize("options", KERNELS)
def test_the_classifier_is_scikit_learns(options):
    X, y = sample()
    ours, theirs = (method(C=2, **options, **TIGHT).fit(X, y > 0) for method in (SVC, svm.SVC))
    assert_allclose(ours.svm_margins(X), theirs.decision_function(X), atol=1e-3)
    assert_array_equal(ours.support_, np.sort(theirs.support_))
    assert_array_equal(ours.support_vectors_, X[ours.support_])
    assert_allclose(ours.dual_coef_, theirs.dual_coef_[:, np.argsort(theirs.support_)], atol=0.02)


@pytest.mark.parametrize("options", KERNELS)
def test_the_regressor_is_scikit_learns_in_the_targets_units(options):
    X, y = sample()
    ours = SVR(epsilon=0.2, **options, **TIGHT).fit(X * 7 + 3, 100 + 10 * y)
    theirs = svm.SVR(epsilon=0.2, **options, **TIGHT).fit(X, y)
    assert_allclose(ours.predict(X * 7 + 3), 100 + 10 * theirs.predict(X), atol=0.01)


def test_weights_scale_the_cost():
    X, y = sample()
    weights = np.random.default_rng(1).uniform(0.2, 3, len(X))
    weights *= weights.sum() / np.square(weights).sum()
    X -= np.average(X, axis=0, weights=weights)
    X /= np.sqrt(np.average(X**2, axis=0, weights=weights))
    ours, theirs = (method(**TIGHT).fit(X, y > 0, weights) for method in (SVC, svm.SVC))
    assert_allclose(ours.svm_margins(X), theirs.decision_function(X), atol=1e-3)


def test_each_class_is_separated_from_the_rest():
    X, y = sample()
    y = np.digitize(y, [-0.5, 0.5])
    expected = OneVsRestClassifier(svm.SVC(**TIGHT)).fit(X, y).decision_function(X)
    assert_allclose(SVC(**TIGHT).fit(X, y).svm_margins(X), expected, atol=1e-3)


@pytest.mark.parametrize("most_exact", [0, 1000])
def test_support_counts_the_rows_as_given(most_exact):
    X, y = sample()
    weights = np.resize([0, 1, 1, 1, 1, 1, -1], len(X))
    model = SVC(gamma=0.3, max_exact_events=most_exact, n_landmarks=50).fit(X, y > 0, weights)
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert (weights[model.support_] > 0).all()
    assert "negative weights" in model.notes_[0]
    assert ("landmark" in model.notes_[-1]) == (most_exact == 0)


def test_linear_slopes_are_in_the_inputs_units():
    X, y = sample()
    X = X * [1, 100, 0.01] + 5
    model = SVR(kernel="linear").fit(X, y)
    assert_allclose(X @ model.coef_[0] + model.intercept_, model.predict(X), atol=1e-9)


@pytest.mark.parametrize("options", KERNELS)
def test_landmarks_come_close_to_the_exact_machine(options, monkeypatch):
    monkeypatch.setattr(landmarks, "_NEWTON_EVENTS", 700)  # So that the passes have work to do.
    X, y = sample(2000)
    exact = SVR(gamma=0.3, **options).fit(X, y).predict(X)
    near, threaded = (
        SVR(gamma=0.3, max_exact_events=0, n_landmarks=150, n_jobs=n_jobs, **options).fit(X, y)
        for n_jobs in (1, 3)
    )
    assert np.std(near.predict(X) - exact) < 0.03
    assert_array_equal(threaded.predict(X), near.predict(X))


@pytest.mark.parametrize("most_exact", [0, 5000])
def test_probabilities_are_calibrated(most_exact):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000 if most_exact == 0 else 4000, 2))
    truth = expit(2 * X[:, 0] - 1)
    model = SVC(kernel="linear", max_exact_events=most_exact).fit(X, rng.random(len(X)) < truth)
    assert np.sqrt(np.mean((model.predict_proba(X)[:, 1] - truth) ** 2)) < 0.025


def test_a_memorising_machine_is_not_calibrated_on_copies_of_its_events():
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.normal(size=(300, 5)), 2, axis=0), np.repeat(rng.random(300) < 0.5, 2)
    assert np.abs(SVC(C=100, gamma=2).fit(X, y).predict_proba(X) - 0.5).max() < 0.35


def test_the_search_finds_fine_structure():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (1600, 2))
    y = np.floor(X).sum(axis=1) % 2
    assert SVC(gamma="scale").fit(X[:800], y[:800]).score(X[800:], y[800:]) < 0.65
    assert SVC().fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.8


def test_a_constant_target_is_predicted():
    X, _ = sample(50)
    assert_allclose(SVR().fit(X, np.full(50, 0.1)).predict(X), 0.1)


def test_a_solver_that_gives_up_says_so(monkeypatch):
    monkeypatch.setattr(dual, "_MOST_ROUNDS", 1)
    assert "Lower C" in SVR(gamma=0.3).fit(*sample()).notes_[0]


def test_the_search_is_not_misled_by_its_small_sample(monkeypatch):
    """300 of these events prefer a wider kernel than all of them do."""
    monkeypatch.setattr("hepmva.methods.kernel.svm._SEARCH_EVENTS", 300)
    X = np.random.default_rng(0).normal(size=(5000, 28))
    y = X[:, :4].sum(axis=1) + X[:, 1] * X[:, 2] + 0.5 * X[:, 5] ** 2 + np.sin(2 * X[:, 3])
    assert SVR().fit(X[:300], y[:300]).gamma_ < 1 / 28
    searched, plain = (SVR(gamma=gamma).fit(X[:4000], y[:4000]) for gamma in ("search", "scale"))
    assert searched.score(X[4000:], y[4000:]) >= plain.score(X[4000:], y[4000:])
