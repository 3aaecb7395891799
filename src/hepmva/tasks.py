"""Work that falls into independent tasks: on threads, or on the workers of a Dask cluster.

>>> with tasks.on_cluster("tcp://head:8786"):
...     for rows in tasks.in_order(read, sources, plan):  # read(source, plan, n_jobs)
...         keep(rows)
"""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import CancelledError, ThreadPoolExecutor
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


def in_order(
    work: Callable[..., Result],
    items: Iterable[Any],
    *shared: Any,
    n_jobs: int | None = None,
    at_once: int | None = None,
) -> Iterator[Result]:
    """Yield ``work(item, *shared, threads)`` for each item, with only a few results held back.

    ``threads`` is how many the task may use. On this machine, ``at_once`` tasks at most share
    ``n_jobs`` threads. A cluster gets ``shared`` once, and repeats the tasks of a lost worker, so
    ``work`` must be picklable, leave ``shared`` as it is, and be safe to repeat.
    """
    with closing(_runner(work, items, shared, n_jobs, at_once)) as runner:
        waiting, n_yielded = enumerate(items), 0
        held: dict[int, Result] = {}
        while True:
            for place, item in islice(waiting, max(0, runner.room() - runner.n_open - len(held))):
                runner.start(place, item)
            if n_yielded in held:
                yield held.pop(n_yielded)
                n_yielded += 1
            elif runner.n_open:
                place, held[place], error = runner.next_finished()
                if error is not None:
                    raise error
            elif not held:
                return


def as_finished(
    work: Callable[..., Any],
    items: Iterable[Any],
    *shared: Any,
    n_jobs: int | None = None,
    at_once: int | None = None,
) -> Iterator[Finished]:
    """Like `in_order`, but start all tasks, yield each as it ends, and go on after errors."""
    with closing(_runner(work, items, shared, n_jobs, at_once)) as runner:
        for place, item in enumerate(items):
            runner.start(place, item)
        while runner.n_open:
            yield runner.next_finished()


def _runner(
    work: Callable[..., Any], items: Any, shared: tuple, n_jobs: int | None, at_once: int | None
) -> "_Threads | _Workers":
    if client() is not None:
        return _Workers(client(), work, shared)
    n_threads = thread_count(n_jobs)
    n_items = len(items) if isinstance(items, Sized) else n_threads
    side_by_side = max(1, min(n_threads, n_items, n_threads if at_once is None else at_once))
    return _Threads(lambda item: work(item, *shared, n_threads // side_by_side), side_by_side)


class _Threads:
    def __init__(self, work: Callable[[Any], Any], side_by_side: int) -> None:
        self._work, self._side_by_side, self.n_open = work, side_by_side, 0
        self._pool = ThreadPoolExecutor(side_by_side)
        self._ended: SimpleQueue[tuple[int, Any]] = SimpleQueue()

    def room(self) -> int:
        return self._side_by_side + 1

    def start(self, place: int, item: Any) -> None:
        future = self._pool.submit(copy_context().run, self._work, item)
        future.add_done_callback(lambda ended: self._ended.put((place, ended)))
        self.n_open += 1

    def next_finished(self) -> Finished:
        place, future = self._ended.get()
        self.n_open -= 1
        try:
            return Finished(place, future.result(), None)
        except Exception as error:
            return Finished(place, None, error)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a fit.


class _Workers:
    def __init__(self, dask: Any, work: Callable[..., Any], shared: tuple) -> None:
        self._client, self._shared = dask, _Parcel(_call, work, shared)
        self._sent: Any = None
        self._open: dict[int, tuple[Any, Any, int]] = {}  # The future, the item and the attempt.
        self._ended: SimpleQueue[int] = SimpleQueue()
        self._n_threads = 0

    @property
    def n_open(self) -> int:
        return len(self._open)

    def room(self) -> int:
        return 2 * max(1, self._n_threads)

    def start(self, place: int, item: Any, attempt: int = 1) -> None:
        with _scheduler_needed():
            if not (n_threads := sum(self._client.nthreads().values())):
                progress.say("Waiting for a Dask worker to join the scheduler.")
                self._client.wait_for_workers(1)
            self._n_threads = n_threads
            if self._sent is None or self._sent.status != "finished":
                [self._sent] = self._client.scatter([self._shared], hash=False)
            task = _Parcel(_on_worker, _version(), item)
            future = self._client.submit(task, self._sent, pure=False, priority=-place)
        self._open[place] = future, item, attempt
        future.add_done_callback(lambda ended: self._ended.put(place))

    def next_finished(self) -> Finished:
        from distributed import KilledWorker

        while True:
            future, item, attempt = self._open.pop(place := self._ended.get())
            try:
                return Finished(place, future.result(), None)
            except (CancelledError, KilledWorker) as error:
                # Dask repeats a lost task itself, unless the shared arguments were lost with it.
                if isinstance(error, KilledWorker) or attempt == _MOST_ATTEMPTS:
                    lost = "A task was lost with one worker after another. Give them more memory."
                    return Finished(place, None, HepmvaError(lost))
            except Exception as error:
                return Finished(place, None, error)
            self.start(place, item, attempt + 1)

    def close(self) -> None:
        if self._open and self._client.status == "running":
            self._client.cancel([future for future, *_ in self._open.values()])
        self._open, self._sent = {}, None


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
