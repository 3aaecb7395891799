"""One run of boosting, advanced a round at a time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.trees.boosting.losses import Loss
from hepmva.methods.trees.engine import Bins, Grower, Rules, Tree
from hepmva.models.form import Floats


@dataclass(frozen=True)
class Plan:
    """The settings of a run, with every automatic choice made."""

    rules: Rules
    rate: float
    subsample: float
    joint: bool  # One tree with a value per output each round, or one tree per output.
    sizes: NDArray | None  # The weights that leaf sizes are counted from, unless all are equal.
    monotone: NDArray[np.int8] | None
    seed: int

    def with_rules(self, **changes: Any) -> Self:
        return replace(self, rules=self.rules._replace(**changes))


def tree_shape(loss: Loss, plan: Plan) -> dict[str, Any]:
    """Return the engine's options that say what a leaf holds."""
    joint = plan.joint or len(loss.start) == 1
    return {
        "n_outputs": len(loss.start) if joint else 1,
        "own_hessians": loss.own_hessians and joint,
    }


class Booster(ABC):
    """Adds rounds of trees. Use it in a ``with`` block."""

    def __init__(self, loss: Loss, plan: Plan) -> None:
        self._loss, self._plan = loss, plan
        self._trees_per_round = len(loss.start) // tree_shape(loss, plan)["n_outputs"]
        self.rounds: list[list[Tree]] = []

    def __enter__(self) -> Self:
        return self

    @abstractmethod
    def __exit__(self, *error: object) -> None: ...

    def add_rounds(self, count: int) -> None:
        """Add rounds of one tree, or of one tree for each output."""
        for _ in range(count):
            seed = (self._plan.seed << 24) + len(self.rounds) * len(self._loss.start)
            trees = [self._grow(output, seed + output) for output in range(self._trees_per_round)]
            for tree in trees:
                tree.values[:] *= self._plan.rate
            self.rounds.append(trees)
            self._apply(trees)

    @abstractmethod
    def loss_sums(self, watched: int) -> Floats:
        """Return the sums of weighted loss and of weight, over one set of watched rows."""

    @abstractmethod
    def _grow(self, output: int, seed: int) -> Tree: ...

    @abstractmethod
    def _apply(self, trees: Sequence[Tree]) -> None: ...


class LocalBooster(Booster):
    """Grows trees on the rows that are not ``held_out``, and tracks the margins of all rows."""

    def __init__(
        self,
        bins: Bins,
        loss: Loss,
        plan: Plan,
        held_out: NDArray[np.bool_] | None,
        watched: Sequence[NDArray],
        n_jobs: int | None,
    ) -> None:
        super().__init__(loss, plan)
        self._grower = self._new_grower(
            bins,
            **tree_shape(loss, plan),
            weighted=plan.sizes is not None,
            monotone=plan.monotone,
            eligible=None if held_out is None else ~held_out,
            n_jobs=n_jobs,
        )
        if plan.sizes is not None:
            self._grower.set_weights(plan.sizes)
        self._terms = self._grower.terms
        if self._trees_per_round > 1:
            n_terms = len(loss.start) * (1 + loss.own_hessians) + 1
            self._terms = np.zeros((n_terms, self._terms.shape[1]), np.float32)
        self._held_out, self._watched = held_out, watched
        self.margins = np.repeat(loss.start.astype(np.float32)[:, None], bins.n_rows, axis=1)
        self._grower.for_rows(lambda *rows: loss.fill(self.margins, self._terms, *rows))

    def __exit__(self, *error: object) -> None:
        self._grower.__exit__(*error)

    def loss_sums(self, watched: int) -> Floats:
        rows = self._watched[watched]
        weights, losses = (
            self._loss.weights[rows],
            self._loss.per_event(self.margins[:, rows], rows),
        )
        return np.array([(losses * weights).sum(), weights.sum()])

    def _new_grower(self, bins: Bins, **options: Any) -> Grower:
        return Grower(bins, self._plan.rules, **options)

    def _grow(self, output: int, seed: int) -> Tree:
        self._load_terms(output)
        tree = self._grower.grow(seed, self._plan.subsample)
        self._loss.refit(tree, output, self.margins, self._grower.bins, self._held_out)
        return tree

    def _load_terms(self, output: int) -> None:
        if self._trees_per_round > 1:
            hessian = len(self.margins) + output if self._loss.own_hessians else -1
            self._grower.terms[0], self._grower.terms[1] = self._terms[output], self._terms[hessian]

    def _apply(self, trees: Sequence[Tree]) -> None:
        def update(start: int, stop: int) -> None:
            for output, tree in enumerate(trees):
                tree.add_to(self.margins[output:], self._grower.bins, start, stop)
            self._loss.fill(self.margins, self._terms, start, stop)

        self._grower.for_rows(update)
        self._loss.add_penalty(self.margins, self._terms, len(self.rounds), self._plan.rate)
