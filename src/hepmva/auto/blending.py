"""The mix of several methods that does best on events that none of them trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.special import log_softmax

from hepmva.diagnostics.tuning.validation import Metric, target_widths
from hepmva.methods.events import Events, effective_size
from hepmva.models.committee import Committee
from hepmva.models.elementwise import Elementwise, picked, scaled
from hepmva.models.form import Floats, Form
from hepmva.models.linear import class_scores
from hepmva.models.pipeline import pipeline

_LEAST_SHARE = 0.04  # A smaller member would cost more in scoring than it gives.
_MOST_WEIGHT = 4.0  # Negative event weights could otherwise reward any certainty.
_LEAST_RATIO = (1e-5, 1e-3)  # Of a probability to its prior, for large and for small samples.


def metric_for(events: Events) -> Metric:
    return Metric("log_loss" if events.n_classes else "squared_error")


@dataclass(frozen=True)
class Blender:
    """Adds classifiers' log likelihood ratios, and averages regressors' predictions.

    The classifiers' weights need not sum to one, so they also sharpen or soften the probabilities.

    Attributes:
        priors: the classes' shares of the training weight; empty for a regression.
        floor: is added to each ratio, so that no member can rule a class out.
    """

    priors: Floats
    floor: float

    @classmethod
    def of(cls, events: Events) -> "Blender":
        priors = events.class_shares() if events.n_classes else np.empty(0)
        return cls(priors, float(np.clip(1 / effective_size(events.weights), *_LEAST_RATIO)))

    def weights(self, scores: Sequence[Floats], events: Events) -> Floats:
        """Return a weight for each method, given their ``scores`` of these unseen events."""
        columns = [one.reshape(len(events), -1) for one in scores]
        if events.n_classes:
            votes = np.array([self._ratios().predict(one, 1).T for one in columns])
        else:
            votes = (np.array(columns) - events.y) / target_widths(events)
        solve = self._likeliest if events.n_classes else _least_squares
        weights, kept = np.zeros(len(scores)), np.arange(len(scores))
        while not weights.any() or (weights[kept] < _LEAST_SHARE * weights.sum()).any():
            if weights.any():
                kept = np.flatnonzero(weights >= min(_LEAST_SHARE * weights.sum(), weights.max()))
            weights[:] = 0
            weights[kept] = solve(votes[kept], events)
        return weights

    def form(self, bags: Sequence[Sequence[Form]], weights: Floats) -> Form:
        """Return the blend as one form. The models of a bag share its weight equally."""
        members = [form for bag in bags for form in bag]
        if len(self.priors):
            members = [pipeline(form, self._ratios()) for form in members]
        sizes = np.array([len(bag) for bag in bags])
        each = np.repeat(weights / sizes, sizes)
        summed = Committee(members[0].n_inputs, tuple(members), each, "score", "identity")
        if not len(self.priors):
            return summed
        return pipeline(summed, class_scores(np.eye(len(self.priors)), np.log(self.priors)))

    def scores(self, scores: Sequence[Floats], weights: Floats) -> Floats:
        """Return what the blend makes of its members' scores."""
        side_by_side = np.column_stack(scores)
        columns = np.arange(side_by_side.shape[1]).reshape(len(scores), -1)
        bags = [[picked(columns.size, own)] for own in columns]
        return self.form(bags, weights).predict(side_by_side, 1)

    def _ratios(self) -> Elementwise:
        """Return the form that makes log(probability / prior + floor) of each class."""
        n_classes, factors = len(self.priors), 1 / self.priors
        if n_classes > 2:
            return scaled(n_classes, factors, self.floor, "log")
        # The offset must survive the rounding of 1 / prior.
        offsets = np.array([factors[0], 0]) + self.floor + 1e-12 * factors
        return Elementwise(1, np.zeros(2, np.int32), factors * [-1, 1], offsets, "log")

    def _likeliest(self, votes: Floats, events: Events) -> Floats:
        """``votes`` is by method, class and event. The penalty is worth half an event."""
        flat, rows = votes.reshape(len(votes), -1), np.arange(len(events))
        shares = events.weights / np.abs(events.weights).sum()
        penalty, starts = shares @ shares / 2, np.log(self.priors)[:, None]

        def objective(weights: Floats) -> tuple[float, Floats]:
            logs = log_softmax(starts + (weights @ flat).reshape(votes.shape[1:]), axis=0)
            excess = np.exp(logs)
            excess[events.y, rows] -= 1
            loss = penalty * (weights @ weights) - shares @ logs[events.y, rows]
            return loss, 2 * penalty * weights + flat @ (excess * shares).ravel()

        found = optimize.minimize(
            objective,
            np.full(len(votes), 1 / len(votes)),
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, _MOST_WEIGHT)] * len(votes),
            options={"ftol": 1e-7, "maxfun": 60},
        )
        # Where nothing beats the priors, a faint member still gives the events an order.
        return found.x if found.x.any() else 0.01 * np.eye(len(votes))[found.jac.argmin()]


def _least_squares(residuals: Floats, events: Events) -> Floats:
    """Return the weights, from 0 and of sum 1, whose mix of the ``residuals`` is smallest."""
    flat = residuals.reshape(len(residuals), -1)
    products = (residuals * events.weights[:, None]).reshape(flat.shape) @ flat.T
    # In units of each method's own error, so that a wild one cannot drown the others.
    sizes = np.sqrt(np.abs(products.diagonal())) + 1e-100
    values, vectors = np.linalg.eigh(products / np.outer(sizes, sizes))
    roots = np.sqrt(np.maximum(np.abs(values), 1e-6))  # Signed weights can turn one negative.
    wanted = vectors.T @ (sizes.min() / sizes) / roots
    weights = optimize.nnls(roots[:, None] * vectors.T, wanted)[0] / sizes
    return weights / weights.sum()
