"""The part of the expression language that ONNX can compute: basis functions and fold rules."""

from collections.abc import Callable, Mapping
from functools import reduce
from operator import add, ge, gt, le, lt, mul, or_, sub

import numpy as np

from hepmva.errors import HepmvaError
from hepmva.expressions.nodes import Call, Column, Counter, Node, Number
from hepmva.interop.onnx.graph import DOUBLE, FLOAT, INT64, UINT64, Graph, Tensor


def refusal(what: str) -> HepmvaError:
    return HepmvaError(f"The ONNX export cannot hold {what}. Export to a C++ header (.h) instead.")


def _truncated(x: Tensor) -> Tensor:
    return (x.apply("Abs") < 2.0**53).where(x.cast(INT64).cast(DOUBLE), x)


def _floor(x: Tensor) -> Tensor:
    whole = _truncated(x)
    return whole - (whole > x).cast(DOUBLE)


def _is_true(x: Tensor) -> Tensor:
    return x.apply("Abs") > 0


def _flag(test: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *arguments: test(*arguments).cast(DOUBLE)


def _plain(operator: str) -> Callable[..., Tensor]:
    return lambda x, *others: x.apply(operator, *others)


# The result is missing if any argument is.
_STRICT: dict[str, Callable[..., Tensor]] = {
    "+": add,
    "-": sub,
    "*": mul,
    "^": _plain("Pow"),
    "negate": _plain("Neg"),
    "<": _flag(lt),
    "<=": _flag(le),
    ">": _flag(gt),
    ">=": _flag(ge),
    **{f"TMath::{name}": _plain(name) for name in ("Sqrt", "Log", "Exp")},
    **{name: _plain(name.capitalize()) for name in ("abs", "tanh", "min", "max", "sin")},
    "/": lambda a, b: b.equals(0).where(0, a / b),
    "%": lambda a, b: _truncated(a).apply("Mod", _truncated(b), fmod=1),
    "==": _flag(lambda a, b: a.equals(b)),
    "!=": _flag(lambda a, b: ~a.equals(b)),
    "!": _flag(lambda a: a.equals(0)),
    "bool": _flag(_is_true),
    "sq": lambda a: a * a,
    "sqrt": lambda a: a.apply("Abs").apply("Sqrt"),
    "log": lambda a: (a > 0).where(a.apply("Log"), 0),
    "log10": lambda a: (a > 0).where(a.apply("Log") / np.log(10), 0),
    "exp": lambda a: (a < -700).where(0, a.clip(-700, 700).apply("Exp")),
    "cos": lambda a: (a + np.pi / 2).apply("Sin"),
    "sign": lambda a: (a < 0).where(-1, 1),
    "double": lambda a: a,
    "float": lambda a: a.cast(FLOAT).cast(DOUBLE),
    "int": _truncated,
    "floor": _floor,
}
_LENIENT: dict[str, Callable[..., Tensor]] = {
    "&&": lambda a, b: (a.equals(0) | b.equals(0)).where(0, _unless_missing(1, a, b)),
    "||": lambda a, b: (_is_true(a) | _is_true(b)).where(1, _unless_missing(0, a, b)),
    "?:": lambda a, b, c: _unless_missing(_is_true(a).where(b, c), a),
    "Alt$": lambda a, b: a.is_nan().where(b, a),
    "isnan": _flag(Tensor.is_nan),
}
_EXACT: dict[str, Callable[..., Tensor]] = {
    "%": _plain("Mod"),
    "&": _plain("BitwiseAnd"),
    "|": _plain("BitwiseOr"),
    "<<": lambda a, b: a.apply("BitShift", b, direction="LEFT"),
    ">>": lambda a, b: a.apply("BitShift", b, direction="RIGHT"),
    "abs": lambda a: a,
    "int": lambda a: a,
}


def _unless_missing(result: Tensor | float, *arguments: Tensor) -> Tensor:
    return reduce(or_, map(Tensor.is_nan, arguments)).where(np.nan, result)


def is_exact(node: Node, integers: Mapping[str, Tensor]) -> bool:
    """Say whether a tree's value is an unsigned integer that never passes through a double."""
    match node:
        case Number(value):
            return isinstance(value, int) and 0 <= value < 2**64
        case Column(name) | Counter(name):
            return name in integers
        case Call(function, arguments):
            return function in _EXACT and all(is_exact(part, integers) for part in arguments)
    return False


def exact_value(graph: Graph, node: Node, integers: Mapping[str, Tensor]) -> Tensor:
    """Compute, as uint64, a tree that `is_exact`."""
    if isinstance(node, Call):
        return _EXACT[node.function](*(exact_value(graph, n, integers) for n in node.arguments))
    if isinstance(node, Number):
        return graph.constant(np.uint64(node.value))
    assert isinstance(node, Column | Counter)
    return integers[node.name]


def real_value(
    graph: Graph, node: Node, reals: Mapping[str, Tensor], integers: Mapping[str, Tensor] = {}
) -> Tensor:
    """Compute a tree as a double, from columns that are doubles or uint64."""
    match node:
        case Number(value):
            return graph.constant(float(value))
        case _ if is_exact(node, integers):
            return exact_value(graph, node, integers).cast(DOUBLE)
        case Column(name):
            return reals[name]
        case Call(function, arguments) if function in _STRICT or function in _LENIENT:
            values = [real_value(graph, part, reals, integers) for part in arguments]
            if function in _LENIENT:
                return _LENIENT[function](*values)
            return _unless_missing(_STRICT[function](*values), *values)
    raise refusal(f"{getattr(node, 'function', 'text or lists')} in an expression")


def whole_value(
    graph: Graph, node: Node, reals: Mapping[str, Tensor], integers: Mapping[str, Tensor]
) -> Tensor:
    """Compute a whole number as uint64, in two's complement."""
    if is_exact(node, integers):
        return exact_value(graph, node, integers)
    return real_value(graph, node, reals, integers).cast(INT64).cast(UINT64)
