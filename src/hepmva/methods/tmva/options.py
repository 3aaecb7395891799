"""TMVA's option strings, such as ``!H:NTrees=850:UseBaggedBoost``, read strictly."""

import math
import re
from collections.abc import Mapping
from typing import Any

from hepmva.errors import HepmvaError, suggest

# What an option holds: bool, int, float, str (any text), PERCENT, or a tuple of choices.
Kind = type | str | tuple[str, ...]
PERCENT = "percent"

_TRUTHS = dict.fromkeys(("t", "true", "ktrue", "1", "on"), True)
_TRUTHS |= dict.fromkeys(("f", "false", "kfalse", "0", "off"), False)
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_MOST_LETTERS = 20_000


def kinds(
    flags: str = "", counts: str = "", numbers: str = "", texts: str = "", **choices: str
) -> dict[str, Kind]:
    """Return a table of options from lists of words."""
    groups = {bool: flags, int: counts, float: numbers, str: texts}
    table: dict[str, Kind] = {n: kind for kind, names in groups.items() for n in names.split()}
    return table | {name: tuple(words.split()) for name, words in choices.items()}


class Options:
    """Checked options, which remember whether anything has asked for them.

    As in TMVA, case does not matter, ``Name`` and ``!Name`` set a flag, a choice may stand without
    its option's name, ``Name[i]`` is for one variable, and the last of two values counts.
    """

    def __init__(self, text: str, known: Mapping[str, Kind], separator: str = ":") -> None:
        if len(text) > _MOST_LETTERS:
            raise HepmvaError(f"The option string is longer than {_MOST_LETTERS:,} letters.")
        self._known = known
        self._given = [self._read(part.strip()) for part in text.split(separator) if part.strip()]
        self._used: set[int] = set()
        self.also_unused: list[str] = []

    def get(self, name: str, default: Any = None) -> Any:
        """Return an option's value, which thereby has an effect."""
        assert name in self._known, name
        places = [place for place, (key, _, _) in enumerate(self._given) if key == name]
        self._used.update(places[-1:])
        return self._given[places[-1]][1] if places else default

    def unused(self) -> list[str]:
        """Return the options that nothing asked for, as they were written."""
        left = (text for place, (_, _, text) in enumerate(self._given) if place not in self._used)
        return [*left, *self.also_unused]

    def _read(self, part: str) -> tuple[str, Any, str]:
        written, has_value, value = map(str.strip, part.partition("="))
        stem = re.sub(r"\[\d+\]$", "", written.removeprefix("!").strip())
        name = _spelt(stem, self._known)
        if name is None and stem == part:
            for option, kind in self._known.items():
                if isinstance(kind, tuple) and (choice := _spelt(stem, kind)):
                    return option, choice, part
        if name is None:
            raise HepmvaError(f"There is no option {stem!r}. {suggest(stem, self._known, most=60)}")
        kind, is_negated = self._known[name], written.startswith("!")
        if (is_negated and has_value) or (kind is not bool and not has_value):
            forms = f"{name} or !{name}" if kind is bool else f"{name}=VALUE"
            raise HepmvaError(f"{part!r} is malformed. Write {forms}.")
        index = written[written.index("[") :] if written.endswith("]") else ""
        return name + index, _value(name, value, kind) if has_value else not is_negated, part


def _spelt(word: str, names: Any) -> str | None:
    return next((name for name in names if name.lower() == word.lower()), None)


def _value(name: str, text: str, kind: Kind) -> Any:
    if isinstance(kind, tuple):
        if choice := _spelt(text, kind):
            return choice
        raise HepmvaError(f"{name} cannot be {text!r}. {suggest(text, kind)}")
    if kind is str:
        return text
    if kind is bool:
        if text.lower() in _TRUTHS:
            return _TRUTHS[text.lower()]
        raise HepmvaError(f"{name} cannot be {text!r}. Write {name}=True or {name}=False.")
    digits = text.removesuffix("%").strip() if kind == PERCENT else text
    if not re.fullmatch(_NUMBER, digits, re.ASCII) or not math.isfinite(number := float(digits)):
        cure = "Give a number, and put a colon between options."
        if kind is not int and re.fullmatch(_NUMBER, digits.replace(",", ".")):
            cure = f"Did you mean '{name}={text.replace(',', '.')}'?" if "," in text else cure
        raise HepmvaError(f"{name} cannot be {text!r}. {cure}")
    if kind is int and not number.is_integer():
        raise HepmvaError(f"{name} cannot be {text!r}. Give a whole number.")
    return int(number) if kind is int else number / 100 if kind == PERCENT else number
