"""The fixed steps before a network: finite inputs of order one, in the order that layers want."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hepmva.data import spill
from hepmva.methods.events import Events
from hepmva.methods.excerpt import is_on_disk
from hepmva.methods.neural.blueprint import Layers
from hepmva.methods.neural.lessons import Singles
from hepmva.methods.preparation import fit_preparation
from hepmva.models.blocks import in_blocks
from hepmva.models.form import Floats, Inputs
from hepmva.models.network import Scaling
from hepmva.models.network.layers import outputs
from hepmva.models.preparation import IS_MISSING, NUMBER, Preparation

_SAMPLED_ROWS = 20_000
_NORMAL_QUARTILE_RANGE = 1.349


@dataclass(frozen=True)
class Front:
    """A `Preparation`, and the layers after it that training leaves alone."""

    preparation: Preparation
    layers: Layers

    def apply(self, X: Inputs, n_jobs: int | None = None) -> Singles:
        def of_block(block: Inputs) -> Singles:
            prepared = self.preparation.predict(block, 1)
            return (outputs(self.layers, prepared, 1) if self.layers else prepared).astype("f4")

        def of_rows(rows: slice) -> Singles:
            return in_blocks(of_block, X[rows], n_jobs)

        return spill.built(of_rows, len(X), X.shape[1] * X.dtype.itemsize, is_on_disk(X))


def fit_front(events: Events, scaling: str, block: NDArray | None = None) -> Front:
    """Return the front for these events.

    Args:
        scaling: "standard", or "robust": by median and quartiles, with logarithmic tails.
        block: the columns of an image ``(height, width, channels)`` or of a padded list
            ``(slots, features)``. They come first, and each channel or feature has one scale.
    """
    n_columns = events.X.shape[1]
    parts = [] if block is None else [_of_block(events.X, block, scaling)]
    plain = np.setdiff1d(np.arange(n_columns), () if block is None else block)
    if len(plain):
        parts.append(_of_plain(events, plain, scaling))
    arrays = (np.concatenate(of_parts) for of_parts in zip(*parts, strict=True))
    preparation = Preparation(n_columns, *arrays)
    size = preparation.n_outputs
    tails = Scaling(size, np.ones(size), np.zeros(size), "soft_log")
    return Front(preparation, (tails,) if scaling == "robust" else ())


def _of_plain(events: Events, columns: NDArray, scaling: str) -> tuple[NDArray, ...]:
    if len(columns) < events.X.shape[1]:
        names = tuple(map(events.name, columns))
        categorical = events.categorical[columns]
        events = replace(events, X=events.X[:, columns], categorical=categorical, names=names)
    usual = fit_preparation(events)
    centres, factors = usual.centres.copy(), usual.factors.copy()
    if scaling == "robust":
        sample = _sample(events.X)
        for output in np.flatnonzero((usual.roles == NUMBER) & (factors > 0)):
            centre, width = _median_and_width(sample[:, usual.sources[output]])
            if width > 0:
                centres[output], factors[output] = centre, 1 / width
    return columns[usual.sources], usual.roles, centres, factors, usual.lows, usual.highs


def _of_block(X: Inputs, block: NDArray, scaling: str) -> tuple[NDArray, ...]:
    is_image = block.ndim == 3
    sample = _sample(X)[:, block.reshape(-1, block.shape[-1])]
    scales = np.array(
        [_block_scale(sample[:, :, k], is_image, scaling) for k in range(block.shape[-1])]
    )
    roles = np.full(block.shape[-1], NUMBER)
    if not is_image:  # Each slot's flags follow its numbers.
        block, scales = np.tile(block, 2), np.tile(scales, (2, 1))
        roles = np.append(roles, np.full(len(roles), IS_MISSING))
    repeated = (np.resize(array, block.size) for array in (roles, *scales.T))
    return (block.ravel(), *repeated)


def _block_scale(values: NDArray, is_image: bool, scaling: str) -> tuple[float, ...]:
    """Return the centre, factor, lowest and highest value of a channel or a particle's feature."""
    finite: Floats = values[np.isfinite(values)].astype(np.float64)
    if len(finite) == 0 or finite.min() == finite.max():
        return 0.0, 0.0, 0.0, 0.0
    centre, width = finite.mean(), finite.std()
    if is_image:
        centre = np.median(finite)  # In a sparse image, empty pixels stay 0, as the edge is.
        if scaling == "robust":
            width = min(width, np.median(np.abs(finite[finite != centre] - centre)))
    elif scaling == "robust":
        median, robust_width = _median_and_width(finite)
        centre, width = (median, robust_width) if robust_width > 0 else (centre, width)
    return centre, 1 / width, finite.min(), finite.max()


def _median_and_width(values: NDArray) -> tuple[float, float]:
    """Weights play no part: any scale of the right order serves."""
    finite = values[np.isfinite(values)].astype(np.float64)
    low, median, high = np.quantile(finite, [0.25, 0.5, 0.75]) if len(finite) else (0, 0, 0)
    return median, (high - low) / _NORMAL_QUARTILE_RANGE


def _sample(X: Inputs) -> Inputs:
    most = min(_SAMPLED_ROWS, max(2**21 // X.shape[1], 1000))
    if len(X) <= most:
        return X
    return X[np.sort(np.random.default_rng(0).choice(len(X), most, replace=False))]
