"""Training one method on every fold."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import entrypoints
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from hepmva import progress
from hepmva.compute.threads import thread_count, thread_map
from hepmva.errors import HepmvaError
from hepmva.models.chain import Chain
from hepmva.study.outcome import FoldFit, TrainedMethod
from hepmva.study.preparing import Prepared, training_weights

MOST_TRAINING_SCORES = 200_000  # Per fold; ample for the overtraining test.
_BYTES_FOR_COPIES = 2 * 2**30  # Each fold that is being fitted holds a copy of its rows.


def check_method(name: str, prepared: Prepared) -> None:
    """Raise if the method cannot take this study's targets, before any other is trained."""
    data, tags = prepared.data, get_tags(prepared.estimators[name])
    if len(data.targets) > 1 and not tags.target_tags.multi_output:
        raise HepmvaError(
            f"Method {name!r} predicts one target, and the study has {len(data.targets)}. "
            "Drop the method, or study one target at a time."
        )
    if check_blocks := getattr(prepared.estimators[name], "check_blocks", None):
        check_blocks(data.blocks)
    if len(data.classes) > 2 and not tags.classifier_tags.multi_class:
        raise HepmvaError(
            f"Method {name!r} separates two classes, and the study has {len(data.classes)}. "
            "Drop the method, or merge classes."
        )


def train_method(name: str, prepared: Prepared) -> tuple[TrainedMethod, Chain]:
    """Return the method's out-of-fold scores, and the model to save."""
    trainer = _Trainer(name, prepared)
    dealt, n_threads = prepared.deal, thread_count(prepared.study.threads)
    with progress.task(f"Training {name}", dealt.n_models + dealt.at_random) as advance:

        def fit_fold(fold: int, n_jobs: int) -> tuple[FoldFit, NDArray]:
            result = trainer.fit_and_score(fold, n_jobs)
            advance(1)
            return result

        most_at_once = _BYTES_FOR_COPIES // prepared.data.X.nbytes
        results = _share_threads(fit_fold, dealt.n_models, n_threads, most_at_once)
        saved = [fit.estimator for fit, _ in results]
        if dealt.at_random:
            saved = [trainer.fit(trainer.usable, n_threads)]
    scores = np.full((len(dealt.folds), *results[0][1].shape[1:]), np.nan)
    for fold, (_, of_fold) in enumerate(results):
        scores[dealt.folds == fold] = of_fold
    fits = [fit for fit, _ in results]
    trained = TrainedMethod(name=name, scores=scores, fits=fits, notes=trainer.notes())
    return trained, _chain(name, prepared, saved)


def _share_threads(
    work: Callable[[int, int], Any], n_folds: int, n_threads: int, most_at_once: int
) -> list[Any]:
    """Run ``work(fold, n_jobs)`` for each fold, side by side as far as that keeps threads busy.

    Folds need no synchronising, so they use threads better than one fit does. The folds that are
    left over after the full rounds share all the threads.
    """
    # numba loads other packages' extensions outside its lock, which breaks a compiling thread.
    entrypoints.init_all()
    at_once = max(1, min(n_folds, n_threads, most_at_once))
    n_in_rounds = n_folds - n_folds % at_once

    def run(folds: range, side_by_side: int) -> list[Any]:
        return thread_map(lambda fold: work(fold, n_threads // side_by_side), folds, side_by_side)

    rest = range(n_in_rounds, n_folds)
    return run(range(n_in_rounds), at_once) + run(rest, len(rest) or 1)


class _Trainer:
    def __init__(self, name: str, prepared: Prepared) -> None:
        self._name, self._prepared, self._data = name, prepared, prepared.data
        self._template = prepared.estimators[name]
        self._options = self._template.get_params(deep=False)
        self.usable = np.ones(len(self._data.y), bool)
        if self._data.targets and not getattr(self._template, "_takes_missing_targets", False):
            self.usable = ~np.isnan(self._data.y).any(axis=1)

    def notes(self) -> list[str]:
        notes = []
        if n_partial := int((~self.usable).sum()):
            notes.append(f"It trains without the {n_partial:,} rows that lack some of the targets.")
        if self._prepared.categorical and "categorical_features" not in self._options:
            notes.append("It knows no categories, and takes their codes as ordered numbers.")
        return notes

    def fit(self, chosen: NDArray[np.bool_], n_jobs: int) -> Any:
        """Return an estimator trained on these rows. No other row affects even their weights."""
        data, rows = self._data, np.flatnonzero(chosen)
        if len(rows) == 0:
            raise HepmvaError(f"Method {self._name!r} needs rows with all targets, and has none.")
        settings = {"n_jobs": n_jobs, "categorical_features": self._prepared.categorical or None}
        estimator = clone(self._template)
        estimator.set_params(**{key: settings[key] for key in settings if key in self._options})
        y = data.y[rows, 0] if len(data.targets) == 1 else data.y[rows]
        spectators = {name: values[rows] for name, values in data.spectators.items()}
        further = {"blocks": data.blocks, "spectators": spectators}
        try:
            estimator.fit(
                data.X.take(rows, axis=0),
                y,
                sample_weight=training_weights(data.weights[rows], y, data.balanced),
                groups=self._prepared.deal.keys[rows],
                variables=data.variables,
                **{
                    key: value
                    for key, value in further.items()
                    if has_fit_parameter(estimator, key)
                },
            )
        except HepmvaError as error:
            raise HepmvaError(f"Cannot train {self._name!r}: {error}") from None
        # It saw only numbers. Its pictures should show what they stand for.
        variables = enumerate(self._prepared.recipe.variables)
        estimator.categories_ = {place: one.labels for place, one in variables if one.labels}
        if data.classes:
            estimator.classes_ = np.array(data.classes)
        return estimator

    def fit_and_score(self, fold: int, n_jobs: int) -> tuple[FoldFit, NDArray]:
        """Train the model of one fold, and score that fold with it."""
        data, tested = self._data, self._data.folds == fold
        start = time.perf_counter()
        estimator = self.fit(~tested & self.usable, n_jobs)
        fitted = time.perf_counter()
        scores = estimator.form_.predict(data.X.take(np.flatnonzero(tested), axis=0), n_jobs)
        scored = time.perf_counter()
        rows = np.flatnonzero(~tested & self.usable)
        if len(rows) > MOST_TRAINING_SCORES:
            random = np.random.default_rng([self._prepared.study.seed, fold])
            rows = np.sort(random.choice(rows, MOST_TRAINING_SCORES, replace=False))
        fit = FoldFit(
            estimator=estimator,
            train_scores=estimator.form_.predict(data.X.take(rows, axis=0), n_jobs),
            train_rows=rows,
            fit_seconds=fitted - start,
            score_seconds=scored - fitted,
        )
        return fit, scores


def _chain(name: str, prepared: Prepared, estimators: list[Any]) -> Chain:
    data, study = prepared.data, prepared.complete_study()
    booking = study.methods[name]
    priors = np.mean([one.class_prior_ for one in estimators], axis=0) if data.classes else ()
    samples = [
        {
            "name": flow.name,
            "class": flow.class_name,
            "files": [file.rpartition("/")[2] for file in flow.files],  # Models get passed around.
            "cut": sample.cut,
            "weight": sample.weight or study.weight,
            "scale": flow.scale,
            "test": sample.test,
        }
        for flow, sample in zip(data.samples, study.samples, strict=True)
    ]
    return Chain(
        recipe=prepared.recipe,
        forms=tuple(estimator.form_ for estimator in estimators),
        task=data.task,
        classes=tuple(data.classes),
        priors=tuple(map(float, priors)),
        targets=tuple(target.name for target in data.targets),
        provenance={
            "method": booking.method,
            "name": name,
            "options": booking.options,
            "study": data.title,
            "seed": study.seed,
            "balance": "equal" if data.balanced else "none",
            "samples": samples,
        },
    )
