import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepmva.methods.cuts.frontier import falling_purities, frontier
from hepmva.methods.cuts.grid import MAX_EDGES, Grid
from hepmva.methods.cuts.tally import Passing, Tally
from hepmva.methods.events import Events


def events_of(X, y, weights):
    categorical = np.arange(X.shape[1]) == 3
    return Events(X, y.astype(np.int32), weights, None, 2, categorical)


@pytest.mark.parametrize("n_boxes", [1, 3])
def test_tally_equals_masks_on_the_raw_values(n_boxes):
    rng = np.random.default_rng(n_boxes)
    n = 20_000
    X = np.column_stack([rng.normal(size=(n, 2)), rng.poisson(2, n), rng.integers(7, size=n)])
    X[rng.random(n) < 0.3, 0] = np.nan
    X[rng.random(n) < 0.1, 3] = np.nan
    X[:20, 1] = [np.inf, -np.inf] * 10
    y, weights = rng.integers(2, size=n), rng.normal(1, 1, n) * 10.0 ** rng.integers(-4, 1, n)
    events = events_of(X, y, weights)
    grid = Grid.of(events, 1)
    boxes = rng.integers(0, grid.last_codes[:, None] + 2, (150, n_boxes, 4, 3))
    boxes[..., 2] %= 2
    selections = grid.tidy(np.where(rng.random((150, n_boxes, 4, 1)) < 0.5, grid.open_box(), boxes))

    passing = np.array(Tally(grid, events, 1)(selections))

    masks = np.array([grid.to_boxes(selection).predict(X) for selection in selections])
    for label in (0, 1):
        shares = np.where(y == label, weights, 0) / weights[y == label].sum()
        np.testing.assert_allclose(passing[2 * label], masks @ shares, atol=1e-13)
        np.testing.assert_allclose(passing[2 * label + 1], masks @ shares**2, atol=1e-15)
    many = np.tile(selections, (50, 1, 1, 1))  # Enough work for threads to start.
    np.testing.assert_array_equal(np.array(Tally(grid, events, 3)(many))[:, :150], passing)


@given(st.lists(st.floats(), min_size=2, max_size=40))
def test_few_distinct_values_get_a_code_each(values):
    values = np.array(values)
    grid = Grid.of(events_of(values[:, None], np.arange(len(values)) % 2, np.ones(len(values))), 1)
    finite = np.isfinite(values)
    expected = np.unique(values[finite], return_inverse=True)[1]
    np.testing.assert_array_equal(grid.codes[0, finite], expected)


def test_a_spike_amid_a_continuum_can_be_cut_out_alone():
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(size=7000), np.zeros(3000)]
    grid = Grid.of(events_of(values[:, None], np.arange(10_000) % 2, np.ones(10_000)), 1)
    assert len(grid.edges[0]) <= MAX_EDGES
    assert (grid.codes[0] == grid.codes[0, -1]).sum() < 3010
    assert np.median([len(repr(edge)) for edge in grid.edges[0].tolist()]) <= 6


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=30))
def test_no_selection_lies_above_the_frontier(points):
    background, signal = np.round(points, 3).T
    rungs = frontier(Passing(background, background, signal, signal), np.ones(len(points), bool))
    x, y = np.r_[0, background[rungs], 1], np.r_[0, signal[rungs], 1]
    assert np.all(signal <= np.interp(background, x, y) + 1e-12)
    assert np.all(np.diff(np.arctan2(np.diff(y), np.diff(x))) < 1e-12)


def test_purities_pool_shells_that_rise_or_are_negative():
    signal, background = np.array([90.0, 40, 60, -3, 13]), np.array([10.0, 60, 40, 1, 89])
    expected = [90.5 / 101, 97.5 / 199, 97.5 / 199, 97.5 / 199, 13.5 / 103]
    np.testing.assert_allclose(falling_purities(signal, background), expected)
