import re
from base64 import b64decode
from dataclasses import replace
from io import BytesIO
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from toy_outcomes import calorimeter, classification, gaussians

from hepmva import HepmvaError
from hepmva.pictures import (
    Bars,
    Curves,
    Density,
    Matrix,
    Picture,
    Series,
    Table,
    TreeDiagram,
    TreeNode,
)
from hepmva.report import draw, write_report
from hepmva.report.style import page_style
from hepmva.report.trees import tree_inches
from hepmva.study.judging import Finding, Results, Section, judge

NAME = r"_Sum$(a)<b>/Max$(\x"  # Neither mathtext nor HTML, nor a hidden legend entry.
STYLES = ("line", "dashed", "points")
LEAF = TreeNode("leaf", 1)
PICTURES = [
    Curves(
        title=NAME,
        x_label=NAME,
        y_label=NAME,
        series=[Series(NAME, [1, 2], [1, 20], style, [0.1, 0.1]) for style in STYLES]
        + [Series(NAME, [0, 1, 2], [1, -2], style, [1, 1]) for style in ("steps", "filled")],
        log_y=True,
        mark_x=1,
    ),
    Curves(title=NAME, x_label="", y_label="", x_names=[NAME], series=[Series("", [0], [np.nan])]),
    Bars(title="../bars", labels=[NAME, "b"], values=[1, np.nan], value_label=NAME, errors=[1, 1]),
    Matrix(title="µ", rows=[NAME], columns=[NAME, "b"], values=[[np.nan, -3]], value_label=NAME),
    Density(
        title="density",
        x_edges=[0, 1],
        y_edges=[0, 1],
        values=[[0]],
        x_label=NAME,
        y_label=NAME,
        value_label=NAME,
        log_values=True,
    ),
    TreeDiagram(title="tree", root=TreeNode(NAME, 0.5, (LEAF, LEAF))),
    Table(title=NAME, caption=NAME, columns=[NAME, "n"], rows=[[NAME, 12345]]),
]


def results_with(pictures):
    section = Section(title=NAME, text=NAME, notes=[NAME], pictures=pictures)
    return Results(
        title=NAME,
        description=NAME,
        verdict=[Finding("warning", NAME)],
        comparison=PICTURES[-1],
        sections=[section],
        figures={},
        settings=NAME,
    )


@pytest.mark.parametrize("picture", PICTURES, ids=lambda picture: type(picture).__name__)
def test_every_picture_draws_on_the_users_axes_with_its_text_as_typed(picture):
    figure = Figure()
    draw(picture, figure.add_subplot())
    figure.savefig(BytesIO(), format="png")
    (ax, *_) = figure.axes
    cells = [cell.get_text() for table in ax.tables for cell in table.get_celld().values()]
    named = [text for text in [*figure.findobj(Text), *cells] if text.get_text() == NAME]
    assert named
    assert not any(text.get_parse_math() for text in named)


def test_an_unknown_picture_is_refused():
    with pytest.raises(HepmvaError, match="Cannot draw a Picture"):
        draw(Picture(title=""), Figure().add_subplot())


def test_the_page_is_offline_escaped_and_leaves_the_users_style_alone(tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "font.size": 3}):
        page = write_report(results_with(PICTURES), tmp_path / "out").read_text(encoding="utf-8")
        assert matplotlib.rcParams["font.size"] == 3
        assert matplotlib.rcParams["text.usetex"]
    assert "(a)<b>" not in page
    assert "(a)&lt;b&gt;" in page
    assert "12,345" in page
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(link.startswith(("data:", "#", "plots/")) for link in links)
    pdfs = {tmp_path / "out" / link for link in links if link.startswith("plots/")}
    assert pdfs == set(tmp_path.rglob("*.pdf"))
    assert len(pdfs) == len(PICTURES) - 1
    assert all(pdf.read_bytes().startswith(b"%PDF") for pdf in pdfs)
    images = [link.partition(",")[2] for link in links if link.startswith("data:image")]
    assert len(images) == len(pdfs)
    assert all(ElementTree.fromstring(b64decode(image)).tag.endswith("svg") for image in images)


def test_the_boxes_of_a_tree_do_not_overlap():
    node = TreeNode("purity 0.93\n1,204 events", 0.9)
    for _ in range(3):
        node = TreeNode("leading_lepton_pt <= 41.25\npurity 0.5", 0.5, (node, node))
    with page_style():
        figure = Figure(tree_inches(node))
        ax = draw(TreeDiagram(title="", root=node), figure.add_axes((0, 0, 1, 1)))
        figure.draw_without_rendering()
        boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert len(boxes) == 15 + 14
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_a_classification_report_has_every_part(tmp_path):
    outcome = classification(*gaussians(n_classes=3, distance=3), signal=0)
    write_report(judge(outcome), tmp_path)
    assert {path.stem for path in (tmp_path / "plots").iterdir()} >= {
        "roc-curves",
        "background-rejection",
        "lda-training-and-test",
        "lda-confusion-matrix",
        "lda-efficiency-and-purity",
        "lda-significance",
        "input-x0",
        "ranking-by-separation",
        "correlations-in-class-0",
    }


def test_a_regression_report_has_every_part(tmp_path):
    write_report(judge(replace(calorimeter(), spectators={})), tmp_path)
    assert {path.stem for path in (tmp_path / "plots").iterdir()} >= {
        "energy-linear-against-truth",
        "energy-raw-before-against-truth",
        "energy-residuals",
        "energy-bias-against-truth",
        "energy-resolution-68-against-truth",
        "energy-resolution-rms-against-truth",
    }


def test_many_variables_and_classes_give_a_bounded_number_of_plots():
    results = judge(classification(*gaussians(2600, n_classes=26, n_variables=200, distance=9)))
    assert sum(len(section.pictures) for section in results.sections) < 45
    assert len(results.picture("Variables").rows) == 200
    assert len(results.picture("Input x0").y_names) == 26
