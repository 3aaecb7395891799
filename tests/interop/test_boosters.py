"""XGBoost's and LightGBM's models, against those libraries' own predictions."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hepmva
from hepmva.interop.foreign import foreign_form
from hepmva.interop.trees import last_below
from hepmva.models.forest import Forest

xgboost, lightgbm = map(pytest.importorskip, ("xgboost", "lightgbm"))

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 4))
X[:, 3] = rng.integers(0, 3, 600)
VALUE = X[:, 0] + X[:, 1] * X[:, 2] + X[:, 3] + rng.normal(size=600)
X[rng.random(600) < 0.2, 1] = np.nan
TARGETS = {
    "binary": (VALUE > 1.5).astype(int),
    "classes": np.digitize(VALUE, [0, 2]),
    "value": VALUE,
    "positive": np.exp(VALUE / 4),
    "two": np.column_stack([VALUE, -X[:, 0]]),
}


def probes(form):
    """Rows with NaN and zeros anywhere, and with values on and beside each threshold."""
    forest = next(step for step in getattr(form, "steps", [form]) if isinstance(step, Forest))
    rows = [X, *(np.where(rng.random(X.shape) < 0.3, odd, X) for odd in (np.nan, 0.0))]
    cuts = np.flatnonzero((forest.feature >= 0) & (np.abs(forest.threshold) > 1e-30))
    cuts = cuts[np.abs(forest.threshold[cuts]) < 1e30]
    for dtype in (np.float32, np.float64):
        on = forest.threshold[cuts].astype(dtype)
        for values in (on, np.nextafter(on, dtype(9)), np.nextafter(on, dtype(-9))):
            rows.append(X[rng.integers(0, len(X), len(cuts))])
            rows[-1][np.arange(len(cuts)), forest.feature[cuts]] = values
    return np.concatenate(rows)


def own_score(estimator, rows):
    if not hasattr(estimator, "classes_"):
        return estimator.predict(rows)
    probabilities = estimator.predict_proba(rows)
    return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities


def through_file(estimator, folder):
    path = folder / "model.json"
    getattr(estimator, "booster_", estimator).save_model(path)
    return hepmva.load(path)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def xgb(target, **options):
    kind = xgboost.XGBClassifier if target in ("binary", "classes") else xgboost.XGBRegressor
    return kind(**{"n_estimators": 8, "max_depth": 4, "n_jobs": 1} | options)


def lgb(target, **options):
    kind = lightgbm.LGBMClassifier if target in ("binary", "classes") else lightgbm.LGBMRegressor
    return kind(**{"n_estimators": 8, "n_jobs": 1, "verbose": -1} | options)


@pytest.mark.parametrize(
    ("make", "target", "options"),
    [
        (xgb, "binary", {}),
        (xgb, "binary", {"base_score": 0.1, "tree_method": "exact", "gamma": 3}),
        (xgb, "binary", {"booster": "dart", "rate_drop": 0.5}),
        (xgb, "binary", {"num_parallel_tree": 3, "subsample": 0.5}),
        (xgb, "classes", {}),
        (xgb, "classes", {"multi_strategy": "multi_output_tree"}),
        (xgb, "value", {"objective": "reg:absoluteerror"}),
        (xgb, "value", {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]}),
        (xgb, "positive", {"objective": "reg:gamma"}),
        (xgb, "positive", {"objective": "count:poisson"}),
        (xgb, "positive", {"objective": "survival:cox"}),
        (xgb, "two", {}),
        (xgb, "two", {"multi_strategy": "multi_output_tree"}),
        (lgb, "binary", {}),
        (lgb, "binary", {"sigmoid": 0.7, "use_missing": False}),
        (lgb, "binary", {"zero_as_missing": True}),
        (lgb, "binary", {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
        (lgb, "binary", {"boosting_type": "dart"}),
        (lgb, "binary", {"min_child_samples": 500}),
        (lgb, "classes", {}),
        (lgb, "classes", {"objective": "multiclassova"}),
        (lgb, "value", {"objective": "huber"}),
        (lgb, "positive", {"objective": "tweedie"}),
    ],
)
def test_scores_match_on_ties_and_missing_values(make, target, options, tmp_path):
    estimator = make(target, **options).fit(X, TARGETS[target])
    model = through_file(estimator, tmp_path)
    rows = probes(model.chain.forms[0])
    assert_close(model.predict(rows), own_score(estimator, rows))
    singles = rows.astype(np.float32)
    assert_close(model.predict(singles), own_score(estimator, singles))
    assert np.array_equal(foreign_form(estimator).predict(rows), model.predict(rows))
    hepmva.save(model, tmp_path / "model.mva")
    assert np.array_equal(hepmva.load(tmp_path / "model.mva").predict(rows), model.predict(rows))


def test_two_classes_with_a_multiclass_objective_give_one_score():
    y, options = TARGETS["binary"], {"num_class": 2, "verbose": -1, "num_threads": 1}
    booster = xgboost.train(
        {"objective": "multi:softprob", "num_class": 2, "nthread": 1}, xgboost.DMatrix(X, y), 4
    )
    assert_close(foreign_form(booster).predict(X), booster.inplace_predict(X)[:, 1])
    for objective in ("multiclass", "multiclassova"):
        booster = lightgbm.train(options | {"objective": objective}, lightgbm.Dataset(X, y), 4)
        assert_close(foreign_form(booster).predict(X), booster.predict(X)[:, 1])


def test_raw_margins_are_named_so(tmp_path):
    options = {"objective": "binary:logitraw", "base_score": 0.2, "nthread": 1}
    booster = xgboost.train(options, xgboost.DMatrix(X, TARGETS["binary"]), 4)
    model = through_file(booster, tmp_path)
    assert_close(model.predict(X), booster.inplace_predict(X))
    assert model.card()["output"] == "margin"


@pytest.mark.filterwarnings("ignore:The argument .eval_set.")
@pytest.mark.parametrize("target", ["binary", "classes"])
def test_only_the_rounds_up_to_the_best_count(target, tmp_path):
    y, many = TARGETS[target], {"n_estimators": 60, "learning_rate": 0.5}
    first = xgb(target, early_stopping_rounds=20, **many)
    first.fit(X[:400], y[:400], eval_set=[(X[400:], y[400:])], verbose=False)
    assert first.best_iteration + 1 < first.get_booster().num_boosted_rounds()
    second, stop = lgb(target, **many), lightgbm.early_stopping(20, verbose=False)
    second.fit(X[:400], y[:400], eval_set=[(X[400:], y[400:])], callbacks=[stop])
    for estimator in (first, second):
        assert_close(through_file(estimator, tmp_path).predict(X), own_score(estimator, X))
        assert_close(foreign_form(estimator).predict(X), own_score(estimator, X))


@pytest.mark.parametrize(
    "estimator",
    [
        xgb("value", enable_categorical=True),
        xgb("value", enable_categorical=True, max_cat_to_onehot=100),
        lgb("value", min_data_per_group=5, cat_smooth=1, min_child_samples=3),
    ],
)
def test_categories_go_by_their_labels(estimator, tmp_path):
    codes = rng.integers(-1, 40, len(X))
    table = pd.DataFrame(
        {
            "pt": X[:, 0],
            "region": pd.Categorical.from_codes(codes, [f"r{7 * i % 40}" for i in range(40)]),
            "pdg": pd.Categorical(rng.choice([-13, 11, 211], len(X))),
        }
    )
    estimator.fit(table, X[:, 0] + 3 * np.sin(codes) + (table["pdg"] == 11))
    model = through_file(estimator, tmp_path)
    assert model.chain.forms[0].categories.size
    assert_close(model.predict(table[["pdg", "pt", "region"]]), estimator.predict(table))
    plain = table.astype({"region": object, "pdg": int})
    assert_close(model.predict(plain), estimator.predict(table))


def test_a_lone_leaf_a_stump_and_a_deep_chain(tmp_path):
    def chain(depth, number):
        size = 2 * depth + 1
        left = [node + 1 if node % 2 == 0 and node < size - 1 else -1 for node in range(size)]
        return {
            "id": number,
            "left_children": left,
            "right_children": [child + (child > 0) for child in left],
            "parents": [2**31 - 1] + [(node - 1) // 2 * 2 for node in range(1, size)],
            "split_indices": [0] * size,
            "split_conditions": [node / 8 - 1.5 for node in range(size)],
            "default_left": [0] * size,
            "split_type": [0] * size,
            "tree_param": tree["tree_param"] | {"num_nodes": str(size)},
        } | dict.fromkeys(("base_weights", "loss_changes", "sum_hessian"), [1.0] * size)

    fitted = xgb("binary", n_estimators=3, base_score=0.2).fit(X, TARGETS["binary"])
    document = json.loads(fitted.get_booster().save_raw("json"))
    trees = document["learner"]["gradient_booster"]["model"]["trees"]
    for number, (tree, depth) in enumerate(zip(trees, (0, 1, 12), strict=True)):
        tree.update(chain(depth, number))
    (path := tmp_path / "odd.json").write_text(json.dumps(document))
    margins = xgboost.Booster(model_file=path).inplace_predict(X, predict_type="margin")
    assert len(set(margins)) == 13
    assert_close(hepmva.load(path).chain.forms[0].margins(X)[:, 0], margins)


def test_an_estimator_saves_with_its_classes_names_and_marker(tmp_path):
    table = pd.DataFrame(np.nan_to_num(X, nan=-999), columns=["a", "b", "c", "jet pt"])
    marked = xgb("binary", missing=-999).fit(table, TARGETS["binary"])
    hepmva.save(marked, tmp_path / "marked.mva")
    assert_close(hepmva.load(tmp_path / "marked.mva").predict(table), own_score(marked, table))
    named = lgb("binary").fit(table, np.array(["ggf", "vbf"])[TARGETS["binary"]])
    hepmva.save(named, tmp_path / "named.mva")
    model = hepmva.load(tmp_path / "named.mva")
    assert model.classes == ["ggf", "vbf"]
    assert_close(model.predict(table.to_numpy()), own_score(named, table))


@pytest.mark.parametrize(
    ("estimator", "named"),
    [
        (xgboost.XGBRegressor(booster="gblinear", n_estimators=2, n_jobs=1), "gblinear"),
        (xgb("binary", objective="binary:hinge"), "binary:hinge"),
        (xgb("binary", objective="binary:logitraw"), "no class probabilities"),
        (lgb("value", linear_tree=True), "linear trees"),
        (lgb("value", reg_sqrt=True), "regression sqrt"),
    ],
)
def test_what_no_forest_expresses_is_refused_by_name(estimator, named):
    with pytest.raises(hepmva.HepmvaError, match="not fitted"):
        foreign_form(estimator)
    with pytest.raises(hepmva.HepmvaError, match=re.escape(named)):
        foreign_form(estimator.fit(X, TARGETS["binary"]))


@given(st.floats(width=32, allow_nan=False, allow_infinity=False))
def test_a_threshold_is_the_last_double_that_rounds_below_the_cut(cut):
    threshold = last_below(cut)
    with np.errstate(over="ignore"):
        assert np.float32(threshold) < cut <= np.float32(np.nextafter(threshold, np.inf))
