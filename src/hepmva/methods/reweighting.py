"""Weights that make one sample look like another, from a classifier that tells them apart."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from hepmva.compute.threads import thread_count, thread_map
from hepmva.deploy import Model, save
from hepmva.deploy.matrices import matrix_folds
from hepmva.errors import HepmvaError
from hepmva.expressions import Expression
from hepmva.methods.columns import Labels, column_names, find_labels, to_matrix
from hepmva.methods.guests import as_estimator
from hepmva.methods.trees.boosting import GradientBoostingClassifier
from hepmva.metrics import effective_size
from hepmva.metrics.checks import weights_for
from hepmva.models.chain import Chain
from hepmva.models.committee import Committee
from hepmva.models.elementwise import scaled
from hepmva.models.folds import FoldRule, input_keys
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.pipeline import pipeline
from hepmva.models.recipe import Recipe, Variable

FACTOR = "weight factor"
_LARGE_PATTERN = 0.05


@dataclass(frozen=True)
class Pair:
    """Two weighted samples as one matrix. ``y`` is 0 for the original's rows, which come first."""

    X: Inputs
    y: NDArray[np.int32]
    weights: Floats
    names: Sequence[str]
    labels: Labels

    @classmethod
    def of(
        cls,
        original: Any,
        target: Any,
        original_weight: ArrayLike | None,
        target_weight: ArrayLike | None,
        variables: Sequence[str] | None = None,
    ) -> "Pair":
        """Check the samples. Of tables, the columns are ``variables``, or else the original's."""
        tables = [_as_table(original), _as_table(target)]
        wanted = variables or column_names(tables[0])
        if wanted and all(isinstance(name, str) for name in wanted):
            tables = [
                _picked(table, wanted, role) for table, role in zip(tables, _ROLES, strict=True)
            ]
        else:
            wanted = None
        found = [find_labels(table) for table in tables]
        labels = {at: tuple(sorted({*its, *found[1].get(at, ())})) for at, its in found[0].items()}
        matrices = [to_matrix(table, labels) for table in tables]
        names = list(wanted or (f"x{column}" for column in range(matrices[0].shape[1])))
        weights = []
        for matrix, given, role in zip(
            matrices, (original_weight, target_weight), _ROLES, strict=True
        ):
            if matrix.shape[1] != len(names):
                raise HepmvaError(
                    f"The {role} has {matrix.shape[1]} columns. Give both samples the same "
                    f"{len(names)}."
                )
            weights.append(weights_for(given, len(matrix), f"{role}_weight"))
            if not weights[-1].sum() > 0:
                raise HepmvaError(
                    f"The weights of the {role} sum to {weights[-1].sum():.6g}. Reweighting needs "
                    "a positive sum: check them, or add events."
                )
        y = np.repeat(np.arange(2, dtype=np.int32), [len(matrix) for matrix in matrices])
        return cls(np.vstack(matrices), y, np.concatenate(weights), names, labels)


_ROLES = ("original", "target")


def _as_table(sample: Any) -> Any:
    """Let a flat array stand for one variable."""
    is_flat = column_names(sample) is None and np.ndim(sample) == 1
    return np.asarray(sample)[:, None] if is_flat else sample


def _picked(table: Any, names: Sequence[str], role: str) -> Any:
    if (present := column_names(table)) is None:
        return table
    for name in names:
        if name not in present:
            raise HepmvaError(f"The {role} has no column {name!r}. List shared ones in variables.")
    return {name: table[name] for name in names}


def balanced(y: NDArray, weights: Floats) -> Floats:
    """Return the weights with a sum of 1 in each of the two samples."""
    sums = np.bincount(y, weights, 2)
    if not sums.min() > 0:
        raise HepmvaError(
            f"A part of the {_ROLES[sums.argmin()]} has no positive weight. Add events."
        )
    return weights / sums[y]


def factor_form(classifiers: Sequence[Form], scale: float = 1.0, sign: int = 1) -> Form:
    """Return ``scale`` times the mean odds of the second class; or of the first, if ``sign`` < 0.

    The mean is geometric, and the odds stay between 1/10,000 and 10,000.
    """
    shares = np.full(len(classifiers), sign / len(classifiers))
    odds = Committee(classifiers[0].n_inputs, tuple(classifiers), shares, "log", "identity")
    return pipeline(odds, scaled(1, offsets=np.log(scale), link="exp"))


def yield_keeping_scale(odds: Floats, weights: Floats) -> float:
    """Return the constant that makes the reweighted sample's total that of the original."""
    if not (total := float(weights @ odds)) > 0:
        raise HepmvaError(
            "After reweighting, the negative weights outweigh the rest. Add events, or use a "
            "smoother classifier."
        )
    return float(weights.sum()) / total


def factor_chain(recipe: Recipe, forms: Sequence[Form], provenance: dict[str, Any]) -> Chain:
    """Return the model whose score is the factor on an event's weight."""
    return Chain(recipe, tuple(forms), "regression", output=FACTOR, provenance=provenance)


class Reweighter(BaseEstimator):
    """Learns the factor on each event's weight that gives a sample the shape of a target.

    The factor is a classifier's odds. Events are dealt into folds by a hash of their inputs, and
    each gets its factor from the classifier that did not train on it, also from the saved model.
    The factors keep the original's total weight.

    Example:
        reweighter = Reweighter().fit(simulation, data, simulation_weights, sweights)
        new_weights = simulation_weights * reweighter.factors_

    Args:
        estimator: a classifier with good probabilities. By default, boosted trees that stop early.
        n_folds: the number of classifiers.
        n_jobs: threads.
        random_state: the seed of the default classifier.

    Attributes:
        factors_: the out-of-fold factor of each event of the original.
        model_: the `Model` whose score is the factor.
        notes_: sentences about how the training went.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_folds: int = 3,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_folds = n_folds
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        original: Any,
        target: Any,
        original_weight: ArrayLike | None = None,
        target_weight: ArrayLike | None = None,
        variables: Sequence[str] | None = None,
    ) -> Self:
        """Train on two tables or arrays. Weights are signed, and their scales do not matter.

        ``variables`` picks the columns of tables, or names those of arrays.
        """
        if not isinstance(self.n_folds, int) or self.n_folds < 2:
            raise HepmvaError(f"n_folds is {self.n_folds!r}. Give 2 or more.")
        if self.estimator is not None and not is_classifier(as_estimator(self.estimator)):
            raise HepmvaError("A reweighter's estimator must be a classifier. Give one, or None.")
        pair = Pair.of(original, target, original_weight, target_weight, variables)
        inputs = tuple(
            Variable(Expression.column(name), labels=pair.labels.get(place))
            for place, name in enumerate(pair.names)
        )
        recipe = Recipe(inputs, per_object=False, folds=FoldRule(self.n_folds))
        folds: Any = matrix_folds(recipe, pair.X, None)
        self.notes_: list[str] = []
        if is_coarse := _has_patterns(pair):
            folds = np.random.default_rng(self.random_state).integers(0, self.n_folds, len(folds))
            self.notes_.append(
                "Many rows are equal, so they were dealt at random, and the model was refitted on "
                "all of them. For the original's own events, use factors_."
            )
        side_by_side = min(thread_count(self.n_jobs), self.n_folds)
        threads = max(1, thread_count(self.n_jobs) // side_by_side)
        classifiers = thread_map(
            lambda fold: self._classifier(pair, folds != fold, threads),
            range(self.n_folds),
            side_by_side,
        )
        is_original = pair.y == 0
        X, folds, weights = pair.X[is_original], folds[is_original], pair.weights[is_original]
        odds = factor_chain(recipe, [factor_form([one]) for one in classifiers], {})
        factors = odds.score(X, folds, self.n_jobs)
        scale = yield_keeping_scale(factors, weights)
        self.factors_ = scale * factors
        if is_coarse:
            recipe = Recipe(inputs, per_object=False)
            classifiers = [self._classifier(pair, np.ones(len(pair.y), bool), self.n_jobs)]
            scale = yield_keeping_scale(factor_form(classifiers).predict(X, self.n_jobs), weights)
        forms = [factor_form([one], scale) for one in classifiers]
        self.model_ = Model(factor_chain(recipe, forms, {"method": type(self).__name__}))
        return self

    def predict(self, X: Any) -> Floats:
        """Return the factor on each event's weight."""
        check_is_fitted(self)
        return self.model_.predict(_as_table(X), n_jobs=self.n_jobs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file whose score is the factor."""
        check_is_fitted(self)
        save(self.model_, path)

    def _classifier(self, pair: Pair, chosen: NDArray[np.bool_], n_jobs: int | None) -> Form:
        y = pair.y[chosen]
        weights = balanced(y, pair.weights[chosen])
        if self.estimator is None:
            method: Any = default_classifier(effective_size(weights), self.random_state)
        else:
            method = as_estimator(self.estimator)
        settings = {"n_jobs": n_jobs, "categorical_features": list(pair.labels)}
        known = method.get_params(deep=False)
        method.set_params(**{key: it for key, it in settings.items() if it and key in known})
        return method.fit(pair.X[chosen], y, weights, variables=pair.names).form_


def default_classifier(n_events: float, seed: int) -> GradientBoostingClassifier:
    """Return smooth trees with large leaves: the noise of a leaf becomes noise in the weights."""
    return GradientBoostingClassifier(
        500,
        learning_rate=0.2,
        max_depth=4,
        min_samples_leaf=int(np.clip(np.sqrt(n_events) / 2, 5, 500)),
        splitter="random",
        early_stopping=True,
        validation_fraction=0.1 if n_events > 50_000 else 0.2,
        n_iter_no_change=20,
        tol=0,
        random_state=seed,
    )


def _has_patterns(pair: Pair) -> bool:
    """Whether folds by a hash would hide whole patterns of the inputs from a classifier."""
    keys = np.sort(input_keys(list(pair.X[pair.weights != 0].T)))
    counts = np.diff(np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True]))
    return len(counts) < len(keys) / 4 or counts.max() > max(10, _LARGE_PATTERN * len(keys))
