"""Write docs/api.md and docs/api/ from the docstrings. `make api` runs this.

Annotations and other libraries' members are left out, so the text is the same on any version of
Python or of a library.
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hepmva
from hepmva import diagnostics, jets, metrics, report
from hepmva.methods.base import Estimator
from hepmva.study.result import Result

DOCS = Path(__file__).parents[1] / "docs"
NOTE = "<!-- Written by `make api` from the docstrings. Edit those. -->\n"
WIDTH = 100


def public(package: Any) -> dict[str, Any]:
    found = {name: getattr(package, name) for name in package.__all__}
    return {name: one for name, one in found.items() if not inspect.ismodule(one)}


def pages() -> dict[str, tuple[str, dict[str, Any]]]:
    """Return each page's title and its objects, by the stem of its file."""
    top = public(hepmva)
    estimators = {k: one for k, one in top.items() if inspect.isclass(one) and hasattr(one, "fit")}
    others = {name: one for name, one in top.items() if name not in estimators}
    return {
        "hepmva": ("`hepmva`: studies and models", others | {"Result": Result}),
        "estimators": ("`hepmva`: estimators", {"Estimator": Estimator} | estimators),
        **{
            package.__name__.split(".")[1]: (f"`{package.__name__}`", public(package))
            for package in (metrics, diagnostics, jets, report)
        },
    }


def signature(name: str, function: Any) -> str:
    if function is hepmva.Study:
        return f"{name}(**keys)"
    if function in (hepmva.HepmvaError, Estimator):
        return name
    parameters = [
        one.replace(annotation=one.empty)
        for one in inspect.signature(function).parameters.values()
        if one.name not in ("self", "cls")
    ]
    return f"{name}{inspect.Signature(parameters)}"


def markdown(docstring: str | None) -> str:
    """Turn a docstring's sections into lists, and its examples into blocks."""
    paragraphs = []
    for paragraph in inspect.cleandoc(docstring or "").replace("``", "`").split("\n\n"):
        head, _, body = paragraph.partition("\n")
        if head in ("Args:", "Attributes:"):
            items = re.sub(r"^    (\*{0,2}\w[\w, ]*):", r"- `\1`:", body, flags=re.MULTILINE)
            paragraph = ("Attributes:\n\n" if head == "Attributes:" else "") + items
            paragraph = re.sub(r"\n {4,}", "\n  ", paragraph)
        elif head == "Example:" or head.startswith((">>>", "    ")):
            paragraph = f"```\n{textwrap.dedent(body if head == 'Example:' else paragraph)}\n```"
        paragraphs.append(paragraph)
    return re.sub(r"docs/([\w-]+\.md)", r"[\1](../\1)", "\n\n".join(paragraphs))


def members(cls: type) -> Iterator[tuple[str, Any]]:
    """Yield the public methods and properties that hepmva wrote."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("hepmva")]
    for name in dict.fromkeys(name for base in ours for name in vars(base) if name[0] != "_"):
        member = getattr(cls, name, None)
        member = inspect.unwrap(getattr(member, "__func__", member))
        function = member.fget if isinstance(member, property) else member
        if inspect.isfunction(function) and function.__module__.startswith("hepmva"):
            yield name, member


def entry(name: str, thing: Any, described: set[str]) -> Iterator[str]:
    yield f"## {name}"
    if isinstance(thing, dict):
        yield f"A dict with the keys {', '.join(f'`{key}`' for key in thing)}."
        return
    call = textwrap.fill(
        signature(name, thing), WIDTH, subsequent_indent="    ", break_on_hyphens=False
    )
    if "(" in call:
        yield f"```\n{call}\n```"
    yield markdown(thing.__doc__)
    repeated = []
    for key, member in members(thing) if inspect.isclass(thing) else ():
        call = key if isinstance(member, property) else signature(key, member)
        docstring = own_docstring(thing, key)
        text = f"**`.{call}`** {markdown(docstring)}"
        if docstring and text not in described:
            described.add(text)
            yield text
        elif key not in vars(Estimator):
            repeated.append(f"`{key}`")
    if repeated:
        yield f"Also, as above: {', '.join(repeated)}."


def own_docstring(cls: type, name: str) -> str | None:
    """Return the nearest docstring of a member, unless it is another library's."""
    ours = (base for base in cls.__mro__ if base.__module__.startswith("hepmva"))
    return next(
        filter(None, (getattr(base, name).__doc__ for base in ours if name in vars(base))), None
    )


def main() -> None:
    (DOCS / "api").mkdir(exist_ok=True)
    index = [
        f"{NOTE}\n# API reference\n",
        "Estimators follow scikit-learn, and have the members of `Estimator`. A study returns a "
        "`Result`.\nNeither class needs importing. Bad input raises `HepmvaError`.\n",
        "| Page | Names |\n|---|---|",
    ]
    for stem, (title, things) in pages().items():
        described: set[str] = set()
        parts = [part for name, one in things.items() for part in entry(name, one, described)]
        page = "\n\n".join([f"{NOTE}\n# {title}", *parts])
        (DOCS / "api" / f"{stem}.md").write_text(f"{page}\n", encoding="utf-8")
        index.append(f"| [{title}](api/{stem}.md) | {', '.join(f'`{k}`' for k in things)} |")
    (DOCS / "api.md").write_text("\n".join(index) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
