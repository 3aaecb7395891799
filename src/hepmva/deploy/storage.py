"""`save` and `load`."""

import os
from pathlib import Path
from typing import Any

from hepmva.deploy.model import Model
from hepmva.errors import HepmvaError
from hepmva.expressions import Expression
from hepmva.interop.recognition import foreign_format, foreign_library
from hepmva.models.chain import Chain, Task
from hepmva.models.file import read_chain, write_chain
from hepmva.models.form import Form
from hepmva.models.recipe import Recipe, Variable


def load(path: str | os.PathLike[str], *, signal_efficiency: float | None = None) -> Model:
    """Load a ``.mva`` file, TMVA's XML, XGBoost's JSON or LightGBM's text. No code in it is run.

    ``signal_efficiency`` picks one selection from a file of TMVA's Cuts method.
    """
    if signal_efficiency is not None and not 0 <= signal_efficiency <= 1:
        raise HepmvaError(f"signal_efficiency is {signal_efficiency}. Give a fraction from 0 to 1.")
    file = Path(path).expanduser()
    if kind := foreign_format(file):
        from hepmva.interop.foreign import read_foreign

        chain = read_foreign(file, kind, signal_efficiency)
    else:
        chain = read_chain(file)
    if (
        signal_efficiency is not None
        and chain.provenance.get("signal_efficiency") != signal_efficiency
    ):
        raise HepmvaError(f"signal_efficiency is only for TMVA's Cuts, which {path} does not hold.")
    return Model(chain)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a `Model`, or a fitted estimator of hepmva, XGBoost or LightGBM, to a ``.mva`` file."""
    if isinstance(model, str | os.PathLike):
        raise HepmvaError("The model comes first: hepmva.save(model, path).")
    model = getattr(model, "model_", model)  # A reweighter keeps one model for each fold.
    write_chain(model.chain if isinstance(model, Model) else estimator_chain(model), path)


def estimator_chain(estimator: Any) -> Chain:
    """Return the chain of a fitted estimator. Its columns' names are literal, not expressions."""
    if foreign_library(estimator):
        from hepmva.interop.foreign import foreign_chain

        return foreign_chain(estimator)
    method, form = type(estimator).__name__, getattr(estimator, "form_", None)
    if not isinstance(form, Form):
        raise HepmvaError(f"Cannot save this {method}. Give a hepmva estimator, after its fit().")
    names = getattr(estimator, "feature_names_in_", [f"x{i}" for i in range(form.n_inputs)])
    labels = getattr(estimator, "categories_", {})
    elements = getattr(estimator, "expressions_", {})  # Of images and particle lists.
    variables = tuple(
        Variable(elements.get(name) or Expression.column(str(name)), labels=labels.get(position))
        for position, name in enumerate(names)
    )
    options = estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}
    options.pop("n_jobs", None)  # It changes no model, so it must change no file.
    return Chain(
        Recipe(variables, per_object=False, **getattr(estimator, "nesting_", {})),
        (form,),
        _task(estimator),
        classes=tuple(map(str, getattr(estimator, "classes_", ()))),
        priors=tuple(map(float, getattr(estimator, "class_prior_", ()))),
        provenance={"method": method, "options": options},
    )


def _task(estimator: Any) -> Task:
    if hasattr(estimator, "classes_"):
        return "classification"
    tags = estimator.__sklearn_tags__() if hasattr(estimator, "__sklearn_tags__") else None
    return "regression" if tags is None or tags.estimator_type == "regressor" else "unsupervised"
