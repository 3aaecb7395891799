"""Measuring how a score sculpts a mass, and the three cures."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from sklearn.linear_model import LogisticRegression

import hepmva
from hepmva import GradientBoostingClassifier, HepmvaError, Study
from hepmva.diagnostics.flatness import sculpting
from hepmva.methods.conditional import conditional_quantiles, planing_factors
from hepmva.methods.decorrelated import Decorrelated
from hepmva.metrics import roc_auc

INPUTS = ["tied", "a", "b"]
TREES = {"n_estimators": 60, "max_depth": 3}


def spectrum(n_events, seed=0, signed=False):
    """A peak on a falling spectrum. Without the mass, the best AUC is 0.806."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_events)
    mass = np.where(y, rng.normal(125, 25, n_events).clip(50), 50 + rng.exponential(60, n_events))
    weights = rng.choice([1.0, -1.0], n_events, p=[0.87, 0.13]) if signed else np.ones(n_events)
    tied = np.log(mass) + rng.normal(0, 0.2, n_events)
    columns = {"tied": tied, "a": rng.normal(y), "b": rng.normal(0.7 * y), "mass": mass}
    return pd.DataFrame(columns | {"y": y, "w": weights})


def test_the_statistic_is_near_pearsons_for_unit_weights():
    rng = np.random.default_rng(0)
    mass, scores = rng.exponential(size=(2, 20_000))
    found = sculpting(scores + 0.03 * mass, mass, efficiency=0.5, bins=10)
    passed = (scores + 0.03 * mass > np.median(scores + 0.03 * mass))[np.argsort(mass)]
    kept = passed.reshape(10, -1).sum(axis=1)
    assert found.efficiencies == pytest.approx(kept / 2000)
    assert found.chi2 == pytest.approx(chi2_contingency([kept, 2000 - kept]).statistic, rel=0.01)


@pytest.mark.parametrize("kind", ["signed", "lognormal", "tied to the score", "tied to the mass"])
def test_a_flat_score_is_rarely_suspected(kind):
    rng = np.random.default_rng(1)
    pvalues = []
    for _ in range(200):
        scores, mass = rng.random((2, 3000))
        weights = {
            "signed": rng.choice([1, -1], 3000, p=[0.8, 0.2]),
            "lognormal": rng.lognormal(size=3000),
            "tied to the score": 1 + 9 * (scores > 0.8),
            "tied to the mass": np.exp(-3 * mass),
        }[kind]
        pvalues.append(sculpting(scores, mass, weights).pvalue)
    assert np.mean(np.array(pvalues) < 0.05) < 0.08
    assert 0.3 < np.mean(np.array(pvalues) < 0.5) < 0.6


@pytest.mark.parametrize("share", [0.03, 0.5, 0.97])
def test_the_spread_of_a_two_valued_spectator_and_score(share):
    rng = np.random.default_rng(2)
    flag = rng.random(100_000) < share
    found = sculpting(rng.random(len(flag)) < np.where(flag, 0.3, 0.1), flag)
    assert found.efficiencies == pytest.approx([0.1, 0.3], abs=0.025)
    expected = 0.2 * np.sqrt(share * (1 - share)) / (0.1 + 0.2 * share)
    assert found.spread == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("signed", [False, True])
def test_every_mass_bin_keeps_eight_percent(signed):
    methods = {
        "bdt": TREES,
        "flat": {"method": "bdt", "decorrelate": "mass"},
        "quantile": {"method": "bdt", "decorrelate": "mass", "decorrelation": "quantile"} | TREES,
    }
    asked = {"efficiency": 0.08, "bins": 10}
    study = Study(
        table=spectrum(30_000, signed=signed), target="y", weight="w", variables=INPUTS,
        spectators="mass", methods=methods, sculpting=asked, folds=3,
    )  # fmt: skip
    results = study.run().results.to_dict()
    warnings = [one["text"] for one in results["verdict"] if one["level"] == "warning"]
    assert any(text.startswith("bdt sculpts mass") for text in warnings)
    for name in list(methods)[1:]:
        found = results["methods"][name]["sculpting"]["mass"]
        pulls = (np.array(found["efficiencies"]) - 0.08) / found["errors"]
        assert np.abs(pulls).max() < 3.5  # Of 40 bins, one passes 3 in every tenth sample.
        assert found["pvalue"] > 0.01
        assert results["methods"][name]["auc"] > 0.76


def test_either_class_or_both_can_be_flat():
    train, test = spectrum(30_000), spectrum(60_000, seed=1)
    spreads = {}
    for flat in ("background", "signal", "both"):
        model = GradientBoostingClassifier(decorrelate="mass", flat_class=flat)
        scores = model.fit(train[[*INPUTS, "mass"]], train.y).predict_proba(test)[:, 1]
        spreads[flat] = [
            sculpting(scores[test.y == n], test.mass[test.y == n], efficiency=0.5).spread
            for n in (0, 1)
        ]
    assert max(spreads["background"][0], spreads["signal"][1], *spreads["both"]) < 0.07
    assert spreads["signal"][0] > 0.12


def test_flat_boosting_ignores_threads_scale_and_absent_events():
    table = spectrum(3000, signed=True)
    table.loc[::7, "mass"] = np.nan

    def scores(rows, weights, n_jobs):
        model = GradientBoostingClassifier(decorrelate="mass", n_jobs=n_jobs)
        return model.fit(rows[INPUTS], rows.y, weights, spectators=rows).predict_proba(table)

    absent = table.w * (table.index >= 500) * 2.0**-30
    assert (scores(table, absent, 2) == scores(table[500:], table.w[500:], 1)).all()


def test_conditional_quantiles_follow_the_formula_in_two_masses():
    rng = np.random.default_rng(3)
    masses = rng.random((2, 100_000))
    power = 1 + masses[0] + masses[0] * masses[1]
    scores = rng.random(100_000) ** (1 / power)
    weights = rng.choice([1.0, -1.0], 100_000, p=[0.9, 0.1])
    form = conditional_quantiles(scores, masses, weights)
    assert np.std(form.predict(np.column_stack([scores, *masses])) - scores**power) < 0.015
    assert form.predict(np.array([[0.5, np.nan, np.nan]])) == pytest.approx(0.31, abs=0.02)


def test_planing_gives_the_classes_one_spectrum():
    table = spectrum(40_000, signed=True)
    y, weights = table.y.to_numpy(), table.w.to_numpy()
    planed = weights * planing_factors(table.mass.to_numpy()[None], y, weights)
    assert np.bincount(y, planed) == pytest.approx(np.bincount(y, weights))
    assert roc_auc(y, -np.abs(table.mass - 125), planed) == pytest.approx(0.5, abs=0.003)


@pytest.mark.parametrize("method", ["quantile", "planing"])
def test_any_classifier_is_decorrelated_saved_and_exported(method, tmp_path):
    pytest.importorskip("onnxruntime")
    train, test = spectrum(30_000), spectrum(40_000, seed=1)
    model = Decorrelated(LogisticRegression(), "mass", method=method)
    scores = model.fit(train[["mass", *INPUTS]], train.y).predict_proba(test)[:, 1]
    assert model.estimator_.n_features_in_ == 3
    assert sculpting(scores[test.y == 0], test.mass[test.y == 0], efficiency=0.3).spread < 0.08
    hepmva.save(model, tmp_path / "flat.mva")
    loaded = hepmva.load(tmp_path / "flat.mva")
    assert (loaded.predict(test) == scores).all()
    loaded.export(tmp_path / "flat.onnx")  # An export checks its own scores.
    assert (tmp_path / "flat.onnx").exists()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GradientBoostingClassifier(decorrelate="m"), "not a spectator"),
        (GradientBoostingClassifier(decorrelate="w"), "does not vary"),
        (GradientBoostingClassifier(decorrelate="mass", early_stopping=True), "early_stopping"),
        (Decorrelated(hepmva.FisherDiscriminant(), "mass"), "must be a column of X"),
        (Decorrelated(hepmva.FisherDiscriminant()), "Name what"),
        (Decorrelated(hepmva.LinearRegression(), "a"), "Only a classifier"),
        (Decorrelated(hepmva.FisherDiscriminant(), "y", method="planing"), "do not overlap"),
    ],
)
def test_faults_are_named(model, message):
    table = spectrum(300)
    with pytest.raises(HepmvaError, match=message):
        model.fit(table[INPUTS], table.y, spectators=table)


def test_a_study_of_three_classes_checks_each_spectator():
    table = spectrum(6000).assign(noise=np.random.default_rng(5).random(6000))
    table["y"] += 2 * (table.y == 0) * (table.index % 2)
    study = Study(
        table=table, target="y", variables=INPUTS, spectators=["mass", "noise"], methods="qda"
    )
    found = study.run().results.to_dict()["methods"]["qda"]["sculpting"]
    assert (found["mass"]["sculpts"], found["noise"]["sculpts"]) == (True, False)
    with pytest.raises(HepmvaError, match="Did you mean 'mass'"):
        study.replace(sculpting={"spectators": "mas"}).run()


def test_a_study_file_books_each_cure_and_its_models_repeat_the_scores(tmp_path):
    table = spectrum(3000)
    table.to_parquet(tmp_path / "events.parquet")
    methods = {
        "bdt": {},
        "planed": {"method": "bdt", "decorrelation": "planing"} | TREES,
        "fisher": {
            "decorrelation": "quantile",
            "transforms": "gaussianise",
            "variables": INPUTS[:2],
        },
    }
    study = Study(
        table=tmp_path / "events.parquet", target="y", weight="w", variables=INPUTS, folds=2,
        spectators="m := mass / 2", decorrelate=["m", "b"], methods=methods,
    )  # fmt: skip
    result = study.run()
    (tmp_path / "study.toml").write_text(result.outcome.settings)
    again = Study.load(tmp_path / "study.toml").run()
    for name in methods:
        assert result.models[name].predict(table) == pytest.approx(result.scores[f"score_{name}"])
        assert (again.scores[f"score_{name}"] == result.scores[f"score_{name}"]).all()
    given = Decorrelated(hepmva.FisherDiscriminant())
    result = study.replace(methods=[given], decorrelate="m").run()
    assert not result.results.to_dict()["methods"]["Decorrelated"]["sculpting"]["m"]["sculpts"]


def test_a_few_equal_masses_get_no_bin_of_their_own():
    random = np.random.default_rng(0)
    mass = random.uniform(115, 135, 10_000).round(2)
    found = hepmva.diagnostics.sculpting(random.random(len(mass)), mass)
    assert len(found.errors) == 20
    assert found.errors.max() < 1.3 * np.sqrt(0.1 * 0.9 / 500)
