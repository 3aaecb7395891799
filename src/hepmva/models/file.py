"""A `Chain` to and from a model file. docs/model-file.md describes the format.

Records are written field by field, so their field names are part of the format. A field that is
added later needs a default under which older files mean what they meant.
"""

import hashlib
import math
import os
from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError
from hepmva.expressions import Expression, parse
from hepmva.models.archive import (
    Damaged,
    array_bytes,
    bytes_array,
    newer,
    read_archive,
    write_archive,
)
from hepmva.models.chain import Chain
from hepmva.models.folds import FoldRule
from hepmva.models.form import FORM_CLASSES, Form
from hepmva.models.recipe import Recipe, Variable

MAX_NESTING = 32

_RECORDS = {"chain": Chain, "recipe": Recipe, "variable": Variable, "folds": FoldRule}


def write_chain(chain: Chain, path: str | os.PathLike[str]) -> None:
    """Save a model, whole or not at all. Equal models give equal files."""
    writer = _Writer()
    document = {"saved_by": f"hepmva {version('hepmva')}", "model": writer.encoded(chain, 0)}
    write_archive(Path(path).expanduser(), document, writer.arrays)


def read_chain(path: str | os.PathLike[str]) -> Chain:
    """Load a model. Nothing in the file is run as code."""
    path = Path(path).expanduser()
    try:
        document, members = read_archive(path)
        return _Reader(path, members).chain(document)
    except Damaged as error:
        raise HepmvaError(
            f"The model {path} is damaged: {str(error).rstrip('.')}. Copy or save it again."
        ) from error


def form_kind(form: Form) -> str:
    """Return the name under which a model file holds this kind of form."""
    location = f"{type(form).__module__}:{type(form).__qualname__}"
    for kind, known in FORM_CLASSES.items():
        if known == location:
            return kind
    raise HepmvaError(f"A {type(form).__name__} is not a form that a model file can hold.")


def plain_data(value: Any, depth: int = 0) -> Any:
    """Return provenance as JSON data. What JSON cannot hold becomes text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if depth > MAX_NESTING:
        raise HepmvaError(f"The provenance is nested more than {MAX_NESTING} deep.")
    if isinstance(value, Mapping):
        return {str(key): plain_data(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item, depth + 1) for item in value]
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value).split(" at 0x")[0]  # An address would make equal models differ.


class _Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, bytes] = {}

    def encoded(self, value: Any, depth: int) -> Any:
        if depth > MAX_NESTING:
            raise HepmvaError(f"Cannot save a model that is nested more than {MAX_NESTING} deep.")
        match value.item() if isinstance(value, np.generic) else value:
            case float(number):
                return number if math.isfinite(number) else {"float": str(number)}
            case None | int() | str() as plain:
                return plain
            case tuple() | list():
                return [self.encoded(item, depth + 1) for item in value]
            case np.ndarray() if value.dtype.kind in "biuf":
                return {"array": self._stored(value)}
            case Expression():
                return {"expression": value.text, "aliases": list(value.aliases)}
            case Mapping():
                return {"data": plain_data(value)}
            case Form():
                return {"form": form_kind(value), "fields": self._fields(value, depth)}
        for kind, record in _RECORDS.items():
            if type(value) is record:
                return {"record": kind, "fields": self._fields(value, depth)}
        raise HepmvaError(f"A model file cannot hold this {type(value).__name__}.")

    def _fields(self, record: Any, depth: int) -> dict[str, Any]:
        names = [field.name for field in fields(record) if field.init]
        return {name: self.encoded(getattr(record, name), depth + 1) for name in names}

    def _stored(self, array: NDArray) -> str:
        content = array_bytes(array)
        name = f"arrays/{hashlib.sha256(content).hexdigest()[:24]}.npy"  # Folds share equal ones.
        self.arrays[name] = content
        return name


class _Reader:
    def __init__(self, path: Path, members: dict[str, bytes]) -> None:
        self._path = path
        self._members = members
        self._arrays: dict[str, NDArray] = {}
        self._unknown: str | None = None

    def chain(self, document: dict[str, Any]) -> Chain:
        try:
            chain = self._decoded(document["model"], 0)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            if self._unknown is not None:
                raise newer(self._path, self._unknown) from None
            plain = isinstance(error, HepmvaError)
            raise Damaged(str(error) if plain else "its parts do not fit together") from error
        if not isinstance(chain, Chain):
            raise Damaged("it holds no model")
        return chain

    def _decoded(self, item: Any, depth: int) -> Any:
        if depth > MAX_NESTING:
            raise Damaged(f"it is nested more than {MAX_NESTING} deep")
        match item:
            case None | int() | float() | str():
                return item
            case list():
                return tuple(self._decoded(part, depth + 1) for part in item)
            case {"float": str(text)}:
                return float(text)
            case {"array": str(name)}:
                if name not in self._arrays:
                    self._arrays[name] = bytes_array(self._members.pop(name))
                return self._arrays[name]
            case {"expression": str(text), "aliases": list(aliases)}:
                return parse(text, aliases)
            case {"data": dict(data)}:
                return plain_data(data)
            case {"form": str(kind), "fields": dict(values)}:
                self._expect(kind in FORM_CLASSES, f"the form {kind[:40]!r}")
                module, name = FORM_CLASSES[kind].split(":")
                return self._built(getattr(import_module(module), name), values, depth)
            case {"record": str(kind), "fields": dict(values)}:
                self._expect(kind in _RECORDS, f"the record {kind[:40]!r}")
                return self._built(_RECORDS[kind], values, depth)
        raise Damaged("it holds an entry of no known kind")

    def _built(self, record: Any, encoded: dict[str, Any], depth: int) -> Any:
        known = {field.name for field in fields(record) if field.init}
        for name in encoded:  # Ignoring a newer field could change scores without a word.
            self._expect(name in known, f"{name[:40]!r} in a {record.__name__}")
        values = {name: self._decoded(item, depth + 1) for name, item in encoded.items()}
        if issubclass(record, Form):  # Forms check their own arrays and parts.
            hints = {field.name: int for field in fields(record) if field.type is int}
        else:
            hints = get_type_hints(record)
        for name, value in values.items():
            if name in hints and not _is_of_type(value, hints[name]):
                raise Damaged(f"{name!r} holds the wrong kind of value")
        return record(**values)

    def _expect(self, known: bool, feature: str) -> None:
        if not known:
            self._unknown = feature
            raise KeyError(feature)


def _is_of_type(value: Any, hint: Any) -> bool:
    origin, options = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return any(_is_of_type(value, option) for option in options)
    if origin is tuple:
        return isinstance(value, tuple) and all(_is_of_type(item, options[0]) for item in value)
    if hint is int:  # Kernels take no True, and nothing wider.
        return type(value) is int and value.bit_length() < 64
    if origin is Literal:
        return isinstance(value, str)
    return isinstance(value, int | float if hint is float else origin or hint)
