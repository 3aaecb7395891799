import numpy as np
import pytest

import hepmva
from hepmva.methods.trees.boosting.cluster import ClusterBooster


@pytest.mark.parametrize("kills", [False, True])
def test_the_model_is_that_of_one_machine(cluster, monkeypatch, kills):
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 6))
    y, weights = X[:, 0] * X[:, 1] > random.normal(size=len(X)), random.normal(1, 1, len(X))
    bdt = hepmva.GradientBoostingClassifier(8, subsample=0.8)
    expected = bdt.fit(X, y, weights).decision_function(X)
    ask, calls = ClusterBooster._ask, []

    def ask_and_count(self, *call):
        calls.append(call[0])
        if kills and len(calls) == 36:
            cluster.kill_worker()
        return ask(self, *call)

    monkeypatch.setattr(ClusterBooster, "_ask", ask_and_count)
    with hepmva.sharded_over(cluster.client):
        found = bdt.fit(X, y, weights).decision_function(X)
    np.testing.assert_array_equal(found, expected)
    assert calls[34:36] == ["answer", "answer"]  # So the worker died in the middle of a tree.
    assert len(cluster.client.nthreads()) == 2 - kills
