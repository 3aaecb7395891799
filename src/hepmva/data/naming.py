"""Guess a column's role from its name.

Names are compared word by word, so that ``f_weight`` and ``mcWeight`` are weights while
``weighted_eta`` and ``isFake`` are not, and ``genZ1pt`` is truth while ``energy`` is not.
"""

import re
from collections.abc import Iterable, Mapping

from hepmva.data.source import Column

_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_WEIGHT_WORD = re.compile(r".*(weights?|wgts?|wghts?)|sfs?|scalefactors?|sumw|xsec")
_WEIGHT_NAME = re.compile(
    r"w|wt|xs|xsection|lumi|luminosity|(evt|event|mc|gen|pu|total|sig|bkg|s)(w|wt)"
    r"|w(evt|event|mc|gen|pu|total)|.*(scalefactor|crosssection|kfactor).*|(gen)?filter?eff.*"
)

_NUMBER = "(number|num|nr|no|nb|id|idx|index)"
# Best first: a skim may number its own entries beside the experiment's event number.
_EVENT_KEYS = tuple(
    re.compile(pattern)
    for pattern in (
        "event",
        "eventnumber",
        f"(event|evt){_NUMBER}",
        "evt",
        f"(f|m|b|eventinfo(aux(dyn)?)?)(event|evt){_NUMBER}?",
    )
)
_IDENTIFIER = re.compile(
    f"(f|m|b|i|mc|random|eventinfo(aux(dyn)?)?(mc)?)?(event|evt|run|entry|row){_NUMBER}?"
    f"|(f|mc|eventinfo(aux(dyn)?)?(mc)?)?(channel|dataset|sample|file|process|class){_NUMBER}"
    f"|f?(lumi|luminosity)(block|section|sec){_NUMBER}?|f?lumi{_NUMBER}?|ls|lb|lbn"
    "|id|uid|uuid|idx|index|indexlevel|unnamed|dsid|bcid|bunchcrossing|orbit(number)?"
    "|timestamp|seed|k?fold|kaggleset|.*funiqueid"
)

_TRUTH_WORDS = frozenset({"gen", "generator", "generated", "truth", "true", "mc", "lhe", "htxs"})
_TRUTH_WORD = re.compile(
    r"truth.+|.+truth|true.+|n?gen(jet|part|met|lep|mu|el|tau|top|pt|eta|phi|mass|ht|higgs).*"
)
_TRUTH_NAME = re.compile(
    r".*(hadron|parton)flavou?r.*|is(signal|sig|background|bkg|data)|labels?|target"
)


def looks_like_weight(name: str) -> bool:
    """Whether this names an event weight, or a factor of one."""
    words = _words(name)
    if name == "W" or re.fullmatch(r"[wW]t?\d+", name):  # A boson, or its invariant mass.
        return False
    return bool(_WEIGHT_NAME.fullmatch("".join(words)) or any(map(_WEIGHT_WORD.fullmatch, words)))


def looks_like_identifier(name: str) -> bool:
    """Whether this names an event, run, row or sample number. ``Jet_ID``, a flag, does not."""
    if name.isascii() and re.fullmatch(r"(id|idx|ls|lb)_?\d+", name.lower()):  # One per particle.
        return False
    return bool(_IDENTIFIER.fullmatch("".join(_words(name))))


def looks_like_truth(name: str) -> bool:
    """Whether this names something that only simulation knows."""
    words = _words(name)
    return bool(
        _TRUTH_WORDS.intersection(words)
        or any(map(_TRUTH_WORD.fullmatch, words))
        or _TRUTH_NAME.fullmatch("".join(words))
    )


def find_event_key(columns: Mapping[str, Column] | Iterable[str]) -> str | None:
    """Return the column with a usual name for the event number, if any.

    Given `Source.columns`, only columns with one number per row are considered.
    """
    names = list(columns)
    if isinstance(columns, Mapping):
        names = [name for name in names if _can_be_key(columns[name])]
    spelt = [(re.sub(r"[\W_]", "", name.lower()), name) for name in names]
    matches = (name for key in _EVENT_KEYS for letters, name in spelt if key.fullmatch(letters))
    return next(matches, None)


def _can_be_key(column: object) -> bool:
    return not isinstance(column, Column) or column in (Column("integer"), Column("float"))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
