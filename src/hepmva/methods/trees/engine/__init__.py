"""The one tree engine: inputs are binned, rows carry integer sums, and a `Grower` finds trees."""

from hepmva.methods.trees.engine.binning import Bins, bin_inputs
from hepmva.methods.trees.engine.grower import Grower
from hepmva.methods.trees.engine.state import Criterion, Rules
from hepmva.methods.trees.engine.tree import Tree, join_forests, to_forest

__all__ = [
    "Bins",
    "Criterion",
    "Grower",
    "Rules",
    "Tree",
    "bin_inputs",
    "join_forests",
    "to_forest",
]
