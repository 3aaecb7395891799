"""From a method's trained folds to its scores and its model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import get_tags

from hepmva.errors import HepmvaError
from hepmva.methods.guests import can_be_saved
from hepmva.models.chain import Chain
from hepmva.models.form import Form
from hepmva.study.booking import ignored_options, untuned, unwrapped
from hepmva.study.method_keys import Booking
from hepmva.study.outcome import TrainedMethod
from hepmva.study.preparing import Prepared
from hepmva.study.scheduling import Trainings, jobs_of, train_folds
from hepmva.study.trainer import Trainer


def check_method(name: str, prepared: Prepared) -> None:
    """Raise if the method cannot take this study's targets, before any other is trained."""
    data, tags = prepared.data, get_tags(prepared.estimators[name])
    if len(data.targets) > 1 and not tags.target_tags.multi_output:
        raise HepmvaError(
            f"Method {name!r} predicts one target, and the study has {len(data.targets)}. "
            "Drop the method, or study one target at a time."
        )
    if check_blocks := getattr(untuned(prepared.estimators[name]), "check_blocks", None):
        check_blocks(data.blocks)
    if len(data.classes) > 2 and not tags.classifier_tags.multi_class:
        raise HepmvaError(
            f"Method {name!r} separates two classes, and the study has {len(data.classes)}. "
            "Drop the method, or merge classes."
        )


def train_method(name: str, prepared: Prepared) -> tuple[TrainedMethod, Chain | None]:
    """Return the method's out-of-fold scores, and the model if it can be saved."""
    done = train_folds([name], prepared)
    if done.errors:
        raise done.errors[name]
    return joined_folds(name, prepared, done)


def joined_folds(
    name: str, prepared: Prepared, done: Trainings
) -> tuple[TrainedMethod, Chain | None]:
    """Return what `train_method` does, from the method's results, which are taken from ``done``."""
    trainer, dealt = Trainer(name, prepared), prepared.deal
    results = [done.results.pop(job) for job in jobs_of(name, prepared)]
    saved = [results.pop()] if dealt.at_random else [fit.estimator for fit, _ in results]
    columns = {
        key: np.full((len(dealt.folds), *first.shape[1:]), _blank(first), first.dtype)
        for key, first in results[0][1].items()
    }
    for fold, (_, of_fold) in enumerate(results):
        for key, values in of_fold.items():
            columns[key][dealt.folds == fold] = values
    forms = tuple(trainer.view.widened(estimator.form_) for estimator in saved)
    scores = columns.pop("score")
    trained = TrainedMethod(
        name=name,
        scores=scores,
        fits=[fit for fit, _ in results],
        variables=trainer.recipe.names,
        outputs=_outputs(prepared, saved[0], scores),
        extras=columns,
        saved=can_be_saved(forms),
        ignored_options=ignored_options(prepared.study.methods[name], prepared.data.task),
        notes=trainer.notes(),
    )
    return trained, _chain(trained, prepared, saved, forms) if trained.saved else None


def _blank(values: NDArray) -> float:
    return np.nan if values.dtype.kind == "f" else 0


def _outputs(prepared: Prepared, estimator: Any, scores: NDArray) -> tuple[str, ...]:
    data, method = prepared.data, unwrapped(estimator)
    if data.task != "unsupervised":
        return tuple(data.classes or (target.name for target in data.targets))
    if hasattr(method, "predict"):
        return ("cluster",)
    stem = "PC" if hasattr(method, "explained_variance_") else "code"
    return tuple(f"{stem}{number + 1}" for number in range(scores[0].size))


def _chain(
    trained: TrainedMethod, prepared: Prepared, estimators: list[Any], forms: tuple[Form, ...]
) -> Chain:
    name, data, study = trained.name, prepared.data, prepared.complete_study()
    booking = study.methods[name]
    priors = np.mean([one.class_prior_ for one in estimators], axis=0) if data.classes else ()
    samples = [
        {
            "name": flow.name,
            "class": flow.class_name,
            "files": [file.rpartition("/")[2] for file in flow.files],  # Models get passed around.
            "cut": sample.cut,
            "weight": sample.weight or study.weight,
            "scale": flow.scale,
            "test": sample.test,
        }
        for flow, sample in zip(data.samples, study.samples, strict=True)
    ]
    return Chain(
        recipe=prepared.recipe,
        forms=forms,
        task=data.task,
        classes=tuple(data.classes),
        priors=tuple(map(float, priors)),
        targets=() if data.classes else trained.outputs,
        provenance={
            "name": name,
            **_recorded(booking, study.transforms),
            "study": data.title,
            "seed": study.seed,
            "balance": "equal" if data.balanced else "none",
            "samples": samples,
        },
    )


def _recorded(booking: Booking, usual_transforms: list[str]) -> dict[str, Any]:
    options = booking.options
    if hasattr(booking.estimator, "get_params"):
        options = booking.estimator.get_params(deep=False)
    transforms = usual_transforms if booking.transforms is None else booking.transforms
    further = {
        "cut": booking.cut,
        "tmva_options": booking.tmva_options,
        "tune": booking.tune and booking.tune.model_dump(exclude_none=True),
        "variables": booking.variables,
        "transforms": [] if booking.categories else transforms,
        "categories": [_recorded(part, usual_transforms) for part in booking.categories],
    }
    given = {key: value for key, value in further.items() if value}
    return {"method": booking.method, "options": options, **given}
