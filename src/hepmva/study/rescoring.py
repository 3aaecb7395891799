"""Scoring further tables with a study's own models: variations, and collision data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.hashing import mix64
from hepmva.data import ROWS_PER_CHUNK, Chunk, Source
from hepmva.errors import HepmvaError
from hepmva.expressions import Expression
from hepmva.expressions.operators import is_text
from hepmva.metrics import roc_auc
from hepmva.metrics.checks import Floats
from hepmva.models.folds import HELD_OUT
from hepmva.models.form import Inputs
from hepmva.models.rows import Rows
from hepmva.study.judging.tested import tested_rows
from hepmva.study.labels import label_of
from hepmva.study.outcome import Outcome, TrainedMethod
from hepmva.study.plan import OpenSample, make_plan
from hepmva.study.preparing import Prepared
from hepmva.study.reading import with_markers
from hepmva.study.variations import Renames

Weight = tuple[Expression | None, ...]  # The product of these.


@dataclass(frozen=True)
class Job:
    """One pass over a sample's tables, with any number of weights for the same rows."""

    sample: OpenSample
    weights: Sequence[Weight] = ()
    rename: Renames | None = None
    extras: Sequence[Expression] = ()

    @classmethod
    def nominal(cls, sample: OpenSample, extras: Sequence[Expression] = ()) -> "Job":
        return cls(sample, [(sample.weight,)], extras=extras)

    @property
    def n_rows(self) -> int:
        return sum(source.n_rows for source in self.sample.sources)


@dataclass(frozen=True)
class Batch:
    """Rows that pass the cuts, and that the model of their fold has not trained on.

    Attributes:
        models: the number of the model that scores each row.
        parts: the folds; or, where there is one model, two halves.
        classes: class numbers, or 0 if there are none.
        weights: physical, one array for each of the job's. A holdout stands for all rows.
        extras: the values of the job's extras.
    """

    X: Inputs
    entries: NDArray[np.int64]
    models: NDArray[np.integer]
    parts: NDArray[np.integer]
    classes: NDArray[np.integer]
    weights: Sequence[Floats]
    extras: Sequence[NDArray]


class Rescorer:
    """Reads tables as the study did, and sends each event to the model of its own fold."""

    def __init__(self, prepared: Prepared, table: str, hypothesis: float | None) -> None:
        self._prepared, self._data, self._hypothesis = prepared, prepared.data, hypothesis
        self.plan, self.classes = make_plan(prepared.study), prepared.data.classes
        self.recipe = prepared.recipe if hypothesis is None else prepared.recipe.at(hypothesis)
        if prepared.recipe.hypothesis:
            self._check_hypothesis(table)
        only_tests = prepared.study.has_test_sample
        self.samples = [one for one in self.plan.samples if one.settings.test == only_tests]
        data = prepared.data
        classes = data.y if data.classes else np.zeros(len(data.y), np.intp)
        self._stands_for = np.ones(len(data.classes) or 1)
        if data.testing == "holdout":
            held_out = np.bincount(classes, data.weights * (data.folds == 0))
            self._stands_for = np.bincount(classes, data.weights) / held_out

    def processes(self, sample: OpenSample) -> dict[int, str]:
        """Name each class of a sample, by its number, as a layer of a stack or a template."""
        classes = self._data.classes
        if not classes:
            return {0: sample.name}
        if sample.settings.class_name:
            return {classes.index(sample.settings.class_name): sample.name}
        held = np.unique(self._data.y[self._prepared.row_labels["sample"] == sample.name])
        stem = f"{sample.name} " if len(self.samples) > 1 else ""
        return {number: stem + classes[number] for number in held.tolist()}

    def check(self, job: Job) -> None:
        """Raise unless the job's tables have every column that it needs."""
        for source in job.sample.sources:
            source.require(self._columns(job))

    def batches(self, job: Job, advance: Callable[[int], None]) -> Iterator[Batch]:
        """Yield the job's rows, chunk by chunk."""
        n_rows = self.recipe.chunk_rows(ROWS_PER_CHUNK)
        for source in job.sample.sources:
            for chunk in source.chunks(self._columns(job), n_rows, self.plan.study.threads):
                try:
                    yield self._batch(job, source, chunk)
                except HepmvaError as error:
                    raise HepmvaError(f"In {source.name}: {error}") from None
                advance(chunk.n_rows)

    def scores(self, method: TrainedMethod, batch: Batch) -> Floats:
        """Return the method's scores, in the shape of its own."""
        scores = np.zeros((len(batch.X), *method.scores.shape[1:]))
        for number, fit in enumerate(method.fits):
            assert fit.form is not None
            if len(rows := np.flatnonzero(batch.models == number)):
                scores[rows] = fit.form.predict(batch.X[rows], self.plan.study.threads)
        if np.isnan(scores).any():
            raise HepmvaError(
                f"{method.name} gives NaN for an event that it was not trained or tested on. Look "
                "for extreme values among the variables."
            )
        return scores

    def _check_hypothesis(self, table: str) -> None:
        own = self._prepared.row_labels["hypothesis"][self._data.y == self._data.signal]
        if self._hypothesis is None or not np.isclose(own, self._hypothesis, atol=0).any():
            values = ", ".join(f"{value:g}" for value in np.unique(own)[:12])
            raise HepmvaError(
                f"The study is parameterised by {self.recipe.hypothesis}, so [{table}] needs the "
                f"key hypothesis, with one of the signal's values: {values}."
            )

    def _labels(self, sample: OpenSample) -> tuple[Expression | None, Expression | None]:
        """Return the expressions for a simulated row's class and its own hypothesis, if any."""
        if sample is self.plan.collisions:
            return None, None
        target = self.plan.targets[0] if self.plan.targets and self._data.classes else None
        if self._hypothesis is None:
            return target, None
        own = self.plan.recipe_of(sample)
        return target, own.variables[own.names.index(own.hypothesis or "")].expression

    def _columns(self, job: Job) -> list[str]:
        factors = [factor for weight in job.weights for factor in weight]
        varied = self.recipe.columns(job.sample.cut, *factors, *job.extras, rename=job.rename)
        labels = [name for one in self._labels(job.sample) if one for name in one.columns]
        return [*varied, *labels]

    def _batch(self, job: Job, source: Source, chunk: Chunk) -> Batch:
        sample, data = job.sample, self._data
        factors = {one.text: one for weight in job.weights for one in weight if one}
        rows = self.recipe.rows(
            chunk.columns,
            chunk.n_rows,
            chunk.first_entry,
            extras={one.text: one for one in (*job.extras, *factors.values())},
            extra_cut=sample.cut,
            rename=job.rename,
        )
        folds = self._dealt(sample, source, rows) if self._prepared.deal.at_random else rows.folds
        target, hypothesis = self._labels(sample)
        classes = np.full(len(rows), 0)
        if target:
            classes = _class_numbers(with_markers(target, chunk, rows), data.classes)
        elif data.classes and sample.settings.class_name:
            classes[:] = data.classes.index(sample.settings.class_name)
        kept = rows.passed & (classes >= 0)
        if data.testing == "holdout" and sample is not self.plan.collisions:
            kept &= folds == HELD_OUT
        if hypothesis and self._hypothesis is not None:
            is_ours = np.isclose(with_markers(hypothesis, chunk, rows), self._hypothesis, atol=0)
            kept &= (classes != data.signal) | is_ours
        values = {
            text: _weights(one, with_markers(one, chunk, rows, job.rename)[kept])
            for text, one in factors.items()
        }
        scale = sample.scale * self._stands_for[classes[kept]]
        rows = replace(rows, folds=folds).where(kept)
        halves = (mix64(mix64(rows.keys)) & np.uint64(1)).astype(np.intp)
        return Batch(
            X=self.recipe.matrix(rows.values),
            entries=rows.entries,
            models=rows.folds if data.testing == "k-fold" else np.zeros(len(rows), np.intp),
            parts=rows.folds if data.testing == "k-fold" else halves,
            classes=classes[kept],
            weights=[
                np.prod([scale, *(values[one.text] for one in weight if one)], axis=0)
                for weight in job.weights
            ],
            extras=[rows.extras[one.text] for one in job.extras],
        )

    def _dealt(self, sample: OpenSample, source: Source, rows: Rows) -> NDArray[np.int32]:
        """No rule repeats a random deal, so look it up. Rows that it lacks may go anywhere."""
        folds = self.plan.recipe.folds.of_keys(rows.entries.astype(np.uint64))
        labels = self._prepared.row_labels
        ours = (labels["sample"] == sample.name) & (labels["file"] == source.name)
        entries = labels["entry"][ours]
        known = np.isin(rows.entries, entries)
        folds[known] = self._data.folds[ours][np.searchsorted(entries, rows.entries[known])]
        return folds


def signal_score(outcome: Outcome, scores: NDArray) -> NDArray:
    """Return the signal's column of a classifier's scores."""
    return scores if scores.ndim == 1 else scores[:, outcome.signal]


def best_separator(outcome: Outcome) -> TrainedMethod:
    """Return the method whose signal score has the highest AUC against all other classes."""
    if len(outcome.methods) == 1:
        return outcome.methods[0]
    tested = tested_rows(outcome)

    def area(method: TrainedMethod) -> float:
        score = signal_score(outcome, method.scores[tested.rows])
        return roc_auc(tested.y == outcome.signal, score, tested.weights)

    return max(outcome.methods, key=area)


def _class_numbers(labels: NDArray, classes: Sequence[str]) -> NDArray[np.intp]:
    """Return each label's class, or -1 if it names none."""
    number_of: Mapping[str, int] = {name: number for number, name in enumerate(classes)}
    if is_text(labels):
        return np.array([number_of.get(label, -1) for label in labels], np.intp)
    distinct, places = np.unique(labels, return_inverse=True)
    return np.array([number_of.get(label_of(one), -1) for one in distinct], np.intp)[places]


def _weights(expression: Expression, values: NDArray) -> Floats:
    if is_text(values) or not np.isfinite(values).all():
        raise HepmvaError(
            f"The weight {expression.text!r} is not a finite number for every event that passes "
            "the cuts. Mend it, or cut such events away."
        )
    return values.astype(np.float64)
