"""Run boosting while watching the loss, and stop when unseen events no longer gain."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva import progress
from hepmva.compute.threads import thread_map
from hepmva.methods.trees.boosting.booster import Booster, Plan
from hepmva.methods.trees.boosting.cluster import booster_class
from hepmva.methods.trees.boosting.losses import Loss
from hepmva.methods.trees.engine import Bins, Tree

_ROWS_FOR_TRAINING_LOSS = 10_000
_MOST_VALIDATION_ROWS = 500_000
_TRAINING, _VALIDATION = range(2)  # The sets of rows that a booster watches.


@dataclass
class Run:
    """The trees of a run, and its mean loss after some of the rounds."""

    plan: Plan
    rounds: list[list[Tree]] = field(default_factory=list)
    training_loss: dict[int, float] = field(default_factory=dict)
    validation_loss: dict[int, float] = field(default_factory=dict)
    best_round: int = 0

    @property
    def best_loss(self) -> float:
        return self.validation_loss[self.best_round]


@dataclass(frozen=True)
class Patience:
    """When to stop: ``rounds`` after the last relative gain of ``tolerance``.

    The wait also grows by ``stretch`` times the best round, since late gains come slowly.
    """

    rounds: int
    tolerance: float
    stretch: float = 0.0
    check_every: int = 1


def boost(
    bins: Bins,
    loss: Loss,
    plan: Plan,
    n_rounds: int,
    n_jobs: int | None,
    held_out: Sequence[NDArray[np.bool_]] = (),
    patience: Patience | None = None,
) -> Run:
    """Boost once on all rows, or in step once without each set of ``held_out`` rows.

    With ``patience``, the run stops by the held-out rows' joint loss, and keeps the first
    booster's trees up to the best round.
    """
    run, step = Run(plan), patience.check_every if patience else 1
    threads_each = n_jobs if len(held_out) <= 1 else 1
    validating = [_spread(np.flatnonzero(rows), _MOST_VALIDATION_ROWS) for rows in held_out]
    trained = np.flatnonzero(~held_out[0]) if held_out else None
    watched = _spread(trained, _ROWS_FOR_TRAINING_LOSS, bins.n_rows)
    del trained
    splits: list[Any] = list(zip(held_out, validating, strict=True)) or [(None, watched)]
    kind = booster_class(bins, loss, plan)
    with ExitStack() as stack:
        boosters: list[Booster] = [
            stack.enter_context(kind(bins, loss, plan, mask, [watched, rows], threads_each))
            for mask, rows in splits
        ]
        advance = stack.enter_context(progress.task("Growing trees", n_rounds))
        n_done = last_watched = 0
        while n_done < n_rounds:
            n_new = min(step, n_rounds - n_done)
            thread_map(partial(Booster.add_rounds, count=n_new), boosters, n_jobs)
            n_done += n_new
            advance(n_new)
            if n_done >= 1.3 * last_watched or n_done == n_rounds:
                run.training_loss[n_done] = _mean_loss(boosters[:1], _TRAINING)
                last_watched = n_done
            if patience is None:
                run.best_round = n_done
                continue
            current = run.validation_loss[n_done] = _mean_loss(boosters, _VALIDATION)
            if not run.best_round or current < run.best_loss - patience.tolerance * abs(current):
                run.best_round = n_done
            elif n_done >= run.best_round * (1 + patience.stretch) + patience.rounds:
                break
        run.training_loss[n_done] = _mean_loss(boosters[:1], _TRAINING)
    run.rounds = boosters[0].rounds[: run.best_round]
    return run


def _spread(rows: NDArray | None, most: int, n_rows: int = 0) -> NDArray:
    """Return at most ``most`` of the rows (all ``n_rows`` if None), spread over the sample."""
    count = n_rows if rows is None else len(rows)
    picks = np.arange(min(count, most))
    if count > most:
        picks = np.sort(np.random.default_rng(0).choice(count, most, replace=False))
    return picks if rows is None else rows[picks]


def _mean_loss(boosters: list[Booster], watched: int) -> float:
    total, weight = np.sum([booster.loss_sums(watched) for booster in boosters], axis=0)
    return float(total / weight if weight > 0 else total)
