"""``hepmva train`` and ``hepmva init``, whose flags are keys of the study."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option

from hepmva.cli.stopping import stoppable
from hepmva.errors import HepmvaError

if TYPE_CHECKING:
    from hepmva.study import Study

TRAIN_HELP = """Train and judge methods, and write their models and a report.

\b
  hepmva train study.toml --out DIR
  hepmva train --signal FILE[:TREE] --background FILE[:TREE] --out DIR
  hepmva train TABLE --target COLUMN --out DIR
  hepmva train TABLE --out DIR       (no target: components and clusters)

Flags marked * can be repeated. Beside a study file, flags replace its keys.
"""
INIT_HELP = """Write a commented study file, to edit and then train.

Takes the same flags as train, and reads the samples to fill in the defaults.
"""
SOME_METHODS_FAILED = 3

Texts = list[str] | None


def _option(metavar: str, meaning: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=meaning, show_default=False)


def train_or_init(
    context: Context,
    files: Annotated[
        Texts, Argument(metavar="STUDY.toml|TABLE", help="A study file, or tables.")
    ] = None,
    signal: Annotated[Texts, _option("FILE[:TREE]", "* Signal events. Quote a pattern.")] = None,
    background: Annotated[Texts, _option("FILE[:TREE]", "* Background events.")] = None,
    target: Annotated[Texts, _option("COLUMN", "* The class label or quantity to predict.")] = None,
    variables: Annotated[
        Texts, _option("EXPR", "* An input.  [default: every suitable column]", "--variable")
    ] = None,
    images: Annotated[Texts, _option("COLUMN", "* An image, or one channel.", "--image")] = None,
    particles: Annotated[
        Texts, _option("EXPR", "* A feature of a list of particles.", "--particle")
    ] = None,
    max_particles: Annotated[int | None, _option("N", "Use a list's leading N.")] = None,
    hypothesis: Annotated[
        str | None, _option("COLUMN", "The signal's true mass, for a parameterised model.")
    ] = None,
    decorrelate: Annotated[
        str | None, _option("EXPR", "Make networks' scores independent of this.")
    ] = None,
    spectators: Annotated[Texts, _option("EXPR", "* Shown, not trained on.", "--spectator")] = None,
    methods: Annotated[
        Texts, _option("NAME", "* Or TMVA's TYPE:OPTIONS.  [default: bdt, and fisher]", "--method")
    ] = None,
    transforms: Annotated[
        Texts, _option("NAME", "* Before each method, such as decorrelate.", "--transform")
    ] = None,
    weight: Annotated[str | None, _option("EXPR", "The event weight.")] = None,
    cut: Annotated[str | None, _option("EXPR", "Use only the rows that pass.")] = None,
    event: Annotated[
        str | None, _option("COLUMN", "The event number.  [default: found by name]")
    ] = None,
    folds: Annotated[int | None, _option("K", "The number of folds.  [default: 5]")] = None,
    holdout: Annotated[float | None, _option("FRACTION", "Test on this share instead.")] = None,
    test: Annotated[Texts, _option("TABLE", "* Test on this table instead.")] = None,
    task: Annotated[
        str | None,
        _option("NAME", "classification, regression or unsupervised.  [default: by the target]"),
    ] = None,
    signal_class: Annotated[str | None, _option("LABEL", "The class that scores high.")] = None,
    baseline: Annotated[Texts, _option("EXPR", "* A target's estimate before correction.")] = None,
    categorical: Annotated[Texts, _option("NAME", "* A variable with no order.")] = None,
    missing: Annotated[list[float] | None, _option("VALUE", "* A value meaning missing.")] = None,
    balance: Annotated[
        str | None, _option("HOW", "Class weights in training: equal or none.  [default: equal]")
    ] = None,
    title: Annotated[str | None, _option("TEXT", "The heading of the report.")] = None,
    tmva_output: Annotated[
        bool | None, Option("--tmva-output", help="Also write TrainTree and TestTree.")
    ] = None,
    seed: Annotated[int | None, _option("N", "[default: 0]")] = None,
    threads: Annotated[int | None, _option("N", "[default: all CPUs]")] = None,
    scheduler: Annotated[str | None, _option("ADDRESS", "Work on this Dask cluster.")] = None,
    out: Annotated[
        Path | None, _option("PATH", "train: a folder [default: out]; init: a file [study.toml]")
    ] = None,
) -> None:
    keys = {
        key: value
        for key, value in context.params.items()
        if key not in ("files", "out") and value not in (None, (), [])
    }
    study = _study(files or [], keys)
    if context.info_name == "train":
        train_and_print(study, out or Path("out"))
    else:
        from hepmva.progress import shown
        from hepmva.workflow import init

        with shown():
            path = init(study, out or Path("study.toml"))
        print(f"Wrote {path}. Edit it, then run: hepmva train {path}")


def train_and_print(study: "Study", folder: Path) -> None:
    """Train with progress bars, and end with the table of results."""
    from hepmva.progress import shown
    from hepmva.workflow import train

    with stoppable("Run the same command again to resume."), shown():
        result = train(study, folder)
    print(result)
    if result.failures:
        print(f"Error: Not trained: {', '.join(result.failures)}.", file=sys.stderr)
        raise Exit(SOME_METHODS_FAILED)


def _study(files: list[str], keys: dict[str, Any]) -> "Study":
    from hepmva.study import Study

    if any(file.lower().endswith(".toml") for file in files):
        if len(files) > 1 or {"signal", "background"} & set(keys):
            raise HepmvaError("A study file names its own samples. Give it alone, or edit it.")
        return Study.load(files[0]).replace(**keys)
    if files and {"signal", "background"} & set(keys):
        raise HepmvaError(
            f"{files[0]} belongs to no flag. Repeat the flag for each file or variable, or put a "
            "pattern in quotes: --background 'zz_*.root'."
        )
    return Study(table=files, **keys)
