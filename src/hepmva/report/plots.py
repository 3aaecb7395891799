"""Draw each kind of picture on matplotlib axes. Users' text is never read as mathtext."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LogNorm, Normalize, to_rgba
from matplotlib.ticker import MaxNLocator, NullFormatter, NullLocator, ScalarFormatter

from hepmva.errors import HepmvaError
from hepmva.pictures import (
    Bars,
    Curves,
    Density,
    Images,
    Matrix,
    Picture,
    Series,
    Stack,
    Table,
    TreeDiagram,
)
from hepmva.report.stacks import draw_stack
from hepmva.report.style import colour, shortened
from hepmva.report.tables import cell_text
from hepmva.report.trees import draw_tree

MOST_LEGEND_ENTRIES_INSIDE = 6
_MOST_ANNOTATED_COLUMNS = 12
_LONGEST_AXIS_LABEL = 52
_LONGEST_TICK_LABEL = 24
_BESIDE_THE_FRAME = {"loc": "upper left", "bbox_to_anchor": (1, 1)}


def draw(picture: Picture, ax: Axes) -> Axes:
    """Draw a picture on your own axes, in your own matplotlib style, and return them."""
    _draw(picture, ax)
    return ax


@singledispatch
def _draw(picture: Picture, ax: Axes) -> None:
    raise HepmvaError(f"Cannot draw a {type(picture).__name__}. Give one of hepmva.pictures.")


@_draw.register
def _curves(picture: Curves, ax: Axes) -> None:
    is_crowded = any(one.style == "points" and np.size(one.x) > 200 for one in picture.series)
    handles = [
        _series(series, colour(place if series.colour is None else series.colour), is_crowded, ax)
        for place, series in enumerate(picture.series)
    ]
    if picture.log_x:
        ax.set_xscale("log")
    if picture.log_y and any(np.any(np.asarray(one.y) > 0) for one in picture.series):
        ax.set_yscale("log")
    guide: dict[str, Any] = {"color": "#555555", "linewidth": 1, "linestyle": ":"}
    if picture.mark_x is not None:
        ax.axvline(picture.mark_x, **guide)
    if picture.mark_y is not None:
        ax.axhline(picture.mark_y, **guide)
    pairs = zip(handles, picture.series, strict=True)
    entries = [(handle, shortened(series.label, 36)) for handle, series in pairs if series.label]
    inside = len(entries) <= MOST_LEGEND_ENTRIES_INSIDE
    _set_ranges(picture, ax, legend_rows=len(entries) * inside)
    _label_axes(ax, picture.x_label, picture.y_label)
    if picture.x_names:
        _name_ticks(ax.xaxis, picture.x_names)
        ax.set_xlim(-0.5, len(picture.x_names) - 0.5)
    if entries:
        place: Any = {"loc": picture.legend_at} if inside else _BESIDE_THE_FRAME
        legend = ax.legend([handle for handle, _ in entries], ["-"] * len(entries), **place)
        for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
            text.set(text=label, parse_math=False)  # Set late, or a leading _ would hide it.


def _series(series: Series, ink: str, is_crowded: bool, ax: Axes) -> Any:
    x, y = np.asarray(series.x, np.float64), np.asarray(series.y, np.float64)
    error = None if series.error is None else np.asarray(series.error, np.float64)
    if series.style == "points":
        size = 1.5 if is_crowded else 4
        return ax.errorbar(x, y, error, fmt="o", color=ink, markersize=size, elinewidth=1)
    if series.style in ("steps", "filled"):
        filled = series.style == "filled"
        if error is not None:
            ax.errorbar((x[1:] + x[:-1]) / 2, y, error, fmt="none", color=ink, elinewidth=1)
        face = to_rgba(ink, 0.22)
        return ax.stairs(y, x, fill=filled, facecolor=face, edgecolor=ink, linewidth=1.5)
    if series.style == "faint":
        return ax.plot(x, y, color=ink, linewidth=0.8, alpha=0.45)[0]
    if error is not None:
        ax.fill_between(x, y - error, y + error, color=ink, alpha=0.2, linewidth=0)
    dashes = "--" if series.style == "dashed" else "-"
    return ax.plot(x, y, dashes, color=ink, linewidth=1.8, marker="o" if len(x) == 1 else "")[0]


def _set_ranges(picture: Curves, ax: Axes, legend_rows: int) -> None:
    edges = [np.asarray(one.x) for one in picture.series if one.style in ("steps", "filled")]
    if picture.x_range:
        ax.set_xlim(picture.x_range)
    elif edges:
        ax.set_xlim(min(x[0] for x in edges), max(x[-1] for x in edges))
    if ax.get_yscale() == "log":
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, high * 1e-6), max(high, 10 * low))
        ax.yaxis.set_minor_formatter(NullFormatter())
    if picture.y_range:
        ax.set_ylim(picture.y_range)
    elif edges or any(one.style == "points" for one in picture.series):
        # Histograms and points fill the frame, so the legend needs room above them.
        scale = ax.yaxis.get_transform()
        low, high = scale.transform(np.array(ax.get_ylim()))
        top = low + (high - low) / (1 - 0.065 * legend_rows)
        ax.set_ylim(top=scale.inverted().transform(np.array([top]))[0])
    _space_ticks(ax)
    is_counted = all(np.asarray(one.x).dtype.kind in "iu" for one in picture.series)
    if is_counted and not picture.log_x:  # There is no epoch or component 1.5.
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        ax.xaxis.set_minor_locator(NullLocator())


@_draw.register
def _stack(picture: Stack, ax: Axes) -> None:
    highest, lowest = draw_stack(picture, ax)
    _space_ticks(highest)
    lowest.set_xlabel(shortened(picture.x_label, _LONGEST_AXIS_LABEL), parse_math=False)
    if picture.x_names:
        _name_ticks(lowest.xaxis, picture.x_names)


@_draw.register
def _bars(picture: Bars, ax: Axes) -> None:
    values = np.nan_to_num(np.asarray(picture.values, np.float64))
    places = np.arange(len(values))
    ax.barh(places, values, 0.7, xerr=picture.errors, color=colour(0), error_kw={"linewidth": 1})
    _space_ticks(ax)
    _name_ticks(ax.yaxis, picture.labels)
    margin = max(0.7, (7 - len(values)) / 2)  # Else two bars would be two slabs.
    ax.set_ylim(len(values) - 1 + margin, -margin)
    _label_axes(ax, picture.value_label, "")


@_draw.register
def _matrix(picture: Matrix, ax: Axes) -> None:
    values = np.ma.masked_invalid(np.asarray(picture.values, np.float64))
    largest = float(np.abs(values.filled(0)).max()) or 1.0
    low, high = picture.value_range or (-largest * np.any(values.filled(0) < 0), largest)
    x, y = (np.arange(size + 1) - 0.5 for size in values.shape[::-1])
    colours = "RdBu_r" if low < 0 else "Blues"
    _mesh(ax, x, y, values, picture.value_label, Normalize(low, high), colours)
    _name_ticks(ax.xaxis, picture.columns)
    _name_ticks(ax.yaxis, picture.rows)
    ax.invert_yaxis()
    _label_axes(ax, picture.column_label, picture.row_label)
    if max(values.shape) > _MOST_ANNOTATED_COLUMNS:
        return
    longest_name = min(max(map(len, picture.rows)), _LONGEST_TICK_LABEL)
    size = min(12, (100 - 2 * longest_name) / max(values.shape))  # Long names shrink the cells.
    for (row, column), value in np.ma.ndenumerate(values):
        ink = "white" if abs(value) > 0.6 * max(-low, high) else "black"
        text = f"{value:z.2f}" if 0.1 < high < 100 else f"{value:.2g}"
        ax.text(column, row, text, ha="center", va="center", color=ink, size=size, in_layout=False)


@_draw.register
def _density(picture: Density, ax: Axes) -> None:
    values = np.ma.masked_less_equal(np.asarray(picture.values, np.float64), 0)
    norm = Normalize(0)
    if picture.log_values and values.count() and values.max() > 10 * values.min():
        norm = LogNorm(max(values.min(), 1e-5 * values.max()), values.max())
    x, y = np.asarray(picture.x_edges), np.asarray(picture.y_edges)
    _mesh(ax, x, y, values, picture.value_label, norm, "Blues" if picture.y_names else "viridis")
    _space_ticks(ax)
    if picture.diagonal:
        ends = [max(x[0], y[0]), min(x[-1], y[-1])]
        ax.plot(ends, ends, color=colour(1), linewidth=1, scalex=False, scaley=False)
    if picture.y_names:
        _name_ticks(ax.yaxis, picture.y_names)
        ax.invert_yaxis()
    _label_axes(ax, picture.x_label, picture.y_label)


@_draw.register
def _images(picture: Images, ax: Axes) -> None:
    values = np.ma.masked_invalid(np.asarray(picture.values, np.float64)).filled(0)
    n_images, height, width = values.shape
    largest = float(np.abs(values).max()) or 1.0
    is_signed = values.min() < -0.05 * largest
    norm, colours = Normalize(-largest * is_signed, largest), "RdBu_r" if is_signed else "viridis"
    if picture.log_values and values.min() >= 0 and np.median(values) < 0.01 * largest:
        norm = LogNorm(1e-4 * largest, largest, clip=True)
        values = np.maximum(values, 1e-4 * largest)
    tall = max(height / width, 0.15)  # Of a panel that is 1 wide.
    frame = np.multiply(ax.get_position(original=True).size, ax.figure.bbox.size)
    n_columns, pitch, is_wide = _image_grid(n_images, tall, bool(picture.labels), *frame)
    for place, image in enumerate(values):
        left, top = 1.08 * (place % n_columns), pitch * (place // n_columns)
        extent = (left, left + 1, top + tall, top)
        shown = ax.imshow(image, colours, norm, extent=extent, interpolation="nearest")
        for label in picture.labels[place : place + 1]:
            text = shortened(label, 60 // n_columns)
            ax.text(left + 0.5, top, text, ha="center", va="bottom", size=9, parse_math=False)
    ax.set(xlim=(0, 1.08 * n_columns - 0.08), ylim=(top + tall, tall - pitch))
    ax.set_axis_off()
    # The bar follows the panels' longer side, and is as thick whatever their shape.
    aspect = abs(np.ptp(ax.get_xlim()) / np.ptp(ax.get_ylim()))
    below, beside = (0, -0.06 * aspect, 1, 0.035 * aspect), (1 + 0.03 / aspect, 0, 0.04 / aspect, 1)
    room, side = ax.inset_axes(below if is_wide else beside), "bottom" if is_wide else "right"
    _label_bar(ax.figure.colorbar(shown, cax=room, location=side), picture.value_label)


def _image_grid(
    n_images: int, tall: float, has_labels: bool, width: float, height: float
) -> tuple[int, float, bool]:
    """Return columns, row pitch and whether the bar goes below, for the largest panels."""
    columns = np.arange(1, n_images + 1)
    pitches = tall + (0.04 + 0.04 * columns if has_labels else np.full(n_images, 0.08))
    across, down = width / (1.08 * columns), height / (pitches * np.ceil(n_images / columns))
    sizes = np.minimum([0.8 * across, across], [down, 0.78 * down])  # The bar takes the rest.
    is_wide, best = np.unravel_index(sizes.argmax(), sizes.shape)
    return int(columns[best]), float(pitches[best]), bool(is_wide)


@_draw.register
def _table(picture: Table, ax: Axes) -> None:
    ax.set_axis_off()
    rows = [list(picture.columns), *([cell_text(cell) for cell in row] for row in picture.rows)]
    table = ax.table(rows, loc="center", cellLoc="left", edges="horizontal")
    for cell in table.get_celld().values():
        cell.get_text().set_parse_math(False)
    table.auto_set_column_width(range(len(picture.columns)))


@_draw.register
def _tree(picture: TreeDiagram, ax: Axes) -> None:
    draw_tree(picture.root, ax)


def _mesh(ax: Axes, x: Any, y: Any, values: Any, label: str, norm: Normalize, colours: str) -> None:
    mesh = ax.pcolormesh(x, y, values, norm=norm, cmap=colours, rasterized=True)
    _colour_bar(ax, mesh, label)


def _colour_bar(ax: Axes, coloured: Any, label: str) -> None:
    _label_bar(ax.figure.colorbar(coloured, ax=ax, pad=0.02, fraction=0.05, aspect=25), label)


def _label_bar(bar: Colorbar, label: str) -> None:
    # Below a plot, the right end belongs to the ticks' power of ten.
    bar.set_label(label, loc="left" if bar.orientation == "horizontal" else None, parse_math=False)
    bar.minorticks_off()


def _label_axes(ax: Axes, x_label: str, y_label: str) -> None:
    ax.set_xlabel(shortened(x_label, _LONGEST_AXIS_LABEL), parse_math=False)
    ax.set_ylabel(shortened(y_label, _LONGEST_AXIS_LABEL), parse_math=False)


def _space_ticks(ax: Axes) -> None:
    """Keep ticks few, as they are most of the cost of a plot, and their labels out of the way."""
    ax.xaxis.get_offset_text().set(x=0, horizontalalignment="left")  # The label is on the right.
    if isinstance(formatter := ax.yaxis.get_major_formatter(), ScalarFormatter):
        formatter.set_powerlimits((-3, 5))
    for axis in (ax.xaxis, ax.yaxis):
        if axis.get_scale() == "linear":
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))


def _name_ticks(axis: Axis, names: Sequence[str]) -> None:
    labels = [shortened(name, _LONGEST_TICK_LABEL) for name in names]
    text: dict[str, Any] = {"parse_math": False, "size": float(np.clip(200 / len(labels), 7, 11.5))}
    if axis is axis.axes.xaxis and max(map(len, labels)) * len(labels) > 0.9 * 500 / text["size"]:
        text |= {"rotation": 45 if len(labels) <= 16 else 90, "rotation_mode": "anchor"}
        text |= {"ha": "right", "va": "center"}
    axis.set_minor_locator(NullLocator())
    axis.set_tick_params(length=0)
    axis.set_ticks(range(len(labels)), labels, **text)
