import re

import numpy as np
import pytest
from toy_forms import TOY_FORMS, toy_chain, toy_recipe

import hepmva
from hepmva.cli import main
from hepmva.data import open_sources, write_table
from hepmva.models.form import FORM_CLASSES


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    for kind, location in TOY_FORMS.items():
        monkeypatch.setitem(FORM_CLASSES, kind, location)
    monkeypatch.chdir(tmp_path)
    table = {"event": np.arange(5), "a": np.arange(5.0), "a_up": np.arange(5.0) + 1}
    write_table("in.root", table | {"weight": [2, 2, -1, 0, np.nan]}, "Events")
    hepmva.save(hepmva.Model(toy_chain(toy_recipe("twice := 2 * a", cut="a > 1"))), "toy.mva")

    def command(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert stop.value.code == status
        return re.sub(" +", " ", "".join(capsys.readouterr()))

    return command


def test_apply(run):
    flags = "--out {stem}.csv --vary up --carry weight --prefix m_ --tree Events --threads 2"
    said = run("apply", "toy.mva", "in.root", *flags.split())
    assert "Scored 5 events; 3 pass" in said
    assert "a_up for a" in said
    assert open_sources("in.csv")[0].read(["m_score_up"])["m_score_up"].tolist() == [2, 4, 6, 8, 10]


def test_apply_refuses_in_one_line(run):
    said = run("apply", "toy.mva", "in.root", "--out", "in.root", status=1)
    assert re.fullmatch("Error: .*would overwrite the input.*\n", said)


def test_inspect_shows_columns_and_weights(run):
    said = run("inspect", "in.root")
    assert "in.root:Events: 5 rows, 4 columns" in said
    assert " event integer event key\n" in said
    assert " weight 3 20.00% 1.0 1 1\n" in said


def test_inspect_shows_a_models_card(run):
    said = run("inspect", "toy.mva")
    assert "twice := 2 * a" in said
    assert "cut: a > 1" in said


def test_inspect_shows_names_as_text_and_explains_faulty_columns(run, tmp_path):
    (tmp_path / "odd.csv").write_text("[red]x\x1b[2J,weight\n1,1\n2,2\n3,oops\n")
    said = run("inspect", "odd.csv")
    assert r"[red]x\x1b[2J integer" in said
    assert "data row 3 has 'oops'" in said


def test_inspect_lists_every_tree(run, public_data):
    said = run("inspect", str(public_data / "formats/uproot-nesteddirs.root"))
    assert re.findall(r":(\S+tree) (\d+)\n", said) == [
        ("one/two/tree", "100"),
        ("one/tree", "4"),
        ("three/tree", "100"),
    ]
