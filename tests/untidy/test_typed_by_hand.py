"""Slips in study files and paths end in one line that names the cause."""

import pytest
from toy_studies import labelled

from hepmva.cli import main
from hepmva.data import write_table

STUDY = 'target = "kind"\ntable = "t.csv"\n'


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_table("t.csv", labelled(40))

    def run(*command):
        with pytest.raises(SystemExit, match="1"):
            main(command)
        [line] = capsys.readouterr().err.splitlines()
        return line

    return run


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        pytest.param("[methods.bdt]\nmax_depth" + ".a" * 40 + " = 1", "32 deep", id="tables"),
        pytest.param("missing = " + "[" * 40 + "]" * 40, "32 deep", id="lists"),
        pytest.param("missing = " + "[" * 10**5, "too deeply", id="open lists"),
        pytest.param("seed = 0x" + "9" * 5000, "64 bits", id="long number"),
        pytest.param("a" * 10**5 + " = 1", "no key 'aaa", id="long key"),
        pytest.param("#" * 2**22, "larger than 4 MB", id="large"),
        ("cut = “x > 0”", "straight quotes"),
        ("holdout = 0,3", "a point in decimals"),
        ("Folds = 3", "Did you mean 'folds'"),
        ('test = "a\\u0000.csv"', "no file's name"),
    ],
)
def test_study_files(refusal, tmp_path, more, cause):
    (tmp_path / "study.toml").write_text(STUDY + more, "utf-8")
    line = refusal("train", "study.toml")
    assert cause in line
    assert len(line) < 1000


@pytest.mark.parametrize(
    ("name", "cause"),
    [("~nobody-here/m", "unknown user"), ("m" * 300, "too long")],
    ids=["~", "long"],
)
def test_paths(refusal, name, cause):
    assert "No file matches" in refusal("inspect", name)
    assert cause in refusal("apply", name, "t.csv", "--out", "scores.csv")
    assert cause in refusal("train", "t.csv", "--target", "kind", "--out", name)


def test_a_message_cannot_take_over_the_terminal(refusal):
    write_table("odd.csv", {"\x1b[2J": [1, 2]})
    assert "from: \\x1b[2J" in refusal("train", "odd.csv", "--target", "kind")
