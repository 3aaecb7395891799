"""The report's calibration curves, which cost no training."""

from dataclasses import asdict

import numpy as np

from hepmva.metrics.calibration import CalibrationCurve, calibration_curve
from hepmva.pictures import Curves, Picture, Series, Table
from hepmva.study.judging import Answer
from hepmva.study.judging.results import Finding, Section
from hepmva.study.judging.tested import NEUTRAL_COLOUR, scaled_to, tested_rows
from hepmva.study.judging.wording import listed, probability
from hepmva.study.outcome import Outcome

_THRESHOLD = 0.01
_NOTABLE = 0.03  # Enough events reveal a miscalibration that is too small to matter.
_CURVES_PER_PLOT = 5


def calibration_answer(outcome: Outcome) -> Answer:
    """Say whether each method's score can be read as a probability."""
    tested = tested_rows(outcome)
    weights, n_classes = tested.weights, len(outcome.classes)
    if outcome.balanced:
        weights = scaled_to(np.ones(n_classes), tested.y, weights)
    curves, colours = {}, {}
    for colour, method in enumerate(outcome.methods):
        scores = method.scores[tested.rows]
        if scores.min() >= 0 and scores.max() <= 1:  # Else it makes no claim to be a probability.
            curves[method.name] = calibration_curve(tested.y, scores, weights)
            colours[method.name] = colour
    if not curves:
        return Answer()
    names, off = list(curves), [name for name, curve in curves.items() if _is_off(curve)]
    pictures: list[Picture] = [
        _plot({str(name): curves[name] for name in share}, colours, number, n_classes)
        for number, share in enumerate(np.array_split(names, -(-len(names) // _CURVES_PER_PLOT)))
    ]
    mix = "an even mix of the classes, as in training" if outcome.balanced else "the physical mix"
    text = f"Each score can be read as a probability in {mix}, as far as these events tell."
    if off:
        text = (
            f"The score of {listed(off)} should not be read as a probability in {mix}. That harms "
            "neither a cut nor a fit to the score's histogram, and calibrate = true mends it."
        )
    verdict = f"The score of {listed(off, most=5)} ranks events, but is no calibrated probability."
    figures = {
        name: {"calibration": asdict(curve) | {"flagged": name in off}}
        for name, curve in curves.items()
    }
    return Answer(
        sections=[Section(title="Calibration", text=text, pictures=[*pictures, _table(curves)])],
        findings=[Finding("note", verdict)] if off else [],
        figures={"methods": figures},
    )


def _is_off(curve: CalibrationCurve) -> bool:
    return curve.pvalue < _THRESHOLD and curve.miscalibration > _NOTABLE


def _plot(
    curves: dict[str, CalibrationCurve], colours: dict[str, int], number: int, n_classes: int
) -> Curves:
    series = [Series("", [0, 1], [0, 1], "faint", colour=NEUTRAL_COLOUR)]
    for name, curve in curves.items():
        points = curve.predicted, curve.observed
        series.append(Series("", *points, "faint", colour=colours[name]))
        series.append(Series(name, *points, "points", curve.error, colours[name]))
    labels = "Mean score", "Fraction that is signal"
    if n_classes > 2:
        labels = "Probability of the most probable class", "Fraction that is of this class"
    return Curves(
        title="Calibration curves" + (f" {number + 1}" if number else ""),
        caption="Unseen events, in bins of the score. A true probability follows the diagonal. "
        "A flatter curve is overconfident, and a steeper one too timid.",
        x_label=labels[0],
        y_label=labels[1],
        series=series,
        x_range=(0, 1),
        y_range=(-0.02, 1.02),
        legend_at="lower right",
    )


def _table(curves: dict[str, CalibrationCurve]) -> Table:
    return Table(
        title="Distance from the diagonal",
        caption="The RMS distance in probability, less what the errors alone would give. A method "
        f"is miscalibrated if it is above {_NOTABLE}, with a p-value below {_THRESHOLD}.",
        columns=["Method", "Distance", "p-value", "Verdict"],
        rows=[
            [
                name,
                f"{curve.miscalibration:.3f}",
                probability(curve.pvalue),
                "miscalibrated" if _is_off(curve) else "fine",
            ]
            for name, curve in curves.items()
        ],
    )
