"""Log loss, confusion matrix and separation."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.errors import HepmvaError
from hepmva.metrics.checks import (
    Floats,
    labels_for,
    numbers,
    positive_sum,
    refuse_nan,
    signal_flags,
    weights_for,
)
from hepmva.metrics.weighted import effective_size

_SMALLEST_PROBABILITY = 1e-15
_ROWS_FOR_EDGES = 20_000


def log_loss(y: ArrayLike, probability: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Return the weighted mean of -ln p(true class).

    ``probability`` is that of the signal, or has a column for each class number in ``y``.
    """
    p = numbers(probability, "probability", (1, 2))
    weights = weights_for(sample_weight, len(p))
    return float(weights @ log_losses(y, p, weights) / positive_sum(weights.sum(), "the events"))


def log_losses(y: ArrayLike, p: Floats, weights: Floats) -> Floats:
    """Return each event's -ln p(true class)."""
    check_probabilities(p, weights)
    if p.ndim == 1:
        of_truth = np.where(signal_flags(y, len(p)), p, 1 - p)
    else:
        of_truth = p[np.arange(len(p)), class_numbers(y, len(p), p.shape[1], "y")]
    return -np.log(np.fmax(of_truth, _SMALLEST_PROBABILITY))


def check_probabilities(p: Floats, weights: Floats) -> None:
    """Raise if a score is missing, or is no probability."""
    refuse_nan(p, weights, "probability")
    if np.any((p < -1e-6) | (p > 1 + 1e-6)):
        raise HepmvaError("probability must lie between 0 and 1. Give probabilities, not margins.")


def confusion_matrix(
    y: ArrayLike,
    predicted: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    n_classes: int | None = None,
) -> Floats:
    """Return the Σw of each true class (rows) and predicted class (columns), numbered from 0."""
    n_rows = np.size(y)
    truth = class_numbers(y, n_rows, n_classes, "y")
    chosen = class_numbers(predicted, n_rows, n_classes, "predicted")
    size = n_classes or int(max(truth.max(initial=0), chosen.max(initial=0))) + 1
    sums = np.bincount(truth * size + chosen, weights_for(sample_weight, n_rows), size * size)
    return sums.reshape(size, size).astype(np.float64)


def separation(y: ArrayLike, values: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Return ½∫(s - b)² / (s + b): 0 for equal distributions, and 1 for no overlap.

    ``y`` holds any two or more labels. The bins hold equal shares of the classes' mixture, so no
    rising function of the values changes the result. Missing values have a bin of their own.
    """
    x = numbers(values, "values")
    weights = weights_for(sample_weight, len(x))
    labels = labels_for(y, len(x))
    if not weights.all():
        x, labels, weights = x[weights != 0], labels[weights != 0], weights[weights != 0]
    names = np.unique(labels)
    if len(names) < 2:
        raise HepmvaError("Separation needs at least two classes with a weight. Check y.")
    classes = np.searchsorted(names, labels)
    sums = np.bincount(classes, weights)
    positive_sum(sums.min(), f"class {names[sums.argmin()]}")
    shares = weights / sums[classes]
    # Each bin adds noise of about 1 / (events per class), so small samples get few bins.
    n_bins = 2 * int(np.clip(np.cbrt(effective_size(shares) / len(names)), 1, 50))
    edges = _equal_share_edges(x, np.abs(shares), n_bins)
    bins = np.where(np.isnan(x), len(edges) + 1, np.searchsorted(edges, x))
    width = len(edges) + 2
    counts = np.bincount(classes * width + bins, shares, len(names) * width)
    return histogram_separation(counts.reshape(len(names), width))


def histogram_separation(histograms: ArrayLike) -> float:
    """Return the separation of histograms, one row per class. A negative bin counts as empty.

    For more than two classes it is the share of the Gini impurity that knowing the bin removes.
    """
    counts = numbers(histograms, "histograms", (2,)).clip(min=0)
    counts = counts[:, counts.any(axis=0)]
    positive_sum(counts.sum(axis=1).min(), "a histogram")
    shapes = counts / counts.sum(axis=1, keepdims=True)
    purity = np.sum(shapes**2 / shapes.sum(axis=0))
    return float(np.clip((purity - 1) / (len(shapes) - 1), 0, 1))


def _equal_share_edges(x: Floats, sizes: Floats, n_bins: int) -> Floats:
    """Return upper bin edges. A value that fills a bin, such as a spike at 0, has it to itself."""
    rows = np.flatnonzero(~np.isnan(x))
    if len(rows) == 0:
        return np.empty(0)
    if len(rows) > _ROWS_FOR_EDGES:  # Drawn by weight, so that a small class keeps its say.
        marks = np.linspace(0, 1, _ROWS_FOR_EDGES, endpoint=False)
        total = np.cumsum(sizes[rows])
        rows, sizes = rows[np.searchsorted(total, marks * total[-1])], np.ones(len(x))
    levels = np.arange(1, n_bins) / n_bins
    edges = np.quantile(x[rows], levels, weights=sizes[rows], method="inverted_cdf")
    return np.union1d(edges, np.nextafter(edges[1:][edges[1:] == edges[:-1]], -np.inf))


def class_numbers(y: ArrayLike, n_rows: int, n_classes: int | None, name: str) -> NDArray[np.intp]:
    """Return one class number per row, below ``n_classes`` if that is known."""
    values = numbers(y, name)
    if len(values) != n_rows:
        raise HepmvaError(f"{name} has {len(values)} entries. Give one for each event: {n_rows}.")
    limit = n_classes or 10_000
    if not np.all((values >= 0) & (values < limit) & (values == np.floor(values))):
        raise HepmvaError(f"{name} must hold class numbers, counted from 0 and below {limit}.")
    return values.astype(np.intp)
