"""Whole networks: one, an average of several, and an autoencoder."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hepmva.models.arrays import require
from hepmva.models.blocks import in_blocks
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.links import LINKS, to_score
from hepmva.models.network.backend import NUMPY
from hepmva.models.network.layers import Layer, check_stack, outputs

LOG_WIDTH_LIMIT = 300.0  # So that a width's square is finite.


@dataclass(frozen=True, eq=False)
class Network(Form):
    """``link`` of the layers' outputs, where ``link`` is a key of `LINKS`.

    With ``has_widths``, only the first half of the outputs are the score. The second half are the
    logarithms of each target's Gaussian width, and give the extra ``resolution``.
    """

    layers: tuple[Layer, ...]
    link: str = "identity"
    has_widths: bool = False

    def __post_init__(self) -> None:
        check_stack(self, self.layers, self.n_inputs)
        require(self, self.link in LINKS, f"there is no link {self.link!r}")
        paired = self.layers[-1].n_outputs % 2 == 0
        require(self, paired or not self.has_widths, "a target has no width")

    @property
    def n_scores(self) -> int:
        return self.layers[-1].n_outputs // (2 if self.has_widths else 1)

    def margins(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        """Return the ``(n, k)`` outputs before the link."""
        return np.ascontiguousarray(outputs(self.layers, X, n_jobs)[:, : self.n_scores])

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return to_score(self.margins(X, n_jobs), self.link)

    def extras(self, X: Inputs, n_jobs: int | None = None) -> dict[str, NDArray]:
        if not self.has_widths:
            return {}
        logs = outputs(self.layers, X, n_jobs)[:, self.n_scores :]
        return {"resolution": to_score(np.clip(logs, -LOG_WIDTH_LIMIT, LOG_WIDTH_LIMIT), "exp")}


@dataclass(frozen=True, eq=False)
class Ensemble(Form):
    """The mean of its members' scores, each taken after its link.

    The extra ``error`` is the members' standard deviation, and ``resolution`` the root mean square
    of theirs.
    """

    members: tuple[Network, ...]

    def __post_init__(self) -> None:
        members = self.members
        are_networks = isinstance(members, tuple) and all(isinstance(m, Network) for m in members)
        require(self, are_networks and members, "it holds no networks")
        kinds = {(m.n_inputs, m.n_scores, m.link, m.has_widths) for m in members}
        alike = len(kinds) == 1 and members[0].n_inputs == self.n_inputs
        require(self, alike, "its networks differ in their inputs or outputs")

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return in_blocks(self._mean, X, n_jobs)

    def extras(self, X: Inputs, n_jobs: int | None = None) -> dict[str, NDArray]:
        found = {"error": in_blocks(self._spread, X, n_jobs)}
        if self.members[0].has_widths:
            found["resolution"] = in_blocks(self._resolution, X, n_jobs)
        return found

    def _mean(self, X: Inputs) -> Floats:
        return NUMPY.total(m.predict(X, 1) for m in self.members) / len(self.members)

    def _spread(self, X: Inputs) -> Floats:
        scores = [member.predict(X, 1) for member in self.members]
        mean = NUMPY.total(scores) / len(scores)
        return np.sqrt(NUMPY.total(np.square(score - mean) for score in scores) / len(scores))

    def _resolution(self, X: Inputs) -> Floats:
        variances = (np.square(m.extras(X, 1)["resolution"]) for m in self.members)
        return np.sqrt(NUMPY.total(variances) / len(self.members))


@dataclass(frozen=True, eq=False)
class Autoencoding(Form):
    """Scores a row with its code, the ``encoder``'s outputs.

    The extra ``anomaly`` is the mean squared difference between the inputs and what the
    ``decoder`` makes of the code.
    """

    encoder: tuple[Layer, ...]
    decoder: tuple[Layer, ...]

    def __post_init__(self) -> None:
        check_stack(self, self.encoder, self.n_inputs)
        check_stack(self, self.decoder, self.encoder[-1].n_outputs)
        require(self, self.decoder[-1].n_outputs == self.n_inputs, "it decodes other inputs")

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return to_score(outputs(self.encoder, X, n_jobs), "identity")

    def extras(self, X: Inputs, n_jobs: int | None = None) -> dict[str, NDArray]:
        return {"anomaly": in_blocks(self._anomaly, X, n_jobs)}

    def _anomaly(self, X: Inputs) -> Floats:
        squares = np.square(outputs(self.encoder + self.decoder, X, 1) - X)
        return NUMPY.total(squares.T) / self.n_inputs
