"""Refuse a float32 interface for a model that visibly depends on finer differences."""

import numpy as np

from hepmva.errors import HepmvaError
from hepmva.models.chain import Chain
from hepmva.models.elementwise import Elementwise
from hepmva.models.forest import Forest
from hepmva.models.form import Floats, Form
from hepmva.models.piecewise import Piecewise
from hepmva.models.pipeline import Pipeline, pipeline
from hepmva.models.preparation import NUMBER, Preparation

_FINE = 0.01  # Of a float32's step, or of a variable's width.


def require_float32(chain: Chain) -> None:
    for form in chain.forms:
        for column in _too_fine(form):
            raise HepmvaError(
                f"The model tells apart values of {chain.recipe.names[column]!r} that are equal as "
                "float32, which this export takes. Export to .h, or to .onnx in float64."
            )


def _too_fine(form: Form) -> list[int]:
    if isinstance(form, Pipeline):
        first, *rest = form.steps
        if rest and isinstance(first, Elementwise) and _only_picks(first):
            return first.sources[_too_fine(pipeline(*rest))].tolist()
        return _too_fine(first)
    if isinstance(form, Preparation):
        is_coarse = np.abs(form.centres * form.factors) * np.finfo(np.float32).eps > _FINE
        return form.sources[is_coarse & (form.roles == NUMBER)].tolist()
    if isinstance(form, Piecewise):
        low, high = form.knots[form.starts[:-1]], form.knots[form.starts[1:] - 1]
        is_coarse = np.abs(low) * np.finfo(np.float32).eps > _FINE * (high - low)
        return form.sources[is_coarse].tolist()
    if not isinstance(form, Forest):
        return []
    is_cut = (form.feature >= 0) & (form.category_set < 0) & (np.abs(form.threshold) < 1e38)
    return [
        feature
        for feature in np.unique(form.feature[is_cut]).tolist()
        if _splits_a_float32(np.unique(form.threshold[is_cut & (form.feature == feature)]))
    ]


def _only_picks(step: Elementwise) -> bool:
    return step.link == "identity" and bool(np.all(step.factors == 1)) and not step.offsets.any()


def _splits_a_float32(thresholds: Floats) -> bool:
    """Say whether two thresholds round to one float32, or each lies a hair beside one."""
    singles = thresholds.astype(np.float32)
    steps, gaps = np.spacing(np.abs(singles)).astype(float), np.abs(thresholds - singles)
    noise = 4 * np.spacing(np.abs(thresholds))  # Libraries move thresholds by a double's step.
    distances = np.diff(thresholds)
    are_close = (distances > noise[1:]) & (distances < steps[1:] / 4)
    return bool(are_close.any() or np.all((gaps > noise) & (gaps < _FINE * steps)))
