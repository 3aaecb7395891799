import numpy as np
import pytest
from toy_studies import labelled

import hepmva
from hepmva import HepmvaError, Study
from hepmva.diagnostics.importance import permutation_importance
from hepmva.diagnostics.shap import shap_values
from hepmva.study.file import read_study, study_text

EVERYTHING = {"ablation": True, "paradigm": True, "winnow": True}
BDT = {"bdt": {"n_estimators": 10, "max_depth": 2}}


def table(n=1200, labels=(0, 1)):
    """Only ``x`` tells the classes apart."""
    weights = np.where(np.arange(n) % 11, 1e-6, -1e-6)
    text = np.random.default_rng(1).choice(["e", "mu"], n)
    return labelled(n, labels, w=weights, flavour=text, event=np.arange(n))


def study(importance, data=None, **settings):
    usual = {"target": "kind", "weight": "w", "variables": ["x", "y", "flavour"], "methods": BDT}
    samples = [{"table": data or table()}]
    return Study(**{"samples": samples, **usual, **settings}, importance=importance)


def figures(result, method="bdt"):
    return result.results.to_dict()["methods"][method]["variable_study"]


def verdict(result):
    return " ".join(finding.text for finding in result.results.verdict)


@pytest.mark.parametrize(
    "settings",
    [
        {"folds": 2},
        {"holdout": 0.4},
        {
            "samples": [
                {"table": table()},
                {"table": table(600) | {"event": np.arange(2000, 2600)}, "test": True},
            ]
        },
        {"folds": 2, "data": table(labels=("a", "b", "c"))},
        {"folds": 2, "task": "regression"},
        {"folds": 2, "transforms": ["decorrelate"], "methods": {"bdt": {"method": "fisher"}}},
    ],
)
def test_every_measure_finds_the_one_useful_variable(settings):
    asked = EVERYTHING | {"groups": {"idle": ["y", "flavour"]}, "max_events": 1000}
    result = study(asked, **settings).run()
    found = figures(result)
    for key in ("permutation", "ablation", "paradigm"):
        assert next(iter(found[key]["variables"])) == "x"
    assert found["ablation"]["groups"]["idle"]["value"] < 0.02
    assert found["winnow"]["variables"] == ["x"]
    assert found["dependence"]["flavour"]["at"] == ["e", "mu"]
    assert next(iter(found.get("shap", "x"))) == "x"
    assert ("shap" in found) == ("transforms" not in settings)
    assert "For bdt, x matters most" in verdict(result)
    assert "Winnowing keeps 1 of 3 (x)" in verdict(result)


def test_winnowing_never_sees_the_held_out_labels():
    asked, data = {"winnow": True}, table()
    first = study(asked, data, holdout=0.4).run()
    held_out = first.outcome.folds == 0
    data["kind"] = np.where(held_out, data["y"] > 0, data["kind"])
    second = study(asked, data, holdout=0.4).run()
    steps = [one.results.picture("bdt: winnowing").series[0].y for one in (first, second)]
    assert np.array_equal(*steps)
    assert figures(second)["winnow"]["winnowed"]["value"] < 0.6


def test_a_keyed_model_explains_each_event_with_its_own_fold():
    data = table()
    result = study({}, data, folds=3, balance="none").run()
    model = result.models["bdt"]
    found = shap_values(model, data, data, data["w"])
    assert 1 / (1 + np.exp(-found.baseline - found.values.sum(1))) == pytest.approx(
        model.predict(data)
    )
    ranking = permutation_importance(model, data, data["kind"], data["w"])
    assert ranking.full.value == pytest.approx(result.results.figures["methods"]["bdt"]["auc"])
    assert ranking.full.value == pytest.approx(figures(result)["permutation"]["full"]["value"])


def test_categories_and_a_methods_own_variables():
    parts = [{"cut": "y > 0", "method": "fisher"}, {"method": "likelihood", "variables": ["x"]}]
    methods = {"split": {"categories": parts}, "few": {"method": "rgs", "variables": ["y", "x"]}}
    result = study({"methods": list(methods), "ablation": True}, methods=methods, folds=2).run()
    assert list(figures(result, "few")["ablation"]["variables"]) == ["x", "y"]
    assert next(iter(figures(result, "split")["ablation"]["variables"])) == "x"
    assert len(figures(result, "split")["permutation"]["variables"]) == 3


def test_subsets_are_not_tuned_anew():
    pytest.importorskip("optuna")
    methods = {"qda": {"tune": {"n_trials": 2, "space": {"reg_param": [0.0, 0.1]}}}}
    result = study({"ablation": True}, methods=methods, folds=2, transforms=["standardise"]).run()
    notes = [note for section in result.results.sections for note in section.notes]
    assert any("fixed settings, in place of a search" in note for note in notes)
    assert next(iter(figures(result, "qda")["ablation"]["variables"])) == "x"


def test_a_spent_budget_is_in_the_verdict():
    result = study(EVERYTHING | {"time_budget": 1e-9}, folds=2).run()
    assert "cut permutation, shap, ablation, winnow and paradigm short" in verdict(result)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"methods": "bd"}, "methods holds 'bd'.*Did you mean 'bdt'"),
        ({"groups": {"g": ["flavor"]}}, "group 'g'.*Did you mean 'flavour'"),
        ({"dependence": ["z"]}, "dependence holds 'z'"),
        ({"paradgim": True}, "Did you mean 'paradigm'"),
    ],
)
def test_mistakes_are_named_before_training(asked, message, monkeypatch):
    monkeypatch.delattr(hepmva.GradientBoostingClassifier, "_loss")
    with pytest.raises(HepmvaError, match=message):
        study(asked).run()


def test_the_table_is_written_back(tmp_path):
    asked = EVERYTHING | {"groups": {"two jets": ["x", "y"]}}
    written = Study(signal="s.root", background="b.root", importance=asked)
    (tmp_path / "study.toml").write_text(study_text(written, ""))
    assert read_study(tmp_path / "study.toml").importance == written.importance
