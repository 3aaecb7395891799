"""The time of whole commands, from a new process."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.harness import best_time, verdict


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for title, arguments, most, target in [
            ("hepmva demo, compiling", ["demo", "--out", f"{folder}/first"], 1, 120),
            ("hepmva demo, compiled", ["demo", "--out", f"{folder}/second"], 1, 20),
            ("hepmva --help", ["--help"], 5, 0.3),
        ]:
            command = [sys.executable, "-m", "hepmva", *arguments]
            environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/kernels"}
            work = partial(
                subprocess.run, command, env=environment, capture_output=True, check=True
            )
            seconds, _ = best_time(work, most=most)
            verdict(f"{title}: {seconds:.2f} s", f"{target} s", seconds <= target)
