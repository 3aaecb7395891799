"""A Gaussian fitted to each class: what the Fisher and quadratic discriminants share."""

import numpy as np

from hepmva.methods.events import Events
from hepmva.methods.moments import cancelled_variable
from hepmva.models.form import Floats
from hepmva.models.preparation import NUMBER, Preparation

# In standardised units. Collinear inputs stay harmless, and a direction in which the classes
# differ but do not vary still separates them, which a pseudo-inverse would lose.
LEAST_VARIANCE = 1e-9


def check_variances(
    covariance: Floats, preparation: Preparation, events: Events, where: str
) -> None:
    """Refuse a covariance of prepared columns in which a number has a negative variance."""
    negative = (preparation.roles == NUMBER) & (np.diag(covariance) < -LEAST_VARIANCE)
    if negative.any():
        name = events.name(preparation.sources[negative.argmax()])
        raise cancelled_variable(name, "a negative variance", where)


def principal_axes(covariance: Floats) -> tuple[Floats, Floats]:
    """Return positive variances and, as columns, their directions.

    Signed weights can leave a thin direction with a negative variance. Its size then says how
    well that variance is known, and stands in for it.
    """
    variances, axes = np.linalg.eigh(covariance)
    return np.maximum(np.abs(variances), LEAST_VARIANCE), axes


def shrunk(covariance: Floats, amount: float) -> Floats:
    """Move a covariance towards its own diagonal: correlations shrink, and widths stay."""
    return (1 - amount) * covariance + amount * np.diag(np.diag(covariance))
