from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, roc_auc_score

import hepmva
from hepmva import HepmvaError
from hepmva.diagnostics.dependence import partial_dependence
from hepmva.diagnostics.importance import ablation_importance, permutation_importance
from hepmva.diagnostics.paradigm import paradigm, paradigm_importance
from hepmva.diagnostics.refits import Refits
from hepmva.diagnostics.trials import Budget, Judge, checked_events
from hepmva.diagnostics.winnowing import winnow

BDT = hepmva.GradientBoostingClassifier


def toy(n=3000, seed=0):
    """``a`` and its ``copy`` separate; ``p`` and ``q`` only together; ``noise`` never."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=n)
    a, p, q, noise = random.normal(size=(4, n))
    agrees = (random.random(n) < 0.85) == y
    q = np.abs(q) * np.sign(p) * np.where(agrees, 1, -1)
    a = a + 1.5 * y
    return pd.DataFrame({"a": a, "copy": a, "p": p, "q": q, "noise": noise}), y


def sum_of(slopes, n=4000, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, len(slopes)))
    return X, X @ slopes + random.normal(size=n)


def is_zero(estimate):
    return abs(estimate.value) <= 4 * estimate.error


def is_positive(estimate):
    return estimate.value > 5 * estimate.error


def judge_of(task, y, weights=None, groups=None):
    return Judge(checked_events(task, np.arange(len(y))[:, None], y, weights, groups))


def test_merits_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    y, scores, weights = np.arange(600) % 3, random.random((600, 3)), random.integers(1, 4, 600)
    found = judge_of(BDT(), y > 0, weights)(scores[:, 0]).value
    assert found == pytest.approx(roc_auc_score(y > 0, scores[:, 0], sample_weight=weights))
    shares = scores / scores.sum(axis=1, keepdims=True)
    wanted = roc_auc_score(y, shares, multi_class="ovr")
    assert judge_of(BDT(), y)(shares).value == pytest.approx(wanted)
    truth = scores + random.random((600, 3))
    found = judge_of(hepmva.LinearRegression(), truth, weights)(scores).value
    assert found == pytest.approx(r2_score(truth, scores, sample_weight=weights))


@pytest.mark.parametrize("task", [BDT(), hepmva.LinearRegression()])
def test_the_error_of_a_difference_is_its_spread_over_samples(task):
    differences = []
    for seed in range(150):
        random = np.random.default_rng(seed)
        y, (u, v) = np.arange(400) % 2, random.normal(0, 0.6, (2, 400))
        weights = np.where(random.random(400) < 0.1, -1, 1)
        twice = np.tile(np.arange(400), 2)  # Rows of one event must not shrink the error.
        judge = judge_of(task, y[twice], weights[twice], twice)
        differences.append((judge((y + u)[twice]) - judge((y + u + v / 2)[twice])).estimate)
    values, errors = np.transpose(differences)
    assert errors.mean() == pytest.approx(values.std(), rel=0.15)


def test_permutation_finds_xor_and_not_noise():
    model = BDT(40, max_depth=4).fit(*toy())
    found = permutation_importance(model, *toy(seed=1), variable_groups={"both": ["a", "copy"]})
    assert is_positive(found["p"])
    assert is_positive(found["q"])
    assert is_positive(found["both"])
    assert is_zero(found["noise"])
    assert list(found.variables).index("noise") > 2


def test_permutation_draws_replacements_by_signed_weight():
    X, y = sum_of([1, 0.5], 20_000)
    model = hepmva.LinearRegression().fit(X, y)
    bump = np.column_stack([np.full(5000, 4.0), X[:5000, 1]])
    weights = np.repeat([1, 1, -1], [20_000, 5000, 5000]) * 1e-7
    sample = np.vstack([X, bump, bump]), np.r_[y, y[:5000], y[:5000]], weights
    found = permutation_importance(model, *sample)
    for name, slope in {"x0": 1, "x1": 0.5}.items():  # A shuffle doubles a term's variance.
        assert found[name].value == pytest.approx(2 * slope**2 / 2.25, abs=4 * found[name].error)
        assert found[name].error < 0.15


def test_a_loaded_model_and_a_foreign_one_are_explained_like_an_estimator(tmp_path):
    X, y = toy()
    labels = np.array(["no", "yes"])[y]
    model = BDT(10).fit(X, labels)
    hepmva.save(model, tmp_path / "model.mva")
    loaded = hepmva.load(tmp_path / "model.mva")
    assert permutation_importance(loaded, X, y) == permutation_importance(model, X, labels)
    with pytest.raises(HepmvaError, match="the model's classes are no, yes"):
        permutation_importance(loaded, X, y + 1)
    X, y = sum_of([1, 0])
    assert list(permutation_importance(Ridge().fit(X, y), X, y).variables) == ["x0", "x1"]


@pytest.mark.parametrize(
    "estimator",
    [
        BDT(),
        hepmva.RandomForestClassifier(30, min_samples_leaf=10),
        BDT(30, monotonic_cst={"a": 1}),
    ],
)
def test_ablation_misses_a_duplicate_only_with_its_twin(estimator):
    found = ablation_importance(estimator, *toy(), variable_groups={"both": ["a", "copy"]})
    assert all(is_positive(found[name]) for name in ("p", "q", "both"))
    assert all(found[name].value < 0.01 for name in ("a", "copy", "noise"))


def test_categories_keep_their_events_when_the_cut_variable_goes():
    parts = [(cut, hepmva.FisherDiscriminant()) for cut in ("p > 0", None)]
    found = ablation_importance(hepmva.Categories(parts), *toy())
    assert is_positive(found["q"])
    assert abs(found["p"].value) < 0.005


@pytest.mark.parametrize("targets", [None, 2])
def test_shared_bins_grow_the_forest_of_a_plain_fit(targets):
    X, y = toy(900)
    X["kind"] = np.array(["u", "v", "w"])[(y + (X["a"] > 1)) % 3]
    X.loc[::7, "p"] = np.nan
    booster = hepmva.GradientBoostingRegressor(8) if targets else BDT(8)
    y = np.column_stack([y, 100 * X["q"]]) if targets else y
    weights = np.where(np.arange(900) % 9, 2.0, -1.0)
    refits = Refits.of(booster, X, y, weights, None, 2, 0, 1)
    kept, rows = ["p", "q", "kind"], refits.folds != 0
    plain = booster.fit(X[kept][rows], y[rows], weights[rows])
    shared = refits._trainers[0].fit(np.array([2, 3, 5]), 1)
    assert shared.predict(refits.events.X[:, [2, 3, 5]]) == pytest.approx(plain._score(X[kept]))


def test_paradigm_is_the_sum_of_the_lecture():
    random = np.random.default_rng(0)
    y, shifts = np.arange(12_000) % 2, np.array([1.0, 0.5, 0.0])
    X = random.normal(size=(len(y), 3)) + np.outer(y, shifts)
    found = paradigm_importance(hepmva.FisherDiscriminant(), X, y)

    def auc(subset):
        return norm.cdf(np.linalg.norm(shifts[list(subset)]) / np.sqrt(2))

    subsets = [set(one) for size in (1, 2, 3) for one in combinations(range(3), size)]
    assert found.exact
    assert found.n_subsets == 8
    for i in range(3):
        wanted = sum(auc(one) * (1 - auc(one - {i}) / auc(one)) for one in subsets if i in one)
        value, error = found.sums[f"x{i}"]
        assert value == pytest.approx(wanted, abs=4 * error)
        assert error < 0.02


def test_paradigm_credits_duplicates_and_xor_but_not_noise():
    found = paradigm_importance(BDT(), *toy(2000), n_folds=2)
    assert found["a"].value == pytest.approx(found["copy"].value, abs=0.005)
    assert all(is_positive(found[name]) for name in ("a", "copy", "p", "q"))
    assert is_zero(found["noise"])


def test_sampled_paradigm_covers_the_exact_one():
    X, y = sum_of([1, 0.5, 0.5, 0.2, 0, 0], 500)
    X[:, 1] += X[:, 0]
    X[:, 5] += X[:, 2]
    refits = Refits.of(hepmva.LinearRegression(), X, y, None, None, 2, 0, 1)
    exact = paradigm(refits, 64, Budget(), 0)
    sampled = [paradigm(refits, 63, Budget(), seed) for seed in range(40)]
    assert not sampled[0].exact
    for name in ("x0", "x1"):
        values, errors = np.transpose([one[name] for one in sampled])
        assert values.mean() == pytest.approx(exact[name].value, abs=4 * values.std() / 40**0.5)
        sampling = np.sqrt(np.mean(errors**2) - exact[name].error ** 2)
        assert sampling == pytest.approx(values.std(), rel=0.35)


def test_winnowing_keeps_one_duplicate_and_the_xor_pair():
    found = winnow(BDT(), *toy())
    assert found.variables in (["a", "p", "q"], ["copy", "p", "q"])
    assert found.loss.value < found.full.error
    assert found.complete


def test_a_coarse_score_is_not_ordered_by_the_luck_of_its_folds():
    y = np.arange(900) % 2
    flag = y ^ (np.random.default_rng(0).random(900) < 0.2)
    found = ablation_importance(hepmva.FisherDiscriminant(), flag[:, None], y)
    assert found.full.value == pytest.approx(roc_auc_score(y, flag), abs=1e-6)


def test_winnowing_quotes_no_skill_on_pure_noise():
    quoted, seen = [], []
    for seed in range(6):
        X = np.random.default_rng(seed).normal(size=(150, 10))
        found = winnow(hepmva.FisherDiscriminant(), X, np.arange(150) % 2, tolerance=0, n_jobs=1)
        quoted.append(found.winnowed.value)
        seen += [steps[-1].merit.value for steps in found.steps]
    assert np.mean(seen) > 0.57  # The bias that a quote must not have.
    assert np.mean(quoted) == pytest.approx(0.5, abs=0.05)


def test_threads_and_the_scale_of_weights_change_nothing():
    X, y = toy(600)
    weights = np.where(np.arange(600) % 10, 1.0, -0.5)
    one = ablation_importance(BDT(), X, y, weights, n_jobs=1)
    assert ablation_importance(BDT(), X, y, weights * 1e-9, n_jobs=2) == one


def test_a_spent_budget_is_owned_up_to():
    X, y = toy(300)
    fisher = hepmva.FisherDiscriminant().fit(X, y)
    for measure in (permutation_importance, ablation_importance, paradigm_importance):
        found = measure(fisher, X, y, time_budget=0)
        assert found.variables == {}
        assert "ran out" in str(found)
    found = winnow(fisher, X, y, time_budget=0)
    assert (found.variables, found.complete) == (list(X), False)


def test_partial_dependence_of_a_plane():
    X, y = sum_of([2, -1, 1], 500)
    weights = np.where(np.arange(500) % 5, 1 + X[:, 2] ** 2, -0.5)
    model = hepmva.LinearRegression().fit(X, y)
    found = partial_dependence(model, X, ["x1", 0], weights, n_points=4)
    mean = np.average(X[:, 2], weights=weights)
    points = [[x0, x1, mean] for x1 in found.grid[0] for x0 in found.grid[1]]
    assert found.values == pytest.approx(model.predict(points).reshape(4, 4))


def test_partial_dependence_on_a_category_for_three_classes():
    y = np.arange(300) % 3
    X = {"kind": np.array(["e", "mu", "tau"])[y], "x": np.arange(300.0) % 7}
    found = partial_dependence(BDT(30).fit(X, y), X, "kind")
    assert found.labels == [["e", "mu", "tau"]]
    assert found.values == pytest.approx(np.eye(3), abs=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variable_groups": {"g": ["nois"]}}, "group 'g'.*Did you mean 'noise'"),
        ({"variable_groups": {"a": ["p"]}}, "a name that no variable has"),
        ({"n_folds": 1}, "n_folds is 1"),
        ({"time_budget": -1}, "time_budget is -1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(HepmvaError, match=message):
        ablation_importance(BDT(), *toy(100), **options)


def test_terascale_ranking(public_data):
    X = pd.read_csv(public_data / "hzz4l/terascale/hzz4l_train.csv.gz", nrows=20_000)
    y = X.pop("target")
    test = pd.read_csv(public_data / "hzz4l/terascale/hzz4l_test.csv.gz")
    model = BDT(40, max_depth=4).fit(X, y)
    for found in (
        permutation_importance(model, test, test["target"]),
        paradigm_importance(BDT(), X[:4000], y[:4000], max_subsets=63, n_folds=2),
    ):
        assert list(found.variables).index("massjj") < 2
        assert list(found.variables).index("eta4l") > 3
