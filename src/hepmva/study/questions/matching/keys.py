"""The study's table [data]."""

from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, model_validator

from hepmva.errors import HepmvaError
from hepmva.study.settings import Expression, Files, Settings


class Collisions(Settings):
    """Collision data, to draw over the simulation. Every event counts once, whatever `weight` is.

    Attributes:
        cut: applies to the data alone, as well as the study's.
        signal_region: an expression. Without one, it is where any method's score is high.
        blind: whether the data in the signal region stay out of every result.
        normalise: scale the drawn simulation to the data outside the signal region.
        bins: by the name of an input, a spectator or ``score_<method>``: number, low, high.
        hypothesis: in a parameterised study, the signal's value to score at.
    """

    files: Files = Field([])
    table: Any = Field(None, repr=False, exclude=True)
    tree: str | None = None
    friends: Files = Field([])
    cut: Expression | None = None
    signal_region: Expression | None = None
    blind: StrictBool = True
    normalise: bool = False
    hypothesis: float | None = None
    bins: dict[str, tuple[Annotated[int, Field(ge=1, le=1000)], float, float]] = Field({})

    def with_paths(self, change: Callable[[str], str]) -> Self:
        """Return a copy with each path changed."""
        paths = {key: list(map(change, getattr(self, key))) for key in ("files", "friends")}
        return self.model_copy(update=paths)

    @classmethod
    def _describe_unknown(cls, key: str, keys: list[str]) -> str:
        if key in ("weight", "scale"):
            return f"Collision data have no {key}: each event counts once. Drop the key."
        return super()._describe_unknown(key, keys)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.files) == (self.table is not None):
            raise HepmvaError("The data need either files or, in Python, a table.")
        for name, (_, low, high) in self.bins.items():
            if not low < high:
                raise HepmvaError(
                    f"The bins of {name!r} run from {low:g} to {high:g}. Give the number of bins, "
                    "the low end and the high end, as in [40, 70, 190]."
                )
        return self
