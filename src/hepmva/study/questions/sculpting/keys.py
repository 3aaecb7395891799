"""The study's keys for this question."""

from typing import Literal

from pydantic import Field, StrictInt

from hepmva.study.settings import Expressions, Settings


class Sculpting(Settings):
    """The table [sculpting].

    Attributes:
        spectators: those to check. None means all that hold numbers, and [] none.
        flat_class: the class whose spectra should keep their shapes.
        efficiency: the share of that class that the cut keeps.
        bins: None means as many as the events can fill.
        tolerance: the relative spread of the efficiency that is worth a warning.
    """

    spectators: Expressions | None = None
    flat_class: Literal["background", "signal"] = "background"
    efficiency: float = Field(default=0.1, gt=0, lt=1)
    bins: StrictInt | None = Field(default=None, ge=2, le=200)
    tolerance: float = Field(default=0.1, ge=0)
