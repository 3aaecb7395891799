"""Train a method again on subsets of its variables, and judge each on unseen events."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from hepmva import tasks
from hepmva.compute.threads import thread_map
from hepmva.diagnostics.shared_bins import SharedBins, quick_booster
from hepmva.diagnostics.trials import Budget, Judge, Merit, checked_events
from hepmva.errors import HepmvaError
from hepmva.methods.categories import Categories
from hepmva.methods.events import Events
from hepmva.methods.guests import as_estimator
from hepmva.models.basis import Formulas
from hepmva.models.form import Floats, Form
from hepmva.models.layout import Block

Subset = frozenset[str]
_OPTIONS_NAMING_COLUMNS = ("categories", "hypothesis", "image_shape", "list_shape")
_OPTIONS_BY_COLUMN = ("basis", "directions", "length_scale", "monotonic_cst")


@dataclass(frozen=True)
class Refits:
    """A method, a sample and its folds. Each subset of the variables is trained only once.

    Attributes:
        folds: each row's fold, or -1 for a row that only trains.
        variables: by name, the columns that come and go together. Other columns always stay.
        blocks, spectators: for the methods whose ``fit`` takes them.
    """

    estimator: Any
    events: Events
    folds: NDArray[np.integer]
    variables: Mapping[str, Sequence[int]]
    blocks: Sequence[Block] = ()
    spectators: Mapping[str, NDArray] = field(default_factory=dict)
    n_jobs: int | None = None
    merits: dict[Subset, Merit] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        n_folds: int,
        seed: int,
        n_jobs: int | None,
    ) -> "Refits":
        """Check a user's estimator and sample, and deal the folds."""
        estimator = as_estimator(estimator)
        estimator.check_options()
        events = checked_events(estimator, X, y, sample_weight, groups)
        if not isinstance(n_folds, Integral) or not 2 <= n_folds <= len(events):
            raise HepmvaError(f"n_folds is {n_folds!r}. Give from 2 to one per event.")
        variables = {name: [place] for place, name in enumerate(events.names)}
        folds = events.inner_folds(n_folds, seed)
        return cls(estimator, _with_cuts(estimator, events), folds, variables, n_jobs=n_jobs)

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.events)

    @cached_property
    def tested_folds(self) -> list[int]:
        return np.unique(self.folds[self.folds >= 0]).tolist()

    @property
    def everything(self) -> Subset:
        return frozenset(self.variables)

    def inside(self, fold: int, n_folds: int, seed: int) -> "Refits":
        """Return the same trials on this fold's training rows alone, dealt anew."""
        rows = np.flatnonzero(self.folds != fold)
        events = self.events.take(rows)
        spectators = {name: values[rows] for name, values in self.spectators.items()}
        folds = events.inner_folds(n_folds, seed)
        return replace(self, events=events, folds=folds, spectators=spectators)

    def measure(
        self,
        subsets: Iterable[Subset],
        budget: Budget,
        advance: Callable[[int], None] = lambda steps: None,
    ) -> bool:
        """Put the subsets' figures into ``merits``. Return False if the time ran out first."""
        self.merits[frozenset()] = self.judge.no_skill
        pending = [subset for subset in dict.fromkeys(subsets) if subset not in self.merits]
        at_once = tasks.width(self.n_jobs)
        for start in range(0, len(pending), at_once):
            if budget.is_spent():
                return False
            batch = pending[start : start + at_once]
            merits = self.merits_by_fold([dict.fromkeys(self.tested_folds, one) for one in batch])
            self.merits.update(zip(batch, merits, strict=True))
            advance(len(batch))
        return True

    def merits_by_fold(self, choices: Sequence[Mapping[int, Subset]]) -> list[Merit]:
        """Return the figure of each choice of a subset for every fold."""
        jobs = [(choice[fold], fold) for choice, fold in product(choices, self.tested_folds)]
        scores = list(self._work.in_order(jobs, self.n_jobs))
        n_folds = len(self.tested_folds)
        by_choice = [scores[first : first + n_folds] for first in range(0, len(jobs), n_folds)]
        return thread_map(self._merit, by_choice, self.n_jobs)

    @cached_property
    def _work(self) -> tasks.Work:
        if tasks.client() is None:
            return tasks.Work(_job_scores, self, self._trainers)
        return tasks.Work(
            _job_scores, replace(self, n_jobs=1), None
        )  # Each worker bins for itself.

    def _merit(self, scores: Sequence[Floats]) -> Merit:
        """Average the folds' AUCs. Pooled, coarse scores would be ordered by their folds' luck."""
        rows = [np.flatnonzero(self.folds == fold) for fold in self.tested_folds]
        y, weights, n_classes = self.events.y, self.events.weights, self.events.n_classes
        if not n_classes or any(
            np.bincount(y[at], weights[at], n_classes).min() <= 0 for at in rows
        ):
            return self.judge(np.concatenate(scores), np.concatenate(rows))
        n_rows = sum(map(len, rows))
        parts = (
            self.judge(one, at) * (len(at) / n_rows) for one, at in zip(scores, rows, strict=True)
        )
        return sum(parts, Merit(0.0))

    @cached_property
    def _trainers(self) -> dict[int, SharedBins]:
        """For boosted trees, each fold's binned training rows."""
        booster = None if self._keeps_columns else quick_booster(self.estimator)
        if booster is None:
            return {}
        return {
            fold: SharedBins(booster, self.events.take(self._training(fold)), self.n_jobs)
            for fold in self.tested_folds
        }

    @property
    def uses_stand_in(self) -> bool:
        """Whether quicker settings replace the search of a default BDT."""
        return bool(self._trainers) and self.estimator.n_estimators == "auto"

    @cached_property
    def _keeps_columns(self) -> bool:
        """Whether options refer to columns, so that one is made constant and not left out."""
        options = [(k.rpartition("__")[2], it) for k, it in self.estimator.get_params().items()]
        return bool(self.blocks and has_fit_parameter(self.estimator, "blocks")) or any(
            name in _OPTIONS_NAMING_COLUMNS
            or (name in _OPTIONS_BY_COLUMN and not isinstance(value, str | Real))
            for name, value in options
            if value is not None
        )

    def _training(self, fold: int) -> NDArray[np.intp]:
        usable = self.folds != fold
        if not (self.events.n_classes or getattr(self.estimator, "_takes_missing_targets", False)):
            usable &= ~np.isnan(self.events.y).any(axis=1)
        return np.flatnonzero(usable)

    def _scores(self, subset: Subset, fold: int, shared: SharedBins | None, n_jobs: int) -> Floats:
        gone = [at for name in self.everything - subset for at in self.variables[name]]
        columns = np.arange(len(self.events.names))
        blank = gone if self._keeps_columns else []
        columns = columns if self._keeps_columns else np.delete(columns, gone)
        try:
            if shared is None:
                form = self._fit(self._training(fold), columns, blank, n_jobs)
            else:
                form = shared.fit(columns, n_jobs)
        except HepmvaError as error:
            shown = ", ".join(sorted(subset)[:8]) + (", ..." if len(subset) > 8 else "")
            raise HepmvaError(f"Cannot train with the variables {shown}: {error}") from None
        return form.predict(self._part(np.flatnonzero(self.folds == fold), columns, blank), n_jobs)

    def _part(self, rows: NDArray, columns: NDArray, blank: Collection[int]) -> NDArray:
        X = self.events.X.take(rows, axis=0).take(columns, axis=1)
        X[:, list(blank)] = 0
        return X

    def _fit(self, rows: NDArray, columns: NDArray, blank: Collection[int], n_jobs: int) -> Form:
        events, estimator = self.events, clone(self.estimator)
        codes = np.flatnonzero(events.categorical[columns]).tolist() or None
        settings, known = {"n_jobs": n_jobs, "categorical_features": codes}, estimator.get_params()
        estimator.set_params(**{key: it for key, it in settings.items() if key in known})
        if codes is None and known.get("estimator__categorical_features") is not None:
            estimator.set_params(estimator__categorical_features=None)
        # A score that is kept flat along a variable stays so when that is no longer an input.
        spectators = {
            x: events.X[rows, at] for at, x in enumerate(events.names) if at not in columns
        }
        spectators |= {name: values[rows] for name, values in self.spectators.items()}
        further = {"blocks": self.blocks, "spectators": spectators}
        y = events.y[rows]
        return estimator.fit(
            self._part(rows, columns, blank),
            y[:, 0] if y.shape[1:] == (1,) else y,
            events.weights[rows],
            groups=None if events.groups is None else events.groups[rows],
            variables=[events.names[column] for column in columns],
            **{key: it for key, it in further.items() if has_fit_parameter(estimator, key)},
        ).form_


def _job_scores(
    job: tuple[Subset, int], refits: Refits, trainers: dict[int, SharedBins] | None, n_jobs: int
) -> Floats:
    subset, fold = job
    return refits._scores(subset, fold, (trainers or refits._trainers).get(fold), n_jobs)


def _with_cuts(estimator: Any, events: Events) -> Events:
    """Give the cuts of categories columns of their own, so that no removal moves an event."""
    if not isinstance(estimator, Categories):
        return events
    cuts = tuple(cut for cut, *_ in estimator.categories if cut and cut not in events.names)
    if not cuts:
        return events
    return replace(
        events,
        X=Formulas(len(events.names), events.names, cuts).predict(events.X),
        names=(*events.names, *cuts),
        categorical=np.append(events.categorical, np.zeros(len(cuts), bool)),
    )
