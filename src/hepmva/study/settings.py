"""The base of every part of a study's schema: no unknown keys, and errors in plain words."""

import os
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from hepmva.errors import HepmvaError, suggest

MOST_NESTING = 32


class Settings(BaseModel):
    """A frozen group of keys that raises `HepmvaError` for anything it does not understand."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, allow_inf_nan=False)

    def __init__(self, /, **settings: Any) -> None:
        fields = type(self).model_fields
        keys = [field.alias or name for name, field in fields.items()]
        for key, value in settings.items():
            if key not in keys and key not in fields:
                raise HepmvaError(self._describe_unknown(key[:80], keys))
            _check_size(key, value, depth=1)
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise HepmvaError(_describe(error)) from None

    @classmethod
    def _describe_unknown(cls, key: str, keys: list[str]) -> str:
        return f"There is no key {key!r}. {suggest(key, keys, most=40)}"


def _check_size(key: str, value: Any, depth: int) -> None:
    if depth > MOST_NESTING:
        raise HepmvaError(f"{key} is nested more than {MOST_NESTING} deep. Check its brackets.")
    if isinstance(value, int) and value.bit_length() > 64:
        raise HepmvaError(f"{key} holds a whole number of more than 64 bits. Check its digits.")
    is_table = key in ("table", "signal", "background", "test")  # Events, which may be millions.
    if isinstance(value, dict | list) and not is_table:
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _check_size(name if name == "table" else key, inner, depth + 1)


def _describe(error: ValidationError) -> str:
    fault = error.errors()[0]
    steps = (f" #{step + 1}" if isinstance(step, int) else f".{step}" for step in fault["loc"])
    place = "".join(steps).removeprefix(".")
    if fault["type"] == "value_error":
        message = str(fault["ctx"]["error"])
        return f"In {place}: {message}" if place else message
    if fault["type"] == "missing":
        return f"The key {place!r} is required. Add it."
    return f"{place} is {repr(fault['input'])[:80]}. {fault['msg']}."


def as_list(value: Any) -> list[Any]:
    """Let one item stand for a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _as_path_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_expression(value: Any) -> Any:
    """Let ``weight = 1`` stand for ``weight = "1"``."""
    if isinstance(value, str) and not value.strip():
        raise ValueError("The text is empty. Give an expression, or leave the key out.")
    return repr(value) if type(value) in (int, float) else value


def as_table_of(key: str) -> BeforeValidator:
    """Let a bare value stand for the table that holds it under ``key``."""
    return BeforeValidator(
        lambda value: value if isinstance(value, Mapping | Settings) else {key: value}
    )


Expression = Annotated[str, BeforeValidator(_as_expression)]
Expressions = Annotated[list[Expression], BeforeValidator(as_list)]
Files = Annotated[list[Annotated[str, BeforeValidator(_as_path_text)]], BeforeValidator(as_list)]
Label = Annotated[str, BeforeValidator(lambda label: str(label))]
Numbers = Annotated[list[float], BeforeValidator(as_list)]
