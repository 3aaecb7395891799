"""Penalised least squares and logistic fits under signed weights."""

from dataclasses import dataclass

import numpy as np

from hepmva.compute.jit import kernel
from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.methods.linear.terms import Design
from hepmva.models.form import Floats
from hepmva.models.links import LINKS

MOST_COEFFICIENTS = 6000

_FLAT = 1e-12  # Directions with this share of the largest curvature are collinear: they stay put.
_WARM_START_ROWS = 20_000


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
        penalised = np.tile(np.arange(n_columns) > 0, k)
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
        _descend_coordinates(curvature, gradient, self.l1, solution)
        return solution - start


def least_squares(design: Design, events: Events, penalty: Penalty) -> Floats:
    """Return the ``(n_columns, targets)`` solution that minimises Σwr²/2Σw plus the penalty."""
    shares = events.weights / events.weights.sum()
    means = shares @ events.y

    def moments(block: Floats, rows: slice) -> tuple[Floats, Floats]:
        weighted = block.T * shares[rows]
        return weighted @ block, weighted @ (events.y[rows] - means)

    gram, overlaps = design.total(moments)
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
        if stride > 3:  # Most steps can be taken on a small part of a large sample.
            rough = self._descend(coefficients, stride, 20, 1e-5)
            coefficients = min(coefficients, rough, key=lambda guess: self._loss(guess, 1))
        return self._descend(coefficients, 1, max_iter, tol).reshape(self._k, -1).T

    def _descend(self, coefficients: Floats, stride: int, max_iter: int, tol: float) -> Floats:
        loss, self.converged = self._loss(coefficients, stride), False
        for n_steps in range(1, max_iter + 1):
            self.n_steps = n_steps
            curvature, gradient = self._derivatives(coefficients, stride)
            step = self._penalty.best_step(curvature, gradient, coefficients)
            for _ in range(30):
                trial_loss = self._loss(coefficients + step, stride)
                if trial_loss <= loss:
                    break
                step /= 2
            gain = loss - trial_loss
            if gain > 0:
                coefficients, loss = coefficients + step, trial_loss
            if not gain > tol * self._events.weights.sum():
                self.converged = True
                break
        return coefficients

    def _loss(self, coefficients: Floats, stride: int) -> float:
        def block_loss(block: Floats, rows: slice) -> tuple[float]:
            margins, y = block @ coefficients.reshape(self._k, -1).T, self._events.y[rows]
            if self._k == 1:
                wrong = margins[:, 0] * (1 - 2 * y)
                losses = np.maximum(wrong, 0) + np.log1p(np.exp(-np.abs(wrong)))
            else:
                margins -= margins.max(axis=1, keepdims=True)
                losses = np.log(np.exp(margins).sum(axis=1)) - margins[np.arange(len(y)), y]
            return (self._events.weights[rows] @ losses,)

        (loss,) = self._design.total(block_loss, stride)
        return float(loss) * stride + self._penalty.of(coefficients)

    def _derivatives(self, coefficients: Floats, stride: int) -> tuple[Floats, Floats]:
        def block_derivatives(block: Floats, rows: slice) -> tuple[Floats, Floats]:
            weights, y = self._events.weights[rows] * stride, self._events.y[rows]
            margins = block @ coefficients.reshape(self._k, -1).T
            if self._k == 1:
                p = LINKS["logistic"](margins[:, 0])
                return (block.T * (weights * p * (1 - p))) @ block, (weights * (p - y)) @ block
            p = LINKS["softmax"](margins)
            spread = (p[:, :, None] * block[:, None, :]).reshape(len(block), -1)
            weighted = spread.T * weights
            curvature, own = -(weighted @ spread), weighted @ block
            for start in range(0, len(own), block.shape[1]):
                run = slice(start, start + block.shape[1])
                curvature[run, run] += own[run]
            p[np.arange(len(y)), y] -= 1
            return curvature, ((p.T * weights) @ block).ravel()

        curvature, gradient = self._design.total(block_derivatives, stride)
        return curvature, gradient


@kernel
def _descend_coordinates(curvature: Floats, gradient: Floats, l1: Floats, solution: Floats) -> None:
    """Minimise a quadratic plus ``Σ l1·|b|``, one coefficient at a time, in place."""
    gained = 0.0
    for _ in range(10_000):
        gain = 0.0
        for place in range(len(solution)):
            bend = curvature[place, place]
            pull = bend * solution[place] - gradient[place]
            change = np.sign(pull) * max(abs(pull) - l1[place], 0) / bend - solution[place]
            if change != 0 and bend > 0:
                solution[place] += change
                gain += bend * change * change
                for other in range(len(solution)):
                    gradient[other] += curvature[place, other] * change
        gained += gain
        if gain <= 1e-16 * gained:
            break
