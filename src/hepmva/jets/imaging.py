"""Jets as pictures of pt in rapidity and azimuth."""

import math
from collections.abc import Iterable
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.compute.jit import lean_kernel, part
from hepmva.errors import HepmvaError
from hepmva.jets.batch import Batch, ratio
from hepmva.jets.engine.kinematics import Floats, places_of, pt2_of, turn, wrapped
from hepmva.jets.engine.sequence import BEAM, History, Integers
from hepmva.jets.lists import ParticleLists
from hepmva.jets.options import choice, number, rule_for, whole_number

MOST_PIXELS = 256


def images(
    constituents: Any,
    n_pixels: int = 25,
    pixel_size: float = 0.1,
    *,
    center: str = "subjet",
    rotate: bool = True,
    flip: bool = True,
    normalize: bool = False,
    subjet_R: float = 0.3,
    min_fraction: float = 0.05,
    n_jobs: int | None = None,
) -> ak.Array:
    """Return per jet ``image[row, column]``: the pt in each square of azimuth and rapidity.

    Particles are moved before they are binned. Those outside the image are lost.

    Args:
        n_pixels: the height and the width.
        pixel_size: a pixel's side.
        center: on the leading "subjet", or on the "jet" axis.
        rotate: whether to turn the second subjet to below the first, towards row 0. Without a
            second subjet, the longer tail of the principal axis points there.
        flip: whether to mirror the image so that its right half has more pt.
        normalize: whether to scale the squares to a sum of 1, which destroys the jet's mass.
        subjet_R: the radius of the kt subjets.
        min_fraction: the share of the jet's pt that a second subjet needs.
    """
    n_pixels = whole_number("n_pixels", n_pixels, 1, MOST_PIXELS)
    pixel_size = number("pixel_size", pixel_size, 1e-6, 100)
    on_subjet = choice("center", center, ("subjet", "jet")) == "subjet"
    rule = rule_for("kt", number("subjet_R", subjet_R, 1e-6, 1000))
    min_fraction = number("min_fraction", min_fraction, 0, 1)
    lists = ParticleLists(constituents)
    all_pixels = np.zeros((len(lists), n_pixels, n_pixels))

    def work(batch: Batch) -> Iterable[NDArray]:
        centres, downwards = places_of(batch.totals()), np.full((2, len(batch)), np.nan)
        if on_subjet or rotate:
            _find_leading_two(batch.merge(rule), subjets := np.zeros((2, 4, len(batch))))
            first, second = map(places_of, subjets)
            has_two = second[0] > min_fraction * centres[0]
            apart = second[1] - first[1], wrapped(second[2] - first[2])
            downwards[:] = np.where(has_two, apart, np.nan)
            centres = first if on_subjet else centres
        if not rotate:
            downwards[:] = [[0], [-1]]
        pixels = all_pixels[batch.rows]
        _paint(batch.places, batch.offsets, centres, downwards, pixel_size, bool(flip), pixels)
        if normalize:
            lengths = np.sqrt(np.einsum("jrc,jrc->j", pixels, pixels))
            pixels *= np.nan_to_num(ratio(1.0, lengths))[:, None, None]
        return ()

    lists.map(work, n_jobs)
    return lists.nest(all_pixels)


def image_mass(images: ArrayLike, pixel_size: float = 0.1) -> Floats:
    """Return the mass of each image ``(..., rows, columns)``, with pixels as massless particles."""
    pixels, pixel_size = np.asarray(images, float), number("pixel_size", pixel_size, 1e-6, 100)
    if pixels.ndim < 2:
        raise HepmvaError("Images need rows and columns. Reshape flat lists of pixels first.")
    phi, y = ((np.arange(n) - (n - 1) / 2) * pixel_size for n in pixels.shape[-2:])
    by_row, by_column = pixels.sum(axis=-1), pixels.sum(axis=-2)
    transverse2 = (by_column @ np.exp(y)) * (by_column @ np.exp(-y))
    return np.sqrt(np.maximum(transverse2 - abs(by_row @ np.exp(1j * phi)) ** 2, 0))


@lean_kernel
def _find_leading_two(history: History, momenta: Floats) -> None:
    """Fill ``momenta[rank, component, jet]``, which stays 0 where there is no such subjet."""
    for jet in range(momenta.shape[2]):
        start, stop = history.offsets[jet], history.offsets[jet + 1]
        results = history.nodes[start + stop : 2 * stop]
        first = second = (0.0, -1)
        for step in range(stop - start):
            if history.parents[start + step, 1] == BEAM:
                subjet = pt2_of(results, step), step
                if subjet[0] > first[0]:
                    first, second = subjet, first
                elif subjet[0] > second[0]:
                    second = subjet
        for rank, (_, step) in enumerate((first, second)):
            for component in range(4 if step >= 0 else 0):
                momenta[rank, component, jet] = results[step, component]


@lean_kernel
def _paint(
    places: Floats,
    offsets: Integers,
    centres: Floats,
    downwards: Floats,
    pixel_size: float,
    flip: bool,
    pixels: Floats,
) -> None:
    size = pixels.shape[1]
    for jet in range(len(pixels)):
        start, stop = offsets[jet], offsets[jet + 1]
        pt, y, phi = places[0][start:stop], places[1][start:stop], places[2][start:stop]
        centre_y, centre_phi = centres[1, jet], centres[2, jet]
        down_y, down_phi = downwards[0, jet], downwards[1, jet]
        if math.isnan(down_y):
            down_y, down_phi = _principal_axis(pt, y, phi, centre_y, centre_phi)
        length = math.sqrt(down_y**2 + down_phi**2) * pixel_size
        sine, cosine, surplus = down_y / length, -down_phi / length, 0.0
        for particle in range(len(pt)):
            dy, dphi = y[particle] - centre_y, turn(centre_phi, phi[particle])
            column = cosine * dy + sine * dphi + size / 2
            row = cosine * dphi - sine * dy + size / 2
            if 0 <= column < size and 0 <= row < size:
                pixels[jet, int(row), int(column)] += pt[particle]
                surplus += pt[particle] * np.sign(2 * int(column) + 1 - size)
        for line in range(size if flip and surplus < 0 else 0):
            values = pixels[jet, line]
            for left in range(size // 2):
                values[left], values[-1 - left] = values[-1 - left], values[left]


@part
def _principal_axis(
    pt: Floats, y: Floats, phi: Floats, centre_y: float, centre_phi: float
) -> tuple[float, float]:
    difference = product = skew = 0.0
    for particle in range(len(pt)):
        dy, dphi = y[particle] - centre_y, turn(centre_phi, phi[particle])
        difference += pt[particle] * (dy * dy - dphi * dphi)
        product += pt[particle] * dy * dphi
    angle = 0.5 * math.atan2(2 * product, difference)
    cosine, sine = math.cos(angle), math.sin(angle)
    for particle in range(len(pt)):
        along = cosine * (y[particle] - centre_y) + sine * turn(centre_phi, phi[particle])
        skew += pt[particle] * along**3
    return (cosine, sine) if skew >= 0 else (-cosine, -sine)
