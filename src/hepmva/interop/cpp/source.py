"""C++ literals, and the tables and functions of a header as they are collected."""

import math
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept
    const consteval constexpr constinit const_cast continue decltype default delete do double
    dynamic_cast else enum explicit export extern false float for friend goto if inline int long
    mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public
    register reinterpret_cast requires return short signed sizeof static static_assert static_cast
    struct switch template this thread_local throw true try typedef typeid typename union unsigned
    using virtual void volatile while xor xor_eq
"""
# A namespace cannot share its name with a function or macro of the C library either.
_GLOBALS = """
    std main abs ceil clock cos div erf exit exp floor free gamma index j0 j1 linux link log nan pow
    rand random read remove rename round select signal sin sqrt sync system tan tanh time tm
    unix write y0 y1
"""
_TAKEN = frozenset((_KEYWORDS + _GLOBALS).split())
_PER_LINE = 4


class Function(NamedTuple):
    """A C++ function ``name(const double* x, double* y)`` that fills ``width`` outputs."""

    name: str
    width: int


def identifier(name: str) -> str:
    """Return a name that C++ accepts for a namespace."""
    plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    return plain if plain[:1].isalpha() and plain not in _TAKEN else f"model_{plain}"


def number(value: float) -> str:
    """Return the double exactly."""
    if math.isfinite(value):
        return repr(float(value))
    return "missing" if math.isnan(value) else "infinity" if value > 0 else "-infinity"


def text(value: str) -> str:
    """Return a string literal in plain ASCII, which is safe in a comment too."""
    shown = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in value.encode(errors="replace")
    )
    return f'"{"".join(shown)}"'


class Source:
    """Definitions in the order of their use. Equal ones are written once."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def __str__(self) -> str:
        return "\n".join(code.replace("@", name, 1) for code, name in self._names.items())

    def define(self, stem: str, code: str) -> str:
        """Add a definition in which the first ``@`` stands for its name, and return that name."""
        return self._names.setdefault(code, f"{stem}_{len(self._names)}")

    def listed(self, kind: str, items: list[str]) -> str:
        rows = (", ".join(items[i : i + _PER_LINE]) for i in range(0, len(items), _PER_LINE))
        body = ",\n".join(rows) or "{}"
        return self.define("table", f"inline constexpr {kind} @[] = {{\n{body}}};")

    def doubles(self, values: ArrayLike) -> str:
        return self.listed("double", list(map(number, np.ravel(values).tolist())))

    def integers(self, values: ArrayLike, kind: str = "int") -> str:
        return self.listed(kind, list(map(str, np.ravel(values).astype(np.int64).tolist())))

    def span(self, values: ArrayLike) -> str:
        return f"Span{{{self.doubles(values)}, {np.size(values)}}}" if np.size(values) else "Span{}"

    def function(self, stem: str, width: int, *lines: str) -> Function:
        body = "".join(f"  {line}\n" for line in lines if line)
        code = f"inline void @([[maybe_unused]] const double* x, double* y) {{\n{body}}}"
        return Function(self.define(stem, code), width)
