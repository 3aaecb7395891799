import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import hepmva
from hepmva import KMeans
from hepmva.errors import HepmvaError


@pytest.mark.parametrize("weighted", [False, True])
def test_lloyds_iteration_is_scikit_learns(weighted):
    X, _ = make_blobs(1000, 3, centers=4, cluster_std=3, random_state=0)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(X)) if weighted else np.ones(len(X))
    weights *= weights.sum() / np.square(weights).sum()
    ours = KMeans(5, init=X[:5], tol=0, standardize=False).fit(X, sample_weight=weights)
    theirs = cluster.KMeans(5, init=X[:5], tol=0).fit(X, sample_weight=weights)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-5)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-5)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-6)
    assert ours.score(X, sample_weight=weights) == pytest.approx(-theirs.inertia_, rel=1e-6)


def test_a_large_sample_gives_the_blobs_on_any_number_of_threads():
    X, truth = make_blobs(140_000, 4, centers=6, cluster_std=0.5, random_state=0)
    serial, threaded = (KMeans(6, n_jobs=n_jobs).fit(X) for n_jobs in (1, 3))
    assert adjusted_rand_score(truth, serial.labels_) > 0.99
    assert_array_equal(threaded.cluster_centers_, serial.cluster_centers_)
    assert_array_equal(serial.predict(X), serial.labels_)


def test_negative_weights_subtract():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(0, 1, 3000), rng.normal(10, 1, 2000), rng.normal(14, 0.3, 3000)]
    weights = np.r_[np.ones(5000), np.tile([1, -1], 1500)]
    model = KMeans(2, n_init=4).fit(x[:, None], sample_weight=weights)
    assert_allclose(model.cluster_centers_[:, 0], [0, 10], atol=0.1)
    assert_allclose(model.cluster_shares_, [0.6, 0.4], atol=0.01)


def test_units_offsets_and_constants_do_not_matter():
    X, _ = make_blobs(500, 2, centers=3, random_state=0)
    plain = KMeans(3).fit(X)
    odd = KMeans(3).fit(np.column_stack([X * [1, 1e-9] + [1e8, 0], np.full(500, 3.0)]))
    assert_array_equal(odd.labels_, plain.labels_)
    assert_allclose(odd.cluster_centers_[:, 1] * 1e9, plain.cluster_centers_[:, 1], rtol=1e-5)
    assert_array_equal(odd.cluster_centers_[:, 2], 3)


def test_labels_cover_rows_of_weight_zero_and_survive_saving(tmp_path):
    table = pd.DataFrame({"pt": [1, 2, 1.5, 50, 51, 52.0], "kind": list("eeemmm")})
    model = KMeans(2).fit(table, sample_weight=[1, 1, 0, 1, 1, 1])
    hepmva.save(model, tmp_path / "clusters.mva")
    assert_array_equal(model.labels_, [1, 1, 1, 0, 0, 0])
    assert_array_equal(hepmva.load(tmp_path / "clusters.mva").predict(table), model.labels_)


def test_a_start_without_events_is_moved_to_them():
    x = np.repeat([0.0, 5, 10], 10)[:, None]
    assert KMeans(3, init=[[0], [1], [1000]]).fit(x).inertia_ == pytest.approx(0, abs=1e-9)


def test_too_few_different_values_are_reported():
    model = KMeans(4).fit(np.repeat([[0.1], [0.7]], 10, axis=0))
    assert "2 of the 4 clusters" in model.notes_[0]
    assert len(model.pictures()) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 30}, "fewer clusters"),
        ({"n_clusters": 2, "init": [[0, 0]]}, "a row per cluster"),
        ({"standardize": False}, "'x1' spans"),
    ],
)
def test_impossible_requests_are_explained(options, message):
    with pytest.raises(HepmvaError, match=message):
        KMeans(**options).fit(np.arange(40.0).reshape(20, 2) * [1, 1e12])


def test_profiles_show_what_separates_the_clusters():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=1000), np.repeat([0, 10.0], [600, 400])])
    profiles, projection, sizes = KMeans(2, standardize=False).fit(X).pictures(["noise", "mass"])
    assert profiles.rows == ["mass", "noise"]
    assert_allclose(profiles.values[0], np.array([-4, 6]) / X[:, 1].std())
    assert [len(series.x) for series in projection.series] == [600, 400]
    assert_allclose(sizes.values, [0.6, 0.4])
