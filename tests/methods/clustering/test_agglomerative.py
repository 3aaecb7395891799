import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn import cluster
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score

from hepmva import AgglomerativeClustering
from hepmva.errors import HepmvaError
from hepmva.methods.clustering.linkage import LINKAGES, linkage_matrix


@pytest.mark.parametrize("linkage", LINKAGES)
@given(n_points=st.integers(2, 60))
def test_merges_are_scipys(linkage, n_points):
    X = np.random.default_rng(n_points).normal(size=(n_points, 3))
    assert_allclose(linkage_matrix(X, np.ones(n_points), linkage), hierarchy.linkage(X, linkage))


@pytest.mark.parametrize("linkage", LINKAGES)
def test_a_weight_acts_as_copies(linkage):
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(50, 2)), rng.integers(1, 5, 50)
    expected = hierarchy.linkage(np.repeat(X, counts, axis=0), linkage)[-49:, 2]
    assert_allclose(linkage_matrix(X, counts * 1.0, linkage)[:, 2], expected)


@pytest.mark.parametrize("stop", [{"n_clusters": 4}, {"n_clusters": None, "distance_threshold": 9}])
def test_clusters_are_scikit_learns(stop):
    X, _ = make_blobs(300, 3, cluster_std=3, random_state=0)
    ours = AgglomerativeClustering(standardize=False, **stop).fit(X)
    theirs = cluster.AgglomerativeClustering(**stop).fit(X)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert ours.n_clusters_ == theirs.n_clusters_
    assert_array_equal(ours.children_, theirs.children_)
    assert (np.diff(ours.cluster_shares_) <= 0).all()


@pytest.mark.parametrize("max_leaves", [200, 2000])
def test_new_events_join_their_ring(max_leaves):
    X, ring = make_circles(3000, noise=0.03, factor=0.4, random_state=0)
    model = AgglomerativeClustering(linkage="single", max_leaves=max_leaves).fit(X[:1500])
    assert adjusted_rand_score(model.predict(X), ring) == 1
    assert any("k-means cells" in note for note in model.notes_) == (max_leaves == 200)


def test_events_that_cancel_make_no_cluster():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(0, 1, 600), rng.normal(10, 1, 400), rng.normal(40, 0.1, 600)]
    weights = np.r_[np.ones(1000), np.tile([1, -1], 300)]
    model = AgglomerativeClustering().fit(x[:, None], sample_weight=weights)
    assert_array_equal(model.labels_[:1000], np.repeat([0, 1], [600, 400]))


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("max_leaves", [100, 2000])
def test_coarse_inputs_with_many_ties(linkage, max_leaves):
    x = np.random.default_rng(0).choice([0, 1, 10], (1000, 1))
    model = AgglomerativeClustering(linkage=linkage, max_leaves=max_leaves).fit(x)
    assert_array_equal(model.labels_, x[:, 0] == 10)


def test_the_dendrogram_shows_the_last_merges():
    X, _ = make_blobs(300, 3, random_state=0)
    model = AgglomerativeClustering(3).fit(X)
    dendrogram = model.pictures()[0]
    heights = np.concatenate([series.y for series in dendrogram.series])
    assert_allclose(np.unique(heights[heights > 0]), model.distances_[-15:])
    assert [series.label for series in dendrogram.series][1:] == [f"Cluster {n}" for n in range(3)]


@pytest.mark.parametrize("n_clusters", [None, 5000])
def test_an_impossible_stop_is_refused_before_any_data(n_clusters):
    with pytest.raises(HepmvaError, match="n_clusters"):
        AgglomerativeClustering(n_clusters).check_options()
