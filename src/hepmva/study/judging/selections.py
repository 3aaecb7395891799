"""A cut method's best selections, with their yields on events that did not choose them."""

from typing import Any

import numpy as np

from hepmva.metrics import SIGNIFICANCES
from hepmva.pictures import Picture, Table
from hepmva.study.judging.results import Finding
from hepmva.study.judging.tested import Contender, Tested, scaled_to
from hepmva.study.judging.wording import number, percent, with_error

_LONGEST_IN_VERDICT = 300


def judge_selection(tested: Tested, contender: Contender) -> list[Finding]:
    """Add a cut method's selections to its figures and pictures. Other methods have none."""
    method = contender.method
    if method is None or "selected" not in method.extras:
        return []
    selected = method.extras["selected"][tested.rows]
    totals = np.bincount(tested.y, tested.weights, 2)

    def yields(rows: Any) -> dict[str, Any]:
        y, passing = tested.y[rows], selected[rows]
        weights = scaled_to(totals, y, tested.weights[rows])
        b, s = np.bincount(y[passing], weights[passing], 2)
        b_error, s_error = np.sqrt(np.bincount(y[passing], weights[passing] ** 2, 2))
        return {
            "signal": s,
            "signal_error": s_error,
            "background": b,
            "background_error": b_error,
            "signal_efficiency": s / totals[1],
            "background_efficiency": b / totals[0],
            "asimov_z": float(SIGNIFICANCES["asimov_z"](s, b)) if min(s, b) > 0 else np.nan,
        }

    folds = [
        {"expression": fit.selection, **yields(tested.folds == fold)}
        for fold, fit in enumerate(method.fits)
    ]
    together = yields(slice(None))
    contender.figures["selection"] = {**folds[0], "folds": folds, "all_folds": together}
    contender.pictures.append(_table(method.name, folds, together))
    first, text = folds[0], folds[0]["expression"]
    if text is None or len(text) > _LONGEST_IN_VERDICT:
        return []
    signal, background = (
        with_error(first[k], first[f"{k}_error"]) for k in ("signal", "background")
    )
    kept = f"On unseen events, {method.name} keeps S = {signal} and B = {background}"
    return [Finding("note", f"{kept} with the selection {text}")]


def _table(name: str, folds: list[dict[str, Any]], together: dict[str, Any]) -> Picture:
    rows = {str(fold): one for fold, one in enumerate(folds)}
    caption = "Paste one into ROOT or --cut, together with the study's cut. "
    caption += "Yields are from events that the search has not seen, scaled to the whole sample."
    if len(folds) > 1:
        rows["All"] = together | {"expression": "each event by its fold's selection"}
        caption += " The folds differ by chance: take the first, and not the one that looks best."
    return Table(
        title=f"{name}: best selection",
        caption=caption,
        columns=["Fold", "Selection", "S", "B", "Signal kept", "Background kept", "Asimov Z"],
        rows=[
            [
                fold,
                one["expression"] or "It cannot be written in the study's variables.",
                with_error(one["signal"], one["signal_error"]),
                with_error(one["background"], one["background_error"]),
                percent(one["signal_efficiency"]),
                percent(one["background_efficiency"]),
                number(one["asimov_z"], 3),
            ]
            for fold, one in rows.items()
        ],
    )
