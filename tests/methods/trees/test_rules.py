"""RuleFit and predictive clustering rules against planted rules, their own text and a peer."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso as PeerLasso
from sklearn.linear_model import LogisticRegression as PeerLogistic

import hepmva
from hepmva.data import open_sources
from hepmva.methods.trees.conditions import Condition
from hepmva.methods.trees.rules import lasso
from hepmva.methods.trees.rules.conjunctions import covered, rule_text, rule_tree
from hepmva.methods.trees.rules.slopes import find_slopes
from hepmva.methods.trees.rules.terms import Terms

both_methods = pytest.mark.parametrize("method", ["trees", "covering"])


def read_aloud(text, table):
    """Evaluate a printed term the way its reader would."""
    if clip := re.fullmatch(r"clip\((\w+), (\S+), (\S+)\) (\S) (\S+)", text):
        name, low, high, sign, centre = clip.groups()
        return (table[name].clip(float(low), float(high)) + float(sign + centre)).fillna(0).values
    passed = np.ones(len(table), bool)
    for words in [] if text == "otherwise" else text.split(" and "):
        if either := re.fullmatch(r"\((.*?([a-z]{2,}).*) or missing\)", words):
            passed &= read_aloud(either[1], table) | table[either[2]].isna().values
        elif listed := re.fullmatch(r"(\w+) (?:is )?(not )?(?:in )?\{?([\w, ]+)\}?", words):
            column, members = table[listed[1]], listed[3].split(", ")
            inside = column.isna() if members == ["missing"] else column.isin(members)
            passed &= inside.values != bool(listed[2])
        else:
            low, name, sign, bound = re.fullmatch(r"(?:(\S+) < )?(\w+) (\S+) (\S+)", words).groups()
            values = table[name].values
            passed &= values > float(bound) if sign == ">" else values <= float(bound)
            passed &= True if low is None else values > float(low)
    return passed


def untidy(n, seed):
    """Return a table with missing values and categories, two targets, and uneven weights."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 3)) * [30, 1, 1], columns=["pt", "eta", "mass"])
    table["kind"] = rng.choice(["e", "mu", "tau", "jet"], n)
    table.loc[rng.random(n) < 0.2, "mass"] = np.nan
    first = table.pt / 30 + 2 * (table.kind.isin(["e", "mu"]) & (table.eta > 0))
    second = 100 + 20 * table.mass.fillna(3).abs()
    targets = np.column_stack([first, second]) + rng.normal(size=(n, 2)) * [0.3, 5]
    return table, targets, rng.uniform(0.5, 1.5, n)


def with_surprises(table):
    table.loc[:20, "eta"], table.loc[10:30, "kind"], table.loc[40, "pt"] = np.nan, "new", np.inf
    return table


def planted(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 10, (n, 5)).astype(float)
    return X, (X[:, 0] > 5) & (X[:, 1] < 4), rng


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(-3, 2), st.integers(1, 5), st.booleans(), st.booleans())
def test_a_rule_means_the_same_as_text_test_and_tree(low, length, takes_missing, excludes):
    bounds = np.array([-np.inf, -2, -1, 0, 1, 2, np.inf])
    cut = Condition(0, takes_missing, *bounds[[low + 3, min(low + 3 + length, 6)]].tolist())
    rule = (cut, Condition(1, excludes, categories=frozenset([0.0, 2.0])))
    values = np.r_[np.nan, np.nextafter(bounds, -9), bounds[1:], np.nextafter(bounds, 9)]
    X = np.array([(value, kind) for value in values for kind in (0, 1, 2, np.nan)])
    table = pd.DataFrame({"pt": X[:, 0], "kind": pd.Series(X[:, 1]).map({0: "a", 1: "b", 2: "c"})})
    expected = read_aloud(rule_text(rule, ["pt", "kind"], {1: "abc"}), table)
    assert_array_equal(covered(rule, X.T), expected)
    assert_array_equal(rule_tree(rule, 2, np.ones(1)).predict(X), expected)


@pytest.mark.parametrize("link", ["identity", "logistic", "softmax"])
@pytest.mark.parametrize("events_for_curvature", [150, 10**6])
def test_the_l1_fit_matches_scikit_learn(link, events_for_curvature, monkeypatch):
    monkeypatch.setattr(lasso, "_EVENTS_FOR_CURVATURE", events_for_curvature)
    rng = np.random.default_rng(0)
    columns, weights, alpha = rng.normal(size=(3, 400)), rng.uniform(0.5, 1.5, 400), 0.004
    rules = [
        (Condition(k % 3, False, low=a), Condition((k + 1) % 3, False, high=b))
        for k, (a, b) in enumerate(rng.normal(0, 0.5, (19, 2)))
    ]
    terms = Terms.of(rules, find_slopes(columns, [0, 1], weights, 0.05), columns)
    matrix = np.column_stack([*(covered(rule, columns) for rule in terms.rules), *terms.lines])
    y = 2 * matrix[:, 0] - matrix[:, 4] + columns[0] + rng.normal(size=400)
    if link == "identity":
        targets, peer = y[None], PeerLasso(alpha, tol=1e-10, max_iter=10**5)
    else:
        y = np.digitize(y, [0] if link == "logistic" else [0, 1])
        targets = np.array([y == k for k in range(link == "logistic", y.max() + 1)], float)
        strength = 1 / (alpha * weights.sum())
        peer = PeerLogistic(C=strength, l1_ratio=1, solver="saga", tol=1e-7, max_iter=5000)
    peer.fit(matrix, y, weights)
    fit = lasso.Lasso(terms, lasso.Goal(targets, weights / weights.sum(), link))
    fit.solve(alpha, 1e-12)
    assert_allclose(fit.coefficients, np.atleast_2d(peer.coef_), atol=5e-3)


def test_rulefit_finds_a_planted_rule_and_slope():
    X, inside, rng = planted()
    y = 3 * inside + 0.2 * X[:, 2] + rng.normal(0, 0.3, len(X))
    model = hepmva.RuleFitRegressor(20, n_jobs=1).fit(X, y)
    rule, slope, *others = model.rules_
    assert set(rule.text.split(" and ")) == {"x0 > 5.5", "x1 <= 3.5"}
    assert (rule.coefficient, rule.support) == pytest.approx((3, inside.mean()), rel=0.05)
    assert slope.text.startswith("clip(x2, 0, 9)")
    assert slope.coefficient == pytest.approx(0.2, rel=0.1)
    assert (rule.importance, slope.importance) == pytest.approx((1, 0.52), abs=0.06)
    assert all(term.importance < 0.05 for term in others)
    assert model.feature_importances_[:3].sum() > 0.95


def test_rulefit_keeps_next_to_nothing_of_noise():
    """Validating on events that the rules were grown on would keep dozens."""
    X, _, rng = planted(600)
    model = hepmva.RuleFitClassifier(40, n_jobs=1).fit(X, rng.random(len(X)) < 0.5)
    assert np.ptp(model.predict_proba(X)[:, 1]) < 0.15


@pytest.mark.parametrize("linear", [True, False])
@pytest.mark.parametrize("task", ["two classes", "three classes", "two targets"])
def test_rulefit_is_the_sum_that_it_prints(task, linear):
    table, y, weights = untidy(600, 0)
    kind = hepmva.RuleFitRegressor if task == "two targets" else hepmva.RuleFitClassifier
    if task != "two targets":
        y = np.digitize(y[:, 0] + y[:, 1] / 20, [7] if task == "two classes" else [6, 8])
    model = kind(15, linear=linear, alpha=0.005, n_jobs=1).fit(table, y, weights)
    new = with_surprises(untidy(300, 1)[0])
    terms = (np.multiply.outer(read_aloud(t.text, new), t.coefficient) for t in model.rules_)
    found = model.predict(new) if task == "two targets" else model.decision_function(new)
    assert_allclose(found, model.intercept_ + sum(terms), atol=1e-10)
    assert any("clip" in term.text for term in model.rules_) == linear
    for term in model.rules_:
        support = np.average(read_aloud(term.text, table), weights=weights)
        assert term.support == pytest.approx(1 if "clip" in term.text else support)
    (picture,) = model.pictures(["a", "b", "c", "d"])
    assert {len(row) for row in picture.rows} == {len(picture.columns)}
    assert "pt" not in "".join(row[0] for row in picture.rows)


def test_rulefit_keeps_to_max_rules_and_says_that_it_thinned():
    table, y, weights = untidy(900, 0)
    model = hepmva.RuleFitRegressor(15, max_rules=4, max_events=600, n_jobs=1)
    assert 3 <= len(model.fit(table, y[:, 0], weights).rules_) <= 4
    assert model.score(table, y[:, 0]) > 0.8
    assert "of 900 events" in model.notes_[0]


@pytest.mark.parametrize("kind", [hepmva.RuleFitRegressor, hepmva.PredictiveClusteringRules])
def test_nothing_to_learn_gives_the_mean(kind):
    X, y = planted(60)[0], np.arange(60.0)
    assert_allclose(kind(n_jobs=1).fit(0 * X, y).predict(X), y.mean())
    assert_allclose(kind(n_jobs=1).fit(X, 0 * y + 7).predict(X), 7)


@both_methods
def test_clustering_rules_find_a_planted_cluster(method):
    X, inside, rng = planted()
    labels = np.column_stack([inside, ~inside]).astype(float)
    labels[rng.random(labels.shape) < 0.2] = np.nan
    model = hepmva.PredictiveClusteringRules(method=method, target_weight=1, n_jobs=1)
    new, new_inside, _ = planted(seed=1)
    assert_array_equal(
        model.fit(X, labels).predict(new), np.column_stack([new_inside, ~new_inside])
    )
    assert len(model.rules_) <= 3
    assert [rule.accuracy for rule in model.rules_] == pytest.approx([1] * len(model.rules_))


@both_methods
def test_target_weight_trades_accuracy_for_compactness(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4))
    X[:, 1:] += 6 * rng.integers(0, 3, (600, 1))  # Clumps that the target ignores.

    def mean_scores(weight):
        options = {"target_weight": weight, "min_samples_leaf": 0.2, "n_jobs": 1}
        rules = hepmva.PredictiveClusteringRules(method=method, **options).fit(X, X[:, 0]).rules_
        return sum(rule.coverage * np.array([rule.accuracy, rule.compactness]) for rule in rules)

    for_targets, for_inputs = mean_scores(1), mean_scores(0)
    assert for_targets[0] > 0.6 > 0.4 > for_inputs[0]
    assert for_inputs[1] > 0.6 > 0.3 > for_targets[1]


@both_methods
def test_clustering_rules_are_the_list_that_they_print(method, tmp_path):
    table, y, weights = untidy(800, 0)
    y[::7, 1] = np.nan
    options = {"min_samples_leaf": 30, "max_events": 700, "n_jobs": 1}
    model = hepmva.PredictiveClusteringRules(method=method, **options).fit(table, y, weights)

    def first_passed(events):
        return np.argmax([read_aloud(rule.text, events) for rule in model.rules_], axis=0)

    new = with_surprises(untidy(300, 1)[0])
    hepmva.save(model, tmp_path / "rules.mva")
    assert_array_equal(model.predict_cluster(new), first_passed(new))
    assert_array_equal(
        hepmva.load(tmp_path / "rules.mva").extras(new)["cluster"], first_passed(new)
    )
    assert_array_equal(model.predict(new), [model.rules_[k].prediction for k in first_passed(new)])
    for number, rule in enumerate(model.rules_):
        own = first_passed(table) == number
        means = np.ma.average(np.ma.masked_invalid(y[own]), axis=0, weights=weights[own])
        assert_allclose(rule.prediction, means, rtol=1e-6)
        assert rule.coverage == pytest.approx(weights[own].sum() / weights.sum())
    assert len(model.pictures()[0].rows) == len(model.rules_) > 8


def test_scores_are_shares_of_the_variance():
    X, inside, rng = planted(500)
    y = np.column_stack([inside, 50 * X[:, 2]]) + rng.normal(0, 0.1, (500, 2))
    model = hepmva.PredictiveClusteringRules(max_rules=5, n_jobs=1).fit(X, y)
    assert 2 < len(model.rules_) <= 6
    for number, rule in enumerate(model.rules_):
        own = model.predict_cluster(X) == number
        assert rule.accuracy == pytest.approx(1 - np.mean(y[own].var(axis=0) / y.var(axis=0)))
        left = np.mean(X[own].var(axis=0) / X.var(axis=0))
        assert rule.compactness == pytest.approx(1 - left, abs=1e-6)


@pytest.mark.parametrize(("method", "bound"), [("trees", 0.2), ("covering", 0.3)])
def test_heating_and_cooling_loads(public_data, method, bound):
    (source,) = open_sources(public_data / "multi-target" / "enb.arff")
    table = pd.DataFrame(source.read(source.columns))
    X, y, test = table.iloc[:, :-2], table.iloc[:, -2:].values, np.arange(len(table)) % 5 == 0
    model = hepmva.PredictiveClusteringRules(method=method, n_jobs=1).fit(X[~test], y[~test])
    errors = np.sqrt(np.mean(np.square(model.predict(X[test]) - y[test]), axis=0))
    assert (errors < bound * y.std(axis=0)).all()
