"""Does simulation match data?"""

from hepmva.errors import HepmvaError
from hepmva.study.judging import Answer
from hepmva.study.outcome import Outcome
from hepmva.study.preparing import Prepared
from hepmva.study.questions.matching.blinding import signal_region
from hepmva.study.questions.matching.comparing import compare
from hepmva.study.questions.matching.gathering import Gatherer
from hepmva.study.questions.matching.panels import panels_of


def check(prepared: Prepared) -> None:
    """Raise if the data cannot be read, or cannot be blinded."""
    if (keys := prepared.study.data) is None:
        return
    data = prepared.data
    if keys.blind and keys.signal_region is None and data.classes and data.signal is None:
        raise HepmvaError(
            "[data] cannot be blinded, because no class is the signal. Set signal_class; or, in "
            "[data], give a signal_region or blind = false."
        )
    Gatherer(prepared, keys).check()


def answer(prepared: Prepared, outcome: Outcome) -> Answer:
    """Return the data over the simulation, for each input, spectator and score."""
    if (keys := prepared.study.data) is None:
        return Answer()
    gatherer = Gatherer(prepared, keys)
    simulation, data = gatherer.gather(outcome)
    panels = panels_of(outcome, simulation, keys)
    region = signal_region(outcome, simulation, panels, keys)
    if keys.blind:  # From here on, nothing can tell what the region held, or how much.
        data = data.where(~region.holds(data))
    return compare(simulation, data, panels, region, keys, gatherer.notes)
