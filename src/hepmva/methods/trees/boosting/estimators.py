"""The gradient-boosting estimators: options in, a plan and a forest out."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva import progress
from hepmva.errors import HepmvaError, suggest
from hepmva.methods.base import Regressor
from hepmva.methods.events import Events, effective_size
from hepmva.methods.spectators import Decorrelating
from hepmva.methods.trees import options
from hepmva.methods.trees.boosting import losses
from hepmva.methods.trees.boosting.booster import Plan
from hepmva.methods.trees.boosting.flatness import FlatLogLoss
from hepmva.methods.trees.boosting.search import LARGE_SAMPLE, MOST_ROUNDS, search_and_boost
from hepmva.methods.trees.boosting.stopping import Patience, Run, boost
from hepmva.methods.trees.boosting.streaming import binned
from hepmva.methods.trees.engine import Bins, Rules, Tree, to_forest
from hepmva.methods.trees.options import COUNT, FRACTION, NOT_NEGATIVE, POSITIVE
from hepmva.methods.trees.stages import StagedClassifier, StagedRegressor, running_margins
from hepmva.models.forest import Forest
from hepmva.models.form import Floats, Inputs
from hepmva.models.links import to_score
from hepmva.pictures import Curves, Picture, Series

_AUTO = StrOptions({"auto"})
_OPEN_FRACTION = Interval(Real, 0, 1, closed="neither")
_FEWEST_EVENTS_TO_VALIDATE = 50
_NEARLY_EQUAL = 0.7  # Effective events per row.


class _GradientBoosting(options.TreeMethod):
    """What classification and regression share. The options are listed in docs/trees.md."""

    form_: Forest
    _parameter_constraints: ClassVar[dict[str, Any]] = options.TREE_OPTIONS | {
        "n_estimators": [_AUTO, COUNT],
        "learning_rate": [_AUTO, POSITIVE],
        "max_depth": [_AUTO, None, COUNT],
        "min_child_weight": [NOT_NEGATIVE],
        "subsample": [FRACTION],
        "max_features": [StrOptions({"auto", "sqrt", "log2"}), *options.SIZE, None],
        "splitter": [StrOptions({"auto", "best", "random"})],
        "l1_regularization": [NOT_NEGATIVE],
        "l2_regularization": [NOT_NEGATIVE],
        "monotonic_cst": [None, "array-like", dict],
        "multi_target": [StrOptions({"auto", "joint", "separate"})],
        "early_stopping": [_AUTO, "boolean"],
        "validation_fraction": [Interval(Real, 0, 0.5, closed="right")],
        "n_iter_no_change": [None, COUNT],
        "tol": [NOT_NEGATIVE],
        "verbose": ["verbose"],
    }

    @abstractmethod
    def _loss(self, events: Events) -> losses.Loss: ...

    def _train(self, events: Events) -> Forest:
        bins = binned(events.X, events.categorical, self.max_bins or 255, self.n_jobs)
        loss = self._loss(events)
        with progress.shown(bool(self.verbose)):
            run = self._run(events, bins, loss)
        self.n_estimators_, self.learning_rate_ = len(run.rounds), run.plan.rate
        self.max_depth_ = max(int(t.nodes["depth"].max()) for trees in run.rounds for t in trees)
        self.training_loss_, self.validation_loss_ = run.training_loss, run.validation_loss
        self._loss_name = loss.name
        self._describe(run)

        scale = np.broadcast_to(loss.scale, loss.start.shape)
        placed = [(first, tree) for trees in run.rounds for first, tree in enumerate(trees)]
        trees = [Tree(t.nodes, t.values * scale[k : k + t.values.shape[1]]) for k, t in placed]
        options.keep_importances(self, [tree.gains(len(bins.edges)) for tree in trees])
        baseline = loss.offset + scale * loss.start
        return to_forest(trees, bins, baseline, loss.link, [first for first, _ in placed])

    def _run(self, events: Events, bins: Bins, loss: losses.Loss) -> Run:
        sized = self.n_estimators != "auto"
        stops = not sized if self.early_stopping == "auto" else self.early_stopping
        stops = stops and len(events) >= _FEWEST_EVENTS_TO_VALIDATE
        automatic = stops and not sized
        n_rounds = self.n_estimators if sized else MOST_ROUNDS if stops else 100
        plan = self._plan(events, loss, n_rounds, automatic)
        if not stops:
            return boost(bins, loss, plan, n_rounds, self.n_jobs)
        wait = self.n_iter_no_change
        patience = Patience(
            rounds=wait or max(10, round(2.5 / plan.rate)),
            tolerance=self.tol,
            stretch=0 if wait else 0.15,
            check_every=5 if automatic and not wait else 1,
        )
        if automatic and len(events) < LARGE_SAMPLE:
            free = {
                n for n in ("learning_rate", "max_depth", "splitter") if getattr(self, n) == "auto"
            }
            free -= {"max_depth"} if self.max_leaf_nodes else set()
            return search_and_boost(events, bins, loss, plan, patience, free, self.n_jobs)
        held_out = events.inner_folds(round(1 / self.validation_fraction), plan.seed) == 0
        return boost(bins, loss, plan, n_rounds, self.n_jobs, [held_out], patience)

    def _plan(self, events: Events, loss: losses.Loss, n_rounds: int, automatic: bool) -> Plan:
        """Fill in the options left at "auto". Without a search, they take the usual values."""
        n_events, n_features = events.X.shape

        def chosen(name: str, searching: Any, otherwise: Any) -> Any:
            value = getattr(self, name)
            return value if not _is_auto(value) else searching if automatic else otherwise

        depth = chosen("max_depth", 7, 6)
        if self.max_leaf_nodes and _is_auto(self.max_depth):
            depth = None
        n_random_cuts = 2 if n_events < 5000 else 4 if n_events < LARGE_SAMPLE else 32
        sizes = loss.size_weights() if options.are_unequal(events.weights) else events.weights
        leaf_size = self.min_samples_leaf or options.default_leaf_size(
            sizes, 10 if automatic else 30
        )
        # Where weights vary little, one Σw² / Σw serves all leaves, which halves the histograms.
        size_varies = sizes.min() < 0 or effective_size(sizes) < _NEARLY_EQUAL * n_events
        per_leaf = size_varies or leaf_size != 1
        dispersion = 1 if per_leaf else sizes.sum() / effective_size(sizes)
        rules = Rules(
            max_depth=options.limit(depth),
            max_leaves=options.limit(self.max_leaf_nodes),
            min_leaf_events=options.event_count(leaf_size, sizes),
            min_leaf_hessian=self.min_child_weight * dispersion,
            min_gain=1e-12,
            l1=self.l1_regularization,
            l2=self.l2_regularization * dispersion,
            n_candidates=options.candidate_count(chosen("max_features", 0.5, 1.0), n_features),
            n_random_cuts=n_random_cuts * (chosen("splitter", "random", "best") == "random"),
        )
        search_rate = float(np.clip(0.1 * np.sqrt(len(loss.start) / 2), 0.1, 0.4))
        return Plan(
            rules=rules,
            rate=chosen("learning_rate", search_rate, float(np.clip(10 / n_rounds, 0.02, 0.3))),
            subsample=self.subsample,
            joint=chosen("multi_target", "joint", "separate") == "joint",
            sizes=sizes if per_leaf else None,
            monotone=self._directions(events, len(loss.start)),
            seed=self._seed(),
        )

    def _directions(self, events: Events, n_outputs: int) -> NDArray[np.int8] | None:
        if self.monotonic_cst is None:
            return None
        names, given = self._variable_names(), self.monotonic_cst
        if isinstance(given, Mapping):
            by_name = {
                names[key] if isinstance(key, Integral) and key < len(names) else key: direction
                for key, direction in given.items()
            }
            for name in by_name.keys() - set(names):
                raise HepmvaError(
                    f"monotonic_cst names {name!r}, which is no input. {suggest(str(name), names)}"
                )
            given = [by_name.get(name, 0) for name in names]
        directions = np.asarray(given)
        if directions.shape != (len(names),) or not np.isin(directions, (-1, 0, 1)).all():
            raise HepmvaError(f"monotonic_cst needs -1, 0 or 1 for each of {len(names)} inputs.")
        if directions.any() and (n_outputs > 1 or directions[events.categorical].any()):
            raise HepmvaError(
                "monotonic_cst needs two classes or one target, and inputs that are not "
                "categorical. Remove the constraint."
            )
        return directions.astype(np.int8)

    def _describe(self, run: Run) -> None:
        if not run.validation_loss:
            return
        self.notes_.append(
            f"Inner validation chose {self.n_estimators_} rounds of depth up to {self.max_depth_}, "
            f"at a learning rate of {self.learning_rate_:.3g}."
        )
        if self.n_estimators_ >= (
            MOST_ROUNDS if self.n_estimators == "auto" else self.n_estimators
        ):
            self.notes_.append(
                "The validation loss was still falling at the last round. A larger n_estimators "
                "or learning_rate may do better."
            )

    def _staged_scores(self, X: Inputs) -> Iterator[Floats]:
        per_round = len(self.form_.roots) // self.n_estimators_
        for margins in islice(running_margins(self.form_, X), per_round - 1, None, per_round):
            yield to_score(margins, self.form_.link)

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        curves = {"training": self.training_loss_, "inner validation": self.validation_loss_}
        caption = "Weighted as in training. The vertical line marks the rounds that are kept."
        return [
            Curves(
                title="Loss against trees",
                caption=caption,
                x_label="Boosting rounds",
                y_label=self._loss_name.capitalize(),
                series=[Series(n, list(c), list(c.values())) for n, c in curves.items() if c],
                mark_x=self.n_estimators_,
            )
        ]


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


class GradientBoostingClassifier(StagedClassifier, _GradientBoosting, Decorrelating):
    """Boosted decision trees for two or more classes, with signed weights.

    With no options, cross-validation inside the training sample picks the depth, the rate and
    the number of trees. Given ``n_estimators``, it is plain boosting with exactly that many.

    Args:
        decorrelate: one to three variables, such as a mass, along which a cut on the score should
            keep an even share of events. Each is a column of ``X``, or is given to
            ``fit(..., spectators={name: values})``. For two classes.
        flat_class: whose share that is: "background" (the first class), "signal" or "both".
        flatness: how much that counts against the log loss.

    Attributes:
        n_estimators_, learning_rate_, max_depth_: what the model ended up with.
        training_loss_, validation_loss_: the mean loss, by round.
        feature_importances_: each input's share of the splits' gain.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        _GradientBoosting._parameter_constraints
        | Decorrelating._decorrelation_options
        | {"flatness": [NOT_NEGATIVE]}
    )

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        learning_rate: float | str = "auto",
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = None,
        min_child_weight: float = 0.0,
        subsample: float = 1.0,
        max_features: float | str | None = "auto",
        splitter: str = "auto",
        l1_regularization: float = 0.0,
        l2_regularization: float = 3.0,
        max_bins: int | None = None,
        monotonic_cst: ArrayLike | Mapping[Any, int] | None = None,
        categorical_features: ArrayLike | None = None,
        multi_target: str = "auto",
        decorrelate: str | Sequence[str] | None = None,
        flat_class: str = "background",
        flatness: float = 10.0,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_options(locals())

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the log odds of the second class, or one margin per class."""
        matrix = self._matrix(X)
        return to_score(self.form_.margins(matrix, self.n_jobs), "identity")

    def check_options(self) -> None:
        super().check_options()
        if self.decorrelate and self.early_stopping is True:
            raise HepmvaError(
                "early_stopping cannot go with decorrelate: it would stop while the score still "
                "sculpts, which is when the loss is least. Set n_estimators instead."
            )

    def _run(self, events: Events, bins: Bins, loss: losses.Loss) -> Run:
        if not self.decorrelate:
            return super()._run(events, bins, loss)
        # No validation loss can choose here. Trees that are too free flatten only their own sample.
        size = min(effective_size(events.weights[events.y == number]) for number in (0, 1))
        n_rounds = int(np.clip(np.sqrt(size), 50, 500))
        n_rounds = n_rounds if self.n_estimators == "auto" else self.n_estimators
        plan = self._plan(events, loss, n_rounds, automatic=False)
        if self.learning_rate == "auto":
            plan = replace(plan, rate=0.1)
        if self.max_depth == "auto" and not self.max_leaf_nodes:
            plan = plan.with_rules(max_depth=int(np.clip(np.log10(size), 3, 6)))
        return boost(bins, loss, plan, n_rounds, self.n_jobs)

    def _loss(self, events: Events) -> losses.Loss:
        if not self.decorrelate:
            return losses.LogLoss(events)
        masses = self._masses(events)
        return FlatLogLoss(events, masses, self._flat_rows(events, masses), self.flatness)


class GradientBoostingRegressor(StagedRegressor, _GradientBoosting, Regressor):
    """Boosted regression trees for one or several targets, with signed weights.

    It has the options and attributes of `GradientBoostingClassifier`, and these:

    Args:
        loss: "squared_error" for the mean, "absolute_error" for the median, "huber", "quantile",
            or "relative" for a mean response prediction / truth of one.
        quantile: the level for ``loss="quantile"``.
        huber_delta: where the Huber loss turns linear. None means the targets' median absolute
            deviation.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = _GradientBoosting._parameter_constraints | {
        "loss": [StrOptions({"squared_error", "absolute_error", "huber", "quantile", "relative"})],
        "quantile": [_OPEN_FRACTION],
        "huber_delta": [None, POSITIVE],
    }

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        loss: str = "squared_error",
        quantile: float = 0.5,
        huber_delta: float | None = None,
        learning_rate: float | str = "auto",
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = None,
        min_child_weight: float = 0.0,
        subsample: float = 1.0,
        max_features: float | str | None = "auto",
        splitter: str = "auto",
        l1_regularization: float = 0.0,
        l2_regularization: float = 3.0,
        max_bins: int | None = None,
        monotonic_cst: ArrayLike | Mapping[Any, int] | None = None,
        categorical_features: ArrayLike | None = None,
        multi_target: str = "auto",
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_options(locals())

    def check_options(self) -> None:
        super().check_options()
        if self.monotonic_cst is not None and self.loss in ("absolute_error", "quantile"):
            raise HepmvaError(
                f'monotonic_cst cannot be kept with loss="{self.loss}". Use loss="huber".'
            )

    def _loss(self, events: Events) -> losses.Loss:
        match self.loss:
            case "absolute_error":
                return losses.QuantileLoss(events, 0.5)
            case "quantile":
                return losses.QuantileLoss(events, self.quantile)
            case "huber":
                return losses.HuberLoss(events, self.huber_delta)
            case "relative":
                return losses.RelativeLoss(events)
        return losses.SquaredError(events)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
