"""Pions in a toy layered calorimeter that responds less to hadrons than to electrons.

The electromagnetic share of a shower rises with energy and varies from event to event, so the raw
sum of the layers is low, non-linear and wide. That share is deposited in a compact core, which
lets a model infer it from the shower's profile and correct for it.
"""

from pathlib import Path

import numpy as np
from scipy.special import gammainc

from hepmva.demos.files import write_events
from hepmva.models.form import Floats
from hepmva.study.schema import Study

N_EVENTS = 30_000
N_LAYERS = 8  # Each is one interaction length deep.
HADRON_RESPONSE = 0.55
SAMPLING_TERM = 0.3  # √GeV
NOISE = 0.05  # GeV a layer


def write_input(path: Path) -> None:
    rng = np.random.default_rng(2)
    energy = np.exp(rng.uniform(np.log(10), np.log(500), N_EVENTS))
    mean_em_share = 1 - energy**-0.17
    em_share = rng.beta(6 * mean_em_share, 6 * (1 - mean_em_share))
    start = rng.exponential(size=N_EVENTS) % 3  # Later showers would punch through.
    em_profile = _profile(start, shape=3 + 0.3 * np.log(energy), length=0.15)
    hadron_length = rng.lognormal(0, 0.12, N_EVENTS)
    hadron_profile = _profile(start, shape=1.2 + 0.2 * np.log(energy), length=hadron_length)
    visible = energy * (em_share * em_profile + HADRON_RESPONSE * (1 - em_share) * hadron_profile)
    layers = rng.poisson(visible / SAMPLING_TERM**2) * SAMPLING_TERM**2
    layers += rng.normal(0, NOISE, layers.shape)
    write_events(path, {"energy": energy, "em_share": em_share, "layer": layers.T})


def study(path: Path) -> Study:
    return Study(
        title="Energy calibration of a non-compensating calorimeter",
        table=path,
        target="energy",
        baseline="raw_sum",
        event="event",
        variables=[
            "raw_sum := Sum$(layer)",
            "core := Max$(layer) / raw_sum",
            "depth := Sum$(layer * Iteration$) / raw_sum",
            "spread := Sum$(layer * (Iteration$ - depth)^2) / raw_sum",
            "first_layer := layer[0] / raw_sum",
            f"last_layer := layer[{N_LAYERS - 1}] / raw_sum",
        ],
        spectators=["em_share"],
        folds=3,
        methods={"bdt": {"loss": "relative", "max_depth": 4, "n_estimators": 500}},
    )


def _profile(start: Floats, shape: Floats, length: Floats | float) -> Floats:
    """Return ``(layers, events)``: the share of a gamma-shaped shower in each layer."""
    depths = (np.arange(N_LAYERS + 1)[:, None] - start).clip(0)
    return np.diff(gammainc(shape, depths / length), axis=0)
