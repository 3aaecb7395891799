import gc
import resource
import signal
from pathlib import Path

import numpy as np
import pytest

from hepmva.data import spill
from hepmva.errors import HepmvaError


@pytest.mark.parametrize("seed", range(5))
def test_a_pile_gives_what_concatenate_does(seed):
    random = np.random.default_rng(seed)
    pile, pieces = spill.Pile(expected_rows=20), {"flat": [], "wide": []}
    for dtype in random.choice(["?", "i2", "f4", "i8"], 12):
        for name, shape in {"flat": (), "wide": (3,)}.items():
            pieces[name].append(
                random.normal(0, 9, (random.integers(0, 900), *shape)).astype(dtype)
            )
            pile.add(name, pieces[name][-1])
    spill.release()
    for name, array in pile.arrays().items():
        assert spill.is_stored(array[1:])
        np.testing.assert_array_equal(array, np.concatenate(pieces[name]), strict=True)


def test_rows_are_taken_as_by_indexing(monkeypatch):
    monkeypatch.setattr(spill, "BLOCK_BYTES", 500)
    random = np.random.default_rng(0)
    matrix = random.normal(size=(2000, 5))
    [on_disk] = spill.stored([matrix])
    for rows in (
        np.arange(2000),
        random.integers(2000, size=300),
        np.array([3, 1999]),
        np.arange(0),
    ):
        np.testing.assert_array_equal(spill.take(on_disk[:, :4], rows), matrix[rows, :4])


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux")
def test_a_pass_leaves_neither_pages_nor_a_file(tmp_path, monkeypatch):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    def open_files():
        gc.collect()
        return [fd for fd in Path("/proc/self/fd").iterdir() if tmp_path in fd.resolve().parents]

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    ones = spill.built(lambda rows: np.ones(rows.stop - rows.start), 2**24, 8, on_disk=True)
    before = resident()
    assert spill.take(ones, np.arange(0, len(ones), 256)).sum() == 2**16
    assert resident() - before < ones.nbytes / 4
    assert open_files()
    assert not list(tmp_path.iterdir())
    del ones
    assert not open_files()


def test_a_disk_without_room_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(HepmvaError, match=f"Cannot keep the rows in {tmp_path}.*TMPDIR"):
            spill.stored([np.ones(2**18)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
