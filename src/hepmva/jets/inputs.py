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
from hepmva.data.source import Arrays
from hepmva.errors import HepmvaError, suggest
from hepmva.jets.lists import as_array, joined, momentum_fields
from hepmva.jets.records import (
    EVENTS_PER_CHUNK,
    PARTICLES_PER_CHUNK,
    EventChunk,
    is_event_record,
    is_final,
    record_chunks,
)

_PEEKED_EVENTS = 50
# Delphes stores these as lists of one.
_DELPHES_COLUMNS = {"event": "Event.Number", "weight": "Event.Weight"}


@dataclass(frozen=True)
class Input:
    """A file's events, still unread. ``description`` says which particles they hold."""

    name: str
    path: Path | None
    description: str
    chunks: Iterator[EventChunk] = field(repr=False)


@dataclass(frozen=True)
class _Collection:
    """The columns of one kind of particle. ``truth`` is a generator's status and PDG code."""

    name: str
    coordinates: dict[str, str]
    truth: list[str]

    @property
    def is_massless(self) -> bool:
        return len(self.coordinates) == 3

    def particles(self, columns: Arrays, keep_invisible: bool) -> ak.Array:
        lists = {coordinate: columns[name] for coordinate, name in self.coordinates.items()}
        if self.is_massless:
            lists["mass"] = ak.zeros_like(lists["pt"])
        if not self.truth:
            return as_array(lists)
        statuses, codes = (columns[name] for name in self.truth)
        return as_array(lists)[is_final(statuses, codes, keep_invisible)]

    def description(self, keep_invisible: bool) -> str:
        text = f"the collection {self.name!r}" if self.name else "the particles"
        if self.truth:
            text = f"{_final_state(keep_invisible)} of {text}"
        return f"{text} (as massless)" if self.is_massless else text


def open_inputs(
    specs: Sequence[str], collections: Sequence[str], carry: Sequence[str], keep_invisible: bool
) -> list[Input]:
    """Open every ``FILE[:TREE]`` or pattern. They are all tables, or all event records."""
    locations = [location for spec in specs for location in expand(spec)[0]]
    paths = [Path(location) for location in locations if is_event_record(location)]
    if not paths:
        sources = open_sources(list(specs))
        return [_table_input(source, collections, carry, keep_invisible) for source in sources]
    if len(paths) < len(locations) or collections or carry:
        raise HepmvaError(
            f"{paths[0]} is an event record, with no columns to choose. Give it without tables, "
            "--particles and --carry."
        )
    if len({path.resolve() for path in paths}) < len(paths):
        raise HepmvaError("A file is named twice, which would count its events twice.")
    final = _final_state(keep_invisible)
    return [Input(str(p), p, final, record_chunks(p, keep_invisible)) for p in paths]


def _table_input(
    source: Source, wanted: Sequence[str], carry: Sequence[str], keep_invisible: bool
) -> Input:
    chosen, carried = _choose_collections(source, wanted), _carried(source, carry)
    lists = [name for one in chosen for name in (*one.coordinates.values(), *one.truth)]
    pts = [next(iter(one.coordinates.values())) for one in chosen]
    singles = {new: name for new, name in _DELPHES_COLUMNS.items() if name in source.columns}

    def chunks() -> Iterator[EventChunk]:
        first = next(source.chunks(pts, _PEEKED_EVENTS))
        usual = sum(map(ak.count, first.columns.values())) / max(first.n_rows, 1)
        rows = min(EVENTS_PER_CHUNK, 1 + int(PARTICLES_PER_CHUNK / (usual + 1)))
        for chunk in source.chunks([*lists, *carried, *singles.values()], rows):
            parts = [one.particles(chunk.columns, keep_invisible) for one in chosen]
            columns = {
                new: ak.to_numpy(ak.flatten(chunk.columns[name]))
                for new, name in singles.items()
                if ak.all(ak.num(chunk.columns[name]) == 1)
            }
            columns |= {name: np.asarray(chunk.columns[name]) for name in carried}
            yield EventChunk(parts[0] if len(parts) == 1 else joined(parts), columns)

    description = " and ".join(one.description(keep_invisible) for one in chosen)
    return Input(source.name, source.path, description, chunks())


def _choose_collections(source: Source, wanted: Sequence[str]) -> list[_Collection]:
    found = {one.name: one for one in _collections(source)}
    if not found:
        raise HepmvaError(
            f"{source.name} has no lists of particles. Each event needs lists named like "
            "Particle_px, _py, _pz and _E, or _pt, _eta, _phi and _mass."
        )
    if not wanted and len(found) > 1:
        raise HepmvaError(
            f"{source.name} has several collections: {', '.join(found)}. Name one with --particles."
        )
    names = list(dict.fromkeys(name.rstrip("._") for name in wanted or found))
    for name in names:
        if name not in found:
            raise HepmvaError(f"{source.name} has no collection {name!r}. {suggest(name, found)}")
    return [found[name] for name in names]


def _collections(source: Source) -> Iterator[_Collection]:
    """Yield each set of lists that share a prefix and make up momenta."""
    lists = [name for name, c in source.columns.items() if c.depth == 1 and c.is_numeric]
    for prefix in (name[:-2] for name in lists if name.lower().endswith(("px", "pt", "et"))):
        members = {n.removeprefix(prefix).lower(): n for n in lists if n.startswith(prefix)}
        spelt = momentum_fields(members)
        if spelt is None:  # Tracks and calorimeter towers often come without a mass.
            spelt = {"pt": "pt" if "pt" in members else "et", "eta": "eta", "phi": "phi"}
        if members.keys() >= set(spelt.values()):
            status, code = members.get("status"), members.get("pdgid") or members.get("pid")
            coordinates = {coordinate: members[name] for coordinate, name in spelt.items()}
            truth = [status, code] if status and code else []
            yield _Collection(prefix.rstrip("._"), coordinates, truth)


def _carried(source: Source, patterns: Sequence[str]) -> list[str]:
    """Return the event's key, identifiers and weights, and the columns that were asked for."""
    flat = [
        n for n, column in source.columns.items() if column.depth == 0 and column.kind != "other"
    ]
    key = find_event_key(source.columns)
    names = [n for n in flat if n == key or looks_like_weight(n) or looks_like_identifier(n)]
    counters = {f"n{name}" for name, column in source.columns.items() if column.depth}
    names = [name for name in names if name not in counters]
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
