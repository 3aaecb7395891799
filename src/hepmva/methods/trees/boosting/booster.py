"""One run of boosting, advanced a round at a time."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.trees.boosting.losses import Loss
from hepmva.methods.trees.engine import Bins, Grower, Rules, Tree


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


class Booster:
    """Grows trees on the rows that are not ``held_out``, and tracks the margins of all rows."""

    def __init__(
        self,
        bins: Bins,
        loss: Loss,
        plan: Plan,
        held_out: NDArray[np.bool_] | None,
        n_jobs: int | None,
    ) -> None:
        self._loss, self._plan = loss, plan
        n_outputs = len(loss.start)
        self._joint = plan.joint or n_outputs == 1
        self._grower = Grower(
            bins,
            plan.rules,
            n_outputs=n_outputs if self._joint else 1,
            own_hessians=loss.own_hessians and self._joint,
            weighted=plan.sizes is not None,
            monotone=plan.monotone,
            eligible=None if held_out is None else ~held_out,
            n_jobs=n_jobs,
        )
        if plan.sizes is not None:
            self._grower.set_weights(plan.sizes)
        self._terms = self._grower.terms
        if not self._joint:
            n_terms = n_outputs * (1 + loss.own_hessians) + 1
            self._terms = np.zeros((n_terms, self._terms.shape[1]), np.float32)
        self._held_out = held_out
        self.margins = np.repeat(loss.start.astype(np.float32)[:, None], bins.n_rows, axis=1)
        self.rounds: list[list[Tree]] = []
        self._grower.for_rows(lambda *rows: loss.fill(self.margins, self._terms, *rows))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._grower.__exit__(*error)

    def add_rounds(self, count: int) -> None:
        """Add rounds of one tree, or of one tree for each output."""
        for _ in range(count):
            self._add_round()

    def _add_round(self) -> None:
        trees = [self._grow(output) for output in range(1 if self._joint else len(self.margins))]
        self.rounds.append(trees)

        def update(start: int, stop: int) -> None:
            for output, tree in enumerate(trees):
                tree.add_to(self.margins[output:], self._grower.bins, start, stop)
            self._loss.fill(self.margins, self._terms, start, stop)

        self._grower.for_rows(update)
        self._loss.add_penalty(self.margins, self._terms, len(self.rounds), self._plan.rate)

    def _grow(self, output: int) -> Tree:
        grower, loss, n_outputs = self._grower, self._loss, len(self.margins)
        if not self._joint:
            grower.terms[0] = self._terms[output]
            grower.terms[1] = self._terms[n_outputs + output if loss.own_hessians else -1]
        seed = (self._plan.seed << 24) + len(self.rounds) * n_outputs + output
        tree = grower.grow(seed, self._plan.subsample)
        loss.refit(tree, output, self.margins, grower.bins, self._held_out)
        tree.values[:] *= self._plan.rate
        return tree
