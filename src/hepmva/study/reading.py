"""Reading a study's samples, once for all methods and folds."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva import progress, tasks
from hepmva.compute.threads import thread_count
from hepmva.data import ROWS_PER_CHUNK, Chunk
from hepmva.errors import HepmvaError
from hepmva.expressions import Expression, evaluation, passes
from hepmva.expressions.operators import is_missing
from hepmva.expressions.values import without_markers
from hepmva.models.rows import Rows
from hepmva.study.gathering import Gathering, rows_where
from hepmva.study.outcome import CutStep, SampleFlow
from hepmva.study.plan import OpenSample, Plan

# Further columns of `Rows.extras`. No expression has such a text.
SAMPLE, SOURCE, OBJECT, LABEL, _OWN_CUT = "#sample", "#source", "#object", "#label", "#cut"
_MOST_VALUES_IN_FLIGHT = 2**25


@dataclass(frozen=True)
class Reading:
    """The rows that are left, with physical weights, and how each sample got there.

    Attributes:
        n_marked: the number of rows in which a variable held a declared marker, by both.
    """

    rows: Rows
    flows: Sequence[SampleFlow]
    n_marked: Counter[tuple[str, float]]

    @property
    def weights(self) -> NDArray[np.float64]:
        assert self.rows.weights is not None
        return self.rows.weights

    @property
    def samples(self) -> NDArray[np.int32]:
        """The number of each row's sample."""
        return self.rows.extras[SAMPLE]

    @property
    def events(self) -> NDArray[np.int64]:
        """A running number that the rows of one entry share."""
        new = (np.diff(self.rows.entries) != 0) | (np.diff(self.rows.extras[SOURCE]) != 0)
        return np.concatenate([[0], np.cumsum(new)])

    def keep(self, chosen: NDArray[np.bool_], step: str) -> "Reading":
        """Return only these rows. The samples that lose any get a step in their cut flow."""
        flows = list(self.flows)
        for number in np.unique(self.samples[~chosen]):
            left = _step(step, self.weights[chosen & (self.samples == number)])
            flows[number] = replace(flows[number], steps=(*flows[number].steps, left))
        return replace(self, rows=rows_where(self.rows, chosen), flows=flows)


def read_samples(plan: Plan) -> Reading:
    """Read the needed columns in chunks, and keep the rows that pass the cuts and have a weight."""
    n_rows = sum(source.n_rows for source in plan.sources)
    gathering = Gathering(plan.recipe.names, n_rows)
    steps: list[list[list[CutStep]]] = [[] for _ in plan.samples]
    n_marked: Counter[tuple[str, float]] = Counter()
    with progress.task("Reading", n_rows) as advance:
        for part in _parts(plan):
            gathering.add(part.rows)
            steps[part.sample].append(part.steps)
            n_marked.update(part.n_marked)
            advance(part.n_entries)
    flows = list(map(_flow, plan.samples, steps))
    reading = Reading(gathering.rows(), flows, n_marked)
    for flow in flows:
        if flow.steps[-1].rows and not flow.steps[-1].sum_squared_weights:
            raise HepmvaError(
                f"Every weight of sample {flow.name!r} is 0. Give it a weight of its own; for "
                'collision data, weight = "1".'
            )
    if len(reading.rows) == 0:
        raise HepmvaError("No row is left to train on. Check the files, and loosen the cuts.")
    return reading.keep(reading.weights != 0, "weight is not 0")


class _Part(NamedTuple):
    """What is left of one chunk."""

    sample: int
    rows: Rows
    steps: list[CutStep]
    n_marked: Counter[tuple[str, float]]
    n_entries: int


def _parts(plan: Plan) -> Iterator[_Part]:
    """Each file is a task. On this machine a large one is streamed instead, by all threads."""
    samples = [number for number, sample in enumerate(plan.samples) for _ in sample.sources]
    sources, n_jobs = plan.sources, plan.study.threads
    n_values = len(plan.recipe.variables) + len(plan.extras)

    def is_task(file: tuple[int, int]) -> bool:
        source = sources[file[0]]
        if tasks.client() is not None:
            return source.path is not None or source.url is not None
        return source.n_rows * n_values <= _MOST_VALUES_IN_FLIGHT / thread_count(n_jobs)

    for as_tasks, files in groupby(enumerate(samples), is_task):
        if as_tasks:
            results = tasks.in_order(_read_file, list(files), plan, n_jobs=n_jobs)
            yield from chain.from_iterable(results)
        else:
            for file in files:
                yield from _FileReader(plan, *file).parts(n_jobs)


def _read_file(file: tuple[int, int], plan: Plan, n_jobs: int) -> list[_Part]:
    return list(_FileReader(plan, *file).parts(n_jobs))


def _flow(sample: OpenSample, of_chunks: list[list[CutStep]]) -> SampleFlow:
    steps = [
        CutStep(
            parts[0].name,
            sum(part.rows for part in parts),
            sum(part.sum_weights for part in parts),
            sum(part.sum_squared_weights for part in parts),
        )
        for parts in zip(*of_chunks, strict=True)
    ]
    return SampleFlow(
        name=sample.name,
        steps=steps,
        class_name=sample.settings.class_name or "",
        files=[source.name for source in sample.sources],
        scale=sample.scale,
    )


class _FileReader:
    def __init__(self, plan: Plan, source: int, sample: int) -> None:
        self._plan, self._source, self._sample = plan, plan.sources[source], plan.samples[sample]
        self._numbers = {SAMPLE: sample, SOURCE: source}
        self._recipe = plan.recipe_of(self._sample)
        self._extras = plan.extras | ({_OWN_CUT: self._sample.cut} if self._sample.cut else {})

    def parts(self, n_jobs: int | None) -> Iterator[_Part]:
        columns = self._recipe.columns(self._sample.weight, *self._extras.values())
        n_rows = self._recipe.chunk_rows(ROWS_PER_CHUNK)
        for chunk in self._source.chunks(columns, n_rows, n_jobs):
            try:
                yield self._passing(chunk)
            except HepmvaError as error:
                raise HepmvaError(f"In {self._source.name}: {error}") from None

    def _passing(self, chunk: Chunk) -> _Part:
        recipe, sample = self._recipe, self._sample
        rows = recipe.rows(
            chunk.columns,
            chunk.n_rows,
            chunk.first_entry,
            weight=sample.weight,
            extras=self._extras,
            extra_cut=sample.cut,
        )
        weights = sample.scale * (np.ones(len(rows)) if rows.weights is None else rows.weights)
        if (unusable := rows.passed & ~np.isfinite(weights)).any():
            raise HepmvaError(
                f"The weight is {weights[unusable][0]} in entry {rows.entries[unusable][0]}. "
                "Mend the weight, or cut such events away."
            )
        extras = dict(rows.extras)
        steps = [_step("all", weights)]
        if sample.cut:
            steps.append(_step(sample.cut.text, weights[passes(extras.pop(_OWN_CUT))]))
        if recipe.cut:
            steps.append(_step(recipe.cut.text, weights[rows.passed]))
        if rows.counts is not None:
            first_row = np.repeat(np.cumsum(rows.counts) - rows.counts, rows.counts)
            extras[OBJECT] = (np.arange(len(rows)) - first_row).astype(np.int32)
        if recipe.missing and len(self._plan.targets) == 1:  # -1 may be a marker and a class.
            extras[LABEL] = with_markers(self._plan.targets[0], chunk, rows)
        extras |= {name: np.full(len(rows), n, np.int32) for name, n in self._numbers.items()}
        passing = replace(rows, weights=weights, extras=extras).passing()
        n_marked = self._count_markers(chunk, rows)
        return _Part(self._numbers[SAMPLE], passing, steps, n_marked, chunk.n_rows)

    def _count_markers(self, chunk: Chunk, rows: Rows) -> Counter[tuple[str, float]]:
        recipe = self._recipe
        n_marked: Counter[tuple[str, float]] = Counter()
        for variable, values in zip(recipe.variables, rows.values, strict=True):
            markers = dict.fromkeys(recipe.missing + variable.missing)
            if markers and (missing := rows.passed & is_missing(values)).any():
                given = with_markers(variable.expression, chunk, rows)[missing]
                given = given[~is_missing(given)]
                for marker in markers:
                    marked = is_missing(without_markers(given, [marker]))
                    n_marked[variable.name, marker] += int(marked.sum())
        return n_marked


def with_markers(
    expression: Expression, chunk: Chunk, rows: Rows, rename: Mapping[str, str] | None = None
) -> NDArray:
    """Evaluate for the same rows, as if no marker were declared."""
    columns = evaluation.Chunk(chunk.columns, chunk.n_rows, chunk.first_entry, rename)
    values = expression.values(columns)
    if values.collection is not None:
        return values.flat
    return values.spread(None, chunk.n_rows)[rows.entries - chunk.first_entry]


def _step(name: str, weights: NDArray[np.float64]) -> CutStep:
    finite = weights[np.isfinite(weights)]  # Rows that a later cut removes may have no weight.
    return CutStep(name, len(weights), float(finite.sum()), float(np.square(finite).sum()))
