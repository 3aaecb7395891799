"""Read the JSON that XGBoost's ``save_model`` writes."""

import json
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from hepmva.interop.contents import (
    MAX_OUTPUTS,
    MAX_VARIABLES,
    Unsupported,
    count,
    expect,
    literal_variables,
)
from hepmva.interop.trees import Tree, as_forest, difference, last_below
from hepmva.models.archive import Damaged
from hepmva.models.chain import Chain
from hepmva.models.form import Floats
from hepmva.models.recipe import Recipe

_LINK_OF = {
    name: link
    for link, names in {
        "identity": "reg:squarederror reg:linear reg:squaredlogerror reg:pseudohubererror "
        "reg:absoluteerror reg:quantileerror binary:logitraw rank:pairwise rank:ndcg rank:map",
        "logistic": "binary:logistic reg:logistic",
        "softmax": "multi:softprob multi:softmax",
        "exp": "count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    }.items()
    for name in names.split()
}
_TO_MARGIN: dict[str, Callable[[Floats], Floats]] = {
    "logistic": lambda score: np.log(score / (1 - score)),
    "exp": np.log,
}


def read_xgboost(text: str) -> Chain:
    """Return the model up to its best iteration, if it has one."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise Damaged("its JSON is cut off or damaged. Copy or save it again") from None
    is_model = isinstance(document, dict) and "learner" in document
    expect(is_model, "this JSON is no XGBoost model. Write one with save_model('model.json')")
    learner = document["learner"]
    sizes, objective = learner["learner_model_param"], learner["objective"]["name"]
    if objective not in _LINK_OF:
        raise Unsupported(f"XGBoost's objective {objective[:40]!r}")
    link = _LINK_OF[objective]
    n_inputs = count(sizes["num_feature"], "variables", MAX_VARIABLES)
    widths = int(sizes["num_class"]), int(sizes.get("num_target", 1))
    n_outputs = count(max(widths), "outputs", MAX_OUTPUTS)
    base_score = np.array(sizes["base_score"].strip("[]").split(","), np.float32).astype(float)
    baseline = np.broadcast_to(_TO_MARGIN.get(link, np.asarray)(base_score), n_outputs)
    model, trees = _trees(learner, n_outputs)
    if link == "softmax" and n_outputs == 2:
        trees, baseline, link, n_outputs = difference(trees), np.diff(baseline), "logistic", 1
    is_binary = objective.startswith(("binary:", "multi:")) and n_outputs == 1
    n_classes = 2 if is_binary else n_outputs * (link == "softmax")
    names = learner.get("feature_names") or [f"x{column}" for column in range(n_inputs)]
    return Chain(
        Recipe(literal_variables(names, _labels(model)), per_object=False),
        (as_forest(trees, n_inputs, baseline, link),),
        "classification" if n_classes else "regression",
        classes=tuple(map(str, range(n_classes))),
        output="margin" if objective == "binary:logitraw" else "",
        provenance={
            "method": "XGBoost",
            "version": ".".join(map(str, document.get("version", ()))),
            "objective": objective,
            "trees": len(trees),
        },
    )


def _trees(learner: dict[str, Any], n_outputs: int) -> tuple[dict[str, Any], list[Tree]]:
    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise Unsupported(f"XGBoost's booster {booster['name'][:40]!r}")
    model = booster.get("gbtree", booster)["model"]
    records = model["trees"]
    weights = booster.get("weight_drop") or model.get("weight_drop") or [1.0] * len(records)
    parts = list(zip(records, weights, model["tree_info"], strict=True))
    if (best := learner.get("attributes", {}).get("best_iteration")) is not None:
        n_rounds = count(int(best) + 1, "best rounds", 2**31)
        per_round = int(model["gbtree_model_param"].get("num_parallel_tree", 1)) * n_outputs
        if starts := model.get("iteration_indptr"):
            parts = parts[: starts[min(n_rounds, len(starts) - 1)]]
        else:
            parts = parts[: n_rounds * per_round]
    return model, [_tree(*part) for part in parts]


def _tree(record: dict[str, Any], weight: float, output: int) -> Tree:
    left, right = list(record["left_children"]), list(record["right_children"])
    conditions = np.array(record["split_conditions"], np.float32)
    missing_left = np.array(record["default_left"], bool)
    values = conditions.astype(float)
    if (width := int(record["tree_param"].get("size_leaf_vector", 1))) > 1:
        if "leaf_weights" in record:  # A leaf's right child is its row here.
            rows = np.where(np.array(left) < 0, right, 0)
            expect(len(left) * width <= 2 * len(record["leaf_weights"]), "a tree lacks leaves")
            values = np.array(record["leaf_weights"], np.float32).reshape(-1, width)[rows]
        else:
            values = np.array(record["base_weights"], np.float32).reshape(-1, width)
    sets, members = {}, record.get("categories", [])
    layout = (record.get(f"categories_{part}", ()) for part in ("nodes", "segments", "sizes"))
    expect(sum(map(abs, record.get("categories_sizes", ()))) <= len(members), "its sets overlap")
    for node, start, size in zip(*layout, strict=True):
        sets[node] = members[start : start + size]  # In XGBoost, these go right.
        left[node], right[node], missing_left[node] = right[node], left[node], ~missing_left[node]
    features, thresholds = record["split_indices"], last_below(conditions)
    values = values.astype(float) * weight
    return Tree(left, right, features, thresholds, missing_left, values, sets, output)


def _labels(model: dict[str, Any]) -> dict[int, tuple[str, ...]]:
    """Return the names of the categories, which XGBoost 3.1 and later keep."""
    labels = {}
    for column, listed in enumerate(model.get("cats", {}).get("enc", ())):
        if listed.get("offsets"):
            letters = bytes(code % 256 for code in listed["values"])
            expect(listed["offsets"] == sorted(listed["offsets"]), "its categories overlap")
            labels[column] = tuple(letters[a:b].decode() for a, b in pairwise(listed["offsets"]))
        elif listed.get("values"):
            labels[column] = tuple(map(str, listed["values"]))
    return labels
