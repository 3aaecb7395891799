"""Forms made of others that each read some of the inputs: one per region, or all side by side."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hepmva.models.arrays import adopt, checked_rows, require
from hepmva.models.form import Floats, Form, Inputs

Columns = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Regions(Form):
    """Scores a row with the form of the first region whose flag is above one half.

    Attributes:
        forms: one per region.
        columns: per region, the inputs that its form takes, in order.
        flags: per region, the input that is 1 inside it, and 0 or NaN outside.
        otherwise: ``(k,)``, the score of a row in no region. It may be NaN.
    """

    forms: tuple[Form, ...]
    columns: tuple[Columns, ...]
    flags: Columns
    otherwise: Floats

    def __post_init__(self) -> None:
        _check_parts(self, self.forms, self.columns)
        fit = _are_inputs(self, self.flags) and len(self.flags) == len(self.forms)
        require(self, fit, "it needs one flag per region")
        adopt(self, "otherwise", np.float64, None, finite=False)

    def regions(self, X: Inputs) -> NDArray[np.int64]:
        """Return each row's region, or -1."""
        checked_rows(self, X[:0])
        inside = X[:, self.flags] > 0.5
        return np.where(inside.any(axis=1), inside.argmax(axis=1), -1)

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        regions = self.regions(X)
        scores = np.tile(self.otherwise, (len(X), 1))
        for region, (form, columns) in enumerate(zip(self.forms, self.columns, strict=True)):
            rows = np.flatnonzero(regions == region)
            found = _matrix(form.predict(X.take(rows, axis=0).take(columns, axis=1), n_jobs))
            require(self, found.shape[1] == scores.shape[1], "its regions differ in their outputs")
            scores[rows] = found
        return scores[:, 0] if scores.shape[1] == 1 else scores


@dataclass(frozen=True, eq=False)
class SideBySide(Form):
    """The outputs of all ``forms``, one after another, always as a matrix.

    Attributes:
        columns: per form, the inputs that it takes, in order.
    """

    forms: tuple[Form, ...]
    columns: tuple[Columns, ...]

    def __post_init__(self) -> None:
        _check_parts(self, self.forms, self.columns)

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        checked_rows(self, X[:0])
        parts = zip(self.forms, self.columns, strict=True)
        return np.column_stack([form.predict(X.take(used, axis=1), n_jobs) for form, used in parts])


def side_by_side(*forms: Form) -> SideBySide:
    """Join forms that all take the same inputs."""
    n_inputs = forms[0].n_inputs
    return SideBySide(n_inputs, forms, (tuple(range(n_inputs)),) * len(forms))


def _matrix(scores: Floats) -> Floats:
    return scores[:, None] if scores.ndim == 1 else scores


def _are_inputs(owner: Form, columns: Columns) -> bool:
    return isinstance(columns, tuple) and all(
        isinstance(column, int) and 0 <= column < owner.n_inputs for column in columns
    )


def _check_parts(owner: Form, forms: tuple[Form, ...], columns: tuple[Columns, ...]) -> None:
    are_forms = isinstance(forms, tuple) and all(isinstance(form, Form) for form in forms)
    require(owner, are_forms and forms, "its parts are not forms")
    fit = len(columns) == len(forms) and all(
        _are_inputs(owner, used) and len(used) == form.n_inputs
        for form, used in zip(forms, columns, strict=True)
    )
    require(owner, fit, "a part reads other inputs than it takes")
