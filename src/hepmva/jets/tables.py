"""From files of particles to one table of jets, chunk by chunk."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from hepmva import progress, tasks
from hepmva.compute.hashing import hash_rows
from hepmva.data import atomic_path, find_event_key, list_tables, table_writer
from hepmva.data.source import Arrays
from hepmva.data.writers import output_format
from hepmva.errors import HepmvaError
from hepmva.jets.clustering import cluster, constituents, exclusive_jets
from hepmva.jets.features import describe
from hepmva.jets.inputs import Input, open_inputs
from hepmva.jets.lists import BadParticleError
from hepmva.jets.options import number, whole_number
from hepmva.jets.records import EventChunk

TREE = "Jets"
_LIST_PREFIX = "Particle_"
_AXIS = ("pt", "eta", "phi")
_SIGNATURE = {"rank", "tau21", "softdrop_mass"}


@dataclass(frozen=True, kw_only=True)
class JetSettings:
    """How to find, select and describe jets. These are the flags of ``hepmva jets``."""

    algorithm: str = "antikt"
    R: float = 0.4
    p: float | None = None
    recombination: str = "E"
    n_jets: int | None = None
    min_pt: float = 20.0
    max_eta: float | None = None
    leading: int | None = None
    groom: str = "none"
    n_pixels: int = 25


@dataclass(frozen=True)
class Written:
    """What `write_jets` did. It prints as the command's last words."""

    path: Path
    n_events: int
    n_jets: int
    particles: str
    n_left_out: int

    def __str__(self) -> str:
        hint = "" if self.n_jets else " No jet passed: check --min-pt and the particles' units."
        if self.n_left_out:
            hint += f" Particles left out for a negative energy: {self.n_left_out:,}."
        return (
            f"Wrote {self.n_jets:,} jets of {self.n_events:,} events to {self.path}, "
            f"from {self.particles}.{hint}"
        )


def write_jets(
    files: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    settings: JetSettings | None = None,
    *,
    particles: str | Sequence[str] = (),
    carry: Sequence[str] = (),
    keep_invisible: bool = False,
    overwrite: bool = False,
    n_jobs: int | None = None,
    client: Any = None,
) -> Written:
    """Cluster the events of ROOT, Parquet, HepMC or LHE files, and write one row per jet.

    With ``client``, a Dask client or a scheduler's address, its workers do the clustering.
    """
    specs = [files] if isinstance(files, str | os.PathLike) else files
    path, settings = Path(out).expanduser(), settings or JetSettings()
    output_format(path)
    no_events = EventChunk(ak.Array([[]])[:0], {})
    jet_rows(no_events, 0, settings, n_jobs)  # Refuses bad settings before any file is read.
    collections = [particles] if isinstance(particles, str) else particles
    inputs = open_inputs([os.fspath(spec) for spec in specs], collections, carry, keep_invisible)
    _check_output(path, inputs, overwrite)
    n_events = n_jets = n_left_out = 0
    with (
        tasks.on_cluster(client),
        _writer(path) as write,
        progress.task("Clustering events") as advance,
    ):
        parts = tasks.in_order(_part, _placed_chunks(inputs), settings, n_jobs=n_jobs, at_once=1)
        for rows, n_in_chunk, n_negative in parts:
            write(rows)
            advance(n_in_chunk)
            n_events += n_in_chunk
            n_jets += len(rows["rank"])
            n_left_out += n_negative
        if n_events == 0:
            raise HepmvaError(f"{inputs[0].name} holds no events.")
    return Written(path, n_events, n_jets, inputs[0].description, n_left_out)


def _placed_chunks(inputs: Sequence[Input]) -> Iterator[tuple[str, int, EventChunk]]:
    """Yield each chunk after its file's name and its first entry."""
    for source in inputs:
        entry = 0
        try:
            for chunk in source.chunks:
                yield source.name, entry, chunk
                entry += len(chunk.particles)
        except BadParticleError as error:  # From joining several collections.
            raise _in_file(error, source.name, entry) from None


def _in_file(error: BadParticleError, name: str, first_entry: int) -> HepmvaError:
    entry = first_entry + error.place[0]
    return HepmvaError(f"Entry {entry} of {name} has a particle with {error.values}. {error.CURE}")


def _part(
    placed: tuple[str, int, EventChunk], settings: JetSettings, n_jobs: int
) -> tuple[Arrays, int, int]:
    """Return a chunk's jets, its number of events, and that of the particles left out."""
    name, entry, chunk = placed
    try:
        return jet_rows(chunk, entry, settings, n_jobs), len(chunk.particles), chunk.n_left_out
    except BadParticleError as error:
        raise _in_file(error, name, entry) from None


def jet_rows(
    chunk: EventChunk, first_entry: int, settings: JetSettings, n_jobs: int | None
) -> Arrays:
    """Return the table's rows for these events."""
    particles, per_event = chunk.particles, dict(chunk.columns)
    per_event.setdefault("entry", first_entry + np.arange(len(particles)))
    definition = particles, settings.algorithm, settings.R
    options: Arrays = {"p": settings.p, "recombination": settings.recombination, "n_jobs": n_jobs}
    if settings.n_jets is None:
        found = cluster(*definition, min_pt=settings.min_pt, **options)
    else:
        exclusive = exclusive_jets(*definition, n_jets=settings.n_jets, **options)
        found, per_event["too_few"] = exclusive.jets, ak.to_numpy(exclusive.too_few)
    if settings.max_eta is not None:
        found = found[abs(found.eta) < number("max_eta", settings.max_eta)]
    if settings.leading is not None:
        found = found[:, : whole_number("leading", settings.leading)]
    if find_event_key(per_event) is None:
        per_event = {"event": _fingerprints(particles)} | per_event

    counts = ak.to_numpy(ak.num(found))
    rows = {"rank": (np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts))}
    inside = constituents(particles, found)
    R, groom = settings.R, settings.groom
    rows |= describe(inside, R, groom=groom, n_pixels=settings.n_pixels, n_jobs=n_jobs)
    with np.errstate(all="ignore"):  # A winner-takes-all axis is not that of the constituents' sum.
        rows |= {name: ak.to_numpy(ak.flatten(getattr(found, name))) for name in _AXIS}
    if clashes := per_event.keys() & rows.keys():
        raise HepmvaError(f"The column {min(clashes)!r} cannot be carried: jets have their own.")
    return {name: np.repeat(values, counts) for name, values in per_event.items()} | rows


def _fingerprints(particles: ak.Array) -> np.ndarray:
    """Return keys that, unlike row numbers, survive the splitting and merging of files."""
    ends = [ak.firsts(part) for part in (particles[:, :1], particles[:, -1:])]
    values = [ak.to_numpy(ak.fill_none(end[f], 0.0)) for end in ends for f in particles.fields]
    keys = hash_rows(np.reshape(values, (len(values), len(particles))).T)
    return (keys >> np.uint64(1)).astype(np.int64)


def _check_output(path: Path, inputs: Sequence[Input], overwrite: bool) -> None:
    if not (existing := path.resolve()).is_file():
        return
    if any(source.path and source.path.samefile(existing) for source in inputs):
        raise HepmvaError(f"Writing {path} would overwrite an input. Choose another output.")
    try:
        is_earlier_output = all(
            table.columns.keys() >= _SIGNATURE for table in list_tables(existing)
        )
    except HepmvaError:
        is_earlier_output = existing.stat().st_size == 0
    if not (is_earlier_output or overwrite):
        raise HepmvaError(
            f"{path} exists and is not an earlier table of jets. Choose another output, or ask "
            "for it to be replaced with --overwrite."
        )


def _writer(path: Path) -> AbstractContextManager[Callable[[Arrays], None]]:
    return _root_writer(path) if path.suffix.lower() == ".root" else _other_writer(path)


@contextmanager
def _other_writer(path: Path) -> Iterator[Callable[[Arrays], None]]:
    holds_lists = path.suffix.lower() != ".csv"
    with table_writer(path) as write:
        yield lambda rows: write({n: c for n, c in rows.items() if holds_lists or c.ndim == 1})


@contextmanager
def _root_writer(path: Path) -> Iterator[Callable[[Arrays], None]]:
    compression = uproot.ZSTD(1)
    with (
        atomic_path(path) as temporary,
        temporary.open("w+b") as raw,
        uproot.recreate(raw, compression=compression) as file,
    ):
        trees: list[Any] = []
        types: Arrays = {}

        def write(rows: Arrays) -> None:
            branches = as_branches(rows)
            if not trees:
                types.update(branch_types(branches))
                trees.append(file.mktree(TREE, types))
            if branch_types(branches) != types:
                raise HepmvaError(
                    "The inputs differ in their columns or in the types of these. Write one output "
                    "per input."
                )
            if len(rows["rank"]):
                trees[0].extend(branches)

        yield write


def as_branches(rows: Arrays) -> Arrays:
    """Prepare jets for a TTree: the lists share one counter, and images keep their shape."""
    lists = {n.removeprefix(_LIST_PREFIX): c for n, c in rows.items() if isinstance(c, ak.Array)}
    branches = {name: column for name, column in rows.items() if not isinstance(column, ak.Array)}
    if texts := [name for name, column in branches.items() if column.dtype == object]:
        raise HepmvaError(f"The column {texts[0]!r} holds text. Write a .parquet file instead.")
    return branches | {_LIST_PREFIX[:-1]: ak.zip(lists)}


def branch_types(branches: Arrays) -> Arrays:
    return {
        name: c.type.content if isinstance(c, ak.Array) else np.dtype((c.dtype, c.shape[1:]))
        for name, c in branches.items()
    }
