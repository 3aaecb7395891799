"""Tables as estimators get them: columns are found by name, and text becomes category codes."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import check_array

from hepmva.errors import HepmvaError, suggest
from hepmva.methods.excerpt import Excerpt
from hepmva.models.form import Inputs

Labels = dict[int, tuple[str, ...]]


def column_names(X: Any) -> list[Any] | None:
    """Return the names of a table's columns, or None for a plain array."""
    if isinstance(X, Mapping) and not issparse(X):
        return list(X)
    if _is_awkward(X):
        return X.fields or None
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame.columns if isinstance(frame, nw.DataFrame) else None


def find_labels(X: Any) -> Labels:
    """Return the sorted labels of each text or categorical column, by its position."""
    columns = (_column(X, name) for name in column_names(X) or ())
    return {
        position: tuple(sorted(_texts(column).unique().drop_null().to_pylist()))
        for position, column in enumerate(columns)
        if _holds_labels(column)
    }


def to_matrix(X: Any, labels: Labels, wanted: Sequence[str] | None = None) -> Inputs:
    """Return ``X`` as a float32 or float64 matrix, without a copy if it is one already.

    Of a table, the ``wanted`` columns are taken by name. An unseen label becomes missing.
    """
    if isinstance(X, Excerpt):  # A study gives one only to the methods that read it in blocks.
        return cast(Inputs, X)
    names = column_names(X)
    if names is not None:
        X = _stacked(X, _selected(names, wanted), labels)
    elif np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
    try:
        return check_array(X, dtype=(np.float64, np.float32), ensure_all_finite=False)
    except ValueError as error:
        raise HepmvaError(str(error)) from None


def categorical_mask(declared: Any, names: Sequence[str], labels: Labels) -> NDArray[np.bool_]:
    """Mark the text columns and those ``declared`` by position, by name or by a mask."""
    mask = np.zeros(len(names), bool)
    mask[list(labels)] = True
    if declared is None or len(declared) == 0:
        return mask
    if np.asarray(declared).dtype == bool:
        if len(declared) != len(names):
            raise HepmvaError(
                f"categorical_features is a mask of {len(declared)} values. "
                f"Give one per column: {len(names)}."
            )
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


def _selected(names: list[Any], wanted: Sequence[str] | None) -> Sequence[Any]:
    if wanted is None or not any(isinstance(name, str) for name in names):
        return names
    for name in wanted:
        if name not in names:
            spare = [str(other) for other in names if other not in wanted]
            hint = suggest(name, spare) if spare else "Add it."
            raise HepmvaError(f"X has no column {name!r}, which training used. {hint}")
    return wanted


def _stacked(X: Any, names: Sequence[Any], labels: Labels) -> Inputs:
    if len(names) == 0:
        raise HepmvaError("X has no columns. Give at least one variable.")
    columns = [_numbers(X, name, labels.get(position)) for position, name in enumerate(names)]
    for name, column in zip(names, columns, strict=True):
        if len(column) != len(columns[0]):
            raise HepmvaError(
                f"Column {name!r} has {len(column)} rows, but {names[0]!r} has "
                f"{len(columns[0])}. Give columns of one length."
            )
    return np.stack(columns).T


def _numbers(X: Any, name: Any, labels: tuple[str, ...] | None) -> Inputs:
    column = _column(X, name)
    if labels is not None:
        column = pc.index_in(_texts(column), value_set=pa.array(labels, pa.string()))
    elif _holds_labels(column):
        raise HepmvaError(f"Column {name!r} holds text, but held numbers in training.")
    try:
        dtype = pa.float32() if column.type == pa.float32() else pa.float64()
        return column.cast(dtype, safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        raise HepmvaError(
            f"Column {name!r} holds {column.type}. Give one number or label per row."
        ) from None


def _column(X: Any, name: Any) -> Any:
    column = X[name]
    if _is_awkward(column):
        import awkward as ak

        return ak.to_arrow(column, extensionarray=False)
    try:
        series = nw.from_native(column, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            return series.to_arrow()
        if isinstance(column, np.ndarray) and not column.dtype.isnative:
            column = column.astype(column.dtype.newbyteorder())
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError) as error:
        raise HepmvaError(
            f"Column {name!r} cannot be read ({error}). Give one number or label per row."
        ) from None


def _is_awkward(X: Any) -> bool:
    return type(X).__module__.startswith("awkward")


def _holds_labels(column: Any) -> bool:
    text = (pa.string(), pa.large_string(), pa.string_view())
    return column.type in text or pa.types.is_dictionary(column.type)


def _texts(column: Any) -> Any:
    return column.cast(pa.string())
