"""Targets as trees see them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.hashing import hash_rows
from hepmva.methods.events import Events
from hepmva.methods.trees.engine import Bins, Grower, Rules
from hepmva.models.form import Floats


def centre_and_width(targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return each target's weighted mean, and a positive width. NaN targets are left out.

    The width only sets a scale, so it may ignore the weights' signs.
    """
    centres, widths = np.zeros((2, targets.shape[1]))
    for column, values in enumerate(targets.T):
        known = slice(None) if not np.isnan(values).any() else ~np.isnan(values)
        values, known_weights = values[known], weights[known]
        if known_weights.sum() > 0:
            centres[column] = values[0] + np.average(values - values[0], weights=known_weights)
            spread = np.average(np.square(values - centres[column]), weights=np.abs(known_weights))
            widths[column] = np.sqrt(spread)
    return centres, np.where(widths > 0, widths, 1.0)


@dataclass(frozen=True)
class Targets:
    """What a tree's leaves should average: class indicators, or standardised numbers.

    Attributes:
        exact: ``(n_outputs, n_rows)``, NaN where missing. Two classes need one output.
        values: the same, standardised.
        offset, scale: a leaf's prediction is ``offset + scale * mean``.
        outcomes: per row, a number that only rows with equal targets share.
        link: how the predictions become the score.
    """

    exact: NDArray
    values: NDArray[np.float32]
    offset: Floats
    scale: Floats
    outcomes: NDArray[np.int32]
    link: str

    @classmethod
    def of_classes(cls, labels: NDArray, n_classes: int) -> Self:
        outputs = np.arange(n_classes == 2, n_classes)
        indicators = (labels == outputs[:, None]).astype(np.float32)
        ones = np.ones(len(outputs))
        return cls(indicators, indicators, 0 * ones, ones, labels.astype(np.int32), "shares")

    @classmethod
    def of_numbers(cls, numbers: Floats, weights: Floats) -> Self:
        offset, scale = centre_and_width(numbers, weights)
        values = (numbers - offset) / scale
        outcomes = (hash_rows(values) >> np.uint64(33)).astype(np.int32)
        by_output = np.ascontiguousarray(values.T, np.float32)
        return cls(numbers.T, by_output, offset, scale, outcomes, "identity")

    @classmethod
    def of(cls, events: Events) -> Self:
        if events.n_classes:
            return cls.of_classes(events.y, events.n_classes)
        return cls.of_numbers(events.y, events.weights)

    @cached_property
    def has_missing(self) -> bool:
        return bool(np.isnan(self.values).any())

    def grower(self, bins: Bins, rules: Rules, weighted: bool, **more: Any) -> Grower:
        """Return a grower whose terms `fill` can write."""
        n_outputs = len(self.values)
        return Grower(bins, rules, n_outputs, self.has_missing, weighted, self.outcomes, **more)

    def fill(self, terms: NDArray[np.float32], weights: NDArray) -> None:
        """Write the terms that make each leaf's value the weighted mean of its targets."""
        n_outputs, n_rows = self.values.shape
        pulls, shared = terms[:n_outputs, :n_rows], terms[-1, :n_rows]
        shared[:] = weights
        np.multiply(self.values, shared, out=pulls)
        if self.has_missing:
            missing = np.isnan(self.values)
            pulls[missing] = 0
            terms[n_outputs:-1, :n_rows] = shared * ~missing
