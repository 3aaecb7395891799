"""Targets as trees see them."""

import numpy as np

from hepmva.models.form import Floats


def centre_and_width(targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return each target's weighted mean, and a positive width. NaN targets are left out.

    The width only sets a scale, so it may ignore the weights' signs.
    """
    centres, widths = np.zeros((2, targets.shape[1]))
    for column, values in enumerate(targets.T):
        known = slice(None) if not np.isnan(values).any() else ~np.isnan(values)
        values, known_weights = values[known], weights[known]
        if known_weights.sum() > 0:
            centres[column] = values[0] + np.average(values - values[0], weights=known_weights)
            spread = np.average(np.square(values - centres[column]), weights=np.abs(known_weights))
            widths[column] = np.sqrt(spread)
    return centres, np.where(widths > 0, widths, 1.0)
