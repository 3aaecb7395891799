import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import norm

from hepmva import HepmvaError, metrics
from hepmva.diagnostics.score_bins import optimal_bins
from hepmva.diagnostics.templates import Histogram, Template, TemplateSet
from hepmva.diagnostics.working_points import optimal_cut, working_point

S, B, SHIFT = 20.0, 1000.0, 2.0


def toy(n, seed=0, negative=0.0):
    random = np.random.default_rng(seed)
    y = np.arange(2 * n) < n
    signs = np.where(random.random(2 * n) < negative, -1, 1) / (1 - 2 * negative)
    return y, random.normal(SHIFT * y), signs * np.where(y, S, B) / n


@pytest.mark.parametrize(("s", "b", "error"), [(10, 5, 1), (3, 100, 20), (-4, 9, 2), (-9, 9, 2)])
def test_z_with_an_error_is_the_profile_likelihood_of_a_control_count(s, b, error):
    counts, tau = np.array([s + b, b**2 / error**2]), b / error**2

    def nll(means):
        return np.sum(means - counts * np.log(np.maximum(means, 1e-300)))

    fit = minimize_scalar(lambda x: nll(x * np.array([1, tau])), bounds=(1e-3, 2 * b + 20))
    expected = np.sign(s) * np.sqrt(2 * (fit.fun - nll(counts)))
    assert metrics.asimov_z(s, b, error) == pytest.approx(expected, rel=1e-6)


def test_limits_of_z_with_an_error_and_the_ams():
    assert metrics.asimov_z(1, 1e6, 1e3) == pytest.approx(1 / np.sqrt(2e6), rel=1e-5)
    assert metrics.asimov_z(10, 5, [0, 1e-9]) == pytest.approx(float(metrics.asimov_z(10, 5)))
    assert metrics.ams(30, 90) == pytest.approx(np.sqrt(2 * (130 * np.log(1.3) - 30)))
    assert np.isnan(metrics.ams(1, -1))


@pytest.mark.parametrize("negative", [0, 0.15])
def test_working_points_lie_where_the_gaussians_put_them(negative):
    y, score, w = toy(20_000, negative=negative)
    loose = working_point(y, score, w, signal_efficiency=0.9)
    assert loose.threshold == pytest.approx(SHIFT + norm.ppf(0.1), abs=0.05)
    assert loose.signal_efficiency == pytest.approx(0.9, abs=0.003)
    pull = loose.background_efficiency - norm.sf(loose.threshold)
    assert abs(pull) < 3 * loose.background_efficiency_error < 0.015
    tight = working_point(y, score, w, background_efficiency=0.01, systematic=0.1)
    assert tight.threshold == pytest.approx(norm.isf(0.01), abs=0.1)
    error = np.hypot(0.1 * tight.background, tight.background_error)
    assert tight.significance == pytest.approx(
        metrics.asimov_z(tight.signal, tight.background, error)
    )


def test_tied_scores_keep_at_least_the_signal_and_at_most_the_background():
    y, score, w = toy(2000)
    assert working_point(y, score > 1, w, signal_efficiency=0.5).signal_efficiency > 0.8
    assert working_point(y, score > 1, w, background_efficiency=0.5).background_efficiency < 0.2
    with pytest.raises(HepmvaError, match="too few"):
        working_point(y, score > 1, w, background_efficiency=0.01)


def test_a_systematic_error_tightens_the_best_cut():
    y, score, w = toy(50_000)
    cuts = np.linspace(0, 4, 401)
    s, b = S * norm.sf(cuts - SHIFT), B * norm.sf(cuts)
    truth = metrics.asimov_z(s, b, np.sqrt((0.3 * b) ** 2 + b * B / 50_000))
    found = optimal_cut(y, score, w, systematic=0.3)
    assert found.significance == pytest.approx(truth.max(), abs=3 * found.significance_error)
    assert found.threshold > optimal_cut(y, score, w).threshold + 0.2
    assert optimal_cut(y, score, w, figure="ams").significance == pytest.approx(
        metrics.ams(s, b).max(), rel=0.03
    )


def test_bins_hold_enough_events_and_nearly_reach_the_unbinned_significance():
    y, score, w = toy(50_000, negative=0.1)
    bins = optimal_bins(y, score, w, min_events=25)
    place = np.digitize(score[~y], bins.edges) - 1
    assert set(place) == set(range(len(bins.edges) - 1))
    assert min(metrics.effective_size(w[~y][place == one]) for one in set(place)) >= 25
    x = np.linspace(-4, 7, 500)
    best = np.linalg.norm(
        metrics.asimov_z(S * np.diff(norm.cdf(x - SHIFT)), -B * np.diff(norm.sf(x)))
    )
    assert 0.88 * best < bins.significance < 1.03 * best
    scaled = optimal_bins(y, score, w, min_events=1e9)
    assert len(scaled.edges) == 2


def test_the_quoted_significance_is_that_of_fresh_events():
    """Quoting on the events that chose the bins overstates it, even for a score of pure noise."""

    def fit(edges, y, score, w):
        histograms = [Histogram.of(score[y == kind], edges, w[y == kind]) for kind in (1, 0)]
        templates = [Template("s", histograms[0], True), Template("b", histograms[1])]
        return TemplateSet(edges, templates).significance()

    ratios = []
    for seed in range(60):
        y, score, w = toy(400, seed)
        _, other, _ = toy(400, seed + 1000)
        score, other, w = score - 1.5 * y, other - 1.5 * y, w / 100
        bins = optimal_bins(y, score, w, min_events=5)
        fresh = fit(bins.edges, y, other, w)
        ratios.append([bins.significance / fresh, fit(bins.edges, y, score, w) / fresh])
    (quoted, in_sample), error = np.mean(ratios, axis=0), np.std(ratios, axis=0)[0] / np.sqrt(60)
    assert abs(quoted - 1) < 3 * error < 0.04
    assert in_sample > 1 + 3 * error


def test_refusals():
    y, score, w = toy(100)
    for call, match in [
        (lambda: working_point(y, score, w), "either"),
        (lambda: working_point(y, score, w, signal_efficiency=90), "0.9 for 90%"),
        (lambda: optimal_cut(y, score, w, figure="AMS"), "Did you mean 'ams'"),
        (lambda: optimal_cut(y, score, w, figure="ams", systematic=0.1), "no systematic"),
        (lambda: optimal_cut(y, score, w, min_events=500), "500 effective"),
        (lambda: optimal_bins(y, score, w, folds=np.zeros(200)), "at least two"),
        (lambda: optimal_bins(y, score, w, max_bins=0), "max_bins"),
    ]:
        with pytest.raises(HepmvaError, match=match):
            call()
