"""Particles for the tests of jets, and FastJet's answers for them."""

import gzip

import awkward as ak
import fastjet
import numpy as np

FIELDS = ("px", "py", "pz", "E")


def from_rows(events):
    """Make particles of a list of arrays with the columns px, py, pz and E."""
    rows = np.concatenate([np.reshape(event, (-1, 4)) for event in events]).astype(float)
    flat = ak.zip(dict(zip(FIELDS, rows.T.copy(), strict=True)), with_name="Momentum4D")
    return ak.unflatten(flat, [len(event) for event in events])


def rows_of(momenta):
    return np.stack([ak.to_numpy(ak.flatten(momenta[f], axis=None)) for f in FIELDS], axis=1)


def as_rows(events):
    return np.split(rows_of(events).astype(float), np.cumsum(ak.to_numpy(ak.num(events)))[:-1])


def massless(pt, y, phi):
    pt, y, phi = np.broadcast_arrays(*np.atleast_1d(pt, y, phi))
    return np.stack([pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(y), pt * np.cosh(y)], axis=1)


def random_event(rng, n, width=2.5, phi=(0, 2 * np.pi)):
    rows = massless(rng.lognormal(0, 1.5, n), rng.normal(0, width, n), rng.uniform(*phi, n))
    rows[:, 3] = np.hypot(rows[:, 3], rng.choice([0.0, 0.14, 0.94], n))
    return rows


def random_jets(seed, counts):
    """Narrow sprays, which lie across the seam in azimuth."""
    rng = np.random.default_rng(seed)
    return from_rows([random_event(rng, n, 0.3, (-0.5, 0.5)) for n in counts])


def generated(public_data, name, n_rows=None):
    particles = ak.from_parquet(public_data / "generated" / f"{name}.parquet").particles[:n_rows]
    return from_rows(as_rows(particles))


def example_events(path):
    """Read one of FastJet's example files."""
    text = (
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    ).decode()
    events = [
        [line.split()[:4] for line in event.splitlines() if line.strip() and line[0] != "#"]
        for event in text.split("#END")
    ]
    return from_rows([np.array(event, float) for event in events if event])


def definition(algorithm, R=None, p=None, recombination="E"):
    name = {"durham": "ee_kt"}.get(algorithm, algorithm)
    numbers = [float(x) for x in (R, p) if x is not None]
    make = fastjet.JetDefinition if numbers else fastjet.JetDefinition0Param
    made = make(getattr(fastjet, f"{name}_algorithm"), *numbers)
    if recombination == "wta":
        is_spherical = name.startswith("ee_")
        made.set_recombination_scheme(
            fastjet.WTA_modp_scheme if is_spherical else fastjet.WTA_pt_scheme
        )
    return made


def assert_same_jets(ours, momenta, constituents):
    """Compare with FastJet's jets, which come in any order."""
    assert ak.num(ours).tolist() == ak.num(momenta).tolist()
    constituents = ak.sort(constituents, axis=-1)
    our_order, order = (ak.argsort(c[:, :, 0]) for c in (ours.constituents, constituents))
    assert ak.array_equal(
        ours.constituents[our_order], constituents[order], dtype_exact=False, check_regular=False
    )
    expected = rows_of(momenta[order])
    assert (abs(rows_of(ours[our_order]) - expected) <= 1e-9 * expected[:, 3:]).all()
    pt2 = ours["px"] ** 2 + ours["py"] ** 2
    assert ak.all(pt2[:, :-1] >= pt2[:, 1:])


def assert_as_fastjet(ours, particles, *arguments, min_pt=0.0, **options):
    sequence = fastjet.ClusterSequence(particles, definition(*arguments, **options))
    assert_same_jets(ours, sequence.inclusive_jets(min_pt), sequence.constituent_index(min_pt))
