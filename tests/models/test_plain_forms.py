"""The forms of the linear and density methods, each against a slow and obvious twin."""

from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from hepmva.errors import HepmvaError
from hepmva.methods.cells import cell_order
from hepmva.models.basis import Products
from hepmva.models.density import KernelDensity, Neighbours, Shares
from hepmva.models.linear import Linear
from hepmva.models.nearest import NearestPoints, squared_distances
from hepmva.models.piecewise import Curve, Piecewise
from hepmva.models.pipeline import pipeline
from hepmva.models.preparation import Preparation

ONES = np.ones(2)
FORMS = [
    Linear(2, np.eye(2), ONES),
    Preparation(2, np.arange(2), np.arange(2), ONES, ONES, ONES, ONES),
    Products(2, np.array([[0, 1], [1, -1]])),
    Piecewise.of(2, [Curve(0, [0, 1], [0, 1], 0), Curve(1, [0, 1], [1, 0], 0)]),
    Neighbours(2, np.eye(2), ONES, np.eye(2), 1),
    KernelDensity(2, np.eye(2), ONES, np.eye(2)),
    Shares(2, ONES / 2, 0.1, 1.0, ONES),
]


@pytest.mark.parametrize("n_outputs", [2, 7, 8, 19])
def test_linear_adds_in_the_order_of_the_inputs(n_outputs):
    rng = np.random.default_rng(0)
    X, coefficients = rng.normal(size=(9000, 5)), rng.normal(size=(5, n_outputs))
    expected = np.ones((9000, n_outputs))
    for column in range(5):
        expected += np.outer(X[:, column], coefficients[column])
    assert_array_equal(Linear(5, coefficients, np.ones(n_outputs)).predict(X, 2), expected)


@given(st.integers(2, 70), st.integers(0, 200))
def test_piecewise_interpolates(n_knots, n_rows):
    rng = np.random.default_rng(n_knots)
    knots, values = np.sort(rng.normal(size=n_knots)), rng.normal(size=n_knots)
    x = np.r_[rng.normal(0, 2, n_rows), knots, np.inf, -np.inf, np.nan]
    form = Piecewise.of(1, [Curve(0, [1, 2], [0, 3], extends=True), Curve(0, knots, values, 7)])
    expected = [3 * (x - 1), np.nan_to_num(np.interp(x, knots, values), nan=7)]
    assert_allclose(form.predict(x[:, None]).T, expected, atol=1e-12)


@given(
    st.sampled_from([1, 63, 64, 65, 700, 4097, 9000]),
    st.integers(1, 9),
    st.integers(1, 300),
    st.sampled_from([2, 1000]),
    st.booleans(),
)
def test_search_is_exact_with_ties_and_in_any_order(n_points, n_columns, k, n_values, in_cells):
    rng, k = np.random.default_rng(k), min(k, n_points)
    points = rng.integers(n_values, size=(n_points, n_columns)).astype(np.float32)
    points = points[cell_order(points, 64)] if in_cells else points
    queries = rng.integers(n_values, size=(35, n_columns)).astype(np.float32)
    distances = cdist(queries, points, "sqeuclidean")  # Whole numbers, exact in float32 too.
    keys = NearestPoints(points).keys(queries, k)[:, :k]
    assert_array_equal(keys & 0xFFFFFFFF, np.argsort(distances, kind="stable")[:, :k])
    assert_array_equal(squared_distances(keys), np.sort(distances)[:, :k])


def test_search_with_more_branches_than_lanes():
    points = np.arange(300_000, dtype=np.float32)[:, None]
    keys = NearestPoints(points).keys(np.array([[7.25], [299_000.25]], np.float32), 2)
    assert_array_equal(keys & 0xFFFFFFFF, [[7, 8], [299_000, 299_001]])


@pytest.mark.parametrize("n_columns", [1, 5, 40])
def test_kernel_sums_hold_far_from_every_point(n_columns):
    rng = np.random.default_rng(0)
    points, X = rng.normal(size=(333, n_columns)), rng.normal(0, 2, (50, n_columns))
    widths, sums = rng.uniform(0.3, 0.6, 333), rng.uniform(0.5, 2, (333, 3))
    logs = -cdist(X, points, "sqeuclidean") / (2 * widths**2)
    logs -= n_columns * np.log(widths * np.sqrt(2 * np.pi))
    expected = logsumexp(logs[:, :, None], axis=1, b=sums)
    found = KernelDensity(n_columns, points, widths, sums).log_densities(X)
    assert_allclose(found, expected, rtol=1e-6, atol=1e-5)


def test_shares_of_negative_and_empty_densities():
    shares = Shares(2, np.array([0.8, 0.2]), 1e-9, 1.0, np.zeros(2))
    densities = np.array([[3.0, 1], [-1, 2], [0, 0], [-1, -1]])
    assert_allclose(shares.predict(densities), [0.25, 1, 0.2, 0.2], atol=1e-8)


@pytest.mark.parametrize("form", FORMS, ids=lambda form: type(form).__name__)
def test_damage_never_reaches_a_kernel(form):
    assert np.isfinite(form.predict(np.ones((3, 2)))).all()
    with pytest.raises(HepmvaError, match="takes 2 numbers"):
        form.predict(np.ones((3, 1)))
    for name in (field.name for field in fields(form)):
        array = getattr(form, name)
        if isinstance(array, np.ndarray):
            damaged = [array[:0], array[None], array.astype(str)]
            damaged += [array + 99, array - 99] if array.dtype.kind == "i" else []
            for value in damaged:
                with pytest.raises(HepmvaError, match="damaged"):
                    replace(form, **{name: value})


def test_a_pipeline_is_flat_and_checks_its_joints():
    total = Linear(2, np.ones((2, 1)), np.zeros(1))
    joined = pipeline(pipeline(FORMS[0], total), Linear(1, np.ones((1, 1)), np.zeros(1), "exp"))
    assert len(joined.steps) == 3
    assert_allclose(joined.margins(np.array([[1.0, 2]])), [[5]])
    assert_allclose(joined.predict(np.array([[1.0, 2]])), [np.exp(5)])
    with pytest.raises(HepmvaError, match="do not fit together"):
        pipeline(total, total).predict(np.ones((1, 2)))
