"""The named transforms. Each is fitted to all classes together, with the training weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from hepmva.errors import HepmvaError, suggest
from hepmva.methods.columns import Labels
from hepmva.methods.events import Events, effective_size
from hepmva.methods.linear.gaussians import LEAST_VARIANCE
from hepmva.methods.moments import cancelled_variable, prepared_moments, summarise
from hepmva.methods.preparation import fit_preparation, output_names
from hepmva.methods.ranks import sorted_values
from hepmva.methods.transforms.pca import components
from hepmva.metrics.weighted import rising
from hepmva.models.form import Floats, Form
from hepmva.models.linear import Linear
from hepmva.models.piecewise import Curve, Piecewise
from hepmva.models.pipeline import pipeline
from hepmva.models.preparation import NUMBER, Preparation

# The cumulative weights at which knots are put: evenly, and further out evenly in Gaussian σ.
_LEVELS = np.union1d(np.linspace(0, 1, 129), ndtr(np.linspace(-5, 5, 81)))


@dataclass(frozen=True)
class Step:
    """A fitted transform. One that mixes the variables begins with a ``preparation``."""

    name: str
    form: Form
    categorical: NDArray[np.bool_]  # Of its outputs.
    preparation: Preparation | None = None

    def renamed(self, variables: Sequence[str], labels: Labels) -> list[str]:
        """Name the outputs, so that nobody takes a cut on one for a cut on the input."""
        if self.preparation is None:
            names, changed = list(variables), ~self.categorical
        else:
            names = output_names(self.preparation, variables, labels)
            changed = self.preparation.roles == NUMBER
        for count, place in enumerate(np.flatnonzero(changed), start=1):
            names[place] = f"PC{count}" if self.name == "pca" else f"{self.name}({names[place]})"
        return names


def standardise(events: Events) -> Step:
    """Mean 0 and standard deviation 1."""
    summary = summarise(events)
    lines = zip(summary.means, summary.means + summary.widths, strict=True)
    return _each_variable("standardise", events, [(knots, (0, 1), True) for knots in lines])


def normalise(events: Events) -> Step:
    """The training range becomes -1 to 1."""
    finite = (column[np.isfinite(column)] for column in events.X.T)
    ranges = [(values.min(), values.max()) if len(values) else () for values in finite]
    return _each_variable("normalise", events, [(knots, (-1, 1), True) for knots in ranges])


def flatten(events: Events) -> Step:
    """Uniform between 0 and 1."""
    curves = [(*_cumulative(events, column), False) for column in range(events.X.shape[1])]
    return _each_variable("flatten", events, curves)


def gaussianise(events: Events) -> Step:
    """A unit Gaussian."""
    flat = (_cumulative(events, column) for column in range(events.X.shape[1]))
    return _each_variable("gaussianise", events, [(x, ndtri(below), False) for x, below in flat])


def decorrelate(events: Events) -> Step:
    """Unit covariance, by the symmetric square root, which keeps each output near its input."""

    def inverse_root(covariance: Floats) -> Floats:
        variances, axes = components(covariance)
        sizes = np.abs(variances)
        # A direction that never varies is left out: scaling it up would only amplify rounding.
        return axes / np.sqrt(np.where(sizes > LEAST_VARIANCE, sizes, np.inf)) @ axes.T

    return _mixed("decorrelate", events, inverse_root)


def pca(events: Events) -> Step:
    """The principal components of the standardised variables, by falling variance."""
    return _mixed("pca", events, lambda covariance: components(covariance)[1])


TRANSFORMS = {
    fit.__name__: fit for fit in (standardise, normalise, decorrelate, pca, gaussianise, flatten)
}


def find_transform(name: str) -> Callable[[Events], Step]:
    """Return the function that fits a transform, whose name may end in -ise or -ize."""
    key = str(name).lower().replace("ize", "ise")
    if key not in TRANSFORMS:
        raise HepmvaError(f"There is no transform {name!r}. {suggest(str(name), TRANSFORMS)}")
    return TRANSFORMS[key]


def one_hot(events: Events) -> Step:
    """Spread categories over columns, for a method that cannot be told which they are."""
    return _mixed("standardise", events, lambda covariance: np.eye(len(covariance)))


def transformed(events: Events, step: Step, labels: Labels, n_jobs: int | None) -> Events:
    """Return the events as the next step or the method gets them."""
    X = step.form.predict(events.X, n_jobs).reshape(len(events), -1)
    names = step.renamed([events.name(column) for column in range(events.X.shape[1])], labels)
    return replace(events, X=X, categorical=step.categorical, names=tuple(names))


def _each_variable(name: str, events: Events, curves: Sequence[tuple]) -> Step:
    """Join (knots, values, extends) per column. Categories and constants pass unchanged."""
    outputs = [
        Curve(column, np.array(knots, np.float64), values, extends=extends)
        if len(knots) > 1 and knots[0] < knots[-1] and not events.categorical[column]
        else Curve(column, (0.0, 1.0), (0.0, 1.0), extends=True)
        for column, (knots, values, extends) in enumerate(curves)
    ]
    return Step(name, Piecewise.of(len(curves), outputs), events.categorical)


def _mixed(name: str, events: Events, matrix_for: Callable[[Floats], Floats]) -> Step:
    """Mix the prepared numbers by ``matrix_for(covariance)``. Flags and categories stay apart."""
    preparation = fit_preparation(events)
    _, covariance = prepared_moments(preparation, events)
    numbers = np.ix_(*[preparation.roles == NUMBER] * 2)
    matrix = np.eye(len(covariance))
    if covariance[numbers].size:
        matrix[numbers] = matrix_for(covariance[numbers])
    form = pipeline(preparation, Linear(len(matrix), matrix, np.zeros(len(matrix))))
    return Step(name, form, np.zeros(len(matrix), bool), preparation)


def _cumulative(events: Events, column: int) -> tuple[Floats, Floats]:
    """Return knots, and the share of the weight below each. Equal values stand at their middle."""
    rows, values, starts = sorted_values(events.X[:, column])
    if len(values) < 2 or events.categorical[column]:
        return np.empty(0), np.empty(0)
    weights = np.add.reduceat(events.weights[rows], starts)
    if weights.sum() <= 0:
        raise cancelled_variable(events.name(column), "a sum of zero or less")
    half_event = 0.5 / max(effective_size(events.weights[rows]), len(values), 2)
    below = rising(np.cumsum(weights) - weights / 2) / weights.sum()
    below = np.clip(below, half_event, 1 - half_event)
    above = np.searchsorted(below, _LEVELS)
    # The values on both sides of a level: a spike then gets a knot, and so do its neighbours.
    knots = np.unique(np.clip(np.r_[above - 1, above], 0, len(values) - 1))
    return values[knots], below[knots]
