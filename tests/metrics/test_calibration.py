import numpy as np
import pytest
from scipy.special import expit, logit, softmax

from hepmva import HepmvaError
from hepmva.metrics.calibration import calibration_curve


def true_probabilities(rng, n, kind):
    """Two unit Gaussians, two apart, with the exact probability for the weighted mix."""
    y = (np.arange(n) % (10 if kind == "equalised" else 2) == 0).astype(int)
    weights = {
        "unit": np.ones(n),
        "equalised": np.where(y, 9.0, 1.0),
        "rare": np.where(y, 1e-9, 1e-6),
        "log-normal": rng.lognormal(0, 1, n),
        "signed": np.where(rng.random(n) < 0.2, -1.0, 1.0),
    }[kind]
    prior = np.log(1e-3) if kind == "rare" else 0
    return y, expit(2 * rng.normal(2 * y - 1) + prior), weights


@pytest.mark.parametrize("kind", ["unit", "equalised", "rare", "log-normal", "signed"])
def test_true_probabilities_are_seldom_rejected(kind):
    rng = np.random.default_rng(0)
    curves = [calibration_curve(*true_probabilities(rng, 3000, kind)) for _ in range(200)]
    pvalues = np.array([curve.pvalue for curve in curves])
    assert np.mean(pvalues < 0.05) < 0.08
    assert np.mean(pvalues < 0.5) > 0.1  # It errs on the quiet side, but not by far.


def test_an_overconfident_score_is_measured():
    y, p, weights = true_probabilities(np.random.default_rng(1), 100_000, "signed")
    bold = expit(2 * logit(p))
    curve = calibration_curve(y, bold, weights)
    assert curve.pvalue < 1e-10
    assert curve.miscalibration == pytest.approx(np.sqrt(np.mean((bold - p) ** 2)), rel=0.1)
    assert calibration_curve(y, p, weights).miscalibration < 0.01


def test_negative_weights_subtract():
    y, p = [1, 1, 0, 0, 0, 0], [0.5, 0.5, 0.5, 0.5, 0.5, np.nan]
    curve = calibration_curve(y, p, [1, 2, 1, 1, -1, 0])
    assert [*curve.predicted, *curve.observed] == pytest.approx([0.5, 0.75])


def test_several_classes_are_judged_by_the_most_probable():
    rng = np.random.default_rng(2)
    y = np.arange(30_000) % 3
    logs = 1.5 * (1.5 * np.eye(3)[y] + rng.normal(size=(len(y), 3)))
    assert calibration_curve(y, softmax(logs, axis=1)).pvalue > 0.01
    timid = calibration_curve(y, softmax(logs / 2, axis=1))
    assert timid.pvalue < 1e-10
    assert np.all(timid.observed >= timid.predicted)


def test_margins_and_odd_bins_are_refused():
    with pytest.raises(HepmvaError, match="not margins"):
        calibration_curve([0, 1], [-2.0, 3.0])
    with pytest.raises(HepmvaError, match="n_bins"):
        calibration_curve([0, 1], [0.2, 0.3], n_bins=0)
