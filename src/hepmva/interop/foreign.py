"""Read another program's model, from a file or from memory."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from hepmva.errors import HepmvaError
from hepmva.interop.contents import read_text, reading
from hepmva.interop.lightgbm import read_lightgbm
from hepmva.interop.recognition import foreign_library
from hepmva.interop.tmva import read_tmva
from hepmva.interop.trees import with_missing
from hepmva.interop.xgboost import read_xgboost
from hepmva.models.archive import Damaged
from hepmva.models.chain import Chain
from hepmva.models.form import Form


def read_foreign(path: Path, kind: str, signal_efficiency: float | None = None) -> Chain:
    """Read a file of the kind that `foreign_format` names. Nothing in it is run as code."""
    with reading(path):
        if kind == "TMVA":
            chain = read_tmva(path, signal_efficiency)
        else:
            chain = (read_xgboost if kind == "XGBoost" else read_lightgbm)(read_text(path))
    return replace(chain, provenance={**chain.provenance, "read_from": path.name})


def foreign_chain(estimator: Any) -> Chain:
    """Return the whole model of a fitted XGBoost or LightGBM estimator, or of a booster."""
    name, library = type(estimator).__name__, foreign_library(estimator)
    if library is None:
        raise HepmvaError(f"A {name} does not convert: only XGBoost's and LightGBM's models do.")
    if not getattr(estimator, "__sklearn_is_fitted__", lambda: True)():
        raise HepmvaError(f"This {name} is not fitted yet. Call its fit() first.")
    with reading(name):
        if library == "xgboost":
            booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
            chain = read_xgboost(booster.save_raw("json").decode())
        else:
            chain = read_lightgbm(getattr(estimator, "booster_", estimator).model_to_string())
        marker = getattr(estimator, "missing", None)
        if marker is not None and not math.isnan(marker):
            (form,) = chain.forms
            is_marker = f"float({{x}}) == float({float(marker)!r})"
            chain = replace(chain, forms=(with_missing(form, is_marker, range(form.n_inputs)),))
        if hasattr(estimator, "classes_"):
            is_named = len(estimator.classes_) == len(chain.classes) and chain.output != "margin"
            if not is_named or callable(getattr(estimator, "objective", None)):
                raise Damaged("its objective gives no class probabilities")
            chain = replace(chain, classes=tuple(map(str, estimator.classes_)))
    return chain


def foreign_form(estimator: Any) -> Form:
    """Return the form that scores a numeric matrix as a fitted XGBoost or LightGBM model does."""
    return foreign_chain(estimator).forms[0]
