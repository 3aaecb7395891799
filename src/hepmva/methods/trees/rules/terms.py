"""RuleFit's matrix of terms. Eight rules share a byte, so a pass reads eight of them at once."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import lean_kernel
from hepmva.methods.trees.rules.conjunctions import Conjunction, covered
from hepmva.methods.trees.rules.slopes import Slope
from hepmva.models.form import Floats

SLOPE_WIDTH = 0.4  # That of a typical rule, so that the penalty favours neither kind of term.

_BITS = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.float64)


@dataclass(frozen=True)
class Terms:
    """The value of each rule and then of each slope, for every event.

    Attributes:
        codes: ``(groups of eight rules, events)``; rule ``r`` is bit ``r % 8`` of row ``r // 8``.
        lines: ``(slopes, events)``, each scaled to a width of `SLOPE_WIDTH`.
    """

    rules: list[Conjunction]
    slopes: list[Slope]
    codes: NDArray[np.uint8]
    lines: Floats

    @classmethod
    def of(cls, candidates: Iterable[Conjunction], slopes: list[Slope], columns: Floats) -> Self:
        """Of rules that divide the events alike, keep the shortest."""
        n_events = columns.shape[1]
        rules: list[Conjunction] = []
        codes: list[NDArray[np.uint8]] = []
        seen = {np.packbits(np.ones(n_events, bool)).tobytes()}
        for rule in sorted(dict.fromkeys(candidates), key=len):
            passed = covered(rule, columns)
            division = np.packbits(passed if passed[0] else ~passed).tobytes()
            if division not in seen:
                seen.add(division)
                if len(rules) % 8 == 0:
                    codes.append(np.zeros(n_events, np.uint8))
                codes[-1] |= passed.view(np.uint8) * np.uint8(1 << len(rules) % 8)
                rules.append(rule)
        lines = [slope.values(columns) * (SLOPE_WIDTH / slope.width) for slope in slopes]
        packed = np.array(codes, np.uint8).reshape(-1, n_events)
        return cls(rules, slopes, packed, np.reshape(lines, (-1, n_events)))

    def __len__(self) -> int:
        return len(self.rules) + len(self.slopes)

    def take(self, events: NDArray[np.intp]) -> Self:
        return replace(self, codes=self.codes.take(events, 1), lines=self.lines.take(events, 1))

    def dense(self, chosen: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return one row of values for each of the chosen terms, whose numbers must rise."""
        rules, slopes = np.split(chosen, [np.searchsorted(chosen, len(self.rules))])
        values = np.empty((len(chosen), self.codes.shape[1]), np.float32)
        masks = (1 << rules % 8).astype(np.uint8)
        values[: len(rules)] = (self.codes[rules // 8] & masks[:, None]) > 0
        values[len(rules) :] = self.lines[slopes - len(self.rules)]
        return values

    def margins(self, coefficients: Floats) -> Floats:
        """Return Σ coefficient × term for each event."""
        by_group = np.zeros((len(self.codes), 8))
        by_group.flat[: len(self.rules)] = coefficients[: len(self.rules)]
        margins = coefficients[len(self.rules) :] @ self.lines
        _add_looked_up(self.codes, by_group @ _BITS.T, np.asarray(by_group.any(axis=1)), margins)
        return margins

    def supports_and_widths(self, shares: Floats) -> tuple[Floats, Floats]:
        """Return the share of the events that each term touches, and its standard deviation."""
        of_rules = np.minimum(self.sums(shares)[: len(self.rules)], 1)
        ones = np.ones(len(self.slopes))
        return np.r_[of_rules, ones], np.r_[np.sqrt(of_rules * (1 - of_rules)), SLOPE_WIDTH * ones]

    def sums(self, values: Floats) -> Floats:
        """Return Σ value × term over the events, for each term."""
        by_code = np.zeros((len(self.codes), len(_BITS)))
        _sum_by_code(self.codes, values, by_code)
        return np.concatenate([(by_code @ _BITS).ravel()[: len(self.rules)], self.lines @ values])


@lean_kernel
def _add_looked_up(codes: NDArray, tables: Floats, used: NDArray, margins: Floats) -> None:
    for group in range(len(codes)):
        if used[group]:
            for event in range(len(margins)):
                margins[event] += tables[group, codes[group, event]]


@lean_kernel
def _sum_by_code(codes: NDArray, values: Floats, sums: Floats) -> None:
    for group in range(len(codes)):
        for event in range(len(values)):
            sums[group, codes[group, event]] += values[event]
