"""Choose how much to smooth, on training events that are held out in turn."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from hepmva.methods.events import Events, effective_size
from hepmva.models.density import Shares
from hepmva.models.form import Floats, Inputs
from hepmva.models.links import LINKS
from hepmva.pictures import Curves, Picture, Series, Table

_HELD_EVENTS = 4000
_FLOOR = 0.01
_SHARPNESS_RANGE = (0.25, 30.0)

Estimates = Callable[[Events, Inputs], Iterable[Floats]]


@dataclass(frozen=True)
class Choice:
    """The setting in use, the `Shares` that go with it, and the losses of all that were tried."""

    best: float
    shares: Shares | None
    tried: Sequence[float] = ()
    losses: Sequence[float] = ()

    @classmethod
    def given(cls, setting: float, events: Events) -> "Choice":
        """Use a setting as it is, with the classes' plain shares as probabilities."""
        return cls(setting, _plain_shares(events, floor=1e-9) if events.n_classes else None)

    def picture(self, setting: str) -> Picture:
        if not self.tried:
            return Table(title=setting, columns=["Option", "Value"], rows=[[setting, self.best]])
        return Curves(
            title=f"Choice of the {setting.lower()}",
            caption="The error on training events that were held out. To the left of the chosen "
            "value the estimate is noisy, and to the right it is blurred.",
            x_label=setting,
            y_label="Mean squared error",
            series=[Series("held out", self.tried, self.losses)],
            log_x=True,
            mark_x=self.best,
        )


def choose(events: Events, settings: Sequence[float], estimates: Estimates, seed: int) -> Choice:
    """Return the setting with the least squared error on held-out events.

    ``estimates(training, X)`` yields one ``(len(X), k)`` matrix per setting: class densities or
    predicted targets.
    """
    n_folds = max(5, len(events) // _HELD_EVENTS)
    folds = events.inner_folds(n_folds, seed)
    held, results = [], []
    for fold in range(n_folds):
        rows = np.flatnonzero(folds == fold)
        if 0 < len(rows) < len(events):
            held.append(rows)
            results.append(list(estimates(events.take(folds != fold), events.X[rows])))
        if sum(map(len, held)) >= _HELD_EVENTS:
            break
    test = events.take(np.concatenate(held or [np.empty(0, int)]))
    if events.n_classes:  # Judged with equal classes, or a faint signal would have no say.
        test = replace(test, weights=test.weights / events.class_shares()[test.y])
    if test.weights.sum() <= 0:  # Too few events to judge by.
        return Choice.given(settings[0], events)
    judged = [_judged(np.vstack(parts), test, events) for parts in zip(*results, strict=True)]
    losses = [loss for loss, _ in judged]
    best = int(np.argmin(losses))
    return Choice(settings[best], judged[best][1], settings, losses)


def _judged(estimates: Floats, test: Events, events: Events) -> tuple[float, Shares | None]:
    if not events.n_classes:
        spreads = test.y.var(axis=0)  # So that no target dominates the others by its unit.
        errors = np.square(estimates - test.y) / np.where(spreads > 0, spreads, 1)
        return float(np.average(errors.mean(axis=1), weights=test.weights)), None
    shares = _calibrated(_plain_shares(events, _FLOOR), estimates, test)
    margins = shares.offsets + shares.sharpness * shares.log_ratios(estimates)
    errors = LINKS["softmax"](margins) - np.eye(events.n_classes)[test.y]
    return float(np.average(np.square(errors).sum(axis=1) / 2, weights=test.weights)), shares


def _calibrated(plain: Shares, densities: Floats, test: Events) -> Shares:
    """Fit the sharpness and offsets to held-out events of equal classes, by their log loss."""
    log_ratios, truths = plain.log_ratios(densities), np.eye(plain.n_inputs)[test.y]
    weights = test.weights / test.weights.sum()
    # Worth a few events: a small sample that happens to be separable must not bring certainty.
    doubt = 2 / max(effective_size(test.weights), 1)

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        sharpened = np.exp(values[0]) * log_ratios
        probabilities = LINKS["softmax"](values[1:] + sharpened)
        right = probabilities[np.arange(len(test)), test.y]
        # The 1e-6 bounds what a negative weight can gain from being called impossible.
        pulls = (weights * right / (right + 1e-6))[:, None] * (probabilities - truths)
        loss = -weights @ np.log(right + 1e-6) + doubt * (values @ values) / 2
        return loss, np.r_[np.vdot(pulls, sharpened), pulls.sum(axis=0)] + doubt * values

    bounds = [np.log(_SHARPNESS_RANGE), *[(None, None)] * plain.n_inputs]
    start = np.zeros(len(bounds))
    values = minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=1e-6).x
    return replace(plain, sharpness=float(np.exp(values[0])), offsets=values[1:])


def _plain_shares(events: Events, floor: float) -> Shares:
    return Shares(events.n_classes, events.class_shares(), floor, 1.0, np.zeros(events.n_classes))
