"""Events on which an export is compared with its model: on and beside thresholds, and missing."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.expressions.nodes import Call, Column, Index, Node, Reduction, Text, children
from hepmva.interop.cpp.header import branches
from hepmva.interop.cpp.running import Argument
from hepmva.interop.lowering import ENTRY, needed, restated, routing, spellings
from hepmva.models.basis import Formulas
from hepmva.models.chain import Chain
from hepmva.models.committee import Committee
from hepmva.models.cuts import Cuts
from hepmva.models.elementwise import Elementwise
from hepmva.models.forest import Forest
from hepmva.models.form import Floats, Form
from hepmva.models.joining import Regions, SideBySide
from hepmva.models.piecewise import Piecewise
from hepmva.models.pipeline import Pipeline
from hepmva.models.preparation import NUMBER, Preparation

N_PLAIN = 300
MOST_SPLITS = 2000
LARGE_KEYS = (2**24 + 1, 2**32 + 1, 2**53 + 1, 2**63, 2**64 - 1, 0)


def check_matrix(chain: Chain, dtype: Any = np.float64) -> Floats:
    """Return rows of the variables' values, all of which ``dtype`` can hold."""
    random, recipe = np.random.default_rng(0), chain.recipe
    marks: list[list[NDArray]] = [[] for _ in recipe.variables]
    for form in chain.forms:
        for column, values in _landmarks(form, np.arange(form.n_inputs)):
            marks[column].append(values[np.isfinite(values)])
    X = random.normal(size=(N_PLAIN, len(marks)))
    with np.errstate(over="ignore"):
        for column, found, variable in zip(X.T, marks, recipe.variables, strict=True):
            if variable.labels is not None:
                column[:] = random.integers(-1, len(variable.labels) + 1, N_PLAIN)
            elif len(known := np.concatenate([[], *found])):
                chosen = random.choice(known, N_PLAIN).astype(dtype)
                column[:] = _beside(chosen, random.integers(-1, 2, N_PLAIN))
            markers = spellings(recipe.missing + variable.missing + variable.spikes)
            odd = N_PLAIN // 2 + np.flatnonzero(random.random(N_PLAIN // 2) < 1 / (1 + len(marks)))
            column[odd] = random.choice([np.nan, *markers], len(odd))
        X[-1] = np.nan
        most = MOST_SPLITS // len(chain.forms)
        forests = [form for form in chain.forms if isinstance(form, Forest)]
        splits = [_at_splits(forest, X[: N_PLAIN // 2], most, dtype) for forest in forests]
        return np.concatenate([X, *splits]).astype(dtype).astype(np.float64)


def check_keys(chain: Chain, n_rows: int) -> dict[str, Argument]:
    """Return the columns that decide the folds. Where they stay exact, some exceed 2^53."""
    random, parts = np.random.default_rng(1), routing(chain.recipe)
    stay_exact = all(_stays_exact(part.tree) for part in parts)
    keys = {}
    for name in needed(parts):
        numbers = random.integers(0, 2**20, n_rows).tolist()
        if stay_exact:
            numbers[: len(LARGE_KEYS)] = LARGE_KEYS
        keys[name] = Argument("std::uint64_t", 0, list(range(n_rows)) if name == ENTRY else numbers)
    return keys


def check_branches(chain: Chain, X: Floats) -> dict[str, Argument]:
    """Return raw branches of types that suit the expressions, with lists of several lengths."""
    random, recipe, n_events = np.random.default_rng(2), chain.recipe, 60
    depths: dict[str, int] = {}
    texts: dict[str, list[str]] = {}
    values: dict[str, NDArray] = {}
    for variable, column in zip(recipe.variables, X[:N_PLAIN].T, strict=True):
        tree = variable.expression.tree
        _note_types(tree, bool(recipe.per_object), depths, texts)
        if isinstance(whole := tree.target if isinstance(tree, Index) else tree, Column):
            values[whole.name] = column
            if variable.labels is not None:
                texts.setdefault(whole.name, []).extend(variable.labels)
    counts = random.integers(0, 5, n_events).tolist()

    def drawn(pool: Any, depth: int, count: int) -> Any:
        if depth == 0:
            return pool[random.integers(len(pool))]
        return [drawn(pool, depth - 1, count) for _ in range(count)]

    columns = check_keys(chain, n_events)
    for name in branches(recipe):
        if name == ENTRY:
            columns[name] = Argument("std::uint64_t", 0, list(range(n_events)))
        elif name not in columns:
            kind, depth = "std::string" if name in texts else "double", depths[name]
            usual: Floats = np.r_[random.normal(1, 2, 50), np.nan, recipe.missing]
            numbers = values.get(name, usual)
            pool = [*texts[name], "unseen"] if name in texts else numbers.tolist()
            columns[name] = Argument(kind, depth, [drawn(pool, depth, n) for n in counts])
    return {name: columns[name] for name in branches(recipe)}


def _note_types(node: Node, looped: bool, depths: dict[str, int], texts: dict[str, list]) -> None:
    below = children(node)
    if isinstance(node, Column):
        depths[node.name] = max(depths.get(node.name, 0), int(looped))
    elif isinstance(node, Index) and isinstance(node.target, Column):
        depths[node.target.name] = max(depths.get(node.target.name, 0), len(node.indices))
    elif isinstance(node, Call) and (quoted := [n.value for n in below if isinstance(n, Text)]):
        for other in below if node.function in ("==", "!=", "strstr") else ():
            if isinstance(whole := other.target if isinstance(other, Index) else other, Column):
                texts.setdefault(whole.name, []).extend(quoted)
    for place, child in enumerate(below):
        is_list = isinstance(node, Reduction) or (isinstance(node, Index) and place == 0)
        _note_types(child, looped or is_list, depths, texts)


def _stays_exact(tree: Node) -> bool:
    if isinstance(tree, Call) and tree.function == "%":
        return isinstance(tree.arguments[0], Column) and not children(tree.arguments[1])
    return isinstance(tree, Column)


def _beside(values: NDArray, steps: Any) -> NDArray:
    """Return each value, or for a step of -1 or 1 its neighbour in its own precision."""
    away = np.where(steps < 0, -np.inf, np.inf).astype(values.dtype)
    return np.where(steps == 0, values, np.nextafter(values, away))


def _landmarks(form: Form, columns: NDArray) -> Iterator[tuple[int, NDArray]]:
    """Yield values at which something happens, with the number of the variable."""
    match form := restated(form):
        case Forest():
            for feature in np.unique(form.feature[form.feature >= 0]):
                tests = form.feature == feature
                by_set = (form.category_set[tests] >= 0).any()
                yield columns[feature], form.categories if by_set else form.threshold[tests]
        case Preparation():
            for output, source in enumerate(form.sources):
                width = 1 / form.factors[output] if form.factors[output] else 0
                steps = np.linspace(-3, 3, 40) if form.roles[output] == NUMBER else np.zeros(1)
                yield columns[source], form.centres[output] + width * steps
        case Piecewise():
            yield from zip(
                columns[form.sources], np.split(form.knots, form.starts[1:-1]), strict=True
            )
        case Cuts():
            yield from zip(columns, np.r_[form.ladder.lower, form.ladder.upper].T, strict=True)
        case Committee():
            yield from _landmarks(form.members[0], columns)
        case SideBySide() | Regions():
            for part, used in zip(form.forms, form.columns, strict=True):
                yield from _landmarks(part, columns[list(used)])
        case Pipeline():
            for step in form.steps:  # Look through the steps that leave the variables as they are.
                if isinstance(step, Formulas):
                    columns = np.r_[columns, np.full(len(step.formulas), -1)]
                elif isinstance(step, Elementwise) and step.factors.all():
                    if np.any(step.factors != 1) or step.offsets.any():
                        spread = (np.linspace(-1, 1, 40)[:, None] - step.offsets) / step.factors
                        yield from zip(columns[step.sources], spread.T, strict=True)
                        return
                    columns = columns[step.sources]
                else:
                    yield from (found for found in _landmarks(step, columns) if found[0] >= 0)
                    return


def _at_splits(forest: Forest, plain: Floats, most: int, dtype: Any) -> Floats:
    """Lead events to splits, and there give each the threshold, its two neighbours and NaN."""
    random, splits = np.random.default_rng(3), np.flatnonzero(forest.feature >= 0)
    parent = np.full(len(forest.feature), -1)
    parent[forest.child[splits]] = parent[forest.child[splits] + 1] = splits
    chosen = random.permutation(splits)[:most]
    X, rows, nodes = (
        plain[random.integers(len(plain), size=len(chosen))],
        np.arange(len(chosen)),
        chosen,
    )
    settled = np.zeros(X.shape, bool)  # A nearer split on the same input is the tighter one.
    thresholds = forest.threshold.astype(dtype)
    while len(rows := rows[(has_parent := parent[nodes] >= 0)]):
        below, nodes = nodes[has_parent], parent[nodes[has_parent]]
        features, sides = forest.feature[nodes], np.where(below == forest.child[nodes], -1, 1)
        is_free = ~settled[rows, features] & (forest.category_set[nodes] < 0)
        X[rows[is_free], features[is_free]] = _beside(thresholds[nodes], sides)[is_free]
        settled[rows, features] = True
    copies = np.repeat(X[None], 4, axis=0)
    tried = [_beside(thresholds[chosen], np.array(step)) for step in (-1, 0, 1)]
    copies[:, np.arange(len(X)), forest.feature[chosen]] = [*tried, np.full(len(X), np.nan)]
    return copies.reshape(-1, forest.n_inputs)
