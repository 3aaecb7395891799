"""``Sum$`` and its kin. As in TTreeFormula, an event with no object gets zero."""

import numpy as np
from numpy.typing import NDArray

from hepmva.expressions.functions import Function
from hepmva.expressions.operators import Operation, double, is_true
from hepmva.expressions.values import Collection, offsets_of


def _sum(collection: Collection, values: NDArray) -> NDArray:
    return double(np.bincount(collection.events, double(values), len(collection.counts)))


def _extreme(ufunc: np.ufunc) -> Operation:
    def reduce(
        collection: Collection, values: NDArray, condition: NDArray | None = None
    ) -> NDArray:
        offsets = collection.offsets
        if condition is not None:
            chosen = is_true(condition)
            values, offsets = values[chosen], offsets_of(chosen)[offsets]
        filled = np.diff(offsets) > 0
        result = np.zeros(len(filled))
        result[filled] = ufunc.reduceat(double(values), offsets[:-1][filled])
        return result

    return reduce


REDUCTIONS = {
    "Sum$": Function([1], _sum),
    "Length$": Function([1], lambda collection, values: collection.counts),
    "Max$": Function([1], _extreme(np.maximum)),
    "Min$": Function([1], _extreme(np.minimum)),
    "MaxIf$": Function([2], _extreme(np.maximum)),
    "MinIf$": Function([2], _extreme(np.minimum)),
}
