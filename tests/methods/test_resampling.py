import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hepmva.methods.cells import cell_order
from hepmva.methods.events import Events
from hepmva.methods.resampling import positive_weights, without_negative_weights


def events_of(X, y, weights, n_classes=2):
    return Events(X, y, np.asarray(weights, float), None, n_classes, np.zeros(X.shape[1], bool))


def cancelling_bump(n_variables, n=4000):
    """Class 0 is a unit Gaussian, plus a narrow bump that negative weights take away again."""
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=(2 * n, n_variables)), rng.normal(1, 0.4, (n, n_variables))]
    y = np.repeat([1, 0, 0], n)
    return events_of(X, y, np.r_[np.ones(2 * n), np.tile([1, -1], n // 2)])


@pytest.mark.parametrize("n_variables", [1, 3, 20])
def test_keeps_the_net_density(n_variables):
    events = cancelling_bump(n_variables)
    weights = positive_weights(events, [])
    assert weights.min() == 0
    assert_array_equal(weights[events.y == 1], 1)
    x, signed, positive = (a[events.y == 0] for a in (events.X[:, 0], events.weights, weights))
    assert_allclose(positive.sum(), signed.sum())
    edges = [-9, -1, 0, 0.5, 1, 1.5, 9]
    expected = np.histogram(x, edges, weights=signed)[0]
    assert_allclose(np.histogram(x, edges, weights=positive)[0], expected, atol=60)


def test_keeps_the_targets_at_each_point():
    rng = np.random.default_rng(1)
    x = rng.uniform(size=(6000, 1))
    y = x + rng.normal(0, 0.1, x.shape) + np.repeat([0, 1], 3000)[:, None]
    signed = np.r_[np.ones(3000), np.tile([1, -1], 1500)]
    weights = positive_weights(events_of(x, y, signed, n_classes=0), [])
    assert abs(np.average((y - x)[:, 0], weights=weights)) < 0.01


def test_says_so_once_and_is_the_same_on_any_threads():
    events, notes = cancelling_bump(3), []
    kept = without_negative_weights(events, notes, n_jobs=1)
    assert kept.weights.min() > 0
    assert len(notes) == 1
    assert "2,000 events" in notes[0]
    assert_array_equal(without_negative_weights(events, [], n_jobs=3).weights, kept.weights)
    assert without_negative_weights(kept, notes) is kept
    assert len(notes) == 1


def test_a_region_that_is_net_negative_is_paid_by_its_neighbours():
    x = np.linspace(-1, 1, 20_000)[:, None]
    signed = np.where(np.abs(x[:, 0]) < 0.15, -1, 1)
    weights = positive_weights(events_of(x, np.zeros(len(x), int), signed), [])
    assert weights.min() == 0
    assert_allclose(weights.sum(), signed.sum())
    assert not weights[signed < 0].any()


@given(st.integers(1, 300), st.integers(1, 20), st.sampled_from([2, 10**6]))
def test_cells_of_one_variable_are_sorted_runs(n_points, cell_size, n_values):
    points = np.random.default_rng(n_points).integers(n_values, size=(n_points, 1)).astype(float)
    order = cell_order(points, cell_size)
    assert sorted(order) == list(range(n_points))
    starts = np.arange(0, n_points, cell_size)
    lows, highs = (f.reduceat(points[order, 0], starts) for f in (np.minimum, np.maximum))
    assert (highs[:-1] <= lows[1:]).all()
