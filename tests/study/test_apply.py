import subprocess
import sys
import tracemalloc
from dataclasses import replace

import awkward as ak
import numpy as np
import pytest
import uproot
from numpy.testing import assert_array_equal
from toy_forms import MISSING, TOY_FORMS, WeightedSum, toy_chain, toy_recipe

import hepmva
from hepmva.compute.hashing import mix64
from hepmva.data import open_sources, table_writer, write_table
from hepmva.errors import HepmvaError
from hepmva.models.chain import Chain
from hepmva.models.form import FORM_CLASSES
from hepmva.models.linear import Linear

N = 60
EVENTS = {
    "event": np.uint64(2**64 - 1) - np.arange(N, dtype=np.uint64),
    "a": np.arange(N) / 4,
    "a_up": np.arange(N) / 4 + 2,
    "b": np.ones(N, np.float32),
    "weight": np.linspace(-1, 1, N),
}
FOLDS = mix64(EVENTS["event"]) % np.uint64(3)
SCORES = 1e6 * FOLDS + EVENTS["a"] + 1


@pytest.fixture(autouse=True)
def _workplace(monkeypatch, tmp_path):
    """Three files in/0.root to in/2.root, and a keyed model with a cut."""
    for kind, location in TOY_FORMS.items():
        monkeypatch.setitem(FORM_CLASSES, kind, location)
    monkeypatch.chdir(tmp_path)
    for number, rows in enumerate([slice(0, 25), slice(25, 25), slice(25, N)]):
        write_table(f"in/{number}.root", {n: v[rows] for n, v in EVENTS.items()}, "Events")
    hepmva.save(toy_model("a", "b", n_folds=3, key=["event"], cut="a > 5"), "toy.mva")


def toy_model(*texts, **options):
    return hepmva.Model(toy_chain(toy_recipe(*texts, **options)))


def read(path):
    (source,) = open_sources(path)
    return source.read(source.columns)


@pytest.mark.parametrize("out", ["out.root", "out.parquet", "out.csv"])
def test_one_row_per_input_row_in_order(out):
    applied = hepmva.apply("toy.mva", "in/*.root", out, carry="wei*", n_jobs=8, rows_per_chunk=7)
    table = read(out)
    assert list(table) == ["event", "weight", "passed", "score", "offset"]
    assert table["event"].tolist() == EVENTS["event"].tolist()
    assert_array_equal(table["weight"], EVENTS["weight"])
    assert_array_equal(table["passed"], EVENTS["a"] > 5)
    assert_array_equal(table["score"], SCORES)
    assert (applied.n_events, applied.n_passed) == (N, 39)


def test_one_output_per_input_works_as_a_friend():
    applied = hepmva.apply("toy.mva", "in/*.root", "{folder}_{tree}/{stem}.root", prefix="toy_")
    assert list(map(str, applied.outputs)) == [f"in_Events/{number}.root" for number in range(3)]
    with uproot.open(applied.outputs[1]) as file:
        assert file.classnames() == {"scores;1": "TTree"}
    hepmva.apply(toy_model("toy_score - a"), "in/*.root", "next.root", friends="in_Events/*.root")
    table = read("next.root")
    assert_array_equal(table["score"], SCORES - EVENTS["a"])
    assert "event" in table


@pytest.mark.parametrize("variations", ["up", ["up: a = a_up"], {"up": {"a": "a_up"}}])
def test_a_variation_moves_the_score_and_the_cut(variations):
    hepmva.apply("toy.mva", "in/*.root", "out.root", variations=variations)
    table = read("out.root")
    assert_array_equal(table["score"], SCORES)
    assert_array_equal(table["score_up"], SCORES + 2)
    assert_array_equal(table["passed_up"], EVENTS["a_up"] > 5)


def test_without_a_key_a_variation_keeps_the_nominal_fold():
    applied = hepmva.apply(toy_model("a", n_folds=3), EVENTS, "out.root", variations="up")
    table = read("out.root")
    assert len(set(table["offset"])) == 3
    assert_array_equal(table["score_up"], table["score"] + 2)
    assert "no event key" in str(applied)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variations": "down"}, "changes nothing"),
        ({"variations": "a=a_up"}, "Write NAME"),
        ({"variations": "up:a"}, "Write NAME"),
        ({"variations": ["up", "up"]}, "given twice"),
        ({"variations": "up:a=a_upp"}, r"0\.root:Events has no column 'a_upp'"),
        ({"variations": "up:A=a_up"}, "Did you mean 'a'"),
        ({"variations": "up:a_up=a"}, "wrong way round"),
        ({"variations": "u p:a=a_up"}, "letters, digits"),
        ({"carry": "wieght"}, "Did you mean 'weight'"),
        ({"prefix": "a/"}, "letters, digits"),
        ({"out": "out.txt"}, "End it in"),
        ({"out": "{stme}.root"}, "Did you mean 'stem'"),
        ({"out": "{tree}.root"}, "would both be written"),
        ({"out_tree": "a;b"}, "letters, digits"),
        ({"n_jobs": 0}, "number of threads"),
    ],
)
def test_bad_requests_write_nothing(options, message, tmp_path):
    with pytest.raises(HepmvaError, match=message):
        hepmva.apply("toy.mva", "in/*.root", **({"out": "out.root"} | options))
    assert {path.name for path in tmp_path.iterdir()} == {"in", "toy.mva"}


def test_a_carried_column_never_hides_the_score():
    with pytest.raises(HepmvaError, match="two columns named 'score'"):
        hepmva.apply("toy.mva", EVENTS | {"score": SCORES}, "out.root", carry="*")


@pytest.mark.parametrize("out", ["out.root", "out.parquet"])
def test_a_per_object_model_gives_a_list_per_event(out):
    jets = {"Jet_pt": ak.Array([[], [10.0], [20.0, 5.0, 30.0]]), "met": [1.0, 2.0, np.nan]}
    model = toy_model("Jet_pt", "met", cut="Jet_pt > 8")
    applied = hepmva.apply(model, jets, out, rows_per_chunk=1)
    table = read(out)
    assert table["score"].tolist() == [[], [12], [20 + MISSING, 5 + MISSING, 30 + MISSING]]
    assert table["passed"].tolist() == [[], [True], [True, False, True]]
    assert (applied.n_events, applied.n_rows, applied.n_missing) == (3, 4, {"met": 3})


def test_each_class_gets_a_named_column():
    form = WeightedSum(1, np.array([[1.0, 2.0, 3.0]]))
    chain = Chain(toy_recipe("a"), (form,), "classification", classes=("ggH", "t/W", "ZZ"))
    for out, middle in (("out.csv", "score_t/W"), ("out.root", "score_t_W")):
        hepmva.apply(hepmva.Model(chain), EVENTS, out)
        table = read(out)
        for factor, name in enumerate(["score_ggH", middle, "score_ZZ"], 1):
            assert_array_equal(table[name], factor * EVENTS["a"])


def test_a_holdout_model_marks_the_events_that_it_trained_on():
    model = toy_model("a", key=["event"], holdout=0.5)
    assert "in_training" in str(hepmva.apply(model, "in/*.root", "out.root").notes)
    assert_array_equal(read("out.root")["in_training"], mix64(EVENTS["event"]) >= 2**63)


def test_inputs_with_keys_of_different_widths_share_an_output():
    keys = [np.array([1], np.int32), np.array([2**53 + 1], np.uint64)]
    hepmva.apply("toy.mva", [{"event": key, "a": [0], "b": [0]} for key in keys], "out.root")
    assert read("out.root")["event"].tolist() == [1, 2**53 + 1]


def test_no_input_is_overwritten_by_any_of_its_names(tmp_path):
    write_table("friend.root", {"c": np.zeros(25)})
    (tmp_path / "soft.root").symlink_to("in/0.root")
    (tmp_path / "hard.root").hardlink_to("in/0.root")
    (tmp_path / "model.root").symlink_to("toy.mva")
    (tmp_path / "via").symlink_to("in")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for stem in ("in/{stem}", "soft", "hard", "via/0", "new/../in/0", "model", "friend"):
        with pytest.raises(HepmvaError, match="would overwrite the input"):
            hepmva.apply(
                "toy.mva", "in/0.root", f"{stem}.root", friends="friend.root", overwrite=True
            )
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_only_an_earlier_output_is_replaced_without_asking():
    with pytest.raises(HepmvaError, match="--overwrite"):
        hepmva.apply("toy.mva", "in/2.root", "in/0.root")
    hepmva.apply("toy.mva", "in/2.root", "in/0.root", overwrite=True, prefix="toy_")
    hepmva.apply("toy.mva", "in/2.root", "in/0.root")
    assert_array_equal(read("in/0.root")["score"], SCORES[25:])


def test_a_late_failure_names_its_file_and_keeps_the_earlier_output(tmp_path):
    hepmva.apply("toy.mva", "in/0.root", "out/scores.root")
    write_table("in/3.root", {"event": [0.5], "a": [1], "b": [1]})
    with pytest.raises(HepmvaError, match=r"In in/3\.root"):
        hepmva.apply("toy.mva", "in/*.root", "out/scores.root")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["scores.root"]
    assert len(read("out/scores.root")["score"]) == 25


def test_memory_does_not_grow_with_the_input():
    rows = 20_000
    chunk = {"event": np.arange(rows), "a": np.linspace(0, 1, rows), "b": np.ones(rows)}
    peaks = []
    for n_chunks in (2, 10, 100):  # The first only warms up.
        with table_writer("big.root") as write:
            for _ in range(n_chunks):
                write(chunk)
        tracemalloc.start()
        hepmva.apply("toy.mva", "big.root", "out.root", rows_per_chunk=rows, n_jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]
    assert peaks[2] < 12 * sum(values.nbytes for values in chunk.values())


def test_applying_loads_no_training_or_plotting_library():
    chain = toy_chain(toy_recipe("a"))
    linear = replace(chain, forms=(Linear(1, np.ones((1, 1)), np.zeros(1)),))
    hepmva.save(hepmva.Model(linear), "linear.mva")
    script = (
        "import sys, hepmva; hepmva.apply('linear.mva', 'in/0.root', 'out.root');"
        "sys.exit(bool({'sklearn', 'matplotlib', 'jax'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
