"""Boosting on a Dask cluster: each worker keeps a shard of the rows, and sends only sums."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError
from hepmva.methods.trees.boosting.booster import Booster, LocalBooster, Plan, tree_shape
from hepmva.methods.trees.boosting.losses import Loss
from hepmva.methods.trees.engine import Bins, Tree
from hepmva.methods.trees.engine.sharding import MOST_LEAVES, Leader, Reply, ShardGrower
from hepmva.models.byte_trees import BLOCK, padded
from hepmva.models.form import Floats

_MOST_ATTEMPTS = 4  # A shard that outlasts no worker is probably what kills them.
_LOST = (OSError, CancelledError, RuntimeError, ValueError)  # How Dask reports a lost actor.
_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def sharded_over(client: Any) -> Iterator[None]:
    """Make gradient boosting in this block share its rows among the workers of a Dask client.

    The model is the one that a single machine gives, also if workers are lost on the way.

    >>> with hepmva.sharded_over(client):
    ...     bdt.fit(X, y, sample_weight=weights)
    """
    token = _client.set(client)
    try:
        yield
    finally:
        _client.reset(token)


def booster_class(bins: Bins, loss: Loss, plan: Plan) -> type["LocalBooster | ClusterBooster"]:
    """Return the kind of booster that this fit needs."""
    most_leaves = min(plan.rules.max_leaves, 2 ** min(plan.rules.max_depth, 31))
    can_be_sharded = loss.is_by_row and bins.by_row.dtype == np.uint8 and most_leaves <= MOST_LEAVES
    return ClusterBooster if _client.get() is not None and can_be_sharded else LocalBooster


class ClusterBooster(Booster):
    """Chooses the splits, from the sums that a `ShardBooster` on each worker reports."""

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
        self._client, self._bins = _client.get(), bins
        self._held_out, self._watched = held_out, watched
        shape = tree_shape(loss, plan)
        self._leader = Leader(bins, plan.rules, **shape, weights=plan.sizes, monotone=plan.monotone)
        n_blocks = padded(bins.n_rows) // BLOCK
        n_shards = min(len(self._workers()), n_blocks)
        edges = [n_blocks * shard // n_shards * BLOCK for shard in range(n_shards)]
        self._rows = [slice(*limits) for limits in pairwise([*edges, bins.n_rows])]
        self._started: dict[int, Any] = {}  # By shard, the future of its actor.
        self._actors: dict[int, Any] = {}
        self._places: dict[int, str] = {}
        self._n_sent = 0  # The rounds that the shards have.
        self._calls: list[tuple[Any, ...]] = []  # Those since, which a new shard must repeat.
        for shard in range(n_shards):
            self._place(shard)

    def __exit__(self, *error: object) -> None:
        self._started, self._actors = {}, {}  # That frees the workers' memory.

    def loss_sums(self, watched: int) -> Floats:
        return np.sum(self._ask("loss_sums", watched), axis=0)

    def _grow(self, output: int, seed: int) -> Tree:
        self._leader.set_units(self._ask("magnitudes", output))
        units = self._leader.units.copy()
        tree = self._leader.grow(seed, lambda asked: self._ask("answer", units, seed, asked))
        self._loss.limit_steps(tree)
        return tree

    def _apply(self, trees: Sequence[Tree]) -> None:
        """The shards get the trees with the next call, which saves a round trip."""

    def _ask(self, *call: Any) -> list[Any]:
        """Return every shard's result of a method, given by its name and arguments."""
        new_rounds = self.rounds[self._n_sent :]
        counts = self._n_sent, len(self._calls)
        self._n_sent, self._calls = len(self.rounds), [*([] if new_rounds else self._calls), call]
        shards = range(len(self._rows))
        pending = [_attempt(self._send, shard, counts, new_rounds, [call]) for shard in shards]
        results = [reply and _attempt(reply.result) for reply in pending]
        return [self._recover(k) if one is None else one for k, one in enumerate(results)]

    def _send(self, shard: int, *message: Any) -> Any:
        """Start `ShardBooster.serve`. Calling an actor costs the scheduler no task."""
        with self._client.as_current():
            if shard not in self._actors:
                self._actors[shard] = self._started[shard].result()
            return self._actors[shard].serve(*message)

    def _recover(self, shard: int) -> Any:
        """Bring a lost shard up to date on another worker, and return its last call's result."""
        for _ in range(_MOST_ATTEMPTS):
            try:
                self._place(shard)
                return self._send(shard, (0, 0), self.rounds, self._calls).result()
            except _LOST as error:
                cause = error
        raise HepmvaError(
            f"The rows from {self._rows[shard].start:,} on were lost {_MOST_ATTEMPTS} times "
            f"({cause!r}). Give the workers more memory, or start more of them."
        ) from cause

    def _place(self, shard: int) -> None:
        """Start the shard on the worker that has the fewest."""
        self._places.pop(shard, None)
        self._actors.pop(shard, None)
        workers, load, rows = self._workers(), Counter(self._places.values()), self._rows[shard]
        worker = self._places[shard] = min(workers, key=load.__getitem__)
        sizes = None if self._plan.sizes is None else self._plan.sizes[rows]
        arguments = (
            self._bins.shard(rows.start, rows.stop),
            self._loss.part(rows),
            replace(self._plan, sizes=sizes),
            None if self._held_out is None else self._held_out[rows],
            [
                some[(some >= rows.start) & (some < rows.stop)] - rows.start
                for some in self._watched
            ],
            workers[worker],
            self._leader.units.copy(),
        )
        [sent] = self._client.scatter([arguments], workers=[worker], hash=False)
        self._started[shard] = self._client.submit(
            ShardBooster, sent, actor=True, pure=False, workers=[worker]
        )

    def _workers(self) -> dict[str, int]:
        """Return the threads of each worker, once there is one."""
        self._client.wait_for_workers(1)
        return self._client.nthreads()


def _attempt(step: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return step(*arguments)
    except _LOST:
        return None


class ShardBooster(LocalBooster):
    """Tracks the margins of some rows, for trees that are chosen elsewhere."""

    _grower: ShardGrower

    def __init__(self, arguments: tuple) -> None:
        *usual, self._units = arguments
        super().__init__(*usual)
        self._n_calls = 0

    def serve(
        self, counts: tuple[int, int], new_rounds: list[list[Tree]], calls: list[tuple[Any, ...]]
    ) -> Any:
        """Add the rounds, make the calls, and return the last one's result.

        ``counts`` are the rounds and calls that the leader believes to have been done here.
        """
        if counts != (len(self.rounds), self._n_calls):
            raise RuntimeError("Dask has restarted this shard.")
        for trees in new_rounds:
            self.rounds.append(trees)
            self._apply(trees)
        self._n_calls = len(calls) + (0 if new_rounds else self._n_calls)
        return [getattr(self, name)(*arguments) for name, *arguments in calls][-1]

    def magnitudes(self, output: int) -> Floats:
        """Make this output's terms the next tree's, and return their absolute sums."""
        self._load_terms(output)
        return self._grower.magnitudes()

    def answer(self, units: NDArray[np.float32], seed: int, questions: NDArray) -> Reply:
        """Report on the root of a new tree, or on the children of the nodes in question."""
        if not len(questions):
            self._grower.begin(units, seed, self._plan.subsample)
        return self._grower.answer(questions)

    def _new_grower(self, bins: Bins, **options: Any) -> ShardGrower:
        return ShardGrower(bins, self._units, **options)
