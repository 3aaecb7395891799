import json
import os
import pickle
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import uproot
from sklearn.tree import DecisionTreeClassifier
from toy_studies import SpyClassifier, gaussian, labelled, write_root

import hepmva
from hepmva import HepmvaError, Study
from hepmva.cli import main
from hepmva.data import write_table
from hepmva.study import checkpoints
from hepmva.study.trainer import Trainer

TRAIN = "train events.parquet --target kind --method fisher --method qda --folds 3 --threads 1"

# The command line, with a second fold of qda that never ends.
STALLING = """
import sys, time
from hepmva.cli import main
from hepmva.study import scheduling
from hepmva.study.checkpoints import Checkpoints

train, keep = scheduling._train, Checkpoints.keep
scheduling._train = lambda job, *rest: time.sleep(600) if job == ("qda", 1) else train(job, *rest)
Checkpoints.keep = lambda *it: (keep(*it), it[1:3] == ("qda", 0) and print("stalls", flush=True))
main(sys.argv[1:])
"""


def brief_report(results, folder):
    (folder / "plots").mkdir()
    for name in results.figures["methods"]:
        (folder / "plots" / f"{name}.pdf").write_text("plot")
    (folder / "report.html").write_text(" ".join(finding.text for finding in results.verdict))


@pytest.fixture(autouse=True)
def fitted(tmp_path, monkeypatch):
    """Work in a folder with events, and note the method of each fold that is trained."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr("hepmva.report.write_report", brief_report)
    write_table("events.parquet", labelled(600))
    names, fit = [], Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda *it: names.append(it[0]._name) or fit(*it))
    return names


def train(**changes):
    usual = {"table": "events.parquet", "target": "kind", "methods": ["fisher", "qda"], "folds": 3}
    return hepmva.train(Study(**usual | changes), "out")


def visible(folder="out"):
    paths = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    names = {path.relative_to(folder).as_posix(): path for path in paths}
    return {n: path.read_bytes() for n, path in names.items() if not n.startswith((".", "check"))}


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_run_keeps_others_out_and_resumes_after_a_signal(fitted, stop):
    process = subprocess.Popen(
        [sys.executable, "-c", STALLING, *TRAIN.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        assert process.stdout.readline() == "stalls\n"
        with pytest.raises(HepmvaError, match="Another run is writing into out"):
            train()
        process.send_signal(stop)
        _, said = process.communicate(timeout=300)
    finally:
        process.kill()
    if stop == signal.SIGINT:
        assert (process.returncode, said) == (
            130,
            "Stopped. Run the same command again to resume.\n",
        )
    assert visible() == {}
    resumed = train()
    assert fitted == ["qda", "qda"]
    np.testing.assert_equal(
        resumed.scores, resumed.study.run().scores | {"file": resumed.scores["file"]}
    )


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ({"title": "Other", "threads": 1}, ""),
        ({"methods": ["qda", "fisher", "linear"]}, "linear"),
        ({"methods": {"fisher": {"shrinkage": 0.5}, "qda": {}}}, "fisher"),
        ({"methods": {"fisher": {}, "qda": {"variables": ["x"]}}, "variables": ["x", "y"]}, "qda"),
        ({"weight": "1 + (y > 0)", "variables": ["x", "y"]}, "fisher qda"),
        ({"variables": ["x", "y := 2 * y"]}, "fisher qda"),
        ({"balance": "none"}, "fisher qda"),
        ({"signal_class": "0"}, "fisher qda"),
        ({"seed": 1}, "fisher qda"),
    ],
    ids=str,
)
def test_a_change_redoes_what_it_outdates(fitted, change, redone):
    train()
    fitted.clear()
    result = train(**change)
    assert sorted(fitted) == sorted(3 * redone.split())
    assert len(list(Path("out/checkpoints").iterdir())) == 3 * len(result.models)


def test_one_changed_value_or_other_code_outdates_everything(fitted, monkeypatch):
    table = labelled(600, event=np.arange(600))
    train(table=table)
    table["y"][599] += 1e-3
    train(table=table)
    monkeypatch.setattr(checkpoints, "_code_digest", lambda: "the next release")
    train(table=table)
    assert len(fitted) == 18


def test_a_scripts_own_estimator_is_always_trained_again(fitted):
    methods = {"mine": SpyClassifier(), "theirs": DecisionTreeClassifier(max_depth=2)}
    for _ in range(2):
        train(methods=methods)
    assert (fitted.count("mine"), fitted.count("theirs")) == (6, 3)


def test_foreign_damaged_or_renamed_checkpoints_are_never_loaded(fitted, monkeypatch):
    train()
    first, second, third, *_ = sorted(Path("out/checkpoints").iterdir())
    first.write_bytes(first.read_bytes()[:-9])
    second.write_bytes(third.read_bytes())
    fitted.clear()
    train()
    assert fitted == ["fisher", "fisher"]
    assert Path("state/hepmva/checkpoint.key").stat().st_mode & 0o077 == 0

    monkeypatch.setenv("XDG_STATE_HOME", "somebody-else")
    monkeypatch.setattr(pickle, "loads", lambda content: pytest.fail("It was loaded."))
    train()
    assert len(fitted) == 8


def test_without_a_home_it_trains_and_says_that_it_cannot_resume(monkeypatch, capsys):
    monkeypatch.setenv("XDG_STATE_HOME", "events.parquet/state")
    with pytest.raises(SystemExit, match="0"):
        main(TRAIN.split())
    assert "cannot be resumed" in capsys.readouterr().err
    assert "qda.mva" in visible()


def test_a_failing_method_keeps_the_others_and_sets_the_status(fitted, monkeypatch, capsys):
    train()
    Path("study.toml").write_text(
        'table = "events.parquet"\ntarget = "kind"\nfolds = 4\nmethods = ["qda", "fisher"]\n'
        '[importance]\nmethods = ["qda"]\n[selection]\n'
    )
    with monkeypatch.context() as patch:
        patch.setattr(hepmva.QuadraticDiscriminant, "_train", lambda *it: 1 / 0)
        with pytest.raises(SystemExit, match="3"):
            main(["train", "study.toml"])
        with pytest.raises(ZeroDivisionError):
            train(methods="qda", folds=2)
    assert capsys.readouterr().err.endswith("Error: Not trained: qda.\n")
    files = visible()
    assert {name for name in files if ".mva" in name} == {"fisher.mva", "earlier/qda.mva"}
    figures = json.loads(files["results.json"])
    assert (list(figures["methods"]), list(figures["failed_methods"])) == (["fisher"], ["qda"])
    assert b"Method qda failed, and is left out. ZeroDivisionError" in files["report.html"]
    assert b"[importance] is left out" in files["report.html"]
    assert b"[methods.qda]" in files["study.toml"]
    fitted.clear()
    assert not hepmva.train("study.toml", "out").failures
    assert fitted == ["qda"] * 4


def test_only_an_earlier_runs_files_are_cleared_away():
    train()
    for name in ("out/mine.mva", "out/plots/mine.pdf", "outside.txt"):
        Path(name).write_text("mine")
    Path("out/link").symlink_to("..")
    listed = [*json.loads(Path("out/.written.json").read_text()), "../outside.txt", 7]
    listed += ["link/outside.txt", str(Path("outside.txt").absolute())]
    Path("out/.written.json").write_text(json.dumps(listed))
    train(methods="fisher")
    Path("out/link").unlink()
    assert set(visible()) == {
        *("report.html", "results.json", "scores.parquet", "study.toml", "fisher.mva"),
        *("plots/fisher.pdf", "earlier/qda.mva", "mine.mva", "plots/mine.pdf"),
    }
    assert Path("outside.txt").exists()


def test_results_json_is_only_ever_beside_its_own_models(monkeypatch):
    """A kill leaves the folder as it is between two renamings."""
    train()
    states, replace = [visible()], Path.replace
    monkeypatch.setattr(Path, "replace", lambda *it: (replace(*it), states.append(visible())))
    train(methods=["fisher", "linear"], folds=2)
    old, *between, new = states
    assert old["fisher.mva"] != new["fisher.mva"]
    described = [state for state in between if {"results.json", "report.html"} & set(state)]
    assert len(described) < len(between)
    assert all(
        state == old or state.items() | {("results.json", new["results.json"])} == new.items()
        for state in described
    )


@pytest.mark.parametrize("room", [1000, 12_000])
def test_a_full_disk_leaves_the_earlier_results_whole(fitted, room):
    train()
    before, limits = visible(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(HepmvaError, match=r"Cannot write out/.*File too large"):
            train(folds=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert visible() == before
    assert not list(Path("out").rglob("*.part"))
    fitted.clear()
    train(folds=2)
    assert len(fitted) == (4 if room == 1000 else 0)


def spoil_basket(path):
    with uproot.open(path) as file:
        start = int(file["Events"]["x"].member("fBasketSeek")[0])
    with path.open("r+b") as file:
        file.seek(start + 120)
        file.write(bytes(40))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: (path.unlink(), path.symlink_to("gone.root")),
        lambda path: path.write_bytes(b""),
        lambda path: os.truncate(path, 2000),
        spoil_basket,
    ],
    ids=["missing", "empty", "cut off", "bad basket"],
)
def test_one_bad_file_among_many_stops_train_and_apply_by_name(spoil):
    model = train(methods="fisher").models["fisher"]
    before = visible()
    content = write_root(
        Path("part00.root"), Events=labelled(500) | {"x": np.arange(500.0)}
    ).read_bytes()
    for number in range(1, 12):
        Path(f"part{number:02}.root").write_bytes(content)
    spoil(Path("part07.root"))
    with pytest.raises(HepmvaError, match=r"part07\.root"):
        train(table="part*.root")
    with pytest.raises(HepmvaError, match=r"part07\.root"):
        hepmva.apply(model, "part*.root", "out/applied.root")
    assert visible() == before


@pytest.mark.parametrize(("caches", "n_jobs"), [("shared", 2), ("nowhere", 1)])
def test_jobs_work_with_a_cold_cache_or_none(caches, n_jobs):
    model = train(methods="fisher").models["fisher"]
    write_table("new.parquet", events := gaussian(100))
    place = str(Path("cache" if caches == "shared" else "events.parquet/cache").absolute())
    settings = dict.fromkeys(["NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"], place)
    settings["NUMBA_CACHE_LOCATOR_CLASSES"] = "UserProvidedCacheLocator"
    command = [sys.executable, "-m", "hepmva", "apply", "out/fisher.mva", "new.parquet", "--out"]
    jobs = [
        subprocess.Popen([*command, "same.csv"], env=os.environ | settings) for _ in range(n_jobs)
    ]
    assert [job.wait() for job in jobs] == [0] * n_jobs
    written = np.loadtxt("same.csv", delimiter=",", skiprows=1, usecols=1)
    np.testing.assert_array_equal(written, model.predict(events))
    assert any(Path().glob("cache/*/*.nbc")) == (caches == "shared")
