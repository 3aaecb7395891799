import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from toy_studies import labelled

import hepmva
from hepmva.cli import main
from hepmva.data import write_table


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("t.csv", labelled(labels=("b", "s")))


@pytest.fixture
def run(capsys):
    def run(command):
        with pytest.raises(SystemExit) as ending:
            main(command.split())
        return ending.value.code, *capsys.readouterr()

    return run


def test_train_writes_every_output_and_ends_with_a_table(run):
    status, out, _ = run("train t.csv --target kind --method fisher --out results")
    assert status == 0
    names = {"report.html", "results.json", "fisher.mva", "scores.parquet", "study.toml"}
    assert names <= {path.name for path in Path("results").iterdir()}
    auc = json.loads(Path("results/results.json").read_text())["methods"]["fisher"]["auc"]
    [row] = [line.split() for line in out.splitlines() if line.startswith("fisher")][:1]
    assert float(row[1]) == pytest.approx(auc, abs=0.005)


def test_flags_become_keys_and_replace_those_of_a_file(run):
    flags = "--variable x --spectator y --missing -1 --missing 0 --event false --seed 0 --folds 3"
    assert run(f"init t.csv --target kind --method fisher --signal-class b {flags}")[0] == 0
    study = hepmva.Study.load("study.toml")
    assert (study.variables, study.spectators, study.signal_class) == (["x"], ["y"], "b")
    assert (study.missing, study.event, study.folds) == ({"*": [-1, 0]}, False, 3)
    assert run("init study.toml --holdout 0.25 --variable y --out other")[0] == 0
    study = hepmva.Study.load("other/study.toml")
    assert (study.variables, study.folds, study.holdout) == (["y"], None, 0.25)


def test_flags_book_tmva_types_and_transforms(run):
    flags = "--method KNN:nkNN=7:!Trim --transform decorrelate --tmva-output"
    assert run(f"init t.csv --target kind {flags}")[0] == 0
    study = hepmva.Study.load("study.toml")
    assert (study.transforms, study.tmva_output) == (["decorrelate"], True)
    assert study.methods["KNN"].tmva_options == "nkNN=7:!Trim"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train t.csv --method bdt", "--target"),
        ("train t.csv --target knid", "Did you mean 'kind'"),
        ("train t.csv --target kind --method fihser", "Did you mean 'fisher'"),
        ("train t.csv --target kind --cut x>>>", "x>>>"),
        ("train tt.csv --target kind", "Did you mean 't.csv'"),
        ("train absent.toml", "Cannot read the study file"),
        ("train a.toml --signal t.csv", "names its own samples"),
        ("train --signal a.root --background b.root c.root", "c.root belongs to no flag"),
        ("demo hz4l", "Did you mean 'hzz4l'"),
    ],
)
def test_a_fault_is_a_plain_message_and_a_failing_status(run, command, message):
    status, out, error = run(command)
    assert (status, out) == (1, "")
    assert error.startswith("Error: ")
    assert message in error
    assert not Path("out").exists()


def test_an_ascii_terminal_does_not_stop_a_command(run, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii"))
    assert run("init t.csv --target kind --method fisher --out é.toml")[0] == 0
    sys.stdout.flush()
    assert written.getvalue().startswith(b"Wrote ?.toml")


def test_version_and_the_list_of_demos(run):
    assert run("--version")[:2] == (0, f"hepmva {hepmva.__version__}\n")
    assert run("demo --list")[1].startswith("hzz4l")


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "hepmva", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--signal FILE[:TREE]" in done.stdout
    assert not imported & {"numpy", "rich", "sklearn", "uproot"}
