import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from methods.settings import QUICK
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

import hepmva
from hepmva import HepmvaError
from hepmva.methods.neural.blueprint import Blueprint, to_vector
from hepmva.methods.neural.building import ACTIVATION_NAMES, Builder, behind_embedding, embedding
from hepmva.methods.neural.engine import runtime
from hepmva.methods.neural.padding import padded, unpadded
from hepmva.models.network.layers import outputs

LINEAR = {"hidden_layer_sizes": (), "embedding_size": 0, "scaling": "standard"}
LINEAR |= {"early_stopping": False}


def classifier(**options):
    return hepmva.MLPClassifier(**QUICK["MLPClassifier"] | options)


def regressor(**options):
    return hepmva.MLPRegressor(**QUICK["MLPRegressor"] | options)


def logistic_sample(n=2000, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    truth = expit(X @ [1.5, -1, 0] + 0.3)
    return X, (rng.random(n) < truth).astype(int), truth


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "lbfgs", "max_iter": 100},
        {"solver": "sgd", "learning_rate": "cosine", "max_iter": 60},
        {"solver": "sgd", "learning_rate": "invscaling", "max_iter": 60},
        {"solver": "adam", "learning_rate": "constant", "learning_rate_init": 0.005},
    ],
)
def test_without_hidden_layers_every_solver_finds_the_penalised_logistic_fit(options):
    X, y, _ = logistic_sample()
    expected = LogisticRegression(C=1 / 30, tol=1e-8).fit(X, y).predict_proba(X)
    found = classifier(**LINEAR | options, alpha=30).fit(X, y).predict_proba(X)
    assert_allclose(found, expected, atol=1e-3 if options["solver"] == "lbfgs" else 0.015)


def test_signed_least_squares_has_its_closed_form():
    X, _, truth = logistic_sample()
    weights = np.where(np.arange(len(X)) % 5, 1.0, -1.0) * (1 + (X[:, 0] > 0))
    design = np.column_stack([X, np.ones(len(X))])
    exact = design @ np.linalg.solve((design.T * weights) @ design, (design.T * weights) @ truth)
    found = regressor(**LINEAR, solver="lbfgs", alpha=0).fit(X, truth, weights).predict(X)
    assert_allclose(found, exact, atol=1e-3)


def test_huber_loss_ignores_outliers():
    X, _, _ = logistic_sample()
    clean = X @ [1.0, 2, 0]
    y = clean + 300 * (np.arange(len(X)) % 50 == 0)
    assert np.abs(Ridge().fit(X, y).predict(X) - clean).mean() > 5
    found = regressor(**LINEAR, loss="huber", solver="lbfgs").fit(X, y).predict(X)
    assert np.abs(found - clean).mean() < 0.1


def test_gaussian_loss_fits_each_events_resolution():
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 1, (5000, 1))
    fitted = regressor(loss="gaussian").fit(x, rng.normal(100 + 30 * x[:, 0], 1 + 5 * x[:, 0]))
    mean, width = fitted.predict([[0.1], [0.9]], return_std=True)
    assert_allclose(mean, [103, 127], atol=0.7)
    assert_allclose(width, [1.5, 5.5], rtol=0.15)


def test_default_training_converges_for_targets_near_2_and_100():
    X, _, _ = logistic_sample()
    targets = np.column_stack([2 + 0.1 * X[:, 0], 100 + 10 * X[:, 1] ** 2])
    residuals = hepmva.MLPRegressor().fit(X, targets).predict(X) - targets
    assert (residuals.std(axis=0) < 0.1 * targets.std(axis=0)).all()


@pytest.mark.parametrize("activation", sorted(ACTIVATION_NAMES - {"logistic"}))
def test_initial_layers_keep_the_variance(activation):
    X = np.random.default_rng(0).normal(size=(200, 256))
    power = np.square(outputs(Builder(activation, 0).hidden(256, [256] * 4), X)).mean()
    assert 0.1 < power < 3


@pytest.mark.parametrize("activation", ["silu", "maxout"])
def test_an_embedded_network_starts_as_the_plain_one(activation):
    X = logistic_sample(50)[0]
    plain = Builder(activation, 0).hidden(X.shape[1], [6, 5])
    assert_allclose(outputs(behind_embedding(embedding(X, 4), plain), X), outputs(plain, X))


def test_padding_changes_no_output_and_comes_off_again():
    X, builder = logistic_sample(50)[0], Builder("tanh", 0)
    layers = (embedding(X, 2), *builder.hidden(9, [5]), builder.linear(5, 3))
    wide = padded(layers, "squared_error")
    assert_allclose(outputs(wide, np.pad(X, ((0, 0), (0, 5))))[:, :3], outputs(layers, X))
    again = unpadded(Blueprint.of(wide).layers(to_vector(wide)), layers)
    assert_array_equal(to_vector(again), to_vector(layers))


def test_early_stopping_keeps_the_best_epoch():
    X, y, _ = logistic_sample(400)
    options = {"alpha": 0, "learning_rate": "constant", "n_iter_no_change": 25, "max_iter": 99}
    stopped = classifier(**options).fit(X, y)
    best = stopped.best_iteration_
    assert best == np.argmin(stopped.validation_loss_curve_) + 1 < stopped.n_iter_ < 99
    cut_short = classifier(**options | {"max_iter": best}).fit(X, y)
    assert_array_equal(stopped.predict_proba(X), cut_short.predict_proba(X))
    assert stopped.pictures()[0].mark_x == best


def test_dropout_and_weight_decay_curb_memorising():
    X, y, truth = logistic_sample(300)

    def error(**options):
        fitted = classifier(**{"alpha": 0} | options, early_stopping=False, max_iter=150).fit(X, y)
        return np.abs(fitted.predict_proba(X)[:, 1] - truth).mean()

    assert max(error(dropout=0.6), error(alpha=3)) < 0.8 * error()


@pytest.mark.parametrize("rate", [30, 1e6])
@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_a_diverging_fit_recovers_and_says_so(solver, rate):
    X, _, truth = logistic_sample()
    fitted = regressor(solver=solver, learning_rate_init=rate).fit(X, truth)
    assert fitted.score(X, truth) > 0.8
    assert "learning_rate_init" in " ".join(fitted.notes_)


def test_a_fit_that_cannot_recover_raises():
    with pytest.raises(HepmvaError, match="diverges"):
        regressor(learning_rate_init=1e30).fit(*logistic_sample()[::2])


def test_a_constant_is_never_returned_in_silence():
    assert "same score" in " ".join(classifier().fit(np.ones((300, 2)), np.arange(300) % 2).notes_)


def test_an_ensemble_averages_different_networks():
    X, _, truth = logistic_sample()
    fitted = regressor(n_estimators=3, n_jobs=2).fit(X, truth)
    members = [m.predict(fitted.form_.last_inputs(X)) for m in fitted.form_.steps[-1].members]
    mean, spread = fitted.predict(X, return_std=True)
    assert_allclose([mean, spread], [np.mean(members, axis=0), np.std(members, axis=0)])
    assert spread.min() > 0


def test_pretraining_gives_a_head_start():
    X, y, _ = logistic_sample()
    plain, pretrained = (classifier(pretrain_epochs=n).fit(X, y) for n in (0, 5))
    assert not np.allclose(plain.predict_proba(X), pretrained.predict_proba(X))
    assert pretrained.score(X, y) > plain.score(X, y) - 0.02


def test_samples_of_any_size_share_their_compiled_programs():
    X, y, _ = logistic_sample()
    classifier().fit(X, y)
    n_programs = len(runtime.compile_seconds)
    X[0, 0] = np.nan  # One more input, for its flag.
    classifier(learning_rate_init=0.01, alpha=2, random_state=1).fit(X[:777], y[:777])
    assert len(runtime.compile_seconds) == n_programs


def test_the_number_of_cores_and_jax_settings_change_nothing():
    code = (
        "import hepmva, numpy as np; X = np.random.default_rng(0).normal(size=(1024, 200));"
        "m = hepmva.MLPRegressor((256, 256), batch_size=1024, max_iter=2, early_stopping=False,"
        "device='cpu').fit(X, X[:, 0]); result = m.predict(X[:2]).tolist()"
    )
    here = {}
    exec(code, here)
    environment = os.environ | {"PJRT_NPROC": "6", "JAX_ENABLE_X64": "1"}
    there = subprocess.check_output(
        [sys.executable, "-c", f"{code}; print(result)"], env=environment
    )
    assert there.decode().strip() == str(here["result"])


def test_an_adversary_flattens_the_backgrounds_efficiency():
    rng = np.random.default_rng(2)
    y = np.arange(12_000) % 2
    mass = np.where(y, rng.normal(1, 0.2, len(y)), rng.exponential(1, len(y)))
    X = rng.normal(np.column_stack([mass, y]), [0.2, 1])
    weights = np.where(rng.random(len(y)) < 0.1, -1.0, 1.0)

    def efficiencies(**options):
        fitted = classifier(**options).fit(X, y, weights, spectators={"mass": mass})
        score = fitted.predict_proba(X)[:, 1]
        passes = score[y == 0] > np.quantile(score[y == 0], 0.7)
        bins = pd.qcut(mass[y == 0], 5, labels=False)
        return np.bincount(bins, passes) / np.bincount(bins), hepmva.metrics.roc_auc(y, score)

    assert np.ptp(efficiencies()[0]) > 0.4
    for seed in range(4):
        flat, auc = efficiencies(decorrelate="mass", random_state=seed)
        assert_allclose(flat, 0.3, atol=0.05)
        assert auc > 0.74  # The second input alone gives 0.76.


def test_a_parameterised_network_interpolates_between_masses():
    rng = np.random.default_rng(3)
    y = np.arange(8000) % 2
    true_mass = rng.choice([2.0, 3, 5, 6], len(y)) * y  # 0 would give the background away.
    table = pd.DataFrame({"m": np.where(y, rng.normal(true_mass), rng.uniform(-2, 10, len(y)))})
    fitted = classifier(hypothesis="mX").fit(table.assign(mX=true_mass), y)
    grid = pd.DataFrame({"m": np.linspace(0, 8, 33)})
    for mass in (2, 4, 6):
        exact = expit(np.log(12 / np.sqrt(2 * np.pi)) - (grid.m - mass) ** 2 / 2)
        found = fitted.predict_proba(grid.assign(mX=mass))[:, 1]
        assert np.abs(found - exact).mean() < (0.1 if mass == 4 else 0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden_layer_sizes": (8, 0)}, "whole numbers"),
        ({"hidden_layer_sizes": (10**9,)}, "whole numbers"),
        ({"hidden_layer_sizes": ["8"]}, "whole numbers"),
        ({"solver": "lbfgs", "dropout": 0.1}, "dropout"),
        ({"decorrelate": "mass"}, "not a spectator"),
        ({"decorrelate": "x0"}, "both an input"),
        ({"hypothesis": "x11"}, "Did you mean 'x1'"),
    ],
)
def test_bad_options_are_named(options, message):
    X, y, _ = logistic_sample()
    with pytest.raises(HepmvaError, match=message):
        classifier(**options).fit(X, y, spectators={"x0": X[:, 0]})


def test_without_jax_the_install_line_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    for estimator in (classifier(), hepmva.BayesianMLPRegressor()):
        with pytest.raises(HepmvaError, match=r'pip install "hepmva\[nn\]"'):
            estimator.fit(*logistic_sample()[:2])
