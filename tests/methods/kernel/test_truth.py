"""Default settings against the Bayes limit, and against TMVA."""

import numpy as np
import pandas as pd
import pytest

from hepmva import SVC, GaussianProcessClassifier
from hepmva.metrics import roc_auc


def gaussians(n, rng):
    y = np.arange(n) % 2
    return rng.normal(size=(n, 4)) + 0.8 * y[:, None], y


@pytest.mark.parametrize("method", [SVC, GaussianProcessClassifier])
@pytest.mark.parametrize("n_negative", [0, 800])
def test_reaches_the_bayes_limit(method, n_negative):
    rng = np.random.default_rng(0)
    X, y = gaussians(5000, rng)
    bump = rng.normal(0.8, 0.7, (2 * n_negative, 4))  # Background that cancels, under the signal.
    weights = np.r_[np.ones(len(X)), np.tile([1, -1], n_negative)]
    model = method().fit(np.r_[X, bump], np.r_[y, np.zeros(len(bump), int)], weights)
    X, y = gaussians(20_000, rng)
    assert roc_auc(y, model.predict_proba(X)[:, 1]) > roc_auc(y, X.sum(axis=1)) - 0.005


def test_the_machine_matches_tmva_on_the_terascale_data(public_data):
    train, test = (
        pd.read_csv(public_data / f"hzz4l/terascale/hzz4l_{part}.csv.gz")
        for part in ("train", "test")
    )
    y, y_test = train.pop("target"), test.pop("target")
    assert roc_auc(y_test, SVC().fit(train, y).predict_proba(test)[:, 1]) >= 0.762
