"""One epoch of each optimiser.

Compiled programs take events in blocks of one shape, whatever the size of the sample. So all folds
share them, and a GPU never has to hold more than a block.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.optimize import minimize

from hepmva.data import spill
from hepmva.methods.neural.engine.losses import Objective
from hepmva.methods.neural.engine.runtime import Program, aligned_empty, find_device
from hepmva.methods.neural.lessons import Rows, Settings, Singles
from hepmva.models.network.activations import Array

_BLOCK_NUMBERS = 2**19
_MOST_BLOCK_STEPS = 64
_CHUNK_ROWS, _RUN_ROWS = 2**20, 128
_LEAST_AVERAGED_STEPS = 20


class Evaluator:
    """The mean loss of some events, and its gradient."""

    def __init__(self, objective: Objective, settings: Settings, rows: Rows) -> None:
        device = find_device(settings.device)
        self._loss = Program(_loss, objective, device)
        self._loss_and_gradient = Program(Objective.loss_and_gradient, objective, device)
        self._strength = np.float32(settings.adversary_strength)
        self.total_weight = float(rows.weights.sum(dtype=np.float64))
        # Mixed, since the adversary needs all values of its variable in every block.
        order = np.random.default_rng(0).permutation(len(rows.X))
        size = settings.batch_size * (16 if device.platform == "gpu" else 2)
        self._blocks = list(_blocks(rows, order, size))

    def loss(self, vector: Array) -> float:
        losses = [self._loss(vector, block, self._strength) for block in self._blocks]
        return sum(map(float, losses)) / self.total_weight

    def loss_and_gradient(self, vector: Array) -> tuple[float, Array]:
        loss, gradient = 0.0, np.zeros(len(vector))
        for block in self._blocks:
            of_block, slopes = self._loss_and_gradient(vector, block, self._strength)
            loss += float(of_block)
            gradient += np.asarray(slopes)
        return loss / self.total_weight, gradient / self.total_weight


class _State(NamedTuple):
    vector: Array
    average: Array
    moments: Any
    summed_loss: Array


class _Steps(NamedTuple):
    """The numbers that steer a block's steps. None of them is compiled in."""

    count: Array
    rates: Array
    averaging: Array
    salts: Array
    per_weight: Array
    decay: Array
    strength: Array


class Descent:
    """Stochastic gradient descent, with momentum or Adam."""

    def __init__(
        self, objective: Objective, settings: Settings, rows: Rows, start: Singles, decayed: Singles
    ) -> None:
        self._settings, self._rows = settings, rows
        fixed = objective, settings.solver, settings.momentum, settings.average
        self._descend = Program(_descend, fixed, find_device(settings.device))
        self._total_weight = float(rows.weights.sum(dtype=np.float64))
        self._decay = decayed * np.float32(settings.alpha / self._total_weight)
        self._epoch_steps = -(-len(rows.X) // settings.batch_size)
        fitting = _BLOCK_NUMBERS // (settings.batch_size * rows.X.shape[1])
        self._block_steps = min(max(fitting, 4), _MOST_BLOCK_STEPS)
        self._n_steps = 0
        self.rate = settings.learning_rate_init
        self.restart(start)

    def restart(self, vector: Singles) -> None:
        """Go on from here, without the momentum gathered so far."""
        zeros = np.zeros_like(vector)
        adam = optax.ScaleByAdamState(np.int32(0), zeros, zeros)
        moments = adam if self._settings.solver == "adam" else optax.TraceState(zeros)
        self._state = _State(vector, vector, moments, np.float32(0))
        self._n_steps_at_restart = self._n_steps

    def epoch(self, random: np.random.Generator) -> tuple[float, Singles]:
        """Pass once through the shuffled events. Return their mean loss and the parameters."""
        n_rows, batch_size = len(self._rows.X), self._settings.batch_size
        state = self._state._replace(summed_loss=np.float32(0))
        n_left = self._epoch_steps
        shape = self._block_steps, batch_size
        order = shuffled(n_rows, random)
        for block in _blocks(self._rows, order, math.prod(shape), batch_size):
            batches = Rows(*(part.reshape(*shape, *part.shape[1:]) for part in block))
            count = min(n_left, self._block_steps)
            state = self._descend(state, batches, self._steps(count, random))
            n_left -= count
            self._n_steps += count
        self._state = state
        vector = state.average if self._settings.average else state.vector
        return float(state.summed_loss) / self._total_weight, np.asarray(vector)

    def _steps(self, count: int, random: np.random.Generator) -> _Steps:
        settings, numbers = self._settings, self._n_steps + np.arange(self._block_steps)
        epochs = numbers / self._epoch_steps
        rates = np.full(len(numbers), self.rate)
        if settings.learning_rate == "cosine":
            rates *= (1 + np.cos(np.pi * epochs / settings.max_iter)) / 2
        elif settings.learning_rate == "invscaling":
            rates /= np.sqrt(1 + epochs)
        # The average reaches back about an epoch, but never to the untrained network.
        horizon = max(self._epoch_steps, _LEAST_AVERAGED_STEPS)
        reach = np.minimum(1 + (numbers - self._n_steps_at_restart) / 4, horizon)
        n_rows = len(self._rows.X)
        return _Steps(
            count=np.int32(count),
            rates=rates.astype(np.float32),
            averaging=(1 / reach).astype(np.float32),
            salts=random.integers(2**32, size=len(numbers), dtype=np.uint32),
            # Not each batch's own sum of weights, which signs can bring near zero.
            per_weight=np.float32(n_rows / min(n_rows, settings.batch_size) / self._total_weight),
            decay=self._decay,
            strength=np.float32(settings.adversary_strength),
        )


def lbfgs(
    evaluator: Evaluator,
    settings: Settings,
    start: Singles,
    decayed: Singles,
    goes_on: Callable[[float, Singles], bool],
) -> None:
    """Minimise on the full batch, and ask ``goes_on(loss, vector)`` after each iteration."""
    decay = decayed * (settings.alpha / evaluator.total_weight)

    def penalised_loss(vector: Array) -> tuple[float, Array]:
        loss, gradient = evaluator.loss_and_gradient(vector.astype(np.float32))
        if not np.isfinite(gradient).all() or not np.isfinite(loss):
            return 1e30, np.zeros_like(vector)  # The line search steps back.
        return loss + decay @ np.square(vector) / 2, gradient + decay * vector

    def after_iteration(intermediate_result: Any) -> None:
        if not goes_on(float(intermediate_result.fun), intermediate_result.x.astype(np.float32)):
            raise StopIteration

    options = {"maxiter": settings.max_iter, "maxfun": 20 * settings.max_iter, "gtol": 1e-7}
    arguments = {"jac": True, "method": "L-BFGS-B", "callback": after_iteration, "options": options}
    minimize(penalised_loss, start.astype(np.float64), **arguments)


def shuffled(n_rows: int, random: np.random.Generator) -> Array:
    """Return an order in which the rows can be read from disk, a large chunk at a time.

    Each chunk consists of short runs from all over the sample, so it has every class and file.
    """
    if n_rows <= _CHUNK_ROWS:
        return random.permutation(n_rows)
    n_runs, n_chunks = -(-n_rows // _RUN_ROWS), -(-n_rows // _CHUNK_ROWS)
    runs = np.arange(-(-n_runs // n_chunks) * n_chunks).reshape(-1, n_chunks)
    order, n_filled = np.empty(n_rows, np.intp), 0
    for of_chunk in random.permuted(runs, axis=1).T:
        rows = (of_chunk[:, None] * _RUN_ROWS + np.arange(_RUN_ROWS)).ravel()
        rows = random.permutation(rows[rows < n_rows])
        order[n_filled : n_filled + len(rows)] = rows
        n_filled += len(rows)
    return order


def _blocks(rows: Rows, order: Array, size: int, unit: int | None = None) -> Iterator[Rows]:
    """Yield ``size`` rows at a time. The last ones are made up to a ``unit`` with weight zero."""
    if spill.is_stored(rows.X):
        n_held = size * -(-_CHUNK_ROWS // size)
        for start in range(0, len(order), n_held):
            wanted, places = np.unique(order[start : start + n_held], return_inverse=True)
            yield from _blocks(rows.take(wanted), places, size, unit)
        return
    for start in range(0, len(order), size):
        chosen = order[start : start + size]
        block = Rows(*(aligned_empty(size, *part.shape[1:]) for part in rows))
        n_used = len(chosen) + -len(chosen) % (unit or size)
        for target, part in zip(block, rows, strict=True):
            part.take(chosen, axis=0, out=target[: len(chosen)], mode="clip")  # Unbuffered.
            target[len(chosen) : n_used] = 0
        yield block


def _loss(objective: Objective, vector: Array, rows: Rows, strength: Array) -> Array:
    return objective.summed_loss(objective.blueprint.split(vector), rows, strength)


def _descend(fixed: Any, state: _State, batches: Rows, steps: _Steps) -> _State:
    objective, solver, momentum, averages = fixed
    rule = optax.scale_by_adam() if solver == "adam" else optax.trace(momentum, nesterov=True)

    def step(number: Array, state: _State) -> _State:
        def pick(array: Array) -> Array:
            return jax.lax.dynamic_index_in_dim(
                array, number, keepdims=False, allow_negative_indices=False
            )

        batch, salt = Rows(*map(pick, batches)), pick(steps.salts)
        loss, gradient = objective.loss_and_gradient(state.vector, batch, steps.strength, salt)
        gradient = gradient * steps.per_weight + steps.decay * state.vector
        direction, moments = rule.update(gradient, state.moments)
        vector = state.vector - pick(steps.rates) * direction
        average = state.average
        if averages:
            average += pick(steps.averaging) * (vector - average)
        return _State(vector, average, moments, state.summed_loss + loss)

    return jax.lax.fori_loop(jnp.int32(0), steps.count, step, state)
