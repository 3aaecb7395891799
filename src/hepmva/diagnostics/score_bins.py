"""The bins of a score that give a fit the most significance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.diagnostics.scored_events import ScoredEvents, threshold_below
from hepmva.diagnostics.templates import Histogram, Template, TemplateSet
from hepmva.errors import HepmvaError
from hepmva.metrics import RocCurve, asimov_z
from hepmva.metrics.checks import Floats
from hepmva.metrics.significance import has_events
from hepmva.metrics.weighted import rising
from hepmva.pictures import Displayed

_ENOUGH = 0.99  # Of the best Z², which is 0.5% in Z. Further bins would add only noise.
_CANDIDATES = 100


@dataclass(frozen=True, eq=False)
class ScoreBins(Displayed):
    """Bins of a score, from low to high.

    Attributes:
        edges: the median of the folds' edges, with enough background in each bin.
        fold_edges: for each fold, the inner edges that the other folds chose.
        significance: of a fit in which each fold is binned by its ``fold_edges``, so that no event
            has chosen its own bin. The background's simulation statistics count.
    """

    edges: Floats
    fold_edges: Floats
    significance: float


def optimal_bins(
    y: ArrayLike,
    score: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    max_bins: int = 10,
    min_events: float = 10.0,
    folds: ArrayLike | None = None,
) -> ScoreBins:
    """Return the most significant bins that each hold ``min_events`` effective background events.

    Give physical weights. ``folds`` are the events' folds; by default, five are dealt. It takes
    the fewest bins that come within 0.5% of the best significance.
    """
    if not (isinstance(max_bins, int | np.integer) and max_bins >= 1 and min_events >= 1):
        raise HepmvaError("max_bins must be a whole number, and both it and min_events at least 1.")
    events = ScoredEvents.checked(y, score, sample_weight, folds)
    if not np.isfinite(events.score).all():
        raise HepmvaError("A score is infinite, so no bin can hold it. Clip the scores.")
    choices = [_choices(curve, max_bins, min_events) for curve in events.choosing_curves()]
    gains = np.sum([gain for gain, _ in choices], axis=0)
    n_inner = int(np.argmax(gains >= _ENOUGH * gains.max()))
    fold_edges = np.array([edges[n_inner] for _, edges in choices])
    bins = bins_by_fold(events.score, events.part_numbers, fold_edges)
    templates = [
        Template(name, Histogram.of_bins(bins[rows], events.weights[rows], n_inner + 1), is_signal)
        for name, is_signal in (("signal", True), ("background", False))
        for rows in [events.is_signal == is_signal]
    ]
    significance = TemplateSet(np.arange(n_inner + 2), templates).significance()
    edges = _filled_edges(events, np.median(fold_edges, axis=0), min_events)
    return ScoreBins(edges, fold_edges, significance)


def bins_by_fold(score: Floats, folds: NDArray[np.integer], fold_edges: Floats) -> NDArray[np.intp]:
    """Return each event's bin, by the inner edges of its own fold."""
    bins = np.zeros(len(score), np.intp)
    for edge in fold_edges.T:
        bins += score >= edge[folds]
    return bins


def _choices(
    curve: RocCurve | None, max_bins: int, min_events: float
) -> tuple[Floats, list[list[float]]]:
    """Return for 1, 2... bins the best sum of Z², or -inf if there is none, and the inner edges."""
    gains, edges = np.full(max_bins, -np.inf), list[list[float]]([[]] * max_bins)
    gains[0] = 0
    if curve is None:
        return gains, edges
    steps = _candidates(curve)
    # Entry [i, j] is the bin from candidate i down to candidate j.
    s, b, variance = (
        sums[steps] - sums[steps, None]
        for sums in (curve.signal, curve.background, curve.background_variance)
    )
    variance = variance.clip(min=0)
    allowed = np.triu(has_events(b, variance, min_events), 1)
    z = asimov_z(s.clip(min=0), b, np.sqrt(variance))
    worth = np.where(allowed, z**2, -np.inf)
    best, routes = worth[0], []
    for n_inner in range(1, max_bins):
        ways = best[:, None] + worth
        best, step = ways.max(axis=0), -1
        routes.append(ways.argmax(axis=0))
        gains[n_inner] = best[-1]
        edges[n_inner] = [
            threshold_below(curve, steps[step := route[step]]) for route in reversed(routes)
        ]
    gains[0] = max(worth[0, -1], 0)
    return gains, edges


def _candidates(curve: RocCurve) -> NDArray[np.intp]:
    """Return steps spread over the signal, and over the background down to its last events."""
    signal, background = rising(curve.signal_efficiency), rising(curve.background_efficiency)
    last = len(signal) - 1
    even = np.searchsorted(signal, np.linspace(0, 1, _CANDIDATES))
    tight = np.searchsorted(background, np.geomspace(1 / (last + 1), 1, 2 * _CANDIDATES))
    return np.unique(np.concatenate([[0, last], even, tight]).clip(0, last))


def _filled_edges(events: ScoredEvents, inner: Floats, min_events: float) -> Floats:
    """Add the outer edges, and drop inner ones until each bin holds enough of all the events."""
    low, high = min(events.score.min(), 0), max(np.nextafter(events.score.max(), np.inf), 1)
    high = 1 if events.score.max() == 1 and not (inner >= 1).any() else high
    edges = np.unique([low, *inner, high])
    rows = ~events.is_signal
    while len(edges) > 2:
        background = Histogram.of(events.score[rows], edges, events.weights[rows])
        sparse = np.flatnonzero(~has_events(background.yields, background.variances, min_events))
        if len(sparse) == 0:
            break
        edges = np.delete(edges, max(sparse[-1], 1))
    return edges
