"""The projective likelihood: a product of smoothed one-dimensional densities."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva.compute.threads import thread_map
from hepmva.methods.base import SHARED_OPTIONS
from hepmva.methods.events import Events
from hepmva.methods.linear.margins import MarginClassifier
from hepmva.methods.ranks import sorted_values
from hepmva.models.form import Floats, Form
from hepmva.models.linear import Linear
from hepmva.models.piecewise import Curve, Piecewise
from hepmva.models.pipeline import pipeline
from hepmva.pictures import Bars, Curves, Picture, Series

_CELLS = 256
_FOLDS = 5
_BANDWIDTHS = 2.0 ** np.arange(1, -8.1, -0.5)  # Widest first, so that it wins a tie.
_VARIABLES_DRAWN = 4


class _Projection(NamedTuple):
    """One variable's ``(knots, classes)`` log-likelihoods, less their mean over the classes."""

    knots: Floats
    log_likelihoods: Floats
    if_missing: Floats
    weights: Floats  # Around each knot, as a share of all.
    information: float
    bandwidth: float


class NaiveBayes(MarginClassifier):
    """Multiplies each variable's likelihoods as if the variables were independent.

    Densities are smoothed along the variable's rank, so that long tails, sharp peaks and spikes
    need no care. "Missing" and each category are values of their own.

    Args:
        bandwidth: the smoothing width, as a fraction of the range of ranks. ``"auto"`` chooses
            one for each variable by cross-validation.
        categorical_features: positions, names or a mask of columns that hold category codes.
        random_state: decides the folds of that cross-validation.
        n_jobs: threads; by default, all.

    Attributes:
        bandwidths_: the width used for each variable.
        feature_importances_: each variable's share of the information on the class.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "bandwidth": [StrOptions({"auto"}), Interval(Real, 1e-6, None, closed="left")],
    }

    def __init__(
        self,
        bandwidth: float | str = "auto",
        *,
        categorical_features: ArrayLike | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _train(self, events: Events) -> Form:
        n_inputs, priors = events.X.shape[1], events.class_shares()
        bandwidths = _BANDWIDTHS if isinstance(self.bandwidth, str) else [self.bandwidth]
        projector = _Projector(events, bandwidths, self._seed())
        self._projections = thread_map(projector.project, range(n_inputs), self.n_jobs)
        self._categorical = events.categorical
        self.bandwidths_ = np.array([projection.bandwidth for projection in self._projections])
        information = np.array([projection.information for projection in self._projections])
        self.feature_importances_ = information / (information.sum() or 1)

        contrasts = self._contrasts()
        curves = [
            _curve(column, projection, contrast, events.categorical[column])
            for column, projection in enumerate(self._projections)
            for contrast in contrasts
        ]
        adder = np.tile(np.eye(len(contrasts)), (n_inputs, 1))
        link = "logistic" if len(contrasts) == 1 else "softmax"
        sums = Linear(len(curves), adder, contrasts @ np.log(priors), link)
        return pipeline(Piecewise.of(n_inputs, curves), sums)

    def _contrasts(self) -> Floats:
        """Return each margin's mix of the classes' log-likelihoods."""
        return np.array([[-1.0, 1.0]]) if len(self.classes_) == 2 else np.eye(len(self.classes_))

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        names = list(map(str, self.classes_))
        labels = [f"{names[1]} over {names[0]}"] if len(names) == 2 else names
        pictures: list[Picture] = []
        for column in np.argsort(-self.feature_importances_, kind="stable")[:_VARIABLES_DRAWN]:
            projection = self._projections[column]
            ratios = self._contrasts() @ projection.log_likelihoods.T
            shared: dict[str, Any] = {
                "title": f"Likelihood ratio of {variables[column]}",
                "caption": "What this variable adds to the log-odds. The score adds up one such "
                "term per variable, and so ignores their correlations.",
            }
            if self._categorical[column] and len(labels) == 1:
                known = self.categories_.get(column)
                kinds = [known[int(code)] if known else f"{code:g}" for code in projection.knots]
                pictures.append(
                    Bars(labels=kinds, values=ratios[0], value_label="ln ratio", **shared)
                )
                continue
            below = np.cumsum(projection.weights)
            bulk = (below > 0.005 * below[-1]) & (below - projection.weights < 0.995 * below[-1])
            series = [
                Series(label, projection.knots[bulk], ratio[bulk])
                for label, ratio in zip(labels, ratios, strict=True)
            ]
            pictures.append(
                Curves(x_label=variables[column], y_label="ln ratio", series=series, **shared)
            )
        return pictures


class _Projector:
    """Estimates the classes' densities along one variable at a time."""

    def __init__(self, events: Events, bandwidths: Any, seed: int) -> None:
        self._events, self._bandwidths = events, bandwidths
        self._weights = events.weights / np.bincount(events.y, events.weights)[events.y]
        self._sizes = np.abs(self._weights) / np.abs(self._weights).sum()
        self._half_event = self._sizes @ np.abs(self._weights) / 2  # Added, so that none is zero.
        folds = events.inner_folds(_FOLDS, seed) if len(bandwidths) > 1 else 0
        self._slots = folds * events.n_classes + events.y
        steps = np.arange(_CELLS)
        gaps = np.abs(np.subtract.outer(steps, steps))
        self._kernels = [np.exp(-np.square(steps / _CELLS / h) / 2)[gaps] for h in bandwidths]

    def project(self, column: int) -> _Projection:
        cell_of_row, knots, places = self._cells(column)
        n_slots = _FOLDS * self._events.n_classes
        sums: NDArray = np.bincount(
            cell_of_row * n_slots + self._slots, self._weights, (len(knots) + 1) * n_slots
        ).reshape(len(knots) + 1, _FOLDS, -1)
        totals = sums.sum(axis=1)  # The last cell holds the missing values.
        smoothed, bandwidth = totals.copy(), 0.0
        if not self._events.categorical[column]:
            kernels = [kernel[places][:, places] for kernel in self._kernels]
            best = np.argmin([self._held_out_error(kernel, sums[:-1]) for kernel in kernels])
            smoothed[:-1], bandwidth = kernels[best] @ totals[:-1], self._bandwidths[best]
        shares = self._shares(smoothed)
        logs = np.log(shares) - np.log(shares).mean(axis=1, keepdims=True)
        weights: NDArray = np.bincount(cell_of_row, self._sizes, len(totals))
        information = max(np.sum(totals * np.log(shares * shares.shape[1])), 0)
        return _Projection(knots, logs[:-1], logs[-1], weights[:-1], information, bandwidth)

    def _cells(self, column: int) -> tuple[NDArray[np.intp], Floats, NDArray[np.intp]]:
        """Group the values into cells; return each row's, and each cell's knot and place."""
        rows, values, starts = sorted_values(self._events.X[:, column])
        if len(rows) == 0:
            return np.ones(len(self._events), np.intp), np.zeros(1), np.zeros(1, np.intp)
        places = np.arange(len(values))
        if not self._events.categorical[column]:
            sizes = np.add.reduceat(self._sizes[rows], starts)
            ranks = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
            # Cells narrow towards both ends, where the likelihood ratio changes fastest.
            edges = np.sin(np.linspace(0, np.pi / 2, _CELLS + 1)[:-1]) ** 2
            counts = np.diff(np.searchsorted(ranks, edges), append=len(ranks))
            places = np.flatnonzero(counts)
            firsts = np.cumsum(counts[places]) - counts[places]
            middles = (ranks[firsts] + ranks[firsts + counts[places] - 1]) / 2
            central = np.clip(np.searchsorted(ranks, middles), firsts, firsts + counts[places] - 1)
            values, starts = values[central], starts[firsts]
        cell_of_row = np.full(len(self._events), len(values))
        cell_of_row[rows] = np.repeat(np.arange(len(values)), np.diff(starts, append=len(rows)))
        return cell_of_row, values, places

    def _held_out_error(self, kernel: Floats, sums: Floats) -> float:
        """Return the squared error of the class shares, less a constant, over all folds."""
        others = sums.sum(axis=1, keepdims=True) - sums
        shares = self._shares(np.tensordot(kernel, others, 1))
        return float(np.sum(sums.sum(axis=2, keepdims=True) * shares**2 - 2 * sums * shares))

    def _shares(self, sums: Floats) -> Floats:
        padded = np.maximum(sums, 0) + self._half_event
        return padded / padded.sum(axis=-1, keepdims=True)


def _curve(column: int, projection: _Projection, contrast: Floats, categorical: bool) -> Curve:
    knots, values = projection.knots, projection.log_likelihoods @ contrast
    if_missing = float(projection.if_missing @ contrast)
    if categorical:  # Knots right beside each code send all unseen codes to "missing".
        beside = np.unique([np.nextafter(knots, -np.inf), knots, np.nextafter(knots, np.inf)])
        padded = np.full(len(beside), if_missing)
        padded[np.searchsorted(beside, knots)] = values
        return Curve(column, beside, padded, if_missing)
    if len(knots) == 1:
        return Curve(column, [0, 1], [values[0]] * 2, if_missing)
    return Curve(column, knots, values, if_missing)
