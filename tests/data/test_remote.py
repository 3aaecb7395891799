"""Files behind a URL give what they give on disk. The server is the test's own, on loopback."""

import gzip
import re
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import Mock

import fsspec
import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toy_studies import labelled

import hepmva
from hepmva.cli import main
from hepmva.data import open_sources, write_table

TABLE = labelled(300, event=np.arange(300))
FILES = ["t.root", "t.parquet", "t.csv", "t.csv.gz", "t.h5"]


class Handler(SimpleHTTPRequestHandler):
    """Python's file server, which also sends byte ranges unless the query is ``whole``."""

    def do_GET(self):
        path = Path(self.translate_path(self.path))
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not wanted or not path.is_file() or self.path.endswith("?whole"):
            return super().do_GET()
        content, start = path.read_bytes(), int(wanted[1])
        part = content[start : int(wanted[2]) + 1]
        self.server.bytes_sent += len(part)
        self.send_response(206 if part else 416)
        self.send_header("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(content)}")
        self.send_header("Content-Length", len(part))
        self.end_headers()
        return self.wfile.write(part)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    for name in FILES[:3]:
        write_table(folder / name, TABLE)
    (folder / "t.csv.gz").write_bytes(gzip.compress((folder / "t.csv").read_bytes()))
    with h5py.File(folder / "t.h5", "w") as file:
        file.create_group("scores").update(TABLE)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    pytest.importorskip("aiohttp", reason="HTTP needs fsspec[http].")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.bytes_sent, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["http", "memory"])
def base(request, folder):
    if request.param == "http":
        return request.getfixturevalue("server").url
    for name in FILES:
        fsspec.filesystem("memory").pipe(f"/served/{name}", (folder / name).read_bytes())
    return "memory://served"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hepmva.report.write_report", lambda *_: None)

    def run(command):
        with pytest.raises(SystemExit) as ending:
            main(command.split())
        return ending.value.code, "".join(capsys.readouterr())

    return run


def column(spec, name):
    return open_sources(spec)[0].read([name])[name]


@pytest.fixture(scope="module")
def expected():
    model = hepmva.Study(table=TABLE, target="kind", methods=["fisher"], variables=["x", "y"])
    return model.run().models["fisher"].predict(TABLE)


@pytest.mark.parametrize("name", FILES)
def test_inspect_train_and_apply(run, base, folder, expected, name):
    url = f"{base}/{name}"
    assert run(f"inspect {url}") == (
        0,
        run(f"inspect {folder}/{name}")[1].replace(str(folder), base),
    )
    assert run(f"train {url} --target kind --method fisher")[0] == 0
    assert hepmva.Study.load("out/study.toml").samples[0].files == [url]
    assert run(f"apply out/fisher.mva {url} --out {{stem}}_scores.parquet")[0] == 0
    assert_array_equal(column("t_scores.parquet", "score"), expected)


@pytest.mark.parametrize("name", ["gone.root", "gone.root:tree", "gone.parquet", "gone.csv"])
def test_a_missing_file_among_others_stops_the_work(run, base, name):
    for command in (f"inspect {base}/{name}", f"train {base}/t.csv {base}/{name} --target kind"):
        status, message = run(command)
        assert status == 1
        assert re.fullmatch(
            rf"Error: Cannot open {base}/gone\.\w+ .* Check the address.*\n", message
        )
    assert not Path("out").exists()


def test_trees_queries_patterns_and_friends(server, run):
    for name in ("t.root:scores", "t.h5:scores", "t.root?a=1:scores", "t.csv.gz?a=" + "b" * 300):
        assert "300 rows" in run(f"inspect {server.url}/{name}")[1]
    names = [source.name for source in open_sources(f"{server.url}/t.c*")]
    assert names == [f"{server.url}/t.csv", f"{server.url}/t.csv.gz"]
    [joined] = open_sources(f"{server.url}/t.root", friends=f"{server.url}/t.parquet")
    assert_array_equal(joined.read(["friend1.x"])["friend1.x"], TABLE["x"])
    assert "No file matches" in run(f"inspect {server.url}/z*.root")[1]


@pytest.mark.parametrize("suffix", ["root", "parquet"])
def test_only_the_wanted_columns_are_fetched_and_a_cut_off_file_is_named(server, folder, suffix):
    wide = dict(zip("abcdefghij", np.random.default_rng(0).random((10, 30_000)), strict=True))
    write_table(path := folder / f"wide.{suffix}", wide)
    before = server.bytes_sent
    assert_array_equal(column(f"{server.url}/{path.name}", "c"), wide["c"])
    assert server.bytes_sent - before < path.stat().st_size / 3
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(hepmva.HepmvaError, match=f"Cannot read .*{path.name}"):
        open_sources(f"{server.url}/{path.name}")


@pytest.mark.parametrize("suffix", ["root", "parquet"])
def test_a_server_that_sends_only_whole_files(server, folder, suffix):
    values = np.random.default_rng(0).random(30_000)
    write_table(folder / f"long.{suffix}", {"x": values})
    url = f"{server.url}/long.{suffix}?whole"
    with pytest.raises(hepmva.HepmvaError, match="write simplecache::"):
        column(url, "x")
    assert_array_equal(column(f"simplecache::{url}", "x"), values)


def test_an_unknown_protocol_is_named():
    with pytest.raises(hepmva.HepmvaError, match="fsspec lacks htps://"):
        open_sources("htps://127.0.0.1/t.root")


def test_a_server_that_refuses_the_connection(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(hepmva.HepmvaError, match=r"Cannot open .*Cannot connect"):
            open_sources(f"http://127.0.0.1:{deaf.getsockname()[1]}/t.root")


def test_a_missing_package_gives_its_install_line(monkeypatch):
    monkeypatch.setattr(fsspec, "url_to_fs", Mock(side_effect=ImportError))
    with pytest.raises(hepmva.HepmvaError, match="pip install fsspec-xrootd"):
        open_sources("root://127.0.0.1//t.root")
