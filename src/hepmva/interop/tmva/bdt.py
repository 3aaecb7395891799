"""TMVA's boosted decision trees."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

import numpy as np

from hepmva.interop.contents import MAX_OUTPUTS, count, expect
from hepmva.interop.tmva.setup import Setup, singles
from hepmva.interop.trees import Tree, as_forest, last_below
from hepmva.models.elementwise import scaled
from hepmva.models.forest import LEAF
from hepmva.models.form import Form
from hepmva.models.joining import side_by_side
from hepmva.models.linear import Linear
from hepmva.models.middle import MiddleMean
from hepmva.models.pipeline import pipeline

MAX_PRESELECTION_NODES = 10**7

_SATURATED = 20.0  # Its tanh is 1.
_Attributes = dict[str, str]


def read_bdt(setup: Setup) -> Form:
    """Return the forest. Its thresholds include the rounding of the inputs to float32."""
    elements = setup.weights.findall("BinaryTree")
    expect(elements, "it holds no trees")
    weights = singles([element.attrib["boostWeight"] for element in elements])
    is_regression = setup.task == "Regression"
    boosting = setup.option("BoostType", "AdaBoostR2" if is_regression else "AdaBoost").lower()
    fishers: dict[tuple[float, ...], int] = {}
    leaf_value = _leaf_rule(setup, boosting)
    trees = [_tree(element, leaf_value, setup.n_inputs, fishers) for element in elements]
    baseline, link, last_steps = np.zeros(1), "identity", []
    if setup.task == "Multiclass" or (is_regression and boosting == "adaboostr2"):
        n_outputs = len(trees) if is_regression else setup.n_outputs
        baseline = np.zeros(count(n_outputs, "sums of trees", MAX_OUTPUTS))
        for number, tree in enumerate(trees):
            tree.output = number % n_outputs
        if is_regression:
            last_steps.append(MiddleMean(len(trees), weights, len(trees) // 6))
        else:
            link = "softmax"
    elif boosting != "grad":
        shares = weights / weights.sum() if weights.sum() > np.finfo(float).eps else 0 * weights
        for tree, share in zip(trees, shares, strict=True):
            tree.values = share * np.asarray(tree.values)
    elif is_regression:
        baseline += weights[0]
    else:
        link = "tanh"
    if setup.task == "Classification" and setup.flag("DoPreselection"):
        _preselect(trees, setup, _SATURATED if link == "tanh" else 1.0)
    steps = [as_forest(trees, setup.n_inputs + len(fishers), baseline, link), *last_steps]
    if fishers:
        table = np.array(list(fishers)).T
        sums = Linear(setup.n_inputs, table[:-1], table[-1])
        rounding = scaled(setup.n_inputs, link="float32")
        steps[:0] = rounding, side_by_side(scaled(setup.n_inputs), sums)
    return steps[0] if len(steps) == 1 else pipeline(*steps)


def _leaf_rule(setup: Setup, boosting: str) -> Callable[[_Attributes], float]:
    kind = setup.weights.get("TreeType") or setup.weights.attrib["AnalysisType"]
    first = setup.weights.find("BinaryTree/Node")
    if int(kind) == 1 and first is not None and "res" in first.attrib:
        return lambda node: float(node["res"])
    votes = setup.task == "Classification" and boosting not in ("grad", "realadaboost")
    if votes and setup.flag("UseYesNoLeaf", True):
        return lambda node: float(node["nType"])
    return _purity


def _purity(node: _Attributes) -> float:
    if "purity" in node:
        return float(node["purity"])
    signal, background = (float(node.get(f"n{c}") or node[c.lower()]) for c in "SB")
    return signal / (signal + background)


def _tree(
    element: Element,
    leaf_value: Callable[[_Attributes], float],
    n_inputs: int,
    fishers: dict[tuple[float, ...], int],
) -> Tree:
    """Read a tree, and give each new Fisher discriminant an input after the variables."""
    nodes, rows = [element[0]], []
    for node in nodes:
        stated = node.attrib
        if int(stated["nType"]) != 0:
            rows.append((LEAF, 0, 0.0, leaf_value(stated)))
            continue
        by_side = {below.attrib["pos"]: below for below in node}
        expect(by_side.keys() == {"l", "r"}, "a split lacks one of its two branches")
        if n_coefficients := int(stated.get("NCoef", 0)):
            expect(n_coefficients == n_inputs + 1, "a Fisher cut has other variables")
            coefficients = tuple(float(stated[f"fC{i}"]) for i in range(n_coefficients))
            feature = fishers.setdefault(coefficients, n_inputs + len(fishers))
        else:
            feature = int(stated["IVar"])
            expect(feature < n_inputs, "a tree tests a variable that it lacks")
        rows.append((len(nodes), feature, float(stated["Cut"]), 0.0))
        # The branch for values below the cut comes first. NaN takes it too.
        nodes += (by_side[side] for side in ("lr" if int(stated["cType"]) else "rl"))
    left, features, cuts, values = zip(*rows, strict=True)
    thresholds = np.where(np.array(features) < n_inputs, last_below(cuts), singles(cuts))
    right = [child + 1 for child in left]
    return Tree(list(left), right, features, thresholds, [True] * len(left), singles(values))


def _preselect(trees: list[Tree], setup: Setup, certain: float) -> None:
    """Put the cuts that decide an event outright before each tree. The last that holds wins."""
    cuts = [
        (variable, side, float(setup.weights.attrib[f"{name}Value"]), sign)
        for variable in range(setup.n_inputs)
        for side in ("Low", "High")
        for kind, sign in (("Bkg", -1), ("Sig", 1))
        if int(setup.weights.get(name := f"Preselection{side}{kind}Var{variable}", 0))
    ]
    expect(len(cuts) * len(trees) <= MAX_PRESELECTION_NODES, "its preselection is too large")
    if not cuts:
        return
    rows: list[tuple] = []
    for variable, side, cut, sign in reversed(cuts):
        single, decided, undecided = np.float32(cut), len(rows) + 1, len(rows) + 2
        is_low = side == "Low"
        if float(single) < cut or (not is_low and float(single) == cut):
            single = np.nextafter(single, np.float32(np.inf))
        children = (decided, undecided) if is_low else (undecided, decided)
        rows.append((*children, variable, float(last_below(single)), not is_low, 0.0))
        rows.append((LEAF, LEAF, 0, 0.0, False, sign * certain / len(trees)))
    left, right, *others = zip(*rows, strict=True)
    for tree in trees:
        tree.left = [*left, *(LEAF if node == LEAF else node + len(rows) for node in tree.left)]
        tree.right = [*right, *(node + len(rows) for node in tree.right)]
        for name, before in zip(
            ("feature", "threshold", "missing_left", "values"), others, strict=True
        ):
            setattr(tree, name, np.concatenate([before, getattr(tree, name)]))
