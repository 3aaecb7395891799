"""The study's tables [selection] and [templates]."""

import re
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StrictInt, model_validator

from hepmva.errors import HepmvaError
from hepmva.study.settings import Expression, Files, Label, Numbers, Settings, as_list

ROOT_FILE, WORKSPACE_FILE = "templates.root", "workspace.json"
MOST_BINS = 100
_USUAL_EFFICIENCIES = (0.5, 0.7, 0.9)


class Selection(Settings):
    """Working points, and the best cut once the background's errors count.

    Attributes:
        systematic: the relative error of the background that passes a cut.
        min_events: the effective events of each class that a best cut must keep.
        ams_regularisation: the events that the AMS adds to the background.
    """

    signal_efficiency: Numbers = Field([])
    background_efficiency: Numbers = Field([])
    systematic: float = Field(0.0, ge=0)
    min_events: float = Field(20.0, ge=1)
    ams_regularisation: float = Field(10.0, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and not {"signal_efficiency", "background_efficiency"} & {*keys}:
            return keys | {"signal_efficiency": _USUAL_EFFICIENCIES}
        return keys

    @model_validator(mode="after")
    def _check_fractions(self) -> Self:
        for key in ("signal_efficiency", "background_efficiency"):
            if wrong := [value for value in getattr(self, key) if not 0 < value < 1]:
                raise HepmvaError(f"{key} holds {wrong[0]:g}. Give fractions, such as 0.9 for 90%.")
        if self.systematic > 1:
            raise HepmvaError(
                f"systematic is {self.systematic:g}. Give a fraction of the background, up to 1, "
                "such as 0.1 for 10%."
            )
        return self


class Shift(Settings):
    """One side of a variation: how its events differ from the nominal ones.

    Attributes:
        weight: replaces the sample's weight.
        factor: a number or an expression that multiplies the weight.
        columns: the varied column for each nominal one, or the suffix of ``<column>_<suffix>``.
        tree: another tree of the same files.
        files: other files, seen from the folder of each nominal one, whose ``{stem}`` and
            ``{name}`` they may hold.
        friends: the friends of the other tree or files, named in the same way.
    """

    weight: Expression | None = None
    factor: Expression | None = None
    columns: dict[str, str] | str | None = None
    tree: str | None = None
    files: Files | None = None
    friends: Files | None = None

    @property
    def has_own_tables(self) -> bool:
        return bool(self.tree or self.files)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.weight or self.factor or self.columns or self.has_own_tables):
            raise HepmvaError("It changes nothing. Give a weight, factor, columns, tree or files.")
        if self.friends and not self.has_own_tables:
            raise HepmvaError("friends belong to another tree or other files. Name those too.")
        return self


def _as_shift(value: Any) -> Any:
    """Let ``up = 1.02`` stand for ``up = {factor = 1.02}``."""
    return {"factor": value} if type(value) in (int, float) else value


class Variation(Settings):
    """A systematic error. Without ``down``, ``up`` is mirrored.

    Attributes:
        samples: the names of the samples or classes that it applies to. By default, all.
    """

    up: Annotated[Shift, BeforeValidator(_as_shift)]
    down: Annotated[Shift | None, BeforeValidator(_as_shift)] = None
    samples: Annotated[list[Label], BeforeValidator(as_list)] = Field([])

    @property
    def shifts(self) -> dict[str, Shift]:
        return {"Up": self.up} | ({"Down": self.down} if self.down else {})


class Templates(Settings):
    """Histograms of one method's score, for a fit.

    Attributes:
        method: by default, the one that separates the signal best.
        min_events: the effective background events that each optimised bin must hold.
        edges: fixed bins, instead of optimised ones.
        hypothesis: in a parameterised study, the signal's value to score at.
    """

    method: str | None = None
    max_bins: StrictInt = Field(10, ge=1, le=MOST_BINS)
    min_events: float = Field(10.0, ge=1)
    edges: list[float] | None = Field(None, min_length=2, max_length=MOST_BINS + 1)
    hypothesis: float | None = None
    variations: dict[str, Variation] = Field({})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(low >= high for low, high in pairwise(self.edges or ())):
            raise HepmvaError("edges must rise, as in [0, 0.5, 0.9, 1].")
        for name in self.variations:
            if not re.fullmatch(r"\w+", name, re.ASCII) or name in ("mu", "lumi", "staterror"):
                raise HepmvaError(
                    f"Rename the variation {name!r}. Use letters, digits and underscores, and not "
                    "mu, lumi or staterror, which mean something else in a workspace."
                )
        return self
