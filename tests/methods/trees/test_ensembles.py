"""AdaBoost, bagging and forests against naive twins and scikit-learn."""

import numpy as np
import pytest
import uproot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import arff
from sklearn import ensemble, tree
from sklearn.model_selection import KFold, cross_val_predict

import hepmva
from hepmva.metrics import roc_auc


def sample(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4)).round(1)  # So few values that no threshold is lost to binning.
    return X, X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, 0.7, n)


@pytest.mark.parametrize("edges", [[0], [-0.5, 0.5]])
def test_discrete_adaboost_agrees_with_scikit_learn(edges):
    X, y = sample()
    y = np.digitize(y, edges)
    options = {"n_estimators": 10, "learning_rate": 1.0}
    ours = hepmva.AdaBoostClassifier(hepmva.DecisionTreeClassifier(max_depth=2), **options)
    twin = ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=2), **options)
    assert_allclose(ours.fit(X, y).estimator_weights_, twin.fit(X, y).estimator_weights_, atol=1e-4)
    for stage, expected in zip(ours.staged_predict(X), twin.staged_predict(X), strict=True):
        assert_array_equal(stage, expected)


def test_real_adaboost_follows_its_formula():
    X, y = sample()
    signs, log_odds = np.sign(y), np.zeros(len(y))
    for _ in range(5):
        stump = tree.DecisionTreeClassifier(max_depth=1).fit(
            X, signs, np.exp(-signs * log_odds / 2)
        )
        log_odds += np.diff(stump.predict_log_proba(X))[:, 0]
    ours = hepmva.AdaBoostClassifier(n_estimators=5, learning_rate=1, algorithm="real", max_depth=1)
    assert_allclose(ours.fit(X, signs).decision_function(X), log_odds, atol=1e-4)


def test_adaboost_r2_follows_its_formula():
    X, y = sample()
    weights, answers, says = np.ones(len(y)), [], []
    for _ in range(7):
        answers.append(tree.DecisionTreeRegressor(max_depth=2).fit(X, y, weights).predict(X))
        losses = np.abs(answers[-1] - y) / np.abs(answers[-1] - y).max()
        error = np.average(losses, weights=weights)
        says.append(np.log((1 - error) / error))
        weights *= (error / (1 - error)) ** (1 - losses)
    median = np.quantile(answers, 0.5, axis=0, weights=np.array(says), method="inverted_cdf")
    ours = hepmva.AdaBoostRegressor(
        n_estimators=7, learning_rate=1, max_depth=2, min_samples_leaf=1
    )
    assert_allclose(ours.fit(X, y).predict(X), median, atol=1e-4)
    assert_array_equal(list(ours.staged_predict(X))[-1], ours.predict(X))


def test_adaboost_keeps_its_auc_with_a_quarter_of_the_weights_negative():
    rng = np.random.default_rng(2)
    y, y_new = rng.choice([-1, 1], (2, 20_000))
    X, X_new = (rng.normal(0.3 * labels[:, None], 1, (20_000, 4)) for labels in (y, y_new))
    signs = rng.choice([-1, 1], len(X), p=[0.25, 0.75])
    clean, signed = (hepmva.AdaBoostClassifier().fit(X, y > 0, w) for w in (None, signs))
    aucs = [roc_auc(y_new > 0, model.decision_function(X_new)) for model in (clean, signed)]
    assert aucs[1] > aucs[0] - 0.01
    assert "negative weights" in signed.notes_[0]


@pytest.mark.parametrize("name", ["AdaBoostClassifier", "BaggingClassifier"])
def test_any_estimator_can_be_a_member(name, tmp_path):
    X, y = sample()
    model = getattr(hepmva, name)(hepmva.QuadraticDiscriminant(), n_estimators=5).fit(X, y > 0)
    assert model.score(X, y > 0) > 0.75
    assert_allclose(list(model.staged_predict_proba(X))[-1], model.predict_proba(X))
    hepmva.save(model, tmp_path / "model.mva")
    assert_array_equal(hepmva.load(tmp_path / "model.mva").predict(X), model.predict_proba(X)[:, 1])
    with pytest.raises(hepmva.HepmvaError, match="Give a classifier"):
        getattr(hepmva, name)(hepmva.LinearRegression()).fit(X, y > 0)


@pytest.mark.parametrize(
    "member", [hepmva.DecisionTreeClassifier(max_depth=3), hepmva.FisherDiscriminant()]
)
def test_a_majority_vote_counts_members(member):
    X, y = sample()
    model = hepmva.BaggingClassifier(member, 7, voting="majority").fit(X, y > 0)
    assert set(np.round(7 * model.predict_proba(X)[:, 1], 9)) == set(range(8))


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesClassifier"])
def test_forests_are_as_good_as_scikit_learns(name):
    (X, y), (X_new, y_new) = sample(3000), sample(10_000, seed=1)
    ours, twin = (getattr(m, name)(60, random_state=0).fit(X, y > 0) for m in (hepmva, ensemble))
    aucs = [roc_auc(y_new > 0, model.predict_proba(X_new)[:, 1]) for model in (ours, twin)]
    assert aucs[0] == pytest.approx(aucs[1], abs=0.006)


def test_out_of_bag_scores_are_honest_about_objects_of_one_event():
    (X, y), (X_new, y_new) = sample(), sample(10_000, seed=1)
    X, y, events = np.repeat(X, 3, axis=0), np.repeat(y, 3), np.repeat(np.arange(len(y)), 3)
    model = hepmva.RandomForestRegressor(200, oob_score=True).fit(X, y, groups=events)
    assert model.oob_score_ == pytest.approx(model.score(X_new, y_new), abs=0.04)
    assert model.score(X, y) > model.oob_score_ + 0.15
    model = hepmva.RandomForestClassifier(60, oob_score=True).fit(X, y > 0, groups=events)
    assert model.oob_score_ == pytest.approx(model.score(X_new, y_new > 0), abs=0.04)


def test_a_forest_with_categories_is_the_same_for_any_threads():
    X, y = sample()
    X[:, 1] = X[:, 1].round()
    one, three = (
        hepmva.RandomForestRegressor(9, categorical_features=[1], n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, 3)
    )
    assert len(one.form_.categories)
    assert_array_equal(one.predict(X), three.predict(X))


@pytest.mark.parametrize(("name", "n_targets", "peer"), [("wq", 14, 0.901), ("jura", 3, 0.596)])
def test_multi_target_forests_match_scikit_learn(public_data, name, n_targets, peer):
    table = np.array(arff.loadarff(public_data / f"multi-target/{name}.arff")[0].tolist(), float)
    X, Y = table[:, :-n_targets], table[:, -n_targets:]
    folds = KFold(10, shuffle=True, random_state=0)
    predicted = cross_val_predict(hepmva.RandomForestRegressor(), X, Y, cv=folds)
    assert np.sqrt(np.square(predicted - Y).mean(axis=0) / Y.var(axis=0)).mean() < 1.02 * peer


def test_calibration_beats_the_plain_sum(public_data):
    with uproot.open({public_data / "physics/charged_hadrons_100k.root": "s"}) as hadrons:
        columns = hadrons.arrays(["ecal", "hcal", "ho", "eta", "true"], library="np")
    truth, X = columns.pop("true"), np.column_stack(list(columns.values()))
    model = hepmva.GradientBoostingRegressor(150, loss="relative").fit(X[::2], truth[::2])
    before, after = (e / truth[1::2] for e in (X[1::2, :2].sum(axis=1), model.predict(X[1::2])))

    def resolution(response):
        low, middle, high = np.quantile(response, [0.16, 0.5, 0.84])
        return (high - low) / 2 / middle

    assert resolution(after) < 0.7 * resolution(before)
    assert after.mean() == pytest.approx(1, abs=0.01)
