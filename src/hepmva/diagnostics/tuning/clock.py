"""The clock of time budgets, which stands still while a kernel is compiled.

That happens once per installation, and would otherwise use up a newcomer's first budget.
"""

from time import perf_counter
from typing import Any

from numba.core import event


class _Compilations(event.Listener):
    """numba compiles one kernel at a time, with its callees nested inside."""

    def __init__(self) -> None:
        self.depth = 0
        self.paused_at = self.seconds = 0.0

    def on_start(self, _: Any) -> None:
        if not self.depth:
            self.paused_at = perf_counter()
        self.depth += 1

    def on_end(self, _: Any) -> None:
        if self.depth == 1:
            self.seconds += perf_counter() - self.paused_at
        self.depth = max(self.depth - 1, 0)


_compilations = _Compilations()
event.register("numba:compile", _compilations)


def working_time() -> float:
    """Return seconds since some fixed moment."""
    now = _compilations.paused_at if _compilations.depth else perf_counter()
    return now - _compilations.seconds
