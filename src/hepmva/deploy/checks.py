"""Score check events with an export, and raise if it differs from the model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hepmva.deploy.check_events import check_branches, check_keys, check_matrix
from hepmva.deploy.matrices import checked_matrix, matrix_folds
from hepmva.errors import HepmvaError
from hepmva.interop.cpp.running import Argument, Trial, run_trials
from hepmva.interop.lowering import ENTRY, extra_forms, margin_forms, parts
from hepmva.models.chain import Chain
from hepmva.models.density import KernelDensity
from hepmva.models.folds import FoldRule, Folds
from hepmva.models.form import Floats, Inputs

IN_DOUBLES = 1e-7  # Kernel sums cancel heavily; all else agrees to about 1e-12.
IN_SINGLES = 1e-5
OF_DENSITIES = 1e-4  # Python adds their Gaussians in float32.


class Header(NamedTuple):
    """An exported header. Without scores it only tells folds."""

    chain: Chain
    path: Path
    namespace: str
    with_scores: bool = True


def compare(what: str, found: Floats, expected: Floats, tolerance: float) -> None:
    """Raise unless all agree, relative to each value or to the larger ones of its column."""
    if found.size != expected.size:
        raise HepmvaError(f"{what} gave {found.size} numbers for {expected.size}.")
    found, finite = found.reshape(expected.shape), np.isfinite(expected)
    sizes = np.abs(np.where(finite, expected, 0))
    allowed = tolerance * np.maximum(sizes, np.quantile(sizes, 0.9, axis=0) if sizes.size else 0)
    with np.errstate(invalid="ignore"):
        agree = (found == expected) | (np.abs(found - expected) <= allowed + 1e-30)
    if (wrong := ~agree & ~(np.isnan(found) & np.isnan(expected))).any():
        raise HepmvaError(
            f"{what} differs from the model in {wrong.sum()} of {wrong.size} check values, such "
            f"as {found[wrong][0]:.17g} for {expected[wrong][0]:.17g}. Nothing was written. Try "
            "another format, and please report this."
        )


def folds_of(chain: Chain, X: Floats, keys: Mapping[str, Argument]) -> Folds:
    """Return the folds of rows, each of which is an event of its own."""
    columns = {name: np.array(key.values, np.uint64) for name, key in keys.items()}
    recipe = replace(chain.recipe, per_object=False)
    folds = matrix_folds(recipe, checked_matrix(recipe, X), columns)
    return np.zeros(len(X), np.int32) if folds is None else folds


def expected_results(chain: Chain, X: Inputs, folds: Folds) -> dict[str, Floats]:
    """Return, by name, what an export must give for these rows."""
    X = checked_matrix(chain.recipe, X)
    with np.errstate(all="ignore"):
        results = {"score": chain.score(X, folds)}
        forms, link = margin_forms(chain)
        if link != "identity":
            results["margin"] = replace(chain, forms=forms).score(X, folds)
        if names := extra_forms(chain):
            extras = chain.extras(X, folds)
            results |= {name: extras[name].astype(float) for name in names}
    return results


def check_headers(compiler: list[str], headers: Sequence[Header]) -> list[str]:
    """Check headers with one run of the compiler, and say for each what was compared."""
    plans = [list(_plan(header)) for header in headers]
    found = iter(run_trials(compiler, [trial for plan in plans for trial, _ in plan]))
    reports = []
    for header, plan in zip(headers, plans, strict=True):
        inner = (part for form in header.chain.forms for part in parts(form))
        has_density = any(isinstance(part, KernelDensity) for part in inner)
        for trial, expected in plan:
            tolerance = OF_DENSITIES if has_density else IN_DOUBLES
            compare(f"The header's {trial.function}", next(found), expected, tolerance)
        names = ", ".join(trial.function.partition("::")[2] for trial, _ in plan)
        reports.append(f"compiled with {compiler[0]}; {names} agree with the model")
    return reports


def _plan(header: Header) -> Iterator[tuple[Trial, Floats]]:
    chain, path, namespace, with_scores = header
    X = check_matrix(chain)
    keys = check_keys(chain, len(X))
    folds, rows = folds_of(chain, X, keys), Argument("double", 1, X.tolist())
    routing, hashes = list(keys.values()), len(chain.forms) > 1 and not keys
    if hashes and chain.recipe.per_object:
        routing = [Argument("double", 2, [[row] for row in rows.values])]
    if len(chain.forms) > 1:
        yield Trial(path, f"{namespace}::fold_of", routing or [rows]), folds.astype(float)
    if not with_scores:
        return
    for name, expected in expected_results(chain, X, folds).items():
        yield Trial(path, f"{namespace}::{name}", [rows, *routing]), expected
    columns = check_branches(chain, X)
    if columns and (scores := _branch_scores(chain, columns)) is not None:
        entry = "score_objects" if chain.recipe.per_object else "score_event"
        yield Trial(path, f"{namespace}::{entry}", list(columns.values())), scores


def _branch_scores(chain: Chain, given: Mapping[str, Argument]) -> Floats | None:
    """Return None if the made-up branches do not suit the model, whose types it does not store."""
    import awkward as ak

    columns: dict[str, Any] = {
        name: np.array(values, np.uint64) if kind == "std::uint64_t" else ak.Array(values)
        for name, (kind, _, values) in given.items()
        if name != ENTRY
    }
    rule = chain.recipe.folds if len(chain.forms) > 1 else FoldRule()
    recipe = replace(chain.recipe, cut=None, folds=rule, images=())
    try:
        rows = recipe.rows(columns, len(next(iter(given.values())).values), with_keys=False)
        X = recipe.matrix(rows.values)
    except HepmvaError:
        return None
    if rows.counts is not None and not recipe.per_object:
        return None
    with np.errstate(all="ignore"):
        return chain.score(X.astype(np.float64), rows.folds)
