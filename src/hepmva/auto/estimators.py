"""`AutoClassifier` and `AutoRegressor`."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, is_classifier
from sklearn.utils._param_validation import Interval

from hepmva import progress
from hepmva.auto.blending import Blender, metric_for
from hepmva.auto.contest import Contest
from hepmva.auto.leaderboard import Standing, contest_notes, leaderboard_pictures, standings
from hepmva.auto.portfolio import FAMILIES, candidates, own_estimator, usable_families
from hepmva.diagnostics.tuning.validation import METRIC_LABELS
from hepmva.errors import HepmvaError
from hepmva.methods.base import SHARED_OPTIONS, Classifier, Estimator, Regressor
from hepmva.methods.events import Events
from hepmva.methods.refitting import fitted_copy
from hepmva.models.form import Form
from hepmva.pictures import Picture

_FEWEST_EVENTS = 20


class _Auto(Estimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_OPTIONS | {
        "time_budget": [None, Interval(Real, 0, None, closed="neither")],
        "methods": [None, list, tuple],
        "inner_folds": [Interval(Integral, 2, 20, closed="both")],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        time_budget: float | None = 60,
        *,
        methods: Sequence[Any] | None = None,
        inner_folds: int = 5,
        verbose: bool = False,
        categorical_features: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.time_budget = time_budget
        self.methods = methods
        self.inner_folds = inner_folds
        self.verbose = verbose
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    def check_options(self) -> None:
        super().check_options()
        if self.methods is not None and not self.methods:
            raise HepmvaError("methods is empty. Name some, or leave it out for the usual ones.")
        for method in self.methods or ():
            own_estimator(method, "classification" if is_classifier(self) else "regression")

    def _train(self, events: Events) -> Form:
        seed, blender = self._seed() // 2, Blender.of(events)
        contest = Contest(events, blender, self.inner_folds, self.time_budget, seed, self.n_jobs)
        entrants = candidates(self.methods, events, seed)
        self.leaderboard_: list[Standing] = []
        self.loss_, self.cut_short_ = float("nan"), False
        self._loss_label = METRIC_LABELS[metric_for(events).name]
        if len(events) < _FEWEST_EVENTS or not contest.can_judge:
            name = entrants[0].name
            self.notes_.append(f"There are too few events to compare methods, so this is {name}.")
            return fitted_copy(entrants[0].estimator, events, self.n_jobs).form_
        with progress.shown(bool(self.verbose)):
            finishers, scores, unseen = contest.run(entrants)
        weights = blender.weights(scores, unseen)
        used = np.flatnonzero(weights)
        blended = blender.scores([scores[at] for at in used], weights[used])
        self.loss_, self.cut_short_ = metric_for(events)(blended, unseen), contest.cut_short
        self.leaderboard_ = standings(contest, finishers, scores, unseen, weights)
        self.notes_ += contest_notes(self.leaderboard_, self.time_budget, contest.cut_short)
        self.notes_ += [
            f"{finishers[at].candidate.name}: {note}"
            for at in used
            for note in finishers[at].notes
            if "negative weights" in note
        ]
        if self.methods is None and len(usable_families()) < len(FAMILIES):
            self.notes_.append('No network was tried. They need: pip install "hepmva[nn]"')
        return blender.form([finishers[at].forms for at in used], weights[used])

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        if not self.leaderboard_:
            return []
        return leaderboard_pictures(self.leaderboard_, self.loss_, self._loss_label)


class AutoClassifier(_Auto, Classifier):
    """Tries linear, tree, kernel and neural methods on inner folds, and blends the best.

    The model holds each chosen method once per inner fold, and saves and exports like any other.

    Args:
        time_budget: seconds for the whole fit, or None. A method that is too slow for it gets
            fewer folds, fewer events, or is left out.
        methods: what to try instead of the usual ones: methods' names, or estimators.
        inner_folds: the most models of each method.
        verbose: whether to draw progress bars.
        categorical_features: positions, names or a mask of columns that hold category codes.
        n_jobs: threads; by default, all.
        random_state: the seed. It fixes the model unless the budget cuts the work short.

    Attributes:
        leaderboard_: a `Standing` for each method, the best first.
        loss_: the blend's loss on the inner folds.
        cut_short_: whether a larger budget would have done more.
    """


class AutoRegressor(MultiOutputMixin, _Auto, Regressor):
    """`AutoClassifier` for one or several targets. It minimises their relative squared error."""
