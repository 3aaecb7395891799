"""What each method achieved, as figures, sentences and pictures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hepmva.auto.blending import metric_for
from hepmva.auto.contest import Contest, Entry
from hepmva.methods.events import Events
from hepmva.models.form import Floats
from hepmva.pictures import Bars, Picture, Table


class Standing(NamedTuple):
    """One method's result. A loss that was not measured is NaN.

    Attributes:
        loss: on the inner folds on which the blend was chosen.
        first_loss: on the first of them, where every method starts.
        weight: in the blend; 0 outside it.
        remark: why it has no result, or did not get all events.
    """

    name: str
    settings: str
    loss: float
    first_loss: float
    weight: float
    n_models: int
    seconds: float
    remark: str


def standings(
    contest: Contest,
    finishers: Sequence[Entry],
    scores: Sequence[Floats],
    unseen: Events,
    weights: Floats,
) -> list[Standing]:
    """Rank the entries. The ``finishers`` have ``scores`` of the ``unseen``, and ``weights``."""
    metric, rows = metric_for(unseen), []
    for entry in contest.entries:
        at = finishers.index(entry) if entry in finishers else None
        remark = f"Trained on {entry.size:,} events." if entry.size else ""
        row = Standing(
            name=entry.candidate.name,
            settings=entry.candidate.settings,
            loss=np.nan if at is None else metric(scores[at], unseen),
            first_loss=metric(entry.scores[0], contest.held_out[0]) if entry.scores else np.nan,
            weight=0.0 if at is None else float(weights[at]),
            n_models=len(entry.forms),
            seconds=entry.seconds,
            remark=entry.fault or (remark if entry.forms else "No time for it."),
        )
        rows.append(row)
    order = np.lexsort([[row.first_loss for row in rows], [row.loss for row in rows]])  # NaN last.
    return [rows[at] for at in order]


def contest_notes(rows: Sequence[Standing], budget: float | None, cut_short: bool) -> list[str]:
    """Say what is in the blend, and what the budget left undone."""
    members, total = _members(rows), sum(row.weight for row in rows)
    mix = ", ".join(f"{row.name} ({row.weight / total:.0%})" for row in members)
    notes = [f"The blend has {sum(row.n_models for row in members)} models: {mix}."]
    if cut_short:
        notes.append(
            f"The time_budget of {budget:g} s cut the search short, so a rerun may differ, and a "
            "larger budget may do better."
        )
    return notes


def leaderboard_pictures(rows: Sequence[Standing], blend_loss: float, label: str) -> list[Picture]:
    members = _members(rows)
    mix = Bars(
        title="The blend",
        caption="The weights that do best on inner folds of the training events. A method that is "
        "not the best alone can still add what the others miss.",
        labels=[row.name for row in members],
        values=[row.weight for row in members],
        value_label="Weight",
    )
    n_models, total = sum(row.n_models for row in members), sum(row.weight for row in members)
    lines = [["blend", _text(blend_loss), "", f"{total:.2f}", str(n_models), "", ""]]
    lines += [
        [
            row.name,
            _text(row.loss),
            _text(row.first_loss),
            f"{row.weight:.2f}" if row.weight else "",
            str(row.n_models),
            f"{row.seconds:.1f}",
            ". ".join(filter(None, [row.settings, row.remark])),
        ]
        for row in rows
    ]
    table = Table(
        title="Leaderboard",
        caption="Losses on inner folds, with the training weights. A method that was clearly worse "
        "on the first fold, or too slow, got no more. The blend was chosen on these same events, "
        "so judge it by its test events.",
        columns=["Method", label, "On the first fold", "Weight", "Models", "Seconds", "Settings"],
        rows=lines,
    )
    return [mix, table]


def _members(rows: Sequence[Standing]) -> list[Standing]:
    return sorted((row for row in rows if row.weight), key=lambda row: -row.weight)


def _text(loss: float) -> str:
    return "" if np.isnan(loss) else f"{loss:#.4g}"
