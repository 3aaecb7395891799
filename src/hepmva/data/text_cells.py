"""What the cells of a text table mean. A column's type is settled on all its rows."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hepmva.data.arrays import LARGEST_EXACT_FLOAT
from hepmva.data.source import Kind
from hepmva.data.spellings import respellings

MOST_LABELS = 1000  # A column with more different texts holds names or notes, kept as typed.
MISSING = ("", "?", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n")
# In order of precedence. Fortran writes its exponents with D.
_NUMBER = r"[+-]?(\d+({0}\d*)?|{0}\d+)([ed][+-]?\d+)?"
_SPELLINGS = {
    "missing": "|".join(re.escape(marker) for marker in MISSING),
    "integer": r"[+-]?\d+",
    "special": r"[+-]?(nan|inf|infinity)",
    "point": _NUMBER.format(r"\."),
    "comma": _NUMBER.format(","),
    "bool": "true|false",
}
_NUMERIC = ("integer", "special", "point", "comma")
_GROUPED = {"point": r"^[+-]?[1-9]\d{0,2}\.\d{3}$", "comma": r"^[+-]?[1-9]\d{0,2},\d{3}$"}
_ANY_NUMBER = re.compile("|".join(_SPELLINGS[spelling] for spelling in _NUMERIC))
# Numbers with separators, signs of other customs or units. "2 jets" is a label, "2.5 GeV" is not.
_DRESSED = r"^[+\-$€£(']?\s?\d[\d.,' \x{a0}\x{202f}]*[%€)\-]?$|^[+-]?\d+[.,]\d+ [a-z]+$"


def is_number(cell: str) -> bool:
    return bool(_ANY_NUMBER.fullmatch(cell.strip().lower().replace("−", "-")))


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


@dataclass
class Survey:
    """What one column's cells look like, gathered block by block."""

    counts: Counter[str] = field(default_factory=Counter)
    first: dict[str, tuple[int, str]] = field(default_factory=dict)  # Row and cell, by spelling.
    sure_decimal_marks: set[str] = field(default_factory=set)  # 1,234 alone proves nothing.
    labels: Counter[str] | None = field(default_factory=Counter)
    lowest: int = 0
    highest: int = 0

    def add(self, cells: Any, first_row: int) -> None:
        if self._add_clean(cells, first_row):
            return
        tidy = _tidy(cells)
        unclaimed = np.ones(len(cells), bool)
        patterns = {name: f"^({pattern})$" for name, pattern in _SPELLINGS.items()}
        for spelling, pattern in (patterns | {"dressed": _DRESSED, "text": ""}).items():
            found = _matches(tidy, pattern) & unclaimed
            if found.any():
                unclaimed &= ~found
                row = int(found.argmax())
                self._note(spelling, (cells if spelling == "text" else tidy).filter(found))
                self.first.setdefault(spelling, (first_row + row, cells[row].as_py()))

    def _add_clean(self, cells: Any, first_row: int) -> bool:
        """Take the fast way for a block of numbers as programs write them."""
        try:
            pc.cast(cells.slice(0, 16), pa.float64())  # A cast that fails is slow to say so.
            pc.cast(cells, pa.float64())
        except pa.ArrowInvalid:
            return False
        is_digits = pc.ascii_is_decimal(pc.ascii_ltrim(cells, "+-"))
        if pc.all(is_digits).as_py():
            self._note("integer", cells)
            return True
        row = pc.index(is_digits, False).as_py()
        if "." not in (cell := cells[row].as_py()):
            return False
        self._note("point", cells.filter(pc.invert(is_digits)))
        self.counts["integer"] += pc.sum(is_digits).as_py()
        self.first.setdefault("point", (first_row + row, cell))
        return True

    def _note(self, spelling: str, cells: Any) -> None:
        self.counts[spelling] += len(cells)
        if spelling == "integer":
            try:
                extremes = list(pc.min_max(pc.cast(cells, pa.int64())).as_py().values())
            except pa.ArrowInvalid:
                extremes = [int(cell[:40]) for cell in cells.to_pylist()]
            self.lowest, self.highest = min(self.lowest, *extremes), max(self.highest, *extremes)
        elif spelling == "text" and self.labels is not None:
            tally = pc.value_counts(_unguarded(cells))[: MOST_LABELS + 1].to_pylist()
            self.labels.update({entry["values"]: entry["counts"] for entry in tally})
            self.labels = self.labels if len(self.labels) <= MOST_LABELS else None
        elif spelling in _GROUPED and spelling not in self.sure_decimal_marks:
            marked = cells.filter(pc.match_substring(cells, "." if spelling == "point" else ","))
            if not _matches(marked, _GROUPED[spelling]).all():
                self.sure_decimal_marks.add(spelling)

    @property
    def is_blank(self) -> bool:
        return self.counts["missing"] == self.counts.total()

    @property
    def kind(self) -> Kind:
        """A few stray words do not turn numbers into text: they are an error, see `fault`."""
        counts = self.counts
        n_numbers = counts["integer"] + counts["point"] + counts["comma"] + counts["dressed"]
        if counts["text"] + (counts["bool"] if n_numbers else 0) > n_numbers:
            return "text"
        if counts["bool"] and counts["bool"] == counts.total():
            return "bool"
        is_integer = counts["integer"] and counts["integer"] == counts.total()
        return "integer" if is_integer and self.integer_type is not None else "float"

    @property
    def integer_type(self) -> Any:
        if self.lowest >= -(2**63) and self.highest < 2**63:
            return pa.int64()
        return pa.uint64() if self.lowest >= 0 and self.highest < 2**64 else None

    def fault(self, decimal_marks: set[str]) -> str | None:
        """Say why the cells cannot be read as numbers, given the marks that the file uses."""
        counts = self.counts
        strays = ["text", "dressed", *(["bool"] if any(counts[s] for s in _NUMERIC) else [])]
        if found := [self.first[spelling] for spelling in strays if counts[spelling]]:
            row, cell = min(found)
            return (
                f"holds numbers, but data row {row + 1} has {cell[:60]!r}. Write a plain number "
                "without units or thousands separators, or leave the cell empty"
            )
        marks = {mark for mark in _GROUPED if counts[mark]}
        for mark in sorted(marks):
            is_sure = mark in self.sure_decimal_marks or decimal_marks == {mark}
            if len(marks) > 1 or not is_sure:
                row, cell = self.first[mark]
                return (
                    f"has {cell!r} in data row {row + 1}, where the {mark} could mark decimals "
                    "or thousands. Save the file with decimal points and no thousands separators"
                )
        is_whole = counts["integer"] and not marks and self.integer_type is not None
        if is_whole and self.kind == "float" and self.highest > LARGEST_EXACT_FLOAT:
            return (
                "has missing values beside integers above 2^53, which cannot be kept exact. "
                "Fill in or remove those rows"
            )
        return None

    def convert(self, cells: Any, kind: Kind) -> np.ndarray:
        if kind == "text":
            texts = _unguarded(cells)
            if usual := respellings(self.labels or {}):
                meant = pa.array(usual.values()).take(pc.index_in(texts, pa.array(usual.keys())))
                texts = pc.coalesce(meant, texts)
            texts = pc.if_else(pc.is_in(texts, pa.array(["", "?"])), None, texts)
            return texts.to_numpy(zero_copy_only=False)
        if kind == "bool":
            return _matches(_tidy(cells), "true")
        target = self.integer_type if kind == "integer" else pa.float64()
        try:
            pc.cast(cells.slice(0, 16), target)
            numbers = pc.cast(cells, target)
        except pa.ArrowInvalid:
            tidy = _tidy(cells)
            tidy = pc.if_else(pc.is_in(tidy, pa.array(MISSING)), "nan", pc.ascii_ltrim(tidy, "+"))
            for spelt, meant in ((",", "."), ("d", "e"), ("true", "1"), ("false", "0")):
                tidy = pc.replace_substring(tidy, spelt, meant)
            numbers = pc.cast(tidy, target)
        return numbers.to_numpy(zero_copy_only=False, writable=True)


def _unguarded(cells: Any) -> Any:
    """The quote that keeps a spreadsheet from running a formula is not part of the text."""
    return pc.replace_substring_regex(cells, r"^'([=+\-@])", r"\1")


def _tidy(cells: Any) -> Any:
    return pc.replace_substring(pc.ascii_lower(cells), "−", "-")


def _matches(cells: Any, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)
