"""Which fold an event is in, so that no event is scored by a model that trained on it."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.hashing import hash_rows, mix64
from hepmva.errors import HepmvaError
from hepmva.expressions import Expression
from hepmva.expressions.nodes import Counter, walk
from hepmva.expressions.operators import is_text
from hepmva.expressions.values import Offsets, without_markers

Keys = NDArray[np.uint64]
Folds = NDArray[np.int32]

# Values that often stand for "missing". The hash of inputs treats them all as NaN, so that a row's
# fold does not depend on whether anyone noticed them. Saved models rely on this exact list.
USUAL_MARKERS = (-99.0, -999.0, -9999.0, -99999.0)
MAX_FOLDS = 1000
HELD_OUT, TRAINED_ON = 0, 1


@dataclass(frozen=True)
class FoldRule:
    """How events are dealt into folds. Form ``k`` trains on all other folds, and scores fold ``k``.

    Attributes:
        n_folds: the number of forms. With one, that form scores everything.
        key: the event number, or several that together name an event. With none, an event's key
            is a hash of its inputs.
        expression: the user's own whole number, which modulo ``n_folds`` is the fold.
        holdout: with one form, the fraction of keys in fold `HELD_OUT`; the rest is `TRAINED_ON`.
    """

    n_folds: int = 1
    key: tuple[Expression, ...] = ()
    expression: Expression | None = None
    holdout: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.n_folds, int) or not 1 <= self.n_folds <= MAX_FOLDS:
            raise HepmvaError(f"folds is {self.n_folds!r}. Give a number from 1 to {MAX_FOLDS}.")
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise HepmvaError(f"holdout is {self.holdout}. Give a fraction between 0 and 1.")
        if self.holdout is not None and (self.n_folds > 1 or self.expression is not None):
            raise HepmvaError("A holdout has no folds and no fold expression. Choose one of them.")

    @property
    def divides(self) -> bool:
        """Whether events fall into more than one fold."""
        return self.n_folds > 1 or self.holdout is not None

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return self.key if self.expression is None else (*self.key, self.expression)

    @cached_property
    def uses_entry(self) -> bool:
        """Whether an event's fold depends on its place in its file."""
        nodes = (node for part in self.expressions for node, _ in walk(part.tree))
        return self.divides and Counter("Entry$") in nodes

    def of_keys(self, keys: Keys) -> Folds:
        """Return the fold of each key, for a rule without an expression."""
        if self.holdout is None:
            return (mix64(keys) % np.uint64(self.n_folds)).astype(np.int32)
        held_out = (mix64(keys) >> np.uint64(11)) < np.uint64(self.holdout * 2**53)
        return np.where(held_out, HELD_OUT, TRAINED_ON).astype(np.int32)

    def of_numbers(self, numbers: NDArray) -> Folds:
        """Return the fold for each value of the rule's expression."""
        assert self.expression is not None
        what = f"The fold expression {self.expression.text!r}"
        if is_text(numbers):
            raise HepmvaError(f"{what} gives text. Make it a whole number, such as event % 5.")
        numbers = _whole(numbers, what)
        return (numbers % numbers.dtype.type(self.n_folds)).astype(np.int32)

    def describe(self) -> str:
        """Say in words how events are dealt."""
        source = " and ".join(part.name for part in self.key) or "a hash of the inputs"
        if self.holdout is not None:
            return f"one model, with {100 * self.holdout:.3g}% of events held out by {source}"
        if self.n_folds == 1:
            return "one model for all events"
        return f"{self.n_folds} folds by {self.expression.text if self.expression else source}"


def event_keys(parts: Sequence[NDArray], names: Sequence[str]) -> Keys:
    """Join the parts of an event key into 64 bits. A single whole number is kept as it is."""
    keys = None
    for part, name in zip(parts, names, strict=True):
        what = f"The event key {name!r}"
        bits = _text_keys(part, what) if is_text(part) else _whole(part, what).astype(np.uint64)
        keys = bits if keys is None else mix64(keys) ^ bits
    assert keys is not None
    return keys


def input_keys(values: Sequence[NDArray]) -> Keys:
    """Hash each row of the variables' values, as float32. Text counts by its checksum."""
    matrix = np.empty((len(values[0]), len(values)), np.float32, order="F")
    for position, column in enumerate(values):
        with np.errstate(over="ignore"):
            numbers = label_numbers(column) if is_text(column) else column.astype(np.float32)
        matrix[:, position] = without_markers(numbers, USUAL_MARKERS)
    return hash_rows(matrix)


def summed_keys(keys: Keys, offsets: Offsets) -> Keys:
    """Give each event the wrapping sum of its objects' keys, whatever their order."""
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(keys, dtype=np.uint64)])
    return np.diff(running[offsets])


def label_numbers(labels: Iterable[str | None]) -> NDArray[np.float32]:
    """Return what stands for each label in the hash of inputs: 24 bits of its CRC-32."""
    texts = list(labels)
    number_of = {text: np.nan if text is None else _crc(text) & 0xFFFFFF for text in set(texts)}
    return np.fromiter(map(number_of.__getitem__, texts), np.float32, len(texts))


def _crc(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _text_keys(labels: NDArray, what: str) -> Keys:
    if None in labels:
        raise HepmvaError(f"{what} is missing for some events. Every event needs one.")
    return np.fromiter(map(_crc, labels), np.uint64, len(labels))


def _whole(numbers: NDArray, what: str) -> NDArray:
    """Return 64-bit integers, or raise where a float cannot be trusted to be the integer meant."""
    if numbers.dtype.kind != "f":
        return numbers.astype(np.uint64 if numbers.dtype.kind == "u" else np.int64, copy=False)
    wrong = ~np.isfinite(numbers) | (numbers != np.trunc(numbers))
    if wrong.any():
        raise HepmvaError(f"{what} is {numbers[wrong][0]} for an event. It must be a whole number.")
    bits = np.finfo(numbers.dtype).nmant + 1
    if np.abs(numbers).max(initial=0) >= 2**bits:
        cure = " If it was always stored so, give it as double(...)." if bits < 53 else ""
        raise HepmvaError(
            f"{what} is a {numbers.dtype} of 2^{bits} or more, so it may have been rounded, which "
            f"would put events into the wrong fold. Give it as an integer column.{cure}"
        )
    return numbers.astype(np.int64)
