"""Where and when each fold of each method is trained."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from hepmva import progress, tasks
from hepmva.compute.threads import thread_count
from hepmva.methods.trees.boosting.cluster import sharded_over
from hepmva.methods.trees.boosting.estimators import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from hepmva.study.booking import searches, unwrapped
from hepmva.study.checkpoints import Checkpoints
from hepmva.study.preparing import Prepared
from hepmva.study.trainer import Trainer

BYTES_TO_SHARD = 2**30  # From here on, boosting's workers get shares of the bins, and no floats.
_BYTES_FOR_COPIES = 2**30  # A fold that is being fitted takes about as much as its rows.
_BOOSTERS = GradientBoostingClassifier, GradientBoostingRegressor


class Job(NamedTuple):
    """A method's fold. The one after the last stands for the refit on all rows."""

    name: str
    fold: int


@dataclass
class Trainings:
    """What became of the jobs: results as `Trainer` gives them, and each failed method's error."""

    results: dict[Job, Any] = field(default_factory=dict)
    errors: dict[str, Exception] = field(default_factory=dict)
    resumed: list[Job] = field(default_factory=list)


def jobs_of(name: str, prepared: Prepared) -> list[Job]:
    return [Job(name, fold) for fold in range(prepared.deal.n_models + prepared.deal.at_random)]


def train_folds(
    names: Sequence[str], prepared: Prepared, checkpoints: Checkpoints | None = None
) -> Trainings:
    """Train the folds that have no checkpoint. A cluster gets those of all methods together."""
    done = Trainings()
    jobs = [job for name in names for job in jobs_of(name, prepared)]
    if checkpoints:
        found = {job: checkpoints.find(*job) for job in jobs}
        done.results = {job: result for job, result in found.items() if result is not None}
        done.resumed = list(done.results)
    if done.resumed:
        progress.say(f"Resuming: {len(done.resumed)} of {len(jobs)} folds are trained already.")
    for group in [[name] for name in names] if tasks.client() is None else [names]:
        left = [job for job in jobs if job.name in group and job not in done.results]
        with progress.task(f"Training {', '.join(group)}", len(left)) as advance:
            run = _on_threads if tasks.client() is None else _on_cluster
            for job, (_, result, error) in run(left, prepared):
                if error is None:
                    done.results[job] = result
                    if checkpoints:
                        checkpoints.keep(*job, result)
                else:
                    done.errors.setdefault(job.name, error)
                advance(1)
    return done


def rounds(jobs: Sequence[Any], n_threads: int, most_at_once: int) -> list[Sequence[Any]]:
    """Return the jobs that fill whole rounds side by side, and the rest, which share all threads.

    Folds need no synchronising, so they use threads better than one fit does.
    """
    n_in_rounds = len(jobs) - len(jobs) % max(1, min(len(jobs), n_threads, most_at_once))
    return [jobs[:n_in_rounds], jobs[n_in_rounds:]]


def _on_threads(jobs: list[Job], prepared: Prepared) -> Iterator[tuple[Job, tasks.Finished]]:
    n_threads, most_at_once = thread_count(prepared.study.threads), _most_at_once(prepared)
    has_failed = False
    for some in rounds(jobs, n_threads, most_at_once):
        for finished in tasks.Work(_train, prepared).as_finished(some, n_threads, most_at_once):
            has_failed |= finished.error is not None
            yield some[finished.place], finished
        if has_failed:
            return


def _on_cluster(jobs: list[Job], prepared: Prepared) -> Iterator[tuple[Job, tasks.Finished]]:
    """Searches and large boostings are led from here: their trials and shards are the tasks."""
    tuned = [job for job in jobs if any(searches(prepared.estimators[job.name]))]
    led = [*tuned, *(job for job in jobs if _is_sharded(job.name, prepared))]
    n_threads = max(thread_count(prepared.study.threads), len(tuned))  # A search mostly waits.
    needed = replace(
        prepared,
        study=prepared.study.model_copy(update={"samples": [], "data": None}),
        data=replace(prepared.data, X=prepared.data.X[:0], train_weights=prepared.data.y[:0]),
        row_labels={},
    )
    work = tasks.Work(_train, needed)
    for finished in work.as_finished(jobs, n_threads, _most_at_once(prepared), led):
        yield jobs[finished.place], finished


def _train(job: Job, prepared: Prepared, n_jobs: int) -> Any:
    trainer = Trainer(job.name, prepared)
    with sharded_over(tasks.client()) if _is_sharded(job.name, prepared) else nullcontext():
        if job.fold < prepared.deal.n_models:
            return trainer.fit_and_score(job.fold, n_jobs)
        return trainer.fit(trainer.usable, n_jobs)


def _is_sharded(name: str, prepared: Prepared) -> bool:
    is_large = tasks.client() is not None and prepared.matrix.nbytes >= BYTES_TO_SHARD
    return is_large and isinstance(unwrapped(prepared.estimators[name]), _BOOSTERS)


def _most_at_once(prepared: Prepared) -> int:
    return max(1, _BYTES_FOR_COPIES // prepared.matrix.nbytes)
