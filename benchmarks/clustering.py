"""k-means against scikit-learn, and agglomerative clustering against SciPy."""

from functools import partial
from itertools import product

import numpy as np
from scipy.cluster import hierarchy
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import hepmva
from benchmarks.harness import best_time, race
from benchmarks.samples import collisions
from hepmva.methods.clustering.linkage import LINKAGES


def run() -> None:
    kmeans()
    agglomerative()
    cell_error()


def blobs(n_events: int, n_variables: int, n_blobs: int, width: float) -> tuple:
    X, y = make_blobs(n_events, n_variables, centers=n_blobs, cluster_std=width, random_state=0)
    return scale(X).astype(np.float32), y


def mean_inertia(models: list, n_events: int) -> float:
    return np.mean([model.inertia_ for model in models]) / n_events


def kmeans() -> None:
    """Three seeds each, as the number of iterations depends much on luck."""
    hepmva.KMeans().fit(collisions(100, 8)[0])
    cases = [
        (f"collisions {n:,} x {m}", scale(collisions(n, m)[0].astype(float)).astype(np.float32), 8)
        for n, m in ((30_000, 8), (1_000_000, 8), (1_000_000, 28))
    ]
    cases.append(("blobs 1,000,000 x 16", blobs(1_000_000, 16, 32, 3.0)[0], 32))
    for title, X, n_clusters in cases:

        def fits(method: type, X: np.ndarray = X, n_clusters: int = n_clusters) -> list:
            return [method(n_clusters, random_state=seed).fit(X) for seed in range(3)]

        race(
            f"k-means, {n_clusters} clusters, {title}, 3 seeds (quality: inertia per event)",
            {
                "hepmva": partial(fits, partial(hepmva.KMeans, n_jobs=1)),
                "scikit-learn": partial(fits, cluster.KMeans),
            },
            target=2,
            quality=partial(mean_inertia, n_events=len(X)),
        )


def agglomerative() -> None:
    X, _ = blobs(4000, 8, 5, 3.0)
    ours = hepmva.AgglomerativeClustering(5, n_jobs=1).fit(X[:100])
    peers = {"hepmva": partial(ours.fit, X), "SciPy": partial(hierarchy.linkage, X, "ward")}
    race("Ward's linkage, 4,000 x 8", peers, target=1 / 1.1)
    X, truth = blobs(1_000_000, 28, 5, 8.0)
    seconds, _ = best_time(partial(ours.fit, X))
    agreement = adjusted_rand_score(truth, ours.labels_)
    print(f"\nWard's linkage, 1M x 28, 1 thread: {seconds:.1f} s, adjusted Rand {agreement:.3f}")


def cell_error() -> None:
    """400 cells are as coarse here as the default 4,000 are for 120,000 events."""
    print("\nAdjusted Rand index on 12,000 x 8 events in 5 blobs")
    titles = ("exact : truth", "4,000 : truth", "4,000 : exact", "400 : truth", "400 : exact")
    print(f"  {'':<20}" + "".join(f"{title:>15}" for title in titles))
    for width in (1.5, 3.0):
        X, truth = blobs(12_000, 8, 5, width)
        for linkage in LINKAGES:
            method = partial(hepmva.AgglomerativeClustering, 5, linkage=linkage)
            exact, *cells = (method(max_leaves=n).fit_predict(X) for n in (len(X), 4000, 400))
            pairs = (exact, truth), *product(cells, (truth, exact))
            indices = "".join(f"{adjusted_rand_score(*pair):>15.3f}" for pair in pairs)
            print(f"  {f'{linkage}, width {width}':<20}{indices}", flush=True)
