"""A task's targets as a network sees them, and the way back to the user's units."""

from dataclasses import dataclass, replace

import numpy as np

from hepmva.methods.events import Events
from hepmva.methods.neural.blueprint import Layers
from hepmva.methods.neural.lessons import Loss, Singles
from hepmva.models.form import Floats
from hepmva.models.network import Dense, Network


@dataclass(frozen=True)
class Targets:
    """What the last layer must learn.

    Attributes:
        constant: the last layer's best outputs if the inputs said nothing.
    """

    loss: Loss
    constant: Floats
    centres: Floats
    widths: Floats

    def encoded(self, events: Events) -> Singles:
        """Return ``(n, k)`` class numbers, or targets in units of their widths."""
        y = events.y[:, None] if events.n_classes else (events.y - self.centres) / self.widths
        return y.astype(np.float32)

    def network(self, layers: Layers) -> Network:
        """Return the form of trained layers, whose scores are in the user's units."""
        n_inputs, last = layers[0].n_inputs, layers[-1]
        if self.loss in ("logistic", "softmax"):
            return Network(n_inputs, layers, self.loss)
        assert isinstance(last, Dense)
        factors, offsets = self.widths, self.centres
        if has_widths := last.n_outputs > len(self.widths):
            factors = np.append(factors, np.ones(len(factors)))
            offsets = np.append(offsets, np.log(self.widths))
        last = replace(last, weights=last.weights * factors, biases=last.biases * factors + offsets)
        return Network(n_inputs, (*layers[:-1], last), has_widths=has_widths)


def find_targets(events: Events, regression_loss: Loss = "squared_error") -> Targets:
    if events.n_classes:
        logs, none = np.log(events.class_shares()), np.empty(0)
        if events.n_classes == 2:
            return Targets("logistic", np.diff(logs), none, none)
        return Targets("softmax", logs - logs.mean(), none, none)
    sizes = np.abs(events.weights)  # For the units alone: a signed variance can be negative.
    centres = np.average(events.y, axis=0, weights=events.weights)
    widths = np.sqrt(np.average(np.square(events.y - centres), axis=0, weights=sizes))
    if regression_loss == "huber":  # Outliers must not set the scale at which they are found.
        centres = np.median(events.y, axis=0)
        typical = 1.4826 * np.median(np.abs(events.y - centres), axis=0)
        widths = np.where(typical > 0, typical, widths)
    widths = np.where(widths > 0, widths, 1e-30)
    n_outputs = len(centres) * (2 if regression_loss == "gaussian" else 1)
    return Targets(regression_loss, np.zeros(n_outputs), centres, widths)
