import awkward as ak
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_studies import gaussian, labelled, prepared, register_toys, two_samples

from hepmva import HepmvaError, Model
from hepmva.study.fitting import train_method
from hepmva.study.scheduling import rounds


@pytest.fixture(autouse=True)
def toys(monkeypatch):
    register_toys(monkeypatch)


def assert_whole(groups, folds):
    assert len(set(zip(groups.tolist(), folds.tolist(), strict=True))) == len(set(groups.tolist()))


def rows_of(table, rows):
    return {name: column[rows] for name, column in table.items()}


@pytest.mark.parametrize("testing", [{"folds": 3}, {"holdout": 0.3}])
def test_a_model_sees_only_its_training_rows_and_balances_those(testing):
    random = np.random.default_rng(0)
    table = labelled(600, (0, 0, 1), event=np.arange(600) // 2, w=random.normal(1, 1, 600) * 1e-6)
    study = prepared(table=table, target="kind", weight="w", methods="spy", **testing)
    trained, chain = train_method("spy", study)
    for fold, fit in enumerate(trained.fits):
        seen, training = fit.estimator.events_, study.data.folds != fold
        np.testing.assert_array_equal(seen.groups, table["event"][training])
        assert not np.isin(table["event"][~training], seen.groups).any()
        np.testing.assert_array_equal(np.sign(seen.weights), np.sign(table["w"][training]))
        background, signal = np.bincount(seen.y, seen.weights)
        assert signal == pytest.approx(background, rel=1e-6)
    assert chain.priors == pytest.approx((0.5, 0.5))
    np.testing.assert_array_equal(study.data.weights, table["w"])


def test_without_balance_the_weights_are_as_given():
    study = prepared(table=labelled(600, (0, 0, 1)), target="kind", balance="none", methods="spy")
    trained, chain = train_method("spy", study)
    assert set(trained.fits[0].estimator.events_.weights) == {1}
    assert chain.priors == pytest.approx((2 / 3, 1 / 3), abs=1e-3)


def test_labels_and_weights_of_a_fold_do_not_reach_its_model():
    table = labelled(event=np.arange(400), w=np.ones(400))
    before = prepared(table=table, target="kind", weight="w")
    tested = before.data.folds == 0
    changed = {"kind": np.where(tested, 1 - table["kind"], table["kind"]), "w": 1.0 + 9 * tested}
    after = prepared(table=table | changed, target="kind", weight="w")
    first, second = (train_method("fisher", study)[0].scores for study in (before, after))
    np.testing.assert_array_equal(first[tested], second[tested])
    assert not np.allclose(first[~tested], second[~tested])


@pytest.mark.parametrize("settings", [{"weight": "w * 2^-30"}, {"weight": "w", "threads": 3}])
def test_neither_the_scale_of_weights_nor_threads_change_a_score(settings):
    table = labelled(w=np.random.default_rng(1).normal(1, 0.7, 400))
    first, second = (
        train_method("fisher", prepared(table=table, target="kind", **one))[0].scores
        for one in ({"weight": "w", "threads": 1}, settings)
    )
    np.testing.assert_array_equal(first, second)


def test_large_even_event_numbers_stay_exact_and_fill_every_fold():
    event = np.uint64(2**64 - 2) - 2 * np.arange(400, dtype=np.uint64)
    study = prepared(table=labelled(evt=event), target="kind", folds=4)
    np.testing.assert_array_equal(study.row_labels["evt"], event)
    np.testing.assert_array_equal(study.data.keys, event)
    assert np.bincount(study.data.folds).min() > 70


def test_event_numbers_may_repeat_across_samples():
    numbers = {"event": np.arange(300)}
    data = prepared(**two_samples(300, numbers, numbers)).data
    np.testing.assert_array_equal(data.folds[:300], data.folds[300:])
    assert (data.key_name, data.warnings) == ("event", [])


def test_an_event_number_that_was_never_filled_is_no_key():
    settings = two_samples(300, {"event": np.zeros(300, int)}, {"event": np.arange(300)})
    study = prepared(**settings)
    assert study.study.event is False
    assert "constant in sample 'signal'" in study.data.warnings[0]
    assert np.bincount(study.data.folds[:300]).min() > 30
    assert study.data.variables == ["x", "y"]
    with pytest.raises(HepmvaError, match="constant in sample 'signal'"):
        prepared(**settings, event="event")


def test_a_few_events_with_many_rows_each_stay_whole():
    table = labelled(event=np.arange(400) // 25)
    data = prepared(table=table, target="kind", folds=2).data
    assert_whole(table["event"], data.folds)
    assert "takes only 16 values" in data.warnings[0]


def test_a_target_named_event_is_no_key():
    table = labelled()
    table["event"] = table.pop("kind")
    data = prepared(table=table, target="event").data
    assert (data.key_name, data.warnings) == (None, [])


@pytest.mark.parametrize("n_copies", [2, 10])
def test_without_a_key_copies_share_a_fold(n_copies):
    original = np.tile(np.arange(1000), n_copies)
    study = prepared(table=rows_of(labelled(1000), original), target="kind")
    assert not study.deal.at_random
    assert_whole(original, study.data.folds)


def test_copies_with_their_own_event_numbers_are_reported():
    table = rows_of(labelled(200), np.tile(np.arange(200), 2)) | {"event": np.arange(400)}
    assert "exact copy in another fold" in prepared(table=table, target="kind").data.warnings[0]


def test_terascale_copies_share_a_fold(public_data):
    table = public_data / "hzz4l" / "terascale" / "hzz4l_valid.csv.gz"
    data = prepared(table=table, target="target").data
    patterns = np.unique(data.X, axis=0, return_inverse=True)[1]
    assert patterns.max() < len(patterns) - 100
    assert_whole(patterns, data.folds)


def test_coarse_inputs_are_dealt_at_random_and_refitted():
    table = labelled(600)
    table |= {"x": table["x"] > 0.5, "y": np.where(table["y"] > 0, "up", "down")}
    study, reseeded = (prepared(table=table, target="kind", seed=seed) for seed in (0, 1))
    patterns = study.data.X @ [1, 2]
    assert len(set(zip(patterns, study.data.folds, strict=True))) == 4 * 5
    assert (study.data.folds != reseeded.data.folds).any()
    trained, chain = train_method("fisher", study)
    assert (len(trained.fits), len(chain.forms)) == (5, 1)
    np.testing.assert_allclose(Model(chain).predict(table), trained.scores, atol=0.06)


@pytest.mark.parametrize("keyed", [True, False])
def test_objects_of_one_event_share_a_fold_and_are_scored_alike_later(keyed):
    random = np.random.default_rng(0)
    counts = random.integers(0, 4, 300)
    jets = {name: ak.unflatten(column, counts) for name, column in labelled(counts.sum()).items()}
    table = jets | ({"event": np.arange(300)} if keyed else {})
    study = prepared(table=table, target="kind", variables=["x", "y"], cut="y > -1")
    entries, objects = study.row_labels["entry"], study.row_labels["object"]
    assert_whole(entries, study.data.folds)
    trained, chain = train_method("fisher", study)
    np.testing.assert_array_equal(Model(chain).predict(table)[entries, objects], trained.scores)


def test_the_fold_expression_decides():
    table = labelled(event=np.arange(400) * 7 // 2)
    settings = {"table": table, "target": "kind", "folds": 3}
    data = prepared(**settings, fold_expression="event % 3").data
    np.testing.assert_array_equal(data.folds, table["event"] % 3)
    with pytest.raises(HepmvaError, match="fold 2 is empty"):
        prepared(**settings, fold_expression="event % 2")


def test_a_fold_expression_that_splits_events_is_reported():
    table = labelled(event=np.arange(400) // 2)
    data = prepared(table=table, target="kind", folds=3, fold_expression="Entry$").data
    assert "same event key" in data.warnings[0]


def test_a_class_too_rare_to_train_on_is_named():
    table = labelled(labels=("a", "b"))
    table["kind"][5] = "c"
    with pytest.raises(HepmvaError, match="Class 'c' has 1 row"):
        prepared(table=table, target="kind")


@pytest.mark.parametrize("keyed", [True, False])
def test_events_of_the_test_sample_are_taken_out_of_the_training(keyed):
    table = labelled(**{"event": np.arange(400)} if keyed else {})
    training, test = rows_of(table, slice(300)), rows_of(table, slice(250, None))
    data = prepared(table=training, test=test, target="kind").data
    assert data.folds.tolist() == [-1] * 250 + [0] * 150
    assert data.samples[0].steps[-1].name == "not in the test sample"
    with pytest.raises(HepmvaError, match="Every training event"):
        prepared(table=training, test=table, target="kind")


def test_a_test_sample_may_number_its_events_anew():
    training, test = (labelled(seed=seed, event=np.arange(400)) for seed in (0, 1))
    assert len(prepared(table=training, test=test, target="kind").data.y) == 800


def test_a_file_sorted_by_class_fills_every_fold_with_both(public_data):
    data = prepared(table=public_data / "physics" / "magic04.data.gz", target="class").data
    assert data.classes == ("h", "g")
    shares = np.bincount(data.folds, data.y) / np.bincount(data.folds)
    np.testing.assert_allclose(shares, 12332 / 19020, atol=0.025)


def test_methods_are_told_the_categories_and_their_names():
    random = np.random.default_rng(2)
    more = {"channel": random.choice(["mm", "ee"], 400), "flavour": random.choice([11, 13], 400)}
    study = prepared(table=labelled(**more), target="kind", categorical="flavour", methods="spy")
    estimator = train_method("spy", study)[0].fits[0].estimator
    assert estimator.events_.categorical.tolist() == [False, False, True, True]
    assert estimator.events_.names == ("x", "y", "channel", "flavour")
    assert estimator.categories_ == {2: ("ee", "mm")}


def test_dropping_a_default_variable_keeps_the_saved_model_in_step():
    table = labelled(constant=np.ones(400)) | gaussian(400, seed=4)
    trained, chain = train_method("fisher", prepared(table=table, target="kind"))
    np.testing.assert_array_equal(Model(chain).predict(table), trained.scores)


@given(n_folds=st.integers(1, 9), n_threads=st.integers(1, 20), most=st.integers(0, 9))
def test_every_fold_runs_once_within_the_threads(n_folds, n_threads, most):
    whole, rest = rounds(range(n_folds), n_threads, most)
    assert [*whole, *rest] == list(range(n_folds))
    assert len(rest) < max(1, min(n_threads, most))
