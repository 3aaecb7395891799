import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from toy_studies import SpyClassifier

import hepmva
from hepmva import HepmvaError, metrics
from hepmva.deploy import Model, checks
from hepmva.deploy.storage import estimator_chain
from hepmva.interop.cpp.running import find_compiler
from hepmva.methods.calibrated import Calibrated

METHODS = ["sigmoid", "isotonic"]


def echoes(n, n_classes=2, seed=0):
    """Gaussians whose variables come three times each, so that naive Bayes is overconfident."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    means = 1.2 * np.eye(n_classes)
    X = rng.normal(size=(n, n_classes)) + means[y]
    copies = np.repeat(X, 3, axis=1) + 0.01 * rng.normal(size=(n, 3 * n_classes))
    return copies, y, softmax(X @ means, axis=1)


def distance(model, n_classes):
    X, _, truth = echoes(5000, n_classes, seed=1)
    return np.sqrt(np.mean((model.predict_proba(X) - truth) ** 2))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_finds_the_true_probabilities(method, n_classes):
    X, y, _ = echoes(9000, n_classes)
    assert distance(hepmva.NaiveBayes().fit(X, y), n_classes) > 0.12
    assert distance(Calibrated(hepmva.NaiveBayes(), method, cv=3).fit(X, y), n_classes) < 0.03


@pytest.mark.parametrize("method", METHODS)
def test_negative_weights_subtract(method):
    """Background that looks like signal is added twice, with opposite signs."""
    X, y, _ = echoes(8000)
    extra = echoes(8000, seed=2)[0][1::2]
    weights = np.r_[np.ones(10_000), -np.ones(2000)] * 1e-7
    model = Calibrated(hepmva.FisherDiscriminant(), method, cv=3)
    assert distance(model.fit(np.r_[X, extra], np.r_[y, [0] * 4000], weights), 2) < 0.04


def test_isotonic_bends_where_a_sigmoid_cannot_and_keeps_the_order():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (20_000, 1))
    truth = 0.2 + 0.6 * expit(8 * x[:, 0])
    y = rng.random(len(x)) < truth
    found = {
        method: Calibrated(SpyClassifier(), method).fit(x, y).predict_proba(x)[:, 1]
        for method in METHODS
    }
    assert np.std(found["isotonic"] - truth) < 0.02 < 0.07 < np.std(found["sigmoid"] - truth)
    assert np.all(np.diff(found["isotonic"][np.argsort(x[:, 0])]) > 0)


def test_the_map_is_fitted_on_events_that_no_copy_trained_on():
    """A deep tree memorises noise. With its twin in training, a row would look predictable."""
    rng = np.random.default_rng(0)
    events = np.repeat(np.arange(1500), 2)
    X = rng.normal(size=(1500, 3))[events] + 1e-4 * rng.normal(size=(3000, 3))
    y = rng.integers(2, size=1500)[events]
    tree = hepmva.DecisionTreeClassifier(min_samples_leaf=1, max_depth=None, ccp_alpha=0.0)
    grouped = Calibrated(tree).fit(X, y, groups=events).predict_proba(X)
    assert np.abs(grouped - 0.5).max() < 0.1
    assert np.abs(Calibrated(tree).fit(X, y).predict_proba(X) - 0.5).max() > 0.3


@pytest.mark.parametrize("method", METHODS)
def test_scale_is_free_and_weight_zero_is_absent(method):
    X, y, _ = echoes(600)
    weights = np.random.default_rng(0).choice([-0.5, 0, 1, 2], 600, p=[0.1, 0.1, 0.4, 0.4])
    kept = weights != 0
    model = Calibrated(hepmva.FisherDiscriminant(), method)
    expected = model.fit(X[kept], y[kept], weights[kept]).predict_proba(X)
    assert_array_equal(model.fit(X, y, weights * 2.0**-30).predict_proba(X), expected)


@pytest.fixture(scope="module")
def trained():
    forest = hepmva.RandomForestClassifier(n_estimators=5, min_samples_leaf=5)
    cases = {
        "odds": (Calibrated(hepmva.NaiveBayes(), "isotonic"), 2),
        "votes": (Calibrated(forest), 2),
        "classes": (Calibrated(forest, "isotonic"), 3),
        "guest": (Calibrated(LogisticRegression()), 3),
    }
    return {
        name: (model.fit(*echoes(600, n_classes)[:2]), echoes(50, n_classes, seed=3)[0])
        for name, (model, n_classes) in cases.items()
    }


def test_it_saves_and_exports_to_onnx(trained, tmp_path):
    pytest.importorskip("onnxruntime")
    for model, X in trained.values():
        hepmva.save(model, tmp_path / "model.mva")
        loaded = hepmva.load(tmp_path / "model.mva")
        assert_array_equal(loaded.predict(X), model.form_.predict(X))
        loaded.export(tmp_path / "model.onnx")  # It raises unless the export agrees.


def test_it_exports_to_cpp(trained, tmp_path):
    if find_compiler() is None:
        pytest.skip("There is no C++ compiler.")
    headers = []
    for name, (estimator, _) in trained.items():
        model = Model(estimator_chain(estimator))
        model.export(tmp_path / f"{name}.h", check=False)
        headers.append(checks.Header(model.chain, tmp_path / f"{name}.h", name))
    assert len(checks.check_headers(find_compiler(), headers)) == len(trained)


def test_another_librarys_classifier_keeps_its_order_and_names():
    X, y, _ = echoes(2000)
    labels = np.array(["ggF", "VBF"])[y]
    model = Calibrated(GaussianNB()).fit(X, labels)
    plain = GaussianNB().fit(X, labels).predict_proba(X)[:, 1]
    assert set(model.predict(X)) == {"ggF", "VBF"}
    areas = [metrics.roc_auc(y == 0, p) for p in (plain, model.predict_proba(X)[:, 1])]
    assert_allclose(*areas, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (Calibrated(hepmva.LinearRegression()), [0, 1] * 10, "Only a classifier"),
        (Calibrated("bdt"), [0, 1] * 10, "Only a classifier"),
        (Calibrated(hepmva.NaiveBayes(), "platt"), [0, 1] * 10, "isotonic"),
        (Calibrated(SpyClassifier()), [0] * 19 + [1], "Class 1 has too few events"),
    ],
)
def test_bad_input_is_named(model, y, message):
    with pytest.raises(HepmvaError, match=message):
        model.fit(np.arange(40.0).reshape(20, 2), y)
