"""Delimited text, read twice in blocks: once for the types and the row count, then for values."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hepmva.data.locations import Location
from hepmva.data.source import Arrays, Column, Source
from hepmva.data.text_cells import Survey, is_missing
from hepmva.data.text_layout import SPACES, Layout, open_text, read_line
from hepmva.errors import HepmvaError

_BLOCK_CHARACTERS = 2**22


class TextSource(Source):
    def __init__(self, path: Location, layout: Layout) -> None:
        self._locate(path)
        self._layout = layout
        # Levels that a file declares are different, however alike they look.
        surveys = [
            Survey(labels=None) if name in layout.kinds else Survey() for name in layout.names
        ]
        self.n_rows = 0
        for block in self._blocks():
            for survey, cells in zip(surveys, block, strict=True):
                survey.add(cells, self.n_rows)
            self.n_rows += len(block[0])

        self._positions = _name_columns(path, layout.names, surveys)
        self._surveys = {name: surveys[position] for name, position in self._positions.items()}
        self.columns = {
            name: Column(layout.kinds.get(name, survey.kind))
            for name, survey in self._surveys.items()
        }
        numeric = {n: s for n, s in self._surveys.items() if self.columns[n].is_numeric}
        marks = {mark for survey in numeric.values() for mark in survey.sure_decimal_marks}
        if not marks:  # Semicolons are what spreadsheets use where the comma marks decimals.
            has_commas = any(survey.counts["comma"] for survey in numeric.values())
            marks = {"comma" if has_commas and layout.delimiter == ";" else "point"}
        self._faults = {name: survey.fault(marks) for name, survey in numeric.items()}

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            super().require([name])
            if fault := self._faults.get(name):
                raise HepmvaError(f"Column {name!r} of {self.name} {fault}.")

    def _pieces(self, names: list[str], rows: int, n_jobs: int | None) -> Iterator[Arrays]:
        for block in self._blocks():
            yield {
                name: self._surveys[name].convert(
                    block[self._positions[name]], self.columns[name].kind
                )
                for name in names
            }

    def _blocks(self) -> Iterator[list[Any]]:
        """Yield the cells of a few megabytes of rows, as one Arrow array of text per column."""
        layout = self._layout
        with open_text(self._location) as file:
            for _ in range(layout.lines_before_data):
                file.readline()
            first_line = layout.lines_before_data + 1
            while text := file.read(_BLOCK_CHARACTERS):
                text = self._complete(text, file)
                block = _without_filler(self._parse(text, first_line), layout)
                first_line += text.count("\n")
                if len(block[0]):
                    yield block

    def _complete(self, text: str, file: Any) -> str:
        """Read on to the end of a row, which inside quotes is not the end of the line."""
        parts = [text, read_line(file, self._location)]
        n_quotes = sum(part.count(self._layout.quote) for part in parts)
        room = csv.field_size_limit()
        while n_quotes % 2 and parts[-1] and room > 0:
            parts.append(read_line(file, self._location))
            room -= len(parts[-1])
            n_quotes += parts[-1].count(self._layout.quote)
        return "".join(parts)

    def _parse(self, text: str, first_line: int) -> list[Any]:
        """Let Arrow split a block that has no quotes and no surprises; else go row by row."""
        layout = self._layout
        if layout.quote not in text and layout.comment not in text:
            lines, delimiter = text, layout.delimiter
            if delimiter == SPACES:
                lines = "\n".join(" ".join(line.split()) for line in text.split("\n"))
            keys = [str(position) for position in range(len(layout.names))]
            try:
                table = pyarrow.csv.read_csv(
                    io.BytesIO(lines.encode()),
                    pyarrow.csv.ReadOptions(column_names=keys, use_threads=False),
                    pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=False),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
                )
                return [pc.utf8_trim_whitespace(cells.combine_chunks()) for cells in table.columns]
            except pa.ArrowInvalid:
                pass
        columns = list(zip(*self._rows(text, first_line), strict=True)) or [()] * len(layout.names)
        return [pc.utf8_trim_whitespace(pa.array(cells, pa.string())) for cells in columns]

    def _rows(self, text: str, first_line: int) -> Iterator[list[str]]:
        layout, width = self._layout, len(self._layout.names)
        lines = ("\n" if self._is_comment(line) else line for line in io.StringIO(text))
        if layout.delimiter == SPACES:
            lines = (" ".join(line.split()) + "\n" for line in lines)
        elif layout.quote in text:  # Blanks after a closing quote are harmless.
            after_quote = re.compile(f"({layout.quote}) +(?={re.escape(layout.delimiter)}|$)")
            lines = (after_quote.sub(r"\1", line) for line in lines)
        reader = csv.reader(
            lines,
            delimiter=layout.delimiter,
            quotechar=layout.quote,
            escapechar=layout.escape,
            skipinitialspace=True,
            strict=True,
        )
        line = first_line
        try:
            for cells in reader:
                if len(cells) >= width and not "".join(cells[width:]).strip():
                    yield cells[:width]
                elif "".join(cells).strip():
                    raise HepmvaError(
                        f"Line {line} of {self.name} has {len(cells)} cell(s), but the table has "
                        f"{width} column(s): {layout.delimiter.join(cells)[:80]!r}. Complete or "
                        "remove it, and put quotes around a cell that holds the delimiter."
                    )
                line = first_line + reader.line_num
        except csv.Error as error:
            raise HepmvaError(
                f"Line {line} of {self.name} opens a quote that is not closed at the end of its "
                f"cell ({error}). Close it, and double any quote within the cell."
            ) from error

    def _is_comment(self, line: str) -> bool:
        if not line.lstrip().startswith(self._layout.comment):
            return False
        if self._layout.comment != "#":
            return True
        # A full row that starts with a word such as #mu or #N/A is data.
        delimiter = self._layout.delimiter
        cells = line.split(None if delimiter == SPACES else delimiter)
        starts_with_word = re.match(r"\s*#[^\W\d]", line) or is_missing(cells[0])
        return not (starts_with_word and len(cells) == len(self._layout.names))


def _without_filler(block: list[Any], layout: Layout) -> list[Any]:
    """Drop rows of empty cells, and the repeated headers of files that were joined."""
    for filler in {("",) * len(block), tuple(layout.names)}:
        if pc.any(pc.equal(block[-1], filler[-1])).as_py():
            bare = [pc.utf8_ltrim(block[0], "\ufeff"), *block[1:]]
            keep = pc.invert(reduce(pc.and_, map(pc.equal, bare, filler)))
            block = [cells.filter(keep) for cells in block]
    return block


def _name_columns(path: Location, header: list[str], surveys: list[Survey]) -> dict[str, int]:
    """Return each column's position by name. Blank unnamed columns come from spare delimiters."""
    named = []
    for position, (name, survey) in enumerate(zip(header, surveys, strict=True)):
        if name or not survey.is_blank:
            is_index = position == 0 and any(header)
            name = unicodedata.normalize("NFC", re.sub(r"^'(?=[=+\-@])", "", name))
            named.append((name or ("index" if is_index else f"column{position}"), position))
    for name, count in Counter(name for name, _ in named).items():
        if count > 1:
            raise HepmvaError(f"{path} has {count} columns named {name!r}. Rename all but one.")
    return dict(named)
