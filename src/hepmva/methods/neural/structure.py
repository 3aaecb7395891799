"""Images and particle lists as users hold them, to a matrix and a `Block` of its columns."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.data import as_columns
from hepmva.errors import HepmvaError
from hepmva.expressions import Expression
from hepmva.expressions.values import Collection, shared_collection, unpack
from hepmva.methods.base import Estimator
from hepmva.methods.columns import column_names
from hepmva.models.form import Inputs
from hepmva.models.layout import Block, Kind, elements, image_block, particle_block, regular_shape

_HOW_TO_GIVE = {
    "image": (
        "an image. In a study, name its column in images (--image). In Python, give an array of "
        "shape (events, height, width), a table with such a column, or image_shape"
    ),
    "particles": (
        "a list of particles. In a study, name its columns in particles (--particle). In Python, "
        "give a table with jagged columns, or an array of shape (events, slots, features)"
    ),
}


class StructuredInput(Estimator):
    """Lets an estimator take the kind of nested input that `_block_kind` names.

    Attributes:
        block_: which columns of the flattened input are the image or the list, if there is one.
        expressions_: by name, the expression that picks each such column from a table's.
        nesting_: the shapes that a saved model checks its input against.
    """

    _block_kind: ClassVar[Kind | None] = None
    _needs_block: ClassVar[bool] = True

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        variables: Sequence[str] | None = None,
        blocks: Sequence[Block] = (),
    ) -> Self:
        """Train as every estimator does. ``blocks`` is how a study describes its flat matrix."""
        self.check_options()
        self.block_ = next((block for block in blocks if block.kind == self._block_kind), None)
        self.expressions_: dict[str, Expression] = {}
        self._nested: dict[str, tuple[int, ...]] = {}
        self._event_shape: tuple[int, ...] = ()
        if self._block_kind and self.block_ is None:
            self._find_block(X)
        images = self._nested.items() if self._block_kind == "image" else ()
        self.nesting_ = {
            "images": tuple((name, *shape) for name, shape in images),
            "event_shape": self._event_shape,
        }
        return super().fit(self._flattened(X), y, sample_weight, groups, variables)

    def check_blocks(self, blocks: Sequence[Block]) -> None:
        """Raise unless the image or list that it needs is among these, or set by an option."""
        kind = self._block_kind
        is_given = any(block.kind == kind for block in blocks) or self._declared_shape()
        if kind and self._needs_block and not is_given:
            raise HepmvaError(f"{type(self).__name__} needs {_HOW_TO_GIVE[kind]}.")

    def _declared_shape(self) -> Sequence[int] | None:
        """Return the shape that an option gives to a flat matrix's leading columns."""
        return None

    def _n_slots(self, longest: int) -> int:
        return longest

    def _block_columns(self) -> NDArray | None:
        if self.block_ is None:
            self.check_blocks(())
            return None
        if self.block_.columns.max() >= self.n_features_in_:
            raise HepmvaError(
                f"The shape {self.block_.columns.shape} needs {self.block_.columns.size} columns, "
                f"but X has {self.n_features_in_} feature(s)."
            )
        return self.block_.columns

    def _find_block(self, X: Any) -> None:
        if column_names(X) is not None:
            self._find_nested_columns(as_columns(X))
        elif type(X).__module__.startswith("awkward"):
            raise HepmvaError('Give X named columns, as in {"pt": pt}, or make it a NumPy array.')
        elif getattr(X, "ndim", 2) > 2:
            self._event_shape = np.asarray(X).shape[1:]
        shape = self._event_shape or self._declared_shape()
        if self.block_ is not None or shape is None:
            return
        if self._block_kind == "image":
            self.block_ = image_block(["X"], [shape], 0)
        elif len(shape) == 2:
            self.block_ = Block("particles", ("X",), np.arange(math.prod(shape)).reshape(shape))
        else:
            raise HepmvaError(f"Each event has shape {shape}. Give (slots, features).")

    def _find_nested_columns(self, table: Mapping[str, Any]) -> None:
        levels = {name: unpack(table[name], name)[1] for name in table}
        names = [name for name in table if levels[name]]
        if not names:
            return
        if self._block_kind == "image":
            self._nested = {name: regular_shape(levels[name], name) for name in names}
            declared = self._declared_shape()
            shapes = [
                declared if declared and shape == (math.prod(declared),) else shape
                for shape in self._nested.values()
            ]
            self.block_ = image_block(names, shapes, 0)
        else:
            lists = shared_collection([Collection(levels[name][0], name) for name in names])
            assert lists is not None
            n_slots = self._n_slots(max(int(lists.counts.max(initial=0)), 1))
            self._nested = dict.fromkeys(names, (n_slots,))
            self.block_ = particle_block(names, n_slots, 0)
        for name, shape in self._nested.items():
            self.expressions_ |= {one.name: one for one in elements(Expression.column(name), shape)}

    def _flattened(self, X: Any) -> Any:
        if self._nested and column_names(X) is not None:
            table = as_columns(X)
            flat = [self._elements(table, name, shape) for name, shape in self._nested.items()]
            columns = dict(zip(self.expressions_, np.hstack(flat).T, strict=True))
            return columns | {name: table[name] for name in table if name not in self._nested}
        if self._event_shape and getattr(X, "ndim", 2) > 2:
            X = np.asanyarray(X)
            if X.shape[1:] != self._event_shape:
                raise HepmvaError(
                    f"Each event has shape {X.shape[1:]}. Give that of the training: "
                    f"{self._event_shape}."
                )
            return X.reshape(len(X), math.prod(self._event_shape))
        return X

    def _elements(self, table: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> NDArray:
        if name not in table:
            raise HepmvaError(f"X has no column {name!r}, which training used. Add it.")
        flat, levels = unpack(table[name], name)
        is_image = self._block_kind == "image"
        if len(levels) != len(shape) or (is_image and regular_shape(levels, name) != shape):
            wanted = f"an image of shape {shape}" if is_image else "a list of numbers"
            raise HepmvaError(f"Column {name!r} must hold {wanted} for each event.")
        if is_image:
            return flat.reshape(-1, math.prod(shape))
        places = levels[0][:-1, None] + np.arange(shape[0])
        return np.append(flat, np.float32(np.nan))[
            np.where(places < levels[0][1:, None], places, -1)
        ]

    def _matrix(self, X: Any) -> Inputs:
        return super()._matrix(self._flattened(X) if hasattr(self, "form_") else X)
