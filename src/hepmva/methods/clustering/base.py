"""What clusterers share: every row, seen or new, gets the number of its nearest stored point."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClusterMixin

from hepmva.compute.distances import as_coordinates
from hepmva.errors import HepmvaError
from hepmva.methods.base import SHARED_OPTIONS, Estimator
from hepmva.methods.clustering.pictures import Overview
from hepmva.methods.events import Events
from hepmva.methods.preparation import output_names, prepare
from hepmva.models.density import Neighbours
from hepmva.models.form import Floats, Form
from hepmva.models.pipeline import pipeline
from hepmva.models.preparation import LIMIT, Preparation
from hepmva.pictures import Picture


class Clusterer(ClusterMixin, Estimator):
    """An estimator whose form gives a cluster's number, from 0.

    Attributes:
        labels_: the cluster of each training row.
        cluster_shares_: each cluster's share of the net weight.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {"standardize": ["boolean"]}

    standardize: bool
    n_jobs: int | None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        variables: Sequence[str] | None = None,
    ) -> Self:
        """Find clusters among events with signed weights; see `Estimator.fit`. ``y`` is unused."""
        super().fit(X, y, sample_weight, groups, variables)
        if (
            sample_weight is not None and not np.asarray(sample_weight).all()
        ):  # Training left rows out.
            self.labels_: NDArray[np.int32] = self.predict(X)
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.int32]:
        """Return each row's cluster."""
        return self._score(X).astype(np.int32)

    @abstractmethod
    def _cluster(self, events: Events, rng: np.random.Generator) -> Neighbours:
        """Set ``labels_`` for the prepared events, and return the form that gives them."""

    def _train(self, events: Events) -> Form:
        rng = np.random.default_rng(self._seed())
        wanted = getattr(self, "n_clusters", None) or 1
        if wanted > (n_positive := np.count_nonzero(events.weights > 0)):
            raise HepmvaError(
                f"n_clusters is {wanted}, but only n_samples={n_positive} events have a positive "
                "weight. Ask for fewer clusters."
            )
        self._preparation, prepared = prepare(events, self.n_jobs, self.standardize)
        if not self.standardize:
            _refuse_huge_units(self._preparation, prepared)
        form = self._cluster(prepared, rng)
        sums = np.bincount(self.labels_, events.weights, int(form.sums.max()) + 1)
        self.cluster_shares_ = sums / sums.sum()
        if (n_empty := np.count_nonzero(sums <= 0)) > 0:
            self.notes_.append(
                f"{n_empty} of the {len(sums)} clusters have no positive net weight: the events "
                "take too few different values, or negative weights cancel them. Ask for fewer."
            )
        self._overview = Overview.of(prepared, self.labels_, self.cluster_shares_, rng)
        return pipeline(self._preparation, form)

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        return self._overview.pictures(output_names(self._preparation, variables, self.categories_))


def _refuse_huge_units(preparation: Preparation, prepared: Events) -> None:
    spans = preparation.highs - preparation.lows
    if spans.max() > LIMIT:
        raise HepmvaError(
            f"Variable {prepared.name(int(spans.argmax()))!r} spans more than {LIMIT:g}, which is "
            "too much for standardize=False. Give it in larger units, or leave standardize on."
        )


def nearest_label(points: NDArray, labels: NDArray) -> Neighbours:
    """Return the form that gives a row the label of the nearest point."""
    return Neighbours(
        points.shape[1], as_coordinates(points), np.ones(len(points)), labels[:, None] * 1.0, 1
    )


def ranks_by_weight(labels: NDArray, weights: Floats, n_clusters: int) -> NDArray[np.int32]:
    """Return each cluster's new number, so that the heaviest is 0."""
    order = np.argsort(-np.bincount(labels, weights, n_clusters), kind="stable")
    return np.argsort(order).astype(np.int32)
