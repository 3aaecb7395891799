"""A file is a local path or a URL. fsspec opens URLs, with whichever of its protocols they name."""

import io
import re
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from hepmva.errors import HepmvaError

Location = Path | str  # Text is a URL.

_PACKAGES = {"http": "'fsspec[http]'", "https": "'fsspec[http]'", "root": "fsspec-xrootd xrootd"}


def is_url(spec: str) -> bool:
    """fsspec's chains count too, such as ``simplecache::https://...``."""
    return bool(re.match(r"(\w+::)*\w\w+://", spec))


def file_name(location: Location) -> str:
    if isinstance(location, Path):
        return location.name
    return unquote(location.partition("?")[0].rpartition("/")[2])


def open_binary(location: Location, read_ahead: int = 2**16) -> IO[bytes]:
    """Open for reading. A remote file is fetched in parts of at least ``read_ahead`` bytes."""
    if isinstance(location, Path):
        return location.open("rb")
    system, path = _file_system(location)
    try:
        return io.BufferedReader(system.open(path, "rb", cache_type="none"), read_ahead)
    except FileNotFoundError as error:  # Which is also what fsspec makes of a refusal.
        reason = " ".join(str(error.__cause__ or "there is no such file").split())[:200]
        raise HepmvaError(
            f"Cannot open {location} ({reason}). Check the address, the network and your access."
        ) from error


def file_size(location: Location) -> int | None:
    if isinstance(location, Path):
        return location.stat().st_size
    system, path = _file_system(location)
    return system.size(path)


def matching_urls(pattern: str) -> list[str]:
    """Expand ``*``, in sorted order. In a URL, ``?`` starts the query."""
    if "*" not in pattern.partition("?")[0]:
        return [pattern]
    system, path = _file_system(pattern)
    chain = pattern[: pattern.partition("://")[0].rfind(":") + 1]
    system = system.fs if chain else system
    if found := sorted(system.glob(path)):
        return [chain + system.unstrip_protocol(name) for name in found]
    raise HepmvaError(f"No file matches {pattern!r}. Check that the server lists that folder.")


def _file_system(url: str) -> tuple[Any, str]:
    import fsspec

    protocol = url.partition("://")[0].rpartition(":")[2]
    try:
        return fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        cure = f"Run: pip install {_PACKAGES[protocol]}" if protocol in _PACKAGES else error
        raise HepmvaError(f"Cannot open {url}: fsspec lacks {protocol}://. {cure}") from error
