"""Logistic and linear regression, with L1 and L2 penalties and basis functions."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.utils._param_validation import Interval

from hepmva.errors import HepmvaError
from hepmva.expressions import parse
from hepmva.methods.base import SHARED_OPTIONS, Estimator, Regressor
from hepmva.methods.events import Events
from hepmva.methods.linear.margins import MarginClassifier, coefficient_picture
from hepmva.methods.linear.solvers import LogisticFit, Penalty, least_squares
from hepmva.methods.linear.terms import Design
from hepmva.models.form import Floats, Form
from hepmva.models.linear import Linear
from hepmva.pictures import Picture

_TERM_OPTIONS = SHARED_OPTIONS | {
    "l1_ratio": [Interval(Real, 0, 1, closed="both")],
    "degree": [Interval(Integral, 1, 10, closed="both")],
    "basis": [None, list, tuple],
}


class _SumOfTerms(Estimator):
    degree: int
    basis: Sequence[str] | None
    n_jobs: int | None

    def check_options(self) -> None:
        super().check_options()
        formulas = self.basis or ()
        if not all(isinstance(text, str) for text in formulas):
            raise HepmvaError('basis must be a list of expressions, such as ["log(pt)", "x*y"].')
        for text in formulas:
            parse(text, formulas)

    def _design(self, events: Events) -> Design:
        return Design(events, self.degree, self.basis, self.n_jobs)

    def _model(self, design: Design, solution: Floats, link: str) -> Form:
        sums = Linear(design.n_columns - 1, *design.unscaled(solution), link)
        self._terms, self._effects = design.terms, sums.coefficients * design.widths[:, None]
        self.terms_, self.coef_, self.intercept_ = design.terms.in_input_units(
            sums, self._variable_names(), self.categories_
        )
        return design.terms.joined_with(sums)


class LogisticRegression(_SumOfTerms, MarginClassifier):
    """Log-odds that are a sum of terms, fitted by maximum likelihood.

    Args:
        C: the inverse strength of the penalty on the standardised terms; ``inf`` for none.
        l1_ratio: from 0 for an L2 penalty to 1 for L1, which sets useless coefficients to zero.
        degree: use all products of up to this many variables.
        basis: further variables, as expressions of the columns' names (or ``x0``, ``x1``...).
        max_iter: the most Newton steps.
        tol: stop when a step lowers the mean loss by less.
        categorical_features: positions, names or a mask of columns that hold category codes.
        n_jobs: threads; by default, all.

    Attributes:
        terms_: the inputs, the basis functions, then any flags, categories and products.
        coef_, intercept_: in the inputs' units, with one column of ``coef_`` per term.
        n_iter_: the steps taken.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = _TERM_OPTIONS | {
        "C": [Interval(Real, 0, None, closed="right")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        degree: int = 1,
        basis: Sequence[str] | None = None,
        max_iter: int = 100,
        tol: float = 1e-7,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.degree = degree
        self.basis = basis
        self.max_iter = max_iter
        self.tol = tol
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def _train(self, events: Events) -> Form:
        design = self._design(events)
        l1, l2 = self.l1_ratio / self.C, (1 - self.l1_ratio) / self.C
        if l2 < 1 and events.weights.min() < 0:
            l2 = 1.0
            self.notes_.append(
                "A negative weight lowers the log loss without limit when its event is called "
                "impossible, so the L2 penalty was raised to that of C=1."
            )
        fit = LogisticFit(design, events, l1, l2)
        solution = fit.solve(self.max_iter, self.tol)
        self.n_iter_ = fit.n_steps
        if not fit.converged:
            self.notes_.append(
                f"The fit had not settled after {self.max_iter} steps. Lower C or raise max_iter."
            )
        return self._model(design, solution, "logistic" if events.n_classes == 2 else "softmax")

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        terms = self._terms.names(variables, self.categories_)
        return [coefficient_picture("Logistic coefficients", terms, self._effects, self.classes_)]


class LinearRegression(MultiOutputMixin, _SumOfTerms, Regressor):
    """Targets that are sums of terms, fitted by least squares.

    Args:
        alpha: the strength of the penalty on the standardised terms, as in scikit-learn's
            ``ElasticNet``.
        l1_ratio: from 0 for an L2 penalty (ridge) to 1 for L1 (lasso).
        degree: use all products of up to this many variables.
        basis: further variables, as expressions of the columns' names (or ``x0``, ``x1``...).
        categorical_features: positions, names or a mask of columns that hold category codes.
        n_jobs: threads; by default, all.

    Attributes:
        terms_: the inputs, the basis functions, then any flags, categories and products.
        coef_, intercept_: in the inputs' units, with one column of ``coef_`` per term.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = _TERM_OPTIONS | {
        "alpha": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        degree: int = 1,
        basis: Sequence[str] | None = None,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.degree = degree
        self.basis = basis
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def _train(self, events: Events) -> Form:
        design = self._design(events)
        l1, l2 = self.alpha * self.l1_ratio, self.alpha * (1 - self.l1_ratio)
        penalty = Penalty.elastic(l1, l2, design.n_columns)
        form = self._model(design, least_squares(design, events, penalty), "identity")
        if self._target_shape == ():
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return form

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        terms = self._terms.names(variables, self.categories_)
        targets = [f"target {number}" for number in np.arange(self._effects.shape[1]) + 1]
        return [coefficient_picture("Coefficients", terms, self._effects, targets, of="target")]
