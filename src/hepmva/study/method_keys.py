"""The part of a study's schema that books methods."""

# ruff: noqa: RUF012  (pydantic copies each default.)

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator

from hepmva.errors import HepmvaError
from hepmva.study.settings import Expression, Expressions, Settings, as_list

# The keys of [methods.NAME] that are no options of the method.
BOOKING_KEYS = ("method", "variables", "transforms", "categories", "tmva", "options", "tune")
CATEGORIES = "categories"

Names = Annotated[list[str], BeforeValidator(as_list)]


class Tuning(Settings):
    """The key ``tune``: the arguments of `Tuned`, which checks them. None is its default."""

    n_trials: Any = None
    time_budget: Any = None
    folds: Any = None
    metric: Any = None
    space: dict[str, Any] | None = None


class Booking(Settings):
    """A method and how to train it. The study holds it under a name of its own.

    Attributes:
        method: a registered name, a TMVA type, the class of ``estimator``, or `CATEGORIES`.
        tmva_options: the option string, if ``method`` is a TMVA type.
        estimator: an unfitted estimator that was given in Python.
        variables: those of the study's that it gets; all, if none are named.
        transforms: None stands for the study's.
        tune: how to search its options, inside each fold's training events.
        cut: the region of a category; None for all that is left.
    """

    method: str
    options: dict[str, Any] = {}
    tmva_options: str | None = None
    estimator: Any = None
    variables: Expressions = []
    transforms: Names | None = None
    tune: Tuning | None = None
    categories: list["Booking"] = []
    cut: Expression | None = None

    if TYPE_CHECKING:

        def __init__(self, **settings: Any) -> None: ...

    @property
    def parts(self) -> list["Booking"]:
        """The bookings that each stand for one estimator: its categories, or itself."""
        return self.categories or [self]


def read_bookings(methods: Any) -> dict[str, Booking]:
    """Return the bookings, by name, of a list of methods or of a table of them."""
    entries = methods.items() if isinstance(methods, Mapping) else map(_named, as_list(methods))
    pairs = list(entries)
    _check_names([name for name, _ in pairs])
    bookings = {}
    for name, entry in pairs:
        try:
            bookings[name] = _booking(name, entry)
        except HepmvaError as error:
            raise HepmvaError(f"{name}: {error}") from None
    return bookings


def _named(entry: Any) -> tuple[str, Any]:
    """Name an item of a list: ``"bdt"``, ``"BDT:NTrees=850"`` or an estimator."""
    if hasattr(entry, "fit"):
        return type(entry).__name__, entry
    if not isinstance(entry, str):
        raise HepmvaError("Give a list of method names, or a table [methods.NAME] each.")
    name, is_tmva, options = entry.partition(":")
    return name, {"tmva": name, "options": options} if is_tmva else {}


def _booking(name: str, entry: Any) -> Booking:
    if isinstance(entry, Booking):
        return entry
    if not isinstance(entry, Mapping) and not hasattr(entry, "fit"):
        raise HepmvaError(f"{entry!r} is no table of options, as in [methods.bdt].")
    keys = dict(entry) if isinstance(entry, Mapping) else {"method": entry}
    shared = {key: keys.pop(key) for key in ("variables", "transforms", "tune") if key in keys}
    if "tune" in shared:
        shared["tune"] = _tuning(shared["tune"])
    if CATEGORIES in keys:
        return _with_categories(as_list(keys.pop(CATEGORIES)), shared, keys)
    if "tmva" in keys:
        kind, options = keys.pop("tmva"), keys.pop("options", "")
        _refuse_others(keys, "Beside tmva, put every option into the text of options.")
        if not isinstance(kind, str) or not isinstance(options, str):
            raise HepmvaError('Give texts, as in tmva = "BDT" and options = "NTrees=850".')
        return Booking(method=kind, tmva_options=options, **shared)
    if "options" in keys:
        raise HepmvaError('options is for a TMVA option string. Add its type: tmva = "BDT".')
    method = keys.pop("method", name)
    if hasattr(method, "fit"):
        _refuse_others(keys, "Set an estimator's options on the estimator itself.")
        return Booking(method=type(method).__name__, estimator=method, **shared)
    return Booking(method=method, options=keys, **shared)


def _tuning(value: Any) -> Tuning | None:
    if isinstance(value, bool):
        return Tuning() if value else None
    if not isinstance(value, Mapping | Tuning | None):
        raise HepmvaError(f"tune is {value!r}. Give true, or a table such as {{n_trials = 40}}.")
    try:
        return Tuning(**value) if isinstance(value, Mapping) else value
    except HepmvaError as error:
        raise HepmvaError(f"In tune: {error}") from None


def _with_categories(entries: list[Any], shared: dict[str, Any], others: dict[str, Any]) -> Booking:
    _refuse_others(others, "Each category has its own method and options: move it there.")
    categories = []
    for entry in entries or [None]:
        if not isinstance(entry, Mapping) or not {"method", "tmva"} & set(entry):
            raise HepmvaError("Each category is a table with a cut and a method.")
        if CATEGORIES in entry:
            raise HepmvaError("A category cannot have categories. Join the cuts with &&.")
        keys = shared | dict(entry)
        cut = keys.pop("cut", None)
        categories.append(Booking(**dict(_booking("", keys)) | {"cut": cut}))
    return Booking(method=CATEGORIES, categories=categories)


def _refuse_others(keys: Mapping[str, Any], cure: str) -> None:
    if keys:
        raise HepmvaError(f"The key {next(iter(keys))!r} has no place here. {cure}")


def _check_names(names: list[Any]) -> None:
    """A name becomes that of a file, also where file names ignore case."""
    seen = set()
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w.+-]{0,99}", name, re.ASCII):
            raise HepmvaError(
                f"{name!r} cannot name a method. Use letters, digits and _ . + -, and put options "
                "in the study file, under [methods.NAME]."
            )
        if name.lower() in seen:
            raise HepmvaError(
                f"{name!r} is booked twice. In a study file, give the second a name of its own: "
                f'[methods.other] with method = "{name}".'
            )
        seen.add(name.lower())
