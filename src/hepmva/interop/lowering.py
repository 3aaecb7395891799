"""What all exports share: forms restated as simpler ones, and the columns that decide folds."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.expressions import Expression
from hepmva.expressions.nodes import Column, Counter, walk
from hepmva.models.basis import Products
from hepmva.models.chain import Chain
from hepmva.models.committee import Committee
from hepmva.models.cuts import Boxes, Cuts
from hepmva.models.elementwise import Elementwise, picked, scaled
from hepmva.models.forest import Forest
from hepmva.models.form import Floats, Form
from hepmva.models.joining import SideBySide, side_by_side
from hepmva.models.kernel import GaussianProcess, KernelSum
from hepmva.models.linear import Linear
from hepmva.models.network import Autoencoding, Branch, Ensemble, Maxout, Network, Pooling
from hepmva.models.network.backend import NUMPY
from hepmva.models.network.forms import LOG_WIDTH_LIMIT
from hepmva.models.network.images import Upsampling
from hepmva.models.piecewise import Curve, Piecewise
from hepmva.models.pipeline import Pipeline, pipeline
from hepmva.models.recipe import Recipe

ENTRY = "Entry$"


def _network(form: Network) -> Form:
    ones = np.ones(form.n_scores)
    width = form.layers[-1].n_outputs
    last = Elementwise(width, np.arange(form.n_scores, dtype=np.int32), ones, 0 * ones, form.link)
    return pipeline(*form.layers, last)


def _ensemble(form: Ensemble) -> Form:
    shares = np.full(len(form.members), 1 / len(form.members))
    return Committee(form.n_inputs, form.members, shares, "score", "identity")


def _branch(form: Branch) -> Form:
    inner, columns = pipeline(*form.layers), tuple(range(form.n_inputs))
    taken, rest = columns[: inner.n_inputs], columns[inner.n_inputs :]
    return SideBySide(form.n_inputs, (inner, scaled(len(rest))), (taken, rest)) if rest else inner


RESTATED: dict[type, Any] = {
    Autoencoding: lambda form: pipeline(*form.encoder),
    Boxes: lambda form: Cuts(form.n_inputs, form, np.r_[np.ones(len(form)), 0], form),
    Branch: _branch,
    Ensemble: _ensemble,
    GaussianProcess: lambda form: form.mean,
    Network: _network,
}


def restated(form: Form) -> Form:
    """Return a form with the same score whose kind is none of `RESTATED`."""
    return restated(RESTATED[type(form)](form)) if type(form) in RESTATED else form


def split_link(form: Form) -> tuple[Form, str]:
    """Return the form that gives the margins, and the link that makes the score of them."""
    if isinstance(form, Pipeline):
        last, link = split_link(form.steps[-1])
        return pipeline(*form.steps[:-1], last), link
    if isinstance(form, GaussianProcess):
        return split_link(form.mean)
    if isinstance(form, Forest | Linear | KernelSum | Network | Committee | Elementwise):
        return replace(form, link="identity"), form.link
    return form, "identity"


def margin_forms(chain: Chain) -> tuple[tuple[Form, ...], str]:
    """Return each fold's `split_link`, and the one link. It is "identity" if they differ."""
    forms, links = zip(*map(split_link, chain.forms), strict=True)
    return (forms, links[0]) if len(set(links)) == 1 else (chain.forms, "identity")


def extra_forms(chain: Chain) -> dict[str, tuple[Form, ...]]:
    """Return, by name and fold, forms whose score is one of the chain's further results."""
    extras = list(map(_extras, chain.forms))
    shared = [name for name in extras[0] if all(name in found for found in extras)]
    return {name: tuple(found[name] for found in extras) for name in shared}


def _extras(form: Form) -> dict[str, Form]:
    match form:
        case Pipeline(steps=(*before, last)):
            return {name: pipeline(*before, extra) for name, extra in _extras(last).items()}
        case Cuts():
            return {"selected": form.selection}
        case Forest(clusters=True):
            leaves = np.arange(len(form.values), dtype=float)[:, None]
            return {"cluster": replace(form, values=leaves, baseline=np.zeros(1), link="identity")}
        case Network(has_widths=True):
            n, limits = form.n_scores, (-LOG_WIDTH_LIMIT, LOG_WIDTH_LIMIT)
            logs = Piecewise.of(2 * n, [Curve(n + output, limits, limits) for output in range(n)])
            return {"resolution": pipeline(*form.layers, logs, scaled(n, link="exp"))}
        case Autoencoding():
            n = form.n_inputs
            both = side_by_side(scaled(n), pipeline(*form.encoder, *form.decoder))
            signs = np.array([1.0, -1.0])
            gaps = Committee(
                2 * n, (picked(2 * n, range(n)), picked(2 * n, range(n, 2 * n))), signs,
                "score", "identity",
            )  # fmt: skip
            squares = Products(n, np.column_stack([np.arange(n)] * 2))
            mean = Linear(n, np.full((n, 1), 1 / n), np.zeros(1))
            return {"anomaly": pipeline(both, gaps, squares, mean)}
    return {}


def parts(form: Form) -> Iterator[Form]:
    """Yield a form and every form inside it."""
    yield form
    for field in fields(form):
        value = getattr(form, field.name)
        for item in value if isinstance(value, tuple) else (value,):
            if isinstance(item, Form):
                yield from parts(item)


def tiles(layer: Maxout | Pooling | Upsampling) -> tuple[NDArray, str, str]:
    """Return each output's ``(n_outputs, size)`` inputs, "max" or "average", and the activation."""
    places = np.arange(layer.n_inputs)
    if isinstance(layer, Maxout):
        return places.reshape(layer.n_pieces, -1).T, "max", "identity"
    if isinstance(layer, Upsampling):
        return layer.forward(places[None], NUMPY).T, "max", "identity"
    rows, columns = layer.rows, layer.columns
    overhang = ((0, -layer.height % rows), (0, -layer.width % columns), (0, 0))
    image = np.pad(places.reshape(layer.height, layer.width, -1), overhang, mode="edge")
    pixels = [image[r::rows, c::columns].ravel() for r in range(rows) for c in range(columns)]
    return np.column_stack(pixels), layer.kind, layer.activation


def category_tests(forest: Forest) -> tuple[NDArray, list[tuple[int, bool, tuple[float, ...]]]]:
    """Return the distinct (input, missing goes left, set), and each node's place there, or -1."""
    places = np.full(len(forest.feature), -1)
    tests: dict[tuple[int, bool, tuple[float, ...]], int] = {}
    for node in np.flatnonzero((forest.category_set >= 0) & (forest.feature >= 0)):
        start, stop = forest.set_starts[forest.category_set[node] :][:2]
        members = tuple(sorted(forest.categories[start:stop].tolist()))
        test = int(forest.feature[node]), bool(forest.missing_left[node]), members
        places[node] = tests.setdefault(test, len(tests))
    return places, list(tests)


def needed(expressions: Iterable[Expression]) -> list[str]:
    """Return the columns that expressions read, in order of first use, with `ENTRY` as one."""
    nodes = (node for expression in expressions for node, _ in walk(expression.tree))
    read = (node for node in nodes if isinstance(node, Column) or node == Counter(ENTRY))
    return list(dict.fromkeys(node.name for node in read if isinstance(node, Column | Counter)))


def routing(recipe: Recipe) -> tuple[Expression, ...]:
    """Return the expressions that decide an event's fold; none for a hash or a single form."""
    rule = recipe.folds
    return () if rule.n_folds == 1 else (rule.expression,) if rule.expression else rule.key


def spellings(markers: tuple[float, ...]) -> Floats:
    """Return every value that counts as one of the markers: itself, and itself as a float32."""
    with np.errstate(over="ignore"):
        rounded = np.asarray(markers, np.float32)
    values = np.unique(np.r_[np.asarray(markers, float), rounded[np.isfinite(rounded)]])
    return values[~np.isnan(values)]
