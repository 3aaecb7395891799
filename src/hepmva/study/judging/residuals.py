"""One target's bias and resolution: overall, against the truth and against each spectator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva import metrics
from hepmva.metrics.checks import Floats
from hepmva.pictures import Curves, Density, Picture, Series
from hepmva.study.judging.histograms import bin_count, bin_numbers, plot_edges, shape
from hepmva.study.judging.results import Section
from hepmva.study.judging.tested import NEUTRAL_COLOUR, Contender, Tested, thinned
from hepmva.study.judging.wording import number, percent, with_error
from hepmva.study.outcome import Outcome

_MOST_PROFILE_BINS = 12
_EVENTS_PER_PROFILE_BIN = 50
_MIN_EVENTS = 5
_MOST_DRAWN_SPECTATORS = 6
_MOST_DRAWN_METHODS = 5
_PROFILED = {"bias": "bias", "central68": "resolution (68%)", "rms": "resolution (RMS)"}
_UNDEFINED = dict.fromkeys(metrics.Resolution._fields, np.nan)


class TargetJudge:
    """Judges estimates of one target on the tested rows where it is known.

    A positive target with a baseline is a calibration, so its residuals are shown as fractions.
    """

    def __init__(self, outcome: Outcome, tested: Tested, column: int) -> None:
        target = outcome.targets[column]
        self.column, self.name, self.baseline_name = column, target.name, target.baseline_name
        self.baseline_label = f"{target.baseline_name} (before)"
        self.truth = np.asarray(tested.y[:, column], np.float64)
        self.weights = np.where(np.isnan(self.truth), 0, tested.weights)
        self.positive = not np.any(self.truth <= 0)
        self.baseline = None
        if target.baseline is not None:
            baseline = np.asarray(target.baseline[tested.rows], np.float64)
            self.baseline = np.where(np.isfinite(baseline), baseline, np.nan)
        self.relative = self.positive and self.baseline is not None
        self.residual_label = "prediction / truth − 1" if self.relative else "prediction − truth"
        axes = {"truth": self.truth} | {
            name: np.asarray(values[tested.rows], np.float64)
            for name, values in outcome.spectators.items()
        }
        self.categories = outcome.categories
        self.slices = {
            name: _slices(values, self.weights, name in outcome.categories)
            for name, values in axes.items()
        }
        self.before: dict[str, Any] = {}
        if self.baseline is not None and self.weights[np.isfinite(self.baseline)].sum() > 0:
            self.before = self.measure(self.baseline)

    def figures(self) -> dict[str, Any]:
        """Return what results.json says about the target itself."""
        return {
            "mean": metrics.weighted_mean(self.truth, self.weights),
            "std": metrics.weighted_std(self.truth, self.weights),
            "missing": np.count_nonzero(np.isnan(self.truth)),
            "profiles_are_fractional": self.relative,
            "baseline": {"name": self.baseline_name, **self.before} if self.before else None,
        }

    def measure(self, estimate: NDArray) -> dict[str, Any]:
        """Return an estimate's figures, over the rows where it is finite."""
        weights = np.where(np.isfinite(estimate), self.weights, 0)
        figures: dict[str, Any] = {
            "rmse": metrics.rmse(self.truth, estimate, weights),
            "relative_rmse": metrics.relative_rmse(self.truth, estimate, weights),
            **metrics.resolution(estimate - self.truth, weights)._asdict(),
        }
        if self.positive:
            figures["fractional"] = metrics.fractional_resolution(
                estimate / self.truth, weights
            )._asdict()
        figures["profiles"] = {
            axis: self._profile(slices, estimate, weights) for axis, slices in self.slices.items()
        }
        return figures

    def shown(self, figures: dict[str, Any]) -> dict[str, Any]:
        """Return the figures of the kind of residual that the report shows."""
        return figures["fractional"] if self.relative else figures

    def cells(self, figures: dict[str, Any]) -> list[str]:
        """Return RMSE, relative RMSE, bias and both resolutions as text."""
        shown, show = self.shown(figures), percent if self.relative else with_error
        widths = [show(shown[key], shown[f"{key}_error"]) for key in ("bias", "rms", "central68")]
        return [number(figures["rmse"]), number(figures["relative_rmse"]), *widths]

    def section(self, ranked: Sequence[Contender], scattered: Sequence[Contender]) -> Section:
        """Return the pictures that compare the best few contenders with the baseline."""
        entries = [
            (one.name, one.colour, one.scores[:, self.column], one.figures["targets"][self.name])
            for one in ranked[:_MOST_DRAWN_METHODS]
        ]
        pictures: list[Picture] = []
        if self.baseline is not None and self.before:
            entries.append((self.baseline_label, NEUTRAL_COLOUR, self.baseline, self.before))
            pictures.append(self.scatter(self.baseline_label, self.baseline))
        pictures += [self.scatter(one.name, one.scores[:, self.column]) for one in scattered]
        pictures.append(self._distribution(entries))
        for axis in list(self.slices)[: 1 + _MOST_DRAWN_SPECTATORS]:
            if self.slices[axis]:
                pictures += [self._profile_picture(entries, axis, key) for key in _PROFILED]
        text = (
            f"Residuals are {self.residual_label}, with physical weights. The bias is their mean. "
            "The resolution is half the width of their central 68%, or their standard deviation "
            "(RMS), which also feels the tails."
        )
        if self.relative:
            text += " Widths are divided by the response, so that a low scale is no advantage."
        if len(ranked) > _MOST_DRAWN_METHODS:
            text += f" The best {_MOST_DRAWN_METHODS} methods are drawn."
        return Section(title=f"Target {self.name}", text=text, pictures=pictures)

    def scatter(self, name: str, estimate: NDArray) -> Density:
        """Return an estimate against the truth."""
        rows = np.flatnonzero(np.isfinite(estimate) & (self.weights != 0))
        sample, weights = thinned(rows), self.weights[rows]
        n_bins = bin_count(metrics.effective_size(weights))
        x_edges = plot_edges([self.truth[sample]], n_bins)
        y_edges = plot_edges([self.truth[sample], estimate[sample]], n_bins)
        n_x, n_y = len(x_edges) - 1, len(y_edges) - 1
        cells = bin_numbers(estimate[rows], y_edges) * n_x + bin_numbers(self.truth[rows], x_edges)
        return Density(
            title=f"{self.name}: {name} against truth",
            caption="Perfect estimates lie on the line. Physical weights; "
            "the outer bins include the overflow.",
            x_edges=x_edges,
            y_edges=y_edges,
            values=np.bincount(cells, weights, n_x * n_y).reshape(n_y, n_x),
            x_label=f"{self.name} (truth)",
            y_label=name,
            value_label="Events",
            log_values=True,
            diagonal=True,
        )

    def _residuals(self, estimate: NDArray) -> Floats:
        return estimate / self.truth - 1 if self.relative else estimate - self.truth

    def _profile(
        self, slices: Sequence[tuple[float, NDArray]], estimate: NDArray, weights: Floats
    ) -> dict[str, list[float]]:
        describe = metrics.fractional_resolution if self.relative else metrics.resolution
        values = estimate / self.truth if self.relative else estimate - self.truth
        points = [
            describe(values[rows], weights[rows])._asdict()
            if metrics.effective_size(weights[rows]) >= _MIN_EVENTS
            else _UNDEFINED
            for _, rows in slices
        ]
        columns = {key: [point[key] for point in points] for key in _UNDEFINED}
        return {"x": [x for x, _ in slices], **columns}

    def _distribution(self, entries: Sequence[tuple[str, int, NDArray, Any]]) -> Curves:
        residuals = [self._residuals(estimate) for _, _, estimate, _ in entries]
        # Far tails would squeeze the cores into one bin.
        cores = [np.quantile(one[np.isfinite(one)], [0.16, 0.84]) for one in residuals]
        low = min(left - 1.5 * (right - left) for left, right in cores)
        high = max(right + 1.5 * (right - left) for left, right in cores)
        n_bins = bin_count(metrics.effective_size(self.weights))
        edges = plot_edges(
            [one.clip(low, high) if low < high else one for one in residuals], n_bins
        )
        return Curves(
            title=f"{self.name}: residuals",
            caption="Unit area. The outer bins include the overflow.",
            x_label=self.residual_label.capitalize(),
            y_label="Fraction of events",
            series=[
                Series(name, edges, shape(values, self.weights, edges)[0], "steps", colour=colour)
                for (name, colour, *_), values in zip(entries, residuals, strict=True)
            ],
            mark_x=0,
        )

    def _profile_picture(
        self, entries: Sequence[tuple[str, int, NDArray, Any]], axis: str, key: str
    ) -> Curves:
        scale, unit = (100, " [%]") if self.relative else (1, "")
        series = []
        for name, colour, _, figures in entries:
            profile = figures["profiles"][axis]
            y, errors = (scale * np.array(profile[part]) for part in (key, f"{key}_error"))
            series.append(Series(name, profile["x"], y, "points", errors, colour))
        first, last = self.slices[axis][0][0], self.slices[axis][-1][0]
        caption = ""
        if key == "bias" and axis == "truth":
            caption = "Any regression pulls the two ends of the true range towards the middle."
        return Curves(
            title=f"{self.name}: {_PROFILED[key]} against {axis}",
            caption=caption,
            x_label=f"{self.name} (truth)" if axis == "truth" else axis,
            y_label=_PROFILED[key][0].upper() + _PROFILED[key][1:] + unit,
            series=series,
            log_x=0 < 30 * first < last,
            mark_y=0,
            x_names=self.categories.get(axis, ()),
        )


def _slices(values: Floats, weights: Floats, categorical: bool) -> list[tuple[float, NDArray]]:
    """Return the median and the rows of each slice. Slices hold equal numbers of rows."""
    rows = np.flatnonzero(np.isfinite(values) & (weights != 0))
    if len(rows) == 0:
        return []
    x = values[rows]
    n_bins = metrics.effective_size(weights[rows]) // _EVENTS_PER_PROFILE_BIN
    edges = np.unique(x)
    if len(edges) > _MOST_PROFILE_BINS and not categorical:
        levels = np.linspace(0, 1, int(np.clip(n_bins, 2, _MOST_PROFILE_BINS)) + 1)[1:]
        edges = np.unique(np.quantile(x, levels, method="inverted_cdf"))
    bins = np.searchsorted(edges, x).astype(np.int32)
    members = np.split(rows[np.argsort(bins, kind="stable")], np.cumsum(np.bincount(bins))[:-1])
    return [(float(np.median(values[part])), part) for part in members]
