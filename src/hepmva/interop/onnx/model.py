"""A whole chain as an ONNX model: markers, the fold of each row, and each fold's form."""

import json
from collections.abc import Sequence
from functools import reduce

import numpy as np
from onnx import ModelProto, helper

from hepmva.expressions.nodes import Call, Column, Node, children
from hepmva.interop.lowering import extra_forms, margin_forms, needed, routing, spellings
from hepmva.interop.onnx.expressions import (
    exact_value,
    is_exact,
    real_value,
    refusal,
    whole_value,
)
from hepmva.interop.onnx.forms import linked, write_form
from hepmva.interop.onnx.graph import DOUBLE, FLOAT, INT64, UINT64, Graph, Tensor
from hepmva.models.chain import Chain
from hepmva.models.folds import USUAL_MARKERS, label_numbers
from hepmva.models.form import Form
from hepmva.models.recipe import Recipe

_OPSETS = {"": 18, "ai.onnx.ml": 3}  # 18 brings the bit operations that folds need.
_IR_VERSION = 8


def onnx_model(chain: Chain, precision: str) -> ModelProto:
    """Return the model whose matrix ``X`` is of this precision."""
    graph, recipe = Graph(), chain.recipe
    kind, width = FLOAT if precision == "float32" else DOUBLE, len(recipe.variables)
    inputs = [helper.make_tensor_value_info("X", kind, ["rows", width])]
    x = _cleaned(Tensor(graph, "X", width).cast(DOUBLE), recipe)
    reals: dict[str, Tensor] = {}
    integers: dict[str, Tensor] = {}
    for name in needed(routing(recipe)):
        is_real = all(_is_real(part.tree, name) for part in routing(recipe))
        given = Tensor(graph, _input_name(name, len(inputs)))
        (reals if is_real else integers)[name] = given
        inputs.append(
            helper.make_tensor_value_info(given.name, DOUBLE if is_real else UINT64, ["rows"])
        )
    folds = _folds(x, recipe, reals, integers) if len(chain.forms) > 1 else None

    forms, link = margin_forms(chain)
    margin = _routed(x, forms, folds)
    results = {"score": linked(margin, link)} | ({} if link == "identity" else {"margin": margin})
    if chain.if_missing is not None:
        is_missing = x.is_nan().cast(DOUBLE).reduce() > 0
        results = {name: is_missing.where(chain.if_missing, y) for name, y in results.items()}
    results |= {name: _routed(x, forms, folds) for name, forms in extra_forms(chain).items()}
    outputs = []
    for name, y in results.items():
        columns = [y.width] if y.width > 1 else []
        graph.nodes.append(helper.make_node("Identity", [y.reshape(*columns).name], [name]))
        outputs.append(helper.make_tensor_value_info(name, DOUBLE, ["rows", *columns]))

    model = helper.make_model(
        helper.make_graph(graph.nodes, "hepmva", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="hepmva",
    )
    facts = {
        "variables": recipe.names,
        "expressions": [variable.expression.text for variable in recipe.variables],
        "labels": {v.name: v.labels for v in recipe.variables if v.labels is not None},
        "classes": chain.classes,
        "score_names": chain.score_names(margin.width),
        "score_scale": chain.output,
        "link": link,
        "folds": recipe.folds.describe(),
        "cut": recipe.cut and recipe.cut.text,
    }
    helper.set_model_props(model, {name: json.dumps(fact) for name, fact in facts.items()})
    return model


def _input_name(column: str, place: int) -> str:
    return f"key_{place}" if column in ("", "X", "score", "margin") else column


def _is_real(node: Node, name: str, parent: str = "%") -> bool:
    """Say whether a column is used only in arithmetic, so that it may hold fractions."""
    if not children(node):
        is_it = getattr(node, "name", None) == name
        return not is_it or (isinstance(node, Column) and parent not in ("%", "&", "|", "<<", ">>"))
    function = node.function if isinstance(node, Call) else ""
    passed_on = parent if function in ("abs", "int") else function
    return all(_is_real(child, name, passed_on) for child in children(node))


def _cleaned(x: Tensor, recipe: Recipe) -> Tensor:
    variables = recipe.variables
    markers = [
        spellings(recipe.missing + v.missing + v.spikes if v.labels is None else ())
        for v in variables
    ]
    table = np.full((max(map(len, markers)), len(variables)), np.nan)
    for column, found in zip(table.T, markers, strict=True):
        column[: len(found)] = found
    for row in table:
        x = x.equals(row).where(np.nan, x)
    counts = np.array([np.nan if v.labels is None else len(v.labels) for v in variables], float)
    if np.isnan(counts).all():
        return x
    is_code = (x >= 0) & (x < counts) & x.cast(INT64).cast(DOUBLE).equals(x)
    return (is_code | np.isnan(counts)).where(x, np.nan)


def _folds(
    x: Tensor, recipe: Recipe, reals: dict[str, Tensor], integers: dict[str, Tensor]
) -> Tensor:
    """Return each row's fold, as int64."""
    graph, rule = x.graph, recipe.folds
    if rule.expression is not None and not is_exact(rule.expression.tree, integers):
        numbers = real_value(graph, rule.expression.tree, reals, integers).cast(INT64)
        return numbers.apply("Mod", np.int64(rule.n_folds))
    if rule.expression is not None:
        dealt = exact_value(graph, rule.expression.tree, integers)
    elif rule.key:
        parts = (whole_value(graph, part.tree, reals, integers) for part in rule.key)
        dealt = _mixed(reduce(_joined, parts))
    elif recipe.per_object:
        raise refusal("folds that come from all of an event's objects, for want of an event key")
    else:
        bits = _float_bits(_hashed_numbers(x, recipe))
        columns = (bits.apply("Gather", np.int64(place), axis=1) for place in range(x.width))
        dealt = _mixed(
            reduce(lambda key, bits: _mixed(_xor(key, bits)), columns, _mixed(next(columns)))
        )
    return dealt.apply("Mod", np.uint64(rule.n_folds)).cast(INT64)


def _xor(left: Tensor, right: Tensor) -> Tensor:
    return left.apply("BitwiseXor", right)


def _joined(key: Tensor, part: Tensor) -> Tensor:
    return _xor(_mixed(key), part)


def _mixed(key: Tensor) -> Tensor:
    """The twin of `mix64`. Sums and products are int64, which every runtime has and wraps."""

    def wrapping(operator: str, key: Tensor, number: int) -> Tensor:
        return key.cast(INT64).apply(operator, np.uint64(number).view(np.int64)).cast(UINT64)

    def folded(key: Tensor, shift: int) -> Tensor:
        return _xor(key, key.apply("BitShift", np.uint64(shift), direction="RIGHT"))

    key = wrapping("Add", key, 0x9E3779B97F4A7C15)
    key = wrapping("Mul", folded(key, 30), 0xBF58476D1CE4E5B9)
    return folded(wrapping("Mul", folded(key, 27), 0x94D049BB133111EB), 31)


def _hashed_numbers(x: Tensor, recipe: Recipe) -> Tensor:
    labels = [variable.labels for variable in recipe.variables]
    if any(labels):
        is_label = ~x.is_nan() & np.array(list(map(bool, labels)))
        starts = np.cumsum([0, *(len(names or ()) for names in labels[:-1])], dtype=float)
        table = label_numbers(name for names in labels for name in names or ()).astype(float)
        x = is_label.where(x.graph.looked_up(table, is_label.where(x + starts, 0).cast(INT64)), x)
    x = linked(x, "float32")
    for marker in USUAL_MARKERS:
        x = x.equals(marker).where(np.nan, x)
    return x


def _float_bits(x: Tensor) -> Tensor:
    """Return the bits of float32 values by arithmetic, since ONNX cannot reinterpret them."""
    size = x.is_nan().where(1.5 * 2.0**128, x.apply("Abs").clip(0, 2.0**128))
    # At a power of two, an exponent that is one too low gives the same bits.
    exponent = (size.apply("Log") / np.log(2) + 126).clip(0, 254).cast(INT64)
    steps = size * x.graph.looked_up(2.0 ** (149 - np.arange(255)), exponent)
    return (exponent.cast(DOUBLE) * 2**23 + steps + (x < 0).where(2**31, 0)).cast(UINT64)


def _routed(x: Tensor, forms: Sequence[Form], folds: Tensor | None) -> Tensor:
    """Each form sees only its fold's rows, and one spare, since some operators need a row."""
    if folds is None:
        return write_form(x, forms[0])
    graph, places, scores = x.graph, [], []
    for fold, form in enumerate(forms):
        places.append(folds.equals(np.int64(fold)).apply("NonZero").reshape(1))
        rows = x.apply("GatherND", places[-1]).apply("Pad", np.array([0, 0, 1, 0])).sized(x.width)
        scores.append(write_form(rows, form).apply("Slice", *np.array([[0], [-1], [0]])))
    stacked = graph.add("Concat", *scores, axis=0)
    return stacked.apply("ScatterND", graph.add("Concat", *places, axis=0), stacked)
