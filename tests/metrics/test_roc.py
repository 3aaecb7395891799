import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from hepmva import HepmvaError, metrics

SCORES = st.sampled_from([-np.inf, -1, -0.0, 0.0, 5e-324, 1, 1 + 2e-16, 1 + 1e-15, np.inf])
EVENTS = st.lists(
    st.tuples(st.booleans(), SCORES | st.floats(-2, 2), st.sampled_from([-1, 0, 0.5, 1, 2, 3])),
    min_size=4,
    max_size=30,
)


def toy(rng, n, negative=0.15):
    y = np.arange(n) % 2
    weights = rng.lognormal(0, 0.5, n) * np.where(rng.random(n) < negative, -1, 1)
    return y, rng.normal(size=n) + y, weights


def test_auc_uses_the_weights():
    assert metrics.roc_auc([1, 1, 0, 0], [0.9, 0.4, 0.6, 0.1], [1, 3, 1, 1]) == 0.625
    assert metrics.roc_auc([1, 1, -1, -1], [0.9, 0.4, 0.6, 0.1]) == 0.75


@given(EVENTS)
def test_auc_and_curve_match_counting_by_hand(events):
    y, score, w = map(np.array, zip(*events, strict=True))
    assume(w[y].sum() > 0 and w[~y].sum() > 0)
    wins = (score[y, None] > score[~y]) + 0.5 * (score[y, None] == score[~y])
    expected = w[y] @ wins @ w[~y] / w[y].sum() / w[~y].sum()
    curve = metrics.roc_curve(y, score, w)
    assert metrics.roc_auc(y, score, w) == pytest.approx(expected)
    assert curve.auc().value == pytest.approx(expected)
    assert list(curve.thresholds[1:]) == sorted(set(score[w != 0]), reverse=True)
    passing = score >= curve.thresholds[1:, None]
    assert curve.signal[1:] == pytest.approx(passing @ (w * y))
    assert curve.background_variance[1:] == pytest.approx(passing @ (w**2 * ~y))


@pytest.mark.parametrize("spread", [1, 1e-9, 1e-13])
def test_auc_matches_scikit_learn_however_close_the_scores(spread):
    y, score, w = toy(np.random.default_rng(0), 20_000, negative=0)
    score = 1 + spread * score
    expected = roc_auc_score(y, score, sample_weight=w)
    assert metrics.roc_auc(y, score, sample_weight=w) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**20])
def test_the_scale_of_weights_is_free(scale):
    y, score, w = toy(np.random.default_rng(0), 500)
    scaled, plain = metrics.roc_curve(y, score, scale * w), metrics.roc_curve(y, score, w)
    assert scaled.auc() == plain.auc()
    assert scaled.efficiency_at(0.1) == plain.efficiency_at(0.1)


@pytest.mark.parametrize(
    ("estimate", "truth"),
    [
        (lambda curve: curve.auc(), norm.cdf(2**-0.5)),
        (lambda curve: curve.efficiency_at(0.1), norm.sf(norm.isf(0.1) - 1)),
        (lambda curve: curve.efficiency_at(0.3), norm.sf(norm.isf(0.3) - 1)),
    ],
)
def test_estimates_are_unbiased_and_errors_match_the_scatter_of_toys(estimate, truth):
    rng = np.random.default_rng(1)
    toys = [estimate(metrics.roc_curve(*toy(rng, 4000))) for _ in range(400)]
    values, errors = np.transpose(toys)
    assert values.mean() == pytest.approx(truth, abs=0.2 * values.std())
    assert errors.mean() == pytest.approx(values.std(), rel=0.12)


def test_the_error_of_an_efficiency_inside_a_large_tie():
    rng = np.random.default_rng(1)
    toys = [toy(rng, 2000) for _ in range(300)]
    values, errors = np.transpose([metrics.efficiency_at(y, x > 0.5, 0.01, w) for y, x, w in toys])
    assert errors.mean() == pytest.approx(values.std(), rel=0.12)


def test_influences_add_up_to_the_error():
    y, score, w = toy(np.random.default_rng(2), 300)
    influence = metrics.roc_curve(y, score.round(1), w).auc_influence(y == 1, score.round(1), w)
    assert np.linalg.norm(influence) == pytest.approx(metrics.roc_auc_error(y, score.round(1), w))


def test_a_constant_score_is_a_coin_toss():
    assert metrics.efficiency_at([0, 1, 0, 1], np.ones(4), 0.3).value == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("y", "score", "weights", "message"),
    [
        (["s", "b"], [1, 0], None, "y == your_signal_label"),
        ([1, 2], [1, 0], None, "y == your_signal_label"),
        ([1, 1], [1, 0], None, "the background sum to 0"),
        ([], [], None, "the signal sum to 0"),
        ([1, 0], [1, 0], [-1, 1], "the signal sum to -1"),
        ([1, 0], [1, np.nan], None, "score is NaN in row 1"),
        ([1, 0], [1, 0], [1, np.inf], "sample_weight is inf in row 1"),
        ([1, 0], [1, 0], [1], "one for each event"),
        ([1, 0], [[0, 1], [1, 0]], None, r"shape \(2, 2\)"),
    ],
)
def test_bad_input_is_named(y, score, weights, message):
    with pytest.raises(HepmvaError, match=message):
        metrics.roc_auc(y, score, weights)


def test_a_percentage_is_not_taken_for_a_fraction():
    with pytest.raises(HepmvaError, match="between 0 and 1"):
        metrics.efficiency_at([0, 1], [0, 1], 10)
