"""scikit-learn's fitted trees, forests, histogram boosters and linear models, as forms."""

from typing import Any

import numpy as np

from hepmva.errors import HepmvaError
from hepmva.interop.trees import Tree, as_forest, last_below
from hepmva.models.forest import LEAF
from hepmva.models.form import Form
from hepmva.models.linear import Linear

_AVERAGED = ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")
_LINEAR = ("sklearn.linear_model", "sklearn.discriminant_analysis")


def scikit_learn_form(estimator: Any) -> Form:
    """Return the form of a model that was fitted to a numeric matrix.

    An unusual loss or option can give a model another meaning, so compare the two's scores.
    """
    kind = type(estimator)
    family = kind.__name__.removesuffix("Classifier").removesuffix("Regressor")
    if kind.__module__.startswith("sklearn."):
        if family in _AVERAGED:
            return _averaged_trees(estimator)
        if family == "HistGradientBoosting" and estimator.is_categorical_ is None:
            return _boosted_trees(estimator)
        if kind.__module__.startswith(_LINEAR) and hasattr(estimator, "coef_"):
            coefficients = np.atleast_2d(estimator.coef_).T.astype(np.float64)
            intercepts = np.zeros(coefficients.shape[1]) + estimator.intercept_
            return Linear(len(coefficients), coefficients, intercepts, _link(estimator))
    raise HepmvaError(f"A {kind.__name__} does not convert to a model file.")


def _link(estimator: Any) -> str:
    n_classes = len(getattr(estimator, "classes_", ()))
    return {0: "identity", 2: "logistic"}.get(n_classes, "softmax")


def _averaged_trees(estimator: Any) -> Form:
    members, trees = getattr(estimator, "estimators_", [estimator]), []
    for tree in (member.tree_ for member in members):
        values = tree.value.reshape(tree.node_count, -1) / len(members)
        is_binary = _link(estimator) == "logistic"
        trees.append(
            Tree(
                left=np.where(tree.children_left < 0, LEAF, tree.children_left).tolist(),
                right=tree.children_right.tolist(),
                feature=tree.feature,
                threshold=last_below(_next_single(tree.threshold)),
                missing_left=tree.missing_go_to_left,
                values=values[:, 1:] if is_binary else values,
            )
        )
    link = "shares" if hasattr(estimator, "classes_") else "identity"
    return as_forest(trees, estimator.n_features_in_, np.zeros(np.shape(trees[0].values)[1]), link)


def _next_single(thresholds: np.ndarray) -> np.ndarray:
    """Return the least float32 above each threshold: these trees round their inputs to float32."""
    singles = thresholds.astype(np.float32)
    return np.where(singles > thresholds, singles, np.nextafter(singles, np.float32(np.inf)))


def _boosted_trees(estimator: Any) -> Form:
    trees = [
        Tree(
            left=np.where(nodes["is_leaf"], LEAF, nodes["left"].astype(np.int64)).tolist(),
            right=nodes["right"].tolist(),
            feature=nodes["feature_idx"],
            threshold=nodes["num_threshold"],
            missing_left=nodes["missing_go_to_left"],
            values=nodes["value"],
            output=output,
        )
        for of_round in estimator._predictors
        for output, nodes in enumerate(predictor.nodes for predictor in of_round)
    ]
    baseline = estimator._baseline_prediction.ravel()
    return as_forest(trees, estimator.n_features_in_, baseline, _link(estimator))
