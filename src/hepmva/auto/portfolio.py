"""The methods and settings that are tried, the most promising first."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple

from sklearn.utils import get_tags

from hepmva.diagnostics.tuning.pictures import options_text
from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.methods.guests import as_estimator
from hepmva.methods.neural.extra import require_jax
from hepmva.methods.registry import METHODS, Task, estimator_class

_ROWS_PER_LEAF_EVENT = 10_000  # Forests get larger leaves as they get more rows, to stay small.


class Appetite(NamedTuple):
    """How a method uses time.

    Attributes:
        least_seconds: what even its smallest fit may take, with loading and compiling.
        growth: the power of the number of events that its time follows, at worst.
        fixed_share: how much of its smallest fit's time does not grow with the events.
    """

    least_seconds: float
    growth: float = 1.25
    fixed_share: float = 0.0


_APPETITES = {
    "linear": Appetite(0.05, 1, 0.7),
    "qda": Appetite(0.05, 1),
    "bdt": Appetite(0.3, 1.2, 0.5),
    "forest": Appetite(0.2),
    "extratrees": Appetite(0.2),
    "mlp": Appetite(3, 1, 0.8),
    "svm": Appetite(0.5, 1.7, 0.5),
    "gp": Appetite(1.5, 1, 0.7),
}
_UNKNOWN = Appetite(0.5, 2)


@dataclass(frozen=True)
class Candidate:
    """An unfitted estimator, and what the budget needs to know of it.

    Attributes:
        share: how much of the time that is left its first fold may take.
        cost: its time, at worst, in units of that of the family's first candidate.
        family: its method's name; for an estimator that the user gave, its own ``name``.
    """

    name: str
    estimator: Any
    appetite: Appetite
    share: float
    cost: float
    family: str

    @property
    def settings(self) -> str:
        """The options in which it differs from its class's defaults."""
        method = self.estimator
        if "estimator" in method.get_params(deep=False):
            return " ".join(repr(method).split())
        usual = type(method)().get_params() | {"random_state": getattr(method, "random_state", 0)}
        given = method.get_params().items()
        return options_text({key: it for key, it in given if repr(it) != repr(usual[key])})


_STOPPED = {"n_estimators": 500, "early_stopping": True, "multi_target": "joint"}
_DEEP = {"max_depth": 7, "learning_rate": 0.12, "max_features": 0.5, "splitter": "random"}
_SHALLOW = {"max_depth": 4, "learning_rate": 0.08, "max_features": 0.3, "multi_target": "separate"}
# The method, its share, its cost and its options. None is here that ONNX cannot hold.
_PORTFOLIO: list[tuple[str, float, float, dict[str, Any]]] = [
    ("linear", 0.03, 1, {}),
    ("bdt", 0.55, 1, _STOPPED | _DEEP),
    ("mlp", 0.55, 1, {}),
    ("bdt", 0.55, 20, {}),
    ("svm", 0.12, 1, {"C": 10.0}),
    ("extratrees", 0.1, 1, {"max_features": 0.5}),
    ("mlp", 0.25, 2.5, {"hidden_layer_sizes": (256, 128), "alpha": 0.3, "dropout": 0.1}),
    ("bdt", 0.2, 3, _STOPPED | _SHALLOW),
    ("gp", 0.12, 1, {"n_tuning_events": 500, "n_landmarks": 500}),
    ("qda", 0.03, 1, {"reg_param": 0.05}),
    ("forest", 0.1, 1, {}),
    ("svm", 0.12, 1.5, {}),
    ("mlp", 0.25, 1.5, {"hidden_layer_sizes": (64, 64, 64), "alpha": 1.0, "scaling": "standard"}),
]
FAMILIES = tuple(dict.fromkeys(name for name, *_ in _PORTFOLIO))


def usable_families() -> list[str]:
    """Return the `FAMILIES` whose libraries are installed."""
    try:
        require_jax()
    except HepmvaError:
        return [name for name in FAMILIES if name != "mlp"]
    return list(FAMILIES)


def own_estimator(method: Any, task: Task) -> Any:
    """Return the checked estimator for an entry of the option ``methods``."""
    if method == "auto" or not (isinstance(method, str) or hasattr(method, "fit")):
        raise HepmvaError(f"methods holds {method!r}. Give other methods' names, or estimators.")
    estimator = estimator_class(method, task)() if isinstance(method, str) else as_estimator(method)
    wanted = {"classification": "classifier", "regression": "regressor"}[task]
    if get_tags(estimator).estimator_type != wanted:
        raise HepmvaError(f"methods holds a {type(method).__name__}, which is no {wanted}.")
    estimator.check_options()
    return estimator


def n_outputs(events: Events) -> int:
    return events.n_classes - 1 if events.n_classes else events.y.shape[1]


def candidates(methods: Sequence[Any] | None, events: Events, seed: int) -> list[Candidate]:
    """Return the portfolio's entries of the named methods, followed by the other ``methods``."""
    task: Task = "classification" if events.n_classes else "regression"
    wanted = usable_families() if methods is None else methods
    leaf_size = ceil(len(events) * n_outputs(events) / _ROWS_PER_LEAF_EVENT)
    entries = []
    for name, share, cost, options in _PORTFOLIO:
        if name in wanted and getattr(METHODS[name], task):
            is_large_forest = name in ("forest", "extratrees") and leaf_size > 1
            sized = {"min_samples_leaf": leaf_size} if is_large_forest else {}
            entries.append((name, estimator_class(name, task)(**options, **sized), share, cost))
    entries += [
        (one if isinstance(one, str) else type(one).__name__, own_estimator(one, task), 0, 1)
        for one in wanted
        if one not in FAMILIES
    ]
    found: list[Candidate] = []
    for place, (name, estimator, share, cost) in enumerate(entries):
        if "random_state" in estimator.get_params(deep=False):
            estimator.set_params(random_state=seed + place)
        number = sum(entry[0] == name for entry in entries[:place])
        label = f"{name} {number + 1}" if number else name
        share = share if methods is None else max(share, 0.6 / (len(entries) - place))
        appetite, family = _APPETITES.get(name, _UNKNOWN), name if name in FAMILIES else label
        found.append(Candidate(label, estimator, appetite, share, cost, family))
    return found
