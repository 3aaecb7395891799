"""Forest scoring against a plain recursive walk."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hepmva.errors import HepmvaError
from hepmva.models.forest import LEAF, Forest


def random_forest(rng, leaf_counts, width=1, n_outputs=1, sets=False):
    roots, feature, child = [], [], []
    for n_leaves in leaf_counts:
        roots.append(len(feature))
        leaves = [len(feature)]
        feature.append(LEAF), child.append(0)
        for _ in range(n_leaves - 1):
            node = leaves.pop(rng.integers(len(leaves)))
            feature[node], child[node] = rng.integers(2), len(feature)
            leaves += [len(feature), len(feature) + 1]
            feature += [LEAF, LEAF]
            child += [0, 0]
    feature, n_nodes = np.int32(feature), len(feature)
    return Forest(
        n_inputs=3,
        roots=np.array(roots, np.int32),
        outputs=rng.integers(n_outputs - width + 1, size=len(roots), dtype=np.int32),
        feature=feature,
        child=np.where(feature == LEAF, np.cumsum(feature == LEAF) - 1, child).astype(np.int32),
        threshold=np.where(rng.random(n_nodes) < 0.02, np.inf, rng.normal(size=n_nodes)),
        missing_left=rng.random(n_nodes) < 0.5,
        category_set=rng.integers(-1, 2 * sets, size=n_nodes, dtype=np.int32),
        set_starts=np.array([0, 1, 3] if sets else [0], np.int32),
        categories=np.array([0.0, -1.0, 1.0] if sets else []),
        values=rng.normal(size=(sum(leaf_counts), width)),
        baseline=rng.normal(size=n_outputs),
        link="identity",
    )


def naive_margins(forest, row):
    margins = forest.baseline.copy()
    for node, first in zip(forest.roots, forest.outputs, strict=True):
        while forest.feature[node] != LEAF:
            x, number = float(row[forest.feature[node]]), forest.category_set[node]
            if np.isnan(x):
                left = forest.missing_left[node]
            elif number >= 0:
                left = x in forest.categories[slice(*forest.set_starts[number : number + 2])]
            else:
                left = x <= forest.threshold[node]
            node = forest.child[node] + (not left)
        margins[first : first + forest.values.shape[1]] += forest.values[forest.child[node]]
    return margins


@given(
    seed=st.integers(0, 1000),
    leaf_counts=st.lists(st.sampled_from([1, 2, 7, 64, 256, 257]), min_size=1, max_size=4),
    shape=st.sampled_from([(1, 1), (1, 3), (3, 3)]),
    sets=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_scores_on_and_beside_thresholds(seed, leaf_counts, shape, sets, dtype):
    rng = np.random.default_rng(seed)
    forest = random_forest(rng, leaf_counts, *shape, sets)
    on = forest.threshold.astype(dtype)
    beside = [np.nextafter(on, dtype(way)) for way in (-np.inf, np.inf)]
    odd = np.resize(np.array([np.nan, np.inf, -np.inf, 0, 1, -1], dtype), len(on))
    X = rng.choice(np.concatenate([on, *beside, odd]), (270, 3))
    expected = np.array([naive_margins(forest, row) for row in X])
    assert_array_equal(forest.margins(X), expected)
    assert_array_equal(forest.margins(X[:3]), expected[:3])


def test_threads_and_blocks_do_not_matter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_001, 3))
    for forest in (random_forest(rng, [20] * 5), random_forest(rng, [400] * 2)):
        expected = [naive_margins(forest, row) for row in X[::100]]
        assert_array_equal(forest.margins(X, n_jobs=3)[::100], expected)


@pytest.mark.parametrize(
    ("field", "value"),
    [("child", 0), ("child", 10**6), ("feature", 3), ("feature", -2), ("roots", 1), ("outputs", 1),
     ("category_set", 0), ("threshold", np.nan)],
)  # fmt: skip
def test_damaged_arrays_are_refused(field, value):
    forest = random_forest(np.random.default_rng(0), [5, 5])
    damaged = getattr(forest, field).copy()
    damaged[0] = value
    with pytest.raises(HepmvaError, match="do not fit"):
        replace(forest, **{field: damaged})
