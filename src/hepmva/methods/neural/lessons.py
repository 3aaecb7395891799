"""What the training loop is given and what it gives back, as plain data."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.data import spill
from hepmva.methods.neural.blueprint import Layers

Singles = NDArray[np.float32]
Loss = Literal["logistic", "softmax", "squared_error", "huber", "gaussian"]
_ROWS_FOR_A_LOOK = 100_000


class Rows(NamedTuple):
    """Events in float32.

    Attributes:
        X: the first layer's inputs.
        y: ``(n, k)``: the standardised targets, or the class number.
        weights: signed.
        protected: ``(n, j)`` functions of the variable that the adversary tries to predict; all 0
            for events that it ignores, and ``j`` is 0 without an adversary.
    """

    X: Singles
    y: Singles
    weights: Singles
    protected: Singles

    def take(self, rows: NDArray) -> "Rows":
        """Return these rows, in memory."""
        return Rows(*(spill.take(part, rows) for part in self))

    def thinned(self) -> "Rows":
        """Return as many evenly spaced rows as a look at the inputs needs."""
        step = len(self.X) // _ROWS_FOR_A_LOOK
        return self.take(np.arange(0, len(self.X), step)) if step > 1 else self

    def where(self, chosen: NDArray[np.bool_]) -> "Rows":
        """Return the marked rows. What lies on disk stays there."""

        def of_part(part: Singles) -> Singles:
            if not spill.is_stored(part):
                return part[chosen]
            size = part.strides[0]
            return spill.built(lambda rows: part[rows][chosen[rows]], len(part), size, True)

        return Rows(*map(of_part, self))


@dataclass(frozen=True)
class Settings:
    """How to train. The estimators' options of the same names describe the fields."""

    loss: Loss
    solver: str
    batch_size: int
    learning_rate: str
    learning_rate_init: float
    momentum: float
    alpha: float
    dropout: float
    average: bool
    max_iter: int
    n_iter_no_change: int
    device: str
    adversary_strength: float = 0.0


@dataclass
class Lesson:
    """A trained network, and how the training went.

    Attributes:
        losses: the mean training loss of each epoch, in the units of the standardised targets.
        validation_losses: the same for the validation events, if there were any.
        best_epoch: the epoch, counted from 1, after which the layers were kept.
    """

    layers: Layers
    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    best_epoch: int = 0
    notes: list[str] = field(default_factory=list)
