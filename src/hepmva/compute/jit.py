"""The one way to compile a kernel: without the GIL, and cached on disk safely.

numba's own cache watches only the file of the function, so it goes stale when a callee in another
file changes. Ours is keyed on that file and every hepmva module it imports, at any depth.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import entrypoints
from numba.core.caching import FunctionCache, IndexDataCacheFile

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (hepmva[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

# numba would load its extensions on the first call, outside its lock, where threads race.
entrypoints.init_all()

# For type checkers: numba describes an intrinsic by its definition, not by its calls.
intrinsic: Callable[..., Any] = numba.extending.intrinsic

# A signed 64-bit integer. Passed through this, a constant gets no version of the callee of its own.
as_int: Callable[[Any], int] = cast(Any, np.int64)

# An unsigned index, for which numba emits no wraparound.
as_index: Callable[[Any], int] = cast(Any, np.uint32)


def kernel(function: Function) -> Function:
    """Compile ``function`` on first use. It releases the GIL, and 1/0 gives infinity."""
    return _cached(function)


def lean_kernel(function: Function) -> Function:
    """Compile a `kernel` that allocates nothing, and so need not count references to arrays.

    Those counts are atomic, and make threads that share an array wait for each other.
    """
    return _cached(function, _nrt=False)


def inline(function: Function) -> Function:
    """Compile a small helper into each kernel that calls it."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))


def part(function: Function) -> Function:
    """Compile a piece of a lean kernel into it. Python cannot call it, so it compiles faster."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(forceinline=True, error_model="numpy", **options)(function))


def spliced(function: Function) -> Function:
    """Paste a piece into its caller before compiling.

    numba optimises each function together with all that it calls, so a piece that calls large
    kernels would otherwise have them compiled once more.
    """
    return cast(Function, numba.njit(inline="always")(function))


def _cached(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    with suppress(RuntimeError):  # Nowhere is writable: compile in every process instead.
        dispatcher._cache = _SourceKeyedCache(function)
    return cast(Function, dispatcher)


class _SourceKeyedCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _fingerprint(Path(function.__code__.co_filename))
        self._cache_file = _FilePerVersion(self._cache_path, self._impl.filename_base, stamp)


class _FilePerVersion(IndexDataCacheFile):
    """Names each file by all that it depends on. With numba's shared index, two processes that
    compile at once can give one file name to different versions of a kernel."""

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            return self._load_data(self._name(key))

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk only costs the next run its compilation.
            self._save_data(self._name(key), data)

    def _name(self, key: Any) -> str:
        identity = repr((self._version, self._source_stamp, key)).encode()
        return self._data_name_pattern.replace(
            "{number:d}", hashlib.sha256(identity).hexdigest()[:24]
        )


@cache
def _fingerprint(path: Path) -> str:
    found, pending = {path}, [path]
    while pending:
        imported = _imported_files(pending.pop()) - found
        found |= imported
        pending += imported
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(found)))).hexdigest()


@cache
def _imported_files(path: Path) -> frozenset[Path]:
    candidates = set()
    for module, names in _IMPORT.findall(path.read_text(encoding="utf-8")):
        stem = _SOURCE_ROOT.joinpath(*module.split("."))
        candidates.add(stem.with_suffix(".py"))
        candidates |= {stem / f"{name}.py" for name in re.findall(r"\w+", names)}
    return frozenset(filter(Path.is_file, candidates))
