"""The places where a cut may fall, and selections written in terms of them.

Every value becomes a one-byte code. A *box* is an ``(m, 3)`` array of bytes: for each variable the
lowest and highest code that pass, and whether a missing value does. A *selection* is
``(n_boxes, m, 3)`` and takes the events that are in any of its boxes.
"""

from dataclasses import dataclass
from decimal import ROUND_CEILING, Decimal

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import kernel
from hepmva.compute.threads import thread_map
from hepmva.methods.events import Events
from hepmva.models.cuts import Boxes, category_ranks
from hepmva.models.form import Floats

Codes = NDArray[np.uint8]

LOW, HIGH, KEEPS_MISSING = range(3)
MAX_EDGES = 253
TOP = 254  # Above every value's code.
MISSING = 255
NO_CUT = np.array([0, TOP, 1], np.uint8)
ONLY_MISSING = np.array([TOP, 0, 1], np.uint8)

_ROWS_FOR_EDGES = 50_000


@dataclass(frozen=True)
class Grid:
    """The thresholds of each variable, and the training events' codes.

    Attributes:
        edges: per variable, rising thresholds. A code counts the edges below the value.
        categories: per variable, None or its categories by rising purity. A category's value is
            its place in that order, so a range of codes is a set of categories.
        codes: ``(m, n)``.
        has_missing: which variables were ever missing in training.
    """

    edges: tuple[Floats, ...]
    categories: tuple[Floats | None, ...]
    codes: Codes
    has_missing: NDArray[np.bool_]

    @classmethod
    def of(cls, events: Events, n_jobs: int | None) -> "Grid":
        """Put the edges at round numbers near the quantiles of both classes."""
        rows = np.concatenate([_spread(np.flatnonzero(events.y == label)) for label in (0, 1)])
        sizes = np.abs(events.weights[rows])
        sizes /= np.bincount(events.y[rows], sizes)[events.y[rows]]
        codes = np.empty(events.X.shape[::-1], np.uint8)

        def encode(variable: int) -> tuple[Floats, Floats | None]:
            values, order = events.X[:, variable].astype(np.float64), None
            if events.categorical[variable]:
                order = _by_purity(values, events)
                values = category_ranks(values, order)
            edges = _edges(values[rows], sizes)
            _encode(values, np.r_[edges, np.full(256 - len(edges), np.inf)], codes[variable])
            return edges, order

        edges, categories = zip(*thread_map(encode, range(len(codes)), n_jobs), strict=True)
        return cls(edges, categories, codes, codes.max(axis=1) == MISSING)

    @property
    def last_codes(self) -> NDArray[np.intp]:
        """Each variable's highest code for a value that is not missing."""
        return np.array([len(edges) for edges in self.edges])

    def open_box(self) -> Codes:
        """Return the box that takes every event."""
        return np.tile(NO_CUT, (len(self.edges), 1))

    def tidy(self, boxes: NDArray[np.integer]) -> Codes:
        """Return boxes in their one spelling. Missing values unseen in training fail any cut."""
        last_codes = self.last_codes
        low = np.clip(boxes[..., LOW], 0, TOP)
        high = np.where(boxes[..., HIGH] >= last_codes, TOP, np.maximum(boxes[..., HIGH], 0))
        empty = (low > high) | (low > last_codes)
        low, high = np.where(empty, TOP, low), np.where(empty, 0, high)
        keeps = np.where(self.has_missing, boxes[..., KEEPS_MISSING], (low == 0) & (high == TOP))
        return np.stack([low, high, keeps], axis=-1).astype(np.uint8)

    def to_boxes(self, boxes: Codes) -> Boxes:
        """Translate tidy ``(n_boxes, m, 3)`` codes into thresholds."""
        lower, upper = np.empty((2, *boxes.shape[:2]))
        for variable, edges in enumerate(self.edges):
            bounds = np.r_[np.nan, edges, np.full(256 - len(edges), np.nan)]
            lower[:, variable] = bounds[boxes[:, variable, LOW]]
            upper[:, variable] = bounds[1:][boxes[:, variable, HIGH]]
        empty = boxes[..., LOW] > boxes[..., HIGH]
        lower[empty] = upper[empty] = 0
        keeps_missing = boxes[..., KEEPS_MISSING].astype(bool)
        return Boxes(len(self.edges), lower, upper, keeps_missing, self.categories)


def is_cut(boxes: Codes) -> NDArray[np.bool_]:
    """Tell for each variable of tidy boxes whether it is cut on."""
    return (boxes[..., LOW] > 0) | (boxes[..., HIGH] < TOP) | (boxes[..., KEEPS_MISSING] == 0)


def passes(codes: Codes, cut: Codes) -> NDArray[np.bool_]:
    """Tell which of one variable's codes pass its cut."""
    in_range = (codes >= cut[LOW]) & (codes <= cut[HIGH])
    return in_range | (codes == MISSING) if cut[KEEPS_MISSING] else in_range


def _spread(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    if len(rows) <= _ROWS_FOR_EDGES:
        return rows
    return np.random.default_rng(0).choice(rows, _ROWS_FOR_EDGES, replace=False, shuffle=False)


def _by_purity(values: Floats, events: Events) -> Floats:
    known = ~np.isnan(values)
    categories, category = np.unique(values[known], return_inverse=True)
    signal, background = (
        np.bincount(category, (events.weights * (events.y == label))[known]).clip(0)
        for label in (1, 0)
    )
    prior = events.weights[events.y == 1].sum() / events.weights.sum()
    return categories[np.argsort((signal + prior) / (signal + background + 1), kind="stable")]


def _edges(values: Floats, sizes: Floats) -> Floats:
    finite = np.isfinite(values)
    distinct, place = np.unique(values[finite], return_inverse=True)
    chosen = np.arange(len(distinct))
    if len(distinct) > MAX_EDGES + 1:
        shares = np.cumsum(np.bincount(place, sizes[finite]))
        quantiles = np.searchsorted(shares, np.linspace(0, shares[-1], MAX_EDGES + 2)[1:-1])
        chosen, repeats = np.unique(quantiles, return_counts=True)
        spikes = chosen[(repeats > 1) & (chosen > 0)]  # These need an edge on both sides.
        chosen = np.unique(np.r_[chosen, spikes - 1, len(distinct) - 1])
    starts = distinct[chosen]
    # An edge may move up to the next value, or a quarter of the way to the next edge.
    stops = np.maximum(distinct[chosen[:-1] + 1], 0.75 * starts[:-1] + 0.25 * starts[1:])
    return np.array(list(map(_roundest, starts.tolist(), stops.tolist())))


def _roundest(start: float, stop: float) -> float:
    """Return the number with the fewest digits that is at least ``start`` and below ``stop``."""
    exact = Decimal(repr(start))
    leading = Decimal(max(abs(start), abs(stop))).adjusted() + 1
    for place in range(leading, leading - 18, -1):
        rounded = float(exact.scaleb(-place).to_integral_value(ROUND_CEILING).scaleb(place))
        if rounded < stop:
            return rounded + 0.0  # Never -0.
    return start


@kernel
def _encode(values: Floats, padded_edges: Floats, codes: Codes) -> None:
    for row in range(len(values)):
        value, code = values[row], np.uint64(0)
        for level in range(7, -1, -1):
            step = np.uint64(1 << level)
            code += step * np.uint64(padded_edges[code + step - np.uint64(1)] < value)
        codes[row] = MISSING if np.isnan(value) else code
