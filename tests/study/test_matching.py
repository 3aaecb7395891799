import re
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from matplotlib.figure import Figure
from toy_studies import gaussian, labelled, write_root

from hepmva import HepmvaError, Study
from hepmva.report import draw

PAGE = Path(__file__).parents[2] / "docs" / "data-and-simulation.md"


def events(n, seed, is_signal=False, **more):
    random = np.random.default_rng(seed + 100)
    mass = random.normal(5, 0.2, n) if is_signal else random.uniform(0, 10, n)
    return gaussian(n, 1.0 if is_signal else -0.5, seed, mass=mass, **more)


def study(data, signal_weight=0.02, **keys):
    return Study(
        signal=events(1500, 1, True, w=np.full(1500, signal_weight), truth=np.ones(1500)),
        background=events(4000, 2, w=np.full(4000, 0.25), truth=np.zeros(4000)),
        variables=["x", "y"],
        spectators=["mass", "truth"],
        weight="w",
        **{"methods": ["fisher"], **keys},
        data=data,
    )


def joined(*tables):
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def everything_told(result, folder):
    told = {"results": result.results.to_json(), "study": result.outcome.settings}
    told["results"] = re.sub(r'"\w+_seconds": .*', "", told["results"])
    for name, write in result.results.files.items():
        write(folder / name)
    told["workspace"] = (folder / "workspace.json").read_text()
    with uproot.open(folder / "templates.root") as file:
        told["histograms"] = {name: one.values().tolist() for name, one in file.items()}
    sections = [one for one in result.results.sections if one.title.startswith(("Data", "Templ"))]
    assert len(sections) == 2
    with np.printoptions(threshold=10**6):
        return told | {"sections": repr(sections)}


@pytest.mark.parametrize("region", [{}, {"signal_region": "abs(mass - 5) < 1"}])
def test_nothing_depends_on_the_data_in_the_blinded_region(region, tmp_path):
    peak = {"x": np.linspace(2, 90, 300), "y": np.full(300, -2.0), "mass": np.full(300, 5.0)}
    told = [
        everything_told(
            study({"table": table, "normalise": True, **region}, templates={}).run(), tmp_path
        )
        for table in (events(1000, 3), joined(peak, events(1000, 3)))
    ]
    assert told[0] == told[1]
    assert "data_obs;1" not in told[0]["histograms"]


def test_the_region_widens_until_a_strong_signal_cannot_be_seen_outside():
    weak, strong = (
        study({"table": events(1000, 3)}, weight).run().figures["data"]["signal_region"]
        for weight in (0.002, 0.2)
    )
    assert weak["signal"] == pytest.approx(0.9 * 3, rel=0.01)
    assert strong["threshold"] < weak["threshold"]
    assert strong["significance_outside"] < 1
    narrow = study({"table": events(1000, 3), "signal_region": "abs(mass - 5) < 0.05"}, 0.2).run()
    assert "Widen signal_region" in str(narrow.results.verdict)


def test_unblinded_data_are_scored_as_the_saved_model_scores_them():
    data = events(1000, 3)
    keys = {"table": data, "blind": False, "cut": "mass > 1", "bins": {"score_tree": [9, 0, 1]}}
    result = study(keys, methods=["tree"], templates={}).run()
    score = result.models["tree"].predict(data)[data["mass"] > 1]
    figures = result.figures
    observed = figures["data"]["columns"]["score_tree"]["observed"]
    assert observed == np.bincount((score * 9).astype(int).clip(max=8), minlength=9).tolist()
    expected = np.histogram(score, figures["templates"]["edges"])[0]
    assert figures["templates"]["observed"] == expected.tolist()
    region = figures["data"]["signal_region"]
    assert region["observed"] == np.sum(score >= region["threshold"])


@pytest.mark.parametrize("testing", [{}, {"holdout": 0.5}])
def test_the_verdict_names_what_differs(testing):
    def verdict(table, **keys):
        result = study({"table": table, **keys}, **testing).run()
        [finding] = [one for one in result.results.verdict if "the data have" in one.text]
        return finding.level, result.figures["data"]["mismatched"]

    data = events(1000, 3)
    assert verdict(data) == ("good", [])
    assert verdict(data | {"mass": data["mass"] ** 2 / 10}) == ("warning", ["mass"])
    assert verdict(data | {"mass": np.where(data["x"] > -3, np.nan, 1)}) == ("warning", ["mass"])
    assert verdict(events(1500, 3)) == ("warning", [])
    assert verdict(events(1500, 3), normalise=True) == ("good", [])


def test_one_object_in_the_region_blinds_its_event():
    def jets(n, shift, seed):
        return {"x": ak.unflatten(gaussian(2 * n, shift, seed)["x"], 2)}

    data = {"x": ak.Array([[0.0, 5.0], [0.1, -1.0], [], [0.2]])}
    keys = {"table": data, "signal_region": "x > 3"}
    result = Study(
        signal=jets(200, 1, 1),
        background=jets(200, 0, 2),
        variables="x",
        methods="fisher",
        data=keys,
    ).run()
    assert result.figures["data"]["outside"]["observed"] == 3


@pytest.mark.parametrize(
    ("keys", "scores"),
    [
        ({"target": "y", "methods": "linear"}, ["score_linear"]),
        ({"methods": "pca"}, ["score_pca_PC1", "score_pca_PC2"]),
        ({"target": "kind", "signal_class": "c", "methods": "linear"}, ["score_linear_a"]),
    ],
)
def test_other_tasks_and_text_columns(keys, scores):
    def table(n, seed):
        return labelled(n, ("a", "b", "c"), seed, side=np.resize(np.array(["l", "r"], object), n))

    variables = ["x", "side"] if keys.get("target") == "y" else ["x", "y"]
    data = {"table": {name: x for name, x in table(300, 1).items() if name != "kind"}}
    keys |= {"variables": variables, "spectators": "side"}
    result = Study(table=table(900, 0), **keys, data=data | {"blind": False}).run()
    columns = result.figures["data"]["columns"]
    assert set(scores) < set(columns)
    assert columns["side"]["observed"] == [150, 150]
    assert columns["side"]["expected"] == [450, 450]
    picture = result.results.picture("Data and simulation: side")
    _, ratio_panel = draw(picture, Figure().add_subplot()).child_axes
    assert [text.get_text() for text in ratio_panel.get_xticklabels()] == ["l", "r"]


def test_paths_start_from_the_study_file(tmp_path):
    for name, table in {"s": events(200, 1, True), "b": events(200, 2), "d": events(70, 3)}.items():
        write_root(tmp_path / f"{name}.root", events=table)
    text = 'signal = "s.root"\nbackground = "b.root"\nmethods = "fisher"\n'
    (tmp_path / "s.toml").write_text(f'{text}[data]\nfiles = "d*.root"\nblind = false\n')
    result = Study.load(tmp_path / "s.toml").run()
    assert sum(result.figures["data"]["columns"]["x"]["observed"]) == 70
    assert str(tmp_path / "d*.root") in result.outcome.settings


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"table": {"x": np.zeros(3)}}, "no column 'y'"),
        ({"signal_region": "truth > 0"}, "no column 'truth'"),
        ({"bins": {"mas": [5, 0, 1]}}, "Did you mean 'mass'"),
        ({"bins": {"mass": [5, 1, 0]}}, "the low end"),
        ({"weight": "w"}, "each event counts once"),
        ({"blind": "mass > 3"}, "blind"),
        ({"table": None}, "either files"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(HepmvaError, match=message):
        study({"table": events(10, 3)} | keys).run()


def test_classes_with_no_signal_are_not_unblinded_by_default():
    keys = {"table": labelled(300, ("a", "b", "c")), "target": "kind", "methods": "linear"}
    with pytest.raises(HepmvaError, match="cannot be blinded"):
        Study(**keys, data={"table": gaussian(10)}).run()


def test_the_documented_study_finds_the_higgs_peak(public_data, tmp_path):
    (tmp_path / "cms-open-2e2mu").symlink_to(public_data / "hzz4l" / "cms-open-2e2mu")
    text, unblinding = re.findall(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)[:2]
    figures = []
    for content in (text, text.partition("[data]")[0] + unblinding):
        (tmp_path / "study.toml").write_text(content)
        figures.append(Study.load(tmp_path / "study.toml").run().figures["data"])
    blinded, unblinded = (one["columns"]["Higgs_mass"] for one in figures)
    peak = np.searchsorted(blinded["edges"], 125) - 1
    assert blinded["observed"][peak] <= 2
    assert unblinded["observed"][peak - 1 : peak + 2] == [1, 5, 2]
    assert figures[0]["mismatched"] == []
    region = figures[1]["signal_region"]
    assert region["observed"] == 5
    assert region["significance"] == pytest.approx(2.0, abs=0.1)
