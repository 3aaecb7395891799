"""`Expression`, and `parse`, which makes one from text and the aliases around it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError
from hepmva.expressions.evaluation import Chunk, evaluate
from hepmva.expressions.functions import CONSTANTS
from hepmva.expressions.grammar import BareName, parse_text, shortened
from hepmva.expressions.nodes import Call, Column, Index, Node, Number, Reduction, walk
from hepmva.expressions.operators import is_text, is_true
from hepmva.expressions.values import Values, pack

MAX_DEPTH = 200
MAX_NODES = 20_000


@dataclass(frozen=True)
class Expression:
    """A parsed expression.

    Attributes:
        name: the alias of ``alias := ...``; else the column's name, or the text.
        text: what was written. ``parse(text, aliases)`` gives this expression again.
        aliases: the definitions of the aliases that it uses.
        tree: the syntax tree, with aliases filled in.
    """

    name: str
    text: str
    tree: Node = field(repr=False, compare=False)
    aliases: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def column(cls, name: str) -> "Expression":
        """Return the expression for the column of exactly this name, whatever it contains."""
        is_plain = re.fullmatch(r"[A-Za-z_]\w*(\.\w+)*", name, re.ASCII)
        return cls(name, name if is_plain else f"`{name.replace('`', '``')}`", Column(name))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that it needs, in order of first use."""
        names = (node.name for node, _ in walk(self.tree) if isinstance(node, Column))
        return tuple(dict.fromkeys(names))

    def evaluate(self, columns: Mapping[str, Any], n_events: int, first_entry: int = 0) -> Any:
        """Return a NumPy array with a value per event, or an awkward array with one per object.

        What is missing is NaN, or None in text. ``first_entry`` is the first event's ``Entry$``.
        """
        values = self.values(Chunk(columns, n_events, first_entry))
        if values.collection is None:
            return values.spread(None, n_events)
        return pack(values.flat, values.collection.counts)

    def values(self, chunk: Chunk, markers: Sequence[float] = ()) -> Values:
        """Evaluate to flat arrays. Wherever a column holds one of ``markers``, it is missing."""
        try:
            return evaluate(self.tree, chunk, markers)
        except HepmvaError as error:
            raise HepmvaError(f"Cannot evaluate {shortened(self.text)!r}: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return parse, (self.text, self.aliases)  # A deep tree would overflow pickle's stack.


def passes(values: NDArray) -> NDArray[np.bool_]:
    """Say which of a cut's flat values pass it: those that are neither zero nor missing."""
    if is_text(values):
        raise HepmvaError('A cut gives text. Make it a comparison, such as region == "barrel".')
    return is_true(values)


def parse(text: str, aliases: Iterable[str] = ()) -> Expression:
    """Parse an expression in ROOT's syntax.

    Args:
        text: the expression, with or without ``alias :=`` in front.
        aliases: other expressions' texts, in any order. Those that define an alias lend it.
    """
    alias, tree = parse_text(text)
    text = text.strip()
    if text in CONSTANTS and isinstance(tree, BareName):  # Alone, "pi" can only mean a column.
        return Expression.column(text)
    resolver = _Resolver(text, aliases)
    resolved = resolver.resolved(tree, (alias,), depth=1)
    name = alias or (tree.name if isinstance(tree, Column) else text)
    return Expression(name, text, resolved, tuple(sorted(resolver.used)))


class _Resolver:
    """Fills in aliases and constants, within the limits of size and depth."""

    def __init__(self, text: str, others: Iterable[str]) -> None:
        self.used: set[str] = set()
        self._text = text
        self._n_nodes = 0
        self._definitions: dict[str, str] = {}
        for other in others:
            alias = parse_text(other).alias if ":=" in other else None
            if alias is None:
                continue
            first = self._definitions.setdefault(alias, other.strip())
            if "".join(first.split()) != "".join(other.split()):
                raise HepmvaError(
                    f"{alias!r} is defined twice: {shortened(first)!r} and "
                    f"{shortened(other)!r}. Rename one of them."
                )

    def resolved(self, node: Node, inside: tuple[str | None, ...], depth: int) -> Node:
        self._n_nodes += 1
        if depth > MAX_DEPTH or self._n_nodes > MAX_NODES:
            raise HepmvaError(
                f"With its aliases filled in, {shortened(self._text)!r} is nested more than "
                f"{MAX_DEPTH} deep or has more than {MAX_NODES:,} parts. Group long sums in "
                "parentheses, or compute part of it beforehand, as a column."
            )
        match node:
            case BareName(name):
                return self._named(name, inside, depth)
            case Call(function, arguments) | Reduction(function, arguments):
                filled = [self.resolved(argument, inside, depth + 1) for argument in arguments]
                return type(node)(function, tuple(filled))
            case Index(target, indices):
                filled_in = [i and self.resolved(i, inside, depth + 1) for i in indices]
                return Index(self.resolved(target, inside, depth + 1), tuple(filled_in))
        return node

    def _named(self, name: str, inside: tuple[str | None, ...], depth: int) -> Node:
        if name == inside[-1]:  # In pt := pt / 1000, the second pt is the column.
            return Column(name)
        if name not in self._definitions:
            return Number(CONSTANTS[name]) if name in CONSTANTS else Column(name)
        if name in inside:
            raise HepmvaError(
                f"The aliases {name!r} and {inside[-1]!r} are defined by each other. "
                f"Rename one, or write `{name}` in back-quotes for the column."
            )
        self.used.add(self._definitions[name])
        return self.resolved(parse_text(self._definitions[name]).tree, (*inside, name), depth + 1)
