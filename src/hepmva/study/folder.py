"""A study's output folder, which one run at a time owns, and whose files change together."""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hepmva import progress
from hepmva.data import atomic_path
from hepmva.errors import HepmvaError

LOCK, EARLIER = ".lock", "earlier"
_STAGE, _LIST = ".results.part", ".written.json"
# These describe the other files. So they go first, and come last.
_DESCRIPTIONS = ("report.html", "results.json")


@contextmanager
def owned(folder: Path) -> Iterator[None]:
    """Keep other runs out. The system drops the lock when its process ends, however that is."""
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        with _writing_into(folder):
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
    except HepmvaError as error:
        if isinstance(error.__cause__, Timeout):
            raise HepmvaError(
                f"Another run is writing into {folder}. Wait for it, or choose another --out."
            ) from None
        raise
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replacing_results(
    folder: Path, outdated: Collection[str] = (), kept: Collection[Path] = ()
) -> Iterator[Path]:
    """Yield an empty folder, whose files then take the place of the last run's.

    Those without a successor, and the ``outdated`` ones, move into `EARLIER` unless they are
    ``kept``; plots are deleted. No other file is touched.
    """
    stage = folder / _STAGE
    shutil.rmtree(stage, ignore_errors=True)  # A killed run's.
    try:
        with _writing_into(folder):
            stage.mkdir(parents=True)
            yield stage
            new = {p.relative_to(stage).as_posix() for p in stage.rglob("*") if p.is_file()}
            old = written_files(folder) | set(outdated)
            _write_list(folder / _LIST, old | new)  # In case this run is killed half way.
            _write_list(stage / _LIST, new)
            for name in reversed(_DESCRIPTIONS):
                (folder / name).unlink(missing_ok=True)
            _retire(folder, old - new, kept)
            last = [name for name in _DESCRIPTIONS if name in new]
            for name in (*sorted(new - set(last)), _LIST, *last):
                _move(stage / name, folder / name)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _retire(folder: Path, names: set[str], kept: Collection[Path]) -> None:
    inside, spared = folder.resolve(), {path.resolve() for path in kept}
    for name in sorted(names):
        # The list may be somebody else's, so it must not lead out of the folder.
        if (path := inside / name).resolve() != path or not path.is_relative_to(inside):
            continue
        if path in spared or not path.is_file():
            continue
        if path.parent == inside / "plots" and path.suffix == ".pdf":
            path.unlink()
        else:
            _move(path, inside / EARLIER / path.name)
            progress.say(f"Moved an earlier run's {name} into {folder / EARLIER}.")


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def written_files(folder: Path) -> set[str]:
    """Return the files that the last run wrote, by their place in the folder."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        return {name for name in json.loads((folder / _LIST).read_bytes()) if _is_name(name)}
    return set()


def _is_name(name: object) -> bool:
    return isinstance(name, str) and name.isprintable() and 0 < len(name) < 200


def _write_list(path: Path, names: set[str]) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(sorted(names), indent=0), encoding="utf-8")


@contextmanager
def _writing_into(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HepmvaError(f"Cannot write into {folder}: {error.strerror or error}.") from error
