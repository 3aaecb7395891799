"""Which columns of a study's matrix a method gets.

Every model keeps the whole recipe and picks its columns in its form. Without an event key, the
fold is a hash of all variables, so a shorter recipe would score events with the wrong fold's model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from hepmva.methods.excerpt import Excerpt
from hepmva.models.elementwise import picked
from hepmva.models.form import Form, Inputs
from hepmva.models.layout import Block
from hepmva.models.pipeline import pipeline
from hepmva.models.recipe import Recipe
from hepmva.study.booking import needs_block, quantile_masses
from hepmva.study.method_keys import Booking
from hepmva.study.preparing import Prepared


@dataclass(frozen=True)
class View:
    """Some ``columns`` of the matrix that the ``whole`` recipe makes."""

    whole: Recipe
    columns: list[int]

    @classmethod
    def of(cls, booking: Booking, estimator: Any, prepared: Prepared) -> "View":
        names = prepared.recipe.names
        if booking.categories:  # They choose for themselves, and need the cuts too.
            return cls(prepared.recipe, list(range(len(names))))
        chosen = prepared.inputs.chosen(booking)
        if needs_block(estimator):
            n_nested = sum(block.columns.size for block in prepared.data.blocks)
            chosen = list(dict.fromkeys([*names[:n_nested], *chosen]))
        masses = [prepared.inputs.cuts[text] for text in quantile_masses(booking, prepared.study)]
        chosen = list(dict.fromkeys([*chosen, *masses]))
        place_of = {name: place for place, name in enumerate(names)}
        return cls(prepared.recipe, [place_of[name] for name in chosen])

    @property
    def recipe(self) -> Recipe:
        """How these columns follow from a file's."""
        variables = tuple(self.whole.variables[column] for column in self.columns)
        return Recipe(variables, missing=self.whole.missing)

    @property
    def is_whole(self) -> bool:
        return self.columns == list(range(len(self.whole.variables)))

    def take(self, matrix: Inputs, rows: NDArray) -> Inputs:
        """Return a copy of these rows."""
        return self.excerpt(matrix, rows)[: len(rows)]

    def excerpt(self, matrix: Inputs, rows: NDArray, shared: dict | None = None) -> Excerpt:
        """Return these rows without copying them."""
        return Excerpt(matrix, rows, None if self.is_whole else tuple(self.columns), shared)

    def keeps(self, blocks: Sequence[Block]) -> bool:
        """Whether the images and particle lists are all there, in their places."""
        n_nested = sum(block.columns.size for block in blocks)
        return self.columns[:n_nested] == list(range(n_nested))

    def widened(self, form: Form) -> Form:
        """Return a form of these columns as one of the whole matrix."""
        if self.is_whole:
            return form
        return pipeline(picked(len(self.whole.variables), self.columns), form)
