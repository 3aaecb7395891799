"""SHAP values: each variable's part in one event's output, for any model made of trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hepmva.diagnostics.scoring import Scoring, converted
from hepmva.diagnostics.tree_shap import forest_shap
from hepmva.errors import HepmvaError
from hepmva.metrics.checks import positive_sum, weights_for
from hepmva.models.elementwise import Elementwise
from hepmva.models.forest import Forest
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.piecewise import Piecewise
from hepmva.models.pipeline import pipeline
from hepmva.pictures import Displayed


@dataclass(frozen=True, kw_only=True)
class Shap(Displayed):
    """``baseline + values.sum(axis=1)`` is the sum of the trees, before the ``link``.

    Attributes:
        values: ``(rows, variables)``, with a last axis of classes or targets if there are several.
        baseline: per row, what its fold's model gives when no variable is known.
        link: "logistic" and "softmax" mean log odds; "shares" and "identity" the score itself.
    """

    variables: list[str]
    values: Floats
    baseline: Floats
    link: str

    def __getitem__(self, variable: str) -> Floats:
        return self.values[:, self.variables.index(variable)]


def shap_values(
    model: Any,
    X: Any,
    background: Any = None,
    background_weight: ArrayLike | None = None,
    *,
    event: Any = None,
    n_jobs: int | None = None,
) -> Shap:
    """Return the exact TreeSHAP values of a fitted forest, or a loaded model that is one.

    Args:
        X: the events to explain.
        background: the events that they are compared with; by default, ``X``. They set how an
            event of which a variable is not known divides at that variable's splits.
        background_weight: the background's signed weights.
        event: the event keys of ``X``, if it is a plain array and the model is keyed.
    """
    scoring = Scoring.of(model, X, event, n_jobs)
    rows = scoring.X if background is None else Scoring.rows_for(model, background)
    weights = weights_for(background_weight, len(rows))
    positive_sum(weights.sum(), "the background")
    if background is None and len(rows) < 2:
        raise HepmvaError("One event cannot be its own background. Give background= a sample.")
    return explain(scoring, rows, weights)


def explain(scoring: Scoring, background: Inputs, weights: Floats) -> Shap:
    """Return the values of each row, from the forest of its own fold."""
    if scoring.if_missing is not None and np.isnan(scoring.X).any():
        raise HepmvaError("This model's trees do not score events with missing values. Drop those.")
    _, first = _opened(scoring.forms[0])
    values = np.zeros((*scoring.X.shape, len(first.baseline)))
    baseline = np.zeros((len(values), len(first.baseline)))
    for form, rows in scoring.by_fold():
        front, forest = _opened(form)
        X, others, sources = scoring.X[rows], background, np.arange(form.n_inputs)
        for step in front:
            X, others = (step.predict(one).reshape(len(one), -1) for one in (X, others))
            sources = sources[step.sources]
        found, baseline[rows] = forest_shap(forest, X, others, weights, scoring.n_jobs)
        for place, source in enumerate(sources):
            values[rows, source] += found[:, place]
    if len(first.baseline) == 1:
        values, baseline = values[..., 0], baseline[:, 0]
    return Shap(variables=list(scoring.names), values=values, baseline=baseline, link=first.link)


def node_count(form: Form) -> int:
    """Return the size of a forest, which sets the cost; or 0 if the form has no SHAP values."""
    try:
        return len(_opened(form)[1].feature)
    except HepmvaError:
        return 0


def _opened(form: Form) -> tuple[list[Elementwise | Piecewise], Forest]:
    front: list[Elementwise | Piecewise] = []
    steps = pipeline(converted(form)).steps
    for place, step in enumerate(steps):
        if isinstance(step, Elementwise | Piecewise):
            front.append(step)
        elif isinstance(step, Forest) and all(
            isinstance(s, Elementwise) for s in steps[place + 1 :]
        ):
            return front, step
        else:
            break
    raise HepmvaError(
        "SHAP values need a sum of trees, without categories or transforms that mix variables. "
        "Use permutation_importance and partial_dependence for this model."
    )
