"""Cuts written in ROOT's syntax, so that they select the same events from the raw columns."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from hepmva.errors import HepmvaError
from hepmva.expressions import Expression, parse
from hepmva.expressions.nodes import Column, Index, Reduction, walk
from hepmva.models.recipe import Variable

_NAN = "TMath::QuietNaN()"
_NAME = r"`(?:[^`]|``)*`|[^\W\d][\w.]*"
_ALIAS = re.compile(rf"\s*(?:{_NAME})\s*:=\s*")
# A string, or a name with its plain indices. Names of functions and parts of numbers do not match.
_TOKEN = re.compile(
    rf""""[^"]*"|'[^']*'|(?<![\w.:@])(?P<name>{_NAME})(?![\w.$:(])(?:\[[^][]*\])*"""
)


class Operand:
    """A variable as it stands in a cut.

    Args:
        markers: the study-wide values that mean missing.
        may_be_absent: guard array elements, without which ROOT skips the whole event.
    """

    def __init__(self, variable: Variable, markers: Sequence[float], may_be_absent: bool) -> None:
        expression, declared = variable.expression, (*markers, *variable.missing)
        self.labels = variable.labels
        self.markers = () if self.labels else _spellings((*declared, *variable.spikes))
        text = _without_aliases(expression)
        if not isinstance(expression.tree, Column | Index):
            text = _with_missing_columns(text, expression, _spellings(declared))
        if may_be_absent and not self.labels and _has_index(expression):
            text = f"Alt$({text}, {_NAN})"
        self.text = _atom(text)

    def between(self, lower: float, upper: float, keeps_missing: bool) -> str:
        """Return ``lower < x <= upper``, where a NaN bound is no bound."""
        if lower >= upper:
            return self._or_missing([]) if keeps_missing else "0"
        tests = [
            f"{self.text} {sign} {_number(bound)}"
            for sign, bound in ((">", lower), ("<=", upper))
            if not np.isnan(bound)
        ]
        if keeps_missing:
            return self._or_missing([all_of(tests)])
        inside = [marker for marker in self.markers if not (marker <= lower or marker > upper)]
        tests = tests or [f"!TMath::IsNaN({self.text})"]
        return all_of([*tests, *(f"{self.text} != {_number(marker)}" for marker in inside)])

    def among(self, categories: Iterable[float]) -> str:
        """Return the cut that keeps only these categories."""
        return _grouped(any_of(f"{self.text} == {self._literal(code)}" for code in categories))

    def not_among(self, categories: Iterable[float]) -> str:
        """Return the cut that keeps all but these categories, missing and unknown ones too."""
        tests = (f"{self.text} != {self._literal(code)}" for code in categories)
        return self._or_missing([all_of(tests)])

    def _or_missing(self, tests: list[str]) -> str:
        marked = (f"{self.text} == {_number(marker)}" for marker in self.markers)
        return _grouped(any_of([*tests, *marked, f"TMath::IsNaN({self.text})"]))

    def _literal(self, code: float) -> str:
        if self.labels is None:
            return _number(code)
        label = self.labels[int(code)]
        for quote in "\"'":
            if quote not in label:
                return f"{quote}{label}{quote}"
        raise HepmvaError(f"The label {label!r} holds both kinds of quote, so no cut can name it.")


def all_of(tests: Iterable[str]) -> str:
    """Join tests by AND. None at all is true."""
    return " && ".join(tests) or "1"


def any_of(tests: Iterable[str]) -> str:
    """Join tests by OR. None at all is false."""
    listed = list(tests)
    grouped = (f"({test})" if len(listed) > 1 and " && " in test else test for test in listed)
    return " || ".join(grouped) or "0"


def _grouped(text: str) -> str:
    return f"({text})" if " || " in text else text


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _spellings(markers: Sequence[float]) -> tuple[float, ...]:
    """Add each marker's float32 twin, as which a file may hold it."""
    with np.errstate(over="ignore"):
        twins = np.array(markers, np.float32)
    return tuple(dict.fromkeys([*map(float, markers), *twins[np.isfinite(twins)].tolist()]))


def _has_index(expression: Expression) -> bool:
    return any(isinstance(node, Index) for node, _ in walk(expression.tree))


def _atom(text: str) -> str:
    """Put an expression in parentheses, unless it is a name, an element or one call."""
    is_call = re.match(r"[\w:$]+\(", text) and text.endswith(")") and _closes_last(text)
    is_simple = is_call or isinstance(parse(text).tree, Column | Index | Reduction)
    return text if is_simple else f"({text})"


def _closes_last(text: str) -> bool:
    depths = np.cumsum([(c == "(") - (c == ")") for c in text[text.index("(") :]])
    return bool(depths[:-1].all())


def _without_aliases(expression: Expression) -> str:
    """Return the text with aliases written out, because ROOT knows nothing of the study's."""
    alias = _ALIAS.match(expression.text)
    definitions = {parse(text, expression.aliases).name: text for text in expression.aliases}

    def written_out(match: re.Match[str]) -> str:
        name = match["name"]
        if alias and name == expression.name:  # In pt := pt / 1000, a bare pt would be the alias.
            return f"`{name}`" + match[0].removeprefix(name)
        if name not in definitions:
            return match[0]
        inner = _without_aliases(parse(definitions[name], expression.aliases))
        return _atom(inner) + match[0].removeprefix(name)

    return _TOKEN.sub(written_out, expression.text[alias.end() if alias else 0 :])


def _with_missing_columns(text: str, expression: Expression, markers: Sequence[float]) -> str:
    """Turn markers into NaN in each column, as a study does before it computes a formula."""

    def guarded(match: re.Match[str]) -> str:
        keeps_its_value = re.match(r"\s*([=!]=|\[)", match.string[match.end() :])
        if (match["name"] or "").strip("`") not in expression.columns or keeps_its_value:
            return match[0]
        marked = any_of(f"{match[0]} == {_number(marker)}" for marker in markers)
        return f"({marked} ? {_NAN} : {match[0]})"

    return _TOKEN.sub(guarded, text) if markers else text
