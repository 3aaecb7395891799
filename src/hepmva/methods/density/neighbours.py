"""k nearest neighbours, for classes and for targets."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva.compute.distances import as_coordinates
from hepmva.errors import HepmvaError
from hepmva.methods.base import SHARED_OPTIONS, Classifier, Estimator, Regressor
from hepmva.methods.density.holdout import Choice, choose
from hepmva.methods.density.points import kept_points, within_limit
from hepmva.methods.events import Events
from hepmva.methods.preparation import prepare
from hepmva.models.blocks import in_blocks
from hepmva.models.density import Neighbours
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.pipeline import pipeline
from hepmva.pictures import Picture

_COUNTS = (1, 2, 3, 5, 8, 12, 20, 32, 50, 80, 128, 200, 320, 500)


class _KNeighbors(Estimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "n_neighbors": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "weights": [StrOptions({"uniform", "distance"})],
        "max_points": [None, Interval(Integral, 16, None, closed="left")],
    }

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        weights: str = "uniform",
        max_points: int | None = 65_536,
        categorical_features: ArrayLike | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.max_points = max_points
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _train(self, events: Events) -> Form:
        preparation, prepared = prepare(events, self.n_jobs)
        if isinstance(self.n_neighbors, str):
            prepared, merged = within_limit(prepared, self.max_points, self._seed(), self.notes_)
            self._choice = self._chosen(prepared, merged)
        elif self.n_neighbors > len(events):
            raise HepmvaError(
                f"n_neighbors is {self.n_neighbors}, but there are only {len(events)} events with "
                'a weight. Lower it, or use "auto".'
            )
        else:
            merged, self._choice = 1, Choice.given(self.n_neighbors, events)
        self.n_neighbors_ = int(self._choice.best)
        neighbours = self._neighbours(prepared, merged, self.n_neighbors_ // merged)
        return pipeline(*filter(None, (preparation, neighbours, self._choice.shares)))

    def _chosen(self, prepared: Events, merged: int) -> Choice:
        counts = [count for count in _COUNTS if count == 1 or count * merged <= len(prepared) / 3]

        def estimates(training: Events, X: Inputs) -> Iterator[Floats]:
            form = self._neighbours(training, merged, counts[-1])
            queries = as_coordinates(X)
            keys = in_blocks(lambda q: form.index.keys(q, form.n_neighbors), queries, self.n_jobs)
            for count in counts:
                yield form.local_means(keys, min(count, form.n_neighbors))

        return choose(prepared, [count * merged for count in counts], estimates, self._seed())

    def _neighbours(self, prepared: Events, merged: int, count: int) -> Neighbours:
        points = kept_points(prepared, merged)
        count = min(count, len(points.weights))
        return Neighbours(prepared.X.shape[1], *points, count, self.weights == "distance")

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        return [self._choice.picture("Number of neighbours")]


class KNeighborsClassifier(_KNeighbors, Classifier):
    """Each class's share of the weight of the nearest training events, in standardised inputs.

    Args:
        n_neighbors: a number gives the exact, plain method. ``"auto"`` chooses one on held-out
            events, and there also calibrates the probabilities.
        weights: ``"distance"`` divides each neighbour's event weight by its distance.
        max_points: with ``"auto"``, more events are merged or thinned to about this many.
        categorical_features: positions, names or a mask of columns that hold category codes.
        random_state: decides which events are held out.
        n_jobs: threads; by default, all.

    Attributes:
        n_neighbors_: the number of events that each score rests on.
    """


class KNeighborsRegressor(MultiOutputMixin, _KNeighbors, Regressor):
    """The weighted mean targets of the nearest training events. See `KNeighborsClassifier`."""
