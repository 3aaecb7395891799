"""Whole studies, from ROOT files to scores: against an uproot + XGBoost script, and as they grow.

Each runs in a process of its own, whose peak resident memory is measured. The files are generated
in the folder HEPMVA_SCRATCH, where they are kept, or else in a temporary one.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
import uproot

from benchmarks.harness import verdict
from benchmarks.samples import classes
from hepmva.metrics import roc_auc

VARIABLES = [f"x{number}" for number in range(28)]
MILLION = 1_000_000

XGBOOST_SCRIPT = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np, pyarrow as pa, pyarrow.parquet as pq, uproot, xgboost as xgb

job = json.loads(sys.argv[1])
names, threads = job["variables"], job["threads"]
trees = [uproot.open(f"{path}:events", array_cache=None, handler=uproot.MultithreadedFileSource)
         for path in job["files"]]
edges = np.cumsum([0, *(tree.num_entries for tree in trees)])
X = np.empty((edges[-1], len(names)), np.float32)
y, w, event = (np.empty(len(X), kind) for kind in (np.int8, np.float32, np.int64))

def read(number):
    tree, rows = trees[number], slice(*edges[number : number + 2])
    X[rows] = np.stack([tree[name].array(library="np") for name in names]).T
    w[rows], event[rows] = (tree[name].array(library="np") for name in ("weight", "event"))
    y[rows] = "signal" in job["files"][number]

list(ThreadPoolExecutor(threads).map(read, range(len(trees))))
folds, scores = (event % job["folds"]).astype(np.int8), np.empty(len(X), np.float32)
options = {"objective": "binary:logistic", "max_depth": 6, "eta": job["rate"], "nthread": threads}
for fold in range(job["folds"]):
    train = folds != fold
    sums = np.bincount(y[train], w[train])
    weights = w[train] * (train.sum() / 2 / sums)[y[train]]
    matrix = xgb.QuantileDMatrix(X[train], y[train], weight=weights, nthread=threads)
    booster = xgb.train(options, matrix, job["trees"])
    del matrix
    scores[~train] = booster.inplace_predict(X[~train])
    booster.save_model(f"{job['out']}/fold{fold}.ubj")
table = pa.table({"event": event, "class": y, "weight": w, "score_bdt": scores})
pq.write_table(table, f"{job['out']}/scores.parquet")
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s, {self.cpu_seconds:7.1f} CPU s, {self.gigabytes:5.2f} GB"


def run() -> None:
    against_xgboost()
    growth()


def against_xgboost(millions: int = 8, n_trees: int = 100, n_folds: int = 5, threads: int = 2):
    """Both read the same files, train the same folds and trees, and write models and scores."""
    print(f"\n{millions}M x 28, {n_folds} folds of {n_trees} trees, {threads} threads", flush=True)
    rate = np.clip(10 / n_trees, 0.02, 0.3)  # hepmva's default.
    with _folder() as folder:
        files = write_files(folder, millions)
        testing = f'folds = {n_folds}\nfold_expression = "event"'
        ours = study(folder, files, testing, n_trees, threads)
        print(f"  hepmva, with its report {ours}  AUC {_auc(folder):.4f}", flush=True)
        job = {"files": list(map(str, files)), "variables": VARIABLES, "out": str(folder / "out")}
        job |= {"folds": n_folds, "trees": n_trees, "rate": rate, "threads": threads}
        theirs = measured([sys.executable, "-c", XGBOOST_SCRIPT, json.dumps(job)])
        print(f"  uproot + XGBoost        {theirs}  AUC {_auc(folder):.4f}", flush=True)
    speed, memory = theirs.seconds / ours.seconds, ours.gigabytes / theirs.gigabytes
    verdict(f"{speed:.2f}x the script's speed", "3x", speed >= 3)
    verdict(f"{memory:.2f} of its memory", "0.5", memory <= 0.5)


def growth(sizes: tuple[int, ...] = (1, 10, 100), n_trees: int = 30, threads: int = 2) -> None:
    """100M events need 45 GB of disk: for the files, and for the study's own cache."""
    print(f"\nA holdout of 20% and {n_trees} trees, {threads} threads", flush=True)
    costs = {}
    with _folder() as folder:
        for size in sizes:
            costs[size] = study(
                folder, write_files(folder, size), "holdout = 0.2", n_trees, threads
            )
            print(f"  {size:>3}M x 28 {costs[size]}  AUC {_auc(folder):.4f}", flush=True)
    for small, large in pairwise(sizes):
        _, cpu, memory = np.divide(costs[large], costs[small])
        measure = f"{small}M to {large}M: {cpu:.1f}x the CPU time, {memory:.1f}x the memory"
        verdict(measure, f"{large / small:g}x", max(cpu, memory) <= large / small)
    if 100 in costs:
        verdict(f"100M in {costs[100].gigabytes:.2f} GB", "10 GB", costs[100].gigabytes <= 10)


def write_files(folder: Path, millions: int) -> list[Path]:
    """Return a signal and a background file for each million events."""
    files = []
    for number in range(millions):
        pair = [folder / f"{name}_{number:03}.root" for name in ("background", "signal")]
        files += pair
        if pair[-1].exists():
            continue
        X, y = classes(MILLION, len(VARIABLES), seed=2 * number)
        weights = np.random.default_rng(number).lognormal(-7, 0.3, MILLION).astype(np.float32)
        columns = dict(zip(VARIABLES, X.T, strict=True))
        columns |= {"event": number * MILLION + np.arange(MILLION), "weight": weights}
        for label, path in enumerate(pair):
            with uproot.recreate(path, compression=uproot.LZ4(1)) as file:
                tree = file.mktree("events", {name: one.dtype for name, one in columns.items()})
                for rows in np.array_split(np.flatnonzero(y == label), 10):
                    tree.extend({name: one[rows] for name, one in columns.items()})
    return files


def study(folder: Path, files: list[Path], testing: str, n_trees: int, threads: int) -> Cost:
    background, signal = (json.dumps(list(map(str, files[first::2]))) for first in (0, 1))
    (folder / "study.toml").write_text(
        f"signal = {signal}\nbackground = {background}\nvariables = {json.dumps(VARIABLES)}\n"
        f'weight = "weight"\nevent = "event"\nthreads = {threads}\n{testing}\n'
        f"[methods.bdt]\nn_estimators = {n_trees}\n"
    )
    with tempfile.TemporaryDirectory(dir=folder) as out:  # A new one, so that nothing is resumed.
        cost = measured(
            [sys.executable, "-m", "hepmva", "train", str(folder / "study.toml"), "--out", out]
        )
        (folder / "out").mkdir(exist_ok=True)
        Path(out, "scores.parquet").replace(folder / "out" / "scores.parquet")
    return cost


def measured(command: list[str]) -> Cost:
    """A fresh launcher, since a child inherits the peak memory of the process that starts it."""
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9)"
    )
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", launcher, *command])
    return Cost(time.perf_counter() - start, *map(float, printed.split()))


def _auc(folder: Path) -> float:
    table = pq.read_table(
        folder / "out" / "scores.parquet", columns=["class", "score_bdt", "weight"]
    )
    labels, scores, weights = (column.to_numpy() for column in table.columns)
    return roc_auc(labels == ("signal" if labels.dtype == object else 1), scores, weights)


@contextmanager
def _folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as temporary:
        yield Path(os.environ.get("HEPMVA_SCRATCH", temporary))
