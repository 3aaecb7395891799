"""A study's images and particle lists, spread into one variable per pixel or slot."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hepmva.data import Source
from hepmva.errors import HepmvaError
from hepmva.expressions import Expression
from hepmva.expressions.evaluation import Chunk
from hepmva.expressions.values import shared_collection
from hepmva.models.layout import (
    Block,
    elements,
    image_block,
    particle_block,
    regular_shape,
    slot_count,
)
from hepmva.study.schema import Study

_PEEKED_EVENTS = 2000
_MOST_USUAL_SLOTS = 128
_LIST_METHODS = {"rnn", "deepsets"}


@dataclass(frozen=True)
class Nested:
    """The inputs that come before the ordinary variables.

    Attributes:
        shapes: each image's column, followed by the shape that it has in the files.
    """

    inputs: tuple[Expression, ...] = ()
    blocks: tuple[Block, ...] = ()
    shapes: tuple[tuple[str | int, ...], ...] = ()


def sort_nested(
    study: Study, sources: Sequence[Source], read: Callable[[str], Expression]
) -> Study:
    """Return the study with the images and lists among its variables under their own keys.

    A column with a grid of numbers per event is an image. A list is one of particles only if a
    method needs that; otherwise it means a row per object.
    """
    methods, source = {booking.method for booking in study.methods.values()}, sources[0]
    candidates = study.variables or (list(source.columns) if "cnn" in methods else [])
    images = study.images or [text for text in candidates if _is_image(text, study, source)]
    variables = [text for text in study.variables if text not in images]
    particles = study.particles
    if methods & _LIST_METHODS and not particles:
        particles = [text for text in variables if longest_list([read(text)], source) is not None]
    variables = [text for text in variables if text not in particles]
    n_slots = study.max_particles
    if particles and n_slots is None:
        longest = max(longest_list(list(map(read, particles)), one) or 1 for one in sources)
        n_slots = min(slot_count(longest), _MOST_USUAL_SLOTS)
    if not images and not particles:
        return study
    return study.replace(
        variables=variables, images=images, particles=particles, max_particles=n_slots
    )


def spread_nested(study: Study, source: Source, read: Callable[[str], Expression]) -> Nested:
    inputs: list[Expression] = []
    blocks, shapes = [], {name: _image_shape(name, source) for name in study.images}
    for name, shape in shapes.items():
        if study.image_shape and math.prod(shape) != math.prod(study.image_shape):
            raise HepmvaError(
                f"image_shape is {study.image_shape}, but {name!r} has {math.prod(shape)} numbers "
                "per event. Mend or drop image_shape."
            )
        inputs += elements(Expression.column(name), shape)
    if shapes:
        grids = [study.image_shape or shape for shape in shapes.values()]
        blocks.append(image_block(list(shapes), grids, 0))
    if features := list(map(read, study.particles)):
        assert study.max_particles is not None
        if flat := [one.name for one in features if longest_list([one], source) is None]:
            raise HepmvaError(f"{flat[0]!r} has one value per event. Make it a variable instead.")
        longest_list(features, source)  # Refuses features of different collections.
        blocks.append(particle_block([f.name for f in features], study.max_particles, len(inputs)))
        inputs += [slot for one in features for slot in elements(one, [study.max_particles])]
    named_shapes: Any = tuple((name, *shape) for name, shape in shapes.items())
    return Nested(tuple(inputs), tuple(blocks), named_shapes)


def _is_image(text: str, study: Study, source: Source) -> bool:
    column = source.columns.get(text)
    if column is None or not column.is_numeric or column.depth < (1 if study.image_shape else 2):
        return False
    try:
        shape = _image_shape(text, source)
    except HepmvaError:
        return False
    return not study.image_shape or math.prod(shape) == math.prod(study.image_shape)


def _image_shape(name: str, source: Source) -> tuple[int, ...]:
    column = Expression.column(name)
    shape = regular_shape(_first_events([column], source).column(name)[1], name)
    if not shape:
        raise HepmvaError(f"The image {name!r} has one value per event. Make it a variable.")
    return shape


def longest_list(expressions: Sequence[Expression], source: Source) -> int | None:
    """Return the length of the longest list in the first events; None if there are no lists."""
    if not any(
        source.columns[c].depth for e in expressions for c in e.columns if c in source.columns
    ):
        source.require(column for one in expressions for column in one.columns)
        return None
    chunk = _first_events(expressions, source)
    objects = shared_collection([one.values(chunk).collection for one in expressions])
    return None if objects is None else int(objects.counts.max(initial=0))


def _first_events(expressions: Sequence[Expression], source: Source) -> Chunk:
    columns = [column for one in expressions for column in one.columns]
    first = next(iter(source.chunks(columns, _PEEKED_EVENTS)))
    return Chunk(first.columns, first.n_rows)
