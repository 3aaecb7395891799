"""From awkward lists of particles to batches of plain arrays, and from results back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray
from vector.backends.awkward import behavior as vector_behavior

from hepmva.compute.threads import thread_map
from hepmva.errors import HepmvaError
from hepmva.jets.batch import Batch
from hepmva.jets.engine.kinematics import Floats
from hepmva.jets.engine.sequence import Integers

CARTESIAN = ("px", "py", "pz", "E")
_SYSTEMS = (
    CARTESIAN,
    ("pt", "eta", "phi", "mass"),
    ("pt", "eta", "phi", "E"),
    ("px", "py", "pz", "mass"),
)
_SPELLINGS = {"E": ("e", "energy"), "mass": ("mass", "m")}
_VECTOR_NAMES = {"x": "px", "y": "py", "z": "pz", "t": "E", "rho": "pt", "tau": "mass"}
_BATCH_SIZE = 32_768  # Particles. A batch's history stays in the cache.
_LARGEST_COMPONENT = 1e50


class BadParticleError(HepmvaError):
    """A momentum that cannot be clustered, at ``place``: the event, ..., the particle."""

    CURE = "Momenta must be finite, and energies and pt not negative. Remove it or its event."

    def __init__(self, place: Sequence[int], values: str) -> None:
        super().__init__(place, values)
        self.place, self.values = tuple(place), values

    def __str__(self) -> str:
        *outer, particle = self.place
        where = ", list ".join(map(str, outer))
        event = f"event {where}" if outer else "the event"
        return f"Particle {particle} of {event} has {self.values}. {self.CURE}"


def momentum_fields(names: Iterable[str]) -> dict[str, str] | None:
    """Return the name that holds each of four coordinates, if there are four. Case is ignored."""
    found = {name.lower(): name for name in sorted(names)}
    for system in _SYSTEMS:
        spelt = {
            coordinate: found[spelling]
            for coordinate in system
            for spelling in reversed(_SPELLINGS.get(coordinate, (coordinate,)))
            if spelling in found
        }
        if len(spelt) == 4:
            return spelt
    return None


class ParticleLists:
    """The innermost lists of an array of any depth. None stands for no particle, or no list."""

    def __init__(self, particles: Any) -> None:
        array = as_array(particles)
        self._outer_offsets: list[Integers] = []
        layout = ak.to_layout(array[np.newaxis])
        fields = _coordinates(array)
        layout = ak.to_packed(layout[list(fields.values())] if fields else layout, highlevel=False)
        while layout.purelist_depth > 1:
            if layout.is_option:
                layout = ak.to_packed(ak.fill_none(layout, [], axis=0), highlevel=False)
            layout = layout.to_ListOffsetArray64(True)
            self._outer_offsets.append(np.asarray(layout.offsets))
            layout = layout.content[: self._outer_offsets[-1][-1]]
        self.offsets = self._outer_offsets.pop()
        self._given_counts = self.counts
        self._positions: NDArray[np.int32] | None = None
        self._read_columns(layout, fields)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> Integers:
        return np.diff(self.offsets)

    def map(self, work: Callable[[Batch], Iterable[NDArray]], n_jobs: int | None) -> list[NDArray]:
        """Run ``work`` on batches in threads, and join each of its results."""
        marks = np.arange(_BATCH_SIZE, self.offsets[-1], _BATCH_SIZE)
        edges = sorted({*np.searchsorted(self.offsets, marks).tolist(), len(self)})
        results = thread_map(lambda ends: work(self._batch(*ends)), pairwise([0, *edges]), n_jobs)
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]

    def as_given(self, indices: NDArray[np.int32], n_per_list: Integers) -> NDArray[np.int32]:
        """Turn numbers of particles into positions in the user's lists, which may hold None."""
        if self._positions is None:
            return indices
        return self._positions[indices + np.repeat(self.offsets[:-1], n_per_list)]

    def nodes_as_given(self, nodes: NDArray[np.int32]) -> NDArray[np.int32]:
        """Like `as_given`, for one node per step. Merged nodes follow the user's whole list."""
        if self._positions is None:
            return nodes
        n_present, n_given = (np.repeat(n, self.counts) for n in (self.counts, self._given_counts))
        particles = self.as_given(np.clip(nodes, 0, n_present - 1), self.counts)
        others = np.where(nodes < 0, nodes, nodes - n_present + n_given)
        return np.where((nodes >= 0) & (nodes < n_present), particles, others).astype(np.int32)

    def nest(self, per_list: Any) -> Any:
        """Give one result per list the shape of the input."""
        layout = ak.contents.NumpyArray(per_list) if isinstance(per_list, np.ndarray) else per_list
        for offsets in reversed(self._outer_offsets[1:]):
            layout = ak.contents.ListOffsetArray(ak.index.Index64(offsets), layout)
        array = ak.Array(layout, behavior=vector_behavior)
        return array if self._outer_offsets else array[0]

    def _read_columns(self, layout: Any, fields: Mapping[str, str]) -> None:
        try:
            columns = {name: ak.to_numpy(layout[field]) for name, field in fields.items()}
            is_numeric = all(c.ndim == 1 and c.dtype.kind in "fiu" for c in columns.values())
        except (TypeError, ValueError):
            is_numeric = False
        if not is_numeric:
            raise HepmvaError(f"{', '.join(fields.values())} must each be one number per particle.")
        self._columns = {name: np.ma.getdata(column) for name, column in columns.items()}
        if not fields:
            self._columns = dict.fromkeys(CARTESIAN, np.empty(len(layout)))
        if not fields or any(map(np.ma.is_masked, columns.values())):
            present = ~np.all([np.ma.getmaskarray(c) for c in columns.values()], axis=0)
            kept = np.flatnonzero(present)
            for name, column in self._columns.items():  # A particle with only some None is bad.
                self._columns[name] = np.ma.filled(columns.get(name, column)[kept] * 1.0, np.nan)
            firsts = np.repeat(self.offsets[:-1], self.counts)[kept]
            self._positions = (kept - firsts).astype(np.int32)
            self.offsets = np.searchsorted(kept, self.offsets)

    def _batch(self, first: int, last: int) -> Batch:
        start, stop = self.offsets[first], self.offsets[last]
        momenta = np.array([column[start:stop] for column in self._columns.values()], np.float64)
        with np.errstate(all="ignore"):
            _make_cartesian(momenta, tuple(self._columns))
        low, high = momenta.min(initial=0), momenta.max(initial=0)
        if not (max(high, -low) < _LARGEST_COMPONENT and momenta[3].min(initial=0) >= 0):
            is_good = (abs(momenta) < _LARGEST_COMPONENT).all(axis=0) & (momenta[3] >= 0)
            raise self._refusal(start + int(np.argmin(is_good)))
        return Batch(momenta, self.offsets[first : last + 1] - start, slice(first, last))

    def _refusal(self, particle: int) -> BadParticleError:
        values = ", ".join(f"{name} = {c[particle]:g}" for name, c in self._columns.items())
        place, index = [], particle
        for offsets in (self.offsets, *reversed(self._outer_offsets)):
            outer = int(np.searchsorted(offsets, index, side="right")) - 1
            place.append(int(index - offsets[outer]))
            index = outer
        if self._positions is not None:
            place[0] = int(self._positions[particle])
        return BadParticleError(place[::-1], values)


def as_array(particles: Any) -> ak.Array:
    """Return records of particles, also from a mapping or record of one list per coordinate."""
    try:
        if isinstance(particles, Mapping):
            return ak.zip(dict(particles))
        array = ak.Array(particles)
        if array.fields and (fields := momentum_fields(array.fields)):
            columns = {field: array[field] for field in fields.values()}
            if any(column.ndim > array.ndim for column in columns.values()):
                return ak.zip(columns)
        return array
    except (TypeError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise HepmvaError(
            f"The particles must be an awkward array of records, or a dict of equal lists: {reason}"
        ) from error


def joined(collections: Sequence[Any]) -> ak.Array:
    """Return each event's particles of all these collections, whatever their coordinates."""
    parts = []
    for lists in map(ParticleLists, collections):
        columns = dict(zip(CARTESIAN, lists.map(lambda batch: batch.momenta, 1), strict=True))
        parts.append(ak.Array(grouped(records(columns), lists.counts)))
    return ak.concatenate(parts, axis=1)


def records(fields: Mapping[str, Any], name: str | None = None) -> Any:
    """Return the layout of records with these equally long arrays or layouts."""
    contents = [
        ak.contents.NumpyArray(np.ascontiguousarray(x)) if isinstance(x, np.ndarray) else x
        for x in fields.values()
    ]
    return ak.contents.RecordArray(contents, list(fields), parameters={"__record__": name})


def momentum_records(momenta: Floats, **others: Any) -> Any:
    """Return the layout of `vector` momenta, from an array ``(momenta, 4)``."""
    return records(dict(zip(CARTESIAN, momenta.T, strict=True)) | others, "Momentum4D")


def grouped(content: Any, counts: Integers) -> Any:
    """Return the layout of consecutive lists with these lengths."""
    offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
    layout = ak.contents.NumpyArray(content) if isinstance(content, np.ndarray) else content
    return ak.contents.ListOffsetArray(ak.index.Index64(offsets), layout)


def _coordinates(array: ak.Array) -> dict[str, str]:
    names = {name: name for name in array.fields}
    if array.layout.purelist_parameter("__record__") in ("Momentum4D", "Vector4D"):
        names = {_VECTOR_NAMES.get(name, name): name for name in names} | names
    if fields := momentum_fields(names):
        return {coordinate: names[name] for coordinate, name in fields.items()}
    if not array.fields and ak.count(array, axis=None) == 0:  # Empty lists have no type.
        return {}
    raise HepmvaError(
        "Particles need the fields px, py, pz and E, or pt, eta, phi and mass (which may be 0). "
        f"These have {', '.join(array.fields[:12]) or 'no fields'}."
    )


def _make_cartesian(rows: Floats, system: Sequence[str]) -> None:
    if system[0] == "pt":
        pt, eta, phi = np.where(rows[0] >= 0, rows[0], np.nan), rows[1], rows[2]
        eta = np.where(pt == 0, 0 * eta, eta)  # Delphes gives these 999.9, whose sinh overflows.
        rows[:3] = pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)
    if system[3] == "mass":  # As in ROOT, a negative mass stands for a negative square.
        rows[3] = np.sqrt(np.maximum((rows[:3] ** 2).sum(axis=0) + rows[3] * abs(rows[3]), 0))
