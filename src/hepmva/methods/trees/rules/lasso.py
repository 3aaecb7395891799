"""An L1 fit to many terms that follows a falling penalty, starting from its last solution."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.linear.coordinates import descend_coordinates
from hepmva.methods.trees.rules.terms import Terms
from hepmva.methods.trees.targets import Targets
from hepmva.models.form import Floats

_EVENTS_FOR_CURVATURE = 16_000  # It only steers: the gradient, from all events, fixes the result.
_MOST_STEPS, _MOST_SWEEPS = 100, 300
_FEWEST_NEWCOMERS = 30
_LEAST_CURVATURE = 1e-5


@dataclass(frozen=True)
class Goal:
    """The mean loss of ``(outputs, events)`` margins: the log loss, or half the squared error.

    Attributes:
        targets: class indicators or standardised numbers, shaped as the margins are.
        shares: positive weights that sum to one.
        link: "identity", "logistic" or "softmax".
    """

    targets: Floats
    shares: Floats
    link: str

    @classmethod
    def of(cls, targets: Targets, weights: Floats, link: str) -> Self:
        return cls(targets.values.astype(np.float64), weights / weights.sum(), link)

    def take(self, events: NDArray[np.intp]) -> Self:
        shares = self.shares[events]
        return replace(self, targets=self.targets.take(events, 1), shares=shares / shares.sum())

    def best_constants(self) -> Floats:
        means = self.targets @ self.shares
        if self.link == "identity":
            return means
        means = np.clip(means, 1e-12, 1 - 1e-12)
        return np.log(means / (1 - means) if self.link == "logistic" else means)

    def evaluate(self, margins: Floats) -> tuple[float, Floats]:
        """Return the loss and the predictions."""
        if self.link == "identity":
            return float(np.square(margins - self.targets).sum(axis=0) @ self.shares / 2), margins
        highest = margins.max(axis=0, initial=0 if self.link == "logistic" else -np.inf)
        odds = np.exp(margins - highest)
        total = odds.sum(axis=0) + (np.exp(-highest) if self.link == "logistic" else 0)
        losses = np.log(total) + highest - (margins * self.targets).sum(axis=0)
        return float(losses @ self.shares), odds / total

    def curvatures(self, predictions: Floats) -> Floats:
        if self.link == "identity":
            return self.shares
        return self.shares * np.maximum(predictions * (1 - predictions), _LEAST_CURVATURE)


class Lasso:
    """Minimises the goal's loss plus ``alpha`` × Σ|coefficient| by proximal Newton steps.

    Attributes:
        coefficients: ``(outputs, terms)``.
        intercepts: per output; they are not penalised.
    """

    def __init__(self, terms: Terms, goal: Goal) -> None:
        self._terms, self._goal = terms, goal
        self.intercepts = goal.best_constants()
        self.coefficients = np.zeros((len(self.intercepts), len(terms)))
        self._margins = np.repeat(self.intercepts[:, None], len(goal.shares), axis=1)
        self._loss, self._predictions = goal.evaluate(self._margins)
        self._allowed = np.ones(len(terms), bool)
        self._rng = np.random.default_rng(0)

    def keep_only(self, terms: NDArray[np.intp]) -> None:
        """Remove all other terms for good. Call `solve` next."""
        self._allowed[:] = False
        self._allowed[terms] = True
        for output, removed in enumerate(self.coefficients * ~self._allowed):
            moves = self._terms.margins(removed)
            shift = moves @ self._goal.shares
            self._margins[output] += shift - moves
            self.intercepts[output] += shift
        self.coefficients[:, ~self._allowed] = 0
        self._loss, self._predictions = self._goal.evaluate(self._margins)

    def largest_alpha(self) -> float:
        """Return the penalty below which a first term enters. Ask before the first `solve`."""
        residuals = (self._predictions - self._goal.targets) * self._goal.shares
        return max(np.abs(self._terms.sums(row)).max(initial=0) for row in residuals)

    def solve(self, alpha: float, tol: float) -> None:
        """Step until the objective falls by less than ``tol`` of the loss."""
        for _ in range(_MOST_STEPS):
            enough = tol * self._loss + 1e-15
            if sum(self._step(k, alpha, enough) for k in range(len(self.intercepts))) <= enough:
                break

    def loss_on(self, terms: Terms, goal: Goal) -> float:
        """Return the loss of other events."""
        margins = np.array([terms.margins(row) for row in self.coefficients])
        return goal.evaluate(margins + self.intercepts[:, None])[0]

    def _step(self, output: int, alpha: float, enough: float) -> float:
        """Improve one output's coefficients, and return how far the objective fell."""
        start = self.coefficients[output]
        change, shift = self._direction(output, alpha, enough)
        moves, margins = self._terms.margins(change) + shift, self._margins.copy()
        for length in 0.5 ** np.arange(20):
            margins[output] = self._margins[output] + length * moves
            loss, predictions = self._goal.evaluate(margins)
            reached = start + length * change
            gain = self._loss - loss + alpha * (np.abs(start).sum() - np.abs(reached).sum())
            if gain >= 0:
                self._loss, self._predictions, self._margins = loss, predictions, margins
                self.coefficients[output] = reached
                self.intercepts[output] += length * shift
                return gain
        return 0.0

    def _direction(self, output: int, alpha: float, enough: float) -> tuple[Floats, float]:
        """Return the changes of the coefficients and intercept that a quadratic loss would ask."""
        goal, start = self._goal, self.coefficients[output]
        residuals = (self._predictions[output] - goal.targets[output]) * goal.shares
        gradient = self._terms.sums(residuals)
        # Rules resemble each other, so a few of those that could enter satisfy most of the rest.
        urges = np.where(start == 0, np.abs(gradient) * self._allowed, np.inf)
        room = 2 * np.count_nonzero(start) + _FEWEST_NEWCOMERS
        chosen = np.argsort(-urges, kind="stable")[:room]
        chosen = np.sort(chosen[urges[chosen] > alpha])
        curvatures = goal.curvatures(self._predictions[output])
        means, curvature = self._centred_curvature(chosen, curvatures)
        solution, pull = start[chosen], residuals.sum()
        slopes, l1 = gradient[chosen] - means * pull, np.full(len(chosen), alpha)
        # Rules are too collinear to finish, so sweep only while it pays.
        descend_coordinates(curvature, slopes, l1, enough / 100, _MOST_SWEEPS, solution)
        change = np.zeros_like(start)
        change[chosen] = solution - start[chosen]
        return change, -pull / curvatures.sum() - means @ change[chosen]

    def _centred_curvature(self, chosen: NDArray, curvatures: Floats) -> tuple[Floats, Floats]:
        """Return the terms' means and covariances, from events drawn by their curvature."""
        terms, total, damping = self._terms, curvatures.sum(), 0.0
        if len(curvatures) > _EVENTS_FOR_CURVATURE:
            chances = np.minimum(curvatures * (_EVENTS_FOR_CURVATURE / total), 1)
            drawn = np.flatnonzero(self._rng.random(len(chances)) < chances)
            terms, curvatures = terms.take(drawn), curvatures[drawn] / chances[drawn]
            damping = total / _EVENTS_FOR_CURVATURE  # Two rules may differ in events not drawn.
        values = terms.dense(chosen)
        means = values @ (curvatures / curvatures.sum()).astype(np.float32)
        values -= means[:, None]
        values *= np.sqrt(curvatures).astype(np.float32)
        curvature = (values @ values.T).astype(np.float64)
        # The small factor keeps the matrix positive in spite of single precision.
        np.fill_diagonal(curvature, curvature.diagonal() * (1 + 1e-4) + damping + 1e-12 * total)
        return means.astype(np.float64), curvature
