"""Evaluate syntax trees on a chunk of events."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError, suggest
from hepmva.expressions.functions import FUNCTIONS
from hepmva.expressions.nodes import Call, Column, Counter, Index, Node, Number, Reduction, Text
from hepmva.expressions.operators import blanked, double, is_missing, is_text
from hepmva.expressions.reductions import REDUCTIONS
from hepmva.expressions.values import (
    Collection,
    Offsets,
    Values,
    offsets_of,
    shared_collection,
    unpack,
    without_markers,
)


class Chunk:
    """Some events' columns, each unpacked once however many expressions use it.

    ``rename`` maps a name in the expressions to the column to read in its place.
    """

    def __init__(
        self,
        columns: Mapping[str, Any],
        n_events: int,
        first_entry: int = 0,
        rename: Mapping[str, str] | None = None,
    ) -> None:
        self.n_events = n_events
        self.first_entry = first_entry
        self._columns = columns
        self._rename = rename or {}
        self._unpacked: dict[str, tuple[NDArray, list[Offsets]]] = {}

    def column(self, name: str) -> tuple[NDArray, list[Offsets]]:
        name = self._rename.get(name, name)
        if name not in self._unpacked:
            if name not in self._columns:
                hint = suggest(name, map(str, self._columns))
                raise HepmvaError(f"there is no column {name!r}. {hint}")
            flat, levels = unpack(self._columns[name], name)
            length = len(levels[0]) - 1 if levels else flat.size
            if length != self.n_events or flat.ndim == 0:
                raise HepmvaError(
                    f"column {name!r} has {length} entries. Give one per event: {self.n_events}."
                )
            self._unpacked[name] = flat, levels
        return self._unpacked[name]


def evaluate(tree: Node, chunk: Chunk, markers: Sequence[float] = ()) -> Values:
    """Return the tree's values. Columns keep their type; whatever is computed is a double."""
    with np.errstate(all="ignore"):
        [values] = _Evaluator(chunk, markers).loop([tree])
    if isinstance(tree, Column | Index | Counter) or is_text(values.flat):
        return values
    return Values(double(values.flat), values.collection)


class _Evaluator:
    def __init__(self, chunk: Chunk, markers: Sequence[float]) -> None:
        self.chunk = chunk
        self.markers = markers
        self._reduced: dict[int, Values] = {}  # Keeps nested loops from doubling the work.
        self._iteration: Values | None = None
        self._iteration_wanted = False

    def loop(self, nodes: Sequence[Node]) -> list[Values]:
        """Evaluate nodes that run over the same objects, which ``Iteration$`` numbers."""
        outer = self._iteration, self._iteration_wanted
        self._iteration, self._iteration_wanted = None, False
        results = list(map(self._values, nodes))
        objects = shared_collection([result.collection for result in results])
        if self._iteration_wanted and objects is not None:  # Only now are the objects known.
            numbers = np.arange(objects.offsets[-1]) - objects.offsets[objects.events]
            self._iteration = Values(numbers, objects)
            results = list(map(self._values, nodes))
        self._iteration, self._iteration_wanted = outer
        return results

    def _values(self, node: Node, keep_markers: bool = False) -> Values:
        match node:
            case Number(value):
                return Values(np.asarray(value))
            case Text(text):
                return Values(np.asarray(text, object))
            case Counter("Entry$"):
                return Values(self.chunk.first_entry + np.arange(self.chunk.n_events))
            case Counter():
                self._iteration_wanted = True
                return self._iteration or Values(np.asarray(0))
            case Column():
                return self._indexed(node, (), keep_markers)
            case Index(target, indices):
                return self._indexed(target, indices, keep_markers)
            case Call():
                return self._called(node)
            case Reduction():
                return self._reduction(node)

    def _called(self, call: Call) -> Values:
        # x == -999 asks for the marker itself, so there it must stay visible.
        keep_markers = call.function in ("==", "!=") and any(
            isinstance(node, Number) and node.value in self.markers for node in call.arguments
        )
        arguments = [self._values(node, keep_markers) for node in call.arguments]
        objects = shared_collection([argument.collection for argument in arguments])
        arrays = [
            argument.spread(objects, self.chunk.n_events) if argument.flat.ndim else argument.flat
            for argument in arguments
        ]
        result = FUNCTIONS[call.function].operation(*arrays)
        return Values(np.asarray(result), objects)

    def _reduction(self, node: Reduction) -> Values:
        if id(node) not in self._reduced:
            arguments = self.loop(node.arguments)
            objects = shared_collection([argument.collection for argument in arguments])
            arrays = [argument.spread(objects, self.chunk.n_events) for argument in arguments]
            if objects is None:  # As in ROOT, Jet_pt[1] is then a list of one jet, or of none.
                present = ~is_missing(arrays[0])
                objects = Collection(offsets_of(present), "")
                arrays = [array[present] for array in arrays]
            self._reduced[id(node)] = Values(REDUCTIONS[node.function].operation(objects, *arrays))
        return self._reduced[id(node)]

    def _indexed(self, target: Node, indices: Sequence[Node | None], keep_markers: bool) -> Values:
        if isinstance(target, Column):
            name, (flat, levels) = target.name, self.chunk.column(target.name)
        else:
            [(flat, objects)] = self.loop([target])
            name, levels = (objects.column, [objects.offsets]) if objects else ("the value", [])
        if len(indices) > len(levels):
            shape = f"{len(levels)} level(s) of lists" if levels else "one value per event"
            raise HepmvaError(f"{name!r} has {shape}. Remove an index.")
        if any(indices) or len(levels) > 1:
            positions = self._positions(name, levels, indices)
            found = positions.flat >= 0
            picked = flat[positions.flat * found] if len(flat) else np.zeros_like(found, flat.dtype)
            flat, objects = blanked(picked, ~found), positions.collection
        else:
            objects = Collection(levels[0], name) if levels else None
        if isinstance(target, Column) and not keep_markers:
            flat = without_markers(flat, self.markers)
        return Values(flat, objects)

    def _positions(
        self, name: str, levels: list[Offsets], indices: Sequence[Node | None]
    ) -> Values:
        """Follow the indices down the levels, to positions in the flat data; -1 where absent."""
        n_events = self.chunk.n_events
        positions = Values(np.arange(n_events))
        for level, offsets in enumerate(levels):
            node = indices[level] if level < len(indices) else None
            index = None if node is None else self._values(node)
            objects = shared_collection([positions.collection, index.collection if index else None])
            lists = positions.spread(objects, n_events)
            starts = offsets[lists]
            counts = np.where(lists >= 0, offsets[lists + 1] - starts, 0)
            if index is None:
                bounds = offsets_of(counts)
                everything = np.repeat(starts - bounds[:-1], counts) + np.arange(bounds[-1])
                per_event = bounds if objects is None else bounds[objects.offsets]
                positions = Values(everything, Collection(per_event, name))
            else:
                wanted = np.trunc(double(index.spread(objects, n_events)))
                inside = (wanted >= 0) & (wanted < counts)
                positions = Values(np.where(inside, starts + wanted, -1).astype(np.int64), objects)
        return positions
