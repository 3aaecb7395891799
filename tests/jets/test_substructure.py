import re
from itertools import combinations

import awkward as ak
import fastjet
import numpy as np
import pytest
import vector
from hypothesis import given, settings
from hypothesis import strategies as st
from jet_events import (
    as_rows,
    definition,
    example_events,
    from_rows,
    generated,
    massless,
    random_jets,
    rows_of,
)

from hepmva import HepmvaError, jets

pytestmark = pytest.mark.filterwarnings("ignore:dcut and exclusive")
MEASURES = [
    jets.momentum,
    jets.trim,
    jets.soft_drop,
    jets.nsubjettiness,
    jets.splitting_scales,
    jets.energy_correlations,
    jets.pull,
    jets.pull_angle,
    jets.images,
]


@pytest.fixture(scope="module")
def sprays():
    return random_jets(0, np.random.default_rng(0).integers(4, 90, 60))


@pytest.fixture(scope="module")
def example_jets(public_data):
    [particles] = example_events(public_data / "jets" / "fastjet" / "single-event.dat")
    return jets.constituents(particles, jets.cluster(particles, "antikt", 1.0, min_pt=20))


def stored(public_data, name):
    return (public_data / "jets" / "fastjet" / f"single-event.{name}-output.txt").read_text()


def vectors(rows):
    return vector.array(dict(zip(("px", "py", "pz", "E"), np.atleast_2d(rows).T, strict=True)))


def test_stored_soft_drop(public_data, example_jets):
    pattern = r"Dropped jet: +pt = (\S+) m = (\S+) y = (\S+) .*\n.*: (\S+)\n.*: +(\S+)"
    expected = np.array(re.findall(pattern, stored(public_data, "softdrop")), float)
    found = jets.soft_drop(example_jets, z_cut=0.1, beta=2)
    ours = np.transpose([found.pt, found.mass, found.rapidity, found.delta_R, found.z_g])
    np.testing.assert_allclose(ours, expected, rtol=1e-5)


@pytest.mark.parametrize(("beta", "axes"), [(1, "wta"), (2, "E")])
def test_stored_nsubjettiness(public_data, example_jets, beta, axes):
    rows = re.findall(rf"^ +{beta}\.000000 .*", stored(public_data, "nsubjettiness"), re.MULTILINE)
    found = jets.nsubjettiness(example_jets[:2], beta=beta, axes=axes, refine=True, normalize=False)
    np.testing.assert_allclose(np.transpose(ak.unzip(found)), np.loadtxt(rows)[:, 1:], atol=1e-6)


@pytest.mark.parametrize("beta", [1.0, 2.0, 1.5])
@pytest.mark.parametrize(
    ("name", "axes", "refine"),
    [("WTA_KT_Axes", "wta", False), ("KT_Axes", "E", False), ("OnePass_KT_Axes", "E", True)],
)
def test_nsubjettiness_equals_fastjet(sprays, beta, name, axes, refine):
    theirs = fastjet.ClusterSequence(sprays, definition("kt", 1000)).njettiness(
        axes_definition=name, njets=[1, 2, 3, 4], beta=beta, R0=0.8
    )
    ours = jets.nsubjettiness(sprays, 4, beta=beta, R=0.8, axes=axes, refine=refine)
    np.testing.assert_allclose(np.transpose(ak.unzip(ours)[:4]), theirs, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize(("z_cut", "beta"), [(0.1, 0.0), (0.3, 1.0)])
def test_soft_drop_equals_fastjet(sprays, z_cut, beta):
    sequence = fastjet.ClusterSequence(sprays, definition("cambridge", 1000))
    theirs = sequence.exclusive_jets_softdrop_grooming(beta=beta, symmetry_cut=z_cut, R0=0.8)
    ours = jets.soft_drop(sprays, z_cut, beta, 0.8)
    np.testing.assert_allclose(ours.E, theirs.Esoftdrop, rtol=1e-12)
    kept = jets.constituents(sprays, ours)
    assert ak.all(ak.sort(kept["E"]) == ak.sort(theirs.constituents["E"]))
    is_split = ak.num(kept) > 1
    np.testing.assert_allclose(ours.z_g[is_split], theirs.symmetrysoftdrop[is_split])
    assert np.isnan(ours.z_g[~is_split].to_numpy()).all()


def test_trimming_and_splitting_scales_equal_fastjet(sprays):
    trimmer = fastjet.Filter(definition("kt", 0.2), fastjet.SelectorPtFractionMin(0.07))
    ours, scales = jets.trim(sprays, 0.2, 0.07), jets.splitting_scales(sprays)
    for rows, trimmed, scale in zip(as_rows(sprays), ours, scales, strict=True):
        particles = [fastjet.PseudoJet(*row) for row in rows.tolist()]
        sequence = fastjet.ClusterSequence(particles, definition("kt", 1000))
        theirs = trimmer(sequence.inclusive_jets()[0])
        assert pytest.approx(theirs.E(), rel=1e-12) == trimmed.E
        assert rows[trimmed.constituents, 3].sum() == pytest.approx(theirs.E(), rel=1e-12)
        expected = [1000 * sequence.exclusive_dmerge(n) ** 0.5 for n in (1, 2)]
        assert [scale.split12, scale.split23] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("beta", [1.0, 2.0, 0.7])
def test_energy_correlations_equal_fastjet(sprays, beta):
    sequence = fastjet.ClusterSequence(sprays[:20], definition("cambridge", 1000))
    ours = jets.energy_correlations(sprays[:20], beta)
    for name in "C2", "D2", "N2":
        theirs = sequence.exclusive_jets_energy_correlator(beta=beta, func=name.lower())
        np.testing.assert_allclose(ours[name], theirs, rtol=1e-9)


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(3, 11))
def test_correlations_and_pull_follow_their_formulae(seed, n):
    spray = random_jets(seed, [20, n])
    rows = as_rows(spray)[1]
    particles, axis = vectors(rows), vectors(rows.sum(axis=0))
    z, apart = particles.pt / particles.pt.sum(), particles[:, None].deltaRapidityPhi(particles)
    e2 = sum(z[i] * z[j] * apart[i, j] for i, j in combinations(range(n), 2))
    e3 = sum(
        z[i] * z[j] * z[k] * apart[i, j] * apart[i, k] * apart[j, k]
        for i, j, k in combinations(range(n), 3)
    )
    ours = jets.energy_correlations(spray)[1]
    assert [ours.e2, ours.e3] == pytest.approx([e2, e3], rel=1e-9)
    r = np.array([particles.rapidity - axis.rapidity, particles.deltaphi(axis)])
    pull = jets.pull(spray)[1]
    assert [pull.pull_y, pull.pull_phi] == pytest.approx(
        r @ (particles.pt * np.hypot(*r)) / axis.pt
    )


def test_pull_angle_tells_where_the_radiation_lies():
    def two_prongs(y, phi):
        return massless([100, 60, 1], [0, 0, y], [-0.05, 0.75, phi - 0.05])

    cases = [two_prongs(0, 0.1), two_prongs(0, -0.1), two_prongs(0.1, 0), two_prongs(0, 0.7)]
    angles = jets.pull_angle(from_rows(cases))
    np.testing.assert_allclose(angles, [0, np.pi, np.pi / 2, np.nan], atol=0.01)


@pytest.mark.parametrize("measure", MEASURES)
def test_results_take_the_shape_of_the_input(measure):
    flat = random_jets(1, [0, 1, 2, 30, 3, 0])
    expected = ak.to_json(measure(flat), nan_string="NaN")
    nested = measure(ak.unflatten(flat, [2, 0, 4]))
    assert ak.num(nested, axis=1).tolist() == [2, 0, 4]
    assert ak.to_json(ak.flatten(nested), nan_string="NaN") == expected
    assert str(measure(flat[3]).tolist()) == str(measure(flat)[3].tolist())
    assert len(measure(flat[:0])) == 0
    assert len(measure(flat[:, :0])) == 6


@pytest.mark.parametrize("measure", MEASURES)
def test_padding_with_zeros_changes_nothing(measure):
    rows = as_rows(random_jets(2, [25, 8]))
    padded = from_rows([np.concatenate([jet, np.zeros((5, 4))]) for jet in rows])
    ours, expected = (ak.ravel(measure(array)).to_numpy() for array in (padded, from_rows(rows)))
    np.testing.assert_allclose(ours, expected, rtol=1e-12)


def test_a_jet_with_too_few_particles_has_no_ratios():
    found = jets.nsubjettiness(random_jets(0, [1, 2]))
    np.testing.assert_array_equal([found.tau21, found.tau32], [[np.nan, 0], [np.nan, np.nan]])


def test_huge_jets_are_refused_by_the_cubic_sum():
    with pytest.raises(HepmvaError, match="3,001 constituents"):
        jets.energy_correlations(random_jets(0, [3001]))


def test_two_prongs_are_centred_rotated_and_flipped():
    for angle in np.linspace(0, 6, 7):
        for side in 1, -1:
            places = np.array([0, 0.8, 0.2 + 0.5j * side]) * np.exp(1j * angle)
            jet = from_rows(
                [
                    massless(
                        [
                            100,
                            50,
                            7,
                        ],
                        1.5 + places.real,
                        6.2 + places.imag,
                    )
                ]
            )
            expected = np.zeros((25, 25))
            expected[[12, 4, 10], [12, 12, 17]] = 100, 50, 7
            np.testing.assert_allclose(jets.images(jet)[0], expected)


def test_one_prong_points_its_tail_down():
    places = np.array([0, 0.2]) * np.exp(2j)
    [image] = jets.images(from_rows([massless([100, 5], places.real, places.imag)])).to_numpy()
    assert np.argwhere(image).tolist() == [[10, 12], [12, 12]]


def test_plain_images_are_histograms(sprays):
    ours = jets.images(sprays, 10, 0.08, center="jet", rotate=False, flip=False)
    edges = np.linspace(-0.4, 0.4, 11)
    for rows, image in zip(as_rows(sprays), ours, strict=True):
        particles, axis = vectors(rows), vectors(rows.sum(axis=0))
        places = particles.deltaphi(axis), particles.rapidity - axis.rapidity
        np.testing.assert_allclose(image, np.histogram2d(*places, edges, weights=particles.pt)[0])


def test_which_steps_keep_the_mass(public_data):
    particles = vectors(rows_of(given := generated(public_data, "jets_w", 200)))
    rows = massless(particles.pt, particles.rapidity, particles.phi)
    sprays = ak.unflatten(from_rows([rows])[0], ak.num(given))
    true_mass = jets.momentum(sprays).mass.to_numpy()

    def change(**steps):
        """The pixels are so fine that they hardly matter."""
        pixels = jets.images(sprays, 201, 0.025, **{"rotate": False, "flip": False} | steps)
        return jets.image_mass(pixels, 0.025) / true_mass - 1

    centred = change()
    assert np.median(abs(centred)) < 0.01
    assert np.median(abs(change(center="jet"))) < 0.01
    np.testing.assert_allclose(change(flip=True), centred, atol=1e-9)
    assert 1e-3 < np.median(abs(change(rotate=True) - centred)) < 0.05
    assert np.median(abs(change(normalize=True))) > 0.9
