"""Which values a search may give each option: a list of choices, or a range."""

from collections.abc import Mapping, Sequence
from math import isfinite
from numbers import Integral, Real
from typing import Any

from hepmva.errors import HepmvaError
from hepmva.methods.registry import METHODS

Space = Mapping[str, Any]


def _between(low: float, high: float) -> dict[str, Any]:
    return {"low": low, "high": high}


def _log(low: float, high: float) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True}


_LEAVES = {"min_samples_leaf": _log(1, 200)}
_FORESTS = _LEAVES | {"max_features": _between(0.1, 1.0), "criterion": ["gini", "entropy"]}
_DESCENT = {
    "alpha": _log(0.01, 30.0),
    "learning_rate_init": _log(0.0005, 0.02),
    "dropout": [0.0, 0.1, 0.3],
}
_PARTICLES = _DESCENT | {"particle_layer_sizes": [[32], [32, 32], [64, 64]]}

# What a method finds by itself, such as the number of boosted trees, is left to it.
_SPACES: dict[str, dict[str, Any]] = {
    "bdt": _LEAVES
    | {
        "max_depth": _between(2, 10),
        "max_features": _between(0.1, 1.0),
        "subsample": _between(0.5, 1.0),
        "l2_regularization": _log(0.1, 100.0),
        "splitter": ["best", "random"],
    },
    "tree": _LEAVES | {"max_depth": _between(2, 20), "criterion": ["gini", "entropy"]},
    "forest": _FORESTS,
    "extratrees": _FORESTS,
    "bagging": {"max_samples": _between(0.05, 1.0)},
    "adaboost": {
        "n_estimators": _log(50, 800),
        "learning_rate": _log(0.05, 1.0),
        "max_depth": _between(1, 8),
    },
    "pct": _LEAVES | {"max_depth": _between(2, 20)},
    "pcr": _LEAVES | {"max_depth": _between(2, 8), "target_weight": _between(0.5, 1.0)},
    "rulefit": {
        "n_estimators": _log(30, 300),
        "max_leaf_nodes": _between(3, 12),
        "subsample": _between(0.2, 1.0),
    },
    "fisher": {"shrinkage": _log(0.0001, 1.0)},
    "qda": {"reg_param": _log(0.0001, 1.0)},
    "linear": {"C": _log(0.001, 1000.0), "alpha": _log(0.001, 1000.0), "l1_ratio": [0.0, 0.5, 1.0]},
    "likelihood": {"bandwidth": _log(0.005, 0.5)},
    "kde": {"bandwidth": _log(0.05, 2.0), "adaptive": [False, True]},
    "knn": {"n_neighbors": _log(3, 300), "weights": ["uniform", "distance"]},
    "svm": {"C": _log(0.03, 300.0), "epsilon": _log(0.01, 0.5)},
    "gp": {"length_scale": _log(0.3, 30.0), "amplitude": _log(0.3, 30.0)},
    "mlp": _DESCENT | {"hidden_layer_sizes": [[64], [128, 64], [256, 128], [128, 128, 128]]},
    "bnn": {"hidden_layer_sizes": [[8], [16], [32], [16, 16]], "activation": ["tanh", "silu"]},
    "cnn": _DESCENT | {"filters": [[8, 16], [16, 32], [32, 64]]},
    "rnn": _PARTICLES | {"state_size": [16, 32, 64]},
    "deepsets": _PARTICLES,
    "rgs": {"min_events": _log(5.0, 200.0)},
    "genetic": {"min_events": _log(5.0, 200.0)},
    "bump": {"peel_fraction": _log(0.01, 0.3), "max_boxes": _between(1, 6)},
}


def default_space(method: Any) -> dict[str, Any]:
    """Return the usual space of one of our methods, without the options that were set on it."""
    kind = type(method)
    names = [name for name, entry in METHODS.items() if kind.__name__ in entry and name in _SPACES]
    if not names or not kind.__module__.startswith("hepmva."):
        return {}
    given, usual = method.get_params(deep=False), kind().get_params(deep=False)
    space = {
        option: values
        for option, values in _SPACES[names[0]].items()
        if option in given and repr(given[option]) == repr(usual[option])
    }
    if usual.get("criterion") == "squared_error":
        space.pop("criterion", None)
    return space


def extremes(option: str, values: Any) -> Sequence[Any]:
    """Return an option's choices or the ends of its range. Raise if it has neither."""
    if isinstance(values, list | tuple) and values:
        return values
    if isinstance(values, Mapping) and {"low", "high"} <= set(values) <= {"low", "high", "log"}:
        ends = values["low"], values["high"]
        log = values.get("log", False)
        are_numbers = all(isinstance(end, Real) and isfinite(end) for end in ends)
        if are_numbers and ends[0] < ends[1] and isinstance(log, bool) and (ends[0] > 0 or not log):
            return ends if _is_whole(values) else tuple(map(float, ends))
    raise HepmvaError(
        f"The space of {option} is {values!r}. Give a list of choices, or a range such as "
        "{low = 0.01, high = 0.3, log = true}, with low below high, and above 0 for log."
    )


def suggest_options(trial: Any, space: Space) -> dict[str, Any]:
    """Draw the options of an Optuna trial."""
    options = {}
    for option, values in space.items():
        if isinstance(values, Mapping):
            draw = trial.suggest_int if _is_whole(values) else trial.suggest_float
            options[option] = draw(option, **values)
        else:  # By its place, since Optuna takes no list as a choice.
            options[option] = values[trial.suggest_categorical(option, range(len(values)))]
    return options


def _is_whole(span: Mapping[str, Any]) -> bool:
    return isinstance(span["low"], Integral) and isinstance(span["high"], Integral)
