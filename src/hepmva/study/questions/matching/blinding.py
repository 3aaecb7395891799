"""The signal region, which the simulation alone decides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hepmva.metrics import asimov_z, weighted_quantile
from hepmva.metrics.checks import Flags
from hepmva.study.judging.cuts import cut_text
from hepmva.study.outcome import Outcome
from hepmva.study.questions.matching.gathering import Events
from hepmva.study.questions.matching.keys import Collisions
from hepmva.study.questions.matching.panels import Panel
from hepmva.study.rescoring import best_separator

VISIBLE = 1.0  # An expected significance that could be seen in a plot.
_HIDDEN_SHARES = (0.9, 0.95, 0.98, 0.99, 0.997, 0.999, 1.0)


@dataclass(frozen=True)
class Region:
    """The events in which a signal would show: the named ones, or those that score high.

    Attributes:
        text: how the report calls it; empty if there is none.
        leak: the largest significance that the signal outside it is expected to have in a plot.
    """

    text: str = ""
    column: str | None = None
    threshold: float = np.inf
    leak: float = 0.0

    def holds(self, events: Events) -> Flags:
        """Mark its rows. One object in the region takes its whole event there."""
        rows = (
            events.named if self.column is None else events.columns[self.column] >= self.threshold
        )
        return np.isin(events.event, events.event[rows])


def signal_region(
    outcome: Outcome, simulation: Events, panels: Sequence[Panel], keys: Collisions
) -> Region:
    """Return the user's region, or else widen one until no plot would show the signal outside."""
    if keys.signal_region is not None:
        return _with_leak(Region(keys.signal_region), simulation, panels)
    if outcome.signal is None:
        return Region()
    method, is_signal = best_separator(outcome).name, simulation.is_signal
    scores = simulation.columns[column := f"score_{method}"][is_signal]
    levels = 1 - np.array(_HIDDEN_SHARES)
    for level in weighted_quantile(scores, levels, simulation.weights[is_signal]):
        threshold = float(scores.max(where=scores <= level, initial=scores.min()))
        text = f"{method} ≥ {cut_text({'threshold': threshold})}"
        region = _with_leak(Region(text, column, threshold), simulation, panels)
        if region.leak < VISIBLE:
            break
    return region


def _with_leak(region: Region, simulation: Events, panels: Sequence[Panel]) -> Region:
    outside = ~region.holds(simulation)
    signal, background = (
        simulation.where(outside & rows) for rows in (simulation.is_signal, ~simulation.is_signal)
    )
    # Where the simulation has no background, there may still be about one of its events.
    least = np.abs(simulation.weights[~simulation.is_signal]).mean()
    leaks = [
        np.linalg.norm(
            asimov_z(
                one.fill(signal).yields.clip(min=0), one.fill(background).yields.clip(min=least)
            )
        )
        for one in panels
    ]
    return replace(region, leak=float(max(leaks)))
