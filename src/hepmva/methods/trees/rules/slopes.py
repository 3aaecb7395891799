"""Numeric inputs with their tails clipped, so that no outlier has much say."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hepmva.metrics import weighted_quantile
from hepmva.models.form import Floats
from hepmva.models.piecewise import Curve


class Slope(NamedTuple):
    """``clip(x, low, high) - centre`` for one input, and 0 where it is missing."""

    feature: int
    low: float
    high: float
    centre: float
    width: float  # The standard deviation of that.

    def values(self, columns: Floats) -> Floats:
        return np.nan_to_num(np.clip(columns[self.feature], self.low, self.high) - self.centre)

    def curve(self) -> Curve:
        ends = np.array([self.low, self.high])
        return Curve(self.feature, ends, ends - self.centre, if_missing=0.0)

    def text(self, names: Sequence[str]) -> str:
        clipped = f"clip({names[self.feature]}, {self.low:.15g}, {self.high:.15g})"
        return f"{clipped} {'+' if self.centre < 0 else '-'} {abs(self.centre):.15g}"


def find_slopes(
    columns: Floats, features: Sequence[int], weights: Floats, tail: float
) -> list[Slope]:
    """Return a slope for each of these inputs that varies once ``tail`` is clipped at each end."""
    slopes = []
    for feature in features:
        finite = np.isfinite(columns[feature])
        if not finite.any():
            continue
        values, shares = columns[feature, finite], weights[finite] / weights[finite].sum()
        low, high = map(float, weighted_quantile(values, [tail, 1 - tail], shares))
        if not 0 < high - low < np.inf:
            continue
        decimals = 3 - int(np.floor(np.log10(high - low)))  # Short numbers print exactly.
        centre = low + float(shares @ (np.clip(values, low, high) - low))
        low, high, centre = (round(number, decimals) for number in (low, high, centre))
        slope = Slope(int(feature), low, high, centre, high - low)
        variance = np.average(np.square(slope.values(columns) / slope.width), weights=weights)
        slopes.append(slope._replace(width=slope.width * float(np.sqrt(variance))))
    return slopes
