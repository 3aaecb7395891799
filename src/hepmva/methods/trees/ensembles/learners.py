"""An ensemble's two kinds of member: trees on bins that they share, or any hepmva estimator."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import get_tags

from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.methods.trees import options
from hepmva.methods.trees.engine import Tree, bin_inputs, join_forests, to_forest
from hepmva.methods.trees.single.decision import DecisionTreeClassifier, DecisionTreeRegressor
from hepmva.methods.trees.targets import Targets
from hepmva.models.committee import Committee, cast_votes
from hepmva.models.forest import Forest
from hepmva.models.form import Floats, Form
from hepmva.models.joining import side_by_side


class Fit(Protocol):
    """Trains a member on ``weights``, in which each row was drawn ``counts`` times."""

    def __call__(self, weights: NDArray, seed: int, counts: NDArray | None = None) -> Any: ...


class Learner(ABC):
    """Trains members whose scores are turned into votes of one kind (see `cast_votes`)."""

    @abstractmethod
    def fitting(self, n_jobs: int | None) -> Any:
        """Return a context that yields a `Fit` for use by one thread."""

    @abstractmethod
    def votes(self, member: Any) -> NDArray:
        """Return a member's ``(k, n)`` votes on the training events."""

    @abstractmethod
    def gains(self, member: Any) -> Floats | None:
        """Return what each input gave to a member, if that is known."""

    @abstractmethod
    def summed(self, members: Sequence[Any], weights: Floats, link: str) -> Any:
        """Return the form whose margins are the weighted sum of the members' votes."""

    @abstractmethod
    def joined(self, parts: Sequence[Any]) -> Any:
        """Return one form for several results of `summed`."""

    @abstractmethod
    def listed(self, members: Sequence[Any]) -> Form:
        """Return the form that gives each member's single score in a column of its own."""


class TreeLearner(Learner):
    """Unpruned trees with the options of ``template``, which all become one forest."""

    def __init__(
        self, template: Any, events: Events, vote: str, leaf_size: int, n_jobs: int | None
    ) -> None:
        self._events, self._vote = events, vote
        self._bins = bin_inputs(events.X, events.categorical, template.max_bins or 255, n_jobs)
        self._targets = Targets.of(events)
        self._rules = options.impurity_rules(template, events, self._targets.scale, leaf_size)

    @contextmanager
    def fitting(self, n_jobs: int | None) -> Iterator[Fit]:
        targets, sizes = self._targets, self._events.weights
        weighted, eligible = options.are_unequal(sizes), np.ones(len(sizes), bool)

        def fit(weights: NDArray, seed: int, counts: NDArray | None = None) -> Tree:
            if counts is not None:
                np.greater(counts, 0, out=eligible)
                weights = weights * counts
                if weighted:
                    grower.set_weights(sizes, counts)
            targets.fill(grower.terms, weights)
            nodes, means = grower.grow(seed)
            return Tree(nodes, cast_votes(targets.offset + targets.scale * means, self._vote))

        with targets.grower(
            self._bins, self._rules, weighted, eligible=eligible, n_jobs=n_jobs
        ) as grower:
            if weighted:
                grower.set_weights(sizes)
            yield fit

    def votes(self, member: Tree) -> NDArray:
        precision = np.float32 if self._events.n_classes else np.float64
        votes = np.zeros((member.values.shape[1], len(self._events)), precision)
        member.add_to(votes, self._bins, 0, len(self._events))
        return votes

    def gains(self, member: Tree) -> Floats:
        return member.gains(len(self._bins.edges))

    def summed(self, members: Sequence[Tree], weights: Floats, link: str) -> Forest:
        pairs = zip(members, weights, strict=True)
        trees = [Tree(tree.nodes, weight * tree.values) for tree, weight in pairs]
        return to_forest(trees, self._bins, np.zeros(len(self._targets.scale)), link)

    def joined(self, parts: Sequence[Forest]) -> Forest:
        return join_forests(parts)

    def listed(self, members: Sequence[Tree]) -> Forest:
        return to_forest(
            members, self._bins, np.zeros(len(members)), "identity", range(len(members))
        )


class EstimatorLearner(Learner):
    """Copies of any estimator, each fitted from the start."""

    def __init__(self, template: Any, events: Events, vote: str) -> None:
        self._template, self._events, self._vote = template, events, vote

    @contextmanager
    def fitting(self, n_jobs: int | None) -> Iterator[Fit]:
        events = self._events
        y = events.y if events.n_classes or events.y.shape[1] > 1 else events.y[:, 0]

        def fit(weights: NDArray, seed: int, counts: NDArray | None = None) -> Any:
            member = clone(self._template)
            shared: dict[str, Any] = {"random_state": seed % 2**31, "n_jobs": n_jobs}
            shared["categorical_features"] = np.flatnonzero(events.categorical).tolist() or None
            own = member.get_params(deep=False)
            member.set_params(**{name: value for name, value in shared.items() if name in own})
            weights = weights if counts is None else weights * counts
            return member.fit(events.X, y, weights, events.groups, events.names)

        yield fit

    def votes(self, member: Any) -> NDArray:
        scores = member.form_.predict(self._events.X).reshape(len(self._events), -1)
        return cast_votes(scores, self._vote).T

    def gains(self, member: Any) -> Floats | None:
        return getattr(member, "feature_importances_", None)

    def summed(self, members: Sequence[Any], weights: Floats, link: str) -> Committee:
        forms = tuple(member.form_ for member in members)
        return Committee(forms[0].n_inputs, forms, weights, self._vote, link)

    def joined(self, parts: Sequence[Committee]) -> Committee:
        members = tuple(member for part in parts for member in part.members)
        weights = np.concatenate([part.weights for part in parts])
        return replace(parts[0], members=members, weights=weights)

    def listed(self, members: Sequence[Any]) -> Form:
        return side_by_side(*(member.form_ for member in members))


def learner_for(
    template: Any, events: Events, vote: str, leaf_size: int, n_jobs: int | None
) -> Learner:
    """Return the fast learner if ``template`` is a decision tree that asks for no pruning."""
    is_tree = type(template) in (DecisionTreeClassifier, DecisionTreeRegressor)
    if is_tree and template.pruning in (None, "auto") and not template.ccp_alpha:
        return TreeLearner(template, events, vote, leaf_size, n_jobs)
    return EstimatorLearner(template, events, vote)


class AroundEstimator(options.TreeMethod):
    """An ensemble of copies of its option ``estimator``, or of trees if that is None."""

    def check_options(self) -> None:
        super().check_options()
        if self.estimator is not None:
            self.estimator.check_options()
            kind = get_tags(self).estimator_type
            if get_tags(self.estimator).estimator_type != kind:
                raise HepmvaError(f"estimator is a {type(self.estimator).__name__}. Give a {kind}.")

    def _declared_categories(self) -> Any:
        inherits = self.categorical_features is None and self.estimator is not None
        return self.estimator._declared_categories() if inherits else self.categorical_features
