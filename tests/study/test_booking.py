"""Variable lists, transforms, categories, guests and cuts, each through a whole study."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.neighbors import KNeighborsClassifier
from toy_studies import labelled

import hepmva
from hepmva import HepmvaError, Study
from hepmva.data import write_table
from hepmva.expressions import parse


@pytest.fixture(autouse=True)
def without_drawing(monkeypatch):
    monkeypatch.setattr("hepmva.report.write_report", lambda results, folder: None)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(1)
    table = labelled(1500, eta=random.uniform(-2, 2, 1500), z=random.normal(size=1500))
    table["z"][::7] = -999
    return table | {"w": np.where(table["kind"], 1e-7, 2e-6)}


def study_of(table, methods, **more):
    settings = {"variables": ["x", "r := 2 * y", "z"], "folds": 2, "weight": "w"} | more
    return Study(table=table, target="kind", methods=methods, **settings)


def test_saved_models_repeat_the_scores_and_so_does_the_written_study(table, tmp_path):
    write_table(tmp_path / "t.parquet", table)
    categories = [
        {"cut": "abs(eta) < 1", "method": "qda", "variables": ["z", "x"]},
        {"tmva": "Fisher", "options": "!H:VarTransform=G"},
    ]
    methods = {
        "fisher": {},
        "short": {"method": "fisher", "variables": "r"},
        "turned": {"method": "qda", "variables": ["z", "x"], "transforms": ["flatten", "pca"]},
        "split": {"categories": categories},
    }
    result = hepmva.train(study_of(tmp_path / "t.parquet", methods), tmp_path / "out")
    again = Study.load(tmp_path / "out" / "study.toml").run()
    for name in methods:
        scores = hepmva.load(tmp_path / "out" / f"{name}.mva").predict(table)
        assert np.array_equal(scores, result.scores[f"score_{name}"])
        assert np.array_equal(scores, again.scores[f"score_{name}"])
    figures = result.figures
    assert figures["methods"]["short"]["auc"] < 0.56 < 0.7 < figures["methods"]["turned"]["auc"]
    assert figures["methods"]["split"]["ignored_options"] == ["!H"]
    assert list(figures["variables"]) == ["x", "r", "z"]
    assert result.outcome.methods[0].fits[0].estimator.n_features_in_ == 3


def test_categories_keep_the_class_balance_of_the_whole_study(table):
    sorted_apart = table | {"eta": table["eta"] + table["kind"]}
    parts = [{"cut": "eta > 0.5", "method": "fisher"}, {"method": "fisher"}]
    result = study_of(sorted_apart, {"split": {"categories": parts, "variables": "r"}}).run()
    inside = sorted_apart["eta"] > 0.5
    for rows in (inside, ~inside):
        share = table["kind"][rows].mean()
        assert result.scores["score_split"][rows].mean() == pytest.approx(share, abs=0.02)


def test_a_cut_method_gives_its_selection_with_unseen_physical_yields(table):
    result = study_of(table, {"rgs": {"n_points": 300, "variables": ["z", "r", "x"]}}).run()
    selection, scores = result.figures["methods"]["rgs"]["selection"], result.scores
    background, signal = result.outcome.methods[0].fits[0].estimator.expected_yields
    assert signal / background == pytest.approx(0.05, rel=0.15)
    for fold, one in enumerate(selection["folds"]):
        passing, rows = parse(one["expression"]).evaluate(table, 1500) > 0, scores["fold"] == fold
        assert np.array_equal(passing[rows], scores["selected_rgs"][rows])
        assert one["signal"] == pytest.approx(750e-7 * passing[rows & (table["kind"] == 1)].mean())
    kept = table["w"][scores["selected_rgs"] & (table["kind"] == 0)].sum()
    assert selection["all_folds"]["background"] == pytest.approx(kept)
    assert selection["expression"] == selection["folds"][0]["expression"]


def test_guests_are_judged_on_the_same_folds_and_saved_where_they_convert(table, tmp_path):
    xgboost = pytest.importorskip("xgboost")
    signed = table | {"w": table["w"] * np.where(np.arange(1500) % 11, 1, -1)}
    methods = {
        "xgb": xgboost.XGBClassifier(n_estimators=10, max_depth=2),
        "near": {"method": KNeighborsClassifier(50), "variables": "x"},
        "ours": hepmva.FisherDiscriminant(),
    }
    (tmp_path / "near.mva").write_text("from an earlier run")
    result = hepmva.train(study_of(signed, methods, threads=1), tmp_path)
    figures = result.figures["methods"]
    assert all(one["auc"] > 0.7 for one in figures.values())
    assert [figures[name]["saved"] for name in methods] == [True, False, True]
    assert sorted(path.stem for path in tmp_path.glob("*.mva")) == ["ours", "xgb"]
    assert "Judged only" in str(result)
    assert any("negative weights" in note for note in figures["xgb"]["notes"])
    scores = hepmva.load(tmp_path / "xgb.mva").predict(signed)
    assert np.array_equal(scores, result.scores["score_xgb"])


def test_a_study_without_a_target_finds_components_and_clusters(tmp_path):
    blobs = labelled(300, labels=(0, 1, 2))
    kinds = blobs.pop("kind")
    blobs = {"x": blobs["x"] + 30 * kinds, "y": blobs["y"] + 30 * (kinds == 1)}
    assert list(Study(table=blobs).run().models) == ["pca", "kmeans", "agglomerative"]
    methods = {"pca": {}, "agglomerative": {"n_clusters": 3}, "pct": {"max_leaf_nodes": 3}}
    result = hepmva.train(Study(table=blobs, methods=methods), tmp_path)
    for name in ("agglomerative", "pct"):
        assert len(set(zip(result.scores[f"score_{name}"], kinds, strict=True))) == 3
        assert result.figures["methods"][name]["cluster_shares"] == pytest.approx([1 / 3] * 3)
    variances = np.linalg.eigvalsh(np.corrcoef(blobs["x"], blobs["y"]))[::-1]
    ratios = result.figures["methods"]["pca"]["explained_variance_ratio"]
    assert ratios == pytest.approx(variances / 2)
    titles = {picture.title for part in result.results.sections for picture in part.pictures}
    assert {"pca: Scree plot", "pca: projection", "agglomerative: Dendrogram"} <= titles
    hepmva.apply(tmp_path / "pca.mva", blobs, tmp_path / "applied.parquet")
    applied = pq.read_table(tmp_path / "applied.parquet")["score_PC2"]
    assert np.array_equal(applied, result.scores["score_pca_PC2"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": {"fisher": {"transforms": "gausianise"}}}, "Did you mean 'gaussianise'"),
        ({"methods": {"fisher": {"transform": "pca"}}}, "Did you mean 'transforms'"),
        ({"methods": {"b": {"tmva": "BDT", "options": "Shrinkage=0,1"}}}, "'Shrinkage=0.1'"),
        ({"methods": ["BDT:NTress=3"]}, "methods.BDT.*Did you mean 'NTrees'"),
        ({"methods": {"b": {"tmva": "BDT", "NTrees": 3}}}, "'NTrees' has no place"),
        ({"methods": {"bdt": {"options": "NTrees=3"}}}, "Add its type"),
        ({"methods": {"c": {"categories": [{"cut": "x > 0"}]}}}, "a cut and a method"),
        ({"methods": {"c": {"categories": [{"method": "fihser"}]}}}, "Did you mean 'fisher'"),
        ({"methods": ["mlp"], "transforms": "pca", "decorrelate": "m"}, "cannot follow transforms"),
        ({"methods": {"k": KNeighborsClassifier}}, "not its class"),
        ({"methods": [hepmva.KMeans()]}, "KMeans cannot do classification"),
        ({"task": "unsupervised", "folds": 3}, "folds has no place"),
    ],
)
def test_a_bad_booking_is_refused_before_any_file_is_opened(settings, message):
    with pytest.raises(HepmvaError, match=message):
        Study(signal="absent.root", background="absent too.root", **settings).run()


def test_a_method_chooses_among_the_variables_of_the_study(table):
    with pytest.raises(HepmvaError, match="'eta', which is not among the study's variables"):
        study_of(table, {"fisher": {"variables": ["x", "eta"]}}).run()


def test_a_booking_can_be_calibrated_and_a_bdt_can_follow_transforms(tmp_path):
    random = np.random.default_rng(0)
    label = random.integers(2, size=4000)
    x = random.normal(label, 1)  # Three near copies make naive Bayes far too sure.
    table = {f"x{k}": x + random.normal(0, 0.05, len(x)) for k in range(3)} | {"label": label}
    methods = {
        "likelihood": {},
        "mended": {"method": "likelihood", "calibrate": True},
        "bdt": {"n_estimators": 5, "transforms": "decorrelate"},
    }
    result = hepmva.train(hepmva.Study(table=table, target="label", methods=methods), tmp_path)
    truth = 1 / (1 + np.exp(0.5 - x))
    assert np.std(result.scores["score_mended"] - truth) < 0.04
    assert np.std(result.scores["score_likelihood"] - truth) > 0.1
    assert "calibrate = true" in (tmp_path / "study.toml").read_text()
    with pytest.raises(hepmva.HepmvaError, match="not a cut's"):
        hepmva.Study(table=table, target="label", methods={"rgs": {"calibrate": True}}).run()
