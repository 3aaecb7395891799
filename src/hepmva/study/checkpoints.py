"""Finished folds, kept so that a rerun need not train them again.

A fold holds a fitted estimator, which only pickle can store, and loading a pickle can run any code.
So each file is signed with a secret of the user's, and one without that signature is never loaded.
"""

import hashlib
import hmac
import os
import pickle
import secrets
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from io import BytesIO
from pathlib import Path
from types import FunctionType
from typing import Any

import joblib
import numpy as np

from hepmva import progress
from hepmva.compute.threads import thread_map
from hepmva.data import atomic_path, spill
from hepmva.errors import HepmvaError
from hepmva.study.preparing import Prepared
from hepmva.study.selecting import View

_SUFFIX = ".fold"
_SECRET_BYTES = 32
_BYTES_PER_PIECE = 2**24
_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "jax", "optax", "blackjax", "optuna")
_UNPICKLABLE = (pickle.PicklingError, AttributeError, TypeError)


class Checkpoints:
    """A folder of folds. Each file is named by a digest of all that decides its contents."""

    def __init__(self, folder: Path, prepared: Prepared) -> None:
        self._folder, self._n_folds = folder, prepared.deal.n_models + prepared.deal.at_random
        self._digests: dict[str, str] = {}
        try:
            _secret()
        except (HepmvaError, OSError, RuntimeError) as error:
            progress.say(
                f"This run cannot be resumed: it has no place for its key ({error}). "
                "Set XDG_STATE_HOME to a folder of your own."
            )
            return
        common = _code_digest(), _data_digest(prepared)
        for name, estimator in prepared.estimators.items():
            if (libraries := _libraries_of(estimator)) is not None:
                columns = View.of(prepared.study.methods[name], estimator, prepared).columns
                self._digests[name] = joblib.hash((common, libraries, estimator, columns), "sha1")

    def find(self, name: str, fold: int) -> Any:
        """Return what `keep` was given, or None if that is absent, damaged or somebody else's."""
        if name in self._digests and (path := self._path(name, fold)).is_file():
            with suppress(OSError), path.open("rb") as file:
                signature, content = file.read(hashlib.sha256().digest_size), file.read()
                if hmac.compare_digest(signature, _signature(path, content)):
                    return pickle.loads(content)
        return None

    def keep(self, name: str, fold: int, fitted: Any) -> None:
        if name not in self._digests:
            return
        try:
            content = pickle.dumps(fitted, pickle.HIGHEST_PROTOCOL)
        except _UNPICKLABLE:  # Another library's estimator need not allow it.
            return
        path = self._path(name, fold)
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            file.writelines([_signature(path, content), content])

    def remove_outdated(self) -> None:
        folds = range(self._n_folds)
        current = {self._path(name, fold) for name in self._digests for fold in folds}
        for path in {*self._folder.glob(f"*{_SUFFIX}"), *self._folder.glob(".*.part")} - current:
            with suppress(OSError):
                path.unlink()

    def _path(self, name: str, fold: int) -> Path:
        return self._folder / f"{name}-{fold}-{self._digests[name][:24]}{_SUFFIX}"


def _signature(path: Path, content: bytes) -> bytes:
    """The name is signed too, so that no fold can pass for another."""
    signer = hmac.new(_secret(), f"{path.name}/".encode(), "sha256")
    signer.update(content)
    return signer.digest()


def _secret() -> bytes:
    """Read anew each time: of the jobs that all make the first secret, the last one wins."""
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "hepmva")
    path = folder / "checkpoint.key"
    if not path.exists() or path.stat().st_size != _SECRET_BYTES:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            temporary.chmod(0o600)
            temporary.write_bytes(secrets.token_bytes(_SECRET_BYTES))
    return path.read_bytes()


@cache
def _code_digest() -> str:
    """Go by the source itself, since a version number stays the same between releases."""
    digest = hashlib.sha256(sys.version.encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            digest.update(f"{library} {version(library)}".encode())
    return digest.hexdigest()


def _data_digest(prepared: Prepared) -> str:
    """Go by the rows as they are trained on, whichever files and settings made them."""
    data, deal, study = prepared.data, prepared.deal, prepared.study
    arrays = prepared.matrix, data.y, data.weights, deal.folds, deal.keys, *data.spectators.values()
    recipe = prepared.recipe
    variables = [
        (one.name, one.expression.text, one.labels, one.missing) for one in recipe.variables
    ]
    meaning = variables, recipe.missing, prepared.categorical, data.blocks, list(data.spectators)
    goal = data.task, list(data.classes), len(data.targets), data.balanced
    testing = deal.testing, deal.n_models, study.seed
    rows = [_piece_digests(array, study.threads) for array in arrays]
    return joblib.hash((rows, meaning, goal, testing), "sha1")


def _piece_digests(array: Any, n_jobs: int | None) -> list[Any]:
    n_rows = max(1, _BYTES_PER_PIECE // max(1, array[:1].nbytes))

    def digest(start: int) -> bytes:
        piece = spill.take(array, np.arange(start, min(start + n_rows, len(array))))
        return hashlib.sha256(np.ascontiguousarray(piece).data).digest()

    starts: Iterable[int] = range(0, len(array), n_rows)
    return [array.shape, str(array.dtype), *thread_map(digest, starts, n_jobs)]


def _libraries_of(estimator: Any) -> dict[str, str] | None:
    """Return the versions of the code that it refers to, or None if some could change unseen."""
    packages = set()

    class Noting(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, type | FunctionType):
                packages.add(part.__module__.partition(".")[0])
            return NotImplemented

    try:
        Noting(BytesIO()).dump(estimator)
    except _UNPICKLABLE:
        return None
    modules = {name: sys.modules[name] for name in packages - {"hepmva", *sys.stdlib_module_names}}
    if all(
        hasattr(module, "__version__") and "-packages" in str(module.__file__)
        for module in modules.values()
    ):
        return {name: module.__version__ for name, module in modules.items()}
    return None
