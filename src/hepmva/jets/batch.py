"""Consecutive lists of particles as plain arrays: the unit of work of a thread."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.jets.engine.harvest import Harvest
from hepmva.jets.engine.kinematics import Floats, places_of
from hepmva.jets.engine.sequence import History, Integers, Rule, merge_all


@dataclass(frozen=True)
class Batch:
    """``momenta`` has the rows px, py, pz and E. List k is ``offsets[k]:offsets[k + 1]``."""

    momenta: Floats
    offsets: Integers
    rows: slice  # Which of all lists these are.

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def counts(self) -> Integers:
        return np.diff(self.offsets)

    @cached_property
    def places(self) -> Floats:
        """The rows pt, rapidity and azimuth."""
        return places_of(self.momenta)

    def merge(self, rule: Rule) -> History:
        return merge_all(self.momenta, self.places, self.offsets, rule)

    def sums(self, rows: Floats) -> Floats:
        """Add up each row over the particles of each list."""
        sums, is_filled = np.zeros((len(rows), len(self))), self.counts > 0
        sums[:, is_filled] = np.add.reduceat(rows, self.offsets[:-1][is_filled], axis=1)
        return sums

    def totals(self, kept: NDArray[np.bool_] | None = None) -> Floats:
        """Return the rows px, py, pz and E of the lists, or of their ``kept`` particles."""
        return self.sums(self.momenta if kept is None else self.momenta * kept)

    def members(self, found: Harvest) -> Integers:
        """Return the jets' constituents as numbers within the batch."""
        firsts = np.repeat(self.offsets[:-1], found.n_jets)
        return np.repeat(firsts, found.n_constituents) + found.constituents


def ratio(numerator: ArrayLike, denominator: Floats) -> Floats:
    """Divide, with NaN where the denominator is 0."""
    return np.divide(numerator, np.where(denominator > 0, denominator, np.nan))
