"""How alike a set of events is, in its targets and in its inputs, from sums over the events."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hepmva.compute.jit import inline, lean_kernel
from hepmva.methods.events import Events
from hepmva.methods.trees.rules.slopes import find_slopes
from hepmva.methods.trees.targets import centre_and_width
from hepmva.models.form import Floats

# The columns of the sums. After these come Σw·target for each target, Σw where each is known,
# and Σw·input for each input.
_WEIGHT, _SQUARE, _KNOWN, _TARGET_SQUARES, _INPUT_SQUARES, _FIRST_TARGET = range(6)

_CLIPPED_TAIL = 0.005
_MOST_CATEGORIES = 16
_LEAST_DISPERSION = 1e-4  # Among rules that are this exact, the largest wins.
_BURDEN = 0.25  # How much it counts that taking a rule's events leaves the rest more varied.
_CAUTION = 3.0  # A search finds small sets that are alike by chance, by about this / √events.
_DISTINCTNESS = 0.75  # At 1, only the gain over the default rule would count; at 0, only tightness.


class Demands(NamedTuple):
    """What makes a rule good, and the least number of effective events that it must cover."""

    n_targets: int
    target_weight: float
    coverage_weight: float
    least_size: float


@dataclass(frozen=True)
class Space:
    """The coordinates in which events are compared.

    Attributes:
        targets: ``(events, targets)``, scaled to a summed variance of one; NaN where missing.
        inputs: scaled likewise, with tails clipped, categories as flags and missing ones central.
        terms: ``(events, sums)``, what each event adds to the sums of a set.
    """

    targets: Floats
    inputs: Floats
    terms: Floats

    @classmethod
    def of(cls, events: Events) -> Self:
        weights, n_targets = events.weights, events.y.shape[1]
        centres, widths = centre_and_width(events.y, weights)
        targets = (events.y - centres) / (widths * np.sqrt(n_targets))
        inputs, known, filled = (
            _input_coordinates(events),
            ~np.isnan(targets),
            np.nan_to_num(targets),
        )
        squares = [np.square(values).sum(axis=1) for values in (filled, inputs)]
        terms = np.column_stack(
            [np.ones(len(events)), weights, known.mean(axis=1), *squares, filled, known, inputs]
        )
        return cls(targets, inputs, np.ascontiguousarray(terms * weights[:, None]))


@inline
def dispersions(sums: Floats, n_targets: int) -> tuple[float, float]:
    """Return a set's variance in the targets and in the inputs, as shares of the sample's."""
    of_targets, of_inputs = sums[_TARGET_SQUARES], sums[_INPUT_SQUARES]
    least = 1e-9 * sums[_WEIGHT]  # Sums found by subtraction are not exactly zero.
    for target in range(_FIRST_TARGET, _FIRST_TARGET + n_targets):
        if sums[target + n_targets] > least:
            of_targets -= sums[target] ** 2 / sums[target + n_targets]
    for column in range(_FIRST_TARGET + 2 * n_targets, len(sums)):
        of_inputs -= sums[column] ** 2 / sums[_WEIGHT]
    of_targets = of_targets / sums[_KNOWN] if sums[_KNOWN] > least else 1.0
    return max(of_targets, 0.0), max(of_inputs / sums[_WEIGHT], 0.0)


@inline
def _distances(sums: Floats, others: Floats, n_targets: int) -> tuple[float, float]:
    """Return the squared distance between two sets' means, in the targets and in the inputs."""
    of_targets = of_inputs = 0.0
    for target in range(_FIRST_TARGET, _FIRST_TARGET + n_targets):
        known = target + n_targets
        if sums[known] > 1e-9 * sums[_WEIGHT]:
            of_targets += (sums[target] / sums[known] - others[target] / others[known]) ** 2
    for column in range(_FIRST_TARGET + 2 * n_targets, len(sums)):
        of_inputs += (sums[column] / sums[_WEIGHT] - others[column] / others[_WEIGHT]) ** 2
    return of_targets, of_inputs


@lean_kernel
def quality(sums: Floats, uncovered: Floats, most_weight: float, demands: Demands) -> float:
    """Return the merit of a rule with these sums, or -inf if it covers too little or too much.

    It counts to stand apart from all ``uncovered`` events: rules that took the middle first would
    leave opposite extremes to the default rule.
    """
    weight, share = sums[_WEIGHT], demands.target_weight
    size = min(weight, weight**2 / sums[_SQUARE])
    if not (size >= demands.least_size and weight <= most_weight and sums[_KNOWN] > 1e-9 * weight):
        return -np.inf
    of_targets, of_inputs = dispersions(sums, demands.n_targets)
    dispersion = share * of_targets + (1 - share) * of_inputs + _LEAST_DISPERSION
    of_targets, of_inputs = _distances(sums, uncovered, demands.n_targets)
    distance = share * of_targets + (1 - share) * of_inputs
    of_targets, of_inputs = dispersions(uncovered, demands.n_targets)
    before = share * of_targets + (1 - share) * of_inputs
    dispersion += _BURDEN * max(before - dispersion - distance, 0.0)
    chance = _CAUTION / np.sqrt(size * sums[_KNOWN] / weight)
    reward = demands.coverage_weight * np.log(weight)
    return reward + _DISTINCTNESS * np.log(dispersion + distance) - np.log(dispersion) - chance


def _input_coordinates(events: Events) -> Floats:
    columns, weights = events.X.T.astype(np.float64), events.weights
    slopes = find_slopes(
        columns, np.flatnonzero(~events.categorical).tolist(), weights, _CLIPPED_TAIL
    )
    blocks = [slope.values(columns)[:, None] / slope.width for slope in slopes]
    for codes in columns[events.categorical]:
        known, counts = np.unique(codes, return_counts=True)
        flags = codes[:, None] == known[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]
        shares = weights @ flags / weights.sum()
        if (variance := shares @ (1 - shares)) > 1e-12:
            blocks.append((flags - shares) / np.sqrt(variance))
    return np.hstack([np.empty((len(events), 0)), *blocks]) / np.sqrt(len(blocks) or 1)
