"""Lay out and draw a decision tree."""

from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from hepmva.pictures import TreeNode
from hepmva.report.style import shortened

_FONT_SIZE = 10
_CHARACTER_INCHES = 0.075
_LINE_INCHES = 0.18


class _Box(NamedTuple):
    node: TreeNode
    x: float
    depth: int
    children: tuple["_Box", ...]


def tree_inches(root: TreeNode) -> tuple[float, float]:
    """Return the width and height at which the boxes can be read and do not touch."""
    boxes = list(_walk(_place(root, 0, count())))
    texts = [_lines(box.node) for box in boxes]
    width = _CHARACTER_INCHES * max(len(line) for lines in texts for line in lines) + 0.3
    height = _LINE_INCHES * max(map(len, texts)) + 0.65
    n_leaves, n_levels = max(box.x for box in boxes) + 1, max(box.depth for box in boxes) + 1
    return width * n_leaves, height * n_levels


def draw_tree(root: TreeNode, ax: Axes) -> None:
    """Draw the root at the top, and the "yes" branch of each split to the left."""
    boxes = list(_walk(_place(root, 0, count())))
    available = np.array(ax.bbox.size) / ax.figure.dpi
    size = _FONT_SIZE * min(1, *(available / tree_inches(root)))
    text: dict[str, Any] = {"ha": "center", "va": "center", "size": size, "parse_math": False}
    for box in boxes:
        shade = colormaps["RdBu"](0.22 + 0.56 * float(np.clip(np.nan_to_num(box.node.shade), 0, 1)))
        frame = {"boxstyle": "round,pad=0.4", "facecolor": shade, "edgecolor": "#555555"}
        ax.text(box.x, -box.depth, "\n".join(_lines(box.node)), bbox=frame, **text)
        for child in box.children:
            ax.plot([box.x, child.x], [-box.depth, -child.depth], color="#555555", linewidth=1)
        if len(box.children) == 2:
            blank = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            for child, answer in zip(box.children, ("yes", "no"), strict=True):
                ax.text((box.x + child.x) / 2, -box.depth - 0.5, answer, bbox=blank, **text)
    ax.set_xlim(-0.5, max(box.x for box in boxes) + 0.5)
    ax.set_ylim(-max(box.depth for box in boxes) - 0.5, 0.5)
    ax.set_axis_off()


def _lines(node: TreeNode) -> list[str]:
    return [shortened(line, 40) for line in node.text.split("\n")]


def _place(node: TreeNode, depth: int, leaf_places: Iterator[int]) -> _Box:
    children = tuple(_place(child, depth + 1, leaf_places) for child in node.children)
    x = (children[0].x + children[-1].x) / 2 if children else next(leaf_places)
    return _Box(node, x, depth, children)


def _walk(box: _Box) -> Iterator[_Box]:
    yield box
    for child in box.children:
        yield from _walk(child)
