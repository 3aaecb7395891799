"""Two Gaussian classes of different shape, for which the best possible score is known."""

from pathlib import Path

import numpy as np
from scipy.special import expit
from scipy.stats import multivariate_normal

from hepmva.demos.files import write_events
from hepmva.study.schema import Study

EVENTS_PER_CLASS = 10_000
VARIABLES = ["x1", "x2", "x3", "x4"]

_DISTANCE = np.abs(np.subtract.outer(range(4), range(4)))
BACKGROUND = multivariate_normal(np.zeros(4), 0.5**_DISTANCE)
SIGNAL = multivariate_normal([0.8, 0.5, 0.2, 0.0], 0.8 * (-0.2) ** _DISTANCE)


def write_input(path: Path) -> None:
    rng = np.random.default_rng(1)
    X = np.vstack([gaussian.rvs(EVENTS_PER_CLASS, rng) for gaussian in (BACKGROUND, SIGNAL)])
    columns = dict(zip(VARIABLES, X.T, strict=True))
    columns["label"] = np.repeat(np.array([0, 1], np.int32), EVENTS_PER_CLASS)
    columns["optimum"] = expit(SIGNAL.logpdf(X) - BACKGROUND.logpdf(X))
    write_events(path, columns)


def study(path: Path) -> Study:
    return Study(
        title="Two Gaussians against the exact optimum",
        samples=[
            {"class": "signal", "files": path, "cut": "label == 1", "scale": 0.01},
            {"class": "background", "files": path, "cut": "label == 0", "scale": 0.1},
        ],
        event="event",
        variables=VARIABLES,
        references={"exact optimum": "optimum"},
        methods=["bdt", "adaboost", "forest", "tree", "qda", "fisher"],
        folds=3,
    )
