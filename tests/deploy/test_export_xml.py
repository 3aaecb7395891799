"""Weight files, read back by our own reader. tests/root/ gives them to TMVA's."""

from dataclasses import replace

import export_models as models
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hepmva
from hepmva.cli import main
from hepmva.deploy import Model, exporting
from hepmva.errors import HepmvaError

CHAINS = models.tmva_chains()


@pytest.mark.parametrize("name", CHAINS)
def test_the_stated_formula_gives_the_score(tmp_path, name):
    model = Model(CHAINS[name])
    exported = model.export(tmp_path / "model.xml")
    X = models.normal(200, 3).astype(np.float32)
    X[::3, 0], X[::5, 1] = -999, 0.25
    response = hepmva.load(tmp_path / "model.xml").predict(X)
    assert_allclose(models.stated_score(exported, response), model.predict(X), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("wide", "averaged trees for several classes"),
        ("by_labels", "text variables"),
        ("image", "activation='tanh'"),
        ("particles", "missing values or categories outside trees"),
        ("curves", "Piecewise"),
        ("huge", "several targets"),
    ],
)
def test_refusals_give_the_reason(tmp_path, name, reason):
    with pytest.raises(HepmvaError, match=reason):
        Model(models.portable_chains()[name]).export(tmp_path / "model.xml")
    assert not list(tmp_path.iterdir())


def test_markers_are_refused_where_they_would_be_taken_as_numbers(tmp_path):
    chain = CHAINS["fisher"]
    with pytest.raises(HepmvaError, match="markers"):
        Model(replace(chain, recipe=replace(chain.recipe, missing=(-999.0,)))).export(
            tmp_path / "m.xml"
        )


@pytest.mark.parametrize(("file", "precision"), [("m.xml", "float64"), ("m.onnx", "float32")])
def test_values_that_only_doubles_separate_are_refused(tmp_path, file, precision):
    stumps = models.forest(1, "identity", depths=[1, 1])
    forms = [
        replace(stumps, threshold=np.repeat([1 + 5e-10] * 2, 3)),
        replace(stumps, threshold=np.repeat([1.1, 1.1 + 1e-9], 3)),
        replace(models.prepared(1), centres=np.array([1e8])),
    ]
    for form in forms:
        with pytest.raises(HepmvaError, match="values of 'x0' that are equal as float32"):
            Model(models.chain(form)).export(tmp_path / file, precision=precision)


def test_names_stay_text(tmp_path):
    names = ['`a"<&>b`', "ratio := x / y"]
    Model(models.chain(models.forest(2), names=names)).export(tmp_path / "model.xml")
    assert hepmva.load(tmp_path / "model.xml").variables == ['a"<&>b', "ratio"]


def test_the_command_writes_a_file_per_fold_and_the_line_that_picks_it(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(exporting, "find_compiler", lambda: None)
    hepmva.save(Model(models.portable_chains()["by_keys"]), tmp_path / "bdt.mva")
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(tmp_path / "bdt.mva"), str(tmp_path / "bdt.xml")])
    assert "auto fold = bdt_fold::fold_of(run, event);" in capsys.readouterr().out
    written = {"bdt.mva", "bdt_fold0.xml", "bdt_fold1.xml", "bdt_fold.h"}
    assert {file.name for file in tmp_path.iterdir()} == written
