"""Copies of any estimator: with other options, or trained on events that are already checked."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from hepmva.errors import HepmvaError, suggest
from hepmva.methods.events import Events
from hepmva.methods.guests import as_estimator
from hepmva.models.layout import Block


def fitted_copy(
    estimator: Any,
    events: Events,
    n_jobs: int | None = None,
    blocks: Sequence[Block] = (),
    y: NDArray | None = None,
) -> Any:
    """Return a copy that is trained on the events. ``y`` stands in for their class numbers."""
    method = as_estimator(estimator)
    categorical = np.flatnonzero(events.categorical).tolist()
    settings = {"n_jobs": n_jobs, "categorical_features": categorical}
    known = method.get_params(deep=False)
    method.set_params(**{key: it for key, it in settings.items() if it and key in known})
    if y is None:
        y = events.y[:, 0] if events.y.shape[1:] == (1,) else events.y
    further = {"blocks": blocks} if has_fit_parameter(method, "blocks") else {}
    return method.fit(events.X, y, events.weights, events.groups, events.names, **further)


def with_option(estimator: Any, option: str, value: Any) -> Any:
    """Return a checked copy with an option changed, behind any transforms or other wrappers."""
    changed = clone(estimator)
    found = [changed] if option in changed.get_params() else list(owners(changed, [option]))
    if not found:
        names = {name for part in _parts(changed) for name in part.get_params(deep=False)}
        raise HepmvaError(
            f"There is no option {option!r}. {suggest(option, sorted(names), most=40)}"
        )
    for owner in found:
        owner.set_params(**{option: value})
    changed.check_options()
    return changed


def owners(estimator: Any, options: Collection[str]) -> Iterator[Any]:
    """Yield the estimator if it has any of the options, or else those inside it that have."""
    own = estimator.get_params(deep=False)
    if any(option in own for option in options):
        yield estimator
    else:
        for inner in _estimators_in(list(own.values())):
            yield from owners(inner, options)


def _parts(estimator: Any) -> Iterator[Any]:
    yield estimator
    for inner in _estimators_in(list(estimator.get_params(deep=False).values())):
        yield from _parts(inner)


def _estimators_in(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _estimators_in(item)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        yield value
