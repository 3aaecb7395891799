"""Each layer against a slow twin that follows its description."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import correlate
from scipy.special import erf, expit

import hepmva
from hepmva.errors import HepmvaError
from hepmva.expressions import parse
from hepmva.models.chain import Chain
from hepmva.models.network import (
    Autoencoding,
    Branch,
    Convolution,
    Dense,
    Embedding,
    Ensemble,
    Maxout,
    Network,
    ParticleSum,
    Pooling,
    Recurrent,
    Scaling,
    Upsampling,
)
from hepmva.models.network.activations import ACTIVATIONS
from hepmva.models.recipe import Recipe, Variable


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def dense(n_inputs, n_outputs, activation="identity"):
    return Dense(n_inputs, normal(n_inputs, n_outputs), normal(n_outputs), activation)


def slots(particles, filled):
    flags = np.broadcast_to(~filled[..., None], particles.shape)
    return np.concatenate([particles, flags], axis=2).reshape(len(particles), -1)


@given(st.integers(1, 9), st.integers(1, 20), st.integers(1, 50))
def test_dense_is_a_matrix_product_in_which_rows_do_not_mix(n_rows, n_inputs, n_outputs):
    layer, X = dense(n_inputs, n_outputs, "tanh"), normal(n_rows, n_inputs)
    found = layer.predict(X)
    assert_allclose(found, np.tanh(X @ layer.weights + layer.biases), atol=1e-13)
    assert_array_equal(layer.predict(X[-1:]), found[-1:])


@pytest.mark.parametrize(
    ("name", "formula", "tolerance"),
    [
        ("logistic", expit, 1e-15),
        ("relu", lambda x: np.maximum(x, 0), 0),
        ("silu", lambda x: x * expit(x), 1e-14),
        ("gelu", lambda x: x * (1 + erf(x / np.sqrt(2))) / 2, 1e-3),
        ("soft_log", lambda x: 3 * np.log(x / 3 + np.sqrt(1 + x * x / 9)), 1e-13),
    ],
)
def test_activations(name, formula, tolerance):
    x = np.linspace(-9, 9, 401)
    assert_allclose(ACTIVATIONS[name](np, x), formula(x), atol=tolerance, rtol=0)


def test_embedding_and_maxout():
    layer, X = Embedding(3, normal(2, 3), normal(2, 3) + 2), normal(5, 3)
    units = [np.tanh((X - c) * s) for c, s in zip(layer.centres, layer.slopes, strict=True)]
    assert_allclose(layer.predict(X), np.hstack([X, *units]))
    assert_array_equal(Maxout(4, 2).predict(np.array([[1.0, 5, 3, 2]])), [[3, 5]])


@given(st.integers(1, 6), st.integers(1, 6), st.integers(1, 3), st.sampled_from([1, 3, 5]))
def test_convolution_equals_scipy(height, width, channels, rows):
    images, filters = normal(2, height, width, channels), normal(rows, 3, channels, 4)
    layer = Convolution(images[0].size, height, width, filters, np.arange(4.0))
    found = layer.predict(images.reshape(2, -1)).reshape(2, height, width, 4)
    edged = np.pad(images[1], ((rows // 2,) * 2, (1, 1), (0, 0)))
    for k in range(4):
        expected = correlate(edged, filters[..., k], "valid")[..., 0] + k
        assert_allclose(found[1, :, :, k], expected, atol=1e-12)


def test_pooling_and_upsampling_of_an_odd_image():
    image = np.arange(15.0)[None]  # 3 x 5
    assert_array_equal(Pooling(15, 3, 5, 2, 2).predict(image), [[6, 8, 9, 11, 13, 14]])
    average = Pooling(15, 3, 5, 2, 2, "average").predict(image)
    assert_array_equal(average, [[3, 5, 6.5, 10.5, 12.5, 14]])
    large = Upsampling(6, 2, 3, 2, 2, 3, 5).predict(image[:, :6]).reshape(3, 5)
    assert_array_equal(large, [[0, 0, 1, 1, 2], [0, 0, 1, 1, 2], [3, 3, 4, 4, 5]])


def test_particle_sum_skips_empty_slots():
    particles, filled = normal(9, 5, 2), normal(9, 5) > 0
    layer = ParticleSum(20, 5, (dense(2, 3, "tanh"),), 0.5)
    expected = [
        0.5 * layer.layers[0].predict(one[kept]).sum(axis=0)
        for one, kept in zip(particles, filled, strict=True)
    ]
    assert_allclose(layer.predict(slots(particles, filled)), expected, atol=1e-13)


def test_recurrent_is_a_gru_that_reads_backwards():
    particles, filled, into = normal(9, 5, 2), normal(9, 5) > 0, dense(2, 9)
    layer = Recurrent(20, 5, (into,), normal(3, 9), normal(9) + 1)
    for found, one, kept in zip(
        layer.predict(slots(particles, filled)), particles, filled, strict=True
    ):
        state = np.zeros(3)
        for particle in one[kept][::-1]:
            x = (particle @ into.weights + into.biases).reshape(3, 3)
            h = (state @ layer.weights + layer.biases).reshape(3, 3)
            reset, update = expit(x[:2] + h[:2])
            state = (1 - update) * np.tanh(x[2] + reset * h[2]) + update * state
        assert_allclose(found, state, atol=1e-13)


def test_ensemble_gives_mean_spread_and_resolution():
    def constant(value, width):
        last = Dense(1, np.zeros((1, 2)), np.array([value, np.log(width)]))
        return Network(1, (last,), has_widths=True)

    form, X = Ensemble(1, (constant(1.0, 1), constant(5.0, 7))), np.zeros((2, 1))
    assert_array_equal(form.predict(X), [3, 3])
    assert_allclose(form.extras(X)["error"], [2, 2])
    assert_allclose(form.extras(X)["resolution"], [5, 5])


def test_margins_of_800_give_probabilities():
    form = Network(1, (Dense(1, np.array([[800.0, -800, 0, 1]]), np.zeros(4)),), "softmax")
    assert_allclose(form.predict(np.array([[1.0], [-1]])), np.eye(4)[:2], atol=1e-300)


def test_anomaly_is_the_mean_squared_residual():
    keep_first = np.array([[1.0], [0]])
    encoder, decoder = Dense(2, keep_first, np.zeros(1)), Dense(1, keep_first.T, np.zeros(2))
    form, X = Autoencoding(2, (encoder,), (decoder,)), np.array([[7.0, 4]])
    assert (form.predict(X), form.extras(X)["anomaly"]) == (7, 8)


@pytest.mark.parametrize(
    "damage",
    [
        lambda: Network(3, (dense(3, 4), dense(5, 1))),
        lambda: Network(3, ()),
        lambda: Network(3, (dense(3, 1),), "probit"),
        lambda: Network(3, (dense(3, 3),), has_widths=True),
        lambda: dense(3, 1, "__import__"),
        lambda: replace(dense(3, 1), biases=np.array([np.nan])),
        lambda: Maxout(5, 2),
        lambda: Pooling(16, 4, 4, 0, 2),
        lambda: Pooling(15, 4, 4, 2, 2),
        lambda: Convolution(16, 4, 4, normal(2, 3, 1, 1), normal(1)),
        lambda: Network(1, (Upsampling(1, 1, 1, 10**6, 10**6, 10**6, 10**6),)),
        lambda: Branch(2, (dense(3, 1),)),
        lambda: ParticleSum(10, 3, (dense(2, 1),)),
        lambda: Ensemble(3, (Network(3, (dense(3, 1),)), Network(3, (dense(3, 2),)))),
    ],
)
def test_damaged_forms_are_refused(damage):
    with pytest.raises(HepmvaError, match="damaged"):
        damage()


def test_every_layer_survives_the_file_and_is_applied_without_jax(tmp_path):
    image = (Convolution(4, 2, 2, normal(3, 3, 1, 2), normal(2)), Pooling(8, 2, 2, 2, 2))
    layers = (
        Scaling(6, normal(6), np.ones(6), "soft_log"),
        Branch(6, (*image, Upsampling(2, 1, 1, 2, 2, 2, 2))),
        Branch(10, (ParticleSum(4, 2, (dense(1, 3),)),)),
        Branch(9, (Recurrent(4, 2, (dense(1, 3),), normal(1, 3), normal(3)),)),
        Embedding(6, normal(1, 6), normal(1, 6)),
        Maxout(12, 2),
        dense(6, 1),
    )
    form = Ensemble(6, (Network(6, layers),))
    recipe = Recipe(tuple(Variable(parse(name)) for name in "abcdef"))
    hepmva.save(hepmva.Model(Chain(recipe, (form,), "regression")), tmp_path / "model.mva")
    code = (
        "import sys, hepmva; score = hepmva.load(sys.argv[1]).predict([[1, 2, 3, 4, 5, 6]]);"
        "assert not {'jax', 'sklearn'} & set(sys.modules); print(score[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model.mva"])
    assert float(printed) == form.predict(np.arange(1.0, 7)[None])[0]
