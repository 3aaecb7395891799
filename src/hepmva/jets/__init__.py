"""Jet clustering, substructure and images, on awkward arrays. docs/jets.md is the manual.

Example:
    found = jets.cluster(particles, "antikt", R=1.0, min_pt=200)
    inside = jets.constituents(particles, found)
    jets.nsubjettiness(inside).tau21
"""

from hepmva.jets.clustering import cluster, constituents, exclusive_jets, history, momentum
from hepmva.jets.colour import pull, pull_angle
from hepmva.jets.correlations import energy_correlations
from hepmva.jets.features import describe
from hepmva.jets.grooming import soft_drop, trim
from hepmva.jets.imaging import image_mass, images
from hepmva.jets.subjettiness import nsubjettiness, splitting_scales

__all__ = [
    "cluster",
    "constituents",
    "describe",
    "energy_correlations",
    "exclusive_jets",
    "history",
    "image_mass",
    "images",
    "momentum",
    "nsubjettiness",
    "pull",
    "pull_angle",
    "soft_drop",
    "splitting_scales",
    "trim",
]
