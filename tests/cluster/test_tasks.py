import os
import socket
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from hepmva import tasks
from hepmva.errors import HepmvaError


@pytest.fixture(params=["threads", "cluster"])
def anywhere(request):
    is_local = request.param == "threads"
    with tasks.on_cluster(None if is_local else request.getfixturevalue("cluster").client):
        yield


def test_results_come_in_order_and_few_items_are_read_ahead(anywhere):
    taken = []

    def items():
        for item in range(12):
            taken.append(item)
            yield item

    def work(item, offsets, n_jobs):
        time.sleep(0.05 * (item % 3 == 0))
        return item + offsets[item]

    results = tasks.in_order(work, items(), np.arange(12) * 10, n_jobs=2)
    assert next(results) == 0
    assert len(taken) <= 5
    assert list(results) == list(range(11, 132, 11))


def test_an_error_stops_in_order_but_not_as_finished(anywhere):
    def work(item, n_jobs):
        if item == "b":
            raise HepmvaError("Cannot read b.")
        return item

    with pytest.raises(HepmvaError, match="Cannot read b"):
        list(tasks.in_order(work, "abc"))
    ended = sorted(tasks.Work(work).as_finished("abc"))
    assert [one.result or str(one.error) for one in ended] == ["a", "Cannot read b.", "c"]


@pytest.mark.parametrize(("n_items", "at_once", "each"), [(9, None, 1), (2, None, 2), (9, 1, 4)])
def test_tasks_share_the_threads(n_items, at_once, each):
    given = tasks.in_order(lambda item, n_jobs: n_jobs, range(n_items), n_jobs=4, at_once=at_once)
    assert list(given) == [each] * n_items


def test_tasks_outlive_the_worker_that_held_the_shared_arguments(cluster):
    def work(item, shared, n_jobs):
        time.sleep(0.1)
        return item * shared[0], os.getpid()

    with tasks.on_cluster(cluster.address):
        results = tasks.in_order(work, range(12), [2])
        first = next(results)
        cluster.kill_worker()
        cluster.kill_worker()
        (filling := threading.Thread(target=cluster.fill)).start()
        products, places = zip(first, *results, strict=True)
    filling.join()
    assert products == tuple(range(0, 24, 2))
    assert os.getpid() not in places


def test_a_relative_path_means_the_same_file_on_a_worker(cluster, monkeypatch, tmp_path):
    (tmp_path / "here.txt").write_text("found")
    monkeypatch.chdir(tmp_path)

    def work(item, shared, n_jobs):
        return item.read_text(), shared[0].read_text()

    with tasks.on_cluster(cluster.client):
        texts = tasks.in_order(work, [Path("here.txt")], [Path("here.txt")])
        assert list(texts) == [("found", "found")]


def test_no_scheduler_and_no_dask_are_plain_errors(monkeypatch, tmp_path):
    def connect(cluster):
        with tasks.on_cluster(cluster):
            pytest.fail("It connected.")

    monkeypatch.setattr(tasks, "CONNECTING_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(HepmvaError, match="Cannot reach a Dask scheduler at 'tcp://127"):
            connect(f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    with pytest.raises(HepmvaError, match="no scheduler file"):
        connect(tmp_path / "scheduler.json")
    with pytest.raises(HepmvaError, match="no Dask client"):
        connect(8786)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(HepmvaError, match=r"hepmva\[dask\]"):
        connect(tmp_path / "scheduler.json")
