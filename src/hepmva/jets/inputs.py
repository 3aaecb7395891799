"""Finding the particles in a user's files, and reading them in chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import awkward as ak
import numpy as np

from hepmva.data import (
    Source,
    find_event_key,
    looks_like_identifier,
    looks_like_weight,
    open_sources,
)
from hepmva.data.opening import expand
from hepmva.errors import HepmvaError, suggest
from hepmva.jets.lists import as_array, momentum_fields
from hepmva.jets.records import (
    EVENTS_PER_CHUNK,
    PARTICLES_PER_CHUNK,
    EventChunk,
    is_event_record,
    is_final,
    record_chunks,
)

_PEEKED_EVENTS = 50


@dataclass(frozen=True)
class Input:
    """A file's events, still unread. ``description`` says which particles they hold."""

    name: str
    path: Path | None
    description: str
    chunks: Iterator[EventChunk] = field(repr=False)


def open_inputs(
    specs: Sequence[str], collection: str | None, carry: Sequence[str], keep_invisible: bool
) -> list[Input]:
    """Open every ``FILE[:TREE]`` or pattern. They are all tables, or all event records."""
    locations = [location for spec in specs for location in expand(spec)[0]]
    paths = [Path(location) for location in locations if is_event_record(location)]
    if not paths:
        sources = open_sources(list(specs))
        return [_table_input(source, collection, carry, keep_invisible) for source in sources]
    if len(paths) < len(locations) or collection or carry:
        raise HepmvaError(
            f"{paths[0]} is an event record, with no columns to choose. Give it without tables, "
            "--particles and --carry."
        )
    if len({path.resolve() for path in paths}) < len(paths):
        raise HepmvaError("A file is named twice, which would count its events twice.")
    final = _final_state(keep_invisible)
    return [Input(str(p), p, final, record_chunks(p, keep_invisible)) for p in paths]


def _table_input(
    source: Source, wanted: str | None, carry: Sequence[str], keep_invisible: bool
) -> Input:
    collection, members = _choose_collection(source, wanted)
    coordinates = {c: members[name] for c, name in (momentum_fields(members) or {}).items()}
    lower = {name.lower(): column for name, column in members.items()}
    status, code = lower.get("status"), lower.get("pdgid") or lower.get("pid")
    truth = [status, code] if status and code else []
    carried = _carried(source, carry)

    def chunks() -> Iterator[EventChunk]:
        first = next(source.chunks(coordinates.values(), _PEEKED_EVENTS))
        usual = ak.count(next(iter(first.columns.values()))) / max(first.n_rows, 1)
        rows = min(EVENTS_PER_CHUNK, 1 + int(PARTICLES_PER_CHUNK / (usual + 1)))
        for chunk in source.chunks([*coordinates.values(), *truth, *carried], rows):
            particles = as_array({c: chunk.columns[name] for c, name in coordinates.items()})
            if truth:
                statuses, codes = (chunk.columns[name] for name in truth)
                particles = particles[is_final(statuses, codes, keep_invisible)]
            yield EventChunk(particles, {name: np.asarray(chunk.columns[name]) for name in carried})

    description = f"the collection {collection!r}" if collection else "the particles"
    if truth:
        description = f"{_final_state(keep_invisible)} of {description}"
    return Input(source.name, source.path, description, chunks())


def _choose_collection(source: Source, wanted: str | None) -> tuple[str, dict[str, str]]:
    """Return a collection's name and its columns, each by what follows the shared prefix."""
    lists = [name for name, c in source.columns.items() if c.depth == 1 and c.is_numeric]
    found = {}
    for prefix in (name[:-2] for name in lists if name.lower().endswith(("px", "pt"))):
        members = {name.removeprefix(prefix): name for name in lists if name.startswith(prefix)}
        if momentum_fields(members):
            found[prefix.rstrip("._")] = members
    if not found:
        raise HepmvaError(
            f"{source.name} has no lists of particles. Each event needs lists named like "
            "Particle_px, _py, _pz and _E, or _pt, _eta, _phi and _mass."
        )
    if wanted is None and len(found) > 1:
        raise HepmvaError(
            f"{source.name} has several collections: {', '.join(found)}. Name one with --particles."
        )
    name = next(iter(found)) if wanted is None else wanted.rstrip("._")
    if name not in found:
        raise HepmvaError(f"{source.name} has no collection {wanted!r}. {suggest(name, found)}")
    return name, found[name]


def _carried(source: Source, patterns: Sequence[str]) -> list[str]:
    """Return the event's key, identifiers and weights, and the columns that were asked for."""
    flat = [
        n for n, column in source.columns.items() if column.depth == 0 and column.kind != "other"
    ]
    key = find_event_key(source.columns)
    names = [n for n in flat if n == key or looks_like_weight(n) or looks_like_identifier(n)]
    for pattern in patterns:
        if not (matches := [n for n in flat if n == pattern or fnmatchcase(n, pattern)]):
            raise HepmvaError(
                f"{source.name} has no column {pattern!r} with one value per event. "
                f"{suggest(pattern, flat)}"
            )
        names += matches
    return list(dict.fromkeys(names))


def _final_state(keep_invisible: bool) -> str:
    return "the final-state particles" if keep_invisible else "the visible final-state particles"
