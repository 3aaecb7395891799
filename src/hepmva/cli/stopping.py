"""Ctrl-C and a batch system's SIGTERM end a command at once, whatever its threads are doing."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SECONDS_TO_TIDY = 2
_SIGNALS = signal.SIGINT, signal.SIGTERM


@contextmanager
def stoppable(advice: str = "") -> Iterator[None]:
    """On a signal, unwind the block so that it removes its unfinished files, and exit.

    Python's own exit would wait for every thread, and so for the end of a fit.
    """
    received: list[int] = []

    def leave() -> None:
        if sys.stderr.isatty():
            sys.stderr.write("\x1b[?25h")  # The progress bars hide the cursor.
        print(f"Stopped. {advice}".strip(), file=sys.stderr, flush=True)
        os._exit(128 + received[0])

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        threading.Timer(_SECONDS_TO_TIDY, leave).start()
        raise KeyboardInterrupt

    # A shell tells its background jobs to ignore Ctrl-C.
    heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, unwind) for number in heeded if is_main}
    try:
        yield
    finally:
        if received:
            leave()
        for number, handler in earlier.items():
            signal.signal(number, handler)
