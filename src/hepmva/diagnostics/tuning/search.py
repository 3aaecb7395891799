"""Optuna proposes options, and is told their loss. It never runs a trial itself."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from threading import Lock
from typing import Any, NamedTuple

from hepmva import progress
from hepmva.diagnostics.tuning.clock import working_time
from hepmva.diagnostics.tuning.spaces import Space, suggest_options
from hepmva.diagnostics.tuning.store import TrialStore, digest
from hepmva.diagnostics.tuning.validation import TrialResult
from hepmva.errors import HepmvaError

_N_RANDOM_TRIALS = 8
_logging = Lock()

# Gives the results of some trials in order, and may work on several at once.
Run = Callable[[list[dict[str, Any]]], Iterator[TrialResult]]


class Trial(NamedTuple):
    """Options with their result. ``resumed`` marks one that an earlier run had finished."""

    options: dict[str, Any]
    loss: float | None
    seconds: float
    fault: str
    resumed: bool


def require_optuna() -> None:
    if find_spec("optuna") is None:
        raise HepmvaError('Tuning needs Optuna. Install the extra: pip install "hepmva[tune]"')


def search(
    run: Run,
    space: Space,
    store: TrialStore,
    n_trials: int,
    time_budget: float | None,
    seed: int,
) -> tuple[list[Trial], bool]:
    """Return the distinct trials, and whether the budget ended them. The first changes no option.

    The same seed and losses give the same proposals. So a search resumes by starting again, with
    the finished trials read from the ``store``. They count against the budget as they first did.
    """
    study = _new_study(seed)
    # The random trials depend on no result, so they can run side by side.
    n_first = min(n_trials, 1 + _N_RANDOM_TRIALS)
    batches = [range(n_first), *(range(n, n + 1) for n in range(n_first, n_trials))]
    coming = (trial for batch in batches for trial in _trials(batch, study, run, space, store))
    trials: dict[str, Trial] = {}
    with progress.task("Tuning", n_trials) as advance:
        for _ in range(n_trials):
            spent = sum(trial.seconds for trial in trials.values())
            if trials and time_budget is not None and spent * (1 + 1 / len(trials)) > time_budget:
                return list(trials.values()), True
            trial = next(coming)
            trials.setdefault(repr(trial.options), trial)
            advance(1)
    return list(trials.values()), False


def _trials(
    numbers: range, study: Any, run: Run, space: Space, store: TrialStore
) -> Iterator[Trial]:
    """Ask for all these trials' options, and then yield one trial after another."""
    start = working_time()
    asked = [study.ask() if number else None for number in numbers]
    proposals = [suggest_options(one, space) if one else {} for one in asked]
    seconds_to_propose = (working_time() - start) / len(numbers)
    untried = {digest(options): options for options in proposals if store.find(options) is None}
    results = run(list(untried.values()))
    for one, options in zip(asked, proposals, strict=True):
        if is_new := untried.pop(digest(options), None) is not None:
            ran = next(results)
            store.keep(options, ran._replace(seconds=ran.seconds + seconds_to_propose))
        result = store.find(options)
        assert result is not None
        if one:
            study.tell(one, float("inf") if result.loss is None else result.loss)
        yield Trial(options, *result, resumed=not is_new)


def _new_study(seed: int) -> Any:
    import optuna

    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_N_RANDOM_TRIALS)
    with _logging:  # Optuna announces each new study on the terminal.
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(sampler=sampler)
        optuna.logging.set_verbosity(verbosity)
    return study
