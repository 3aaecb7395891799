"""Bin a study's rows block by block, and only once for all its folds and boosted methods."""

from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.data import spill
from hepmva.methods.excerpt import Excerpt, is_on_disk
from hepmva.methods.trees.engine.binning import Bins, bin_inputs, bins_of, encode, find_edges

_sharing = Lock()


def binned(X: Any, categorical: NDArray[np.bool_], max_bins: int, n_jobs: int | None) -> Bins:
    """Return the bins of a matrix or of an `Excerpt`, whose floats are never all in memory."""
    if not isinstance(X, Excerpt):
        return bin_inputs(X, categorical, max_bins, n_jobs)
    if X.shared is None:
        codes, edges = _codes(X, categorical, max_bins, n_jobs)
        return bins_of(Excerpt(codes, _every_row(codes)), edges, categorical, n_jobs)
    key = X.columns, categorical.tobytes(), max_bins
    with _sharing:
        if (
            key not in X.shared
        ):  # Edges see neither labels nor weights, so all folds may share them.
            whole = replace(X, rows=_every_row(X.matrix))
            X.shared[key] = _codes(whole, categorical, max_bins, n_jobs)
    codes, edges = X.shared[key]
    return bins_of(Excerpt(codes, X.rows), edges, categorical, n_jobs)


def _every_row(matrix: NDArray) -> NDArray:
    return spill.beside(matrix, np.arange(len(matrix), dtype=np.uint32))


def _codes(
    X: Any, categorical: NDArray[np.bool_], max_bins: int, n_jobs: int | None
) -> tuple[NDArray, list[NDArray]]:
    edges = find_edges(X, categorical, max_bins, n_jobs)

    def block(rows: slice) -> NDArray:
        bins = encode(X[rows], edges, categorical, n_jobs)
        return bins.by_row[: bins.n_rows]

    return spill.built(block, len(X), X.matrix.strides[0], is_on_disk(X)), edges
