"""Hamiltonian Monte Carlo on a network's weights, and the diagnostics of its chains."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.diagnostics import effective_sample_size, potential_scale_reduction
from blackjax.mcmc import integrators

from hepmva.methods.neural.blueprint import Blueprint
from hepmva.methods.neural.engine.losses import Objective, event_losses
from hepmva.methods.neural.engine.runtime import Program, find_device
from hepmva.methods.neural.lessons import Loss, Rows, Singles
from hepmva.models.form import Floats
from hepmva.models.network.activations import Array

_CACHED_ROWS = 512


class Trajectory(NamedTuple):
    """Where a trajectory ended.

    Attributes:
        squares: each target's weighted sum of squared residuals there.
        energy_error: what the integration added to the energy; NaN if it overflowed.
    """

    position: Array
    squares: Array
    energy_error: Array


class Dynamics:
    """Follows Hamilton's equations for the weights, given their priors and the noise.

    Args:
        capacity: the most events that any fit of this estimator has. It alone is compiled in.
    """

    def __init__(
        self, blueprint: Blueprint, loss: Loss, rows: Rows, capacity: int, device: str
    ) -> None:
        self._device = find_device(device)
        self._follow = Program(_follow, Objective(blueprint, loss), self._device)
        size = capacity if self._device.platform == "gpu" else _CACHED_ROWS
        self._n_blocks = np.int32(-(-len(rows.X) // size))
        n_rows = capacity + -capacity % size

        def in_blocks(part: Singles) -> Singles:
            whole = np.zeros((n_rows, *part.shape[1:]), np.float32)
            whole[: len(part)] = part
            return whole.reshape(n_rows // size, size, *part.shape[1:])

        self._blocks = jax.device_put(Rows(*map(in_blocks, rows)), self._device)

    def follow(
        self,
        position: Floats,
        momentum: Floats,
        inverse_mass: Floats,
        prior_precisions: Floats,
        noise_precisions: Floats,
        step_size: float,
        n_steps: int,
    ) -> Trajectory:
        given = position, momentum, inverse_mass, prior_precisions, noise_precisions, step_size
        numbers = (np.asarray(one, np.float32) for one in given)
        arguments = (self._blocks, self._n_blocks, *numbers, np.int32(n_steps))
        return Trajectory(*(np.asarray(part, np.float64) for part in self._follow(*arguments)))


def diagnose(draws: Floats) -> tuple[Floats, Floats]:
    """Return split R-hat and the effective sample size of ``(chains, draws, quantities)``."""
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    halves = halves - halves.mean(axis=(0, 1))
    halves = (halves / np.maximum(halves.std(axis=(0, 1)), 1e-300)).astype(np.float32)
    r_hats, sizes = Program(_diagnose, None, find_device("cpu"))(halves)
    return np.asarray(r_hats, np.float64), np.asarray(sizes, np.float64)


def _diagnose(_: None, draws: Array) -> tuple[Array, Array]:
    return potential_scale_reduction(draws), effective_sample_size(draws)


def _follow(
    objective: Objective,
    blocks: Rows,
    n_blocks: Array,
    position: Array,
    momentum: Array,
    inverse_mass: Array,
    prior_precisions: Array,
    noise_precisions: Array,
    step_size: Array,
    n_steps: Array,
) -> tuple[Array, Array, Array]:
    def kinetic_energy(momentum: Array) -> Array:
        return jnp.sum(inverse_mass * jnp.square(momentum)) / 2

    measured = partial(_measured, objective, blocks, n_blocks, noise_precisions)

    @jax.custom_vjp  # JAX cannot run backwards through a loop whose length is not compiled in.
    def log_likelihood(vector: Array) -> Array:
        return -measured(vector)[0]

    def with_gradient(vector: Array) -> tuple[Array, Array]:
        loss, _, gradient = measured(vector)
        return -loss, -gradient

    log_likelihood.defvjp(with_gradient, lambda gradient, factor: (factor * gradient,))

    def log_posterior(vector: Array) -> Array:
        return log_likelihood(vector) - jnp.sum(prior_precisions * jnp.square(vector)) / 2

    leapfrog = integrators.velocity_verlet(log_posterior, kinetic_energy)

    def step(number: Array, carried: Any) -> Any:
        # Step 0 has no length. It finds the first gradient without a second copy of the code.
        state, first_energy = carried
        state = leapfrog(state, jnp.where(number == 0, 0.0, step_size))
        energy = kinetic_energy(state.momentum) - state.logdensity
        return state, jnp.where(number == 0, energy, first_energy)

    zero = jnp.float32(0)
    start = integrators.IntegratorState(position, momentum, zero, jnp.zeros_like(position))
    end, first_energy = jax.lax.fori_loop(jnp.int32(0), n_steps + 1, step, (start, zero))
    squares = zero if objective.loss != "squared_error" else measured(end.position)[1]
    return end.position, squares, kinetic_energy(end.momentum) - end.logdensity - first_energy


def _measured(
    objective: Objective, blocks: Rows, n_blocks: Array, noise_precisions: Array, vector: Array
) -> tuple[Array, Array, Array]:
    """Return the summed loss, each target's squared residuals, and the loss's gradient."""

    def of_block(arrays: list[Array], rows: Rows) -> tuple[Array, Array]:
        margins = objective.margins(arrays, rows.X)
        if objective.loss != "squared_error":
            return rows.weights @ event_losses(
                objective.loss, margins, rows.y
            ), 0 * noise_precisions
        squares = rows.weights @ jnp.square(margins - rows.y)
        return noise_precisions @ squares / 2, squares

    arrays = objective.blueprint.split(vector)

    def add_block(number: Array, sums: Any) -> Any:
        rows = Rows(*(part[number] for part in blocks))
        found = jax.value_and_grad(of_block, has_aux=True)(arrays, rows)
        return jax.tree.map(jnp.add, sums, found)

    zeros = jax.tree.map(jnp.zeros_like, ((jnp.float32(0), noise_precisions), arrays))
    (loss, squares), parts = jax.lax.fori_loop(jnp.int32(0), n_blocks, add_block, zeros)
    return loss, squares, jnp.concatenate([part.ravel() for part in parts])
