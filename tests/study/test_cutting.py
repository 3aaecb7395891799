import json

import numpy as np
import pytest
import uproot
from pyhf_fit import pyhf_significance
from toy_studies import gaussian, labelled, two_samples, write_root

import hepmva
from hepmva import HepmvaError, Study, metrics

CUT = "x > -1"


def simulated(n, shift, seed, scale):
    random = np.random.default_rng(seed + 10)
    w = scale * random.choice([1, -1], n, p=[0.9, 0.1])
    table = gaussian(n, shift, seed, event=np.arange(n) + seed * 10**6, w=w)
    return table | {"x_up": table["x"] + 0.2, "w_up": w * (1 + 0.1 * np.tanh(table["y"]))}


def shifted(table):
    """The same events as in the varied branch, in another order."""
    return {name: values[::-1].copy() for name, values in (table | {"x": table["x_up"]}).items()}


@pytest.fixture
def files(tmp_path):
    tables = {"sig": simulated(1500, 0.5, 1, 0.01), "bkg": simulated(2500, -0.5, 2, 0.1)}
    for name, table in tables.items():
        write_root(tmp_path / f"{name}.root", nominal=table, up=shifted(table))
        write_root(tmp_path / f"{name}_up.root", nominal=shifted(table))
    samples = [
        {"name": name, "class": kind, "files": tmp_path / f"{name}.root", "tree": "nominal"}
        for name, kind in (("sig", "signal"), ("bkg", "background"))
    ]
    keys = {"variables": ["x", "y"], "weight": "w", "cut": CUT, "methods": ["fisher"]}
    return tables, {"samples": samples, **keys}


def written(result, tmp_path):
    for name, write in result.results.files.items():
        write(tmp_path / name)
    with uproot.open(tmp_path / "templates.root") as file:
        histograms = {name: file[name] for name in file.keys(cycle=False)}
    return histograms, json.loads((tmp_path / "workspace.json").read_text())


def test_every_kind_of_variation_is_scored_by_its_events_own_fold(files, tmp_path):
    tables, keys = files
    variations = {
        "suffix": {"up": {"columns": "up"}, "samples": "background"},
        "pair": {"up": {"columns": {"x": "x_up"}}},
        "tree": {"up": {"tree": "up"}},
        "file": {"up": {"files": "{stem}_up.root"}},
        "weight": {"up": {"weight": "w_up"}, "down": {"factor": "w / w_up"}},
        "norm": {"up": 1.1, "samples": "sig"},
    }
    overtrained = {"tree": {"max_depth": 9, "min_samples_leaf": 5}}  # A wrong fold would show.
    study = Study(**keys | {"methods": overtrained}, templates={"variations": variations})
    result = study.run()
    histograms, workspace = written(result, tmp_path)
    edges, table = result.figures["templates"]["edges"], tables["bkg"]

    def expected(x, w):
        rows = table[x] > -1
        score = result.models["tree"].predict(table | {"x": table[x]})
        return np.histogram(score[rows], edges, weights=w[rows])[0]

    w, w_up = table["w"], table["w_up"]
    truths = {"": ("x", w), "_weightUp": ("x", w_up), "_weightDown": ("x", w**2 / w_up)}
    truths |= {f"_{name}Up": ("x_up", w) for name in ("pair", "tree", "file")}
    for ending, truth in (truths | {"_suffixUp": ("x_up", w_up)}).items():
        assert histograms[f"bkg{ending}"].values() == pytest.approx(expected(*truth))
    assert histograms["bkg"].variances() == pytest.approx(expected("x", w**2))
    assert (histograms["bkg"].values() ** 2 / histograms["bkg"].variances()).min() >= 10
    assert histograms["sig_normUp"].values() == pytest.approx(1.1 * histograms["sig"].values())
    assert not {"bkg_normUp", "sig_suffixUp", "data_obs"} & set(histograms)
    figures = result.figures["templates"]
    assert figures["workspace_significance"] == pytest.approx(pyhf_significance(workspace), 1e-3)
    assert figures["significance"] < figures["significance_without_variations"]


def coarse(n, labels):
    table = labelled(n, labels)
    return {"x": np.round(table["x"]), "y": np.sign(table["y"]), "kind": table["kind"]}


@pytest.mark.parametrize(
    "keys",
    [
        two_samples(600),
        two_samples(600, holdout=0.5),
        {"table": labelled(900), "target": "kind", "test": labelled(600, seed=1)},
        {"table": labelled(900, ("a", "b", "c")), "target": "kind", "signal_class": "c"},
        {"table": coarse(900, (0, 1)), "target": "kind"},
        {"table": coarse(900, (0, 1)), "target": "kind", "holdout": 0.5},
        two_samples(600, variables=["x", "y"], transforms="decorrelate"),
    ],
    ids=["keyless", "holdout", "test", "classes", "random", "random holdout", "transformed"],
)
def test_templates_hold_the_studys_own_scores(keys):
    edges = [0, 0.31, 0.63, 1]
    result = Study(**keys, methods=["linear"], templates={"edges": edges}, selection={}).run()
    outcome, samples = result.outcome, result.figures["templates"]["samples"]
    scores = outcome.methods[0].scores
    scores = scores if scores.ndim == 1 else scores[:, outcome.signal]
    expected = 0
    for number in range(len(outcome.classes)):
        rows = (outcome.y == number) & (outcome.folds >= 0)
        scale = np.sum(outcome.y == number) / rows.sum() if "holdout" in keys else 1
        expected += scale * np.histogram(scores[rows], edges)[0]
    assert len(samples) == len(outcome.classes)
    assert np.sum([one["yields"] for one in samples.values()], axis=0) == pytest.approx(expected)
    point = result.figures["selection"]["linear"]["signal_efficiency"]["70%"]
    assert point["signal_efficiency"] == pytest.approx(0.7, abs=0.05)


def test_a_parameterised_study_is_binned_at_one_hypothesis():
    signal = gaussian(800, 0.5, 1, event=np.arange(800), mass=np.tile([100.0, 200.0], 400))
    keys = {"signal": signal, "background": gaussian(500, -0.5, 2, event=np.arange(500))}
    keys |= {"variables": ["x", "y"], "hypothesis": "mass", "methods": ["fisher"]}
    with pytest.raises(HepmvaError, match="signal's values: 100, 200"):
        Study(**keys, templates={}).run()
    result = Study(**keys, templates={"hypothesis": 200}).run()
    figures = result.figures["templates"]
    score = result.models["fisher"].at(200).predict(keys["background"])
    expected = np.histogram(score, figures["edges"])[0]
    assert figures["samples"]["background"]["yields"] == expected.tolist()
    assert sum(figures["samples"]["signal"]["yields"]) == 400


def test_a_study_writes_its_cuts_and_templates_and_can_be_rerun(files, tmp_path):
    selection = {"background_efficiency": 0.1, "systematic": 0.2}
    templates = {"variations": {"jes": {"up": {"columns": {"x": "x_up"}}, "down": 0.9}}}
    result = hepmva.train(
        Study(**files[1], selection=selection, templates=templates), tmp_path / "o"
    )
    cuts = result.figures["selection"]["fisher"]
    point = cuts["background_efficiency"]["10%"]
    s, b = point["signal"], point["background"]
    assert point["background_efficiency"] == pytest.approx(0.1, abs=0.01)
    assert point["ams"] == pytest.approx(metrics.asimov_z(s, b + 10))
    error = np.hypot(0.2 * b, point["background_error"])
    assert point["z_with_errors"] == pytest.approx(metrics.asimov_z(s, b, error))
    assert cuts["best_cut"]["z_with_errors"]["significance"] > point["z_with_errors"]
    assert {"templates.root", "workspace.json"} < {one.name for one in (tmp_path / "o").iterdir()}
    again = Study.load(tmp_path / "o" / "study.toml")
    assert (again.selection, again.templates) == (result.study.selection, result.study.templates)


@pytest.mark.parametrize(
    ("shift", "more", "message"),
    [
        ({"tree": "up"}, {"event": False}, "needs an event key"),
        ({"tree": "up"}, {"event": "Entry$"}, "needs an event key"),
        ({"tree": "upp"}, {}, "variation 'v' of sample 'sig'.*upp"),
        ({"files": "{stem}_down.root"}, {}, "No file matches"),
        ({"weight": "w_upp"}, {}, "Did you mean 'w_up'"),
        ({"columns": "down"}, {}, "changes nothing"),
        ({"columns": {"w_up": "x_up"}}, {}, "No variable, cut or weight"),
        ({"factor": "1e308 * 1e308 * w"}, {}, "not a finite number"),
        ({}, {}, "changes nothing"),
        (1.1, {"templates": {"method": "fischer"}}, "Did you mean 'fisher'"),
        (1.1, {"templates": {"variations": {"v": {"up": 2, "samples": "bgk"}}}}, "mean 'bkg'"),
        (1.1, {"templates": {"edges": [0, 1, 0.5]}}, "must rise"),
        (1.1, {"selection": {"signal_efficiency": 90}}, "0.9 for 90%"),
        (1.1, {"selection": {"systematic": 10}}, "0.1 for 10%"),
        (1.1, {"task": "unsupervised", "methods": ["pca"]}, "needs a classification"),
    ],
)
def test_refusals(files, shift, more, message):
    with pytest.raises(HepmvaError, match=message):
        Study(**files[1] | {"templates": {"variations": {"v": {"up": shift}}}} | more).run()
