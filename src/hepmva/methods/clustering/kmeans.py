"""k-means with signed weights."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva.errors import HepmvaError
from hepmva.methods.clustering.base import Clusterer, nearest_label, ranks_by_weight
from hepmva.methods.clustering.lloyd import Lloyd
from hepmva.methods.events import Events
from hepmva.methods.thinning import thinned_rows
from hepmva.models.density import Neighbours
from hepmva.models.form import Floats, Form
from hepmva.models.preparation import NUMBER

_LEAST_SAMPLE, _SAMPLE_PER_CLUSTER = 16_384, 256


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """Centres that minimise the weighted sum of squared distances to the nearest one.

    Clusters are numbered by falling weight, unless ``init`` gives their order.

    Args:
        n_clusters: the number of centres.
        init: ``"k-means++"``, or the starting centres in the inputs' units.
        n_init: how many starts compete. They do so on a sample, and the best goes on to all
            events. ``"auto"`` is 1, or up to 4 where the sample is small beside the whole.
        max_iter: the most iterations.
        tol: stop once the centres' squared shifts sum to less than this times the mean variance.
        standardize: measure distances in standard deviations, not in the inputs' units.
        categorical_features: positions, names or a mask of columns that hold category codes.
        random_state: the seed of the starts.
        n_jobs: threads; by default, all.

    Attributes:
        cluster_centers_: ``(n_clusters, n_inputs)`` in the inputs' units; NaN for categories.
        inertia_: the minimised sum, with weights scaled so that equal ones are 1.
        n_iter_: the number of iterations over all events.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = Clusterer._parameter_constraints | {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "init": [StrOptions({"k-means++"}), "array-like"],
        "n_init": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: Any = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        standardize: bool = True,
        categorical_features: ArrayLike | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.standardize = standardize
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def transform(self, X: ArrayLike) -> Floats:
        """Return each row's distance to each centre."""
        matrix = self._matrix(X)
        return cdist(self._preparation.predict(matrix, self.n_jobs), self._centres)

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike = 1.0) -> float:
        """Return minus the weighted sum of squared distances to the nearest centres."""
        squares = np.square(self.transform(X).min(axis=1))
        return -float(np.sum(squares if sample_weight is None else squares * sample_weight))

    def _train(self, events: Events) -> Form:
        form = super()._train(events)
        preparation = self._preparation
        varies = (preparation.roles == NUMBER) & (preparation.factors != 0)
        self.cluster_centers_ = np.full((self.n_clusters, self.n_features_in_), np.nan)
        self.cluster_centers_[:, preparation.sources[varies]] = (
            self._centres[:, varies] / preparation.factors[varies] + preparation.centres[varies]
        )
        constant = np.isnan(self.cluster_centers_[0]) & ~events.categorical
        self.cluster_centers_[:, constant] = np.fmax.reduce(events.X[:, constant])
        return form

    def _cluster(self, events: Events, rng: np.random.Generator) -> Neighbours:
        size = max(_LEAST_SAMPLE, _SAMPLE_PER_CLUSTER * self.n_clusters)
        rows, weights = thinned_rows(events.weights, size, rng)
        variance = np.average(np.square(events.X[rows]).mean(axis=1), weights=np.abs(weights))
        limits = self.max_iter, self.tol * variance
        whole = Lloyd(events.X, events.weights, self.n_jobs)
        if not isinstance(self.init, str):
            centres = self._given_centres()
        elif len(rows) == len(events) and self.n_init in ("auto", 1):
            centres = whole.seeds(self.n_clusters, rng)
        else:
            sample, trials = Lloyd(events.X[rows], weights, self.n_jobs), []
            usual = min(4, len(events) // (4 * len(rows)) + 1)
            for _ in range(usual if self.n_init == "auto" else self.n_init):
                centres, _ = sample.run(sample.seeds(self.n_clusters, rng), *limits)
                trials.append((sample.inertia(), centres))
            centres = min(trials, key=lambda trial: trial[0])[1]
        centres, self.n_iter_ = whole.run(centres, *limits)
        self.inertia_ = whole.inertia()
        numbers = np.arange(self.n_clusters, dtype=np.int32)
        if isinstance(self.init, str):
            numbers = ranks_by_weight(whole.labels, events.weights, self.n_clusters)
        self.labels_, self._centres = numbers[whole.labels], centres[np.argsort(numbers)]
        self._n_features_out = self.n_clusters
        return nearest_label(centres, numbers)

    def _given_centres(self) -> Floats:
        centres, shape = np.asarray(self.init), (self.n_clusters, self.n_features_in_)
        if centres.shape != shape or centres.dtype.kind not in "iuf":
            raise HepmvaError(
                f"init must hold numbers in the shape {shape}: a row per cluster and a column "
                f"per variable. It has the shape {centres.shape}."
            )
        return self._preparation.predict(centres.astype(np.float64), 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags
