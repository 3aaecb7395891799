"""The operators, on NumPy arrays in which NaN, or None for text, means missing.

Arithmetic is in double precision. Comparisons, ``%`` and bit operations keep integers exact.
Logic has three values: a result is missing only if the missing operand could have changed it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError

Operation = Callable[..., Any]


def is_text(values: NDArray) -> bool:
    return values.dtype.kind == "O"


def is_missing(values: NDArray) -> NDArray[np.bool_]:
    """Mark NaN among numbers and None among text."""
    if is_text(values):
        return values == None  # noqa: E711  (element by element)
    return np.isnan(values)


def numeric(values: NDArray) -> NDArray:
    if is_text(values):
        raise HepmvaError('it uses text as a number. Compare text with == "a quoted string".')
    return values


def double(values: NDArray) -> NDArray[np.float64]:
    return numeric(values).astype(np.float64, copy=False)


def is_true(values: NDArray) -> NDArray[np.bool_]:
    """Mark what is neither zero nor missing."""
    return values if values.dtype == bool else np.abs(double(values)) > 0


def blanked(values: NDArray, missing: NDArray[np.bool_]) -> NDArray:
    """Return ``values`` with the marked ones missing; the same array if there are none."""
    if not missing.any():
        return values
    blank: Any = None if is_text(values) else np.nan
    return np.where(missing, blank, values)


def on_doubles(formula: Operation) -> Operation:
    """Wrap a formula so that it gets doubles, and is missing wherever an argument is."""

    def operation(*arguments: NDArray) -> NDArray:
        doubles = [double(argument) for argument in arguments]
        result = np.asarray(formula(*doubles))
        for argument in doubles:
            result = blanked(result, np.isnan(argument))
        return result

    return operation


def _arithmetic(ufunc: np.ufunc) -> Operation:
    return lambda *arguments: ufunc(*map(numeric, arguments), dtype=np.float64)


def _comparison(ufunc: np.ufunc) -> Operation:
    def compare(left: NDArray, right: NDArray) -> NDArray:
        both_text = is_text(left) and is_text(right) and ufunc in (np.equal, np.not_equal)
        if not both_text and not {left.dtype.kind, right.dtype.kind} <= set("biu"):
            left, right = double(left), double(right)
        return blanked(ufunc(left, right), is_missing(left) | is_missing(right))

    return compare


def _and(left: NDArray, right: NDArray) -> NDArray:
    both = is_true(left) & is_true(right)
    return blanked(both, ~both & (left != 0) & (right != 0))


def _or(left: NDArray, right: NDArray) -> NDArray:
    either = is_true(left) | is_true(right)
    return blanked(either, ~either & ((left != 0) | (right != 0)))


def _pick(first: NDArray[np.bool_], left: NDArray, right: NDArray) -> NDArray:
    if not (is_text(left) and is_text(right)):
        left, right = double(left), double(right)
    return np.where(first, left, right)


def _choose(condition: NDArray, if_true: NDArray, if_false: NDArray) -> NDArray:
    return blanked(_pick(is_true(condition), if_true, if_false), is_missing(condition))


def _contains(text: NDArray, part: NDArray) -> NDArray:
    if not (is_text(text) and is_text(part)):
        raise HepmvaError('strstr needs text, as in strstr(process, "ttbar").')
    found = np.strings.find(text.astype(str), part.astype(str)) >= 0
    return blanked(found, is_missing(text) | is_missing(part))


def _as_integer(values: NDArray) -> tuple[NDArray[np.uint64], NDArray[np.bool_]]:
    """Truncate to 64 bits in two's complement, and mark what does not fit."""
    if numeric(values).dtype.kind != "f":
        return values.astype(np.uint64), np.zeros((), bool)
    fits = (values >= -(2.0**63)) & (values < 2.0**64)
    size = np.where(fits, np.abs(values), 0).astype(np.uint64)
    return np.where(values < 0, -size, size), ~fits


def _remainder(left: NDArray, right: NDArray) -> NDArray:
    (dividend, bad_left), (divisor, bad_right) = _as_integer(left), _as_integer(right)
    size = np.where(left < 0, -dividend, dividend) % np.where(right < 0, -divisor, divisor)
    if (left < 0).any():  # As in C, the sign is the dividend's.
        size = np.where(left < 0, -size, size).astype(np.int64)
    return blanked(size, bad_left | bad_right | (divisor == 0))


def _bitwise(ufunc: np.ufunc) -> Operation:
    def operation(*arguments: NDArray) -> NDArray:
        bits, bad = zip(*map(_as_integer, arguments), strict=True)
        return blanked(ufunc(*bits), bad[0] | bad[-1])

    return operation


def truncate(values: NDArray) -> NDArray:
    return np.trunc(values) if numeric(values).dtype.kind == "f" else values


def absolute(values: NDArray) -> NDArray:
    if numeric(values).dtype.kind == "i":  # Unsigned, so that the lowest integer has a size too.
        return np.abs(values.astype(np.int64)).astype(np.uint64)
    return np.abs(values)


OPERATORS: dict[str, tuple[int, Operation]] = {
    "+": (2, _arithmetic(np.add)),
    "-": (2, _arithmetic(np.subtract)),
    "*": (2, _arithmetic(np.multiply)),
    "/": (2, on_doubles(lambda a, b: np.where(b == 0, 0, a / b))),  # TTreeFormula's rule.
    "^": (2, on_doubles(np.power)),
    "%": (2, _remainder),
    "negate": (1, _arithmetic(np.negative)),
    "<": (2, _comparison(np.less)),
    "<=": (2, _comparison(np.less_equal)),
    ">": (2, _comparison(np.greater)),
    ">=": (2, _comparison(np.greater_equal)),
    "==": (2, _comparison(np.equal)),
    "!=": (2, _comparison(np.not_equal)),
    "&&": (2, _and),
    "||": (2, _or),
    "!": (1, on_doubles(lambda a: a == 0)),
    "?:": (3, _choose),
    "&": (2, _bitwise(np.bitwise_and)),
    "|": (2, _bitwise(np.bitwise_or)),
    "<<": (2, _bitwise(np.left_shift)),
    ">>": (2, _bitwise(np.right_shift)),
    "~": (1, _bitwise(np.invert)),
    "Alt$": (2, lambda value, fallback: _pick(is_missing(value), fallback, value)),
    "strstr": (2, _contains),
}
