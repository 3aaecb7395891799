"""Studies that outgrow memory, played on small samples by lowering the limits."""

import awkward as ak
import numpy as np
import pytest
from toy_studies import gaussian, labelled, prepared, write_root

from hepmva import HepmvaError, Study, metrics
from hepmva.data import spill
from hepmva.methods import events
from hepmva.methods.excerpt import Excerpt
from hepmva.methods.neural.engine import solvers
from hepmva.methods.trees.boosting import streaming
from hepmva.methods.trees.engine import bin_inputs
from hepmva.study import dealing, gathering, memory, preparing, trainer
from hepmva.study.judging import drawn, inputs, judge
from hepmva.study.judging.totals import column_totals

BDT = {"n_estimators": 5, "max_depth": 3}


def in_memory_and_on_disk(monkeypatch, **settings):
    usual = Study(**settings).run()
    monkeypatch.setattr(gathering, "MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(spill, "BLOCK_BYTES", 8000)
    large = Study(**settings).run()
    assert spill.is_stored(large.outcome.X)
    assert not spill.is_stored(usual.outcome.X)
    np.testing.assert_array_equal(large.outcome.X, usual.outcome.X, strict=True)
    np.testing.assert_equal(dict(large.scores), dict(usual.scores))
    assert large.figures["samples"] == usual.figures["samples"]


def test_files_of_mixed_types_give_the_same_models_from_disk(tmp_path, monkeypatch):
    random, files = np.random.default_rng(0), []
    for number, dtype in enumerate(["f4", "f4", "f8", "f4"]):
        table = gaussian(600, 0.5 - number % 2, number, event=np.arange(600) + 600 * number)
        table["x"] = np.where(random.random(600) < 0.1, -999, table["x"]).astype(dtype)
        table |= {"n": random.integers(5, size=600), "w": random.choice([-1.0, 0, 2, 3], 600)}
        files.append(write_root(tmp_path / f"{number}.root", events=table))
    monkeypatch.setattr(trainer, "_FEWEST_ROWS_TO_SHARE", 0)
    monkeypatch.setattr(solvers, "_CHUNK_ROWS", 300)
    methods = {
        "bdt": BDT,
        "few": {"method": "bdt", "variables": ["n", "x"], **BDT},
        "fisher": {},
        "mlp": {"max_iter": 2, "hidden_layer_sizes": [4]},
        "qda": {},
    }
    settings = {"weight": "w", "cut": "y < 2", "categorical": ["n"], "folds": 2, "methods": methods}
    in_memory_and_on_disk(monkeypatch, signal=files[::2], background=files[1::2], **settings)


def test_text_and_a_regression_give_the_same_models_from_disk(monkeypatch):
    table = labelled(900, ("ee", "mumu"), same=np.ones(900))
    table["y"][::7] = np.nan
    in_memory_and_on_disk(monkeypatch, table=table, target="y", holdout=0.3, methods={"bdt": BDT})


def test_objects_may_outnumber_the_entries(monkeypatch):
    jets = {name: ak.unflatten(column, 4) for name, column in labelled(1200).items()}
    settings = {"variables": ["x", "y"], "weight": "y > -1", "folds": 2, "methods": ["fisher"]}
    in_memory_and_on_disk(monkeypatch, table=jets, target="kind", **settings)


def test_all_folds_and_boosted_methods_share_one_binning(monkeypatch):
    calls, find_edges = [], streaming.find_edges
    monkeypatch.setattr(streaming, "find_edges", lambda *a: calls.append(1) or find_edges(*a))
    monkeypatch.setattr(trainer, "_FEWEST_ROWS_TO_SHARE", 0)
    methods = {"bdt": BDT, "other": {"method": "bdt", "n_estimators": 2}}
    Study(table=labelled(), target="kind", folds=3, methods=methods).run()
    assert len(calls) == 1


@pytest.mark.parametrize("max_bins", [16, 1000])
def test_an_excerpt_is_binned_as_its_copy(monkeypatch, max_bins):
    monkeypatch.setattr(spill, "BLOCK_BYTES", 3000)
    X = np.random.default_rng(0).normal(size=(1500, 4)).astype(np.float32)
    X[::9, 0], X[:, 3] = np.nan, np.round(X[:, 3])
    rows, categorical = np.flatnonzero(X[:, 1] < 1), np.array([True, False])
    found = streaming.binned(Excerpt(X, rows, (3, 0)), categorical, max_bins, 2)
    np.testing.assert_equal(
        vars(found), vars(bin_inputs(X[rows][:, [3, 0]], categorical, max_bins))
    )


def test_each_chunk_of_an_epoch_samples_the_whole(monkeypatch):
    monkeypatch.setattr(solvers, "_CHUNK_ROWS", 10_000)
    order = solvers.shuffled(99_999, np.random.default_rng(0))
    np.testing.assert_array_equal(np.sort(order), np.arange(99_999))
    assert np.mean(order[:9000] < 20_000) == pytest.approx(0.2, abs=0.02)


def test_inner_folds_of_a_large_sample_keep_events_whole(monkeypatch):
    monkeypatch.setattr(events, "_MOST_ROWS_TO_SORT", 0)
    n, keys = 60_000, np.arange(60_000, dtype=np.uint64) // 2
    sample = events.Events(np.zeros((n, 1)), np.zeros(n, int), np.ones(n), keys, 0, np.zeros(1))
    folds = sample.inner_folds(4, seed=1)
    assert (folds[::2] == folds[1::2]).all()
    np.testing.assert_allclose(np.bincount(folds), n / 4, rtol=0.05)


@pytest.mark.parametrize("testing", [{"folds": 2}, {"holdout": 0.6}])
def test_figures_from_a_draw_agree_with_those_of_all_rows(monkeypatch, testing):
    random = np.random.default_rng(3)
    heavy = {"w": random.choice([-1.0, 1, 1, 1, 30], 40_000)}
    samples = {
        "signal": gaussian(900, 1, 1, w=np.ones(900)),
        "background": gaussian(40_000, **heavy),
    }
    result = Study(**samples, weight="w", methods=["fisher"], **testing).run()
    monkeypatch.setattr(drawn, "MOST_JUDGED", 10_000)
    monkeypatch.setattr(inputs, "_MOST_ROWS_FOR_SHAPES", 6000)
    whole, part = result.figures, judge(result.outcome).to_dict()
    assert "drawn by weight" in part["notes"][-1]
    assert part["classes"] == whole["classes"]
    for key in ("mean", "std", "min", "max"):
        assert part["variables"]["x"][key] == whole["variables"]["x"][key]
    ours, exact = part["methods"]["fisher"], whole["methods"]["fisher"]
    assert ours["auc"] == pytest.approx(exact["auc"], abs=0.002)
    assert ours["auc_error"] >= 0.98 * exact["auc_error"]
    assert ours["train_auc"] == pytest.approx(exact["train_auc"])
    assert not ours["overtraining"]["flagged"]
    for level, efficiency in exact["signal_efficiency"].items():
        allowed = 1e-6 if level == "1%" else 2 * ours["signal_efficiency_error"][level]
        assert ours["signal_efficiency"][level] == pytest.approx(efficiency, abs=allowed)
    judged = drawn.drawn_for_figures(result.outcome)
    sums = [np.bincount(one.y, one.weights * (one.folds >= 0)) for one in (judged, result.outcome)]
    np.testing.assert_allclose(*sums)


def test_a_large_regression_is_judged_on_a_draw(monkeypatch):
    result = Study(
        table=labelled(8000), target="x", baseline="y", folds=2, methods={"bdt": BDT}
    ).run()
    monkeypatch.setattr(drawn, "MOST_JUDGED", 4000)
    part = judge(result.outcome).to_dict()
    assert "drawn by weight" in part["notes"][-1]
    rmse = [figures["methods"]["bdt"]["rmse"] for figures in (part, result.figures)]
    assert rmse[0] == pytest.approx(rmse[1], rel=0.03)


def test_copies_in_other_folds_are_found_on_a_share_of_the_rows(monkeypatch):
    monkeypatch.setattr(dealing, "_MOST_COMPARED", 4000)
    table = {name: np.tile(column, 2) for name, column in labelled(10_000).items()}
    [warning] = prepared(table=table, target="kind", event="Entry$", folds=2).data.warnings
    assert "have an exact copy in another fold" in warning
    assert int(warning[:2]) == pytest.approx(50, abs=4)


def test_column_totals_follow_their_definitions():
    random = np.random.default_rng(0)
    x, weights = 1e9 + random.normal(size=500), random.normal(1, 1, 500)
    x[:3], chosen = [np.nan, np.inf, -np.inf], np.arange(500) < 400
    found, fixed = column_totals(np.column_stack([x, np.full(500, 0.1)]), weights, chosen)
    assert found[:4] == (1, 1, 1, 1)
    assert found.std == pytest.approx(metrics.weighted_std(x[3:400], weights[3:400]))
    assert (found.low, found.high, found.constant) == (x[3:400].min(), x[3:400].max(), False)
    assert (fixed.mean, fixed.std, fixed.constant) == (0.1, 0, True)


def test_what_cannot_fit_is_refused_before_reading(monkeypatch):
    table = labelled(1000, **{f"v{k}": np.random.default_rng(k).random(1000) for k in range(30)})
    monkeypatch.setattr(memory, "allowed_bytes", lambda: memory._BYTES_FOR_LIBRARIES + 100_000)
    assert len(prepared(table=table, target="kind", methods=["bdt", "fisher"]).matrix) == 1000
    with pytest.raises(HepmvaError, match="'qda', on 799 rows"):  # With a cut, after reading.
        prepared(table=table, target="kind", methods=["qda"], cut="Entry$ > 0")
    monkeypatch.delattr(preparing, "read_samples")
    with pytest.raises(HepmvaError, match=r"'qda', on 800 rows of 32 .* GB.* a plain bdt"):
        prepared(table=table, target="kind", methods=["bdt", "qda"])


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/slot/job", "slot/memory.max"), ("4:memory:/a", "memory/a/memory.limit_in_bytes")],
)
def test_a_cgroup_limits_the_memory(tmp_path, monkeypatch, line, file):
    (tmp_path / "cgroup").write_text(f"7:cpu:/other\n{line}\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("123456789\n")
    (tmp_path / "memory.max").write_text("max\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.allowed_bytes() == 123456789
