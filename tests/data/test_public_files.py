import gzip

import numpy as np
import pandas as pd
import pytest
import uproot
from numpy.testing import assert_array_equal
from scipy.io import arff

from hepmva.data import Column, list_tables, open_sources


def test_every_root_format_can_be_listed_and_read(public_data):
    paths = sorted(public_data.glob("formats/*.root"))
    assert len(paths) >= 12
    for table in (table for path in paths for table in list_tables(path)):
        readable = [name for name, column in table.columns.items() if column.kind != "other"]
        for name, values in table.read(readable[:: 1 + len(readable) // 15]).items():
            assert (len(values), values.ndim) == (table.n_rows, table.columns[name].depth + 1)


@pytest.mark.parametrize(
    ("spec", "n_rows", "name", "column", "branch"),
    [
        ("formats/nanoAOD*.root", 200, "Jet_pt", "float[]", "Jet_pt"),
        ("formats/Run2012BC*.root", 1000, "Muon_charge", "integer[]", "Muon_charge"),
        ("formats/uproot-issue513.root", 10, "Jet.PT", "float[]", "Jet/Jet.PT"),
        ("formats/uproot-issue31.root", 5, "name", "text", "data/name"),
        ("formats/uproot-issue-250.root", 1000, "Eabs", "float", "Eabs"),
        ("formats/uproot-sample*.root", 30, "af8", "float[]", "af8"),
        ("formats/uproot-nesteddirs.root:three/tree", 100, "P3.Px", "integer", "evt/P3/P3.Px"),
    ],
)
def test_columns_equal_uproots(public_data, spec, n_rows, name, column, branch):
    (source,) = open_sources(public_data / spec)
    assert (source.n_rows, str(source.columns[name])) == (n_rows, column)
    with uproot.open(source.path) as file:
        assert source.read([name])[name].tolist() == file[source.tree][branch].array().tolist()


def test_leaf_lists_are_dotted_columns(public_data):
    (source,) = open_sources(public_data / "tmva-tutorial/TMVAMulticlass.root:dataset/TestTree")
    leaves = source.read([f"MLP.{name}" for name in ("Signal", "bg0", "bg1", "bg2")])
    np.testing.assert_allclose(sum(leaves.values()), np.ones(4000), atol=1e-5)


@pytest.mark.parametrize(
    "pattern",
    ["uci/[gis]*_R.dat.gz", "physics/*.csv.gz", "physics/*.data.gz", "hzz4l/cms-candidates/4e*"],
)
def test_text_tables_equal_pandas(public_data, pattern):
    for source in open_sources(public_data / pattern):
        sep = "\t" if "uci" in pattern else ","
        expected = pd.read_csv(source.path, sep=sep)
        assert list(source.columns)[1:] == list(expected)[1:]
        for ours, name in zip(source.read(source.columns).values(), expected, strict=True):
            assert_array_equal(ours, expected[name])


def test_aligned_text_equals_numpy(public_data):
    path = public_data / "jets/fastjet/Pythia-PtMin1000-LHC-10ev.dat.gz"
    (source,) = open_sources(path)
    with gzip.open(path) as file:
        assert_array_equal(list(source.read(source.columns).values()), np.loadtxt(file).T)


def test_arff_equals_scipy(public_data):
    for source in open_sources(public_data / "multi-target/[wej]*.arff"):
        expected, _ = arff.loadarff(source.path)
        assert list(source.columns) == list(expected.dtype.names)
        for name, values in source.read(source.columns).items():
            assert_array_equal(values, expected[name])
    (flares,) = open_sources(public_data / "multi-target/sf1.arff")
    assert set(flares.read(["spot_distribution"])["spot_distribution"]) == set("XOIC")


def test_parquet_lists_of_records(public_data):
    (source,) = open_sources(public_data / "generated/events_ttbar.parquet")
    assert source.columns["particles.px"] == Column("float", 1)
    assert len(source.read(["particles.E"])["particles.E"]) == 300
