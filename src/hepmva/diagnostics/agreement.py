"""Whether counts of data have the shape that a weighted simulation predicts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaincc

from hepmva.errors import HepmvaError
from hepmva.metrics import asimov_z
from hepmva.metrics.checks import Floats, numbers

_TOYS = 2000
_FEWEST_IN_TAIL = 20


class Agreement(NamedTuple):
    """The sum of the bins' squared significances, and the chance of one so large."""

    statistic: float
    pvalue: float


def shape_agreement(observed: ArrayLike, expected: ArrayLike, variances: ArrayLike) -> Agreement:
    """Compare counts with the Σw and Σw² of a simulation in the same bins, whatever their totals.

    The p-value comes from seeded toys, so it holds for a few events too. It is NaN if either
    histogram is empty.
    """
    counts, yields = numbers(observed, "observed"), numbers(expected, "expected")
    squares = numbers(variances, "variances")
    if not len(counts) == len(yields) == len(squares):
        raise HepmvaError("observed, expected and variances must have the same bins.")
    if not (np.all(counts >= 0) and np.all(counts == np.round(counts)) and np.all(squares >= 0)):
        raise HepmvaError("observed must hold counts, and variances must not be negative.")
    if not (counts.sum() > 0 and yields.sum() > 0):
        return Agreement(np.nan, np.nan)
    used = (counts > 0) | (squares > 0) | (yields != 0)
    counts, shares, squares = counts[used], yields[used] / yields.sum(), squares[used]
    squares = squares / yields.sum() ** 2
    # A bin with no positive prediction might have held about one more simulated event.
    one_event = max(squares.sum(), 1e-12)
    squares = np.where(shares > 0, squares, squares + one_event**2)
    shares = np.where(shares > 0, shares, np.sqrt(squares) / 2)
    n_events, shares = int(counts.sum()), shares / shares.sum()

    def statistic(data: NDArray) -> Floats:
        fitted = n_events * shares
        return np.sum(asimov_z(data - fitted, fitted, n_events * np.sqrt(squares)) ** 2, axis=-1)

    random = np.random.default_rng(0)
    sizes = shares**2 / np.maximum(squares, 1e-14 * shares**2)
    truths = shares * random.gamma(sizes, 1 / sizes, (_TOYS, len(shares))) + 1e-300
    toys = statistic(random.multinomial(n_events, truths / truths.sum(axis=1, keepdims=True)))
    found = float(statistic(counts))
    if (n_larger := np.count_nonzero(toys >= found - 1e-9)) >= _FEWEST_IN_TAIL:
        return Agreement(found, n_larger / _TOYS)
    # Further out, a gamma distribution with the toys' mean and variance.
    rate = toys.mean() / toys.var() if toys.var() > 0 else 0.5
    tail = gammaincc(max(toys.mean() * rate, 0.5), found * rate)
    return Agreement(found, float(np.clip(tail, n_larger / _TOYS, _FEWEST_IN_TAIL / _TOYS)))
