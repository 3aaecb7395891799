"""From a study's booked methods to unfitted estimators."""

from collections.abc import Mapping
from typing import Any

from hepmva.errors import HepmvaError, suggest
from hepmva.methods.registry import estimator_class
from hepmva.study.schema import Booking, Study, Task

DEFAULT_METHODS: dict[Task, tuple[str, ...]] = {
    "classification": ("bdt", "fisher"),
    "regression": ("bdt",),
}
NONE = "None"  # TOML has no null.
_SET_BY_STUDY = {
    "n_jobs": "threads",
    "categorical_features": "categorical",
    "hypothesis": "hypothesis",
}


def bookings(study: Study, task: Task) -> dict[str, Booking]:
    """Return the study's methods by name, or the task's default ones."""
    return study.methods or {name: Booking(method=name) for name in DEFAULT_METHODS[task]}


def build_estimators(study: Study, task: Task) -> dict[str, Any]:
    """Return an estimator with checked options for each method, by name."""
    estimators = {}
    for name, booking in bookings(study, task).items():
        try:
            estimators[name] = _build(booking.method, booking.options, task, study.seed)
        except HepmvaError as error:
            raise HepmvaError(f"In methods.{name}: {error}") from None
    if study.decorrelate:
        able = [one for one in estimators.values() if hasattr(one, "decorrelate")]
        if not able:
            raise HepmvaError("No booked method can decorrelate. Book a classifying network: mlp.")
        for name, booking in bookings(study, task).items():
            if estimators[name] in able and "decorrelate" not in booking.options:
                estimators[name].set_params(decorrelate=study.decorrelate)
    return estimators


def decorrelated(study: Study) -> list[str]:
    """Return the variables that some method's score must not depend on. They are spectators."""
    of_methods = (booking.options.get("decorrelate") for booking in study.methods.values())
    return [
        text for text in dict.fromkeys([study.decorrelate, *of_methods]) if text and text != NONE
    ]


def workable_tasks(study: Study) -> list[Task]:
    """Return the tasks for which every method and option is valid, or raise if there is none."""
    tasks, faults = [], {}
    for task in study.possible_tasks():
        try:
            build_estimators(study, task)
            tasks.append(task)
        except HepmvaError as error:
            faults[str(error)] = task
    if not tasks:
        by_task = "\n".join(f"As a {task}: {fault}" for fault, task in faults.items())
        raise HepmvaError(by_task if len(faults) > 1 else next(iter(faults)))
    return tasks


def with_defaults(booking: Booking, estimator: Any) -> Booking:
    """Return the booking with every option that a study file can state."""
    defaults = {
        option: NONE if value is None else value
        for option, value in estimator.get_params(deep=False).items()
        if option not in _SET_BY_STUDY and option != "random_state"  # It follows the study's seed.
    }
    return Booking(method=booking.method, options=defaults | booking.options)


def _build(method: str, options: Mapping[str, Any], task: Task, seed: int) -> Any:
    estimator = estimator_class(method, task)()
    known = estimator.get_params(deep=False)
    values = {"random_state": seed} if "random_state" in known else {}
    for option, value in options.items():
        if option in _SET_BY_STUDY:
            raise HepmvaError(f"The study sets {option}. Use its key {_SET_BY_STUDY[option]!r}.")
        if option not in known:
            raise HepmvaError(_describe_unknown(option, method, known))
        values[option] = _option_value(option, value, task, seed)
    estimator.set_params(**values).check_options()
    return estimator


def _option_value(option: str, value: Any, task: Task, seed: int) -> Any:
    if isinstance(value, str) and value == NONE:
        return None
    if option == "estimator" and isinstance(value, str | Mapping):  # An ensemble's member.
        inner = {"method": value} if isinstance(value, str) else dict(value)
        return _build(str(inner.pop("method", "")), inner, task, seed)
    return value


def _describe_unknown(option: str, method: str, known: Mapping[str, Any]) -> str:
    if option in Study.model_fields:
        return f"{option!r} is a key of the whole study. Move it above the first table."
    choices = [name for name in known if name not in _SET_BY_STUDY]
    return f"Method {method!r} has no option {option!r}. {suggest(option, choices, most=40)}"
