"""The weighted AUC against scikit-learn's."""

from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks.harness import best_time, race
from hepmva.metrics import roc_auc
from hepmva.metrics.calibration import calibration_curve
from hepmva.metrics.paired import paired_test

N_EVENTS = 5_000_000


def run() -> None:
    auc()
    judging()


def scored(n_events: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return classes, probabilities, and weights that are positive, as the peer needs."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_events)
    return y, expit(2 * rng.normal(2 * y - 1)), rng.lognormal(size=n_events)


def auc() -> None:
    roc_auc(*scored(100))
    y, score, weights = scored(N_EVENTS)
    cases = {
        "doubles": score,
        "float32": score.astype(np.float32),
        "1,000 distinct scores": score.round(3),
    }
    for name, values in cases.items():
        contenders = {
            "hepmva": partial(roc_auc, y, values, weights),
            "scikit-learn": partial(roc_auc_score, y, values, sample_weight=weights),
        }
        race(f"Weighted AUC, {N_EVENTS:,} events, {name}", contenders, target=5, quality=float)


def judging() -> None:
    """What every classification study pays for each method."""
    y, score, weights = scored(N_EVENTS)
    other = score + np.random.default_rng(1).normal(0, 0.01, N_EVENTS)
    paired_test(y[:100], score[:100], other[:100])
    paired, _ = best_time(partial(paired_test, y, score, other, weights))
    curve, _ = best_time(partial(calibration_curve, y, score, weights))
    print(f"\n{N_EVENTS:,} events: paired test {paired:.2f} s, calibration curve {curve:.2f} s")
