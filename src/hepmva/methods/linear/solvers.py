"""Penalised least squares and logistic fits under signed weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.methods.linear.coordinates import descend_coordinates
from hepmva.methods.linear.terms import Design
from hepmva.methods.moments import weighted_gram
from hepmva.models.form import Floats

MOST_COEFFICIENTS = 6000

_FLAT = 1e-12  # Directions with this share of the largest curvature are collinear: they stay put.
_WARM_START_ROWS = 20_000
_MOST_SWEEPS = 10_000
_SHORT_STEP = 0.01  # Of the loss.


@dataclass(frozen=True)
class Penalty:
    """``Σ l1·|b| + l2·b²/2``, with one strength per coefficient."""

    l1: Floats
    l2: Floats

    @classmethod
    def elastic(cls, l1: float, l2: float, n_columns: int, k: int = 1) -> "Penalty":
        """Penalise ``k`` runs of coefficients, except the intercept that leads each."""
        if n_columns * k > MOST_COEFFICIENTS:
            raise HepmvaError(
                f"This fit has {n_columns * k:,} coefficients, and the limit is "
                f"{MOST_COEFFICIENTS:,}. Use fewer variables or classes, or a lower degree."
            )
        penalised = np.tile(np.r_[0.0, np.ones(n_columns - 1)], k)
        return cls(l1 * penalised, l2 * penalised)

    def of(self, coefficients: Floats) -> float:
        return float(self.l1 @ np.abs(coefficients) + self.l2 @ np.square(coefficients) / 2)

    def best_step(self, curvature: Floats, gradient: Floats, start: Floats) -> Floats:
        """Return the step to the least penalised loss, for a loss that is quadratic at ``start``.

        Signed weights can bend a direction downwards, where there is no least loss. It is then
        treated as bending upwards as much, which still leads to where the gradient vanishes.
        """
        gradient = gradient + self.l2 * start
        bends, axes = np.linalg.eigh(curvature + np.diag(self.l2))
        bends = np.abs(bends)
        if not self.l1.any():
            return -axes @ (gradient @ axes / np.where(bends > _FLAT * bends.max(), bends, np.inf))
        solution = start.copy()
        curvature = (axes * np.maximum(bends, _FLAT * bends.max())) @ axes.T
        descend_coordinates(curvature, gradient, self.l1, 0.0, _MOST_SWEEPS, solution)
        return solution - start


def least_squares(design: Design, events: Events, penalty: Penalty) -> Floats:
    """Return the ``(n_columns, targets)`` solution that minimises Σwr²/2Σw plus the penalty."""
    total = events.weights.sum()
    means = events.weights @ events.y / total

    def moments(block: Floats, rows: slice) -> tuple[Floats, Floats]:
        weights = events.weights[rows]
        return weighted_gram(block, weights), block.T @ (
            (events.y[rows] - means) * weights[:, None]
        )

    gram, overlaps = (sums / total for sums in design.total(moments))
    start = np.zeros(design.n_columns)
    solution = np.column_stack([penalty.best_step(gram, -overlap, start) for overlap in overlaps.T])
    solution[0] += means
    return solution


class LogisticFit:
    """Newton's method on the weighted log loss plus a penalty.

    Two classes have one run of coefficients, for the second's log-odds; more have one run each.
    """

    def __init__(self, design: Design, events: Events, l1: float, l2: float) -> None:
        self._design, self._events = design, events
        self._k = 1 if events.n_classes == 2 else events.n_classes
        self._penalty = Penalty.elastic(l1, l2, design.n_columns, self._k)
        self.n_steps, self.converged = 0, False

    def solve(self, max_iter: int, tol: float) -> Floats:
        """Return the ``(n_columns, k)`` solution."""
        start = np.zeros((self._k, self._design.n_columns))
        log_priors = np.log(self._events.class_shares())
        start[:, 0] = np.diff(log_priors) if self._k == 1 else log_priors - log_priors.mean()
        coefficients = start.ravel()
        stride = len(self._design) // max(_WARM_START_ROWS, 50 * len(coefficients)) | 1
        # Most steps can be taken on a small part of a large sample, if it holds every class.
        part = self._events.take(slice(None, None, stride))
        if stride > 3 and np.bincount(part.y, part.weights, part.n_classes).min() > 100:
            coefficients = self._descend(coefficients, stride, 20, 1e-5)
        return self._descend(coefficients, 1, max_iter, tol).reshape(self._k, -1).T

    def _descend(self, coefficients: Floats, stride: int, max_iter: int, tol: float) -> Floats:
        penalty, enough = self._penalty, tol * self._events.weights.sum()
        loss, gradient, curvature = self._expansion(coefficients, stride)
        self.converged, promised = True, np.inf
        for n_steps in range(1, max_iter + 1):
            self.n_steps, before = n_steps, promised
            step = penalty.best_step(curvature, gradient, coefficients)
            saved = penalty.of(coefficients) - penalty.of(coefficients + step)
            promised = saved - float(gradient @ step)
            if promised < 2 * enough:
                return coefficients + step
            # Short steps that shrink quickly leave the curvature, the costly part, as it is.
            kept = curvature if promised < min(_SHORT_STEP * abs(loss), before / 100) else None
            for _ in range(30):
                trial = self._expansion(coefficients + step, stride, kept)
                if trial[0] < loss:
                    break
                step /= 2
            else:
                return coefficients
            coefficients, (loss, gradient, curvature) = coefficients + step, trial
        self.converged = False
        return coefficients

    def _expansion(
        self, coefficients: Floats, stride: int, known_curvature: Floats | None = None
    ) -> tuple[float, Floats, Floats]:
        """Return the penalised loss, and the first and second derivatives of the plain one."""
        expand = _expand_logistic if self._k == 1 else _expand_softmax

        def of_block(block: Floats, rows: slice) -> tuple:
            margins = block @ coefficients.reshape(self._k, -1).T
            terms = expand(
                block, margins, self._events.y[rows], self._events.weights[rows] * stride
            )
            return tuple(islice(terms, 3 if known_curvature is None else 2))

        loss, gradient, *found = self._design.total(of_block, stride)
        curvature = found[0] if known_curvature is None else known_curvature
        return float(loss) + self._penalty.of(coefficients), gradient, curvature


def _expand_logistic(block: Floats, margins: Floats, y: NDArray, weights: Floats) -> Iterator:
    """Yield the loss, its gradient and its curvature, each only when it is asked for."""
    signs = 1.0 - 2 * y
    wrongness = margins[:, 0] * signs
    odds = np.exp(-np.abs(wrongness))  # Of the less likely class, so it cannot overflow.
    totals = 1 + odds
    yield weights @ (np.maximum(wrongness, 0) + np.log(totals))
    yield (weights * signs * np.maximum(odds, wrongness > 0) / totals) @ block
    yield weighted_gram(block, weights * odds / totals**2)


def _expand_softmax(block: Floats, margins: Floats, y: NDArray, weights: Floats) -> Iterator:
    margins = margins - margins.max(axis=1, keepdims=True)
    odds, truths = np.exp(margins), (np.arange(len(y)), y)
    yield weights @ (np.log(odds.sum(axis=1)) - margins[truths])
    p = odds / odds.sum(axis=1, keepdims=True)
    residuals = p - (y[:, None] == np.arange(p.shape[1]))
    yield ((residuals.T * weights) @ block).ravel()
    spread = (p[:, :, None] * block[:, None, :]).reshape(len(block), -1)
    curvature, own = -weighted_gram(spread, weights), (spread.T * weights) @ block
    for start in range(0, len(own), block.shape[1]):
        run = slice(start, start + block.shape[1])
        curvature[run, run] += own[run]
    yield curvature
