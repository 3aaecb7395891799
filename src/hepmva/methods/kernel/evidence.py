"""Choose a Gaussian process's length scales, amplitude and noise by the marginal likelihood.

Classification uses Laplace's approximation, as in chapters 3 and 5 of Rasmussen and Williams,
"Gaussian Processes for Machine Learning". Each evidence comes with its derivative by the
covariance matrix, from which those by all settings follow in one product.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.special import expit

from hepmva.compute.kernel_functions import Kernel
from hepmva.methods.events import Events
from hepmva.methods.kernel import losses
from hepmva.methods.kernel.base import target_columns
from hepmva.models.form import Floats

# A weak prior ties the log length scales together. Without it, a sample would switch off
# variables whose effect only the full set of events can see.
_LENGTH_SPREAD = 1.0
_MOST_STEPS = 30


class Settings(NamedTuple):
    """The covariance is amplitude² exp(−½ Σ (Δx / length scale)²), plus noise² / weight."""

    length_scales: Floats
    amplitude: float
    noise: float

    @classmethod
    def of(cls, values: Floats) -> "Settings":
        return cls(values[:-2], float(values[-2]), float(values[-1]))

    @property
    def scales(self) -> Floats:
        """What to multiply inputs by, to get the coordinates of a `Kernel`."""
        return np.sqrt(0.5) / self.length_scales


def best_settings(events: Events, given: Floats) -> Settings:
    """Complete ``given``, the fields of `Settings` in a row, where it holds NaN."""
    n_inputs = events.X.shape[1]
    free = np.isnan(given)
    usual = np.append(np.full(n_inputs, np.sqrt(n_inputs)), [2.0 if events.n_classes else 1.0, 0.4])
    logs = np.log(np.where(free, usual, given))
    limits = np.log([(1e-2, 1e3)] * n_inputs + [(1e-2, 30), (1e-3, 10)])

    def objective(values: Floats) -> tuple[float, Floats]:
        logs[free] = values
        evidence, gradient = log_evidence(events, Settings.of(np.exp(logs)))
        pulls = (logs[:-2] - logs[:-2].mean()) / _LENGTH_SPREAD**2
        gradient[:-2] -= pulls
        loss = pulls @ logs[:-2] / 2 - evidence
        return loss / np.sqrt(len(events)), -gradient[free] / np.sqrt(len(events))

    if free.any():
        options = {"maxiter": _MOST_STEPS, "ftol": 1e-5}
        logs[free] = optimize.minimize(
            objective, logs[free], jac=True, method="L-BFGS-B", bounds=limits[free], options=options
        ).x
    return Settings.of(np.exp(logs))


def log_evidence(events: Events, settings: Settings) -> tuple[float, Floats]:
    """Return ln p(targets), less a constant, and its gradient by the logarithms of the settings."""
    points, targets = events.X * settings.scales, target_columns(events)
    covariance = settings.amplitude**2 * Kernel().matrix(points, points)
    if events.n_classes:
        evidence, by_covariance = 0.0, np.zeros_like(covariance)
        variances = np.zeros(len(events))
        for signs in targets.T:
            term, derivative = _laplace(covariance, signs, events.weights)
            evidence, by_covariance = evidence + term, by_covariance + derivative
    else:
        variances = settings.noise**2 / events.weights
        evidence, by_covariance = _gaussian(covariance + np.diag(variances), targets)
    by_noise = 2 * by_covariance.diagonal() @ variances
    shares = by_covariance * covariance
    totals = shares.sum(axis=0) + shares.sum(axis=1)
    by_lengths = 2 * (totals @ np.square(points) - 2 * (points * (shares @ points)).sum(axis=0))
    return evidence, np.append(by_lengths, [totals.sum(), by_noise])


def _gaussian(covariance: Floats, targets: Floats) -> tuple[float, Floats]:
    factor = linalg.cholesky(covariance, check_finite=False)
    solved = linalg.cho_solve((factor, False), targets)
    n_targets = targets.shape[1]
    evidence = -(solved * targets).sum() / 2 - n_targets * np.log(factor.diagonal()).sum()
    return evidence, (solved @ solved.T - n_targets * _inverse(factor)) / 2


def _laplace(covariance: Floats, signs: Floats, weights: Floats) -> tuple[float, Floats]:
    def height(solved: Floats) -> float:
        f = covariance @ solved
        return float(-weights @ losses.logistic(f, signs)[0] - solved @ f / 2)

    solved = np.zeros(len(signs))  # The mode is covariance @ solved.
    for _ in range(50):
        f = covariance @ solved
        _, slope, curvature = (weights * term for term in losses.logistic(f, signs))
        roots = np.sqrt(curvature)
        system = roots[:, None] * covariance
        system *= roots
        system[np.diag_indices(len(f))] += 1
        factor = linalg.cholesky(system.T, overwrite_a=True, check_finite=False)
        pull = curvature * f - slope
        shrunk = linalg.cho_solve((factor, False), roots * (covariance @ pull), check_finite=False)
        step, before = pull - roots * shrunk - solved, height(solved)
        while height(solved + step) < before - 1e-9:
            step /= 2
        solved += step
        if np.abs(covariance @ step).max() < 1e-3:
            break
    inverse = _inverse(factor)
    # The mode moves with the covariance, and changes the curvature in the determinant.
    by_mode = (1 - inverse.diagonal()) * (expit(f) - 0.5)
    inverse *= np.outer(roots, roots)
    by_mode -= inverse @ (covariance @ by_mode)
    evidence = height(solved) - np.log(factor.diagonal()).sum()
    return evidence, np.outer(solved / 2 + by_mode, solved) - inverse / 2


def _inverse(factor: Floats) -> Floats:
    upper = linalg.lapack.dpotri(factor)[0]
    return upper + np.triu(upper, 1).T
