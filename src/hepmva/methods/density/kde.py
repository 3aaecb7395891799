"""Classification by a kernel estimate of each class's density in all variables at once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva.compute.distances import Singles
from hepmva.methods.base import SHARED_OPTIONS, Classifier
from hepmva.methods.density.holdout import Choice, choose
from hepmva.methods.density.points import kept_points, within_limit
from hepmva.methods.events import Events, effective_size
from hepmva.methods.preparation import prepare
from hepmva.models.blocks import in_blocks
from hepmva.models.density import KernelDensity
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.nearest import NearestPoints, squared_distances
from hepmva.models.pipeline import pipeline
from hepmva.pictures import Picture

_TIMES_SCOTT = 2.0 ** np.arange(-3, 2.1, 0.5)
_PILOT_NEIGHBOURS = 32


class KernelDensityClassifier(Classifier):
    """Puts a Gaussian on every training event, in standardised inputs, and compares the classes.

    Args:
        bandwidth: the Gaussians' width, in standard deviations of the inputs; or ``"scott"`` or
            ``"silverman"`` for those rules. ``"auto"`` chooses it on held-out events, and there
            also calibrates the probabilities.
        adaptive: whether Gaussians are wider where events are sparse.
        max_points: more events are merged or thinned to about this many. None keeps all.
        categorical_features: positions, names or a mask of columns that hold category codes.
        random_state: decides which events are held out.
        n_jobs: threads; by default, all.

    Attributes:
        bandwidth_: the width used; if adaptive, the geometric mean of the widths.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "bandwidth": [
            StrOptions({"auto", "scott", "silverman"}),
            Interval(Real, 1e-6, 1e6, closed="both"),
        ],
        "adaptive": ["boolean"],
        "max_points": [None, Interval(Integral, 16, None, closed="left")],
    }

    def __init__(
        self,
        bandwidth: float | str = "auto",
        *,
        adaptive: bool = False,
        max_points: int | None = 32_768,
        categorical_features: ArrayLike | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.adaptive = adaptive
        self.max_points = max_points
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def log_density(self, X: ArrayLike) -> Floats:
        """Return the logarithm of each class's estimated density, per unit of the inputs."""
        matrix = self._matrix(X)
        form: Any = self.form_
        preparation, density = form.steps[:2]
        log_sums = density.log_densities(preparation.predict(matrix, self.n_jobs), self.n_jobs)
        factors = preparation.factors[preparation.factors > 0]
        return log_sums - np.log(density.sums.sum(axis=0)) + np.log(factors).sum()

    def _train(self, events: Events) -> Form:
        preparation, prepared = prepare(events, self.n_jobs)
        prepared, merged = within_limit(prepared, self.max_points, self._seed(), self.notes_)
        self._choice = self._chosen(prepared, merged)
        self.bandwidth_ = float(self._choice.best)
        (density,) = self._densities(prepared, merged, [self.bandwidth_])
        return pipeline(*filter(None, (preparation, density, self._choice.shares)))

    def _chosen(self, prepared: Events, merged: int) -> Choice:
        if not isinstance(self.bandwidth, str):
            return Choice.given(self.bandwidth, prepared)
        n_columns, n_events = prepared.X.shape[1], max(effective_size(prepared.weights), 1)
        if self.bandwidth == "silverman":
            n_events *= (n_columns + 2) / 4
        rule = n_events ** (-1 / (n_columns + 4))
        if self.bandwidth != "auto":
            return Choice.given(rule, prepared)
        bandwidths = list(rule * _TIMES_SCOTT)

        def estimates(training: Events, X: Inputs) -> Iterator[Floats]:
            for density in self._densities(training, merged, bandwidths):
                yield density.predict(X, self.n_jobs)

        return choose(prepared, bandwidths, estimates, self._seed())

    def _densities(
        self, prepared: Events, merged: int, bandwidths: Sequence[float]
    ) -> Iterator[KernelDensity]:
        points = kept_points(prepared, merged)
        widths = np.ones(len(points.weights))
        if self.adaptive:
            widths = _relative_widths(points.coordinates, self.n_jobs)
        unit = KernelDensity(prepared.X.shape[1], points.coordinates, widths, points.sums)
        return (replace(unit, widths=widths * bandwidth) for bandwidth in bandwidths)

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        return [self._choice.picture("Bandwidth")]


def _relative_widths(points: Singles, n_jobs: int | None) -> Floats:
    """Return widths that follow the distance to each point's neighbours, of whichever class.

    In one and two dimensions this is Abramson's law, width ∝ density^(-1/2). In more, that law
    would swing the widths far more than the spacing of the events does.
    """
    count, index = min(_PILOT_NEIGHBOURS, len(points)), NearestPoints(points)
    farthest = in_blocks(lambda block: index.keys(block, count)[:, count - 1], points, n_jobs)
    radii = np.sqrt(squared_distances(farthest), dtype=np.float64)
    typical = np.median(radii) or 1.0
    widths = np.clip(radii / typical, 0.1, 10) ** min(points.shape[1] / 2, 1)
    return widths / np.exp(np.log(widths).mean())
