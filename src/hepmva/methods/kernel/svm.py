"""Support vector machines for classification and regression."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva.compute.kernel_functions import MOST_DEGREE, Kernel
from hepmva.methods.base import SHARED_OPTIONS, Estimator, Regressor
from hepmva.methods.events import Events, effective_size, unit_weights
from hepmva.methods.kernel import losses
from hepmva.methods.kernel.base import prepare_positive, standardised_targets, target_columns
from hepmva.methods.kernel.calibration import calibrate
from hepmva.methods.kernel.dual import DualSolver
from hepmva.methods.kernel.landmarks import Landmarks, minimise
from hepmva.methods.kernel.pictures import margin_picture, residual_picture, search_picture
from hepmva.methods.linear.margins import MarginClassifier
from hepmva.methods.preparation import in_input_units
from hepmva.methods.thinning import thinned
from hepmva.metrics import roc_auc
from hepmva.models.form import Floats, Form
from hepmva.models.kernel import KernelSum
from hepmva.models.linear import Linear
from hepmva.models.pipeline import pipeline
from hepmva.pictures import Picture

_N_FOLDS = 3
_ENOUGH_PER_CLASS, _MOST_CALIBRATION_EVENTS = 1500, 50_000
_SEARCH_EVENTS = 2400
_LARGE_SEARCH_EVENTS, _SEARCH_LANDMARKS = 24_000, 300
_GAMMA_STEP, _MOST_GAMMA_STEPS = 3.0, 4
_CLEARLY = 0.99  # A step must bring the loss below this share, or it is taken for noise.


class _Machine(Estimator):
    """Fits one function per column of `target_columns`, exactly or on landmarks."""

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "C": [Interval(Real, 0, None, closed="neither")],
        "kernel": [StrOptions({"rbf", "linear", "poly"})],
        "degree": [Interval(Integral, 1, MOST_DEGREE, closed="both")],
        "gamma": [
            StrOptions({"search", "scale", "auto"}),
            Interval(Real, 0, None, closed="neither"),
        ],
        "coef0": [Interval(Real, 0, None, closed="left")],
        "tol": [Interval(Real, 1e-9, None, closed="left")],
        "max_exact_events": [Interval(Integral, 0, None, closed="left")],
        "n_landmarks": [Interval(Integral, 1, 5000, closed="both")],
    }

    _picture: Picture

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "search",
        coef0: float = 1.0,
        tol: float = 1e-3,
        max_exact_events: int = 20_000,
        n_landmarks: int = 1000,
        categorical_features: ArrayLike | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.max_exact_events = max_exact_events
        self.n_landmarks = n_landmarks
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        variables: Sequence[str] | None = None,
    ) -> Self:
        """Train on events with signed weights; see `Estimator.fit`."""
        super().fit(X, y, sample_weight, groups, variables)
        if np.asarray(sample_weight).ndim:  # Training never saw the rows of weight zero.
            self.support_: NDArray = np.flatnonzero(np.asarray(sample_weight))[self.support_]
        return self

    @abstractmethod
    def _loss(self, margins: Floats, events: Events) -> float:
        """Judge the margins of unseen events, for the choice of gamma."""

    def _start(self, events: Events) -> Events:
        """Prepare the events, and settle everything but the machine itself."""
        self._preparation, prepared, rows = prepare_positive(events, self.notes_, self.n_jobs)
        self._seed_used = self._seed()
        self.support_ = rows
        self.is_exact_ = len(prepared) <= self.max_exact_events
        return prepared

    def _choose_gamma(self, events: Events) -> None:
        self._search: dict[float, float] = {}
        self.gamma_ = 1 / events.X.shape[1] if isinstance(self.gamma, str) else float(self.gamma)
        if self.kernel == "linear":
            self.gamma_ = 1.0
        if self.gamma != "search" or self.kernel != "rbf":
            return
        size = _SEARCH_EVENTS if self.is_exact_ else _LARGE_SEARCH_EVENTS
        n_landmarks = min(self.n_landmarks, _SEARCH_LANDMARKS)
        steps = range(-_MOST_GAMMA_STEPS, _MOST_GAMMA_STEPS + 1)
        best = self._best_step(events, size, steps, _N_FOLDS if self.is_exact_ else 1, n_landmarks)
        if best < 0 and (len(events) > size or not self.is_exact_):
            # Few events or landmarks favour wide kernels, so those must win again at full size.
            size = len(events) if self.is_exact_ else _LARGE_SEARCH_EVENTS
            best = self._best_step(events, size, range(best, 1), 1, self.n_landmarks)
        # For the same reason, stop half a step short: a third of the events was held out.
        self.gamma_ *= _GAMMA_STEP ** (best + 0.5 if best < 0 else best)

    def _best_step(
        self, events: Events, size: int, steps: range, n_folds: int, n_landmarks: int
    ) -> int:
        """Walk from ``gamma_`` while the loss on held-out events of a sample falls."""
        sample = thinned(events, size, np.random.default_rng(self._seed_used))
        sample = replace(sample, weights=unit_weights(sample.weights))
        self._search = {}

        def loss_at(step: int) -> float:
            gamma = self.gamma_ * _GAMMA_STEP**step
            if gamma not in self._search:
                unseen = self._unseen_margins(sample, gamma, n_folds, n_landmarks)
                self._search[gamma] = self._loss(*unseen)
            return self._search[gamma]

        best = 0
        for stride in (-1, 1):
            while best + stride in steps and loss_at(best + stride) < _CLEARLY * loss_at(best):
                best += stride
        return best

    def _unseen_margins(
        self, events: Events, gamma: float, n_folds: int, n_landmarks: int
    ) -> tuple[Floats, Events]:
        """Return margins from machines that did not see the event, and the events that have one."""
        folds = events.inner_folds(_N_FOLDS, self._seed_used)
        margins = np.zeros_like(target_columns(events))
        scored = np.zeros(len(events), bool)
        for fold in np.unique(folds)[:n_folds]:
            held, rest = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            if len(rest):
                # The rest stands for all events, so that the penalty has the same strength.
                training = events.take(rest)
                training.weights[:] *= events.weights.sum() / training.weights.sum()
                machine, _ = self._solve(training, gamma, n_landmarks)
                margins[held] = machine.margins(events.X[held], self.n_jobs)
            scored[held] = True
            if events.n_classes and _has_enough_of_each_class(events, scored):
                break
        return margins[scored], events.take(np.flatnonzero(scored))

    def _solve(self, events: Events, gamma: float, n_landmarks: int) -> tuple[KernelSum, NDArray]:
        """Return the machine, and the rows that are its points."""
        kernels = {"rbf": Kernel(), "linear": Kernel(1)}
        function = kernels.get(self.kernel, Kernel(int(self.degree), float(self.coef0)))
        scales = np.full(events.X.shape[1], np.sqrt(gamma))
        points, targets, costs = events.X * scales, target_columns(events), self.C * events.weights
        epsilon = getattr(self, "epsilon", 0.0)
        if self.is_exact_:
            solutions = []
            for column in targets.T:
                lows = -costs * (column < 0 if events.n_classes else 1)
                highs = costs * (column > 0 if events.n_classes else 1)
                solver = DualSolver(function, epsilon, self.tol, self.n_jobs)
                solutions.append(solver.solve(points, column, lows, highs))
            columns, intercepts, converged = map(np.array, zip(*solutions, strict=True))
            coefficients, self._converged = columns.T, bool(converged.all())
            rows = np.flatnonzero(coefficients.any(axis=1)) if coefficients.any() else np.arange(1)
            coefficients = coefficients[rows]
        else:
            rng = np.random.default_rng(self._seed_used)
            basis = Landmarks(function, points, costs, n_landmarks, rng)
            loss: Any = losses.hinge if events.n_classes else partial(losses.tube, epsilon=epsilon)
            rows, self._converged = basis.rows, True
            coefficients, intercepts = minimise(
                basis, loss, points, targets, costs, True, rng, self.n_jobs
            )
        return KernelSum(
            len(scales), scales, points[rows], coefficients, intercepts, *function
        ), rows

    def _publish(self, machine: KernelSum, rows: NDArray, events: Events) -> KernelSum | Linear:
        """Set the fitted attributes, and return the quickest form of the machine."""
        self.support_ = self.support_[rows]
        self.support_vectors_ = events.X[self.support_].astype(np.float64)
        self.dual_coef_, self.intercept_ = machine.coefficients.T, machine.intercepts
        if not self._converged:
            self.notes_.append("The machine had not converged when its solver stopped. Lower C.")
        if not self.is_exact_:
            self.notes_.append(
                f"With more than {self.max_exact_events:,} events, the machine is built on "
                f"{len(rows):,} landmark events instead of all its support vectors."
            )
        self.__dict__.pop("coef_", None)
        if self.kernel != "linear":
            return machine
        slopes = machine.points.T @ machine.coefficients
        self.coef_, self.intercept_ = in_input_units(self._preparation, slopes, machine.intercepts)
        return Linear(machine.n_inputs, slopes, machine.intercepts)

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        measure = "1 − AUC" if hasattr(self, "classes_") else "Mean squared error / variance"
        searched = self._search and np.isfinite(list(self._search.values())).all()
        search = [search_picture(self._search, self.gamma_, measure)] if searched else []
        return [self._picture, *search]


def _has_enough_of_each_class(events: Events, chosen: NDArray) -> bool:
    samples = (events.weights[chosen & (events.y == c)] for c in range(events.n_classes))
    return all(len(weights) and effective_size(weights) >= _ENOUGH_PER_CLASS for weights in samples)


class SVC(_Machine, MarginClassifier):
    """A support vector classifier with calibrated probabilities.

    With more than two classes, one machine separates each class from the rest.

    Args:
        C: the cost of an event of typical weight that lies inside the margin.
        kernel: ``"rbf"`` is exp(−γ|x − x′|²), ``"poly"`` is (γ x·x′ + coef0)^degree, and
            ``"linear"`` is x·x′, all of standardised inputs.
        gamma: a number; ``"scale"`` or ``"auto"`` for 1 / inputs; or ``"search"``, which starts
            there and, for ``"rbf"``, follows the loss on held-out events.
        tol: the exact solver's tolerance, in units of the margin.
        max_exact_events: larger samples get a machine built on landmark events.
        n_landmarks: the most landmarks.
        categorical_features: positions, names or a mask of columns that hold category codes.
        random_state: the seed of the inner splits and landmarks.
        n_jobs: threads; by default, all.

    Attributes:
        support_, support_vectors_: the support vectors' (or landmarks') rows and input values.
        dual_coef_, intercept_: ``(machines, support vectors)`` and ``(machines,)``.
        coef_: for the linear kernel, the slopes; they and ``intercept_`` are in the inputs' units.
        gamma_, is_exact_: the gamma used, and whether the exact solver was.
    """

    def svm_margins(self, X: ArrayLike) -> Floats:
        """Return the machines' values before calibration, which are ±1 on the margin."""
        matrix = self._matrix(X)
        return self._machine.predict(matrix, self.n_jobs)

    def _train(self, events: Events) -> Form:
        prepared, self._priors = self._start(events), events.class_shares()
        self._choose_gamma(prepared)
        if self.is_exact_:
            margins, unseen = self._unseen_margins(
                prepared, self.gamma_, _N_FOLDS, self.n_landmarks
            )
            machine, rows = self._solve(prepared, self.gamma_, self.n_landmarks)
        else:
            n_parts = max(10, len(prepared) // _MOST_CALIBRATION_EVENTS)
            held = prepared.inner_folds(n_parts, self._seed_used) == n_parts - 1
            unseen, rest = prepared.take(np.flatnonzero(held)), np.flatnonzero(~held)
            prepared = prepared.take(rest)
            machine, rows = self._solve(prepared, self.gamma_, self.n_landmarks)
            margins, rows = machine.margins(unseen.X, self.n_jobs), rest[rows]
        self._machine = pipeline(self._preparation, self._publish(machine, rows, events))
        self._picture = margin_picture(margins, target_columns(unseen), unseen, self.classes_)
        calibration, _ = calibrate(margins, unseen.y, unseen.weights, self._priors)
        return pipeline(self._machine, calibration)

    def _loss(self, margins: Floats, events: Events) -> float:
        if len(np.unique(events.y)) < events.n_classes:
            return np.inf
        pairs = zip(target_columns(events).T > 0, margins.T, strict=True)
        return 1 - float(np.mean([roc_auc(*pair, events.weights) for pair in pairs]))


class SVR(_Machine, Regressor):
    """Support vector regression, of one or several targets.

    Args:
        epsilon: residuals below this cost nothing. It and ``C`` apply to standardised targets.

    The other options and the attributes are those of `SVC`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = _Machine._parameter_constraints | {
        "epsilon": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "search",
        coef0: float = 1.0,
        tol: float = 1e-3,
        max_exact_events: int = 20_000,
        n_landmarks: int = 1000,
        categorical_features: ArrayLike | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            C=C,
            kernel=kernel,
            degree=degree,
            gamma=gamma,
            coef0=coef0,
            tol=tol,
            max_exact_events=max_exact_events,
            n_landmarks=n_landmarks,
            categorical_features=categorical_features,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.epsilon = epsilon

    def _train(self, events: Events) -> Form:
        prepared, means, widths = standardised_targets(self._start(events))
        self._choose_gamma(prepared)
        machine, rows = self._solve(prepared, self.gamma_, self.n_landmarks)
        shown = thinned(prepared, _SEARCH_EVENTS, np.random.default_rng(self._seed_used))
        residuals = shown.y - machine.margins(shown.X, self.n_jobs)
        self._picture = residual_picture(residuals, shown.weights, self.epsilon)
        machine = replace(
            machine,
            coefficients=machine.coefficients * widths,
            intercepts=machine.intercepts * widths + means,
        )
        return pipeline(self._preparation, self._publish(machine, rows, events))

    def _loss(self, margins: Floats, events: Events) -> float:
        return np.average(np.square(margins - events.y).mean(axis=1), weights=events.weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
