"""Fitting one method on some of a study's rows, and scoring a fold with it."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from hepmva.data import spill
from hepmva.errors import HepmvaError
from hepmva.methods.cuts.base import CutOptimiser
from hepmva.methods.transforms.transformed import Transformed
from hepmva.study.booking import searches, untuned, unwrapped
from hepmva.study.judging.wording import listed
from hepmva.study.memory import streams
from hepmva.study.outcome import FoldFit
from hepmva.study.preparing import Prepared, training_weights
from hepmva.study.selecting import View
from hepmva.study.settings import as_list

MOST_TRAINING_SCORES = 200_000  # Per fold; ample for the overtraining test.
_FEWEST_ROWS_TO_SHARE = 200_000  # Below this, a fold is quickly binned by itself.


class Trainer:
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
        data, rows = self._data, self._beside(np.flatnonzero(chosen))
        if len(rows) == 0:
            raise HepmvaError(f"Method {self._name!r} needs rows with all targets, and has none.")
        settings = {"n_jobs": n_jobs, "categorical_features": self._categorical}
        estimator = clone(self._template)
        estimator.set_params(**{k: it for k, it in settings.items() if it and k in self._options})
        y = self._beside(data.y[rows, 0] if len(data.targets) == 1 else data.y[rows])
        if self._cuts and unwrapped(estimator).expected_yields is None:
            scale = 1 if data.testing == "test-sample" else len(data.y) / len(rows)
            yields = scale * np.bincount(y, data.weights[rows])
            unwrapped(estimator).set_params(expected_yields=yields.tolist())
        spectators = {name: self._beside(values[rows]) for name, values in data.spectators.items()}
        blocks = data.blocks if self.view.keeps(data.blocks) else ()
        further = {"blocks": blocks, "spectators": spectators}
        try:
            estimator.fit(
                self._inputs(rows),
                y if y.size else None,
                sample_weight=self._beside(training_weights(data.weights[rows], y, data.balanced)),
                groups=self._beside(self._prepared.deal.keys[rows]),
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
        X = self.view.excerpt(matrix, np.flatnonzero(self._data.folds == fold))
        blocks = list(spill.row_blocks(len(X), matrix.strides[0]))
        columns = {"score": np.concatenate([estimator.form_.predict(X[b], n_jobs) for b in blocks])}
        scored = time.perf_counter()
        if self._cuts or hasattr(unwrapped(estimator), "anomaly_score"):
            extras = [estimator.form_.extras(X[block], n_jobs) for block in blocks]
            columns |= {key: np.concatenate([one[key] for one in extras]) for key in extras[0]}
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

    def _inputs(self, rows: NDArray) -> Any:
        prepared = self._prepared
        if not streams(self._template):
            return self.view.take(prepared.matrix, rows)
        shares = prepared.deal.testing == "k-fold" and len(prepared.matrix) >= _FEWEST_ROWS_TO_SHARE
        return self.view.excerpt(prepared.matrix, rows, prepared.shared if shares else None)

    def _beside(self, array: NDArray) -> NDArray:
        """What a fit reads only at its start need not take memory until its end."""
        return spill.beside(self._prepared.matrix, array)


def _selection(estimator: Any) -> str | None:
    try:
        return estimator.expression() if isinstance(estimator, CutOptimiser) else None
    except HepmvaError:  # ROOT's syntax cannot say everything. The method's own picture tells why.
        return None
