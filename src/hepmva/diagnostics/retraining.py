"""Cross-validating a method again and again: on fewer events, or with other options."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva import progress
from hepmva.diagnostics.trials import Budget, checked_events
from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.methods.guests import as_estimator
from hepmva.methods.refitting import fitted_copy
from hepmva.metrics.paired import Difference, Figure, Measured, difference, event_numbers, measure
from hepmva.models.form import Floats

Rows = NDArray[np.intp]
Scorer = Callable[[Rows], Floats]
Fit = Callable[[Any, Rows], Scorer]  # Trains a copy of an estimator on these rows.

UNUSED = -1
_MOST_TRAINING_SCORES = 50_000
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Attempt:
    """One cross-validation.

    Attributes:
        n_rows: the mean number of training rows.
        training, test: each fold's figure, on its model's own events and on unseen ones.
        measured: the mean of ``test``, with each row's influence on it.
    """

    n_rows: float
    training: Floats
    test: Floats
    measured: Measured


class Bench:
    """The events, folds, figure and time budget that all attempts share.

    Each fold is tested on a model of the other folds. Rows of fold `UNUSED` play no part.
    """

    def __init__(
        self, events: Events, folds: NDArray, figure: Figure | None, budget: Budget, seed: int
    ) -> None:
        self.events, self.budget = events, budget
        self.figure: Figure = figure or ("auc" if events.n_classes else "relative_rmse")
        if figure and (figure == "relative_rmse") == bool(events.n_classes):
            raise HepmvaError(
                f'figure is {figure!r}. A classifier takes "auc" or "log_loss", and a regressor '
                '"relative_rmse".'
            )
        self._folds = folds
        self._judged = [k for k in np.unique(folds) if k != UNUSED and self._is_whole(folds == k)]
        if not self._judged:
            raise HepmvaError("No fold has events of every class. Add events, or use fewer folds.")
        self._event_numbers = event_numbers(events.groups, len(events))
        # Any share of the events by these lots has the classes' mix, and holds the smaller shares.
        self._lots = events.inner_folds(len(events), seed + 1) * _GOLDEN_RATIO % 1

    def attempt(
        self, label: str, train: Callable[[int, Rows], Scorer], share: float = 1.0
    ) -> Attempt:
        """Cross-validate ``train(fold, rows)`` on a share of each fold's training events."""
        sizes, training, test = [], [], []
        influence = np.zeros(len(self.events), np.float32)
        with progress.task(label, len(self._judged)) as advance:
            for fold in self._judged:
                chosen = (self._folds != fold) & (self._folds != UNUSED) & (self._lots < share)
                if not self._is_whole(chosen):
                    raise HepmvaError("Too few events are left to train on.")
                rows, unseen = np.flatnonzero(chosen), np.flatnonzero(self._folds == fold)
                score = train(int(fold), rows)
                probed = rows[self._lots[rows] < share * _MOST_TRAINING_SCORES / len(rows)]
                value, influence[unseen] = self._measure(score, unseen)
                test.append(value)
                training.append(self._measure(score, probed if self._is_whole(probed) else rows)[0])
                sizes.append(len(rows))
                advance(1)
        mean = Measured(float(np.mean(test)), influence / len(test))
        return Attempt(float(np.mean(sizes)), np.array(training), np.array(test), mean)

    def loss(self, value: Any) -> Any:
        """Return a figure as an error, which is 0 for a perfect model."""
        return 1 - value if self.figure == "auc" else value

    def gain(self, before: Attempt, after: Attempt) -> Difference:
        """Return how much better ``after`` is on the unseen events, by a paired test."""
        a, b = (after, before) if self.figure == "auc" else (before, after)
        return difference(a.measured, b.measured, self._event_numbers)

    def _measure(self, score: Scorer, rows: Rows) -> Measured:
        return measure(self.events.y[rows], score(rows), self.events.weights[rows], self.figure)

    def _is_whole(self, rows: NDArray) -> bool:
        """Whether these rows hold a positive weight of every class."""
        weights, n_classes = self.events.weights[rows], self.events.n_classes
        sums = np.bincount(self.events.y[rows], weights, n_classes) if n_classes else weights.sum()
        return bool(np.all(sums > 0))


class _OutOfTime(Exception):
    pass


@dataclass(eq=False)
class Learner:
    """One method on a bench. It remembers its attempts on shares of the events.

    Attributes:
        trained: by fold, models of all training events that exist already.
        notes: why some attempts failed.
        cut_short: whether the time budget stopped any.
    """

    name: str
    estimator: Any
    fit: Fit
    bench: Bench
    trained: Sequence[Scorer] = ()
    notes: list[str] = field(default_factory=list)
    cut_short: bool = False
    _by_share: dict[float, Attempt | None] = field(default_factory=dict)

    def at(self, share: float = 1.0) -> Attempt | None:
        """Return the attempt on a share of the training events, if it could be made."""
        if share not in self._by_share:
            if share == 1 and self.trained:
                label = f"Judging {self.name}"
                attempt = self.bench.attempt(label, lambda fold, _: self.trained[fold])
                self._by_share[share] = attempt
            else:
                what = f"{100 * share:.3g}% of the events"
                self._by_share[share] = self.changed(self.estimator, what, share)
        return self._by_share[share]

    def changed(self, estimator: Any, what: str, share: float = 1.0) -> Attempt | None:
        """Return the attempt with another estimator, which ``what`` describes."""

        def train(fold: int, rows: Rows) -> Scorer:
            if self.bench.budget.is_spent():
                raise _OutOfTime
            return self.fit(estimator, rows)

        try:
            return self.bench.attempt(f"Training {self.name} with {what}", train, share)
        except _OutOfTime:
            self.cut_short = True
        except HepmvaError as error:
            self.notes.append(f"With {what}, {self.name} could not be trained: {error}")
        return None


def learner_of(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    folds: int,
    figure: Figure | None,
    time_budget: float | None,
    seed: int,
) -> Learner:
    """Return the learner for a user's estimator and arrays."""
    method, budget = as_estimator(estimator), Budget(time_budget)
    method.check_options()
    if not isinstance(folds, int | np.integer) or folds < 2:
        raise HepmvaError(f"folds is {folds!r}. Give a whole number, 2 or more.")
    events = checked_events(method, X, y, sample_weight, groups)

    def fit(template: Any, rows: Rows) -> Scorer:
        model = fitted_copy(template, events.take(rows))
        return lambda scored: model.form_.predict(events.X[scored], getattr(model, "n_jobs", None))

    bench = Bench(events, events.inner_folds(folds, seed), figure, budget, seed)
    return Learner(type(estimator).__name__, method, fit, bench)
