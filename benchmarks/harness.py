"""Time hepmva beside its peers, in one process and on equal threads, and print the verdict.

Example:
    race(
        "fit 30k x 28",
        {"hepmva": lambda: ours.fit(X, y), "LightGBM": lambda: theirs.fit(X, y)},
        target=3,
        quality=lambda model: roc_auc(y_test, model.predict_proba(X_test)[:, 1]),
    )
"""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

PUBLIC_DATA = Path(os.environ.get("HEPMVA_DATA", Path(__file__).parents[2] / "shared" / "data"))
ROOT_PREFIX = Path(os.environ.get("HEPMVA_ROOT", Path(__file__).parents[1] / ".root"))
_COLUMNS = "Work", "Threads", "Peer", "Seconds, ours / peer", "Quality", "Result", "Target"
_WORDS = {True: "met", False: "MISSED"}


class Row(NamedTuple):
    """A line of the closing table. ``margin`` is the speed-up over the wanted one."""

    margin: float
    cells: tuple[str, ...]


ROWS: list[Row] = []


def best_time(work: Callable[[], Any], budget: float = 2.0, most: int = 5) -> tuple[float, Any]:
    """Return the shortest of up to ``most`` runs, repeated while under ``budget`` seconds."""
    times: list[float] = []
    while len(times) < most and sum(times) < budget:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def race(
    title: str,
    contenders: dict[str, Callable[[], Any]],
    target: float | dict[str, float],
    quality: Callable[[Any], float] | None = None,
    threads: int = 1,
) -> dict[str, float]:
    """Print and return each contender's seconds. The first contender is hepmva.

    Warm hepmva up on a small input first, so that compilation is not timed.

    Args:
        title: what is timed.
        contenders: by name, a function that does the work.
        target: the wanted speed-up over the fastest peer, or over each named peer.
        quality: a figure of merit of a contender's result, shown beside its time.
        threads: the limit for BLAS and OpenMP. Contenders set their own ``n_jobs`` to match.
    """
    print(f"\n{title}, {threads} thread{'s' * (threads > 1)}", flush=True)
    seconds, qualities = {}, {}
    for name, work in contenders.items():
        with threadpool_limits(threads):
            seconds[name], result = best_time(work)
        qualities[name] = quality(result) if quality else None
        merit = f"  quality {qualities[name]:.4f}" if quality else ""
        print(f"  {name:<24}{seconds[name]:>9.3f} s{merit}", flush=True)
    ours, *peers = seconds
    targets = target if isinstance(target, dict) else {min(peers, key=seconds.get): target}
    for peer, wanted in targets.items():
        ratio = seconds[peer] / seconds[ours]
        _announce(f"{ratio:.2f}x {peer}", f"{wanted:g}x", ratio >= wanted)
        times = " / ".join(f"{seconds[name]:.3g}" for name in (ours, peer))
        merits = " / ".join(f"{qualities[name]:.4f}" for name in (ours, peer) if quality)
        cells = title, str(threads), peer, times, merits, f"{ratio:.2f}x", f"{wanted:g}x"
        ROWS.append(Row(ratio / wanted, cells))
    return seconds


def verdict(measured: str, target: str, met: bool) -> None:
    """Print a figure that is no race beside its target, and keep it for the closing table."""
    _announce(measured, target, met)
    ROWS.append(Row(math.inf if met else 0, (measured, *[""] * 4, _WORDS[bool(met)], target)))


def closing_table(rows: list[Row]) -> str:
    """Return the rows as Markdown, with those furthest below their targets first."""
    lines = [_COLUMNS, ["---"] * len(_COLUMNS), *(row.cells for row in sorted(rows))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _announce(measured: str, target: str, met: bool) -> None:
    print(f"  => {measured} (target {target}): {_WORDS[bool(met)]}", flush=True)


def public_file(name: str) -> Path | None:
    """Return the path of a public data file, or say that it is absent and return None."""
    if (PUBLIC_DATA / name).exists():
        return PUBLIC_DATA / name
    print(f"  skipped: {name} is not in {PUBLIC_DATA}; set HEPMVA_DATA.")
    return None


def root_python() -> list[str] | None:
    """Return the command of a Python that has ROOT, or say that it is absent and return None."""
    if (ROOT_PREFIX / "bin" / "root").exists():
        return ["micromamba", "run", "-p", str(ROOT_PREFIX), "python"]
    print(f"  TMVA skipped: no ROOT in {ROOT_PREFIX}; run `make test-root` or set HEPMVA_ROOT.")
    return None
