"""The header of a Weka ARFF file. Its rows are delimited text."""

import re

from hepmva.data.locations import Location
from hepmva.data.source import Kind
from hepmva.data.text_cells import is_number
from hepmva.data.text_layout import Layout, check_width, open_text, read_line, split_cells
from hepmva.errors import HepmvaError

_ATTRIBUTE = re.compile(
    r"""@attribute\s+(?:'((?:\\.|[^'\\])*)'|"([^"]*)"|([^\s{]++))\s*+"""
    r"((?:\{|(?:numeric|real|integer|string|date)\b).*)",
    re.IGNORECASE,
)
_KINDS: dict[str, Kind] = {"string": "text", "date": "text"}


def arff_layout(path: Location) -> Layout:
    names: list[str] = []
    kinds: dict[str, Kind] = {}
    quote, number = "'", 0
    with open_text(path) as file:
        while line := read_line(file, path):
            line, number = line.strip(), number + 1
            if line.lower().startswith("@data"):
                break
            if not line or line.lower().startswith(("%", "@relation")):
                continue
            attribute = _ATTRIBUTE.fullmatch(line)
            if not attribute:
                raise HepmvaError(
                    f"Line {number} of {path} should read '@attribute NAME TYPE' with a numeric, "
                    f"nominal or string type, or '@data', but is {line[:60]!r}."
                )
            names.append((attribute[1] or attribute[2] or attribute[3] or "").replace("\\", ""))
            check_width(path, len(names))
            if kind := _declared_kind(attribute[4]):
                kinds[names[-1]] = kind
        else:
            raise HepmvaError(f"{path} has no '@data' line. Check that it is complete.")
        rows = [row for row in file.read(2**16).splitlines() if not row.lstrip().startswith("%")]
    if not names:
        raise HepmvaError(f"{path} declares no '@attribute'. Check that it is an ARFF file.")
    if any(row.lstrip().startswith("{") for row in rows):
        raise HepmvaError(f"{path} is a sparse ARFF file. Save it with every value written out.")
    if any(re.search(r'(^|,)\s*"', row) for row in rows):
        quote = '"'
    delimiter = "," if len(names) == 1 or any("," in row for row in rows) else " "
    return Layout(names, number, delimiter, quote, escape="\\", comment="%", kinds=kinds)


def _declared_kind(declaration: str) -> Kind | None:
    """Return None where the values decide: numbers, and levels that are numbers or booleans."""
    if not declaration.startswith("{"):
        return _KINDS.get(declaration.split()[0].lower())
    levels = split_cells(declaration[1:].partition("}")[0] or "''", ",", "'")
    is_plain = all(is_number(level) or level.lower() in ("true", "false") for level in levels)
    return None if is_plain else "text"
