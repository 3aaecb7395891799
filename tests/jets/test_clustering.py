import json
import math

import awkward as ak
import fastjet
import numpy as np
import pytest
import vector
from hypothesis import given, settings
from hypothesis import strategies as st
from jet_events import (
    as_rows,
    assert_as_fastjet,
    assert_same_jets,
    definition,
    example_events,
    from_rows,
    generated,
    massless,
    random_event,
    rows_of,
)

from hepmva import HepmvaError, jets
from hepmva.jets.engine import sequence
from hepmva.jets.engine.kinematics import places_of

pytestmark = pytest.mark.filterwarnings("ignore:dcut and exclusive")
ALGORITHMS = ["antikt", "cambridge", "kt"]


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(1)
    return from_rows([random_event(rng, n) for n in (40, 0, 1, 300, 2, 7, 1500, 0)])


@pytest.mark.parametrize("name", ["events_ttbar", "events_minbias"])
def test_generated_events_equal_fastjet(public_data, name):
    particles = generated(public_data, name)
    for algorithm in ALGORITHMS:
        assert_as_fastjet(jets.cluster(particles, algorithm), particles, algorithm, 0.4)


@pytest.mark.parametrize("name", ["jets_w", "jets_qcd"])
def test_generated_jets_equal_fastjet(public_data, name):
    particles = generated(public_data, name, 2000)
    for algorithm, R in zip(ALGORITHMS, (1.0, 0.2, 0.3), strict=True):
        assert_as_fastjet(jets.cluster(particles, algorithm, R), particles, algorithm, R)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_example_files_and_pile_up_equal_fastjet(public_data, algorithm):
    files = sorted((public_data / "jets" / "fastjet").glob("*.dat*"))
    rows = [event for path in files for event in as_rows(example_events(path))]
    hard, soft = (as_rows(generated(public_data, f"events_{n}", 140)) for n in ("ttbar", "minbias"))
    particles = from_rows(rows + [np.concatenate([hard[n], *soft[:n]]) for n in (5, 30, 139)])
    for R in (0.4, 1.0):
        assert_as_fastjet(jets.cluster(particles, algorithm, R), particles, algorithm, R)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    counts=st.lists(st.integers(0, 60) | st.integers(0, 900), min_size=1, max_size=3),
    width=st.sampled_from([0.05, 1.0, 4.0]),
    phi=st.sampled_from([(0, 2 * np.pi), (-0.3, 0.3), (3.0, 3.3)]),
    R=st.floats(0.05, 2.5) | st.sampled_from([4.0, 7.0]),
    p=st.sampled_from([-1, 0, 1, 0.5, -2.3]),
    recombination=st.sampled_from(["E", "wta"]),
)
def test_random_events_equal_fastjet(seed, counts, width, phi, R, p, recombination):
    rng = np.random.default_rng(seed)
    particles = from_rows([random_event(rng, n, width, phi) for n in [3, *counts]])
    options = {"p": p, "recombination": recombination}
    ours = jets.cluster(particles, "genkt", R, **options)
    assert_as_fastjet(ours, particles, "genkt", R, **options)


@pytest.mark.parametrize("recombination", ["E", "wta"])
@pytest.mark.parametrize(("R", "p"), [(0.4, -1), (1.0, 0), (2.0, 1), (4.0, 0.5)])
def test_spherical_jets_equal_fastjet(events, R, p, recombination):
    options = {"p": p, "recombination": recombination}
    ours = jets.cluster(events[:6], "ee_genkt", R, **options)
    assert_as_fastjet(ours, events[:6], "ee_genkt", R, **options)


@pytest.mark.parametrize(("algorithm", "R"), [("kt", 0.7), ("cambridge", 1.0), ("durham", None)])
def test_exclusive_jets_equal_fastjet(events, algorithm, R):
    particles = from_rows(as_rows(events[ak.num(events) > 5]))
    theirs = fastjet.ClusterSequence(particles, definition(algorithm, R))
    if algorithm != "cambridge":  # Its last distances all tie.
        ours = jets.exclusive_jets(particles, algorithm, R or 1, n_jets=4).jets
        assert_same_jets(ours, theirs.exclusive_jets(4), theirs.exclusive_jets_constituent_index(4))
    for cut, expected in [
        ({"d_cut": 0.3}, theirs.exclusive_jets(dcut=0.3)),
        ({"y_cut": 1e-9}, theirs.exclusive_jets_ycut(1e-9)),
    ]:
        ours = jets.exclusive_jets(particles, algorithm, R or 1, **cut).jets
        assert ak.all(ak.isclose(ak.sort(ours.E), ak.sort(expected["E"]), rtol=1e-9))
    steps = jets.history(particles, algorithm, R or 1)
    np.testing.assert_allclose(steps.distance[:, -3], theirs.exclusive_dmerge(2), rtol=1e-9)


def test_events_with_too_few_particles_are_kept_and_flagged():
    rng = np.random.default_rng(0)
    found = jets.exclusive_jets(from_rows([random_event(rng, n) for n in (0, 1, 5)]), n_jets=2)
    assert found.too_few.tolist() == [True, True, False]
    assert ak.num(found.jets).tolist() == [0, 1, 2]


def test_stored_kt_jets(public_data):
    folder = public_data / "jets" / "fastjet"
    [particles] = example_events(folder / "single-event.dat")
    lines = (folder / "single-event.kt-output.txt").read_text().splitlines()
    inclusive = jets.cluster(particles, "kt", 1.0, min_pt=5)
    exclusive = jets.exclusive_jets(particles, "kt", 1.0, d_cut=25).jets
    for found, rows in (inclusive, lines[20:29]), (exclusive, lines[33:43]):
        ours = [found.rapidity, found.phi % (2 * np.pi), found.pt, ak.num(found.constituents)]
        np.testing.assert_allclose(np.transpose(ours), np.loadtxt(rows)[:, 1:], atol=1e-8)


def test_stored_electron_positron_jets(public_data):
    import pyarrow

    from hepmva.jets.records import record_chunks

    folder = public_data / "jets" / "ee"
    [(particles, *_)] = record_chunks(folder / "events.eeH.hepmc3.zst", keep_invisible=True)
    results = {
        "njets3-Durham-eeH": jets.exclusive_jets(particles, "durham", n_jets=3).jets,
        "njets4-EEKt-p1-R2.0": jets.exclusive_jets(particles, "ee_genkt", 2, p=1, n_jets=4).jets,
        "inclusive-EEKt-p-1-R1.0": jets.cluster(particles, "ee_genkt", 1, p=-1, min_pt=5),
    }
    for name, found in results.items():
        path = folder / f"jet-collections-fastjet-{name}.json.zst"
        stored = ak.Array(json.loads(pyarrow.input_stream(path).read())).jets
        stored = stored[ak.argsort(stored.pt, ascending=False)]
        for ours, field in (found.pt, "pt"), (found.rapidity, "rap"), (found.phi % math.tau, "phi"):
            assert ak.all(ak.isclose(ours, stored[field], rtol=0, atol=1e-7))


def test_stored_event_records_equal_fastjet(public_data):
    from hepmva.jets.records import record_chunks

    for name in "pp/sk_example_HS.hepmc.zst", "ee/events.eeH.hepmc3.zst":
        [(particles, *_)] = record_chunks(public_data / "jets" / name)
        particles = from_rows(as_rows(particles))
        for algorithm in ALGORITHMS:
            assert_as_fastjet(jets.cluster(particles, algorithm), particles, algorithm, 0.4)


def naive_steps(rows, R, p):
    """The documented rule, trying every pair: the highest node first, with its lowest partner."""
    live, steps, n = dict(enumerate(rows)), [], len(rows)
    tag_mask = 2 ** (n - 1).bit_length() * 2 - 1
    while live:
        nodes, momenta = np.array(list(live)), np.array(list(live.values()))
        _, y, phi = places_of(momenta.T)
        pt2 = momenta[:, 0] ** 2 + momenta[:, 1] ** 2
        scale = 1 / pt2 if p == -1 else pt2**p
        around = abs(phi[:, None] - phi)
        apart2 = (y[:, None] - y) ** 2 + np.minimum(around, 2 * np.pi - around) ** 2
        np.fill_diagonal(apart2, R * R)
        scales = np.where(nodes[:, None] < n, scale[:, None], np.minimum(scale[:, None], scale))
        keys = (apart2 * scales + 1e-300).view(np.int64) & ~tag_mask
        tied = [(-nodes[i], -1 if i == j else nodes[j]) for i, j in np.argwhere(keys == keys.min())]
        owner, partner = -min(tied)[0], min(tied)[1]
        merged = live.pop(owner)
        if partner >= 0:
            live[n + len(steps)] = merged + live.pop(partner)
        steps.append([owner, -1] if partner < 0 else sorted([owner, partner]))
    return steps


@pytest.mark.parametrize(("algorithm", "p"), [("antikt", -1), ("cambridge", 0), ("kt", 1)])
def test_ties_follow_one_rule_in_plain_and_tiled_search(monkeypatch, algorithm, p):
    def grid(n_rows, n_columns):
        y, phi = np.mgrid[:n_rows, :n_columns].reshape(2, -1) * 0.1
        rows = massless(1.0, y, phi - 0.5)
        return np.concatenate([rows, rows[::7], rows[:3]])

    particles = from_rows([grid(10, 12), grid(30, 62)])
    tiled = jets.history(particles, algorithm)
    monkeypatch.setattr(sequence, "TILED_FROM", 10**9)
    assert ak.array_equal(jets.history(particles, algorithm), tiled)
    assert np.transpose([tiled.first[0], tiled.second[0]]).tolist() == naive_steps(
        grid(10, 12), 0.4, p
    )


def test_history_rebuilds_the_jets(events):
    particles, steps = events[0], jets.history(events[0], "kt")
    nodes = np.concatenate([rows_of(particles), rows_of(steps)])
    first, second = steps.first.to_numpy(), steps.second.to_numpy()
    np.testing.assert_array_equal(
        rows_of(steps), nodes[first] + nodes[second] * (second >= 0)[:, None]
    )
    assert sorted(steps.E[second == -1]) == sorted(jets.cluster(particles, "kt").E)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_particles_along_the_beam_and_on_the_seam(algorithm):
    odd = [[0, 0, 7, 7], [0, 0, -7, 7], [0, 0, 7.1, 7.1], [0, 0, 0, 0], [0, 0, 0.3, 1]]
    seam = massless([5, 6, 7, 8, 9], [0.3, 0.2, 0.1, 2, 2], [0, 1e-17, -0.1, np.pi, 0.1 - np.pi])
    spacelike = [[3, 4, 1, 5], [3, 4.1, 1, 4.9]]
    crowd = random_event(np.random.default_rng(0), 2000)
    particles = from_rows([np.concatenate([odd, seam, spacelike, crowd[:n]]) for n in (0, 2000)])
    found = jets.cluster(particles, algorithm, min_pt=1e-9)
    assert_as_fastjet(found, particles, algorithm, 0.4, min_pt=1e-9)
    everything = ak.sort(ak.flatten(jets.cluster(particles, algorithm).constituents, axis=2))
    assert ak.all(everything == ak.local_index(particles))


def test_azimuth_is_exact_to_rounding():
    momenta = np.random.default_rng(0).normal(size=(4, 100_000))
    momenta[:2, :8] = [[1, 0, -1, 0, 1, -1, 0, -1], [0, 1, 0, -1, 1, -1, 0, -0.0]]
    expected = np.arctan2(momenta[1], momenta[0]) % (2 * np.pi)
    np.testing.assert_allclose(
        places_of(abs(momenta) * np.sign(momenta))[2], expected, atol=2e-15, rtol=0
    )


def test_sliced_masked_and_reordered_arrays(events):
    views = [
        events[3:6],
        events[::-1],
        events[[5, 0, 0, 3]],
        events[ak.num(events) < 100],
        events[:, 1:30],
        events[:, ::-1],
        events[events["pz"] > 0],
        ak.to_regular(events[[0, 3], :20]),
    ]
    for view in views:
        assert_as_fastjet(jets.cluster(view), from_rows(as_rows(view)), "antikt", 0.4)


def test_none_is_no_particle_and_keeps_its_position(events):
    few = events[[0, 1, 5]]
    hidden, dropped = ak.mask(few, few["pz"] > 0), few[few["pz"] > 0]
    found = jets.cluster(hidden)
    assert jets.constituents(hidden, found).tolist() == (
        jets.constituents(dropped, jets.cluster(dropped)).tolist()
    )
    steps = jets.history(hidden)[0]
    parents = np.concatenate([steps.first, steps.second])
    assert (
        sorted(parents[(parents >= 0) & (parents < 40)])
        == np.flatnonzero(few["pz"][0] > 0).tolist()
    )
    masked = ak.mask(few, [False, True, True])
    assert jets.cluster(masked).tolist() == [[], *jets.cluster(few[1:]).tolist()]
    assert ak.num(jets.constituents(masked, jets.cluster(masked)))[2] == len(jets.cluster(few[2]))


def test_other_coordinates_and_containers(events):
    few = ak.Array(events[:6], behavior=vector.backends.awkward.behavior)
    expected = jets.cluster(few, min_pt=2)
    polar = {"pt": few.pt, "eta": few.eta, "phi": few.phi, "mass": few.mass}
    forms = [
        polar,
        vector.zip(polar),
        ak.zip(polar, depth_limit=1),
        ak.zip({"PT": few.pt, "Eta": few.eta, "Phi": few.phi, "energy": few.E, "id": 1}),
        few.tolist(),
    ]
    for form in forms:
        assert_same_jets(jets.cluster(form, min_pt=2), expected, expected.constituents)
    assert jets.cluster(few[0], min_pt=2).tolist() == expected[0].tolist()
    assert ak.all(ak.isclose(ak.sum(jets.constituents(few, expected), axis=-1).pt, expected.pt))
    assert (
        jets.constituents(few[0], expected[0]).tolist()
        == jets.constituents(few, expected)[0].tolist()
    )


def test_nothing_to_cluster(events):
    assert jets.cluster(events[:0]).tolist() == []
    assert jets.cluster([[], []]).tolist() == [[], []]
    assert jets.constituents(events, jets.cluster(events, min_pt=1e9)).tolist() == [[]] * 8


def test_threads_and_batches_change_nothing():
    rng = np.random.default_rng(0)
    particles = from_rows([random_event(rng, n) for n in rng.integers(0, 200, 600)])
    found = jets.cluster(particles, n_jobs=3)
    assert ak.array_equal(found, jets.cluster(particles, n_jobs=1))
    assert found[-1].tolist() == jets.cluster(particles[-1]).tolist()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1.0, 1e200])
def test_a_bad_momentum_names_its_event(events, bad):
    rows = as_rows(events)
    rows[5][3, 3] = bad
    with pytest.raises(HepmvaError, match=r"Particle 3 of event 5 has px = .* E = "):
        jets.cluster(from_rows(rows))
    with pytest.raises(HepmvaError, match="Particle 3 of event 1, list 2 "):
        jets.nsubjettiness(ak.unflatten(from_rows(rows), [3, 5]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: jets.cluster(e, "antik"), "Did you mean 'antikt'"),
        (lambda e: jets.cluster(e, R=0), "R is 0"),
        (lambda e: jets.cluster(e, R=np.nan), "R is nan"),
        (lambda e: jets.cluster(e, "genkt"), "needs an exponent"),
        (lambda e: jets.cluster(e, "kt", p=2), "choose genkt"),
        (lambda e: jets.cluster(e, "durham"), "no inclusive jets"),
        (lambda e: jets.cluster(e[["px", "py"]]), "These have px, py"),
        (lambda e: jets.cluster(np.ones((3, 4))), "These have no fields"),
        (lambda e: jets.cluster(ak.with_field(e, "a", "E")), "one number per particle"),
        (lambda e: jets.exclusive_jets(e), "exactly one of"),
        (lambda e: jets.exclusive_jets(e, "anti-kT", n_jets=2), "no meaningful exclusive"),
        (lambda e: jets.constituents(e[:3], jets.cluster(e)), "not made of these"),
    ],
)
def test_bad_options_are_refused(events, call, message):
    with pytest.raises(HepmvaError, match=message):
        call(events)
