import pickle

import awkward as ak
import numpy as np
import pytest
import uproot

from hepmva.data import Column, list_tables, open_sources, sum_of_weights, write_table
from hepmva.errors import HepmvaError

N = 50
EVENTS = {
    "event": np.uint64(2**64 - 1) - np.arange(N, dtype=np.uint64),
    "met": np.linspace(0, 1, N, dtype=np.float32),
    "Jet_pt": ak.Array([[float(i)] * (i % 3) for i in range(N)]),
}


def write_tree(file, name, columns, basket=7):
    types = {key: ak.type(values).content for key, values in columns.items()}
    tree = file.mktree(name, types)
    for start in range(0, len(next(iter(columns.values()))), basket):
        tree.extend({key: values[start : start + basket] for key, values in columns.items()})


@pytest.fixture
def events(tmp_path):
    with uproot.recreate(tmp_path / "events.root") as file:
        write_tree(file, "Events", EVENTS)
        write_tree(file, "Runs", {"genEventSumw": np.array([100.0, 23.0])})
        file["cutflow"] = (np.array([40.0, 9.0]), np.arange(3.0))
    return tmp_path / "events.root"


@pytest.mark.parametrize("kind", ["TTree", "RNTuple"])
@pytest.mark.parametrize(("rows", "n_jobs"), [(3, 1), (7, 1), (20, 3), (1000, 1)])
def test_chunks_hold_every_row_once_in_order(events, kind, rows, n_jobs):
    if kind == "RNTuple":
        with uproot.recreate(events) as file:
            ntuple = file.mkrntuple("Events", ak.Array(EVENTS)[:11])
            ntuple.extend(ak.Array(EVENTS)[11:])
    source = pickle.loads(pickle.dumps(open_sources(events)[0]))
    assert source.columns["Jet_pt"] == Column("float", 1)
    chunks = list(source.chunks(EVENTS, rows, n_jobs))
    assert [chunk.first_entry for chunk in chunks] == list(range(0, N, rows))
    assert isinstance(chunks[0].columns["met"], np.ndarray)
    for name, values in EVENTS.items():
        assert [x for chunk in chunks for x in chunk.columns[name].tolist()] == values.tolist()


def test_each_basket_of_the_wanted_branches_is_read_once(events, monkeypatch):
    read, array = [], uproot.TBranch.array

    def recording(branch, entry_start, entry_stop, **options):
        read.append((branch.name, entry_start, entry_stop))
        return array(branch, entry_start=entry_start, entry_stop=entry_stop, **options)

    monkeypatch.setattr(uproot.TBranch, "array", recording)
    list(open_sources(events)[0].chunks(["met"], 3))
    assert read == [("met", start, min(start + 7, N)) for start in range(0, N, 7)]


def test_trees_are_found_or_asked_for(events):
    assert open_sources(events)[0].tree == "Events"
    assert open_sources(f"{events}:Runs", tree="Events")[0].n_rows == 2
    assert open_sources(events, tree="Runs")[0].n_rows == 2
    with pytest.raises(HepmvaError, match=r"no tree 'events'\. Did you mean 'Events'"):
        open_sources(f"{events}:events")
    with uproot.update(events) as file:
        write_tree(file, "folder/Other", EVENTS)
    with pytest.raises(HepmvaError, match="Choose from: Events, folder/Other"):
        open_sources(events)
    assert [table.tree for table in list_tables(events)] == ["Events", "Runs", "folder/Other"]


def test_only_the_newest_cycle_is_read(tmp_path):
    with uproot.recreate(tmp_path / "cycles.root") as file:
        write_tree(file, "T", {"x": np.arange(3)})
        write_tree(file, "T", {"x": np.arange(5)})
    assert [table.n_rows for table in list_tables(tmp_path / "cycles.root")] == [5]


def test_patterns_are_sorted_and_nothing_counts_twice(tmp_path):
    for name in ("b.root", "a.root", "odd[1]:name.root.1"):
        write_table(tmp_path / "new.root", {"x": [1.0]})
        (tmp_path / "new.root").rename(tmp_path / name)
    assert [s.path.name for s in open_sources(tmp_path / "*.root:scores")] == ["a.root", "b.root"]
    assert open_sources(tmp_path / "odd[1]:name.root.1")[0].n_rows == 1
    (tmp_path / "link").symlink_to(tmp_path / "a.root")
    for again in ("a.root", "a.root:scores", "link"):
        with pytest.raises(HepmvaError, match="named twice"):
            open_sources([tmp_path / "*.root", tmp_path / again])
    with pytest.raises(HepmvaError, match=r"No file matches .* Did you mean 'a\.root'"):
        open_sources(tmp_path / "a.rot:scores")
    with pytest.raises(HepmvaError, match="is a folder"):
        open_sources(tmp_path)
    (tmp_path / "c.root").symlink_to(tmp_path / "gone")
    with pytest.raises(HepmvaError, match=r"Cannot read .*c\.root"):
        open_sources(tmp_path / "*.root")


def test_an_absent_column_names_the_file_and_the_nearest(events):
    with pytest.raises(HepmvaError, match=r"events\.root:Events has no column 'jet_pt'.*'Jet_pt'"):
        open_sources(events)[0].chunks(["jet_pt"])


def test_a_damaged_file_is_named(events):
    events.write_bytes(events.read_bytes()[:-900])
    with pytest.raises(HepmvaError, match=r"Cannot read .*events\.root"):
        [table.read(table.columns) for table in list_tables(events)]


def test_friends_add_columns_and_the_main_table_wins(events, tmp_path):
    friends = [tmp_path / "one.parquet", tmp_path / "two.root"]
    write_table(friends[0], {"event": EVENTS["event"], "score": np.arange(N), "met": np.ones(N)})
    write_table(friends[1], {"score": -np.arange(N), "tag": np.arange(N) % 2})
    source = open_sources(events, friends=friends)[0]
    last = list(source.chunks(["met", "friend1.met", "friend2.score", "tag"], 8))[-1]
    assert last.columns["met"].tolist() == EVENTS["met"][48:].tolist()
    assert [last.columns[n].tolist() for n in list(last.columns)[1:]] == [
        [1, 1],
        [-48, -49],
        [0, 1],
    ]
    with pytest.raises(HepmvaError, match=r"friend1\.score or friend2\.score"):
        source.read(["score"])


@pytest.mark.parametrize(
    ("order", "message"),
    [(range(N - 1), "has 49 rows"), ([*range(N - 2), N - 1, N - 2], "entry 48")],
)
def test_a_short_or_shuffled_friend_is_refused(events, order, message):
    with uproot.update(events) as file:
        write_tree(file, "friend", {"eventNumber": EVENTS["event"][list(order)]})
    with pytest.raises(HepmvaError, match=message):
        open_sources(f"{events}:Events", friends=":friend")


def test_each_input_needs_its_own_friend(events, tmp_path):
    write_table(tmp_path / "more.root", EVENTS)
    with pytest.raises(HepmvaError, match="one friend file per input"):
        open_sources([events, tmp_path / "more.root"], friends=[events])


def test_sums_of_weights_add_each_file_once(events, tmp_path):
    (tmp_path / "copy.root").write_bytes(events.read_bytes())
    sources = open_sources([tmp_path / "*.root", f"{events}:Runs"])
    assert sum_of_weights(sources, "Runs/genEventSumw") == 246
    assert sum_of_weights(sources, "cutflow[1]") == 80
    assert sum_of_weights(sources, "cutflow[2]") == 18


def test_a_sum_of_weights_by_bin_label(events):
    labels = uproot.writing.identify.to_THashList(
        [uproot.writing.identify.to_TObjString(label) for label in ("All", "Skim")]
    )
    for number, label in enumerate(labels, 1):
        label._bases[0]._members["@fUniqueID"] = number
    axis = uproot.writing.identify.to_TAxis("xaxis", "", 2, 0, 2, fLabels=labels)
    contents = np.array([0.0, 7, 3, 0])
    with uproot.update(events) as file:
        file["flow"] = uproot.writing.identify.to_TH1x("flow", "", contents, *[0] * 5, None, axis)
    assert sum_of_weights(open_sources(events), "flow[Skim]") == 3


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("cutflow", "from 1 to 2"),
        ("cutflow[0]", "from 1 to 2"),
        ("Runs", "Name a branch"),
        ("Runs/genEventSumW", "Did you mean 'genEventSumw'"),
        ("Run/genEventSumw", "Did you mean 'Runs'"),
        ("Events/Jet_pt", "one number per entry"),
    ],
)
def test_a_sum_of_weights_is_never_guessed(events, where, message):
    with pytest.raises(HepmvaError, match=message):
        sum_of_weights(open_sources(events), where)
