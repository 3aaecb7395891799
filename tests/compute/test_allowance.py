import os
import subprocess
import sys

import pytest

from hepmva.compute import allowance
from hepmva.compute.threads import thread_count


@pytest.fixture(autouse=True)
def large_machine(tmp_path, monkeypatch):
    for name in (*allowance._SETTINGS, *allowance._LIBRARY_SETTINGS, "_CONDOR_MACHINE_AD"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(allowance, "_visible_cpus", lambda: 64)
    monkeypatch.setattr(allowance, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(allowance, "_CGROUPS", tmp_path)
    allowance._slot_limits.cache_clear()
    yield
    allowance._slot_limits.cache_clear()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, 64),
        ({"OMP_NUM_THREADS": "4,2"}, 4),
        ({"OMP_NUM_THREADS": "128"}, 64),
        ({"OMP_NUM_THREADS": "", "NSLOTS": "0", "NCPUS": "many"}, 64),
        ({"SLURM_CPUS_PER_TASK": "8", "SLURM_CPUS_ON_NODE": "32", "OMP_NUM_THREADS": "16"}, 8),
        ({"LSB_DJOB_NUMPROC": "3", "_CONDOR_MACHINE_AD": "gone"}, 3),
    ],
)
def test_the_least_setting_counts_unless_threads_are_asked_for(monkeypatch, settings, expected):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert [thread_count(n) for n in (None, -1, -2, 9)] == [expected, expected, expected - 1, 9]


def test_a_condor_slot(tmp_path, monkeypatch):
    (tmp_path / "ad").write_text("DetectedCpus = 64\nCpusUsage = 0.9\nCpus = 2\nTotalCpus = 64.0\n")
    monkeypatch.setenv("_CONDOR_MACHINE_AD", str(tmp_path / "ad"))
    assert thread_count(None) == 2


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/job/step", {"job/step/cpu.max": "max 100000", "job/cpu.max": "400000 100000"}, 4),
        ("0::/job", {"other/cpu.max": "100000 100000"}, 64),
        ("3:cpu,cpuacct:/job\n0::/", {"cpu,cpuacct/job/cpu.cfs_quota_us": "50000",
                                      "cpu,cpuacct/job/cpu.cfs_period_us": "100000"}, 1),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)  # fmt: skip
def test_cgroup_quotas(tmp_path, membership, files, expected):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert thread_count(None) == expected


def test_a_command_holds_the_libraries_to_its_slot():
    script = """
import contextlib, hepmva.cli
with contextlib.suppress(SystemExit):
    hepmva.cli.main(["--version"])
import numpy, pyarrow, threadpoolctl
print({pyarrow.cpu_count(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())})
"""
    slot = os.environ | {"SLURM_CPUS_PER_TASK": "1", "OPENBLAS_NUM_THREADS": "64"}
    assert subprocess.check_output([sys.executable, "-c", script], env=slot).endswith(b"{1}\n")
