import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from sklearn import gaussian_process as twin
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.preprocessing import scale

import hepmva
from hepmva import GaussianProcessClassifier, GaussianProcessRegressor
from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.methods.kernel.evidence import Settings, log_evidence

LENGTHS = [1.0, 0.7, 3.0]
COVARIANCE = ConstantKernel(1.5**2) * RBF(LENGTHS)
QUICK = {"n_tuning_events": 300, "n_landmarks": 200}


def sample(n=200, seed=0):
    rng = np.random.default_rng(seed)
    X = scale(rng.normal(size=(n, 3)))
    return X, 50 + X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.3, n)


def test_the_regressor_and_its_errors_are_scikit_learns():
    (X, y), new = sample(), 2 * sample(seed=1)[0]
    y = np.column_stack([y, -10 * X[:, 2]])
    ours = GaussianProcessRegressor(length_scale=LENGTHS, amplitude=1.5, noise=0.2).fit(X, y)
    theirs = twin.GaussianProcessRegressor(
        COVARIANCE + WhiteKernel(0.2**2), optimizer=None, normalize_y=True
    ).fit(X, y)
    assert_allclose(ours.predict(new, True), theirs.predict(new, True), atol=1e-5)


def test_the_classifier_has_scikit_learns_mode():
    (X, y), new = sample(), sample(seed=1)[0]
    ours = GaussianProcessClassifier(length_scale=LENGTHS, amplitude=1.5).fit(X, y > 50)
    theirs = twin.GaussianProcessClassifier(COVARIANCE, optimizer=None).fit(X, y > 50)
    assert_allclose(ours.decision_function(new), theirs.latent_mean_and_variance(new)[0], atol=1e-3)


def test_the_evidence_and_its_gradient_are_scikit_learns():
    X, y = sample()
    events = Events(X, (y > 50).astype(int), np.ones(len(X)), None, 2, np.zeros(3, bool))
    theirs = twin.GaussianProcessClassifier(COVARIANCE, optimizer=None).fit(X, y > 50)
    value, gradient = theirs.log_marginal_likelihood(COVARIANCE.theta, eval_gradient=True)
    evidence, found = log_evidence(events, Settings(np.array(LENGTHS), 1.5, 1.0))
    assert evidence == pytest.approx(value, abs=0.01)
    assert_allclose(found[:4], [*gradient[1:], 2 * gradient[0]], atol=0.01)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_gradient_holds_with_weights(n_classes):
    X, y = sample(60)
    targets = np.digitize(y, [49.5, 50.5]) if n_classes else np.column_stack([y - 50, X[:, 2]])
    events = Events(X, targets, np.linspace(0.3, 2, 60), None, n_classes, np.zeros(3, bool))

    def evidence(logs):
        return log_evidence(events, Settings.of(np.exp(logs)))

    logs = np.log([*LENGTHS, 1.5, 0.3])
    expected = approx_fprime(logs, lambda logs: evidence(logs)[0], 1e-6)
    assert_allclose(evidence(logs)[1], expected, atol=0.02)


@pytest.mark.parametrize("n_copies", [1, 2])
def test_errors_cover_new_events_and_grow_away_from_the_data(n_copies):
    X, y = (np.repeat(part, n_copies, axis=0) for part in sample(400))
    model = GaussianProcessRegressor(**QUICK).fit(X, y)
    new, truth = sample(3000, seed=1)
    predicted, errors = model.predict(new, return_std=True)
    assert np.std((truth - predicted) / errors) == pytest.approx(1, abs=0.15)
    assert model.noise_ * y.std() == pytest.approx(0.3, rel=0.15)
    assert model.predict([[0, 9, 0]], return_std=True)[1] > 3 * np.median(errors)
    assert list(np.argsort(model.feature_importances_)) == [2, 0, 1]


def test_landmarks_come_close_to_the_exact_process():
    (X, y), new = sample(900), sample(seed=1)[0]
    fixed = {"length_scale": [3, 1, 10], "amplitude": 1.5, "noise": 0.25}
    exact, near = (GaussianProcessRegressor(n_landmarks=n, **fixed).fit(X, y) for n in (900, 80))
    assert exact.is_exact_
    assert "80 landmark" in near.notes_[0]
    assert np.std(np.subtract(near.predict(new, True), exact.predict(new, True))) < 0.3 / 10


def test_a_function_without_noise_is_interpolated():
    x = np.linspace(0, 6, 400)[:, None]
    model = GaussianProcessRegressor(n_tuning_events=100).fit(x[::2], np.sin(x[::2, 0]))
    assert_allclose(model.predict(x[1:-1:2]), np.sin(x[1:-1:2, 0]), atol=1e-3)


def test_a_saved_model_gives_the_error(tmp_path):
    X, y = sample()
    model = GaussianProcessRegressor().fit(X, y)
    hepmva.save(model, tmp_path / "gp.mva")
    errors = hepmva.load(tmp_path / "gp.mva").extras(X[::-1])["error"]
    assert_array_equal(errors[::-1], model.predict(X, return_std=True)[1])


@pytest.mark.parametrize("lengths", [[1, 2], [1, 0, 1], [1, np.nan, 1], ["a", "b", "c"]])
def test_wrong_length_scales_are_named(lengths):
    with pytest.raises(HepmvaError, match="length_scale"):
        GaussianProcessRegressor(length_scale=lengths).fit(*sample())
