"""The smallest set of variables that performs as well as all of them, within the error."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from hepmva import progress
from hepmva.diagnostics.refits import Refits, Subset
from hepmva.diagnostics.trials import Budget
from hepmva.errors import HepmvaError
from hepmva.metrics import Estimate
from hepmva.pictures import Displayed

_INNER_FOLDS = 3


class Step(NamedTuple):
    """The figure on the training rows after one removal; None stands for no removal yet."""

    removed: str | None
    merit: Estimate


@dataclass(frozen=True, kw_only=True)
class Winnowing(Displayed):
    """Each fold chooses variables on its training rows, and is then judged on its own rows.

    Attributes:
        variables: the set that most folds chose.
        winnowed, full: the figure on unseen events, with each fold's choice and with everything.
        loss: ``full - winnowed``, with the error of that difference.
        chosen, steps: for each fold, its set and the way there.
        complete: False if the time budget ran out, so that more variables might go.
    """

    figure: str
    variables: list[str]
    winnowed: Estimate
    full: Estimate
    loss: Estimate
    chosen: list[list[str]]
    steps: list[list[Step]]
    complete: bool

    def __str__(self) -> str:
        return (
            f"Keep {', '.join(self.variables)}: {self.figure} {self.winnowed.value:.4f} ± "
            f"{self.winnowed.error:.4f} on unseen events, against {self.full.value:.4f} with all."
            + " The time budget ran out."
            * (not self.complete)
        )


def winnow(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    tolerance: float = 1.0,
    n_folds: int = 3,
    time_budget: float | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Winnowing:
    """Remove variables, the least missed first, while the figure stays near the best one seen.

    ``tolerance`` is how near, in statistical errors of that figure. Other arguments are as in
    `ablation_importance`.
    """
    if not tolerance >= 0:
        raise HepmvaError(f"tolerance is {tolerance}. Give a number of errors, such as 1.")
    refits = Refits.of(estimator, X, y, sample_weight, groups, n_folds, random_state, n_jobs)
    return winnow_folds(refits, tolerance, Budget(time_budget), random_state)


def winnow_folds(refits: Refits, tolerance: float, budget: Budget, seed: int) -> Winnowing:
    """Choose inside each fold's training rows, and quote what those choices give on its own."""
    folds, names = refits.tested_folds, list(refits.variables)
    choices: dict[int, Subset] = {}
    ways: list[list[Step]] = []
    complete = True
    with progress.task("Winnowing") as advance:
        for fold in folds:
            share = budget.share(len(folds) - len(ways))
            ways.append(
                _eliminate(refits.inside(fold, _INNER_FOLDS, seed), tolerance, share, advance)
            )
            choices[fold] = refits.everything - {step.removed for step in ways[-1]}
            complete &= not share.cut_short
        refits.measure([refits.everything], Budget())
        full, (winnowed,) = refits.merits[refits.everything], refits.merits_by_fold([choices])
    votes = Counter(choices.values())
    usual = max(votes, key=lambda subset: (votes[subset], -len(subset)))
    return Winnowing(
        figure=refits.judge.name,
        variables=[name for name in names if name in usual],
        winnowed=winnowed.estimate,
        full=full.estimate,
        loss=(full - winnowed).estimate,
        chosen=[[name for name in names if name in subset] for subset in choices.values()],
        steps=ways,
        complete=complete,
    )


def _eliminate(
    refits: Refits, tolerance: float, budget: Budget, advance: Callable[[int], None]
) -> list[Step]:
    """Remove variables until no single one can go.

    A variable is seldom missed less once others are gone. So only the one that was missed least
    is tried again, which takes a few trainings per variable, and not one per pair.
    """
    kept, merits = refits.everything, refits.merits
    if not refits.measure([kept], budget, advance):
        return []
    best, steps = merits[kept], [Step(None, merits[kept].estimate)]
    refits.measure([kept - {name} for name in refits.variables], budget, advance)
    costs = dict.fromkeys(refits.variables, math.inf)

    def is_good_enough(subset: Subset) -> bool:
        return merits[subset].value >= best.value - tolerance * best.error

    while len(kept) > 1:
        known = [name for name in costs if kept - {name} in merits]
        costs |= {name: merits[kept].value - merits[kept - {name}].value for name in known}
        hopeful = [name for name in costs if name not in known or is_good_enough(kept - {name})]
        if not hopeful:
            break
        name = min(hopeful, key=costs.__getitem__)
        if name in known:
            kept -= {name}
            del costs[name]
            steps.append(Step(name, merits[kept].estimate))
            best = max(best, merits[kept], key=lambda merit: merit.value)
        elif not refits.measure([kept - {name}], budget, advance):
            break
    return steps
