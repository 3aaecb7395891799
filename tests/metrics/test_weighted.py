import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepmva import metrics

LEVELS = [0, 0.1, 0.5, 0.84, 1]


@given(st.lists(st.integers(-5, 5) | st.floats(-5, 5), min_size=1, max_size=30))
def test_unweighted_quantiles_are_numpys(values):
    expected = np.quantile(values, LEVELS, method="hazen")
    assert metrics.weighted_quantile(values, LEVELS) == pytest.approx(expected, abs=1e-9)


def test_negative_weights_cancel_a_bump():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(size=40_000), rng.normal(1, 0.3, 20_000)])
    w = np.concatenate([np.ones(50_000), -np.ones(10_000)])
    assert metrics.weighted_quantile(x, [0.1587, 0.5, 0.8413], w) == pytest.approx(
        [-1, 0, 1], abs=0.04
    )
    assert metrics.weighted_mean(x, w) == pytest.approx(0, abs=0.02)
    assert metrics.weighted_std(x, w) == pytest.approx(1, abs=0.02)
    assert metrics.effective_size(w) == pytest.approx(40_000**2 / 60_000)


def test_widths_of_awkward_columns():
    noise = np.random.default_rng(0).normal(size=1000)
    assert metrics.weighted_std(1e8 + noise) == pytest.approx(noise.std())
    assert metrics.weighted_std(np.full(7, 0.1)) == 0
    assert np.isnan(metrics.weighted_std([0, 0, 10], [1, 1, -0.5]))
    assert metrics.weighted_mean([1, np.nan, 3]) == 2


def test_correlations_use_the_rows_that_each_pair_has():
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 3)) + 1e8, rng.random(500)
    X[:100, 0], X[100, 0] = np.nan, np.inf
    found = metrics.weighted_correlation(np.column_stack([X, np.full(500, 0.1)]), w)
    for (i, j), rows in {(0, 1): slice(101, None), (1, 2): slice(None)}.items():
        c = np.cov(X[rows, i], X[rows, j], aweights=w[rows])
        assert found[i, j] == pytest.approx(c[0, 1] / np.sqrt(c[0, 0] * c[1, 1]))
    assert np.isnan(found[3]).all()


def test_rmse_by_hand():
    assert metrics.rmse([0, 0, np.nan], [1, 2, 9], [3, 1, 1]) == pytest.approx(np.sqrt(7 / 4))
    assert metrics.relative_rmse([1, 2, 6], [3, 3, 3]) == pytest.approx(1)


def test_resolution_is_unbiased_and_its_errors_match_the_scatter_of_toys():
    rng = np.random.default_rng(3)
    toys = [
        metrics.resolution(rng.normal(0.3, 2, 2000), np.where(rng.random(2000) < 0.15, -1, 1))
        for _ in range(400)
    ]
    for name, truth in {"bias": 0.3, "rms": 2, "central68": 2}.items():
        values = np.array([getattr(toy, name) for toy in toys])
        assert values.mean() == pytest.approx(truth, abs=0.2 * values.std())
        errors = [getattr(toy, f"{name}_error") for toy in toys]
        assert np.mean(errors) == pytest.approx(values.std(), rel=0.12)


def test_central_68_ignores_tails():
    residuals = np.append(np.random.default_rng(0).normal(size=20_000), [1e4, -1e4])
    found = metrics.resolution(residuals)
    assert found.central68 == pytest.approx(1, abs=0.02)
    assert found.rms > 50


def test_a_low_energy_scale_does_not_sharpen_the_resolution():
    response = np.random.default_rng(0).normal(1, 0.1, 1000)
    right, low = map(metrics.fractional_resolution, (response, response / 2))
    assert (low.rms, low.central68) == pytest.approx((right.rms, right.central68))
    assert low.bias == pytest.approx(-0.5, abs=0.01)
