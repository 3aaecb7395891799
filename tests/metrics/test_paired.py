import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax

from hepmva import HepmvaError, metrics
from hepmva.metrics.paired import measure, paired_test

WEIGHTS = {
    "unit": lambda rng, n: np.ones(n),
    "log-normal": lambda rng, n: rng.lognormal(0, 1, n) * 1e-6,
    "signed": lambda rng, n: np.where(rng.random(n) < 0.15, -1.0, 1.0),
}


def equally_good(kind, rng, n):
    """Return a figure, the truth, and two correlated scores with the same expected figure."""
    if kind == "regression":
        y = rng.normal(size=(n, 2))
        shared = y + rng.normal(size=y.shape)
        return "relative_rmse", y, *(shared + 0.5 * rng.normal(size=y.shape) for _ in "ab")
    if kind == "classes":
        y = np.arange(n) % 3
        shared = np.eye(3)[y] + rng.normal(size=(n, 3))
        return "auc", y, *(softmax(shared + 0.5 * rng.normal(size=(n, 3)), axis=1) for _ in "ab")
    y = np.arange(n) % 2
    shared = y + rng.normal(size=n) - 0.5
    return kind, y, *(expit(shared + 0.5 * rng.normal(size=n)) for _ in "ab")


@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize("kind", ["auc", "log_loss", "classes", "regression"])
def test_p_values_of_null_toys_are_uniform(kind, weighting):
    rng, pvalues = np.random.default_rng(1), []
    for _ in range(400):
        figure, y, a, b = equally_good(kind, rng, 600)
        pvalues.append(paired_test(y, a, b, WEIGHTS[weighting](rng, 600), figure=figure).pvalue)
    assert 0.015 < np.mean(np.array(pvalues) < 0.05) < 0.08
    assert stats.kstest(pvalues, "uniform").pvalue > 0.001


def test_rows_of_one_event_count_once():
    _, y, a, b = equally_good("auc", np.random.default_rng(2), 500)
    copies = np.arange(2000) % 500
    once = paired_test(y, a, b)
    assert paired_test(y[copies], a[copies], b[copies], groups=copies) == pytest.approx(once)
    ungrouped = paired_test(y[copies], a[copies], b[copies])
    assert ungrouped.error == pytest.approx(once.error / 2, rel=0.01)


def test_error_is_that_of_delong():
    _, y, a, b = equally_good("auc", np.random.default_rng(3), 400)
    wins = [score[y == 1, None] > score[y == 0] for score in (a, b)]
    gaps = wins[0].astype(float) - wins[1]
    variance = sum(gaps.mean(axis=axis).var(ddof=1) / 200 for axis in (0, 1))
    result = paired_test(y, a, b)
    assert result.value == pytest.approx(gaps.mean())
    assert result.error == pytest.approx(np.sqrt(variance), rel=0.005)


def test_it_finds_a_difference_that_the_separate_errors_hide():
    rng = np.random.default_rng(4)
    y = np.arange(100_000) % 2
    sharp = y + rng.normal(size=len(y))
    result = paired_test(y, sharp, sharp + 0.1 * rng.normal(size=len(y)))
    assert 0 < result.value < metrics.roc_auc_error(y, sharp)
    assert result.pvalue < 0.01


@pytest.mark.parametrize("kind", ["auc", "log_loss", "classes", "regression"])
def test_influence_is_the_derivative_by_an_events_weight(kind):
    rng = np.random.default_rng(5)
    figure, y, score, _ = equally_good(kind, rng, 90)
    weights = WEIGHTS["signed"](rng, 90)
    if kind == "regression":
        y[::7, 0] = np.nan
    value, influence = measure(y, score, weights, figure)
    for row in range(8):
        nudged = weights * (1 + 1e-6 * (np.arange(90) == row))
        slope = (measure(y, score, nudged, figure).value - value) / 1e-6
        assert influence[row] == pytest.approx(slope, abs=1e-7)


def test_figures_are_those_of_the_plain_metrics():
    rng = np.random.default_rng(6)
    _, y, score, _ = equally_good("auc", rng, 300)
    weights, truth = WEIGHTS["signed"](rng, 300), score + rng.normal(size=300)
    assert measure(y, score, weights, "auc")[0] == pytest.approx(metrics.roc_auc(y, score, weights))
    expected = metrics.relative_rmse(truth, score, weights)
    assert measure(truth, score, weights, "relative_rmse")[0] == pytest.approx(expected)


def test_scores_in_the_same_order_do_not_differ():
    _, y, a, _ = equally_good("auc", np.random.default_rng(7), 300)
    assert paired_test(y, a, a**3).pvalue == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score_b": [0.1, 0.2]}, "same events"),
        ({"figure": "AUC"}, "'auc'"),
        ({"groups": [1, 2]}, "one key per row"),
        ({"score_b": [0.1, np.nan, 0.3]}, "NaN in row 1"),
    ],
)
def test_bad_input_is_named(options, message):
    given = {"y": [0, 1, 1], "score_a": [0.1, 0.5, 0.7], "score_b": [0.2, 0.1, 0.7]}
    with pytest.raises(HepmvaError, match=message):
        paired_test(**given | options)
