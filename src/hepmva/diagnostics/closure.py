"""Does a reweighted sample look like its target?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.methods.reweighting import Pair, balanced
from hepmva.methods.trees.boosting import GradientBoostingClassifier
from hepmva.metrics import Estimate, KSResult, effective_size, ks_test, roc_curve
from hepmva.metrics.checks import Floats, weights_for
from hepmva.pictures import Curves, Displayed, Picture, Series, Table

_SIGNIFICANT = 0.005  # For the classifier's test, and again for all variables together.
_MOST_ROWS = 400_000
_MOST_DRAWN = 12
_FEW_LEFT = 0.1
_TAIL = 0.005
_GREY = -1


@dataclass(frozen=True, repr=False)
class Closure(Displayed):
    """The outcome of a closure test. Each pair is (before, after) the reweighting.

    Attributes:
        closes: whether neither a new classifier nor any one variable shows a difference.
        auc: of a new classifier between the samples, on events that it did not train on.
        variables: by name, the Kolmogorov-Smirnov tests against the target.
        effective_size: of the original.
        pictures: to draw with `hepmva.report.draw`.
    """

    closes: bool
    verdict: str
    auc: tuple[Estimate, Estimate]
    variables: dict[str, tuple[KSResult, KSResult]]
    effective_size: tuple[float, float]
    pictures: Sequence[Picture]

    def __repr__(self) -> str:
        return self.verdict


def closure_test(
    original: Any,
    target: Any,
    factors: ArrayLike,
    original_weight: ArrayLike | None = None,
    target_weight: ArrayLike | None = None,
    *,
    variables: Sequence[str] | None = None,
    n_jobs: int | None = None,
) -> Closure:
    """Test whether ``original_weight * factors`` gives the original the target's shape.

    The factors must be out of fold. The samples may hold variables that the reweighter never saw.
    """
    pair = Pair.of(original, target, original_weight, target_weight, variables)
    return closure_of(pair, weights_for(factors, int((pair.y == 0).sum()), "factors"), n_jobs)


def closure_of(pair: Pair, factors: Floats, n_jobs: int | None = None) -> Closure:
    """Return the closure of samples that are checked already."""
    is_original, reweighted = pair.y == 0, pair.weights.copy()
    reweighted[is_original] *= factors
    sizes = effective_size(pair.weights[is_original]), effective_size(reweighted[is_original])
    if not sizes[1]:
        raise HepmvaError("With these factors, the original has no positive weight. Check them.")
    rows = np.flatnonzero(pair.weights)
    if len(rows) > _MOST_ROWS:  # Each sample keeps up to half, so that a small one stays whole.
        shuffled = np.random.default_rng(0).permutation(rows)
        rows = np.concatenate([shuffled[pair.y[shuffled] == n][: _MOST_ROWS // 2] for n in (0, 1)])
    before = replace(pair, X=pair.X[rows], y=pair.y[rows], weights=pair.weights[rows])
    after = replace(before, weights=reweighted[rows])
    auc = _separation(before, n_jobs), _separation(after, n_jobs)
    tests = {
        name: (_compared(before, column), _compared(after, column))
        for column, name in enumerate(pair.names)
    }
    worst_first = sorted(tests, key=lambda name: (tests[name][1].pvalue, -tests[name][0].statistic))
    differing = [name for name in worst_first if tests[name][1].pvalue < _SIGNIFICANT / len(tests)]
    separable = (
        auc[1].value > 0.5 and ndtr((0.5 - auc[1].value) / (auc[1].error or 1e-9)) < _SIGNIFICANT
    )
    closes = not (separable or differing)
    table = Table(
        title="Closure by variable",
        caption="The largest distance between the cumulative distributions, and its p-value.",
        columns=["Variable", "Distance before", "Distance after", "p-value after"],
        rows=[
            [
                name,
                *(f"{test.statistic:.4f}" for test in tests[name]),
                f"{tests[name][1].pvalue:.3f}",
            ]
            for name in worst_first
        ],
    )
    shapes = [_shapes(before, after, pair.names.index(name)) for name in worst_first[:_MOST_DRAWN]]
    pictures = [table, *filter(None, shapes), _factors(factors, pair.weights[is_original])]
    return Closure(closes, _verdict(closes, auc, differing, sizes), auc, tests, sizes, pictures)


def _separation(pair: Pair, n_jobs: int | None) -> Estimate:
    """Train on one half and test on the other. Using both ways would spoil the AUC's error."""
    events = Events(pair.X, pair.y, pair.weights, None, 2, np.zeros(len(pair.names), bool))
    training = events.inner_folds(2, seed=1) == 0
    y = pair.y[training]
    trees = GradientBoostingClassifier(
        60,
        max_depth=4,
        min_samples_leaf=max(5, len(y) // 200),
        categorical_features=list(pair.labels),
        n_jobs=n_jobs,
    ).fit(pair.X[training], y, balanced(y, pair.weights[training]))
    scores = trees.decision_function(pair.X[~training])
    return roc_curve(pair.y[~training], scores, pair.weights[~training]).auc()


def _compared(pair: Pair, column: int) -> KSResult:
    values = np.nan_to_num(pair.X[:, column], nan=float(np.finfo(pair.X.dtype).min))
    first = pair.y == 0
    return ks_test(values[first], values[~first], pair.weights[first], pair.weights[~first])


def _verdict(
    closes: bool, auc: tuple[Estimate, Estimate], differing: list[str], sizes: tuple[float, float]
) -> str:
    figures = f"AUC {auc[1].value:.3f} ± {auc[1].error:.3f}, from {auc[0].value:.3f} before"
    if closes:
        text = f"The reweighting closes: a new classifier cannot tell the samples apart ({figures})"
    else:
        text = f"The reweighting does not close: a new classifier gets {figures}"
        if differing:
            more = f" and {len(differing) - 3} more" if len(differing) > 3 else ""
            text += f", and differences remain in {', '.join(differing[:3])}{more}"
    text += f". It leaves {sizes[1]:,.0f} of {sizes[0]:,.0f} effective events"
    if sizes[1] < _FEW_LEFT * sizes[0]:
        text += ", so the original barely covers the target, and this test is weak"
    return f"{text}."


def _shapes(before: Pair, after: Pair, column: int) -> Picture | None:
    values, name, is_target = before.X[:, column], before.names[column], before.y == 1
    if not len(finite := values[np.isfinite(values)]):
        return None
    edges = _edges(finite, effective_size(after.weights[~is_target]))
    middles = (edges[1:] + edges[:-1]) / 2
    target, errors = _histogram(values[is_target], before.weights[is_target], edges)
    old, new = (
        _histogram(values[~is_target], one.weights[~is_target], edges)[0] for one in (before, after)
    )
    return Curves(
        title=f"Reweighted {name}",
        x_label=name,
        y_label="Fraction of events",
        x_names=before.labels.get(column, ()),
        series=[
            Series("original", edges, old, "filled", colour=_GREY),
            Series("reweighted", edges, new, "steps", colour=0),
            Series("target", middles, target, "points", errors, colour=1),
        ],
    )


def _factors(factors: Floats, weights: Floats) -> Picture:
    low, high = min(factors.min(), 0), max(factors.max(), 2)
    edges = np.linspace(low, high, 41)
    return Curves(
        title="Weight factors",
        caption="A long tail means that a few events stand for a region of the target.",
        x_label="Factor",
        y_label="Fraction of events",
        series=[Series("", edges, _histogram(factors, np.abs(weights), edges)[0], "steps")],
        log_y=True,
    )


def _edges(values: NDArray, n_events: float) -> Floats:
    low, high = np.quantile(values.astype(np.float64), [_TAIL, 1 - _TAIL])
    if high - low <= 60 and (low == high or np.all(values == np.round(values))):
        return np.floor(low) - 0.5 + np.arange(np.ceil(high) - np.floor(low) + 2)
    return np.linspace(low, high, int(np.clip(np.cbrt(n_events), 8, 40)) + 1)


def _histogram(values: NDArray, weights: Floats, edges: Floats) -> tuple[Floats, Floats]:
    shares = weights / weights.sum()
    sums, squares = (np.histogram(values, edges, weights=shares**n)[0] for n in (1, 2))
    return sums, np.sqrt(np.abs(squares))
