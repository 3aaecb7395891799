"""The variables and spectators: their health, shapes, correlations and single-handed power."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva import metrics
from hepmva.methods.blas import serial_blas
from hepmva.pictures import Bars, Curves, Density, Matrix, Picture, Series, Table
from hepmva.study.judging.drawn import drawn_for_shapes
from hepmva.study.judging.histograms import bin_count, is_peaked, plot_edges, shape
from hepmva.study.judging.nested import block_pictures
from hepmva.study.judging.results import Finding, Section
from hepmva.study.judging.tested import scaled_to, thinned
from hepmva.study.judging.totals import Totals, column_totals
from hepmva.study.judging.wording import UNDEFINED, counted, listed
from hepmva.study.outcome import Outcome

MOST_DRAWN = 30
_MOST_OUTLINES = 8
_MOST_ROWS_FOR_SHAPES = 100_000
_MOST_CLASS_MATRICES = 4
_TELLTALE_SEPARATION = 0.98

Rows = NDArray[np.integer]


def class_colours(outcome: Outcome) -> dict[int, int]:
    """Return each class's place in the palette, the signal first."""
    order = sorted(range(len(outcome.classes)), key=lambda index: index != outcome.signal)
    return {index: colour for colour, index in enumerate(order)}


def judge_inputs(outcome: Outcome) -> tuple[dict[str, Any], list[Finding], list[Section]]:
    """Return the figures, findings and sections on the columns that the methods were given."""
    own = (outcome.weights != 0) & (outcome.folds < 0 if outcome.testing == "test-sample" else True)
    totals = dict(
        zip(outcome.variables, column_totals(outcome.X, outcome.weights, own), strict=True)
    )
    of_spectators = {
        name: column_totals(values[:, None], outcome.weights, own)[0]
        for name, values in outcome.spectators.items()
    }
    n_rows = np.count_nonzero(own)
    if n_rows > _MOST_ROWS_FOR_SHAPES:
        outcome = drawn_for_shapes(outcome, own, _MOST_ROWS_FOR_SHAPES)
    inputs = _Inputs(outcome)
    n_nested = sum(block.columns.size for block in outcome.blocks)
    columns = dict(zip(outcome.variables[n_nested:], outcome.X.T[n_nested:], strict=True))
    variables = {name: inputs.describe(name, x, totals[name]) for name, x in columns.items()}
    ranked = sorted(variables, key=lambda name: -np.nan_to_num(variables[name][inputs.power]))
    varying = [name for name in ranked if not variables[name]["constant"]]
    drawn = [name for name in outcome.variables if name in varying[:MOST_DRAWN]]
    with serial_blas():
        matrices = inputs.correlations([name for name in drawn if name not in outcome.categories])
    constant = [name for name, one in variables.items() if one["constant"]]
    figures = {
        "variables": variables,
        "constant_variables": constant,
        "spectators": {
            name: inputs.describe(name, x, of_spectators[name])
            for name, x in outcome.spectators.items()
        },
        "left_out": outcome.left_out,
        "markers": [asdict(marker) for marker in outcome.markers],
        "correlations": {
            name: {"variables": matrix.rows, "values": matrix.values}
            for name, matrix in matrices.items()
        },
    }
    shapes = block_pictures(outcome, inputs.groups)
    shapes += [inputs.distribution(name, columns[name], "Input", totals[name]) for name in drawn]
    for name, values in list(outcome.spectators.items())[:MOST_DRAWN]:
        shapes.append(inputs.distribution(name, values, "Spectator", of_spectators[name]))
    text = (
        "Physical weights, as fractions of all events of a class. "
        if inputs.by_class
        else "Physical weights. "
    )
    text += "The outer bins include the overflow."
    if len(inputs.rows) < n_rows:
        text += (
            f" Shapes, rankings and correlations are those of {len(inputs.rows):,} of the "
            f"{n_rows:,} rows, drawn by weight."
        )
    if len(varying) > MOST_DRAWN:
        text += f" The {MOST_DRAWN} strongest of {len(variables)} variables are drawn."
    ranking = inputs.ranking({name: variables[name] for name in varying[:MOST_DRAWN]})
    tables = [_variable_table(inputs.power, {name: variables[name] for name in ranked})]
    if not outcome.y.size:  # With no target, no variable is stronger than another.
        text = text.replace("strongest", "first")
        tables = [_without_power(table) for table in tables]
    sections = [
        Section(title="Inputs", text=text, pictures=shapes),
        Section(
            title="Ranking and correlations" if outcome.y.size else "Correlations",
            pictures=[*ranking, *matrices.values(), *tables, *_column_tables(outcome)],
        ),
    ]
    sections = sections if variables else sections[:1]
    return figures, _findings(outcome, variables, constant), sections


class _Inputs:
    """Describes columns on the study's own rows, which a separate test sample is not part of."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        own = outcome.folds < 0 if outcome.testing == "test-sample" else True
        self.rows = np.flatnonzero((outcome.weights != 0) & own)
        self.weights = np.asarray(outcome.weights, np.float64)
        self.by_class = outcome.task == "classification"
        self.power = "separation" if self.by_class else "target_correlation"
        self.groups: dict[str, Rows] = {"": self.rows}
        if self.by_class:
            y = outcome.y[self.rows]
            self.groups = {outcome.classes[at]: self.rows[y == at] for at in class_colours(outcome)}
        self.samples = {name: thinned(rows) for name, rows in self.groups.items()}
        self.sample = np.sort(np.concatenate(list(self.samples.values())))
        sizes = [metrics.effective_size(self.weights[rows]) for rows in self.groups.values()]
        self.n_bins = bin_count(float(np.median(sizes)) if len(sizes) > 2 else min(sizes))

    def describe(self, name: str, column: NDArray, totals: Totals) -> dict[str, Any]:
        numeric = name not in self.outcome.categories and totals.weight > 0
        n_marked = sum(marker.rows for marker in self.outcome.markers if marker.variable == name)
        return {
            self.power: self._power(name, np.ascontiguousarray(column, np.float64)),
            "mean": totals.mean if numeric else np.nan,
            "std": totals.std if numeric else np.nan,
            "min": totals.low if numeric else np.nan,
            "max": totals.high if numeric else np.nan,
            "nan": max(totals.n_nan - n_marked, 0),
            "marked_missing": n_marked,
            "positive_infinite": totals.n_positive_infinite,
            "negative_infinite": totals.n_negative_infinite,
            "constant": totals.constant,
        }

    def _power(self, name: str, column: NDArray) -> float:
        y, rows = self.outcome.y, self.sample
        if self.by_class:
            equalised = scaled_to(np.ones(len(self.groups)), y[rows], self.weights[rows])
            return metrics.separation(y[rows], column[rows], equalised)
        if name in self.outcome.categories or not y.size:
            return np.nan
        both = np.column_stack([column[rows], y[rows]])
        return np.fmax.reduce(np.abs(metrics.weighted_correlation(both, self.weights[rows])[0, 1:]))

    def distribution(self, name: str, column: NDArray, role: str, totals: Totals) -> Picture:
        column = np.ascontiguousarray(column)
        labels = self.outcome.categories.get(name, ())
        edges = plot_edges((column[rows] for rows in self.samples.values()), self.n_bins)
        if 0 < len(labels) <= MOST_DRAWN:
            edges = np.linspace(-0.5, len(labels) - 0.5, len(labels) + 1)
        shapes = {
            group: shape(column[rows], self.weights[rows], edges)[0]
            for group, rows in self.groups.items()
        }
        n_missing = totals.n_missing
        caption = f"Missing in {counted(n_missing, 'row')}, not drawn." if n_missing else ""
        if len(shapes) > _MOST_OUTLINES:
            return Density(
                title=f"{role} {name}",
                caption=caption,
                x_edges=edges,
                y_edges=np.arange(len(shapes) + 1) - 0.5,
                values=np.array(list(shapes.values())),
                x_label=name,
                y_label="Class",
                y_names=list(shapes),
                value_label="Fraction of the class",
            )
        return Curves(
            title=f"{role} {name}",
            caption=caption,
            x_label=name,
            y_label="Fraction of events",
            series=[
                Series(group, edges, fractions, "filled" if len(shapes) <= 2 else "steps")
                for group, fractions in shapes.items()
            ],
            log_y=is_peaked(shapes.values()),
            x_names=labels if len(labels) <= MOST_DRAWN else (),
        )

    def correlations(self, names: list[str]) -> dict[str, Matrix]:
        if len(names) < 2:
            return {}
        samples = self.samples
        if not 1 < len(samples) <= _MOST_CLASS_MATRICES:
            samples = {"all events": thinned(self.rows)}
        columns = np.array([list(self.outcome.variables).index(name) for name in names])
        return {
            group: correlation_matrix(
                f"Correlations in {group}",
                names,
                self.outcome.X[np.ix_(rows, columns)],
                self.weights[rows],
            )
            for group, rows in samples.items()
            if self.weights[rows].sum() > 0
        }

    def ranking(self, variables: dict[str, dict[str, Any]]) -> list[Picture]:
        if not variables or not self.outcome.y.size:
            return []
        caption = "Each variable alone: 0 for equal shapes, 1 for no overlap. Equalised classes."
        if not self.by_class:
            caption = "The size of each variable's largest linear correlation with a target. "
            caption += "Physical weights."
        label = self.power.replace("_", " ")
        bars = Bars(
            title=f"Ranking by {label}",
            caption=caption,
            labels=list(variables),
            values=[one[self.power] for one in variables.values()],
            value_label=label.capitalize(),
        )
        return [bars]


def correlation_matrix(title: str, names: list[str], X: NDArray, weights: NDArray) -> Matrix:
    """Return the picture of the linear correlations between the columns of ``X``."""
    return Matrix(
        title=title,
        caption="Linear correlation, with physical weights.",
        rows=names,
        columns=names,
        values=metrics.weighted_correlation(X, weights),
        value_label="Correlation",
        value_range=(-1, 1),
    )


def _variable_table(power: str, variables: dict[str, dict[str, Any]]) -> Table:
    headings = {"mean": "Mean", "std": "Std. dev.", "min": "Min", "max": "Max", "nan": "NaN"}
    headings |= {"positive_infinite": "+inf", "negative_infinite": "−inf"}
    if any(one["marked_missing"] for one in variables.values()):
        headings["marked_missing"] = "Marked missing"
    return Table(
        title="Variables",
        caption="Means and widths are over all classes together, with physical weights.",
        columns=["Variable", power.replace("_", " ").capitalize(), *headings.values()],
        rows=[
            [
                name,
                f"{one[power]:.3f}" if one[power] >= 0 else UNDEFINED,
                *(one[key] for key in headings),
            ]
            for name, one in variables.items()
        ],
    )


def _without_power(table: Table) -> Table:
    columns, *rows = ([row[0], *row[2:]] for row in (table.columns, *table.rows))
    return replace(
        table, caption="With physical weights.", columns=list(map(str, columns)), rows=rows
    )


def _column_tables(outcome: Outcome) -> list[Table]:
    markers = Table(
        title="Missing-value markers",
        caption="These values were treated as missing, and the saved models do the same.",
        columns=["Variable", "Value", "Rows", "Origin"],
        rows=[
            [one.variable, f"{one.value:g}", one.rows, "declared" if one.declared else "found"]
            for one in outcome.markers
        ],
    )
    left_out = Table(
        title="Columns left out",
        caption="To use one of them, name it as a variable.",
        columns=["Column", "Reason"],
        rows=list(outcome.left_out.items()),
    )
    return [table for table in (markers, left_out) if table.rows]


def _findings(
    outcome: Outcome, variables: dict[str, dict[str, Any]], constant: list[str]
) -> list[Finding]:
    telltale = [
        name for name, one in variables.items() if one.get("separation", 0) > _TELLTALE_SEPARATION
    ]
    infinite = [
        name
        for name, one in variables.items()
        if one["positive_infinite"] or one["negative_infinite"]
    ]
    guessed = [one for one in outcome.markers if not one.declared]
    findings = []
    if telltale:
        text = (
            f"The classes hardly overlap in {listed(telltale)}. Check that this is physics, and "
            "not a trace of how the samples were made."
        )
        findings.append(Finding("warning", text))
    if infinite:
        text = f"There are infinite values in {listed(infinite)}. Look for a division by zero."
        findings.append(Finding("warning", text))
    if guessed:
        values = listed(dict.fromkeys(f"{one.value:g}" for one in guessed))
        names = listed(dict.fromkeys(one.variable for one in guessed), most=4)
        findings.append(Finding("note", f"{values} was taken to mean “missing” in {names}."))
    if constant:
        findings.append(Finding("note", f"Constant, and so of no use: {listed(constant)}."))
    return findings
