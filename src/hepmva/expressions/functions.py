"""Every function that works element by element: C's, ``TMath``'s, and some kinematics."""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from hepmva.expressions.operators import (
    OPERATORS,
    Operation,
    absolute,
    is_missing,
    on_doubles,
    truncate,
)


class Function(NamedTuple):
    """The numbers of arguments that a function takes, and its work on arrays."""

    n_arguments: Sequence[int]
    operation: Operation


def _special(name: str) -> Operation:
    return lambda *arguments: getattr(import_module("scipy.special"), name)(*arguments)


def _wrapped(angle: Any) -> Any:
    """Bring an angle into [-π, π), and leave one that is there as it is."""
    inside = (angle >= -np.pi) & (angle < np.pi)
    return np.where(inside, angle, (angle + np.pi) % (2 * np.pi) - np.pi)


def _mass_cartesian(*components: Any) -> Any:
    px, py, pz, energy = (sum(components[axis::4]) for axis in range(4))
    squared = energy**2 - px**2 - py**2 - pz**2
    return np.copysign(np.sqrt(np.abs(squared)), squared)  # As TLorentzVector::M does.


def _mass(*components: Any) -> Any:
    cartesian = []
    for start in range(0, len(components), 4):
        pt, eta, phi, mass = components[start : start + 4]
        energy = np.hypot(pt * np.cosh(eta), mass)
        cartesian += [pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta), energy]
    return _mass_cartesian(*cartesian)


def _gaus(x: Any, mean: Any = 0.0, sigma: Any = 1.0, normalised: Any = 0.0) -> Any:
    height = np.where(normalised != 0, 1 / (math.sqrt(2 * math.pi) * sigma), 1)
    return np.where(sigma == 0, 1e30, height * np.exp(-0.5 * ((x - mean) / sigma) ** 2))


def _breit_wigner(x: Any, mean: Any = 0.0, width: Any = 1.0) -> Any:
    return width / ((x - mean) ** 2 + width**2 / 4) / (2 * np.pi)


def _chi2_probability(chi2: Any, ndf: Any) -> Any:
    return np.where((ndf < 1) | (chi2 < 0), 0, _special("chdtrc")(np.trunc(ndf), chi2))


def _round_half_away(x: Any) -> Any:
    whole = np.trunc(x)
    return whole + np.sign(x) * (np.abs(x - whole) >= 0.5)


# Where one of these is undefined, TTreeFormula gives a finite value; its TMath twin does not.
_GUARDED: dict[str, Operation] = {
    "sqrt": lambda x: np.sqrt(np.abs(x)),
    "log": lambda x: np.where(x > 0, np.log(x), 0),
    "log10": lambda x: np.where(x > 0, np.log10(x), 0),
    "exp": lambda x: np.where(x < -700, 0, np.exp(np.minimum(x, 700))),
    "asin": lambda x: np.where(np.abs(x) > 1, 0, np.arcsin(x)),
    "acos": lambda x: np.where(np.abs(x) > 1, 0, np.arccos(x)),
    "acosh": lambda x: np.where(x < 1, 0, np.arccosh(x)),
    "atanh": lambda x: np.where(np.abs(x) > 1, 0, np.arctanh(x)),
}

_FOUR_VECTORS = range(4, 65, 4)

# The first name stands in the syntax tree; the others are further spellings.
_FORMULAS: list[tuple[str, Sequence[int], Operation]] = [
    *((name, [1], formula) for name, formula in _GUARDED.items()),
    ("TMath::Sqrt std::sqrt", [1], np.sqrt),
    ("TMath::Log std::log", [1], np.log),
    ("TMath::Log10 std::log10", [1], np.log10),
    ("TMath::Exp std::exp", [1], np.exp),
    ("TMath::ASin std::asin", [1], np.arcsin),
    ("TMath::ACos std::acos", [1], np.arccos),
    ("TMath::ACosH std::acosh", [1], np.arccosh),
    ("TMath::ATanH std::atanh", [1], np.arctanh),
    ("log2 TMath::Log2", [1], np.log2),
    ("log1p", [1], np.log1p),
    ("exp2", [1], np.exp2),
    ("expm1", [1], np.expm1),
    ("cbrt", [1], np.cbrt),
    ("sq TMath::Sq", [1], np.square),
    ("sin TMath::Sin", [1], np.sin),
    ("cos TMath::Cos", [1], np.cos),
    ("tan TMath::Tan", [1], np.tan),
    ("atan TMath::ATan", [1], np.arctan),
    ("sinh TMath::SinH", [1], np.sinh),
    ("cosh TMath::CosH", [1], np.cosh),
    ("tanh TMath::TanH", [1], np.tanh),
    ("asinh TMath::ASinH", [1], np.arcsinh),
    ("atan2 TMath::ATan2", [2], np.arctan2),
    ("hypot TMath::Hypot", [2], np.hypot),
    ("fmod", [2], np.fmod),
    ("min fmin TMath::Min", [2], np.minimum),
    ("max fmax TMath::Max", [2], np.maximum),
    ("TMath::Range", [3], lambda low, high, x: np.where(x < low, low, np.minimum(x, high))),
    ("floor TMath::Floor TMath::FloorNint", [1], np.floor),
    ("ceil TMath::Ceil TMath::CeilNint", [1], np.ceil),
    ("round", [1], _round_half_away),
    ("rint TMath::Nint", [1], np.rint),
    ("sign", [1], lambda x: np.where(x < 0, -1.0, 1.0)),
    ("copysign TMath::Sign", [2], np.copysign),
    ("double", [1], lambda x: x),
    ("float", [1], lambda x: x.astype(np.float32)),
    ("bool", [1], lambda x: x != 0),
    ("isinf", [1], np.isinf),
    ("erf TMath::Erf", [1], _special("erf")),
    ("erfc TMath::Erfc", [1], _special("erfc")),
    ("TMath::ErfInverse", [1], _special("erfinv")),
    ("TMath::Freq", [1], _special("ndtr")),
    ("TMath::NormQuantile", [1], _special("ndtri")),
    ("tgamma TMath::Gamma", [1], _special("gamma")),
    ("lgamma TMath::LnGamma", [1], _special("gammaln")),
    ("TMath::Prob", [2], _chi2_probability),
    ("TMath::Gaus", [1, 2, 3, 4], _gaus),
    ("TMath::BreitWigner", [1, 2, 3], _breit_wigner),
    ("TVector2::Phi_mpi_pi", [1], _wrapped),
    ("deltaPhi delta_phi", [2], lambda phi1, phi2: _wrapped(phi1 - phi2)),
    (
        "deltaR delta_r",
        [4],
        lambda eta1, phi1, eta2, phi2: np.hypot(eta1 - eta2, _wrapped(phi1 - phi2)),
    ),
    ("invariantMass invariant_mass", _FOUR_VECTORS, _mass),
    ("invariantMassXYZE invariant_mass_xyze", _FOUR_VECTORS, _mass_cartesian),
    # These two order their arguments in another way than deltaPhi and deltaR.
    ("ROOT::VecOps::DeltaPhi", [2], lambda phi1, phi2: _wrapped(phi2 - phi1)),
    (
        "ROOT::VecOps::DeltaR",
        [4],
        lambda eta1, eta2, phi1, phi2: np.hypot(eta1 - eta2, _wrapped(phi1 - phi2)),
    ),
]

_NAMED: list[tuple[str, Sequence[int], Operation]] = [
    *((name, [count], operation) for name, (count, operation) in OPERATORS.items()),
    *((names, counts, on_doubles(formula)) for names, counts, formula in _FORMULAS),
    ("abs fabs TMath::Abs", [1], absolute),
    ("int trunc", [1], truncate),
    ("isnan TMath::IsNaN", [1], is_missing),
    ("isfinite TMath::Finite", [1], lambda x: np.isfinite(absolute(x))),
]

FUNCTIONS = {names.split()[0]: Function(counts, operation) for names, counts, operation in _NAMED}
SPELLINGS = {name: names.split()[0] for names, _, _ in _NAMED for name in names.split()}
SPELLINGS |= {"pow": "^", "TMath::Power": "^"}

CONSTANTS = {
    "pi": math.pi,
    "M_PI": math.pi,
    "kTRUE": 1,
    "kFALSE": 0,
    "TMath::Pi()": math.pi,
    "TMath::TwoPi()": 2 * math.pi,
    "TMath::PiOver2()": math.pi / 2,
    "TMath::PiOver4()": math.pi / 4,
    "TMath::InvPi()": 1 / math.pi,
    "TMath::DegToRad()": math.pi / 180,
    "TMath::RadToDeg()": 180 / math.pi,
    "TMath::E()": math.e,
    "TMath::Ln10()": math.log(10),
    "TMath::Sqrt2()": math.sqrt(2),
    "TMath::C()": 299792458.0,
    "TMath::Infinity()": math.inf,
    "TMath::QuietNaN()": math.nan,
}
