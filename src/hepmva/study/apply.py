"""Score files with a saved model: one output row per input row, in order, chunk by chunk."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hepmva import progress, tasks
from hepmva.compute.threads import thread_count, thread_map
from hepmva.data import ROWS_PER_CHUNK, Chunk, Source, find_event_key, open_sources, table_writer
from hepmva.data.writers import DEFAULT_TREE
from hepmva.deploy import Model, load
from hepmva.errors import HepmvaError
from hepmva.models.chain import Chain, Scores
from hepmva.study.destinations import plan_outputs
from hepmva.study.variations import Renames, resolve_variations

_MOST_CHUNKS_AT_ONCE = 4


class _Part(NamedTuple):
    """A chunk's output columns, and its counts as in `Applied`."""

    columns: dict[str, Any]
    n_events: int
    n_rows: int
    n_passed: int
    n_missing: Counter[str]


@dataclass
class Applied:
    """What `apply` wrote. Rows are objects for a per-object model; counts are of nominal rows.

    Attributes:
        n_missing: for each variable that was ever missing, in how many rows.
        variations: for each variation, the columns that it read instead of the nominal ones.
    """

    outputs: list[Path]
    variations: dict[str, Renames]
    columns: list[str] = field(default_factory=list)
    n_events: int = 0
    n_rows: int = 0
    n_passed: int = 0
    n_missing: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def count(self, part: _Part) -> None:
        self.columns = list(part.columns)
        self.n_events += part.n_events
        self.n_rows += part.n_rows
        self.n_passed += part.n_passed
        self.n_missing += part.n_missing

    def __str__(self) -> str:
        objects = "" if self.n_rows == self.n_events else f"{self.n_rows:,} objects in "
        more = f" and {len(self.outputs) - 1} more" if len(self.outputs) > 1 else ""
        lines = [
            f"Scored {objects}{self.n_events:,} events; {self.n_passed:,} pass the model's cut.",
            f"Wrote {self.outputs[0]}{more}, with {', '.join(self.columns)}.",
        ]
        for name, renames in self.variations.items():
            read = ", ".join(f"{varied} for {nominal}" for nominal, varied in renames.items())
            lines.append(f"Variation {name} reads {read or 'nothing new: it equals the nominal'}.")
        if self.n_missing:
            counts = [f"{name} ({count:,})" for name, count in self.n_missing.items()]
            rest = f" and {len(counts) - 8} more" if len(counts) > 8 else ""
            lines.append(f"Rows with a missing value: {', '.join(counts[:8])}{rest}.")
        return "\n".join([*lines, *self.notes])


def apply(
    model: Model | str | os.PathLike[str],
    inputs: Any,
    out: str | os.PathLike[str],
    *,
    tree: str | None = None,
    friends: Any = (),
    carry: str | Iterable[str] = (),
    variations: Mapping[str, Renames | None] | Iterable[str] = (),
    hypothesis: float | str | None = None,
    prefix: str = "",
    out_tree: str = DEFAULT_TREE,
    overwrite: bool = False,
    n_jobs: int | None = None,
    client: Any = None,
    rows_per_chunk: int = ROWS_PER_CHUNK,
) -> Applied:
    """Write the score of every row of ``inputs``, with its event key and whether it passes the cut.

    Args:
        model: a model file, or what `hepmva.load` gave.
        inputs: ``FILE[:TREE]``, a pattern, a table in memory, or a list of these.
        out: a ``.root``, ``.parquet`` or ``.csv`` file. With ``{stem}``, ``{folder}`` or ``{tree}``
            in it, each input gets its own.
        friends: files with further columns for the same rows, one per input.
        carry: input columns to copy, by name or by pattern.
        variations: by name, the column to read for each nominal one, such as
            ``{"jesUp": {"Jet_pt": "Jet_pt_jesUp"}}``. A bare name takes every ``<column>_<name>``.
        hypothesis: for a parameterised model, the value to score at, or a column that holds it.
        prefix: goes before the names of the model's columns, to tell several models apart.
        out_tree: the name of the TTree in a ROOT output.
        overwrite: replace a table that `apply` did not write. Inputs are never replaced.
        client: a Dask client, or a scheduler's address, whose workers do the scoring.
    """
    n_jobs = thread_count(n_jobs)
    model_files = [Path(model).expanduser()] if isinstance(model, str | os.PathLike) else []
    loaded = load(model_files[0]) if model_files else model
    if not isinstance(loaded, Model):
        raise HepmvaError("Give a model file, or what hepmva.load gave. Save an estimator first.")
    if not re.fullmatch(r"\w*", prefix, re.ASCII):
        raise HepmvaError(f"The prefix {prefix!r} may hold only letters, digits and underscores.")
    chain = _at_hypothesis(loaded, hypothesis).chain
    rows_per_chunk = chain.recipe.chunk_rows(rows_per_chunk)
    sources = open_sources(inputs, tree, friends)
    outputs = plan_outputs(out, sources, model_files, overwrite)
    renames = resolve_variations(variations, chain.recipe, sources)
    patterns = [carry] if isinstance(carry, str) else list(carry)
    jobs = [_Job(chain, path, group, patterns, renames, prefix) for path, group in outputs.items()]

    applied = Applied(list(outputs), renames, notes=_notes(chain, prefix))
    n_events = sum(source.n_rows for source in sources)
    with tasks.on_cluster(client), progress.task("Scoring", n_events) as advance:
        scored = _scored_sources(jobs, rows_per_chunk, n_jobs)
        for job in jobs:
            with table_writer(job.path, out_tree) as write:
                for source, parts in zip(job.sources, scored, strict=False):
                    for part in parts:
                        with _naming(source):
                            write(part.columns)
                        applied.count(part)
                        advance(part.n_events)
    return applied


def _scored_sources(
    jobs: Sequence["_Job"], rows_per_chunk: int, n_jobs: int
) -> Iterator[Iterable[_Part]]:
    """Yield the parts of each input in turn. A worker reads a whole input, and returns its own."""
    if tasks.client() is None:
        return (job.parts(source, rows_per_chunk, n_jobs) for job in jobs for source in job.sources)
    places = [(number, at) for number, job in enumerate(jobs) for at in range(len(job.sources))]
    return tasks.in_order(_all_parts, places, jobs, rows_per_chunk)


def _all_parts(
    place: tuple[int, int], jobs: Sequence["_Job"], rows_per_chunk: int, n_jobs: int
) -> list[_Part]:
    job = jobs[place[0]]
    return list(job.parts(job.sources[place[1]], rows_per_chunk, n_jobs))


@contextmanager
def _naming(source: Source) -> Iterator[None]:
    try:
        yield
    except HepmvaError as error:
        raise HepmvaError(f"In {source.name}: {error}") from error


def _at_hypothesis(model: Model, value: float | str | None) -> Model:
    """A background file's own column of that name would hold 0, and give meaningless scores."""
    if value is not None:
        return model.at(value)
    name = model.chain.recipe.hypothesis
    if any(v.name == name and v.expression.columns for v in model.chain.recipe.variables):
        raise HepmvaError(
            f"This model is parameterised by {name}. Say at which value to score: --hypothesis 500."
        )
    return model


class _Job:
    """One output file. Making it checks every input's columns, before any work is done."""

    def __init__(
        self,
        chain: Chain,
        path: Path,
        sources: Sequence[Source],
        carry: Sequence[str],
        variations: Mapping[str, Renames],
        prefix: str,
    ) -> None:
        self.chain, self.path, self.variations, self.prefix = chain, path, variations, prefix
        self.keys = _key_columns(chain, sources)
        self.copied = list(dict.fromkeys([*self.keys, *_matching(carry, sources)]))
        views = [None, *variations.values()]
        inputs = [name for rename in views for name in chain.recipe.columns(rename=rename)]
        self.needed = [*inputs, *self.copied]
        for source in sources:
            source.require(self.needed)
        # An empty input would only guess the types of the columns.
        self.sources = [source for source in sources if source.n_rows] or sources[:1]

    def parts(self, source: Source, rows_per_chunk: int, n_jobs: int) -> Iterator[_Part]:
        """Score a few chunks side by side: making one's matrix keeps only one thread busy."""
        chunks = source.chunks(self.needed, rows_per_chunk, n_jobs)
        while some := list(islice(chunks, min(n_jobs, _MOST_CHUNKS_AT_ONCE))):
            with _naming(source):
                parts = thread_map(partial(self._score, n_jobs=n_jobs // len(some)), some, n_jobs)
            del some
            yield from parts

    def _score(self, chunk: Chunk, n_jobs: int) -> _Part:
        columns = {name: self._widened(name, chunk.columns[name]) for name in self.copied}
        results = {}
        for variation, rename in {"": None, **self.variations}.items():
            results[variation] = scores = self.chain.apply(
                chunk.columns, chunk.n_rows, chunk.first_entry, rename=rename, n_jobs=n_jobs
            )
            for name, values in _named_results(self.chain, scores, is_nominal=not variation):
                name = self.prefix + name + (f"_{variation}" if variation else "")
                if self.path.suffix.lower() == ".root":  # So that a formula can name the branch.
                    name = re.sub(r"\W", "_", name)
                if name in columns:
                    raise HepmvaError(
                        f"The output would have two columns named {name!r}. Give a prefix, "
                        "carry fewer columns, or rename the variation."
                    )
                columns[name] = scores.by_event(values)
        passed, n_missing = results[""].passed, Counter(results[""].n_missing)
        return _Part(columns, chunk.n_rows, len(passed), int(np.count_nonzero(passed)), n_missing)

    def _widened(self, name: str, values: Any) -> Any:
        """Leave room for a later input that stores this column in a wider type."""
        if len(self.sources) == 1 or not isinstance(values, np.ndarray):
            return values
        if values.dtype.kind not in "iu":
            return values
        if name not in self.keys and any(s.columns[name].kind == "float" for s in self.sources):
            return values.astype(np.float64)
        return values.astype(values.dtype.kind + "8", copy=False)


def _named_results(chain: Chain, scores: Scores, is_nominal: bool) -> Iterable[tuple[str, Any]]:
    yield "passed", scores.passed
    if is_nominal and scores.in_training is not None:
        yield "in_training", scores.in_training
    n_scores = 1 if scores.score.ndim == 1 else scores.score.shape[1]
    score_names = chain.score_names(n_scores)
    for name, values in [("score", scores.score), *scores.extras.items()]:
        columns = [values] if values.ndim == 1 else list(np.ascontiguousarray(values.T))
        if len(columns) == n_scores:
            suffixes = [score_name.removeprefix("score") for score_name in score_names]
        else:
            suffixes = [f"_{i}" if len(columns) > 1 else "" for i in range(len(columns))]
        yield from zip([name + suffix for suffix in suffixes], columns, strict=True)


def _key_columns(chain: Chain, sources: Sequence[Source]) -> list[str]:
    """Return the model's event key; or else the inputs' own, by which friends are checked."""
    if names := [name for part in chain.recipe.folds.expressions for name in part.columns]:
        return names
    key = find_event_key(sources[0].columns)
    return [key] if key and all(key in source.columns for source in sources) else []


def _matching(patterns: Sequence[str], sources: Sequence[Source]) -> list[str]:
    """Expand patterns. One that matches nothing stays, to be reported as an absent column."""
    known = {name: column for source in sources for name, column in source.columns.items()}
    readable = [name for name, column in known.items() if column.kind != "other"]
    names = []
    for pattern in patterns:
        matches = [] if pattern in known else [n for n in readable if fnmatchcase(n, pattern)]
        names += matches or [pattern]
    return names


def _notes(chain: Chain, prefix: str) -> list[str]:
    folds = chain.recipe.folds
    notes = []
    if folds.holdout is not None:
        notes.append(
            f"This model was trained on those events of its own samples that have {prefix}"
            "in_training set. Leave those out of a fit, or train with folds."
        )
    if folds.divides and not folds.expressions:
        notes.append(
            "This model has no event key, so an event's fold follows from its inputs. Score a "
            "systematic variation from renamed branches; one in its own tree needs a keyed model."
        )
    return notes
