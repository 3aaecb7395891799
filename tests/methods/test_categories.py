import numpy as np
import pytest
from scipy.special import expit, logit

import hepmva
from hepmva import Categories, FisherDiscriminant, HepmvaError, LinearRegression


def barrel_and_endcap(n=20_000):
    """The barrel is 80% signal and separates in a; the endcap is 10% and separates in b."""
    random = np.random.default_rng(0)
    eta = random.uniform(-2, 2, n)
    barrel = np.abs(eta) < 1
    share = np.where(barrel, 0.8, 0.1)
    y = random.random(n) < share
    a, b = random.normal(size=(2, n)) + (y - 0.5) * np.array([barrel, ~barrel])
    return {"eta": eta, "a": a, "b": b}, y, expit(logit(share) + np.where(barrel, a, b))


def test_scores_are_the_true_probabilities_in_every_category(tmp_path):
    X, y, truth = barrel_and_endcap()
    parts = [("abs(eta) < 1", FisherDiscriminant(), ["a"]), (None, FisherDiscriminant(), "b")]
    model = Categories(parts).fit(X, y)
    scores = model.predict_proba(X)[:, 1]
    assert np.abs(scores - truth).mean() < 0.01
    hepmva.save(model, tmp_path / "m.mva")
    assert np.array_equal(hepmva.load(tmp_path / "m.mva").predict(X), scores)


def test_events_in_no_category_get_their_class_share():
    X, y, _ = barrel_and_endcap()
    model = Categories([("abs(eta) < 1", FisherDiscriminant())]).fit(X, y)
    outside = model.predict_proba({"eta": [1.5, np.nan], "a": [0.0, 3], "b": [0.0, 3]})[:, 1]
    assert outside == pytest.approx(y[np.abs(X["eta"]) >= 1].mean(), abs=1e-3)
    assert "no category" in model.notes_[-1]


def test_the_first_category_wins_in_a_regression():
    x = np.linspace(-1, 1, 200)
    model = Categories([("x > 0", LinearRegression()), ("x > -2", LinearRegression())])
    assert model.fit({"x": x}, np.abs(x)).predict({"x": x}) == pytest.approx(np.abs(x), abs=1e-6)


@pytest.mark.parametrize(
    ("categories", "message"),
    [
        ([("eta > 5", FisherDiscriminant())], "no events"),
        ([("etaa > 0", FisherDiscriminant())], "Did you mean 'eta'"),
        ([(None, FisherDiscriminant()), ("eta > 0", FisherDiscriminant())], "Put it last"),
        ([("eta > 0", FisherDiscriminant()), (None, LinearRegression())], "all classifiers"),
        ([FisherDiscriminant()], "each .cut, estimator."),
        ([], "Give a list"),
    ],
)
def test_bad_categories_are_refused(categories, message):
    with pytest.raises(HepmvaError, match=message):
        Categories(categories).fit(*barrel_and_endcap(200)[:2])
