"""What a target's values mean: classes or quantities, and which class is the signal."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from hepmva.data.spellings import commonest_first, respellings
from hepmva.errors import HepmvaError, suggest

MOST_GUESSED_CLASSES = 30
MOST_CLASSES = 200

_SIGNAL_WORDS = {"signal", "sig", "sgn"}
_BACKGROUND_WORDS = {"background", "backgrounds", "bkg", "bkgd", "bckg", "bg"}
# (signal, background). A lone letter says nothing: b is also a quark, and h the Higgs boson.
_PAIRS = (
    *(("s", "b"), ("g", "h"), ("g", "b"), ("gamma", "hadron"), ("good", "bad"), ("real", "fake")),
    *(("1", "0"), ("1", "-1"), ("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n")),
    *(("positive", "negative"), ("pos", "neg"), ("pass", "fail")),
)


def looks_like_classes(values: NDArray) -> bool:
    """Whether a numeric target holds two values, or a few whole numbers that each recur."""
    distinct = np.unique(values[~np.isnan(values)])
    few = len(distinct) <= min(MOST_GUESSED_CLASSES, len(values) / 4)
    return len(distinct) <= 2 or (few and bool((distinct == np.round(distinct)).all()))


def label_of(number: float) -> str:
    """Spell a numeric class label: 1.0 is "1"."""
    return str(int(number)) if float(number).is_integer() else str(number)


def class_of_labels(counts: Mapping[str, int], target: str) -> dict[str, str]:
    """Return each label's class. Spellings of one word share a class; look-alikes are refused."""
    usual = respellings(counts)
    bare = {label: "".join(label.casefold().split()).rstrip(".") for label in counts}
    is_pair = any(set(bare.values()) == set(pair) for pair in _PAIRS)  # Such as s, S, b and B.
    first: dict[str, str] = {}
    classes = {}
    for label in commonest_first(counts):
        name = usual.get(label, label)
        classes[label] = other = first.setdefault(bare[name], name)
        if other != name and not is_pair:
            raise HepmvaError(
                f"The target {target!r} has the labels {other[:40]!r} and {name[:40]!r}, which "
                "may be one class or two. Spell them alike, or clearly apart."
            )
    return classes


def named_signal(classes: Sequence[str], wanted: str | None) -> str | None:
    """Return the class that the user or its own name marks as the signal, if there is one."""
    if wanted is not None:
        spellings = {"true": "1", "false": "0"}  # A boolean column is read as numbers.
        for name in (wanted, spellings.get(wanted.lower()), wanted.removesuffix(".0")):
            if name in classes:
                return name
        if len(alike := [name for name in classes if name.lower() == wanted.strip().lower()]) == 1:
            return alike[0]
        raise HepmvaError(f"signal_class {wanted!r} is not a class. {suggest(wanted, classes)}")
    signals = [name for name in classes if _words(name) & _SIGNAL_WORDS]
    if len(signals) == 1 and not _words(signals[0]) & {"no", "non", "not"}:
        return signals[0]
    others = [name for name in classes if not _words(name) & _BACKGROUND_WORDS]
    if len(others) == 1:
        return others[0]
    by_lower_case = {name.lower(): name for name in classes}
    for signal, background in _PAIRS:
        if len(classes) == 2 and set(by_lower_case) == {signal, background}:
            return by_lower_case[signal]
    plain = [name for name in signals if name.lower() in _SIGNAL_WORDS]
    return plain[0] if len(plain) == 1 else None


def rarer_class(yields: Mapping[str, float]) -> str:
    """Return the class with the smaller yield, or the later of two equal ones."""
    return min(reversed(list(yields)), key=lambda name: yields[name])


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
