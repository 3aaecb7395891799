"""Multivariate analysis for particle physics: from ROOT files to a judged, deployable model.

Names are imported on first use, so that the command line starts at once and applying a model
never loads a training library.
"""

from importlib import import_module
from typing import Any

from hepmva.methods.registry import ESTIMATOR_MODULES

__version__ = "0.1.0"

_SUBPACKAGES = (
    "diagnostics",
    "jets",
    "metrics",
)
_MODULE_OF = ESTIMATOR_MODULES | {
    "book_tmva": "hepmva.methods.tmva",
    "Categories": "hepmva.methods.categories",
    "HepmvaError": "hepmva.errors",
    "Model": "hepmva.deploy",
    "apply": "hepmva.study.apply",
    "load": "hepmva.deploy",
    "save": "hepmva.deploy",
    "sharded_over": "hepmva.methods.trees.boosting.cluster",
    "Study": "hepmva.study",
    "Transformed": "hepmva.methods.transforms.transformed",
    "train": "hepmva.workflow",
}
__all__ = [*_SUBPACKAGES, *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"hepmva.{name}")
    if name in _MODULE_OF:
        return getattr(import_module(_MODULE_OF[name]), name)
    raise AttributeError(f"module 'hepmva' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
