"""Writing a demo's input beside its results."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import uproot
from numpy.typing import NDArray

from hepmva.data.atomic import atomic_path
from hepmva.errors import HepmvaError

_STAMP = "hepmva_demo"


def place_input(write: Callable[[Path], None], path: Path) -> None:
    """Write a demo's ROOT file. It may replace an earlier copy, but no file of the user's."""
    if path.is_file() and not _is_stamped(path):
        raise HepmvaError(
            f"The demo would overwrite {path}, which it did not write. Choose another folder."
        )
    with atomic_path(path) as temporary:
        write(temporary)
        with uproot.update(temporary) as file:
            file[_STAMP] = "Simulated for `hepmva demo`, which overwrites this file."


def write_events(path: Path, columns: Mapping[str, NDArray]) -> None:
    """Write the TTree ``Events``, with event numbers and with floats in single precision."""
    branches = {
        name: values.astype(np.float32) if values.dtype.kind == "f" else values
        for name, values in columns.items()
    }
    n_events = len(next(iter(columns.values())))
    branches["event"] = np.arange(1, n_events + 1, dtype=np.uint64)
    types = {name: np.dtype((values.dtype, values.shape[1:])) for name, values in branches.items()}
    with uproot.recreate(path) as file:
        file.mktree("Events", types).extend(branches)


def _is_stamped(path: Path) -> bool:
    try:
        with uproot.open(path) as file:
            return _STAMP in file
    except (OSError, ValueError, uproot.DeserializationError):
        return False
