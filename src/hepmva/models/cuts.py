"""Rectangular cuts: a ladder of boxes that gives a score, and the one best selection."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel
from hepmva.compute.threads import for_row_ranges
from hepmva.models.arrays import adopt, checked_rows, require
from hepmva.models.cut_text import Operand, all_of, any_of
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.recipe import Recipe

_BLOCK = 512


@dataclass(frozen=True, eq=False)
class Boxes(Form):
    """A list of boxes. ``predict`` gives 1 for an event inside any of them, and otherwise 0.

    Attributes:
        lower, upper: ``(n_boxes, n_inputs)``. Inside is ``lower < x <= upper``; NaN is no bound.
        keeps_missing: ``(n_boxes, n_inputs)``, whether a missing value counts as inside.
        categories: per input, None or its categories. The bounds then apply to a category's
            place in this list, and a category that is not listed is missing.
    """

    lower: Floats
    upper: Floats
    keeps_missing: NDArray[np.bool_]
    categories: tuple[Floats | None, ...]

    def __post_init__(self) -> None:
        for field, kind in (("lower", "f"), ("upper", "f"), ("keeps_missing", "b")):
            array = getattr(self, field)
            require(self, _is_array(array, kind, 2), f"{field} is no table")
            fits = array.shape == (len(self.lower), self.n_inputs)
            require(self, fits, f"{field} has shape {array.shape}")
        fits = isinstance(self.categories, tuple) and len(self.categories) == self.n_inputs
        fits = fits and all(c is None or _is_array(c, "f", 1) for c in self.categories)
        require(self, fits, "its categories are not one list per input")

    def __len__(self) -> int:
        return len(self.lower)

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return (self.first_box(X, n_jobs) < len(self)).astype(np.float64)

    def first_box(self, X: Inputs, n_jobs: int | None = None) -> NDArray[np.int64]:
        """Return the number of the first box that holds each event, or ``len(self)``."""
        checked_rows(self, X[:0])
        is_cut = self._is_cut()
        used = np.flatnonzero(is_cut.any(axis=0))
        box, column = np.nonzero(is_cut[:, used])
        starts = np.searchsorted(box, np.arange(len(self) + 1))
        lower, upper, keeps_missing = (
            array[box, used[column]].astype(np.float64)
            for array in (self.lower, self.upper, self.keeps_missing)
        )
        cuts = (starts, column.copy(), lower, upper, keeps_missing != 0)
        first = np.empty(len(X), np.int64)

        def search(start: int, stop: int) -> None:
            for begin in range(start, stop, 16 * _BLOCK):
                rows = slice(begin, min(begin + 16 * _BLOCK, stop))
                _first_box(self._columns(X[rows], used), *cuts, first[rows])

        for_row_ranges(search, len(X), n_jobs)
        return first

    def expression(self, recipe: Recipe) -> str:
        """Return a ROOT expression in the recipe's columns, true for the events inside any box."""
        return any_of(all_of(cuts.values()) for cuts in self.cut_texts(recipe))

    def cut_texts(self, recipe: Recipe) -> list[dict[int, str]]:
        """Return for each box its cuts as ROOT expressions, by the input's position."""
        texts: list[dict[int, str]] = [{} for _ in range(len(self))]
        for box, position in np.argwhere(self._is_cut()).tolist():
            lower, upper = self.lower[box, position], self.upper[box, position]
            keeps_missing, listed = self.keeps_missing[box, position], self.categories[position]
            variable = recipe.variables[position]
            operand = Operand(variable, recipe.missing, keeps_missing or len(self) > 1)
            if listed is None:
                texts[box][position] = operand.between(lower, upper, keeps_missing)
            else:
                places = np.arange(len(listed))
                fails = (places <= lower) | (places > upper)
                write = operand.not_among if keeps_missing else operand.among
                texts[box][position] = write(np.sort(listed[fails == keeps_missing]))
        return texts

    def _is_cut(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.lower) | ~np.isnan(self.upper) | ~self.keeps_missing

    def _columns(self, X: Inputs, used: NDArray[np.intp]) -> Floats:
        columns = np.empty((len(used), len(X)))
        for column, position in zip(columns, used, strict=True):
            values, listed = X[:, position], self.categories[position]
            column[:] = values if listed is None else category_ranks(values, listed)
        return columns


@dataclass(frozen=True, eq=False)
class Cuts(Form):
    """Scores an event by the tightest box that holds it. The extra ``selected`` is the best cut.

    Attributes:
        ladder: boxes, tightest first.
        scores: one per box, and a last one for the events in none.
        selection: the best selection.
    """

    ladder: Boxes
    scores: Floats
    selection: Boxes

    def __post_init__(self) -> None:
        parts = (self.ladder, self.selection)
        fit = all(isinstance(part, Boxes) and part.n_inputs == self.n_inputs for part in parts)
        require(self, fit, f"it does not consist of boxes in {self.n_inputs} inputs")
        adopt(self, "scores", np.float64, len(self.ladder) + 1)

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return self.scores[self.ladder.first_box(X, n_jobs)]

    def extras(self, X: Inputs, n_jobs: int | None = None) -> dict[str, NDArray]:
        return {"selected": self.selection.predict(X, n_jobs) > 0}


def category_ranks(values: Inputs, categories: Floats) -> Floats:
    """Return each value's place among ``categories``, or NaN if it is not one of them."""
    order = np.argsort(categories)
    found = np.searchsorted(categories[order], values)
    is_listed = np.r_[categories[order], np.nan][found] == values
    return np.where(is_listed, np.r_[order, 0][found], np.nan)


def _is_array(value: object, kind: str, n_dimensions: int) -> bool:
    return isinstance(value, np.ndarray) and (value.dtype.kind, value.ndim) == (kind, n_dimensions)


@kernel
def _first_box(
    columns: Floats,
    box_starts: NDArray[np.intp],
    cut_columns: NDArray[np.intp],
    lowers: Floats,
    uppers: Floats,
    keeps_missing: NDArray[np.bool_],
    first: NDArray[np.int64],
) -> None:
    n_boxes = len(box_starts) - 1
    box_or_none = np.empty(_BLOCK, np.int64)
    for start in range(0, len(first), _BLOCK):
        best = first[start : start + _BLOCK]
        best[:] = n_boxes
        for box in range(n_boxes):
            box_or_none[:] = box
            for cut in range(box_starts[box], box_starts[box + 1]):
                values = columns[cut_columns[cut], start : start + _BLOCK]
                lower, upper, drops_missing = lowers[cut], uppers[cut], not keeps_missing[cut]
                for row in range(len(values)):
                    value = values[row]
                    fails = (value <= lower) | (value > upper) | (drops_missing & (value != value))
                    box_or_none[row] = n_boxes if fails else box_or_none[row]
            for row in range(len(best)):
                best[row] = min(best[row], box_or_none[row])
