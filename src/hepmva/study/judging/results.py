"""The judgement of a study: its numbers, its verdict and its pictures, all as plain data."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hepmva.errors import HepmvaError, suggest
from hepmva.pictures import Picture, Table


@dataclass(frozen=True)
class Finding:
    """A few plain sentences of the verdict."""

    level: Literal["good", "note", "warning"]
    text: str


@dataclass(frozen=True, kw_only=True)
class Section:
    """A titled part of the report. A ``folded`` one opens on a click."""

    title: str
    pictures: Sequence[Picture]
    text: str = ""
    notes: Sequence[str] = ()
    folded: bool = False


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What one of the analyst's questions adds to a study's results.

    Attributes:
        figures: merged into results.json, table by table: ``{"methods": {"bdt": {...}}}``.
        files: by name, a function that writes a further file of the study's folder to a path.
    """

    sections: Sequence[Section] = ()
    findings: Sequence[Finding] = ()
    figures: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, Callable[[Path], None]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Results:
    """Everything that the report shows.

    Attributes:
        description: one line on what was studied, and how it was tested.
        comparison: the headline figures, one row per method and the best first.
        figures: every number, nested by name as in results.json.
        settings: the text of the study file.
        files: as in `Answer`.
    """

    title: str
    description: str
    verdict: Sequence[Finding]
    comparison: Table
    sections: Sequence[Section]
    figures: Mapping[str, Any]
    settings: str = ""
    files: Mapping[str, Callable[[Path], None]] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of results.json. A figure that is undefined is None."""
        verdict = [{"level": finding.level, "text": finding.text} for finding in self.verdict]
        return _plain({"title": self.title, "verdict": verdict, **self.figures})

    def to_json(self) -> str:
        """Return `to_dict` as strict JSON."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n"

    def picture(self, title: str) -> Picture:
        """Return the picture with this title, to draw with `hepmva.report.draw`."""
        by_title = {item.title: item for section in self.sections for item in section.pictures}
        if title not in by_title:
            raise HepmvaError(f"The report has no picture {title!r}. {suggest(title, by_title)}")
        return by_title[title]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
