"""TTrees and RNTuples. uproot is given branches, never expressions: it would ``eval`` them."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import uproot

from hepmva.compute.threads import thread_map
from hepmva.data.arrays import FieldPath, kind_of, leaves, plain
from hepmva.data.locations import Location, file_size
from hepmva.data.source import Arrays, Column, Source, regroup
from hepmva.errors import HepmvaError, suggest

_TREE_CLASS = re.compile(r"TTree|TNtupleD?|ROOT::(Experimental::)?RNTuple")
# What CMS and ATLAS files keep beside their events.
_BOOKKEEPING = re.compile(
    r"Runs|LuminosityBlocks|ParameterSets|Parentage|MetaData.*|POOL.*|##.*|sumWeights"
)


def open_root(location: Location) -> Any:
    # A memory map would count the whole file towards a batch slot's memory. The one worker keeps
    # our threads from moving each other's position in the file.
    local = {"handler": uproot.MultithreadedFileSource, "num_workers": 1, "use_threads": True}
    options = local if isinstance(location, Path) else {}
    return uproot.open({location: None}, array_cache=None, **options)


def tree_names(file: Any) -> list[str]:
    """Return each tree's name once, whatever its number of cycles."""
    classes = file.classnames(cycle=False)
    return [name for name, kind in classes.items() if _TREE_CLASS.fullmatch(kind)]


class RootSource(Source):
    def __init__(self, location: Location, tree: str | None) -> None:
        self._locate(location)
        with open_root(location) as file:
            if (file_size(location) or file.file.fEND) < file.file.fEND:
                raise HepmvaError(f"Cannot read {location}: it is cut off. Copy it again.")
            self.tree = _choose_tree(location, tree_names(file), tree)
            table = file[self.tree]
            self.name = f"{location}:{self.tree}"
            self.n_rows = int(table.num_entries)
            self._is_ttree = isinstance(table, uproot.TTree)
            found = list(_branch_columns(table) if self._is_ttree else _field_columns(table))
        self.columns = {name: column for name, column, _ in found}
        self._places = {name: place for name, _, place in found}

    def _pieces(self, names: list[str], rows: int, n_jobs: int | None) -> Iterator[Arrays]:
        with open_root(self._location) as file:
            table = file[self.tree]
            branches = list(table.itervalues()) if self._is_ttree else []
            # Each column keeps to its own baskets, so that none is decompressed twice.
            streams = [regroup(self._column(table, branches, name, rows), rows) for name in names]
            for _ in range(0, self.n_rows, rows):
                parts = thread_map(lambda stream: next(stream, None), streams, n_jobs)
                if None in parts:
                    return
                yield {name: array for part in parts for name, array in (part or {}).items()}

    def _column(self, table: Any, branches: list[Any], name: str, rows: int) -> Iterator[Arrays]:
        index, path = self._places[name]
        if self._is_ttree:
            branch = branches[index]
            edges = branch.entry_offsets
            is_flat = type(branch.interpretation) in (uproot.AsDtype, uproot.AsStrings)
        else:
            branch, path, is_flat = table[path[0]], path[1:], False
            edges = [cluster.num_first_entry for cluster in table.cluster_summaries]
        library = "np" if is_flat else "ak"
        for start, stop in _aligned_ranges(edges, self.n_rows, rows):
            array = branch.array(entry_start=start, entry_stop=stop, library=library)
            yield {name: plain(array, name, path)}


def _aligned_ranges(edges: Sequence[int], n_rows: int, rows: int) -> Iterator[tuple[int, int]]:
    """Yield ranges that end on the first of ``edges`` at or after each multiple of ``rows``."""
    start = 0
    while start < n_rows:
        after = bisect_left(edges, (start // rows + 1) * rows)
        stop = min(int(edges[after]), n_rows) if after < len(edges) else n_rows
        yield start, stop
        start = stop


def _choose_tree(location: Location, names: list[str], wanted: str | None) -> str:
    if not names:
        raise HepmvaError(f"{location} holds no TTree or RNTuple. Check the job that made it.")
    if wanted:
        wanted = wanted.strip("/")
        if wanted.partition(";")[0] not in names:
            raise HepmvaError(f"{location} has no tree {wanted!r}. {suggest(wanted, names)}")
        return wanted
    candidates = [name for name in names if not _BOOKKEEPING.fullmatch(name)]
    if len(candidates) != 1:
        raise HepmvaError(
            f"Name the tree to read in {location}, as in {location}:{(candidates or names)[0]}. "
            f"{suggest('', candidates or names)}"
        )
    return candidates[0]


_Found = Iterator[tuple[str, Column, tuple[int, FieldPath]]]


def _branch_columns(tree: Any) -> _Found:
    branches = list(tree.itervalues())
    uses = Counter(branch.name for branch in branches)
    for index, branch in enumerate(branches):
        if branch.branches:  # A split object, whose members follow.
            continue
        name, parent = branch.name, branch.parent
        if uses[name] > 1:  # Members of two objects of one class.
            while isinstance(parent, uproot.TBranch):
                if not name.startswith(prefix := parent.name.rstrip(".") + "."):
                    name = prefix + name
                parent = parent.parent
        name = re.sub(r"(\[\w*\])+$", "", name)
        for path, column in _branch_leaves(branch):
            yield ".".join((name.rstrip("."), *path)), column, (index, path)


def _branch_leaves(branch: Any) -> list[tuple[FieldPath, Column]]:
    try:
        interpretation = branch.interpretation
        if type(interpretation) is uproot.AsDtype and not interpretation.to_dtype.names:
            dtype = interpretation.to_dtype
            return [((), Column(kind_of(dtype.base), len(dtype.shape)))]
        found = list(leaves(interpretation.awkward_form(branch.file)))
        is_streamed = isinstance(interpretation, uproot.AsObjects)
        if is_streamed and found[0][0] and not branch.typename.startswith("std::vector"):
            return [((), Column("other"))]  # An unsplit object needs its class's own code.
        return [(path, column) for path, column in found if "@" not in "".join(path)]
    except Exception:  # uproot has many ways to say that it does not know a C++ class.
        return [((), Column("other"))]


def _field_columns(ntuple: Any) -> _Found:
    form, _ = ntuple.to_akform()
    for path, column in leaves(form):
        if not path[0].startswith("_collection"):  # ROOT's importer shows these under other names.
            yield ".".join(path), column, (0, path)
