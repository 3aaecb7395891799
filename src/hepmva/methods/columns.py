"""Tables as estimators get them: text columns become category codes."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hepmva.errors import HepmvaError, suggest

Labels = dict[int, tuple[str, ...]]


def find_labels(X: Any) -> Labels:
    """Return the sorted labels of each text or categorical column, by its position."""
    frame = _as_frame(X)
    if frame is None:
        return {}
    return {
        position: tuple(sorted(set(_texts(frame[:, position])) - {None}))
        for position, dtype in enumerate(frame.schema.dtypes())
        if dtype in (nw.String, nw.Categorical, nw.Enum)
    }


def encode_labels(X: Any, labels: Labels) -> Any:
    """Return ``X`` with each label replaced by its code. An unseen label becomes missing."""
    frame = _as_frame(X)
    if frame is None:
        return X
    for position, known in labels.items():
        if position < frame.shape[1]:  # A wrong width is reported by the caller.
            column = frame[:, position]
            code_of = {label: code for code, label in enumerate(known)}
            codes = np.array([code_of.get(text, np.nan) for text in _texts(column)], np.float64)
            frame = frame.with_columns(column.cast(nw.String).is_null().cast(nw.Float64))
            frame = frame.with_columns(frame[:, position].scatter(range(len(codes)), codes))
    return frame.to_native()


def categorical_mask(declared: Any, names: Sequence[str], labels: Labels) -> NDArray[np.bool_]:
    """Mark the text columns and those ``declared`` by position, by name or by a mask."""
    mask = np.zeros(len(names), bool)
    mask[list(labels)] = True
    if declared is None or len(declared) == 0:
        return mask
    if np.asarray(declared).dtype == bool and len(declared) == len(names):
        return mask | np.asarray(declared)
    for column in declared:
        if column in names:
            mask[names.index(column)] = True
        elif isinstance(column, int | np.integer) and 0 <= column < len(names):
            mask[column] = True
        else:
            raise HepmvaError(
                f"categorical_features holds {column!r}, which is neither a column's name nor a "
                f"position below {len(names)}. {suggest(str(column), names)}"
            )
    return mask


def _as_frame(X: Any) -> Any:
    if isinstance(X, Mapping):
        X = pa.table({name: np.asarray(column) for name, column in X.items()})
    elif type(X).__module__.startswith("awkward") and X.fields:
        import awkward as ak

        X = ak.to_arrow_table(X, extensionarray=False)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def _texts(column: Any) -> list[Any]:
    pairs = zip(column.to_list(), column.is_null().to_list(), strict=True)
    return [None if missing else str(value) for value, missing in pairs]
