"""Seeded damage to our own files. HEPMVA_FUZZ=50 makes each search fifty times as long."""

import os
import random
import re
import traceback

from hepmva.errors import HepmvaError

EFFORT = int(os.environ.get("HEPMVA_FUZZ", "1"))

_TOKEN = re.compile(r"-?\d[\d.e+-]*|\w+|\s+|.", re.DOTALL)
_STRAYS = (
    *"\"'`\\,;:=[]{}()<>&|#%?!*~\n\t\0 é²٣\u2028",
    *("", "0", "1", "-1", "0.5", "1e999", "nan", "-inf", "4000000000", "9" * 30, "9" * 5000),
    *("true", "null", "[]", "{}", '""', "[[1]]", "x" * 300),
)
ODD_VALUES = (None, True, 0, 1, -1, 7, 2**31, 2**70, 0.5, 1e308, "", "x", [], [[]], [0], ["x"], {})


def mutated_text(text, chance):
    """Drop, repeat, swap or replace a few tokens or lines."""
    for _ in range(chance.choice([1, 1, 2, 3])):
        parts = (text.splitlines(True) if chance.random() < 0.2 else _TOKEN.findall(text)) or [""]
        # What a file says about itself stands at its start.
        at = min(chance.randrange(len(parts)), chance.randrange(len(parts)))
        own, other, stray = parts[at], chance.choice(parts), chance.choice(_STRAYS)
        parts[at] = chance.choice(["", own * 2, own.swapcase(), other, stray, stray, own + stray])
        text = "".join(parts)
    return text


def mutated_tree(document, chance, odd_values=ODD_VALUES):
    """Remove or replace one entry, at any depth, of nested lists and dicts."""
    slots = list(_slots(document))
    (holder, key), (donor, other) = chance.choice(slots), chance.choice(slots)
    value, way = holder[key], chance.random()
    if way < 0.15:
        del holder[key]
    elif way < 0.3:
        holder[key] = _copied(donor[other])
    elif way < 0.6 and type(value) is int:
        holder[key] += chance.choice([-1, 1, value])
    else:
        holder[key] = _copied(chance.choice(odd_values))
    return document


def crashes(attempt, rounds):
    """Call ``attempt(chance)`` many times. Return each kind of fault that is no `HepmvaError`."""
    found, outcomes = {}, set()
    for seed in range(rounds * EFFORT):
        try:
            attempt(random.Random(seed))
            outcomes.add("read")
        except HepmvaError:
            outcomes.add("refused")
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if "/hepmva/" in frame.filename] or frames
            place = f"{type(error).__name__} at {ours[-1].filename}:{ours[-1].lineno}"
            found.setdefault(place, f"{place}, seed {seed}: {str(error)[:150]}")
    assert outcomes == {"read", "refused"}, "The damage is too mild, or too wild, to test anything."
    return "\n".join(found.values())


def _slots(node):
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _slots(node[key])


def _copied(node):
    if isinstance(node, dict):
        return {key: _copied(value) for key, value in node.items()}
    return list(map(_copied, node)) if isinstance(node, list) else node
