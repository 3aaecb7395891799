"""Checks that keep a damaged form, or a matrix of the wrong width, away from the kernels."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from hepmva.errors import HepmvaError
from hepmva.models.form import Floats, Form, Inputs


def require(form: Form, holds: Any, fault: str) -> None:
    """Refuse a form whose fields do not fit together."""
    if not holds:
        raise HepmvaError(f"The {type(form).__name__} form is damaged: {fault}.")


def adopt(form: Form, field: str, dtype: DTypeLike, *shape: int | None, finite: bool = True) -> Any:
    """Make a field a C-ordered array of finite numbers, and return it. None is any size but 0."""
    array = np.asarray(getattr(form, field))
    fits = array.ndim == len(shape) and all(
        size > 0 if wanted is None else size == wanted
        for size, wanted in zip(array.shape, shape, strict=True)
    )
    require(form, fits, f"{field} has shape {array.shape}")
    require(form, np.can_cast(array.dtype, dtype, "same_kind"), f"{field} holds {array.dtype}")
    array = kernel_array(array, dtype)
    require(form, not finite or np.isfinite(array).all(), f"{field} is not finite")
    object.__setattr__(form, field, array)
    return array


def kernel_array(array: Any, dtype: DTypeLike) -> Any:
    """Return a C-ordered, writable array: numba would compile each other kind anew."""
    return np.require(array, dtype, ("C", "W", "A"))


def checked_rows(form: Form, X: Inputs) -> Floats:
    """Return ``X`` as the C-ordered float64 matrix that kernels take."""
    if X.ndim != 2 or X.shape[1] != form.n_inputs:
        raise HepmvaError(
            f"The {type(form).__name__} form takes {form.n_inputs} numbers per row, "
            f"but got shape {X.shape}."
        )
    return kernel_array(X, np.float64)
