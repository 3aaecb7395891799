"""The method auto: its blend, its budget, and its way through a study and the exports."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from toy_studies import labelled

import hepmva
from hepmva import HepmvaError, Study
from hepmva.auto import contest, portfolio
from hepmva.auto.blending import Blender
from hepmva.deploy import Model
from hepmva.deploy.storage import estimator_chain
from hepmva.interop.cpp.running import find_compiler
from hepmva.methods.events import Events
from hepmva.methods.neural import extra

QUICK = ["linear", "qda", "extratrees"]


def sample(n=600, n_classes=2, seed=0):
    """The classes differ in their means and widths, so that qda is the right method."""
    random = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    return random.normal(y[:, None] / 2, 1 + y[:, None], (n, 3)).astype(np.float32), y


def events_of(y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    n_classes = y.max() + 1 if y.ndim == 1 else 0
    return Events(np.zeros((len(y), 1)), y, weights, None, n_classes, np.zeros(1, bool))


@pytest.mark.parametrize("signed", [False, True])
def test_independent_evidence_is_added_and_overconfidence_undone(signed):
    random = np.random.default_rng(0)
    y = (random.random(60_000) < 0.2).astype(int)
    first, second, noise = random.normal(size=(3, len(y)))
    first, second, prior = first + y - 0.5, second + y - 0.5, np.log(0.2 / 0.8)
    events = events_of(y, random.choice([-1.0, 1.0], len(y), p=[0.2 * signed, 1 - 0.2 * signed]))
    scores = [expit(prior + first), expit(prior + 2 * second), expit(prior + noise)]
    blender = Blender.of(events)
    weights = blender.weights(scores, events)
    assert_allclose(weights, [1, 0.5, 0], atol=0.05)
    assert np.abs(blender.scores(scores, weights) - expit(prior + first + second)).mean() < 0.005


def test_one_true_method_of_several_classes_is_left_as_it_is():
    random = np.random.default_rng(0)
    truth = softmax(random.normal([0, 1, 2], 1, (30_000, 3)), axis=1)
    events = events_of((random.random((len(truth), 1)) > truth.cumsum(axis=1)).sum(axis=1))
    blender = Blender.of(events)
    assert_allclose(blender.scores([truth], blender.weights([truth], events)), truth, atol=0.02)


def test_regressors_are_weighted_by_their_inverse_variance():
    random = np.random.default_rng(0)
    y = random.normal(100, 10, (30_000, 1))
    scores = [y[:, 0] + random.normal(0, width, len(y)) for width in (1e-3, 2e-3, 1e6)]
    events = events_of(y)
    assert_allclose(Blender.of(events).weights(scores, events), [0.8, 0.2, 0], atol=0.01)


def test_the_right_method_leads_and_a_loose_budget_changes_nothing():
    X, y = sample(6000)
    methods = ["linear", "qda", hepmva.ExtraTreesClassifier(5)]
    auto = hepmva.AutoClassifier(None, methods=methods, n_jobs=1).fit(X, y)
    assert (auto.leaderboard_[0].name, auto.leaderboard_[0].n_models) == ("qda", 5)
    assert auto.leaderboard_[-1].n_models == 1
    timed = hepmva.AutoClassifier(1e6, methods=methods, n_jobs=2).fit(X, y)
    assert not timed.cut_short_
    assert_array_equal(timed.predict_proba(X), auto.predict_proba(X))


@pytest.mark.parametrize(("n", "budget"), [(500, 2), (20_000, 10), (20_000, 60), (200_000, 30)])
def test_the_budget_is_kept_on_a_simulated_clock(n, budget, monkeypatch):
    now, fit = [0.0], contest.fitted_copy
    costs = {"SVC": lambda n: 0.1 + 2e-7 * n**1.7, "MLPClassifier": lambda n: 1 + 1e-4 * n}

    def charged(estimator, events, n_jobs):
        cost = costs.get(type(estimator).__name__, lambda n: 1e-4 * n)
        now[0] += 1e-6 if "Logistic" in repr(estimator) else cost(len(events))
        return fit(hepmva.FisherDiscriminant(), events.take(slice(0, None, 7)), 1)

    monkeypatch.setattr(contest, "working_time", lambda: now[0])
    monkeypatch.setattr(contest, "fitted_copy", charged)
    auto = hepmva.AutoClassifier(budget, n_jobs=1).fit(*sample(n))
    assert 0.25 * budget < now[0] <= budget
    assert auto.cut_short_
    assert f"time_budget of {budget} s cut the search short" in auto.notes_[1]


def test_no_time_at_all_still_gives_a_model():
    X, y = sample()
    auto = hepmva.AutoClassifier(1e-9).fit(X, y)
    assert [row.name for row in auto.leaderboard_ if row.n_models] == ["linear"]
    assert auto.score(X, y) > 0.55


def test_without_jax_the_networks_are_left_out(monkeypatch):
    monkeypatch.setattr(extra, "find_spec", lambda name: None)
    auto = hepmva.AutoRegressor(1e-9).fit(*sample())
    assert {row.name.split()[0] for row in auto.leaderboard_} == {*portfolio.FAMILIES} - {
        "mlp",
        "qda",
    }
    assert 'pip install "hepmva[nn]"' in auto.notes_[-1]
    with pytest.raises(HepmvaError, match=r"hepmva\[nn\]"):
        hepmva.AutoRegressor(methods=["mlp"]).fit(*sample())


def test_a_method_that_fails_is_listed_and_a_rare_class_is_kept():
    X, y = sample(n_classes=2)
    y[5] = 2
    auto = hepmva.AutoClassifier(None, methods=["linear", "bump"]).fit(X, y)
    assert "3 classes" in auto.leaderboard_[-1].remark
    assert auto.predict_proba(X).shape == (len(X), 3)


@pytest.mark.parametrize(
    ("methods", "message"),
    [([], "empty"), (["bdtt"], "'bdt'"), (["auto"], "other"), ([hepmva.SVR()], "no classifier")],
)
def test_wrong_methods_are_named(methods, message):
    with pytest.raises(HepmvaError, match=message):
        hepmva.AutoClassifier(methods=methods).check_options()


@pytest.mark.parametrize(
    ("kind", "n_classes"), [("Classifier", 2), ("Classifier", 3), ("Regressor", 3)]
)
def test_the_blend_exports(kind, n_classes, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = sample(300, n_classes)
    methods = ["svm", getattr(hepmva, f"ExtraTrees{kind}")(5, max_depth=4)]
    auto = getattr(hepmva, f"Auto{kind}")(None, methods=methods, inner_folds=2).fit(X, y)
    model = Model(estimator_chain(auto))
    model.export(tmp_path / "m.onnx", precision="float32")
    [score] = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["score"], {"X": X})
    assert_allclose(score, model.predict(X), atol=1e-5)
    if n_classes == 2 and find_compiler():
        model.export(tmp_path / "m.h")  # It compiles the header, and compares the scores.


def test_in_a_study_each_fold_has_its_own_blend(tmp_path, monkeypatch):
    monkeypatch.setattr("hepmva.report.write_report", lambda results, folder: None)
    table = labelled(600)
    methods = {"auto": {"methods": QUICK, "inner_folds": 2, "time_budget": 1e6}}
    result = hepmva.train(Study(table=table, target="kind", methods=methods, folds=2), tmp_path)
    assert_array_equal(
        hepmva.load(tmp_path / "auto.mva").predict(table), result.scores["score_auto"]
    )
    [section] = [one for one in result.results.sections if one.title == "Method auto"]
    assert {"auto: Leaderboard", "auto: The blend"} <= {one.title for one in section.pictures}
    assert "Each of its 2 models" in section.notes[0]
