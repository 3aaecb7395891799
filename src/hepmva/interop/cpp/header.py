"""A whole chain as a header: its tables, its fold rule, and the entries that users call."""

import hashlib
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import groupby
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined

from hepmva.errors import HepmvaError
from hepmva.expressions.nodes import Column, Index, Number
from hepmva.interop.cpp.expressions import Statements
from hepmva.interop.cpp.forms import linked, write_form
from hepmva.interop.cpp.source import Source, text
from hepmva.interop.lowering import ENTRY, extra_forms, margin_forms, needed, routing, spellings
from hepmva.models.chain import Chain
from hepmva.models.folds import label_numbers
from hepmva.models.form import Form
from hepmva.models.recipe import Recipe, Variable, as_number

_RUNTIME = "basics.hpp", "forms.hpp", "expressions.hpp", "events.hpp"


def branches(recipe: Recipe) -> list[str]:
    """Return the arguments of the raw-branch entries."""
    return needed([*(variable.expression for variable in recipe.variables), *routing(recipe)])


def header_text(chain: Chain, namespace: str, with_scores: bool = True) -> str:
    """Return the header. Without scores it only tells each event's fold."""
    recipe, out = chain.recipe, Source()
    columns, keys = branches(recipe), needed(routing(recipe))
    cut_columns = needed([recipe.cut] if recipe.cut else [])
    names = {
        name: f"c{place}_{re.sub('[^A-Za-z0-9]+', '_', name).strip('_')[:40]}"
        for place, name in enumerate(dict.fromkeys(columns + cut_columns))
    }
    fields: dict[str, Any] = {
        "chain": chain,
        "recipe": recipe,
        "namespace": namespace,
        "columns": columns,
        "key_columns": keys,
        "cut_columns": cut_columns,
        "names": names,
        "variables": out.listed("Variable", [_variable(out, recipe, v) for v in recipe.variables]),
        "cleans": any(
            recipe.missing or v.missing or v.spikes or v.labels is not None
            for v in recipe.variables
        ),
        "input_lines": _input_lines(out, recipe, names),
        "fold_lines": _fold_lines(out, recipe, names),
        "cut_lines": _cut_lines(out, recipe, names),
        "hashes": recipe.folds.n_folds > 1 and not routing(recipe),
        "call": define_call(recipe, namespace, columns),
        "results": _results(out, chain) if with_scores else {},
    }
    if with_scores:
        fields["output_names"] = chain.score_names(fields["results"]["score"]["width"])
    runtime = "\n".join(map(_resource, _RUNTIME))
    tables = str(out)
    # Names that follow the contents let two models, or two releases, share one program.
    digest = _digest(tables + runtime + repr((recipe, chain.if_missing, fields["results"])))
    return _template().render(
        **fields,
        tables=tables,
        runtime=runtime,
        library=f"hepmva_{_digest(runtime)}",
        digest=digest,
    )


def _results(out: Source, chain: Chain) -> dict[str, dict[str, Any]]:
    def result(forms: Sequence[Form], link: str, if_missing: float | None) -> dict[str, Any]:
        functions = [write_form(out, form) for form in forms]
        width = functions[0].width
        if any(function.width != width for function in functions):
            raise HepmvaError("The model's folds differ in their number of outputs.")
        return {
            "steps": out.listed("Step", [function.name for function in functions]),
            "width": width,
            "link": linked(link, width),
            "if_missing": None if if_missing is None else out.doubles([if_missing]),
        }

    forms, link = margin_forms(chain)
    margin = result(forms, "identity", chain.if_missing)
    results = {"score": margin | {"link": linked(link, margin["width"])}}
    if link != "identity":
        results["margin"] = margin
    extras = extra_forms(chain)
    return results | {name: result(forms, "identity", None) for name, forms in extras.items()}


def _variable(out: Source, recipe: Recipe, variable: Variable) -> str:
    markers = (out.span(spellings(m)) for m in (recipe.missing + variable.missing, variable.spikes))
    if variable.labels is None:
        return f"{{{', '.join(markers)}, nullptr, Span{{}}, nullptr}}"
    labels = out.listed("const char*", list(map(text, variable.labels)))
    numbers = out.span(np.array(list(map(as_number, variable.labels)), float))
    checksums = out.doubles(label_numbers(variable.labels))
    return f"{{{', '.join(markers)}, {labels}, {numbers}, {checksums}}}"


def _input_lines(out: Source, recipe: Recipe, names: dict[str, str]) -> list[str]:
    """Fill ``inputs``. An image's pixels take one loop, as a line for each compiles slowly."""

    def kind(entry: tuple[int, Variable]) -> tuple | None:
        tree = entry[1].expression.tree
        if not isinstance(tree, Index) or not isinstance(tree.target, Column):
            return None
        are_fixed = all(isinstance(i, Number) and i.value in range(2**31) for i in tree.indices)
        return (tree.target.name, len(tree.indices), entry[1].missing) if are_fixed else None

    code = Statements(out, names)
    for found, group in groupby(enumerate(recipe.variables), kind):
        entries: list[tuple[int, Any]] = list(group)
        if found is None:
            for place, v in entries:
                value = code.value(v.expression.tree, recipe.missing + v.missing)
                code.lines.append(f"inputs[{place}] = {value};")
            continue
        name, depth, missing = found
        table = out.integers([[i.value for i in v.expression.tree.indices] for _, v in entries])
        places = (f"Values(Value({table}[{depth} * i + {level}]))" for level in range(depth))
        markers = out.span(spellings(recipe.missing + missing))
        code.lines.append(
            f"for (int i = 0; i < {len(entries)}; ++i) inputs[{entries[0][0]} + i] = "
            f"column({names[name]}, {markers}, {', '.join(places)});"
        )
    return code.lines


def _fold_lines(out: Source, recipe: Recipe, names: dict[str, str]) -> list[str]:
    code, n_folds = Statements(out, names), recipe.folds.n_folds
    parts = [f"{code.value(part.tree)}.single()" for part in routing(recipe)]
    if not parts:
        return ["return 0;"]
    if recipe.folds.expression is not None:
        return [*code.lines, f"return fold_of_number({parts[0]}, {n_folds});"]
    return [*code.lines, f"return mix64(event_key({{{', '.join(parts)}}})) % {n_folds};"]


def _cut_lines(out: Source, recipe: Recipe, names: dict[str, str]) -> list[str]:
    code = Statements(out, names)
    value = code.value(recipe.cut.tree, recipe.missing) if recipe.cut else "Values(Value(1))"
    return [*code.lines, f"return {value};"]


def define_call(recipe: Recipe, namespace: str, columns: list[str]) -> str | None:
    """Return what ``RDataFrame::Define`` takes, unless a column's name would be code there."""
    given = ["rdfentry_" if name == ENTRY else name for name in columns]
    if not all(re.fullmatch(r"[A-Za-z_]\w*(\.\w+)*", name, re.ASCII) for name in given):
        return None
    return f"{namespace}::score_{'objects' if recipe.per_object else 'event'}({', '.join(given)})"


def _digest(code: str) -> str:
    return hashlib.sha256(code.encode(errors="replace")).hexdigest()[:12]


def _resource(name: str) -> str:
    return (files("hepmva.interop.cpp") / name).read_text(encoding="utf-8")


@cache
def _template() -> Any:
    # Jinja's usual braces are everywhere in C++.
    environment = Environment(
        variable_start_string="${",
        variable_end_string="}",
        line_statement_prefix="%%",
        comment_start_string="${#",
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    environment.filters["text"] = text
    return environment.from_string(_resource("header.hpp.jinja"))
