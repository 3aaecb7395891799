"""What a cut search maximises."""

from dataclasses import dataclass

import numpy as np

from hepmva.methods.cuts.tally import Passing
from hepmva.metrics import SIGNIFICANCES
from hepmva.models.form import Floats

LABELS = {
    "s_over_sqrt_b": "S/√B",
    "s_over_sqrt_s_plus_b": "S/√(S+B)",
    "asimov_z": "Asimov Z",
    "efficiency": "signal efficiency",
}


@dataclass(frozen=True)
class Fitness:
    """A figure of merit, made safe against the luck of a search over thousands of selections.

    Attributes:
        name: a key of `LABELS`.
        yields: the expected background and signal before any cut.
        background_efficiency: the most that may pass, for "efficiency".
        min_events: the effective events of each class that a selection must keep.
    """

    name: str
    yields: tuple[float, float]
    background_efficiency: float
    min_events: float

    @property
    def label(self) -> str:
        return LABELS[self.name]

    def __call__(self, passing: Passing) -> Floats:
        """Return each selection's fitness, or 0 if it rests on too few events.

        A search favours selections whose background fluctuated down. Significances therefore take
        the background one standard error higher, which costs thinly populated selections most.
        """
        background, signal = passing.background, passing.signal
        trusted = (background >= np.sqrt(self.min_events * passing.background_variance)) & (
            signal >= np.sqrt(self.min_events * passing.signal_variance)
        )
        trusted &= (background > 0) & (signal > 0)
        if self.name == "efficiency":
            return np.where(trusted & (background <= self.background_efficiency), signal, 0)
        raised = background + np.sqrt(passing.background_variance)
        fitness = np.zeros(len(signal))
        fitness[trusted] = SIGNIFICANCES[self.name](
            signal[trusted] * self.yields[1], raised[trusted] * self.yields[0]
        )
        return fitness
