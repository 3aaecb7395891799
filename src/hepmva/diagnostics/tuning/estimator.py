"""Any method with a search for its options in front, as one estimator."""

import os
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from numbers import Integral, Real
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.metaestimators import available_if

from hepmva import progress, tasks
from hepmva.diagnostics.tuning.pictures import options_text, search_pictures
from hepmva.diagnostics.tuning.search import Trial, require_optuna, search
from hepmva.diagnostics.tuning.spaces import Space, default_space, extremes
from hepmva.diagnostics.tuning.store import TrialStore
from hepmva.diagnostics.tuning.validation import (
    METRIC_LABELS,
    NEVER_HELD_OUT,
    Metric,
    TrialResult,
    run_trial,
    validation_folds,
)
from hepmva.errors import HepmvaError, suggest
from hepmva.methods.base import SHARED_OPTIONS, Estimator
from hepmva.methods.events import Events
from hepmva.methods.guests import Guest, as_estimator
from hepmva.methods.refitting import fitted_copy
from hepmva.methods.transforms.transformed import Transformed
from hepmva.methods.wrapping import InnerClasses
from hepmva.models.form import Floats, Form
from hepmva.models.layout import Block
from hepmva.pictures import Picture

_CLASS_METRICS = ("log_loss", "auc")
_REGRESSION_METRICS = ("squared_error", "absolute_error")
_METRIC_OF_LOSS = {"huber": "absolute_error"} | {
    name: name for name in ("absolute_error", "quantile", "relative")
}
_NOT_TUNED = ("n_jobs", "categorical_features", "random_state", "decorrelate", "hypothesis")


def _method_has(name: str) -> Callable[["Tuned"], bool]:
    return lambda self: hasattr(as_estimator(self.estimator), name)


def _trial(
    estimator: Any,
    events: Events,
    folds: NDArray,
    metric: Metric,
    blocks: Sequence[Block],
    n_jobs: int,
) -> TrialResult:
    return run_trial(estimator, events, folds, metric, n_jobs, blocks)


class Tuned(InnerClasses, MetaEstimatorMixin, Estimator):
    """Searches a method's options on inner folds, and then trains it on all events with the best.

    Example:
        Tuned(SVC(), {"C": {"low": 0.1, "high": 100, "log": True}, "kernel": ["rbf", "poly"]})

    Args:
        estimator: a classifier or regressor, ours or another library's. The first trial takes it
            as it is.
        space: for each option, a list of choices or a range. By default, the method's usual one,
            without the options that were set on it.
        n_trials: the most trials.
        time_budget: seconds for the trials, or None. One always runs, and the last fit is extra.
        folds: the inner folds. Of a large sample, only one or two are held out.
        metric: "log_loss" or "auc"; "squared_error" or "absolute_error". "auto" is the log loss,
            or what suits the regressor's own ``loss``.
        storage: a folder in which finished trials are kept, so that a search can resume.
        verbose: whether to draw a progress bar.

    Attributes:
        estimator_: the fitted method.
        best_params_, best_loss_: the options that the best trial changed, and its inner loss.
        trials_: every trial, with its ``options``, ``loss`` and ``seconds``.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "estimator": [HasMethods("fit")],
        "space": [None, dict],
        "n_trials": [Interval(Integral, 1, 10_000, closed="both")],
        "time_budget": [None, Interval(Real, 0, None, closed="neither")],
        "folds": [Interval(Integral, 2, 100, closed="both")],
        "metric": [StrOptions({"auto", *_CLASS_METRICS, *_REGRESSION_METRICS})],
        "storage": [None, str, os.PathLike],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        estimator: Any,
        space: Space | None = None,
        *,
        n_trials: int = 40,
        time_budget: float | None = 60,
        folds: int = 3,
        metric: str = "auto",
        storage: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.n_trials = n_trials
        self.time_budget = time_budget
        self.folds = folds
        self.metric = metric
        self.storage = storage
        self.verbose = verbose
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def feature_importances_(self) -> Floats:
        return self.estimator_.feature_importances_

    @property
    def _takes_missing_targets(self) -> bool:
        return getattr(self.estimator, "_takes_missing_targets", False)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        variables: Sequence[str] | None = None,
        blocks: Sequence[Block] = (),
    ) -> Self:
        """Train as every estimator does. ``blocks`` is how a study describes its flat matrix."""
        self._blocks = tuple(blocks)
        return super().fit(X, y, sample_weight, groups, variables)

    def check_options(self) -> None:
        super().check_options()
        require_optuna()
        method, _ = self._method()
        if get_tags(self).estimator_type not in ("classifier", "regressor"):
            raise HepmvaError("Tuning needs a target to judge by: a classifier or a regressor.")
        if getattr(method, "decorrelate", None) is not None:
            raise HepmvaError(
                "A network that decorrelates its score cannot be tuned: the least loss goes to the "
                "one that sculpts most. Tune it without decorrelate, and book the options found."
            )
        metrics = _CLASS_METRICS if is_classifier(self) else _REGRESSION_METRICS
        if self.metric not in ("auto", *metrics):
            raise HepmvaError(f"metric is {self.metric!r}. Here, give {' or '.join(metrics)}.")
        if not self.searched_space():
            raise HepmvaError(
                f"There is nothing to tune in this {type(method).__name__}. Give a space, which "
                "names each option with its choices or its range."
            )
        self._with({}).check_options()
        known = [option for option in method.get_params() if option not in _NOT_TUNED]
        for option, values in self.searched_space().items():
            if option not in known:
                hint = suggest(str(option), known, most=40)
                raise HepmvaError(f"The space names {option!r}, which cannot be tuned. {hint}")
            for value in extremes(option, values):
                self._with({option: value}).check_options()

    def searched_space(self) -> Space:
        """Return the space that was given, or else the method's usual one."""
        return default_space(self._method()[0]) if self.space is None else self.space

    def predict(self, X: ArrayLike) -> NDArray:
        inputs = self._matrix(X)
        return self.estimator_.predict(inputs)

    @available_if(_method_has("predict_proba"))
    def predict_proba(self, X: ArrayLike) -> Floats:
        inputs = self._matrix(X)
        return self.estimator_.predict_proba(inputs)

    @available_if(_method_has("decision_function"))
    def decision_function(self, X: ArrayLike) -> Floats:
        inputs = self._matrix(X)
        return self.estimator_.decision_function(inputs)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        inputs = self._matrix(X)
        return self.estimator_.score(inputs, y, sample_weight=sample_weight)

    def _method(self) -> tuple[BaseEstimator, str]:
        """Return the method behind any wrappers, and the prefix that reaches its options."""
        method, prefix = as_estimator(self.estimator), ""
        while isinstance(method, Transformed | Guest):
            method, prefix = method.estimator, prefix + "estimator__"
        return method, prefix

    def _with(self, options: dict[str, Any]) -> Any:
        prefix = self._method()[1]
        changes = {prefix + option: clone(value, safe=False) for option, value in options.items()}
        return as_estimator(self.estimator).set_params(**changes)

    def _metric(self) -> Metric:
        if self.metric != "auto" or is_classifier(self):
            return Metric("log_loss" if self.metric == "auto" else self.metric)
        method = self._method()[0]
        name = _METRIC_OF_LOSS.get(str(getattr(method, "loss", "")), "squared_error")
        return Metric(name, getattr(method, "quantile", 0.5))

    def _targets(self, y: Any, weights: Floats, present: slice | NDArray) -> NDArray:
        self.estimator_ = self._with({})
        return self.estimator_._targets(y, weights, present)

    def _declared_categories(self) -> Any:
        own = self.categorical_features
        return self._with({})._declared_categories() if own is None else own

    def _train(self, events: Events) -> Form:
        seed, metric = self._seed(), self._metric()
        folds = validation_folds(events, self.folds, seed)
        self.trials_: list[Trial] = []
        self.best_params_: dict[str, Any] = {}
        self.best_loss_ = float("nan")
        if events.weights[folds != NEVER_HELD_OUT].sum() > 0:
            with progress.shown(bool(self.verbose)):
                self._search(events, folds, metric, seed)
        else:
            self.notes_.append("There are too few events to hold some out, so it is not tuned.")
        y = self.classes_[events.y] if events.n_classes else self.estimator_._shaped(events.y)
        best = self._with(self.best_params_)
        self.estimator_ = fitted_copy(best, events, self.n_jobs, self._blocks, y)
        self.notes_ += self.estimator_.notes_
        return self.estimator_.form_

    def _search(self, events: Events, folds: NDArray, metric: Metric, seed: int) -> None:
        work = tasks.Work(_trial, events, folds, metric, self._blocks)

        def run(proposals: list[dict[str, Any]]) -> Iterator[TrialResult]:
            return work.in_order(map(self._with, proposals), self.n_jobs, at_once=1)

        store = TrialStore(self.storage, (self._with({}), events, folds, metric, self._blocks))
        space = self.searched_space()
        self.trials_, cut_short = search(run, space, store, self.n_trials, self.time_budget, seed)
        finished = [trial for trial in self.trials_ if trial.loss is not None]
        if not finished:
            raise HepmvaError(f"Every trial failed. The first: {self.trials_[0].fault}")
        best = min(finished, key=lambda trial: trial.loss or 0)
        self.best_params_, self.best_loss_ = best.options, best.loss or 0
        chosen = f"chose {options_text(best.options)}" if best.options else "changed no option"
        self.notes_.append(f"Tuning {chosen}.")
        if cut_short:
            self.notes_.append(
                f"The time_budget of {self.time_budget:g} s ended the search after "
                f"{len(self.trials_)} of {self.n_trials} trials."
            )
        if n_resumed := sum(trial.resumed for trial in self.trials_):
            self.notes_.append(f"Trials that were read from an earlier run: {n_resumed}.")
        if faults := [trial.fault for trial in self.trials_ if trial.loss is None]:
            self.notes_.append(f"Trials that failed: {len(faults)}. The first: {faults[0]}")

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        given = self._method()[0].get_params()
        start = {option: given[option] for option in self.searched_space()}
        label = METRIC_LABELS[self._metric().name]
        own = search_pictures(self.trials_, start, label) if self.trials_ else []
        self.estimator_.categories_ = self.categories_
        return own + self.estimator_.pictures(variables)

    def __sklearn_tags__(self) -> Tags:
        tags = deepcopy(get_tags(as_estimator(self.estimator)))
        tags.transformer_tags = None
        return tags
