"""Simulate the demo's sample: boosted W → qq jets and QCD jets at 13 TeV.

    pip install -e ".[samples]"
    python scripts/make_jets_sample.py
    python scripts/make_jets_sample.py --jets 50000 --out large.root

Pythia 8 makes WZ events with Z → νν, and dijets, with showers and hadronisation but without
multiple interactions or a detector. The trees ``W`` and ``QCD`` have one row per anti-kt R = 1 jet
with 250 < pT < 300 GeV, |η| < 2 and a trimmed mass of 65 to 95 GeV. A row holds the event's number
and the jet's untrimmed constituents, as massless particles rounded to about four digits.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pythia8mc
import uproot

from hepmva import jets
from hepmva.demos.jets import MASS_WINDOW, PT_WINDOW

COMMON_SETTINGS = (
    "Beams:eCM = 13000",
    "PartonLevel:MPI = off",
    "HadronLevel:all = off",  # It is run later, only for events that may pass.
    "PhaseSpace:pTHatMin = 220",
    "PhaseSpace:pTHatMax = 340",
    "Random:setSeed = on",
    "Check:event = off",
    "Print:quiet = on",
)
PROCESSES = {
    "W": (
        "WeakDoubleBoson:ffbar2ZW = on",
        "24:onMode = off",
        "24:onIfAny = 1 2 3 4",
        "23:onMode = off",
        "23:onIfAny = 12 14 16",
    ),
    "QCD": ("HardQCD:all = on",),
}
EVENTS_PER_BATCH = 200


def promising_events(settings: tuple[str, ...], seed: int) -> Iterator[list[tuple[float, ...]]]:
    """Yield the visible particles of events whose partons form a jet near the windows."""
    pythia = pythia8mc.Pythia("", False)
    for setting in (*COMMON_SETTINGS, *settings, f"Random:seed = {seed}"):
        pythia.readString(setting)
    pythia.init()
    finder = pythia8mc.SlowJet(-1, 1.0, PT_WINDOW[0] - 15, 5.0)
    while True:
        if not pythia.next() or not finder.analyze(pythia.event):
            continue
        is_near = any(
            finder.pT(k) < PT_WINDOW[1] + 15 and abs(finder.y(k)) < 2.1 and finder.m(k) > 50
            for k in range(finder.sizeJet())
        )
        if is_near and pythia.forceHadronLevel():
            record = map(pythia.event.at, range(pythia.event.size()))
            yield [(p.pT(), p.eta(), p.phi()) for p in record if p.isFinal() and p.isVisible()]


def rounded(events: list[list[tuple[float, ...]]]) -> ak.Array:
    """Few significant bits make the file small."""
    pt, eta, phi = np.concatenate(events).T
    mantissa, exponent = np.frexp(pt)
    columns = {
        "pt": np.ldexp(np.round(mantissa * 2**11), exponent - 11),
        "eta": np.round(eta * 2**10) / 2**10,
        "phi": np.round(phi * 2**10) / 2**10,
        "mass": np.zeros(len(pt)),
    }
    return ak.unflatten(ak.values_astype(ak.zip(columns), np.float32), list(map(len, events)))


def simulate(settings: tuple[str, ...], n_jets: int, seed: int) -> dict[str, Any]:
    events, found, numbers = promising_events(settings, seed), [], []
    while sum(map(len, found)) < n_jets:
        particles = rounded([next(events) for _ in range(EVENTS_PER_BATCH)])
        large = jets.cluster(particles, "antikt", 1.0, min_pt=PT_WINDOW[0])
        inside = jets.constituents(
            particles, large[(large.pt < PT_WINDOW[1]) & (abs(large.eta) < 2)]
        )
        mass = jets.trim(inside).mass
        inside = inside[(mass > MASS_WINDOW[0]) & (mass < MASS_WINDOW[1])]
        first = seed * 10**9 + len(found) * EVENTS_PER_BATCH
        numbers.append(np.repeat(first + np.arange(EVENTS_PER_BATCH), ak.num(inside).to_numpy()))
        found.append(ak.flatten(inside))
    return {"event": np.concatenate(numbers)[:n_jets], "Particle": ak.concatenate(found)[:n_jets]}


def main() -> None:
    shipped = Path(__file__).parents[1] / "src" / "hepmva" / "demos" / "jets.root"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jets", type=int, default=2500, help="how many of each class")
    parser.add_argument("--out", type=Path, default=shipped)
    arguments = parser.parse_args()
    with uproot.recreate(arguments.out, compression=uproot.LZMA(9)) as file:
        for seed, (name, settings) in enumerate(PROCESSES.items(), 1):
            branches = simulate(settings, arguments.jets, seed)
            types = {"event": np.int64, "Particle": branches["Particle"].type.content}
            file.mktree(name, types).extend(branches)


if __name__ == "__main__":
    main()
