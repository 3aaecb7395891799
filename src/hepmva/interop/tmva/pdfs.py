"""Rebuild TMVA's one-dimensional densities from the histograms that a weight file stores.

TMVA smooths the histogram, fits a spline, and tabulates that in 10,000 bins. Where it works in
float32 so does this, since the rounding shows in its answers.
"""

from xml.etree.ElementTree import Element

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hepmva.interop.contents import expect
from hepmva.interop.tmva.kernel_pdfs import kernel_table
from hepmva.interop.tmva.setup import child, numbers, singles
from hepmva.models.form import Floats
from hepmva.models.piecewise import Curve, Piecewise

MAX_SMOOTHING = 200

_N_POINTS = 10_000
_FLOOR = 1e-12
_STEPS, _LINEAR, _QUADRATIC, _CUBIC, _QUINTIC, _KERNELS = range(6)


def density(pdf: Element, source: int, normalised: bool) -> Curve:
    """Return a ``<PDF>`` as a curve, with its first and last knot at the ends of its range."""
    stored = child(pdf, "Histogram")
    contents = singles(numbers(stored))
    expect(len(contents) == int(stored.attrib["NBins"]) > 0, "a histogram lacks some of its bins")
    if int(stored.attrib["HasEquidistantBins"]):
        ends = float(stored.attrib["XMin"]), float(stored.attrib["XMax"])
        edges = np.linspace(*ends, len(contents) + 1)
    else:
        edges = numbers(child(pdf, "HistogramBinning"))
    expect(len(edges) == len(contents) + 1, "a histogram lacks some of its edges")
    kind = int(pdf.attrib["InterpolMethod"])
    expect(_STEPS <= kind <= _KERNELS, "a density's interpolation is unknown")
    low, high = edges[0], edges[-1]
    points = low + (np.arange(_N_POINTS) + 0.5) * ((high - low) / _N_POINTS)
    if kind == _KERNELS:
        contents = kernel_table(pdf, edges, contents, np.linspace(low, high, _N_POINTS + 1))
    else:
        contents = _smoothed(contents, int(pdf.attrib["MinNSmooth"]), int(pdf.attrib["MaxNSmooth"]))
    if _LINEAR <= kind <= _QUINTIC:
        spline = _spline(kind, (edges[1:] + edges[:-1]) / 2, contents, points)
        in_bin = contents[np.searchsorted(edges, points, side="right") - 1]
        contents = singles(np.maximum(np.where(spline <= _FLOOR, in_bin, spline), _FLOOR))
    if normalised and (integral := contents.sum() * (high - low) / len(contents)) > 0:
        contents = singles(contents / integral)
    if kind == _STEPS:
        knots = np.column_stack([edges[:-1], np.nextafter(edges[1:], -np.inf)])
        return Curve(source, knots.ravel(), np.repeat(contents, 2))
    at_ends = 1.5 * contents[[0, -1]] - 0.5 * contents[[1, -2]]
    return Curve(source, np.r_[low, points, high], np.r_[at_ends[0], contents, at_ends[1]])


def clipped(n_inputs: int, low: float, high: float) -> Piecewise:
    """Return the form that keeps each input between two bounds."""
    return Piecewise.of(n_inputs, [Curve(i, [low, high], [low, high]) for i in range(n_inputs)])


def _spline(kind: int, centres: Floats, heights: Floats, points: Floats) -> Floats:
    below = np.maximum(np.searchsorted(centres, points, side="right") - 1, 0)
    if len(centres) < (2 if kind == _LINEAR else 3):
        return heights[below]
    if kind == _QUADRATIC:
        last = len(centres) - 3
        firsts = np.clip(below - 1, 0, last), np.minimum(below, last)
        return np.mean([_parabola(centres, heights, first, points) for first in firsts], axis=0)
    from scipy.interpolate import CubicSpline, make_interp_spline

    if kind == _CUBIC:
        return CubicSpline(centres, heights)(points)
    if kind == _LINEAR:
        return make_interp_spline(centres, heights, k=1)(points)
    natural = [(3, 0.0), (4, 0.0)]
    quintic = make_interp_spline(centres, heights, k=5, bc_type=(natural, natural))
    inside = np.clip(points, centres[0], centres[-1])
    beyond = points - inside
    return quintic(inside) + beyond * (quintic(inside, 1) + beyond * quintic(inside, 2) / 2)


def _parabola(centres: Floats, heights: Floats, first: np.ndarray, points: Floats) -> Floats:
    """Evaluate the parabola through three bins from ``first`` on, with TMVA's roundings."""
    x = points.astype(np.float32)
    p, q, r = (centres.astype(np.float32)[first + i] for i in range(3))
    at_p, at_q, at_r = (heights.astype(np.float32)[first + i] for i in range(3))
    square = at_p * (q - r) + at_q * (r - p) + at_r * (p - q)
    slope = at_p * (q * q - r * r) + at_q * (r * r - p * p) + at_r * (p * p - q * q)
    constant = at_p * (q - r) * q * r + at_q * (r - p) * r * p + at_r * (p - q) * p * q
    divisor = (q - r) * (r - p) * (p - q)
    heights = (-square * x * x + slope * x - constant) / divisor
    return np.where(divisor != 0, heights, 0).astype(np.float64)


def _smoothed(contents: Floats, fewest: int, most: int) -> Floats:
    expect(max(fewest, most) <= MAX_SMOOTHING, f"it smooths more than {MAX_SMOOTHING} times")
    if len(contents) < 3 or most <= 0 or fewest < 0:
        return contents
    if fewest == most:
        for _ in range(most):
            contents = _smoothed_once(contents)
        return singles(contents)
    n_passes = fewest + 1 + _further_passes(contents, fewest, most)
    expect(n_passes <= 10 * MAX_SMOOTHING, "it smooths a histogram too often")
    for _ in range(n_passes):
        contents = singles(_smoothed_once(contents))
    return contents


def _further_passes(contents: Floats, fewest: int, most: int) -> int:
    """TMVA smooths the whole histogram once more for each run of bins with large errors."""
    is_measured = contents > 1
    errors = np.where(is_measured, contents, 1) ** -0.5
    mean, spread = (f(errors[is_measured]) if is_measured.any() else 0.0 for f in (np.mean, np.std))
    wanted = np.trunc((errors - mean + spread) / (2 * spread) * (most - fewest)) + fewest
    wanted = np.where(is_measured, wanted, most)
    n_passes = 0
    for level in range(fewest + 1, most + 1):
        needs = wanted >= level
        n_passes += int(np.sum(needs[:-2] & needs[1:-1] & ~needs[2:]))
    return n_passes


def _smoothed_once(contents: Floats) -> Floats:
    """Friedman's "353QH, twice", as in ROOT's ``TH1::Smooth``."""
    trend = _medians_and_means(contents)
    smooth = trend + _medians_and_means(contents - trend)
    return smooth if contents.min() < 0 else np.maximum(smooth, 0)


def _medians_and_means(raw: Floats) -> Floats:
    first = _running_median(raw, 3)
    for end, near, far in ((0, 1, 2), (-1, -2, -3)):
        first[end] = sorted([first[end], first[near], 3 * first[near] - 2 * first[far]])[1]
    second = _running_median(first, 5)
    second[[1, -2]] = _running_median(first, 3)[[1, -2]]
    medians = _running_median(second, 3)
    rounded = medians.copy()
    is_flat = (medians[1:-3] == medians[2:-2]) & (medians[2:-2] == medians[3:-1])
    for middle in np.flatnonzero(is_flat) + 2:  # Round off flat peaks and troughs.
        level = medians[middle]
        before, after = medians[middle - 2] - level, medians[middle + 2] - level
        if before * after > 0:
            step = -1 if abs(after) > abs(before) else 1
            behind, ahead = medians[middle - 2 * step], medians[middle + 2 * step]
            rounded[middle] = -0.5 * behind + level / 0.75 + ahead / 6
            rounded[middle + step] = 0.5 * (ahead - behind) + level
    means = 0.25 * rounded[:-2] + 0.5 * rounded[1:-1] + 0.25 * rounded[2:]
    return np.concatenate([rounded[:1], means, rounded[-1:]])


def _running_median(values: Floats, width: int) -> Floats:
    medians, half = values.copy(), width // 2
    if len(values) >= width:
        medians[half:-half] = np.sort(sliding_window_view(values, width))[:, half]
    return medians
