"""Layers taken apart into a hashable blueprint and one flat vector, which is what gets fitted."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.models.network import Layer
from hepmva.models.network.activations import Array

Layers = tuple[Layer, ...]

_PENALISED = ("weights", "filters")


@dataclass(frozen=True)
class _Gap:
    """Where an array belongs."""

    shape: tuple[int, ...]


class _Plan(NamedTuple):
    kind: type[Layer]
    fields: tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Blueprint:
    """Everything about some layers but the numbers in their arrays."""

    plans: tuple[_Plan, ...]
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, layers: Layers) -> "Blueprint":
        return cls(_plans(layers), tuple(array.shape for _, array in _arrays(layers)))

    def split(self, vector: Array) -> list[Array]:
        """Cut a flat vector into the layers' arrays."""
        stops = np.cumsum([math.prod(shape) for shape in self.shapes]).tolist()
        return [
            vector[stop - math.prod(shape) : stop].reshape(shape)
            for stop, shape in zip(stops, self.shapes, strict=True)
        ]

    def layers(self, vector: NDArray) -> Layers:
        """Return the layers that hold these numbers."""
        return _filled(self.plans, iter(self.split(np.array(vector, np.float64))), checked=True)

    def traced(self, arrays: Sequence[Array]) -> Layers:
        """Return layers around JAX's arrays, whose values cannot be checked."""
        return _filled(self.plans, iter(arrays), checked=False)


def to_vector(layers: Layers) -> NDArray[np.float32]:
    return np.concatenate([array.ravel() for _, array in _arrays(layers)], dtype=np.float32)


def penalised(layers: Layers) -> NDArray[np.float32]:
    """Return 1 for each entry of the vector that weight decay applies to, and 0 for the others."""
    marks = [np.full(array.size, name in _PENALISED) for name, array in _arrays(layers)]
    return np.concatenate(marks, dtype=np.float32)


def _arrays(layers: Layers) -> Iterator[tuple[str, NDArray]]:
    for layer in layers:
        for field in fields(layer):
            value = getattr(layer, field.name)
            if isinstance(value, np.ndarray):
                yield field.name, value
            elif isinstance(value, tuple):
                yield from _arrays(value)


def _plans(layers: Layers) -> tuple[_Plan, ...]:
    def outline(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return _Gap(value.shape)
        return _plans(value) if isinstance(value, tuple) else value

    return tuple(
        _Plan(type(layer), tuple((f.name, outline(getattr(layer, f.name))) for f in fields(layer)))
        for layer in layers
    )


def _filled(plans: tuple[_Plan, ...], arrays: Iterator[Array], checked: bool) -> Layers:
    def value(outline: Any) -> Any:
        if isinstance(outline, _Gap):
            return next(arrays)
        return _filled(outline, arrays, checked) if isinstance(outline, tuple) else outline

    def layer(plan: _Plan) -> Layer:
        values = {name: value(outline) for name, outline in plan.fields}
        if checked:
            return plan.kind(**values)
        unchecked = object.__new__(plan.kind)
        vars(unchecked).update(values)
        return unchecked

    return tuple(map(layer, plans))
