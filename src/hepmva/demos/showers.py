"""Fourteen inputs and fourteen targets, four of each strongly correlated, as shower shapes are.

A few hidden properties of the shower drive all of them. A joint model learns each property once,
from every target that shows it; separate models must each learn it from one noisy target.
"""

from pathlib import Path

import numpy as np

from hepmva.demos.files import write_events
from hepmva.study.schema import Study

N_EVENTS = 6000
INPUTS = list("abcdefghijklmn")
TARGETS = [name.upper() for name in INPUTS]
N_CORRELATED = 4
BOOSTING = {"method": "bdt", "n_estimators": 200, "max_depth": 3, "learning_rate": 0.1}


def write_input(path: Path) -> None:
    rng = np.random.default_rng(3)
    inputs, noise = rng.standard_normal((2, len(INPUTS), N_EVENTS))
    size = rng.standard_normal(N_EVENTS)
    inputs[:N_CORRELATED] = size + 0.3 * inputs[:N_CORRELATED]
    e, f, g, h, i = inputs[N_CORRELATED:9]
    hidden = np.array([np.tanh(1.5 * e) + 0.4 * f, np.abs(g) - 0.8, np.tanh(h + i)])
    targets = rng.normal(0, 0.7, (len(TARGETS), len(hidden))) @ hidden + 0.6 * noise
    targets[:N_CORRELATED] = size + 0.3 * size**2 + 0.25 * targets[:N_CORRELATED]
    write_events(path, dict(zip(INPUTS + TARGETS, [*inputs, *targets], strict=True)))


def study(path: Path) -> Study:
    return Study(
        title="Fourteen shower shapes: joint models against separate ones",
        table=path,
        target=TARGETS,
        event="event",
        variables=INPUTS,
        folds=3,
        methods={
            "joint": BOOSTING | {"multi_target": "joint"},
            "separate": BOOSTING | {"multi_target": "separate"},
            "pct": {},
        },
    )
