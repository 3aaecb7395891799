"""Rapidity, azimuth and recombination, with FastJet's conventions for unusual momenta."""

import math

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import lean_kernel, part

Floats = NDArray[np.float64]
Momentum = tuple[float, float, float, float]

TWO_PI = 2 * math.pi
BEAM_RAPIDITY = 1e5

# The columns of a table of nodes, which are particles and merged jets. The last four are what the
# search sees: rapidity and azimuth (for e+e-, the unit vector X, Y, Z), and pt^2p (or E^2p).
PX, PY, PZ, ENERGY, X, Y, Z, SCALE = range(8)
RAPIDITY, AZIMUTH = X, Y
N_COLUMNS = 8

_N_ANCHORS = 16
_ANCHOR_ANGLES = np.arctan(np.arange(_N_ANCHORS + 1) / _N_ANCHORS)


@part
def azimuth(px: float, py: float) -> float:
    """Return the angle in [0, 2π), within 1e-15. It is several times faster than ``atan2``."""
    small, large = min(abs(px), abs(py)), max(abs(px), abs(py), 1e-300)
    anchor = np.uint32(small / large * _N_ANCHORS + 0.5)
    slope = anchor / _N_ANCHORS
    rest = (small - slope * large) / (large + slope * small)  # The tangent from there: below 1/32.
    square = rest * rest
    series = (-1 / 3 + square * (1 / 5)) + square * square * (-1 / 7 + square * (1 / 9))
    angle = _ANCHOR_ANGLES[anchor] + (rest + rest * square * series)
    # Reflections by sign, as branches on the octant cannot be predicted.
    angle = math.pi / 4 - math.copysign(math.pi / 4 - angle, abs(px) - abs(py))
    angle = math.pi / 2 - math.copysign(math.pi / 2 - angle, px + 0.0)
    angle = math.pi - math.copysign(math.pi - angle, py + 0.0)
    return angle if angle < TWO_PI else 0.0


@part
def rapidity(px: float, py: float, pz: float, energy: float) -> float:
    """A spacelike momentum counts as massless. One along the beam lies beyond all others."""
    transverse2 = max(px * px + py * py, (energy + pz) * (energy - pz))
    forward = energy + abs(pz)
    if transverse2 == 0 or forward == 0:
        return math.copysign(BEAM_RAPIDITY + abs(pz), pz + 0.0)
    return math.copysign(0.5 * math.log(transverse2 / (forward * forward)), pz)


@part
def turn(start: float, end: float) -> float:
    """Return the signed angle from one azimuth to another, the short way round."""
    angle = end - start
    return angle - TWO_PI if angle > math.pi else angle + TWO_PI if angle < -math.pi else angle


@part
def separation2(y1: float, phi1: float, y2: float, phi2: float) -> float:
    """Return ΔR²."""
    around = abs(phi1 - phi2)
    return (y1 - y2) ** 2 + min(around, TWO_PI - around) ** 2


@part
def momentum_of(nodes: Floats, node: int) -> Momentum:
    return nodes[node, PX], nodes[node, PY], nodes[node, PZ], nodes[node, ENERGY]


@part
def pt2_of(nodes: Floats, node: int) -> float:
    return nodes[node, PX] ** 2 + nodes[node, PY] ** 2


@part
def added(a: Momentum, b: Momentum) -> Momentum:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


@part
def with_pt(momentum: Momentum, pt: float) -> Momentum:
    """Return the momentum of this pt that has the same rapidity, azimuth and mass."""
    px, py, pz, energy = momentum
    old_pt2 = px * px + py * py
    mass2 = (energy + pz) * (energy - pz) - old_pt2
    transverse2 = pt * pt + abs(mass2)
    forward = (energy + abs(pz)) * math.sqrt(transverse2 / (old_pt2 + max(mass2, 0.0)))
    backward = transverse2 / forward
    stretch = pt / math.sqrt(old_pt2)
    along = math.copysign(0.5 * (forward - backward), pz)
    return px * stretch, py * stretch, along, 0.5 * (forward + backward)


@part
def with_length(momentum: Momentum, length: float) -> Momentum:
    """Return the momentum of this length that has the same direction and mass."""
    px, py, pz, energy = momentum
    old_length2 = px * px + py * py + pz * pz
    stretch = length / math.sqrt(old_length2)
    energy = math.sqrt(max(length * length + (energy * energy - old_length2), 0.0))
    return px * stretch, py * stretch, pz * stretch, energy


@part
def raised(base: float, exponent: float) -> float:
    """Return the power, with short cuts for the usual exponents."""
    if exponent == 0.5:
        return math.sqrt(base)
    if exponent == 1:
        return base
    if exponent == -1:
        return 1 / base
    return 1.0 if exponent == 0 else base**exponent


def wrapped(angles: Floats) -> Floats:
    """Bring differences of azimuths into [-π, π]."""
    return angles - TWO_PI * np.rint(angles / TWO_PI)


def places_of(momenta: Floats) -> Floats:
    """Turn rows of px, py, pz and E into rows of pt, rapidity and azimuth."""
    _locate(np.ascontiguousarray(momenta), places := np.empty((3, momenta.shape[1])))
    return places


@lean_kernel
def _locate(momenta: Floats, places: Floats) -> None:
    for particle in range(momenta.shape[1]):
        px, py = momenta[PX, particle], momenta[PY, particle]
        places[0, particle] = math.sqrt(px * px + py * py)
        places[2, particle] = azimuth(px, py)
    for particle in range(momenta.shape[1]):
        px, py = momenta[PX, particle], momenta[PY, particle]
        places[1, particle] = rapidity(px, py, momenta[PZ, particle], momenta[ENERGY, particle])
