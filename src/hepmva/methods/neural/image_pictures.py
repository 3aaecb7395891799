"""What a convolutional network has learned, as pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.events import Events
from hepmva.models.form import Floats
from hepmva.models.network import Branch, Convolution
from hepmva.models.network.layers import outputs
from hepmva.pictures import Images, Picture

_MOST_EVENTS = 2000
_MOST_PANELS = 15
_TOP_SHARE = 0.02


@dataclass(frozen=True)
class ImagePictures:
    """Pictures that still lack the names of the classes, which a study gives after training."""

    of_layers: list[Images]
    correlations: Images

    def __call__(self, classes: Sequence[str]) -> list[Picture]:
        labels = classes[:_MOST_PANELS] if len(classes) > 2 else self.correlations.labels
        return [*self.of_layers, replace(self.correlations, labels=labels)]


def image_pictures(events: Events, form: Any, block: NDArray) -> ImagePictures:
    """Look into ``form``, a preparation and a network, with some of its training events."""
    events = events.take(np.random.default_rng(0).permutation(len(events))[:_MOST_EVENTS])
    preparation, network = form.steps
    prepared = preparation.predict(events.X, 1)
    images = np.nan_to_num(events.X[:, block], posinf=0, neginf=0).sum(axis=3, dtype=np.float64)
    units = outputs(network.layers[:-1], prepared, 1)
    scores = replace(network, n_inputs=units.shape[1], layers=network.layers[-1:]).predict(units, 1)
    depth = next(k for k, layer in enumerate(network.layers) if isinstance(layer, Branch))
    convolution = network.layers[depth].layers[0]
    example = prepared[:1] if depth == 0 else outputs(network.layers[:depth], prepared[:1], 1)
    importance = units.std(axis=0) * np.abs(network.layers[-1].weights).sum(axis=1)
    of_layers = [
        _filters(convolution),
        _convolved(convolution, example[:, : block.size]),
        _favourites(images, units, np.argsort(-importance)[:_MOST_PANELS]),
    ]
    return ImagePictures(of_layers, pixel_correlations(images, scores, events.weights))


def _filters(layer: Convolution) -> Images:
    filters = layer.filters.sum(axis=2).transpose(2, 0, 1)[:_MOST_PANELS]
    return Images(
        title="Filters of the first layer",
        caption="Each is a small pattern that the network looks for all over the image, here "
        "summed over channels.",
        values=filters,
        labels=[f"filter {number + 1}" for number in range(len(filters))],
        value_label="Weight",
    )


def _convolved(layer: Convolution, image: Floats) -> Images:
    maps = layer.predict(image, 1).reshape(layer.output_shape).transpose(2, 0, 1)
    original = image.reshape(layer.height, layer.width, -1).sum(axis=2)
    maps = maps[: _MOST_PANELS - 1]
    return Images(
        title="One image, convolved",
        caption="A training image after scaling, and where in it each filter responds.",
        values=[original, *maps],
        labels=["image", *(f"filter {number + 1}" for number in range(len(maps)))],
        value_label="Response",
    )


def _favourites(images: Floats, units: Floats, shown: NDArray) -> Images:
    count = max(round(_TOP_SHARE * len(images)), min(5, len(images)))
    return Images(
        title="Images that most activate a unit",
        caption=f"For the units of the last hidden layer that move the score most: the mean of the "
        f"{count} training images to which each responds most strongly.",
        values=[images[np.argsort(-units[:, unit])[:count]].mean(axis=0) for unit in shown],
        labels=[f"unit {unit + 1}" for unit in shown],
        value_label="Pixel value",
        log_values=True,
    )


def pixel_correlations(images: NDArray, scores: NDArray, weights: NDArray) -> Images:
    """Return the correlation of each pixel of ``(events, height, width)`` with each score."""
    shares = weights / (weights.sum() or 1)
    pixels, scores = images.reshape(len(images), -1), scores.reshape(len(images), -1)
    pixels, scores = (part - shares @ part for part in (pixels, scores[:, :_MOST_PANELS]))
    variances = np.outer(shares @ np.square(scores), shares @ np.square(pixels))
    correlations = (
        (scores.T * shares) @ pixels / np.sqrt(np.where(variances > 0, variances, np.inf))
    )
    return Images(
        title="Each pixel's correlation with the output",
        caption="Where intensity raises the score (red), and where it lowers it (blue).",
        values=np.clip(correlations, -1, 1).reshape(-1, *images.shape[1:]),
        labels=[f"target {k + 1}" for k in range(len(correlations))]
        if len(correlations) > 1
        else (),
        value_label="Linear correlation",
    )
