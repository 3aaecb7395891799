import numpy as np
import pytest
from toy_studies import gaussian, prepared, write_root

from hepmva import HepmvaError, tasks
from hepmva.study import reading


@pytest.fixture
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # The workers started elsewhere.
    for seed, name in enumerate("abc"):
        write_root(f"{name}.root", events=gaussian(300, seed / 2, seed, w=np.full(300, np.nan)))
    return {"signal": ["a.root", "b.root"], "background": "c.root", "cut": "x > -1"}


def test_the_workers_read_the_rows_that_this_machine_would(cluster, samples, monkeypatch):
    here = prepared(**samples)
    monkeypatch.delattr(reading, "_FileReader")
    with tasks.on_cluster(cluster.client):
        there = prepared(**samples)
    np.testing.assert_array_equal(there.matrix, here.matrix)
    np.testing.assert_equal(dict(there.row_labels), dict(here.row_labels))
    assert there.data.samples == here.data.samples


def test_a_worker_names_the_file_at_fault(cluster, samples):
    with tasks.on_cluster(cluster.client), pytest.raises(HepmvaError, match=r"a\.root.*The weight"):
        prepared(**samples, weight="w", variables=["x"])
