"""Column names and labels stay text in everything that a study writes."""

import csv
import json
import re
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hepmva
from hepmva.data import open_sources, write_table
from hepmva.interop.cpp.running import find_compiler

NAMES = [
    '"><img src=x onerror=planted()><script>planted()</script>]]>--><!--',
    "$\\planted{$ {{ 7 * 191 }} %s {0} [/bold]",
    '*/ planted(); /* ??/\n#error planted\n"\\',
    "=planted(1)'); DROP TABLE t; --",
    "\x1b[2J\x01\u202e\U0001f600\r",
]
N = 240
CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")  # XML allows none of these.


@pytest.fixture(scope="module")
def table():
    random, kinds = np.random.default_rng(0), np.arange(N) % 3
    columns = {name: random.normal(kinds * (n == 0), 1) for n, name in enumerate(NAMES[2:])}
    text = random.choice(np.array(NAMES, object), N)
    return columns | {NAMES[0]: text, NAMES[1]: np.array(NAMES[:3], object)[kinds]}


@pytest.fixture(scope="module")
def out(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    write_table(path := folder / "it's; $t$ <u>.parquet", table)
    study = hepmva.Study(table=path, target=NAMES[1], title=NAMES[0], methods=["fisher"], folds=2)
    hepmva.train(study, folder)
    return folder


@pytest.fixture(scope="module")
def page(out):
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((out / "report.html").read_text("utf-8"))
    return tags, texts


def test_the_page_and_the_names_of_its_files(out, page):
    tags, texts = page
    assert not [tag for tag, given in tags if tag in ("script", "u") or "onerror" in given]
    assert all(name in "".join(texts) for name in NAMES[:4])
    assert all(re.fullmatch(r"[\w-]+\.pdf", path.name) for path in (out / "plots").iterdir())


def plots(page):
    images = [given["src"] for tag, given in page[0] if tag == "img"]
    assert len(images) > 5
    return [b64decode(image.removeprefix("data:image/svg+xml;base64,")) for image in images]


def test_plots_hold_no_planted_element(page):
    for content in plots(page):
        svg = ElementTree.fromstring(CONTROL.sub(b"", content))
        assert not [node for node in svg.iter() if node.tag.endswith(("script", "img"))]


def test_a_control_character_breaks_no_plot(page):
    assert not any(map(CONTROL.search, plots(page)))


def test_the_study_file_and_the_results(out):
    assert hepmva.Study.load(out / "study.toml").title == NAMES[0]
    results = json.loads((out / "results.json").read_text("utf-8"))
    assert set(results["classes"]) == set(NAMES[:3])
    assert list(results["variables"]) == [*NAMES[2:], NAMES[0]]


def test_a_written_csv(out, table):
    hepmva.apply(out / "fisher.mva", table, out / "scores.csv", carry=NAMES[0])
    with (out / "scores.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert {len(row) for row in rows} == {len(header)}
    assert not [cell for row in (header, *rows) for cell in row if cell.startswith("=")]
    assert [row[0].removeprefix("'") for row in rows] == table[NAMES[0]].tolist()


def test_a_file_name_is_no_sql(tmp_path):
    (path := tmp_path / "'); select 1; --.csv").write_text(f'"{NAMES[3]}",b\n1,2\n')
    assert_array_equal(open_sources(path)[0].read([NAMES[3]])[NAMES[3]], [1])


@pytest.mark.skipif(find_compiler() is None, reason="There is no C++ compiler.")
def test_a_header_compiles_and_holds_names_only_in_literals(out):
    assert "NOT" not in hepmva.load(out / "fisher.mva").export(out / "model.h").check
    text = (out / "model.h").read_text("ascii")
    assert "planted" in text
    assert "planted(" not in re.sub(r'"(\\.|[^"\\\n])*"|//.*', "", text)
    assert not re.search(r"(\\|\?\?/)\s*\n", text)  # It would join a line to a comment.


def test_onnx(out):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = hepmva.load(out / "fisher.mva")
    model.export(out / "model.onnx")
    facts = onnxruntime.InferenceSession(out / "model.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(facts["variables"]) == model.variables


@pytest.mark.parametrize("name", NAMES)
def test_xml_holds_a_name_or_refuses_it(tmp_path, name):
    random, kinds = np.random.default_rng(0), np.array([name, "b", "c"])[np.arange(N) % 3]
    fitted = hepmva.FisherDiscriminant().fit({name: random.normal(size=N)}, kinds)
    hepmva.save(fitted, tmp_path / "model.mva")
    model = hepmva.load(tmp_path / "model.mva")
    if not name.isprintable():
        with pytest.raises(hepmva.HepmvaError, match="XML cannot hold"):
            model.export(tmp_path / "model.xml", check=False)
        return
    model.export(tmp_path / "model.xml", check=False)
    root = ElementTree.parse(tmp_path / "model.xml")
    assert [node.get("Label") for node in root.iter("Variable")] == [name.replace(" ", "")]
    assert name in [node.get("Name") for node in root.iter("Class")]
