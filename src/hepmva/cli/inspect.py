"""``hepmva inspect``."""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

if TYPE_CHECKING:
    from hepmva.data import Source

_NOTHING: tuple[Any, ...] = (None, "", [], {})


def inspect(
    files: Annotated[
        list[str], Argument(metavar="FILE[:TREE]...", help="Tables, patterns or model files.")
    ],
) -> None:
    """Show a file's trees, columns and weights; or a model's card."""
    for number, lines in enumerate(section for file in files for section in _sections(file)):
        print("\n" * bool(number) + "\n".join(map(printable, lines)))


def _sections(file: str) -> Iterator[Iterator[str]]:
    if _is_model(file):
        from hepmva.deploy import load

        yield _card_lines({file: load(file).card()})
        return
    from hepmva.data import list_tables

    tables = list_tables(file)
    yield from map(_table_lines, tables)
    if len(tables) > 1:  # Last, where it stays on the screen.
        yield _aligned([("Table", "Rows"), *((t.name, f"{t.n_rows:,}") for t in tables)], "")


def _is_model(file: str) -> bool:
    from hepmva.interop.recognition import foreign_format

    path = Path(os.path.expanduser(file))  # noqa: PTH111  (It never raises.)
    if path.suffix.lower() == ".mva":
        return True
    if not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on names that are too long.)
        return False
    is_spreadsheet = path.suffix.lower() in (".xlsx", ".ods")
    return bool(foreign_format(path)) or (zipfile.is_zipfile(path) and not is_spreadsheet)


def _table_lines(table: "Source") -> Iterator[str]:
    from hepmva import data
    from hepmva.data.summary import column_fault, summarise_weights

    key = data.find_event_key(table.columns)
    roles = {
        "event key": lambda name: name == key,
        "weight": data.looks_like_weight,
        "identifier": data.looks_like_identifier,
        "truth": data.looks_like_truth,
    }
    yield f"{table.name}: {table.n_rows:,} rows, {len(table.columns):,} columns"
    yield ""
    columns = [
        (name, str(column), next((role for role, fits in roles.items() if fits(name)), ""))
        for name, column in table.columns.items()
    ]
    yield from _aligned([("Column", "Type", "Named like"), *columns])
    weights = [
        (
            name,
            f"{summary.total:.6g}",
            f"{summary.negative_fraction:.2%}",
            f"{summary.effective_size:,.1f}",
            f"{summary.n_zero:,}",
            f"{summary.n_invalid:,}",
        )
        for name, summary in summarise_weights(table).items()
    ]
    if weights:
        yield ""
        header = ("Weight", "Sum", "Negative", "Effective size", "Zero", "Not finite")
        yield from _aligned([header, *weights])
    for fault in filter(None, (column_fault(table, name) for name in table.columns)):
        yield f"  {fault}"


def _card_lines(card: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in card.items():
        if value in _NOTHING:
            continue
        if isinstance(value, Mapping):
            yield f"{indent}{key}:"
            yield from _card_lines(value, indent + "  ")
        elif isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
            yield f"{indent}{key}:"
            yield from (f"{indent}  {_record(item)}" for item in value)
        else:
            yield f"{indent}{key}: {_value(value)}"


def _record(item: Mapping[str, Any]) -> str:
    name = item.get("name")
    said = (*_NOTHING, name)
    details = "; ".join(f"{key}: {_value(v)}" for key, v in item.items() if v not in said)
    return f"{name} ({details})" if name and details else name or details


def _value(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_value, value))
    if isinstance(value, float):
        return f"{value:.10g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _aligned(rows: Sequence[Sequence[str]], indent: str = "  ") -> Iterator[str]:
    widths = [min(max(map(len, cells)), 60) for cells in zip(*rows, strict=True)]
    return (indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def printable(line: str) -> str:
    """Spell out control characters, with which a column's name could take over the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in line)
