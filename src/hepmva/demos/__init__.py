"""Shipped studies that run end to end. Importing this loads nothing heavy."""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from hepmva.errors import HepmvaError, suggest

if TYPE_CHECKING:
    from hepmva.study.result import Result
    from hepmva.study.schema import Study

DEFAULT_DEMO = "hzz4l"

# Each name is a module here, with ``write_input(path)`` and ``study(path)``. One that is more
# than that study also has ``train(study, folder)``.
DEMOS = {
    "hzz4l": "Higgs to four leptons against ZZ, from Pythia events with jagged leptons",
    "gaussians": "two Gaussian classes, with each method compared with the exact optimum",
    "calorimeter": "energy regression in a non-compensating calorimeter, against the raw sum",
    "digits": "ten classes of images with a CNN, and their PCA and autoencoder projections",
    "function": "a curve and its error band, from a Bayesian neural network",
    "jets": "boosted W against QCD jets: substructure, images and particle lists",
    "showers": "14 correlated targets: joint models against 14 separate ones",
}


def demo_study(name: str, folder: str | os.PathLike[str]) -> "Study":
    """Write the demo's input to ``folder/<name>.root``, and return its study, not yet run."""
    from hepmva.demos.files import place_input

    if name not in DEMOS:
        raise HepmvaError(f"There is no demo {name!r}. {suggest(name, DEMOS)}")
    demo = import_module(f"hepmva.demos.{name}")
    path = Path(folder).absolute() / f"{name}.root"
    place_input(demo.write_input, path)
    return demo.study(path)


def run_demo(name: str, folder: str | os.PathLike[str], threads: int | None = None) -> "Result":
    """Run a demo, and write its input, models and report into ``folder``."""
    from hepmva import workflow

    study = demo_study(name, folder).replace(threads=threads)
    train = getattr(import_module(f"hepmva.demos.{name}"), "train", workflow.train)
    return train(study, Path(folder))
