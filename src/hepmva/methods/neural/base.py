"""What all networks that are trained by descent share: their options, and their training."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva.compute.threads import thread_map
from hepmva.errors import HepmvaError
from hepmva.methods.base import Estimator
from hepmva.methods.events import Events
from hepmva.methods.neural.blueprint import Layers
from hepmva.methods.neural.building import ACTIVATION_NAMES, Builder
from hepmva.methods.neural.extra import require_jax
from hepmva.methods.neural.lessons import Lesson, Loss, Rows, Settings
from hepmva.methods.neural.options import (
    COUNT,
    FRACTION,
    NETWORK_OPTIONS,
    POSITIVE,
    check_sizes,
)
from hepmva.pictures import Curves, Picture, Series

_LEAST_VALIDATION_ROWS = 20
_MOST_VALIDATION_ROWS = 500_000  # They stay in memory.


@dataclass(eq=False, repr=False, kw_only=True)
class DescentNetwork(Estimator):
    """The options of every network but the Bayesian ones.

    Args:
        hidden_layer_sizes: the number of units in each dense layer.
        activation: "relu", "silu", "gelu", "tanh", "logistic", "maxout" or "identity".
        solver: "adam", "sgd" (with Nesterov momentum) or "lbfgs" (on all events at once).
        alpha: weight decay. ``alpha / 2`` times the squared weights joins the summed loss.
        dropout: the share of the dense units that each training step switches off.
        batch_size: events per step; "auto" takes fewer for a small sample.
        learning_rate: the schedule. "adaptive" halves the rate after every three epochs without
            progress, "cosine" reaches 0 at ``max_iter``, "invscaling" falls as 1/√epoch, and
            "constant" stays.
        learning_rate_init: the rate at the start.
        momentum: for "sgd".
        average: whether to keep a running mean of the parameters over about the last epoch.
        max_iter: the most epochs, or iterations of "lbfgs".
        early_stopping: whether to hold events back, and keep the epoch that does best on them.
        validation_fraction: their share.
        n_iter_no_change: the epochs without progress after which training stops.
        device: "cpu", "gpu", or "auto" for a GPU if JAX finds one.
        categorical_features: positions, names or a mask of columns that hold category codes.
        n_jobs: threads for an ensemble's members and for scoring; by default, all.
        random_state: the seed.

    Attributes:
        loss_curve_, validation_loss_curve_: the mean loss after each epoch.
        n_iter_, best_iteration_: the number of epochs run, and the one that was kept.
    """

    hidden_layer_sizes: int | Sequence[int] = (64,)
    activation: str = "relu"
    solver: str = "adam"
    alpha: float = 0.1
    dropout: float = 0.0
    batch_size: int | str = "auto"
    learning_rate: str = "adaptive"
    learning_rate_init: float = 0.003
    momentum: float = 0.9
    average: bool = True
    max_iter: int = 200
    early_stopping: bool = True
    validation_fraction: float = 0.1
    n_iter_no_change: int = 8
    device: str = "auto"
    categorical_features: ArrayLike | None = None
    n_jobs: int | None = None
    random_state: Any = 0

    _batch_sizes: ClassVar[tuple[int, int]] = (64, 256)  # For small and large samples.
    _parameter_constraints: ClassVar[dict[str, Any]] = NETWORK_OPTIONS | {
        "activation": [StrOptions(ACTIVATION_NAMES)],
        "solver": [StrOptions({"adam", "sgd", "lbfgs"})],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "dropout": [FRACTION],
        "batch_size": [COUNT, StrOptions({"auto"})],
        "learning_rate": [StrOptions({"adaptive", "constant", "cosine", "invscaling"})],
        "learning_rate_init": [POSITIVE],
        "momentum": [FRACTION],
        "average": ["boolean"],
        "max_iter": [COUNT],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 0.5, closed="right")],
        "n_iter_no_change": [COUNT],
    }

    def __init_subclass__(cls, **options: Any) -> None:
        """Let each class list only the options that it adds."""
        super().__init_subclass__(**options)
        of_classes = (vars(one).get("_parameter_constraints", {}) for one in reversed(cls.mro()))
        cls._parameter_constraints = {k: v for part in of_classes for k, v in part.items()}

    def check_options(self) -> None:
        super().check_options()
        check_sizes("hidden_layer_sizes", self.hidden_layer_sizes)
        if self.solver == "lbfgs" and self.dropout:
            raise HepmvaError('The solver "lbfgs" cannot work with dropout. Use "adam", or alpha.')
        require_jax()

    @abstractmethod
    def _untrained(self, builder: Builder, rows: Rows) -> Layers:
        """Return the layers that training starts from."""

    def _teach(self, events: Events, rows: Rows, loss: Loss, n_members: int = 1) -> list[Layers]:
        """Train networks that differ in their seeds and in their validation events."""
        settings, seed = self._settings(loss, len(events)), self._seed()
        split = self._splitter(events, seed)

        def teach(member: int) -> Lesson:
            held_out = split(member)
            builder = Builder(self.activation, seed + member)
            if held_out is None:
                return self._lesson(builder, rows, None, settings, seed + member)
            training, validation = rows.where(~held_out), rows.where(held_out)
            return self._lesson(builder, training, validation, settings, seed + member)

        lessons = thread_map(teach, range(n_members), self.n_jobs)
        first = lessons[0]
        self.loss_curve_, self.validation_loss_curve_ = first.losses, first.validation_losses
        self.n_iter_, self.best_iteration_ = max(len(first.losses), 1), first.best_epoch
        if self.early_stopping and not first.validation_losses:
            self.notes_.append("There are too few events to hold some back for early stopping.")
        self.notes_ += dict.fromkeys(note for lesson in lessons for note in lesson.notes)
        return [lesson.layers for lesson in lessons]

    def _lesson(
        self, builder: Builder, rows: Rows, validation: Rows | None, settings: Settings, seed: int
    ) -> Lesson:
        from hepmva.methods.neural.engine.training import train

        return train(self._untrained(builder, rows), rows, validation, settings, seed)

    def _settings(self, loss: Loss, n_rows: int) -> Settings:
        names = set(Settings.__dataclass_fields__) - {"loss"}
        settings = Settings(loss, **{k: v for k, v in vars(self).items() if k in names})
        if self.batch_size == "auto":
            return replace(settings, batch_size=self._batch_sizes[n_rows > 6000])
        # A batch need not outgrow the sample. A power of two lets folds share their program.
        return replace(
            settings, batch_size=min(settings.batch_size, max(2 ** n_rows.bit_length(), 256))
        )

    def _splitter(self, events: Events, seed: int) -> Callable[[int], NDArray[np.bool_] | None]:
        """Return a function that marks a member's validation events, if there are enough."""
        if not self.early_stopping:
            return lambda member: None
        share = min(self.validation_fraction, _MOST_VALIDATION_ROWS / len(events))
        n_folds = 100 if len(events) < 100 * _MOST_VALIDATION_ROWS else 1000
        fraction = max(round(n_folds * share), 1)
        folds = events.inner_folds(n_folds, seed)
        classes = events.y if events.n_classes else np.zeros(len(events), np.intp)

        def split(member: int) -> NDArray[np.bool_] | None:
            # Folds are dealt in turn, so evenly spaced ones share out even a small class.
            held_out = (folds + member) * fraction % n_folds < fraction
            kept = np.bincount(classes, events.weights * ~held_out)
            enough = held_out.sum() >= _LEAST_VALIDATION_ROWS and events.weights[held_out].sum() > 0
            return held_out if enough and (kept > 0).all() else None

        return split

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        losses = {"training": self.loss_curve_, "validation": self.validation_loss_curve_}
        curves = Curves(
            title="Loss during training",
            caption="The dotted line marks the network that was kept. Where the validation loss "
            "rises while the training loss falls, the network has begun to memorise.",
            x_label="Iteration" if self.solver == "lbfgs" else "Epoch",
            y_label="Mean loss",
            series=[Series(name, np.arange(len(y)) + 1, y) for name, y in losses.items() if y],
            mark_x=self.best_iteration_,
        )
        return [curves]
