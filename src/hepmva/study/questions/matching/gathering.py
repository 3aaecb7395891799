"""The simulation and the collision data, read and scored in one and the same way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hepmva import progress
from hepmva.errors import HepmvaError, suggest
from hepmva.expressions import passes
from hepmva.expressions.operators import is_missing
from hepmva.expressions.values import without_markers
from hepmva.metrics.checks import Flags, Floats
from hepmva.models.recipe import Variable
from hepmva.study.judging.wording import listed
from hepmva.study.markers import find_markers
from hepmva.study.outcome import Outcome, TrainedMethod
from hepmva.study.preparing import Prepared
from hepmva.study.questions.matching.keys import Collisions
from hepmva.study.rescoring import Batch, Job, Rescorer, signal_score


@dataclass(frozen=True)
class Events:
    """One entry per row.

    Attributes:
        columns: the inputs, the spectators and the scores, by name.
        layer: the place in ``layers`` of the row's sample and class.
        event: a number that the objects of one event share.
        named: whether the row is in the signal region that the user has named.
        layers: each one's name, and whether it is signal.
    """

    columns: Mapping[str, NDArray]
    weights: Floats
    layer: NDArray[np.integer]
    event: NDArray[np.integer]
    named: Flags
    layers: Sequence[tuple[str, bool]]

    @property
    def is_signal(self) -> Flags:
        return np.array([is_signal for _, is_signal in self.layers])[self.layer]

    def where(self, rows: Flags) -> "Events":
        columns = {name: values[rows] for name, values in self.columns.items()}
        arrays = (self.weights[rows], self.layer[rows], self.event[rows], self.named[rows])
        return Events(columns, *arrays, self.layers)


class Gatherer:
    """Reads what both the data and the simulation have."""

    def __init__(self, prepared: Prepared, keys: Collisions) -> None:
        self._data, self._keys, self._methods = prepared.data, keys, list(prepared.estimators)
        self._rescorer = rescorer = Rescorer(prepared, "data", keys.hypothesis)
        plan, variables = rescorer.plan, prepared.data.variables
        assert plan.collisions is not None
        sources = plan.collisions.sources
        wanted = [one for one in plan.spectators if one.name not in variables]
        self._spectators = [
            one
            for one in wanted
            if all(name in source.columns for name in one.columns for source in sources)
        ]
        lacking = [one.name for one in wanted if one not in self._spectators]
        self.notes = [f"Not in the data, and so not drawn: {listed(lacking)}."] if lacking else []
        n_nested = sum(block.columns.size for block in prepared.data.blocks)
        self._inputs = {
            name: place
            for place, name in enumerate(variables)
            if place >= n_nested and name != rescorer.recipe.hypothesis
        }
        region = [plan.parse(keys.signal_region)] if keys.signal_region else []
        extras = [*self._spectators, *region]
        self._simulated = [Job.nominal(sample, extras) for sample in rescorer.samples]
        self._collided = Job(plan.collisions, extras=extras)

    def check(self) -> None:
        """Raise if a column is absent, or if ``bins`` names what is not drawn."""
        for job in (self._collided, *self._simulated):
            try:
                self._rescorer.check(job)
            except HepmvaError as error:
                raise HepmvaError(f"[data] cannot be compared: {error}") from None
        scores = [f"score_{name}" for name in self._methods]
        known = [*self._inputs, *(one.name for one in self._spectators), *scores]
        for name in self._keys.bins:
            if name not in known and not name.startswith(tuple(f"{one}_" for one in scores)):
                raise HepmvaError(
                    f"[data] has bins for {name!r}, which is no input, spectator or score that the "
                    f"data have. {suggest(name, known)}"
                )

    def gather(self, outcome: Outcome) -> tuple[Events, Events]:
        """Return the simulation and the data."""
        n_rows = sum(job.n_rows for job in (*self._simulated, self._collided))
        with progress.task("Scoring the data", n_rows) as advance:
            simulation = self._read(self._simulated, outcome, advance)
            data = self._read([self._collided], outcome, advance)
        finds = self._rescorer.plan.study.find_missing
        spikes = {
            one.name: find_markers(simulation.columns[one.name]) if finds else []
            for one in self._spectators
        }

        def cleaned(events: Events) -> Events:
            columns = events.columns.items()
            return replace(
                events, columns={k: without_markers(x, spikes.get(k, ())) for k, x in columns}
            )

        return cleaned(simulation), cleaned(data)

    def _read(
        self, jobs: Sequence[Job], outcome: Outcome, advance: Callable[[int], None]
    ) -> Events:
        layers: list[tuple[str, bool]] = []
        columns, arrays, n_events = [], [], 0
        for job in jobs:
            names = self._rescorer.processes(job.sample) if job.weights else {0: "Data"}
            places = np.full(len(outcome.classes) or 1, -1)
            places[list(names)] = len(layers) + np.arange(len(names))
            layers += [(name, number == outcome.signal) for number, name in names.items()]
            for batch in self._rescorer.batches(job, advance):
                weights = batch.weights[0] if job.weights else np.ones(len(batch.X))
                events = n_events + np.cumsum(np.diff(batch.entries, prepend=-1) != 0)
                n_events += len(events)
                columns.append(self._columns(batch, outcome))
                arrays.append((weights, places[batch.classes], events, self._named(batch)))
        joined = {name: np.concatenate([part[name] for part in columns]) for name in columns[0]}
        weights, layer, event, named = map(np.concatenate, zip(*arrays, strict=True))
        return Events(joined, weights, layer, event, named, layers).where(weights != 0)

    def _named(self, batch: Batch) -> Flags:
        if self._keys.signal_region is None:
            return np.zeros(len(batch.X), bool)
        return passes(batch.extras[-1]) | is_missing(batch.extras[-1])

    def _columns(self, batch: Batch, outcome: Outcome) -> dict[str, NDArray]:
        columns = {name: batch.X[:, place] for name, place in self._inputs.items()}
        for spectator, values in zip(self._spectators, batch.extras, strict=False):
            labels = self._data.categories.get(spectator.name)
            variable = Variable(spectator, labels=None if labels is None else tuple(labels))
            markers = self._rescorer.plan.own_markers(spectator)
            numbers = without_markers(variable.numbers(values), markers)
            columns[spectator.name] = numbers.astype(np.float64)
        for method in outcome.methods:
            columns |= _named_scores(outcome, method, self._rescorer.scores(method, batch))
        return columns


def _named_scores(outcome: Outcome, method: TrainedMethod, scores: Floats) -> dict[str, Floats]:
    name = f"score_{method.name}"
    if scores.ndim == 1:
        return {name: scores}
    columns = {f"{name}_{one}": x for one, x in zip(method.outputs, scores.T, strict=True)}
    if outcome.signal is None:
        return columns
    del columns[f"{name}_{outcome.classes[outcome.signal]}"]
    return {name: signal_score(outcome, scores), **columns}
