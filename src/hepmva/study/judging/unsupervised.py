"""A study with no target: what each method found, and how the samples fall into it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.thinning import thinned_rows
from hepmva.pictures import Curves, Matrix, Picture, Series, Table
from hepmva.study.judging.histograms import is_peaked, plot_edges, shape
from hepmva.study.judging.results import Finding
from hepmva.study.judging.tested import Contender, Performance, Tested
from hepmva.study.judging.wording import counted, percent
from hepmva.study.outcome import Outcome, TrainedMethod

_MOST_POINTS, _MOST_SAMPLES, _MOST_CLUSTERS = 2000, 8, 20
_ENOUGH_VARIANCE = 0.9
_N_BINS = 40


def judge_unsupervised(outcome: Outcome, tested: Tested, found: Sequence[Contender]) -> Performance:
    """Describe the methods in the order of their booking. With no truth, none is best."""
    samples = _sample_rows(outcome, tested)
    rows: list[list[str | float]] = []
    for contender in found:
        method = contender.method
        assert method is not None
        describe = _describe_clusters if method.outputs == ("cluster",) else _describe_components
        rows.append([method.name, describe(contender, method, tested, samples)])
    text = (
        "This study has no target, so it looks for structure in the inputs. To train a classifier "
        "or a regression instead, name the column to predict (--target)."
    )
    findings = [Finding("note", text)]
    if outcome.testing == "none" and any("anomaly" in one.extras for one in outcome.methods):
        text = "Anomaly scores are a little too low for the events of the training. To compare "
        findings.append(Finding("warning", text + "them with other events', use a holdout."))
    comparison = Table(title="Methods", columns=["Method", "Found"], rows=rows)
    return Performance(found, comparison, findings, sections=[])


def _sample_rows(outcome: Outcome, tested: Tested) -> dict[str, NDArray]:
    """Return each sample's places among the tested rows, or all as one if there are too many."""
    if outcome.sample_of_row is None or not 1 < len(outcome.samples) <= _MOST_SAMPLES:
        return {"": np.arange(len(tested.rows))}
    numbers = outcome.sample_of_row[tested.rows]
    rows = {one.name: np.flatnonzero(numbers == at) for at, one in enumerate(outcome.samples)}
    return {name: part for name, part in rows.items() if tested.weights[part].sum() > 0}


def _describe_clusters(
    contender: Contender, method: TrainedMethod, tested: Tested, samples: dict[str, NDArray]
) -> str:
    labels = contender.scores.astype(np.intp)

    def shares_in(rows: Any) -> NDArray:
        sums = np.bincount(labels[rows], tested.weights[rows], labels.max() + 1)
        return sums / sums.sum()

    shares = shares_in(slice(None))
    contender.figures |= {"clusters": len(shares), "cluster_shares": shares}
    if len(samples) > 1:
        by_sample = {name: shares_in(rows) for name, rows in samples.items()}
        contender.figures["cluster_shares_by_sample"] = by_sample
        values = np.array(list(by_sample.values()))[:, :_MOST_CLUSTERS]
        picture = Matrix(
            title=f"{method.name}: clusters by sample",
            caption="How each sample divides among the clusters, with physical weights.",
            rows=list(by_sample),
            columns=list(map(str, range(values.shape[1]))),
            values=values,
            value_label="Share of the sample",
            value_range=(0, 1),
            column_label="Cluster",
        )
        contender.pictures.append(picture)
    span = f"{percent(shares.min())} to {percent(shares.max())}"
    return f"{counted(len(shares), 'cluster')}, with {span} of the weight"


def _describe_components(
    contender: Contender, method: TrainedMethod, tested: Tested, samples: dict[str, NDArray]
) -> str:
    points = contender.scores.reshape(len(tested.rows), -1)
    contender.figures["components"] = points.shape[1]
    text = counted(points.shape[1], "component")
    if points.shape[1] > 1:
        contender.pictures.append(_projection(method, points, tested, samples))
    estimator = method.fits[0].estimator
    ratios = getattr(getattr(estimator, "estimator_", estimator), "explained_variance_ratio_", None)
    if ratios is not None:
        contender.figures["explained_variance_ratio"] = ratios
        sums = np.cumsum(ratios)
        needed = min(int(np.searchsorted(sums, _ENOUGH_VARIANCE)) + 1, len(sums))
        text += f", with {percent(sums[needed - 1])} of the variance"
        text += f" in the first {needed}" if needed < len(sums) else ""
    if "anomaly" in method.extras:
        errors = method.extras["anomaly"][tested.rows]
        mean = contender.figures["mean_anomaly"] = np.average(errors, weights=tested.weights)
        contender.pictures.append(_anomalies(method.name, errors, tested, samples))
        text += f", which give back the inputs with a mean squared error of {mean:.3g}"
    return text


def _projection(
    method: TrainedMethod, points: NDArray, tested: Tested, samples: dict[str, NDArray]
) -> Picture:
    random, series = np.random.default_rng(0), []
    for name, rows in samples.items():
        rows = rows[tested.weights[rows] > 0]
        drawn = rows[thinned_rows(tested.weights[rows], _MOST_POINTS // len(samples), random)[0]]
        series.append(Series(name, points[drawn, 0], points[drawn, 1], "points"))
    return Curves(
        title=f"{method.name}: projection",
        caption="Events drawn by their positive weight, on the first two components.",
        x_label=method.outputs[0],
        y_label=method.outputs[1],
        series=series,
    )


def _anomalies(name: str, errors: NDArray, tested: Tested, samples: dict[str, NDArray]) -> Picture:
    edges = plot_edges((errors[rows] for rows in samples.values()), _N_BINS)
    shapes = {key: shape(errors[at], tested.weights[at], edges)[0] for key, at in samples.items()}
    return Curves(
        title=f"{name}: anomaly score",
        caption="Events that are unlike the others come back with a large error. The last bin "
        "includes the overflow.",
        x_label="Mean squared error",
        y_label="Fraction of events",
        series=[Series(sample, edges, values, "steps") for sample, values in shapes.items()],
        log_y=is_peaked(shapes.values()),
    )
