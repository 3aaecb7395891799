"""Systematic variations that are stored as further branches of the same tree."""

import re
from collections.abc import Iterable, Mapping, Sequence

from hepmva.data import Source
from hepmva.errors import HepmvaError, suggest
from hepmva.expressions import Expression
from hepmva.models.recipe import Recipe

Renames = Mapping[str, str]


def parse_variations(texts: Iterable[str]) -> dict[str, Renames | None]:
    """Read ``NAME`` or ``NAME:COLUMN=VARIED,COLUMN=VARIED``, as typed on the command line."""
    variations: dict[str, Renames | None] = {}
    for text in texts:
        name, colon, rest = (part.strip() for part in text.partition(":"))
        pairs = [[side.strip() for side in pair.split("=")] for pair in rest.split(",")]
        if "=" in name or (colon and not all(len(pair) == 2 and all(pair) for pair in pairs)):
            raise HepmvaError(
                f"Cannot read the variation {text!r}. Write NAME, or NAME:COLUMN=VARIED with "
                "commas between pairs, as in jesUp:Jet_pt=Jet_pt_jesUp."
            )
        if name in variations or len({pair[0] for pair in pairs}) < len(pairs):
            raise HepmvaError(
                f"The variation {name!r}, or a column in it, is given twice. "
                "Give it once, with commas between its pairs."
            )
        variations[name] = {pair[0]: pair[1] for pair in pairs} if colon else None
    return variations


def resolve_variations(
    variations: Mapping[str, Renames | None] | Iterable[str],
    recipe: Recipe,
    sources: Sequence[Source],
    others: Sequence[Expression | None] = (),
) -> dict[str, Renames]:
    """Return, for each variation, its renames of the columns that the model or ``others`` use."""
    if not isinstance(variations, Mapping):
        variations = parse_variations([variations] if isinstance(variations, str) else variations)
    used = recipe.columns(*others)
    # Any input's columns count, so that an input that lacks a varied one is an error.
    known = {name for source in sources for name in source.columns}
    resolved: dict[str, Renames] = {}
    for name, renames in variations.items():
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise HepmvaError(
                f"The variation {name!r} needs a name of letters, digits and underscores."
            )
        if renames is None:
            renames = {column: f"{column}_{name}" for column in used if f"{column}_{name}" in known}
        if not renames:
            raise HepmvaError(
                f"The variation {name!r} changes nothing: none of the model's columns has a twin "
                f"such as {used[0]}_{name}. Name the pairs, as in {name}:{used[0]}=VARIED."
            )
        for nominal in renames:
            if nominal not in known and nominal not in used:
                raise HepmvaError(
                    f"The variation {name!r} replaces {nominal!r}, which is no column of "
                    f"{sources[0].name}. {suggest(nominal, used)}"
                )
            if nominal not in used and renames[nominal] in used:
                raise HepmvaError(
                    f"The variation {name!r} is the wrong way round. The nominal column comes "
                    f"first: {renames[nominal]}={nominal}."
                )
        resolved[name] = {nominal: varied for nominal, varied in renames.items() if nominal in used}
    return resolved
