"""Syntax trees as C++ statements on the ``Values`` of ``expressions.hpp``."""

import re
from collections.abc import Mapping, Sequence

from hepmva.errors import HepmvaError
from hepmva.expressions.nodes import (
    Call,
    Column,
    Counter,
    Index,
    Node,
    Number,
    Reduction,
    Text,
)
from hepmva.interop.cpp.source import Source, number, text
from hepmva.interop.lowering import ENTRY, spellings

_OF_STD = """
    log2 log1p exp2 expm1 cbrt sin cos tan atan sinh cosh tanh asinh floor ceil round rint erf erfc
    tgamma isinf
"""
# On doubles a, b, c and d. The result is missing if any of them is.
ON_DOUBLES = {
    **{name: f"std::{name}(a)" for name in _OF_STD.split()},
    **{name: f"std::{name}(a, b)" for name in ("atan2", "hypot", "fmod", "copysign", "min", "max")},
    **{
        f"TMath::{name}": f"std::{name.lower()}(a)"
        for name in ("Sqrt", "Log", "Log10", "Exp", "ASin", "ACos", "ACosH", "ATanH")
    },
    "+": "a + b",
    "-": "a - b",
    "*": "times(a, b)",
    "/": "b == 0 ? 0 : a / b",
    "^": "b == 2 ? times(a, a) : std::pow(a, b)",
    "negate": "-a",
    "!": "a == 0",
    "sqrt": "std::sqrt(std::abs(a))",
    "log": "a > 0 ? std::log(a) : 0",
    "log10": "a > 0 ? std::log10(a) : 0",
    "exp": "a < -700 ? 0 : std::exp(std::min(a, 700.0))",
    "asin": "std::abs(a) > 1 ? 0 : std::asin(a)",
    "acos": "std::abs(a) > 1 ? 0 : std::acos(a)",
    "acosh": "a < 1 ? 0 : std::acosh(a)",
    "atanh": "std::abs(a) > 1 ? 0 : std::atanh(a)",
    "sq": "times(a, a)",
    "TMath::Range": "c < a ? a : std::min(c, b)",
    "sign": "a < 0 ? -1 : 1",
    "double": "a",
    "float": "float(a)",
    "bool": "a != 0",
    "lgamma": "log_gamma(a)",
    "TMath::ErfInverse": "inverse_erf(a)",
    "TMath::Freq": "std::erfc(-a / std::sqrt(2.0)) / 2",
    "TMath::NormQuantile": "normal_quantile(a)",
    "TMath::Prob": "chi2_probability(a, b)",
    "TMath::Gaus": "gaus({all})",
    "TMath::BreitWigner": "breit_wigner({all})",
    "TVector2::Phi_mpi_pi": "wrapped(a)",
    "deltaPhi": "wrapped(a - b)",
    "deltaR": "std::hypot(a - c, wrapped(b - d))",
    "invariantMass": "mass({{{all}}}, true)",
    "invariantMassXYZE": "mass({{{all}}}, false)",
    "ROOT::VecOps::DeltaPhi": "wrapped(b - a)",
    "ROOT::VecOps::DeltaR": "std::hypot(a - b, wrapped(c - d))",
}
# These see whole values: exact integers, text, and what is missing.
ON_VALUES = {
    **{
        sign: f"compared(a, b, order(a, b) {sign} 0)" for sign in ("<", "<=", ">", ">=", "==", "!=")
    },
    **{sign: f"bitwise(a, b, a.bits() {sign} b.bits())" for sign in "&|"},
    **{s: f"bitwise(a, b, b.bits() < 64 ? a.bits() {s} b.bits() : 0)" for s in ("<<", ">>")},
    "~": "bitwise(a, a, ~a.bits())",
    "%": "modulo(a, b)",
    "&&": "both(a, b)",
    "||": "either(a, b)",
    "?:": "a.is_missing() ? Value() : (a.is_true() ? b : c).computed()",
    "Alt$": "(a.is_missing() ? b : a).computed()",
    "strstr": "compared(a, b, a.text.find(b.text) != a.text.npos)",
    "abs": "absolute(a)",
    "int": "a.kind == Value::Real ? Value(std::trunc(a.number)) : a",
    "isnan": "Value(a.is_missing())",
    "isfinite": "Value(bool(std::isfinite(a.real())))",
}
REDUCERS = {
    "Sum$": "sum",
    "Length$": "length",
    "Max$": "most",
    "Min$": "least",
    "MaxIf$": "most",
    "MinIf$": "least",
}
_FIRST = "Values(Value(0))"


class Statements:
    """The lines of one C++ function, in which equal values are computed once.

    ``columns`` gives the C++ name of each column, and of `ENTRY`.
    """

    def __init__(self, out: Source, columns: Mapping[str, str]) -> None:
        self.lines: list[str] = []
        self._out = out
        self._columns = columns
        self._names: dict[str, str] = {}
        self._markers: tuple[float, ...] = ()
        self._loops: dict[tuple[int, ...], list[str]] = {}
        self._counted = False

    def value(self, tree: Node, markers: tuple[float, ...] = ()) -> str:
        """Add the lines that evaluate a tree, and return the name of its ``Values``."""
        self._markers, self._loops = markers, {}
        [name] = self._loop([tree])
        return (
            name if isinstance(tree, Column | Index | Counter) else self._named(f"computed({name})")
        )

    def _named(self, code: str) -> str:
        if code not in self._names:
            self._names[code] = f"v{len(self._names)}"
            self.lines.append(f"const Values {self._names[code]} = {code};")
        return self._names[code]

    def _loop(self, nodes: Sequence[Node]) -> list[str]:
        """As in Python, ``Iteration$`` takes a first pass to find the objects that it numbers."""
        key = tuple(map(id, nodes))
        if key not in self._loops:
            outer, self._counted = self._counted, False
            names = [self._node(node, _FIRST) for node in nodes]
            if self._counted:
                iteration = self._named(f"iteration({', '.join(names)})")
                names = [self._node(node, iteration) for node in nodes]
            self._counted, self._loops[key] = outer, names
        return self._loops[key]

    def _node(self, node: Node, iteration: str, keep_markers: bool = False) -> str:
        markers = self._out.span(spellings(() if keep_markers else self._markers))
        match node:
            case Number(value):
                return f"Values(Value({_literal(value)}))"
            case Text(value):
                return f"Values(Value(std::string_view({text(value)})))"
            case Counter("Entry$"):
                return self._named(f"column({self._columns[ENTRY]}, Span{{}})")
            case Counter():
                self._counted = True
                return iteration
            case Column(name):
                return self._named(f"column({self._columns[name]}, {markers})")
            case Index(target, indices):
                places = ", ".join(
                    "All{}" if i is None else self._node(i, iteration) for i in indices
                )
                if isinstance(target, Column):
                    return self._named(f"column({self._columns[target.name]}, {markers}, {places})")
                if len(indices) > 1:
                    raise HepmvaError("A computed list has one level. Remove an index.")
                return self._named(f"column({self._loop([target])[0]}.items(), Span{{}}, {places})")
            case Reduction(function, arguments):
                names = ", ".join(self._loop(arguments))
                return self._named(f"reduced(Reducer::{REDUCERS[function]}, {names})")
            case Call(function, arguments):
                asks_for_marker = function in ("==", "!=") and any(
                    isinstance(part, Number) and part.value in self._markers for part in arguments
                )
                names = ", ".join(self._node(a, iteration, asks_for_marker) for a in arguments)
                return self._named(f"each({self._operation(function, len(arguments))}, {names})")

    def _operation(self, function: str, n_arguments: int) -> str:
        names = [*"abcd", *(f"e{place}" for place in range(n_arguments))][:n_arguments]
        if function in ON_VALUES:
            body = ON_VALUES[function]
        else:
            formula = ON_DOUBLES[function].format(all=", ".join(names))
            formula = re.sub(r"\b([abcd]|e\d+)\b", r"\1.real()", formula)
            absent = " || ".join(f"{name}.is_missing()" for name in names)
            body = f"{absent} ? Value() : Value(double({formula}))"
        parameters = ", ".join(f"const Value& {name}" for name in names)
        return self._out.define("operation", f"inline Value @({parameters}) {{ return {body}; }}")


def _literal(value: float) -> str:
    if isinstance(value, int) and abs(value) < 2**63:
        return f"{value}LL"
    return f"{value}ULL" if isinstance(value, int) and 0 < value < 2**64 else number(value)
