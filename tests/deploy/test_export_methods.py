"""Trained models, as users make them."""

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hepmva
from hepmva.deploy import Model, checks
from hepmva.deploy.storage import estimator_chain
from hepmva.interop.cpp.running import find_compiler
from hepmva.methods.registry import METHODS, estimator_class


@pytest.fixture(scope="module")
def trained():
    random = np.random.default_rng(0)
    y = random.integers(2, size=600)
    X = (random.normal(size=(600, 4)) + y[:, None] / 2).astype(np.float32)
    X[::11, 1] = np.nan
    estimators = {
        "boosted": hepmva.GradientBoostingClassifier(
            n_estimators=60, learning_rate=0.5, early_stopping=True
        ),
        "fisher": hepmva.FisherDiscriminant(),
        "likelihood": hepmva.NaiveBayes(),
    }
    return X, {name: estimator.fit(X, y) for name, estimator in estimators.items()}


def test_headers(trained, tmp_path):
    if find_compiler() is None:
        pytest.skip("There is no C++ compiler.")
    headers = []
    for name, estimator in trained[1].items():
        model = Model(estimator_chain(estimator))
        model.export(tmp_path / f"{name}.h", check=False)
        headers.append(checks.Header(model.chain, tmp_path / f"{name}.h", name))
    assert all("margin" in report for report in checks.check_headers(find_compiler(), headers))


def test_onnx_gives_the_estimators_probabilities(trained, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, estimators = trained
    for estimator in estimators.values():
        Model(estimator_chain(estimator)).export(tmp_path / "m.onnx", precision="float32")
        [score] = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["score"], {"X": X})
        assert_allclose(score, estimator.predict_proba(X)[:, 1], atol=1e-6)


def test_xml_stops_at_the_best_round(trained, tmp_path):
    X, boosted = trained[0][1:11], trained[1]["boosted"]
    Model(estimator_chain(boosted)).export(tmp_path / "m.xml")
    assert 0 < (tmp_path / "m.xml").read_text().count("<BinaryTree") < 60
    response = hepmva.load(tmp_path / "m.xml").predict(X)
    assert_allclose((1 + response) / 2, boosted.predict_proba(X)[:, 1], atol=1e-6)


NETWORKS = {"mlp", "bnn", "cnn", "rnn", "deepsets", "autoencoder"}  # export_models has their forms.
NOT_IN_ONNX = {"kde", "knn", "kmeans", "agglomerative", "rgs", "genetic", "bump"}


def test_every_method_exports_text_and_missing_values_or_says_why_not(tmp_path):
    pytest.importorskip("onnxruntime")
    if find_compiler() is None:
        pytest.skip("There is no C++ compiler.")
    random, headers = np.random.default_rng(0), []
    y = random.integers(2, size=200)
    X = pd.DataFrame(random.normal(size=(200, 2)) + y[:, None], columns=["a", "b"], dtype="float32")
    X["channel"], X.loc[::9, "b"] = pd.Categorical(random.choice(["ee", 'e"mu'], 200)), np.nan
    for name in sorted(set(METHODS) - NETWORKS - {"auto"}):
        task = next(task for task in METHODS[name]._fields[1:] if getattr(METHODS[name], task))
        kind = estimator_class(name, task)
        small = {"n_estimators", "n_generations"} & set(inspect.signature(kind).parameters)
        estimator = kind(**dict.fromkeys(small, 3)).fit(X, None if task == "unsupervised" else y)
        model = Model(estimator_chain(estimator))
        model.export(tmp_path / f"{name}.h", check=False)
        headers.append(checks.Header(model.chain, tmp_path / f"{name}.h", name))
        if name in NOT_IN_ONNX:
            with pytest.raises(hepmva.HepmvaError, match=r"cannot hold .*, wh"):
                model.export(tmp_path / "m.onnx")
        else:
            assert "agrees" in model.export(tmp_path / "m.onnx").check
    assert all("score_event" in found for found in checks.check_headers(find_compiler(), headers))


def test_a_convolutional_network_with_its_default_layers(tmp_path):
    pytest.importorskip("onnxruntime"), pytest.importorskip("jax")
    images = np.random.default_rng(0).random((64, 6, 6), np.float32)
    cnn = hepmva.CNNClassifier(max_iter=1).fit(images, np.arange(64) % 2)
    model = Model(estimator_chain(cnn))
    assert "agrees" in model.export(tmp_path / "cnn.onnx").check
    assert "agree" in model.export(tmp_path / "cnn.h").check or find_compiler() is None
