"""Choose the kind, depth and number of trees by cross-validation within the training sample."""

from dataclasses import replace

from hepmva.methods.events import Events
from hepmva.methods.trees.boosting.booster import Plan
from hepmva.methods.trees.boosting.losses import Loss
from hepmva.methods.trees.boosting.stopping import Patience, Run, boost
from hepmva.methods.trees.engine import Bins

MOST_ROUNDS = 2000
LARGE_SAMPLE = 150_000  # From here on one run with a holdout is as good as a search.
_N_FOLDS = 5
_CHEAP_ROUNDS = 300
_NEGLIGIBLE = 1e-3  # The last trees, which gain less than this share of the loss, are left out.
_SHALLOW_DEPTHS = (3, 1)


def search_and_boost(
    events: Events,
    bins: Bins,
    loss: Loss,
    plan: Plan,
    patience: Patience,
    free: set[str],
    n_jobs: int | None,
) -> Run:
    """Try a few plans, then boost on all events with the best. Only ``free`` options vary.

    The returned losses are those of the winning trial, with its rounds counted as the final
    run's: half the rate needs twice the trees.
    """
    folds = events.inner_folds(_N_FOLDS, plan.seed)
    n_used = _N_FOLDS if len(events) < 1000 else 4 if len(events) < 10_000 else 2
    held_out = [folds == fold for fold in range(n_used)]

    def trial(plan: Plan, most_rounds: int) -> Run:
        return boost(bins, loss, plan, min(most_rounds, MOST_ROUNDS), n_jobs, held_out, patience)

    best = trial(plan, MOST_ROUNDS)
    if "splitter" in free and len(events) >= 1000 and len(loss.start) <= 2:
        # Random thresholds smooth the model, but are slow to find a sharp edge.
        exact = trial(plan.with_rules(n_random_cuts=0), best.best_round + patience.rounds)
        best = min(best, exact, key=lambda run: run.best_loss)
    for depth in _SHALLOW_DEPTHS if "max_depth" in free else ():
        # What needs many deep trees has no use for shallow ones, which cost more per output.
        if best.best_round * len(loss.start) ** 0.5 > _CHEAP_ROUNDS:
            break
        shallow = trial(best.plan.with_rules(max_depth=depth), 4 * (best.best_round + 30))
        if shallow.best_loss >= best.best_loss:
            break
        best = shallow

    good_enough = best.best_loss + _NEGLIGIBLE * abs(best.best_loss)
    needed = min(n for n, value in best.validation_loss.items() if not value > good_enough)
    slowing = 2 if "learning_rate" in free and needed <= _CHEAP_ROUNDS else 1
    # The trials saw only four fifths of the events, which support fewer trees.
    n_rounds = min(round(1.1 * slowing * needed), MOST_ROUNDS)
    final = boost(bins, loss, replace(best.plan, rate=plan.rate / slowing), n_rounds, n_jobs)
    final.training_loss = {slowing * n: value for n, value in best.training_loss.items()}
    final.validation_loss = {slowing * n: value for n, value in best.validation_loss.items()}
    return final
