"""Kernel methods in time linear in the events: the function is built on a few landmark events.

This is Nyström's approximation. Every event enters the loss, and only the basis is cut short.
In the whitened basis, the kernel's penalty is half the squared length of the parameters.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize

from hepmva import progress
from hepmva.compute.kernel_functions import Kernel
from hepmva.compute.threads import thread_map
from hepmva.methods.kernel.losses import Loss
from hepmva.methods.thinning import thinned_rows
from hepmva.models.form import Floats

_RANK_TOLERANCE = 1e-10  # An event whose kernel the landmarks span this well adds nothing.
_POOL_PER_LANDMARK = 20
_NEWTON_EVENTS = 20_000
_MOST_PASSES = 7
_N_SHARES = 16  # Fixed, so that sums do not depend on the number of threads.


class Landmarks:
    """Up to ``most`` of the points, chosen to span the kernels of all."""

    def __init__(
        self, function: Kernel, points: Floats, weights: Floats, most: int, rng: np.random.Generator
    ) -> None:
        self.function = function
        if len(points) <= 2 * most:
            self._choose(points, np.arange(len(points)), most)
            return
        # A draw by weight covers the bulk. A second, by what that leaves out, covers the tails.
        self._choose(points, thinned_rows(weights, most // 2 + 1, rng)[0], most)
        pool, pool_weights = thinned_rows(weights, _POOL_PER_LANDMARK * most, rng)
        own = function.diagonal(points[pool])
        spanned = np.square(self.features(points[pool])).sum(axis=1)
        missed = np.maximum(1 - spanned / np.maximum(own, 1e-12), 0)
        drawn = pool[thinned_rows(pool_weights * missed, most - len(self), rng)[0]]
        self._choose(points, np.union1d(self.rows, drawn), most)

    def _choose(self, points: Floats, candidates: NDArray, most: int) -> None:
        """Keep the candidates that differ most from each other, by pivoted Cholesky."""
        matrix = self.function.matrix(points[candidates], points[candidates])
        # On a unit diagonal, or one far point would set the tolerance of a polynomial kernel.
        sizes = np.sqrt(np.maximum(matrix.diagonal(), 1e-12))
        matrix = matrix / np.outer(sizes, sizes)
        np.fill_diagonal(matrix, 1)
        factor, pivots, rank, _ = linalg.lapack.dpstrf(matrix, tol=_RANK_TOLERANCE, lower=True)
        chosen = pivots[: min(rank, most)] - 1
        factor = np.tril(factor[: len(chosen), : len(chosen)]) * sizes[chosen, None]
        self.rows = candidates[chosen]
        self.points = points[self.rows]
        self.whitening = np.asfortranarray(linalg.lapack.dtrtri(factor, lower=True)[0])

    def __len__(self) -> int:
        return len(self.rows)

    def features(self, points: Floats) -> Floats:
        """Return ``(n, m)`` coordinates whose dot products approximate the kernel."""
        values = self.function.matrix(points, self.points).T
        return linalg.blas.dtrmm(
            1.0, self.whitening, values, side=1, lower=True, trans_a=True, overwrite_b=True
        )

    def coefficients(self, parameters: Floats) -> Floats:
        """Turn the features' parameters into coefficients of the landmarks' kernels."""
        return self.whitening.T @ parameters


def least_squares(
    basis: Landmarks, points: Floats, targets: Floats, costs: Floats, n_jobs: int | None
) -> tuple[Floats, Floats]:
    """Minimise ½ Σ costs × residual² and the penalty. Return the parameters and the curvature."""

    def moments(rows: slice) -> Floats:
        roots = np.sqrt(costs[rows, None])
        features = basis.features(points[rows])
        features *= roots
        return np.hstack([features.T @ features, features.T @ (roots * targets[rows])])

    sums = _add_blocks(moments, len(points), 2016, n_jobs)
    curvature = sums[:, : len(basis)] + np.eye(len(basis))
    return linalg.cho_solve(linalg.cho_factor(curvature), sums[:, len(basis) :]), curvature


def minimise(
    basis: Landmarks,
    loss: Loss,
    points: Floats,
    targets: Floats,
    costs: Floats,
    with_intercept: bool,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[Floats, Floats]:
    """Minimise Σ costs × loss and the penalty. Return ``(m, k)`` coefficients and k intercepts.

    Newton's method solves a sample. Its curvature then makes the whole problem nearly round, so
    that a few L-BFGS passes over all events finish it.
    """
    rows, sample_costs = thinned_rows(costs, _NEWTON_EVENTS, rng)
    features = np.column_stack([basis.features(points[rows]), np.full(len(rows), with_intercept)])
    penalties = np.append(np.ones(len(basis)), 1e-6)
    solved = thread_map(
        lambda column: _newton(features, loss, column, sample_costs, penalties),
        targets[rows].T,
        n_jobs,
    )
    start = np.column_stack([parameters for parameters, _ in solved])
    factors = [factor for _, factor in solved]

    def through_factors(columns: Floats, trans: str) -> Floats:
        pairs = zip(factors, columns.reshape(start.shape).T, strict=True)
        return np.column_stack([linalg.solve_triangular(*pair, trans=trans) for pair in pairs])

    def objective(steps: Floats) -> tuple[float, Floats]:
        parameters = start + through_factors(steps * unit, "N")
        coefficients = basis.coefficients(parameters[:-1])

        def terms(block: slice) -> Floats:
            values = basis.function.matrix(points[block], basis.points)
            value, slope, _ = loss(values.T @ coefficients + parameters[-1], targets[block])
            slope *= costs[block, None]
            return np.vstack([values @ slope, slope.sum(axis=0), costs[block] @ value])

        sums = _add_blocks(terms, len(points), 480, n_jobs)
        advance(1)
        pull = penalties[:, None] * parameters
        gradient = np.vstack([basis.whitening @ sums[:-2], sums[-2] * with_intercept]) + pull
        total = sums[-1].sum() + (pull * parameters).sum() / 2
        return total, unit * through_factors(gradient, "T").ravel()

    if len(rows) < len(points):
        # L-BFGS's first step has length 1: make that the sample's expected statistical error.
        unit = np.sqrt(start.size * sample_costs.mean()) / 2
        options = {"maxfun": _MOST_PASSES - 1, "maxiter": _MOST_PASSES, "ftol": 1e-6}
        with progress.task("Passes over the events", _MOST_PASSES) as advance:
            found = optimize.minimize(
                objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
            )
        start = start + through_factors(found.x * unit, "N")
    return basis.coefficients(start[:-1]), start[-1]


def _newton(
    features: Floats, loss: Loss, targets: Floats, costs: Floats, penalties: Floats
) -> tuple[Floats, Floats]:
    """Return the best parameters, and the upper Cholesky factor of the curvature there."""
    parameters, f = np.zeros(features.shape[1]), np.zeros(len(features))
    for _ in range(50):
        value, slope, curvature = loss(f, targets)
        curved = np.flatnonzero(curvature)  # For a hinge, the few events at the margin.
        scaled = features[curved] * np.sqrt(costs * curvature)[curved, None]
        hessian = scaled.T @ scaled + np.diag(penalties)
        hessian[-1, -1] += costs.mean()  # The intercept has no curvature if no event is there.
        factor = linalg.cholesky(hessian + 1e-12 * np.diag(hessian.diagonal()))
        gradient = (costs * slope) @ features + penalties * parameters
        step = -linalg.cho_solve((factor, False), gradient)
        change = features @ step
        # Along the step the objective is convex, so bisection on its slope finds the minimum.
        low, high = 0.0, 2.0
        for _ in range(16):
            length = (low + high) / 2
            pull = (costs * loss(f + length * change, targets)[1]) @ change
            rises = pull + (penalties * (parameters + length * step)) @ step > 0
            low, high = (low, length) if rises else (length, high)
        parameters, f = parameters + length * step, f + length * change
        if -gradient @ step < 1e-6 * (costs @ value):
            break
    return parameters, factor


def _add_blocks(
    function: Callable[[slice], Floats], n_rows: int, block_rows: int, n_jobs: int | None
) -> Any:
    blocks = [slice(start, start + block_rows) for start in range(0, n_rows, block_rows)]
    shares = [blocks[share::_N_SHARES] for share in range(min(_N_SHARES, len(blocks)))]
    return sum(thread_map(lambda share: sum(map(function, share)), shares, n_jobs))
