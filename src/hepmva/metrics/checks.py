"""Turn a metric's arguments into arrays, or say what is wrong with them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.errors import HepmvaError

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def numbers(values: ArrayLike, name: str, ndim: tuple[int, ...] = (1,)) -> Floats:
    """Return ``values`` as doubles, with one of the allowed numbers of dimensions."""
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise HepmvaError(f"{name} must hold numbers, one for each event: {error}") from None
    if array.ndim not in ndim:
        raise HepmvaError(f"{name} has shape {array.shape}. Give one entry for each event.")
    return array


def weights_for(weights: ArrayLike | None, n_rows: int, name: str = "sample_weight") -> Floats:
    """Return one finite weight per row; None means that all are 1."""
    if weights is None:
        return np.ones(n_rows)
    array = numbers(weights, name)
    if len(array) != n_rows:
        raise HepmvaError(f"{name} has {len(array)} entries. Give one for each event: {n_rows}.")
    if not np.isfinite(array).all():
        row = np.argmin(np.isfinite(array))
        raise HepmvaError(f"{name} is {array[row]} in row {row}. Mend or drop that row.")
    return array


def refuse_nan(values: Floats, weights: Floats, name: str) -> None:
    """Raise if an event that has a weight has no value."""
    missing = np.isnan(values)
    if missing.any() and len(rows := np.intersect1d(missing.nonzero()[0], weights.nonzero()[0])):
        raise HepmvaError(f"{name} is NaN in row {rows[0]}. Mend or drop such rows ({len(rows)}).")


def positive_sum(total: float, what: str) -> float:
    """Return a sum of weights that can be divided by."""
    if not total > 0:
        raise HepmvaError(
            f"The weights of {what} sum to {total:.6g}. This figure needs a positive sum: "
            "check the weights, or add events."
        )
    return float(total)


def labels_for(y: ArrayLike, n_rows: int) -> NDArray:
    """Return one class label per row."""
    labels = np.asarray(y)
    if labels.shape != (n_rows,):
        raise HepmvaError(f"y has shape {labels.shape}. Give one class for each event: {n_rows}.")
    return labels


def signal_flags(y: ArrayLike, n_rows: int) -> Flags:
    """Return which rows are signal. Names are refused: their order would decide the answer."""
    labels = labels_for(y, n_rows)
    if labels.dtype == bool:
        return labels
    is_signal = labels == 1
    if not ((is_signal | (labels == 0)).all() or (is_signal | (labels == -1)).all()):
        raise HepmvaError(
            "y must be 1 or True for signal, and 0, -1 or False for background. "
            "For other labels, pass y == your_signal_label."
        )
    return is_signal
