"""`apply`, beside only reading its branches and writing one column, and from a cold start."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import uproot

import hepmva
from benchmarks.harness import best_time, race, verdict
from benchmarks.samples import classes

NAMES = [f"x{column}" for column in range(28)]
N_EVENTS, N_PER_BASKET = 1_000_000, 50_000
# ROOT's own default, and the quickest to read of what experiments write.
COMPRESSIONS = {"zlib": uproot.ZLIB(1), "zstd": uproot.ZSTD(1)}


def write_events(path: Path, n_events: int, compression: object) -> None:
    X, y = classes(n_events, len(NAMES))
    columns = dict(zip(NAMES, X.T, strict=True)) | {"event": np.arange(n_events), "label": y}
    with uproot.recreate(path, compression=compression) as file:
        tree = file.mktree("Events", {name: column.dtype for name, column in columns.items()})
        for start in range(0, n_events, N_PER_BASKET):
            tree.extend({n: column[start : start + N_PER_BASKET] for n, column in columns.items()})


def write_model(folder: Path) -> Path:
    """Five folds of 100 trees of depth 6, trained on the file small.root."""
    write_events(folder / "small.root", 30_000, COMPRESSIONS["zlib"])
    methods = {"bdt": {"n_estimators": 100, "max_depth": 6}}
    study = hepmva.Study(table=folder / "small.root", target="label", methods=methods)
    hepmva.save(study.run().models["bdt"], folder / "bdt.mva")
    return folder / "bdt.mva"


def read_and_write(path: Path, out: Path, threads: int) -> None:
    """What any program must do, with uproot's own threads and the compression of `apply`."""
    executor = uproot.ThreadPoolExecutor(threads) if threads > 1 else None
    with (
        uproot.open(path, array_cache=None, decompression_executor=executor) as file,
        uproot.recreate(out, compression=uproot.LZ4(1)) as written,
    ):
        tree = written.mktree("scores", {"score": np.float64})
        for chunk in file["Events"].iterate([*NAMES, "event"], step_size=100_000, library="np"):
            tree.extend({"score": chunk["x0"].astype(np.float64)})


def large() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, events, out = write_model(folder), folder / "events.root", folder / "scores.root"
        for codec, compression in COMPRESSIONS.items():
            write_events(events, N_EVENTS, compression)
            for threads in (1, 2):
                contenders = {
                    "hepmva": partial(hepmva.apply, model, events, out, n_jobs=threads),
                    "read and write": partial(read_and_write, events, folder / "x.root", threads),
                }
                race(f"apply a BDT to 1M x 28, {codec}", contenders, target=0.8, threads=threads)


def small() -> None:
    with tempfile.TemporaryDirectory() as name:
        model = write_model(Path(name))
        command = [sys.executable, "-m", "hepmva", "apply", model, "small.root", "--out", "x.root"]
        once = partial(subprocess.run, command, cwd=name, check=True, capture_output=True)
        once()  # Compiles what is not cached.
        seconds, _ = best_time(once, budget=6)
    verdict(f"hepmva apply on 30k events, whole command: {seconds:.2f} s", "2 s", seconds < 2)


def run() -> None:
    large()
    small()
