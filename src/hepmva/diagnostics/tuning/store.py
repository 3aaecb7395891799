"""Finished trials, each kept under a digest of everything that decides its result."""

import json
import os
from pathlib import Path
from pickle import PicklingError
from typing import Any

import joblib

from hepmva import __version__
from hepmva.data import atomic_path
from hepmva.diagnostics.tuning.validation import TrialResult
from hepmva.errors import HepmvaError


class TrialStore:
    """The trials of one search. With a ``folder``, each is also a file that a later run finds.

    Args:
        conditions: the events and settings that all its trials share.
    """

    def __init__(self, folder: str | os.PathLike[str] | None, conditions: Any) -> None:
        self._results: dict[str, TrialResult] = {}
        self._folder = None
        if folder is not None:
            self._folder = Path(folder).expanduser() / digest((__version__, conditions))

    def find(self, options: dict[str, Any]) -> TrialResult | None:
        """Return the result of these options, if they were tried before."""
        key = digest(options)
        if key in self._results or self._folder is None:
            return self._results.get(key)
        try:
            kept = json.loads((self._folder / f"{key}.json").read_bytes())
            self._results[key] = TrialResult(float(kept["loss"]), float(kept["seconds"]))
        except (OSError, ValueError, KeyError, TypeError):  # Absent or spoilt: it is run again.
            return None
        return self._results[key]

    def keep(self, options: dict[str, Any], result: TrialResult) -> None:
        key = digest(options)
        self._results[key] = result
        if self._folder is not None and result.loss is not None:
            record = {"options": options, "loss": result.loss, "seconds": result.seconds}
            with atomic_path(self._folder / f"{key}.json") as temporary:
                temporary.write_text(json.dumps(record, default=repr), encoding="utf-8")


def digest(value: Any) -> str:
    try:
        return joblib.hash(value, hash_name="sha1")[:24]
    except PicklingError:
        raise HepmvaError(
            "Trials are told apart by their estimator and options, which pickle cannot hold here. "
            "Replace each lambda by a named function."
        ) from None
