"""A forest as TMVA's trees, whose only test is ``float32(x) >= cut``."""

from bisect import bisect_right
from itertools import zip_longest
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from hepmva.errors import HepmvaError
from hepmva.models.forest import LEAF, Forest
from hepmva.models.form import Floats

MOST_NODES = 2_000_000
MOST_DEPTH = 200

_Ranges = dict[int, tuple[float, float]]  # By input: low <= x < high, as far as the path tells.


def refusal(what: str) -> HepmvaError:
    return HepmvaError(f"TMVA's XML cannot express {what}. A C++ header (.h) holds every model.")


def add_trees(forest: Forest, markers: list[Floats], is_mean: bool, has_offset: bool) -> Element:
    """Return ``<Weights>``: trees whose sum, or mean, is the forest's margins.

    With ``has_offset``, the baseline goes where TMVA's regression keeps it; else into the leaves.
    """
    if np.any((forest.category_set >= 0) & (forest.feature != LEAF)):
        raise refusal("splits on sets of categories")
    by_output: list[list[tuple[int | None, int]]] = [[] for _ in forest.baseline]
    for root, output in zip(forest.roots.tolist(), forest.outputs.tolist(), strict=True):
        for column in range(forest.values.shape[1]):
            by_output[output + column].append((root, column))
    trees = [tree for turn in zip_longest(*by_output, fillvalue=(None, 0)) for tree in turn]
    weights = Element("Weights", NTrees=str(len(trees)), AnalysisType=str(int(not is_mean)))
    writer = _Nodes(forest, markers, len(trees) if is_mean else 1)
    for number, (root, column) in enumerate(trees):
        offset = float(forest.baseline[number]) if number < len(by_output) else 0.0
        boost = offset if has_offset and number == 0 else 1.0
        stated = {"type": "DecisionTree", "boostWeight": repr(boost), "itree": str(number)}
        tree = SubElement(weights, "BinaryTree", stated)
        writer.add_tree(tree, root, column, 0.0 if has_offset else offset)
    return weights


def _above(values: Floats) -> list[float]:
    """Return the least float32 above each value."""
    with np.errstate(over="ignore"):
        singles = values.astype(np.float32)
        return np.where(singles > values, singles, np.nextafter(singles, np.inf)).tolist()


class _Nodes:
    """Writes nodes. A marker that must go to the other side gets cuts of its own around it."""

    def __init__(self, forest: Forest, markers: list[Floats], factor: int) -> None:
        self._forest, self._factor, self._count = forest, factor, 0
        self._cuts = _above(forest.threshold)
        singles = [values[values.astype(np.float32) == values] for values in markers]
        self._markers = [dict(zip(m.tolist(), _above(m), strict=True)) for m in singles]

    def add_tree(self, tree: Element, root: int | None, column: int, offset: float) -> None:
        self._column, self._offset = column, offset
        self._add(tree, "s", 0, root, {})

    def _add(
        self, parent: Element, side: str, depth: int, node: int | None, known: _Ranges
    ) -> None:
        self._count += 1
        if self._count > MOST_NODES or depth > MOST_DEPTH:
            raise refusal(f"trees of more than {MOST_NODES:,} nodes or {MOST_DEPTH} levels")
        forest, cut = self._forest, None
        while node is not None and forest.feature[node] != LEAF:
            feature = int(forest.feature[node])
            low, high = known.get(feature, (-np.inf, np.inf))
            cut, goes_right = self._next_cut(node, low, high)
            if cut is not None:
                break
            node = int(forest.child[node]) + goes_right
        stated = {"pos": side, "depth": str(depth), "NCoef": "0", "cType": "1", "rms": "0"}
        if cut is None:
            leaf = 0 if node is None else forest.values[forest.child[node], self._column]
            value = f"{self._factor * (leaf + self._offset):.9g}"
            SubElement(
                parent, "Node", stated, IVar="-1", Cut="0", res=value, purity=value, nType="1"
            )
            return
        stated |= {"IVar": str(feature), "Cut": f"{cut:.9g}", "res": "0", "purity": "0"}
        split = SubElement(parent, "Node", stated, nType="0")
        self._add(split, "l", depth + 1, node, known | {feature: (low, cut)})
        self._add(split, "r", depth + 1, node, known | {feature: (cut, high)})

    def _next_cut(self, node: int, low: float, high: float) -> tuple[float | None, bool]:
        """Return a cut at which the node's answer changes; or None, and that one answer."""
        forest, own = self._forest, self._cuts[node]
        markers = self._markers[forest.feature[node]]

        def goes_right(x: float) -> bool:
            return not forest.missing_left[node] if x in markers else x >= own

        edges = sorted({low, own, *markers, *markers.values()})
        edges = [edge for edge in edges[bisect_right(edges, low) - 1 :] if edge < high]
        answers = list(map(goes_right, edges))
        changes = [x for x, a, b in zip(edges[1:], answers, answers[1:], strict=False) if a != b]
        return (changes[-1] if changes else None), answers[0]
