"""Tables with the same rows in the same order, read side by side."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from hepmva.data.naming import find_event_key
from hepmva.data.source import Arrays, Source
from hepmva.errors import HepmvaError


def with_friends(main: Source, friends: Sequence[Source]) -> Source:
    """Return ``main`` with its friends' columns, once their rows are known to line up."""
    for friend in friends:
        _check_alignment(main, friend)
    return _Joined(main, friends) if friends else main


class _Joined(Source):
    """As in ROOT, the main table's columns win. A hidden one is ``friend1.name``, and so on."""

    def __init__(self, main: Source, friends: Sequence[Source]) -> None:
        self.name, self.path, self.tree, self.n_rows = main.name, main.path, main.tree, main.n_rows
        self.url = main.url
        self.friends = (*main.friends, *friends)
        self._places = {name: (main, name) for name in main.columns}
        self._ambiguous: dict[str, list[str]] = {}
        for number, friend in enumerate(friends, 1):
            for name in friend.columns:
                alias = name
                if any(name in other.columns for other in (main, *friends) if other is not friend):
                    alias = f"friend{number}.{name}"
                    if name not in main.columns:
                        self._ambiguous.setdefault(name, []).append(alias)
                self._places[alias] = (friend, name)
        self.columns = {alias: table.columns[name] for alias, (table, name) in self._places.items()}

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self._ambiguous:
                choices = " or ".join(self._ambiguous[name])
                raise HepmvaError(f"Several friends of {self.name} have {name!r}. Write {choices}.")
            super().require([name])

    def _pieces(self, names: list[str], rows: int, n_jobs: int | None) -> Iterator[Arrays]:
        places = {alias: self._places[alias] for alias in names}
        wanted: dict[Source, list[str]] = {}
        for table, name in places.values():
            wanted.setdefault(table, []).append(name)
        streams = [table.chunks(own, rows, n_jobs) for table, own in wanted.items()]
        for chunks in zip(*streams, strict=True):
            chunk_of = dict(zip(wanted, chunks, strict=True))
            yield {alias: chunk_of[table].columns[name] for alias, (table, name) in places.items()}


def _check_alignment(main: Source, friend: Source) -> None:
    if friend.n_rows != main.n_rows:
        raise HepmvaError(
            f"The friend {friend.name} has {friend.n_rows:,} rows, but {main.name} has "
            f"{main.n_rows:,}. A friend needs one row per event: make it again from this file."
        )
    key, friend_key = find_event_key(main.columns), find_event_key(friend.columns)
    if key is None or friend_key is None:
        return
    if key in friend.columns:
        friend_key = key
    elif friend_key in main.columns:
        key = friend_key
    for ours, theirs in zip(main.chunks([key]), friend.chunks([friend_key]), strict=True):
        expected, found = ours.columns[key], theirs.columns[friend_key]
        if expected.dtype.kind in "iu" and found.dtype.kind in "iu":
            expected, found = expected.astype(np.uint64), found.astype(np.uint64)
        if len(differing := np.flatnonzero(expected != found)):
            row = differing[0]
            raise HepmvaError(
                f"The friend {friend.name} does not have the events of {main.name} in the same "
                f"order: at entry {ours.first_entry + row}, {friend_key} is {found[row]} instead "
                f"of {expected[row]}. Make it again from this file, keeping the order."
            )
