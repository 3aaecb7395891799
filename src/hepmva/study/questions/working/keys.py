"""The study's keys for this question."""

# ruff: noqa: RUF012  (pydantic copies each default.)

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from hepmva.study.settings import Numbers, Settings, as_list


def _as_pairs(value: Any) -> Any:
    """Let one pair of names stand for a list of one pair."""
    items = as_list(value)
    return [items] if items and all(isinstance(item, str) for item in items) else items


class Diagnosis(Settings):
    """The table [diagnosis].

    Attributes:
        methods: those to diagnose and to draw; all, if none are named.
        learning_curves: whether to make them, and with them the diagnosis.
        sizes: their shares of the training events.
        goal: the AUC or relative RMSE that the analysis needs.
        vary: by method and option, the values of a validation curve.
        boundaries: pairs of variables, in whose planes the methods are drawn.
        time_budget: seconds after which no further training starts.
    """

    methods: Annotated[list[str], BeforeValidator(as_list)] = []
    learning_curves: bool = True
    sizes: Numbers = [0.0625, 0.125, 0.25, 0.5, 1.0]
    goal: float | None = None
    vary: dict[str, dict[str, Annotated[list[Any], Field(min_length=2, max_length=100)]]] = {}
    boundaries: Annotated[list[list[str]], BeforeValidator(_as_pairs)] = []
    time_budget: float = Field(600, gt=0)
