"""What a study read and trained, as plain records. `judge` turns them into the report's figures.

Every per-row array has one entry for each row of ``Outcome.X``, in that order. The three ways of
testing differ only in ``Outcome.folds``:

- ``"k-fold"``: each row's fold, from 0 to K - 1. Model k trained on the rows of the other folds.
- ``"holdout"``: 0 for a held-out row and -1 for a training row. There is one model. Both are
  parts of the same samples, so yields on the held-out rows are scaled up to all rows.
- ``"test-sample"``: 0 for a row of the user's test sample and -1 for a training row. There is one
  model, and yields are those of the test sample as it is.

So model k is always judged on ``folds == k``, and always trained on ``folds != k``. Only an
unsupervised study can have the testing ``"none"``, where one model trains on all rows, in fold 0.

A score has the shape that a saved model predicts: ``(n,)`` signal probability for two classes,
``(n, classes)`` probabilities for more, and ``(n,)`` or ``(n, targets)`` for regression.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hepmva.models.form import Form
from hepmva.models.layout import Block

Floats = NDArray[np.floating]
Testing = Literal["k-fold", "holdout", "test-sample", "none"]


@dataclass(frozen=True)
class CutStep:
    """The rows of a sample that are left after one step, with their physical Σw and Σw²."""

    name: str
    rows: int
    sum_weights: float
    sum_squared_weights: float


@dataclass(frozen=True, kw_only=True)
class SampleFlow:
    """One sample's way from its files to the study.

    Attributes:
        class_name: empty if the sample has no single class, as in a table with a label column.
        steps: from all rows read to the rows that the study uses.
        scale: the factor that is already in the physical weights.
    """

    name: str
    steps: Sequence[CutStep]
    class_name: str = ""
    files: Sequence[str] = ()
    scale: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Marker:
    """A value that stood for "missing" in ``rows`` rows of a variable, and is NaN in ``X``."""

    variable: str
    value: float
    rows: int
    declared: bool


@dataclass(frozen=True, kw_only=True)
class Target:
    """A regression target and, if there is one, its estimate before any correction."""

    name: str
    baseline: Floats | None = None
    baseline_name: str = "baseline"


@dataclass(frozen=True, kw_only=True)
class FoldFit:
    """The model of one fold.

    Attributes:
        estimator: fitted. The report shows its ``pictures(variables)``, ``notes_`` and
            ``feature_importances_``, where it has them.
        train_scores: its scores on ``train_rows``.
        train_rows: row numbers of the rows it trained on, or of a random share of them.
            None means all of them, in order: ``folds != k``.
        form: the estimator's form, made to take all inputs of the study's recipe.
        selection: a cut method's best selection, as an expression in the files' columns.
    """

    estimator: Any
    train_scores: Floats
    train_rows: NDArray[np.integer] | None = None
    fit_seconds: float = 0.0
    score_seconds: float = 0.0
    form: Form | None = None
    selection: str | None = None


@dataclass(frozen=True, kw_only=True)
class TrainedMethod:
    """One method's models and scores.

    Attributes:
        name: the key in results.json, and the stem of the model file.
        scores: each row's score from the model of its own fold. Rows of fold -1 are never read.
        fits: one per fold, in order.
        variables: the inputs of this method, if they are not the study's.
        outputs: the names of the classes, targets or components in ``scores``.
        extras: further results per row, from the same models: ``selected`` or ``anomaly``.
        saved: whether a model file can hold it.
        ignored_options: the TMVA options that were given and have no effect.
    """

    name: str
    scores: Floats
    fits: Sequence[FoldFit]
    variables: Sequence[str] | None = None
    outputs: tuple[str, ...] = ()
    extras: Mapping[str, NDArray] = field(default_factory=dict)
    saved: bool = True
    ignored_options: Sequence[str] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Reference:
    """A score that needed no training, such as the exact optimum, judged beside the methods."""

    name: str
    scores: Floats


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A finished study.

    Attributes:
        X: ``(n, variables)``. Missing values and markers are NaN, and infinities are kept.
        blocks: the images and particle lists that the leading variables make up.
        y: class numbers, which index ``classes``; or ``(n, targets)`` true values.
        weights: physical weights, with each sample's scale.
        train_weights: the weights that the methods were given.
        folds: see the top of this module.
        signal: the number of the signal class. A two-class score is its probability. With more
            classes it may be None, and then no cut is proposed.
        balanced: whether ``train_weights`` give each class the same sum.
        keys: event keys; rows that share one stay together when judging splits a holdout.
        key_name: the column that the keys came from, or None if they are hashes of the inputs.
        categories: the labels of each text variable or spectator; a value is its label's index.
        sample_of_row: the place of each row's sample in ``samples``.
        left_out: the reason for each column that was not taken as a variable.
        notes: facts about the study, shown in the report's details.
        warnings: doubts that the reader must see, shown with the verdict.
        settings: the text of the study file, with every default filled in.
    """

    task: Literal["classification", "regression", "unsupervised"]
    variables: Sequence[str]
    X: Floats
    y: NDArray
    weights: Floats
    train_weights: Floats
    folds: NDArray[np.integer]
    methods: Sequence[TrainedMethod]
    blocks: Sequence[Block] = ()
    testing: Testing = "k-fold"
    title: str = "hepmva study"
    classes: Sequence[str] = ()
    signal: int | None = None
    balanced: bool = True
    targets: Sequence[Target] = ()
    keys: NDArray[np.uint64] | None = None
    key_name: str | None = None
    spectators: Mapping[str, NDArray] = field(default_factory=dict)
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    samples: Sequence[SampleFlow] = ()
    sample_of_row: NDArray[np.integer] | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)
    markers: Sequence[Marker] = ()
    references: Sequence[Reference] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    settings: str = ""
