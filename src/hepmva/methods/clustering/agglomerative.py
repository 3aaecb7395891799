"""Agglomerative clustering, which also assigns new events."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva.errors import HepmvaError
from hepmva.methods.cells import cell_order
from hepmva.methods.clustering.base import Clusterer, nearest_label, ranks_by_weight
from hepmva.methods.clustering.linkage import LINKAGES, cut, linkage_matrix
from hepmva.methods.clustering.lloyd import Lloyd
from hepmva.methods.clustering.pictures import dendrogram_picture
from hepmva.methods.events import Events
from hepmva.methods.resampling import without_negative_weights
from hepmva.methods.thinning import thinned_rows
from hepmva.models.density import Neighbours
from hepmva.models.form import Floats
from hepmva.pictures import Picture

_SAMPLE_PER_CELL, _CELL_ITERATIONS = 25, 5


class AgglomerativeClustering(Clusterer):
    """Starts with every event alone, and merges the nearest two clusters again and again.

    Clusters are numbered by falling weight. A new event joins the cluster of the nearest leaf.

    Args:
        n_clusters: how many clusters to keep. ``distance_threshold`` overrides it.
        linkage: the distance of two clusters: that of their nearest (``"single"``) or furthest
            (``"complete"``) events, the ``"average"`` over pairs, that of their ``"centroid"``s,
            or the rise in the sum of squares (``"ward"``).
        distance_threshold: stop before the first merge at this distance or more.
        max_leaves: up to this many events are the leaves themselves. More are first gathered
            into this many small k-means cells. Memory grows as its square.
        standardize: measure distances in standard deviations, not in the inputs' units.
        categorical_features: positions, names or a mask of columns that hold category codes.
        random_state: the seed of the cells.
        n_jobs: threads; by default, all.

    Attributes:
        n_clusters_, n_leaves_: the numbers of clusters and leaves.
        children_, distances_: each merge's two nodes and distance, as in scikit-learn.
        linkage_matrix_: the same as SciPy's ``dendrogram`` takes it.
        is_exact_: whether the leaves are events.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = Clusterer._parameter_constraints | {
        "n_clusters": [None, Interval(Integral, 1, None, closed="left")],
        "linkage": [StrOptions(set(LINKAGES))],
        "distance_threshold": [None, Interval(Real, 0, None, closed="left")],
        "max_leaves": [Interval(Integral, 2, 30_000, closed="both")],
    }

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        linkage: str = "ward",
        distance_threshold: float | None = None,
        max_leaves: int = 4000,
        standardize: bool = True,
        categorical_features: ArrayLike | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.max_leaves = max_leaves
        self.standardize = standardize
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def check_options(self) -> None:
        super().check_options()
        if self.n_clusters is None and self.distance_threshold is None:
            raise HepmvaError("Give n_clusters or distance_threshold, to say where merging stops.")
        if (self.n_clusters or 0) > self.max_leaves:
            raise HepmvaError(f"n_clusters is above max_leaves ({self.max_leaves}). Lower it.")

    def _cluster(self, events: Events, rng: np.random.Generator) -> Neighbours:
        positive = without_negative_weights(events, self.notes_, self.n_jobs)
        self.is_exact_ = len(positive) <= self.max_leaves
        leaves, weights = positive.X, positive.weights
        if not self.is_exact_:
            leaves, weights = self._cells(positive, rng)
        merges = self.linkage_matrix_ = linkage_matrix(leaves, weights, self.linkage)
        self.children_, self.distances_ = merges[:, :2].astype(np.intp), merges[:, 2]
        self.n_leaves_ = len(leaves)
        self.n_clusters_ = min(self.n_clusters or 1, len(leaves))
        if self.distance_threshold is not None:
            too_far = np.maximum.accumulate(self.distances_) >= self.distance_threshold
            self.n_clusters_ = int(too_far.sum()) + 1
        labels = cut(merges, self.n_clusters_)
        labels = ranks_by_weight(labels, weights, self.n_clusters_)[labels]
        self._dendrogram = dendrogram_picture(merges, labels, weights, self.linkage)
        order = cell_order(leaves, 64)  # Neighbours that are stored together are found sooner.
        form = nearest_label(leaves[order], labels[order])
        self.labels_ = form.predict(events.X, self.n_jobs).astype(np.int32)
        return form

    def _cells(self, events: Events, rng: np.random.Generator) -> tuple[Floats, NDArray]:
        """Return the centres and weights of small cells that together stand for the events."""
        rows, weights = thinned_rows(events.weights, _SAMPLE_PER_CELL * self.max_leaves, rng)
        sample = Lloyd(events.X[rows], weights, self.n_jobs)
        seeds = sample.points[thinned_rows(weights, self.max_leaves, rng)[0]]
        centres, _ = sample.run(np.unique(seeds, axis=0), _CELL_ITERATIONS, 0)
        sums = np.bincount(sample.labels, weights, len(centres))
        self.notes_.append(
            f"With more than {self.max_leaves:,} events, merging starts from "
            f"{np.count_nonzero(sums):,} small k-means cells instead of single events."
        )
        return centres[sums > 0], sums[sums > 0]

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        return [self._dendrogram, *super()._pictures(variables)]
