"""What boosting minimises. A loss holds the training targets and knows its derivatives."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.methods.trees.boosting.gradients import (
    Singles,
    leaf_quantiles,
    logistic_terms,
    softmax_terms,
    squared_terms,
)
from hepmva.methods.trees.engine import Bins, Tree
from hepmva.methods.trees.targets import centre_and_width
from hepmva.metrics import weighted_quantile
from hepmva.models.form import Floats

# Without a ceiling, an event of negative weight would reward being ever more wrong about it.
_LARGEST_LOG_LOSS_IF_NEGATIVE = 7.0
_ROWS_FOR_ESTIMATES = 20_000


class Loss(ABC):
    """Margins are ``(n_outputs, n_rows)``, and start at `start`.

    Attributes:
        start: the best constant margins.
        offset, scale: the forest's margins are ``offset + scale * margins``.
        own_hessians: whether `fill` writes a hessian per output before the shared one.
        largest_step: the bound on a leaf's Newton step.
        is_by_row: whether a shard's rows need nothing from the others.
    """

    name: str
    link = "identity"
    own_hessians = False
    largest_step = np.inf
    is_by_row = True
    start: Floats
    offset: Floats | float = 0.0
    scale: Floats | float = 1.0
    _margin_range: tuple[NDArray, NDArray]

    def __init__(self, events: Events) -> None:
        self.weights = events.weights
        self._negative_rows = np.flatnonzero(events.weights < 0)

    def part(self, rows: slice) -> Self:
        """Return this loss on a range of the rows."""
        part = copy(self)
        part.weights = self.weights[rows]
        part._negative_rows = np.flatnonzero(part.weights < 0)
        return part

    def fill(self, margins: Singles, terms: Singles, start: int, stop: int) -> None:
        """Write the pulls and hessians of these rows, as `Grower` wants them.

        An event of negative weight pushes its margin away for ever, so it stops pushing once the
        margin has left the range in which the truth can lie.
        """
        self._fill(margins, terms, start, stop)
        if len(self._negative_rows):
            rows = self._negative_rows[slice(*self._negative_rows.searchsorted([start, stop]))]
            (low, high), theirs = self._margin_range, margins.take(rows, axis=1)
            outputs, lost = np.nonzero((theirs < low[:, None]) | (theirs > high[:, None]))
            terms[outputs, rows[lost]] = 0

    @abstractmethod
    def _fill(self, margins: Singles, terms: Singles, start: int, stop: int) -> None: ...

    @abstractmethod
    def per_event(self, margins: Singles, rows: NDArray) -> NDArray:
        """Return the unweighted loss of ``rows``, whose margins are given."""

    def add_penalty(self, margins: Singles, terms: Singles, n_rounds: int, rate: float) -> None:
        """Add the pulls and hessians that depend on all rows together, once every row is filled."""
        return

    def size_weights(self) -> NDArray:
        """Return the weights from which a leaf's effective size is counted."""
        return self.weights

    def refit(
        self, tree: Tree, output: int, margins: Singles, bins: Bins, held_out: NDArray | None
    ) -> None:
        """Replace the leaves' Newton steps, where the loss has a better way."""
        self.limit_steps(tree)

    def limit_steps(self, tree: Tree) -> None:
        """Keep the leaves' values within `largest_step`."""
        if self.largest_step < np.inf:
            np.minimum(tree.values, self.largest_step, out=tree.values)
            np.maximum(tree.values, -self.largest_step, out=tree.values)


class LogLoss(Loss):
    """Cross-entropy: one margin for two classes, and one per class for more."""

    name = "log loss"
    largest_step = 4.0

    def __init__(self, events: Events) -> None:
        super().__init__(events)
        self._labels, self._priors = events.y, events.class_shares()
        self.own_hessians = events.n_classes > 2
        self.link = "softmax" if self.own_hessians else "logistic"
        logs = np.log(self._priors)
        self.start = logs - logs.mean() if self.own_hessians else np.diff(logs)
        self._margin_range = np.minimum(self.start, 0) - 10, np.maximum(self.start, 0) + 10

    def part(self, rows: slice) -> Self:
        part = super().part(rows)
        part._labels = self._labels[rows]
        return part

    def _fill(self, margins: Singles, terms: Singles, start: int, stop: int) -> None:
        write = softmax_terms if self.own_hessians else logistic_terms
        write(margins, self._labels, self.weights, start, stop, terms)

    def per_event(self, margins: Singles, rows: NDArray) -> NDArray:
        labels = self._labels[rows]
        if self.own_hessians:
            lowered = margins - margins.max(axis=0)
            losses = np.log(np.exp(lowered).sum(axis=0)) - lowered[labels, np.arange(len(rows))]
        else:
            wrong = margins[0] * (1 - 2 * labels).astype(np.float32)
            losses = np.maximum(wrong, 0) + np.log1p(np.exp(-np.abs(wrong)))
        ceiling = _LARGEST_LOG_LOSS_IF_NEGATIVE - np.log(self._priors.min())
        return np.where((losses > ceiling) & (self.weights[rows] < 0), ceiling, losses)

    def size_weights(self) -> NDArray:
        """Weigh events as their first pulls do, so that a class of tiny weights still counts."""
        pulls = 1 - self._priors
        return (self.weights * (pulls / pulls.mean())[self._labels]).astype(np.float32)


class SquaredError(Loss):
    """The mean. Targets are standardised, so that each has the same say in a joint tree."""

    name = "squared error / variance"

    def __init__(self, events: Events) -> None:
        super().__init__(events)
        targets = self._transformed(events.y)
        self.offset, self.scale = self._centre_and_scale(targets)
        self._targets = np.ascontiguousarray(((targets - self.offset) / self.scale).T, np.float32)
        self.start = np.zeros(len(self._targets))
        self._margin_range = self._targets.min(axis=1), self._targets.max(axis=1)

    def part(self, rows: slice) -> Self:
        part = super().part(rows)
        part._targets = np.ascontiguousarray(self._targets[:, rows])
        return part

    def _fill(self, margins: Singles, terms: Singles, start: int, stop: int) -> None:
        squared_terms(margins, self._targets, self.weights, start, stop, terms)

    def per_event(self, margins: Singles, rows: NDArray) -> NDArray:
        return self._of_residuals(self._targets[:, rows] - margins).mean(axis=0)

    def _of_residuals(self, residuals: Singles) -> NDArray:
        return np.square(residuals)

    def _transformed(self, targets: Floats) -> Floats:
        return targets

    def _centre_and_scale(self, targets: Floats) -> tuple[Floats, Floats]:
        return centre_and_width(targets, self.weights)

    def _quantiles(self, targets: Floats, level: float) -> Floats:
        rows = slice(None, None, len(targets) // _ROWS_FOR_ESTIMATES + 1)
        if self.weights[rows].sum() <= 0:
            rows = slice(None)
        return np.array([weighted_quantile(t[rows], level, self.weights[rows]) for t in targets.T])

    def _robust_scale(self, targets: Floats, centre: Floats) -> Floats:
        typical = self._quantiles(np.abs(targets - centre), 0.5)
        return np.where(typical > 0, typical, centre_and_width(targets, self.weights)[1])


class QuantileLoss(SquaredError):
    """The pinball loss. Trees are grown on the residuals' signs, and leaves hold quantiles."""

    name = "pinball loss / spread"
    is_by_row = False

    def __init__(self, events: Events, level: float) -> None:
        self._level = level
        super().__init__(events)

    def _fill(self, margins: Singles, terms: Singles, start: int, stop: int) -> None:
        rows = slice(start, stop)
        terms[-1, rows] = self.weights[rows]
        is_below = self._targets[:, rows] < margins[:, rows]
        np.multiply(np.float32(self._level) - is_below, terms[-1, rows], out=terms[:-1, rows])

    def refit(
        self, tree: Tree, output: int, margins: Singles, bins: Bins, held_out: NDArray | None
    ) -> None:
        leaves = tree.leaves(bins)
        weights = self.weights if held_out is None else self.weights * ~held_out
        for column in range(tree.values.shape[1]):
            residuals = self._targets[output + column] - margins[output + column]
            tree.values[:, column] = leaf_quantiles(
                leaves, len(tree.nodes), residuals, weights, self._level
            )

    def _of_residuals(self, residuals: Singles) -> NDArray:
        return residuals * (np.float32(self._level) - (residuals < 0))

    def _centre_and_scale(self, targets: Floats) -> tuple[Floats, Floats]:
        centre = self._quantiles(targets, self._level)
        return centre, self._robust_scale(targets, centre)


class HuberLoss(SquaredError):
    """Squared within ``delta`` of the prediction, and linear beyond."""

    name = "Huber loss"

    def __init__(self, events: Events, delta: float | None) -> None:
        super().__init__(events)
        self.own_hessians = len(self._targets) > 1
        self._delta = np.float32(1 if delta is None else delta / np.reshape(self.scale, (-1, 1)))

    def _fill(self, margins: Singles, terms: Singles, start: int, stop: int) -> None:
        residuals = self._targets[:, start:stop] - margins[:, start:stop]
        # The curvature of the parabola that touches the loss: a full step never overshoots.
        # It is scaled to about 1 for a typical residual, so that penalties keep their meaning.
        curvatures = np.maximum(self._delta, 1) / np.maximum(np.abs(residuals), self._delta)
        _write_terms(residuals * curvatures, curvatures, self.weights, terms, slice(start, stop))

    def _of_residuals(self, residuals: Singles) -> NDArray:
        inner = np.minimum(np.abs(residuals), self._delta)
        return inner * (2 * np.abs(residuals) - inner)

    def _centre_and_scale(self, targets: Floats) -> tuple[Floats, Floats]:
        centre = self._quantiles(targets, 0.5)
        return centre, self._robust_scale(targets, centre)


class RelativeLoss(SquaredError):
    """r - 1 - ln r of the response r = prediction / truth. It makes the mean response one."""

    name = "relative loss"
    link = "exp"

    def __init__(self, events: Events) -> None:
        super().__init__(events)
        self.own_hessians = len(self._targets) > 1

    def _fill(self, margins: Singles, terms: Singles, start: int, stop: int) -> None:
        response = np.exp(np.minimum(margins[:, start:stop] - self._targets[:, start:stop], 30))
        # The true curvature is r. This one makes the step nearly -ln r, also far from r = 1.
        _write_terms(1 - response, (1 + response) / 2, self.weights, terms, slice(start, stop))

    def _of_residuals(self, residuals: Singles) -> NDArray:
        return np.expm1(np.minimum(-residuals, 30)) + residuals

    def _transformed(self, targets: Floats) -> Floats:
        if targets.min() <= 0:
            raise HepmvaError(
                f'loss="relative" needs targets above zero, but {np.sum(targets <= 0)} are not. '
                'Cut those events away, or use loss="squared_error".'
            )
        return np.log(targets)

    def _centre_and_scale(self, targets: Floats) -> tuple[Floats, Floats]:
        return centre_and_width(targets, self.weights)[0], np.ones(targets.shape[1])


def _write_terms(
    pulls: Singles, hessians: Singles, weights: Floats, terms: Singles, rows: slice
) -> None:
    weight = weights[rows].astype(np.float32)
    np.multiply(pulls, weight, out=terms[: len(pulls), rows])
    np.multiply(hessians, weight, out=terms[len(pulls) : 2 * len(pulls), rows])
    if len(pulls) > 1:
        terms[-1, rows] = weight
