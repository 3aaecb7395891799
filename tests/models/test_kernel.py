from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from hepmva.errors import HepmvaError
from hepmva.models.kernel import GaussianProcess, KernelSum


def random_form(rng, n_inputs=2, n_points=5, n_outputs=1, degree=0):
    points, coefficients = (rng.normal(size=(n_points, n)) for n in (n_inputs, n_outputs))
    scales, intercepts = rng.uniform(0.1, 2, n_inputs), rng.normal(size=n_outputs)
    return KernelSum(n_inputs, scales, points, coefficients, intercepts, degree, 0.5)


def naive_values(form, X):
    if form.degree:
        return ((X * form.scales) @ form.points.T + form.offset) ** form.degree
    return np.exp(-cdist(X * form.scales, form.points, "sqeuclidean"))


@given(
    st.integers(1, 9), st.integers(1, 40), st.integers(1, 3), st.integers(0, 3), st.integers(1, 70)
)
def test_sums_follow_the_formula(n_inputs, n_points, n_outputs, degree, n_rows):
    rng = np.random.default_rng(n_rows)
    form = random_form(rng, n_inputs, n_points, n_outputs, degree)
    X = rng.normal(size=(n_rows, n_inputs))
    expected = naive_values(form, X) @ form.coefficients + form.intercepts
    assert_allclose(form.margins(X), expected, rtol=1e-11, atol=1e-11)
    assert_array_equal(form.margins(X[-1:]), form.margins(X)[-1:])


def test_the_gaussian_is_exact_to_13_places_at_any_distance():
    form = KernelSum(1, np.ones(1), np.zeros((1, 1)), np.ones((1, 1)), np.zeros(1))
    x = np.append(np.linspace(0, 10, 10_001), [1e9, 1e200])
    with np.errstate(over="ignore"):
        assert_allclose(form.predict(x[:, None]), np.exp(-(x**2)), rtol=0, atol=1e-13)


def test_errors_follow_the_formula():
    rng = np.random.default_rng(0)
    mean, X = random_form(rng, n_outputs=2), rng.normal(size=(70, 2))
    explained = np.triu(rng.normal(size=(5, 5)))
    known = np.square(naive_values(mean, X) @ explained.T).sum(axis=1)
    errors = GaussianProcess(2, mean, explained, np.array([1.0, 3.0]), 0.1).extras(X)["error"]
    assert_allclose(errors, np.outer(np.sqrt(np.maximum(1 - known, 0) + 0.1), [1, 3]))


@pytest.mark.parametrize(
    "damage",
    [
        {"points": np.zeros((5, 3))},
        {"coefficients": np.zeros((4, 1))},
        {"scales": np.array([1, np.nan])},
        {"degree": 10**9},
        {"link": "probit"},
    ],
)
def test_a_damaged_sum_is_refused(damage):
    with pytest.raises(HepmvaError, match="damaged"):
        replace(random_form(np.random.default_rng(0)), **damage)


def test_a_damaged_process_is_refused():
    with pytest.raises(HepmvaError, match="explained"):
        GaussianProcess(2, random_form(np.random.default_rng(0)), np.eye(6), np.ones(1), 0.1)
