import numpy as np
from numpy.testing import assert_allclose

from hepmva.methods.events import Events
from hepmva.methods.thinning import thinned, thinned_rows


def test_every_row_keeps_its_signed_weight_on_average():
    rng, weights = np.random.default_rng(0), np.array([0.2, -0.5, 1, 1, 2, -3, 50])
    total = np.zeros(len(weights))
    for _ in range(8000):
        rows, kept = thinned_rows(weights, 4, rng)
        total[rows] += kept
    assert_allclose(total / 8000, weights, atol=0.08)


def test_a_light_class_is_not_left_out():
    y = (np.arange(10_000) < 50).astype(int)
    weights = np.where(y, 1e-6, 1.0)
    events = Events(np.zeros((len(y), 1)), y, weights, None, 2, np.zeros(1, bool))
    sample = thinned(events, 200, np.random.default_rng(0))
    assert len(sample) <= 202
    assert_allclose(sample.class_shares(), events.class_shares(), rtol=0.3)
