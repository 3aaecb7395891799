"""The sum of the weights before any skim, from the bookkeeping that ROOT files carry."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from hepmva.data.locations import Location
from hepmva.data.opening import file_identity, format_of, location_of
from hepmva.data.source import Column, Source, reading
from hepmva.errors import HepmvaError, suggest


def sum_of_weights(sources: Sequence[Source], where: str) -> float:
    """Add up ``where`` over the files of ``sources``, each file once.

    ``where`` is a branch (``Runs/genEventSumw``), a histogram's bin by ROOT's number or by label
    (``cutflow[1]``, ``cutflow[All]``), a histogram with one bin, or a ``TParameter``.
    """
    locations = {file_identity(location): location for location in map(location_of, sources)}
    total = math.fsum(_sum_in(location, where.strip()) for location in locations.values())
    if not 0 < total < math.inf:
        raise HepmvaError(
            f"The sum of weights {where!r} is {total} for {sources[0].name}, and must be positive. "
            "Name another branch or bin, or give the number itself."
        )
    return total


def _sum_in(location: Location, where: str) -> float:
    from hepmva.data.root import RootSource, open_root, tree_names

    if format_of(location) != "root":
        raise HepmvaError(
            f"{location} is no ROOT file, so it has no {where!r}. "
            "Give the sum of weights as a number."
        )
    indexed = re.fullmatch(r"(.+?)\s*\[(.+)\]", where)
    name, bin_name = (indexed[1], indexed[2].strip(" '\"")) if indexed else (where, None)
    tree, _, branch = where.rpartition("/")
    with reading(str(location)), open_root(location) as file:
        names, trees = file.keys(cycle=False), tree_names(file)
        if name in trees:
            raise HepmvaError(f"{name!r} in {location} is a tree. Name a branch: {name}/BRANCH.")
        if name in names:
            return _stored_number(file[name], bin_name, f"{name!r} in {location}")
        if tree not in trees:
            raise HepmvaError(
                f"{location} has no {where!r} to give the sum of weights. "
                f"{suggest(tree or name, names)}"
            )
        source = RootSource(location, tree)
    source.require([branch])
    if source.columns[branch] not in (Column("float"), Column("integer")):
        raise HepmvaError(f"{where!r} in {location} must hold one number per entry.")
    chunks = source.chunks([branch])
    return math.fsum(chunk.columns[branch].sum(dtype=np.float64) for chunk in chunks)


def _stored_number(stored: Any, bin_name: str | None, what: str) -> float:
    kind = getattr(stored, "classname", "folder")
    if kind.startswith("TParameter"):
        return float(stored.member("fVal"))
    if not kind.startswith("TH1"):
        raise HepmvaError(f"{what} is a {kind}. Name a branch or a one-dimensional histogram.")
    values, labels = stored.values(), list(stored.axis().labels() or ())
    if bin_name is None and len(values) == 1:
        return float(values[0])
    if bin_name is not None and bin_name.isdecimal() and 1 <= int(bin_name) <= len(values):
        return float(values[int(bin_name) - 1])
    if bin_name in labels:
        return float(values[labels.index(bin_name)])
    by_label = f" or a label. {suggest(bin_name or '', labels)}" if labels else "."
    raise HepmvaError(
        f"Say which bin of {what} holds the sum of weights: in square brackets, "
        f"a number from 1 to {len(values)}{by_label}"
    )
