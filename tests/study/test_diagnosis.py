import json
from typing import ClassVar

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from toy_studies import SpyClassifier, labelled, two_samples, write_root

import hepmva
from hepmva import HepmvaError, Study
from hepmva.methods.calibrated import Calibrated
from hepmva.study.file import study_text
from hepmva.study.questions.working import learners

DEEP = {"method": "tree", "max_depth": "None", "min_samples_leaf": 1, "ccp_alpha": 0.0}
ONLY_VERDICTS = {"sizes": [1]}


def rings(n, seed=0):
    """Signal is narrower in every variable, so no plane separates it. Some weights are negative."""
    rng = np.random.default_rng(seed)
    kind = np.arange(n) % 2
    columns = {name: rng.normal(0.2 * kind, 1.6 - 0.7 * kind) for name in "abcd"}
    return columns | {"kind": kind, "w": np.where(rng.random(n) < 0.05, -1e-6, 1e-6)}


def results(table, **settings):
    study = Study(table=table, target="kind", threads=1, **{"folds": 3} | settings)
    return study.run().results


def verdicts(found):
    methods = found.to_dict()["methods"].items()
    return {name: one["diagnosis"]["verdict"] for name, one in methods if "diagnosis" in one}


def test_each_diagnosis_on_a_method_built_to_have_it():
    methods = {
        "fisher": {},
        "deep": DEEP,
        "brief": {"method": "bdt", "n_estimators": 4, "max_depth": 1},
        "slow": {"method": "bdt", "n_estimators": 50, "max_depth": 2, "learning_rate": 1e-5},
        "qda": {},
    }
    found = results(rings(4000), weight="w", methods=methods, diagnosis=ONLY_VERDICTS)
    assert verdicts(found) == {
        "fisher": "high bias",
        "deep": "high variance",
        "brief": "not converged",
        "slow": "not converged",
        "qda": "fine",
    }
    fixes = {name: one["diagnosis"]["fixes"] for name, one in found.to_dict()["methods"].items()}
    assert fixes["deep"][:2] == ["get more training events", "use fewer variables"]
    assert fixes["fisher"][0] == "add variables, or try different ones"
    assert fixes["brief"][0] == "train for more iterations"
    assert fixes["qda"] == []
    (finding,) = (one for one in found.verdict if one.text.startswith("Diagnosis"))
    assert finding.level == "warning"


def test_too_few_events_are_high_variance_until_the_fix_is_applied(monkeypatch):
    monkeypatch.setattr(learners, "yardstick", lambda *_: hepmva.FisherDiscriminant())  # Quicker.

    def verdict(n_events, n_variables):
        rng, kind = np.random.default_rng(0), np.arange(n_events) % 2
        table = {f"x{at}": rng.normal(0.35 * kind) for at in range(n_variables)} | {"kind": kind}
        return verdicts(results(table, methods=["fisher"], diagnosis=ONLY_VERDICTS))["fisher"]

    assert verdict(450, 50) == "high variance"
    assert verdict(9000, 10) == "fine"


def test_a_lone_method_is_held_against_boosted_trees_in_a_regression():
    x = np.random.default_rng(0).normal(size=(3, 1500))
    table = {"a": x[0], "b": x[1], "kind": x[0] + x[1] ** 2 + 0.3 * x[2]}
    asked = ONLY_VERDICTS | {"boundaries": ["a", "b"]}
    found = results(table, methods=["linear"], diagnosis=asked)
    diagnosis = found.to_dict()["methods"]["linear"]["diagnosis"]
    assert diagnosis["verdict"] == "high bias"
    assert "a default bdt reaches" in diagnosis["reason"]
    assert len(found.picture("linear: a and b").series) == 7


def test_validation_curve_finds_a_better_depth_and_repeats_the_booked_one():
    asked = {"learning_curves": False, "vary": {"deep": {"max_depth": [1, 6, "None"]}}}
    found = results(rings(3000), methods={"deep": DEEP}, diagnosis=asked)
    figures = found.to_dict()["methods"]["deep"]
    curve = figures["validation_curves"]["max_depth"]
    assert (curve["best"], curve["beats_booked"]) == (6, True)
    assert curve["test"][2] == pytest.approx(figures["fold_auc"])
    assert found.picture("deep: max_depth").x_names == ["1", "6", "None"]


class Recorder(SpyClassifier):
    keys: ClassVar[set] = set()

    def _train(self, events):
        self.keys.update(events.groups.tolist())
        return super()._train(events)


def test_held_out_events_play_no_part():
    asked = {"goal": 0.9, "vary": {"spy": {"random_state": [1, 2]}}}
    study = Study(
        table=labelled(event=np.arange(400)),
        target="kind",
        holdout=0.3,
        methods={"spy": Recorder()},
        diagnosis=asked,
    )
    result = study.run()
    outcome, figures = result.outcome, result.results.to_dict()["methods"]["spy"]
    assert Recorder.keys == set(outcome.keys[outcome.folds == -1].tolist())
    assert figures["learning_curve"]["training_rows"][-1] == round(0.75 * len(Recorder.keys))


def test_guests_categories_and_transforms_of_three_classes():
    parts = [{"cut": "y > 0", "method": "fisher"}, {"method": "linear"}]
    methods = {
        "guest": LogisticRegression(),
        "split": {"categories": parts},
        "rotated": {"method": "linear", "transforms": "pca"},
    }
    vary = {name: {"C": [1e-6, 1.0]} for name in methods}
    asked = {"goal": 0.7, "sizes": [0.5, 1], "vary": vary, "boundaries": [["x", "y"]]}
    found = results(labelled(900, list("abc")), methods=methods, diagnosis=asked)
    assert set(verdicts(found).values()) == {"fine"}
    for name, figures in found.to_dict()["methods"].items():
        assert np.shape(figures["validation_curves"]["C"]["test"]) == (2, 3)
        picture = found.picture(f"{name}: x and y")
        assert "averaged" not in picture.caption
        assert np.nanmedian(picture.series[-1].x) == pytest.approx(1.5, abs=0.3)


def test_a_spent_budget_is_reported():
    asked = {"time_budget": 1e-9, "boundaries": ["x", "y"]}
    found = results(labelled(), methods=["fisher"], diagnosis=asked)
    assert verdicts(found) == {"fisher": "undecided"}
    assert any("raise time_budget" in finding.text for finding in found.verdict)


def test_every_report_judges_calibration_and_calibrated_mends_it(tmp_path):
    table = labelled(4000)
    table |= {f"echo{at}": table["x"] + at * 1e-3 * table["y"] for at in (1, 2)}
    methods = {"likelihood": {}, "mended": Calibrated(hepmva.NaiveBayes(), "isotonic", cv=3)}
    weights = np.where(table["kind"], 1e-3, 1.0)
    study = Study(table=table | {"w": weights}, target="kind", weight="w", methods=methods)
    result = study.run()
    figures = json.loads(result.results.to_json())["methods"]
    assert figures["likelihood"]["calibration"]["flagged"]
    assert figures["mended"]["calibration"]["pvalue"] > 0.01
    hepmva.save(result.models["mended"], tmp_path / "mended.mva")
    scores = hepmva.load(tmp_path / "mended.mva").predict(table)
    assert scores == pytest.approx(result.outcome.methods[1].scores)


@pytest.mark.parametrize("task", ["two classes", "three classes", "regression"])
def test_the_headline_says_whether_the_lead_is_real(task):
    """The copies a and b of the truth are equally noisy, and c is noisier."""
    rng, n = np.random.default_rng(1), 3000
    kind = rng.normal(size=n) if task == "regression" else np.arange(n) % (2 + ("three" in task))
    table = {name: rng.normal(kind, width) for name, width in {"a": 1, "b": 1, "c": 2}.items()}
    methods = {name: {"method": "linear", "variables": [name]} for name in "abc"}
    close = results(table | {"kind": kind}, methods=methods)
    assert "may be chance" in close.verdict[0].text
    behind = close.to_dict()["methods"]["c"]["difference_from_best"]
    assert behind["significant"]
    assert (behind["value"] > 0) == (task == "regression")
    del methods["b"]
    assert "Its lead is real: c" in results(table | {"kind": kind}, methods=methods).verdict[0].text


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"methods": "fishr"}, "no method 'fishr'.*fisher"),
        ({"goal": 90}, "an AUC above 0.5"),
        ({"sizes": [0, 1]}, "shares above 0"),
        ({"vary": {"tree": {"depth": [1, 2]}}}, r"diagnosis.vary.tree.*max_depth"),
        ({"vary": {"tree": {"max_depth": [1, -2]}}}, "max_depth"),
        ({"vary": {"tree": {"max_depth": 3}}}, "valid list"),
        ({"boundaries": ["x", "z"]}, "no variable 'z'"),
        ({"boundaries": ["x"]}, "two different"),
    ],
)
def test_bad_keys_are_named_before_training(asked, message):
    Recorder.keys.clear()
    methods = {"spy": Recorder(), "fisher": {}, "tree": {}}
    with pytest.raises(HepmvaError, match=message):
        Study(**two_samples(methods=methods, diagnosis=asked)).run()
    assert not Recorder.keys


def test_the_table_survives_a_study_file(tmp_path):
    asked = {"vary": {"bdt": {"max_depth": [2, "None"]}}, "boundaries": ["x", "y"], "goal": 0.9}
    path = write_root(tmp_path / "events.root", events=labelled())
    study = Study(table=path, target="kind", diagnosis=asked)
    (tmp_path / "study.toml").write_text(study_text(study, "A study"))
    assert (
        Study.load(tmp_path / "study.toml").diagnosis.model_dump() == study.diagnosis.model_dump()
    )
