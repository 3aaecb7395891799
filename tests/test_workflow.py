import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score
from toy_studies import gaussian, labelled, register_toys, two_samples, write_root

import hepmva
from hepmva import HepmvaError, Study
from hepmva.data import write_table
from hepmva.study.apply import apply
from hepmva.workflow import init


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    register_toys(monkeypatch)
    monkeypatch.setattr("hepmva.report.write_report", lambda results, folder: None)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["signal", "background"]):
        random = np.random.default_rng(seed)
        events = gaussian(600, 0.5 - seed, seed + 5, w=random.uniform(1, 3, 600) * 1e-3)
        events["z"] = np.where(random.random(600) < 0.3, -999, random.normal(size=600))
        write_root(f"{name}.root", Events=events | {"evt": 2**53 + 1 + np.arange(600)})
    return {"signal": "signal.root", "background": "background.root", "methods": "fisher"}


def read(path):
    return {name: np.array(column) for name, column in pq.read_table(path).to_pydict().items()}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"event": False},
        {"event": False, "variables": ["r := x - y", "z"], "missing": -999},
        {"fold_expression": "evt >> 1", "folds": 3},
        {"holdout": 0.4},
    ],
    ids=str,
)
def test_apply_and_a_rerun_reproduce_the_scores(files, settings, monkeypatch):
    result = hepmva.train(Study(**files, weight="w", cut="y < 1.5", **settings), "out")
    scores = read("out/scores.parquet")
    for name in ("signal", "background"):
        apply("out/fisher.mva", f"{name}.root", "applied.parquet")
        rows = scores["sample"] == name
        applied = read("applied.parquet")["score"][scores["entry"][rows]]
        np.testing.assert_array_equal(applied, scores["score_fisher"][rows])
    auc = roc_auc_score(
        scores["class"] == "signal", scores["score_fisher"], sample_weight=scores["weight"]
    )
    figures = json.loads(Path("out/results.json").read_text())
    assert figures["methods"]["fisher"]["auc"] == result.figures["methods"]["fisher"]["auc"]
    assert figures["methods"]["fisher"]["auc"] == pytest.approx(auc, abs=1e-9)

    monkeypatch.chdir("out")
    hepmva.train("study.toml", "again")
    again = read("again/scores.parquet")
    np.testing.assert_equal(again | {"file": None}, scores | {"file": None})
    for name in ("study.toml", "fisher.mva"):
        assert Path("again", name).read_bytes() == Path(name).read_bytes(), name


def test_run_writes_nothing_and_prints_its_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = Study(**two_samples(methods="fisher", title="[bold]Mine\x1b[2J")).run()
    assert list(tmp_path.iterdir()) == []
    assert str(result).startswith("[bold]Mine [2J\n")
    assert f"{result.figures['methods']['fisher']['auc']:.2f}"[:3] in str(result)
    assert max(map(len, str(result).splitlines())) <= 100
    signal = result.models["fisher"].predict(two_samples()["signal"])
    np.testing.assert_array_equal(signal, result.scores["score_fisher"][:300])


def test_scores_name_their_classes_and_targets_and_keep_clashing_spectators():
    table = labelled(600, ("b", "c", "a"), weight=np.arange(600.0))
    scores = Study(table=table, target="kind", spectators="weight", methods="fisher").run().scores
    assert list(scores) == [
        *("sample", "file", "entry", "fold", "weight", "class", "input_weight"),
        *("score_fisher_a", "score_fisher_b", "score_fisher_c"),
    ]
    np.testing.assert_array_equal(scores["class"], table["kind"])
    table = gaussian(300, u=gaussian(300, seed=1)["x"])
    table["v"] = table["u"] / 10 + 3 * table["x"]
    scores = Study(table=table, target=["u", "v"], methods="many").run().scores
    np.testing.assert_allclose(scores["score_many_v"], scores["v"], atol=0.5)


def test_a_tiny_study_runs_although_a_fold_is_empty():
    result = Study(table=labelled(14), target="kind", folds=10, methods="fisher").run()
    assert len(set(result.scores["fold"])) < 10
    assert np.isfinite(result.scores["score_fisher"]).all()


def test_an_input_is_never_overwritten(tmp_path):
    write_table(tmp_path / "scores.parquet", labelled())
    before = (tmp_path / "scores.parquet").read_bytes()
    with pytest.raises(HepmvaError, match="is an input of the study"):
        hepmva.train(
            Study(table=tmp_path / "*.parquet", target="kind", methods="fisher"),
            tmp_path / "new" / "..",
        )
    assert (tmp_path / "scores.parquet").read_bytes() == before


def test_the_users_study_file_is_never_overwritten(files):
    text = init(Study(**files), ".").read_text()
    hepmva.train("study.toml", ".")
    with pytest.raises(HepmvaError, match="overwrite its own file"):
        hepmva.train(Study.load("study.toml").replace(folds=2), ".")
    with pytest.raises(HepmvaError, match="not a result of hepmva train"):
        hepmva.train(Study(**files), ".")
    with pytest.raises(HepmvaError, match="exists already"):
        init(Study(**files), "study.toml")
    assert Path("study.toml").read_text() == text
    assert Path("fisher.mva").exists()


def test_a_folder_that_cannot_be_written_is_refused_before_training(files, monkeypatch):
    monkeypatch.setattr("hepmva.workflow.prepare", lambda plan: pytest.fail("It trained."))
    with pytest.raises(HepmvaError, match="Cannot write into"):
        hepmva.train(Study(**files), "signal.root/out")


def test_a_failed_study_leaves_nothing_behind(files):
    with pytest.raises(HepmvaError, match="No row is left"):
        hepmva.train(Study(**files, cut="x > 99"), "out")
    assert not Path("out").exists()


def test_init_writes_a_file_that_gives_the_same_scores(files):
    study = Study(**files, weight="w")
    path = init(study, "plans/first.toml")
    assert "# Left out: w (is part of the weight)" in path.read_text()
    assert 'files = ["../signal.root"]' in path.read_text()
    first, second = (one.run().scores["score_fisher"] for one in (study, Study.load(path)))
    np.testing.assert_array_equal(first, second)


def test_boosting_learns_categories_and_gives_one_model_for_any_threads():
    random = np.random.default_rng(0)
    flavour, channel = random.choice([-211, -11, 13, 2212], 2000), random.choice(["a", "b"], 2000)
    is_signal = np.isin(flavour, [-211, 13]) ^ (channel == "a") ^ (random.random(2000) < 0.05)
    table = gaussian(2000, flavour=flavour, channel=channel, kind=is_signal)
    methods = {"bdt": {"n_estimators": 20, "learning_rate": 0.3, "subsample": 0.7}}
    study = Study(table=table, target="kind", categorical="flavour", methods=methods, folds=3)
    first, second = (study.replace(threads=threads).run() for threads in (1, 2))
    assert first.figures["methods"]["bdt"]["auc"] > 0.93
    np.testing.assert_array_equal(first.scores["score_bdt"], second.scores["score_bdt"])
    np.testing.assert_array_equal(first.models["bdt"].predict(table), first.scores["score_bdt"])


@pytest.mark.parametrize("name", ["templates.root", "workspace.json"])
def test_templates_replace_only_those_of_an_earlier_run(files, name):
    study = Study(**files, templates={})
    for _ in range(2):
        hepmva.train(study, "out")
    Path("own").mkdir()
    Path("own", name).write_text("mine")
    with pytest.raises(HepmvaError, match="would be overwritten"):
        hepmva.train(study, "own")
    assert Path("own", name).read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "cause"),
    [("seed = " + "1" * 5000, "digits"), ("a." * 12_000 + "b = 1", "nested")],
    ids=["long", "deep"],
)
def test_an_outsize_study_file_is_refused(tmp_path, text, cause):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(HepmvaError, match=cause):
        Study.load(tmp_path / "study.toml")
