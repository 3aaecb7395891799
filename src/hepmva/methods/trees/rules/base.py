"""What both rule methods do before they look for rules."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.events import Events, unit_weights
from hepmva.methods.thinning import thinned
from hepmva.methods.trees import options

_FEWEST_EVENTS_TO_VALIDATE = 30
_EVENTS_FOR_ONE_FOLD = 10_000


class RuleMethod(options.TreeMethod):
    """A method that searches at most ``max_events`` events, and tunes itself on inner folds."""

    def _searched(self, events: Events) -> Events:
        if self.max_events is None or len(events) <= self.max_events:
            return events
        few = thinned(events, self.max_events, np.random.default_rng(self._seed()))
        self.notes_.append(
            f"The rules were found on {len(few):,} of {len(events):,} events, drawn by weight. "
            "Raise max_events to use more."
        )
        few.weights[:] = unit_weights(few.weights)
        return few

    def _held_out(self, events: Events) -> Iterator[NDArray[np.bool_]]:
        """Yield the validating events of three folds; of one if it is large; of none if tiny."""
        if len(events) < _FEWEST_EVENTS_TO_VALIDATE:
            return
        is_large = len(events) >= _EVENTS_FOR_ONE_FOLD
        folds = events.inner_folds(4 if is_large else 3, self._seed())
        for fold in range(1 if is_large else 3):
            if 0 < np.count_nonzero(folds == fold) < len(events):
                yield folds == fold
