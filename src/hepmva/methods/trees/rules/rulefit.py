"""RuleFit (Friedman and Popescu): a sparse sum of rules from boosted trees, and of slopes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval

from hepmva.compute.threads import thread_map
from hepmva.methods.base import SHARED_OPTIONS, Classifier, Regressor
from hepmva.methods.events import Events, effective_size
from hepmva.methods.resampling import without_negative_weights
from hepmva.methods.trees import options
from hepmva.methods.trees.boosting import losses
from hepmva.methods.trees.boosting.booster import LocalBooster, Plan
from hepmva.methods.trees.engine import Rules, join_forests
from hepmva.methods.trees.options import COUNT, FRACTION, POSITIVE
from hepmva.methods.trees.rules.base import RuleMethod
from hepmva.methods.trees.rules.conjunctions import Columns, Conjunction, rule_text, rule_tree
from hepmva.methods.trees.rules.lasso import Goal, Lasso
from hepmva.methods.trees.rules.slopes import Slope, find_slopes
from hepmva.methods.trees.rules.terms import SLOPE_WIDTH, Terms
from hepmva.methods.trees.targets import Targets
from hepmva.models.forest import Forest
from hepmva.models.form import Floats, Form
from hepmva.models.joining import side_by_side
from hepmva.models.linear import Linear
from hepmva.models.links import to_score
from hepmva.models.piecewise import Piecewise
from hepmva.models.pipeline import Pipeline, pipeline
from hepmva.pictures import Picture, Table

_PATH = 0.6 ** np.arange(24)  # Penalties to try, as shares of the one that leaves no term.
_PATH_TOLERANCE = 3e-4
_AS_GOOD = 1.001  # A sparser model is preferred if its validation loss is within this factor.
_LISTED_TERMS = 25


@dataclass(frozen=True)
class Term:
    """One line of a RuleFit model.

    Attributes:
        text: a rule, worth 1 where it holds and 0 elsewhere, or a linear term's formula.
        coefficient: a number, or one per class or target if there are several margins.
        support: the share of the training weight that passes the rule; 1 for a linear term.
        importance: |coefficient| × the term's standard deviation, relative to the largest.
    """

    text: str
    coefficient: Any
    support: float
    importance: float


class _RuleFit(RuleMethod):
    """What classification and regression share. The options are listed in docs/rules.md."""

    form_: Forest | Pipeline
    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "n_estimators": [COUNT],
        "max_depth": [COUNT],
        "max_leaf_nodes": options.TREE_OPTIONS["max_leaf_nodes"],
        "min_samples_leaf": [None, *options.SIZE],
        "learning_rate": [None, POSITIVE],
        "subsample": [FRACTION],
        "linear": ["boolean"],
        "winsorise": [Interval(Real, 0, 0.5, closed="left")],
        "alpha": [None, POSITIVE],
        "max_rules": [None, COUNT],
        "tol": [POSITIVE],
        "max_events": [None, COUNT],
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int = 4,
        max_leaf_nodes: int | None = 6,
        min_samples_leaf: float | None = None,
        learning_rate: float | None = None,
        subsample: float = 0.5,
        linear: bool = True,
        winsorise: float = 0.025,
        alpha: float | None = None,
        max_rules: int | None = None,
        tol: float = 1e-5,
        max_events: int | None = 200_000,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_options(locals())

    def _train(self, events: Events) -> Form:
        # With signed weights the loss has no minimum once a rule's net weight is negative.
        events = self._searched(without_negative_weights(events, self.notes_, self.n_jobs))
        columns, targets = Columns(events, 255, self.n_jobs), Targets.of(events)
        loss = losses.LogLoss(events) if events.n_classes else losses.SquaredError(events)
        goal, plan = Goal.of(targets, events.weights, loss.link), self._plan(events, loss)
        numeric = np.flatnonzero(~events.categorical).tolist() if self.linear else []
        slopes = find_slopes(columns.values, numeric, events.weights, self.winsorise)

        def find_terms(held_out: NDArray[np.bool_] | None) -> Terms:
            with LocalBooster(columns.bins, loss, plan, held_out, (), 1) as booster:
                booster.add_rounds(self.n_estimators)
            rules = columns.rules_of([tree for (tree,) in booster.rounds])
            return Terms.of(rules, slopes, columns.values)

        # Each fold grows its own rules: rules that saw the validating events would flatter it.
        folds = [] if self.alpha else list(self._held_out(events))
        terms, *fold_terms = thread_map(find_terms, [None, *folds], self.n_jobs)
        lasso = Lasso(terms, goal)
        path = lasso.largest_alpha() * _PATH
        self.alpha_ = self.alpha or float(path[4])
        if folds:
            self.alpha_ = self._validated_alpha(path, goal, fold_terms, folds)
        for alpha in path[path > self.alpha_][1::2]:
            lasso.solve(alpha, 30 * _PATH_TOLERANCE)
        lasso.solve(self.alpha_, self.tol)
        if self.max_rules:
            self._shorten(lasso, terms.supports_and_widths(goal.shares)[1])
        return self._keep_solution(terms, lasso, goal, targets)

    def _plan(self, events: Events, loss: losses.Loss) -> Plan:
        n_events, sizes = effective_size(events.weights), loss.size_weights()
        leaf_size = self.min_samples_leaf or int(np.clip(effective_size(sizes) / 20, 1, 10))
        rules = Rules(
            max_depth=self.max_depth,
            max_leaves=options.limit(self.max_leaf_nodes),
            min_leaf_events=options.event_count(leaf_size, sizes),
            min_gain=1e-12,
            l2=3.0,
        )
        rate = self.learning_rate or float(np.clip(np.sqrt(n_events) / 600, 0.05, 0.4))
        return Plan(rules, rate, self.subsample, True, sizes, None, self._seed())

    def _validated_alpha(
        self, path: Floats, goal: Goal, fold_terms: list[Terms], folds: list[NDArray[np.bool_]]
    ) -> float:
        """Lower the penalty until the validation loss has stopped falling."""
        trials = []
        for terms, held_out in zip(fold_terms, folds, strict=True):
            seen, unseen = np.flatnonzero(~held_out), np.flatnonzero(held_out)
            lasso = Lasso(terms.take(seen), goal.take(seen))
            trials.append((lasso, terms.take(unseen), goal.take(unseen)))
        found: list[float] = []

        def next_loss(trial: tuple[Lasso, Terms, Goal]) -> float:
            lasso, unseen_terms, unseen_goal = trial
            lasso.solve(path[len(found)], _PATH_TOLERANCE)
            return lasso.loss_on(unseen_terms, unseen_goal)

        best = 0
        while len(found) < len(path) and len(found) <= max(best + 2, 4):
            found.append(sum(thread_map(next_loss, trials, self.n_jobs)))
            best = int(np.argmax(np.array(found) <= _AS_GOOD * min(found)))
        return float(path[best])

    def _shorten(self, lasso: Lasso, widths: Floats) -> None:
        """Drop the least important terms a few at a time, so that similar ones can take over.

        A stronger penalty would shorten the list too, but shrink all that is left of it.
        """
        while (n_terms := int(lasso.coefficients.any(axis=0).sum())) > self.max_rules:
            importances = np.linalg.norm(lasso.coefficients, axis=0) * widths
            n_kept = n_terms - 1 - (n_terms - self.max_rules) // 4
            lasso.keep_only(np.argsort(-importances, kind="stable")[:n_kept])
            lasso.solve(self.alpha_, self.tol)

    def _keep_solution(self, terms: Terms, lasso: Lasso, goal: Goal, targets: Targets) -> Form:
        """Rank the terms that the fit kept, and return them as a form in the targets' units."""
        n_rules, every_term = len(terms.rules), [*terms.rules, *terms.slopes]
        supports, widths = terms.supports_and_widths(goal.shares)
        importances = np.linalg.norm(lasso.coefficients, axis=0) * widths
        coefficients = lasso.coefficients.T * targets.scale
        coefficients[n_rules:] *= np.array([SLOPE_WIDTH / s.width for s in terms.slopes])[:, None]
        order = np.argsort(-importances, kind="stable")
        order = order[coefficients[order].any(axis=1)]
        intercepts = targets.offset + targets.scale * lasso.intercepts

        self._terms: list[Any] = [every_term[term] for term in order]
        self.intercept_ = _plain(intercepts)
        self.rules_ = [
            Term(text, _plain(coefficients[term]), float(supports[term]), float(importance))
            for text, term, importance in zip(
                self._texts(self._variable_names()),
                order,
                importances[order] / (importances.max(initial=0) or 1),
                strict=True,
            )
        ]
        by_input = np.zeros(self.n_features_in_)
        for term, importance in zip(self._terms, importances[order], strict=True):
            features = [part.feature for part in ([term] if isinstance(term, Slope) else term)]
            by_input[features] += importance / len(features)
        options.keep_importances(self, [by_input])
        self.notes_.append(
            f"An L1 penalty of {self.alpha_:.3g} kept {len(order):,} of {len(terms):,} terms."
        )
        rules = [(terms.rules[term], coefficients[term]) for term in order if term < n_rules]
        slopes = [(every_term[term], coefficients[term]) for term in order if term >= n_rules]
        return _summed(rules, slopes, intercepts, goal.link, self.n_features_in_)

    def _texts(self, names: Sequence[str]) -> list[str]:
        return [
            t.text(names) if isinstance(t, Slope) else rule_text(t, names, self.categories_)
            for t in self._terms
        ]

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        headings = ["Coefficient"]
        if np.ndim(self.intercept_):
            outputs = getattr(self, "classes_", range(1, len(self.intercept_) + 1))
            headings = [f"Coefficient {output}" for output in outputs]
        rows: list[Any] = [
            (text, *np.ravel(term.coefficient).tolist(), f"{term.support:.1%}", term.importance)
            for text, term in zip(self._texts(variables), self.rules_[:_LISTED_TERMS], strict=False)
        ]
        return [
            Table(
                title="The most important rules",
                caption=f"{len(rows)} of {len(self.rules_)} terms. A rule adds its coefficient "
                f"to the {'log odds' if hasattr(self, 'classes_') else 'prediction'} of the "
                "events that pass it; its support is their share of the training weight. A clip() "
                "term is linear in its input.",
                columns=["Rule", *headings, "Support", "Importance"],
                rows=rows,
            )
        ]


class RuleFitClassifier(_RuleFit, Classifier):
    """Log odds as a short sum of readable rules and linear terms, for two or more classes.

    Attributes:
        rules_: the model's `Term` records, the most important first.
        intercept_: the margin before any term.
        alpha_: the L1 penalty that was used.
        feature_importances_: each input's share of the terms' importance.
    """

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the log odds of the second class, or one margin per class."""
        matrix = self._matrix(X)
        return to_score(self.form_.margins(matrix, self.n_jobs), "identity")


class RuleFitRegressor(_RuleFit, Regressor):
    """One or several targets as a short sum of rules. See `RuleFitClassifier` for attributes."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _plain(values: Floats) -> Any:
    return float(values[0]) if len(values) == 1 else values


def _summed(
    rules: list[tuple[Conjunction, Floats]],
    slopes: list[tuple[Any, Floats]],
    intercepts: Floats,
    link: str,
    n_inputs: int,
) -> Form:
    trees = [rule_tree(rule, n_inputs, value) for rule, value in rules or [((), 0 * intercepts)]]
    forest = join_forests(trees)
    if not slopes:
        return replace(forest, baseline=intercepts, link=link)
    lines = Piecewise.of(n_inputs, [slope.curve() for slope, _ in slopes])
    factors = np.vstack([np.eye(len(intercepts)), *(value for _, value in slopes)])
    return pipeline(side_by_side(forest, lines), Linear(len(factors), factors, intercepts, link))
