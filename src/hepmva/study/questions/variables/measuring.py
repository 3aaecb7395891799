"""Measure what the table [importance] asks for, within its time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hepmva import progress
from hepmva.diagnostics.dependence import Dependence, dependence
from hepmva.diagnostics.importance import Ranking, ablate, largest_first, shuffle
from hepmva.diagnostics.paradigm import Paradigm, paradigm
from hepmva.diagnostics.shap import explain, node_count
from hepmva.diagnostics.trials import Budget
from hepmva.diagnostics.winnowing import Winnowing, winnow_folds
from hepmva.metrics import Estimate
from hepmva.models.form import Floats, Inputs
from hepmva.study.outcome import TrainedMethod
from hepmva.study.questions.variables.keys import Importance
from hepmva.study.questions.variables.subject import Subject

N_CLOSE_UPS = 3  # The leading variables get pictures of their own.
_N_POINTS, _AVERAGED_ROWS = 20, 5000
_MOST_EXPLAINED, _FEWEST_EXPLAINED_PER_FOLD, _BACKGROUND_ROWS = 2000, 64, 20_000
_NODE_VISITS_PER_FOLD = 10**8  # About a second.


@dataclass(frozen=True)
class Explained:
    """Some tested rows, their ``(rows, columns, outputs)`` SHAP values and the mean sizes."""

    X: Inputs
    values: Floats
    link: str
    sizes: dict[str, Estimate]


@dataclass
class Measured:
    """What is known of one method's variables. ``cut_short`` lists keys that ran out of time."""

    permutation: Ranking | None = None
    ablation: Ranking | None = None
    paradigm: Paradigm | None = None
    winnowing: Winnowing | None = None
    shap: Explained | None = None
    dependence: list[Dependence] = field(default_factory=list)
    cut_short: list[str] = field(default_factory=list)

    @property
    def ranking(self) -> Ranking | None:
        """The most telling of the rankings that have anything in them."""
        rankings = (self.paradigm, self.permutation, self.ablation)
        return next((one for one in rankings if one and one.variables), None)


class Measurer:
    """Runs the parts that are asked for. Each may use an equal share of the time that is left."""

    def __init__(self, subject: Subject, method: TrainedMethod, keys: Importance) -> None:
        self._subject, self._keys, self._seed = subject, keys, subject.prepared.study.seed
        self._scoring, self._events = subject.tested(method)
        self._found = Measured()

    def run(self, budget: Budget) -> Measured:
        keys = self._keys
        parts: dict[str, Callable[[Budget], None]] = {
            "permutation": self._permutation,
            "shap": self._shap,
            "ablation": self._ablation,
            "winnow": self._winnow,
            "paradigm": self._paradigm,
        }
        asked = [key for key in parts if getattr(keys, key)]
        for done, key in enumerate(asked):
            share = budget.share(len(asked) - done)
            parts[key](share)
            self._found.cut_short += [key] * share.cut_short
        self._dependence()
        return self._found

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        groups = {
            name: [member for member in members if member in self._subject.variables]
            for name, members in (self._keys.groups or {}).items()
        }
        return {name: members for name, members in groups.items() if members}

    def _permutation(self, budget: Budget) -> None:
        sample = self._scoring, self._events, self._subject.variables, self._groups
        self._found.permutation = shuffle(*sample, self._keys.n_repeats, budget, self._seed)

    def _ablation(self, budget: Budget) -> None:
        self._found.ablation = ablate(self._subject.refits, self._groups, budget)

    def _winnow(self, budget: Budget) -> None:
        refits, tolerance = self._subject.refits, self._keys.tolerance
        self._found.winnowing = winnow_folds(refits, tolerance, budget, self._seed)
        budget.cut_short = not self._found.winnowing.complete  # Each fold had its own share.

    def _paradigm(self, budget: Budget) -> None:
        refits, most = self._subject.refits, self._keys.max_subsets
        self._found.paradigm = paradigm(refits, most, budget, self._seed)

    def _shap(self, budget: Budget) -> None:
        subject, forms = self._subject, self._scoring.forms
        folds, matrix = subject.prepared.data.folds, subject.prepared.matrix
        if not all(sizes := [node_count(form) for form in forms]):
            return
        n_each = min(_MOST_EXPLAINED // len(forms), _NODE_VISITS_PER_FOLD // max(sizes))
        rows, weights = subject.drawn(
            folds >= 0, len(forms) * max(n_each, _FEWEST_EXPLAINED_PER_FOLD)
        )
        scoring = replace(self._scoring, X=subject.view.take(matrix, rows), folds=folds[rows])
        parts, done = [], []
        with progress.task("SHAP values", len(forms)) as advance:
            for fold in np.unique(scoring.folds):
                if budget.is_spent():
                    break
                others, their_weights = subject.drawn(folds != fold, _BACKGROUND_ROWS)
                done.append(np.flatnonzero(scoring.folds == fold))
                background = subject.view.take(matrix, others)
                parts.append(explain(scoring.take(done[-1]), background, their_weights))
                advance(1)
        if not parts:
            return
        order = np.concatenate(done)
        values = np.concatenate([np.atleast_3d(part.values) for part in parts])
        if not scoring.classes:  # Targets have units of their own.
            values = values[..., :1]
        shares = weights[order] / weights[order].sum()
        means = {}
        for name, columns in subject.variables.items():
            size = np.abs(values[:, columns].sum(axis=1)).mean(axis=1)
            mean = float(shares @ size)
            means[name] = Estimate(mean, float(np.linalg.norm(shares * (size - mean))))
        self._found.shap = Explained(scoring.X[order], values, parts[0].link, largest_first(means))

    def _dependence(self) -> None:
        variables, ranking = self._subject.variables, self._found.ranking
        known = np.isfinite(self._events.X).T @ self._events.weights > 0
        usable = {name: at for name, at in variables.items() if len(at) == 1 and known[at[0]]}
        leading = [name for name in (ranking.variables if ranking else ()) if name in usable]
        for name in (
            leading[:N_CLOSE_UPS] if self._keys.dependence is None else self._keys.dependence
        ):
            if name in usable:
                sample = self._scoring, self._events.weights, usable[name]
                self._found.dependence.append(
                    dependence(*sample, _N_POINTS, _AVERAGED_ROWS, self._seed)
                )
