"""What some of an ensemble's members do without the others."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hepmva.diagnostics.boundaries import DecisionMap, decision_boundary
from hepmva.errors import HepmvaError
from hepmva.methods.trees.ensembles.averaging import Averaging
from hepmva.methods.trees.stages import member_shares
from hepmva.models.committee import Committee
from hepmva.models.forest import Forest
from hepmva.models.form import Floats, Inputs
from hepmva.models.links import to_score


def ensemble_boundary(
    ensemble: Any,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    members: int | range,
    variables: Sequence[str | int] = (0, 1),
) -> DecisionMap:
    """Map part of a fitted ensemble, as `decision_boundary` maps the whole.

    Args:
        ensemble: gradient boosting, a forest, bagging or `AdaBoostClassifier`.
        members: one member's number from 0, or consecutive ones: ``range(100)`` is the model
            after 100 rounds.
    """
    form = getattr(ensemble, "form_", None)
    if not isinstance(form, Forest | Committee) or not hasattr(ensemble, "staged_predict"):
        raise HepmvaError(
            "Give a fitted ensemble whose members are added or averaged: gradient boosting, a "
            "forest, bagging or AdaBoostClassifier."
        )
    row = np.zeros((1, form.n_inputs))
    n_members = sum(1 for _ in ensemble._staged_scores(row))
    chosen = range(members, members + 1) if isinstance(members, int | np.integer) else members
    is_run = isinstance(chosen, range) and chosen.step == 1
    if not is_run or not 0 <= chosen.start < chosen.stop <= n_members:
        raise HepmvaError(
            f"members is {members!r}. Give a number from 0 to {n_members - 1}, or consecutive "
            f"ones such as range({n_members})."
        )
    per_member = sum(1 for _ in member_shares(form, row)) // n_members  # A tree for each class.
    scale = n_members / len(chosen) if isinstance(ensemble, Averaging) else 1
    part = copy(ensemble)
    part.form_ = _Part(form, per_member * chosen.start, per_member * chosen.stop, scale)
    return decision_boundary(part, X, y, sample_weight, variables=variables)


@dataclass(frozen=True)
class _Part:
    form: Forest | Committee
    start: int
    stop: int
    scale: float

    def predict(self, X: Inputs) -> Floats:
        baseline = self.form.baseline if isinstance(self.form, Forest) else np.zeros(1)
        margins = sum(islice(member_shares(self.form, X), self.start, self.stop), baseline)
        return to_score(self.scale * margins, self.form.link)
