"""Checking options, and turning an algorithm's name into the engine's rule."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from hepmva.errors import HepmvaError, suggest
from hepmva.jets.engine.sequence import Rule

# The exponent p of each algorithm, or None where the user gives it.
ALGORITHMS = {
    "antikt": -1,
    "cambridge": 0,
    "kt": 1,
    "genkt": None,
    "durham": 1,
    "ee_genkt": None,
}
LARGEST_R = 1000.0  # With it, everything that has pt ends in one jet.
_ALIASES = {"ca": "cambridge", "cambridgeaachen": "cambridge", "eekt": "durham"}
_BEYOND_ANY_CHORD = 3.0


def rule_for(algorithm: str, R: float, p: float | None = None, recombination: str = "E") -> Rule:
    name = algorithm_name(algorithm)
    power = ALGORITHMS[name]
    if power is None and p is None:
        raise HepmvaError(f"The algorithm {name} needs an exponent: give p (--power), such as 0.5.")
    if power is not None and p is not None and p != power:
        raise HepmvaError(f"{name} has p = {power}. For p = {p}, choose genkt or ee_genkt.")
    exponent = number("p", p if power is None else power, -10, 10)
    takes_all = choice("recombination", recombination, ("E", "wta")) == "wta"
    R = radius(R)
    if name == "durham":
        return Rule(exponent, _BEYOND_ANY_CHORD, 1.0, True, takes_all)
    if name == "ee_genkt":  # On the sphere, Δ² is the squared chord, 2 (1 - cos θ).
        R = number("R", R, 1e-6, 2 * math.pi)
        chord = 2 * math.sin(R / 2) if math.pi >= R else math.sqrt(2 * (3 + math.cos(R)))
        return Rule(exponent, chord, chord * chord, True, takes_all)
    return Rule(exponent, R, R * R, False, takes_all)


def algorithm_name(algorithm: str) -> str:
    """Return the plain name for spellings such as anti-kT and C/A."""
    letters = "".join(filter(str.isalnum, str(algorithm).lower()))
    names = {name.replace("_", ""): name for name in ALGORITHMS} | _ALIASES
    return choice("algorithm", names.get(letters, algorithm), ALGORITHMS)


def radius(R: Any) -> float:
    return number("R", R, 1e-6, LARGEST_R)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    for candidate in choices:
        if str(value).lower() == candidate.lower():
            return candidate
    raise HepmvaError(f"There is no {name} {value!r}. {suggest(str(value), choices)}")


def number(name: str, value: Any, lowest: float = 0.0, highest: float = 1e100) -> float:
    if not isinstance(value, Real) or not lowest <= float(value) <= highest:
        limits = f"from {lowest:g} to {highest:g}" if highest < 1e100 else f"of {lowest:g} or more"
        raise HepmvaError(f"{name} is {value!r}. Give a number {limits}.")
    return float(value)


def whole_number(name: str, value: Any, lowest: int = 1, highest: int = 10**9) -> int:
    if not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        limits = f"from {lowest} to {highest}" if highest < 10**9 else f"of {lowest} or more"
        raise HepmvaError(f"{name} is {value!r}. Give a whole number {limits}.")
    return int(value)
