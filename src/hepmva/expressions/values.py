"""Columns as flat NumPy arrays, with the offsets that divide a jagged one among its events."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError
from hepmva.expressions.operators import blanked, is_text

Offsets = NDArray[np.int64]

# Name prefixes that are known to stand for different objects, even where the counts agree.
_KIND_OF_PREFIX = {
    prefix + plural: prefixes.split()[0]
    for prefixes in (
        *("electron ele el", "muon mu", "tau", "photon pho ph", "track trk", "vertex vtx", "sv"),
        *("jet", "fatjet", "subjet", "genjet", "genpart", "lhepart", "isotrack", "trigobj"),
    )
    for prefix in prefixes.split()
    for plural in ("", "s")
}


@dataclass(frozen=True, eq=False)
class Collection:
    """The objects of some events: where each event's start, and a column that has them."""

    offsets: Offsets
    column: str

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    @cached_property
    def events(self) -> NDArray[np.int64]:
        """The event of each object."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @property
    def kind(self) -> str | None:
        return _KIND_OF_PREFIX.get(re.split(r"[_./]", self.column)[0].lower())


class Values(NamedTuple):
    """One value per object of ``collection``; without one, per event or a single constant."""

    flat: NDArray
    collection: Collection | None = None

    def spread(self, collection: Collection | None, n_events: int) -> NDArray:
        """Return one value per object of ``collection``, or per event if that is None."""
        if self.collection is not None:
            return self.flat
        if self.flat.ndim == 0:
            return np.full(n_events if collection is None else collection.offsets[-1], self.flat)
        return self.flat if collection is None else self.flat[collection.events]


def shared_collection(collections: Sequence[Collection | None]) -> Collection | None:
    """Return the one collection among these, if any. Two different ones are an error."""
    found = [collection for collection in collections if collection is not None]
    if not found:
        return None
    first = next((collection for collection in found if collection.kind), found[0])
    for other in found:
        same_counts = other.offsets is first.offsets or np.array_equal(other.offsets, first.offsets)
        if not same_counts or other.kind not in (None, first.kind):
            raise HepmvaError(
                f"{first.column!r} and {other.column!r} belong to different collections, so their "
                f"objects cannot be paired. Take one object, as in {other.column}[0], or reduce "
                f"the list, as in Max$({other.column})."
            )
    return first


def offsets_of(counts: NDArray) -> Offsets:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def without_markers(values: NDArray, markers: Sequence[float]) -> NDArray:
    """Return ``values`` with every marker made missing; the same array if it holds none."""
    if not len(markers) or is_text(values):
        return values
    with np.errstate(over="ignore"):
        # A marker such as -99.9 may have been stored as float32, and widened since.
        rounded = np.asarray(markers, np.float32)
    spellings = {*map(float, markers), *map(float, rounded[np.isfinite(rounded)])}
    return blanked(values, np.logical_or.reduce([values == np.float64(x) for x in spellings]))


def unpack(column: Any, name: str) -> tuple[NDArray, list[Offsets]]:
    """Return a column's numbers or text, and the offsets of each level of lists around them."""
    if not isinstance(column, np.ndarray) and type(column).__module__.startswith("awkward"):
        return _unpack_awkward(column, name)
    array = np.asanyarray(column)
    levels = [
        np.arange(np.prod(array.shape[:axis]) + 1) * array.shape[axis]
        for axis in range(1, array.ndim)
    ]
    return _plain(array.reshape(-1) if levels else array, name), levels


def pack(flat: NDArray, counts: NDArray[np.integer]) -> Any:
    """Return an awkward array with ``counts`` of these rows in each event."""
    import awkward as ak

    return ak.unflatten(ak.from_iter(flat) if is_text(flat) else flat, counts)


def _unpack_awkward(column: Any, name: str) -> tuple[NDArray, list[Offsets]]:
    import awkward as ak

    if column.fields:
        raise HepmvaError(
            f"column {name!r} holds records. Name a field: {name}.{column.fields[0]}."
        )
    levels = []
    while column.ndim > 1:
        counts = ak.to_numpy(ak.fill_none(ak.num(column, axis=1), 0))
        levels.append(offsets_of(counts))
        column = ak.flatten(column, axis=1)
    return _plain(ak.to_numpy(column), name), levels


def _plain(array: NDArray, name: str) -> NDArray:
    """Return numbers with NaN for missing, or text as objects with None for missing."""
    if isinstance(array, np.ma.MaskedArray):
        return blanked(_plain(array.data, name), np.ma.getmaskarray(array))
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "SUT":
        return (np.strings.decode(array) if array.dtype.kind == "S" else array).astype(object)
    if array.dtype.kind == "O":
        types = set(map(type, array)) - {type(None)}
        if all(issubclass(found, str) for found in types):
            return array
        if types == {str, float} and all(x != x for x in array if isinstance(x, float)):
            return blanked(array, array != array)
        if all(issubclass(found, int | float | np.number) for found in types):
            return array.astype(np.float64)
    raise HepmvaError(f"column {name!r} holds neither numbers nor text. Convert it to either.")
