"""A real Dask scheduler with two workers, each a process of its own on loopback."""

import subprocess
import sys

import pytest
from distributed import Client


class Cluster:
    def __init__(self, folder):
        self._file, self._folder, self._processes = folder / "scheduler.json", folder, []
        self._start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        self.client = Client(scheduler_file=self._file, timeout=120, set_as_default=False)
        self.address = self.client.scheduler.address

    def fill(self):
        """Start workers until there are two."""
        while sum(worker.poll() is None for worker in self._processes[1:]) < 2:
            options = "--no-nanny", "--nthreads", "1", "--dashboard-address", "127.0.0.1:0"
            self._start("worker", *options, "--local-directory", self._folder)
        self.client.wait_for_workers(2, timeout=120)

    def kill_worker(self):
        worker = next(worker for worker in self._processes[1:] if worker.poll() is None)
        worker.kill()
        worker.wait()

    def close(self):
        self.client.close()
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, role, *options):
        command = [sys.executable, "-m", "dask", role, "--scheduler-file", self._file]
        command += ["--host", "127.0.0.1", "--no-dashboard", *options]
        with (self._folder / f"{role}-{len(self._processes)}.log").open("w") as log:
            self._processes.append(subprocess.Popen(command, stdout=log, stderr=log))


@pytest.fixture(scope="package")
def running_cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(running_cluster):
    running_cluster.fill()
    return running_cluster
