"""The text and alignment of a table's cells."""

import re
from numbers import Integral

from hepmva.pictures import Table
from hepmva.study.judging.wording import number

_NUMERIC = re.compile(r"[-+–<±%(),.e\d ]*")


def cell_text(cell: str | float) -> str:
    """Return counts in full, and other numbers to a few digits."""
    if isinstance(cell, str):
        return cell
    return f"{cell:,}" if isinstance(cell, Integral) else number(cell)


def numeric_columns(table: Table) -> list[bool]:
    """Say for each column whether it holds numbers, which line up on the right."""
    return [
        column > 0 and all(_NUMERIC.fullmatch(cell_text(row[column])) for row in table.rows)
        for column in range(len(table.columns))
    ]
