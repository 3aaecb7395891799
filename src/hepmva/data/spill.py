"""Arrays that lie on disk, and behave as any other.

Each is a map of a temporary file without a name. So the system frees the space with the last array,
however the process ends. Pages that were touched count as the process's memory until `release`.
"""

import mmap
import tempfile
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError

BLOCK_BYTES = 2**24


class _Map(mmap.mmap):
    """A map of one of our files, whose pages can be dropped without loss."""


_maps: list[weakref.ref[_Map]] = []
_n_touched = 0


def is_stored(array: object) -> bool:
    """Whether this is an array on disk, or a view of one."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, _Map)


def release() -> None:
    """Stop counting the touched pages as ours. The system keeps them cached while it has room."""
    global _n_touched
    _n_touched = 0
    if hasattr(mmap, "MADV_DONTNEED"):
        for reference in _maps.copy():
            if (mapped := reference()) is not None:
                mapped.madvise(mmap.MADV_DONTNEED)


def row_blocks(n_rows: int, row_bytes: int) -> Iterator[slice]:
    """Cut the rows into blocks, and release the pages of each before the next."""
    size = max(1, BLOCK_BYTES // max(1, row_bytes))
    for start in range(0, max(n_rows, 1), size):
        yield slice(start, min(start + size, n_rows))
        _touched(min(size, n_rows) * row_bytes)


def take(array: NDArray, rows: NDArray) -> NDArray:
    """Return these rows in memory. An array on disk is passed through once, from front to back."""
    if not is_stored(array) or len(rows) == 0:
        return _taken(array, rows)
    if (rows[1:] < rows[:-1]).any():
        distinct, places = np.unique(rows, return_inverse=True)
        return take(array, distinct).take(places, axis=0)
    first, last, row_bytes = int(rows[0]), int(rows[-1]), max(1, array.strides[0])
    limits = np.arange(first, last + 1, max(1, 2 * BLOCK_BYTES // row_bytes), dtype=rows.dtype)
    parts = []
    for start, stop in pairwise([*np.unique(np.searchsorted(rows, limits)), len(rows)]):
        parts.append(_taken(array, rows[start:stop]))
        _touched(2 * BLOCK_BYTES if len(limits) > 1 else (last - first + 1) * row_bytes)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def built(block: Callable[[slice], NDArray], n_rows: int, row_bytes: int, on_disk: bool) -> NDArray:
    """Return ``block(rows)`` for all rows, made a few at a time. Each block has the same type."""
    if on_disk:
        pile = Pile(n_rows)
        for rows in row_blocks(n_rows, row_bytes):
            pile.add(0, block(rows))
        return pile.arrays()[0]
    whole = np.empty(0)
    for rows in row_blocks(n_rows, row_bytes):
        part = block(rows)
        if len(part) == n_rows:
            return part
        whole = whole if rows.start else np.empty((n_rows, *part.shape[1:]), part.dtype)
        whole[rows] = part
    return whole


def stored(arrays: Iterable[NDArray]) -> list[NDArray]:
    """Move arrays to disk, one at a time. Text, and what is there already, stays where it is."""
    pile, found = Pile(0), {}
    for place, array in enumerate(arrays):
        found[place] = array if array.dtype == object or is_stored(array) else None
        if found[place] is None:
            pile.add(place, array)
        release()
    moved = pile.arrays()
    return [moved[place] if array is None else array for place, array in found.items()]


def beside(model: object, array: NDArray) -> NDArray:
    """Return the array, moved to disk if ``model`` lies there."""
    return stored([array])[0] if is_stored(model) else array


class _Region(NamedTuple):
    offset: int
    capacity: int
    n_rows: int
    empty: NDArray  # Tells the type, and a row's shape.

    @property
    def row_bytes(self) -> int:
        return self.empty.itemsize * int(np.prod(self.empty.shape[1:]))


class Pile:
    """Arrays that grow piece by piece, all in one file. Room that stays unused takes no space."""

    def __init__(self, expected_rows: int) -> None:
        with _disk_needed():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, _close, self._file.close)
        self._expected_rows, self._size = expected_rows, 0
        self._regions: dict[Hashable, _Region] = {}

    def add(self, name: Hashable, piece: NDArray) -> None:
        """Append rows to an array. Its type widens as in ``np.concatenate``."""
        region = self._regions.get(name)
        if region is None:
            region = self._reserve(len(piece), np.empty((0, *piece.shape[1:]), piece.dtype))
        n_rows, dtype = region.n_rows + len(piece), np.result_type(region.empty, piece)
        if n_rows > region.capacity or dtype != region.empty.dtype:
            earlier = self.arrays()[name]
            region = self._append(self._reserve(2 * n_rows, region.empty.astype(dtype)), earlier)
            release()
        self._regions[name] = self._append(region, piece)

    def arrays(self) -> dict[Hashable, NDArray]:
        """Return the arrays as they are now."""
        with _disk_needed():
            self._file.truncate(self._size + 1)
            mapped = _Map(self._file.fileno(), self._size + 1)
        _maps.append(weakref.ref(mapped, _maps.remove))
        return {
            name: np.ndarray((n_rows, *empty.shape[1:]), empty.dtype, mapped, offset)
            for name, (offset, _, n_rows, empty) in self._regions.items()
        }

    def _reserve(self, n_rows: int, empty: NDArray) -> _Region:
        region = _Region(self._size, max(n_rows, self._expected_rows), 0, empty)
        self._size += -(-region.capacity * region.row_bytes // mmap.PAGESIZE) * mmap.PAGESIZE
        return region

    def _append(self, region: _Region, piece: NDArray) -> _Region:
        with _disk_needed():  # Writing through the map would turn a full disk into a crash.
            self._file.seek(region.offset + region.n_rows * region.row_bytes)
            self._file.write(np.ascontiguousarray(piece, region.empty.dtype).reshape(-1).data)
            self._file.flush()
        return region._replace(n_rows=region.n_rows + len(piece))


def _close(close: Callable[[], None]) -> None:
    with suppress(OSError):  # It tries once more to write what a full disk refused.
        close()


def _taken(array: NDArray, rows: NDArray) -> NDArray:
    return array.take(rows, axis=0) if array.flags.c_contiguous else array[rows]


def _touched(n_bytes: int) -> None:
    global _n_touched
    _n_touched += n_bytes
    if _n_touched >= BLOCK_BYTES:
        release()


@contextmanager
def _disk_needed() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HepmvaError(
            f"Cannot keep the rows in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a "
            "folder on a local disk with more room."
        ) from None
