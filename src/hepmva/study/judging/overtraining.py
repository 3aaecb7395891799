"""Does each fold's model treat the events it trained on differently from unseen ones?"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.hashing import hash_rows, mix64
from hepmva.data import spill
from hepmva.metrics import effective_size, ks_test
from hepmva.metrics.checks import Floats
from hepmva.pictures import Curves, Series, Table
from hepmva.study.judging.histograms import bin_count, centres, is_peaked, plot_edges, shape
from hepmva.study.judging.results import Finding
from hepmva.study.judging.tested import Contender, thinned, training_rows
from hepmva.study.judging.wording import listed, number, percent, probability
from hepmva.study.outcome import Outcome, TrainedMethod

THRESHOLD = 0.01
_MIN_EVENTS = 5
_MOST_TABLE_ROWS = 12

Rows = NDArray[np.integer]
# From row numbers and their scores to the quantity under test, NaN for rows outside its group.
Quantity = Callable[[Rows, Floats], Floats]
Sample = tuple[Floats, Floats]


class OvertrainingTest:
    """KS tests of each fold and group, where a group is a class or a target."""

    def __init__(self, outcome: Outcome, groups: dict[str, Quantity], group_heading: str) -> None:
        self._outcome = outcome
        self._groups = groups
        self._group_heading = group_heading
        self._weights = _with_copies_merged(outcome)

    def figures(self, method: TrainedMethod) -> dict[str, Any]:
        """Return every test, and the smallest p-value corrected for their number."""
        tests: list[dict[str, Any]] = []
        for fold in range(len(method.fits)):
            training, unseen = self._training(method, fold), self._unseen(method, [fold])
            for group in self._groups:
                (a, weights_a), (b, weights_b) = training(group), unseen(group)
                if min(effective_size(weights_a), effective_size(weights_b)) < _MIN_EVENTS:
                    continue
                result = ks_test(a, b, weights_a, weights_b)
                tests.append(
                    {
                        "fold": fold,
                        "group": group,
                        "distance": result.statistic,
                        "pvalue": result.pvalue,
                        "effective_training_events": result.effective_size_a,
                        "effective_test_events": result.effective_size_b,
                    }
                )
        # Bonferroni's bound, because folds share training events and so are not independent.
        pvalue = min(1.0, len(tests) * min(one["pvalue"] for one in tests)) if tests else np.nan
        return {
            "pvalue": pvalue,
            "flagged": bool(pvalue < THRESHOLD),
            "distance": max((one["distance"] for one in tests), default=np.nan),
            "tests": tests,
        }

    def overlay(
        self, method: TrainedMethod, figures: dict[str, Any], groups: Sequence[str], x_label: str
    ) -> Curves:
        """Return the training and test distributions of these groups, over all folds."""
        folds = range(len(method.fits))
        unseen = self._unseen(method, folds)
        tests = {group: unseen(group) for group in groups}
        n_bins = min(40, bin_count(min(effective_size(weights) for _, weights in tests.values())))
        edges = plot_edges((x[thinned(np.arange(len(x)))] for x, _ in tests.values()), n_bins)
        trainings = [self._training(method, fold) for fold in folds]
        outline: Any = "filled" if len(groups) <= 2 else "steps"
        series = []
        for colour, group in enumerate(groups):
            trained = np.mean([shape(*training(group), edges)[0] for training in trainings], axis=0)
            fractions, errors = shape(*tests[group], edges)
            fractions[errors == 0] = np.nan
            series += [
                Series(f"{group}, training", edges, trained, outline, colour=colour),
                Series(f"{group}, test", centres(edges), fractions, "points", errors, colour),
            ]
        which = ""
        if len(groups) < len(self._groups):
            which = f"{self._group_heading} {listed(groups)}, where they differ most. "
        return Curves(
            title=f"{method.name}: training and test",
            caption=f"Points that follow their histogram mean no overtraining. {which}"
            "All folds together, "
            f"with physical weights and unit area. Largest KS distance in a fold: "
            f"{number(figures['distance'], 2)}; "
            f"corrected p-value: {probability(figures['pvalue'])}.",
            x_label=x_label,
            y_label="Fraction of events",
            series=series,
            log_y=is_peaked(np.asarray(one.y) for one in series[::2]),
        )

    def table(self, name: str, figures: dict[str, Any]) -> Table:
        """Return the tests, or the most significant ones if there are many."""
        tests = figures["tests"]
        caption = f"Weighted Kolmogorov–Smirnov tests. Corrected for making {len(tests)} of them, "
        caption += f"the smallest p-value is {probability(figures['pvalue'])}."
        if len(tests) > _MOST_TABLE_ROWS:
            tests = sorted(tests, key=lambda one: one["pvalue"])[:_MOST_TABLE_ROWS]
            caption += f" The {_MOST_TABLE_ROWS} smallest are listed."
        sizes = ["Effective training events", "Effective test events"]
        return Table(
            title=f"{name}: overtraining tests",
            caption=caption if tests else "No fold has enough events for a test.",
            folded=True,
            columns=["Fold", self._group_heading, "KS distance", "p-value", *sizes],
            rows=[
                [
                    one["fold"],
                    one["group"],
                    f"{one['distance']:.4f}",
                    probability(one["pvalue"]),
                    round(one["effective_training_events"]),
                    round(one["effective_test_events"]),
                ]
                for one in tests
            ],
        )

    def _training(self, method: TrainedMethod, fold: int) -> Callable[[str], Sample]:
        rows = training_rows(self._outcome, method, fold)
        return self._sampler(rows, method.fits[fold].train_scores)

    def _unseen(self, method: TrainedMethod, folds: Sequence[int]) -> Callable[[str], Sample]:
        rows = np.flatnonzero(np.isin(self._outcome.folds, folds))
        return self._sampler(rows, method.scores[rows])

    def _sampler(self, rows: Rows, scores: NDArray) -> Callable[[str], Sample]:
        def sample(group: str) -> Sample:
            values = self._groups[group](rows, scores)
            present = ~np.isnan(values)
            return values[present], self._weights[rows[present]]

        return sample


def overtraining_findings(
    methods: Sequence[Contender], figure: str, label: str, outcome: Outcome
) -> list[Finding]:
    """Word the verdict. ``figure`` and its ``train_`` twin show how large an effect is."""
    judged = [one for one in methods if one.figures["overtraining"]["tests"]]
    flagged = [one for one in judged if one.figures["overtraining"]["flagged"]]
    clean = [one.name for one in judged if not one.figures["overtraining"]["flagged"]]
    findings = []
    if clean:
        text = f"No sign of overtraining in {listed(clean)}: training and test events look alike."
        findings.append(Finding("good", text))
    if not flagged:
        return findings
    first = flagged[0]
    whose = f"its {label}" if len(flagged) == 1 else f"the {label} of {first.name}"
    text = (
        f"Training events are fitted more closely than unseen ones by "
        f"{listed(one.name for one in flagged)}: {whose} is "
        f"{number(first.figures[f'train_{figure}'])} in training and "
        f"{number(first.figures[figure])} in testing. "
    )
    if outcome.testing == "k-fold":
        text += (
            "That biases nothing: an out-of-fold score comes from a model that did not train on "
            "its event. More events or a simpler model may still do better."
        )
        return [*findings, Finding("note", text)]
    text += "The figures here are unbiased, but the training events must stay out of your analysis."
    if outcome.testing == "test-sample":
        text += " A test sample from another distribution would look the same."
    return [*findings, Finding("warning", text)]


def overtraining_cell(contender: Contender) -> str:
    """Return the comparison table's entry."""
    return probability(contender.figures.get("overtraining", {}).get("pvalue", np.nan))


OVERTRAINING_CAPTION = (
    f"An overtraining p-value below {percent(THRESHOLD)} means that training and test events "
    "differ; it is corrected for the number of tests."
)


def _with_copies_merged(outcome: Outcome) -> Floats:
    """Give the first of several exact copies the weight of all: they are one piece of evidence."""
    weights = np.asarray(outcome.weights, np.float64)
    X = outcome.X
    of_inputs = spill.built(lambda rows: hash_rows(X[rows]), len(X), X.strides[0], on_disk=False)
    identity = hash_rows(np.column_stack([outcome.y]).astype(np.float32)) ^ mix64(of_inputs)
    if outcome.keys is not None:
        identity = mix64(identity) ^ outcome.keys
    if np.diff(np.sort(identity)).all():
        return weights
    _, first, group = np.unique(identity, return_index=True, return_inverse=True)
    # Twins that were dealt to different folds are separate events with coarse inputs.
    scattered = np.bincount(group, outcome.folds != outcome.folds[first][group]) > 0
    owner = np.where(scattered[group], np.arange(len(group)), first[group])
    return np.bincount(owner, weights, len(weights)).astype(np.float64)
