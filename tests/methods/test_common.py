"""What must hold for every class in the registry. Exceptions are listed in settings.py."""

import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from methods.settings import EXPECTED_FAILURES, QUICK
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import hepmva
from hepmva.diagnostics.tuning.estimator import Tuned
from hepmva.errors import HepmvaError
from hepmva.methods.registry import METHODS
from hepmva.pictures import Picture


def classes_for(*tasks):
    names = [getattr(method, task) for method in METHODS.values() for task in tasks]
    names += ["Transformed", "Tuned"] if "classification" in tasks else []
    return pytest.mark.parametrize("name", list(dict.fromkeys(filter(None, names))))


every_class = classes_for("classification", "regression", "unsupervised")
supervised = classes_for("classification", "regression")
classifiers = classes_for("classification")
regressors = classes_for("regression")


@pytest.fixture(autouse=True)
def _expected_failure(request, name):
    if reason := EXPECTED_FAILURES.get(name, {}).get(request.node.originalname):
        pytest.xfail(reason)


def make(name, **options):
    """Return a quick, seeded estimator, with those of ``options`` that it has."""
    kind = Tuned if name == "Tuned" else getattr(hepmva, name)
    estimator = clone(kind(**QUICK.get(name, {})))
    known = estimator.get_params(deep=False)
    wanted = {"random_state": 0, "n_jobs": 1} | options
    return estimator.set_params(**{key: value for key, value in wanted.items() if key in known})


def sample(name, n=1000, seed=0):
    """Return two Gaussian classes in three variables, or a noisy plane, and uneven weights."""
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(n, 3)), rng.uniform(0.5, 1.5, n)
    if is_regressor(make(name)):
        return X, X @ [1, 0.5, 0] + rng.normal(0, 0.3, n), weights
    y = np.arange(n) % 2
    X += np.outer(y, [1.2, 0.8, 0])
    return X, (y if is_classifier(make(name)) else None), weights


def scores(estimator, X):
    """Return what a saved model would predict."""
    if is_classifier(estimator):
        probabilities = estimator.predict_proba(X)
        return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
    return estimator.predict(X) if is_regressor(estimator) else estimator._score(X)


def quality(estimator, X, y):
    """Return the AUC or R²."""
    if is_classifier(estimator):
        return hepmva.metrics.roc_auc(y, scores(estimator, X))
    return estimator.score(X, y)


@cache
def fitted(name):
    return make(name).fit(*sample(name))


def unseen(name):
    return sample(name, seed=1)[:2]


@every_class
def test_scikit_learn_checks(name):
    expected = EXPECTED_FAILURES["every class"] | EXPECTED_FAILURES.get(name, {})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(make(name), expected_failed_checks=expected, on_fail=None)
    failed = {r["check_name"]: repr(r["exception"]) for r in results if r["status"] == "failed"}
    assert failed == {}


@supervised
def test_learns(name):
    assert quality(fitted(name), *unseen(name)) > 0.72  # The best possible: 0.85 and 0.93.


@classifiers
def test_a_fifth_of_the_weights_negative(name):
    X, y, _ = sample(name, 10_000)
    signs = np.where(np.random.default_rng(2).random(len(X)) < 0.2, -1.0, 1.0)
    clean, signed = make(name).fit(X, y), make(name).fit(X, y, signs)
    assert np.isfinite(scores(signed, X)).all()
    assert quality(signed, *unseen(name)) > quality(clean, *unseen(name)) - 0.02


@supervised
def test_negative_weights_subtract(name):
    """A bump of wrong answers and a like bump of negative weight must cancel."""
    X, y, weights = sample(name)
    rng = np.random.default_rng(3)
    bump = np.repeat(rng.normal([1.2, 0.8, 0], 0.5, (400, 3)), 2, axis=0)
    bump += rng.normal(0, 0.02, bump.shape)
    wrong = np.full(len(bump), 0 if is_classifier(make(name)) else -2)
    X, y, signed = np.r_[X, bump], np.r_[y, wrong], np.r_[weights, np.tile([1, -1], 400)]

    def in_bump(estimator):
        return scores(estimator, bump + 0.1).mean()

    clean = in_bump(fitted(name))
    cancelled = in_bump(make(name).fit(X, y, signed))
    dropped = in_bump(make(name).fit(X, y, np.maximum(signed, 0)))
    assert abs(cancelled - clean) < 0.5 * abs(dropped - clean)


@every_class
def test_reacts_to_weights_and_their_signs(name):
    X, y, weights = sample(name)
    heavier = weights * np.where(X[:, 1] > 0.5, 5, 1)
    flipped = weights * np.where((np.arange(len(X)) % 7 == 0) & (X[:, 0] > 0), -1, 1)
    for changed in (heavier, flipped):
        new = scores(make(name).fit(X, y, changed), X)
        assert np.isfinite(new).all()
        assert not np.allclose(new, scores(fitted(name), X))


@every_class
@pytest.mark.parametrize("scale", [2.0**-30, 2.0**20, 3.7e-6])
def test_the_scale_of_the_weights_is_free(name, scale):
    X, y, weights = sample(name)
    assert_array_equal(scores(make(name).fit(X, y, weights * scale), X), scores(fitted(name), X))


@every_class
def test_weight_zero_equals_absent(name):
    X, y, weights = sample(name)
    places = np.arange(0, len(X), 10)
    padded = make(name).fit(
        np.insert(X, places, [50, np.nan, -9], axis=0),
        None if y is None else np.insert(y, places, 7),
        np.insert(weights, places, 0),
    )
    assert_array_equal(scores(padded, X), scores(fitted(name), X))


@supervised
def test_copies_of_an_event_do_not_leak_through_inner_splits(name):
    """A choice made on rows whose twins were trained on would favour memorising."""
    X, y, weights = (np.repeat(part[:500], 2, axis=0) for part in sample(name))
    X += np.random.default_rng(4).normal(0, 1e-3, X.shape)
    keys = np.repeat(np.arange(500, dtype=np.uint64) + 2**63, 2)
    doubled = make(name).fit(X, y, weights, groups=keys)
    single = make(name).fit(X[::2], y[::2], weights[::2])
    assert quality(doubled, *unseen(name)) > quality(single, *unseen(name)) - 0.05


@classifiers
def test_weights_are_used_as_given(name):
    X, y, weights = sample(name)
    heavier = make(name).fit(X, y, weights * np.where(y, 4, 1))
    assert_allclose(heavier.class_prior_, [0.2, 0.8], atol=0.01)
    assert scores(heavier, X).mean() > scores(fitted(name), X).mean() + 0.05


@every_class
def test_same_model_for_any_number_of_threads(name):
    X, y, weights = sample(name)
    with threadpool_limits(3, "blas"):
        threaded = make(name, n_jobs=3).fit(X, y, weights)
    many_rows = sample(name, 9000, seed=1)[0]
    assert_array_equal(scores(threaded, many_rows), scores(fitted(name), many_rows))


@every_class
def test_a_score_depends_on_its_own_row_only(name):
    X = unseen(name)[0].astype(np.float32)
    expected = scores(fitted(name), X)
    order = np.random.default_rng(5).permutation(len(X))[:333]
    assert_array_equal(scores(fitted(name), X[order]), expected[order])
    assert_array_equal(scores(fitted(name), np.asfortranarray(X, np.float64)), expected)
    for row in (0, 17, 999):
        assert_array_equal(scores(fitted(name), X[row : row + 1]), expected[row : row + 1])
    assert fitted(name).form_.predict(X[:0]).shape == expected[:0].shape


@every_class
@pytest.mark.parametrize("odd_value", [np.nan, np.inf, -np.inf, 1e300])
def test_an_odd_value_gets_a_finite_score_and_disturbs_no_other(name, odd_value):
    X = unseen(name)[0]
    expected = scores(fitted(name), X)
    X[500, 0] = odd_value
    found = scores(fitted(name), X)
    assert np.isfinite(found).all()
    assert_array_equal(np.delete(found, 500, axis=0), np.delete(expected, 500, axis=0))


@every_class
def test_trains_on_missing_and_infinite_values(name):
    X, y, weights = sample(name)
    X[::3, 2], X[5, 1], X[6, 1] = np.nan, np.inf, -np.inf
    X = np.column_stack([X, np.full(len(X), np.nan)])
    before = X.copy()
    estimator = make(name).fit(X, y, weights)
    assert_array_equal(X, before)
    assert np.isfinite(scores(estimator, X)).all()
    if y is not None:
        assert quality(estimator, X, y) > 0.7


@supervised
def test_constant_columns_offsets_and_units_are_harmless(name):
    def disguised(X):
        return np.column_stack([X * [1, 1e-6, 1e6] + [1e8, 0, 0], np.full(len(X), 3.0)])

    X, y, weights = sample(name)
    X_new, y_new = unseen(name)
    found = quality(make(name).fit(disguised(X), y, weights), disguised(X_new), y_new)
    assert found > quality(fitted(name), X_new, y_new) - 0.03


@supervised
def test_a_file_sorted_by_class_trains_as_well(name):
    X, y, weights = sample(name)
    order = np.argsort(y, kind="stable")
    estimator = make(name).fit(X[order], y[order], weights[order])
    assert quality(estimator, *unseen(name)) > quality(fitted(name), *unseen(name)) - 0.03


@classifiers
def test_a_class_without_net_weight_is_named(name):
    X, y, weights = sample(name)
    with pytest.raises(HepmvaError, match="class ttbar"):
        make(name).fit(X, np.array(["higgs", "ttbar"])[y], np.where(y, -weights, weights))


@classifiers
def test_several_classes_are_named_and_sum_to_one(name, tmp_path):
    rng = np.random.default_rng(6)
    numbers = np.arange(800) % 4
    X = rng.normal(size=(800, 2)) + np.array([[0, 0], [4, 0], [0, 4], [4, 4]])[numbers]
    labels = np.array(["zz", "higgs", "top", "fake"])[numbers]
    if not get_tags(make(name)).classifier_tags.multi_class:
        with pytest.raises(HepmvaError):
            make(name).fit(X, labels)
        return
    estimator = make(name).fit(X, labels)
    assert list(estimator.classes_) == ["fake", "higgs", "top", "zz"]
    assert estimator.score(X, labels) > 0.85
    X = np.r_[X, [[800, -800], [-1e6, 1e6]]]
    assert_allclose(estimator.predict_proba(X).sum(axis=1), 1)
    hepmva.save(estimator, tmp_path / "model.mva")
    assert_array_equal(hepmva.load(tmp_path / "model.mva").predict(X), scores(estimator, X))


@regressors
def test_targets_near_2_and_near_100(name):
    X, y, weights = sample(name)
    targets = np.column_stack([2 + 0.1 * y, 100 - 10 * y])
    if get_tags(make(name)).target_tags.multi_output:
        predicted = make(name).fit(X, targets, weights).predict(X)
    else:
        predicted = np.column_stack([make(name).fit(X, t, weights).predict(X) for t in targets.T])
    assert (np.square(predicted - targets).mean(axis=0) < 0.3 * targets.var(axis=0)).all()


@every_class
def test_saved_model_gives_the_same_scores(name, tmp_path):
    X, y, weights = sample(name)
    X[::9, 1] = np.nan
    table = pd.DataFrame(X, columns=["pt", "eta", "mass"])
    estimator = make(name).fit(table, y, weights)
    expected = scores(estimator, table)
    hepmva.save(estimator, tmp_path / "model.mva")
    model = hepmva.load(tmp_path / "model.mva")
    shuffled = table.assign(spare=1.0)[["mass", "spare", "pt", "eta"]]
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.predict(shuffled), expected)
    assert_array_equal(scores(pickle.loads(pickle.dumps(estimator)), shuffled), expected)
    for scorer in (model.predict, lambda events: scores(estimator, events)):
        with pytest.raises(HepmvaError, match="eta"):
            scorer(table.drop(columns="eta"))


@supervised
def test_text_columns_are_categories(name, tmp_path):
    X, y, weights = sample(name)
    kinds = np.where(y > np.median(y) - 1e-9, np.resize(["a", "a", "c", "c"], len(y)), "b")
    table = pd.DataFrame({"noise": X[:, 2], "kind": kinds})
    estimator = make(name).fit(table, y, weights)
    assert quality(estimator, table, y) > (0.7 if is_classifier(estimator) else 0.4)
    table.loc[0, "kind"] = "never seen"
    hepmva.save(estimator, tmp_path / "model.mva")
    found = hepmva.load(tmp_path / "model.mva").predict(table)
    assert np.isfinite(found).all()
    assert_array_equal(found, scores(estimator, table))


@every_class
def test_hands_the_report_plain_data(name):
    estimator = fitted(name)
    assert all(isinstance(p, Picture) for p in estimator.pictures(["pt", "eta", "mass"]))
    assert all(isinstance(note, str) for note in estimator.notes_)


@every_class
def test_every_option_is_checked(name):
    for option in make(name).get_params(deep=False):
        with pytest.raises(HepmvaError, match=option):
            make(name, **{option: object()}).check_options()
