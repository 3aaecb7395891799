import math

import awkward as ak
import numpy as np
import pytest
import vector
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hepmva.errors import HepmvaError
from hepmva.expressions import parse, passes
from hepmva.expressions.evaluation import Chunk
from hepmva.expressions.functions import FUNCTIONS

nan = np.nan
pytestmark = pytest.mark.filterwarnings("error")

EVENTS = {
    "met": np.array([10, nan, 30], np.float32),
    "Jet_pt": ak.Array([[], [50.0], [40.0, 60.0, 20.0]]),
    "Jet_eta": ak.Array([[], [3.0], [0.5, -2.6, 1.0]]),
    "Muon_pt": ak.Array([[9.0, 8.0], [], [7.0]]),
    "Muon_jetIdx": ak.Array([[-1, 0], [], [2]]),
    "Jet_tracks": ak.Array([[], [[1, 2]], [[3], [], [4, 5, 6]]]),
    "process": np.array(["ttbar", None, "ttH"], object),
}


def evaluated(text, columns=EVENTS):
    return parse(text).evaluate(columns, len(next(iter(columns.values()))), first_entry=100)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Jet_pt[1]", [nan, nan, 60]),
        ("Jet_pt[-1]", [nan, nan, nan]),
        ("Jet_pt[Length$(Jet_pt) - 1]", [nan, 50, 20]),
        ("Jet_pt[Muon_jetIdx[0]]", [nan, nan, 20]),
        ("(2 * Jet_pt)[0]", [nan, 100, 80]),
        ("Jet_tracks[2][1]", [nan, nan, 5]),
        ("Alt$(Jet_pt[1], -1)", [-1, -1, 60]),
        ("Sum$(Jet_pt > 30 && abs(Jet_eta) < 2.5)", [0, 0, 1]),
        ("Sum$(Jet_pt * (Iteration$ < 2))", [0, 50, 100]),
        ("Sum$(Jet_pt) + Sum$(Muon_pt)", [17, 50, 127]),
        ("Sum$(Jet_pt == Max$(Jet_pt))", [0, 1, 1]),
        ("Sum$(Jet_pt - met)", [0, nan, 30]),
        ("Sum$(Jet_tracks)", [0, 3, 18]),
        ("Max$(-Jet_pt)", [0, -50, -20]),
        ("MinIf$(Jet_pt, Jet_eta < 0.9)", [0, 0, 40]),
        ("@Jet_pt.size() + Muon_pt.size()", [2, 1, 4]),
        ("Entry$", [100, 101, 102]),
        ("met > 20 || Jet_pt[0] > 45", [nan, 1, 1]),
        ("met > 20 && Jet_pt[0] < 45", [0, 0, 1]),
        ("Length$(Jet_pt) > 1 ? Jet_pt[1] : met", [10, nan, 60]),
        ("isnan(met)", [0, 1, 0]),
        ('process == "ttbar"', [1, nan, 0]),
        ('process != "ttbar"', [0, nan, 1]),
        ('strstr(process, "H")', [0, nan, 1]),
    ],
)
def test_one_value_per_event(text, expected):
    result = evaluated(text)
    assert isinstance(result, np.ndarray)
    assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Jet_pt[] - Jet_pt[0]", [[], [0], [0, 20, -20]]),
        ("Jet_pt + met", [[], [nan], [70, 90, 50]]),
        ("Jet_pt[Muon_jetIdx] / Muon_pt", [[nan, nan], [], [20 / 7]]),
        ("Jet_tracks[][0] + Jet_pt", [[], [51], [43, nan, 24]]),
        ("Jet_tracks[2]", [[], [], [4, 5, 6]]),
        ("Jet_tracks[Muon_jetIdx][]", [[], [], [4, 5, 6]]),
    ],
)
def test_one_value_per_object(text, expected):
    np.testing.assert_equal(evaluated(text).tolist(), expected)


@pytest.mark.parametrize("cut", ["x > 0", "x != 0", "!(x > 0)", "!x", "x", "x ? 1 : 1", "x^0"])
def test_a_missing_value_passes_no_cut(cut):
    assert not passes(evaluated(cut, {"x": np.array([nan])}))[0]


@pytest.mark.parametrize("name", sorted(set(FUNCTIONS) - {"Alt$", "isnan", "isfinite", "strstr"}))
def test_every_function_of_missing_values_is_missing(name):
    function = FUNCTIONS[name]
    with np.errstate(all="ignore"):
        assert np.isnan(function.operation(*[np.array([nan])] * function.n_arguments[0])).all()


@pytest.mark.parametrize("text", ["Jet_pt + Muon_pt", "MaxIf$(Jet_pt, Muon_pt > 0)"])
@pytest.mark.parametrize("muons", [EVENTS["Muon_pt"], EVENTS["Jet_pt"]])
def test_two_collections_do_not_mix_even_where_their_counts_agree(text, muons):
    with pytest.raises(HepmvaError, match="'Jet_pt' and 'Muon_pt' belong to different collections"):
        evaluated(text, EVENTS | {"Muon_pt": muons})


def test_parallel_lists_with_unrelated_names_pair_up():
    columns = {"Jet_pt": EVENTS["Jet_pt"], "btag_score": EVENTS["Jet_eta"]}
    assert evaluated("Jet_pt * btag_score", columns).tolist()[1] == [150]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mett", "no column 'mett'. Did you mean 'met'"),
        ("met[0]", "one value per event"),
        ("Jet_pt[0][0]", "1 level"),
        ("process + 1", "text as a number"),
        ("process == 1", "text as a number"),
        ("!process", "text as a number"),
        ("Sum$(process)", "text as a number"),
    ],
)
def test_errors_name_the_expression(text, message):
    with pytest.raises(HepmvaError, match=message) as caught:
        evaluated(text)
    assert repr(text) in str(caught.value)


def test_a_short_column_is_refused():
    with pytest.raises(HepmvaError, match="'b' has 1 entries"):
        evaluated("a + b", {"a": np.ones(3), "b": np.ones(1)})


def test_bare_columns_are_not_copied_and_arithmetic_is_in_double():
    assert evaluated("met") is EVENTS["met"]
    small = {"x": np.array([0.1], np.float32), "n": np.array([200], np.uint8)}
    assert evaluated("x > 0.1", small) == [1]
    assert evaluated("x * x", small) == [float(np.float32(0.1)) ** 2]
    assert evaluated("n * n - -n", small) == [40200]


@pytest.mark.parametrize("number", [2**24 + 1, 2**32 + 1, 2**53 + 1, 2**64 - 1])
def test_large_integers_stay_exact(number):
    columns = {"event": np.array([number, number - 1], np.uint64)}
    assert evaluated("event", columns).tolist() == [number, number - 1]
    assert evaluated(f"event == {number}", columns).tolist() == [1, 0]
    assert evaluated("event & 1", columns).tolist() == [1, 0]
    assert evaluated("int(abs(event)) % 7", columns).tolist() == [number % 7, (number - 1) % 7]


@given(st.integers(-(2**63), 2**63 - 1), st.integers(-1000, 1000))
def test_remainder_is_that_of_c(a, b):
    expected = nan if b == 0 else math.copysign(abs(a) % abs(b), a)
    assert_array_equal(evaluated("a % b", {"a": np.array([a]), "b": np.array([b])}), [expected])


@given(st.lists(st.lists(st.integers(-9, 9), max_size=4), max_size=6), st.integers(0, 4))
def test_lists_against_plain_python(lists, position):
    columns = {"x": ak.Array([[1], *lists])[1:]}  # A slice, whose offsets do not start at zero.
    twins = {
        "Sum$(x)": sum,
        "Length$(x)": len,
        "Max$(x)": lambda x: max(x, default=0),
        "MinIf$(x, x % 2)": lambda x: min((item for item in x if item % 2), default=0),
        f"x[{position}]": lambda x: x[position] if position < len(x) else nan,
    }
    for text, twin in twins.items():
        assert_array_equal(evaluated(text, columns), [twin(x) for x in lists])


@pytest.mark.parametrize(
    ("column", "text", "expected"),
    [
        (ak.Array([1, None]), "x", [1, nan]),
        (np.ma.array([1, 2], mask=[0, 1]), "x", [1, nan]),
        ([1, None], "x", [1, nan]),
        (ak.Array([[1, None], None]), "Alt$(x[1], 5) + Length$(x)", [7, 5]),
        (ak.Array([[], []]), "x[0]", [nan, nan]),
        (np.array([[1, 2], [3, 4]]), "x[1]", [2, 4]),
        (np.arange(8).reshape(2, 2, 2), "x[1][0]", [2, 6]),
        (ak.Array(["a", None]), 'x == "a"', [1, nan]),
        (ak.Array([["a", "b"], []]), 'Sum$(x == "b")', [1, 0]),
        (ak.Array([["a", "b"], []]), 'x[1] == "b"', [1, nan]),
        (np.array([b"a", b"b"]), 'x == "a"', [1, 0]),
        (np.array(["a", nan], object), 'x == "a"', [1, nan]),
    ],
)
def test_kinds_of_column(column, text, expected):
    assert_array_equal(evaluated(text, {"x": column}), expected)


def test_markers_are_missing_except_where_they_are_asked_for():
    chunk = Chunk({"x": np.array([-99.9, 4], np.float32), "n": np.array([-999, 1])}, 2)
    for text, expected in {"sqrt(x)": [nan, 2], "x < 9": [nan, 1], "n == -999": [1, 0]}.items():
        assert_array_equal(parse(text).values(chunk, (-99.9, -999)).flat, expected)


def test_kinematics_against_vector():
    random = np.random.default_rng(0)
    a, b, c = (
        vector.array(
            {
                "pt": random.uniform(5, 90, 50),
                "eta": random.normal(size=50),
                "phi": random.uniform(-np.pi, np.pi, 50),
                "mass": random.uniform(0, 9, 50),
            }
        )
        for _ in range(3)
    )
    parts = ("pt", "eta", "phi", "mass", "px", "py", "pz", "E")
    columns = {
        f"{n}.{part}": getattr(p, part)
        for n, p in {"a": a, "b": b, "c": c}.items()
        for part in parts
    }
    names = np.array(list(columns)).reshape(3, 8)
    twins = {
        "deltaPhi(a.phi, b.phi)": a.deltaphi(b),
        "deltaR(a.eta, a.phi, b.eta, b.phi)": a.deltaR(b),
        "ROOT::VecOps::DeltaR(a.eta, b.eta, a.phi, b.phi)": a.deltaR(b),
        f"invariantMass({','.join(names[:, :4].flat)})": (a + b + c).mass,
        f"invariantMassXYZE({','.join(names[:2, 4:].flat)})": (a + b).mass,
    }
    for text, expected in twins.items():
        assert_allclose(evaluated(text, columns), expected, rtol=1e-9)
