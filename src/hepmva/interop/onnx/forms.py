"""Each form as ONNX nodes, from a matrix of doubles to a matrix of doubles."""

from collections.abc import Callable
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np
from onnx import numpy_helper

from hepmva.interop.lowering import category_tests, restated, tiles
from hepmva.interop.onnx.expressions import real_value, refusal
from hepmva.interop.onnx.graph import DOUBLE, FLOAT, INT64, Tensor
from hepmva.models import network
from hepmva.models.basis import Formulas, Products
from hepmva.models.committee import LEAST_PROBABILITY, Committee
from hepmva.models.cuts import Cuts
from hepmva.models.density import KernelDensity, Neighbours, Shares
from hepmva.models.elementwise import Elementwise
from hepmva.models.forest import LEAF, Forest
from hepmva.models.form import Form
from hepmva.models.joining import Regions, SideBySide
from hepmva.models.kernel import KernelSum
from hepmva.models.linear import Linear
from hepmva.models.middle import MiddleMean
from hepmva.models.network.activations import ACTIVATIONS
from hepmva.models.piecewise import Piecewise
from hepmva.models.pipeline import Pipeline, pipeline
from hepmva.models.preparation import IS_CATEGORY, IS_MISSING, LIMIT, NUMBER, Preparation

REFUSED = {
    Cuts: "rectangular cuts, which need no runtime",
    KernelDensity: "a kernel density, whose table of distances would exhaust the memory",
    Neighbours: "nearest neighbours, whose ties a runtime would break in another way",
}


def write_form(x: Tensor, form: Form) -> Tensor:
    """Add the nodes that give the form's score, with a column for each output."""
    form = restated(form)
    if type(form) not in WRITERS:
        raise refusal(REFUSED.get(type(form), f"a {type(form).__name__}"))
    return WRITERS[type(form)](x, form)


def linked(x: Tensor, link: str) -> Tensor:
    match link:
        case "identity":
            return x
        case "logistic":
            return 1 / (1 + (0 - x).apply("Exp"))
        case "softmax":
            odds = (x - x.reduce("Max")).apply("Exp")
            return odds / odds.reduce()
        case "exp" | "tanh" | "log":
            return x.apply(link.capitalize())
        case "float32":
            return x.cast(FLOAT).cast(DOUBLE)
        case "shares":
            clipped = x.clip(0, 1)
            total = clipped.reduce()
            return clipped if x.width == 1 else (total > 0).where(clipped / total, 1 / x.width)
    raise refusal(f"the function {link}")


def _activated(x: Tensor, activation: str) -> Tensor:
    return ACTIVATIONS[activation](x.graph, x)


def _forest(x: Tensor, form: Forest) -> Tensor:
    test_of, tests = category_tests(form)
    if tests:  # Each set becomes a column that is 1 for the events that go right.
        flags = []
        for feature, missing_left, members in tests:
            value = x.columns([feature])
            inside = value.equals(np.array([*members, np.nan])).cast(DOUBLE).reduce()
            flags.append(value.is_nan().where(float(not missing_left), 1 - inside))
        x = x.graph.joined([x, *flags])
    is_leaf, by_set = form.feature == LEAF, test_of >= 0
    sizes = np.diff(form.roots, append=len(is_leaf))
    trees, roots = np.repeat(np.arange(len(sizes)), sizes), np.repeat(form.roots, sizes)
    places, leaves = np.arange(len(is_leaf)) - roots, np.flatnonzero(is_leaf)
    width, n_outputs = form.values.shape[1], len(form.baseline)
    # The plain lists of thresholds and values are float32. Their tensor twins hold doubles.
    sums = x.apply(
        "TreeEnsembleRegressor",
        domain="ai.onnx.ml",
        n_targets=n_outputs,
        nodes_treeids=trees.tolist(),
        nodes_nodeids=places.tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=np.where(by_set, form.n_inputs + test_of, form.feature).clip(0).tolist(),
        nodes_values_as_tensor=numpy_helper.from_array(np.where(by_set, 0.5, form.threshold)),
        nodes_truenodeids=np.where(is_leaf, 0, form.child - roots).tolist(),
        nodes_falsenodeids=np.where(is_leaf, 0, form.child + 1 - roots).tolist(),
        nodes_missing_value_tracks_true=(form.missing_left & ~is_leaf).astype(int).tolist(),
        target_treeids=trees[leaves].repeat(width).tolist(),
        target_nodeids=places[leaves].repeat(width).tolist(),
        target_ids=(form.outputs[trees[leaves], None] + np.arange(width)).ravel().tolist(),
        target_weights_as_tensor=numpy_helper.from_array(form.values[form.child[leaves]].ravel()),
    )
    return linked(sums.sized(n_outputs).cast(DOUBLE) + form.baseline, form.link)


def _preparation(x: Tensor, form: Preparation) -> Tensor:
    x = x.columns(form.sources)
    finite = x.equals(np.inf).where(form.highs, x.equals(-np.inf).where(form.lows, x))
    number = x.is_nan().where(0, ((finite - form.centres) * form.factors).clip(-LIMIT, LIMIT))
    if np.all(form.roles == NUMBER):
        return number
    is_raised = x.is_nan() & (form.roles == IS_MISSING)
    is_raised |= x.equals(form.centres) & (form.roles == IS_CATEGORY)
    return x.graph.where(x.graph.constant(form.roles == NUMBER), number, is_raised.cast(DOUBLE))


def _piecewise(x: Tensor, form: Piecewise) -> Tensor:
    x, graph = x.columns(form.sources), x.graph
    left, n_lines = graph.constant(form.starts[:-1]), np.diff(form.starts) - 1
    while n_lines.max() > 1:
        half = n_lines // 2
        left = left + (graph.looked_up(form.knots, left + half) <= x).cast(INT64) * half
        n_lines = n_lines - half
    right = left + np.int64(1)
    x0, x1, y0, y1 = (
        graph.looked_up(t, at) for t in (form.knots, form.values) for at in (left, right)
    )
    reach = np.where(form.extends, np.inf, 0)
    along = ((x - x0) / (x1 - x0)).clip(-reach, 1 + reach)
    return x.is_nan().where(form.if_missing, y0 + along * (y1 - y0))


def _with_constant(x: Tensor, value: float) -> Tensor:
    """Add a last column, which place -1 then gathers."""
    return x.apply("Pad", np.array([0, 0, 0, 1]), value).sized(x.width + 1)


def _products(x: Tensor, form: Products) -> Tensor:
    padded = _with_constant(x, 1)
    return reduce(mul, map(padded.columns, form.factors.T))


def _formulas(x: Tensor, form: Formulas) -> Tensor:
    columns = {name: x.columns([place]) for place, name in enumerate(form.names)}
    shape = x.columns([0]).apply("Shape")
    values = (real_value(x.graph, expression.tree, columns) for expression in form.expressions)
    return x.graph.joined([x, *(value.apply("Expand", shape).sized(1) for value in values)])


def _regions(x: Tensor, form: Regions) -> Tensor:
    score = x.graph.constant(form.otherwise)
    for part, columns, flag in reversed([*zip(form.forms, form.columns, form.flags, strict=True)]):
        score = (x.columns([flag]) > 0.5).where(write_form(x.columns(columns), part), score)
    return score


def _votes(scores: Tensor, kind: str) -> Tensor:
    if kind == "score":
        return scores
    if kind == "log":
        clipped = scores.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        logs = clipped.apply("Log")
        return logs - (
            (1 - clipped).apply("Log") if logs.width == 1 else logs.reduce() / logs.width
        )
    if scores.width == 1:
        return (scores > 0.5).where(1, -1 if kind == "sign" else 0)
    return scores.apply("ArgMax", axis=1).equals(np.arange(scores.width)).cast(DOUBLE)


def _committee(x: Tensor, form: Committee) -> Tensor:
    votes = (_votes(write_form(x, member), form.vote) for member in form.members)
    return linked(reduce(add, map(mul, votes, form.weights)), form.link)


def _middle_mean(x: Tensor, form: MiddleMean) -> Tensor:
    ordered, order = x.graph.several(2, "TopK", x, np.array([x.width]), axis=1, largest=0)
    running = x.graph.looked_up(form.weights, order).apply("CumSum", np.int64(1))
    median = (running > form.weights.sum() / 2).cast(DOUBLE).apply("ArgMax", axis=1).cast(DOUBLE)
    is_near = (median - np.arange(x.width, dtype=float)).apply("Abs") <= form.reach
    return is_near.where(ordered, 0).reduce() / is_near.cast(DOUBLE).reduce()


def _kernel_sum(x: Tensor, form: KernelSum) -> Tensor:
    if form.degree:
        values = reduce(mul, [(x * form.scales) @ form.points.T + float(form.offset)] * form.degree)
    else:
        centre = form.points.mean(axis=0)  # Else the squares below could cancel.
        z, points = x * form.scales - centre, form.points - centre
        values = (z @ (2 * points.T) - (z * z).reduce() - np.square(points).sum(1)).apply("Exp")
    return linked(values @ form.coefficients + form.intercepts, form.link)


def _shares(x: Tensor, form: Shares) -> Tensor:
    total = x.apply("Abs").reduce()
    shares = x.clip(0, np.inf) / (total > 0).where(total, 1)
    logs = (shares / form.priors + float(form.floor)).apply("Log")
    margins = logs * float(form.sharpness) + (np.log(form.priors) + form.offsets)
    return linked(
        margins.columns([1]) - margins.columns([0]) if x.width == 2 else margins, form.link
    )


def _embedding(x: Tensor, form: network.Embedding) -> Tensor:
    repeated = x.columns(np.tile(np.arange(x.width), len(form.centres)))
    distances = (repeated - form.centres.ravel()) * form.slopes.ravel()
    return x.graph.joined([x, _activated(distances, form.activation)])


def _tiled(x: Tensor, form: Any) -> Tensor:
    sources, kind, activation = tiles(form)
    pooled = x.columns(sources).reduce("Max" if kind == "max" else "Sum", 2)
    return _activated(pooled if kind == "max" else pooled / sources.shape[1], activation)


def _convolution(x: Tensor, form: network.Convolution) -> Tensor:
    """Gather each pixel's patch, since runtimes have Conv for float32 alone."""
    rows, columns, _, n_filters = form.filters.shape
    image = np.arange(x.width).reshape(form.height, form.width, -1)
    edged = np.pad(image, ((rows // 2,) * 2, (columns // 2,) * 2, (0, 0)), constant_values=-1)
    patches = np.lib.stride_tricks.sliding_window_view(edged, form.filters.shape[:3])
    gathered = _with_constant(x, 0).columns(patches.reshape(form.height * form.width, -1))
    sums = gathered @ form.filters.reshape(-1, n_filters) + form.biases
    return _activated(sums.reshape(form.n_outputs), form.activation)


def _particles(x: Tensor, form: Any) -> tuple[Tensor, Tensor]:
    """Return what the layers make of each slot, and whether it is filled. Slots are rows."""
    n_features = form.layers[0].n_inputs
    slots, places = x.reshape(2 * n_features), np.arange(n_features)
    is_filled = slots.columns(n_features + places).equals(0).cast(DOUBLE).reduce() > 0
    return write_form(slots.columns(places), pipeline(*form.layers)), is_filled


def _particle_sum(x: Tensor, form: network.ParticleSum) -> Tensor:
    described, is_filled = _particles(x, form)
    slots = is_filled.where(described, 0).reshape(form.n_slots, form.n_outputs)
    return slots.reduce().reshape(form.n_outputs) * float(form.factor)


def _recurrent(x: Tensor, form: network.Recurrent) -> Tensor:
    described, is_filled = _particles(x, form)
    size = form.n_outputs
    described, is_filled = (
        described.reshape(form.n_slots * 3 * size),
        is_filled.reshape(form.n_slots),
    )
    thirds, state = np.arange(3 * size).reshape(3, size), x.graph.constant(np.zeros((1, size)))
    for slot in reversed(range(form.n_slots)):
        recalled = state @ form.weights + form.biases
        given = [described.columns(3 * size * slot + third) for third in thirds]
        reset, update = (
            _activated(given[i] + recalled.columns(thirds[i]), "logistic") for i in (0, 1)
        )
        fresh = (given[2] + reset * recalled.columns(thirds[2])).apply("Tanh")
        state = is_filled.columns([slot]).where(fresh + update * (state - fresh), state)
    return state


WRITERS: dict[type, Callable[[Tensor, Any], Tensor]] = {
    Committee: _committee,
    Elementwise: lambda x, f: linked(x.columns(f.sources) * f.factors + f.offsets, f.link),
    Forest: _forest,
    Formulas: _formulas,
    KernelSum: _kernel_sum,
    Linear: lambda x, f: linked(x @ f.coefficients + f.intercepts, f.link),
    MiddleMean: _middle_mean,
    Piecewise: _piecewise,
    Pipeline: lambda x, f: reduce(write_form, f.steps, x),
    Preparation: _preparation,
    Products: _products,
    Regions: _regions,
    Shares: _shares,
    SideBySide: lambda x, f: x.graph.joined([*map(write_form, map(x.columns, f.columns), f.forms)]),
    network.Convolution: _convolution,
    network.Dense: lambda x, f: _activated(x @ f.weights + f.biases, f.activation),
    network.Embedding: _embedding,
    network.Maxout: _tiled,
    network.ParticleSum: _particle_sum,
    network.Pooling: _tiled,
    network.Recurrent: _recurrent,
    network.Scaling: lambda x, f: _activated(x * f.factors + f.offsets, f.activation),
    network.Upsampling: _tiled,
}
