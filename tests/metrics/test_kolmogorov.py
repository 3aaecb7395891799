import numpy as np
import pytest
from scipy import stats

from hepmva import HepmvaError
from hepmva.metrics import ks_test

WEIGHTS = {
    "unit": lambda rng, x: np.ones(len(x)),
    "log-normal": lambda rng, x: rng.lognormal(0, 1, len(x)),
    "negative": lambda rng, x: np.where(rng.random(len(x)) < 0.15, -1.0, 1.0),
    "heavy sample in the tail": lambda rng, x: np.where(x > 1, 20.0, 1.0),
}


@pytest.mark.parametrize(("kind", "decimals"), [*((kind, 15) for kind in WEIGHTS), ("unit", 0)])
def test_p_is_uniform_for_samples_of_one_distribution(kind, decimals):
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(500):
        a, b = (rng.normal(size=n).round(decimals) for n in (700, 1500))
        pvalues.append(ks_test(a, b, WEIGHTS[kind](rng, a), WEIGHTS[kind](rng, b)).pvalue)
    assert np.mean(np.less(pvalues, 0.05)) == pytest.approx(0.05, abs=0.025)
    assert stats.kstest(pvalues, "uniform").statistic < 0.09


@pytest.mark.parametrize("shift", [0, 0.1, 0.2, 0.3])
def test_unit_weights_give_scipys_answer_and_nearly_unit_weights_come_close(shift):
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=1100), rng.normal(shift, size=1700)
    expected = stats.ks_2samp(a, b)
    assert ks_test(a, b)[:2] == pytest.approx((expected.statistic, expected.pvalue))
    simulated = ks_test(a, b, weights_a=1 + 1e-9 * rng.random(len(a))).pvalue
    assert np.log(simulated) == pytest.approx(np.log(expected.pvalue), rel=0.06, abs=0.05)


def test_signed_distance_and_effective_sizes():
    result = ks_test([1, 2, 3], [2.5], weights_a=[2, -1, 1], weights_b=[7])
    assert result.statistic == 1
    assert (result.effective_size_a, result.effective_size_b) == pytest.approx((4 / 6, 1))


def test_scale_and_zero_weights_change_nothing():
    rng = np.random.default_rng(2)
    a, b, w = rng.normal(size=200), rng.normal(size=300), rng.random(200)
    padded = ks_test(np.append(a, np.nan), b, np.append(w, 0) * 2.0**-30)
    assert padded == ks_test(a, b, w)


def test_equal_constants_agree():
    assert ks_test(np.ones(7), np.ones(9)).pvalue == 1


def test_an_empty_sample_is_named():
    with pytest.raises(HepmvaError, match="sample b"):
        ks_test([1, 2], [])
