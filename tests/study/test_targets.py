import numpy as np
import pytest
from toy_studies import gaussian, labelled, prepared, register_toys

from hepmva import HepmvaError
from hepmva.study.fitting import check_method, train_method

PAIRS = [
    *(("s", "b"), ("g", "h"), (1, 0), (1.0, -1.0), (True, False), ("yes", "no"), ("Y", "N")),
    *(("signal", "background"), ("Sig", "ttbar"), ("ttH", "bkg_ZZ"), ("signal", "not_signal")),
]


@pytest.fixture(autouse=True)
def toys(monkeypatch):
    register_toys(monkeypatch)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("pair", PAIRS, ids=str)
def test_the_signal_is_the_second_class_in_either_order(pair, step):
    table = labelled(labels=pair[::step])
    data = prepared(table=table, target="kind").data
    np.testing.assert_array_equal(data.y, table["kind"] == pair[0])
    assert (data.signal, data.warnings) == (1, [])


def test_an_unclear_signal_is_the_rarer_class_until_it_is_set():
    table = labelled(labels=("light", "b", "light"))
    guessed = prepared(table=table, target="kind").data
    chosen = prepared(table=table, target="kind", signal_class="light").data
    assert (guessed.classes, chosen.classes) == (("light", "b"), ("b", "light"))
    assert "signal_class" in guessed.warnings[0]
    assert chosen.warnings == []
    with pytest.raises(HepmvaError, match=r"not a class\. Did you mean 'light'"):
        prepared(table=table, target="kind", signal_class="lihgt")


@pytest.mark.parametrize("names", [("signal", "zz"), ("signal", "top", "zz")])
def test_the_order_of_samples_changes_no_score(names):
    samples = [{"class": name, "table": gaussian(300, n, n)} for n, name in enumerate(names)]
    (first, chain), (second, other) = (
        train_method("fisher", prepared(samples=ordered)) for ordered in (samples, samples[::-1])
    )
    assert chain.classes == other.classes
    np.testing.assert_allclose(first.scores[:300], second.scores[-300:], atol=1e-9)
    column = chain.classes.index("signal")
    of_signal = first.scores if len(names) == 2 else first.scores[:, column]
    assert of_signal[:300].mean() > 0.6 > 0.4 > of_signal[300:].mean()


@pytest.mark.parametrize(
    ("labels", "settings", "task"),
    [
        ((0, 1), {}, "classification"),
        ((1, 2, 10), {}, "classification"),
        (("a", "b", "c"), {}, "classification"),
        ((0.5, 1.5, 2.7), {}, "regression"),
        (range(50), {}, "regression"),
        ((1, 2, 10), {"task": "regression"}, "regression"),
        ((1, 2, 10), {"baseline": "x"}, "regression"),
        ((1, 2, 10), {"methods": ["one"]}, "regression"),
        (range(50), {"task": "classification"}, "classification"),
    ],
)
def test_the_task_follows_the_target_unless_it_is_set(labels, settings, task):
    table = labelled(1000, list(labels))
    assert prepared(table=table, target="kind", **{"methods": ["spy"]} | settings).data.task == task


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (np.linspace(0, 1, 400), {}, "call for regression.*'fisher' cannot do regression"),
        (np.linspace(0, 1, 400), {"task": "classification"}, "too many classes"),
        (("a", "b"), {"task": "regression", "methods": ["spy"]}, "holds text"),
        (("a",), {}, "is 'a' in every row"),
    ],
)
def test_a_target_that_does_not_suit_the_task_is_refused(labels, settings, message):
    with pytest.raises(HepmvaError, match=message):
        prepared(table=labelled(labels=labels), target="kind", **settings)


@pytest.mark.parametrize("labels", [(0, 1, np.nan), ("b", "s", ""), (0, 1, -999)])
def test_rows_without_a_label_leave_through_the_cut_flow(labels):
    data = prepared(table=labelled(300, labels), target="kind").data
    assert len(data.classes) == 2
    assert (data.samples[0].steps[-1].name, len(data.y)) == ("has a label", 200)


def test_a_marker_of_the_inputs_can_be_a_class():
    data = prepared(table=labelled(300, (-1, 0, 1)), target="kind", missing=-1).data
    assert data.classes == ("-1", "0", "1")


def two_targets():
    table = gaussian(400)
    first, second = 2 * table["x"] + 1, 100 - table["y"]
    first[:40], second[20:100] = np.nan, -999
    return table | {"first": first, "second": second}


@pytest.mark.parametrize(("method", "n_usable"), [("spy", 380), ("many", 300)])
def test_missing_targets_go_to_the_methods_that_take_them(method, n_usable):
    study = prepared(table=two_targets(), target=["first", "second"], methods=[method])
    trained, chain = train_method(method, study)
    x, y = study.data.X.T
    np.testing.assert_allclose(trained.scores, np.column_stack([2 * x + 1, 100 - y]), atol=1e-9)
    assert sum(len(fit.estimator.events_) for fit in trained.fits) == 4 * n_usable
    assert chain.targets == ("first", "second")
    assert bool(trained.notes) == (method == "many")


def test_a_method_for_one_target_refuses_several():
    with pytest.raises(HepmvaError, match="predicts one target"):
        check_method(
            "one", prepared(table=two_targets(), target=["first", "second"], methods="one")
        )


def test_a_baseline_is_read_and_its_columns_stay_inputs():
    table = gaussian(200)
    table["energy"] = table["copy"] = table["x"] * table["y"]
    data = prepared(table=table, target="energy", baseline="raw := x + y", methods="one").data
    assert (data.variables, data.targets[0].baseline_name) == (["x", "y"], "raw")
    assert data.left_out == {"energy": "is a target", "copy": "is a copy of a target"}
    np.testing.assert_array_equal(data.targets[0].baseline, table["x"] + table["y"])
