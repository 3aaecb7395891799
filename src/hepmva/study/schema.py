"""The one description of a study, behind the study file, the flags and the Python interface."""

# ruff: noqa: RUF012  (pydantic copies each default.)

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, field_validator, model_validator

from hepmva.errors import HepmvaError
from hepmva.study.method_keys import Booking, Names, read_bookings
from hepmva.study.questions.cutting.keys import Selection, Templates
from hepmva.study.questions.matching.keys import Collisions
from hepmva.study.questions.reweighting.keys import Reweighting
from hepmva.study.questions.sculpting.keys import Sculpting
from hepmva.study.questions.variables.keys import Importance
from hepmva.study.questions.working.keys import Diagnosis
from hepmva.study.settings import (
    Expression,
    Expressions,
    Files,
    Label,
    Numbers,
    Settings,
    as_list,
    as_table_of,
)

if TYPE_CHECKING:
    from hepmva.study.result import Result

Task = Literal["classification", "regression", "unsupervised"]

DEFAULT_FOLDS = 5
MOST_FOLDS = 100
EVERY_VARIABLE = "*"
_SHORTHANDS = ("signal", "background", "table", "test")


class Scale(Settings):
    """A sample's scale: cross-section x luminosity / the sum of weights before any skim.

    The sum is a number, a branch (``Runs/genEventSumw``) or a histogram's bin (``cutflow[1]``).
    """

    cross_section: float
    luminosity: float = Field(gt=0)
    sum_of_weights: float | str = Field(union_mode="left_to_right")

    @model_validator(mode="after")
    def _check_sum(self) -> Self:
        if not isinstance(self.sum_of_weights, str) and self.sum_of_weights <= 0:
            raise HepmvaError("sum_of_weights must be positive. Give the sum before any skim.")
        return self


class Sample(Settings):
    """Events that share a class, a tree, a cut, a weight and a scale.

    They come from ``files`` or, in Python, from an in-memory ``table``. The sample's cut applies
    as well as the study's, and its weight instead of the study's.
    """

    name: str | None = None
    class_name: Label | None = Field(None, alias="class")
    files: Files = []
    table: Any = Field(None, repr=False)
    tree: str | None = None
    friends: Files = []
    cut: Expression | None = None
    weight: Expression | None = None
    scale: float | Scale = 1.0
    test: bool = False
    hypothesis: float | None = Field(None, allow_inf_nan=False)

    if TYPE_CHECKING:

        def __init__(self, **settings: Any) -> None: ...

    @classmethod
    def _describe_unknown(cls, key: str, keys: list[str]) -> str:
        if key in Study.model_fields:
            return f"{key!r} is a key of the whole study. Move it above the first [[samples]]."
        return super()._describe_unknown(key, keys)

    @field_validator("scale", mode="plain")
    @classmethod
    def _read_scale(cls, scale: Any) -> float | Scale:
        if isinstance(scale, Mapping | Scale):
            return scale if isinstance(scale, Scale) else Scale(**scale)
        if not isinstance(scale, int | float) or not 0 < abs(scale) < float("inf"):
            raise HepmvaError(
                f"{scale!r} is no scale. Give a number other than 0, or "
                "{cross_section = ..., luminosity = ..., sum_of_weights = ...}."
            )
        return float(scale)

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        if bool(self.files) == (self.table is not None):
            raise HepmvaError("A sample needs either files or, in Python, a table.")
        if self.table is not None and (self.tree or self.friends):
            raise HepmvaError("An in-memory table has no tree or friends. Drop those keys.")
        return self


class Study(Settings):
    """What to read, what to train, and how to test it. docs/study-file.md describes every key.

    >>> study = Study(signal="hzz.root", background="zz.root", variables=["mZ1", "mZ2"])
    >>> study = Study(table=frame, target="energy", methods={"bdt": {"max_depth": 4}})
    >>> print(study.run())
    """

    title: str | None = None
    samples: Annotated[list[Sample], BeforeValidator(as_list)] = []
    signal: Any = Field(None, repr=False)
    background: Any = Field(None, repr=False)
    table: Any = Field(None, repr=False)
    test: Any = Field(None, repr=False)
    task: Task | None = None
    target: Expressions = []
    signal_class: Label | None = None
    baseline: Expressions = []
    variables: Expressions = []
    images: Expressions = []
    image_shape: list[Annotated[StrictInt, Field(ge=1)]] | None = Field(
        None, min_length=2, max_length=3
    )
    particles: Expressions = []
    max_particles: StrictInt | None = Field(None, ge=1, le=4096)
    hypothesis: str | None = Field(None, pattern=r"^[A-Za-z_]\w*$")
    decorrelate: Expression | list[Expression] | None = None
    categorical: Expressions = []
    transforms: Names = []
    spectators: Expressions = []
    references: dict[str, Expression] = {}
    projections: Annotated[list[Literal["pca", "autoencoder"]], BeforeValidator(as_list)] = []
    missing: Annotated[dict[str, Numbers], as_table_of(EVERY_VARIABLE)] = {}
    find_missing: bool = True
    cut: Expression | None = None
    weight: Expression | None = None
    balance: Literal["equal", "none"] = "equal"
    event: list[str] | Literal[False] | None = None
    folds: StrictInt | None = Field(None, ge=2, le=MOST_FOLDS)
    fold_expression: Expression | None = None
    holdout: float | None = Field(None, gt=0, lt=1)
    seed: StrictInt = Field(0, ge=0, lt=2**32)
    threads: StrictInt | None = Field(None, ge=1)
    scheduler: str | None = Field(None, min_length=1)
    tmva_output: bool = False
    methods: dict[str, Booking] = {}
    importance: Importance | None = None
    diagnosis: Diagnosis | None = None
    selection: Selection | None = None
    templates: Templates | None = None
    sculpting: Sculpting | None = None
    reweighting: Reweighting | None = None
    data: Collisions | None = None

    _file: Path | None = None

    if TYPE_CHECKING:

        def __init__(self, **settings: Any) -> None: ...

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Study":
        """Read a study file. Its relative paths start from its own folder."""
        from hepmva.study.file import read_study

        study = read_study(Path(path))
        study._file = Path(path).absolute()
        return study

    @property
    def file(self) -> Path | None:
        """The study file that this study was read from, if any."""
        return self._file

    def replace(self, **changes: Any) -> "Study":
        """Return a checked copy with these keys changed. A new way of testing replaces the old."""
        kept = {key: getattr(self, key) for key in self.model_fields_set}
        if changes.get("holdout") is not None or changes.get("test") is not None:
            kept |= {"folds": None, "fold_expression": None, "holdout": None}
        if changes.get("folds") is not None or changes.get("fold_expression") is not None:
            kept["holdout"] = None
        study = Study(**kept | changes)
        study._file = self._file
        return study

    def run(self, *, client: Any = None) -> "Result":
        """Train and judge every method, writing nothing. `hepmva.train` also writes the files.

        A Dask ``client`` takes the place of the key ``scheduler``.
        """
        from hepmva.study.preparing import checked_plan
        from hepmva.study.running import run_plan
        from hepmva.tasks import on_cluster

        with on_cluster(client or self.scheduler):
            return run_plan(checked_plan(self))

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthands(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """Turn ``signal``, ``background``, ``table`` and ``test`` into samples."""
        settings = dict(settings)
        samples = as_list(settings.get("samples", []))
        for key in _SHORTHANDS:
            given = settings.pop(key, None)
            role = {"class": key} if key in ("signal", "background") else {"test": key == "test"}
            for origin in [] if given is None else as_list(given):
                is_file = isinstance(origin, str | os.PathLike)
                samples.append({"files" if is_file else "table": origin, **role})
        return settings | {"samples": samples}

    @field_validator("methods", mode="before")
    @classmethod
    def _book_methods(cls, methods: Any) -> dict[str, Any]:
        return read_bookings(methods)

    @field_validator("event", mode="plain")
    @classmethod
    def _check_event(cls, event: Any) -> Any:
        if event is None or event is False or event == "false":
            return None if event is None else False
        parts = as_list(event)
        if parts and all(isinstance(part, str) and part.strip() for part in parts):
            return parts
        raise HepmvaError(f"{event!r} is no column. Name the event number, or give false for none.")

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if all(sample.test for sample in self.samples):
            raise HepmvaError(
                "There is nothing to train on. Give signal and background files, a table with a "
                "target, or a study file with [[samples]]."
            )
        classes = {sample.class_name for sample in self.samples}
        if self.target and classes != {None}:
            raise HepmvaError(
                "Both a target and samples with a class (such as signal and background) are given. "
                "Keep one of the two."
            )
        if self.is_unsupervised:
            return self
        if not self.target and None in classes:
            raise HepmvaError(
                "A sample has no class, and the study has no target. Name the column to predict "
                "(--target), or give every sample a class (--signal, --background)."
            )
        if not self.target and len(classes) < 2:
            raise HepmvaError(
                f"All samples are of class {classes.pop()!r}. Add a sample of another class."
            )
        spellings: dict[str, str] = {}
        for name in sorted(filter(None, classes)):
            if (other := spellings.setdefault(name.lower().strip(" ."), name)) != name:
                raise HepmvaError(
                    f"The classes {other!r} and {name!r} are nearly the same. Spell them alike, "
                    "or clearly apart."
                )
        return self

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        if self.baseline and len(self.baseline) != len(self.target):
            raise HepmvaError(
                f"There are {len(self.baseline)} baselines for {len(self.target)} targets. "
                "Give one for each target, in the same order."
            )
        if self.is_unsupervised:
            supervised = ("target", "signal_class", "references", "hypothesis", "decorrelate")
            for key in (*supervised, "folds", "fold_expression", "tmva_output"):
                if getattr(self, key):
                    raise HepmvaError(
                        f"{key} has no place in an unsupervised study, which has one model. "
                        f"Drop {key}, or name the column to predict (--target) and drop task."
                    )
        if not self.possible_tasks():
            raise HepmvaError(
                "The settings mix two tasks: samples with a class and signal_class belong to "
                "classification, several targets and baseline to regression. Check these and task."
            )
        return self

    @model_validator(mode="after")
    def _check_testing(self) -> Self:
        ways = {
            "folds": self.folds is not None or self.fold_expression is not None,
            "holdout": self.holdout is not None,
            "a test sample": self.has_test_sample,
        }
        if len(chosen := [way for way, given in ways.items() if given]) > 1:
            raise HepmvaError(f"Both {chosen[0]} and {chosen[1]} are given. Keep one way to test.")
        if self.fold_expression is not None and self.folds is None:
            raise HepmvaError("fold_expression needs folds, the number of folds that it gives.")
        return self

    @property
    def has_test_sample(self) -> bool:
        """Whether some samples are only for testing."""
        return any(sample.test for sample in self.samples)

    @property
    def is_unsupervised(self) -> bool:
        """Whether there is nothing to predict, or ``task`` says to ignore the samples' classes."""
        is_labelled = self.target or any(sample.class_name for sample in self.samples)
        return self.task == "unsupervised" or (self.task is None and not is_labelled)

    def possible_tasks(self) -> list[Task]:
        """Return the tasks that the settings allow. The target's values decide between two."""
        if self.is_unsupervised:
            return ["unsupervised"]
        allowed: dict[Task, bool] = {
            "classification": len(self.target) < 2 and not self.baseline,
            "regression": bool(self.target) and self.signal_class is None,
        }
        return [task for task, fits in allowed.items() if fits and self.task in (None, task)]
