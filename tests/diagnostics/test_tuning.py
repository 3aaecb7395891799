"""The search for options: from Python, and booked in a study."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_pinball_loss
from sklearn.tree import DecisionTreeClassifier
from toy_studies import labelled

import hepmva
from hepmva import HepmvaError, Study
from hepmva.data import write_table
from hepmva.diagnostics.tuning import estimator as tuning
from hepmva.diagnostics.tuning import search
from hepmva.diagnostics.tuning.estimator import Tuned
from hepmva.diagnostics.tuning.validation import Metric, run_trial, validation_folds
from hepmva.methods.events import Events
from hepmva.methods.registry import METHODS, estimator_class

NEIGHBOURS = {"n_neighbors": [1, 40]}
SHRINKAGE = {"shrinkage": {"low": 0.001, "high": 1.0, "log": True}}


def sample(n=400, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(n) % 2
    return random.normal(size=(n, 2)) + y[:, None], y, random.uniform(0.5, 1.5, n)


def events_of(X, y, weights, groups=None):
    return Events(X, y, weights, groups, y.max() + 1, np.zeros(X.shape[1], bool), ("a", "b"))


@pytest.fixture
def trials_run(monkeypatch):
    calls = []
    monkeypatch.setattr(tuning, "run_trial", lambda *it: calls.append(it) or run_trial(*it))
    return calls


def test_a_trial_is_a_plain_cross_validation():
    X, y, weights = sample()
    events = events_of(X, y, weights)
    folds, scores = validation_folds(events, 3, 0), np.empty(len(y))
    for held in (folds == fold for fold in range(3)):
        fisher = hepmva.FisherDiscriminant().fit(X[~held], y[~held], weights[~held])
        scores[held] = fisher.predict_proba(X[held])[:, 1]
    found = run_trial(hepmva.FisherDiscriminant(), events, folds, Metric("log_loss"))
    assert found.loss == pytest.approx(log_loss(y, scores, sample_weight=weights))


def test_a_class_of_one_event_stays_in_training_and_a_large_sample_needs_one_fold():
    X, y, weights = sample(90_000)
    assert set(validation_folds(events_of(X, y, weights), 3, 0)) == {-1, 0}
    y[7] = 2
    assert validation_folds(events_of(X, y, weights), 3, 0)[7] == -1


def test_copies_of_an_event_do_not_make_memorising_win():
    X, y, weights = (np.repeat(part, 6, axis=0) for part in sample(200))
    X += np.random.default_rng(1).normal(0, 1e-3, X.shape)
    tuned = Tuned(hepmva.KNeighborsClassifier(n_neighbors=1), {"n_neighbors": [200]}, n_trials=2)
    assert tuned.fit(X, y, weights).best_params_ == {}
    grouped = tuned.fit(X, y, weights, groups=np.arange(len(y)) // 6)
    assert grouped.best_params_ == {"n_neighbors": 200}
    by_hand = hepmva.KNeighborsClassifier(n_neighbors=200)
    by_hand.fit(X, y, weights, groups=np.arange(len(y)) // 6)
    assert_array_equal(grouped.predict_proba(X), by_hand.predict_proba(X))


def test_a_resumed_search_equals_an_unbroken_one(tmp_path, trials_run):
    tuned = Tuned(hepmva.FisherDiscriminant(), SHRINKAGE, n_trials=12, storage=tmp_path)
    clone(tuned).set_params(n_trials=5).fit(*sample())
    next(tmp_path.glob("*/*.json")).write_text("{cut off")
    tuned.fit(*sample())
    assert len(trials_run) == 13
    unbroken = clone(tuned).set_params(storage=None).fit(*sample())
    assert [one[:2] for one in tuned.trials_] == [one[:2] for one in unbroken.trials_]


@pytest.mark.parametrize("change", ["X", "y", "weights", "groups", "folds", "metric", "option"])
def test_trials_are_not_reused_after_a_change(change, tmp_path):
    X, y, weights = sample()
    tuned = Tuned(hepmva.KNeighborsClassifier(), NEIGHBOURS, n_trials=2, storage=tmp_path)
    tuned.fit(X, y, weights)
    X[3, 0] += change == "X"
    y[3] ^= change == "y"
    weights[3] += change == "weights"
    settings = {"folds": {"folds": 4}, "metric": {"metric": "auc"}}
    settings["option"] = {"estimator__weights": "distance"}
    tuned.set_params(**settings.get(change, {}))
    tuned.fit(X, y, weights, groups=np.arange(len(y)) // 2 if change == "groups" else None)
    assert not any(trial.resumed for trial in tuned.trials_)


def test_the_budget_ends_the_search_and_says_so():
    tuned = Tuned(hepmva.FisherDiscriminant(), time_budget=1e-9).fit(*sample())
    assert [trial.options for trial in tuned.trials_] == [{}]
    assert "ended the search after 1 of 40 trials" in tuned.notes_[1]


def test_a_quantile_is_judged_as_one():
    X, _, weights = sample()
    y = X[:, :1] ** 2
    metric = Tuned(hepmva.GradientBoostingRegressor(loss="quantile", quantile=0.9))._metric()
    events = Events(X, y, weights, None, 0, np.zeros(2, bool))
    width = np.sqrt(np.cov(y[:, 0], aweights=weights, bias=True))
    expected = mean_pinball_loss(y, X[:, 1], sample_weight=weights, alpha=0.9) / width
    assert metric(X[:, 1], events) == pytest.approx(expected)


def test_a_guest_behind_transforms_is_tuned_by_its_own_names():
    guest = hepmva.Transformed(tuning.as_estimator(DecisionTreeClassifier()), "decorrelate")
    X, y, weights = sample()
    tuned = Tuned(guest, {"max_depth": [2]}, n_trials=2).fit(X, np.array(["b", "s"])[y], weights)
    assert tuned.best_params_ == {"max_depth": 2}
    assert set(tuned.predict(X)) == {"b", "s"}


@pytest.mark.parametrize("name", [name for name in METHODS if name != "auto"])
def test_every_method_with_a_target_has_a_valid_space(name):
    for task in ("classification", "regression"):
        if getattr(METHODS[name], task):
            tuned = Tuned(estimator_class(name, task)())
            tuned.check_options()
            assert tuned.searched_space()


@pytest.mark.parametrize(
    ("booking", "message"),
    [
        ({"tune": "yes"}, "Give true"),
        ({"tune": {"trials": 3}}, "n_trials"),
        ({"tune": {"time_budget": -1}}, "time_budget"),
        ({"tune": {"metric": "squared_error"}}, "log_loss or auc"),
        ({"tune": {"space": {"shrinkge": [0.1]}}}, "'shrinkage'"),
        ({"tune": {"space": {"shrinkage": 0.1}}}, "list of choices"),
        ({"tune": {"space": {"shrinkage": {"low": 0, "high": 1, "log": True}}}}, "above 0"),
        ({"tune": {"space": {"shrinkage": {"low": 0.5, "high": 2}}}}, "Got 2.0"),
        ({"tune": True, "shrinkage": "None"}, "nothing to tune"),
        ({"tune": True, "method": "mlp", "decorrelate": "x"}, "sculpts most"),
    ],
)
def test_a_wrong_booking_is_named(booking, message):
    with pytest.raises(HepmvaError, match=message):
        Study(signal=labelled(), background=labelled(), methods={"fisher": booking}).run()


def test_a_missing_extra_gives_its_install_line(monkeypatch):
    monkeypatch.setattr(search, "find_spec", lambda name: None)
    with pytest.raises(HepmvaError, match=r"hepmva\[tune\]"):
        Tuned(hepmva.FisherDiscriminant()).fit(*sample())


def test_a_study_tunes_inside_each_fold_and_its_written_file_resumes(
    tmp_path, trials_run, monkeypatch
):
    monkeypatch.setattr("hepmva.report.write_report", lambda results, folder: None)
    table = labelled(600)
    write_table(tmp_path / "t.parquet", table)
    short = {"n_trials": 2, "time_budget": "None"}
    regions = [{"cut": "x > 0.5", "method": "qda"}, {"method": "fisher", "tune": False}]
    methods = {
        "knn": {"tune": short, "weights": "uniform", "transforms": "decorrelate"},
        "tree": {"tune": short | {"space": {"max_depth": ["None", 2]}}},
        "bump": {"tune": {"n_trials": 2}},
        "parts": {"tune": short, "categories": regions},
    }
    study = Study(table=tmp_path / "t.parquet", target="kind", methods=methods, folds=2)
    first = hepmva.train(study, tmp_path / "out")
    assert list(first.study.methods["knn"].tune.space) == ["n_neighbors"]
    assert max(len(events) for _, events, *_ in trials_run) < 350
    for name in methods:
        scores = hepmva.load(tmp_path / f"out/{name}.mva").predict(table)
        assert_array_equal(scores, first.scores[f"score_{name}"])
    trials_run.clear()
    second = hepmva.train(tmp_path / "out/study.toml", tmp_path / "out")
    assert not trials_run
    assert_array_equal(second.scores["score_knn"], first.scores["score_knn"])
    notes = json.loads((tmp_path / "out/results.json").read_text())["methods"]["bump"]["notes"]
    assert "Each of its 2 models makes its own choices" in notes[0]
