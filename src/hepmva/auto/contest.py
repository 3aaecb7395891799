"""Spending the budget: every candidate trains on one inner fold, and the useful ones on all."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from math import inf
from typing import Any

import numpy as np

from hepmva import progress
from hepmva.auto.blending import Blender, metric_for
from hepmva.auto.portfolio import Candidate, n_outputs
from hepmva.compute.threads import thread_count, thread_map
from hepmva.diagnostics.tuning.clock import working_time
from hepmva.diagnostics.tuning.validation import least_class_size, validation_folds
from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.methods.refitting import fitted_copy
from hepmva.methods.thinning import thinned
from hepmva.models.form import Floats, Form

_AMPLE_PER_FOLD = 5000  # Effective events of each class. Beyond that, training gets the events.
_MOST_FOLDS = 50
_MOST_HELD_OUT = 40_000  # Rows per fold.
_MOST_SIDE_BY_SIDE = 2**23  # Numbers in a sample whose fits each get a thread and a copy.
_PROBE_NUMBERS, _LEAST_PROBE, _MOST_PROBE = 60_000, 250, 2000
_LONGEST_STRIDE = 16  # A fit's time is trusted to predict that of this many times more events.
_SCREENING = 0.5  # Of the budget. After it, only the leading candidates still get a first fold.
_LEADING_SHARE = 0.5
_USABLE = 0.96  # Of the budget. The rest is for blending, and for errors in the forecasts.
_CAUTION = 1.25
_HOPELESS_SIGMAS = 4


@dataclass(eq=False)
class Entry:
    """What a candidate has done so far.

    Attributes:
        size: the rows that each of its fits gets, or None for all outside the fold.
        forms, scores: for the first few folds, the model and its scores of that fold.
        fold_seconds: what one more fold should take.
    """

    candidate: Candidate
    size: int | None = None
    forms: list[Form] = field(default_factory=list)
    scores: list[Floats] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    fold_seconds: float = 0.0
    fault: str = ""


class Contest:
    """Runs the candidates. No fit is interrupted: one starts only if it should end in time.

    Attributes:
        held_out: each inner fold's events.
        cut_short: whether the budget changed what was done.
    """

    def __init__(
        self,
        events: Events,
        blender: Blender,
        n_folds: int,
        budget: float | None,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self._start, self._budget, self._blender = working_time(), budget or inf, blender
        self._events, self._seed, self._threads = events, seed, thread_count(n_jobs)
        self._side_by_side = self._threads if events.X.size <= _MOST_SIDE_BY_SIDE else 1
        n_parts = max(n_folds, min(int(least_class_size(events) / _AMPLE_PER_FOLD), _MOST_FOLDS))
        self._folds = validation_folds(events, n_parts, seed, n_folds)
        self.held_out = [
            self._drawn(self._folds == fold, _MOST_HELD_OUT)
            for fold in range(self._folds.max() + 1)
        ]
        self.entries: list[Entry] = []
        self.cut_short = False

    @property
    def seconds(self) -> float:
        return working_time() - self._start

    @property
    def can_judge(self) -> bool:
        """Whether there are inner folds, and each has a positive weight."""
        return bool(self.held_out) and all(part.weights.sum() > 0 for part in self.held_out)

    def run(self, candidates: Sequence[Candidate]) -> tuple[list[Entry], list[Floats], Events]:
        """Return the entries that have the same folds, their scores of those, and the events."""
        self.entries = [Entry(candidate) for candidate in candidates]
        self._screen_all(self.entries, self._first_deadline)
        if not any(entry.forms for entry in self.entries):
            raise HepmvaError(f"Every method failed. The first: {self.entries[0].fault}")
        members, hopefuls = self._finalists()
        self._fit_folds(members, len(self.held_out))
        # The blend is chosen on the folds that all its members have, so others need no more.
        n_folds = min(len(entry.forms) for entry in members)
        if passed_over := [one for one in self.entries if not one.forms and not one.fault]:
            self._screen_all(passed_over, lambda _: self.seconds + self._left / (n_folds + 1))
            hopefuls = [entry for group in self._finalists() for entry in group]
        for entry in hopefuls:
            rounds = -(-(n_folds - len(entry.forms)) // self._side_by_side)
            if rounds > 0 and self._affords(rounds * entry.fold_seconds):
                self._fit_folds([entry], n_folds)
        finishers = [entry for entry in self.entries if len(entry.forms) >= n_folds]
        scores = [np.concatenate(entry.scores[:n_folds]) for entry in finishers]
        return finishers, scores, _joined(self.held_out[:n_folds])

    @property
    def _left(self) -> float:
        return _USABLE * self._budget - self.seconds

    def _first_deadline(self, candidate: Candidate) -> float:
        end = self.seconds + candidate.share * self._left
        return end if candidate.share >= _LEADING_SHARE else min(end, _SCREENING * self._budget)

    def _screen_all(self, entries: list[Entry], deadline: Callable[[Candidate], float]) -> None:
        samples = cache(partial(self._thinned, self._drawn(self._folds != 0)))
        self._each(
            "Trying methods",
            lambda entry: self._screen(entry, samples, deadline(entry.candidate)),
            entries,
        )

    def _screen(self, entry: Entry, samples: Callable[[int], Events], end: float) -> None:
        """Train on the first fold, with as many events as there is time for until ``end``.

        A fit of a few events tells how many more that allows, and so on.
        """
        candidate, now = entry.candidate, self.seconds
        n_rows, method, took = int(np.count_nonzero(self._folds)), None, 0.0
        size, is_first = self._first_size(entry, n_rows, end - now), True
        while size:
            training, start = samples(size), working_time()
            try:
                method, entry.fault = self._fit(entry, training), ""
                entry.size, took = size if size < n_rows else None, working_time() - start
            except HepmvaError as error:  # More events may cure it.
                entry.fault = str(error)
            last = working_time() - start
            once = candidate.appetite.fixed_share * last * is_first
            left, is_first = end - self.seconds - once, False
            size = _next_size(size, last - once, left, n_rows, candidate.appetite.growth)
        if method is not None:
            start = working_time()
            entry.fault, entry.notes = "", method.notes_
            self._keep(entry, *self._scored(method, 0))
            entry.fold_seconds = took + working_time() - start
        entry.seconds = self.seconds - now
        self.cut_short |= entry.size is not None or not (entry.forms or entry.fault)

    def _first_size(self, entry: Entry, n_rows: int, allowed: float) -> int:
        """Return the rows of a candidate's first fit, or 0 if it has no time."""
        candidate, earlier = entry.candidate, self.entries[: self.entries.index(entry)]
        if self._budget == inf:
            return n_rows
        is_last_hope = all(one.fault for one in earlier)
        if allowed < candidate.appetite.least_seconds and not is_last_hope:
            return 0
        for kin in earlier:  # A variant is worth its time only with all the events.
            if kin.candidate.family == candidate.family and kin.forms:
                return n_rows * (kin.size is None and candidate.cost * kin.fold_seconds < allowed)
        width = self._events.X.shape[1] * np.sqrt(n_outputs(self._events))
        probe = int(np.clip(_PROBE_NUMBERS / width, _LEAST_PROBE, _MOST_PROBE))
        return n_rows if n_rows < 2 * probe else probe

    def _finalists(self) -> tuple[list[Entry], list[Entry]]:
        """Return the first fold's blend, and the others that are not clearly worse than it."""
        entries, events = [entry for entry in self.entries if entry.forms], self.held_out[0]
        shares = self._blender.weights([entry.scores[0] for entry in entries], events)
        losses = np.array([metric_for(events).per_event(one.scores[0], events) for one in entries])
        excess = (losses - losses[np.argmin(losses @ events.weights)]) * events.weights
        spread = np.sqrt(len(events)) * excess.std(axis=1)
        has_hope = excess.sum(axis=1) <= _HOPELESS_SIGMAS * spread
        order = np.lexsort([excess.sum(axis=1), -shares])
        members = [entries[at] for at in order if shares[at]]
        return members, [entries[at] for at in order if not shares[at] and has_hope[at]]

    def _fit_folds(self, entries: list[Entry], n_folds: int) -> None:
        def fit(job: tuple[int, Entry]) -> tuple[Form, Floats] | None:
            fold, entry = job
            if entry.fault or not self._affords(entry.fold_seconds):
                return None
            start = working_time()
            try:
                method = self._fit(entry, self._drawn(self._folds != fold, entry.size))
                return self._scored(method, fold)
            except HepmvaError as error:
                entry.fault = str(error)
                return None
            finally:
                entry.fold_seconds = working_time() - start
                entry.seconds += entry.fold_seconds

        jobs = [
            (fold, entry)
            for fold in range(n_folds)
            for entry in entries
            if fold >= len(entry.forms)
        ]
        for (fold, entry), done in zip(jobs, self._each("Training", fit, jobs), strict=True):
            if done is not None and len(entry.forms) == fold:
                self._keep(entry, *done)

    def _affords(self, seconds: float) -> bool:
        in_time = _CAUTION * seconds <= self._left
        self.cut_short |= not in_time
        return in_time

    def _fit(self, entry: Entry, events: Events) -> Any:
        return fitted_copy(entry.candidate.estimator, events, self._threads // self._side_by_side)

    def _scored(self, method: Any, fold: int) -> tuple[Form, Floats]:
        n_jobs = self._threads // self._side_by_side
        return method.form_, method.form_.predict(self.held_out[fold].X, n_jobs)

    @staticmethod
    def _keep(entry: Entry, form: Form, scores: Floats) -> None:
        if np.isfinite(scores).all():
            entry.forms.append(form)
            entry.scores.append(scores)
        else:
            entry.fault = "Some of its scores are not finite."

    def _drawn(self, chosen: np.ndarray, size: int | None = None) -> Events:
        return self._thinned(self._events.take(np.flatnonzero(chosen)), size)

    def _thinned(self, events: Events, size: int | None) -> Events:
        return thinned(events, size or len(events), np.random.default_rng(self._seed))

    def _each(self, label: str, work: Callable[[Any], Any], jobs: Iterable[Any]) -> list[Any]:
        jobs = list(jobs)
        with progress.task(label, len(jobs)) as advance:

            def counted(job: Any) -> Any:
                result = work(job)
                advance(1)
                return result

            return thread_map(counted, jobs, self._side_by_side)


def _joined(parts: Sequence[Events]) -> Events:
    names = ("X", "y", "weights")
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in names
    }
    return replace(parts[0], groups=None, **joined)


def _next_size(size: int, took: float, left: float, n_rows: int, growth: float) -> int:
    """Return how many rows to fit next, or 0 if there is no time for clearly more."""
    reach = size * (max(left, 0) / max(took, 1e-4)) ** (1 / growth)
    if reach < n_rows:  # Then two fits of half the time are as good, and the others may need it.
        reach *= 0.5 ** (1 / growth)
    wanted = int(min(reach, n_rows))
    if wanted > _LONGEST_STRIDE * size:  # Another step will follow, so this one should be cheap.
        return min(_LONGEST_STRIDE * size, wanted // 6)
    return wanted if wanted >= 1.8 * size or size < wanted == n_rows else 0
