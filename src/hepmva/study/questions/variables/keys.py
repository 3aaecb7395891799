"""The study's keys for this question."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from hepmva.study.settings import Settings, as_list

_Names = Annotated[list[str], BeforeValidator(as_list)]


class Importance(Settings):
    """The table [importance]. docs/variables.md explains the keys."""

    methods: _Names | None = None
    permutation: bool = True
    shap: bool = True
    dependence: _Names | None = None
    ablation: bool = False
    paradigm: bool = False
    winnow: bool = False
    groups: dict[str, _Names] | None = None
    n_repeats: int = Field(3, ge=1, le=100)
    max_subsets: int = Field(256, ge=1, le=2**16)
    tolerance: float = Field(1.0, ge=0)
    max_events: int = Field(100_000, ge=1000)
    time_budget: float = Field(300.0, gt=0)
