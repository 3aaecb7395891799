"""Training one method on every fold."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from hepmva import progress
from hepmva.compute.threads import thread_count, thread_map
from hepmva.errors import HepmvaError
from hepmva.methods.cuts.base import CutOptimiser
from hepmva.methods.guests import can_be_saved
from hepmva.methods.transforms.transformed import Transformed
from hepmva.models.chain import Chain
from hepmva.models.form import Form
from hepmva.study.booking import ignored_options, searches, untuned, unwrapped
from hepmva.study.judging.wording import listed
from hepmva.study.method_keys import Booking
from hepmva.study.outcome import FoldFit, TrainedMethod
from hepmva.study.preparing import Prepared, training_weights
from hepmva.study.selecting import View
from hepmva.study.settings import as_list

MOST_TRAINING_SCORES = 200_000  # Per fold; ample for the overtraining test.
_BYTES_FOR_COPIES = 2 * 2**30  # Each fold that is being fitted holds a copy of its rows.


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
    trainer = _Trainer(name, prepared)
    dealt, n_threads = prepared.deal, thread_count(prepared.study.threads)
    with progress.task(f"Training {name}", dealt.n_models + dealt.at_random) as advance:

        def fit_fold(fold: int, n_jobs: int) -> tuple[FoldFit, dict[str, NDArray]]:
            result = trainer.fit_and_score(fold, n_jobs)
            advance(1)
            return result

        most_at_once = _BYTES_FOR_COPIES // prepared.data.X.nbytes
        results = _share_threads(fit_fold, dealt.n_models, n_threads, most_at_once)
        saved = [fit.estimator for fit, _ in results]
        if dealt.at_random:
            saved = [trainer.fit(trainer.usable, n_threads)]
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


def _share_threads(
    work: Callable[[int, int], Any], n_folds: int, n_threads: int, most_at_once: int
) -> list[Any]:
    """Run ``work(fold, n_jobs)`` for each fold, side by side as far as that keeps threads busy.

    Folds need no synchronising, so they use threads better than one fit does. The folds that are
    left over after the full rounds share all the threads.
    """
    at_once = max(1, min(n_folds, n_threads, most_at_once))
    n_in_rounds = n_folds - n_folds % at_once

    def run(folds: range, side_by_side: int) -> list[Any]:
        return thread_map(lambda fold: work(fold, n_threads // side_by_side), folds, side_by_side)

    rest = range(n_in_rounds, n_folds)
    return run(range(n_in_rounds), at_once) + run(rest, len(rest) or 1)


class _Trainer:
    def __init__(self, name: str, prepared: Prepared) -> None:
        self._name, self._prepared, self._data = name, prepared, prepared.data
        self._template = prepared.estimators[name]
        self._options = self._template.get_params(deep=False)
        self.view = View.of(prepared.study.methods[name], self._template, prepared)
        self.recipe = self.view.recipe
        categorical = prepared.categorical
        self._categorical = [at for at, one in enumerate(self.view.columns) if one in categorical]
        self._cuts = isinstance(unwrapped(self._template), CutOptimiser)
        self.usable = np.ones(len(self._data.y), bool)
        if self._data.targets and not getattr(self._template, "_takes_missing_targets", False):
            self.usable = ~np.isnan(self._data.y).any(axis=1)

    def notes(self) -> list[str]:
        notes = []
        if n_partial := int((~self.usable).sum()):
            notes.append(f"It trains without the {n_partial:,} rows that lack some of the targets.")
        if self._categorical and "categorical_features" not in self._options:
            notes.append("It knows no categories, and takes their codes as ordered numbers.")
        if len(self.view.columns) < len(self._data.variables):
            notes.append(f"It uses only {listed(self.recipe.names, most=20)}.")
        if isinstance(self._template, Transformed):
            notes.append(
                f"Its inputs are transformed: {listed(as_list(self._template.transforms))}."
            )
        if self._prepared.study.methods[self._name].tmva_options is not None:
            runs_as = " ".join(repr(unwrapped(self._template)).split())
            notes.append(f"It was booked with TMVA's options, and runs as {runs_as}.")
        searching = [*searches(self._template), unwrapped(self._template)]
        budgets = [getattr(one, "time_budget", None) for one in searching]
        dealt = self._prepared.deal
        if any(budgets) and (n_models := dealt.n_models + dealt.at_random) > 1:
            notes.append(
                f"Each of its {n_models} models makes its own choices on its own training events, "
                f"with a time_budget of {sum(filter(None, budgets)):g} s."
            )
        return notes

    def fit(self, chosen: NDArray[np.bool_], n_jobs: int) -> Any:
        """Return an estimator trained on these rows. No other row affects even their weights."""
        data, rows = self._data, np.flatnonzero(chosen)
        if len(rows) == 0:
            raise HepmvaError(f"Method {self._name!r} needs rows with all targets, and has none.")
        settings = {"n_jobs": n_jobs, "categorical_features": self._categorical}
        estimator = clone(self._template)
        estimator.set_params(**{k: it for k, it in settings.items() if it and k in self._options})
        y = data.y[rows, 0] if len(data.targets) == 1 else data.y[rows]
        if self._cuts and unwrapped(estimator).expected_yields is None:
            scale = 1 if data.testing == "test-sample" else len(data.y) / len(rows)
            yields = scale * np.bincount(y, data.weights[rows])
            unwrapped(estimator).set_params(expected_yields=yields.tolist())
        spectators = {name: values[rows] for name, values in data.spectators.items()}
        blocks = data.blocks if self.view.keeps(data.blocks) else ()
        further = {"blocks": blocks, "spectators": spectators}
        try:
            estimator.fit(
                self.view.take(self._prepared.matrix, rows),
                y if y.size else None,
                sample_weight=training_weights(data.weights[rows], y, data.balanced),
                groups=self._prepared.deal.keys[rows],
                variables=self.recipe.names,
                **{
                    key: value
                    for key, value in further.items()
                    if has_fit_parameter(estimator, key)
                },
            )
        except HepmvaError as error:
            raise HepmvaError(f"Cannot train {self._name!r}: {error}") from None
        # It saw only numbers. Its pictures should show what they stand for.
        variables = enumerate(self.recipe.variables)
        estimator.categories_ = {place: one.labels for place, one in variables if one.labels}
        if data.classes:
            estimator.classes_ = np.array(data.classes)
        if isinstance(method := untuned(estimator), CutOptimiser):
            method.recipe_ = self.recipe
        return estimator

    def fit_and_score(self, fold: int, n_jobs: int) -> tuple[FoldFit, dict[str, NDArray]]:
        """Train the model of one fold, and return it with its ``score`` and extras on that fold."""
        matrix, training = self._prepared.matrix, self._prepared.deal.training(fold) & self.usable
        start = time.perf_counter()
        estimator = self.fit(training, n_jobs)
        fitted = time.perf_counter()
        X = self.view.take(matrix, np.flatnonzero(self._data.folds == fold))
        columns = {"score": estimator.form_.predict(X, n_jobs)}
        scored = time.perf_counter()
        if self._cuts or hasattr(unwrapped(estimator), "anomaly_score"):
            columns |= estimator.form_.extras(X, n_jobs)
        rows = np.flatnonzero(training)
        if len(rows) > MOST_TRAINING_SCORES:
            random = np.random.default_rng([self._prepared.study.seed, fold])
            rows = np.sort(random.choice(rows, MOST_TRAINING_SCORES, replace=False))
        fit = FoldFit(
            estimator=estimator,
            train_scores=estimator.form_.predict(self.view.take(matrix, rows), n_jobs),
            train_rows=rows,
            fit_seconds=fitted - start,
            score_seconds=scored - fitted,
            form=self.view.widened(estimator.form_),
            selection=_selection(untuned(estimator)),
        )
        return fit, columns


def _selection(estimator: Any) -> str | None:
    try:
        return estimator.expression() if isinstance(estimator, CutOptimiser) else None
    except HepmvaError:  # ROOT's syntax cannot say everything. The method's own picture tells why.
        return None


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
