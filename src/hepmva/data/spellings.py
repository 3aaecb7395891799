"""Labels that were typed in several ways, such as ``barrel``, ``Barrel`` and ``barrel.``."""

import re
import unicodedata
from collections.abc import Mapping

_SHORT_WORDS = {"sig", "sgn", "bkg", "bg", "yes", "no", "bad", "pos", "neg"}
# Sigma and sigma are different particles.
_GREEK = re.compile(r"(gamma|delta|theta|lambda|sigma|upsilon|omega)(?![a-z])")


def respellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Return the commonest spelling for each rarer one that surely means the same."""
    usual: dict[str, str] = {}
    meant = {label: usual.setdefault(_essence(label), label) for label in commonest_first(counts)}
    return {label: other for label, other in meant.items() if label != other}


def commonest_first(counts: Mapping[str, int]) -> list[str]:
    """Of equally common labels, the shorter comes first, and then that in lower case."""
    return sorted(counts, key=lambda label: (-counts[label], len(label), label.swapcase()))


def _essence(label: str) -> str:
    """Letter case is dropped only from ordinary words: b and B, or ttb and ttB, differ."""
    text = " ".join(unicodedata.normalize("NFKC", label).split())
    word = re.sub(r"(?<=[^\W\d])\.$", "", text)
    lower = word.lower()
    is_long = bool(re.search(r"[^\W\d_]{4}|[^\W\d_]{3} [^\W\d_]{3}", word))
    is_word = (is_long or lower in _SHORT_WORDS) and not _GREEK.match(lower)
    is_plain = word in (lower, word.upper(), word.capitalize(), word.title())
    return lower if is_word and is_plain else text
