"""Find the table in a text file: its delimiter, its header, and what stands above them."""

import csv
import io
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import duckdb
from fsspec.compression import compr
from fsspec.utils import infer_compression

from hepmva.data.locations import Location, file_name, open_binary
from hepmva.data.source import Kind
from hepmva.data.text_cells import is_missing, is_number
from hepmva.errors import HepmvaError

SPACES = " "  # As a delimiter: any run of blanks.
LONGEST_LINE = 2**22
MOST_COLUMNS = 20_000
_HEAD_LINES = 200
# A spreadsheet's errors, such as #DIV/0! and #NAME?, are cells.
_COMMENT = r"\s*#(?![,;\t]|N/A|[A-Z/0]{3,6}[!?])|sep=.$"
_MOST_LINES_ABOVE = 100_000


@dataclass(frozen=True)
class Layout:
    """``names`` has an empty text for an unnamed column. ``kinds`` are those the file declares."""

    names: list[str]
    lines_before_data: int
    delimiter: str
    quote: str = '"'
    escape: str | None = None
    comment: str = "#"
    kinds: dict[str, Kind] = field(default_factory=dict)


class _Row(NamedTuple):
    line: int
    text: str
    cells: list[str]


@contextmanager
def open_text(path: Location) -> Iterator[IO[str]]:
    with open_binary(path, read_ahead=2**22) as raw:
        unpacked = compr[infer_compression(file_name(path))](raw, mode="rb")
        with io.TextIOWrapper(unpacked, encoding="utf-8-sig") as file:
            yield file


def read_line(file: IO[str], path: Location) -> str:
    line = file.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE or "\0" in line:
        raise HepmvaError(
            f"{path} is not a text table: it has binary data, or a line of over {LONGEST_LINE:,} "
            "characters. Give a ROOT, Parquet, HDF5, ARFF or UTF-8 CSV file."
        )
    return line


def check_width(path: Location, n_columns: int) -> None:
    if n_columns > MOST_COLUMNS:
        raise HepmvaError(
            f"{path} has more than {MOST_COLUMNS:,} columns, the limit for text. Check its line "
            "ends, or save it as Parquet or ROOT."
        )


def split_cells(line: str, delimiter: str, quote: str = '"') -> list[str]:
    if delimiter == SPACES:
        line = " ".join(line.split())
    rows = csv.reader([line], delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    return [cell.strip() for cell in next(rows)]


def sniff_layout(path: Location) -> Layout:
    lines, comments = _head(path)
    if not lines:
        raise HepmvaError(f"{path} holds no table: it has only blank lines and comments.")
    for line in lines.values():  # Before the sniffer, which is slow on very wide rows.
        check_width(path, 1 + max(map(line.count, ",;\t|")))
    delimiter, quote = _dialect(list(lines.values()))
    rows = [_Row(line, text, split_cells(text, delimiter, quote)) for line, text in lines.items()]
    rows = [row for row in rows if any(row.cells)] or rows
    width = _usual_width([row.cells for row in rows])
    check_width(path, width)
    first_data = _first_data_row(rows, width)
    above = rows[:first_data]

    headers = [(row.line, names) for row in above if (names := _names(row, width, delimiter))]
    if len(headers) > 1:
        raise HepmvaError(
            f"Lines {headers[0][0]} and {headers[1][0]} of {path} could both be the header. Keep "
            "one line of column names: remove titles, units and stray words, or put # before them."
        )
    if above and (not headers or any(_is_all_numbers(row) for row in above[: len(above) - 1])):
        raise HepmvaError(
            f"Line {above[-1].line} of {path} has {len(above[-1].cells)} cell(s), but most rows "
            f"have {width}. The header and every row need one cell per column; put quotes around "
            "a cell that holds the delimiter."
        )
    if headers:
        return Layout(headers[0][1], headers[0][0], delimiter, quote)
    # numpy.savetxt writes the header as a comment.
    start = rows[0].line - 1
    names = split_cells(comments.get(start, "").lstrip("# \t") or '""', delimiter, quote)
    if len(names) != width or len(set(names)) != width or any(map(is_number, names)):
        names = [""] * width
    return Layout(names, start, delimiter, quote)


def _head(path: Location) -> tuple[dict[int, str], dict[int, str]]:
    """Return the first lines with content and the comments among them, by line number."""
    lines: dict[int, str] = {}
    comments: dict[int, str] = {}
    with open_text(path) as file:
        number = size = 0
        while len(lines) < _HEAD_LINES and size < LONGEST_LINE and (line := read_line(file, path)):
            number += 1
            if number > _MOST_LINES_ABOVE:
                if lines:
                    break
                raise HepmvaError(
                    f"{path} has no table in its first {_MOST_LINES_ABOVE:,} lines. Remove the "
                    "blank lines and comments."
                )
            if not lines and line.count('"') % 2 and re.search(r'(^|[,;\t])"', line):
                line, number = line + read_line(file, path), number + 1  # A name on two lines.
            if re.match(_COMMENT, line):
                comments = comments if lines else {number: line.rstrip("\n")}
            elif line.strip():
                lines[number] = line.rstrip("\n").replace("\n", " ")
                size += len(line)
    return lines, comments


def _dialect(lines: list[str]) -> tuple[str, str]:
    """Return the delimiter and the quote character."""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as database:
        sample = Path(folder, "sample.csv")
        sample.write_text("\n".join(lines[len(lines) // 4 :]) + "\n", encoding="utf-8")
        query = "select Delimiter, Quote from sniff_csv(?, null_padding=true, all_varchar=true)"
        try:
            sniffed, quote = database.execute(query, [str(sample)]).fetchall()[0]
        except duckdb.Error:
            sniffed, quote = ",", '"'
    quote = "'" if quote == "'" else '"'
    # The sniffer takes decimal commas for delimiters, and does not know of aligned columns.
    for delimiter in (";", "\t"):
        if all(len(split_cells(line, delimiter, quote)) > 1 for line in lines):
            return delimiter, quote
    for delimiter in (sniffed, SPACES):
        rows = [split_cells(line, delimiter, quote) for line in lines]
        if _usual_width(rows) > 1:
            return delimiter, quote
    return ",", quote


def _usual_width(rows: list[list[str]]) -> int:
    """Return the commonest number of cells; of equals the later, since titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _first_data_row(rows: list[_Row], width: int) -> int:
    full = [index for index, row in enumerate(rows) if len(row.cells) == width]
    later = [rows[index].cells for index in full[len(full) // 2 :]]
    numeric = [
        position
        for position, cells in enumerate(zip(*later, strict=True))
        if 2 * sum(map(is_number, cells)) > sum(not is_missing(cell) for cell in cells)
    ]
    filled = (index for index in full if 2 * sum(map(bool, rows[index].cells)) > width)
    first_filled = next(filled, full[0])
    for index in full:
        cells = [rows[index].cells[position] for position in numeric]
        numbers = list(filter(is_number, cells))
        if not numbers or (index == 0 and _is_numbered_header(cells, later, numeric)):
            continue
        # A header may have whole numbers among its names, and a data row may have a slip.
        has_words = not all(is_number(cell) or is_missing(cell) for cell in cells)
        if index > first_filled or not has_words or not all(map(str.isdecimal, numbers)):
            return index
    return first_filled + 1  # Nothing tells names from text.


def _is_numbered_header(cells: list[str], later: list[list[str]], numeric: list[int]) -> bool:
    """pandas calls unnamed columns 0, 1, 2..., which above decimals cannot be data."""
    numbers = [cell for cell in cells if cell]
    has_decimals = any("." in row[position] for row in later for position in numeric)
    return has_decimals and len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))


def _is_all_numbers(row: _Row) -> bool:
    return len(row.cells) > 1 and all(map(is_number, row.cells))


def _names(row: _Row, width: int, delimiter: str) -> list[str] | None:
    """Return the names in a row above the data, or None if it is a title."""
    cells = list(row.cells)
    if delimiter == SPACES and len(cells) > width:  # Names with single spaces in them.
        cells = re.split(r"\s{2,}|\t", row.text.strip())
    while len(cells) > width and not cells[-1]:
        cells.pop()
    n_filled = sum(map(bool, cells))
    if len(cells) == width and (2 * n_filled > width or (n_filled == width - 1 and cells[-1])):
        return cells
    return None
