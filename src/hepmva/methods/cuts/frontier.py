"""From a cloud of tried selections to a score: the efficiency frontier and its purities."""

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.cuts.tally import Passing
from hepmva.models.form import Floats


def frontier(passing: Passing, eligible: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return, tightest first, the selections on the upper convex hull of the efficiencies."""
    background, signal = passing.background.clip(0, 1), passing.signal.clip(0, 1)
    order = np.flatnonzero(eligible)
    order = order[np.lexsort((-signal[order], background[order]))]
    best_before = np.maximum.accumulate(np.r_[0, signal[order]])[:-1]
    order = order[(signal[order] > best_before) & (background[order] < 1)]
    x, y = np.r_[0, background[order], 1], np.r_[0, signal[order], 1]
    hull = [0]
    for point in range(1, len(x)):
        while len(hull) > 1:
            before, last = hull[-2:]
            rise_to_last = (y[last] - y[before]) * (x[point] - x[before])
            if rise_to_last > (y[point] - y[before]) * (x[last] - x[before]):
                break
            hull.pop()
        hull.append(point)
    return order[np.array(hull[1:-1], np.intp) - 1]


def falling_purities(signal: Floats, background: Floats) -> Floats:
    """Return a purity per shell, pooling neighbours until the purities fall.

    Yields are in effective events. One event of average purity is added to each pool, so that no
    purity is 0 or 1, and shells of negative net weight cancel against their neighbours.
    """
    prior = signal.sum() / (signal.sum() + background.sum())

    def purity(pool: Floats) -> float:
        pooled_signal, pooled_background = pool[:2].clip(0)
        return (pooled_signal + prior) / (pooled_signal + pooled_background + 1)

    def must_merge(tighter: Floats, looser: Floats) -> bool:
        weightless = min(tighter[:2].sum(), looser[:2].sum()) <= 0
        return weightless or purity(tighter) <= purity(looser)

    pools: list[Floats] = []
    for shell in np.column_stack([signal, background, np.ones(len(signal))]):
        pools.append(shell)
        while len(pools) > 1 and must_merge(*pools[-2:]):
            pools.append(pools.pop() + pools.pop())
    return np.repeat([purity(pool) for pool in pools], [int(pool[2]) for pool in pools])
