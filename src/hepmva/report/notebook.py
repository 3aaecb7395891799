"""Results as HTML for a notebook's cell."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hepmva.diagnostics.drawing import pictures_of
from hepmva.pictures import Picture, Table
from hepmva.report.files import render
from hepmva.report.style import page_style
from hepmva.report.tables import cell_text, numeric_columns
from hepmva.study.result import Result

_PLOTS_OF_A_STUDY = 2
_PIXELS_PER_INCH = 72


class Html(str):
    """Text that a notebook renders."""

    def _repr_html_(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return "<pictures for a notebook>"


def show(*things: Any) -> Html:
    """Return a study's result, or the pictures of anything that has some, side by side."""
    environment = Environment(
        loader=PackageLoader("hepmva.report"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"cell_text": cell_text, "numeric_columns": numeric_columns}
    parts = []
    with page_style():
        for thing in things:
            study = thing if isinstance(thing, Result) else None
            pictures = _headline_pictures(study) if study else pictures_of(thing)
            parts.append({"study": study, "cards": list(map(_card, pictures))})
    return Html(environment.get_template("notebook.html").render(parts=parts))


def _headline_pictures(study: Result) -> list[Picture]:
    pictures = [one for section in study.results.sections for one in section.pictures]
    plots = [one for one in pictures if not isinstance(one, Table)]
    return [study.results.comparison, *plots[:_PLOTS_OF_A_STUDY]]


def _card(picture: Picture) -> dict[str, Any]:
    if isinstance(picture, Table):
        return {"picture": picture, "svg": None}
    rendered = render(picture)
    width = round(_PIXELS_PER_INCH * rendered.width)
    return {"picture": picture, "svg": b64encode(rendered.svg).decode(), "width": width}
