"""What the report shows of images and particle lists, in place of their many variables."""

import numpy as np
from numpy.typing import NDArray

from hepmva.models.layout import Block
from hepmva.pictures import Curves, Images, Picture, Series
from hepmva.study.judging.histograms import is_peaked, plot_edges, shape
from hepmva.study.outcome import Outcome

_MOST_CLASSES = 20
_MOST_ROWS = 20_000
_N_BINS = 30


def block_pictures(outcome: Outcome, groups: dict[str, NDArray]) -> list[Picture]:
    """Return each class's mean image, and the distributions of the particles' features."""
    shown = list(groups.items())[:_MOST_CLASSES]
    samples = {name: rows[:: -(-len(rows) // _MOST_ROWS)] for name, rows in shown if len(rows)}
    draw = {"image": _mean_images, "particles": _features}
    return [one for block in outcome.blocks for one in draw[block.kind](outcome, block, samples)]


def _mean_images(outcome: Outcome, block: Block, samples: dict[str, NDArray]) -> list[Picture]:
    def mean(rows: NDArray, pixels: NDArray) -> NDArray:
        values = np.nan_to_num(outcome.X[np.ix_(rows, pixels.ravel())], posinf=0, neginf=0)
        weights = outcome.weights[rows]
        return (weights @ values / weights.sum()).reshape(pixels.shape)

    channels = list(block.columns.transpose(2, 0, 1))
    names = block.names
    if len(names) != len(channels):
        names = tuple(f"channel {number + 1}" for number in range(len(channels)))
    return [
        Images(
            title=f"Input {name}",
            caption="The mean image, with physical weights.",
            values=[mean(rows, pixels) for rows in samples.values()],
            labels=list(samples),
            value_label="Mean pixel value",
            log_values=True,
        )
        for name, pixels in zip(names[:8], channels, strict=False)
    ]


def _features(outcome: Outcome, block: Block, samples: dict[str, NDArray]) -> list[Picture]:
    def histogram(name: str, values: list[NDArray], caption: str) -> Curves:
        edges = plot_edges((one.ravel() for one in values), _N_BINS)
        shapes = [
            shape(one.ravel(), np.repeat(outcome.weights[rows], one.shape[1]), edges)[0]
            for one, rows in zip(values, samples.values(), strict=True)
        ]
        style = "filled" if len(shapes) <= 2 else "steps"
        return Curves(
            title=f"Input {name}",
            caption=caption,
            x_label=name,
            y_label="Fraction",
            series=[Series(g, edges, y, style) for g, y in zip(samples, shapes, strict=True)],  # type: ignore[arg-type]
            log_y=is_peaked(shapes),
        )

    lists = [outcome.X[rows][:, block.columns] for rows in samples.values()]
    counts = [(~np.isnan(one)).any(axis=2).sum(axis=1, keepdims=True) for one in lists]
    limit = f"Only the first {len(block.columns)} of a list are used; max_particles sets this."
    return [
        histogram("number of particles", [one.astype(np.float64) for one in counts], limit),
        *(
            histogram(name, [one[:, :, k] for one in lists], "One entry per particle.")
            for k, name in enumerate(block.names)
        ),
    ]
