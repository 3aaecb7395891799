"""What the report shows of a Bayesian network's posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepmva.methods.events import Events
from hepmva.models.form import Floats
from hepmva.pictures import Bars, Curves, Picture, Series, Table

_N_BINS = 24
_MOST_EVENTS = 10_000
_MOST_DRAWN_NETWORKS = 20
_MOST_DRAWN_INPUTS = 3
_MOST_BARS = 25


@dataclass(frozen=True)
class Posterior:
    """The last output of the networks against their most relevant inputs.

    Attributes:
        profiles: by input, the networks and the events in bins of it.
        band: for a function of one input, the curve with its error; else empty.
    """

    profiles: dict[int, list[Series]]
    band: list[Series]
    relevances: Floats

    def pictures(
        self, variables: Sequence[str], classes: Sequence[str], diagnostics: Mapping[str, float]
    ) -> list[Picture]:
        y_label = f"Probability of {classes[-1]}" if classes else "Target"
        pictures: list[Picture] = [
            Table(
                title="Convergence of the chains",
                caption="R-hat is near 1 when the chains agree. Both figures are for the "
                "predictions of 64 training events.",
                columns=["Figure", "Value"],
                rows=list(diagnostics.items()),
            )
        ]
        if self.band:
            caption = "The band is one standard deviation of the networks about their mean."
            labels = {"x_label": variables[0], "y_label": y_label, "caption": caption}
            pictures.append(Curves(title="The fitted function", series=self.band, **labels))  # type: ignore[arg-type]
        pictures += [
            Curves(
                title=f"Networks of the posterior against {variables[column]}",
                caption="Each curve is a network's score, averaged over the training events in "
                "each bin. It should follow the points, which come from those events alone.",
                x_label=variables[column],
                y_label=y_label,
                series=series,
            )
            for column, series in self.profiles.items()
            if series
        ]
        if len(variables) > 1:
            shown = np.argsort(-self.relevances)[:_MOST_BARS]
            bars = Bars(
                title="Relevance of each input",
                caption="The size of the weights that leave an input. The prior lets the data "
                "shrink those of an input that does not matter.",
                labels=[variables[column] for column in shown],
                values=self.relevances[shown],
                value_label="Share",
            )
            pictures.append(bars)
        return pictures


def inspect_posterior(events: Events, form: Any, relevances: Floats) -> Posterior:
    """Look at ``form``, a preparation and an ensemble, on some of its training events."""
    events = events.take(np.random.default_rng(0).permutation(len(events))[:_MOST_EVENTS])
    scores = _last_outputs(form, events.X)
    truth = events.y == events.n_classes - 1 if events.n_classes else events.y[:, -1]
    ordered = [int(k) for k in np.argsort(-relevances) if not events.categorical[k]]
    profiles = {k: _profile(events, k, truth, scores) for k in ordered[:_MOST_DRAWN_INPUTS]}
    is_function = len(relevances) == 1 and not events.n_classes and profiles.get(0)
    return Posterior(profiles, _band(events, form) if is_function else [], relevances)


def _last_outputs(form: Any, X: Any) -> Floats:
    """Return ``(networks, events)`` scores."""
    prepared, members = form.last_inputs(X, 1), form.steps[-1].members
    return np.array([one.predict(prepared, 1).reshape(len(X), -1)[:, -1] for one in members])


def _band(events: Events, form: Any) -> list[Series]:
    finite = np.flatnonzero(np.isfinite(events.X[:, 0]))[:1000]
    x = events.X[finite, 0]
    grid = np.linspace(x.min() - 0.1 * np.ptp(x), x.max() + 0.1 * np.ptp(x), 200)
    scores = _last_outputs(form, grid[:, None])
    return [
        Series("training events", x, events.y[finite, -1], "points", colour=4),
        Series(
            "mean of the networks", grid, scores.mean(axis=0), error=scores.std(axis=0), colour=1
        ),
    ]


def _profile(events: Events, column: int, truth: Floats, scores: Floats) -> list[Series]:
    x = events.X[:, column].astype(np.float64)
    if not np.isfinite(x).any():
        return []
    low, high = np.quantile(x[np.isfinite(x)], [0.005, 0.995])
    inside = (x >= low) & (x <= high)
    bins = np.digitize(x[inside], np.linspace(low, high, _N_BINS + 1)[1:-1])
    weights = events.weights[inside]
    sums, squares = (np.bincount(bins, w, _N_BINS) for w in (weights, np.square(weights)))
    filled = (sums > 0) & (np.square(sums) >= 3 * squares)

    def averaged(values: Floats) -> Floats:
        return np.bincount(bins, weights * values[inside], _N_BINS) / np.where(filled, sums, np.inf)

    centres, observed = averaged(x)[filled], averaged(truth)
    scatter = np.bincount(bins, np.square(weights * (truth[inside] - observed[bins])), _N_BINS)
    errors = np.sqrt(scatter[filled]) / sums[filled]
    drawn = scores[:: -(-len(scores) // _MOST_DRAWN_NETWORKS)]
    labels = ["single networks", *[""] * (len(drawn) - 1)]
    points = "Hs / (Hs + Hb)" if events.n_classes else "mean of the events"
    return [
        *(
            Series(label, centres, averaged(one)[filled], "faint", colour=0)
            for label, one in zip(labels, drawn, strict=True)
        ),
        Series("their mean", centres, averaged(scores.mean(axis=0))[filled], colour=15),
        Series(points, centres, observed[filled], "points", errors, colour=1),
    ]
