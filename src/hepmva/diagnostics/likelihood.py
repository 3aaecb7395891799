"""The expected significance of a binned fit, with HistFactory's likelihood as pyhf builds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import minimize

from hepmva.metrics import asimov_z
from hepmva.metrics.checks import Floats

_FURTHEST_PULL = 5.0
_POWERS = np.arange(1, 7)
# The value, slope and curvature of each power of the pull, at 1 and then at -1.
_ENDS = np.array(
    [
        factor * end ** (_POWERS - order)
        for end in (1.0, -1.0)
        for order, factor in enumerate([_POWERS**0, _POWERS, _POWERS * (_POWERS - 1)])
    ]
)


@dataclass(frozen=True, eq=False)
class Response:
    """A sample at ±1σ of a systematic error: a factor on its yield, and its shape without that."""

    factor_up: float
    factor_down: float
    shape_up: Floats
    shape_down: Floats

    @property
    def down(self) -> Floats:
        return self.factor_down * self.shape_down


@dataclass(frozen=True, eq=False)
class Process:
    """A sample's yield in each bin, and its response to each systematic error by name."""

    nominal: Floats
    responses: Mapping[str, Response] = field(default_factory=dict)


def discovery_significance(
    signal: Floats, backgrounds: Sequence[Process], variances: Floats, errors: Sequence[str]
) -> float:
    """Return √q₀ for data that equal the nominal signal and background.

    The pulls of the named ``errors`` are profiled, and so is a factor on the background of each
    bin, with a Gaussian constraint from ``variances``, its Σw².
    """
    nominal = np.sum([one.nominal for one in backgrounds], axis=0)
    observed, width = (signal + nominal).clip(min=0), variances / nominal**2
    errors = [name for name in errors if any(name in one.responses for one in backgrounds)]
    models = [_Interpolation(one, errors) for one in backgrounds]

    def deviance(pulls: Floats) -> float:
        expected = np.maximum(sum(model.at(pulls) for model in models), 1e-9 * nominal)
        # Each bin's best factor is the positive root of a quadratic.
        half = (1 - width * expected) / 2
        root = np.sqrt(half**2 + width * observed)
        factor = np.where(half > 0, half + root, width * observed / (root + np.abs(half)))
        fitted = np.maximum(factor * expected, 1e-300)
        constraint = np.divide((factor - 1) ** 2, width, np.zeros(len(width)), where=width > 0)
        return float(np.sum(asimov_z(observed - fitted, fitted) ** 2 + constraint) + pulls @ pulls)

    start = np.zeros(len(errors))
    least = deviance(start)
    if errors and least > 0:
        scale, bounds = least, [(-_FURTHEST_PULL, _FURTHEST_PULL)] * len(errors)
        options = {"ftol": 1e-13, "gtol": 1e-9, "maxfun": 200_000}
        fit = minimize(
            lambda pulls: deviance(pulls) / scale,
            start,
            method="L-BFGS-B",
            jac="3-point",
            bounds=bounds,
            options=options,
        )
        least = scale * fit.fun
    return float(np.sqrt(least))


class _Interpolation:
    """Between ±1σ a polynomial; beyond, a factor grows exponentially and a shape linearly."""

    def __init__(self, process: Process, errors: Sequence[str]) -> None:
        self._nominal = nominal = process.nominal
        same = Response(1.0, 1.0, nominal, nominal)
        responses = [process.responses.get(name, same) for name in errors]
        size = (len(errors), len(nominal))
        self._rise = np.reshape([one.shape_up - nominal for one in responses], size)
        self._fall = np.reshape([one.shape_down - nominal for one in responses], size)
        self._up = up = np.array([one.factor_up for one in responses])
        self._down = down = np.array([one.factor_down for one in responses])
        at_ends = [up - 1, up * np.log(up), up * np.log(up) ** 2]
        at_ends += [down - 1, -down * np.log(down), down * np.log(down) ** 2]
        self._coefficients = np.linalg.solve(_ENDS, np.array(at_ends)).T

    def at(self, pulls: Floats) -> Floats:
        size = np.abs(pulls)
        inside = 1 + (self._coefficients * pulls[:, None] ** _POWERS).sum(axis=1)
        factors = np.where(size < 1, inside, np.where(pulls > 0, self._up, self._down) ** size)
        rounded = np.where(size < 1, size**2 * (15 - 10 * size**2 + 3 * size**4) / 8, size)
        shift = (rounded + pulls) / 2 @ self._rise + (rounded - pulls) / 2 @ self._fall
        return factors.prod() * (self._nominal + shift)
