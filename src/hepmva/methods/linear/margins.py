"""What the methods whose last step is a `Linear` form share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hepmva.methods.base import Classifier
from hepmva.models.form import Floats
from hepmva.pictures import Bars, Matrix, Picture

MOST_TERMS_DRAWN = 25


class MarginClassifier(Classifier):
    """A classifier whose probabilities come from margins, through a link."""

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the second class's log-odds, or with more classes one margin for each."""
        matrix = self._matrix(X)
        form: Any = self.form_
        margins = form.margins(matrix, getattr(self, "n_jobs", None))
        return margins[:, 0] if margins.shape[1] == 1 else margins


def coefficient_picture(
    title: str, terms: Sequence[str], effects: Floats, outputs: Any, of: str = "log-odds"
) -> Picture:
    """Draw the largest ``(n_terms, k)`` effects, which are coefficients times widths."""
    largest = np.argsort(-np.abs(effects).sum(axis=1), kind="stable")[:MOST_TERMS_DRAWN]
    labels = [terms[term] for term in largest]
    value_label = f"Change in {of} per standard deviation"
    caption = (
        f"How the {of} changes when one term rises by its standard deviation and the others stay "
        "fixed. Correlated terms can get large coefficients that cancel."
    )
    if len(terms) > len(labels):
        caption += f" The largest {len(labels)} of {len(terms)} terms are shown."
    shared: dict[str, Any] = {"title": title, "caption": caption, "value_label": value_label}
    if effects.shape[1] == 1:
        return Bars(labels=labels, values=effects[largest, 0], **shared)
    return Matrix(rows=labels, columns=list(map(str, outputs)), values=effects[largest], **shared)
