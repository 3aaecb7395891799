"""Paradigm's importance: what a variable adds to every subset of the others.

It is the sum over the subsets S that hold X of F(S) (1 - F(S without X) / F(S)). Each term is just
F(S) - F(S without X), which stays defined where F(S) is zero.
"""

from dataclasses import dataclass
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hepmva import progress
from hepmva.diagnostics.importance import Ranking, largest_first
from hepmva.diagnostics.refits import Refits, Subset
from hepmva.diagnostics.trials import Budget, Merit
from hepmva.errors import HepmvaError
from hepmva.metrics import Estimate

MOST_SUBSETS = 256
_FEWEST_DRAWS = 2  # Fewer have no spread, and so no error.


@dataclass(frozen=True, kw_only=True)
class Paradigm(Ranking):
    """A ranking whose values are the mean term: the sum, divided by the number of its subsets.

    Attributes:
        exact: whether every subset was trained. If not, the errors include the sampling.
        n_subsets: how many were.
    """

    exact: bool
    n_subsets: int

    @property
    def sums(self) -> dict[str, Estimate]:
        """The importances as Paradigm defines them."""
        n_terms = 2.0 ** min(len(self.variables) - 1, 1023)
        return {
            k: Estimate(n_terms * it.value, n_terms * it.error) for k, it in self.variables.items()
        }


def paradigm_importance(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    max_subsets: int = MOST_SUBSETS,
    n_folds: int = 3,
    time_budget: float | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Paradigm:
    """Return Paradigm's importances: exact if all subsets are within ``max_subsets``, else sampled.

    Other arguments are as in `ablation_importance`.
    """
    if not isinstance(max_subsets, Integral) or max_subsets < 1:
        raise HepmvaError(f"max_subsets is {max_subsets!r}. Give a count, such as {MOST_SUBSETS}.")
    refits = Refits.of(estimator, X, y, sample_weight, groups, n_folds, random_state, n_jobs)
    return paradigm(refits, max_subsets, Budget(time_budget), random_state)


def paradigm(refits: Refits, most_subsets: int, budget: Budget, seed: int) -> Paradigm:
    """Train random subsets and their neighbours, so that a run cut short is still a fair sample."""
    names, random = list(refits.variables), np.random.default_rng(seed)
    n_possible = 2 ** len(names)
    wants_all = n_possible <= most_subsets
    if wants_all:
        masks = random.permutation(n_possible)[:, None] >> np.arange(len(names)) & 1
    else:
        n_draws = max(_FEWEST_DRAWS, most_subsets // (len(names) + 1))
        masks = random.integers(2, size=(n_draws, len(names)))
    drawn: list[Subset] = []
    n_planned = n_possible if wants_all else len(masks) * (len(names) + 1)
    with progress.task("Training subsets of the variables", n_planned) as advance:
        refits.measure([refits.everything], Budget(), advance)
        for mask in masks:
            subset = frozenset(compress(names, mask))
            if not refits.measure([subset, *(subset ^ {x} for x in names)], budget, advance):
                break
            drawn.append(subset)
    merits, exact = refits.merits, wants_all and len(drawn) == n_possible
    values = {
        name: _mean([merits[one | {name}] - merits[one - {name}] for one in drawn], exact)
        for name in (names if len(drawn) >= _FEWEST_DRAWS else ())
    }
    return Paradigm(
        figure=refits.judge.name,
        full=merits[refits.everything].estimate,
        variables=largest_first(values),
        groups={},
        complete=len(drawn) == len(masks),
        exact=exact,
        n_subsets=len({one ^ flip for one in drawn for flip in (set(), *({x} for x in names))}),
    )


def _mean(terms: list[Merit], exact: bool) -> Estimate:
    mean = sum(terms[1:], terms[0]) * (1 / len(terms))
    sampling = 0 if exact else np.std([term.value for term in terms], ddof=1) / np.sqrt(len(terms))
    return Estimate(mean.value, float(np.hypot(mean.error, sampling)))
