"""Read the text that LightGBM's ``save_model`` writes."""

import json
import re

import numpy as np
from numpy.typing import NDArray

from hepmva.interop.contents import (
    MAX_OUTPUTS,
    MAX_VARIABLES,
    Unsupported,
    count,
    expect,
    literal_variables,
)
from hepmva.interop.trees import Tree, as_forest, difference, with_missing
from hepmva.models.chain import Chain
from hepmva.models.elementwise import picked
from hepmva.models.forest import LEAF
from hepmva.models.form import Form
from hepmva.models.pipeline import pipeline
from hepmva.models.recipe import Recipe

_LINK_OF = {
    name: link
    for link, names in {
        "identity": "regression regression_l1 huber fair quantile mape "
        "lambdarank rank_xendcg custom",
        "logistic": "binary multiclassova cross_entropy",
        "softmax": "multiclass",
        "exp": "poisson gamma tweedie",
    }.items()
    for name in names.split()
}
_IS_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # Bits of a split's decision type.
_NOTHING_MISSING, _ZERO_MISSING = 0, 1  # Its next two bits.
_IS_ZERO = "abs({x}) <= 1.0000000180025095e-35"


def read_lightgbm(text: str) -> Chain:
    """Return the model with all the trees in the text; LightGBM saves up to the best iteration."""
    body, end, tail = text.partition("end of trees")
    has_end = end and ("\nparameters:" not in tail or "end of parameters" in tail)
    expect(has_end, "it is cut off. Copy or save it again")
    header, *records = map(_entries, re.split(r"^Tree=\d+\s*$", body, flags=re.MULTILINE))
    stated = header.get("tree_sizes")
    expect(stated is None or len(stated.split()) == len(records), "some of its trees are missing")
    objective, *settings = header.get("objective", "custom").split()
    if objective not in _LINK_OF or "sqrt" in settings:
        raise Unsupported(f"LightGBM's objective {header['objective'][:40]!r}")
    link = _LINK_OF[objective]
    n_inputs = count(int(header["max_feature_idx"]) + 1, "variables", MAX_VARIABLES)
    n_outputs = count(header["num_tree_per_iteration"], "outputs", MAX_OUTPUTS)
    n_classes = {"binary": 2, "multiclass": n_outputs, "multiclassova": n_outputs}.get(objective, 0)
    factor = float(dict(item.split(":") for item in settings).get("sigmoid", 1))
    if "average_output" in header:
        factor /= len(records) // n_outputs
    zero_is_missing: set[int] = set()
    trees = [
        _tree(record, factor, number % n_outputs, zero_is_missing)
        for number, record in enumerate(records)
    ]
    if link == "softmax" and n_outputs == 2:
        trees, link, n_outputs = difference(trees), "logistic", 1
    form: Form = as_forest(trees, n_inputs, np.zeros(n_outputs), link)
    if n_classes == n_outputs == 2:
        form = pipeline(form, picked(2, [1]))
    if zero_is_missing:
        form = with_missing(form, _IS_ZERO, sorted(zero_is_missing))
    return Chain(
        Recipe(
            literal_variables(header["feature_names"].split(" "), _labels(tail)), per_object=False
        ),
        (form,),
        "classification" if n_classes else "regression",
        classes=tuple(map(str, range(n_classes))),
        output="margin" if objective == "custom" else "",
        provenance={"method": "LightGBM", "objective": objective, "trees": len(trees)},
    )


def _entries(block: str) -> dict[str, str]:
    return dict(line.strip().partition("=")[::2] for line in block.split("\n"))


def _tree(record: dict[str, str], factor: float, output: int, zero_is_missing: set[int]) -> Tree:
    """Number the leaves after the splits, and note the inputs in which zero means missing."""
    if record.get("is_linear", "0") != "0":
        raise Unsupported("LightGBM's linear trees")

    def numbers(name: str, dtype: type = np.int64) -> NDArray:
        return np.array(record[name].split(), dtype)

    leaves = numbers("leaf_value", np.float64) * factor
    n_splits = len(leaves) - 1
    if n_splits == 0:
        return Tree([LEAF], [LEAF], [0], [0.0], [False], leaves, output=output)
    feature, kind, left, right = np.array(
        [numbers(name) for name in ("split_feature", "decision_type", "left_child", "right_child")]
    ).reshape(4, n_splits)
    expect(max(left.max(), right.max()) < n_splits, "a tree's links are wrong")
    threshold = numbers("threshold", np.float64)
    is_set, missing = kind & _IS_CATEGORICAL > 0, kind >> 2 & 3
    missing_left = np.where(missing == _NOTHING_MISSING, threshold >= 0, kind & _DEFAULT_LEFT > 0)
    zero_is_missing.update(feature[(missing == _ZERO_MISSING) & ~is_set].tolist())
    sets = {}
    if is_set.any():
        expect(len(set(threshold[is_set])) == is_set.sum(), "its sets overlap")
        words, starts = numbers("cat_threshold").astype("<u4"), numbers("cat_boundaries")
        expect(np.all(np.diff(starts) >= 0), "its sets overlap")
        for node in np.flatnonzero(is_set).tolist():
            bits = words[starts[int(threshold[node])] : starts[int(threshold[node]) + 1]]
            members = np.unpackbits(bits.view(np.uint8), bitorder="little")
            sets[node] = np.flatnonzero(members).tolist()

    def padded(per_split: NDArray) -> NDArray:
        return np.concatenate([per_split, np.full(len(leaves), LEAF)])

    left, right = (padded(np.where(side < 0, n_splits + ~side, side)) for side in (left, right))
    feature, threshold, missing_left = map(padded, (feature, threshold, missing_left & ~is_set))
    values = np.concatenate([np.zeros(n_splits), leaves])
    return Tree(
        left.tolist(), right.tolist(), feature, threshold, missing_left, values, sets, output
    )


def _labels(tail: str) -> dict[int, tuple[str, ...]]:
    """Return the categories of the pandas columns that the model was trained on."""
    line = re.search(r"^pandas_categorical:(.*)", tail, re.MULTILINE)
    try:
        listed = json.loads(line[1]) if line else None
    except RecursionError:
        raise ValueError("its categories are nested") from None
    if not listed:
        return {}
    stated = re.search(r"^\[categorical_feature: ([\d,]*)\]", tail, re.MULTILINE)
    columns = sorted(map(int, stated[1].split(","))) if stated and stated[1] else []
    if len(columns) != len(listed):
        raise Unsupported("pandas categories without saying which columns have them")
    return {column: tuple(map(str, names)) for column, names in zip(columns, listed, strict=True)}
