"""What a fitted model does in the plane of two variables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from contourpy import contour_generator
from numpy.typing import ArrayLike, NDArray

from hepmva.diagnostics.trials import checked_events
from hepmva.errors import HepmvaError, suggest
from hepmva.methods.base import Estimator, class_columns
from hepmva.methods.events import Events
from hepmva.models.form import Floats, Inputs
from hepmva.pictures import Curves, Displayed, Series

_GRID, _FINE_GRID = 48, 160
_N_STAND_INS, _MOST_POINTS = 96, 1600
_TAIL, _ODDS = 0.005, 4
_MOST_CELLS = 2**22  # Numbers in a matrix that is scored at once.
_N_LEVELS = 7  # With so many, the legend stands beside the lines and not on them.
_BLACK = -1


@dataclass(frozen=True, eq=False)
class DecisionMap(Displayed):
    """A model's outputs on a grid, averaged over its other variables.

    Attributes:
        variables: the names of the two axes.
        x, y: the grid.
        scores: ``(y, x, outputs)``: each class's probability in an even mix, or each target.
        outputs: the names of the classes or targets.
        points: for each class, some of its events as ``(n, 2)``. A regression has none.
        is_exact: whether the model has no other variables.
    """

    variables: tuple[str, str]
    x: Floats
    y: Floats
    scores: Floats
    outputs: Sequence[str]
    points: Sequence[Floats]
    is_exact: bool

    def picture(self, title: str = "Decision boundary", target: int = 0) -> Curves:
        """Return the plot, to draw with `hepmva.report.draw`."""
        if self.points:
            series = self._class_series()
            caption = "On the solid line the most probable class changes, in an even mix of the "
            caption += "classes. The points are events, drawn by weight."
        else:
            values = self.scores[..., target]
            levels = np.unique(np.quantile(values, np.linspace(0.05, 0.95, _N_LEVELS)))
            series = [Series(f"{level:.3g}", *self._contour(values, level)) for level in levels]
            caption = f"Lines along which the predicted {self.outputs[target]} is constant."
        if not self.is_exact:
            caption += " The score is averaged over the other variables, as if they were "
            caption += "independent of these two."
        return Curves(
            title=title,
            caption=caption,
            x_label=self.variables[0],
            y_label=self.variables[1],
            series=series,
            x_range=(self.x[0], self.x[-1]),
            y_range=(self.y[0], self.y[-1]),
        )

    def _class_series(self) -> list[Series]:
        n_classes = len(self.outputs)
        order = (1, 0) if n_classes == 2 else range(n_classes)  # The signal comes first.
        series = [
            Series(
                self.outputs[at],
                self.points[at][:, 0],
                self.points[at][:, 1],
                "points",
                colour=colour,
            )
            for colour, at in enumerate(order)
        ]
        for at in range(1, n_classes):  # Every boundary has a class besides the first on one side.
            lead = self.scores[..., at] - np.delete(self.scores, at, axis=2).max(axis=2)
            series.append(Series("", *self._contour(lead, 0), colour=_BLACK))
        if n_classes == 2:
            for colour, level in enumerate([_ODDS / (1 + _ODDS), 1 / (1 + _ODDS)]):
                x, y = self._contour(self.scores[..., 1], level)
                series.append(
                    Series(f"score {level}" if len(x) else "", x, y, "dashed", None, colour)
                )
        return series

    def _contour(self, values: Floats, level: float) -> tuple[Floats, Floats]:
        """Return the lines at a level as one, with NaN between them."""
        finder: Any = contour_generator(self.x, self.y, values, line_type="ChunkCombinedNan")
        line = finder.lines(level)[0][0]
        return (np.empty(0), np.empty(0)) if line is None else (line[:, 0], line[:, 1])


def decision_boundary(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    variables: Sequence[str | int] = (0, 1),
) -> DecisionMap:
    """Map a fitted hepmva estimator in the plane of two ``variables``, by name or by position.

    The events give the range of the plane, the points, and the values of the other variables.
    """
    if not isinstance(estimator, Estimator) or not hasattr(estimator, "form_"):
        raise HepmvaError("Give a hepmva classifier or regressor that has been fitted.")
    names = estimator._variable_names()
    events = checked_events(estimator, estimator._matrix(X), y, sample_weight, None, names)
    events.categorical[list(estimator.categories_)] = True
    outputs = [f"target {at}" for at in range(events.y[0].size)]
    if events.n_classes:
        outputs = [str(label) for label in estimator.classes_]
        if events.n_classes != len(outputs):
            raise HepmvaError(f"Give events of all the model's classes: {', '.join(outputs)}.")
    priors = getattr(estimator, "class_prior_", None)
    return decision_map(estimator.form_.predict, events, plane(events, variables), outputs, priors)


def plane(events: Events, variables: Sequence[str | int]) -> tuple[int, int]:
    """Return the columns of two variables, or raise if they span no plane."""
    names = [events.name(column) for column in range(events.X.shape[1])]
    columns = []
    for variable in variables:
        is_position = isinstance(variable, int | np.integer) and 0 <= variable < len(names)
        if not is_position and variable not in names:
            raise HepmvaError(f"There is no variable {variable!r}. {suggest(str(variable), names)}")
        column = int(variable) if is_position else names.index(str(variable))
        values = events.X[:, column]
        values = values[np.isfinite(values)]
        if events.categorical[column] or not len(values) or np.ptp(values) == 0:
            raise HepmvaError(f"{names[column]} has no range of numbers to draw. Choose another.")
        columns.append(column)
    if len(columns) != 2 or columns[0] == columns[1]:
        raise HepmvaError(f"A boundary needs two different variables, and not {list(variables)}.")
    return columns[0], columns[1]


def decision_map(
    predict: Callable[[Inputs], Floats],
    events: Events,
    columns: tuple[int, int],
    outputs: Sequence[str],
    priors: Floats | None,
    is_exact: bool = False,
) -> DecisionMap:
    """Return the map of a model that was trained on classes in the mix ``priors``."""
    is_exact = is_exact or events.X.shape[1] == 2
    random = np.random.default_rng(0)
    classes = [np.flatnonzero(events.y == at) for at in range(events.n_classes)]
    parts = classes or [np.arange(len(events))]
    x, y = (_axis(events.X[:, at], _FINE_GRID if is_exact else _GRID) for at in columns)
    grid = np.column_stack([axis.ravel() for axis in np.meshgrid(x, y)])
    rows, shares = np.zeros(1, np.intp), np.ones(1)
    if not is_exact:
        rows, shares = _stand_ins(events.weights, parts, random)
    scores = np.zeros((len(grid), len(outputs)))
    step = max(1, _MOST_CELLS // (len(rows) * events.X.shape[1]))
    for start in range(0, len(grid), step):
        places = grid[start : start + step]
        matrix = np.tile(events.X[rows], (len(places), 1))
        matrix[:, columns] = np.repeat(places, len(rows), axis=0)
        found = predict(matrix)
        if priors is not None:
            found = class_columns(found) / priors
            found /= found.sum(axis=1, keepdims=True)
        scores[start : start + step] = shares @ found.reshape(len(places), len(rows), -1)
    n_points = max(_MOST_POINTS // len(parts), 210)
    drawn = [_drawn(part, events.weights[part].clip(0), n_points, random) for part in classes]
    points = [events.X[np.unique(part)[:, None], columns].astype(np.float64) for part in drawn]
    names = events.name(columns[0]), events.name(columns[1])
    return DecisionMap(names, x, y, scores.reshape(len(y), len(x), -1), outputs, points, is_exact)


def _axis(values: NDArray, n_points: int) -> Floats:
    values = values[np.isfinite(values)].astype(np.float64)
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL])
    if low == high:
        low, high = values.min(), values.max()
    margin = 0.04 * (high - low)
    return np.linspace(low - margin, high + margin, n_points)


def _stand_ins(
    weights: Floats, parts: Sequence[NDArray], random: np.random.Generator
) -> tuple[NDArray, Floats]:
    """Return a few rows, and signed shares with which they stand for an even mix of the parts."""
    rows, shares = [], []
    for part in parts:
        for sign in (1, -1):
            sizes = (sign * weights[part]).clip(0)
            if sizes.any():
                count = int(
                    np.ceil(_N_STAND_INS / len(parts) * sizes.sum() / abs(weights[part]).sum())
                )
                rows.append(_drawn(part, sizes, count, random))
                shares.append(np.full(count, sign * sizes.sum() / weights[part].sum() / count))
    return np.concatenate(rows), np.concatenate(shares) / len(parts)


def _drawn(rows: NDArray, sizes: Floats, count: int, random: np.random.Generator) -> NDArray:
    return random.choice(rows, count, p=sizes / sizes.sum())
