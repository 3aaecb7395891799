"""The syntax tree: frozen records that an evaluator or a code writer can walk."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Number:
    """A constant. Whole numbers stay exact."""

    value: int | float


@dataclass(frozen=True)
class Text:
    """A "quoted" string."""

    value: str


@dataclass(frozen=True)
class Column:
    """A branch or column."""

    name: str


@dataclass(frozen=True)
class Counter:
    """``Entry$``, the event's number in its file, or ``Iteration$``, the object's in its event."""

    name: str


@dataclass(frozen=True)
class Index:
    """``target[i][j]``. None stands for ``[]``, which takes every element."""

    target: "Node"
    indices: tuple["Node | None", ...]


@dataclass(frozen=True)
class Call:
    """An operator or function that works element by element; a key of `functions.FUNCTIONS`."""

    function: str
    arguments: tuple["Node", ...]


@dataclass(frozen=True)
class Reduction:
    """A function from an event's objects to one number; a key of `reductions.REDUCTIONS`."""

    function: str
    arguments: tuple["Node", ...]


Node = Number | Text | Column | Counter | Index | Call | Reduction


def children(node: Node) -> tuple[Node, ...]:
    """Return the nodes directly below ``node``, from left to right."""
    if isinstance(node, Index):
        return (node.target, *(index for index in node.indices if index is not None))
    return node.arguments if isinstance(node, Call | Reduction) else ()


def walk(tree: Node) -> Iterator[tuple[Node, int]]:
    """Yield every node with its depth, parents first and from left to right."""
    pending = [(tree, 1)]
    while pending:
        node, depth = pending.pop()
        yield node, depth
        pending += [(child, depth + 1) for child in reversed(children(node))]
