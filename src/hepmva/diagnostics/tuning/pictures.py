"""How a search went, for the report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hepmva.diagnostics.tuning.search import Trial
from hepmva.pictures import Curves, Picture, Series, Table

_MOST_ROWS = 30


def option_text(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def options_text(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{option} = {option_text(value)}" for option, value in options.items())


def search_pictures(trials: Sequence[Trial], start: Mapping[str, Any], label: str) -> list[Picture]:
    """Return the losses in the order tried, and the best trials. The first ran with ``start``."""
    numbers = np.array([at for at, trial in enumerate(trials) if trial.loss is not None])
    losses = np.array([trials[at].loss for at in numbers], float)
    lowest, usual = losses.min(), max(np.quantile(losses, 0.8), losses[0])
    margin = 0.15 * (usual - lowest)
    history = Curves(
        title="Search for the best options",
        caption="Each point is a trial, judged on inner folds of the training events. The first "
        "has the options as booked, and the worst may be off the scale. If the line still falls "
        "at the end, more trials may help.",
        x_label="Trial",
        y_label=label,
        series=[
            Series("trials", numbers + 1, losses, "points"),
            Series("best so far", numbers + 1, np.minimum.accumulate(losses)),
        ],
        y_range=(lowest - margin, usual + 2 * margin) if margin else None,
    )
    rows: list[list[str | float]] = [
        [
            str(numbers[at] + 1),
            f"{losses[at]:.4g}",
            *map(option_text, {**start, **trials[numbers[at]].options}.values()),
            f"{trials[numbers[at]].seconds:.2f}",
        ]
        for at in np.argsort(losses, kind="stable")[:_MOST_ROWS]
    ]
    best = Table(
        title="Best trials",
        caption="The least of many noisy losses flatters. Judge the method by its test events.",
        columns=["Trial", label, *start, "Seconds"],
        rows=rows,
        folded=True,
    )
    return [history, best]
