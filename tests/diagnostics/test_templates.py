import numpy as np
import pytest
import uproot
from pyhf_fit import pyhf_significance

from hepmva import HepmvaError
from hepmva.diagnostics.agreement import shape_agreement
from hepmva.diagnostics.templates import Histogram, Template, TemplateSet

EDGES = [0, 0.3, 0.6, 0.9, 1]


def histogram(*yields, error=0.1):
    return Histogram(np.array(yields, float), (error * np.array(yields)) ** 2)


def fit(*backgrounds, signal=(1, 3, 6, 9), **more):
    return TemplateSet(EDGES, [Template("H", histogram(*signal), True), *backgrounds], **more)


@pytest.mark.parametrize("strength", [1, 8])  # The larger pulls go beyond 1σ.
def test_pyhf_finds_the_same_significance(strength):
    variations = {
        "jes": [histogram(510, 100, 25, 5.5), histogram(495, 80, 18, 3.5)],
        "one_sided": [histogram(480, 95, 23, 5)],
        "norm": [histogram(600, 108, 24, 4.8), histogram(450, 81, 18, 3.6)],
    }
    templates = fit(
        Template("ZZ", histogram(500, 90, 20, 4), variations=variations),
        Template("top", histogram(40, 0, -1, 1), variations={"jes": [histogram(44, 1, -1, 2)]}),
        signal=strength * np.array([1, 3, 6, 9]),
    )
    assert templates.significance() == pytest.approx(pyhf_significance(templates.workspace()), 1e-4)
    assert templates.significance() < templates.significance(["jes"]) < templates.significance([])
    assert templates.notes == [
        "top is negative in bin 3, and is written so.",
        "top is empty in bin 2, and is written so.",
    ]


@pytest.mark.parametrize(
    ("yields", "varied", "edges"),
    [
        ((9, 5, 2, 0), (9, 5, 2, 1), [0, 0.3, 0.6, 1]),
        ((9, 5, 1, -2), (9, 5, 2, 1), [0, 0.3, 1]),
        ((-1, 5, 2, 1), (9, 5, 2, 1), [0, 0.6, 0.9, 1]),
        ((9, 5, 2, 1), (9, 5, -1, 1), [0, 0.3, 0.9, 1]),
    ],
)
def test_bins_with_no_positive_background_are_joined_and_nothing_is_lost(yields, varied, edges):
    background = Template("b", histogram(*yields), variations={"v": [histogram(*varied)]})
    templates = fit(background, Template("none", histogram(0, 0, 0, 0)), observed=[8, 4, 2, 1])
    assert templates.edges.tolist() == edges
    assert templates.total(signal=False).yields.sum() == sum(yields)
    assert templates.observed.sum() == 15
    assert "none has no events" in templates.notes[0]
    assert "joined" in templates.notes[1]
    assert np.isfinite(pyhf_significance(templates.workspace()))


def test_root_histograms_keep_edges_yields_and_squared_weights(tmp_path):
    score, w = np.array([-5, 0.3, 0.3, 0.7, 0.9, 7]), np.array([1, 2, -0.5, 3, 1, 2])
    nominal = Histogram.of(score, EDGES, w)
    up = Histogram.of(score, EDGES, 1.25 * w)
    clashing = [Template("t/t: 1", nominal, variations={"a": [up]}), Template("data_obs", nominal)]
    fit(*clashing, observed=[1, 2, 3, 4]).write_root(tmp_path / "t.root")
    with uproot.open(tmp_path / "t.root") as file:
        names = {"H", "t_t_1", "t_t_1_aUp", "t_t_1_aDown", "data_obs_", "data_obs"}
        assert set(file.keys(cycle=False)) == names
        assert file["t_t_1"].axis().edges().tolist() == EDGES
        assert file["t_t_1"].values().tolist() == [1, 1.5, 3, 3]
        assert file["t_t_1"].variances().tolist() == [1, 4.25, 9, 5]
        assert file["t_t_1_aDown"].values() == pytest.approx(0.8 * nominal.yields)
        assert file["data_obs"].values().tolist() == [1, 2, 3, 4]


def test_refusals():
    with pytest.raises(HepmvaError, match="sums to -1"):
        fit(Template("b", histogram(1, 0, 0, -2)))
    with pytest.raises(HepmvaError, match="same 4 bins"):
        fit(Template("b", histogram(1, 2)))
    with pytest.raises(HepmvaError, match="a signal and a background"):
        fit()


@pytest.mark.parametrize(("n_data", "n_simulated"), [(25, 5000), (5000, 1000)])
def test_the_shape_test_is_calibrated_and_sees_a_shift(n_data, n_simulated):
    random, edges = np.random.default_rng(0), np.linspace(-3, 3, 11)

    def pvalue(shift):
        weights = random.lognormal(0, 0.5, n_simulated) * random.choice(
            [1e-3, -1e-3], n_simulated, p=[0.9, 0.1]
        )
        expected = Histogram.of(random.normal(size=n_simulated), edges, weights)
        observed = Histogram.of(random.normal(shift, size=n_data), edges).yields
        return shape_agreement(observed, expected.yields, expected.variances).pvalue

    null = np.array([pvalue(0) for _ in range(120)])
    assert np.mean(null < 0.05) < 0.11
    assert 0.4 < null.mean() < 0.62
    assert pvalue(1.5) < 1e-4
