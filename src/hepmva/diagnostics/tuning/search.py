"""Optuna proposes options, and is told their loss. It never runs a trial itself."""

from collections.abc import Callable
from importlib.util import find_spec
from threading import Lock
from typing import Any, NamedTuple

from hepmva import progress
from hepmva.diagnostics.tuning.clock import working_time
from hepmva.diagnostics.tuning.spaces import Space, suggest_options
from hepmva.diagnostics.tuning.store import TrialStore
from hepmva.diagnostics.tuning.validation import TrialResult
from hepmva.errors import HepmvaError

_N_RANDOM_TRIALS = 8
_logging = Lock()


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
    run: Callable[[dict[str, Any]], TrialResult],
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
    trials: dict[str, Trial] = {}
    with progress.task("Tuning", n_trials) as advance:
        for number in range(n_trials):
            spent = sum(trial.seconds for trial in trials.values())
            if trials and time_budget is not None and spent * (1 + 1 / len(trials)) > time_budget:
                return list(trials.values()), True
            start = working_time()
            asked = study.ask() if number else None
            options = suggest_options(asked, space) if asked else {}
            result = found = store.find(options)
            if result is None:
                result = run(options)._replace(seconds=working_time() - start)
                store.keep(options, result)
            trials.setdefault(repr(options), Trial(options, *result, resumed=found is not None))
            if asked:
                study.tell(asked, float("inf") if result.loss is None else result.loss)
            advance(1)
    return list(trials.values()), False


def _new_study(seed: int) -> Any:
    import optuna

    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_N_RANDOM_TRIALS)
    with _logging:  # Optuna announces each new study on the terminal.
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(sampler=sampler)
        optuna.logging.set_verbosity(verbosity)
    return study
