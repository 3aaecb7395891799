"""Parameterised studies, in which the signal's mass or coupling is an input."""

from dataclasses import replace

import numpy as np

from hepmva.errors import HepmvaError
from hepmva.models.hypothesis import draw_hypotheses, signal_hypotheses
from hepmva.study.plan import Plan
from hepmva.study.reading import Reading
from hepmva.study.remarks import Remarks
from hepmva.study.targets import Goal, Y


def with_drawn_hypotheses(plan: Plan, reading: Reading, goal: Goal, remarks: Remarks) -> Reading:
    """Give every event that is not signal a value drawn from the signal's, for all methods."""
    name, rows = plan.recipe.hypothesis, reading.rows
    if name is None:
        return reading
    if goal.signal is None:
        raise HepmvaError("hypothesis needs a classification with a signal class.")
    if not plan.recipe.folds.key:
        raise HepmvaError(
            "hypothesis needs an event key, so that an event keeps its fold at every hypothesis. "
            "Name the event number (--event), or use 'Entry$'."
        )
    place, is_signal = plan.recipe.names.index(name), rows.extras[Y] == goal.signal
    for sample in (plan.samples[number] for number in np.unique(reading.samples[is_signal])):
        if plan.lacks_hypothesis(sample):
            raise HepmvaError(
                f"The signal sample {sample.name!r} has no column {name!r}. Check the name, or "
                "give the sample its value, as in hypothesis = 500."
            )
    given = rows.values[place]
    if given.dtype.kind not in "iuf":
        raise HepmvaError(f"The hypothesis {name!r} must be a number.")
    values, shares = signal_hypotheses(given[is_signal], reading.weights[is_signal], name)
    drawn = np.where(is_signal, given, draw_hypotheses(values, shares, rows.keys))
    remarks.notes.append(
        f"The background's {name} is drawn from the signal's values, {values[0]:g} to "
        f"{values[-1]:g}. Figures are for that mix; scores.parquet has each row's {name}."
    )
    remarks.warnings.append(
        f"Yields and significances add up the signal at every {name}, so they are those of no "
        "single hypothesis. For one of them, set hypothesis in [templates]."
    )
    columns = (*rows.values[:place], drawn, *rows.values[place + 1 :])
    return replace(reading, rows=replace(rows, values=columns))
