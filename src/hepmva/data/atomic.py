"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hepmva.errors import HepmvaError


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside ``path``, and rename it to ``path`` if the block succeeds.

    The temporary name ends in ``.part``, so that no pattern such as ``*.root`` picks up what a
    killed job left behind. Tell the writer the format: it cannot go by the suffix.
    """
    target = Path(path)
    if target.is_dir():
        raise HepmvaError(f"Cannot write {target}: it is a folder. Give the name of a file.")
    temporary = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(exist_ok=False)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())  # Else a power cut can leave an empty file under the name.
        temporary.replace(target)
    except OSError as error:
        raise HepmvaError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
