"""Numbers and lists as a reader wants them."""

import math
from collections.abc import Iterable

UNDEFINED = "–"


def number(value: float, digits: int = 4) -> str:
    """Return ``value`` to a few significant digits, with no exponent where none is needed."""
    if not math.isfinite(value):
        return UNDEFINED
    if 10 ** (digits - 1) <= abs(value) < 1e9 or (value == round(value) and abs(value) < 1e9):
        return f"{value:z,.0f}"
    return f"{value:#.{digits}g}".removesuffix(".")


def with_error(value: float, error: float, unit: str = "") -> str:
    """Return "value ± error", to one or two digits of the error by the PDG's rule."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return number(value) + unit if math.isfinite(value) else UNDEFINED
    size = math.floor(math.log10(max(abs(value), error)))
    decimals = min(-math.floor(math.log10(error / 3.55)), 5 - size)
    if not -4 <= size < 9:
        scale, decimals = 10.0**size, decimals + size
        return f"({value / scale:.{decimals}f} ± {error / scale:.{decimals}f})e{size}{unit}"
    value, error, shown = round(value, decimals), round(error, decimals), max(decimals, 0)
    return f"{value:z,.{shown}f} ± {error:,.{shown}f}{unit}"


def percent(value: float, error: float | None = None) -> str:
    """Return a fraction as a percentage."""
    if error is not None:
        return with_error(100 * value, 100 * error, "%")
    return f"{number(100 * value, 3)}%" if math.isfinite(value) else UNDEFINED


def probability(value: float) -> str:
    """Return a p-value. Far in the tail its digits mean nothing."""
    return "< 0.0001" if value < 1e-4 else number(value, 2)


def listed(words: Iterable[str], most: int = 8) -> str:
    """Return "a, b and c"."""
    items = list(words)
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
