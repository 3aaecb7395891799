"""The tree engine against a slow, obvious twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hepmva.methods.trees.engine import Criterion, Grower, Rules, bin_inputs, to_forest


def grow(X, pulls, hessians, rules, weights=None, categorical=False, max_bins=255, **options):
    pulls, hessians = np.atleast_2d(pulls), np.atleast_2d(hessians)
    bins = bin_inputs(X, np.broadcast_to(categorical, X.shape[1]).copy(), max_bins)
    own, weighted = len(hessians) > 1, weights is not None
    with Grower(bins, rules, len(pulls), own, weighted, **options) as grower:
        if weighted:
            grower.set_weights(weights)
        grower.terms[:, : len(X)] = np.vstack([pulls, hessians])
        return grower.grow(seed=1), bins


def naive_gain(left, pulls, hessians, weights, rules):
    def merit(rows):
        weight, square = weights[rows].sum(), np.square(weights[rows]).sum()
        total = hessians[-1, rows].sum()
        if min(weight, total) <= 0 or weight**2 < rules.min_leaf_events * square:
            return -np.inf
        own = hessians[:-1, rows].sum(axis=1) if len(hessians) > 1 else total
        shrunk = np.maximum(np.abs(pulls[:, rows].sum(axis=1)) - rules.l1, 0)
        return np.sum(shrunk**2 / (np.maximum(own, 0) + rules.l2 * square / weight))

    return merit(left) + merit(~left) - merit(left | ~left)


def naive_best_gain(X, *terms):
    return max(
        naive_gain((column <= cut) | (np.isnan(column) & missing_left), *terms)
        for column in X.T
        for cut in np.unique(column[~np.isnan(column)])
        for missing_left in (False, True)
    )


def node_rows(tree, bins):
    leaves = tree.leaves(bins)
    rows = [leaves == node for node in range(len(tree.nodes))]
    for node in np.flatnonzero(tree.nodes["left"])[::-1]:
        rows[node] = rows[tree.nodes["left"][node]] | rows[tree.nodes["left"][node] + 1]
    return rows


@given(
    seed=st.integers(0, 1000),
    n_rows=st.sampled_from([40, 400]),
    n_features=st.sampled_from([1, 3, 9]),
    n_outputs=st.sampled_from([1, 1, 2, 11]),
    own_hessians=st.booleans(),
    signed=st.booleans(),
    l1=st.sampled_from([0, 0, 0.5]),
)
def test_every_split_is_the_best_one(seed, n_rows, n_features, n_outputs, own_hessians, signed, l1):
    rng = np.random.default_rng(seed)
    X = rng.integers(12, size=(n_rows, n_features)).astype(float)
    targets = rng.normal(np.sin(X[:, 0]) + 3, 1, (n_outputs, n_rows))
    X[rng.random(X.shape) < 0.15] = np.nan
    weights = rng.normal(1, 0.7, n_rows) if signed else np.ones(n_rows)
    shares = rng.uniform(0.5, 1, (n_outputs * own_hessians, n_rows))
    pulls, hessians = targets * weights, np.vstack([shares * weights, weights])
    rules = Rules(max_depth=3, l1=l1, l2=0.5, min_leaf_events=3.5, min_gain=1e-9)
    tree, bins = grow(X, pulls, hessians, rules, weights if signed else None)

    rows = node_rows(tree, bins)
    for node, inside in zip(tree.nodes, rows, strict=True):
        if node["depth"] < 3:
            terms = pulls[:, inside], hessians[:, inside], weights[inside], rules
            best = max(naive_best_gain(X[inside], *terms), 0) if np.isfinite(X[inside]).any() else 0
            made = naive_gain(rows[node["left"]][inside], *terms) if node["left"] else 0
            assert made == pytest.approx(best, rel=1e-3, abs=1e-3)
            if node["left"]:
                assert node["gain"] == pytest.approx(made, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("max_bins", [255, 5000])
def test_the_forest_form_routes_rows_as_the_bins_do(max_bins):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(3000, 2)), rng.choice([-13, 11, 22, 211], 3000)])
    y = X[:, 0] * X[:, 1] + (X[:, 2] == 11)
    X[rng.random(X.shape) < 0.1] = np.nan
    X[:20, 0] = np.resize([np.inf, -np.inf], 20)
    for categorical, depth in [([False] * 3, 5), ([False, False, True], 5), ([False] * 3, 14)]:
        tree, bins = grow(X, y, np.ones(3000), Rules(max_depth=depth), None, categorical, max_bins)
        leaves = tree.leaves(bins)
        predicted = to_forest([tree], bins, [0.0], "identity").predict(X)
        assert_array_equal(predicted, tree.values[leaves, 0])
        means = np.bincount(leaves, y) / np.maximum(np.bincount(leaves), 1)
        assert_allclose(predicted, means[leaves], atol=1e-4)


def test_the_best_subset_of_categories_is_found():
    rng = np.random.default_rng(1)
    codes = rng.integers(10, size=2000)
    y = np.isin(codes, [1, 4, 7, 8]) + rng.normal(0, 0.1, 2000)
    tree, bins = grow(codes[:, None] * 1.0, y, np.ones(2000), Rules(max_depth=1), categorical=True)
    assert list(to_forest([tree], bins, [0.0], "identity").categories) == [1, 4, 7, 8]


@pytest.mark.parametrize("rules", [Rules(max_depth=7, n_candidates=5), Rules(max_leaves=300)])
def test_threads_do_not_change_a_tree(rules):
    rng = np.random.default_rng(2)
    X, weights = rng.normal(size=(160_000, 9)), rng.lognormal(size=160_000)
    X[:, 8] = rng.integers(5, size=len(X))
    pulls = weights * (np.sin(X.sum(axis=1)) + rng.normal(size=len(X)))
    eligible, categorical = rng.random(len(X)) < 0.9, np.arange(9) == 8
    one, *others = (
        grow(X, pulls, weights, rules, weights, categorical, eligible=eligible, n_jobs=n_jobs)[0]
        for n_jobs in (1, 2, 5)
    )
    splits = one.nodes["left"] > 0
    for tree in others:
        assert_array_equal(tree.values, one.values)
        for field in ("feature", "cut", "left", "gain"):
            assert_array_equal(tree.nodes[field][splits], one.nodes[field][splits])


def test_a_leaf_limit_keeps_the_largest_gains():
    x = np.arange(400.0)
    y = np.select([x < 100, x < 200, x < 300], [0, 1, 50], 60)
    tree, bins = grow(x[:, None], y, np.ones(400), Rules(max_leaves=3), max_bins=400)
    assert sorted(to_forest([tree], bins, [0.0], "identity").threshold)[-2:] == [199.5, 299.5]


def test_terms_far_below_one_unit_count_on_average():
    X = np.repeat([0.0, 1.0], [1, 200_000])[:, None]
    pulls = np.r_[1e9, np.full(200_000, 0.01)]  # One unit is about 1.
    tree, _ = grow(X, pulls, np.ones(len(X)), Rules(max_depth=1))
    assert tree.values[2, 0] == pytest.approx(0.01, rel=0.02)


def _entropy(shares):
    return -sum(share * np.log2(share) for share in shares if share > 0)


@pytest.mark.parametrize(
    ("criterion", "expected"),
    [
        (Criterion.NEWTON, 30**2 / 40 + 10**2 / 60 - 40**2 / 100),
        (Criterion.SIGNIFICANCE, 30**2 / 40 - 40**2 / 100),
        (Criterion.MISCLASSIFICATION, 40 - 20),
        (Criterion.ENTROPY, 100 * _entropy([0.4, 0.6]) - 40 * 0.811278 - 60 * 0.650022),
        (Criterion.GAIN_RATIO, 100 - (40 * 0.811278 + 60 * 0.650022) / _entropy([0.4, 0.6])),
    ],
)
def test_criteria_follow_their_formulas(criterion, expected):
    x, y = np.repeat([0.0, 1.0], [40, 60]), np.repeat([1, 0, 1, 0], [30, 10, 10, 50])
    tree, _ = grow(x[:, None], y, np.ones(100), Rules(criterion, max_depth=1))
    assert tree.nodes["gain"][0] == pytest.approx(expected, rel=1e-3)


@given(st.lists(st.floats(width=32), min_size=1, max_size=600), st.sampled_from([2, 16, 255]))
def test_bins_follow_their_edges_in_both_precisions(values, max_bins):
    for dtype in (np.float32, np.float64):
        X = np.array(values, dtype)[:, None]
        bins = bin_inputs(X, np.zeros(1, bool), max_bins)
        expected = np.where(np.isnan(values), 0, 1 + np.searchsorted(bins.edges[0], X[:, 0]))
        assert_array_equal(bins.by_row[: len(X), 0], expected)
        assert len(bins.edges[0]) <= max_bins
        distinct = np.unique(X[~np.isnan(X)])
        if len(distinct) <= max_bins:
            assert len(np.unique(expected[expected > 0])) == len(distinct)


def test_a_spike_takes_one_bin_and_leaves_the_rest_to_the_others():
    x = np.r_[np.zeros(90_000), np.random.default_rng(3).exponential(size=10_000)]
    counts = np.bincount(bin_inputs(x[:, None], np.zeros(1, bool)).by_row[: len(x), 0])
    assert 90_000 <= counts[1] < 90_050
    assert len(counts) > 250
    assert counts[2:].max() < 90
