"""What a model loses when a variable is shuffled, and a method when it is trained without it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva import progress
from hepmva.diagnostics.refits import Refits
from hepmva.diagnostics.scoring import Scoring, column_of
from hepmva.diagnostics.trials import Budget, Judge, Merit, checked_events
from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.methods.linear.regression import LinearRegression, LogisticRegression
from hepmva.metrics import Estimate
from hepmva.metrics.checks import weights_for
from hepmva.models.form import Floats
from hepmva.pictures import Displayed

VariableGroups = Mapping[str, Sequence[str | int]]


@dataclass(frozen=True, kw_only=True)
class Ranking(Displayed):
    """The loss in a figure of merit, with its error, for each variable; the largest first.

    Attributes:
        figure: "AUC", "mean AUC" or "R²".
        full: the figure with all variables.
        variables, groups: the losses by name. What the time did not suffice for is absent.
        complete: False if the time budget ran out.
    """

    figure: str
    full: Estimate
    variables: dict[str, Estimate]
    groups: dict[str, Estimate]
    complete: bool = True

    def __getitem__(self, name: str) -> Estimate:
        return (self.variables | self.groups)[name]

    def __str__(self) -> str:
        losses = self.variables | self.groups
        width = max(map(len, losses), default=0)
        lines = [f"{self.figure} {self.full.value:.4f} ± {self.full.error:.4f}, and the loss for:"]
        lines += [f"  {k:<{width}} {v.value:z8.4f} ± {v.error:.4f}" for k, v in losses.items()]
        return "\n".join(lines + ["The time budget ran out."] * (not self.complete))


def permutation_importance(
    model: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    variable_groups: VariableGroups | None = None,
    n_repeats: int = 3,
    time_budget: float | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Ranking:
    """Return how much a fitted model loses when each variable is taken from another event.

    Args:
        model: a fitted estimator, or a model from `hepmva.load`.
        X, y, sample_weight: events that it did not train on.
        groups: event keys. A keyed model needs them if ``X`` is a plain array.
        variable_groups: by name, variables to be shuffled together as well.
        n_repeats: the number of shuffles.
        time_budget: in seconds.
    """
    if not isinstance(n_repeats, Integral) or n_repeats < 1:
        raise HepmvaError(f"n_repeats is {n_repeats!r}. Give a count of 1 or more.")
    is_plain = isinstance(X, np.ndarray) and X.dtype.names is None
    scoring = Scoring.of(model, X, groups if is_plain else None, n_jobs)
    weights = weights_for(sample_weight, len(scoring.X))
    targets = scoring.class_numbers(y) if len(scoring.classes) else y
    task = LogisticRegression() if len(scoring.classes) else LinearRegression()
    events = checked_events(task, scoring.X, targets, weights, groups)
    scoring = scoring.take(np.flatnonzero(weights))
    if len(scoring.classes):  # Some of the model's classes may be absent.
        events = replace(
            events, y=np.asarray(targets)[weights != 0], n_classes=len(scoring.classes)
        )
    variables = {name: [place] for place, name in enumerate(scoring.names)}
    named = named_groups(variable_groups, scoring.names)
    return shuffle(scoring, events, variables, named, n_repeats, Budget(time_budget), random_state)


def ablation_importance(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    variable_groups: VariableGroups | None = None,
    n_folds: int = 3,
    time_budget: float | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Ranking:
    """Return how much a method loses, in cross-validation, if trained without each variable.

    Args:
        estimator: any classifier or regressor. Copies of it are trained.
        groups: event keys. Rows of one event share a fold.
        variable_groups: by name, variables to be left out together as well.
        time_budget: in seconds.
    """
    refits = Refits.of(estimator, X, y, sample_weight, groups, n_folds, random_state, n_jobs)
    named = named_groups(variable_groups, list(refits.variables))
    return ablate(refits, named, Budget(time_budget))


def named_groups(given: VariableGroups | None, names: Sequence[str]) -> dict[str, list[str]]:
    """Check groups of variables, and return their members by name."""
    named = {}
    for name, members in (given or {}).items():
        if name in names or isinstance(members, str) or len(members) == 0:
            raise HepmvaError(
                f"The group {name!r} needs a name that no variable has, and a list of variables."
            )
        try:
            named[name] = [names[column_of(member, names)] for member in members]
        except HepmvaError as error:
            raise HepmvaError(f"In the group {name!r}: {error}") from None
    return named


def shuffle(
    scoring: Scoring,
    events: Events,
    variables: Mapping[str, Sequence[int]],
    groups: Mapping[str, Sequence[str]],
    n_repeats: int,
    budget: Budget,
    seed: int,
) -> Ranking:
    """Return the permutation importances of the columns that ``variables`` names."""
    judge, random = Judge(events), np.random.default_rng(seed)
    unchanged = scoring.scores(scoring.X)
    donors = [_donors(events.weights, random) for _ in range(n_repeats)]
    rows = np.tile(np.arange(len(events)), n_repeats)
    # A negative donor subtracts. The unchanged scores get its sign too, so that this noise cancels.
    signs = np.sign(events.weights[np.concatenate(donors)])
    plain = judge(unchanged[rows], rows, signs)
    joined = {
        name: [at for member in members for at in variables[member]]
        for name, members in groups.items()
    }
    losses, X = {}, scoring.X.copy()
    with progress.task("Shuffling variables", len(variables) + len(groups)) as advance:
        for name, columns in (joined | dict(variables)).items():
            if budget.is_spent():
                break
            original, scores = scoring.X[:, columns], []
            for drawn in donors:
                X[:, columns] = original[drawn]
                scores.append(scoring.scores(X))
            X[:, columns] = original
            losses[name] = plain - judge(np.concatenate(scores), rows, signs)
            advance(1)
    return _ranking(judge.name, judge(unchanged), losses, groups, not budget.cut_short)


def ablate(refits: Refits, groups: Mapping[str, Sequence[str]], budget: Budget) -> Ranking:
    """Return the loss from training without each variable, and without each group."""
    everything = refits.everything
    removed = dict(groups) | {name: [name] for name in refits.variables}
    subsets = {name: everything - set(members) for name, members in removed.items()}
    with progress.task("Training without each variable", len(subsets) + 1) as advance:
        refits.measure([everything], Budget(), advance)
        complete = refits.measure(subsets.values(), budget, advance)
    merits, full = refits.merits, refits.merits[everything]
    losses = {name: full - merits[left] for name, left in subsets.items() if left in merits}
    return _ranking(refits.judge.name, full, losses, groups, complete)


def largest_first(losses: Mapping[str, Estimate]) -> dict[str, Estimate]:
    return dict(sorted(losses.items(), key=lambda item: -item[1].value))


def _ranking(
    figure: str, full: Merit, losses: Mapping[str, Merit], groups: Mapping, complete: bool
) -> Ranking:
    ordered = largest_first({name: loss.estimate for name, loss in losses.items()})
    return Ranking(
        figure=figure,
        full=full.estimate,
        variables={name: loss for name, loss in ordered.items() if name not in groups},
        groups={name: loss for name, loss in ordered.items() if name in groups},
        complete=complete,
    )


def _donors(weights: Floats, random: np.random.Generator) -> NDArray[np.intp]:
    """Draw a row for each row, by the size of its weight. Equal weights give a permutation."""
    order = random.permutation(len(weights))
    sums = np.cumsum(np.abs(weights[order]))
    steps = (np.arange(len(weights)) + random.random()) / len(weights)
    return random.permutation(order[np.searchsorted(sums, steps * sums[-1])])
