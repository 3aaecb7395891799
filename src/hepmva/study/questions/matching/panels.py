"""The bins of each comparison. The simulation alone sets them, so they cannot unblind."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hepmva.diagnostics.templates import Histogram
from hepmva.metrics import effective_size, weighted_quantile
from hepmva.metrics.checks import Floats
from hepmva.study.judging.histograms import bin_count, bin_numbers, plot_edges
from hepmva.study.judging.inputs import MOST_DRAWN
from hepmva.study.judging.tested import thinned
from hepmva.study.outcome import Outcome
from hepmva.study.questions.matching.gathering import Events
from hepmva.study.questions.matching.keys import Collisions

_RANGE_LEVELS = np.linspace(0, 1, 2001)


@dataclass(frozen=True)
class Panel:
    """One column's equal bins. Beyond a ``zoomed`` one, rows are not drawn."""

    name: str
    role: str
    edges: Floats
    zoomed: bool
    labels: Sequence[str] = ()

    @property
    def n_bins(self) -> int:
        """It counts one more, for the rows that are missing or not drawn."""
        return len(self.edges)

    def bins(self, events: Events) -> NDArray[np.intp]:
        values = events.columns[self.name]
        drawn = ~np.isnan(values)
        if self.zoomed:
            drawn = (values >= self.edges[0]) & (values <= self.edges[-1])
        return np.where(drawn, bin_numbers(np.nan_to_num(values), self.edges), self.n_bins - 1)

    def fill(self, events: Events) -> Histogram:
        return Histogram.of_bins(self.bins(events), events.weights, self.n_bins)


def panels_of(outcome: Outcome, simulation: Events, keys: Collisions) -> list[Panel]:
    """Return the panels of the scores, then of the spectators, then of the inputs."""
    n_bins = bin_count(min(abs(simulation.weights.sum()), effective_size(simulation.weights)))
    rows = thinned(np.arange(len(simulation.weights)))
    weights = np.abs(simulation.weights[rows])  # A range must hold what subtracts too.
    panels = []
    for name, column in simulation.columns.items():
        role = "Spectator" if name in outcome.spectators else "Score"
        role = "Input" if name in outcome.variables else role
        labels, values = outcome.categories.get(name, ()), column[rows]
        if name in keys.bins:
            count, low, high = keys.bins[name]
            panels.append(Panel(name, role, np.linspace(low, high, count + 1), zoomed=True))
        elif 0 < len(labels) <= MOST_DRAWN:
            panels.append(
                Panel(
                    name, role, np.linspace(-0.5, len(labels) - 0.5, len(labels) + 1), False, labels
                )
            )
        else:
            finite = np.isfinite(values)
            groups = [values[simulation.is_signal[rows]], values[:0]]
            if finite.any():  # By weight, since samples of the tails often have the most rows.
                spread = weighted_quantile(values[finite], _RANGE_LEVELS, weights[finite])
                is_whole = np.all(values[finite] == np.round(values[finite]))
                groups[1] = np.round(spread) if is_whole else spread
            panels.append(Panel(name, role, plot_edges(groups, n_bins), zoomed=False))
    return sorted(panels, key=lambda panel: ("Score", "Spectator", "Input").index(panel.role))
