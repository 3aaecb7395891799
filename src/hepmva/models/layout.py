"""Images and particle lists as a model's inputs: one ordinary variable per pixel, or per slot.

So every method, fold rule and export treats them as it treats any other variable, and only the
networks that care are told which columns belong together.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError
from hepmva.expressions import Expression, parse
from hepmva.expressions.nodes import Column
from hepmva.expressions.values import Offsets

Kind = Literal["image", "particles"]
MOST_ELEMENTS = 2**16


@dataclass(frozen=True, eq=False)
class Block:
    """The columns of a matrix that make up an image or a padded list.

    Attributes:
        names: of the expressions that it was made from.
        columns: positions, shaped ``(height, width, channels)`` or ``(slots, features)``.
    """

    kind: Kind
    names: tuple[str, ...]
    columns: NDArray[np.intp]


def elements(whole: Expression, shape: Sequence[int]) -> list[Expression]:
    """Return ``whole[0][0]``, ``whole[0][1]`` and so on. What an event lacks will be missing."""
    if math.prod(shape) > MOST_ELEMENTS:
        raise HepmvaError(
            f"{whole.name!r} has {math.prod(shape):,} numbers per event, and a model takes at most "
            f"{MOST_ELEMENTS:,}. Crop or rebin it."
        )
    aliases = whole.aliases
    if ":=" in whole.text:
        stem, aliases = whole.name, (*aliases, whole.text)
    else:
        stem = whole.text if isinstance(whole.tree, Column) else f"({whole.text})"
    places = ("".join(f"[{index}]" for index in place) for place in np.ndindex(*shape))
    return [parse(stem + place, aliases) for place in places]


def regular_shape(levels: Sequence[Offsets], name: str) -> tuple[int, ...]:
    """Return the shape of an unpacked column's entry, which must be the same in every event."""
    shape = []
    for offsets in levels:
        sizes = np.diff(offsets)
        if len(sizes) == 0 or not 0 < sizes.min() == sizes.max():
            raise HepmvaError(
                f"The image {name!r} is empty or differs in size from event to event. Give every "
                "event the same grid of pixels."
            )
        shape.append(int(sizes[0]))
    return tuple(shape)


def image_block(names: Sequence[str], shapes: Sequence[Sequence[int]], start: int) -> Block:
    """Return the block of images whose `elements` follow one another. Each adds its channels."""
    planes: list[NDArray] = []
    for name, shape in zip(names, shapes, strict=True):
        grid = (1, *shape) if len(shape) == 1 else tuple(shape)
        if not 2 <= len(grid) <= 3 or (planes and grid[:2] != planes[0].shape[:2]):
            raise HepmvaError(
                f"The image {name!r} has shape {tuple(shape)}. Give images of one height and "
                "width, each as (height, width) or (height, width, channels)."
            )
        planes.append(start + np.arange(math.prod(grid)).reshape(*grid[:2], -1))
        start += planes[-1].size
    return Block("image", tuple(names), np.concatenate(planes, axis=2))


def particle_block(names: Sequence[str], n_slots: int, start: int) -> Block:
    """Return the block of lists whose `elements` follow one another. Each is one feature."""
    columns = start + np.arange(len(names) * n_slots).reshape(len(names), n_slots).T
    return Block("particles", tuple(names), columns)


def slot_count(longest: int) -> int:
    """Return how many slots hold the longest list seen, with a little room for later ones."""
    return longest + -longest % 4
