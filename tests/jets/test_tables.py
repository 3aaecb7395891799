import gzip
import sys

import awkward as ak
import numpy as np
import pyhepmc
import pytest
import uproot
from jet_events import FIELDS, as_rows, from_rows, massless, random_event

import hepmva
from hepmva import HepmvaError, jets
from hepmva.cli import main
from hepmva.data import open_sources
from hepmva.jets import inputs
from hepmva.jets.tables import JetSettings, write_jets

SETTINGS = JetSettings(R=1.0, min_pt=10)
LHE_EVENT = """<event>
 4 1 {weight} 91 0.008 0.1
 21 -1 0 0 501 502 0 0 90 90 0 0 9
 1 1 1 1 501 0 30 40 0 50 0 0 9
 21 1 1 1 0 502 -24 -32 {pz} 50 0 0 9
 12 1 1 1 0 0 0 -60 0 60 0 0 9
</event>
"""
LHE = (
    '<LesHouchesEvents version="1.0">\n<init>\n2212 2212 6500 6500 0 0 0 0 -4 1\n1 0 1 1\n</init>\n'
    + LHE_EVENT.format(weight=0.5, pz=30)
    + LHE_EVENT.format(weight=-2, pz=-30)
    + "</LesHouchesEvents>\n"
)


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(0)
    return from_rows([random_event(rng, n) for n in (0, 0, 0, 80, 1, 120, 60, 0, 90)])


def read(path):
    [source] = open_sources(path)
    return source.read(source.columns)


def save(path, particles, **columns):
    ak.to_parquet(ak.Array({"particles": particles, **columns}), path)
    return path


def hepmc_bytes(tmp_path, events, unit=pyhepmc.Units.GEV):
    with pyhepmc.open(tmp_path / "made", "w") as file:
        for number, rows in enumerate(as_rows(events), 100):
            event, vertex = pyhepmc.GenEvent(), pyhepmc.GenVertex()
            event.event_number, event.weights = number, [-0.5]
            vertex.add_particle_in(pyhepmc.GenParticle((50, 0, 0, 500), 25, 2))
            for row, code in [*((row, 211) for row in rows), ((0, 70, 0, 70), -14)]:
                vertex.add_particle_out(pyhepmc.GenParticle(tuple(row), code, 1))
            event.add_vertex(vertex)
            event.set_units(unit, pyhepmc.Units.MM)
            file.write(event)
    return (tmp_path / "made").read_bytes()


@pytest.mark.parametrize("suffix", ["root", "parquet", "csv"])
def test_the_table_holds_what_the_functions_give(tmp_path, monkeypatch, events, suffix):
    monkeypatch.setattr(inputs, "EVENTS_PER_CHUNK", 3)
    numbers = 2**53 + 1 + np.arange(9)
    source = save(
        tmp_path / "in.parquet", events, eventNumber=numbers, genWeight=-np.ones(9), x=numbers % 2
    )
    written = write_jets(source, tmp_path / f"out.{suffix}", SETTINGS)
    table, found = read(written.path), jets.cluster(events, R=1.0, min_pt=10)
    inside = ak.flatten(jets.constituents(events, found))
    assert (written.n_events, written.n_jets) == (9, len(inside))
    assert table["eventNumber"].tolist() == np.repeat(numbers, ak.num(found).to_numpy()).tolist()
    assert table["rank"].tolist() == ak.flatten(ak.local_index(found, axis=1)).tolist()
    assert set(table["genWeight"]) == {-1}
    assert "x" not in table
    np.testing.assert_allclose(table["pt"], ak.flatten(found.pt))
    np.testing.assert_allclose(table["tau21"], jets.nsubjettiness(inside).tau21)
    if suffix != "csv":
        np.testing.assert_allclose(table["image"].to_numpy(), jets.images(inside), rtol=1e-6)
        pt = ak.sort(np.hypot(inside["px"], inside["py"]), ascending=False)
        np.testing.assert_allclose(ak.flatten(table["Particle_pt"]), ak.flatten(pt), rtol=1e-6)


def test_grooming_picks_the_constituents_of_lists_and_images():
    jet = from_rows([massless([50, 1, 100], [0.6, -0.7, 0], [0.2, 0, -0.1])])
    plain, trimmed = (jets.describe(jet, groom=groom) for groom in ("none", "trim"))
    assert plain["Particle_pt"].tolist() == [[100, 50, 1]]
    assert trimmed["Particle_pt"].tolist() == [[100, 50]]
    assert trimmed["Particle_dphi"][0].tolist() == pytest.approx([-0.1, 0.2], abs=1e-3)
    assert (plain["image"].sum(), trimmed["image"].sum()) == (151, 150)
    assert plain["mass"] == trimmed["mass"] > trimmed["trimmed_mass"]


def test_keys_of_unnumbered_events_do_not_depend_on_the_files(tmp_path, events):
    whole = write_jets(save(tmp_path / "a.parquet", events), tmp_path / "a.root", SETTINGS)
    part = write_jets(save(tmp_path / "b.parquet", events[5:]), tmp_path / "b.root", SETTINGS)
    whole, part = read(whole.path), read(part.path)
    assert whole["event"][whole["entry"] >= 5].tolist() == part["event"].tolist()
    assert len(set(whole["event"])) == len(set(whole["entry"]))


@pytest.mark.parametrize("unit", [pyhepmc.Units.GEV, pyhepmc.Units.MEV])
def test_hepmc_gives_visible_final_particles_in_gev(tmp_path, events, unit):
    path = tmp_path / "events [1].hepmc3.gz"
    path.write_bytes(gzip.compress(hepmc_bytes(tmp_path, events, unit).replace(b"\n", b"\r\n")))
    table = read(write_jets(path, tmp_path / "out.root", SETTINGS).path)
    np.testing.assert_allclose(table["pt"], ak.flatten(jets.cluster(events, R=1, min_pt=10).pt))
    assert (table["event"] == table["entry"] + 100).all()
    assert set(table["weight"]) == {-0.5}


def test_lhe_keeps_negative_weights(tmp_path, capsys):
    (tmp_path / "events.lhe").write_text(LHE)
    arguments = ["jets", str(tmp_path / "events.lhe"), "--out", str(tmp_path / "out.parquet")]
    for flags, pts in ([], [50, 40]), (["--invisible", "--leading", "2"], [60, 50]):
        with pytest.raises(SystemExit, match="0"):
            main([*arguments, *flags])
        table = read(tmp_path / "out.parquet")
        assert table["pt"].tolist() == pts * 2
        assert table["weight"].tolist() == [0.5, 0.5, -2, -2]
        assert "Wrote 4 jets of 2 events" in capsys.readouterr().out


def test_a_generators_negative_energy_is_left_out_and_counted(tmp_path):
    (tmp_path / "events.lhe").write_text(LHE.replace("-32 30 50", "-32 30 -50"))
    written = write_jets(tmp_path / "events.lhe", tmp_path / "out.parquet")
    assert read(written.path)["pt"].tolist() == [50, 50, 40]
    assert str(written).endswith("negative energy: 1.")


def test_damaged_records_are_refused_and_nothing_is_written(tmp_path, events):
    whole = hepmc_bytes(tmp_path, events)
    middle = whole.index(b"\nP 30 ")
    damaged = {
        "cut.hepmc": whole[:middle],
        "line.hepmc": whole[: middle + 1],
        "digits.hepmc": whole[: whole.rindex(b"\nHepMC::") - 5],
        "broken.hepmc": whole[:middle] + b"\nP x" + whole[middle:],
        "empty.hepmc": b"",
        "cut.lhe": LHE[:-100].encode(),
        "cut.lhe.gz": gzip.compress(LHE.encode())[:-30],
        "other.lhe": b"1,2,3\n",
    }
    for name, content in damaged.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(HepmvaError, match=name):
            write_jets(tmp_path / name, tmp_path / "out.root")
    assert not list(tmp_path.glob("*out.root*"))


def test_a_missing_reader_gives_its_install_line(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pylhe", None)
    (tmp_path / "events.lhe").write_text(LHE)
    with pytest.raises(HepmvaError, match=r"hepmva\[generators\]"):
        write_jets(tmp_path / "events.lhe", tmp_path / "out.root")


def test_a_collection_is_chosen_and_a_generator_record_is_filtered(tmp_path, events):
    momenta = ak.zip({name: events[name] for name in FIELDS})
    status = ak.values_astype(ak.local_index(events) % 2, np.int32)
    truth = ak.with_field(ak.with_field(momenta, status, "status"), status * 211, "pdgId")
    branches = {"PF": momenta, "GenPart": truth, "met": np.arange(9.0)}
    with uproot.recreate(tmp_path / "in.root") as file:
        types = {name: ak.Array(array).type.content for name, array in branches.items()}
        file.mktree("Events", types).extend(branches)
    files = tmp_path / "in.root", tmp_path / "out.root"
    with pytest.raises(HepmvaError, match="several collections: PF, GenPart"):
        write_jets(*files)
    with pytest.raises(HepmvaError, match="Did you mean 'GenPart'"):
        write_jets(*files, particles="Genpart")
    table = read(write_jets(*files, SETTINGS, particles="GenPart", carry=["m*"]).path)
    expected = jets.cluster(events[:, 1::2], R=1, min_pt=10)
    np.testing.assert_allclose(table["pt"], ak.flatten(expected.pt))
    assert table["met"].tolist() == table["entry"].tolist()


def test_delphes_collections_are_clustered_together_and_keep_their_weight(tmp_path):
    rng = np.random.default_rng(0)
    pt, eta, phi = rng.uniform([5, -1, -1], [30, 1, 1], (4, 12, 3)).transpose(2, 0, 1)
    pt[0, 0] = 0
    branches = {"Event.Number": np.c_[7:11], "Event.Weight": np.array([[1.0], [-1], [2], [1]])}
    for prefix, size, part in ("Track", "PT", np.s_[:, :5]), ("Tower", "ET", np.s_[:, 5:]):
        columns = {size: pt, "Eta": np.where(pt > 0, eta, 999.9), "Phi": phi}
        branches |= {f"{prefix}.{name}": values[part] for name, values in columns.items()}
    branches = {name: ak.from_regular(values) for name, values in branches.items()}
    files = tmp_path / "in.parquet", tmp_path / "out.root"
    ak.to_parquet(ak.Array(branches), files[0])
    written = write_jets(*files, SETTINGS, particles=["Track", "Tower"])
    table = read(written.path)
    expected = jets.cluster(from_rows(list(map(massless, pt, eta, phi))), R=1, min_pt=10)
    np.testing.assert_allclose(table["pt"], ak.flatten(expected.pt))
    assert (table["event"] == table["entry"] + 7).all()
    assert ((table["weight"] < 0) == (table["entry"] == 1)).all()
    assert "'Tower' (as massless)" in str(written)

    pt[2, 6] = np.nan
    ak.to_parquet(ak.Array(branches | {"Tower.ET": ak.from_regular(pt[:, 5:])}), files[0])
    with pytest.raises(HepmvaError, match=r"Entry 2 of .* pt = nan"):
        write_jets(*files, SETTINGS, particles=["Track", "Tower"])


def test_the_table_has_the_winners_axis(tmp_path):
    source = save(tmp_path / "in.parquet", from_rows([massless([60, 30], [0.1, 0.3], [1, 1.2])]))
    table = read(write_jets(source, tmp_path / "o.root", JetSettings(recombination="wta")).path)
    np.testing.assert_allclose([table[name][0] for name in ("pt", "eta", "phi")], [90, 0.1, 1])


def test_exclusive_jets_flag_short_events(tmp_path, events):
    settings = JetSettings(algorithm="durham", n_jets=2)
    table = read(
        write_jets(save(tmp_path / "in.parquet", events), tmp_path / "o.root", settings).path
    )
    assert table["entry"].tolist() == [3, 3, 4, 5, 5, 6, 6, 8, 8]
    assert table["too_few"].tolist() == (table["entry"] == 4).tolist()


def test_a_nan_names_the_file_and_the_entry(tmp_path, monkeypatch, events):
    monkeypatch.setattr(inputs, "EVENTS_PER_CHUNK", 2)
    rows = as_rows(events)
    rows[6][3, 0] = np.nan
    with pytest.raises(HepmvaError, match=r"Entry 6 of .*in.parquet has a particle with px = nan"):
        write_jets(save(tmp_path / "in.parquet", from_rows(rows)), tmp_path / "out.root")


def test_only_earlier_outputs_are_replaced(tmp_path, events):
    source, other = (save(tmp_path / name, events) for name in ("in.parquet", "other.parquet"))
    before = other.read_bytes()
    with pytest.raises(HepmvaError, match="overwrite an input"):
        write_jets(source, tmp_path / "new" / ".." / "in.parquet", overwrite=True)
    with pytest.raises(HepmvaError, match="--overwrite"):
        write_jets(source, other)
    assert source.read_bytes() == other.read_bytes() == before
    write_jets(source, other, overwrite=True)
    assert "No jet passed" in str(write_jets(source, other, JetSettings(min_pt=1e9)))
    assert len(read(other)["pt"]) == 0


def test_train_takes_the_tables_as_they_are(tmp_path):
    rng = np.random.default_rng(0)
    for name, width in ("wide", 0.3), ("narrow", 0.1):
        sprays = from_rows([random_event(rng, 20, width, (-width, width)) for _ in range(150)])
        write_jets(save(tmp_path / f"{name}.parquet", sprays), tmp_path / f"{name}.root", SETTINGS)
    files = {"signal": tmp_path / "wide.root", "background": tmp_path / "narrow.root"}
    result = hepmva.Study(**files, methods=["fisher"], folds=2).run()
    assert result.outcome.key_name == "event"
    assert {"tau21", "D2"} < set(result.outcome.variables) - {"entry", "event"}
    assert result.figures["methods"]["fisher"]["auc"] > 0.95
