"""Other programs' trees, with nodes in any order, to a `Forest`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from hepmva.interop.contents import expect
from hepmva.models.basis import Formulas
from hepmva.models.elementwise import picked
from hepmva.models.forest import LEAF, Forest
from hepmva.models.form import Floats, Form
from hepmva.models.pipeline import pipeline


@dataclass
class Tree:
    """Lists with an entry per node, of which node 0 is the root. They follow `Forest`'s rules.

    Attributes:
        left: the left child, or `LEAF`.
        values: a number per node, or a row of them. Only the leaves' count.
        sets: by node, the categories that go left.
        output: the first margin that the tree adds to.
    """

    left: list[int]
    right: list[int]
    feature: ArrayLike
    threshold: ArrayLike
    missing_left: ArrayLike
    values: ArrayLike
    sets: dict[int, list[int]] = field(default_factory=dict)
    output: int = 0

    def order(self) -> list[int]:
        """Return the nodes that can be reached, level by level."""
        order, left, right = [0], self.left, self.right
        for node in order:
            if left[node] != LEAF:
                order += left[node], right[node]
                expect(len(order) <= len(left), "a tree leads back into itself")
        expect(min(order) >= 0 and len(set(order)) == len(order), "a tree's links are wrong")
        return order


def as_forest(trees: Sequence[Tree], n_inputs: int, baseline: ArrayLike, link: str) -> Forest:
    """Return the sum of the trees."""
    expect(trees, "it holds no trees")
    orders = [tree.order() for tree in trees]

    def joined(name: str, dtype: type) -> np.ndarray:
        parts = zip(trees, orders, strict=True)
        return np.concatenate([np.asarray(getattr(t, name), dtype)[order] for t, order in parts])

    sizes = list(map(len, orders))
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    is_leaf, feature = joined("left", np.int64) == LEAF, joined("feature", np.int64)
    tested = feature[~is_leaf]
    expect(np.all((tested >= 0) & (tested < n_inputs)), "a tree tests a variable that it lacks")
    # Each split adds two nodes to its tree, after the root.
    first_children = 2 * np.cumsum(~is_leaf) - 1 + np.repeat(np.arange(len(trees)), sizes)
    category_set = np.full(len(feature), -1, np.int32)
    sets: list[list[int]] = []
    for tree, order, root in zip(trees, orders, roots.tolist(), strict=True):
        for place, node in enumerate(order if tree.sets else (), root):
            if node in tree.sets:
                category_set[place] = len(sets)
                sets.append(sorted(tree.sets[node]))
    values = joined("values", np.float64)[is_leaf]
    baseline = np.array(baseline, np.float64, ndmin=1)
    expect(np.isfinite(values).all() and np.isfinite(baseline).all(), "a leaf is not finite")
    is_cut = ~is_leaf & (category_set < 0)
    return Forest(
        n_inputs=n_inputs,
        roots=roots,
        outputs=np.array([tree.output for tree in trees], np.int32),
        feature=np.where(is_leaf, LEAF, feature).astype(np.int32),
        child=np.where(is_leaf, np.cumsum(is_leaf) - 1, first_children).astype(np.int32),
        threshold=np.where(is_cut, joined("threshold", np.float64), 0.0),
        missing_left=joined("missing_left", np.bool_) & ~is_leaf,
        category_set=category_set,
        set_starts=np.cumsum([0, *map(len, sets)], dtype=np.int32),
        categories=np.fromiter(chain.from_iterable(sets), np.float64),
        values=values.reshape(len(values), -1),
        baseline=baseline,
        link=link,
    )


def last_below(cuts: ArrayLike) -> Floats:
    """Return the doubles ``t`` for which ``x <= t`` means ``float32(x) < float32(cut)``."""
    with np.errstate(over="ignore"):
        singles = np.asarray(cuts, np.float64).astype(np.float32)
        below = np.nextafter(singles, np.float32(-np.inf))
        ends = np.clip([below, singles], -(2.0**128), 2.0**128, dtype=np.float64)
        halfway = ends.mean(axis=0)
        rounds_down = halfway.astype(np.float32) < singles
    return np.where(rounds_down, halfway, np.nextafter(halfway, -np.inf))


def with_missing(form: Form, condition: str, columns: Sequence[int]) -> Form:
    """Return ``form`` with NaN in those of ``columns`` where ``condition`` holds for ``{x}``."""
    n_inputs = form.n_inputs
    names = tuple(f"x{column}" for column in range(n_inputs))
    formulas = tuple(
        f"({condition.format(x=names[column])}) ? TMath::QuietNaN() : {names[column]}"
        for column in columns
    )
    sources = np.arange(n_inputs)
    sources[list(columns)] = n_inputs + np.arange(len(columns))
    replaced = picked(n_inputs + len(columns), sources)
    return pipeline(Formulas(n_inputs, names, formulas), replaced, form)


def difference(trees: Sequence[Tree]) -> list[Tree]:
    """Return trees whose one margin is the second of two classes' margins minus the first."""
    signs = np.array([-1.0, 1.0])
    merged = []
    for tree in trees:
        values = np.asarray(tree.values)
        values = values @ signs if values.ndim == 2 else values * signs[tree.output]
        merged.append(replace(tree, values=values, output=0))
    return merged
