"""Boosting on shards gives the model of one machine."""

import pickle
from contextlib import nullcontext

import numpy as np
import pytest

import hepmva


class Ready:
    def __init__(self, value):
        self.value = value

    def result(self):
        return self.value


class Actor:
    def __init__(self, shard, cluster):
        self.shard, self.cluster = shard, cluster

    def serve(self, *arguments):
        self.cluster.n_calls += 1
        if self.cluster.n_calls in self.cluster.failures:
            raise OSError("The worker is gone.")
        return Ready(copied(self.shard.serve(*copied(arguments))))


class InProcess:
    """The little of Dask's client that is needed. Everything that travels is copied."""

    def __init__(self, threads, failures=()):
        self.threads, self.failures, self.n_calls = threads, failures, 0

    def wait_for_workers(self, count):
        assert len(self.threads) >= count

    def as_current(self):
        return nullcontext()

    def nthreads(self):
        return {f"worker {number}": count for number, count in enumerate(self.threads)}

    def scatter(self, values, **_):
        return copied(values)

    def submit(self, kind, arguments, **_):
        return Ready(Actor(kind(arguments), self))


def copied(value):
    return pickle.loads(pickle.dumps(value))


def sample(n_rows=6000):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 9))
    X[:, 8] = random.integers(12, size=n_rows)
    truth = X[:, 0] * X[:, 1] + X[:, 2] + np.sin(X[:, 8] ** 2) + random.normal(size=n_rows)
    X[random.random(n_rows) < 0.2, 1] = np.nan
    order = np.argsort(truth)  # Then shards are unlike each other.
    weights = random.lognormal(size=n_rows) * random.choice([-1, 1], n_rows, p=[0.1, 0.9])
    return X[order], truth[order], weights


def assert_same(estimator, cluster, X, y, weights):
    alone = estimator.fit(X, y, weights).form_
    with hepmva.sharded_over(cluster):
        shared = estimator.fit(X, y, weights).form_
    for field in ("feature", "child", "threshold", "missing_left", "categories", "values"):
        np.testing.assert_array_equal(getattr(shared, field), getattr(alone, field))


OPTIONS = [
    {},
    {"max_depth": 10, "splitter": "random", "max_features": 0.4, "subsample": 0.6},
    {"max_leaf_nodes": 20, "categorical_features": [8]},
    {"early_stopping": True, "learning_rate": 1.0, "n_iter_no_change": 2},
    {"max_depth": 1},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifiers(options, weighted, n_classes):
    X, truth, weights = sample()
    y, cluster = np.digitize(truth, [0, 1][: n_classes - 1]), InProcess([1, 2, 1])
    estimator = hepmva.GradientBoostingClassifier(6, **options)
    assert_same(estimator, cluster, X, y, weights if weighted else None)
    assert cluster.n_calls > 0


@pytest.mark.parametrize("loss", ["squared_error", "huber", "relative", "absolute_error"])
def test_regressors_with_two_targets(loss):
    X, truth, weights = sample()
    targets, cluster = np.exp(np.column_stack([truth / 3, X[:, 0]])), InProcess([1, 1])
    estimator = hepmva.GradientBoostingRegressor(4, loss=loss, multi_target="joint")
    assert_same(estimator, cluster, X, targets, weights)
    assert (cluster.n_calls > 0) == (loss != "absolute_error")  # Its leaves need all rows.


def test_the_search_and_threaded_shards():
    X, truth, _ = sample(600)
    assert_same(
        hepmva.GradientBoostingClassifier(learning_rate=1.0), InProcess([1] * 5), X, truth > 0, None
    )
    X, truth, weights = sample(120_000)
    assert_same(hepmva.GradientBoostingClassifier(3), InProcess([2, 2]), X, truth > 0, weights)


def test_a_tree_takes_one_round_trip_per_level_and_one_more():
    (X, truth, _), short, long = sample(), InProcess([1]), InProcess([1])
    for cluster, depth in [(short, 1), (long, 6)]:
        with hepmva.sharded_over(cluster):
            hepmva.GradientBoostingRegressor(1, max_depth=depth).fit(X, truth)
    assert long.n_calls - short.n_calls == 5


@pytest.mark.parametrize("failures", [{1}, {4, 5}, {9, 11, 12}, {30, 47, 61}])
def test_lost_shards_are_rebuilt(failures):
    X, truth, weights = sample()
    estimator = hepmva.GradientBoostingClassifier(4, subsample=0.7, early_stopping=True)
    cluster = InProcess([1, 1], failures)
    assert_same(estimator, cluster, X, np.digitize(truth, [0, 1]), weights)
    assert cluster.n_calls > max(failures)


def test_a_shard_that_keeps_failing_ends_the_fit():
    X, truth, _ = sample()
    with (
        hepmva.sharded_over(InProcess([1], range(3, 99))),
        pytest.raises(hepmva.HepmvaError, match="more memory"),
    ):
        hepmva.GradientBoostingRegressor(4).fit(X, truth)
