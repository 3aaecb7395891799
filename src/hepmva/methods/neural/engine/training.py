"""The one training loop: epochs, early stopping, and recovery from a diverging fit."""

from dataclasses import replace

import numpy as np

from hepmva import progress
from hepmva.errors import HepmvaError
from hepmva.methods.neural.blueprint import Blueprint, Layers, penalised, to_vector
from hepmva.methods.neural.engine.losses import Objective
from hepmva.methods.neural.engine.solvers import Descent, Evaluator, lbfgs
from hepmva.methods.neural.lessons import Lesson, Rows, Settings, Singles
from hepmva.methods.neural.padding import padded, padded_rows, unpadded
from hepmva.models.network.layers import outputs

_MOST_RETRIES = 8
_RETRY_FACTOR = 0.1
_LEAST_GAIN = 1e-4  # Of the validation loss, for an epoch to count as progress.
_LBFGS_PATIENCE = 5  # Its iterations do less than an epoch.
_PROBED_ROWS = 256


def train(
    layers: Layers, rows: Rows, validation: Rows | None, settings: Settings, seed: int
) -> Lesson:
    """Fit the layers, which start as a nearly constant function."""
    probe = rows.take(np.arange(0, len(rows.X), -(-len(rows.X) // _PROBED_ROWS))).X
    inputs_vary = bool(np.ptp(probe, axis=0).any())
    rate = settings.learning_rate_init
    for _ in range(3):
        lesson = _Run(layers, rows, validation, settings, seed).finish()
        is_constant = np.ptp(outputs(lesson.layers, probe, 1), axis=0).max() < 1e-6
        if not is_constant or not inputs_vary or settings.solver == "lbfgs":
            break
        # Steps that are too long can switch every unit off for good, at a finite loss.
        settings = replace(settings, learning_rate_init=settings.learning_rate_init * _RETRY_FACTOR)
    if is_constant:
        lesson.notes.append(
            "The network gives every event the same score. Check that the inputs vary, or lower "
            "alpha and learning_rate_init."
        )
    elif settings.learning_rate_init != rate:
        lesson.notes.append(
            f"With learning_rate_init = {rate:g} the network became a constant, so it was trained "
            f"again with {settings.learning_rate_init:g}."
        )
    return lesson


class _Run:
    def __init__(
        self, layers: Layers, rows: Rows, validation: Rows | None, settings: Settings, seed: int
    ) -> None:
        self._settings, self._random = settings, np.random.default_rng(seed)
        wide = padded(layers, settings.loss)
        self._objective = Objective(Blueprint.of(wide), settings.loss, settings.dropout)
        self._rows = padded_rows(rows, wide, settings.loss)
        self._start = self._best = to_vector(wide)
        self._decayed = penalised(wide)
        self._lesson = Lesson(layers)
        self._least_loss, self._last_progress = np.inf, 0
        self._validation = None
        if validation is not None:
            held_out = padded_rows(validation, wide, settings.loss)
            self._validation = Evaluator(self._objective, settings, held_out)

    def finish(self) -> Lesson:
        settings, lesson = self._settings, self._lesson
        if settings.solver == "lbfgs":
            evaluator = Evaluator(self._objective, settings, self._rows)
            lbfgs(evaluator, settings, self._start, self._decayed, self._goes_on)
        else:
            self._descend()
        if self._validation and self._least_loss >= self._validation.loss(self._start):
            lesson.notes.append(
                "On its validation events the network is no better than a constant. The inputs "
                "may say nothing, or there may be too few events."
            )
        elif self._validation and self._last_progress == settings.max_iter:
            lesson.notes.append(
                f"The network was still improving after max_iter = {settings.max_iter} epochs."
            )
        lesson.layers = unpadded(self._objective.blueprint.layers(self._best), lesson.layers)
        return lesson

    def _descend(self) -> None:
        settings, losses = self._settings, self._lesson.losses
        descent = Descent(self._objective, settings, self._rows, self._start, self._decayed)
        # A constant scores at most 1/2 per standardised target, or the log of the classes' number.
        absurd = 10.0 * (1 + self._rows.y.shape[1] + settings.adversary_strength)
        absurd *= np.abs(self._rows.weights).sum() / self._rows.weights.sum()
        n_retries, goes_on = 0, True
        with progress.task("Epochs") as advance:
            while goes_on and len(losses) < settings.max_iter:
                loss, vector = descent.epoch(self._random)
                if not (abs(loss) < absurd and np.abs(vector).max() < 1e6):
                    n_retries += 1
                    if n_retries > _MOST_RETRIES:
                        raise HepmvaError(
                            f"The network diverges even with a learning rate of {descent.rate:g}. "
                            "Look for extreme weights or targets, or lower learning_rate_init."
                        )
                    descent.rate *= _RETRY_FACTOR
                    descent.restart(self._best)
                    continue
                goes_on = self._goes_on(loss, vector)
                stalled = len(losses) - self._last_progress
                if settings.learning_rate == "adaptive" and stalled and stalled % 3 == 0:
                    descent.rate /= 2
                advance(1)
        if n_retries:
            self._lesson.notes.append(
                f"The fit diverged with learning_rate_init = {settings.learning_rate_init:g}, so "
                f"it went on from its best epoch with a rate {_RETRY_FACTOR**-n_retries:g} times "
                "lower."
            )

    def _goes_on(self, loss: float, vector: Singles) -> bool:
        """Record an epoch, keep its parameters if they are the best, and say whether to go on."""
        lesson = self._lesson
        lesson.losses.append(loss)
        epoch = len(lesson.losses)
        if self._validation:
            loss = self._validation.loss(vector)
            lesson.validation_losses.append(loss)
        if loss < self._least_loss - _LEAST_GAIN * min(abs(loss) * 3, 1):
            self._last_progress = epoch
        if loss < self._least_loss or not self._validation:
            self._best, lesson.best_epoch = vector, epoch
        self._least_loss = min(self._least_loss, loss)
        slack = _LBFGS_PATIENCE if self._settings.solver == "lbfgs" else 1
        patience = slack * self._settings.n_iter_no_change
        return not self._validation or epoch - self._last_progress < patience
