"""The fitted form of every tree method: a sum of binary trees, passed through a link."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hepmva.errors import HepmvaError
from hepmva.models.forest_scoring import ForestScorer
from hepmva.models.form import Floats, Form, Inputs
from hepmva.models.links import LINKS, to_score

LEAF = -1


@dataclass(frozen=True, eq=False)
class Forest(Form):
    """Trees whose nodes and leaves are numbered one tree after another.

    An event goes left if ``x <= threshold``, or if ``x`` is NaN and ``missing_left`` is set. At a
    categorical split, being in the node's set takes the place of ``x <= threshold``.

    Attributes:
        roots: per tree, its first node.
        outputs: per tree, the first margin that its leaves add to.
        feature: per node, the input that it tests, or `LEAF`.
        child: per node, its left child, which the right one follows; or a leaf's row of ``values``.
        threshold: per node.
        missing_left: per node.
        category_set: per node, the number of its set, or -1.
        set_starts: where each set begins in ``categories``, and where the last one ends.
        categories: the sets' members, each set sorted.
        values: ``(n_leaves, width)``, what a leaf adds to the margins.
        baseline: the margins before any tree.
        link: the name of the function that turns margins into the score.
        clusters: whether the leaves of this single tree are reported as clusters.
    """

    roots: NDArray[np.int32]
    outputs: NDArray[np.int32]
    feature: NDArray[np.int32]
    child: NDArray[np.int32]
    threshold: Floats
    missing_left: NDArray[np.bool_]
    category_set: NDArray[np.int32]
    set_starts: NDArray[np.int32]
    categories: Floats
    values: Floats
    baseline: Floats
    link: str
    clusters: bool = False

    def __post_init__(self) -> None:
        if not (self._has_right_types() and self._has_right_indices()):
            raise HepmvaError("The forest's arrays do not fit together.")

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        return to_score(self.margins(X, n_jobs), self.link)

    def margins(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        """Return the ``(n, k)`` sums of the baseline and the trees, before the link."""
        return self._scorer.margins(self._checked(X), n_jobs)

    def leaves(self, X: Inputs, tree: int = 0) -> NDArray[np.uint32]:
        """Return the row of ``values`` that each event reaches in one tree."""
        return self._scorer.leaves(self._checked(X), tree)

    def extras(self, X: Inputs, n_jobs: int | None = None) -> dict[str, NDArray]:
        return {"cluster": self.leaves(X).astype(np.int64)} if self.clusters else {}

    def __getstate__(self) -> dict[str, object]:
        """Leave out the scorer, which is laid out for this process and this CPU."""
        return {name: value for name, value in vars(self).items() if name != "_scorer"}

    @cached_property
    def _scorer(self) -> ForestScorer:
        return ForestScorer(self)

    def _checked(self, X: Inputs) -> Inputs:
        if X.ndim != 2 or X.shape[1] != self.n_inputs:
            raise HepmvaError(f"The forest takes rows of {self.n_inputs} values, not {X.shape}.")
        return X if X.dtype == np.float32 else X.astype(np.float64, copy=False)

    def _has_right_types(self) -> bool:
        n_trees, n_nodes = len(self.roots), len(self.feature)
        layouts: list[tuple[NDArray, type, tuple[int, ...]]] = [
            (self.roots, np.int32, (n_trees,)),
            (self.outputs, np.int32, (n_trees,)),
            (self.feature, np.int32, (n_nodes,)),
            (self.child, np.int32, (n_nodes,)),
            (self.threshold, np.float64, (n_nodes,)),
            (self.missing_left, np.bool_, (n_nodes,)),
            (self.category_set, np.int32, (n_nodes,)),
            (self.set_starts, np.int32, (max(1, len(self.set_starts)),)),
            (self.categories, np.float64, (len(self.categories),)),
            (self.values, np.float64, (len(self.values), self.values.shape[-1])),
            (self.baseline, np.float64, (max(1, len(self.baseline)),)),
        ]
        return self.link in LINKS and all(
            array.dtype == dtype and array.shape == shape for array, dtype, shape in layouts
        )

    def _has_right_indices(self) -> bool:
        """Check that each tree is a tree, so that a walk ends and stays within the arrays."""
        n_nodes, is_leaf = len(self.feature), self.feature == LEAF
        sizes = np.diff(self.roots, append=n_nodes)
        if not len(self.roots) or self.roots[0] != 0 or sizes.min() < 1:
            return False
        splits = np.flatnonzero(~is_leaf)
        left = self.child[splits].astype(np.int64)
        tree_ends = np.repeat(self.roots + sizes, sizes)[splits]
        return bool(
            np.all((splits < left) & (left + 1 < tree_ends))
            and np.all(np.bincount(np.r_[self.roots, left, left + 1], minlength=n_nodes) == 1)
            and _within(self.feature[splits], 0, self.n_inputs - 1)
            and _within(self.child[is_leaf], 0, len(self.values) - 1)
            and _within(self.outputs, 0, len(self.baseline) - self.values.shape[1])
            and _within(self.category_set, -1, len(self.set_starts) - 2)
            and _within(self.set_starts, 0, len(self.categories))
            and not np.isnan(self.threshold).any()
            and (not self.clusters or len(self.roots) == 1)
        )


def _within(numbers: NDArray, low: int, high: int) -> bool:
    return bool(np.all((low <= numbers) & (numbers <= high)))
