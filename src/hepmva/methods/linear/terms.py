"""The terms of a logistic or linear regression: inputs, the user's formulas, and their products."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, pairwise, product
from math import comb, prod

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.threads import thread_map
from hepmva.errors import HepmvaError
from hepmva.methods.events import Events
from hepmva.methods.preparation import fit_preparation, output_names
from hepmva.models.basis import NO_FACTOR, Formulas, Products
from hepmva.models.form import Floats, Form
from hepmva.models.linear import Linear
from hepmva.models.pipeline import pipeline
from hepmva.models.preparation import NUMBER, Preparation

MOST_PRODUCTS = 2000

_BLOCK_ROWS = 2048
_ROWS_FOR_SCALES = 100_000
_SHARES = 16  # Fixed, so that sums are added in one order whatever the number of threads.

Term = tuple[int, ...]  # The prepared columns that are multiplied.


@dataclass(frozen=True)
class Terms:
    """How inputs become terms: ``formulas`` are appended, prepared, and multiplied together."""

    formulas: Formulas | None
    preparation: Preparation
    factors: list[Term]

    @property
    def products(self) -> Products | None:
        """The form that multiplies, unless each term is one prepared column."""
        degree = len(self.factors[-1])
        padded = [term + (NO_FACTOR,) * (degree - len(term)) for term in self.factors]
        return Products(self.preparation.n_outputs, np.array(padded)) if degree > 1 else None

    def joined_with(self, sums: Linear) -> Form:
        """Return the whole model."""
        return pipeline(*filter(None, (self.formulas, self.preparation, self.products, sums)))

    def names(self, variables: Sequence[str], labels: Mapping[int, Sequence[str]]) -> list[str]:
        """Name each term, such as ``pt^2 * eta``."""
        columns = output_names(self.preparation, self._with_formulas(variables), labels)

        def power(column: int, term: Term) -> str:
            name, count = columns[column], term.count(column)
            name = name if len(term) == 1 or name.isidentifier() else f"({name})"
            return name if count == 1 else f"{name}^{count}"

        return [" * ".join(power(c, term) for c in dict.fromkeys(term)) for term in self.factors]

    def in_input_units(
        self, sums: Linear, variables: Sequence[str], labels: Mapping[int, Sequence[str]]
    ) -> tuple[list[str], Floats, Floats]:
        """Multiply out the standardisation; return names, ``(k, names)`` slopes and intercepts.

        The names begin with every input and formula, whether it became a term or not.
        """
        preparation = self.preparation
        is_number = preparation.roles == NUMBER
        shifts = np.where(is_number, -preparation.centres * preparation.factors, 0)
        expanded = {term: np.zeros_like(sums.intercepts) for term in self.factors}
        expanded[()] = sums.intercepts.copy()
        for term, coefficients in zip(self.factors, sums.coefficients, strict=True):
            for kept in product((True, False), repeat=len(term)):
                pairs = list(zip(term, kept, strict=True))
                factor = prod(preparation.factors[c] if keep else shifts[c] for c, keep in pairs)
                expanded[tuple(c for c, keep in pairs if keep)] += factor * coefficients
        names = self._with_formulas(variables)
        slopes = [np.zeros_like(sums.intercepts)] * len(names)
        for term, name in zip(self.factors, self.names(variables, labels), strict=True):
            if len(term) == 1 and is_number[term[0]]:
                slopes[preparation.sources[term[0]]] = expanded[term]
            else:
                names.append(name)
                slopes.append(expanded[term])
        return names, np.transpose(slopes), expanded[()]

    def _with_formulas(self, variables: Sequence[str]) -> list[str]:
        return [*variables, *(e.name for e in (self.formulas.expressions if self.formulas else ()))]


class Design:
    """The design matrix: a column of ones, then the terms. It is only ever built in blocks.

    Attributes:
        means, widths: of each term. Products are standardised with them, and other terms as the
            preparation left them, so that one penalty suits all.
    """

    def __init__(
        self, events: Events, degree: int, basis: Sequence[str] | None, n_jobs: int | None
    ) -> None:
        formulas = None
        if basis is not None and len(basis):
            names = tuple(map(events.name, range(events.X.shape[1])))
            formulas = Formulas(len(names), names, tuple(basis))
            events = replace(
                events,
                X=pipeline(formulas).predict(events.X, n_jobs),
                categorical=np.append(events.categorical, np.zeros(len(basis), bool)),
                names=(*names, *basis),
            )
        preparation = fit_preparation(events)
        self.terms = Terms(formulas, preparation, _factors(preparation, degree))
        self.n_columns = 1 + len(self.terms.factors)
        self._X, self._products, self._n_jobs = events.X, self.terms.products, n_jobs
        self._origins, self._scales = np.zeros(self.n_columns - 1), np.ones(self.n_columns - 1)
        # Under |w|: these only set scales, and must stay positive in the far tail of a cube.
        sizes, stride = np.abs(events.weights), len(events) // _ROWS_FOR_SCALES | 1
        sums = self.total(lambda A, rows: (sizes[rows] @ A, sizes[rows] @ np.square(A)), stride)
        means, squares = np.array(sums) / sizes[::stride].sum()
        self.widths = np.sqrt(np.maximum(squares - means**2, 0))[1:]
        scaled = np.array([len(term) > 1 for term in self.terms.factors]) & (self.widths > 1e-6)
        self._origins[scaled], self._scales[scaled] = means[1:][scaled], self.widths[scaled]

    def __len__(self) -> int:
        return len(self._X)

    def total(
        self, function: Callable[[Floats, slice], tuple], stride: int = 1
    ) -> tuple[NDArray, ...]:
        """Add up the arrays that ``function(block, rows)`` gives, over every ``stride``-th row."""
        starts = range(0, len(self), _BLOCK_ROWS * stride)

        def share_total(share: range) -> list[NDArray]:
            sums: list = []
            for start in share:
                rows = slice(start, start + starts.step, stride)
                parts = function(self._block(rows), rows)
                sums = [a + b for a, b in zip(sums, parts, strict=True)] if sums else list(parts)
            return sums

        shares = [starts[first::_SHARES] for first in range(min(_SHARES, len(starts)))]
        totals = thread_map(share_total, shares, self._n_jobs)
        return tuple(np.sum(parts, axis=0) for parts in zip(*totals, strict=True))

    def unscaled(self, solution: Floats) -> tuple[Floats, Floats]:
        """Turn an ``(n_columns, k)`` solution into the terms' coefficients and the intercepts."""
        coefficients = solution[1:] / self._scales[:, None]
        return coefficients, solution[0] - self._origins @ coefficients

    def _block(self, rows: slice) -> Floats:
        terms = self.terms.preparation.predict(self._X[rows], 1)
        if self._products is not None:
            terms = (self._products.predict(terms) - self._origins) / self._scales
        block = np.empty((len(terms), self.n_columns))
        block[:, 0], block[:, 1:] = 1, terms
        return block


def _factors(preparation: Preparation, degree: int) -> list[Term]:
    n_columns, sources = preparation.n_outputs, preparation.sources
    if degree > 1 and (count := comb(n_columns + degree, degree) - 1) > MOST_PRODUCTS:
        raise HepmvaError(
            f"degree={degree} makes {count:,} terms from {n_columns} columns, and the limit is "
            f"{MOST_PRODUCTS:,}. Lower the degree, or list the terms you want in basis."
        )

    def adds_nothing(first: int, second: int) -> bool:
        """Of one input's columns, only a number times itself is anything new."""
        is_power = first == second and preparation.roles[first] == NUMBER
        return sources[first] == sources[second] and not is_power

    return [
        term
        for size in range(1, degree + 1)
        for term in combinations_with_replacement(range(n_columns), size)
        if not any(adds_nothing(*pair) for pair in pairwise(term))
    ]
