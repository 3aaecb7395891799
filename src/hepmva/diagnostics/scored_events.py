"""Scored signal and background, in parts: each part's cut or bins are chosen on the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.compute.hashing import mix64
from hepmva.errors import HepmvaError
from hepmva.metrics import RocCurve, effective_size, roc_curve
from hepmva.metrics.checks import (
    Flags,
    Floats,
    numbers,
    positive_sum,
    refuse_nan,
    signal_flags,
    weights_for,
)

_USUAL_PARTS = 5


@dataclass(frozen=True, eq=False)
class ScoredEvents:
    """One entry per event, with physical weights."""

    is_signal: Flags
    score: Floats
    weights: Floats
    parts: NDArray

    @classmethod
    def checked(
        cls,
        y: ArrayLike,
        score: ArrayLike,
        sample_weight: ArrayLike | None,
        folds: ArrayLike | None,
    ) -> "ScoredEvents":
        """Take a user's arrays. Without ``folds``, rows are dealt by a hash of their number."""
        scores = numbers(score, "score")
        weights, is_signal = weights_for(sample_weight, len(scores)), signal_flags(y, len(scores))
        refuse_nan(scores, weights, "score")
        positive_sum(weights[is_signal].sum(), "the signal")
        positive_sum(weights[~is_signal].sum(), "the background")
        present = weights != 0
        if folds is None:
            parts = mix64(np.cumsum(present, dtype=np.uint64)) % np.uint64(_USUAL_PARTS)
        elif (parts := np.asarray(folds)).shape != scores.shape or len(np.unique(parts)) < 2:
            raise HepmvaError("folds must give each event's fold, of at least two. Or give None.")
        return cls(is_signal[present], scores[present], weights[present], parts[present])

    @cached_property
    def part_numbers(self) -> NDArray[np.intp]:
        """Each event's part, counted from 0."""
        return np.unique(self.parts, return_inverse=True)[1]

    @cached_property
    def totals(self) -> Floats:
        """The yields of the background and of the signal."""
        return np.bincount(self.is_signal, self.weights, 2).astype(np.float64)

    def choosing_curves(self) -> Iterator[RocCurve | None]:
        """Yield for each part the curve of all the others, scaled up to the whole yields.

        It is None where those lack a class.
        """
        for part in range(self.part_numbers.max() + 1):
            rows = self.part_numbers != part
            is_signal, weights = self.is_signal[rows], self.weights[rows]
            if min(effective_size(weights[kind]) for kind in (is_signal, ~is_signal)) < 1:
                yield None
                continue
            factors = self.totals / np.bincount(is_signal, weights, 2)
            yield roc_curve(is_signal, self.score[rows], weights * factors[is_signal.view(np.int8)])


def threshold_below(curve: RocCurve, step: int) -> float:
    """Go halfway to the next score, because other folds' models score a little differently."""
    return float(curve.thresholds[step : step + 2].mean())
