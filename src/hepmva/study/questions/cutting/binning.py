"""The table [templates]: choose the score's bins, and fill them for each sample and variation."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hepmva import progress
from hepmva.diagnostics.score_bins import bins_by_fold, optimal_bins
from hepmva.diagnostics.templates import Histogram, Template, TemplateSet
from hepmva.errors import HepmvaError, suggest
from hepmva.metrics.checks import Floats
from hepmva.study.judging import Answer
from hepmva.study.outcome import Outcome
from hepmva.study.preparing import Prepared
from hepmva.study.questions.cutting.describing import describe_templates
from hepmva.study.questions.cutting.keys import Templates
from hepmva.study.questions.cutting.shifting import NOMINAL, Pass, Side, passes_of, varied_classes
from hepmva.study.rescoring import Batch, Job, Rescorer, best_separator, signal_score

Advance = Callable[[int], None]


def check_templates(prepared: Prepared, keys: Templates) -> None:
    """Raise if the method is not booked, or a variation cannot be read."""
    if keys.method is not None and keys.method not in prepared.estimators:
        hint = suggest(keys.method, prepared.estimators)
        raise HepmvaError(
            f"[templates] names the method {keys.method!r}, which is not booked. {hint}"
        )
    passes_of(Rescorer(prepared, "templates", keys.hypothesis), keys)


def answer_templates(prepared: Prepared, outcome: Outcome, keys: Templates) -> Answer:
    """Return the templates' files, with their figures and section."""
    filler = _Filler(Rescorer(prepared, "templates", keys.hypothesis), outcome, keys)
    rescorer = filler.rescorer
    passes = passes_of(rescorer, keys)
    nominal = [] if keys.edges else [Job.nominal(sample) for sample in rescorer.samples]
    data = prepared.study.data
    seen = (
        [Job(rescorer.plan.collisions)]
        if rescorer.plan.collisions and data and not data.blind
        else []
    )
    jobs = [*nominal, *(one.job for one in passes), *seen]
    with progress.task("Filling templates", sum(job.n_rows for job in jobs)) as advance:
        if nominal:
            filler.choose_bins(nominal, advance)
        shared, by_fold = filler.fill(passes, advance)
        observed = filler.count(seen[0], advance) if seen else None
    templates = TemplateSet(filler.edges, shared, observed)
    unbiased = TemplateSet(np.arange(filler.fold_edges.shape[1] + 2), by_fold)
    return describe_templates(filler.method.name, keys, templates, unbiased, data is not None)


class _Filler:
    """Fills each template twice: in the common bins, and each fold in those that others chose."""

    def __init__(self, rescorer: Rescorer, outcome: Outcome, keys: Templates) -> None:
        self.rescorer, self._outcome, self._keys = rescorer, outcome, keys
        by_name = {method.name: method for method in outcome.methods}
        self.method = by_name[keys.method] if keys.method else best_separator(outcome)
        self.edges = np.array(keys.edges or [0.0, 1.0])
        self.fold_edges = np.tile(self.edges[1:-1], (max(len(self.method.fits), 2), 1))

    def choose_bins(self, jobs: Sequence[Job], advance: Advance) -> None:
        columns = [
            (batch.classes == self._outcome.signal, self._score(batch), *batch.weights, batch.parts)
            for job in jobs
            for batch in self.rescorer.batches(job, advance)
        ]
        is_signal, score, weights, parts = map(np.concatenate, zip(*columns, strict=True))
        keys = self._keys
        bins = optimal_bins(
            is_signal,
            score,
            weights,
            max_bins=keys.max_bins,
            min_events=keys.min_events,
            folds=parts,
        )
        self.edges = bins.edges
        self.fold_edges = np.tile(np.median(bins.fold_edges, axis=0), (len(self.fold_edges), 1))
        self.fold_edges[np.unique(parts[weights != 0])] = bins.fold_edges

    def fill(self, passes: Sequence[Pass], advance: Advance) -> list[list[Template]]:
        """Return the templates in the common bins, and in each fold's own."""
        sizes = (len(self.edges) - 1, self.fold_edges.shape[1] + 1)
        filled: list[dict[tuple[str, int, Side], Histogram]] = [
            defaultdict(partial(Histogram, np.zeros(size), np.zeros(size))) for size in sizes
        ]
        for one in passes:
            for batch in self.rescorer.batches(one.job, advance):
                score = self._score(batch)
                common = np.searchsorted(self.edges[1:-1], score, "right")
                binnings = (common, bins_by_fold(score, batch.parts, self.fold_edges))
                for number in np.unique(batch.classes).tolist():
                    rows = batch.classes == number
                    for sums, bins, size in zip(filled, binnings, sizes, strict=True):
                        for side, weights in zip(one.sides, batch.weights, strict=True):
                            more = Histogram.of_bins(bins[rows], weights[rows], size)
                            sums[one.job.sample.name, number, side] += more
        return [self._templates(sums) for sums in filled]

    def count(self, job: Job, advance: Advance) -> Floats:
        batches = self.rescorer.batches(job, advance)
        return np.sum(
            [Histogram.of(self._score(one), self.edges).yields for one in batches], axis=0
        )

    def _score(self, batch: Batch) -> Floats:
        return signal_score(self._outcome, self.rescorer.scores(self.method, batch))

    def _templates(self, sums: dict[tuple[str, int, Side], Histogram]) -> list[Template]:
        templates = []
        for sample in self.rescorer.samples:
            for number, process in self.rescorer.processes(sample).items():
                variations = {
                    name: [sums[sample.name, number, (name, side)] for side in variation.shifts]
                    for name, variation in self._keys.variations.items()
                    if number in varied_classes(self.rescorer, sample, variation)
                }
                nominal, is_signal = (
                    sums[sample.name, number, NOMINAL],
                    number == self._outcome.signal,
                )
                if nominal.variances.any() or not (is_signal and self._keys.hypothesis is not None):
                    templates.append(Template(process, nominal, is_signal, variations))
        return templates
