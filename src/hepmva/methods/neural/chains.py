"""One Markov chain over a network's weights, in the scheme of R. Neal's thesis (1995).

Hamiltonian trajectories move the weights. Between them, the prior widths and the noise are drawn
exactly from their conditional distributions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.neural.blueprint import Layers, to_vector
from hepmva.methods.neural.lessons import Loss, Rows
from hepmva.models.form import Floats

DIVERGENT_ENERGY = 1000.0
_WANTED_ACCEPTANCE = 0.8
# The Gamma priors of the precisions weigh as much as this many weights, or residuals.
_PRIOR_COUNT, _NOISE_COUNT = 1.0, 0.2
_USUAL_NOISE = 0.01  # Of a target's width. That prior is vague above this, and steep below.
_USUAL_INPUT_WIDTH = 0.2


class Prior:
    """Gaussians about 0, with one width for each group of weights.

    The weights that leave an input are a group, so its width says how relevant the input is. The
    other groups are each layer's weights and its biases. The last biases have a fixed wide prior.
    """

    def __init__(self, layers: Layers, fixed_width: float | None) -> None:
        n_inputs, groups = layers[0].n_inputs, []
        widths = [_USUAL_INPUT_WIDTH] * n_inputs
        for depth, layer in enumerate(layers):
            if depth == 0:
                groups.append(np.repeat(np.arange(n_inputs), layer.n_outputs))
            else:
                groups.append(np.full(layer.n_inputs * layer.n_outputs, len(widths)))
                widths.append(layer.n_inputs**-0.5)
            groups.append(np.full(layer.n_outputs, len(widths)))
            widths.append(1.0)
        widths[-1] = 3.0
        self.groups = np.concatenate(groups)
        self.usual = (
            np.array(widths) ** -2 if fixed_width is None else np.full(len(widths), fixed_width**-2)
        )
        self._is_fixed = fixed_width is not None

    def draw(self, vector: Floats, random: np.random.Generator) -> Floats:
        """Return each group's precision, given the weights."""
        if self._is_fixed:
            return self.usual
        squares = _PRIOR_COUNT / self.usual + np.bincount(self.groups, np.square(vector))
        precisions = random.chisquare(_PRIOR_COUNT + np.bincount(self.groups)) / squares
        return np.append(precisions[:-1], self.usual[-1])


@dataclass(frozen=True)
class Schedule:
    """How long a chain runs. ``noise`` is fixed, in units of the targets' widths, unless None."""

    n_warmup: int
    n_draws: int
    n_steps: int
    noise: Floats | None


@dataclass(frozen=True)
class Draws:
    """A chain's states after the warm-up, and how its trajectories fared."""

    vectors: Floats
    noises: Floats
    acceptance: float
    n_divergent: int


def run_chain(
    dynamics: Any,
    layers: Layers,
    prior: Prior,
    loss: Loss,
    rows: Rows,
    schedule: Schedule,
    seed: int,
    advance: Callable[[int], None],
) -> Draws:
    """Start from these layers, tune the step size, and then draw."""
    random = np.random.default_rng(seed)
    vector, n_events = to_vector(layers).astype(np.float64), float(rows.weights.sum())
    precisions = np.minimum(prior.usual, 4.0) if prior.usual.std() else prior.usual
    noise = np.ones(rows.y.shape[1]) if schedule.noise is None else schedule.noise**-2
    squares = n_events * np.ones_like(noise)
    powers: NDArray = rows.weights @ np.square(rows.X, dtype=np.float64) / n_events
    log_step, log_steps = np.log(0.1), []
    vectors, noises, acceptances, errors = [], [], [], []
    for turn in range(-schedule.n_warmup, schedule.n_draws):
        stiffness = n_events * (noise if loss == "squared_error" else np.full(1, 0.2))
        masses = _masses(layers, prior.groups, precisions, powers, stiffness)
        momentum = random.normal(0, np.sqrt(masses))
        # A varying step keeps trajectories from resonating, and lets them out of narrow places.
        step = np.exp(log_step) * random.uniform(0.6, 1.2)
        end = dynamics.follow(
            vector, momentum, 1 / masses, precisions[prior.groups], noise, step, schedule.n_steps
        )
        error = float(np.nan_to_num(end.energy_error, nan=np.inf, neginf=np.inf))
        acceptance = np.exp(-max(error, 0))
        if random.random() < acceptance:
            vector, squares = end.position, end.squares
        if turn > -0.8 * schedule.n_warmup:  # Not before the weights have found the data.
            precisions = prior.draw(vector, random)
        if loss == "squared_error" and schedule.noise is None:
            counts = np.full(len(noise), _NOISE_COUNT + n_events)
            noise = random.chisquare(counts) / (_NOISE_COUNT * _USUAL_NOISE**2 + squares)
        if turn < 0:
            log_steps.append(log_step)
            log_step += (acceptance - _WANTED_ACCEPTANCE) * max(
                2 / np.sqrt(3 + len(log_steps)), 0.2
            )
            log_step = np.mean(log_steps[len(log_steps) * 3 // 4 :]) if turn == -1 else log_step
        else:
            vectors.append(vector)
            noises.append(noise**-0.5)
            acceptances.append(acceptance)
            errors.append(error)
        advance(1)
    n_divergent = int(np.greater(errors, DIVERGENT_ENERGY).sum())
    return Draws(np.array(vectors), np.array(noises), float(np.mean(acceptances)), n_divergent)


def _masses(
    layers: Layers, groups: NDArray, precisions: Floats, input_powers: Floats, stiffness: Floats
) -> Floats:
    """Estimate the energy's curvature in each weight, from the prior widths and the noise alone.

    It must not depend on the weights themselves, or trajectories would not be reversible.
    """
    of_units = np.broadcast_to(stiffness, layers[-1].n_outputs)
    parts: list[Floats] = []
    stop = len(groups)
    for depth, layer in reversed(list(enumerate(layers))):
        powers = input_powers if depth == 0 else np.full(layer.n_inputs, 0.5)
        parts = [np.outer(powers, of_units).ravel(), of_units, *parts]
        stop -= (layer.n_inputs + 1) * layer.n_outputs
        of_units = np.full(layer.n_inputs, 0.5 * of_units.sum() / precisions[groups[stop]])
    return np.concatenate(parts) + precisions[groups]
