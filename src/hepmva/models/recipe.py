"""Named columns to rows. Training and applying both come through here, so they cannot differ.

To train::

    recipe = Recipe(variables, cut, missing, folds)
    chunks = [recipe.rows(columns, n, first, weight=w).passing() for ...]  # Read recipe.columns(w).
    rows = Rows.concatenate(chunks)
    recipe = recipe.learn(rows)
    X = recipe.matrix(rows.values)  # Form k trains on X[rows.folds != k].
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError
from hepmva.expressions import Expression, parse, passes
from hepmva.expressions.evaluation import Chunk
from hepmva.expressions.operators import is_text
from hepmva.expressions.values import Collection, Values, shared_collection, without_markers
from hepmva.models.folds import FoldRule, Folds, Keys, event_keys, input_keys, summed_keys
from hepmva.models.form import Inputs
from hepmva.models.layout import regular_shape
from hepmva.models.rows import Rows


@dataclass(frozen=True)
class Variable:
    """One input of a model.

    Attributes:
        missing: declared markers. They count as missing in the columns read and in the result.
        spikes: those of `USUAL_MARKERS` that were found in the result. Unlike anything else that
            changes values, they may be set after the rows have been read.
        labels: for text, the labels seen in training. A label's code is its position.
    """

    expression: Expression
    missing: tuple[float, ...] = ()
    spikes: tuple[float, ...] = ()
    labels: tuple[str, ...] | None = None

    @property
    def name(self) -> str:
        return self.expression.name

    def numbers(self, values: NDArray) -> NDArray:
        """Return what a form gets for these values: spikes and unseen labels are NaN."""
        if self.labels is None:
            if is_text(values) and any(text is not None for text in values):
                example = next(text for text in values if text is not None)
                raise HepmvaError(
                    f"{self.name!r} holds text, such as {example[:40]!r}, but the model was "
                    "trained on numbers there. Convert the column."
                )
            numbers = values.astype(np.float32) if is_text(values) else values
            return without_markers(numbers, self.spikes)
        code_of = {label: code for code, label in enumerate(self.labels)}
        texts = self.texts(values)
        known = {label.strip().casefold(): label for label in self.labels}
        for text in set(texts.tolist()) - {None, *self.labels}:
            if (label := known.get(str(text).strip().casefold())) is not None:
                raise HepmvaError(
                    f"{self.name!r} holds {text!r}, but the model was trained on {label!r}. Spell "
                    "them alike, or clearly apart."
                )
        return np.array([code_of.get(text, np.nan) for text in texts], np.float32)

    def texts(self, values: NDArray) -> NDArray:
        """Return labels for a variable that has them, also where a file stores them as numbers."""
        if self.labels is None or is_text(values):
            return values
        label_of = {as_number(label): label for label in self.labels}
        if set(label_of) == {None} and not np.isnan(values).all():
            raise HepmvaError(
                f"{self.name!r} holds numbers, but the model was trained on labels there, such as "
                f"{self.labels[0]!r}. Give the labels."
            )
        return np.array([label_of.get(number) for number in values.tolist()], object)


@dataclass(frozen=True)
class Recipe:
    """How a table's columns become rows: one per event, or per object if a variable is a list.

    Attributes:
        cut: which events, or objects, the model is meant for.
        missing: markers that count as missing in every column and variable.
        per_object: whether the training rows were objects. `learn` sets it.
        images: each image's column, followed by its shape. Its pixels are among the variables.
        event_shape: if training took an array of images or padded lists, the shape of one.
        hypothesis: the variable that is a parameter of the signal, and not a property of events.
    """

    variables: tuple[Variable, ...]
    cut: Expression | None = None
    missing: tuple[float, ...] = ()
    folds: FoldRule = field(default_factory=FoldRule)
    per_object: bool | None = None
    images: tuple[tuple[str | int, ...], ...] = ()
    event_shape: tuple[int, ...] = ()
    hypothesis: str | None = None

    def __post_init__(self) -> None:
        if not self.variables:
            raise HepmvaError("There are no variables. Give at least one.")

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @cached_property
    def marked(self) -> dict[tuple[float, ...] | int, list[int]]:
        """The positions of the variables that have markers, by them; or labels, by their number."""
        groups: dict[tuple[float, ...] | int, list[int]] = {}
        for position, v in enumerate(self.variables):
            kind = self.missing + v.missing + v.spikes if v.labels is None else len(v.labels)
            if kind != ():
                groups.setdefault(kind, []).append(position)
        return groups

    def chunk_rows(self, usual: int) -> int:
        """Return how many events to read at a time: fewer if they have images' many variables."""
        return min(usual, max(2**24 // len(self.variables), 1))

    def at(self, value: float | str) -> "Recipe":
        """Return the recipe in which the hypothesis is this number, or this expression."""
        if self.hypothesis is None:
            raise HepmvaError("This model has no hypothesis to set.")
        given = parse(f"{self.hypothesis} := {value}")
        variables = (
            replace(v, expression=given) if v.name == given.name else v for v in self.variables
        )
        return replace(self, variables=tuple(variables))

    def columns(
        self, *others: Expression | None, rename: Mapping[str, str] | None = None
    ) -> list[str]:
        """Return the columns to read for `rows`, given the other expressions that it will get."""
        inputs = [variable.expression for variable in self.variables]
        varied = [(rename or {}).get(name, name) for name in _needed([*inputs, self.cut, *others])]
        nominal = _needed([*self.folds.expressions, *(() if self.folds.key else inputs)])
        return list(dict.fromkeys([*varied, *nominal]))

    def rows(
        self,
        columns: Mapping[str, Any],
        n_events: int,
        first_entry: int = 0,
        *,
        weight: Expression | None = None,
        extras: Mapping[str, Expression] | None = None,
        extra_cut: Expression | None = None,
        rename: Mapping[str, str] | None = None,
        with_keys: bool = True,
    ) -> Rows:
        """Evaluate a chunk of events. No row is dropped: `Rows.passed` says which pass the cuts.

        Without an event key, keys are a hash of all variables, so settle their list beforehand.

        Args:
            weight: evaluated for the same rows. Markers never apply to it.
            extras: targets, spectators or further cuts for the same rows, by any name.
            extra_cut: a cut that only this sample has.
            rename: the varied column to read for each nominal name. Folds stay the nominal ones.
            with_keys: if false, keys are left at zero unless the folds depend on them.
        """
        nominal = Chunk(columns, n_events, first_entry)
        chunk = Chunk(columns, n_events, first_entry, rename) if rename else nominal
        values, objects = self._inputs(chunk)

        def per_row(expression: Expression, markers: Sequence[float]) -> NDArray:
            result = expression.values(chunk, markers)
            if result.collection is not None and objects is None:
                raise HepmvaError(
                    f"{expression.text!r} has a value per object, but the variables have one per "
                    "event. Take one object with [0], or reduce it with Sum$(...) or Max$(...)."
                )
            shared_collection([objects, result.collection])
            return result.spread(objects, n_events)

        passed = np.ones(len(values[0]), bool)
        for cut in filter(None, (self.cut, extra_cut)):
            passed &= passes(per_row(cut, self.missing))
        if not with_keys and (self.folds.expression is not None or not self.folds.divides):
            keys = np.zeros(len(passed), np.uint64)
        elif self.folds.key:
            parts = [_per_event(part, nominal).spread(None, n_events) for part in self.folds.key]
            keys = event_keys(parts, [part.name for part in self.folds.key])
            keys = Values(keys).spread(objects, n_events)
        else:
            keys = self._hashed(*(self._inputs(nominal) if rename else (values, objects)), objects)
        return Rows(
            values=tuple(values),
            passed=passed,
            entries=first_entry + (np.arange(n_events) if objects is None else objects.events),
            keys=keys,
            folds=self._folds(keys, nominal, objects),
            weights=None if weight is None else _weights(per_row(weight, ()), weight),
            extras={
                name: without_markers(per_row(expression, self.missing), self.missing)
                for name, expression in (extras or {}).items()
            },
            counts=None if objects is None else objects.counts,
        )

    def learn(self, rows: Rows) -> "Recipe":
        """Return this recipe with what the training rows show: text labels, and `per_object`."""
        variables = tuple(
            replace(variable, labels=tuple(sorted(set(values) - {None})))
            if is_text(values)
            else variable
            for variable, values in zip(self.variables, rows.values, strict=True)
        )
        return replace(self, variables=variables, per_object=rows.counts is not None)

    def matrix(self, values: Sequence[NDArray]) -> Inputs:
        """Return a form's input for `Rows.values`: float32 if that loses nothing, else float64."""
        numbers = [v.numbers(column) for v, column in zip(self.variables, values, strict=True)]
        dtype = np.float32 if all(map(_fits_float32, numbers)) else np.float64
        matrix = np.empty((len(numbers[0]), len(numbers)), dtype)
        for start in range(0, len(matrix), 2048):  # Blocks stay in the cache while they turn.
            block = matrix[start : start + 2048]
            for position, column in enumerate(numbers):
                block[:, position] = column[start : start + 2048]
        return matrix

    def _inputs(self, chunk: Chunk) -> tuple[list[NDArray], Collection | None]:
        for name, *shape in self.images if chunk.n_events else ():
            if (found := regular_shape(chunk.column(str(name))[1], str(name))) != tuple(shape):
                raise HepmvaError(
                    f"The image {name!r} has shape {found}. Give that of the training: {(*shape,)}."
                )
        results = [v.expression.values(chunk, self.missing + v.missing) for v in self.variables]
        objects = shared_collection([result.collection for result in results])
        return [
            v.texts(
                without_markers(result.spread(objects, chunk.n_events), self.missing + v.missing)
            )
            for v, result in zip(self.variables, results, strict=True)
        ], objects

    def _hashed(
        self, nominal: list[NDArray], hashed: Collection | None, objects: Collection | None
    ) -> Keys:
        """Hash the nominal inputs before any cut, which a sample or a variation could move."""
        if self.per_object and hashed is None and self.folds.divides:
            raise HepmvaError(
                "This model finds an event's fold from all of its objects together. Give each "
                "variable as a list per event, as in training."
            )
        keys = input_keys(nominal)
        if hashed is not None and self.per_object is not False:
            keys, hashed = summed_keys(keys, hashed.offsets), None
        if hashed is not None and objects is None:
            raise HepmvaError(f"{hashed.column!r} is a list, so its variation must be one too.")
        shared_collection([objects, hashed])
        return Values(keys, hashed).spread(objects, len(keys))

    def _folds(self, keys: Keys, nominal: Chunk, objects: Collection | None) -> Folds:
        if self.folds.expression is None:
            return self.folds.of_keys(keys)
        numbers = _per_event(self.folds.expression, nominal).spread(objects, nominal.n_events)
        return self.folds.of_numbers(numbers)


def _needed(expressions: Iterable[Expression | None]) -> list[str]:
    return [name for expression in expressions if expression for name in expression.columns]


def _per_event(expression: Expression, chunk: Chunk) -> Values:
    result = expression.values(chunk)
    if result.collection is not None:
        raise HepmvaError(
            f"{expression.text!r} has a value per object, but an event's objects must share a "
            "fold. Use a value per event, such as the event number."
        )
    return result


def _weights(values: NDArray, weight: Expression) -> NDArray[np.float64]:
    if is_text(values):
        raise HepmvaError(f"The weight {weight.text!r} gives text. It must be a number.")
    return values.astype(np.float64)


def _fits_float32(numbers: NDArray) -> bool:
    if numbers.dtype.kind == "f":
        return numbers.dtype.itemsize <= 4
    return bool(numbers.min(initial=0) >= -(2**24) and numbers.max(initial=0) <= 2**24)


def as_number(label: str) -> float | None:
    try:
        return float({"True": "1", "False": "0"}.get(label, label))
    except ValueError:
        return None
