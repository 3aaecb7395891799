"""What a study is to predict: its task, and each row's class or target values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError
from hepmva.expressions import Expression
from hepmva.expressions.operators import is_missing, is_text
from hepmva.expressions.values import without_markers
from hepmva.study import labels
from hepmva.study.booking import build_estimators
from hepmva.study.markers import find_markers
from hepmva.study.outcome import Marker
from hepmva.study.plan import Plan
from hepmva.study.reading import LABEL, Reading
from hepmva.study.remarks import Remarks
from hepmva.study.schema import Task

Y = "#y"


@dataclass(frozen=True)
class Goal:
    """The task. Of two classes the signal is the second, whatever the order of the samples."""

    task: Task
    classes: tuple[str, ...] = ()
    signal: int | None = None


def find_goal(
    plan: Plan, reading: Reading, tasks: Sequence[Task], remarks: Remarks
) -> tuple[Goal, Reading]:
    """Settle the task. Return it with the rows that have a target, which is now the extra `Y`."""
    task = _choose_task(plan, reading, tasks, remarks)
    if task == "unsupervised":
        return Goal(task), _with_y(reading, np.empty((len(reading.rows), 0)))
    if task == "regression":
        y = np.column_stack([quantity(plan, reading, one, remarks) for one in plan.targets])
        y[np.isinf(y)] = np.nan
        for target, values in zip(plan.targets, y.T, strict=True):
            if np.isnan(values).all():
                raise HepmvaError(f"The target {target.name!r} is missing in every row.")
        reading = _with_y(reading, y).keep(np.isfinite(y).sum(axis=1) > 0, "has a target")
        return Goal("regression"), reading
    if plan.targets:
        values = _label_values(plan, reading)
        known = ~is_missing(values)
        reading = reading.keep(known, "has a label")
        names, numbers = _classes_of(values[known], plan.targets[0])
    else:
        of_sample = [str(sample.settings.class_name) for sample in plan.samples]
        names = sorted(set(of_sample))
        numbers = np.array([names.index(name) for name in of_sample])[reading.samples]
    signal = _signal(plan, names, _class_yields(plan, reading, names, numbers), remarks)
    if len(names) == 2 and signal == names[0]:
        names, numbers = names[::-1], 1 - numbers
    goal = Goal("classification", tuple(names), None if signal is None else names.index(signal))
    return goal, _with_y(reading, numbers.astype(np.int32))


def quantity(
    plan: Plan, reading: Reading, expression: Expression, remarks: Remarks | None = None
) -> NDArray[np.float64]:
    """Return a target, baseline, reference or spectator as numbers, with NaN for its markers."""
    values = reading.rows.extras[expression.text]
    if is_text(values):
        raise HepmvaError(
            f"{expression.name!r} holds text, such as {next(filter(None, values), '')[:40]!r}, "
            "where a number is needed. Convert the column, or choose another."
        )
    values = without_markers(values, plan.own_markers(expression))
    found = find_markers(values) if plan.study.find_missing else []
    if remarks is not None:
        remarks.markers += [
            Marker(variable=expression.name, value=x, rows=int((values == x).sum()), declared=False)
            for x in found
        ]
    return without_markers(values, found).astype(np.float64)


def _with_y(reading: Reading, y: NDArray) -> Reading:
    return replace(reading, rows=replace(reading.rows, extras=reading.rows.extras | {Y: y}))


def _label_values(plan: Plan, reading: Reading) -> NDArray:
    [target] = plan.targets
    values = reading.rows.extras.get(LABEL, reading.rows.extras[target.text])
    if is_text(values):
        return np.where(values == "", None, values)  # type: ignore[call-overload]
    found = find_markers(values) if plan.study.find_missing else []
    return without_markers(values, [*plan.own_markers(target), *found])


def _choose_task(plan: Plan, reading: Reading, tasks: Sequence[Task], remarks: Remarks) -> Task:
    """``tasks`` are those that the booked methods can do, which settles a doubtful case."""
    possible = plan.study.possible_tasks()
    if len(possible) == 1:
        return possible[0]
    values = _label_values(plan, reading)
    task: Task = "classification"
    if not is_text(values) and not labels.looks_like_classes(values):
        task = "regression"
    elif not is_text(values):
        task = tasks[0]
        n_values = len(np.unique(values[~np.isnan(values)]))
        if len(tasks) > 1 and n_values > 2:
            remarks.warnings.append(
                f"The target {plan.targets[0].name} holds {n_values} different whole numbers, "
                'which were taken as classes. If they are amounts, set task = "regression".'
            )
    try:
        build_estimators(plan.study, task)
    except HepmvaError as error:
        raise HepmvaError(
            f"The values of {plan.targets[0].name!r} call for {task}; set task if that is wrong. "
            f"{error}"
        ) from None
    return task


def _classes_of(values: NDArray, target: Expression) -> tuple[list[str], NDArray[np.intp]]:
    if is_text(values):
        counts = Counter(values)
        is_few = len(counts) <= 5 * labels.MOST_CLASSES
        class_of = labels.class_of_labels(counts, target.name) if is_few else {n: n for n in counts}
        names = sorted(set(class_of.values()))
        places = {name: number for number, name in enumerate(names)}
        number_of = {label: places[name] for label, name in class_of.items()}
        numbers = np.fromiter(map(number_of.__getitem__, values), np.intp, len(values))
    else:
        distinct, numbers = np.unique(values, return_inverse=True)
        names = list(map(labels.label_of, distinct[: labels.MOST_CLASSES + 1]))
    if len(names) > labels.MOST_CLASSES:
        raise HepmvaError(
            f"The target {target.name!r} has more than {labels.MOST_CLASSES} different values, "
            f"such as {names[-1][:40]!r}, which is too many classes. For a regression, it must "
            'hold only numbers, and task must not be "classification".'
        )
    if len(names) < 2:
        found = f"is {names[0]!r}" if names else "is missing"
        raise HepmvaError(
            f"The target {target.name!r} {found} in every row that passes the cuts. Add rows of "
            "another class, or check the target."
        )
    return names, numbers


def _class_yields(
    plan: Plan, reading: Reading, names: Sequence[str], numbers: NDArray
) -> dict[str, float]:
    yields = np.bincount(numbers, reading.weights, len(names))
    for number in np.flatnonzero(yields <= 0).tolist():
        name, rows = names[number], numbers == number
        holders = set(np.unique(reading.samples[rows]).tolist())
        samples = ", ".join(
            repr(sample.name)
            for place, sample in enumerate(plan.samples)
            if place in holders or sample.settings.class_name == name
        )
        if not rows.any():
            raise HepmvaError(
                f"No row of class {name!r} (sample {samples}) is left. Loosen the cuts, or check "
                "its files."
            )
        raise HepmvaError(
            f"The weights of class {name!r} (sample {samples}) sum to {yields[number]:.6g}. Each "
            "class needs a positive sum: check the sample's weight and scale."
        )
    return dict(zip(names, yields.tolist(), strict=True))


def _signal(
    plan: Plan, names: Sequence[str], yields: dict[str, float], remarks: Remarks
) -> str | None:
    signal = labels.named_signal(names, plan.study.signal_class)
    if signal is None and len(names) == 2:
        signal = labels.rarer_class(yields)
        remarks.warnings.append(
            f"The names {names[0]!r} and {names[1]!r} do not tell which class is the signal, so "
            f"{signal!r} scores high: the rarer, if one is. To choose, set signal_class "
            "(--signal-class)."
        )
    return signal
