"""The one exception for faults that the user can cure, and help in wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class HepmvaError(ValueError):
    """Bad input or settings. The message names the file, column or option, and the cure."""


def suggest(word: str, choices: Iterable[str], most: int = 12) -> str:
    """Return a sentence offering the nearest valid spelling of ``word``, or else the choices."""
    names = list(choices)
    by_lower_case = {name.lower(): name for name in names}
    if nearest := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return f"Choose from: {', '.join(names[:most])}{rest}."
