"""Everything about a jet, as the columns of a table with one row per jet."""

from collections.abc import Iterable
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from hepmva.data.source import Arrays
from hepmva.jets.batch import Batch
from hepmva.jets.clustering import constituents, momentum
from hepmva.jets.colour import pull, pull_angle
from hepmva.jets.correlations import energy_correlations
from hepmva.jets.engine.kinematics import places_of, wrapped
from hepmva.jets.grooming import soft_drop, trim
from hepmva.jets.imaging import MOST_PIXELS, images
from hepmva.jets.lists import ParticleLists, as_array
from hepmva.jets.options import choice, radius, whole_number
from hepmva.jets.subjettiness import nsubjettiness, splitting_scales

GROOMERS = ("none", "trim", "softdrop")
# In units of R. With R = 1 they are the usual values of jet images.
_SUBJET_RADIUS, _IMAGE_WIDTH = 0.3, 2.5


def describe(
    inside: Any,
    R: float = 1.0,
    *,
    groom: str = "none",
    n_pixels: int = 25,
    n_jobs: int | None = None,
) -> Arrays:
    """Return the columns of `hepmva jets`, given each jet's constituents. docs/jets.md lists them.

    Args:
        R: the jets' radius, which sets the size of subjets and of the image.
        groom: "trim" or "softdrop" picks the constituents for shapes, lists and images.
        n_pixels: the image's height and width; 0 for no image.
    """
    R, groom = radius(R), choice("groom", groom, GROOMERS)
    n_pixels = whole_number("n_pixels", n_pixels, 0, MOST_PIXELS)
    inside = as_array(inside)
    while inside.ndim != 2:
        inside = ak.flatten(inside) if inside.ndim > 2 else inside[np.newaxis]
    whole = momentum(inside, n_jobs=n_jobs)
    trimmed = trim(inside, _SUBJET_RADIUS * R, n_jobs=n_jobs)
    dropped = soft_drop(inside, R=R, n_jobs=n_jobs)
    if groom != "none":
        inside = constituents(inside, trimmed if groom == "trim" else dropped)
    shapes = [
        nsubjettiness(inside, R=R, n_jobs=n_jobs),
        energy_correlations(inside, n_jobs=n_jobs)[["C2", "D2", "N2"]],
        splitting_scales(inside, n_jobs=n_jobs),
        pull(inside, n_jobs=n_jobs)[["pull"]],
    ]
    with np.errstate(all="ignore"):  # A jet along the beam has no finite eta.
        numbers = {"pt": whole.pt, "eta": whole.eta, "phi": whole.phi, "mass": whole.mass}
        numbers |= {"trimmed_mass": trimmed.mass, "softdrop_mass": dropped.mass}
    numbers |= {"z_g": dropped.z_g, "delta_R_g": dropped.delta_R}
    numbers |= {name: shape[name] for shape in shapes for name in shape.fields}
    numbers["pull_angle"] = pull_angle(inside, n_jobs=n_jobs)
    columns: Arrays = {name: ak.to_numpy(values) for name, values in numbers.items()}
    lists = ParticleLists(inside)
    columns["n_constituents"] = lists.counts.astype(np.int32)
    columns |= _particle_columns(lists, n_jobs)
    if n_pixels:
        sizes = n_pixels, _IMAGE_WIDTH * R / n_pixels
        pixels = images(inside, *sizes, subjet_R=_SUBJET_RADIUS * R, n_jobs=n_jobs)
        columns["image"] = ak.to_numpy(pixels).astype(np.float32)
    return columns


def _particle_columns(lists: ParticleLists, n_jobs: int | None) -> Arrays:
    def work(batch: Batch) -> Iterable[NDArray]:
        jet = np.repeat(np.arange(len(batch)), batch.counts)
        _, axis_y, axis_phi = places_of(batch.totals())[:, jet]
        pt, y, phi = batch.places[:, np.lexsort((-batch.places[0], jet))]
        return np.array([pt, y - axis_y, wrapped(phi - axis_phi)], np.float32)

    names = "Particle_pt", "Particle_dy", "Particle_dphi"
    columns = zip(names, lists.map(work, n_jobs), strict=True)
    return {name: ak.unflatten(values, lists.counts) for name, values in columns}
