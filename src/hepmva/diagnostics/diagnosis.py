"""What holds a method back: high variance, high bias, or a training that has not converged.

No learning curve can tell a poor model from a hard problem. So a method is also held against a
level that is known to be within reach, and convergence is tested by training for longer.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from hepmva.diagnostics.curves import SIZES, FoldCurve, checked_sizes, fold_spread, size_curve
from hepmva.diagnostics.retraining import Attempt, Bench, Learner, learner_of
from hepmva.errors import HepmvaError
from hepmva.methods.refitting import owners
from hepmva.methods.registry import estimator_class
from hepmva.metrics.paired import Measured
from hepmva.pictures import Displayed

Verdict = Literal["high variance", "high bias", "not converged", "fine", "undecided"]

FIXES: dict[Verdict, tuple[str, ...]] = {
    "high variance": (
        "get more training events",
        "use fewer variables",
        "regularise more (prune, or use larger leaves or a larger penalty)",
    ),
    "high bias": (
        "add variables, or try different ones",
        "regularise less",
        "try a more flexible model",
    ),
    "not converged": (
        "train for more iterations",
        "adjust the learning rate",
        "try another optimiser",
    ),
    "fine": (),
    "undecided": (),
}
YARDSTICK = "a default bdt"

# A difference matters from this share of the error (1 - AUC, or the relative RMSE) onwards.
_SHARE_THAT_MATTERS, _LEAST_THAT_MATTERS, _SIGMAS = 0.03, 0.001, 2
_LARGE_GAP = 0.1  # Of the error. Some gap is natural.
_LENGTHS, _LONGER = ("max_iter", "n_generations", "n_estimators"), 4
_USUAL_RATES = {"learning_rate": 0.05, "learning_rate_init": 0.001}


@dataclass(frozen=True, eq=False)
class Diagnosis(Displayed):
    """The verdict on a method, the figures that led to it, and what to try.

    Attributes:
        level: the figure that it was held against: the goal, or the best other method's.
    """

    verdict: Verdict
    reason: str
    fixes: Sequence[str]
    curve: FoldCurve
    level: float | None = None

    def __str__(self) -> str:
        fixes = f" To try: {'; '.join(self.fixes)}." if self.fixes else ""
        return f"{self.verdict.capitalize()}. {self.reason}{fixes}"


class Level(NamedTuple):
    """What can be reached, and the words for it: "the goal is", or "bdt reaches"."""

    phrase: str
    attempt: Attempt


def diagnose(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    goal: float | None = None,
    sizes: Iterable[float] = SIZES,
    folds: int = 5,
    time_budget: float | None = None,
    random_state: int = 0,
) -> Diagnosis:
    """Say whether an estimator has high variance or high bias, has not converged, or is fine.

    ``goal`` is the AUC or relative RMSE that you need. Without one, boosted trees with default
    options are trained as a yardstick. The other arguments are those of `learning_curve`.
    """
    data = X, y, sample_weight, groups
    learner = learner_of(estimator, *data, folds, None, time_budget, random_state)
    trees = yardstick(learner.bench, random_state)
    rivals = [Learner(YARDSTICK, trees, learner.fit, learner.bench)]
    (diagnosis,) = diagnose_all([learner], rivals, goal, sizes)
    if learner.at(1) is None and learner.notes:
        raise HepmvaError(learner.notes[0])
    return diagnosis


def yardstick(bench: Bench, seed: int) -> Any:
    """Return the method that shows what is within reach, if the user sets no goal."""
    task: Any = "classification" if bench.events.n_classes else "regression"
    return estimator_class("bdt", task)(random_state=seed)


def check_goal(goal: float | None, is_classification: bool) -> None:
    """Raise unless the goal is an AUC, or a relative RMSE, that beats chance."""
    if goal is not None and not (0.5 < goal <= 1 if is_classification else 0 <= goal < 1):
        wanted = "an AUC above 0.5 and up to 1"
        if not is_classification:
            wanted = "a relative RMSE (the RMSE over the target's spread) from 0 to below 1"
        raise HepmvaError(f"goal is {goal}. Give {wanted}.")


def diagnose_all(
    learners: Sequence[Learner],
    rivals: Sequence[Learner],
    goal: float | None,
    sizes: Iterable[float],
) -> list[Diagnosis]:
    """Diagnose methods on one bench. All verdicts come before the rest of any curve."""
    bench, sizes = learners[0].bench, checked_sizes(sizes)
    check_goal(goal, bool(bench.events.n_classes))
    for learner in learners:
        learner.at(1)
    field = list(dict.fromkeys([*learners, *rivals]))
    level = _best_level(field) if goal is None else _goal_level(bench, goal)
    lacks_level = goal is None and any(one.cut_short for one in field)
    verdicts = [
        _Case(one, level, goal is not None).verdict() if level and not lacks_level else None
        for one in learners
    ]
    diagnoses = []
    for learner, found in zip(learners, verdicts, strict=True):
        why = "The time budget ran out first." if bench.budget.cut_short else "It was not trained."
        verdict, reason = found or ("undecided", why)
        reached = level.attempt.measured.value if level else None
        curve = size_curve(learner, sizes)
        diagnoses.append(Diagnosis(verdict, reason, FIXES[verdict], curve, reached))
    return diagnoses


def _best_level(field: Sequence[Learner]) -> Level | None:
    levels = [Level(f"{one.name} reaches", attempt) for one in field if (attempt := one.at(1))]
    loss = field[0].bench.loss
    return min(levels, key=lambda level: loss(level.attempt.measured.value), default=None)


def _goal_level(bench: Bench, goal: float) -> Level:
    exact = Measured(goal, np.zeros(len(bench.events)))
    return Level("the goal is", Attempt(0, np.array([goal]), np.array([goal]), exact))


class _Case:
    """The evidence on one method."""

    def __init__(self, learner: Learner, level: Level, has_goal: bool) -> None:
        self._learner, self._bench = learner, learner.bench
        self._level, self._has_goal = level, has_goal
        self._label = "AUC" if self._bench.figure == "auc" else "relative RMSE"

    def verdict(self) -> tuple[Verdict, str] | None:
        """Return the verdict and its reason, or None if some evidence could not be had."""
        learner, bench, level = self._learner, self._bench, self._level
        if (full := learner.at(1)) is None:
            return None
        trained, tested = full.training.mean(), full.measured.value
        figures = (
            f"Its {self._label} is {trained:.4f} on training events and {tested:.4f} on unseen "
            f"ones, with a spread of {fold_spread(full.test):.4f} between folds"
        )
        reachable = f"{level.phrase} {level.attempt.measured.value:.4f}"
        is_short = self._matters(full, level.attempt)
        if self._has_goal and not is_short:
            is_met = bench.gain(full, level.attempt).value <= 0
            aside = "" if is_met else ", and the miss is too small or too uncertain to count"
            return "fine", f"{figures}; {reachable}{aside}."
        longer, changes = _for_longer(learner.estimator)
        patient = learner.changed(longer, changes) if changes else None
        if patient and self._matters(full, patient):
            return "not converged", (
                f"With {changes}, its {self._label} on unseen events goes from {tested:.4f} to "
                f"{patient.measured.value:.4f}."
            )
        if learner.cut_short:
            return None
        if not self._beats_chance(level.attempt):
            return "high bias", f"{figures}. No method does clearly better than guessing."
        if is_short:
            # Variance parts the two figures about equally from that of endless training events.
            if bench.loss(trained) <= bench.loss(level.attempt.measured.value):
                return "high variance", f"{figures}, while {reachable}."
            return "high bias", f"{figures}. It falls short even in training: {reachable}."
        half = learner.at(0.5)
        if learner.cut_short:
            return None
        halved = f" With half the events it gets {half.measured.value:.4f}." if half else ""
        has_gap = bench.loss(trained) < (1 - _LARGE_GAP) * bench.loss(tested)
        if has_gap and half and self._matters(half, full):
            return "high variance", f"{figures}.{halved} So more events would still help."
        return "fine", f"{figures}. No other method does much better.{halved}"

    def _matters(self, before: Attempt, after: Attempt) -> bool:
        gain = self._bench.gain(before, after)
        share = _SHARE_THAT_MATTERS * self._bench.loss(before.measured.value)
        return bool(gain.value > max(share, _LEAST_THAT_MATTERS, _SIGMAS * gain.error))

    def _beats_chance(self, attempt: Attempt) -> bool:
        value, influence = attempt.measured
        of_chance = 0.5 if self._bench.figure == "auc" else 1
        return bool(self._bench.loss(value) + 3 * np.linalg.norm(influence) < of_chance)


def _for_longer(estimator: Any) -> tuple[Any, str]:
    """Return a copy that trains for longer, at no less than a usual rate, and what changed."""
    longer = clone(estimator)
    changes: dict[str, float] = {}
    for owner in owners(longer, _LENGTHS):
        options, new = owner.get_params(deep=False), {}
        name = next(name for name in _LENGTHS if name in options)
        if isinstance(options[name], Integral) and options[name] > 0:
            new[name] = _LONGER * options[name]
        for name, usual in _USUAL_RATES.items():
            if isinstance(options.get(name), Real) and options[name] < usual:
                new[name] = usual
        owner.set_params(**new)
        changes |= new
    return longer, " and ".join(f"{name} = {value}" for name, value in changes.items())
