"""The kernel wrapper and the thread pool."""

import multiprocessing
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

import hepmva
from hepmva.compute import jit
from hepmva.compute.hashing import hash_rows, mix64
from hepmva.compute.threads import for_row_ranges, thread_count


def test_a_change_in_an_imported_file_outdates_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_SOURCE_ROOT", tmp_path)
    (package := tmp_path / "hepmva").mkdir()
    (package / "caller.py").write_text("from hepmva.middle import f\n")
    (package / "middle.py").write_text("from hepmva import (\n    callee,\n)\n")

    def fingerprint_after_writing(name, text):
        (package / name).write_text(text)
        jit._fingerprint.cache_clear()
        return jit._fingerprint(package / "caller.py")

    first = fingerprint_after_writing("callee.py", "A = 1")
    assert fingerprint_after_writing("unrelated.py", "B = 1") == first
    assert fingerprint_after_writing("callee.py", "A = 2") != first


def test_kernels_run_where_no_cache_can_be_written():
    code = "from hepmva.compute.jit import kernel; print(kernel(lambda x: x + 1)(41))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "42"


def _fit_on_two_threads():
    X = np.random.default_rng(0).normal(size=(30_000, 8))
    model = hepmva.GradientBoostingClassifier(3, n_jobs=2).fit(X, X[:, 0] > 0)
    assert model.score(X, X[:, 0] > 0) > 0.99


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Needs fork.")
def test_a_forked_child_can_train():
    _fit_on_two_threads()
    child = multiprocessing.get_context("fork").Process(target=_fit_on_two_threads, daemon=True)
    with warnings.catch_warnings(action="ignore"):  # Other tests may have started JAX's threads.
        child.start()
    child.join(120)
    assert child.exitcode == 0


def test_mix64_is_splitmix64():
    assert mix64(np.zeros(1, np.uint64))[0] == 0xE220A8397B1DCDAF  # Its first output for seed 0.


def test_equal_rows_hash_alike():
    rows = np.array([[0.0, np.nan], [-0.0, -np.nan], [1e-60, np.nan], [np.nan, 0.0]])
    keys = hash_rows(rows)
    assert keys[0] == keys[1] == keys[2] != keys[3]


def test_row_ranges_cover_the_rows_in_order():
    assert for_row_ranges(lambda *limits: limits, 10, 3, min_rows=1) == [(0, 3), (3, 6), (6, 10)]
    with pytest.raises(hepmva.HepmvaError, match="n_jobs"):
        thread_count(0)
