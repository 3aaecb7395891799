"""A weighted vote among any forms: bagging and boosting of members that are not trees."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hepmva.models.arrays import adopt, require
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.links import LINKS, to_score

LEAST_PROBABILITY = 1e-4
VOTES = ("score", "class", "sign", "log")


def cast_votes(scores: Floats, kind: str) -> Floats:
    """Turn ``(n, k)`` scores into votes. One column of probabilities stands for two classes.

    "score" keeps them. "class" gives 1 to the most probable class and 0 to the others; "sign" is
    the same, but -1 or +1 for two classes. "log" gives log odds, or centred log probabilities.
    """
    two_classes = scores.shape[1] == 1
    if kind == "score":
        return scores
    if kind == "log":
        clipped = np.clip(scores, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        logs = np.log(clipped)
        return logs - (np.log1p(-clipped) if two_classes else logs.mean(axis=1, keepdims=True))
    if two_classes:
        return np.where(scores > 0.5, 1.0, -1.0 if kind == "sign" else 0.0)
    return np.eye(scores.shape[1])[scores.argmax(axis=1)]


@dataclass(frozen=True, eq=False)
class Committee(Form):
    """The link of Σ weight × vote over the members, with ``vote`` as in `cast_votes`."""

    members: tuple[Form, ...]
    weights: Floats
    vote: str
    link: str

    def __post_init__(self) -> None:
        fit = isinstance(self.members, tuple) and all(
            isinstance(member, Form) and member.n_inputs == self.n_inputs for member in self.members
        )
        require(self, fit, "its members are not forms with its inputs")
        adopt(self, "weights", np.float64, len(self.members))
        require(self, self.members and self.vote in VOTES and self.link in LINKS, "it cannot vote")

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return to_score(self.margins(X, n_jobs), self.link)

    def margins(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        """Return the ``(n, k)`` sums before the link."""
        shares = self.shares(X, n_jobs)
        margins = next(shares)
        for share in shares:
            require(self, share.shape == margins.shape, "its members differ in their outputs")
            margins += share
        return margins

    def shares(self, X: Inputs, n_jobs: int | None = None) -> Iterator[Floats]:
        """Yield what each member adds to the margins."""
        for member, weight in zip(self.members, self.weights, strict=True):
            scores = member.predict(X, n_jobs)
            yield weight * cast_votes(scores[:, None] if scores.ndim == 1 else scores, self.vote)
