"""The variables, such as a mass, that a classifier's score must not depend on."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils._param_validation import StrOptions

from hepmva.errors import HepmvaError
from hepmva.methods.base import Classifier
from hepmva.methods.events import Events
from hepmva.metrics.weighted import rising
from hepmva.models.form import Floats

FLAT_CLASSES = {"background": (0,), "signal": (1,), "both": (0, 1)}
MOST_SPECTATORS = 3  # The cells of a grid over more would be empty.


def spectator(spectators: Mapping[str, ArrayLike] | None, name: str, n_rows: int) -> Floats:
    """Return the values of the variable to decorrelate from."""
    if spectators is None or name not in spectators:
        raise HepmvaError(
            f"decorrelate names {name!r}, which is not a spectator. In a study, add it to the "
            f"spectators; in Python, call fit(X, y, spectators={{{name!r}: values}})."
        )
    values = np.asarray(spectators[name])
    if values.shape != (n_rows,) or values.dtype.kind not in "biuf":
        raise HepmvaError(f"The spectator {name!r} must hold one number per row: {n_rows}.")
    return values.astype(np.float64)


class Decorrelating(Classifier):
    """A classifier whose option ``decorrelate`` names spectators, or some of its own columns."""

    decorrelate: str | Sequence[str] | None
    flat_class: str

    _decorrelation_options: ClassVar[dict[str, Any]] = {
        "decorrelate": [None, str, list, tuple],
        "flat_class": [StrOptions(set(FLAT_CLASSES))],
    }

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        variables: Sequence[str] | None = None,
        spectators: Mapping[str, ArrayLike] | None = None,
    ) -> Self:
        """Train as every estimator does. ``spectators`` holds what decorrelate names."""
        self._spectators = spectators
        try:
            return super().fit(X, y, sample_weight, groups, variables)
        finally:
            del self._spectators

    def check_options(self) -> None:
        super().check_options()
        names = self._decorrelated()
        if not all(isinstance(name, str) for name in names) or len(names) > MOST_SPECTATORS:
            raise HepmvaError(
                f"decorrelate is {self.decorrelate!r}. Give up to {MOST_SPECTATORS} names."
            )

    def _decorrelated(self) -> list[str]:
        names = self.decorrelate or ()
        return [names] if isinstance(names, str) else list(names)

    def _targets(self, y: Any, weights: Floats, present: slice | NDArray) -> NDArray:
        given = getattr(self, "_spectators", None)
        self._spectators = {
            name: spectator(given, name, len(weights))[present]
            for name in self._decorrelated()
            if name not in self._variable_names()
        }
        return super()._targets(y, weights, present)

    def _masses(self, events: Events) -> Floats:
        """Return a row of values for each name in ``decorrelate``. Infinities become NaN."""
        given: Any = dict(zip(events.names, events.X.T, strict=True)) | dict(self._spectators or {})
        masses = np.array([given[name] for name in self._decorrelated()], np.float64)
        masses[np.isinf(masses)] = np.nan
        return masses

    def _flat_rows(self, events: Events, masses: Floats) -> list[NDArray[np.intp]]:
        """Return, for each class that is to be flat, its rows in which no mass is missing."""
        if events.n_classes != 2:
            raise HepmvaError(
                f"decorrelate needs two classes, and there are {events.n_classes}. Merge the "
                "backgrounds, or use planing."
            )
        known = ~np.isnan(masses).any(axis=0)
        found = [np.flatnonzero(known & (events.y == n)) for n in FLAT_CLASSES[self.flat_class]]
        for number, rows in zip(FLAT_CLASSES[self.flat_class], found, strict=True):
            for name, values in zip(self._decorrelated(), masses[:, rows], strict=True):
                if not (events.weights[rows].sum() > 0 and np.ptp(values) > 0):
                    raise HepmvaError(
                        f"{name!r} does not vary in the {('background', 'signal')[number]}. "
                        "Decorrelate from another variable, or choose another flat_class."
                    )
        return found


def shares_below(values: Floats, weights: Floats) -> Floats:
    """Return the share of the weight below each value, with half of what is equal to it."""
    places = np.unique(values, return_inverse=True)[1]
    return midway(np.bincount(places, weights) / weights.sum())[places]


def midway(shares: Floats) -> Floats:
    """Return the cumulative share at the middle of each bin, along the first axis."""
    return np.clip(rising(np.cumsum(shares, axis=0) - shares / 2), 0, 1)
