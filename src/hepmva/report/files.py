"""One picture as a figure of the right size, in the page's SVG and as PDF."""

import re
from collections.abc import Sequence
from io import BytesIO
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from hepmva.pictures import Bars, Curves, Density, Matrix, Picture, TreeDiagram
from hepmva.report.plots import MOST_LEGEND_ENTRIES_INSIDE, draw
from hepmva.report.trees import tree_inches

WIDTH, HEIGHT = 5.4, 4.2
_NOT_IN_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_PLAIN_FRAME = (0.16, 0.135, 0.805, 0.81)
_NARROW_FRAME = (0.14, 0.135, 0.73, 0.81)  # Leaves room for a colour bar's labels.


class Rendered(NamedTuple):
    """A picture's two files, and its size in inches."""

    svg: bytes
    pdf: bytes
    width: float
    height: float


def render(picture: Picture) -> Rendered:
    """Draw a picture in the current style."""
    figure = _figure(picture)
    svg, pdf = BytesIO(), BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Title": picture.title})
    return Rendered(_NOT_IN_XML.sub(b"", svg.getvalue()), pdf.getvalue(), *figure.get_size_inches())


def _figure(picture: Picture) -> Figure:
    figure = Figure(_inches(picture))
    if isinstance(picture, TreeDiagram):
        draw(picture, figure.add_axes((0, 0, 1, 1)))
    elif _has_plain_axes(picture):  # Measuring the labels would cost half as much again.
        ax = draw(
            picture, figure.add_axes(_PLAIN_FRAME if isinstance(picture, Curves) else _NARROW_FRAME)
        )
        ax.xaxis.set_label_coords(1, -0.09)
    else:
        figure.set_layout_engine(layout := ConstrainedLayoutEngine())
        draw(picture, figure.add_subplot())
        layout.execute(figure)
        figure.set_layout_engine(None)  # Once serves both files.
    return figure


def _inches(picture: Picture) -> tuple[float, float]:
    if isinstance(picture, TreeDiagram):
        return tree_inches(picture.root)
    if isinstance(picture, Bars):
        return WIDTH, max(HEIGHT, 1 + 0.15 * len(picture.labels))
    if isinstance(picture, Matrix) and any(map(_is_crowded, (picture.rows, picture.columns))):
        return 1.6 * WIDTH, 1.75 * HEIGHT
    if isinstance(picture, Curves) and _has_long_legend(picture):
        return 1.6 * WIDTH, 1.1 * HEIGHT
    return WIDTH, HEIGHT


def _is_crowded(names: Sequence[str]) -> bool:
    return len(names) > 30 or (len(names) > 16 and max(map(len, names)) > 4)


def _has_plain_axes(picture: Picture) -> bool:
    if isinstance(picture, Curves):
        return not picture.x_names and not _has_long_legend(picture)
    return isinstance(picture, Density) and not picture.y_names


def _has_long_legend(picture: Curves) -> bool:
    return sum(bool(series.label) for series in picture.series) > MOST_LEGEND_ENTRIES_INSIDE
