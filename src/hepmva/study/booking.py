"""From a study's booked methods to unfitted estimators."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sklearn.utils import get_tags

from hepmva.diagnostics.tuning.estimator import Tuned
from hepmva.diagnostics.tuning.spaces import default_space
from hepmva.errors import HepmvaError, suggest
from hepmva.methods.calibrated import Calibrated
from hepmva.methods.categories import Categories
from hepmva.methods.cuts.base import CutOptimiser
from hepmva.methods.decorrelated import Decorrelated
from hepmva.methods.guests import Guest, as_estimator
from hepmva.methods.registry import estimator_class
from hepmva.methods.tmva import translate
from hepmva.methods.transforms.transformed import Transformed
from hepmva.study.method_keys import BOOKING_KEYS, Booking, Tuning
from hepmva.study.schema import Study, Task
from hepmva.study.settings import as_list

DEFAULT_METHODS: dict[Task, tuple[str, ...]] = {
    "classification": ("bdt", "fisher"),
    "regression": ("bdt",),
    "unsupervised": ("pca", "kmeans", "agglomerative"),
}
NONE = "None"  # TOML has no null.
_SET_BY_STUDY = {
    "n_jobs": "threads",
    "categorical_features": "categorical",
    "hypothesis": "hypothesis",
}
_CALIBRATE, _DECORRELATION = "calibrate", "decorrelation"
_OF_DECORRELATION = (_DECORRELATION, "decorrelate", "flat_class")
_ANY_COUNT = 10  # Of variables, for checking a network's layout before any file is open.


@dataclass(frozen=True)
class Offer:
    """The inputs that methods can choose from.

    Attributes:
        variables: the names of the study's variables.
        cuts: by its text, the name of the input that holds one of the `further_inputs`.
        hypothesis: the variable that every method gets.
    """

    variables: Sequence[str]
    cuts: Mapping[str, str]
    hypothesis: str | None = None

    def chosen(self, booking: Booking) -> list[str]:
        """Return the names of a method's variables."""
        names = [text.partition(":=")[0].strip() for text in booking.variables]
        for name in names:
            if name not in self.variables:
                raise HepmvaError(
                    f"variables holds {name!r}, which is not among the study's variables. Add it "
                    f"there. {suggest(name, self.variables)}"
                )
        always = [self.hypothesis] if self.hypothesis else []
        return list(dict.fromkeys([*names, *always] if names else self.variables))


def bookings(study: Study, task: Task) -> dict[str, Booking]:
    """Return the study's methods by name, or the task's default ones."""
    return study.methods or {name: Booking(method=name) for name in DEFAULT_METHODS[task]}


def build_estimators(study: Study, task: Task, offer: Offer | None = None) -> dict[str, Any]:
    """Return an estimator with checked options for each method, by name.

    Without an ``offer``, they are only good for finding faults.
    """
    estimators = {}
    for name, booking in bookings(study, task).items():
        try:
            estimators[name] = _assemble(booking, study, task, offer)
        except HepmvaError as error:
            raise HepmvaError(f"In methods.{name}: {error}") from None
    if study.decorrelate:
        able = [one for one in estimators.values() if hasattr(one, "decorrelate")]
        if not able:
            raise HepmvaError(
                "No booked method can decorrelate. Book bdt or mlp to classify, or give a method "
                'the key decorrelation = "quantile".'
            )
        for name, booking in bookings(study, task).items():
            one = estimators[name]
            if one in able and not one.decorrelate and "decorrelate" not in booking.options:
                one.set_params(decorrelate=study.decorrelate).check_options()
    return estimators


def further_inputs(study: Study) -> list[str]:
    """Return what models read beside the variables: categories' cuts, and masses for quantiles."""
    booked = study.methods.values()
    cuts = [part.cut for booking in booked for part in booking.categories if part.cut]
    masses = [text for booking in booked for text in quantile_masses(booking, study)]
    return list(dict.fromkeys([*cuts, *masses]))


def quantile_masses(booking: Booking, study: Study) -> list[str]:
    """Return the variables at which this method's score becomes a quantile, if it does."""
    given = booking.estimator
    method = (
        given.method if isinstance(given, Decorrelated) else booking.options.get(_DECORRELATION)
    )
    return _masses(booking, study) if method == "quantile" else []


def _masses(booking: Booking, study: Study) -> list[str]:
    usual = getattr(booking.estimator, "decorrelate", None) or study.decorrelate
    names = as_list(_or_none(booking.options.get("decorrelate", usual)) or [])
    return [name for name in names if isinstance(name, str)]


def ignored_options(booking: Booking, task: Task) -> list[str]:
    """Return the TMVA options that were given and have no effect."""
    return list(
        dict.fromkeys(
            option
            for part in booking.parts
            if part.tmva_options is not None
            for option in translate(part.method, part.tmva_options, task, _ANY_COUNT).ignored
        )
    )


def unwrapped(estimator: Any) -> Any:
    """Return the method behind transforms, tuning, calibration or a guest; fitted, if they are."""
    while isinstance(estimator, Transformed | Tuned | Calibrated | Guest):
        estimator = getattr(estimator, "estimator_", estimator.estimator)
    return estimator


def untuned(estimator: Any) -> Any:
    """Return the method behind a search for its options; fitted, if that is."""
    is_tuned = isinstance(estimator, Tuned)
    return getattr(estimator, "estimator_", estimator.estimator) if is_tuned else estimator


def searches(estimator: Any) -> Iterator[Tuned]:
    """Yield each search for options that is part of an unfitted estimator."""
    if isinstance(estimator, Tuned):
        yield estimator
    elif isinstance(estimator, Transformed | Decorrelated):
        yield from searches(estimator.estimator)
    elif isinstance(estimator, Categories):
        for entry in estimator.categories:
            yield from searches(entry[1])


def needs_block(estimator: Any) -> bool:
    """Whether the method works only on images or particle lists."""
    estimator = untuned(estimator)
    return bool(getattr(estimator, "_block_kind", None) and estimator._needs_block)


def decorrelated(study: Study) -> list[str]:
    """Return the variables that some method's score must not depend on. They are spectators."""
    of_methods = [text for one in study.methods.values() for text in _masses(one, study)]
    return list(dict.fromkeys([*as_list(study.decorrelate or []), *of_methods]))


def workable_tasks(study: Study, offer: Offer | None = None) -> list[Task]:
    """Return the tasks for which every method and option is valid, or raise if there is none."""
    tasks, faults = [], {}
    for task in study.possible_tasks():
        try:
            build_estimators(study, task, offer)
            tasks.append(task)
        except HepmvaError as error:
            faults[str(error)] = task
    if not tasks and study.is_unsupervised and study.task is None:
        raise HepmvaError(
            f"{next(iter(faults))} The study has no target, so it is unsupervised. For another "
            "task, name the column to predict (--target)."
        )
    if not tasks:
        by_task = "\n".join(f"As a {task}: {fault}" for fault, task in faults.items())
        raise HepmvaError(by_task if len(faults) > 1 else next(iter(faults)))
    return tasks


def with_defaults(booking: Booking, estimator: Any) -> Booking:
    """Return the booking with every option that a study file can state."""
    if booking.categories:
        pairs = zip(booking.categories, estimator.categories, strict=True)
        parts = [with_defaults(part, entry[1]) for part, entry in pairs]
        return booking.model_copy(update={"categories": parts})
    if booking.tune is not None:
        settings = next(searches(estimator)).get_params(deep=False)
        filled = {key: settings[key] for key in Tuning.model_fields}
        filled["time_budget"] = filled["time_budget"] or NONE
        booking = booking.model_copy(update={"tune": Tuning(**filled)})
    if booking.tmva_options is not None or booking.estimator is not None:
        return booking
    is_wrapped = isinstance(estimator, Decorrelated)
    options = unwrapped(estimator.estimator if is_wrapped else estimator).get_params(deep=False)
    if is_wrapped:
        options.pop("decorrelate", None)  # That is the wrapper's now, and may be the study's.
    defaults = {
        option: NONE if value is None else value
        for option, value in options.items()
        if option not in (*_SET_BY_STUDY, *BOOKING_KEYS, "random_state")  # That follows the seed.
    }
    return booking.model_copy(update={"options": defaults | booking.options})


def _assemble(booking: Booking, study: Study, task: Task, offer: Offer | None) -> Any:
    if any(_DECORRELATION in part.options for part in booking.categories):
        raise HepmvaError("A category cannot have a decorrelation. Book it on its own.")
    if _CALIBRATE in booking.options:
        estimator = _calibrated(booking, study, task, offer)
    elif _DECORRELATION in booking.options or isinstance(booking.estimator, Decorrelated):
        estimator = _decorrelated(booking, study, task, offer)
    elif booking.categories:
        entries = [
            (
                offer.cuts[part.cut] if offer and part.cut else part.cut,
                _wrappable(_assemble(part, study, task, offer), study, "be in a category"),
                offer.chosen(part) if offer else None,
            )
            for part in booking.categories
        ]
        estimator = Categories(entries)
    else:
        n_variables = len(offer.chosen(booking)) if offer else _ANY_COUNT
        estimator = _method(booking, task, study.seed, n_variables)
        if booking.tune is not None:
            estimator = _tuned(estimator, booking, study)
        if transforms := study.transforms if booking.transforms is None else booking.transforms:
            estimator = Transformed(estimator, transforms)
        if isinstance(estimator, Transformed):
            _wrappable(estimator, study, "follow transforms")
    estimator.check_options()
    return estimator


def _calibrated(booking: Booking, study: Study, task: Task, offer: Offer | None) -> Any:
    options = dict(booking.options)
    method = options.pop(_CALIBRATE)
    inner = _assemble(booking.model_copy(update={"options": options}), study, task, offer)
    if method is False:
        return inner
    if method is not True and method not in ("sigmoid", "isotonic"):
        raise HepmvaError(f'calibrate is {method!r}. Give true, "sigmoid" or "isotonic".')
    if task != "classification" or isinstance(unwrapped(inner), CutOptimiser):
        raise HepmvaError(
            "Only a classifier's score can be calibrated, and not a cut's. Drop calibrate."
        )
    if booking.tune is not None or _DECORRELATION in options:
        raise HepmvaError("calibrate cannot go with tune or decorrelation. Drop one of them.")
    method = "sigmoid" if method is True else method
    return Calibrated(_wrappable(inner, study, "be calibrated"), method, random_state=study.seed)


def _decorrelated(booking: Booking, study: Study, task: Task, offer: Offer | None) -> Any:
    if task != "classification":
        raise HepmvaError("Only a classifier's score can be decorrelated. Drop decorrelation.")
    if booking.estimator is not None:
        wrapper: Any = as_estimator(booking.estimator)
    else:
        if (method := booking.options[_DECORRELATION]) not in ("quantile", "planing"):
            raise HepmvaError(f'decorrelation is {method!r}. Give "quantile" or "planing".')
        options = {k: it for k, it in booking.options.items() if k not in _OF_DECORRELATION}
        plain = study.model_copy(update={"decorrelate": None})
        inner = _assemble(booking.model_copy(update={"options": options}), plain, task, offer)
        wrapper = Decorrelated(
            _wrappable(inner, plain, "have a decorrelation"),
            method=method,
            flat_class=booking.options.get("flat_class", "background"),
            random_state=study.seed,
        )
    wrapper.set_params(decorrelate=_masses(booking, study))
    if offer:
        wrapper.set_params(variables=wrapper.variables or offer.chosen(booking))
        if masses := quantile_masses(booking, study):
            wrapper.set_params(decorrelate=[offer.cuts[text] for text in masses])
    return wrapper


def _tuned(estimator: Any, booking: Booking, study: Study) -> Tuned:
    settings = {key: value for key, value in booking.tune or () if value is not None}
    if "space" not in settings:
        usual = default_space(unwrapped(estimator)).items()
        settings["space"] = {key: values for key, values in usual if key not in booking.options}
    settings["space"] = {
        option: list(map(_or_none, values)) if isinstance(values, list) else values
        for option, values in settings["space"].items()
    }
    if study.decorrelate and hasattr(estimator, "decorrelate"):  # Then it is refused.
        own = booking.options.get("decorrelate", study.decorrelate)
        estimator.set_params(decorrelate=_or_none(own))
    arguments = {key: _or_none(value) for key, value in settings.items()}
    return Tuned(estimator, **arguments, random_state=study.seed)


def _or_none(value: Any) -> Any:
    return None if isinstance(value, str) and value == NONE else value


def _wrappable(estimator: Any, study: Study, role: str) -> Any:
    """A wrapper hands on only a plain matrix: no image, list or spectator."""
    method = unwrapped(estimator)
    if hasattr(method, "decorrelate") and (study.decorrelate or method.decorrelate):
        raise HepmvaError(
            f"A method that decorrelates its own score cannot {role}. Drop one of them, or use "
            "decorrelation."
        )
    if needs_block(method):
        raise HepmvaError(f"A method for images or lists cannot {role}. Book it on its own.")
    return estimator


def _method(booking: Booking, task: Task, seed: int, n_variables: int) -> Any:
    if booking.tmva_options is not None:
        estimator = translate(booking.method, booking.tmva_options, task, n_variables).estimator
        seeds = [option for option in estimator.get_params() if option.endswith("random_state")]
        return estimator.set_params(**dict.fromkeys(seeds, seed))
    if booking.estimator is None:
        return _build(booking.method, booking.options, task, seed)
    estimator = as_estimator(booking.estimator)
    tags = get_tags(estimator)
    does = {"classifier": "classification", "regressor": "regression"}.get(tags.estimator_type)
    if task != does and (task != "unsupervised" or tags.target_tags.required):
        raise HepmvaError(f"A {booking.method} cannot do {task} studies. Give another estimator.")
    return estimator.set_params(random_state=seed) if isinstance(estimator, Guest) else estimator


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
    value = _or_none(value)
    if option == "estimator" and isinstance(value, str | Mapping):  # An ensemble's member.
        inner = {"method": value} if isinstance(value, str) else dict(value)
        return _build(str(inner.pop("method", "")), inner, task, seed)
    return value


def _describe_unknown(option: str, method: str, known: Mapping[str, Any]) -> str:
    if option in Study.model_fields:
        return f"{option!r} is a key of the whole study. Move it above the first table."
    choices = [
        name
        for name in (*known, *BOOKING_KEYS, _CALIBRATE, _DECORRELATION)
        if name not in _SET_BY_STUDY
    ]
    return f"Method {method!r} has no option {option!r}. {suggest(option, choices, most=40)}"
