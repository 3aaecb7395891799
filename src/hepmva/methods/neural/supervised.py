"""Classifiers and regressors around any body of hidden layers."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva.errors import HepmvaError
from hepmva.methods.base import Classifier, Regressor
from hepmva.methods.events import Events
from hepmva.methods.neural.base import DescentNetwork
from hepmva.methods.neural.blueprint import Layers
from hepmva.methods.neural.building import Builder
from hepmva.methods.neural.conditions import protected_functions, with_hypotheses
from hepmva.methods.neural.inputs import fit_front
from hepmva.methods.neural.lessons import Lesson, Loss, Rows, Settings, Singles
from hepmva.methods.neural.options import COUNT
from hepmva.methods.neural.structure import StructuredInput
from hepmva.methods.neural.targets import find_targets
from hepmva.methods.spectators import spectator
from hepmva.models.form import Floats, Form
from hepmva.models.network import Ensemble
from hepmva.models.pipeline import pipeline

_ADVERSARY_BATCH = 512
_HEAD_START, _LBFGS_HEAD_START = 2, 10  # Epochs, or iterations.


@dataclass(eq=False, repr=False, kw_only=True)
class SupervisedNetwork(StructuredInput, DescentNetwork):
    """Adds to the options of `DescentNetwork`:

    Args:
        scaling: "robust" centres inputs on their median, divides by their quartile range and
            makes far tails logarithmic; "standard" uses the mean and width.
        n_estimators: the number of networks to average. Their spread is the extra ``error``.
        pretrain_epochs: epochs in which the hidden layers first learn to reproduce the inputs.
    """

    scaling: str = "robust"
    n_estimators: int = 1
    pretrain_epochs: int = 0

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "scaling": [StrOptions({"robust", "standard"})],
        "n_estimators": [COUNT],
        "pretrain_epochs": [Interval(Integral, 0, None, closed="left")],
    }

    @abstractmethod
    def _body(self, builder: Builder, X: Singles) -> Layers:
        """Return the untrained layers before the last."""

    def _regression_loss(self) -> Loss:
        return "squared_error"

    def _protected(self, events: Events) -> Singles:
        return np.empty((len(events), 0), np.float32)

    def _train(self, events: Events) -> Form:
        front = fit_front(events, self.scaling, self._block_columns())
        targets = find_targets(events, self._regression_loss())
        self._constant = targets.constant
        X, weights = front.apply(events.X, self.n_jobs), events.weights.astype(np.float32)
        rows = Rows(X, targets.encoded(events), weights, self._protected(events))
        trained = self._teach(events, rows, targets.loss, self.n_estimators)
        networks = tuple(targets.network(front.layers + layers) for layers in trained)
        form = networks[0] if len(networks) == 1 else Ensemble(networks[0].n_inputs, networks)
        self._inspect(events, pipeline(front.preparation, networks[0]))
        return pipeline(front.preparation, form)

    def _inspect(self, events: Events, form: Any) -> None:
        """Work out those pictures of the first network that need the training events."""

    def _untrained(self, builder: Builder, rows: Rows) -> Layers:
        body = self._body(builder, rows.X)
        return (
            *body,
            builder.output(body[-1].n_outputs if body else rows.X.shape[1], self._constant),
        )

    def _lesson(
        self, builder: Builder, rows: Rows, validation: Rows | None, settings: Settings, seed: int
    ) -> Lesson:
        from hepmva.methods.neural.engine.training import train

        *body, last = self._untrained(builder, rows.thinned())
        if self.pretrain_epochs and body:
            decoder = builder.output(last.n_inputs, rows.X.mean(axis=0, dtype=np.float64))
            inputs = Rows(rows.X, rows.X, rows.weights, rows.protected[:, :0])
            copying = replace(settings, loss="squared_error", max_iter=self.pretrain_epochs)
            *body, _ = train((*body, decoder), inputs, None, copying, seed).layers
        return train((*body, last), rows, validation, settings, seed)


@dataclass(eq=False, repr=False, kw_only=True)
class NetworkClassifier(SupervisedNetwork, Classifier):
    """Minimises the cross-entropy. For two classes, of which the first is the background:

    Args:
        decorrelate: the name of a spectator, such as a mass, of which an adversary makes the
            background's score independent. Its values go to ``fit(..., spectators={name: ...})``.
        adversary_strength: how much that independence counts against the cross-entropy.
        hypothesis: the name or position of an input that holds the signal's true mass or coupling.
            The background gets values drawn from the signal's.
    """

    decorrelate: str | None = None
    adversary_strength: float = 10.0
    hypothesis: str | int | None = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "decorrelate": [None, str],
        "adversary_strength": [Interval(Real, 0, None, closed="left")],
        "hypothesis": [None, str, Interval(Integral, 0, None, closed="left")],
    }

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        variables: Sequence[str] | None = None,
        blocks: Sequence[Any] = (),
        spectators: Mapping[str, ArrayLike] | None = None,
    ) -> Self:
        """Train as every estimator does. ``spectators`` holds the column named by decorrelate."""
        self._spectators = spectators
        try:
            return super().fit(X, y, sample_weight, groups, variables, blocks)
        finally:
            del self._spectators

    def _targets(self, y: Any, weights: Floats, present: slice | NDArray) -> NDArray:
        numbers = super()._targets(y, weights, present)
        for option in ("decorrelate", "hypothesis"):
            if getattr(self, option) is not None and len(self.classes_) > 2:
                raise HepmvaError(f"{option} needs two classes. Merge the backgrounds into one.")
        if self.decorrelate is not None:
            values = spectator(self._spectators, self.decorrelate, len(weights))
            self._spectators = {self.decorrelate: values[present]}
        return numbers

    def _train(self, events: Events) -> Form:
        if self.hypothesis is not None:
            events = with_hypotheses(events, self.hypothesis, self._seed())
        return super()._train(events)

    def _protected(self, events: Events) -> Singles:
        if self.decorrelate is None or self._spectators is None:
            return super()._protected(events)
        values = np.asarray(self._spectators[self.decorrelate])
        return protected_functions(events, values, self.decorrelate)

    def _lesson(
        self, builder: Builder, rows: Rows, validation: Rows | None, settings: Settings, seed: int
    ) -> Lesson:
        """Start without the adversary. To it a score is as good as its opposite, so it can trap
        an untrained network with one that points the wrong way."""
        from hepmva.methods.neural.engine.training import train

        if not settings.adversary_strength:
            return super()._lesson(builder, rows, validation, settings, seed)
        count = _LBFGS_HEAD_START if settings.solver == "lbfgs" else _HEAD_START
        alone = replace(settings, adversary_strength=0.0, max_iter=count)
        start = super()._lesson(builder, rows, None, alone, seed).layers
        return train(start, rows, validation, settings, seed)

    def _settings(self, loss: Loss, n_rows: int) -> Settings:
        settings = super()._settings(loss, n_rows)
        if self.decorrelate is None:
            return replace(settings, adversary_strength=0.0)
        is_auto = self.batch_size == "auto"  # The adversary learns from one batch.
        return replace(settings, batch_size=_ADVERSARY_BATCH) if is_auto else settings


class ErrorBars(Regressor):
    """A regressor of several targets that can say how far off it may be."""

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Return the predicted targets, and with ``return_std`` the error of the function.

        That is the spread of the networks. For a single one, it is the fitted `resolution`.
        """
        predicted = super().predict(X)
        if not return_std:
            return predicted
        extras = self.form_.extras(self._matrix(X), getattr(self, "n_jobs", None))
        if not extras:
            raise HepmvaError('return_std needs n_estimators above 1, or loss="gaussian".')
        return predicted, self._shaped(extras["error" if "error" in extras else "resolution"])

    def resolution(self, X: ArrayLike) -> Floats:
        """Return the fitted standard deviation of single events' targets about the prediction."""
        matrix = self._matrix(X)
        extras = self.form_.extras(matrix, getattr(self, "n_jobs", None))
        if "resolution" not in extras:
            raise HepmvaError('Only a network with loss="gaussian" fits a resolution.')
        return self._shaped(extras["resolution"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class NetworkRegressor(SupervisedNetwork, ErrorBars):
    """Fits one or several targets, each in units of its own width.

    Args:
        loss: "squared_error"; "huber", which is linear beyond one width; or "gaussian", which
            also fits each event's resolution.
    """

    loss: Loss = "squared_error"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "loss": [StrOptions({"squared_error", "huber", "gaussian"})]
    }

    def _regression_loss(self) -> Loss:
        return self.loss
