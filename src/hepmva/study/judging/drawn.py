"""A random share of a large study's rows, weighted so that it stands for all of them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hepmva.data import spill
from hepmva.study.judging.tested import training_rows
from hepmva.study.outcome import Floats, Outcome

MOST_JUDGED = 1_000_000
_TAIL_SHARE = 0.2  # Of those, how many are the rows of other classes that look most like signal.

Rows = NDArray[np.integer]


def drawn_for_figures(outcome: Outcome) -> Outcome:
    """Return the study on about `MOST_JUDGED` tested rows, followed by those with training scores.

    The rows that decide a tight cut are all kept, with their own weights.
    """
    tested = outcome.folds >= 0
    if np.count_nonzero(tested) <= MOST_JUDGED or outcome.testing == "none":
        return outcome
    rows, weights = draw(outcome, tested, MOST_JUDGED, _signal_like(outcome, tested))
    of_fits = [
        [training_rows(outcome, method, fold) for fold in range(len(method.fits))]
        for method in outcome.methods
    ]
    trained = np.unique(np.concatenate([rows for of_method in of_fits for rows in of_method]))
    both = np.concatenate([rows, trained])
    part = _on_rows(outcome, both, np.concatenate([weights, _as_untested(outcome, trained)]))
    part.folds[len(rows) :] = -1
    methods = []
    for method, of_method in zip(outcome.methods, of_fits, strict=True):
        places = (len(rows) + np.searchsorted(trained, of_fit) for of_fit in of_method)
        fits = [replace(fit, train_rows=at) for fit, at in zip(method.fits, places, strict=True)]
        extras = {name: values[both] for name, values in method.extras.items()}
        methods.append(replace(method, scores=method.scores[both], fits=fits, extras=extras))
    note = (
        f"Performance is measured on {len(rows):,} of the {np.count_nonzero(tested):,} test rows, "
        "drawn by weight and reweighted to the full yields. The errors include that draw."
    )
    if outcome.signal is not None:
        note += " The most signal-like rows of the other classes are all among them."
    return replace(part, methods=methods, notes=[*outcome.notes, note])


def drawn_for_shapes(outcome: Outcome, wanted: NDArray[np.bool_], most: int) -> Outcome:
    """Return the study on about ``most`` of the wanted rows, and without its methods."""
    return replace(_on_rows(outcome, *draw(outcome, wanted, most)), methods=())


def draw(
    outcome: Outcome, wanted: NDArray[np.bool_], most: int, certain: NDArray[np.bool_] | None = None
) -> tuple[Rows, Floats]:
    """Return rows, with a chance that follows their weight, and weights that keep each class's sum.

    The classes get equal shares, so a rare one keeps all its rows.
    """
    random = np.random.default_rng(0)
    classes = outcome.y if outcome.classes else np.zeros(len(wanted), np.int8)
    n_classes = max(len(outcome.classes), 1)
    sizes, sums, counts = np.zeros((3, n_classes))
    blocks = list(spill.row_blocks(len(wanted), 64))
    for some in blocks:
        y, weights = classes[some][wanted[some]], outcome.weights[some][wanted[some]]
        sizes += np.bincount(y, np.abs(weights), n_classes)
        sums += np.bincount(y, weights, n_classes)
        counts += np.bincount(y, minlength=n_classes)
    floors = np.where(counts > most / n_classes, sizes * n_classes / most, 0)
    found, raised = [], []
    for some in blocks:
        weights, floor = outcome.weights[some], floors[classes[some]]
        floor = floor if certain is None else floor * ~certain[some]
        kept = np.flatnonzero(wanted[some] & (np.abs(weights) > floor * random.random(len(floor))))
        found.append(some.start + kept)
        raised.append(np.copysign(np.maximum(np.abs(weights[kept]), floor[kept]), weights[kept]))
    rows, weights = np.concatenate(found), np.concatenate(raised)
    y, is_drawn = classes[rows], weights != outcome.weights[rows]
    spill.release()
    # What the draw has moved a class's sum by goes back to the rows that were drawn.
    missing = sums - np.bincount(y, weights, n_classes)
    shares = np.abs(weights) * is_drawn
    totals = np.bincount(y, shares, n_classes)
    return rows, weights + shares * (missing / np.where(totals > 0, totals, np.inf))[y]


def _signal_like(outcome: Outcome, tested: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    if (signal := outcome.signal) is None:
        return None
    others, certain = tested & (outcome.y != signal), np.zeros(len(tested), bool)
    n_kept = int(_TAIL_SHARE * MOST_JUDGED / len(outcome.methods))
    for method in outcome.methods if np.count_nonzero(others) > n_kept else ():
        scores = method.scores if method.scores.ndim == 1 else method.scores[:, signal]
        of_others = scores[others]
        of_others.partition(-n_kept - 1)
        certain |= others & (scores > of_others[-n_kept - 1])
    return certain


def _as_untested(outcome: Outcome, rows: Rows) -> Floats:
    """Return the weights of training rows, scaled in a holdout to stand for all that it leaves."""
    weights = spill.take(outcome.weights, rows)
    if outcome.testing != "holdout" or not outcome.classes:
        return weights
    y, wanted = spill.take(outcome.y, rows), np.zeros(len(outcome.classes))
    for some in spill.row_blocks(len(outcome.y), 64):
        untested = outcome.weights[some] * (outcome.folds[some] < 0)
        wanted += np.bincount(outcome.y[some], untested, len(wanted))
    sums = np.bincount(y, weights, len(wanted))
    return weights * np.divide(wanted, sums, np.ones(len(sums)), where=sums > 0)[y]


def _on_rows(outcome: Outcome, rows: Rows, weights: Floats) -> Outcome:
    def part(array: NDArray) -> NDArray:
        return spill.take(array, rows)

    def optional(array: NDArray | None) -> NDArray | None:
        return None if array is None else part(array)

    def inputs(some: slice) -> NDArray:
        return spill.take(outcome.X, rows[some])

    return replace(
        outcome,
        X=spill.built(inputs, len(rows), outcome.X.strides[0], spill.is_stored(outcome.X)),
        y=part(outcome.y),
        weights=weights,
        train_weights=part(outcome.train_weights) * (weights / part(outcome.weights)),
        folds=part(outcome.folds),
        keys=optional(outcome.keys),
        sample_of_row=optional(outcome.sample_of_row),
        targets=[replace(one, baseline=optional(one.baseline)) for one in outcome.targets],
        spectators={name: part(values) for name, values in outcome.spectators.items()},
        references=[replace(one, scores=part(one.scores)) for one in outcome.references],
    )
