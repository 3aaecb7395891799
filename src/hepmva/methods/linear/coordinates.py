"""Coordinate descent, for fits with an L1 penalty."""

import numpy as np

from hepmva.compute.jit import lean_kernel
from hepmva.models.form import Floats


@lean_kernel
def descend_coordinates(
    curvature: Floats,
    gradient: Floats,
    l1: Floats,
    enough: float,
    most_sweeps: int,
    solution: Floats,
) -> None:
    """Minimise a quadratic plus ``Σ l1·|b|``, in place, until a sweep gains ``enough`` or less."""
    gained = 0.0
    for _ in range(most_sweeps):
        gain = 0.0
        for place in range(len(solution)):
            bend = curvature[place, place]
            pull = bend * solution[place] - gradient[place]
            change = np.sign(pull) * max(abs(pull) - l1[place], 0) / bend - solution[place]
            if change != 0 and bend > 0:
                solution[place] += change
                gain += bend * change * change
                for other in range(len(solution)):
                    gradient[other] += curvature[place, other] * change
        gained += gain
        if gain <= max(enough, 1e-16 * gained):
            break
