"""Sums of kernel functions about stored points: support vector machines and Gaussian processes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.kernel_functions import MOST_DEGREE, Kernel
from hepmva.models.arrays import adopt, checked_rows, require
from hepmva.models.blocks import in_blocks
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.links import LINKS, to_score


@dataclass(frozen=True, eq=False)
class KernelSum(Form):
    """``link(intercepts + k @ coefficients)``, in float64, added in the points' order.

    With ``z = x * scales``, entry j of ``k`` is ``exp(-|z - points[j]|²)`` if ``degree`` is 0, and
    ``(z · points[j] + offset) ** degree`` otherwise.

    Attributes:
        scales: ``(n_inputs,)``.
        points: ``(m, n_inputs)``, already scaled.
        coefficients: ``(m, k)``.
        intercepts: ``(k,)``.
        link: a key of `LINKS`.
    """

    scales: Floats
    points: Floats
    coefficients: Floats
    intercepts: Floats
    degree: int = 0
    offset: float = 0.0
    link: str = "identity"

    def __post_init__(self) -> None:
        adopt(self, "scales", np.float64, self.n_inputs)
        points = adopt(self, "points", np.float64, None, self.n_inputs)
        coefficients = adopt(self, "coefficients", np.float64, len(points), None)
        adopt(self, "intercepts", np.float64, coefficients.shape[1])
        known = isinstance(self.degree, int) and 0 <= self.degree <= MOST_DEGREE
        require(self, known and np.isfinite(self.offset), "its kernel is unknown")
        require(self, self.link in LINKS, f"there is no link {self.link!r}")

    @property
    def kernel(self) -> Kernel:
        return Kernel(self.degree, float(self.offset))

    def margins(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        """Return the ``(n, k)`` sums before the link."""
        return in_blocks(self._sums, X, n_jobs)

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return in_blocks(lambda block: to_score(self._sums(block), self.link), X, n_jobs)

    def scaled(self, X: Inputs) -> Floats:
        """Return rows in the coordinates of ``points``."""
        return checked_rows(self, X) * self.scales

    def _sums(self, X: Inputs) -> Floats:
        return self.kernel.sums(self.scaled(X), self.points, self.coefficients) + self.intercepts


@dataclass(frozen=True, eq=False)
class GaussianProcess(Form):
    """Predicts as ``mean`` does, and adds the extra ``error``.

    With ``k`` as in `KernelSum`, it is ``widths * sqrt(max(1 - |explained @ k|², 0) + noise)``.

    Attributes:
        explained: ``(m, m)``, upper triangular.
        widths: each output's standard deviation before any data.
        noise: the variance of a measurement, in units of ``widths²``.
    """

    mean: KernelSum
    explained: Floats
    widths: Floats
    noise: float

    def __post_init__(self) -> None:
        fits = isinstance(self.mean, KernelSum) and self.mean.n_inputs == self.n_inputs
        require(self, fits, "its mean is no kernel sum of its inputs")
        n_points, n_outputs = self.mean.coefficients.shape
        adopt(self, "explained", np.float64, n_points, n_points)
        adopt(self, "widths", np.float64, n_outputs)
        require(self, 0 <= self.noise < np.inf, "its noise is not a variance")

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return self.mean.predict(X, n_jobs)

    def extras(self, X: Inputs, n_jobs: int | None = None) -> dict[str, NDArray]:
        return {"error": in_blocks(self._errors, X, n_jobs)}

    def _errors(self, X: Inputs) -> Floats:
        mean = self.mean
        known = mean.kernel.squared_norms(mean.scaled(X), mean.points, self.explained)
        spreads = np.sqrt(np.maximum(1 - known, 0) + self.noise)
        return to_score(np.outer(spreads, self.widths), "identity")
