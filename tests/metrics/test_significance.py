import numpy as np
import pytest
from scipy.stats import poisson

from hepmva import HepmvaError, metrics


def test_asimov_z_is_the_likelihood_ratio_of_the_expected_count():
    ratio = poisson.logpmf(15, 15) - poisson.logpmf(15, 5)
    assert metrics.asimov_z(10, 5) == pytest.approx(np.sqrt(2 * ratio))


@pytest.mark.parametrize("signal", [1e-12, 1e-3, 0, -1e-3])
def test_asimov_z_tends_to_s_over_sqrt_b(signal):
    assert metrics.asimov_z(signal, 1e4) == pytest.approx(signal / 100, rel=1e-6, abs=0)


def test_simple_significances():
    assert metrics.s_over_sqrt_b(9, 16) == 2.25
    assert metrics.s_over_sqrt_s_plus_b(9, 16) == 1.8
    assert np.isnan(metrics.asimov_z([1, 1], [0, -1])).all()


@pytest.mark.parametrize("figure", metrics.SIGNIFICANCES)
def test_best_cut_matches_trying_every_cut(figure):
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2 == 1
    score, w = rng.normal(size=600) + 2 * y, rng.normal(1, 0.7, 600)
    allowed = {}
    for cut in score:
        s, b = w[y & (score >= cut)], w[~y & (score >= cut)]
        if min(metrics.effective_size(s), metrics.effective_size(b)) >= 20:
            allowed[cut] = metrics.SIGNIFICANCES[figure](s.sum(), b.sum())
    found = metrics.best_cut(y, score, w, figure=figure)
    assert found.threshold == max(allowed, key=allowed.get)
    assert found.significance == pytest.approx(max(allowed.values()))


def test_a_background_that_nearly_cancels_is_no_discovery():
    y = np.repeat([1, 0, 0, 0], [100, 50, 50, 100])
    score = np.repeat([1, 1, 1, 0], [100, 50, 50, 100])
    w = np.repeat([1, 1, -0.999, 1], [100, 50, 50, 100])
    assert metrics.best_cut(y, score, w).threshold == 0


def test_refusals():
    with pytest.raises(HepmvaError, match="20 effective events"):
        metrics.best_cut([0, 1], [0, 1])
    with pytest.raises(HepmvaError, match="Did you mean 'asimov_z'"):
        metrics.best_cut([0, 1], [0, 1], figure="asimov")
