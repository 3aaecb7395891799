"""Write report.html, which needs no other file and no network."""

import os
import re
from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

import hepmva
from hepmva import progress
from hepmva.data.atomic import atomic_path
from hepmva.pictures import Picture, Table, TreeDiagram
from hepmva.report.files import WIDTH, render
from hepmva.report.style import page_style
from hepmva.report.tables import cell_text, numeric_columns
from hepmva.study.judging.results import Results


def write_report(results: Results, folder: str | os.PathLike[str]) -> Path:
    """Write ``report.html`` and a PDF of each plot in ``plots/``, and return the page's path."""
    folder = Path(folder)
    taken: set[str] = set()
    n_pictures = sum(len(section.pictures) for section in results.sections)
    sections = []
    with page_style(), progress.task("Drawing the report", n_pictures) as advance:
        for section in results.sections:
            cards = []
            for picture in section.pictures:
                cards.append(_card(picture, folder, taken))
                advance(1)
            sections.append((section, cards))
    environment = Environment(
        loader=PackageLoader("hepmva.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell_text": cell_text, "numeric_columns": numeric_columns}
    page = environment.get_template("report.html").render(
        results=results, sections=sections, version=hepmva.__version__
    )
    with atomic_path(folder / "report.html") as path:
        path.write_text(page, encoding="utf-8", errors="replace")
    return folder / "report.html"


def _card(picture: Picture, folder: Path, taken: set[str]) -> dict[str, Any]:
    if isinstance(picture, Table):
        return {"picture": picture, "kind": "table"}
    rendered = render(picture)
    link = f"plots/{_file_stem(picture.title, taken)}.pdf"
    with atomic_path(folder / link) as path:
        path.write_bytes(rendered.pdf)
    kind = "wide" if rendered.width > WIDTH else "plot"
    return {
        "picture": picture,
        "kind": "tree" if isinstance(picture, TreeDiagram) else kind,
        "svg": b64encode(rendered.svg).decode(),
        "pdf": link,
        "width": round(96 * rendered.width),
        "height": round(96 * rendered.height),
    }


def _file_stem(title: str, taken: set[str]) -> str:
    """Return a name that is safe on any file system, and that no other plot has."""
    stem = base = re.sub(r"[^a-z0-9_]+", "-", title.lower())[:80].strip("-") or "plot"
    copy = 1
    while stem in taken:
        copy += 1
        stem = f"{base}-{copy}"
    taken.add(stem)
    return stem
