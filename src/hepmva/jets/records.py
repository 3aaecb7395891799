"""The final-state particles of generators' event records: HepMC and Les Houches (LHE)."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import fsspec
import numpy as np
from numpy.typing import NDArray

from hepmva.data.source import Arrays, reading
from hepmva.errors import HepmvaError
from hepmva.jets.lists import CARTESIAN

PARTICLES_PER_CHUNK = 200_000
EVENTS_PER_CHUNK = 5_000
# Neutrinos, the lightest neutralino, and the gravitino.
INVISIBLE = (12, 14, 16, 1000022, 1000039)
_NAME = re.compile(r"\.(hepmc[23]?|lhef?)(\.\d+)?(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)


class EventChunk(NamedTuple):
    """Each event's particles, and its own columns, such as its number and weight."""

    particles: ak.Array
    columns: Arrays
    n_left_out: int = 0  # Particles of negative energy.


class _Event(NamedTuple):
    rows: NDArray  # px, py, pz, E, PDG code and status.
    columns: dict[str, Any]


def is_event_record(location: Path | str) -> bool:
    return isinstance(location, Path) and bool(_NAME.search(location.name))


def is_final(status: Any, pdg_code: Any, keep_invisible: bool) -> Any:
    chosen = status == 1
    for code in () if keep_invisible else INVISIBLE:
        chosen = chosen & (abs(pdg_code) != code)
    return chosen


def record_chunks(path: Path, keep_invisible: bool = False) -> Iterator[EventChunk]:
    """Yield momenta in GeV, with the first weight and, from HepMC, the event number."""
    named = _NAME.search(path.name)
    read = _lhe_events if named and named[1].lower().startswith("lhe") else _hepmc_events
    held: list[_Event] = []
    n_particles = 0
    with reading(str(path)):
        for rows, columns in read(path):
            held.append(_Event(rows[is_final(rows[:, 5], rows[:, 4], keep_invisible)], columns))
            n_particles += len(held[-1].rows)
            if n_particles >= PARTICLES_PER_CHUNK or len(held) == EVENTS_PER_CHUNK:
                yield _joined(held)
                held, n_particles = [], 0
    if held:
        yield _joined(held)


def _joined(events: list[_Event]) -> EventChunk:
    rows = np.concatenate([event.rows for event in events])
    flat = ak.zip(dict(zip(CARTESIAN, rows.T[:4].copy(), strict=True)))
    columns = {name: np.array([e.columns[name] for e in events]) for name in events[0].columns}
    particles = ak.unflatten(flat, [len(event.rows) for event in events])
    # MadGraph at NLO now and then gives one to a very soft parton. A NaN stays, to be refused.
    is_negative = particles["E"] < 0
    return EventChunk(particles[~is_negative], columns, int(ak.sum(is_negative)))


def _hepmc_events(path: Path) -> Iterator[_Event]:
    pyhepmc = _library("pyhepmc")
    n_announced, n_read = _count_hepmc_events(path), 0
    with _opened(path) as stream, pyhepmc.open(stream) as file:
        for event in file:
            event.set_units(pyhepmc.Units.GEV, pyhepmc.Units.MM)
            found = event.numpy.particles
            rows = np.transpose([found.px, found.py, found.pz, found.e, found.pid, found.status])
            weight = event.weights[0] if len(event.weights) else 1.0
            yield _Event(rows, {"event": event.event_number, "weight": weight})
            n_read += 1
    if n_read != n_announced:
        raise HepmvaError(
            f"{path} is damaged after {n_read:,} of {n_announced:,} events. Copy or make it again."
        )


def _count_hepmc_events(path: Path) -> int:
    """HepMC's reader takes damage for the end of the file, so a count must tell them apart."""
    n_events, line = 0, b""
    with _opened(path) as stream:
        is_hepmc = b"HepMC::" in stream.read(256)
        stream.seek(0)
        for line in stream if is_hepmc else ():
            n_events += line.startswith(b"E ")
    # The closing line cannot be demanded: programs that do not close the file leave it out.
    if not line.endswith((b"\n", b"END_EVENT_LISTING")):
        raise HepmvaError(f"{path} is cut off, or is not HepMC text. Copy or make it again.")
    return n_events


def _lhe_events(path: Path) -> Iterator[_Event]:
    pylhe = _library("pylhe")
    with _opened(path) as stream:
        with _damage_raised():
            events = iter(pylhe.LHEFile.frombuffer(stream, with_attributes=False).events)
        while True:
            with _damage_raised():
                if (event := next(events, None)) is None:
                    return
            rows = [(p.px, p.py, p.pz, p.e, p.id, p.status) for p in event.particles]
            yield _Event(np.reshape(rows, (-1, 6)), {"weight": event.eventinfo.weight})


@contextmanager
def _damage_raised() -> Iterator[None]:
    """pylhe only warns of a damaged file, and then stops."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Parse Error")
        yield


def _opened(path: Path) -> Any:
    return fsspec.filesystem("file").open(str(path.absolute()), "rb", compression="infer")


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise HepmvaError(
            f'Reading this file needs {name}. Install the extra: pip install "hepmva[generators]"'
        ) from None
