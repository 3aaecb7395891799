import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import pytest
from toy_studies import gaussian, labelled, write_root

import hepmva
from hepmva import HepmvaError, Study, tasks
from hepmva.cli import main
from hepmva.data import open_sources, write_table
from hepmva.jets.tables import JetSettings, write_jets
from hepmva.methods.trees.boosting.cluster import ClusterBooster
from hepmva.study import scheduling

METHODS = {"bdt": {"n_estimators": 8, "max_depth": 3, "subsample": 0.8}, "fisher": {}}


@pytest.fixture
def sent(monkeypatch):
    """The name of the function of each task that goes to the cluster."""
    names, send = [], tasks.Work.send

    def noting(work, item):
        names.append(work.call.args[0].__name__)
        return send(work, item)

    monkeypatch.setattr(tasks.Work, "send", noting)
    return names


def study(**settings):
    table = labelled(1500, w=np.random.default_rng(1).normal(1, 0.7, 1500))
    usual = {"table": table, "target": "kind", "weight": "w", "folds": 3, "methods": METHODS}
    return Study(**usual | settings)


def assert_same_scores(first, second):
    np.testing.assert_equal(dict(first.scores), dict(second.scores))


def test_folds_trials_and_subsets_give_the_local_results(cluster, sent):
    tuning = {
        "n_trials": 11,
        "time_budget": 600,
        "space": {"shrinkage": {"low": 0, "high": 0.9}},
    }
    methods = METHODS | {"tuned": {"method": "fisher", "tune": tuning}}
    asked = study(methods=methods, importance={"ablation": True})
    here, there = asked.run(), asked.run(client=cluster.client)
    assert_same_scores(here, there)
    assert (
        here.figures["methods"]["bdt"]["importance"]
        == there.figures["methods"]["bdt"]["importance"]
    )
    first, second = (one.outcome.methods[2].fits[1].estimator.trials_ for one in (here, there))
    assert [trial[:2] for trial in first] == [trial[:2] for trial in second]
    assert (sent.count("_train"), sent.count("_trial")) == (6, 33)
    assert sent.count("_job_scores") >= 9


def test_a_large_sample_is_boosted_in_shards_and_its_floats_stay(cluster, sent, monkeypatch):
    calls, ask = [], ClusterBooster._ask
    monkeypatch.setattr(ClusterBooster, "_ask", lambda *it: calls.append(it) or ask(*it))
    monkeypatch.setattr(scheduling, "BYTES_TO_SHARD", 1)
    asked = study(methods={"bdt": METHODS["bdt"]}, folds=2)
    assert_same_scores(asked.run(), asked.replace(scheduler=cluster.address).run())
    assert calls
    assert not sent


def test_apply_and_jets_write_what_they_do_here(cluster, sent, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = study(methods="fisher").run().models["fisher"]
    for number, n_events in enumerate([300, 0, 50, 120, 7, 90]):
        random = np.random.default_rng(number)
        momenta = ak.unflatten(random.normal(0, 30, (4 * n_events, 3)), np.full(n_events, 4))
        lists = {f"P_p{axis}": momenta[..., place] for place, axis in enumerate("xyz")}
        lists["P_E"] = np.sqrt(ak.sum(momenta**2, axis=-1) + 1)
        write_root(f"in{number}.root", Events=gaussian(n_events, seed=number, **lists))
    for name, client in {"here": None, "there": cluster.address}.items():
        hepmva.apply(model, "in*.root", f"{name}/all.parquet", client=client, rows_per_chunk=64)
        hepmva.apply(model, "in*.root", name + "/{stem}.parquet", client=client)
        write_jets("in[02].root", f"{name}/jets.parquet", JetSettings(n_pixels=0), client=client)
    written = sorted((tmp_path / "here").iterdir())
    assert len(written) == 8
    for path in written:
        tables = (pq.read_table(folder / path.name) for folder in (path.parent, tmp_path / "there"))
        np.testing.assert_equal(*(table.to_pydict() for table in tables))
    assert sent == ["_all_parts"] * 11 + ["_part"] * 2


def test_a_worker_names_the_file_that_it_cannot_read(cluster, tmp_path):
    model = study(methods="fisher").run().models["fisher"]
    paths = [write_root(tmp_path / f"in{n}.root", Events=gaussian(50, seed=n)) for n in range(6)]
    sources = open_sources(paths)
    paths[4].write_bytes(b"root")
    with pytest.raises(HepmvaError, match=r"in4\.root"):
        hepmva.apply(model, sources, tmp_path / "out.root", client=cluster.client)
    assert not list(tmp_path.glob("*out*"))


def test_a_worker_that_is_killed_in_mid_training_changes_nothing(cluster, monkeypatch):
    asked, next_finished = study(folds=8), tasks._Flight.next_finished
    here, n_left = asked.run(), []

    def killing(flight):
        finished = next_finished(flight)
        if not n_left:
            cluster.kill_worker()
        n_left.append(len(flight))
        return finished

    monkeypatch.setattr(tasks._Flight, "next_finished", killing)
    assert_same_scores(here, asked.run(client=cluster.client))
    assert n_left[0] == 15  # The folds of both methods were in flight.
    assert len(cluster.client.nthreads()) == 1


@pytest.mark.parametrize("command", ["train t.csv --target kind", "apply m.mva t.csv"])
def test_the_commands_take_a_scheduler(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_table("t.csv", labelled())
    hepmva.save(study(methods="fisher").run().models["fisher"], "m.mva")
    with pytest.raises(SystemExit, match="1"):
        main([*command.split(), "--out", "out.root", "--scheduler", "absent.json"])
    assert capsys.readouterr().err.startswith("Error: There is no scheduler file absent.json")
