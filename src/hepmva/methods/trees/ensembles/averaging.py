"""Average members that each see a random draw of the events: the base of bagging and forests."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import pdtr
from sklearn.metrics import r2_score

from hepmva import progress
from hepmva.compute.jit import kernel
from hepmva.compute.threads import for_row_ranges
from hepmva.errors import HepmvaError
from hepmva.methods.base import class_columns
from hepmva.methods.events import Events
from hepmva.methods.trees import options
from hepmva.methods.trees.engine.fixed_point import draw
from hepmva.methods.trees.ensembles.learners import Learner
from hepmva.methods.trees.stages import member_shares, running_margins
from hepmva.models.form import Floats, Inputs
from hepmva.models.links import to_score

AVERAGING_OPTIONS: dict[str, Any] = {
    "n_estimators": [options.COUNT],
    "bootstrap": ["boolean"],
    "max_samples": [None, *options.SIZE],
    "oob_score": ["boolean"],
}
_ROWS_PER_BATCH = 2_000_000  # Members times events. Grown trees are larger than their form.
_MOST_REDRAWS = 20


class Averaging(options.TreeMethod):
    """Draws are Poisson counts keyed on the event, so objects of one event are drawn together.

    Attributes:
        oob_score_: with ``oob_score``, the weighted accuracy or R² of the out-of-bag scores.
        oob_decision_function_, oob_prediction_: those scores, for the rows that have a weight.
            They are NaN for an event that every member saw.
    """

    form_: Any

    def check_options(self) -> None:
        super().check_options()
        if self.oob_score and not self.bootstrap and self.max_samples is None:
            raise HepmvaError("oob_score needs events left out: set bootstrap or max_samples.")

    @abstractmethod
    def _learner(self, events: Events) -> Learner: ...

    def _leaf_size(self, events: Events) -> int:
        """Return the default least leaf: a leaf of one event would ignore its weight."""
        weighted = 5 if options.are_unequal(events.weights) and len(events) >= 200 else 1
        return max(weighted, options.default_leaf_size(events.weights, 20), len(events) // 50_000)

    def _train(self, events: Events) -> Any:
        learner, seed = self._learner(events), self._seed() << 24
        link, share = "shares" if events.n_classes else "identity", 1 / self.n_estimators
        batch = max(1, _ROWS_PER_BATCH // len(events))

        def train(start: int, stop: int) -> tuple[list[Any], list[Any]]:
            parts: list[Any] = []
            gains: list[Floats | None] = []
            with learner.fitting(1) as fit:
                for first in range(start, stop, batch):
                    members = []
                    for number in range(seed + first, seed + min(first + batch, stop)):
                        members.append(fit(events.weights, number, self._counts(events, number)))
                        advance(1)
                    parts.append(learner.summed(members, np.full(len(members), share), link))
                    gains += map(learner.gains, members)
            return parts, gains

        with progress.task("Training members", self.n_estimators) as advance:
            results = for_row_ranges(train, self.n_estimators, self.n_jobs, min_rows=1)
        form = learner.joined([part for parts, _ in results for part in parts])
        options.keep_importances(self, [gain for _, gains in results for gain in gains])
        if self.oob_score:
            self._score_out_of_bag(events, form, seed)
        return form

    def _counts(self, events: Events, seed: int) -> NDArray[np.uint8]:
        """Return how often each row is drawn. A draw must leave each class a positive weight."""
        size = self.max_samples or 1.0
        mean = size if isinstance(size, float) else min(1, size / len(events))
        chances = pdtr(np.arange(12), mean) if self.bootstrap else np.array([1 - mean])
        keys = np.arange(len(events), dtype=np.uint64) if events.groups is None else events.groups
        classes = events.y if events.n_classes else np.zeros(len(events), np.int32)
        for attempt in range(_MOST_REDRAWS):
            counts = _draw_counts(keys, seed * _MOST_REDRAWS + attempt, chances)
            if np.bincount(classes, events.weights * counts).min() > 0:
                return counts
        return np.ones(len(events), np.uint8)

    def _score_out_of_bag(self, events: Events, form: Any, seed: int) -> None:
        sums, n_votes = np.float64(0), np.zeros((len(events), 1))
        for member, share in enumerate(member_shares(form, events.X)):
            unseen = self._counts(events, seed + member)[:, None] == 0
            sums, n_votes = sums + share * unseen, n_votes + unseen
        known = n_votes[:, 0] > 0
        if not known.any():
            raise HepmvaError("Every member saw every event. For oob_score, raise n_estimators.")
        scores = to_score(sums * self.n_estimators / np.maximum(n_votes, 1), form.link)
        scores[~known] = np.nan
        weights, truth = events.weights[known], events.y[known]
        if events.n_classes:
            self.oob_decision_function_ = class_columns(scores)
            right = self.oob_decision_function_[known].argmax(axis=1) == truth
            self.oob_score_, name = float(np.average(right, weights=weights)), "accuracy"
        else:
            self.oob_prediction_ = self._shaped(scores)
            self.oob_score_, name = r2_score(truth, scores[known], sample_weight=weights), "R²"
        self.notes_.append(f"The out-of-bag {name} is {self.oob_score_:.3f}.")

    def _staged_scores(self, X: Inputs) -> Iterator[Floats]:
        for count, margins in enumerate(running_margins(self.form_, X), 1):
            yield to_score(margins * (self.n_estimators / count), self.form_.link)


@kernel
def _draw_counts(keys: NDArray[np.uint64], seed: int, chances: Floats) -> NDArray[np.uint8]:
    """Return, per key, how many of the cumulative ``chances`` a uniform number reaches."""
    uniform = np.empty(len(keys))
    for row in range(len(keys)):
        uniform[row] = np.int64(draw(seed, keys[row]) >> np.uint64(11)) * 2.0**-53
    counts = np.zeros(len(keys), np.uint8)
    for chance in chances:
        for row in range(len(keys)):
            counts[row] += uniform[row] >= chance
    return counts
