"""Weight files, read back by our own reader. tests/root/ gives them to TMVA's."""

from dataclasses import replace

import export_models as models
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hepmva
from hepmva.cli import main
from hepmva.deploy import Model, exporting
from hepmva.deploy.storage import estimator_chain
from hepmva.errors import HepmvaError
from hepmva.models.elementwise import picked
from hepmva.models.piecewise import Curve, Piecewise
from hepmva.models.pipeline import pipeline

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
        ("curves", "densities"),
        ("huge", "several targets"),
    ],
)
def test_refusals_give_the_reason(tmp_path, name, reason):
    with pytest.raises(HepmvaError, match=reason):
        Model(models.portable_chains()[name]).export(tmp_path / "model.xml")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("transform", ["standardise", "normalise", "flatten", "gaussianise"])
def test_transforms_move_into_the_cuts(tmp_path, transform):
    X = np.round(models.normal(500, 3) * [50, 1, 1e-3], 4).astype(np.float32)
    X[::4, 1] = 0
    y = X @ [0.02, 1, 1000] + models.normal(500) > 0
    bdt = hepmva.GradientBoostingClassifier(n_estimators=10, early_stopping=False)
    fitted = hepmva.Transformed(bdt, [transform]).fit(X, y)
    Model(estimator_chain(fitted)).export(tmp_path / "m.xml")
    response = hepmva.load(tmp_path / "m.xml").predict(X)
    assert_allclose((1 + response) / 2, fitted.predict_proba(X)[:, 1], atol=1e-6)


def test_an_absent_object_gets_a_marker(tmp_path):
    model = Model(models.chain(models.forest(2, "identity"), names=["met", "Jet_pt[0]"]))
    assert "For a missing value give: Jet_pt[0] = -999." in model.export(tmp_path / "m.xml").usage
    met = models.normal(50).astype(np.float32)
    absent, marked = (np.column_stack([met, np.full(50, value)]) for value in (np.nan, -999))
    assert_allclose(
        hepmva.load(tmp_path / "m.xml").predict(marked), model.predict(absent), atol=1e-6
    )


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
        pipeline(picked(1, [0]), Piecewise.of(1, [Curve(0, [1e8, 1e8 + 9], [0, 1])]), stumps),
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
