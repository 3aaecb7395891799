import csv
import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hepmva.data import Column, open_sources, text
from hepmva.errors import HepmvaError

CLEAN = "event,mass,label\n1,125.25,s\n2,-0.5,b\n3,91.0,b\n"
EXPECTED = {"event": [1, 2, 3], "mass": [125.25, -0.5, 91.0], "label": ["s", "b", "b"]}
UNTIDY = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'event,mass,label\n1,"125,25",s\n2,"-0,5",b\n3,"91,0",b\n',
    "aligned": " event    mass  label\n     1  125.25      s\n 2\t-0.5  b  \n\n 3 91.0 b\n",
    "aligned with no-break spaces": CLEAN.replace(",", "\xa0 "),
    "numpy.savetxt": "# made by a script\n# " + CLEAN.replace(",", " "),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Candidates, 2012\n\n" + CLEAN,
    "padded title": "Candidates,,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in the header": CLEAN.replace("label", "label,"),
    "comments": "# one\n" + CLEAN + "# two\n#4,1.5,s\n",
    "quotes": '"event","mass","label"\n"1","125.25","s"\n"2", "-0.5" ,"b"\n"3","91","b"',
    "joined files": CLEAN.replace("3,91", "\ufeffevent,mass,label\n3,91"),
    "signs and exponents": "event,mass,label\n+1,1.2525D2,s\n2,−.5,b\n3,+9.1E+01,b\n",
}


@pytest.fixture
def opened(tmp_path):
    def open_text(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return open_sources(tmp_path / name)[0]

    return open_text


def everything(source):
    return {name: values.tolist() for name, values in source.read(source.columns).items()}


@pytest.mark.parametrize("content", UNTIDY.values(), ids=UNTIDY)
def test_untidy_files_give_the_clean_table(opened, content):
    source = opened(content)
    assert everything(source) == EXPECTED
    assert list(map(str, source.columns.values())) == ["integer", "float", "text"]


def test_gzipped(opened):
    assert everything(opened(gzip.compress(CLEAN.encode()), "table.dat.gz")) == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1,2.5,g\n3,4.5,h\n", {"column0": [1, 3], "column1": [2.5, 4.5], "column2": ["g", "h"]}),
        ("1,5;2,5\n3,5;4,5\n", {"column0": [1.5, 3.5], "column1": [2.5, 4.5]}),
        ("\ta\n1\t2.5\n2\t3.5\n", {"index": [1, 2], "a": [2.5, 3.5]}),
        ("0,1\n0.5,2.5\n1.5,3.5\n", {"0": [0.5, 1.5], "1": [2.5, 3.5]}),
        ("x,254\n0.5,2\n1.5,3\n", {"x": [0.5, 1.5], "254": [2, 3]}),
        ("p T,Δφ\n1,2\n", {"p T": [1], "Δφ": [2]}),
        ("m (GeV)   p T\n1.5   2\n2.5   3\n", {"m (GeV)": [1.5, 2.5], "p T": [2, 3]}),
        ("a,b\nx,u\ny,v\n", {"a": ["x", "y"], "b": ["u", "v"]}),
        ("a\n1\n\n2\n", {"a": [1, 2]}),
        ("a,b\n", {"a": [], "b": []}),
        ("a,b\nTrue,0 jets\nFALSE,1 jet\n", {"a": [True, False], "b": ["0 jets", "1 jet"]}),
        ('a,b\n1,"x,\n""y"""\n2,\n3,z\n', {"a": [1, 2, 3], "b": ['x,\n"y"', None, "z"]}),
        ("a,b\n#mu,1\ne,2\n#tau,3\ne,4\n", {"a": ["#mu", "e", "#tau", "e"], "b": [1, 2, 3, 4]}),
        ("a,b\n1,Z\"\n2,Z'\n", {"a": [1, 2], "b": ['Z"', "Z'"]}),
    ],
)
def test_headers_and_cells(opened, content, expected):
    assert everything(opened(content)) == expected


@pytest.mark.parametrize(
    ("usual", "stray"),
    [("barrel", "Barrel"), ("barrel", "BARREL."), ("barrel", "ｂａｒｒｅｌ"),
     ("end cap", "End\xa0 Cap"),
     ("r\xe9el", "re\u0301el"), ("Bkg", "bkg"), ("0 jets", "0 Jets"), ("b jet", "b  jet")],
)  # fmt: skip
def test_a_stray_spelling_of_a_label_joins_the_usual_one(opened, usual, stray):
    table = everything(opened(f"x,kind\n1,{stray}\n2,{usual}\n3,other\n4,{usual}\n5,\n"))
    assert table["kind"] == [usual, usual, "other", usual, None]


def test_labels_in_which_case_has_a_meaning_stay_apart(opened):
    labels = ["b", "B", "ttb", "ttB", "Sigma", "sigma", "ttbarH", "ttbarh"]
    assert everything(opened("x,kind\n" + "".join(f"1,{n}\n" for n in labels)))["kind"] == labels
    declared = "@attribute kind {loose,LOOSE}\n@data\nloose\nLOOSE\n"
    assert everything(opened(declared, "a.arff"))["kind"] == ["loose", "LOOSE"]


def test_event_numbers_stay_exact(opened):
    numbers = [2**24 + 1, 2**32 + 1, 2**53 + 1, 2**64 - 1]
    source = opened("event,signed\n" + "".join(f"{n},{-(n // 2)}\n" for n in numbers))
    assert everything(source) == {"event": numbers, "signed": [-(n // 2) for n in numbers]}


def test_types_come_from_all_rows_and_hold_in_every_chunk(opened, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 1000)
    source = opened("a,b,c\n" + "1,2,3\n" * 3000 + "0.5,NA,4\n")
    assert list(source.columns.values()) == [Column("float"), Column("float"), Column("integer")]
    chunks = list(source.chunks("ab", 700))
    assert [chunk.first_entry for chunk in chunks] == [0, 700, 1400, 2100, 2800]
    assert {values.dtype.name for chunk in chunks for values in chunk.columns.values()} == {
        "float64"
    }
    assert_array_equal([values[-1] for values in chunks[-1].columns.values()], [0.5, np.nan])


def test_a_quoted_line_break_may_straddle_blocks(opened, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 7)
    source = opened("a,b\n" + '1,"one\ntwo"\n' * 20)
    assert everything(source) == {"a": [1] * 20, "b": ["one\ntwo"] * 20}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "Line 3 .* 3 cell"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8\n", "Line 4 .* 2 cell"),
        ("a,b,c\n1,2\n4,5,6\n7,8,9\n", "Line 2 .* 2 cell"),
        ("a,b\n1,2,3\n4,5,6\n", "Line 1 .* 2 cell"),
        ("a\n1,5\n2,5\n", "Line 1 .* 1 cell"),
        ("a,b\nGeV,cm\n1,2\n3,4\n", "Lines 1 and 2 .* units"),
        ("a,b\noops,2\n3,4\n5,6\n", "'a' .* data row 1 has 'oops'"),
        ("#DIV/0!,2.5\n3,4\n5,6\n", "data row 1 has '#DIV/0!'"),
        ("1.5,2.O\n3,4\n5,6\n", "data row 1 has '2.O'"),
        ("a,b\n1.5 GeV,2\n3.5 GeV,4\n", "without units"),
        ('a,b\n"1,234",2.5\n"5,678",4.5\n', "decimals or thousands"),
        ("a;b\n1.234;2,5\n5.678;4,5\n", "decimals or thousands"),
        ("a;b\n1.5;2\n2,5;4\n", "decimals or thousands"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 .* quote"),
        (f"event,b\n{2**53 + 1},1\n,2\n", "cannot be kept exact"),
        ("a,a\n1,2\n", "2 columns named 'a'"),
        pytest.param("1," * 20_001 + "\n", "20,000 columns", id="wide"),
        pytest.param("1 " * 20_001 + "\n", "20,000 columns", id="wide and aligned"),
        pytest.param("a,b\n1,2\n3,4\n5," + "1" * 10**5 + "x\n", "data row 3", id="long number"),
        pytest.param("a,b\n1," + "x" * 200_000, "131,072 characters", id="long cell"),
        pytest.param("\n" * 100_001 + "a\n", "first 100,000 lines", id="blank"),
        ("", "is empty"),
        ("\n# nothing\n", "holds no table"),
        ("µ,b\n1,2\n".encode("latin-1"), "not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        (b"\0\1\2", "binary"),
        (b"PK\3\4rest", "spreadsheet"),
    ],
)
def test_ambiguous_or_broken_files_name_the_cause(opened, content, message):
    csv.field_size_limit(131_072)  # SciPy's ARFF reader lifts it for the whole process.
    with pytest.raises(HepmvaError, match=message) as caught:
        everything(opened(content))
    assert "table.csv" in str(caught.value)


def test_a_faulty_column_does_not_block_the_others(opened):
    assert opened("a,b\n1,2\n3,4\n5,oops\n").read("a")["a"].tolist() == [1, 3, 5]


def test_a_cut_off_gzip_file_is_refused(opened):
    with pytest.raises(HepmvaError, match=r"Cannot read .*table\.csv\.gz"):
        opened(gzip.compress((CLEAN * 50).encode())[:-12], "table.csv.gz")


def test_a_file_that_changes_after_opening_is_refused(opened):
    source = opened(CLEAN)
    for content in (CLEAN + "4,1.5,s\n", CLEAN.removesuffix("3,91.0,b\n")):
        source.path.write_text(content)
        with pytest.raises(HepmvaError, match="changed while"):
            source.read(["mass"])


ARFF = """% Weather
@RELATION weather
@attribute 'wind speed' numeric
@attribute sky {sunny, 'light rain'}
@ATTRIBUTE\tcode string
@attribute play {0,1}

@DATA
% A comment, with commas, three, of them
1.5, sunny, 7, 1
?,'light rain','it\\'s',0
2,?,8,1
"""


def test_arff(opened):
    table = everything(opened(ARFF, "weather.arff"))
    assert_array_equal(table.pop("wind speed"), [1.5, np.nan, 2])
    assert table == {
        "sky": ["sunny", "light rain", None],
        "code": ["7", "it's", "8"],
        "play": [1, 0, 1],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF.partition("@DATA")[0], "no '@data'"),
        (ARFF + "{0 1}\n", "sparse"),
        (ARFF + "1,sunny\n", "Line 13"),
        (ARFF.replace("@attribute play", "@atribute play"), "Line 6"),
        (ARFF.replace("code string", "code"), "Line 5"),
        (ARFF.replace("code string", "code strnig"), "Line 5"),
    ],
)
def test_broken_arff(opened, content, message):
    with pytest.raises(HepmvaError, match=message):
        opened(content, "weather.arff")


@settings(max_examples=25)
@given(
    rows=st.lists(st.tuples(st.floats(allow_nan=False), st.integers(0, 2**64 - 1)), min_size=1),
    delimiter=st.sampled_from([",", ";", "\t", "|", "   "]),
)
def test_numbers_are_read_exactly(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.mktemp("text") / "table.txt"
    path.write_text("".join(f"{x}{delimiter}{n}\n" for x, n in [("x", "n"), *rows]))
    table = everything(open_sources(path)[0])
    assert list(zip(table["x"], table["n"], strict=True)) == rows


@given(st.text(alphabet="ab1.,;\t \"'#\n-e", max_size=40))
def test_any_text_is_read_or_refused_with_a_reason(tmp_path_factory, content):
    path = tmp_path_factory.mktemp("text") / "table.csv"
    path.write_text(content)
    try:
        source = open_sources(path)[0]
        outcome = {len(values) for values in everything(source).values()} <= {source.n_rows}
    except HepmvaError as error:
        outcome = not str(error).startswith("Cannot read")
    assert outcome
