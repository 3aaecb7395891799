"""Clustering and substructure against FastJet, images against NumPy, and the W tagger's AUC."""

import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import awkward as ak
import fastjet
import numpy as np

from benchmarks.harness import best_time, public_file, race, verdict
from hepmva import jets
from hepmva.demos import jets as demo
from hepmva.jets.tables import JetSettings, write_jets

FIELDS = ("px", "py", "pz", "E")
SIZES = (30, 100, 300, 1000, 3000, 10_000, 30_000)
R, MIN_PT = 0.4, 5.0
N_JETS = 3000


def run() -> None:
    clustering()
    substructure()
    tagger()


def read(name: str) -> ak.Array | None:
    if (path := public_file(f"generated/{name}.parquet")) is None:
        return None
    particles = ak.from_parquet(path).particles
    columns = {field: ak.to_numpy(ak.flatten(particles[field])).astype(float) for field in FIELDS}
    flat = ak.zip({f: np.asarray(c) for f, c in columns.items()}, with_name="Momentum4D")
    return ak.unflatten(flat, ak.to_numpy(ak.num(particles)))


def overlaid(hard: ak.Array, soft: ak.Array, size: int, n_events: int) -> ak.Array:
    """Top pairs with as much pile-up as it takes, thinned at random to exactly this size."""
    rng, flat = np.random.default_rng(0), ak.flatten(ak.concatenate([hard, soft]))
    counts = np.concatenate([ak.num(hard).to_numpy(), ak.num(soft).to_numpy()])
    members = np.split(np.arange(counts.sum()), np.cumsum(counts)[:-1])
    chosen = []
    for event in range(n_events):
        parts = [event % len(hard), *len(hard) + rng.permutation(len(soft))]
        enough = 1 + np.searchsorted(np.cumsum(counts[parts]), size)
        pool = np.concatenate([members[part] for part in parts[:enough]])
        chosen.append(np.sort(rng.choice(pool, size, replace=False)))
    return ak.to_packed(ak.unflatten(flat[np.concatenate(chosen)], size))


def sequence(particles: ak.Array, algorithm: str, radius: float) -> object:
    """FastJet's fastest way in: all events in one call, and its choice of the best strategy."""
    definition = fastjet.JetDefinition(getattr(fastjet, f"{algorithm}_algorithm"), radius)
    return fastjet.ClusterSequence(particles, definition)


def their_jets(particles: ak.Array, algorithm: str) -> ak.Array:
    return sequence(particles, algorithm, R).inclusive_jets(MIN_PT)


def clustering() -> None:
    """FastJet is spared the constituents and the sorting, which hepmva always returns."""
    if (hard := read("events_ttbar")) is None or (soft := read("events_minbias")) is None:
        return
    their_jets(hard[:1], "kt"), jets.cluster(hard[:1])
    samples = {size: overlaid(hard, soft, size, 150_000 // size) for size in SIZES}
    for algorithm in "antikt", "cambridge", "kt":
        print(f"\n{algorithm}, R = {R}, 1 thread: µs per event, hepmva and FastJet")
        times = {}
        for size, events in samples.items():
            ours = partial(jets.cluster, events, algorithm, R, min_pt=MIN_PT, n_jobs=1)
            theirs = partial(their_jets, events, algorithm)
            (mine, found), (peer, expected) = best_time(ours, 0.5), best_time(theirs, 0.5)
            assert ak.all(ak.isclose(ak.sort(found.E), ak.sort(expected["E"]), rtol=1e-9))
            times[size], target = np.array([mine, peer]) / len(events) * 1e6, 3 - (size > 1000)
            figures = f"{size:>6} particles {times[size][0]:>9.1f} {times[size][1]:>9.1f}"
            verdict(f"{figures} {peer / mine:5.2f}x", f"{target}x", peer / mine >= target)
        for first in SIZES[0], 3000:
            mine, peer = np.log(times[SIZES[-1]] / times[first]) / np.log(SIZES[-1] / first)
            verdict(f"from {first} on, time grows as N^{mine:.2f}", f"N^{peer:.2f}", mine <= peer)


def substructure() -> None:
    if (sample := read("jets_w")) is None:
        return
    warnings.filterwarnings("ignore", "dcut and exclusive")
    inside = ak.to_packed(sample[:N_JETS])
    few = ak.to_packed(inside[:100])
    jets.describe(few), jets.nsubjettiness(few, refine=True)
    whole = partial(sequence, inside, "cambridge", 1000.0)

    def trimmed() -> ak.Array:
        subjets = sequence(inside, "kt", 0.3)
        found = subjets.inclusive_jets()
        pt = np.hypot(*(ak.sum(found[axis], axis=1) for axis in FIELDS[:2]))
        return subjets.constituent_index()[np.hypot(found["px"], found["py"]) > 0.05 * pt]

    def scales() -> list:
        merged = sequence(inside, "kt", 1000.0)
        return [merged.exclusive_dmerge(n) for n in (1, 2)]

    def taus(axes: str) -> ak.Array:
        return whole().njettiness(axes_definition=axes, njets=[1, 2, 3], R0=1.0)

    def d2() -> ak.Array:
        return sequence(few, "cambridge", 1000.0).exclusive_jets_energy_correlator(func="d2")

    def against(peer: str, title: str, ours: Callable, theirs: Callable, of: ak.Array = inside):
        contenders = {"hepmva": partial(ours, of, n_jobs=1), peer: theirs}
        race(f"{title} of {len(of):,} W jets", contenders, target=3 if peer == "FastJet" else 10)

    refined = partial(jets.nsubjettiness, axes="E", refine=True)
    against("FastJet", "Trimming", jets.trim, trimmed)
    against(
        "FastJet",
        "Soft drop",
        jets.soft_drop,
        lambda: whole().exclusive_jets_softdrop_grooming(R0=1.0),
    )
    against("FastJet", "τ1 to τ3", jets.nsubjettiness, partial(taus, "WTA_KT_Axes"))
    against("FastJet", "τ1 to τ3 with refined axes", refined, partial(taus, "OnePass_KT_Axes"))
    against("FastJet", "Splitting scales", jets.splitting_scales, scales)
    against("FastJet", "D2", jets.energy_correlations, d2, few)
    rows = np.stack([ak.flatten(inside[field]).to_numpy() for field in FIELDS])
    by_jet = np.split(rows, np.cumsum(ak.num(inside).to_numpy())[:-1], axis=1)
    against("NumPy loop", "Pull", jets.pull, lambda: [numpy_pull(jet) for jet in by_jet])
    against("NumPy loop", "Images", jets.images, partial(numpy_images, inside, by_jet))


def places(momenta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return pt, and rapidity + i azimuth."""
    px, py, pz, energy = momenta
    return np.hypot(px, py), np.arctanh(pz / energy) + 1j * np.arctan2(py, px)


def seen_from(centre: np.ndarray, place: np.ndarray) -> np.ndarray:
    apart = place - centre
    return apart - 2j * np.pi * np.rint(apart.imag / (2 * np.pi))


def numpy_pull(momenta: np.ndarray) -> complex:
    (pt, place), (jet_pt, axis) = places(momenta), places(momenta.sum(axis=1))
    apart = seen_from(axis, place)
    return pt @ (abs(apart) * apart) / jet_pt


def numpy_images(inside: ak.Array, by_jet: list[np.ndarray]) -> list[np.ndarray]:
    """The subjets come from one call of FastJet."""
    found = sequence(inside, "kt", 0.3).inclusive_jets()
    rows = np.stack([ak.flatten(found[field]).to_numpy() for field in FIELDS])
    subjets = np.split(rows, np.cumsum(ak.num(found).to_numpy())[:-1], axis=1)
    edges, images = np.linspace(-1.25, 1.25, 26), []
    for momenta, prongs in zip(by_jet, subjets, strict=True):
        (pt, place), (prong_pt, axes) = places(momenta), places(prongs)
        axes = axes[np.argsort(-prong_pt)[:2]]
        turned = seen_from(axes[0], place) * -1j / np.exp(1j * np.angle(seen_from(*axes[[0, -1]])))
        image = np.histogram2d(turned.imag, turned.real, edges, weights=pt)[0]
        images.append(image if image[:, 13:].sum() >= image[:, :12].sum() else image[:, ::-1])
    return images


def tagger() -> None:
    """`hepmva jets` on the larger sample, and then the demo's comparison, with 30% held out."""
    files = {name: public_file(f"generated/jets_{name.lower()}.parquet") for name in ("W", "QCD")}
    if None in files.values():
        return
    settings, classes = JetSettings(R=1.0, min_pt=250, groom="trim"), {}
    with tempfile.TemporaryDirectory() as folder:
        for name, file in files.items():
            table = ak.from_parquet(write_jets(file, Path(folder, "jets.parquet"), settings).path)
            columns = {field: ak.drop_none(table[field]) for field in table.fields}
            classes[name] = {n: c if c.ndim == 2 else c.to_numpy() for n, c in columns.items()}
        demo.write_classes(path := Path(folder, "jets.root"), classes)
        result, _ = demo.compare(demo.study(path).replace(holdout=0.3))
    figures = result.figures["references"] | result.figures["methods"]
    aucs = {name: one["auc"] for name, one in figures.items()}
    print("\nW against QCD jets, AUC")
    for name, auc in aucs.items():
        print(f"  {name:<24}{auc:>9.4f}")
    baseline, best = aucs["mass_tau21"], max(aucs.values())
    verdict(f"CNN {aucs['cnn']:.4f}", f"above {baseline:.4f}", aucs["cnn"] > baseline)
    verdict(f"best {best:.4f}", "0.88", best >= 0.88)
