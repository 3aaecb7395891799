"""Noisy measurements of a curve, with a gap in which the error band must widen."""

from pathlib import Path

import numpy as np

from hepmva.demos.files import write_events
from hepmva.study.schema import Study

N_EVENTS = 300
NOISE = 0.15


def write_input(path: Path) -> None:
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 8, N_EVENTS)
    x += 2 * (x > 5)
    curve = np.sin(1.5 * x) * np.exp(-x / 8) + 0.1 * x
    write_events(path, {"x": x, "y": rng.normal(curve, NOISE), "curve": curve})


def study(path: Path) -> Study:
    return Study(
        title="A curve and its error band",
        table=path,
        target="y",
        variables=["x"],
        event="event",
        references={"true curve": "curve"},
        holdout=0.4,
        methods={"bnn": {"n_steps": 200}},
    )
