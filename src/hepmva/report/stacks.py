"""Stacked simulation, with the data over it and their ratio below."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter
from scipy.special import gammaincinv

from hepmva.pictures import Layer, Stack
from hepmva.report.style import PALETTE, colour, shortened

_MOST_BACKGROUNDS = 7
_SIGNAL_COLOURS = (1, 6, 11)
_BACKGROUND_COLOURS = [place for place in range(len(PALETTE)) if place not in _SIGNAL_COLOURS]
_BAND: dict[str, Any] = {"fill": False, "hatch": "/////", "edgecolor": "#555555", "linewidth": 0}
_POINTS: dict[str, Any] = {"fmt": "o", "color": "black", "markersize": 4, "elinewidth": 1}
_ONE_SIGMA_TAIL = 0.158655


def draw_stack(picture: Stack, frame: Axes) -> tuple[Axes, Axes]:
    """Draw within ``frame``. Return the stack's axes, and the lowest, for the labels of x."""
    ax = lowest = frame
    if picture.observed is not None:
        frame.set_axis_off()
        ax = frame.inset_axes((0, 0.27, 1, 0.73))
        lowest = frame.inset_axes((0, 0, 1, 0.245), sharex=ax)
        ax.tick_params(labelbottom=False)
    edges, error = np.asarray(picture.edges, float), np.asarray(picture.error, float)
    total = np.zeros(len(error))
    entries: list[tuple[Any, str]] = []
    for layer, ink in _bottom_up(picture):
        top = total + np.asarray(layer.values, float)
        entries.insert(
            0, (ax.stairs(top, edges, baseline=total, fill=True, color=ink), layer.label)
        )
        total = top
    ax.stairs(total + error, edges, baseline=total - error, **_BAND)
    backgrounds = [layer.values for layer in picture.layers if not layer.is_signal]
    heights = [total + error, np.sum([0 * total, *backgrounds], axis=0)]
    if picture.unblinded is not None:
        heights.append(np.asarray(picture.unblinded, float))
        line = ax.stairs(heights[-1], edges, baseline=None, color="#555555", linestyle="--")
        entries.append((line, "With the blinded region"))
    if picture.observed is not None:
        counts = np.asarray(picture.observed, float)
        shown = (counts > 0) | (total > 0)
        x, bars = ((edges[1:] + edges[:-1]) / 2)[shown], _poisson_errors(counts[shown])
        entries.insert(0, (ax.errorbar(x, counts[shown], bars, **_POINTS), "Data"))
        heights.append(counts[shown] + bars[1])
        expected = np.where(total > 0, total, np.nan)
        spread = np.nan_to_num(error / expected)
        lowest.stairs(1 + spread, edges, baseline=1 - spread, **_BAND)
        _draw_ratio(lowest, x, counts[shown] / expected[shown], bars / expected[shown])
    _set_height(ax, np.concatenate(heights), picture.log_y, legend_rows=(len(entries) + 1) // 2)
    ax.set(xlim=(edges[0], edges[-1]), ylabel="Events")
    handles = [handle for handle, _ in entries]
    legend = ax.legend(
        handles, ["-"] * len(entries), loc="upper right", ncols=2, fontsize=10, columnspacing=1
    )
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=shortened(label, 24), parse_math=False)
    return ax, lowest


def _bottom_up(picture: Stack) -> list[tuple[Layer, str]]:
    """Put small backgrounds lowest, where a logarithmic axis shows them, and the signal on top."""
    ordered = []
    for is_signal, colours in (
        (False, _BACKGROUND_COLOURS[:_MOST_BACKGROUNDS]),
        (True, _SIGNAL_COLOURS),
    ):
        layers = [layer for layer in picture.layers if layer.is_signal == is_signal]
        if len(layers) > len(colours):
            rest = layers[len(colours) - 1 :]
            name = f"Other {'signal' if is_signal else 'background'}"
            layers[len(colours) - 1 :] = [Layer(name, np.sum([one.values for one in rest], axis=0))]
        inks = zip(layers, map(colour, colours), strict=False)
        ordered += sorted(inks, key=lambda pair: np.sum(pair[0].values))
    return ordered


def _poisson_errors(counts: np.ndarray) -> np.ndarray:
    """Return Garwood's 68% interval below and above each count. An empty bin gets no bar."""
    low = gammaincinv(np.maximum(counts, 1), _ONE_SIGMA_TAIL)
    high = gammaincinv(counts + 1, 1 - _ONE_SIGMA_TAIL)
    return np.where(counts > 0, [counts - low, high - counts], 0)


def _draw_ratio(ax: Axes, x: np.ndarray, ratio: np.ndarray, bars: np.ndarray) -> None:
    known = np.isfinite(ratio)
    reach = np.quantile((np.abs(ratio - 1) + bars[1] / 2)[known], 0.8) if known.any() else 1
    reach = float(np.clip(1.4 * reach, 0.1, 2.9))
    low, high = max(1 - reach, -0.15), 1 + reach
    ax.axhline(1, color="#555555", linewidth=1)
    ax.errorbar(x[known], ratio[known], bars[:, known], **_POINTS)
    margin = 0.07 * (high - low)
    for beyond, y, marker in ((ratio > high, high - margin, "^"), (ratio < low, low + margin, "v")):
        ax.plot(x[beyond], np.full(beyond.sum(), y), marker, color="black", fillstyle="none")
    ax.set_ylim(low, high)
    ax.set_ylabel("Data / sim.", loc="center", size=11)
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def _set_height(ax: Axes, heights: np.ndarray, log_y: bool, legend_rows: int) -> None:
    positive = heights[heights > 0]
    room = 1 / (0.92 - 0.085 * legend_rows)
    if log_y and len(positive):
        low = max(positive.min() / 5, 1e-7 * positive.max())
        ax.set(yscale="log", ylim=(low, low * (positive.max() / low) ** room))
        ax.yaxis.set_minor_formatter(NullFormatter())
    else:
        ax.set_ylim(0, room * positive.max(initial=0) or 1)
