"""What data-parallel boosting sends, and what its round trips cost, on two local workers."""

import pickle
import time
from unittest.mock import patch

import numpy as np
from distributed import Client

import hepmva
from benchmarks.samples import classes
from hepmva.methods.trees.boosting.cluster import ClusterBooster

N_TREES = 30


def run() -> None:
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(**options, host="127.0.0.1", direct_to_workers=True) as client:
        for n_events, signed in [(20_000, False), (20_000, True), (2_000_000, False)]:
            X, y = classes(n_events, 28)
            weights = np.random.default_rng(0).normal(2, 1, n_events) if signed else None
            print(f"\n{n_events:,} x 28{', signed weights' * signed}, per tree of depth 6")
            _measure(client, X, y, weights)


def _measure(client: Client, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> None:
    bdt, ask, calls = hepmva.GradientBoostingClassifier(N_TREES, n_jobs=2), ClusterBooster._ask, []

    def ask_and_count(booster: ClusterBooster, *call: object) -> list:
        sent, start = (call, booster.rounds[booster._n_sent :]), time.perf_counter()
        replies = ask(booster, *call)
        seconds = time.perf_counter() - start
        calls.append((len(pickle.dumps(sent)), len(pickle.dumps(replies[0])), seconds))
        return replies

    with patch.object(ClusterBooster, "_ask", ask_and_count), hepmva.sharded_over(client):
        shared = bdt.fit(X, y, weights).decision_function(X)
    sent, received, seconds = np.sum(calls[7:], axis=0) / (N_TREES - 1)  # The first one compiles.
    start = time.perf_counter()
    bdt.fit(X, y, weights)
    alone = (time.perf_counter() - start) / N_TREES
    print(f"  {len(calls) / N_TREES:.1f} round trips in {1e3 * seconds:.1f} ms")
    print(f"  {sent / 1e3:.0f} kB to each worker, and {received / 1e6:.2f} MB from it")
    print(f"  one machine with 2 threads: {1e3 * alone:.1f} ms")
    print(f"  equal scores: {np.array_equal(shared, bdt.decision_function(X))}")
