import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_studies import register_toys

from hepmva import HepmvaError, Study
from hepmva.methods.registry import METHODS
from hepmva.study.booking import build_estimators, with_defaults
from hepmva.study.file import study_text

FILES = {"signal": "no-such-signal.root", "background": "no-such-background.root"}
SAMPLES = '[[samples]]\nclass = "s"\nfiles = "s.root"\n[[samples]]\nclass = "b"\nfiles = "b.root"\n'


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"varaibles": ["x"]}, "no key 'varaibles'. Did you mean 'variables'"),
        ({"samples": [{"file": "a.root"}]}, "samples #1: There is no key 'file'.*'files'"),
        ({"samples": [{"files": "a", "folds": 3}]}, "'folds' is a key of the whole study"),
        ({"samples": [{"class": "c"}]}, "either files or"),
        ({"samples": [{"files": "a", "scale": 0}]}, "0 is no scale"),
        ({"samples": [{"files": "a", "scale": {"cross_section": 1}}]}, "'luminosity' is required"),
        ({"samples": [{"files": "a", "class": "Signal"}]}, "'Signal' and 'signal' are nearly"),
        ({"methods": ["fischer"]}, "no method 'fischer'. Did you mean 'fisher'"),
        ({"methods": {"fisher": {"Shrinkage": 0.1}}}, "methods.fisher.*Did you mean 'shrinkage'"),
        ({"methods": {"fisher": {"shrinkage": "0,1"}}}, "'shrinkage' parameter.*'0,1'"),
        ({"methods": {"fisher": {"n_jobs": 2}}}, "Use its key 'threads'"),
        ({"methods": {"fisher": {"folds": 2}}}, "'folds' is a key of the whole study"),
        ({"methods": ["fisher", "fisher"]}, "booked twice"),
        ({"methods": {"../up": {"method": "fisher"}}}, "cannot name a method"),
        ({"folds": 1}, "folds is 1"),
        ({"folds": True}, "folds is True"),
        ({"holdout": 30}, "holdout is 30"),
        ({"holdout": 0.3, "folds": 3}, "Keep one way to test"),
        ({"fold_expression": "event"}, "needs folds"),
        ({"balance": "off"}, "'equal' or 'none'"),
        ({"cut": " "}, "empty"),
        ({"event": True}, "no column"),
        ({"target": "y"}, "Keep one of the two"),
        ({"task": "regression"}, "mix two tasks"),
        ({"background": None}, "Add a sample of another class"),
        ({"signal": None, "background": None}, "nothing to train on"),
        ({"signal": None, "background": None, "table": "t.csv", "methods": "bdt"}, "--target"),
    ],
)
def test_bad_settings_are_refused_before_any_file_is_opened(settings, message):
    with pytest.raises(HepmvaError, match=message):
        Study(**FILES | settings).run()


def test_shorthands_and_samples_are_one_schema():
    samples = [{"class": name, "files": [file]} for name, file in FILES.items()]
    assert Study(**FILES).samples == Study(samples=samples).samples


def test_a_method_is_booked_twice_under_two_names():
    methods = {"fisher": {}, "shrunk": {"method": "fisher", "shrinkage": 0.5}}
    estimators = build_estimators(Study(**FILES, methods=methods), "classification")
    assert [estimator.shrinkage for estimator in estimators.values()] == [None, 0.5]


def test_the_seed_none_and_members_reach_the_estimators(monkeypatch):
    register_toys(monkeypatch)
    member = {"method": "fisher", "shrinkage": "None", "n_components": 1}
    methods = {"spy": {"estimator": member}, "own": {"method": "spy", "random_state": 3}}
    spy, own = build_estimators(Study(**FILES, seed=7, methods=methods), "classification").values()
    assert (spy.random_state, own.random_state) == (7, 3)
    assert (spy.estimator.shrinkage, spy.estimator.n_components) == (None, 1)


def test_a_new_way_of_testing_replaces_the_old():
    study = Study(**FILES, folds=3, fold_expression="event").replace(holdout=0.2)
    assert (study.folds, study.fold_expression, study.holdout) == (None, None, 0.2)
    assert study.replace(folds=4).holdout is None


def test_paths_start_from_the_study_file(tmp_path):
    (tmp_path / "study.toml").write_text(
        'signal = "mc/s.root:tree"\n[[samples]]\nclass = "b"\n'
        'files = ["root://host//b.root", "/data/b.root"]\nfriends = [":extra", "f.root"]\n'
    )
    background, signal = Study.load(tmp_path / "study.toml").samples
    assert signal.files == [f"{tmp_path}/mc/s.root:tree"]
    assert background.files == ["root://host//b.root", "/data/b.root"]
    assert background.friends == [":extra", f"{tmp_path}/f.root"]


def test_a_study_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "a.toml").write_text(SAMPLES)
    (tmp_path / "b.toml").write_bytes(SAMPLES.replace("\n", "\r\n").encode("utf-8-sig"))
    assert Study.load(tmp_path / "a.toml").samples == Study.load(tmp_path / "b.toml").samples


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SAMPLES.encode("utf-16"), "not UTF-8"),
        (b"holdout = 0,3\n", "not valid TOML.*line 1.*decimals"),
        (b"x = " + b"[" * 5000, "too deeply"),
        (b"#" * 2**23, "larger than 4 MB"),
        (b"", "nothing to train on"),
    ],
    ids=["utf-16", "comma", "deep", "large", "empty"],
)
def test_a_bad_study_file_is_named(tmp_path, content, message):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(HepmvaError, match=f"bad.toml.*{message}"):
        Study.load(tmp_path / "bad.toml")


texts = st.text(min_size=1).filter(str.strip)


@given(title=texts, variables=st.lists(texts, max_size=9), name=texts, explained=st.booleans())
def test_any_study_survives_its_file(title, variables, name, explained):
    scale = {"cross_section": 1e-7, "luminosity": 3, "sum_of_weights": "Runs/sum"}
    study = Study(
        title=title,
        variables=variables,
        missing={name: [-1, -2.5]},
        event=False,
        samples=[{"class": 1, "name": name, "files": name, "scale": scale}],
        background="b.root",
        methods={"a.b": {"method": "fisher", "list": [1, [2]], "table": {name: 1}}},
    )
    text = study_text(study, title, explained=explained, left_out={name: title})
    assert Study(**tomllib.loads(text)).__dict__ == study.__dict__


@pytest.mark.parametrize(
    ("name", "task"),
    [
        (name, task)
        for name, method in METHODS.items()
        for task in ("classification", "regression")
        if getattr(method, task)
    ],
)
def test_every_methods_default_options_survive_the_study_file(name, task):
    study = Study(table="t.csv", target="y", methods=name)
    first = build_estimators(study, task)[name]
    complete = study.replace(methods={name: with_defaults(study.methods[name], first)})
    second = build_estimators(Study(**tomllib.loads(study_text(complete, ""))), task)[name]
    np.testing.assert_equal(second.get_params(), first.get_params())
