"""Distributions at a given mass: the weights that plane them, and a score's quantiles in them."""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hepmva.methods.events import effective_size
from hepmva.methods.spectators import midway, shares_below
from hepmva.metrics import weighted_quantile
from hepmva.models.basis import Products
from hepmva.models.form import Floats, Form
from hepmva.models.linear import Linear
from hepmva.models.piecewise import Curve, Piecewise
from hepmva.models.pipeline import pipeline

_SCORE_KNOTS = 200
_MOST_NODES = 64
_MOST_CELLS = 200
_PRIOR_EVENTS = 1.0  # Draws a node that has no events to the distribution of all.
_TIE_BREAK = 1e-4  # The share of the raw score, which orders events beyond the last quantile.
_OUTLIERS = 1e-3


def planing_factors(masses: Floats, y: NDArray, weights: Floats) -> Floats:
    """Return the factors that give each class the same spectrum, and keep its total weight.

    That spectrum is the harmonic mean of theirs. Unlike a flat one, it needs no large factor where
    a class is rare. A missing mass is a bin of its own.
    """
    totals = np.bincount(y, weights)
    shares = weights / totals[y]
    size = min(effective_size(weights[y == number]) for number in range(len(totals)))
    per_axis = max(2, round(min(np.sqrt(size) / 2, _MOST_CELLS) ** (1 / len(masses))))
    cells = np.zeros(len(y), np.intp)
    for values in masses:
        known, bins = ~np.isnan(values), np.full(len(y), per_axis)
        if known.any():
            ranks = shares_below(values[known], np.abs(shares[known]))
            bins[known] = np.minimum(ranks * per_axis, per_axis - 1)
        cells = cells * (per_axis + 1) + bins
    n_cells = (per_axis + 1) ** len(masses)
    spectra = np.bincount(y * n_cells + cells, shares, len(totals) * n_cells).reshape(-1, n_cells)
    shared = (spectra > 0).all(axis=0)
    factors = np.zeros_like(spectra)
    common = 1 / (1 / spectra[:, shared]).sum(axis=0)
    factors[:, shared] = common / common.sum() / spectra[:, shared]
    return factors[y, cells]


def conditional_quantiles(scores: Floats, masses: Floats, weights: Floats) -> Form:
    """Return the form of (score, *masses) that gives the share of lower scores at those masses.

    That share is a curve of the score at each node of a grid, and is linear between the nodes. The
    curves come from least squares, which has no bias at the ends of a spectrum as an average has.
    """
    n_nodes = min(0.9 * np.cbrt(effective_size(weights)) * len(masses), _MOST_NODES)
    per_axis = max(2, round(n_nodes ** (1 / len(masses))))
    grids = [_knots(values, weights, per_axis, _OUTLIERS) for values in masses]
    knots = _knots(scores, weights, _SCORE_KNOTS, 0)
    curves = _fitted_curves(scores, knots, _hat_values(masses, grids), weights)

    hats: list[Curve] = []
    axes = []
    for source, (values, grid) in enumerate(zip(masses, grids, strict=True), start=1):
        usual = _hat_values(values[None], [grid]).T @ weights / weights.sum()  # If it is missing.
        usual = np.maximum(usual, 0) / np.maximum(usual, 0).sum()
        axes.append(range(len(hats), len(hats) + len(grid)))
        hats += [Curve(source, grid, *hat) for hat in zip(np.eye(len(grid)), usual, strict=True)]
    raw = Curve(0, (0, 1), (0, 1))
    parts = Piecewise.of(1 + len(masses), [*hats, *(Curve(0, knots, c) for c in curves), raw])
    factors = [(*node, len(hats) + number) for number, node in enumerate(product(*axes))]
    factors.append((len(parts.sources) - 1, *[-1] * len(masses)))
    shares = np.r_[np.full(len(curves), 1 - _TIE_BREAK), _TIE_BREAK]
    return pipeline(
        parts,
        Products(len(parts.sources), np.array(factors, np.int32)),
        Linear(len(shares), shares[:, None], np.zeros(1), "shares"),
    )


def _knots(values: Floats, weights: Floats, count: int, outliers: float) -> Floats:
    """Return two or more rising quantiles, which crowd towards the ends."""
    even = np.linspace(0, 1, count)
    levels = (even + 4 * np.sin(np.pi / 2 * even) ** 2) / 5
    knots = np.unique(weighted_quantile(values, levels.clip(outliers, 1 - outliers), weights))
    if len(knots) > 1:
        return knots
    return np.array([values.min(), values.max() if np.ptp(values) else values.max() + 1])


def _hat_values(masses: Floats, grids: list[Floats]) -> sparse.csr_array:
    """Return each event's share in each node of the grid, with the last axis running fastest."""
    n_rows = masses.shape[1]
    nodes, shares = np.zeros((n_rows, 1), np.intp), np.ones((n_rows, 1))
    for values, grid in zip(masses, grids, strict=True):
        place = np.interp(values, grid, np.arange(len(grid)))
        left = np.minimum(place.astype(np.intp), len(grid) - 2)
        along = (place - left)[:, None]
        nodes = nodes * len(grid) + left[:, None]
        nodes = np.hstack([nodes, nodes + 1])
        shares = np.hstack([shares * (1 - along), shares * along])
    starts = np.arange(n_rows + 1) * nodes.shape[1]
    shape = (n_rows, np.prod([len(grid) for grid in grids]))
    return sparse.csr_array((shares.ravel(), nodes.ravel(), starts), shape)


def _fitted_curves(
    scores: Floats, knots: Floats, hats: sparse.csr_array, weights: Floats
) -> Floats:
    """Return, for each node and knot, the share of scores below it, with half of the equal ones."""
    n_rows, n_steps = len(scores), 2 * len(knots) + 1
    # Odd steps hold the scores that equal a knot, and even ones those between two knots.
    steps = np.searchsorted(knots, scores, "left") + np.searchsorted(knots, scores, "right")
    in_step = sparse.csr_array((weights, steps, np.arange(n_rows + 1)), (n_rows, n_steps))
    sums = (hats.T @ in_step).toarray()
    overlaps = (hats.T @ sparse.diags_array(weights) @ hats).toarray()
    overall = sums.sum(axis=0) / weights.sum()
    sizes, axes = np.linalg.eigh(overlaps)
    prior = _PRIOR_EVENTS * weights.sum() / effective_size(weights)
    excess = axes.T @ (sums - np.outer(overlaps.sum(axis=1), overall))
    shares = overall + axes @ (excess / (np.abs(sizes) + prior)[:, None])
    return midway(shares.T)[1::2].T
