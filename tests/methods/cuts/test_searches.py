import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import hepmva
from hepmva import BumpHunter, GeneticCuts, HepmvaError, RandomGridSearch
from hepmva.expressions import parse, passes
from hepmva.metrics import SIGNIFICANCES, effective_size, roc_auc

each_method = pytest.mark.parametrize("method", [RandomGridSearch, GeneticCuts, BumpHunter])


def shifted(n, seed, shift=1.5):
    """The signal differs only in the first variable, so one cut on it is optimal."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    return rng.normal(size=(n, 3)) + np.outer(y, [shift, 0, 0]), y


def untidy_table(n, seed):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    table = pd.DataFrame(
        {
            "jet pt": np.where(rng.random(n) < 0.3, np.nan, rng.normal(y * 1.5, 1).round(1)),
            "mass": rng.normal(90, np.where(y, 4, 12)).astype(np.float32),
            "region": np.where(
                rng.random(n) < 0.7, np.where(y, "b", "a"), rng.choice(list("abc"), n)
            ),
            "pdg": np.where(rng.random(n) < 0.5 * y, 13, rng.choice([11, 13, 15], n)),
        }
    )
    table.loc[rng.random(n) < 0.1, "region"] = None
    return table, y


def by_expression(text, table):
    columns = {name: table[name].to_numpy(na_value=np.nan) for name in table}
    return passes(parse(text).evaluate(columns, len(table)))


@each_method
@pytest.mark.parametrize("signed", [False, True])
def test_score_reaches_the_optimal_auc(method, signed):
    X, y = shifted(20_000, 0)
    weights = np.ones(len(y))
    if signed:  # A bump of background under the signal, cancelled by negative weights.
        bump = np.random.default_rng(2).normal([1.5, 0, 0], 0.7, (8000, 3))
        X, y, weights = np.r_[X, bump], np.r_[y, [0] * 8000], np.r_[weights, [1, -1] * 4000]
    X_test, y_test = shifted(40_000, 1)
    score = method().fit(X, y, weights).predict_proba(X_test)[:, 1]
    assert roc_auc(y_test, score) > roc_auc(y_test, X_test[:, 0]) - 0.005
    assert abs(score.mean() - 0.5) < 0.01


@each_method
@pytest.mark.parametrize("fitness", list(SIGNIFICANCES))
def test_best_selection_reaches_the_optimal_significance(method, fitness):
    def significance(signal, background):
        return SIGNIFICANCES[fitness](20 * signal, 100 * background)

    cuts = np.linspace(-3, 4, 500)
    optimum = significance(norm.sf(cuts - 1), norm.sf(cuts)).max()
    search = method(fitness=fitness, expected_yields=(100, 20)).fit(*shifted(40_000, 0, shift=1))
    signal, background = search.yields(*shifted(400_000, 1, shift=1), np.full(400_000, 5e-6))
    assert significance(signal.value, background.value) == pytest.approx(optimum, rel=0.02)


@each_method
def test_efficiency_at_fixed_background(method):
    X, y = shifted(40_000, 0)
    search = method(fitness="efficiency", background_efficiency=0.05).fit(X, y)
    selected = search.select(X)
    assert selected[y == 0].mean() <= 0.05
    assert selected[y == 1].mean() == pytest.approx(norm.sf(norm.isf(0.05) - 1.5), abs=0.02)


def test_expected_yields_decide_the_selection_whatever_the_class_weights():
    X, y = shifted(20_000, 0)
    options = {"fitness": "s_over_sqrt_s_plus_b"}
    told = RandomGridSearch(expected_yields=(100, 1), **options).fit(X, y)
    weighted = RandomGridSearch(**options).fit(X, y, np.where(y, 1e-8, 1e-6))
    assert told.expression() == weighted.expression()
    assert told.select(X).mean() < 0.6 * RandomGridSearch(**options).fit(X, y).select(X).mean()


@each_method
def test_no_selection_rests_on_a_handful_of_events(method):
    X, y = shifted(4000, 0, shift=4)
    weights = np.random.default_rng(0).choice([3, 1, -1], len(y))
    selected = method(fitness="s_over_sqrt_b").fit(X, y, weights).select(X)
    assert 19.99 < effective_size(weights[selected & (y == 0)]) < 100


@each_method
def test_a_tiny_sample_gets_no_selection_and_a_note(method):
    search = method().fit(*shifted(30, 0))
    assert search.expression() == "1"
    assert "takes every event" in search.notes_[0]


@pytest.mark.parametrize(
    "search",
    [RandomGridSearch(), RandomGridSearch(shape="staircase"), GeneticCuts(), BumpHunter()],
    ids=repr,
)
def test_expression_and_saved_model_select_the_same_events(search, tmp_path):
    table, y = untidy_table(8000, 0)
    search.set_params(categorical_features=["pdg"], fitness="s_over_sqrt_b").fit(table, y)
    unseen, _ = untidy_table(5000, 1)
    unseen.loc[::7, "mass"] = np.nan
    unseen.loc[::11, "region"] = "new"
    unseen.loc[::13, "pdg"] = 22
    selected = search.select(unseen)
    assert 0.02 < selected.mean() < 0.5
    assert "region" in search.expression()
    np.testing.assert_array_equal(by_expression(search.expression(), unseen), selected)
    hepmva.save(search, tmp_path / "cuts.mva")
    np.testing.assert_array_equal(
        hepmva.load(tmp_path / "cuts.mva").extras(unseen)["selected"], selected
    )
    assert search.pictures()[0].rows == [[search.expression()]]


@each_method
@pytest.mark.parametrize("signal_is_missing", [True, False])
def test_missing_values_go_where_they_help(method, signal_is_missing):
    X, y = shifted(6000, 0)
    X[(y == signal_is_missing) & (np.arange(6000) < 3000), 0] = np.nan
    assert method().fit(X, y).select([[np.nan, 0, 0]])[0] == signal_is_missing


def test_yields_are_sums_of_signed_weights():
    X, y = shifted(4000, 0)
    search = RandomGridSearch(shape="one-sided").fit(X[:, :1], np.where(y, "signal", "background"))
    labels = ["signal", "signal", "background", "background"]
    assert search.yields([[9], [9], [9], [-9]], labels, [4, -3, 2, 7]) == ((1, 5), (2, 2))
    with pytest.raises(HepmvaError, match="classes are"):
        search.yields(X[:, :1], y)


def test_shapes_and_directions():
    rng = np.random.default_rng(0)
    y = np.arange(20_000) % 2
    peak = rng.normal(0, np.where(y, 1, 5))[:, None]
    window = RandomGridSearch(shape="two-sided").fit(peak, y).form_.selection
    assert -2 < window.lower[0, 0] < -0.8 < 0.8 < window.upper[0, 0] < 2
    assert "&&" not in RandomGridSearch(shape="one-sided").fit(peak, y).expression()
    assert RandomGridSearch(directions=["<"]).fit(peak, y).expression(["m"]).startswith("m <= ")


def test_a_staircase_follows_a_diagonal_better_than_one_box():
    rng = np.random.default_rng(0)
    X = rng.random((40_000, 2))
    y = (X.sum(axis=1) + rng.normal(0, 0.05, len(X)) > 1).astype(int)

    def accuracy(shape):
        search = RandomGridSearch(shape=shape, fitness="s_over_sqrt_s_plus_b")
        return np.mean(search.fit(X[::2], y[::2]).select(X[1::2]) == y[1::2])

    assert accuracy("staircase") > accuracy("one-sided") + 0.04


def test_bump_hunter_covers_two_bumps():
    rng = np.random.default_rng(0)
    centres = np.array([[0.2, 0.3], [0.8, 0.7]])
    signal = centres[rng.integers(2, size=5000)] + rng.normal(0, 0.04, (5000, 2))
    X, y = np.r_[rng.random((20_000, 2)), signal], np.repeat([0, 1], [20_000, 5000])
    hunter = BumpHunter().fit(X, y)
    assert len(hunter.form_.selection) == 2
    assert hunter.select([*centres, [0.5, 0.5], [0.2, 0.7]]).tolist() == [True, True, False, False]


def test_breeding_finds_a_box_in_many_variables_that_random_points_miss():
    rng = np.random.default_rng(0)
    y = np.arange(20_000) % 2
    X = rng.normal(size=(len(y), 12)) * np.where(y[:, None] & (np.arange(12) < 6), 0.55, 1)
    bred = GeneticCuts().fit(X, y)
    assert bred.fitness_history_[-1] > 1.1 * bred.fitness_history_[0]
    cut_variables = np.flatnonzero(~bred.form_.selection.keeps_missing[0])
    assert cut_variables.tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fitness": "asimov"}, "asimov_z"),
        ({"expected_yields": (0, 1)}, "two positive numbers"),
        ({"expected_yields": [1]}, "two positive numbers"),
        ({"directions": [">", "up", "<"]}, "'up'"),
        ({"directions": [">"]}, "one per variable"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(HepmvaError, match=message):
        RandomGridSearch(**options).fit(*shifted(100, 0))


@each_method
def test_matches_tmva_on_the_terascale_data(method, public_data):
    folder = public_data / "hzz4l" / "terascale"
    train, test = (pd.read_csv(folder / f"hzz4l_{part}.csv.gz") for part in ("train", "test"))
    search = method().fit(train.drop(columns="target"), train["target"])
    assert roc_auc(test["target"], search.predict_proba(test.drop(columns="target"))[:, 1]) > 0.744
