"""Simulate the demo's sample: H → ZZ → 4l and qq → ZZ → 4l at 13 TeV.

    pip install -e ".[samples]"
    python scripts/make_hzz4l_sample.py

Pythia 8 makes the events at leading order, with parton showers but without multiple interactions
or hadronisation. A toy detector smears them. The file holds, for ``Signal`` and ``Background``:

- a tree of that name with the events that pass the skim;
- a tree ``<name>Runs`` with the cross-section in fb and the sum of ``genWeight`` before the skim.

``genWeight`` is Pythia's weight: 1, or more where the cross-section exceeded Pythia's estimate of
its maximum. ``recoWeight`` is the chance that the detector finds all four leptons, kept as a
weight instead of discarding events. At leading order no weight is negative.
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import numpy as np
import pythia8mc
import uproot
import vector

Z_MASS = 91.1876
ELECTRON, MUON, PHOTON = 11, 13, 22
FB_PER_MB = 1e12

COMMON_SETTINGS = (
    "Beams:eCM = 13000",
    "PartonLevel:MPI = off",
    "HadronLevel:all = off",
    "23:mMin = 10",
    "23:onMode = off",
    "23:onIfAny = 11 13",
    "Random:setSeed = on",
    "Print:quiet = on",
)


class Process(NamedTuple):
    """What to generate. Events are numbered from ``first_event``."""

    settings: tuple[str, ...]
    n_events: int
    first_event: int
    seed: int


PROCESSES = {
    "Signal": Process(
        settings=(
            "HiggsSM:gg2H = on",
            "HiggsSM:ff2Hff(t:ZZ) = on",
            "HiggsSM:ff2Hff(t:WW) = on",
            "25:m0 = 125",
            "25:onMode = off",
            "25:onIfMatch = 23 23",
        ),
        n_events=22_000,
        first_event=1_000_001,
        seed=1,
    ),
    "Background": Process(
        settings=(
            "WeakDoubleBoson:ffbar2gmZgmZ = on",
            "PhaseSpace:mHatMin = 105",
            "PhaseSpace:mHatMax = 150",
        ),
        n_events=80_000,
        first_event=2_000_001,
        seed=2,
    ),
}


def generate(process: Process) -> tuple[ak.Array, float]:
    """Return each event's weight, leptons, photons and jets, and the cross-section in fb."""
    pythia = pythia8mc.Pythia("", False)
    for setting in (*COMMON_SETTINGS, *process.settings, f"Random:seed = {process.seed}"):
        if not pythia.readString(setting):
            raise SystemExit(f"Pythia does not know the setting {setting!r}.")
    pythia.init()
    jet_finder = pythia8mc.SlowJet(-1, 0.4, 20.0, 4.7)  # Anti-kt, R, least pT, largest |η|.
    events: list[dict[str, Any]] = []
    while len(events) < process.n_events:
        if not pythia.next():
            continue
        jet_finder.analyze(pythia.event)
        particles = [
            _momentum(particle) | {"pdgId": particle.id()}
            for particle in pythia.event
            if particle.isFinal() and particle.idAbs() in (ELECTRON, MUON, PHOTON)
        ]
        jets = [_momentum(jet_finder.p(jet)) for jet in range(jet_finder.sizeJet())]
        events.append(
            {"weight": pythia.infoPython().weight(), "particles": particles, "jets": jets}
        )
    return ak.from_iter(events), pythia.infoPython().sigmaGen() * FB_PER_MB


def _momentum(source: Any) -> dict[str, float]:
    return {"pt": source.pT(), "eta": source.eta(), "phi": source.phi(), "mass": 0.0}


def detect_leptons(particles: ak.Array, rng: np.random.Generator) -> ak.Array:
    """Return the measured leptons by falling pT, with nearby photons' momentum added back."""
    particles = ak.with_name(particles, "Momentum4D")
    leptons, photons = particles[particles.pdgId != PHOTON], particles[particles.pdgId == PHOTON]
    lepton, photon = ak.unzip(ak.cartesian([leptons, photons], nested=True))
    dressed_pt = leptons.pt + ak.sum(photon.pt * (lepton.deltaR(photon) < 0.1), axis=2)
    is_electron = abs(leptons.pdgId) == ELECTRON
    resolution = ak.where(is_electron, 0.025, 0.015) * (1 + 0.3 * abs(leptons.eta))
    leptons["pt"] = _smeared(dressed_pt, resolution, rng)
    leptons["efficiency"] = ak.where(is_electron, 0.92, 0.98) * (1 - np.exp(-leptons.pt / 4))
    leptons = leptons[(leptons.pt > ak.where(is_electron, 7, 5)) & (abs(leptons.eta) < 2.5)]
    return leptons[ak.argsort(leptons.pt, ascending=False)]


def detect_jets(jets: ak.Array, leptons: ak.Array, rng: np.random.Generator) -> ak.Array:
    """Return the measured jets by falling pT, without those that are really a lepton."""
    jets = ak.with_name(jets, "Momentum4D")
    jets["pt"] = _smeared(jets.pt, np.hypot(0.05, 1 / np.sqrt(jets.pt)), rng)
    jet, lepton = ak.unzip(ak.cartesian([jets, leptons], nested=True))
    jets = jets[(jets.pt > 30) & ak.all(jet.deltaR(lepton) > 0.4, axis=2)]
    return jets[ak.argsort(jets.pt, ascending=False)]


def _smeared(values: ak.Array, resolution: ak.Array, rng: np.random.Generator) -> ak.Array:
    pulls = ak.unflatten(rng.standard_normal(ak.count(values)), ak.num(values))
    return values * (1 + resolution * pulls)


def best_candidates(leptons: ak.Array) -> ak.Array:
    """Return per event the two lepton pairs whose first is nearest the Z mass, or None."""
    minus, plus = leptons[leptons.pdgId > 0], leptons[leptons.pdgId < 0]
    pairs = ak.cartesian({"minus": minus, "plus": plus})
    pairs = pairs[pairs.minus.pdgId == -pairs.plus.pdgId]
    candidates = ak.cartesian({"z1": pairs, "z2": pairs})
    z1, z2 = candidates.z1, candidates.z2
    candidates = candidates[(z1.minus.pt != z2.minus.pt) & (z1.plus.pt != z2.plus.pt)]
    distance = abs((candidates.z1.minus + candidates.z1.plus).mass - Z_MASS)
    return ak.firsts(candidates[ak.argmin(distance, axis=1, keepdims=True)])


def describe(candidates: ak.Array) -> dict[str, ak.Array]:
    """Return the masses and decay angles of four-lepton candidates."""
    leptons = [candidates[z][charge] for z in ("z1", "z2") for charge in ("minus", "plus")]
    system = leptons[0] + leptons[1] + leptons[2] + leptons[3]
    minus1, plus1, minus2, plus2 = (lepton.boostCM_of_p4(system) for lepton in leptons)
    z1, z2 = minus1 + plus1, minus2 + plus2

    def helicity_cosine(lepton: ak.Array, z: ak.Array) -> ak.Array:
        return np.cos(lepton.boostCM_of_p4(z).deltaangle(z))

    normal1, normal2 = minus1.to_3D().cross(plus1.to_3D()), minus2.to_3D().cross(plus2.to_3D())
    return {
        "m4l": system.mass,
        "pt4l": system.pt,
        "Z1_mass": z1.mass,
        "Z2_mass": z2.mass,
        "cosThetaStar": z1.costheta,
        "cosTheta1": helicity_cosine(minus1, z1),
        "cosTheta2": helicity_cosine(minus2, z2),
        "planeAngle": normal1.deltaangle(normal2),
        "recoWeight": np.prod([lepton.efficiency.to_numpy() for lepton in leptons], axis=0),
    }


def skim(events: ak.Array, process: Process) -> dict[str, ak.Array]:
    """Return the branches of the events with a four-lepton candidate."""
    rng = np.random.default_rng(process.seed)
    leptons = detect_leptons(events.particles, rng)
    jets = detect_jets(events.jets, leptons, rng)
    candidates = best_candidates(leptons)
    rows = np.flatnonzero(~ak.is_none(candidates).to_numpy())
    columns = describe(ak.drop_none(candidates))
    passed = (
        (columns["Z1_mass"] > 40) & (leptons[rows].pt[:, 0] > 20) & (leptons[rows].pt[:, 1] > 10)
    ).to_numpy()
    rows = rows[passed]
    lepton_fields = {name: _short(leptons[rows][name]) for name in ("pt", "eta", "phi")}
    return {
        "event": (process.first_event + rows).astype(np.uint64),
        "genWeight": ak.values_astype(events.weight[rows], np.float32),
        **{name: _short(values[passed]) for name, values in columns.items()},
        "Lepton": ak.zip(
            lepton_fields | {"pdgId": ak.values_astype(leptons[rows].pdgId, np.int32)}
        ),
        "Jet": ak.zip({name: _short(jets[rows][name]) for name in ("pt", "eta", "phi")}),
    }


def _short(values: ak.Array) -> ak.Array:
    """Round to float32 with 14 significant bits, as NanoAOD does, so that the file compresses."""
    mantissa, exponent = np.frexp(values)
    return ak.values_astype(np.ldexp(np.rint(mantissa * 2**14), exponent - 14), np.float32)


def write_tree(file: Any, name: str, branches: dict[str, Any]) -> None:
    """Write a TTree, which every version of ROOT reads."""
    types = {branch: ak.Array(values).type.content for branch, values in branches.items()}
    file.mktree(name, types).extend(branches)


def main() -> None:
    default = Path(__file__).parents[1] / "src" / "hepmva" / "demos" / "hzz4l.root"
    parser = argparse.ArgumentParser(description="Simulate the sample of the hzz4l demo.")
    parser.add_argument("--out", type=Path, default=default)
    out = parser.parse_args().out
    vector.register_awkward()
    trees = {}
    for name, process in PROCESSES.items():
        events, cross_section = generate(process)
        trees[name] = skim(events, process)
        trees[f"{name}Runs"] = {
            "crossSection": np.array([cross_section]),
            "genEventCount": np.array([len(events)]),
            "genEventSumw": np.array([ak.sum(events.weight)]),
        }
        print(f"{name}: {cross_section:.4g} fb, {len(trees[name]['event'])} of {len(events)} kept")
    with uproot.recreate(out, compression=uproot.ZLIB(9)) as file:
        for name, branches in trees.items():
            write_tree(file, name, branches)


if __name__ == "__main__":
    main()
