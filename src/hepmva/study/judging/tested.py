"""The rows that a study is judged on, and the scores that compete on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.hashing import mix64
from hepmva.errors import HepmvaError
from hepmva.metrics.checks import Floats
from hepmva.pictures import Picture, Table
from hepmva.study.judging.results import Finding, Section
from hepmva.study.outcome import Outcome, TrainedMethod

NEUTRAL_COLOUR = -1


@dataclass(frozen=True)
class Tested:
    """The rows with an out-of-fold score and a weight.

    Attributes:
        rows: their numbers in the outcome.
        weights: physical; a holdout's are scaled up to stand for all rows.
        parts: a split for choosing on some rows and quoting on others: the folds, or two halves.
    """

    rows: NDArray[np.intp]
    y: NDArray
    weights: Floats
    folds: NDArray[np.integer]
    parts: NDArray[np.integer]


@dataclass
class Contender:
    """A method or reference score, and what judging has found out about it so far."""

    name: str
    colour: int
    scores: Floats
    method: TrainedMethod | None
    figures: dict[str, Any] = field(default_factory=dict)
    pictures: list[Picture] = field(default_factory=list)


@dataclass(frozen=True)
class Performance:
    """What one task's judge returns. ``ranked`` has the best contender first."""

    ranked: Sequence[Contender]
    comparison: Table
    findings: Sequence[Finding]
    sections: Sequence[Section]
    figures: dict[str, Any] = field(default_factory=dict)


def tested_rows(outcome: Outcome) -> Tested:
    """Pick the rows that no model of their own fold has trained on."""
    rows = np.flatnonzero((outcome.folds >= 0) & (outcome.weights != 0))
    y, folds = outcome.y[rows], outcome.folds[rows]
    weights = np.asarray(outcome.weights[rows], np.float64)
    if not weights.sum() > 0:
        raise HepmvaError(
            f"The {len(rows)} test events have weights that sum to {weights.sum():.6g}, so nothing "
            "can be judged. Test on more events, or check their weights."
        )
    tested = Tested(rows, y, weights, folds, parts=folds)
    if outcome.testing == "k-fold":
        return tested
    if outcome.testing == "holdout" and outcome.task == "classification":
        whole = np.bincount(outcome.y, outcome.weights, len(outcome.classes))
        tested = replace(tested, weights=scaled_to(whole, y, weights))
    keys = rows.astype(np.uint64) if outcome.keys is None else outcome.keys[rows]
    # Mixed twice, because the first mix has already chosen the holdout.
    return replace(tested, parts=(mix64(mix64(keys)) & np.uint64(1)).astype(np.int8))


def scaled_to(totals: NDArray, classes: NDArray, weights: Floats) -> Floats:
    """Scale each class to its total. A class with no positive sum becomes absent."""
    sums = np.bincount(classes, weights, len(totals))
    return weights * np.divide(totals, sums, np.zeros(len(totals)), where=sums > 0)[classes]


def contenders(outcome: Outcome, tested: Tested) -> list[Contender]:
    """Return the methods and then the references, each with its scores on the tested rows."""
    found = [
        Contender(method.name, colour, np.asarray(method.scores[tested.rows], np.float64), method)
        for colour, method in enumerate(outcome.methods)
    ]
    for reference in outcome.references:
        scores = np.asarray(reference.scores[tested.rows], np.float64)
        found.append(Contender(reference.name, NEUTRAL_COLOUR, scores, None))
    for contender in found:
        if not np.isfinite(contender.scores).all():
            raise HepmvaError(
                f"{contender.name} gave scores that are NaN or infinite, so it cannot be judged. "
                "Look for extreme values among the variables, or leave this method out."
            )
    return found


def best_first(found: Sequence[Contender], figure: str, sign: int = 1) -> list[Contender]:
    """Sort by ``sign * figure``, falling, with undefined figures last."""
    return sorted(found, key=lambda one: np.nan_to_num(-sign * one.figures[figure], nan=np.inf))


def trained(found: Sequence[Contender]) -> list[Contender]:
    """Leave out the references."""
    return [contender for contender in found if contender.method]


def training_rows(outcome: Outcome, method: TrainedMethod, fold: int) -> NDArray[np.integer]:
    """Return the rows that belong to this fold's ``train_scores``."""
    rows = method.fits[fold].train_rows
    return np.flatnonzero(outcome.folds != fold) if rows is None else rows


def thinned(rows: NDArray[np.integer], most: int = 200_000) -> NDArray[np.integer]:
    """Return a fixed random share of the rows, for a picture that more would not change."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
