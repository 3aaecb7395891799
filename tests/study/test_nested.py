"""Images, particle lists, mass hypotheses and adversaries in studies, from flags to `apply`."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
from methods.settings import QUICK
from numpy.testing import assert_allclose, assert_array_equal

import hepmva
from hepmva import HepmvaError, Study
from hepmva.methods.neural.engine import runtime

N = 900
SMALL = QUICK["MLPClassifier"]


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(0)
    label, counts = np.arange(N) % 2, rng.integers(0, 6, N)
    image = rng.exponential(size=(N, 3, 4))
    image[:, 1, 2] += 3 * label
    return {
        "event": np.arange(N),
        "label": label,
        "mass": rng.normal(label),
        "image": image,
        "flat": image.reshape(N, 12),
        "pt": ak.unflatten(rng.lognormal(np.repeat(2 * label, counts)), counts),
        "eta": ak.unflatten(rng.normal(size=counts.sum()), counts),
        "muon_pt": ak.unflatten(np.ones(N), 1),
    }


def applied(model, inputs, folder, **options):
    hepmva.apply(model, inputs, folder / "applied.parquet", **options)
    return pd.read_parquet(folder / "applied.parquet")


def test_images_and_lists_from_a_root_file_to_apply(events, tmp_path):
    with uproot.recreate(tmp_path / "in.root") as file:
        types = {"event": "i8", "label": "i8", "mass": "f8", "image": ("f8", (3, 4))}
        types |= {"pt": "var * float64", "eta": "var * float64"}
        types["image"] = np.dtype(types["image"])
        file.mktree("t", types).extend({name: events[name] for name in types})
    methods = {"cnn": SMALL | {"filters": [4]}, "deepsets": SMALL, "fisher": {}}
    variables = ["image", "log_pt := log(pt)", "abs(eta)", "mass"]
    study = Study(table=tmp_path / "in.root", target="label", variables=variables, methods=methods)
    n_programs = len(runtime.compile_seconds)
    result = study.replace(folds=3).run()
    assert len(runtime.compile_seconds) <= n_programs + 4  # Training and validating, twice.
    assert (result.study.images, result.study.max_particles) == (["image"], 8)
    assert list(result.figures["variables"]) == ["mass"]
    assert np.shape(result.results.picture("Input image").values) == (2, 3, 4)
    for name, model in result.models.items():
        assert result.figures["methods"][name]["auc"] > 0.93
        hepmva.save(model, tmp_path / "model.mva")
        found = applied(tmp_path / "model.mva", tmp_path / "in.root", tmp_path, rows_per_chunk=77)
        assert_array_equal(found["score"], result.scores[f"score_{name}"])
    with pytest.raises(HepmvaError, match=r"has shape \(4, 3\)"):
        model.predict(events | {"image": events["image"].transpose(0, 2, 1)})
    (tmp_path / "study.toml").write_text(result.outcome.settings)
    again = Study.load(tmp_path / "study.toml").replace(methods=["fisher"]).run()
    assert_array_equal(again.scores["score_fisher"], result.scores["score_fisher"])


def test_a_flat_image_with_its_shape_is_the_same_image(events):
    study = Study(table=events, target="label", event=False, methods=["fisher"])
    grid, flat = study.replace(images="image"), study.replace(images="flat", image_shape=[3, 4])
    assert_array_equal(grid.run().scores["score_fisher"], flat.run().scores["score_fisher"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"images": "imag"}, "Did you mean 'image'"),
        ({"images": "mass"}, "one value per event"),
        ({"images": "pt"}, "differs in size"),
        ({"images": "flat", "image_shape": [5, 5]}, "has 12 numbers"),
        ({"particles": ["pt", "mass"]}, "'mass' has one value"),
        ({"particles": ["pt", "muon_pt"]}, "different collections"),
        ({"variables": "mass", "methods": ["cnn"]}, "--image"),
        ({"variables": "mass", "methods": ["rnn"]}, "--particle"),
        ({"decorrelate": "mass"}, "No booked method"),
        ({"hypothesis": "mass", "event": False}, "needs an event key"),
        ({"hypothesis": "mX"}, "has no column 'mX'"),
        ({"variables": "mass", "decorrelate": "mass", "methods": ["mlp"]}, "both an input"),
    ],
)
def test_faults_are_explained(events, settings, message):
    with pytest.raises(HepmvaError, match=message):
        Study(**{"table": events, "target": "label", "methods": ["fisher"]} | settings).run()


def test_the_adversarys_variable_is_no_input(events):
    noise = np.random.default_rng(1).normal(size=(2, N))
    table = {name: events[name] for name in ("event", "label", "mass")}
    table |= {"tied": events["mass"] + 0.3 * noise[0], "free": events["label"] + noise[1]}
    methods = {"mlp": SMALL, "plain": SMALL | {"method": "mlp", "decorrelate": "None"}}
    result = Study(table=table, target="label", decorrelate="mass", folds=2, methods=methods).run()
    assert result.models["mlp"].variables == ["tied", "free"]
    background = pd.DataFrame(result.scores)[events["label"] == 0]
    assert background["score_plain"].corr(background["mass"]) > 0.4
    assert abs(background["score_mlp"].corr(background["mass"])) < 0.2


def test_a_parameterised_study_draws_for_the_background_and_is_applied_at_a_mass(tmp_path):
    rng = np.random.default_rng(2)
    tables = {mass: {"m": rng.normal(mass, 0.5, 600)} for mass in (2, 6)}
    tables[0] = {"m": rng.uniform(0, 8, 1200), "mX": np.zeros(1200)}
    for table in tables.values():
        table["event"] = np.arange(len(table["m"]))
    samples = [{"class": "signal", "table": tables[m], "hypothesis": m} for m in (2, 6)]
    samples.append({"class": "background", "table": tables[0]})
    result = Study(samples=samples, hypothesis="mX", folds=2, methods={"mlp": SMALL}).run()
    background = pd.DataFrame(result.scores)[1200:].reset_index()
    assert_allclose(background["hypothesis"].value_counts(normalize=True), 0.5, atol=0.05)
    assert 0.85 < result.figures["methods"]["mlp"]["auc"] < 0.93  # 1 would be a leak.
    hepmva.save(result.models["mlp"], tmp_path / "mlp.mva")
    for mass in (2, 6):
        found = applied(tmp_path / "mlp.mva", tables[0], tmp_path, hypothesis=mass)["score"]
        drawn = background["hypothesis"] == mass
        assert_array_equal(found[drawn], background["score_mlp"][drawn])
        assert tables[0]["m"][found.argmax()] == pytest.approx(mass, abs=0.6)
    with pytest.raises(HepmvaError, match="--hypothesis"):
        applied(tmp_path / "mlp.mva", tables[0], tmp_path)


def test_apply_writes_a_bayesian_networks_spread(events, tmp_path):
    table = {name: events[name] for name in ("event", "label", "mass")}
    methods = {"bnn": QUICK["BayesianMLPClassifier"]}
    result = Study(table=table, target="label", folds=2, methods=methods).run()
    found = applied(result.models["bnn"], table, tmp_path)
    assert_array_equal(found["score"], result.scores["score_bnn"])
    assert 0.005 < found["error"].median() < 0.06
