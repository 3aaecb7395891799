"""Plain data that methods and judges hand to the report, which alone knows how to draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Literal

from numpy.typing import ArrayLike, NDArray


class Displayed:
    """Shows its pictures in a notebook."""

    def _repr_html_(self) -> str:
        # Found by name: the report is a higher layer, which only a notebook's call may load.
        return str(import_module("hepmva.report.notebook").show(self))


@dataclass(frozen=True, kw_only=True)
class Picture(Displayed):
    """Anything the report can show. The caption says how to read it."""

    title: str
    caption: str = ""


@dataclass(frozen=True)
class Series:
    """One line, set of points or histogram ("steps" or "filled", whose ``x`` holds bin edges).

    ``colour`` is a place in the palette, for series that belong together. A series with an empty
    label stays out of the legend.
    """

    label: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "dashed", "faint", "points", "steps", "filled"] = "line"
    error: ArrayLike | None = None
    colour: int | None = None


@dataclass(frozen=True, kw_only=True)
class Curves(Picture):
    """Series on shared axes, with optional guide lines at ``mark_x`` and ``mark_y``.

    ``x_names`` labels the positions 0, 1, 2... of an axis of categories.
    """

    x_label: str
    y_label: str
    series: Sequence[Series]
    log_x: bool = False
    log_y: bool = False
    mark_x: float | None = None
    mark_y: float | None = None
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None
    x_names: Sequence[str] = ()
    legend_at: Literal["best", "lower right", "upper right"] = "best"


@dataclass(frozen=True)
class Layer:
    """One sample's yield in each bin of a `Stack`."""

    label: str
    values: NDArray
    is_signal: bool = False


@dataclass(frozen=True, kw_only=True)
class Stack(Picture):
    """Simulated samples on top of each other, with the ``error`` of their sum.

    ``observed`` counts are drawn over it, with their ratio to it in a panel below. ``unblinded``
    is an outline of the sum with the events that the layers leave out.
    """

    x_label: str
    edges: ArrayLike
    layers: Sequence[Layer]
    error: ArrayLike
    observed: ArrayLike | None = None
    unblinded: ArrayLike | None = None
    log_y: bool = False
    x_names: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Bars(Picture):
    """One labelled horizontal bar per value, in the order given."""

    labels: Sequence[str]
    values: ArrayLike
    value_label: str
    errors: ArrayLike | None = None


@dataclass(frozen=True, kw_only=True)
class Matrix(Picture):
    """A coloured grid of numbers with named rows and columns."""

    rows: Sequence[str]
    columns: Sequence[str]
    values: ArrayLike
    value_label: str
    value_range: tuple[float, float] | None = None
    row_label: str = ""
    column_label: str = ""


@dataclass(frozen=True, kw_only=True)
class Density(Picture):
    """A two-dimensional histogram, ``values[y bin, x bin]``. ``diagonal`` draws the line y = x.

    ``y_names`` labels the positions 0, 1, 2... of an axis of categories.
    """

    x_edges: ArrayLike
    y_edges: ArrayLike
    values: ArrayLike
    x_label: str
    y_label: str
    value_label: str
    log_values: bool = False
    diagonal: bool = False
    y_names: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Images(Picture):
    """Images ``values[image, row, column]`` side by side, on one colour scale.

    ``log_values`` asks for a logarithmic scale if they are not negative and span decades.
    """

    values: ArrayLike
    value_label: str
    labels: Sequence[str] = ()
    log_values: bool = False


@dataclass(frozen=True, kw_only=True)
class Table(Picture):
    """Rows of text and numbers, such as a list of rules. A ``folded`` one opens on a click."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str | float]]
    folded: bool = False


@dataclass(frozen=True)
class TreeNode:
    """A box of a drawn tree. ``shade`` (0 to 1) colours it; a split has (yes, no) children."""

    text: str
    shade: float
    children: tuple["TreeNode", ...] = ()


@dataclass(frozen=True, kw_only=True)
class TreeDiagram(Picture):
    """A decision tree, already cut to a depth that can be read."""

    root: TreeNode
