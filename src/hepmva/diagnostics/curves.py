"""A method's figure against the number of training events, or against one of its options."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hepmva.diagnostics.retraining import Attempt, Learner, learner_of
from hepmva.errors import HepmvaError
from hepmva.methods.refitting import with_option
from hepmva.metrics.paired import FIGURE_LABELS, Figure
from hepmva.models.form import Floats
from hepmva.pictures import Curves, Displayed, Series

SIZES = (0.0625, 0.125, 0.25, 0.5, 1.0)
OUT_OF_TIME = "The time budget ran out, so some points are missing."


@dataclass(frozen=True, eq=False)
class FoldCurve(Displayed):
    """A figure on training events and on unseen ones, for each value of something.

    Attributes:
        varied: "Training rows", or the name of an option.
        values: those that were tried.
        training, test: ``(values, folds)``.
        notes: why any value is missing.
        cut_short: whether the time budget ran out.
    """

    varied: str
    values: Sequence[Any]
    figure: Figure
    training: Floats
    test: Floats
    notes: Sequence[str] = ()
    cut_short: bool = False

    @property
    def best(self) -> Any:
        """The value with the best mean figure on unseen events."""
        losses = self.test.mean(axis=1) * (-1 if self.figure == "auc" else 1)
        return self.values[int(np.nan_to_num(losses, nan=np.inf).argmin())]

    def picture(self, title: str = "", mark_y: float | None = None) -> Curves:
        """Return the plot, to draw with `hepmva.report.draw`."""
        are_numbers = all(isinstance(v, Real) and not isinstance(v, bool) for v in self.values)
        x = np.array(self.values if are_numbers else range(len(self.values)), float)
        order, series = np.argsort(x), []
        for colour, (label, table) in enumerate(
            {"unseen": self.test, "training": self.training}.items()
        ):
            mean, spread = table.mean(axis=1)[order], fold_spread(table)[order]
            series.append(Series(f"{label} events", x[order], mean, "line", spread, colour))
            series.append(Series("", x[order], mean, "points", colour=colour))
        return Curves(
            title=title or f"{FIGURE_LABELS[self.figure]} against {self.varied}",
            caption="The mean over the folds. The bands are the standard deviation between them.",
            x_label=self.varied,
            y_label=FIGURE_LABELS[self.figure],
            series=series,
            log_x=are_numbers and 0 < 10 * x.min() < x.max(),
            x_names=() if are_numbers else [str(value) for value in self.values],
            mark_y=mark_y,
        )


def fold_spread(table: Floats) -> Floats:
    """Return the standard deviation between folds, which run along the last axis."""
    return table.std(axis=-1, ddof=int(table.shape[-1] > 1))


def learning_curve(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    sizes: Iterable[float] = SIZES,
    folds: int = 5,
    figure: Figure | None = None,
    time_budget: float | None = None,
    random_state: int = 0,
) -> FoldCurve:
    """Cross-validate an estimator on growing shares of its training events.

    Args:
        estimator: any classifier or regressor, ours or another library's. Copies are trained.
        X, y, sample_weight, groups: as for ``fit``. Rows of one event stay together.
        sizes: the shares of each fold's training events. Each holds the smaller ones.
        folds: their number. Every size is tested on the same events.
        figure: "auc" or "log_loss", or "relative_rmse"; by default, the first that applies.
        time_budget: seconds after which no further training starts.
        random_state: deals the folds and the shares.
    """
    data = X, y, sample_weight, groups
    learner = learner_of(estimator, *data, folds, figure, time_budget, random_state)
    return _with_points(size_curve(learner, sizes))


def validation_curve(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    option: str,
    values: Iterable[Any],
    groups: ArrayLike | None = None,
    folds: int = 5,
    figure: Figure | None = None,
    time_budget: float | None = None,
    random_state: int = 0,
) -> FoldCurve:
    """Cross-validate an estimator with each of some ``values`` of an ``option``.

    The option may belong to a method behind transforms, in categories or in a pipeline. The
    other arguments are those of `learning_curve`.
    """
    data = X, y, sample_weight, groups
    learner = learner_of(estimator, *data, folds, figure, time_budget, random_state)
    return _with_points(option_curve(learner, option, list(values))[0])


def checked_sizes(sizes: Iterable[float]) -> list[float]:
    """Return the distinct shares of a learning curve, in rising order."""
    shares = sorted(set(sizes))
    if not shares or not all(0 < share <= 1 for share in shares):
        raise HepmvaError(f"sizes is {shares}. Give shares above 0 and up to 1, such as 0.5.")
    return shares


def size_curve(learner: Learner, sizes: Iterable[float]) -> FoldCurve:
    """Return the learning curve. The largest sizes come first, as they say most."""
    shares = checked_sizes(sizes)[::-1]
    found = [attempt for share in shares if (attempt := learner.at(share))][::-1]
    points = [(round(attempt.n_rows), attempt) for attempt in found]
    return _curve(learner, "Training rows", points)


def option_curve(
    learner: Learner, option: str, values: Sequence[Any]
) -> tuple[FoldCurve, list[Attempt]]:
    """Return the validation curve, and the attempt behind each of its values."""
    if not values:
        raise HepmvaError(f"There are no values to try for {option}. Give a list of them.")
    estimators = [with_option(learner.estimator, option, value) for value in values]
    own = Learner(learner.name, learner.estimator, learner.fit, learner.bench)
    points = [
        (value, attempt)
        for value, estimator in zip(values, estimators, strict=True)
        if (attempt := own.changed(estimator, f"{option} = {value!r}"))
    ]
    return _curve(own, option, points), [attempt for _, attempt in points]


def _curve(learner: Learner, varied: str, points: Sequence[tuple[Any, Attempt]]) -> FoldCurve:
    return FoldCurve(
        varied,
        [value for value, _ in points],
        learner.bench.figure,
        np.array([attempt.training for _, attempt in points]),
        np.array([attempt.test for _, attempt in points]),
        [*learner.notes, *[OUT_OF_TIME] * learner.cut_short],
        learner.cut_short,
    )


def _with_points(curve: FoldCurve) -> FoldCurve:
    if not curve.values:
        raise HepmvaError(f"The curve has no point. {curve.notes[0]}")
    return curve
