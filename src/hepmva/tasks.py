"""Work that falls into independent tasks: on threads, or on the workers of a Dask cluster.

>>> with tasks.on_cluster("tcp://head:8786"):
...     for rows in tasks.in_order(read, sources, plan):  # read(source, plan, n_jobs)
...         keep(rows)
"""

import os
import pickle
from collections.abc import Callable, Container, Iterable, Iterator, Sequence, Sized
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from importlib.metadata import version
from io import BytesIO
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from hepmva import progress
from hepmva.compute.allowance import allowed_cpus
from hepmva.compute.threads import thread_count
from hepmva.errors import HepmvaError

Result = TypeVar("Result")

CONNECTING_SECONDS = 5
_MOST_ATTEMPTS = 4
_client: ContextVar[Any] = ContextVar("client", default=None)


class Finished(NamedTuple):
    """A task's place among the items, and its result or else what it raised."""

    place: int
    result: Any
    error: Exception | None


@contextmanager
def on_cluster(cluster: Any) -> Iterator[None]:
    """Send this block's tasks to a Dask client, or to a scheduler given by its address or file.

    With None, nothing changes.
    """
    if cluster is None:
        yield
    elif isinstance(cluster, str | os.PathLike):
        with closing(_connect(os.fspath(cluster))) as connected, on_cluster(connected):
            yield
    elif not hasattr(cluster, "scatter"):
        raise HepmvaError(f"{cluster!r} is no Dask client. Give distributed.Client(cluster).")
    else:
        token = _client.set(cluster)
        try:
            yield
        finally:
            _client.reset(token)


def client() -> Any:
    """Return the Dask client that gets the tasks, or None where they run on threads."""
    return _client.get()


def width(n_jobs: int | None = None) -> int:
    """Return how many tasks can run side by side."""
    if client() is None:
        return thread_count(n_jobs)
    with _scheduler_needed():
        if not client().nthreads():
            progress.say("Waiting for a Dask worker to join the scheduler.")
            client().wait_for_workers(1)
        return max(1, sum(client().nthreads().values()))


class Work:
    """Calls ``function(item, *shared, threads)``, where ``threads`` is how many it may use.

    A cluster gets ``shared`` once, and repeats the tasks of a lost worker. So the function must be
    picklable, leave ``shared`` as it is, and be safe to repeat.
    """

    def __init__(self, function: Callable[..., Any], *shared: Any) -> None:
        self.call = _Parcel(_call, function, shared)
        self._sent: Any = None

    def in_order(
        self, items: Iterable[Any], n_jobs: int | None = None, at_once: int | None = None
    ) -> Iterator[Any]:
        """Yield each item's result, with only a few held back.

        On this machine, at most ``at_once`` tasks share ``n_jobs`` threads.
        """
        side_by_side, threads_each = _shares(items, n_jobs, at_once)
        if client() is None and side_by_side == 1:
            yield from (self.call(item, threads_each) for item in items)
            return
        waiting, n_yielded = enumerate(items), 0
        held: dict[int, Any] = {}
        with closing(_Flight(self, side_by_side, threads_each)) as flight:
            while True:
                if n_yielded in held:
                    yield held.pop(n_yielded)
                    n_yielded += 1
                room = side_by_side + 1 if client() is None else 2 * width()
                for place, item in islice(waiting, max(0, room - len(flight) - len(held))):
                    flight.start(place, item, is_sent=client() is not None)
                if not (flight or held):
                    return
                if n_yielded not in held:
                    place, held[place], error = flight.next_finished()
                    if error is not None:
                        flight.close(wait=True)
                        raise error

    def as_finished(
        self,
        items: Sequence[Any],
        n_jobs: int | None = None,
        at_once: int | None = None,
        kept_here: Container[Any] = (),
    ) -> Iterator[Finished]:
        """Start all tasks, yield each as it ends, and go on after errors.

        The items ``kept_here`` run on this machine, from where they can send tasks of their own.
        """
        are_sent = [client() is not None and item not in kept_here for item in items]
        shares = _shares(range(are_sent.count(False)), n_jobs, at_once)
        with closing(_Flight(self, *shares)) as flight:
            for place, (item, is_sent) in enumerate(zip(items, are_sent, strict=True)):
                flight.start(place, item, is_sent)
            while flight:
                yield flight.next_finished()

    def send(self, item: Any) -> Any:
        """Start a task on the cluster, and return its future."""
        with _scheduler_needed():
            if self._sent is None or self._sent.status != "finished":
                width()
                [self._sent] = client().scatter([self.call], hash=False)
            return client().submit(_Parcel(_on_worker, _version(), item), self._sent, pure=False)


def in_order(
    function: Callable[..., Result],
    items: Iterable[Any],
    *shared: Any,
    n_jobs: int | None = None,
    at_once: int | None = None,
) -> Iterator[Result]:
    """Yield ``function(item, *shared, threads)`` for each item. See `Work`."""
    return Work(function, *shared).in_order(items, n_jobs, at_once)


def _shares(items: Iterable[Any], n_jobs: int | None, at_once: int | None) -> tuple[int, int]:
    """Return how many tasks run side by side on this machine, and the threads of each."""
    n_threads = thread_count(n_jobs)
    n_items = len(items) if isinstance(items, Sized) else n_threads
    side_by_side = max(1, min(n_threads, n_items, n_threads if at_once is None else at_once))
    return side_by_side, n_threads // side_by_side


class _Flight:
    """The tasks that were started and are not yet collected."""

    def __init__(self, work: Work, side_by_side: int, threads_each: int) -> None:
        self._work, self._threads_each = work, threads_each
        self._pool = ThreadPoolExecutor(side_by_side)
        self._open: dict[int, tuple[Any, Any, int]] = {}  # The future, the item and the attempt.
        self._ended: SimpleQueue[int] = SimpleQueue()

    def __len__(self) -> int:
        return len(self._open)

    def start(self, place: int, item: Any, is_sent: bool, attempt: int = 1) -> None:
        here = partial(self._work.call, item, self._threads_each)
        future = self._work.send(item) if is_sent else self._pool.submit(copy_context().run, here)
        self._open[place] = future, item, attempt
        future.add_done_callback(lambda _: self._ended.put(place))

    def next_finished(self) -> Finished:
        while True:
            future, item, attempt = self._open.pop(place := self._ended.get())
            try:
                return Finished(place, future.result(), None)
            except Exception as error:
                if isinstance(future, Future):
                    return Finished(place, None, error)
                # Dask repeats a lost task itself, unless the shared arguments were lost with it.
                if not isinstance(error, CancelledError) or attempt == _MOST_ATTEMPTS:
                    return Finished(place, None, _worded(error))
            self.start(place, item, True, attempt + 1)

    def close(self, wait: bool = False) -> None:
        """Drop what has not started. By default, so that Ctrl-C is prompt, wait for nothing."""
        self._pool.shutdown(wait, cancel_futures=True)
        while self._open:
            if not isinstance(future := self._open.popitem()[1][0], Future):
                future.release()


def _worded(error: Exception) -> Exception:
    from distributed import KilledWorker

    if isinstance(error, CancelledError | KilledWorker):
        return HepmvaError("A task was lost with one worker after another. Give them more memory.")
    if isinstance(error, ModuleNotFoundError):
        return HepmvaError(f"A worker lacks {error.name}. Give it this machine's environment.")
    return error


class _Parcel(partial):
    """A call whose paths travel as absolute ones, since a worker has its own working folder."""

    def __reduce__(self) -> Any:
        import cloudpickle

        class Packer(cloudpickle.Pickler):
            def reducer_override(self, part: Any) -> Any:
                if isinstance(part, Path):
                    return Path, (str(part.absolute()),)
                return super().reducer_override(part)

        arrays: list[pickle.PickleBuffer] = []  # Kept apart, so that they are not copied.
        Packer(rest := BytesIO(), 5, arrays.append).dump(partial(self.func, *self.args))
        return _unpacked, (rest.getvalue(), arrays)


def _unpacked(rest: bytes, arrays: list[Any]) -> Any:
    return pickle.loads(rest, buffers=arrays)


@cache
def _version() -> str:
    return version("hepmva")


def _call(work: Callable[..., Any], shared: tuple, item: Any, n_jobs: int) -> Any:
    return work(item, *shared, n_jobs)


def _on_worker(wanted: str, item: Any, call: Callable[[Any, int], Any]) -> Any:
    from distributed import get_worker

    if wanted != _version():
        raise HepmvaError(f"A worker has hepmva {_version()}, not {wanted}. Install the same.")
    return call(item, max(1, allowed_cpus() // get_worker().state.nthreads))


@contextmanager
def _scheduler_needed() -> Iterator[None]:
    from distributed.client import ClosedClientError

    try:
        yield
    except (OSError, ClosedClientError) as error:
        raise HepmvaError(
            f"The connection to the Dask scheduler was lost ({error}). Start it, and run again."
        ) from error


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise HepmvaError(
            'A scheduler needs Dask. Install the extra: pip install "hepmva[dask]"'
        ) from None
    is_file = address.lower().endswith(".json")
    if is_file and not Path(address).is_file():  # Dask would wait for it for ever.
        raise HepmvaError(f"There is no scheduler file {address}. Start the scheduler first.")
    place: dict[str, Any] = {"scheduler_file" if is_file else "address": address}
    try:
        return Client(**place, timeout=CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError, KeyError) as error:
        raise HepmvaError(
            f"Cannot reach a Dask scheduler at {address!r}: {error}. Give the address that "
            "'dask scheduler' prints, such as tcp://host:8786, or drop it to run on this machine."
        ) from None
