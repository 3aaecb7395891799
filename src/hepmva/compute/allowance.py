"""How many CPUs this process may use. A batch slot sees all of its machine's, and owns a few."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

# OpenMP's (which HTCondor sets too), then those of Slurm, PBS, LSF and Grid Engine.
_SETTINGS = (
    "OMP_NUM_THREADS",
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NCPUS",
    "LSB_DJOB_NUMPROC",
    "NSLOTS",
)
# Arrow sizes its pool by the first.
_LIBRARY_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def allowed_cpus() -> int:
    """Return the least of the affinity mask, the cgroup's quota and the batch system's settings."""
    return min((_visible_cpus(), *_slot_limits()))


def limit_libraries() -> None:
    """Hold BLAS, OpenMP and Arrow to the allowance. They read these settings when imported."""
    if (allowed := allowed_cpus()) < _visible_cpus():
        for name in _LIBRARY_SETTINGS:
            os.environ[name] = str(min(allowed, _setting(name) or allowed))


def _visible_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _slot_limits() -> tuple[int, ...]:
    limits = (*map(_setting, _SETTINGS), _condor_cpus(), *_cgroup_quotas())
    return tuple(limit for limit in limits if limit > 0)


def _setting(name: str) -> int:
    """Return 0 if it is not set. OpenMP allows a list, which starts with the outer level."""
    number = re.fullmatch(r"\s*([0-9]{1,9})\s*(,.*)?", os.environ.get(name, ""))
    return int(number[1]) if number else 0


def _condor_cpus() -> int:
    with suppress(KeyError, OSError):
        slot = Path(os.environ["_CONDOR_MACHINE_AD"]).read_bytes()
        if number := re.search(rb"(?im)^Cpus *= *(\d+)", slot):
            return int(number[1])
    return 0


def _cgroup_quotas() -> Iterator[int]:
    """Yield the quota of our own cgroup and of each above it, in versions 2 and 1."""
    with suppress(OSError):
        for kind, own in re.findall(r"(?m)^\d+:([\w,]*):/(.*)", _MEMBERSHIP.read_text()):
            if kind and "cpu" not in kind.split(","):
                continue
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if kind else ("cpu.max",)
            for group in (Path(own), *Path(own).parents):
                with suppress(OSError, ValueError):  # No quota is "max", -1 or no file.
                    text = " ".join((_CGROUPS / kind / group / file).read_text() for file in files)
                    quota, period = map(int, text.split())
                    yield math.ceil(quota / period)
