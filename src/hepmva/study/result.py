"""What a study gives back, and how that prints."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from hepmva.deploy import Model
from hepmva.pictures import Displayed, Table
from hepmva.study.judging import Results
from hepmva.study.outcome import Outcome
from hepmva.study.schema import Study

_WIDTH = 100


@dataclass(frozen=True, repr=False, eq=False)
class Result(Displayed):
    """A trained and judged study. Printing it shows the headline figures and the verdict.

    Attributes:
        study: with every default filled in, as in study.toml.
        results: all that the report shows.
        models: each method's model, by name, as in its ``.mva`` file. A method that is judged
            only has none.
        scores: the columns of scores.parquet.
        outcome: the rows, and each fold's fitted estimator.
        tmva_trees: the branches of TrainTree and TestTree, if the study has ``tmva_output``.
        failures: for each method that could not be trained, why.
        folder: where the files were written, if they were.
    """

    study: Study
    results: Results
    models: Mapping[str, Model]
    scores: Mapping[str, NDArray]
    outcome: Outcome
    tmva_trees: Mapping[str, Mapping[str, NDArray]]
    failures: Mapping[str, str] = field(default_factory=dict)
    folder: Path | None = None

    @property
    def figures(self) -> dict[str, Any]:
        """The contents of results.json, such as ``figures["methods"]["bdt"]["auc"]``."""
        return self.results.to_dict()

    def __repr__(self) -> str:
        results = self.results
        lines = [_wrapped(results.title), _wrapped(results.description)]
        lines += ["", _table(results.comparison), ""]
        for finding in results.verdict:
            lines.append(_wrapped(finding.text, "! " if finding.level == "warning" else "- "))
        obvious = ("is a target", "is a spectator")
        if names := [name for name, why in self.outcome.left_out.items() if why not in obvious]:
            more = f" and {len(names) - 12} more" if len(names) > 12 else ""
            lines.append(_wrapped(f"Not used as inputs: {', '.join(names[:12])}{more}.", "- "))
        if self.folder is not None:
            models = ", ".join(str(self.folder / f"{name}.mva") for name in self.models)
            lines += ["", f"Report: {self.folder / 'report.html'}", f"Models: {models or 'none'}"]
        return "\n".join(lines)


def _table(table: Table) -> str:
    """Lay out the columns in as many blocks as the width needs, each led by the first column."""
    columns = [list(map(_cell, column)) for column in zip(table.columns, *table.rows, strict=True)]
    names = [cell.ljust(max(map(len, columns[0]))) for cell in columns[0]]
    blocks = [names]
    for column in columns[1:]:
        width = 3 + max(map(len, column))
        if blocks[-1] is not names and len(blocks[-1][0]) + width > _WIDTH:
            blocks.append(names)
        blocks[-1] = [
            line + cell.rjust(width) for line, cell in zip(blocks[-1], column, strict=True)
        ]
    return "\n\n".join("\n".join(block) for block in blocks)


def _printable(text: str) -> str:
    """Names from a file must not carry control codes to the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _wrapped(text: str, bullet: str = "") -> str:
    indent = " " * len(bullet)
    return textwrap.fill(_printable(text), _WIDTH, initial_indent=bullet, subsequent_indent=indent)


def _cell(cell: str | float) -> str:
    if isinstance(cell, float):
        return f"{cell:.4g}" if math.isfinite(cell) else "-"
    return _printable(str(cell))
