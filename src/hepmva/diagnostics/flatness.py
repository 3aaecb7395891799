"""Does a cut on the score change the shape of a spectrum?"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtrc

from hepmva.errors import HepmvaError
from hepmva.metrics import effective_size, weighted_quantile
from hepmva.metrics.checks import Floats, numbers, positive_sum, refuse_nan, weights_for
from hepmva.pictures import Displayed

MOST_BINS = 20
SIGNIFICANT = 1e-3
TOLERANCE = 0.1
_PASSING_PER_BIN = 25  # Effective events; enough for the efficiency's error to be Gaussian.


@dataclass(frozen=True)
class Sculpting(Displayed):
    """The efficiency of one cut in bins of a variable, and whether it is the same in all.

    Attributes:
        efficiency: the share of all the weight that passes.
        edges, centres: the bins, of about equal weight, and the mean of the variable in each.
        efficiencies, errors: per bin.
        spread: the efficiencies' standard deviation over their mean, less what noise explains.
        pvalue: the chance of so large a chi2 if the cut treats all bins alike.
    """

    efficiency: float
    edges: Floats
    centres: Floats
    efficiencies: Floats
    errors: Floats
    spread: float
    chi2: float
    pvalue: float

    def is_real(self, tolerance: float = TOLERANCE, significant: float = SIGNIFICANT) -> bool:
        """Whether the spread is both beyond chance and above ``tolerance``."""
        return self.pvalue < significant and self.spread > tolerance


def sculpting(
    scores: ArrayLike,
    mass: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    efficiency: float = 0.1,
    bins: int | None = None,
) -> Sculpting:
    """Measure how the cut that keeps ``efficiency`` of these events depends on ``mass``.

    Give the events of one class, with scores from a model that did not train on them. Events
    whose mass is missing are left out. ``bins`` is by default as many as the events can fill.
    """
    values, masses = numbers(scores, "scores"), numbers(mass, "mass")
    if masses.shape != values.shape:
        raise HepmvaError(f"mass has {len(masses)} values. Give one per score: {len(values)}.")
    if not 0 < efficiency < 1:
        raise HepmvaError(f"efficiency is {efficiency}. Give a fraction between 0 and 1.")
    if bins is not None and bins < 2:
        raise HepmvaError(f"bins is {bins}. Give 2 or more.")
    weights = weights_for(sample_weight, len(values))
    refuse_nan(values, weights, "scores")
    known = np.isfinite(masses) & (weights != 0)
    positive_sum(weights[known].sum(), "the events with a mass")
    spectrum = Spectrum(masses[known], weights[known], efficiency, bins)
    return spectrum.after(passing(values[known], weights[known], efficiency))


def passing(scores: Floats, weights: Floats, efficiency: float) -> NDArray[np.bool_]:
    """Return the events above the cut that comes nearest to this efficiency, yet divides them."""
    cut = weighted_quantile(scores, 1 - efficiency, weights)
    choices = [one for one in (scores > cut, scores >= cut) if one.any() and not one.all()]
    wanted = efficiency * weights.sum()
    return min(choices, key=lambda one: abs(weights[one].sum() - wanted), default=scores >= cut)


class Spectrum:
    """Finite values in bins of equal weight, on which any number of cuts can be tried."""

    def __init__(
        self, values: Floats, weights: Floats, efficiency: float, bins: int | None
    ) -> None:
        rarer = effective_size(weights) * min(efficiency, 1 - efficiency)
        bins = bins or int(np.clip(rarer / _PASSING_PER_BIN, 2, MOST_BINS))
        self._weights = weights / weights.sum()
        quantiles = weighted_quantile(values, np.arange(1, bins) / bins, weights)
        # A value that fills half a bin gets one of its own. Bins left empty are dropped.
        shared = quantiles[[self._weights[values == one].sum() > 0.5 / bins for one in quantiles]]
        inner = np.union1d(quantiles, np.nextafter(shared, -np.inf))
        self._bins = np.searchsorted(inner, values)
        self._n_bins = len(inner) + 1
        self._filled = np.bincount(self._bins, self._weights, self._n_bins) > 1e-12
        edges = np.r_[values.min(), inner, values.max()]
        self._edges = np.r_[edges[:-1][self._filled], edges[-1]]
        self._shares = self._sums(self._weights)
        self._centres = self._sums(self._weights * values) / self._shares
        self._squares = self._sums(self._weights**2)

    def after(self, passed: NDArray[np.bool_]) -> Sculpting:
        """Compare the bins' efficiencies with one another."""
        shares = self._shares
        kept, kept_squares = (self._sums(passed * self._weights**power) for power in (1, 2))
        mean = kept.sum() / shares.sum()
        # The variance of Σ w (passed - mean). A bin's own estimate is too small if few events pass
        # by chance, and the pooled one if a heavy event does, so each bin takes the larger.
        own = (1 - mean) ** 2 * kept_squares + mean**2 * (self._squares - kept_squares)
        variances = np.maximum(own, self._squares * own.sum() / self._squares.sum()) / shares**2
        efficiencies, chi2, spread, pvalue = kept / shares, 0.0, 0.0, 1.0
        if len(shares) > 1 and mean > 0 and variances.min() > 0:
            common = np.average(efficiencies, weights=1 / variances)
            chi2 = float(np.sum((efficiencies - common) ** 2 / variances))
            pvalue = float(chdtrc(len(shares) - 1, chi2))
            excess = (efficiencies - mean) ** 2 - variances * (1 - shares / shares.sum())
            spread = float(np.sqrt(max(np.average(excess, weights=shares), 0)) / mean)
        errors = np.sqrt(variances)
        return Sculpting(
            float(mean), self._edges, self._centres, efficiencies, errors, spread, chi2, pvalue
        )

    def _sums(self, weights: Floats) -> Floats:
        return np.bincount(self._bins, weights, self._n_bins)[self._filled].astype(np.float64)
