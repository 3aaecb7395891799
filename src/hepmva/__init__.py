"""Multivariate analysis for particle physics: from ROOT files to a judged, deployable model.

Names are imported on first use, so that the command line starts at once and applying a model
never loads a training library.
"""

from hepmva.lazy import lazy_names
from hepmva.methods.registry import ESTIMATOR_MODULES

__version__ = "0.1.0"

_MODULE_OF = ESTIMATOR_MODULES | {
    "Calibrated": "hepmva.methods.calibrated",
    "Categories": "hepmva.methods.categories",
    "Decorrelated": "hepmva.methods.decorrelated",
    "HepmvaError": "hepmva.errors",
    "Model": "hepmva.deploy",
    "Reweighter": "hepmva.methods.reweighting",
    "Study": "hepmva.study",
    "Transformed": "hepmva.methods.transforms.transformed",
    "Tuned": "hepmva.diagnostics.tuning.estimator",
    "apply": "hepmva.study.apply",
    "book_tmva": "hepmva.methods.tmva",
    "diagnostics": "hepmva.diagnostics",
    "jets": "hepmva.jets",
    "load": "hepmva.deploy",
    "metrics": "hepmva.metrics",
    "on_cluster": "hepmva.tasks",
    "save": "hepmva.deploy",
    "sharded_over": "hepmva.methods.trees.boosting.cluster",
    "train": "hepmva.workflow",
}
__all__ = list(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)


def __dir__() -> list[str]:
    return sorted(__all__)
