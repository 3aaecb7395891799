"""What the kernel methods show in a report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hepmva.methods.events import Events
from hepmva.models.form import Floats
from hepmva.pictures import Bars, Curves, Picture, Series

_N_BINS = 40
_MOST_BARS = 25


def margin_picture(margins: Floats, signs: Floats, events: Events, classes: Any) -> Picture:
    """Draw the margins of unseen events, for the classes on either side."""
    names = classes if len(classes) == 2 else ("Other classes", "Own class")
    weights = np.broadcast_to(events.weights[:, None], margins.shape)
    sides = zip(names, (signs < 0, signs > 0), strict=True)
    return Curves(
        title="Margins",
        caption="The machine's value, before calibration, for training events that it was not "
        "fitted to. It aims at −1 or less on one side and +1 or more on the other; events that "
        "fall short become support vectors. The end bins hold the overflow.",
        x_label="Margin",
        y_label="Share of the weight",
        series=[_histogram(str(name), margins[side], weights[side], 3) for name, side in sides],
        mark_x=0.0,
    )


def residual_picture(residuals: Floats, weights: Floats, epsilon: float) -> Picture:
    """Draw standardised residuals, split at the tube's edge."""
    weights = np.broadcast_to(weights[:, None], residuals.shape)
    reach = max(np.quantile(np.abs(residuals), 0.99), 2 * epsilon, 1e-6)
    histogram = _histogram("Training events", residuals, weights, reach)
    top = float(np.max(histogram.y))
    tube = Series("±ε", np.array([-1, -1, 1, 1]) * epsilon, [0, top, top, 0], "dashed")
    return Curves(
        title="Residuals and the tube",
        caption="Training events inside the tube cost nothing. The others are support vectors. "
        "The end bins hold the overflow.",
        x_label="Residual / the target's standard deviation",
        y_label="Share of the weight",
        series=[histogram, tube],
    )


def search_picture(losses: Mapping[float, float], chosen: float, measure: str) -> Picture:
    """Draw the held-out loss at each gamma that was tried."""
    gammas = sorted(losses)
    return Curves(
        title="Choice of the kernel's width",
        caption="The loss on held-out training events. A larger γ follows finer detail, and "
        "more noise. The line marks the choice.",
        x_label="γ",
        y_label=measure,
        series=[Series("", gammas, [losses[gamma] for gamma in gammas])],
        log_x=True,
        mark_x=chosen,
    )


def relevance_picture(names: Sequence[str], length_scales: Floats) -> Picture:
    """Draw the inverse length scales of a Gaussian process."""
    shortest = np.argsort(length_scales, kind="stable")[:_MOST_BARS]
    return Bars(
        title="Relevance of the inputs",
        caption="How fast the fitted function may change along each input. It hardly depends "
        "on inputs near zero.",
        labels=[names[column] for column in shortest],
        values=1 / length_scales[shortest],
        value_label="Standard deviation / length scale",
    )


def _histogram(label: str, values: Floats, weights: Floats, reach: float) -> Series:
    clipped = np.clip(values, -reach, reach)
    sums, edges = np.histogram(clipped, _N_BINS, (-reach, reach), weights=weights)
    return Series(label, edges, sums / (sums.sum() or 1), "steps")
