"""Each form as a C++ function: its arrays as tables, and a call into ``forms.hpp``."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hepmva.errors import HepmvaError
from hepmva.interop.cpp.expressions import Statements
from hepmva.interop.cpp.source import Function, Source, number
from hepmva.interop.lowering import category_tests, restated, tiles
from hepmva.models import network
from hepmva.models.basis import Formulas, Products
from hepmva.models.committee import Committee
from hepmva.models.cuts import Cuts
from hepmva.models.density import KernelDensity, Neighbours, Shares
from hepmva.models.elementwise import Elementwise
from hepmva.models.forest import LEAF, Forest
from hepmva.models.form import Floats, Form
from hepmva.models.joining import Regions, SideBySide
from hepmva.models.kernel import KernelSum
from hepmva.models.linear import Linear
from hepmva.models.middle import MiddleMean
from hepmva.models.piecewise import Piecewise
from hepmva.models.pipeline import Pipeline, pipeline
from hepmva.models.preparation import Preparation


def write_form(out: Source, form: Form) -> Function:
    """Add the function that gives the form's score."""
    form = restated(form)
    if type(form) not in WRITERS:
        raise HepmvaError(f"A {type(form).__name__} has no C++ export.")
    return WRITERS[type(form)](out, form)


def linked(link: str, width: int) -> str:
    return "" if link == "identity" else f"link_{link}(y, {width});"


def _activated(activation: str, width: int, start: int = 0) -> str:
    line = f"for (int i = {start}; i < {width}; ++i) y[i] = {activation}(y[i]);"
    return "" if activation == "identity" else line


def _call(out: Source, kernel: str, width: int, *arguments: Any, then: str = "") -> Function:
    """Add a function that calls a kernel. Arrays among the arguments become tables."""

    def written(value: Any) -> str:
        if isinstance(value, np.ndarray):
            return out.doubles(value) if value.dtype.kind == "f" else out.integers(value)
        return number(value) if isinstance(value, float) else str(value)

    call = f"{kernel}({', '.join([*map(written, arguments), 'x', 'y'])});"
    return out.function(kernel.partition("<")[0], width, call, then)


def _same_width(functions: list[Function]) -> int:
    if len({function.width for function in functions}) > 1:
        raise HepmvaError("The model's parts differ in their number of outputs.")
    return functions[0].width


def _ordered(values: Floats) -> np.ndarray:
    """The twin of ``ordered`` in forms.hpp."""
    bits = (values + 0.0).view(np.int64)
    return np.where(bits < 0, bits ^ np.int64(2**63 - 1), bits)


def _forest(out: Source, form: Forest) -> Function:
    n_inputs, is_leaf = form.n_inputs, form.feature == LEAF
    test_of, tests = category_tests(form)
    by_set = test_of >= 0
    column = np.where(by_set, 1 + 2 * n_inputs + test_of, 1 + 2 * form.feature + ~form.missing_left)
    column = np.where(is_leaf, 0, column).astype(np.int64)
    bound = np.where(is_leaf, form.child, np.where(by_set, 0, _ordered(form.threshold)))
    child = np.where(is_leaf, np.arange(len(column)), form.child)
    nodes = out.integers(np.column_stack([bound, column << 32 | child]), "std::int64_t")
    width, first_test = len(form.baseline), 1 + 2 * n_inputs
    lines = [
        f"Buffer<{first_test + len(tests)}, std::int64_t> columns;",
        f"tree_columns({n_inputs}, x, columns);",
    ]
    if tests:
        sources, missing_left, sets = zip(*tests, strict=True)
        starts = np.cumsum([0, *map(len, sets)])
        tables = out.integers(sources), out.integers(missing_left), out.integers(starts)
        members = out.doubles([member for members in sets for member in members])
        place = f"columns.data() + {first_test}"
        lines.append(f"set_columns({len(tests)}, {', '.join(tables)}, {members}, x, {place});")
    trees = f"{len(form.roots)}, {out.integers(form.roots)}, {out.integers(form.outputs)}"
    return out.function(
        "forest",
        width,
        *lines,
        f"std::copy_n({out.doubles(form.baseline)}, {width}, y);",
        f"add_trees<{form.values.shape[1]}, {width}>({trees}, {nodes}, "
        f"{out.doubles(form.values)}, columns, y);",
        linked(form.link, width),
    )


def _pipeline(out: Source, form: Pipeline) -> Function:
    steps = [write_form(out, step) for step in form.steps]
    lines: list[str] = []
    given = "x"
    for place, (step, following) in enumerate(zip(steps, form.steps[1:], strict=False)):
        if step.width != following.n_inputs:
            raise HepmvaError("The model's steps do not fit together.")
        lines += f"Buffer<{step.width}> step{place};", f"{step.name}({given}, step{place});"
        given = f"step{place}"
    return out.function("pipeline", steps[-1].width, *lines, f"{steps[-1].name}({given}, y);")


def _on_columns(out: Source, part: Function, columns: tuple[int, ...], target: str) -> str:
    return f"on_columns<{len(columns)}>({part.name}, {out.integers(columns)}, x, {target});"


def _side_by_side(out: Source, form: SideBySide) -> Function:
    lines, width = [], 0
    for inner, columns in zip(form.forms, form.columns, strict=True):
        part = write_form(out, inner)
        lines.append(_on_columns(out, part, columns, f"y + {width}"))
        width += part.width
    return out.function("side_by_side", width, *lines)


def _regions(out: Source, form: Regions) -> Function:
    parts = [write_form(out, inner) for inner in form.forms]
    width = _same_width([*parts, Function("", len(form.otherwise))])
    lines = [
        f"if (x[{flag}] > 0.5) return {_on_columns(out, part, columns, 'y')}"
        for flag, part, columns in zip(form.flags, parts, form.columns, strict=True)
    ]
    otherwise = f"std::copy_n({out.doubles(form.otherwise)}, {width}, y);"
    return out.function("regions", width, *lines, otherwise)


def _committee(out: Source, form: Committee) -> Function:
    members = [write_form(out, member) for member in form.members]
    width, table = _same_width(members), out.listed("Step", [member.name for member in members])
    arguments = len(members), table, form.weights, f"Vote::by_{form.vote}"
    return _call(out, f"committee<{width}>", width, *arguments, then=linked(form.link, width))


def _formulas(out: Source, form: Formulas) -> Function:
    n_inputs = form.n_inputs
    code = Statements(out, {name: f"x[{place}]" for place, name in enumerate(form.names)})
    for place, expression in enumerate(form.expressions, n_inputs):
        code.lines.append(f"y[{place}] = {code.value(expression.tree)}.single().real();")
    width = n_inputs + len(form.expressions)
    return out.function("formulas", width, f"std::copy_n(x, {n_inputs}, y);", *code.lines)


def _cuts(out: Source, form: Cuts) -> Function:
    boxes, n_inputs = form.ladder, form.n_inputs
    box, column = np.nonzero(~np.isnan(boxes.lower) | ~np.isnan(boxes.upper) | ~boxes.keeps_missing)
    starts = np.searchsorted(box, np.arange(len(boxes) + 1))
    bounds = (array[box, column] for array in (boxes.lower, boxes.upper, boxes.keeps_missing))
    listed = out.listed("Span", [out.span(() if c is None else c) for c in boxes.categories])
    has_list = np.array([c is not None for c in boxes.categories])
    arguments = has_list, listed, len(boxes), starts, column, *bounds, form.scores
    return _call(out, f"first_box<{n_inputs}>", 1, *arguments)


def _affine(out: Source, weights: Floats, biases: Floats, then: str) -> Function:
    return _call(out, "affine", len(biases), *weights.shape, weights, biases, then=then)


def _elementwise(out: Source, form: Elementwise) -> Function:
    width = len(form.sources)
    arrays = form.sources, form.factors, form.offsets
    return _call(out, "elementwise", width, width, *arrays, then=linked(form.link, width))


def _scaling(out: Source, form: network.Scaling) -> Function:
    n = form.n_inputs
    arrays = np.arange(n), form.factors, form.offsets
    return _call(out, "elementwise", n, n, *arrays, then=_activated(form.activation, n))


def _preparation(out: Source, form: Preparation) -> Function:
    arrays = form.sources, form.roles, form.centres, form.factors, form.lows, form.highs
    return _call(out, "prepare", form.n_outputs, form.n_outputs, *arrays)


def _piecewise(out: Source, form: Piecewise) -> Function:
    arrays = form.sources, form.starts, form.knots, form.values, form.if_missing, form.extends
    return _call(out, "piecewise", len(form.sources), len(form.sources), *arrays)


def _kernel_sum(out: Source, form: KernelSum) -> Function:
    width = len(form.intercepts)
    arrays = form.scales, form.points, form.coefficients, form.intercepts
    arguments = *form.coefficients.shape, form.degree, float(form.offset), *arrays
    kernel = f"kernel_sum<{form.n_inputs}>"
    return _call(out, kernel, width, *arguments, then=linked(form.link, width))


def _neighbours(out: Source, form: Neighbours) -> Function:
    counts = *form.sums.shape, form.n_neighbors, int(form.by_distance)
    arrays = form.points, form.weights, form.sums
    return _call(out, f"neighbours<{form.n_inputs}>", form.sums.shape[1], *counts, *arrays)


def _kernel_density(out: Source, form: KernelDensity) -> Function:
    arrays = form.points, 0.5 / form.widths**2, form.n_inputs * np.log(form.widths), form.sums
    kernel = f"kernel_density<{form.n_inputs}>"
    return _call(out, kernel, form.sums.shape[1], *form.sums.shape, *arrays)


def _shares(out: Source, form: Shares) -> Function:
    width = 1 if form.n_inputs == 2 else form.n_inputs
    arguments = form.priors, form.offsets, float(form.floor), float(form.sharpness)
    return _call(out, f"shares<{form.n_inputs}>", width, *arguments, then=linked(form.link, width))


def _embedding(out: Source, form: network.Embedding) -> Function:
    arguments = *form.centres.shape, form.centres, form.slopes
    then = _activated(form.activation, form.n_outputs, form.n_inputs)
    return _call(out, "embed", form.n_outputs, *arguments, then=then)


def _tiled(out: Source, form: Any) -> Function:
    sources, kind, activation = tiles(form)
    then = _activated(activation, len(sources))
    return _call(out, "pool", len(sources), *sources.shape, int(kind == "max"), sources, then=then)


def _convolution(out: Source, form: network.Convolution) -> Function:
    arguments = form.height, form.width, *form.filters.shape, form.filters, form.biases
    then = _activated(form.activation, form.n_outputs)
    return _call(out, "convolve", form.n_outputs, *arguments, then=then)


def _particles(out: Source, form: Any, kernel: str, *arguments: Any) -> Function:
    inner = write_form(out, pipeline(*form.layers)).name
    leading = form.n_slots, form.layers[0].n_inputs, inner
    return _call(out, f"{kernel}<{form.n_outputs}>", form.n_outputs, *leading, *arguments)


WRITERS: dict[type, Callable[[Source, Any], Function]] = {
    Committee: _committee,
    Cuts: _cuts,
    Elementwise: _elementwise,
    Forest: _forest,
    Formulas: _formulas,
    KernelDensity: _kernel_density,
    KernelSum: _kernel_sum,
    Linear: lambda out, f: _affine(
        out, f.coefficients, f.intercepts, linked(f.link, len(f.intercepts))
    ),
    MiddleMean: lambda out, f: _call(
        out, "middle_mean", 1, f.n_inputs, f.reach, f.weights, float(f.weights.sum() / 2)
    ),
    Neighbours: _neighbours,
    Piecewise: _piecewise,
    Pipeline: _pipeline,
    Preparation: _preparation,
    Products: lambda out, f: _call(out, "products", len(f.factors), *f.factors.shape, f.factors),
    Regions: _regions,
    Shares: _shares,
    SideBySide: _side_by_side,
    network.Convolution: _convolution,
    network.Dense: lambda out, f: _affine(
        out, f.weights, f.biases, _activated(f.activation, f.n_outputs)
    ),
    network.Embedding: _embedding,
    network.Maxout: _tiled,
    network.ParticleSum: lambda out, f: _particles(out, f, "particle_sum", float(f.factor)),
    network.Pooling: _tiled,
    network.Recurrent: lambda out, f: _particles(out, f, "recurrent", f.weights, f.biases),
    network.Scaling: _scaling,
    network.Upsampling: _tiled,
}
