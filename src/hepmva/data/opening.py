"""From what the user typed (``files*.root:tree``) or holds in memory to a list of sources."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hepmva.data.friends import with_friends
from hepmva.data.locations import Location, file_name, is_url, matching_urls, open_binary
from hepmva.data.memory import MemorySource
from hepmva.data.source import Source, reading
from hepmva.errors import HepmvaError, suggest

_SIGNATURES = {b"PAR1": "parquet", b"\x89HDF": "hdf5", b"root\x00": "root", b"PK\x03\x04": "zip"}
_SUFFIXES = {
    ".root": "root",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".hdf": "hdf5",
}


def open_sources(spec: Any, tree: str | None = None, friends: Any = ()) -> list[Source]:
    """Open ``FILE[:TREE]``, a pattern of files, a table in memory, or a list of these.

    Patterns expand in sorted order. ``tree`` serves the files that name none. Each of ``friends``
    gives one table per source, in the same order, or is ``:TREE`` for a tree in the same files.
    """
    sources = [source for item in _as_list(spec) for source in _open_item(item, tree)]
    if not sources:
        raise HepmvaError("No input was given. Name at least one file.")
    _refuse_repeats(sources)
    friend_lists = [_open_friends(friend, sources) for friend in _as_list(friends)]
    return [
        with_friends(main, joined) for main, *joined in zip(sources, *friend_lists, strict=True)
    ]


def list_tables(spec: str | os.PathLike[str]) -> list[Source]:
    """Like `open_sources`, but open every table of a file where none is named."""
    locations, tree = expand(os.fspath(spec))
    return [
        _open_file(location, name)
        for location in locations
        for name in ([tree] if tree else _table_names(location))
    ]


def expand(spec: str) -> tuple[list[Location], str | None]:
    """Return the files that ``spec`` means (paths, or URLs as text) and the tree that it names."""
    if is_url(spec):
        named = re.fullmatch(r"(.+\.(?:root(?:\.\d+)?|h5|hdf5?)(?:\?[^:]*)?):([^:]+)", spec)
        with reading(spec):
            return [*matching_urls(named[1] if named else spec)], named[2] if named else None
    pattern, _, tree = spec.rpartition(":")
    if files := _matches(spec):  # A file's own name may hold a colon.
        return [*files], None
    if pattern and (files := _matches(pattern)):
        return [*files], tree.strip() or None
    missing = _expanded(pattern if Path(pattern).suffix else spec)
    if os.path.isdir(missing):  # noqa: PTH112
        raise HepmvaError(f"{missing} is a folder. Name its files, as in '{missing}/*.root'.")
    beside = [path.name for path in _matches(f"{glob.escape(str(missing.parent))}/*")]
    hint = suggest(missing.name, beside) if beside else "Check the folder's name."
    raise HepmvaError(f"No file matches {str(missing)!r}. {hint}")


def _expanded(pattern: str) -> Path:
    """pathlib raises on an unknown ``~user`` and on names that are too long. os.path does not."""
    if "\0" in pattern:
        raise HepmvaError(f"{pattern[:80]!r} is no file's name. Type it again.")
    return Path(os.path.expanduser(pattern))  # noqa: PTH111


def _matches(pattern: str) -> list[Path]:
    path = _expanded(pattern)
    if os.path.isfile(path):  # noqa: PTH113
        return [path]
    found = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207  (It takes absolute ones.)
    # A broken link stays in, so that it stops the work by name.
    return [Path(name) for name in found if not Path(name).is_dir()]


def _as_list(spec: Any) -> list[Any]:
    return list(spec) if isinstance(spec, list | tuple) else [spec]


def _open_item(item: Any, tree: str | None) -> list[Source]:
    if isinstance(item, Source):
        return [item]
    if not isinstance(item, str | os.PathLike):
        return [MemorySource(item)]
    locations, own_tree = expand(os.fspath(item))
    return [_open_file(location, own_tree or tree) for location in locations]


def _open_friends(friend: Any, sources: Sequence[Source]) -> list[Source]:
    if isinstance(friend, str) and friend.startswith(":"):
        return [_open_file(location_of(source), friend[1:]) for source in sources]
    found = [source for item in _as_list(friend) for source in _open_item(item, None)]
    if len(found) != len(sources):
        raise HepmvaError(
            f"The friend that starts with {found[0].name} has {len(found)} file(s) for "
            f"{len(sources)} input(s). Give one friend file per input file, in the same order."
        )
    return found


def location_of(source: Source) -> Location:
    """Return the path or URL of a source's file."""
    location = source.path or source.url
    if location is None:
        raise HepmvaError(f"This needs a file, and {source.name} has none.")
    return location


def format_of(location: Location) -> str:
    """Go by the first bytes, since grid files are named like ``x.root.1``, then by the suffix."""
    with reading(str(location)), open_binary(location) as file:
        start = file.read(8)
    if not start:
        raise HepmvaError(f"{location} is empty. Check the job or the copy that made it.")
    for signature, name in _SIGNATURES.items():
        if start.startswith(signature):
            return name
    name = file_name(location).lower()
    return "arff" if ".arff" in name else _SUFFIXES.get(Path(name).suffix, "text")


def _table_names(location: Location) -> Sequence[str | None]:
    kind = format_of(location)
    with reading(str(location)):
        if kind == "root":
            from hepmva.data.root import open_root, tree_names

            with open_root(location) as file:
                return tree_names(file) or [None]
        if kind == "hdf5":
            from hepmva.data.hdf5 import table_names

            return table_names(location) or [None]
    return [None]


def _open_file(location: Location, tree: str | None) -> Source:
    kind = format_of(location)
    with reading(str(location)):
        if kind == "root":
            from hepmva.data.root import RootSource

            return RootSource(location, tree)
        if kind == "hdf5":
            from hepmva.data.hdf5 import Hdf5Source

            return Hdf5Source(location, tree)
        if tree:
            raise HepmvaError(
                f"{location} holds one table and no trees. Leave out the tree {tree!r}."
            )
        if kind == "zip":
            raise HepmvaError(
                f"{location} is a spreadsheet, a model or another archive, not a table of events. "
                "Give a ROOT, Parquet, HDF5, ARFF or CSV file."
            )
        if kind == "parquet":
            from hepmva.data.parquet import ParquetSource

            return ParquetSource(location)
        from hepmva.data.arff import arff_layout
        from hepmva.data.text import TextSource
        from hepmva.data.text_layout import sniff_layout

        return TextSource(location, (arff_layout if kind == "arff" else sniff_layout)(location))


def file_identity(location: Location) -> object:
    """Return something that is equal for all the names and links of one existing file."""
    if isinstance(location, str):
        return location
    status = location.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else location.resolve()


def _refuse_repeats(sources: Sequence[Source]) -> None:
    seen: dict[object, Source] = {}
    for source in sources:
        if isinstance(source, MemorySource) or source.friends:
            continue
        identity = (file_identity(location_of(source)), (source.tree or "").partition(";")[0])
        if identity in seen:
            other = "" if seen[identity].name == source.name else f" (as {seen[identity].name})"
            raise HepmvaError(
                f"{source.name} is named twice{other}, which would count its events twice. "
                "Name each file once."
            )
        seen[identity] = source
