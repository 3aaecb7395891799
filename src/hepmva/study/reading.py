"""Reading a study's samples, once for all methods and folds."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hepmva import progress
from hepmva.data import ROWS_PER_CHUNK, Chunk, Source
from hepmva.errors import HepmvaError
from hepmva.expressions import Expression, evaluation, passes
from hepmva.expressions.operators import is_missing
from hepmva.expressions.values import without_markers
from hepmva.models.rows import Rows
from hepmva.study.outcome import CutStep, SampleFlow
from hepmva.study.plan import OpenSample, Plan

# Further columns of `Rows.extras`. No expression has such a text.
SAMPLE, SOURCE, OBJECT, LABEL, _OWN_CUT = "#sample", "#source", "#object", "#label", "#cut"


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
        return replace(self, rows=self.rows.where(chosen), flows=flows)


def read_samples(plan: Plan) -> Reading:
    """Read the needed columns in chunks, and keep the rows that pass the cuts and have a weight."""
    parts: list[Rows] = []
    flows = []
    n_marked: Counter[tuple[str, float]] = Counter()
    with progress.task("Reading", sum(source.n_rows for source in plan.sources)) as advance:
        first_source = 0
        for number, sample in enumerate(plan.samples):
            reader = _SampleReader(plan, sample, n_marked, advance)
            for place, source in enumerate(sample.sources, first_source):
                parts += reader.read(source, {SAMPLE: number, SOURCE: place})
            first_source += len(sample.sources)
            flows.append(reader.flow())
    reading = Reading(Rows.concatenate(parts, plan.recipe.names), flows, n_marked)
    for flow in flows:
        if flow.steps[-1].rows and not flow.steps[-1].sum_squared_weights:
            raise HepmvaError(
                f"Every weight of sample {flow.name!r} is 0. Give it a weight of its own; for "
                'collision data, weight = "1".'
            )
    if len(reading.rows) == 0:
        raise HepmvaError("No row is left to train on. Check the files, and loosen the cuts.")
    return reading.keep(reading.weights != 0, "weight is not 0")


class _SampleReader:
    def __init__(
        self,
        plan: Plan,
        sample: OpenSample,
        n_marked: Counter[tuple[str, float]],
        advance: Callable[[int], None],
    ) -> None:
        self._plan, self._sample, self._n_marked, self._advance = plan, sample, n_marked, advance
        self._recipe = plan.recipe_of(sample)
        self._extras = plan.extras | ({_OWN_CUT: sample.cut} if sample.cut else {})
        self._steps: list[list[CutStep]] = []

    def read(self, source: Source, constants: dict[str, int]) -> list[Rows]:
        """Return the passing rows of each chunk, with these further constant columns."""
        columns = self._recipe.columns(self._sample.weight, *self._extras.values())
        parts = []
        n_rows = self._recipe.chunk_rows(ROWS_PER_CHUNK)
        for chunk in source.chunks(columns, n_rows, self._plan.study.threads):
            try:
                rows = self._passing(chunk)
            except HepmvaError as error:
                raise HepmvaError(f"In {source.name}: {error}") from None
            added = {name: np.full(len(rows), n, np.int32) for name, n in constants.items()}
            parts.append(replace(rows, extras=rows.extras | added))
            self._advance(chunk.n_rows)
        return parts

    def flow(self) -> SampleFlow:
        steps = [
            CutStep(
                parts[0].name,
                sum(part.rows for part in parts),
                sum(part.sum_weights for part in parts),
                sum(part.sum_squared_weights for part in parts),
            )
            for parts in zip(*self._steps, strict=True)
        ]
        return SampleFlow(
            name=self._sample.name,
            steps=steps,
            class_name=self._sample.settings.class_name or "",
            files=[source.name for source in self._sample.sources],
            scale=self._sample.scale,
        )

    def _passing(self, chunk: Chunk) -> Rows:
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
        self._steps.append(steps)
        if rows.counts is not None:
            first_row = np.repeat(np.cumsum(rows.counts) - rows.counts, rows.counts)
            extras[OBJECT] = (np.arange(len(rows)) - first_row).astype(np.int32)
        if recipe.missing and len(self._plan.targets) == 1:  # -1 may be a marker and a class.
            extras[LABEL] = with_markers(self._plan.targets[0], chunk, rows)
        self._count_markers(chunk, rows)
        return replace(rows, weights=weights, extras=extras).passing()

    def _count_markers(self, chunk: Chunk, rows: Rows) -> None:
        recipe = self._recipe
        for variable, values in zip(recipe.variables, rows.values, strict=True):
            markers = dict.fromkeys(recipe.missing + variable.missing)
            if markers and (missing := rows.passed & is_missing(values)).any():
                given = with_markers(variable.expression, chunk, rows)[missing]
                given = given[~is_missing(given)]
                for marker in markers:
                    marked = is_missing(without_markers(given, [marker]))
                    self._n_marked[variable.name, marker] += int(marked.sum())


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
