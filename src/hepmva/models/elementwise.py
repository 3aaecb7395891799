"""A function of one input for each output."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.models.arrays import adopt, checked_rows, require
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.links import LINKS, to_score


@dataclass(frozen=True, eq=False)
class Elementwise(Form):
    """Output ``j`` is ``link(X[:, sources[j]] * factors[j] + offsets[j])``."""

    sources: NDArray[np.int32]
    factors: Floats
    offsets: Floats
    link: str = "identity"

    def __post_init__(self) -> None:
        sources = adopt(self, "sources", np.int32, None)
        adopt(self, "factors", np.float64, len(sources))
        adopt(self, "offsets", np.float64, len(sources))
        require(self, 0 <= sources.min() <= sources.max() < self.n_inputs, "it reads no input")
        require(self, self.link in LINKS, f"there is no link {self.link!r}")

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        chosen = checked_rows(self, X).take(self.sources, axis=1)
        return to_score(chosen * self.factors + self.offsets, self.link)


def scaled(
    n_inputs: int, factors: ArrayLike = 1.0, offsets: ArrayLike = 0.0, link: str = "identity"
) -> Elementwise:
    """Return the form that keeps each input in its place."""
    factors, offsets = (np.full(n_inputs, values, float) for values in (factors, offsets))
    return Elementwise(n_inputs, np.arange(n_inputs, dtype=np.int32), factors, offsets, link)


def picked(n_inputs: int, sources: ArrayLike) -> Elementwise:
    """Return the form that only selects and reorders inputs."""
    ones = np.ones(np.size(sources))
    return Elementwise(n_inputs, np.asarray(sources), ones, 0 * ones)
