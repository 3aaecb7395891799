"""The pictures of what was measured about a method's variables."""

from collections.abc import Iterator, Mapping

import numpy as np

from hepmva.diagnostics.dependence import Dependence
from hepmva.diagnostics.importance import Ranking
from hepmva.diagnostics.winnowing import Winnowing
from hepmva.metrics import Estimate
from hepmva.pictures import Bars, Curves, Picture, Series, Table
from hepmva.study.judging.wording import UNDEFINED, counted, with_error
from hepmva.study.questions.variables.measuring import N_CLOSE_UPS, Explained, Measured
from hepmva.study.questions.variables.subject import Subject

_MOST_BARS, _MOST_SERIES = 20, 10


def pictures(found: Measured, subject: Subject) -> Iterator[Picture]:
    """Yield the rankings, then the close-ups, then all numbers as a table."""
    name = subject.name
    if found.permutation:
        caption = "What the trained model loses when a variable is taken from another event. "
        caption += "Correlated variables can look larger than they are."
        yield from _ranking(f"{name}: permutation importance", caption, found.permutation)
    if found.ablation:
        caption = "What is lost by training without a variable. Variables that can replace each "
        caption += "other all look small, so do not remove them together."
        yield from _ranking(f"{name}: training without a variable", caption, found.ablation)
    if found.paradigm:
        how = "Exact, from all" if found.paradigm.exact else "Estimated from"
        caption = "What a variable adds to a subset of the others, on average. "
        caption += f"{how} {counted(found.paradigm.n_subsets, 'subset')}."
        yield from _ranking(f"{name}: Paradigm importance", caption, found.paradigm)
    if found.winnowing and any(found.winnowing.steps):
        yield _winnowing(found.winnowing, subject)
    if found.shap:
        yield from _shap(found.shap, subject)
    for one in found.dependence:
        yield _dependence(one, subject)
    yield from _table(found, subject)


def _ranking(title: str, caption: str, ranking: Ranking) -> Iterator[Picture]:
    groups = {f"{name} (group)": loss for name, loss in ranking.groups.items()}
    if shown := _leading(ranking.variables) | _leading(groups):
        yield _bars(title, caption, shown, f"Loss in {ranking.figure}")


def _leading(values: Mapping[str, Estimate]) -> dict[str, Estimate]:
    return dict(list(values.items())[:_MOST_BARS])


def _bars(title: str, caption: str, shown: Mapping[str, Estimate], label: str) -> Bars:
    values, errors = np.transpose(list(shown.values()))
    return Bars(
        title=title,
        caption=caption,
        labels=list(shown),
        values=values,
        errors=errors,
        value_label=label,
    )


def _winnowing(found: Winnowing, subject: Subject) -> Curves:
    series: list[Series] = []
    for fold, steps in enumerate(found.steps):
        if steps:
            values, errors = np.transpose([step.merit for step in steps])
            label = f"without fold {fold}" if len(found.steps) > 1 else "training events"
            sizes = len(subject.variables) - np.arange(len(steps))
            series.append(Series(label, sizes, values, error=None if series else errors))
    return Curves(
        title=f"{subject.name}: winnowing",
        caption="The least missed variable goes first, until none can go within the error (the "
        "band). These figures guided the choice, so they are optimistic: the verdict's is not.",
        x_label="Variables kept",
        y_label=f"{found.figure} inside the training events",
        series=series[:_MOST_SERIES],
    )


def _shap(found: Explained, subject: Subject) -> Iterator[Picture]:
    data = subject.prepared.data
    unit = "log odds" if found.link in ("logistic", "softmax") else "sum of the trees"
    unit = data.targets[0].name if data.targets else "score" if found.link == "shares" else unit
    caption = f"How far a variable moves an event's output, for {counted(len(found.X), 'event')}."
    title = f"{subject.name}: SHAP values"
    yield _bars(title, caption, _leading(found.sizes), f"Mean |SHAP value| ({unit})")
    codes = {subject.prepared.recipe.names[at] for at in subject.prepared.categorical}
    single = [x for x in found.sizes if len(subject.variables[x]) == 1 and x not in codes]
    for name in single[:N_CLOSE_UPS] if found.values.shape[2] == 1 else ():
        x, y = (values[:, subject.variables[name][0]] for values in (found.X, found.values[..., 0]))
        if (known := np.isfinite(x)).any():
            low, high = np.quantile(x[known], [0.005, 0.995])
            shown = (low <= x) & (x <= high)
            yield Curves(
                title=f"{title} of {name}",
                caption="A point per event. The vertical spread comes from other variables.",
                x_label=name,
                y_label=f"SHAP value ({unit})",
                series=[Series("", x[shown], y[shown], "points")],
                mark_y=0,
            )


def _dependence(found: Dependence, subject: Subject) -> Curves:
    data, (name,), (grid,), (labels,) = (
        subject.prepared.data,
        found.variables,
        found.grid,
        found.labels,
    )
    values, errors = (one.reshape(len(grid), -1).T for one in (found.values, found.errors))
    outputs = data.classes or [target.name for target in data.targets]
    x = np.arange(len(grid)) if labels else grid
    series = [
        Series(output, x, y, "points" if labels else "line", error)
        for output, y, error in zip(
            outputs if len(values) > 1 else [""], values, errors, strict=True
        )
    ]
    return Curves(
        title=f"{subject.name}: dependence on {name}",
        caption="The mean if every event had this value. Where variables are correlated, it "
        "includes events that cannot occur.",
        x_label=name,
        y_label="Mean score" if data.classes else "Mean prediction",
        series=series[:_MOST_SERIES],
        x_names=labels,
    )


def _table(found: Measured, subject: Subject) -> Iterator[Table]:
    rankings = {
        "Shuffled": found.permutation,
        "Left out": found.ablation,
        "Paradigm": found.paradigm,
    }
    losses = {title: one.variables | one.groups for title, one in rankings.items() if one}
    if found.shap:
        losses["Mean |SHAP|"] = found.shap.sizes
    cells = {title: {k: with_error(*it) for k, it in one.items()} for title, one in losses.items()}
    if found.winnowing:
        chosen = found.winnowing.chosen
        cells["Kept in folds"] = {
            name: f"{sum(name in one for one in chosen)} of {len(chosen)}"
            for name in subject.variables
        }
    leading = found.ranking.variables if found.ranking else {}
    names = dict.fromkeys(
        [*leading, *subject.variables, *(k for one in losses.values() for k in one)]
    )
    if cells:
        yield Table(
            title=f"{subject.name}: importance of each variable",
            columns=["Variable", *cells],
            rows=[[name, *(one.get(name, UNDEFINED) for one in cells.values())] for name in names],
            folded=len(names) > _MOST_BARS,
        )
