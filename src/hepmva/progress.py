"""Progress bars that any layer can advance, and that appear only inside `shown`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_display: ContextVar[Progress | None] = ContextVar("display", default=None)


@contextmanager
def shown(enabled: bool = True) -> Iterator[None]:
    """Draw the bars of the enclosed work on standard error."""
    if not enabled or _display.get() is not None:
        yield
        return
    console = Console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


@contextmanager
def task(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances this task's bar by a number of steps."""
    display = _display.get()
    if display is None:
        yield lambda steps: None
        return
    bar = display.add_task(label, total=total)
    try:
        yield lambda steps: display.advance(bar, steps)
    finally:
        display.remove_task(bar)


def say(text: str) -> None:
    """Print a line above the bars. Unlike them, it also reaches a batch job's log."""
    if (display := _display.get()) is not None:
        display.console.print(text, markup=False, highlight=False, soft_wrap=True)
