import numpy as np
import pytest
import sklearn.metrics
from scipy.integrate import quad
from scipy.stats import norm

from hepmva import HepmvaError, metrics


def test_log_loss_and_confusion_match_scikit_learn():
    rng = np.random.default_rng(0)
    y, p, w = rng.integers(0, 3, 200), rng.dirichlet([1, 1, 1], 200), rng.random(200)
    for labels, scores in ((y, p), (y == 0, p[:, 0])):
        expected = sklearn.metrics.log_loss(labels, scores, sample_weight=w)
        assert metrics.log_loss(labels, scores, w) == pytest.approx(expected)
    expected = sklearn.metrics.confusion_matrix(y, p.argmax(axis=1), sample_weight=w)
    assert metrics.confusion_matrix(y, p.argmax(axis=1), w) == pytest.approx(expected)


def test_a_negative_weight_cancels_its_twin():
    assert metrics.log_loss([1, 0, 0], [0.5, 0.9, 0.9], [1, 2, -2]) == pytest.approx(np.log(2))
    assert metrics.confusion_matrix([0, 0, 1], [1, 1, 1], [2, -2, 1]).tolist() == [[0, 0], [0, 1]]


def test_margins_and_unknown_classes_are_refused():
    with pytest.raises(HepmvaError, match="not margins"):
        metrics.log_loss([0, 1], [-2.0, 3.0])
    with pytest.raises(HepmvaError, match="class numbers"):
        metrics.log_loss([1, 2], [[0.5, 0.5]] * 2)


@pytest.mark.parametrize("distance", [0, 1, 3])
def test_separation_of_gaussians_is_the_integral_on_any_scale(distance):
    def integrand(x):
        s, b = norm.pdf(x, distance), norm.pdf(x)
        return (s - b) ** 2 / (s + b) / 2

    rng = np.random.default_rng(0)
    y = np.arange(60_000) % 6 == 0
    x, w = rng.normal(size=len(y)) + distance * y, np.where(rng.random(len(y)) < 0.1, -1, 1)
    found = metrics.separation(y, x, w)
    assert found == pytest.approx(quad(integrand, -8, 11)[0], abs=0.012)
    assert metrics.separation(y, np.exp(5 * x), w) == found


def test_separation_sees_missing_values_spikes_and_several_classes():
    y = np.repeat([0, 1], 500)
    assert metrics.separation(y, np.where(y, np.nan, 1)) == pytest.approx(1)
    assert metrics.separation(y, np.where(y, 0, -np.arange(1, 1001))) == pytest.approx(1)
    assert metrics.separation(y, np.ones(1000)) == pytest.approx(0)
    three = np.repeat(["a", "b", "c"], 500)
    assert metrics.separation(three, np.repeat([1, 2, 3], 500)) == pytest.approx(1)
