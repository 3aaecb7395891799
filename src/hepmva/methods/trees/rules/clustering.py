"""Predictive clustering rules: each rule is a cluster, and predicts all targets at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva.compute.threads import thread_map
from hepmva.methods.base import SHARED_OPTIONS, Regressor
from hepmva.methods.events import Events
from hepmva.methods.resampling import without_negative_weights
from hepmva.methods.trees import options
from hepmva.methods.trees.engine import join_forests
from hepmva.methods.trees.options import COUNT
from hepmva.methods.trees.rules import conjunctions
from hepmva.methods.trees.rules.base import RuleMethod
from hepmva.methods.trees.rules.conjunctions import Columns, Conjunction
from hepmva.methods.trees.rules.covering import BeamSearch, TreeSearch
from hepmva.methods.trees.rules.dispersion import Demands, Space, dispersions
from hepmva.methods.trees.targets import centre_and_width
from hepmva.models.form import Floats, Form
from hepmva.models.pipeline import pipeline
from hepmva.pictures import Picture, Table

_BINS = 64
_FEWEST_EVENTS = 4  # In a rule, unless the user asks for fewer.
_LISTED_TARGETS = 4


@dataclass(frozen=True)
class ClusterRule:
    """One line of the list. Its events are those that pass it and no earlier line.

    Attributes:
        text: the conditions, or "otherwise" for the default rule at the end.
        prediction: its events' mean targets, shaped as one row of ``y``.
        coverage: their share of the training weight.
        accuracy: 1 - the variance of their targets / that of all events, averaged over targets.
        compactness: the same for their inputs.
    """

    text: str
    prediction: Any
    coverage: float
    accuracy: float
    compactness: float


class PredictiveClusteringRules(RuleMethod, Regressor):
    """An ordered list of rules whose events are alike in their targets and in their inputs.

    Targets may be NaN. For several labels per event, give a column of 0 and 1 for each: the
    predictions are then their probabilities. The options are listed in docs/rules.md.

    Attributes:
        rules_: `ClusterRule` records. The first that an event passes is its cluster.
        min_samples_leaf_: the least share of the weight that a rule had to cover.
    """

    _takes_missing_targets = True
    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "method": [StrOptions({"trees", "covering"})],
        "target_weight": [Interval(Real, 0, 1, closed="both")],
        "coverage_weight": [options.NOT_NEGATIVE],
        "max_rules": [COUNT],
        "max_depth": [COUNT],
        "min_samples_leaf": [None, *options.SIZE],
        "beam_width": [COUNT],
        "max_events": [None, COUNT],
    }

    def __init__(
        self,
        *,
        method: str = "trees",
        target_weight: float = 0.9,
        coverage_weight: float = 0.02,
        max_rules: int = 64,
        max_depth: int = 5,
        min_samples_leaf: float | None = None,
        beam_width: int = 3,
        max_events: int | None = 20_000,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_options(locals())

    def predict_cluster(self, X: ArrayLike) -> NDArray[np.int64]:
        """Return each event's rule, as its position in ``rules_``."""
        matrix = self._matrix(X)
        return self.form_.extras(matrix, self.n_jobs)["cluster"]

    def _train(self, events: Events) -> Form:
        # A search for low variance would home in on wherever signed weights make it negative.
        events = without_negative_weights(events, self.notes_, self.n_jobs)
        few = self._searched(events)
        columns, space = Columns(few, _BINS, self.n_jobs), Space.of(few)
        if self.min_samples_leaf is None:
            share = self._validated_share(few, columns, space)
        else:
            share = (
                options.event_count(self.min_samples_leaf, events.weights) / events.weights.sum()
            )
        self.min_samples_leaf_ = float(max(share, 1 / (self.max_rules + 1)))
        self._rules = self._find(columns, space, np.arange(len(few)), self.min_samples_leaf_)

        clusters = _clusters(self._rules, events.X.T.astype(np.float64))
        means = _means(events.y, events.weights, clusters, len(self._rules) + 1)
        terms = (space if few is events else Space.of(events)).terms
        self.rules_ = []
        for number, text in enumerate(self._texts(self._variable_names())):
            sums = terms[clusters == number].sum(axis=0)
            scores = (1 - dispersion for dispersion in dispersions(sums, means.shape[1]))
            coverage = float(sums[0] / events.weights.sum())
            self.rules_.append(ClusterRule(text, self._shaped(means)[number], coverage, *scores))
        return _list_form(self._rules, means, self.n_features_in_)

    def _find(
        self, columns: Columns, space: Space, rows: NDArray, share: float
    ) -> list[Conjunction]:
        size = share * space.terms[rows, 0].sum() * (1 - 1e-6)
        weights = float(self.target_weight), float(self.coverage_weight)
        task = columns, space, Demands(space.targets.shape[1], *weights, size), self.max_depth
        search = TreeSearch(*task) if self.method == "trees" else BeamSearch(*task, self.beam_width)
        return search.rule_list(rows, self.max_rules)

    def _validated_share(self, events: Events, columns: Columns, space: Space) -> float:
        """Halve the least size of a rule until the predictions on inner folds stop improving."""
        weights, folds = events.weights, list(self._held_out(events))
        least = max(_FEWEST_EVENTS / weights.sum(), 1 / (self.max_rules + 1))
        shares = [1 / 8]
        while shares[-1] / 2 >= least:
            shares.append(shares[-1] / 2)
        if not folds or len(shares) == 1:
            return max(shares[-1], min(least, 1 / 4))
        errors: list[float] = []

        def next_error(held_out: NDArray[np.bool_]) -> float:
            seen = np.flatnonzero(~held_out)
            rules = self._find(columns, space, seen, shares[len(errors)])
            clusters = _clusters(rules, columns.values)
            means = _means(space.targets[seen], weights[seen], clusters[seen], len(rules) + 1)
            squares = np.nansum(np.square(space.targets - means[clusters]), axis=1)
            return float(squares[held_out] @ weights[held_out])

        while len(errors) < len(shares) and (not errors or errors[-1] <= 1.02 * min(errors)):
            errors.append(sum(thread_map(next_error, folds, self.n_jobs)))
        share = shares[int(np.argmin(errors))]
        self.notes_.append(f"Inner validation chose rules that cover at least {share:.1%} each.")
        return share

    def _texts(self, names: Sequence[str]) -> list[str]:
        texts = [conjunctions.rule_text(rule, names, self.categories_) for rule in self._rules]
        return [*texts, "otherwise"]

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        rows: list[Any] = []
        for number, (text, rule) in enumerate(
            zip(self._texts(variables), self.rules_, strict=True)
        ):
            means = [f"{mean:.4g}" for mean in np.ravel(rule.prediction)]
            shown = ", ".join(means[:_LISTED_TARGETS]) + ", …" * (len(means) > _LISTED_TARGETS)
            scores = f"{rule.coverage:.1%}", f"{rule.accuracy:.2f}", f"{rule.compactness:.2f}"
            rows.append((number, text, shown, *scores))
        return [
            Table(
                title="The rules, in order",
                caption="An event belongs to the first rule that it passes. Accuracy and "
                "compactness are 1 if a rule's training events agree in all targets or all "
                "inputs, and 0 if they vary as much as the whole sample.",
                columns=["Cluster", "Rule", "Prediction", "Coverage", "Accuracy", "Compactness"],
                rows=rows,
                folded=len(rows) > 20,
            )
        ]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _clusters(rules: list[Conjunction], columns: Floats) -> NDArray[np.intp]:
    clusters = np.full(columns.shape[1], len(rules))
    for number in reversed(range(len(rules))):
        clusters[conjunctions.covered(rules[number], columns)] = number
    return clusters


def _means(targets: Floats, weights: Floats, clusters: NDArray, n_clusters: int) -> Floats:
    """Return each cluster's mean targets. One that it never saw gets the mean of all events."""
    means = np.tile(centre_and_width(targets, weights)[0], (n_clusters, 1))
    for target, values in enumerate(targets.T):
        known = np.bincount(clusters, weights * ~np.isnan(values), n_clusters)
        sums = np.bincount(clusters, weights * np.nan_to_num(values), n_clusters)
        np.divide(sums, known, out=means[:, target], where=known > 0)
    return means


def _list_form(rules: list[Conjunction], means: Floats, n_inputs: int) -> Form:
    """Return a forest that flags each rule, followed by a tree that finds the first flag.

    One tree could do it alone, but would have to repeat the later rules at every failed cut.
    """
    if not rules:
        return replace(conjunctions.rule_tree((), n_inputs, means[0]), clusters=True)
    trees = [conjunctions.rule_tree(rule, n_inputs, np.ones(1)) for rule in rules]
    outputs = np.arange(len(rules), dtype=np.int32)
    flags = replace(join_forests(trees), outputs=outputs, baseline=np.zeros(len(rules)))
    return pipeline(flags, replace(conjunctions.first_raised(len(rules), means), clusters=True))
