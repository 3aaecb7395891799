"""How much memory a study needs, and how much this process may have."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hepmva.errors import HepmvaError
from hepmva.methods.linear.fisher import FisherDiscriminant
from hepmva.methods.neural.mlp import MLPClassifier, MLPRegressor
from hepmva.methods.trees.boosting import GradientBoostingClassifier, GradientBoostingRegressor

_BOOSTED = (GradientBoostingClassifier, GradientBoostingRegressor)
_STREAMING = (*_BOOSTED, FisherDiscriminant, MLPClassifier, MLPRegressor)
_NEED_ALL_ROWS = ("decorrelate", "hypothesis", "pretrain_epochs")
_BYTES_FOR_LIBRARIES = 350_000_000
_BYTES_PER_ROW = 44  # Weights, labels, margins and the like; a sort of the keys takes as much.
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def streams(estimator: Any) -> bool:
    """Whether the method reads its rows in blocks, so that it can train on an `Excerpt`."""
    return (
        type(estimator) in _STREAMING
        and not any(getattr(estimator, option, None) not in (None, 0) for option in _NEED_ALL_ROWS)
        and getattr(estimator, "solver", None) != "lbfgs"
    )


def _bytes_per_row(estimator: Any, n_variables: int) -> int:
    """Return the least that fitting takes for each training row."""
    if not streams(estimator):
        return _BYTES_PER_ROW + 6 * n_variables  # Its copy of the floats, and at least their bins.
    return _BYTES_PER_ROW + 2 * n_variables * (type(estimator) in _BOOSTED)


def check_memory(
    estimators: Mapping[str, Any], n_rows: int, n_training: int, n_variables: Mapping[str, int]
) -> None:
    """Raise if the rows, or a method's fit to ``n_training`` of them, cannot fit."""
    allowed = allowed_bytes()

    def check(subject: str, n_bytes: int, cure: str) -> None:
        if (needed := _BYTES_FOR_LIBRARIES + n_bytes) > allowed:
            raise HepmvaError(
                f"{subject} needs at least {needed / 1e9:,.1f} GB of memory, and this process may "
                f"use {allowed / 1e9:,.1f} GB. {cure}sk for more memory, or take fewer events, "
                'as with cut = "Entry$ % 10 == 0" and a tenfold scale.'
            )

    check(f"A study of {n_rows:,} rows", n_rows * _BYTES_PER_ROW, "A")
    for name, estimator in estimators.items():
        cure = "Drop variables, a"
        if not streams(estimator):
            cure = "It holds all inputs in memory. Use a plain bdt, fisher or mlp, which do not, a"
        check(
            f"Method {name!r}, on {n_training:,} rows of {n_variables[name]} variables,",
            n_training * _bytes_per_row(estimator, n_variables[name]),
            cure,
        )


def allowed_bytes() -> float:
    """Return the machine's memory, or the limit of a container or batch slot if that is lower."""
    installed = float("inf")
    with suppress(AttributeError, ValueError):  # Windows does not tell.
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min((installed, *_cgroup_limits()))


def _cgroup_limits() -> Iterator[int]:
    """Yield the limit of our own cgroup and of each above it, in versions 2 and 1."""
    with suppress(OSError):
        for kind, own in re.findall(r"(?m)^\d+:(|memory):/(.*)", _MEMBERSHIP.read_text()):
            file = "memory.limit_in_bytes" if kind else "memory.max"
            for group in (Path(own), *Path(own).parents):
                with suppress(OSError, ValueError):  # No limit is "max", or no file.
                    yield int((_CGROUPS / kind / group / file).read_text())
