"""How well each method tells the classes apart."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva import metrics
from hepmva.errors import HepmvaError
from hepmva.metrics.checks import Floats
from hepmva.pictures import Curves, Matrix, Picture, Series, Table
from hepmva.study.judging.class_verdict import (
    WORKING_POINTS,
    class_comparison,
    class_details,
    class_findings,
)
from hepmva.study.judging.cuts import best_cuts, cut_pictures, cut_table
from hepmva.study.judging.differences import compare_with_best
from hepmva.study.judging.inputs import class_colours
from hepmva.study.judging.overtraining import OvertrainingTest, overtraining_findings
from hepmva.study.judging.results import Section
from hepmva.study.judging.tested import (
    Contender,
    Performance,
    Tested,
    best_first,
    scaled_to,
    thinned,
    trained,
    training_rows,
)
from hepmva.study.judging.wording import with_error
from hepmva.study.outcome import Outcome, TrainedMethod

_MOST_OVERLAID_CLASSES = 3
_MOST_CLASS_CURVES = 10


def judge_classification(outcome: Outcome, tested: Tested, found: list[Contender]) -> Performance:
    """Fill in each contender's figures and pictures, and compare them."""
    judge = _Judge(outcome, tested)
    curves = {contender.name: judge.measure(contender) for contender in found}
    ranked = best_first(found, "auc")
    pictures = judge.roc_pictures(ranked, curves)
    pictures.append(class_details(ranked))
    y = tested.y == judge.signal if judge.two_classes else tested.y
    pictures += compare_with_best(outcome, replace(tested, y=y), ranked, "auc")
    if not judge.two_classes:
        pictures.append(_class_table(ranked))
    if judge.signal is not None:
        cuts = cut_table({one.name: one.figures["best_cut"] for one in ranked}, outcome.testing)
        pictures += [cuts] if cuts.rows else []
    findings = class_findings(outcome, ranked)
    findings += overtraining_findings(trained(ranked), "auc", "AUC", outcome)
    return Performance(
        ranked,
        class_comparison(outcome, ranked),
        findings,
        [Section(title="Performance", pictures=pictures)],
        {"signal": None if judge.signal is None else outcome.classes[judge.signal]},
    )


class _Judge:
    def __init__(self, outcome: Outcome, tested: Tested) -> None:
        self.outcome, self.tested = outcome, tested
        self.n_classes = len(outcome.classes)
        self.two_classes = self.n_classes == 2
        sums = np.bincount(tested.y, tested.weights, self.n_classes)
        self.present = [index for index in class_colours(outcome) if sums[index] > 0]
        if len(self.present) < 2:
            absent = outcome.classes[int(sums.argmin())]
            raise HepmvaError(
                f"The test events of class {absent!r} have no positive sum of weights, so nothing "
                "can be judged. Test on more events, or check their weights."
            )
        signal = 1 if self.two_classes and outcome.signal is None else outcome.signal
        self.signal = signal if signal in self.present else None
        self.weights = np.where(sums[tested.y] > 0, tested.weights, 0)
        self.equalised = scaled_to(np.ones(self.n_classes), tested.y, tested.weights)
        groups = {outcome.classes[at]: partial(self._own_score, at) for at in self.present}
        self.overtraining = OvertrainingTest(outcome, {**groups}, "Class")

    def measure(self, contender: Contender) -> tuple[Floats, Floats]:
        """Judge one contender, and return the points of its ROC curve."""
        figures, scores = contender.figures, contender.scores
        if self.two_classes:
            figures |= {"auc": np.nan, "auc_error": np.nan}
        else:
            points = self._measure_classes(contender)
        figures["log_loss"] = self._log_loss(scores)
        if self.signal is not None:
            points = self._measure_signal(contender, self.signal)
        figures["fold_auc"] = [
            self._auc(self.tested.rows[in_fold], scores[in_fold])
            for in_fold in (self.tested.folds == fold for fold in np.unique(self.tested.folds))
        ]
        figures["roc"] = {"background_efficiency": points[0], "signal_efficiency": points[1]}
        if contender.method:
            self._measure_training(contender, contender.method)
        return points

    def _measure_signal(self, contender: Contender, signal: int) -> tuple[Floats, Floats]:
        is_signal, score = self.tested.y == signal, self._column(contender.scores, signal)
        curve = metrics.roc_curve(is_signal, score, self.weights)
        figures = contender.figures
        if self.two_classes:
            figures["auc"], figures["auc_error"] = curve.auc()
        efficiencies = {key: curve.efficiency_at(level) for key, level in WORKING_POINTS.items()}
        figures["signal_efficiency"] = {key: one.value for key, one in efficiencies.items()}
        figures["signal_efficiency_error"] = {key: one.error for key, one in efficiencies.items()}
        figures["separation"] = metrics.separation(is_signal, score, self.weights)
        figures["best_cut"] = best_cuts(
            replace(self.tested, weights=self.weights), is_signal, score
        )
        contender.pictures += cut_pictures(contender.name, curve, figures["best_cut"])
        return _roc_points(curve)

    def _measure_classes(self, contender: Contender) -> tuple[Floats, Floats]:
        """Judge each class against the rest, and return the mean of their ROC curves."""
        y, scores, names = self.tested.y, contender.scores, self.outcome.classes
        influence, classes, series = np.zeros(len(y)), {}, []
        grid = np.union1d(np.linspace(0, 1, 101), np.geomspace(1e-4, 1, 101))
        mean_efficiency = np.zeros(len(grid))
        for index in self.present:
            curve = metrics.roc_curve(y == index, scores[:, index], self.weights)
            auc = curve.auc()
            classes[names[index]] = {"auc": auc.value, "auc_error": auc.error}
            influence += curve.auc_influence(y == index, scores[:, index], self.weights)
            background, signal = _roc_points(curve)
            series.append(Series(f"{names[index]} ({auc.value:.3f})", background, signal))
            mean_efficiency += np.interp(grid, np.maximum.accumulate(background), signal)
        confusion = metrics.confusion_matrix(
            y, scores.argmax(axis=1), self.equalised, n_classes=self.n_classes
        )
        contender.figures |= {
            "auc": np.mean([one["auc"] for one in classes.values()]),
            "auc_error": np.linalg.norm(influence) / len(classes),
            "balanced_accuracy": np.trace(confusion) / len(classes),
            "classes": classes,
            "confusion": confusion,
        }
        contender.pictures.append(_confusion_picture(contender.name, names, confusion))
        if len(series) <= _MOST_CLASS_CURVES:
            caption = "Each class against the rest, with its AUC. Physical weights."
            contender.pictures.append(_roc(f"{contender.name}: ROC curves", caption, series))
        return grid, mean_efficiency / len(classes)

    def _measure_training(self, contender: Contender, method: TrainedMethod) -> None:
        areas = []
        for fold, fit in enumerate(method.fits):
            rows = training_rows(self.outcome, method, fold)
            share = thinned(np.arange(len(rows)))
            areas.append(self._auc(rows[share], fit.train_scores[share]))
        tests = self.overtraining.figures(method)
        contender.figures |= {"train_auc": np.mean(areas), "overtraining": tests}
        groups = [self.outcome.classes[index] for index in self.present]
        if len(groups) > _MOST_OVERLAID_CLASSES:  # The classes that differ most tell the story.
            by_pvalue = sorted(tests["tests"], key=lambda one: (one["pvalue"], -one["distance"]))
            groups = list(dict.fromkeys([*(one["group"] for one in by_pvalue), *groups]))
        x_label = f"{method.name} score" + ("" if self.two_classes else " of the true class")
        overlay = self.overtraining.overlay(method, tests, groups[:_MOST_OVERLAID_CLASSES], x_label)
        contender.pictures.insert(0, overlay)
        contender.pictures.append(self.overtraining.table(method.name, tests))

    def roc_pictures(
        self, ranked: Sequence[Contender], points: dict[str, tuple[Floats, Floats]]
    ) -> list[Picture]:
        """Return all contenders' curves together, on linear axes and as background rejection."""
        caption = "Physical weights."
        if self.signal is None:
            caption = f"The mean over the classes, each against the rest. {caption}"
        elif not self.two_classes:
            caption = f"{self.outcome.classes[self.signal]} against all other classes. {caption}"
        linear, rejection = [], []
        for one in ranked:
            background, signal = points[one.name]
            by_class = self.signal is not None and not self.two_classes
            area = (
                one.figures["classes"][self.outcome.classes[self.signal or 0]] if by_class else {}
            )
            label = f"{one.name} (AUC {area.get('auc', one.figures['auc']):.3f})"
            line = partial(Series, style="line" if one.method else "dashed", colour=one.colour)
            linear.append(line(label, background, signal))
            known = background >= self._smallest_background_efficiency()
            rejection.append(line(one.name, signal[known], 1 / background[known]))
        return [
            _roc("ROC curves", f"Nearer the top left corner is better. {caption}", linear),
            Curves(
                title="Background rejection",
                caption="The same curves, with the tight cuts magnified. Higher is better.",
                x_label="Signal efficiency",
                y_label="1 / background efficiency",
                series=rejection,
                log_y=True,
                x_range=(0, 1),
            ),
        ]

    def _smallest_background_efficiency(self) -> float:
        """Return the efficiency that three effective events stand for."""
        size = metrics.effective_size(self.weights[self.tested.y != self.signal])
        return float(np.clip(3 / size, 1e-5, 0.1))

    def _column(self, scores: NDArray, index: int) -> Floats:
        return scores if self.two_classes else scores[:, index]

    def _own_score(self, index: int, rows: NDArray, scores: NDArray) -> Floats:
        return np.where(self.outcome.y[rows] == index, self._column(scores, index), np.nan)

    def _auc(self, rows: NDArray, scores: NDArray) -> float:
        """Return the AUC on some of the rows, over the classes that they hold."""
        y, weights = self.outcome.y[rows], self.outcome.weights[rows]
        sums = np.bincount(y, weights, self.n_classes)
        if np.count_nonzero(sums > 0) < 2:
            return np.nan
        weights = np.where(sums[y] > 0, weights, 0)
        classes: Any = [self.signal] if self.two_classes else np.flatnonzero(sums > 0)
        areas = [metrics.roc_auc(y == at, self._column(scores, at), weights) for at in classes]
        return float(np.mean(areas))

    def _log_loss(self, scores: Floats) -> float:
        if scores.min() < 0 or scores.max() > 1:  # The score is no probability.
            return np.nan
        y = self.tested.y == self.signal if self.two_classes else self.tested.y
        return metrics.log_loss(
            y, scores, self.equalised if self.outcome.balanced else self.weights
        )


def _roc_points(curve: metrics.RocCurve) -> tuple[Floats, Floats]:
    """Thin a curve to a few hundred points, evenly along it and densely at its tight end."""
    background, signal = curve.background_efficiency, curve.signal_efficiency
    even = np.searchsorted(np.maximum.accumulate(background + signal), np.linspace(0, 2, 150))
    tight = np.searchsorted(np.maximum.accumulate(background), np.geomspace(1e-5, 0.1, 80))
    steps = np.concatenate([even, even - 1, tight, [len(signal)]])
    steps = np.unique(steps.clip(0, len(signal) - 1))
    return background[steps], signal[steps]


def _roc(title: str, caption: str, series: Sequence[Series]) -> Curves:
    return Curves(
        title=title,
        caption=caption,
        x_label="Background efficiency",
        y_label="Signal efficiency",
        series=series,
        x_range=(0, 1),
        y_range=(0, 1.02),
        legend_at="lower right",
    )


def _confusion_picture(name: str, classes: Sequence[str], confusion: Floats) -> Matrix:
    return Matrix(
        title=f"{name}: confusion matrix",
        caption="Where the events of each class go when the highest score decides. "
        "Physical weights, and each row adds up to 1.",
        rows=classes,
        columns=classes,
        values=confusion,
        value_label="Fraction of the true class",
        value_range=(0, 1),
        row_label="True class",
        column_label="Predicted class",
    )


def _class_table(ranked: Sequence[Contender]) -> Table:
    areas = [one.figures["classes"] for one in ranked]
    return Table(
        title="AUC by class",
        caption="Each class against the rest, with physical weights.",
        folded=len(areas[0]) > _MOST_CLASS_CURVES,
        columns=["Class", *(one.name for one in ranked)],
        rows=[
            [name, *(with_error(one[name]["auc"], one[name]["auc_error"]) for one in areas)]
            for name in areas[0]
        ],
    )
